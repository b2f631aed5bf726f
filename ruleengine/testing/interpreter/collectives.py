"""Collectives, written from the StableHLO specification's definitions, group by group."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.dialects.meshes import mesh_axes_table
from ruleengine.groups.grid import Mode
from ruleengine.ir.attributes import Array, to_array
from ruleengine.ir.view import Op
from ruleengine.testing.interpreter.machine import Machine, StuckError, implements
from ruleengine.testing.interpreter.shapes import fold

_HAS_GLOBAL_IDS = ("all_reduce", "all_gather", "reduce_scatter", "collective_reduce")
_COMMUTATIVE = {f"stablehlo.{name}" for name in ("add", "multiply", "maximum", "minimum")}


def process_groups(machine: Machine, op: Op) -> list[list[int]]:
    replicas, partitions = range(machine.grid.replicas), range(machine.grid.partitions)
    table = op.attribute("source_target_pairs" if op.name.endswith("permute") else "replica_groups")
    if isinstance(table, ir.DenseElementsAttr):
        entries: Any = to_array(table)
    else:
        entries = mesh_axes_table(op, table, Mode.FLATTENED_IDS, None).entries
    rows = [[i for i in row if i >= 0] for row in entries.tolist()]
    channel = re.search(r"handle = [1-9]", str(op.attribute("channel_handle")))
    across_partitions = channel and not op.name.endswith(_HAS_GLOBAL_IDS)
    if not entries.size and not op.name.endswith("permute"):
        rows = [list(partitions if across_partitions else replicas)]
    if op.get("use_global_device_ids"):
        return rows
    width = len(partitions)
    if across_partitions:
        return [[r * width + p for p in row] for row in rows for r in replicas]
    if channel:
        return [[r * width + p for p in partitions for r in row] for row in rows]
    return [[r * width + p for r in row] for row in rows for p in partitions]


def meeting(machine: Machine, op: Op, groups: list[list[int]]) -> Iterator[list[int]]:
    """The groups whose members are all here."""
    for group in groups:
        present = machine.active[group]
        if present.any() != present.all() and group:
            raise StuckError(f"only some of the devices {group} reach a {op.name}")
        if present.any():
            yield group


def _per_group(
    compute: Callable[[Machine, Op, Array, list[int]], Any],
) -> Callable[..., list[Array]]:
    """An op from what it does for one group: the results of its members, in their order."""

    def apply(machine: Machine, op: Op, *operands: Array) -> list[Array]:
        groups = list(meeting(machine, op, process_groups(machine, op)))
        roots = operands[-1] if op.get("has_dynamic_root") else None
        outputs = []
        for index, (x, result) in enumerate(zip(operands, op.results)):
            output = np.zeros((len(x), *result.type.dims), machine.storage(result.type.dtype))
            for group in groups:
                if roots is not None:
                    group = np.roll(group, -int(roots[group[0], index])).tolist()
                output[group] = compute(machine, op, x.astype(output.dtype), group)
            outputs.append(output)
        return outputs

    return apply


def _total(machine: Machine, op: Op, x: Array, group: list[int]) -> Array:
    """A commutative reducer may sum in any order, so it gets one that no spelling can change."""
    block, first = op.blocks[0], op.blocks[0].ops[0]
    plain = len(block.ops) == 2 and set(first.operands) == set(block.arguments)
    order = sorted(group) if plain and first.name in _COMMUTATIVE else group
    return fold(machine, block, [x[order]])[0]


@implements("stablehlo.all_reduce")
@_per_group
def _all_reduce(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    return _total(machine, op, x, group)


@implements("stablehlo.collective_reduce")
@_per_group
def _collective_reduce(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    return np.concatenate([_total(machine, op, x, group)[None], np.zeros_like(x[group[1:]])])


@implements("stablehlo.reduce_scatter")
@_per_group
def _reduce_scatter(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    return np.stack(
        np.split(_total(machine, op, x, group), len(group), op.get("scatter_dimension"))
    )


@implements("stablehlo.all_gather")
@_per_group
def _all_gather(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    return np.concatenate(list(x[group]), op.get("all_gather_dim"))


@implements("stablehlo.all_to_all")
@_per_group
def _all_to_all(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    received = np.split(x[group], len(group), op.get("split_dimension") + 1)
    return np.stack([np.concatenate(list(parts), op.get("concat_dimension")) for parts in received])


@implements("stablehlo.collective_broadcast")
@_per_group
def _collective_broadcast(machine: Machine, op: Op, x: Array, group: list[int]) -> Any:
    return x[group[0]]


@implements("stablehlo.collective_permute")
def _collective_permute(machine: Machine, op: Op, x: Array) -> Array:
    output = np.zeros(x.shape, x.dtype)
    for source, target in meeting(machine, op, process_groups(machine, op)):
        output[target] = x[source]
    return output


@implements("stablehlo.replica_id", "stablehlo.partition_id")
def _device_id(machine: Machine, op: Op) -> Array:
    ids = np.divmod(np.arange(machine.grid.size, dtype=np.uint32), machine.grid.partitions)
    return np.asarray(ids[op.name.endswith("partition_id")], np.uint32)
