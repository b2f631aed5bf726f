"""Who talks to whom in a collective, the same however the program spelled it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ruleengine.errors import UnknownError
from ruleengine.groups.grid import Grid, Ids, Mode
from ruleengine.groups.slices import ReplicaToDeviceMap
from ruleengine.groups.table import Table, format_rows, padded

_LAST = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class ProcessGroups:
    """What `over=` binds. Two are equal when they have one mode and resolve to the same groups."""

    rows: Ids
    """Ids in canonical order, padded with -1. No rows means everyone, on an unknown grid."""
    mode: Mode
    grid: Grid | None = None
    topology: ReplicaToDeviceMap | None = None
    placement: tuple[str, ...] = ()
    """Whatever else tells two sets of devices apart, such as DTensor's device type and mesh."""
    pairs: bool = False
    """Whether the rows are (source, target) pairs rather than groups."""

    @staticmethod
    @lru_cache(maxsize=256)
    def resolve(
        table: Table, topology: ReplicaToDeviceMap | None, *, pairs: bool = False
    ) -> "ProcessGroups | None":
        """The groups that a table stands for, or None when it is malformed."""
        if table.entries is None or not table.usable:
            return None
        rows = table.entries
        if pairs and (rows.shape[1] != 2 or table.padded):
            return None
        if not pairs and table.repeated:
            return None
        if table.empty and not pairs:
            rows = np.arange(table.id_count)[None] if table.grid else np.zeros((0, 0), np.int64)
        return ProcessGroups(rows, table.mode, table.grid, topology, pairs=pairs).with_rows(rows)

    def with_rows(self, rows: Ids | Sequence[Sequence[int]]) -> "ProcessGroups":
        """Other groups in the same mode, on the same devices."""
        if not isinstance(rows, np.ndarray):
            rows = padded(rows)
        if rows.size:
            if (rows < 0).any():
                rows = np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), axis=1)
                rows = rows[rows[:, 0] >= 0][:, : (rows >= 0).sum(axis=1).max()]
            rows = rows[np.argsort(rows[:, 0], kind="stable")]
        return replace(self, rows=rows)

    @cached_property
    def unordered(self) -> "ProcessGroups":
        """The same groups with their members sorted, as ops that ignore member order see them."""
        rows = np.sort(np.where(self.rows < 0, _LAST, self.rows), axis=1)
        return self.with_rows(np.where(rows == _LAST, -1, rows))

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return self.mode, self.placement, self.pairs, self.rows.shape, self.rows.tobytes()

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ProcessGroups) and self._key == other._key)

    @cached_property
    def processes(self) -> Ids:
        """The members of each group as process numbers, a row each, padded with -1."""
        if self.grid is None:
            raise UnknownError("the device grid is not known")
        return self.grid.processes(self.rows, self.mode)

    @cached_property
    def _sizes(self) -> Ids:
        if self.grid is None and self.rows.size and self.mode != Mode.CROSS_REPLICA_AND_PARTITION:
            return np.unique((self.rows >= 0).sum(axis=1))
        return np.unique((self.processes >= 0).sum(axis=1))

    @property
    def size(self) -> int:
        """How many processes each group has."""
        if len(self._sizes) != 1:
            raise UnknownError("the groups differ in size")
        return int(self._sizes[0])

    @property
    def count(self) -> int:
        """How many groups there are."""
        return len(self.processes)

    @cached_property
    def largest(self) -> int:
        """The size of the largest group; where the grid is not known, an estimate."""
        try:
            return int(self._sizes.max(initial=1))
        except UnknownError:
            return max(self.rows.shape[1], 2)

    @property
    def slices(self) -> int:
        """How many slices the devices form."""
        return self.topology.num_slices if self.topology else 1

    @cached_property
    def crosses_slices(self) -> bool:
        """Whether any group has members on two slices."""
        if self.topology is None or self.slices == 1:
            return False
        # Without a grid, ids that number as many as the devices can only be the devices.
        named = self.grid is None and (self.rows >= 0).sum() == self.topology.num_cores
        members = self.rows if named and not self.pairs else self.processes
        if members.max(initial=0) >= self.topology.num_cores:
            raise UnknownError("the groups name devices that the slices do not hold")
        return self.topology.splits(members)

    @property
    def ids(self) -> list[list[int]]:
        """The rows without their padding."""
        return [[i for i in row if i >= 0] for row in self.rows.tolist()]

    def __str__(self) -> str:
        return format_rows(self.rows) if self.rows.size or self.pairs else "everyone"

    def __repr__(self) -> str:
        return f"{self} ({self.mode})"
