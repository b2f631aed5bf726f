"""The library's calls: their arguments made into options, and their results."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

from jaxlib.mlir import ir

from ruleengine.engine import optimize as engine
from ruleengine.engine.budget import Budget
from ruleengine.engine.options import Options, grid_from, topology_from
from ruleengine.engine.pause import collector_paused
from ruleengine.engine.target import Target, load_target
from ruleengine.engine.trace import Trace
from ruleengine.engine.validate import checked
from ruleengine.errors import Diagnostic, InputError, InvalidProgramError
from ruleengine.groups.slices import ReplicaToDeviceMap
from ruleengine.ir.program import ProgramLike, Source, read
from ruleengine.language.loader import DEFAULT_SET, RuleSet, RulesLike, load_with_validation
from ruleengine.language.meter import one_input
from ruleengine.language.rules import Kind
from ruleengine.report import explanation
from ruleengine.report.report import Report

Pair = str | int | tuple[int, int]


@dataclass(frozen=True, repr=False)
class Result:
    _pieces: list[tuple[Source, ir.Module, Trace]]
    report: Report
    _rules: RuleSet
    _options: Options

    @cached_property
    def text(self) -> str:
        """The optimized program. Where no rule fired, the input as it came."""
        return "".join(
            s.print(module) if trace.changes else s.text for s, module, trace in self._pieces
        )

    def __repr__(self) -> str:
        return f"<Result with .text, .module and {self.report!r}>"

    def explain(self, rule: str | None = None) -> str:
        """Which rules made each change; or for one rule, where it fired and where it nearly did."""
        if rule is None:
            return explanation.of_changes(self.report)
        sources = [source for source, _, _ in self._pieces]
        with collector_paused(), one_input():
            return explanation.of_rule(
                self._rules.named(rule), self.report, sources, self._rules, self._options
            )

    @property
    def module(self) -> ir.Module:
        """The optimized program as a module of its own."""
        modules = [module for _, module, _ in self._pieces if len(module.body.operations)]
        if len(modules) > 1:
            raise InputError(
                f"the input holds {len(modules)} programs, split by '// -----'; use .text"
            )
        return modules[0] if modules else self._pieces[0][1]


def optimize(
    program: ProgramLike,
    rules: RulesLike = DEFAULT_SET,
    numerics: str | None = None,
    target: str | PathLike[str] | Target = "cpu",
    *,
    parameters: Mapping[str, Any] | None = None,
    skip: Iterable[str] = (),
    grid: Pair | None = None,
    slices: Pair | ReplicaToDeviceMap | None = None,
    budget: Budget | None = None,
    name: str | None = None,
) -> Result:
    """Validate a program and apply rules to it. The result is never costlier than the input.

    Args:
        program: MLIR text, the bytes of a file, a `Path`, or an `ir.Module`, which is not changed.
        rules: Names of built-in sets, rule files and folders of them.
        numerics: "exact", "reorder" or "approximate". By default, `reorder` rules apply except
            on floats narrower than 32 bits.
        target: The cost model: a built-in target's name, or a target file.
        parameters: Values for the parameters that rule files declare, such as `bucket`.
        skip: Names of rules to leave out.
        grid: Replicas by partitions, in place of what the module declares.
        slices: Slices by devices a slice, or a map from replicas to devices.
        budget: Limits on saturation.
        name: What to call the program in messages.

    Raises:
        InvalidProgramError: With every finding, when the program is not valid.
        InputError, RuleError: When the program, an option or a rule cannot be read.
    """
    options = Options(
        numerics, load_target(target), grid_from(grid), topology_from(slices), budget or Budget()
    )
    rule_set = load_with_validation(rules, parameters, skip)
    pieces, findings = [], []
    with collector_paused(), one_input():
        for source in read(program, name):
            try:
                pieces.append((source, *engine.optimize(source, rule_set, options)))
            except InvalidProgramError as error:
                findings += error.diagnostics
    if findings:
        raise InvalidProgramError(findings)
    return Result(
        pieces,
        Report([(source, trace) for source, _, trace in pieces], options.target),
        rule_set,
        options,
    )


def validate(
    program: ProgramLike,
    rules: RulesLike = (),
    *,
    parameters: Mapping[str, Any] | None = None,
    skip: Iterable[str] = (),
    grid: Pair | None = None,
    slices: Pair | ReplicaToDeviceMap | None = None,
    name: str | None = None,
) -> list[Diagnostic]:
    """Every finding about a program, in the order of its text; none when it is valid.

    `rules` adds house rules to the built-in ones. The other arguments are those of `optimize`.
    """
    options = Options(grid=grid_from(grid), topology=topology_from(slices))
    rule_set = load_with_validation(rules, parameters, skip).only(Kind.REQUIRE)
    findings = []
    with collector_paused(), one_input():
        for source in read(program, name):
            try:
                findings += checked(source, rule_set, options)[1]
            except InvalidProgramError as error:
                findings += error.diagnostics
    return findings
