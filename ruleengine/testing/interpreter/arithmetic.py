"""Elementwise ops. Where the specification leaves a result open, it is the one XLA gives."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ruleengine.ir.attributes import Array, to_array
from ruleengine.ir.types import DType
from ruleengine.ir.view import Op
from ruleengine.testing.interpreter.machine import OPS, Machine, UnsupportedError, implements


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def is_inexact(x: Array) -> bool:
    return x.dtype.kind not in "iub"


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.dtype.itemsize}")


def divide(a: Array, b: Array) -> Array:
    if not _is_integer(a):
        return np.asarray(np.divide(a, b))
    safe = np.where(b == 0, 1, b).astype(b.dtype)
    return np.where(b == 0, ~np.zeros_like(a), (a - remainder(a, safe)) // safe)


def remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, a, np.fmod(a, b)) if _is_integer(a) else np.fmod(a, b)


def _extreme(pick: Any, prefers_negative: bool) -> Callable[[Array, Array], Any]:
    def extreme(a: Array, b: Array) -> Any:
        if not is_inexact(a):
            return pick(a, b)
        if a.dtype.kind == "c":
            raise UnsupportedError("the interpreter does not order complex numbers")
        tie = np.where(np.signbit(a) == prefers_negative, a, b)
        return np.where(a == b, tie, np.where(np.isnan(a), a, np.where(np.isnan(b), b, pick(a, b))))

    return extreme


def power(a: Array, b: Array) -> Array:
    if not _is_integer(a):
        return np.asarray(np.power(a, b))
    reciprocal = np.where(a == 1, 1, np.where(a == -1, 1 - 2 * (b & 1).astype(int), 0))
    return np.where(b < 0, reciprocal.astype(a.dtype), np.power(a, np.maximum(b, 0)))


def _shift(shift: Any, signed: bool) -> Callable[[Array, Array], Any]:
    def shifted(a: Array, b: Array) -> Any:
        width = 8 * a.dtype.itemsize
        x = a.view(f"{'i' if signed else 'u'}{a.dtype.itemsize}")
        result = shift(x, np.minimum(unsigned(b), width - 1).astype(x.dtype))
        return (result if signed else np.where(unsigned(b) < width, result, 0)).view(a.dtype)

    return shifted


def _in_64_bits(function: Any) -> Callable[..., Any]:
    return lambda *xs: function(
        *(x.astype(np.result_type(np.float64, x.dtype.kind == "c" and 1j)) for x in xs)
    )


def _leading_zeros(x: Array) -> Any:
    lengths = np.vectorize(int.bit_length, otypes=[int])(unsigned(x).astype(object))
    return 8 * x.dtype.itemsize - lengths


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": divide,
    "remainder": remainder,
    "maximum": _extreme(np.maximum, prefers_negative=False),
    "minimum": _extreme(np.minimum, prefers_negative=True),
    "power": power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "negate": np.negative,
    "abs": np.abs,
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "floor": np.floor,
    "ceil": np.ceil,
    "round_nearest_even": np.rint,
    "round_nearest_afz": _in_64_bits(
        lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x)
    ),
    "is_finite": np.isfinite,
    "shift_left": _shift(np.left_shift, signed=False),
    "shift_right_logical": _shift(np.right_shift, signed=False),
    "shift_right_arithmetic": _shift(np.right_shift, signed=True),
    "popcnt": lambda x: np.bitwise_count(unsigned(x)),
    "count_leading_zeros": _leading_zeros,
    "real": np.real,
    "imag": np.imag,
    "complex": lambda a, b: np.stack([a, b], -1).view(np.result_type(a, 1j))[..., 0],
    **{
        name: _in_64_bits(function)
        for name, function in {
            "exponential": np.exp,
            "exponential_minus_one": np.expm1,
            "log": np.log,
            "log_plus_one": np.log1p,
            "logistic": lambda x: 1 / (1 + np.exp(-x)),
            "sqrt": np.sqrt,
            "rsqrt": lambda x: 1 / np.sqrt(x),
            "cbrt": np.cbrt,
            "sine": np.sin,
            "cosine": np.cos,
            "tan": np.tan,
            "tanh": np.tanh,
            "atan2": np.arctan2,
        }.items()
    },
}


def aligned(*arrays: Array) -> list[Array]:
    """Arrays of one rank, so that NumPy broadcasts them behind the device axis."""
    rank = max([x.ndim for x in arrays])
    return [
        x if x.ndim == rank else x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:])
        for x in arrays
    ]


def as_op(function: Callable[..., Any]) -> Callable[..., Array]:
    def apply(machine: Machine, op: Op, *operands: Array) -> Array:
        result: Array = function(*aligned(*operands))
        return result.astype(machine.storage(op.results[0].type.dtype), copy=False)

    return apply


OPS.update({f"stablehlo.{name}": as_op(function) for name, function in ELEMENTWISE.items()})
OPS["stablehlo.select"] = as_op(np.where)
OPS["stablehlo.clamp"] = as_op(
    lambda low, x, high: ELEMENTWISE["minimum"](ELEMENTWISE["maximum"](x, low), high)
)

COMPARISONS = {n: getattr(operator, n.lower()) for n in ("EQ", "NE", "LT", "LE", "GT", "GE")}


@implements("stablehlo.compare")
def _compare(machine: Machine, op: Op, a: Array, b: Array) -> Any:
    if op.get("compare_type") == "TOTALORDER":
        signed = [x.astype(np.float64).view(np.int64) for x in (a, b)]
        a, b = (np.where(x < 0, ~x ^ np.int64(-(1 << 63)), x) for x in signed)
    return COMPARISONS[op.get("comparison_direction")](a, b)


def convert(machine: Machine, x: Array, element: DType) -> Array:
    storage = machine.storage(element)
    if element.is_bool:
        return np.asarray(x != 0)
    if x.dtype.kind == "c" and not element.is_complex:
        x = x.real
    if element.is_integer and is_inexact(x):
        limits, whole = np.iinfo(storage), np.nan_to_num(np.trunc(x.astype(np.float64)))
        fitted = np.clip(whole, limits.min, np.nextafter(float(limits.max + 1), 0)).astype(storage)
        return np.asarray(
            np.where(whole >= float(limits.max + 1), storage.type(limits.max), fitted)
        )
    if is_inexact(x) and x.dtype.itemsize < 4:
        x = x.astype(np.float32)  # ml_dtypes has no casts between its own types.
    return x.astype(element.numpy() if machine.rounds_converts else storage).astype(storage)


@implements("stablehlo.convert", "tf.Cast")
def _convert(machine: Machine, op: Op, x: Array) -> Array:
    source, target = op.operands[0].type.dtype, op.results[0].type.dtype
    widens = source == target or source.bits < 32 <= target.bits
    if source.is_float and target.is_float and widens:
        # It cannot round, though floats that are held wider have more digits than their type.
        return x.astype(machine.storage(target))
    return convert(machine, x, target)


@implements("stablehlo.bitcast_convert")
def _bitcast(machine: Machine, op: Op, x: Array) -> Array:
    result = op.results[0].type
    raw = np.ascontiguousarray(x.astype(op.operands[0].type.dtype.numpy())).reshape(-1)
    recast = raw.view(result.dtype.numpy()).reshape(len(x), *result.dims)
    return recast.astype(machine.storage(result.dtype))


@implements("stablehlo.constant", "tf.Const", "sdy.constant")
def constant(machine: Machine, op: Op) -> Array:
    value = op.attribute("value")
    if not str(value).startswith("dense<"):
        raise UnsupportedError("the interpreter reads only dense constants")
    return machine.each(to_array(value).astype(machine.storage(op.results[0].type.dtype)))
