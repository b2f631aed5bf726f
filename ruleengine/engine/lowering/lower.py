"""Replacing every lmhlo op of a program by loops."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from ruleengine.dialects.lmhlo import ELEMENT
from ruleengine.engine.lowering.kernels import (
    FUSION,
    TERMINATOR,
    Kernel,
    UnloweredError,
    is_lmhlo,
    kernels,
)
from ruleengine.engine.lowering.loops import Nest
from ruleengine.engine.lowering.scalarize import Scalarizer
from ruleengine.engine.options import Options
from ruleengine.engine.search import Search
from ruleengine.engine.trace import Change
from ruleengine.errors import Diagnostic, InvalidProgramError
from ruleengine.ir.emit import Emitter
from ruleengine.ir.program import Source
from ruleengine.ir.view import Block, Op, View
from ruleengine.language.loader import RuleSet
from ruleengine.language.rules import Kind

LOWERING = "lowering"


def lowers(rules: RuleSet) -> bool:
    """Rules that say what an op's elements are ask for all such ops to be lowered."""
    return any(variant.patterns[0].kind == ELEMENT for variant in rules.variants[Kind.REWRITE])


def lower(source: Source, search: Search, rules: RuleSet, options: Options) -> list[Change]:
    """Raises InvalidProgramError, naming each op that cannot be lowered, and spoils the module."""
    view, failures = search.graph.view, []
    found: list[Kernel] = []
    for kernel in kernels(search.graph):
        try:
            kernel.read()
            found.append(kernel)
        except UnloweredError as error:
            failures.append(error)
    failures += _malformed(view)
    context = view.module.context
    for name in ("arith", "math", "memref", "scf"):
        context.get_dialect_descriptor(name)
    emitter, scalarizer = Emitter(context), Scalarizer(search, rules, options, found)
    changes: list[Change] = []
    try:
        spaces = scalarizer.spaces(found)
    except UnloweredError as error:
        failures, spaces = [*failures, error], {}
    for kernel, outputs in spaces.items():
        for op in _others_in(kernel.at) if kernel.at.name == FUSION else ():
            if op.name != "memref.dealloc":
                op.handle.move_before(kernel.at.handle)
        nest = Nest(kernel, outputs, scalarizer, emitter)
        try:
            nest.build()
        except UnloweredError as error:
            failures.append(error)
        firings = (*scalarizer.shape_rules.get(kernel, ()), *nest.firings)
        names, replaced = [f.variant.name for f in firings], (kernel.at.name, kernel.at.place)
        changes.append(Change(names, [replaced], [op.place for op in kernel.ops], 0))
    if failures:
        raise InvalidProgramError(sorted({_finding(source, failure) for failure in failures}))
    _remove_lmhlo(view, found, emitter)
    return changes


def _finding(source: Source, failure: UnloweredError) -> Diagnostic:
    message = f"cannot lower {failure.op.name}: {failure.cause}"
    return source.diagnostic(source.position(failure.op.place), LOWERING, message)


def _remove_lmhlo(view: View, lowered: list[Kernel], emitter: Emitter) -> None:
    """Erase what the loops replace, keeping what else a fusion held."""
    for kernel in lowered:
        if kernel.at.name != FUSION:
            kernel.at.handle.erase()
    for fusion in reversed(view.named(FUSION)):
        for op in list(fusion.blocks[0].handle.operations):
            if not op.operation.name.startswith("lmhlo."):
                op.move_before(fusion.handle)
        fusion.handle.erase()
    for op in filter(_in_function_body, view.named(TERMINATOR)):
        emitter.point, emitter.location = ir.InsertionPoint(op.handle), op.handle.location
        emitter.op("func.return", [], ())
        op.handle.erase()


def _malformed(view: View) -> Iterator[UnloweredError]:
    """Faults of structure, which MLIR does not look for in a dialect that it lacks."""
    for op in view.of_dialect("lmhlo"):
        if op.name == FUSION and len(op.blocks) != 1:
            yield UnloweredError(op, "a fusion has one region of one block")
        elif op.name in (FUSION, TERMINATOR) and op.results:
            yield UnloweredError(op, "it can have no results")
        elif op.name == FUSION and op.blocks[0].arguments:
            yield UnloweredError(op, "its body can take no arguments")
        elif op.name in (FUSION, "lmhlo.reduce") and not all(map(_is_terminated, op.blocks)):
            yield UnloweredError(op, f"its body must end with {TERMINATOR}")
        elif not view.unordered.isdisjoint(op.blocks):
            yield UnloweredError(op, "its body uses a value above its definition")
        elif (op.name == TERMINATOR) != (op is op.block.ops[-1]) and _in_function_body(op):
            yield UnloweredError(op, "a function ends with its one terminator")


def _is_terminated(block: Block) -> bool:
    return bool(block.ops) and block.ops[-1].name == TERMINATOR


def _in_function_body(op: Op) -> bool:
    return op.block.parent is not None and op.block.parent.name == "func.func"


def _others_in(fusion: Op) -> list[Op]:
    inside = (op for block in fusion.blocks for op in block.ops)
    return [op for op in inside if not is_lmhlo(op) and op.name != TERMINATOR]
