"""Random replica groups for one program, in every mode and spelling."""

import numpy as np

from ruleengine.dialects.collectives import HAS_GLOBAL_IDS
from ruleengine.dialects.meshes import mesh_axes_text
from ruleengine.groups.grid import Mode
from ruleengine.groups.mesh import Axis, Mesh
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.sketch import Sketch

_STYLES = ("along y", "along x", "along x", "shuffled", "along y", "mesh", "ragged", "empty")
_EVERYONE = "dense<> : tensor<0x0xi64>"


class Groupings:
    def __init__(self, sketch: Sketch, choices: Choices) -> None:
        self._sketch = sketch
        self._choices = choices
        self._drawn: list[ProcessGroups] = []
        self._spellings: dict[int, str] = {}

    def draw(self, kind: str) -> ProcessGroups:
        """Groups for a collective: mostly some that the program already has, so that ops meet."""
        choices = self._choices
        earlier = [groups for groups in self._drawn if _suits(kind, groups)]
        if earlier and not choices.chance(0.35):
            return choices.pick(earlier[::-1])
        modes = self._modes(kind)
        mode = earlier[-1].mode if earlier and not choices.chance(0.3) else choices.pick(modes)
        self._drawn.append(self._new(kind, mode))
        return self._drawn[-1]

    @property
    def latest_even(self) -> ProcessGroups | None:
        """The last groups drawn that are all of one size."""
        even = (g for g in reversed(self._drawn) if not g.pairs and g.rows.min(initial=0) >= 0)
        return next(even, None)

    def spelling(self, kind: str, groups: object) -> str:
        """Another way than a full table to write these groups on this op, or ""."""
        text = self._spellings.get(id(groups), "")
        allowed = not self._sketch.is_tf and (text != _EVERYONE or kind in HAS_GLOBAL_IDS)
        return text if allowed else ""

    def _modes(self, kind: str) -> list[Mode]:
        sketch = self._sketch
        usual = sketch.groups_for(kind, None).mode
        if sketch.is_tf or sketch.mesh:
            return [usual]
        modes = [Mode.CROSS_REPLICA, Mode.CROSS_PARTITION]
        if kind in HAS_GLOBAL_IDS:
            modes[1:] = [Mode.FLATTENED_IDS, Mode.CROSS_REPLICA_AND_PARTITION]
        others = [m for m in modes if sketch.grid.id_count(m) > 1 or self._choices.chance(0.1)]
        return [usual, usual, *others]

    def _new(self, kind: str, mode: Mode) -> ProcessGroups:
        choices, sketch = self._choices, self._sketch
        count = sketch.grid.id_count(mode)
        if kind == "collective_permute":
            pairs = list(enumerate(choices.shuffled([*range(1, count), 0])))
            return sketch.groups(pairs[: count - choices.below(count)], mode, pairs=True)
        divisors = [n for n in range(count, 0, -1) if count % n == 0]
        size = choices.pick([*divisors[:-1], *divisors[1:-1], *divisors[:-1], *divisors])
        style = choices.pick(_STYLES)
        if style in ("along y", "empty", "mesh"):
            mesh, axis = Mesh((("x", count // size), ("y", size))), "y"
        else:
            mesh, axis = Mesh((("x", size), ("y", count // size))), "x"
        rows = mesh.groups([Axis(axis)]).tolist()
        if style in ("shuffled", "ragged"):
            rows = np.reshape(choices.shuffled(range(count)), (-1, size)).tolist()
        if style == "ragged" and kind == "all_reduce" and not sketch.is_tf and len(rows) > 1:
            rows[0].append(rows[-1].pop())
        if style == "ragged" and kind == "collective_broadcast":
            rows = rows[:1]
        groups = sketch.groups(rows, mode)
        may_be_empty = size == count and mode != Mode.FLATTENED_IDS and kind in HAS_GLOBAL_IDS
        if style == "mesh":
            self._spellings[id(groups)] = mesh_axes_text(mesh.axes, [axis])
        elif style == "empty" and may_be_empty:
            self._spellings[id(groups)] = _EVERYONE
        return groups


def _suits(kind: str, groups: ProcessGroups) -> bool:
    if groups.pairs or kind == "collective_permute":
        return groups.pairs and kind == "collective_permute"
    if groups.grid and (groups.rows >= 0).sum() < groups.grid.id_count(groups.mode):
        return kind == "collective_broadcast"
    if (groups.rows < 0).any():
        return kind == "all_reduce"
    partitions = groups.mode == Mode.CROSS_PARTITION
    return groups.mode == Mode.CROSS_REPLICA or partitions != (kind in HAS_GLOBAL_IDS)
