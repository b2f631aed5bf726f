"""Which buffers may overlap. Those that a caller outside the program passes are taken not to."""

from collections.abc import Hashable, Iterable

from ruleengine.ir.view import CALLS, Op, Value


def bases(buffer: Value) -> set[Hashable]:
    """The memory that a buffer may lie in. Two buffers may overlap if they share a base.

    What a caller passes is paired with that call: arguments overlap only if they do in one call.
    """
    found: set[Hashable] = set()
    pending: list[tuple[Value, Op | None]] = [(buffer, None)]
    seen = set(pending)
    for value, call in pending:
        maker = value.op or value.block.parent
        if maker and maker.name == "memref.get_global":
            found.add(str(maker.attribute("name")))
            continue
        sources = _passed(maker, value, call) if maker else []
        if not sources or not value.op:
            found.add((value, call))
        pending += (fresh := set(sources) - seen)
        seen |= fresh
    return found


def _passed(maker: Op, value: Value, call: Op | None) -> list[tuple[Value, Op | None]]:
    """The buffers that an op's result, or an argument of its region, may be a view of."""
    view = maker.block.view
    if maker.name == "func.func" and value.block is maker.blocks[0]:
        callers = (
            each for each in view.calls_to.get(maker, ()) if value.index < len(each.operands)
        )
        return [(each.operands[value.index], call or each) for each in callers]
    callee = view.callee(maker) if maker.name in CALLS else None
    ops: Iterable[Op] = (*maker.walk(), *(callee.walk() if callee else ()))
    return [(v, call) for op in ops for v in op.operands if v.type.container == "memref"]
