"""A DTensor group assignment in its three views: global, per slice and per host."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ruleengine.errors import InputError
from ruleengine.groups.grid import Grid, Ids, Mode
from ruleengine.groups.slices import ReplicaToDeviceMap
from ruleengine.groups.table import Table

Rows = list[list[int]]


class Assignment:
    """Equal groups that hold every replica once. Without a map, all replicas share one slice."""

    def __init__(
        self, groups: Sequence[Sequence[int]] | Ids, devices: ReplicaToDeviceMap | None = None
    ) -> None:
        try:
            rows = np.array(groups)
        except ValueError:
            raise InputError("the groups of an assignment must all have one size") from None
        if rows.ndim != 2:
            raise InputError(f"a group assignment must have rank 2, not {rows.ndim}")
        if not rows.size:
            raise InputError("a group assignment needs at least one group, and no empty ones")
        if rows.dtype.kind not in "iu":
            raise InputError(f"replica ids must be integers, not {rows.dtype}")
        self._rows: Ids = rows.astype(np.int64)
        self.devices = devices or ReplicaToDeviceMap.default(1, rows.size)
        count = self.devices.num_cores
        if rows.size != count:
            raise InputError(f"the assignment has {rows.size} ids, but there are {count} devices")
        if strays := self._rows[(self._rows < 0) | (self._rows >= count)].tolist():
            raise InputError(f"replica id {strays[0]} is outside 0 to {count - 1}")
        if repeated := Table(self._rows, Mode.FLATTENED_IDS, Grid(count)).repeated:
            raise InputError(f"replica {repeated.are} listed more than once")

    @property
    def num_slices(self) -> int:
        return self.devices.num_slices

    @property
    def num_replica_ids(self) -> int:
        return self._rows.size

    def is_within_slices(self) -> bool:
        """Whether each group stays on one slice."""
        return not self.devices.splits(self._rows)

    def replica_ids(self, slice_id: int | None = None) -> Rows:
        """The global groups, or one slice's share of them as core ids."""
        if slice_id is None:
            return list(self._rows.tolist())
        pieces = self._pieces_on(slice_id)
        return [[self.devices.device_id(r).core_id for r in piece] for piece in pieces]

    def host_replica_ids(self, slice_id: int) -> Rows:
        """For each of the slice's groups, the one global id that speaks for it between hosts."""
        return [piece[:1] for piece in self._pieces_on(slice_id)]

    def num_groups(self, slice_id: int | None = None) -> int:
        return len(self.replica_ids(slice_id))

    def group_size(self, slice_id: int | None = None) -> int:
        return len(self.replica_ids(slice_id)[0])

    @cached_property
    def _pieces(self) -> list[Rows]:
        pieces: list[Rows] = [[] for _ in range(self.num_slices)]
        for group, slices in zip(self._rows.tolist(), self.devices.slice_of[self._rows].tolist()):
            by_slice: dict[int, list[int]] = {}
            for replica, slice_id in zip(group, slices):
                by_slice.setdefault(slice_id, []).append(replica)
            for slice_id, piece in by_slice.items():
                pieces[slice_id].append(piece)
        return pieces

    def _pieces_on(self, slice_id: int) -> Rows:
        if not 0 <= slice_id < self.num_slices:
            raise InputError(f"there is no slice {slice_id}: ids end at {self.num_slices - 1}")
        pieces = self._pieces[slice_id]
        if len(sizes := sorted({len(piece) for piece in pieces})) > 1:
            raise InputError(
                f"slice {slice_id} has no slice view: the groups leave pieces of unequal sizes "
                f"on it ({', '.join(map(str, sizes))})"
            )
        return pieces

    def __str__(self) -> str:
        lines = [f"global: {self.replica_ids()}"]
        for index in range(self.num_slices):
            try:
                cores, hosts = self.replica_ids(index), self.host_replica_ids(index)
                lines.append(f"slice {index}: cores {cores}, hosts {hosts}")
            except InputError as error:
                lines.append(str(error))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.replica_ids()} on {self.num_slices} slice(s)>"
