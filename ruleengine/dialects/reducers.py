"""The regions of StableHLO's collectives and of `reduce`, as the reducers that rules name."""

from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects.collectives import COLLECTIVES, REDUCERS, Reducer
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import DType, tensor
from ruleengine.ir.view import Op, Value


def read_reducer(op: Op, operand: Value) -> str | None:
    """The op's one region as a reducer, or None when it uses more than its arguments."""
    if len(op.blocks) != 1:
        return None
    block = op.blocks[0]
    if not block.arguments or not block.ops or block.captures:
        return None
    element, first = block.arguments[0].type.dtype, block.ops[0]
    name = first.name.removeprefix("stablehlo.")
    if (
        len(block.ops) == 2
        and name in REDUCERS
        and tuple(block.arguments) in (first.operands, first.operands[::-1])
        and block.ops[1].operands == first.results
    ):
        return name if element == operand.type.dtype else Reducer.widening(name, element)
    if any(inner.blocks or _looks_beyond_operands(inner.name) for inner in block.ops):
        return None
    copy = op.handle.clone(ip=False).operation
    text = copy.get_asm(print_generic_op_form=True)
    copy.erase()
    return Reducer.custom(text[text.index("({") : text.rindex("}) ") + 2], element)


def _looks_beyond_operands(name: str) -> bool:
    kind = name.removeprefix("stablehlo.")
    return kind == name or kind in COLLECTIVES or kind.endswith(("_id", "_call", "rng"))


def fill_reducer(emitter: Emitter, op: Any, reducer: str, element: DType) -> None:
    name = reducer.op if isinstance(reducer, Reducer) else reducer
    if name is None:
        holder = emitter.parsed(f'"stablehlo_region.holder"() {reducer} : () -> ()')
        holder.regions[0].blocks[0].append_to(op.regions[0])
        for inner in op.regions[0].blocks[0].operations:
            inner.location = emitter.location
        return
    scalar = tensor((), element)
    block = emitter.block(op.regions[0], (scalar, scalar))
    with emitter.at(ir.InsertionPoint(block)):
        total = emitter.value(f"stablehlo.{name}", list(block.arguments), scalar)
        emitter.op("stablehlo.return", [total], ())
