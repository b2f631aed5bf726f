"""The TensorFlow ops that rules read or write, and those of a small training step."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleengine.ir.attributes import Array
from ruleengine.ir.view import Op
from ruleengine.testing.interpreter.arithmetic import (
    COMPARISONS,
    ELEMENTWISE,
    aligned,
    as_op,
    divide,
)
from ruleengine.testing.interpreter.collectives import meeting
from ruleengine.testing.interpreter.machine import OPS, Machine, implements
from ruleengine.testing.interpreter.shapes import broadcast, contract


@dataclass
class Variable:
    value: Array


_AS_STABLEHLO = {
    "Add": "add",
    "AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Neg": "negate",
    "Div": "divide",
    "RealDiv": "divide",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalNot": "not",
    "Abs": "abs",
    "Tanh": "tanh",
    "Exp": "exponential",
    "Log": "log",
    "Sqrt": "sqrt",
    "Rsqrt": "rsqrt",
    "Sigmoid": "logistic",
}
_COMPARED = {
    "Less": "LT",
    "LessEqual": "LE",
    "Greater": "GT",
    "GreaterEqual": "GE",
    "Equal": "EQ",
    "NotEqual": "NE",
}
_FUNCTIONS: dict[str, Any] = {
    **{name: ELEMENTWISE[kind] for name, kind in _AS_STABLEHLO.items()},
    **{name: COMPARISONS[direction] for name, direction in _COMPARED.items()},
    "AddN": lambda *terms: functools.reduce(np.add, terms),
    "Square": np.square,
    "SquaredDifference": lambda a, b: np.square(a - b),
    "Relu": lambda x: np.where(x < 0, np.zeros_like(x), x),
    "ReluGrad": lambda gradient, x: np.where(x > 0, gradient, np.zeros_like(gradient)),
    "SelectV2": np.where,
    "ZerosLike": np.zeros_like,
}
OPS.update({f"tf.{name}": as_op(function) for name, function in _FUNCTIONS.items()})

_REDUCE_OPS = {
    "Add": "add",
    "Mean": "add",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "Any": "or",
    "All": "and",
}


@implements("tf.DTensorAllReduce")
def _all_reduce(machine: Machine, op: Op, x: Array, assignment: Array) -> Array:
    output, name = np.zeros(x.shape, x.dtype), op.get("reduce_op")
    for group in meeting(machine, op, assignment[0].tolist()):
        total = functools.reduce(
            ELEMENTWISE[_REDUCE_OPS[name]], [x[d : d + 1] for d in sorted(group)]
        )
        output[group] = divide(total, np.full_like(total, len(group))) if name == "Mean" else total
    return output


def _numbers(x: Array) -> list[int]:
    """An operand that shapes the result, and so is the same on every device."""
    return list(x[0].reshape(-1).tolist())


def _axis(x: Array, axis: int) -> int:
    return axis % (x.ndim - 1) + 1


@implements("tf.Sum", "tf.Mean")
def _sum(machine: Machine, op: Op, x: Array, axes: Array) -> Array:
    along = tuple(_axis(x, axis) for axis in _numbers(axes))
    total: Array = x.sum(along, x.dtype, keepdims=op.get("keep_dims", False))
    count = x.size // max(total.size, 1)
    return total if op.name == "tf.Sum" else divide(total, np.full_like(total, count))


@implements("tf.MatMul")
def _matmul(machine: Machine, op: Op, a: Array, b: Array) -> Array:
    summed = [1 - op.get("transpose_a", False)], [int(op.get("transpose_b", False))]
    return contract(machine, op, a, b, ([], []), summed)


@implements("tf.ConcatV2")
def _concat(machine: Machine, op: Op, *operands: Array) -> Array:
    return np.concatenate(operands[:-1], _axis(operands[0], _numbers(operands[-1])[0]))


@implements("tf.SplitV")
def _split(machine: Machine, op: Op, x: Array, sizes: Array, axis: Array) -> list[Array]:
    return np.split(x, np.cumsum(_numbers(sizes))[:-1], _axis(x, _numbers(axis)[0]))


@implements("tf.Slice")
def _slice(machine: Machine, op: Op, x: Array, starts: Array, sizes: Array) -> Array:
    bounds = zip(_numbers(starts), _numbers(sizes))
    return x[:, *(slice(first, first + n if n >= 0 else None) for first, n in bounds)]


@implements("tf.Fill")
def _fill(machine: Machine, op: Op, shape: Array, value: Array) -> Array:
    return broadcast(value, [], _numbers(shape))


@implements("tf.XlaDynamicUpdateSlice", "tf.TensorStridedSliceUpdate")
def _update(machine: Machine, op: Op, x: Array, *rest: Array) -> Array:
    if op.name == "tf.XlaDynamicUpdateSlice":
        update, starts = rest[0], _numbers(rest[1])
        window = [slice(start, start + n) for start, n in zip(starts, update.shape[1:])]
    else:
        update, window = rest[3], [slice(*bound) for bound in zip(*map(_numbers, rest[:3]))]
    result = x.copy()
    result[:, *window] = update
    return result


@implements("tf.ToBool")
def _to_bool(machine: Machine, op: Op, x: Array) -> Array:
    return np.asarray(x != 0) if x.ndim == 1 else np.full(len(x), bool(x.size))


@implements("tf.ReadVariableOp")
def _read(machine: Machine, op: Op, variable: Variable) -> Array:
    return variable.value


@implements("tf.AssignVariableOp", "tf.AssignAddVariableOp", "tf.AssignSubVariableOp")
def _assign(machine: Machine, op: Op, variable: Variable, x: Array) -> list[Any]:
    if op.name != "tf.AssignVariableOp":
        x = (np.add if "Add" in op.name else np.subtract)(*aligned(variable.value, x))
    variable.value = machine.merged(x, variable.value)
    return []
