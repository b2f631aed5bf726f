"""Ops that move elements about, reduce them or contract them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ruleengine.ir.attributes import Array
from ruleengine.ir.view import Block, Op
from ruleengine.testing.interpreter.arithmetic import convert, is_inexact
from ruleengine.testing.interpreter.machine import Machine, implements


def _axes(dimensions: Sequence[int]) -> list[int]:
    return [dimension + 1 for dimension in dimensions]


@implements("stablehlo.reshape", "tf.Reshape")
def _reshape(machine: Machine, op: Op, x: Array, *shape: Array) -> Array:
    return x.reshape(
        len(x), *(shape[0][0].tolist() if shape and x.size else op.results[0].type.dims)
    )


@implements("stablehlo.transpose", "tf.Transpose")
def _transpose(machine: Machine, op: Op, x: Array, *order: Array) -> Array:
    return x.transpose(0, *_axes(order[0][0].tolist() if order else op.get("permutation")))


@implements("stablehlo.reverse")
def _reverse(machine: Machine, op: Op, x: Array) -> Array:
    return np.flip(x, tuple(_axes(op.get("dimensions"))))


def broadcast(x: Array, dimensions: Sequence[int], shape: Sequence[int]) -> Array:
    sizes = dict(zip(dimensions, x.shape[1:]))
    ordered = x.transpose(0, *_axes(np.argsort(dimensions).tolist()))
    spaced = ordered.reshape(len(x), *(sizes.get(d, 1) for d in range(len(shape))))
    return np.broadcast_to(spaced, (len(x), *shape))


@implements("stablehlo.broadcast_in_dim")
def _broadcast_in_dim(machine: Machine, op: Op, x: Array) -> Array:
    return broadcast(x, op.get("broadcast_dimensions"), op.results[0].type.dims)


@implements("stablehlo.broadcast")
def _broadcast(machine: Machine, op: Op, x: Array) -> Array:
    shape = op.results[0].type.dims
    return broadcast(x, range(len(shape))[len(shape) + 1 - x.ndim :], shape)


@implements("stablehlo.iota")
def _iota(machine: Machine, op: Op) -> Array:
    result, dimension = op.results[0].type, op.get("iota_dimension")
    steps = convert(machine, machine.each(np.arange(result.dims[dimension])), result.dtype)
    return broadcast(steps, [dimension], result.dims)


@implements("stablehlo.concatenate")
def _concatenate(machine: Machine, op: Op, *pieces: Array) -> Array:
    return np.concatenate(pieces, op.get("dimension") + 1)


@implements("stablehlo.slice")
def _slice(machine: Machine, op: Op, x: Array) -> Array:
    bounds = zip(op.get("start_indices"), op.get("limit_indices"), op.get("strides"))
    return x[:, *(slice(*bound) for bound in bounds)]


def _window(
    x: Array, starts: Sequence[Array], sizes: Sequence[int], device: int
) -> tuple[Any, ...]:
    firsts = [
        min(max(int(s[device]), 0), whole - n) for s, whole, n in zip(starts, x.shape[1:], sizes)
    ]
    return device, *(slice(first, first + n) for first, n in zip(firsts, sizes))


@implements("stablehlo.dynamic_slice")
def _dynamic_slice(machine: Machine, op: Op, x: Array, *starts: Array) -> Array:
    sizes = op.get("slice_sizes")
    return np.stack([x[_window(x, starts, sizes, device)] for device in range(len(x))])


@implements("stablehlo.dynamic_update_slice")
def _dynamic_update_slice(
    machine: Machine, op: Op, x: Array, update: Array, *starts: Array
) -> Array:
    result = x.copy()
    for device in range(len(x)):
        result[_window(x, starts, update.shape[1:], device)] = update[device]
    return result


@implements("stablehlo.pad")
def _pad(machine: Machine, op: Op, x: Array, filler: Array) -> Array:
    shape = op.results[0].type.dims
    result = broadcast(filler, [], shape).copy()
    lows, gaps = op.get("edge_padding_low"), op.get("interior_padding")
    places = [low + np.arange(n) * (gap + 1) for low, n, gap in zip(lows, x.shape[1:], gaps)]
    kept = [np.flatnonzero((at >= 0) & (at < size)) for at, size in zip(places, shape)]
    devices = np.arange(len(x))
    result[np.ix_(devices, *(at[k] for at, k in zip(places, kept)))] = x[np.ix_(devices, *kept)]
    return result


def fold(machine: Machine, block: Block, operands: Sequence[Array]) -> list[Array]:
    """Reduce arrays along their first axis with a region, keeping the order of the leaves."""
    while len(operands[0]) > 1:
        paired = len(operands[0]) // 2 * 2
        halves = [x[start:paired:2] for start in (0, 1) for x in operands]
        merged = machine.elementwise(block, *halves)
        operands = [np.concatenate([new, x[paired:]]) for new, x in zip(merged, operands)]
    return [x[0] for x in operands]


@implements("stablehlo.reduce")
def _reduce(machine: Machine, op: Op, *operands: Array) -> list[Array]:
    axes, count = _axes(sorted(op.get("dimensions"))), len(op.results)
    leaves = []
    for x, start, result in zip(operands, operands[count:], op.results):
        shape = result.type.dims
        length = math.prod(x.shape[axis] for axis in axes)
        rows = np.moveaxis(x, axes, range(len(axes))).reshape(length, len(x), *shape)
        joined = np.concatenate([broadcast(start, [], shape)[None], rows])
        leaves.append(joined.astype(machine.storage(result.type.dtype)))
    return fold(machine, op.blocks[0], leaves)


def contract(machine: Machine, op: Op, a: Array, b: Array, batch: Any, summed: Any) -> Array:
    """`batch` and `summed` each hold a's dimensions, and b's that pair with them."""
    left, right = list(range(1, a.ndim)), list(range(a.ndim, a.ndim + b.ndim - 1))
    for i, j in (*zip(*batch), *zip(*summed)):
        right[j] = left[i]
    free = [n for n in left if n not in right] + [n for n in right if n not in left]
    storage = machine.storage(op.results[0].type.dtype)
    working = (
        np.result_type(np.float64, 1j * (a.dtype.kind == "c") or 0) if is_inexact(a) else storage
    )
    output = [0, *(left[i] for i in batch[0]), *free]
    product: Array = np.einsum(
        a.astype(working), [0, *left], b.astype(working), [0, *right], output
    )
    return product.astype(storage)


@implements("stablehlo.dot_general")
def _dot_general(machine: Machine, op: Op, a: Array, b: Array) -> Array:
    listed = dict(
        re.findall(r"(\w+)_dimensions = \[([^\]]*)\]", str(op.attribute("dot_dimension_numbers")))
    )
    batch, summed = (
        [
            [int(n) for n in re.findall(r"\d+", listed.get(f"{side}_{role}", ""))]
            for side in ("lhs", "rhs")
        ]
        for role in ("batching", "contracting")
    )
    return contract(machine, op, a, b, batch, summed)


@implements("stablehlo.dot")
def _dot(machine: Machine, op: Op, a: Array, b: Array) -> Array:
    return contract(machine, op, a, b, ([], []), ([a.ndim - 2], [0]))
