"""Loops: the values that they carry, and how many trips they make."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ruleengine.dialects.collectives import identity_element
from ruleengine.engine.terms import Term
from ruleengine.ir.view import Op, Value

if TYPE_CHECKING:
    from ruleengine.engine.graph import Graph

_DIRECTIONS = {"tf.Less": "LT", "tf.LessEqual": "LE", "tf.Greater": "GT", "tf.GreaterEqual": "GE"}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE"}


@dataclass(frozen=True, eq=False)
class Slot:
    """One value that a loop carries from trip to trip."""

    loop: Loop
    index: int
    start: Term
    tested: Term
    """As the condition receives it."""
    argument: Term
    """As the body receives it."""
    next: Term
    """As the body hands it on."""
    result: Term

    @property
    def invariant(self) -> bool:
        return self.next.unwrapped is self.argument

    def __str__(self) -> str:
        return f"slot {self.index}"


class Loop:
    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph = graph
        self.op = op
        self.condition, self.body = op.blocks

    @staticmethod
    def is_regular(op: Op) -> bool:
        """Whether the condition only tests, and each carried value keeps one type throughout."""
        if len(op.blocks) != 2 or not all(block.ops for block in op.blocks):
            return False
        types = [[value.type for value in stage] for stage in _stages(op)]
        return len(op.blocks[0].ops[-1].operands) == 1 and all(t == types[0] for t in types)

    @cached_property
    def slots(self) -> list[Slot]:
        carried = zip(*_stages(self.op))
        return [Slot(self, i, *map(self.graph.term, values)) for i, values in enumerate(carried)]

    @cached_property
    def pinned(self) -> bool:
        """Whether its annotations, such as shardings, rule out changing what it carries."""
        names = self.op.handle.attributes.keys()
        placed = any("sharding" in name or "outside_compilation" in name for name in names)
        return placed or self.op is self.op.block.ops[-1] or self.body in self.body.view.unordered

    @property
    def always_reached(self) -> bool:
        """Whether every device comes to the loop equally often."""
        return self.graph.frequencies.of(self.op.block).always

    @property
    def predicate(self) -> Term:
        return self.graph.term(self.condition.ops[-1].operands[0])

    @cached_property
    def trips(self) -> int | None:
        """The trip count, when a counter runs from one constant to another in constant steps."""
        test = self.predicate.unwrapped
        direction = _DIRECTIONS.get(test.kind) or test.attributes.get("comparison_direction")
        if direction not in _MIRRORED or len(test.operands) != 2:
            return None
        counter, bound = (operand.unwrapped for operand in test.operands)
        if counter.value is not None:
            counter, bound, direction = bound, counter, _MIRRORED[direction]
        if counter.op or counter.block is not self.condition or not counter.dtype.is_integer:
            return None
        slot = self.slots[counter.index]
        start, stop, step = slot.start.value, bound.value, _step(slot)
        if start is None or stop is None or not step:
            return None
        if not getattr(operator, direction.lower())(start, stop):
            return 0
        sign = 1 if direction[0] == "L" else -1
        trips = -((start - stop - sign * (direction[1] == "E")) // step)
        low, high = (identity_element(name, counter.dtype) for name in ("maximum", "minimum"))
        return int(trips) if step * sign > 0 and low <= start + trips * step <= high else None


def _stages(loop: Op) -> list[Sequence[Value]]:
    """The carried values at each point of their way, in the order of a slot's fields."""
    condition, body = loop.blocks
    return [loop.operands, condition.arguments, body.arguments, body.ops[-1].operands, loop.results]


def _step(slot: Slot) -> int | None:
    update = slot.next.unwrapped
    if update.kind not in ("add", "subtract") or len(update.operands) != 2:
        return None
    first, second = (operand.unwrapped for operand in update.operands)
    if second is slot.argument and update.kind == "add":
        first, second = second, first
    if first is not slot.argument or second.value is None:
        return None
    return int(second.value) * (1 if update.kind == "add" else -1)
