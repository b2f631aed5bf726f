"""Named device meshes, and the groups that a list of their axes stands for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ruleengine.errors import suggest
from ruleengine.groups.grid import MAX_DEVICES, Ids


class MeshError(ValueError):
    """Axes that do not describe groups on their mesh."""


@dataclass(frozen=True)
class Axis:
    """A mesh axis, or the part of it of `size` that follows a part of `pre_size`."""

    name: str
    pre_size: int = 1
    size: int | None = None


@dataclass(frozen=True)
class Mesh:
    axes: tuple[tuple[str, int], ...]
    device_ids: tuple[int, ...] = ()

    def groups(self, along: Sequence[Axis]) -> Ids:
        """The rows of devices that differ only along the given axes, the first one slowest."""
        devices = self._devices()
        spans = [self._span(axis) for axis in along]
        # Cut each mesh axis wherever a listed part starts or ends: then every part is a dimension.
        pieces: list[tuple[str, int, int]] = []
        for name, size in self.axes:
            cuts = sorted({1, size, *(end for s in spans if s[0] == name for end in s[1:])})
            if any(high % low for low, high in pairwise(cuts)):
                raise MeshError(f'the listed parts of axis "{name}" do not fit together')
            pieces += [(name, low, high) for low, high in pairwise(cuts)]
        inner: list[int] = []
        for index, (name, start, stop) in enumerate(spans):
            for other, low, high in spans[:index]:
                overlaps = (low, high) == (start, stop) or (low < stop and start < high)
                if other == name and overlaps:
                    raise MeshError(f'axis "{name}" is named more than once')
            inner += [i for i, p in enumerate(pieces) if p[0] == name and start <= p[1] < stop]
        outer = [i for i in range(len(pieces)) if i not in inner]
        shape = [high // low for _, low, high in pieces]
        width = math.prod(shape[i] for i in inner)
        return devices.reshape(shape).transpose(outer + inner).reshape(-1, width)

    def _devices(self) -> Ids:
        sizes = [size for _, size in self.axes]
        count = math.prod(sizes)
        if len(dict(self.axes)) != len(self.axes):
            raise MeshError("the mesh has two axes of one name")
        if min(sizes, default=1) < 1 or count > MAX_DEVICES:
            raise MeshError(f"the mesh must hold from 1 to {MAX_DEVICES} devices, not {count}")
        if self.device_ids and len(self.device_ids) != count:
            raise MeshError(f"the mesh has {count} places but {len(self.device_ids)} device ids")
        return np.array(self.device_ids, np.int64) if self.device_ids else np.arange(count)

    def _span(self, axis: Axis) -> tuple[str, int, int]:
        sizes = dict(self.axes)
        if axis.name not in sizes:
            raise MeshError(f'the mesh has no axis "{axis.name}"{suggest(axis.name, sizes)}')
        whole = sizes[axis.name]
        size = whole if axis.size is None else axis.size
        if min(axis.pre_size, size) < 1 or whole % (axis.pre_size * size):
            raise MeshError(
                f'axis "{axis.name}" of size {whole} has no part ({axis.pre_size}){size}'
            )
        return axis.name, axis.pre_size, axis.pre_size * size
