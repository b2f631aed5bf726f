"""The order of a block's ops: which may run together, and a valid order once some do."""

import heapq
from collections.abc import Hashable, Iterator, Mapping, Sequence

from ruleengine.dialects.registry import Purity
from ruleengine.ir.view import Block


class Dependencies:
    """Ops go by position. One waits for its inputs and, with effects, for the last such op."""

    def __init__(self, block: Block, is_pure: Purity) -> None:
        self.after: list[list[int]] = [[] for _ in block.ops]
        self.waits = [0] * len(block.ops)
        after, waits, last_effect = self.after, self.waits, None
        for position, op in enumerate(block.ops):
            for value in op.inputs:
                if value.block is block and value.op is not None:
                    after[value.op.position].append(position)
                    waits[position] += 1
            if not is_pure(op):
                if last_effect is not None:
                    after[last_effect].append(position)
                    waits[position] += 1
                last_effect = position

    def depths(self) -> list[int]:
        """For each op, one more than the depth of the deepest that it waits for."""
        depths = [1] * len(self.after)
        for position, later in enumerate(self.after):
            for other in later:
                depths[other] = max(depths[other], depths[position] + 1)
        return depths

    def waves(self, keys: Mapping[int, Hashable]) -> Iterator[list[int]]:
        """Sets of keyed ops that share a key and could run as one, in an order that could run.

        All other ops run as early as they can. When only keyed ones are ready, those of one key go
        together: a key that has nothing more to wait for, or else the one that holds up the most.
        Since that is a schedule, merging within any of the sets, even all at once, forms no cycle.
        """
        after, waits = self.after, list(self.waits)
        heights = [0] * len(after)
        for position in reversed(range(len(after))):
            below = max([heights[other] for other in after[position]], default=0)
            heights[position] = below + (position in keys)
        remaining: dict[Hashable, int] = {}
        for key in keys.values():
            remaining[key] = remaining.get(key, 0) + 1
        ready: dict[Hashable, list[int]] = {}
        urgent: list[tuple[bool, int, int]] = []
        fired: set[int] = set()
        runnable = [position for position, count in enumerate(waits) if not count]
        while runnable or urgent:
            while runnable:
                position = runnable.pop()
                if position in keys and position not in fired:
                    wave = ready.setdefault(keys[position], [])
                    wave.append(position)
                    incomplete = len(wave) < remaining[keys[position]]
                    heapq.heappush(urgent, (incomplete, -heights[position], position))
                    continue
                for other in after[position]:
                    waits[other] -= 1
                    if not waits[other]:
                        runnable.append(other)
            if urgent and (position := heapq.heappop(urgent)[2]) not in fired:
                runnable = ready.pop(keys[position])
                remaining[keys[position]] -= len(runnable)
                fired.update(runnable)
                yield sorted(runnable)
                if not ready:
                    urgent.clear()

    def order(self, buckets: Sequence[Sequence[int]]) -> list[int]:
        """The positions in a valid order that keeps each bucket together and changes least."""
        after, waits = self.after, list(self.waits)
        members = {bucket[0]: bucket for bucket in buckets}
        leader = {position: bucket[0] for bucket in buckets for position in bucket}
        for position, first in leader.items():
            if position != first:
                waits[first] += waits[position]
                waits[position] = -1
        waits[-1] = -1  # The terminator stays last.
        order: list[int] = []
        # One sweep in the old order; ops that it had to pass over follow as soon as they can.
        for reached in range(len(after) - 1):
            passed = [reached] if waits[reached] == 0 else []
            while passed:
                unit = heapq.heappop(passed)
                for position in members.get(unit, (unit,)):
                    order.append(position)
                    for other in after[position]:
                        other = leader.get(other, other)
                        waits[other] -= 1
                        if waits[other] == 0 and other <= reached:
                            heapq.heappush(passed, other)
        assert len(order) == len(after) - 1, "buckets from one schedule cannot form a cycle"
        return [*order, len(after) - 1]
