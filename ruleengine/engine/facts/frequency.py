"""How often each block runs in one run of the program."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ruleengine.dialects.manual import MANUAL
from ruleengine.dialects.registry import LOOPS
from ruleengine.ir.view import Block

if TYPE_CHECKING:
    from ruleengine.engine.graph import Graph

ASSUMED_TRIPS = 8
"""For a loop whose trip count is not a constant."""

_UNCONDITIONAL = (
    *("builtin.module", "func.func", "tf_device.cluster"),
    *(MANUAL, "sdy.named_computation"),
)


class Frequency(NamedTuple):
    times: int = 1
    in_loop: bool = False
    always: bool = True
    """Whether every device gets here equally often."""


class Frequencies:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Block, Frequency] = {}

    def _entered_from(self, block: Block) -> list[Block]:
        if block.parent is None:
            return []
        if block.parent.name == "func.func":
            return [call.block for call in block.view.calls_to.get(block.parent, ())]
        return [block.parent.block]

    def of(self, block: Block) -> Frequency:
        known = self._known
        if block not in known:
            stack, opened = [block], set()
            while stack:
                top = stack[-1]
                if top not in opened:
                    opened.add(top)
                    stack += [
                        b for b in self._entered_from(top) if b not in known and b not in opened
                    ]
                elif stack.pop() not in known:
                    known[top] = self._combine(top)
        return known[block]

    def _combine(self, block: Block) -> Frequency:
        recursive = Frequency(1, in_loop=True, always=False)
        entries = [self._known.get(b, recursive) for b in self._entered_from(block)]
        if not entries or block.parent is None:
            return Frequency()
        times = sum(entry.times for entry in entries)
        in_loop = any(entry.in_loop for entry in entries)
        always = all(entry.always for entry in entries)
        if block.parent.name in LOOPS:
            loop = self._graph.loop_of.get(block.parent)
            trips = loop.trips if loop else None
            runs = (ASSUMED_TRIPS if trips is None else trips) + (block is block.parent.blocks[0])
            return Frequency(times * runs, True, always and trips is not None)
        straight = block.parent.name in _UNCONDITIONAL and block is block.parent.blocks[0]
        return Frequency(times, in_loop, always and straight)
