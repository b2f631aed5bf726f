"""Programs on buffers: lmhlo by its NumPy meaning, and the loops that it is lowered to.

A memref is an array that ops write in place. What would be undefined in compiled code, such as a
load out of bounds, stops the run.
"""

import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ruleengine.ir.attributes import Array, to_array
from ruleengine.ir.types import tensor
from ruleengine.ir.view import Op
from ruleengine.testing.interpreter.arithmetic import (
    COMPARISONS,
    ELEMENTWISE,
    aligned,
    convert,
)
from ruleengine.testing.interpreter.machine import (
    OPS,
    UNDEFINED,
    Machine,
    StuckError,
    check_elements,
    implements,
)
from ruleengine.testing.interpreter.shapes import broadcast


def _writes(*names: str) -> Callable[[Callable[..., Any]], None]:
    def register(compute: Callable[..., Any]) -> None:
        def apply(machine: Machine, op: Op, *buffers: Array) -> list[Any]:
            buffers[-1][...] = np.array(compute(machine, op, *buffers)).astype(buffers[-1].dtype)
            return []

        OPS.update({f"lmhlo.{name}": apply for name in names})

    return register


def _listed(op: Op, name: str) -> list[int]:
    return list(to_array(op.attribute(name)).tolist())


@_writes(*ELEMENTWISE, "select", "copy")
def _elementwise(machine: Machine, op: Op, *buffers: Array) -> Any:
    functions: dict[str, Any] = ELEMENTWISE | {"select": np.where, "copy": np.copy}
    return functions[op.name.removeprefix("lmhlo.")](*aligned(*buffers[:-1]))


@_writes("compare")
def _compare(machine: Machine, op: Op, a: Array, b: Array, _: Array) -> Any:
    return COMPARISONS[re.findall("[A-Z]{2}", str(op.attribute("comparison_direction")))[0]](a, b)


@_writes("convert")
def _convert(machine: Machine, op: Op, x: Array, _: Array) -> Any:
    return convert(machine, x, op.operands[1].type.dtype)


@_writes("constant")
def _constant(machine: Machine, op: Op, _: Array) -> Any:
    return to_array(op.attribute("value"))


@_writes("broadcast_in_dim", "dynamic_broadcast_in_dim")
def _broadcast(machine: Machine, op: Op, x: Array, *rest: Array) -> Any:
    return broadcast(x, _listed(op, "broadcast_dimensions"), rest[-1].shape[1:])


@_writes("real_dynamic_slice")
def _slice(
    machine: Machine, op: Op, x: Array, starts: Array, limits: Array, strides: Array, _: Array
) -> Any:
    return x[:, *map(slice, starts[0].tolist(), limits[0].tolist(), strides[0].tolist())]


@_writes("reduce")
def _reduce(machine: Machine, op: Op, x: Array, start: Array, output: Array) -> Any:
    axes = [d + 1 for d in sorted(_listed(op, "dimensions"))]
    rows, result = np.moveaxis(x, axes, range(len(axes))), np.empty_like(output)
    for at in np.ndindex(output.shape):
        total = start.copy()
        for leaf in rows[..., *at].flat:
            machine.run(op.blocks[0], [total.copy(), np.full(1, leaf), total])
        result[at] = total[0]
    return result


@implements("lmhlo.fusion")
def _fusion(machine: Machine, op: Op) -> list[Any]:
    return machine.run(op.blocks[0], [])


@implements("memref.alloc", "memref.alloca")
def _allocate(machine: Machine, op: Op, *sizes: Array) -> Array:
    kind, given = op.results[0].type, (int(size[0]) for size in sizes)
    shape = [next(given) if size is None else size for size in kind.shape or ()]
    check_elements(tensor(tuple(shape), kind.dtype), 1)
    return np.full((1, *shape), UNDEFINED).astype(machine.storage(kind.dtype))


def _element(buffer: Array, indices: tuple[Array, ...]) -> Any:
    """The index of one element on every device."""
    at = tuple(int(index[0]) for index in indices)
    if not all(0 <= i < n for i, n in zip(at, buffer.shape[1:])):
        raise StuckError(
            f"the index {list(at)} is outside a buffer of shape {list(buffer.shape[1:])}"
        )
    return slice(None), *at


@implements("memref.load")
def _load(machine: Machine, op: Op, buffer: Array, *indices: Array) -> Array:
    return np.array(buffer[_element(buffer, indices)])


@implements("memref.store")
def _store(machine: Machine, op: Op, value: Array, buffer: Array, *indices: Array) -> list[Any]:
    buffer[_element(buffer, indices)] = value
    return []


@implements("memref.copy")
def _copy(machine: Machine, op: Op, source: Array, target: Array) -> list[Any]:
    target[...] = source
    return []


@implements("memref.get_global")
def _global(machine: Machine, op: Op) -> Array:
    definition = op.block.view.symbol(op.block.module, op.attribute("name").value)
    assert definition is not None
    return to_array(definition.attribute("initial_value"))[None]


OPS["memref.cast"] = lambda machine, op, buffer: buffer
OPS["memref.dealloc"] = lambda machine, op, buffer: []
OPS["memref.dim"] = lambda machine, op, buffer, d: np.array([buffer.shape[1 + int(d[0])]])


@implements("scf.for")
def _for(machine: Machine, op: Op, *operands: Array) -> list[Any]:
    carried = list(operands[3:])
    for index in range(*(int(bound[0]) for bound in operands[:3])):
        carried = machine.run(op.blocks[0], [np.array([index]), *carried])
    return carried


@implements("scf.parallel")
def _parallel(machine: Machine, op: Op, *operands: Array) -> list[Any]:
    """Any order is allowed. Odd steps and then even ones show a dependence in either direction."""
    bounds = np.array(operands).reshape(3, -1).T.tolist()
    steps = list(itertools.product(*(range(*bound) for bound in bounds)))
    for indices in (*steps[1::2], *steps[::2]):
        machine.run(op.blocks[0], [np.array([index]) for index in indices])
    return []


@implements("scf.if")
def _if(machine: Machine, op: Op, condition: Array) -> list[Any]:
    blocks = op.blocks[:1] if condition[0] else op.blocks[1:]
    return machine.run(blocks[0], []) if blocks else []
