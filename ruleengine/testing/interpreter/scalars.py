"""The arith and math ops. What would trap in compiled code stops the run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ruleengine.dialects.scalars import PREDICATES
from ruleengine.ir.attributes import Array
from ruleengine.ir.view import Op
from ruleengine.testing.interpreter.arithmetic import (
    COMPARISONS,
    ELEMENTWISE,
    as_op,
    convert,
    unsigned,
)
from ruleengine.testing.interpreter.machine import OPS, UNDEFINED, Machine, StuckError, implements


def _signed(x: Array) -> Array:
    return -x.astype(np.int8) if x.dtype == bool else x


def _dividing(name: str, view: Callable[[Array], Array]) -> Callable[[Array, Array], Any]:
    def divide(a: Array, b: Array) -> Any:
        a, b = view(a), view(b)
        if b[0] == 0 or (a.dtype.kind == "i" and b[0] == -1 and a[0] == np.iinfo(a.dtype).min):
            raise StuckError(f"dividing {a[0]} by {b[0]} traps")
        return ELEMENTWISE[name](a, b)

    return divide


def _viewing(function: Callable[..., Any], view: Callable[[Array], Array]) -> Callable[..., Any]:
    return lambda *operands: function(*map(view, operands))


_FLOAT_OPS = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "rem": "remainder",
    "neg": "negate",
    **{name: name for name in ("add", "maximum", "minimum")},
}
_MATH = {
    "absf": "abs",
    "cos": "cosine",
    "sin": "sine",
    "exp": "exponential",
    "powf": "power",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    **{n: n for n in ("ceil", "floor", "log", "rsqrt", "sqrt", "cbrt", "tan", "tanh", "atan2")},
}
_SCALAR_OPS: dict[str, Callable[..., Any]] = {
    **{f"arith.{short}f": ELEMENTWISE[name] for short, name in _FLOAT_OPS.items()},
    **{f"math.{short}": ELEMENTWISE[name] for short, name in _MATH.items()},
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.copysign": np.copysign,
    **{f"arith.{name}i": ELEMENTWISE[name] for name in ("and", "or", "xor")},
    "arith.addi": lambda a, b: a ^ b if a.dtype == bool else a + b,
    "arith.subi": lambda a, b: a ^ b if a.dtype == bool else a - b,
    "arith.muli": np.multiply,
    "arith.shli": ELEMENTWISE["shift_left"],
    "arith.shrsi": ELEMENTWISE["shift_right_arithmetic"],
    "arith.shrui": ELEMENTWISE["shift_right_logical"],
    "arith.select": np.where,
    "arith.trunci": lambda x: x,
    **dict.fromkeys(("arith.extsi", "arith.sitofp", "arith.index_cast"), _signed),
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.index_castui"), unsigned),
    "builtin.unrealized_conversion_cast": lambda x: x,
}
for _sign, _view in (("s", _signed), ("u", unsigned)):
    _SCALAR_OPS[f"arith.div{_sign}i"] = _dividing("divide", _view)
    _SCALAR_OPS[f"arith.rem{_sign}i"] = _dividing("remainder", _view)
    _SCALAR_OPS[f"arith.max{_sign}i"] = _viewing(np.maximum, _view)
    _SCALAR_OPS[f"arith.min{_sign}i"] = _viewing(np.minimum, _view)
OPS.update({name: as_op(function) for name, function in _SCALAR_OPS.items()})


@implements("arith.constant")
def _constant(machine: Machine, op: Op) -> Array:
    return np.array([op.get("value")]).astype(machine.storage(op.results[0].type.dtype))


@implements("arith.extf", "arith.truncf")
def _to_float(machine: Machine, op: Op, x: Array) -> Array:
    return convert(machine, x, op.results[0].type.dtype)


@implements("arith.fptosi", "arith.fptoui")
def _to_integer(machine: Machine, op: Op, x: Array) -> Array:
    """Out of range the result is poison, which may be computed but must not be used."""
    storage = machine.storage(op.results[0].type.dtype)
    limits = np.iinfo(storage if op.name.endswith("si") else f"u{storage.itemsize}")
    whole = float(np.trunc(x.astype(np.float64))[0])
    number = int(whole) if limits.min <= whole <= limits.max else UNDEFINED
    return np.array([number], limits.dtype).view(storage)


@implements("arith.cmpi", "arith.cmpf")
def _cmp(machine: Machine, op: Op, a: Array, b: Array) -> Any:
    name = PREDICATES[op.name][op.get("predicate")]
    test = COMPARISONS.get(name[-2:].upper())
    if op.name == "arith.cmpi" and test:
        return _viewing(test, unsigned if name[0] == "u" else _signed)(a, b)
    unordered = np.isnan(a) | np.isnan(b)
    if test:
        return np.where(unordered, name[0] == "u", test(a, b))
    return {"ord": ~unordered, "uno": unordered}.get(name, np.array([name == "true"]))
