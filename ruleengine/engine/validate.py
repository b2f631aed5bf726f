"""Validation: `require` rules first, then MLIR's own verifier for whatever they let pass."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from ruleengine.dialects.base import Setting, generated_table
from ruleengine.engine.graph import Graph
from ruleengine.engine.options import Options
from ruleengine.engine.screen import Screen
from ruleengine.engine.search import Search
from ruleengine.errors import Diagnostic, InputError, InvalidProgramError, Position, UnknownError
from ruleengine.ir.program import VERIFIER, Source, UnverifiedError
from ruleengine.ir.text import UNCHECKED
from ruleengine.ir.view import Op, View
from ruleengine.language.expressions import Expression
from ruleengine.language.loader import RuleSet
from ruleengine.language.patterns import Bindings
from ruleengine.language.rules import Kind


def survey(module: ir.Module, rules: RuleSet, options: Options) -> Search:
    """Mirror a module as it now is, and find the rules' patterns in it."""
    return Search(Graph(View(module), Setting(options.grid, options.topology)), rules)


def checked(source: Source, rules: RuleSet, options: Options) -> tuple[Search, list[Diagnostic]]:
    """Parse and survey a program, and give its warnings. An error raises InvalidProgramError."""
    try:
        if source.may_crash_verifier:
            _check_unverified(source, rules, options)
        try:
            search = survey(source.parse(), rules, options)
        except UnverifiedError:
            _check_unverified(source, rules, options)
            raise
    except UnverifiedError as error:
        raise InvalidProgramError([error.diagnostic]) from None
    except InputError as error:
        raise InputError(error.message, error.position or Position(source.name)) from None
    return search, _warnings([finding for _, finding in _findings(source, search)])


def _warnings(findings: list[Diagnostic]) -> list[Diagnostic]:
    """The findings in order, if none is an error."""
    findings = sorted(dict.fromkeys(findings), key=lambda d: (d.line, d.column))
    if any(finding.severity == "error" for finding in findings):
        raise InvalidProgramError(findings)
    return findings


def _check_unverified(source: Source, rules: RuleSet, options: Options) -> None:
    """MLIR stops at the first wrong op, so read the collectives unverified and check each."""
    search = survey(source.parse(unchecked=True), rules, options)
    found = list(_findings(source, search))
    faulty = {op for op, _ in found}
    findings = [finding for _, finding in found]
    for op in dict.fromkeys(term.op for term in search.graph.collectives if term.op):
        if op not in faulty and op.handle.name.startswith(UNCHECKED) and (message := _verify(op)):
            findings.append(source.diagnostic(source.position(op.place), VERIFIER, message))
    _warnings(findings)


def _findings(source: Source, search: Search) -> Iterator[tuple[Op, Diagnostic]]:
    for variant, terms, bindings in Screen(Kind.REQUIRE).at_sites(search.sites):
        op = terms[0].op
        if op and any(requirement.holds(bindings) is False for requirement in variant.requirements):
            message = "".join(_filled(piece, bindings) for piece in variant.message)
            position = source.position(op.place)
            yield op, source.diagnostic(position, variant.name, message, variant.severity)


def _filled(piece: str | Expression, bindings: Bindings) -> str:
    try:
        value = piece if isinstance(piece, str) else piece(bindings)
    except UnknownError:
        return "?"
    return str(list(value) if isinstance(value, tuple) else value)


def _verify(op: Op) -> str:
    """What MLIR says of a collective under its real name. The op loses its regions."""
    handle = op.handle
    kind = op.name.removeprefix("stablehlo.")
    names = [*generated_table("stablehlo")[kind]["attributes"], "has_dynamic_root"]
    attributes = {n: attr for n in names if isinstance(attr := op.attribute(n), ir.Attribute)}
    groups = attributes.get("replica_groups")
    if kind == "all_to_all" and isinstance(groups, ir.DenseElementsAttr) and not len(groups):
        return "all_to_all needs groups"
    if isinstance(groups, ir.Attribute) and str(groups).startswith(f"#{UNCHECKED}"):
        try:
            attributes["replica_groups"] = ir.Attribute.parse(
                str(groups).replace(UNCHECKED, "stablehlo", 1), handle.context
            )
        except ir.MLIRError as error:
            return str(error.error_diagnostics[0].message)
    real = ir.Operation.create(
        op.name,
        [value.handle.type for value in op.results],
        [value.handle for value in op.operands],
        attributes,
        regions=len(handle.regions),
        loc=handle.location,
        ip=ir.InsertionPoint(handle),
    )
    for old, new in zip(handle.regions, real.regions):
        for block in list(old.blocks):
            block.append_to(new)
    try:
        real.verify()
    except ir.MLIRError as error:
        return str(error.error_diagnostics[0].message)
    return ""
