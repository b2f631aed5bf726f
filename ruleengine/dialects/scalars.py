"""The arith, math and memref ops that lmhlo is lowered to. To rules, a scalar is of rank 0."""

from collections.abc import Sequence
from typing import Any

from ruleengine.dialects.base import IllTypedError, Signature
from ruleengine.ir.attributes import Attributes, literal
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import DType, Type, dtype, tensor

LOAD = "memref.load"
INDEX = tensor((), "index")
PREDICATE = tensor((), "i1")

_FLOAT, _INTEGER = ("float",), ("integer", "bool")

# name: operand count, and the kinds of element that it takes. The result is of the same type.
_ARITHMETIC = {
    **{f"arith.{op}f": (2, _FLOAT) for op in ("add", "sub", "mul", "div", "rem")},
    **{f"arith.{op}f": (2, _FLOAT) for op in ("maximum", "minimum", "maxnum", "minnum")},
    **{f"arith.{op}i": (2, _INTEGER) for op in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"arith.{op}si": (2, _INTEGER) for op in ("div", "rem", "max", "min", "shr")},
    **{f"arith.{op}ui": (2, _INTEGER) for op in ("div", "rem", "max", "min", "shr")},
    **{f"math.{op}": (2, _FLOAT) for op in ("powf", "copysign", "atan2")},
    **{f"math.{op}": (1, _FLOAT) for op in ("absf", "ceil", "floor", "cos", "sin", "tan", "tanh")},
    **{f"math.{op}": (1, _FLOAT) for op in ("exp", "expm1", "log", "log1p")},
    **{f"math.{op}": (1, _FLOAT) for op in ("rsqrt", "sqrt", "cbrt")},
    "arith.negf": (1, _FLOAT),
}
# name: the kinds that it casts from and to, and whether it must widen (1) or narrow (-1).
_CASTS = {
    "arith.extf": (_FLOAT, _FLOAT, 1),
    "arith.truncf": (_FLOAT, _FLOAT, -1),
    "arith.extsi": (_INTEGER, _INTEGER, 1),
    "arith.extui": (_INTEGER, _INTEGER, 1),
    "arith.trunci": (_INTEGER, _INTEGER, -1),
    **dict.fromkeys(("arith.sitofp", "arith.uitofp"), (_INTEGER, _FLOAT, 0)),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), (_FLOAT, _INTEGER, 0)),
    **dict.fromkeys(("arith.index_cast", "arith.index_castui"), (_INTEGER, _INTEGER, 0)),
}
PREDICATES = {
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
}

SIGNATURES = {
    **{name: Signature(count) for name, (count, _) in _ARITHMETIC.items()},
    **{name: Signature(1) for name in _CASTS},
    **{name: Signature(2, required=("predicate",)) for name in PREDICATES},
    "arith.select": Signature(3),
    LOAD: Signature(1, variadic=True),
}


def scalar_of(element: DType) -> Type:
    """arith has no unsigned types: its ops carry the sign."""
    return tensor((), element.removeprefix("u").removeprefix("s"))


def bare(kind: Type) -> Type:
    return Type((), kind.dtype, container="")


def element_type(whole: Type, indices: Sequence[Type]) -> Type:
    if whole.shape is None or list(indices) != [INDEX] * len(whole.shape):
        raise IllTypedError(f"{whole} needs an index for each dimension")
    return scalar_of(whole.dtype)


def infer(kind: str, operands: Sequence[Type], attributes: Attributes, hint: Type) -> Type:
    if kind == LOAD:
        return element_type(operands[0], operands[1:])
    last = operands[-1]
    alike = operands[1:] if kind == "arith.select" else operands
    fits = last.container == "tensor" and all(operand == last for operand in alike)
    if kind in _CASTS:
        fits, result = fits and _casts(kind, last.dtype, hint.dtype), scalar_of(hint.dtype)
    elif kind in PREDICATES:
        fits &= attributes["predicate"] in PREDICATES[kind]
        fits, result = fits and last.dtype.is_float == (kind == "arith.cmpf"), PREDICATE
    elif kind in _ARITHMETIC:
        fits, result = fits and last.dtype.kind in _ARITHMETIC[kind][1], last
    else:
        fits, result = fits and operands[0].dtype.is_bool, last
    if not fits or last.dtype.kind not in (*_FLOAT, *_INTEGER):
        raise IllTypedError(
            f"{kind} cannot take {', '.join(operand.dtype for operand in operands)}"
        )
    return result


def _casts(kind: str, source: DType, target: DType) -> bool:
    sources, targets, growth = _CASTS[kind]
    return (
        source.kind in sources
        and target.kind in targets
        and ("index" in (source, target)) == ("index" in kind)
        and (not growth or (target.bits - source.bits) * growth > 0)
    )


def emit(
    emitter: Emitter, kind: str, operands: Sequence[Any], attributes: Attributes, result: Type
) -> Any:
    if kind == "constant":
        number = literal(attributes["value"], result.dtype)
        value = number if result.dtype.is_bool else f"{number} : {result.dtype}"
        return emitter.value("arith.constant", [], bare(result), {"value": value})
    if kind == LOAD:
        stored = bare(tensor((), dtype(str(operands[0].type.element_type))))
        return cast(emitter, emitter.value(LOAD, operands, stored), bare(result))
    if kind in PREDICATES:
        code = PREDICATES[kind].index(attributes["predicate"])
        return emitter.value(kind, operands, bare(result), {"predicate": f"{code} : i64"})
    if kind in _CASTS and operands[0].type == emitter.type(bare(result)):
        return operands[0]
    return emitter.value(kind, operands, bare(result))


def cast(emitter: Emitter, value: Any, kind: Type) -> Any:
    """Add or drop an integer's sign. Both types are one in LLVM, where the cast then vanishes."""
    if value.type == emitter.type(kind):
        return value
    return emitter.value("builtin.unrealized_conversion_cast", [value], kind)
