"""MLIR attributes as plain Python values, and back."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.errors import UnknownError
from ruleengine.ir.types import DType, Type, parse_type

Array = np.ndarray[Any, Any]

_ENUM = re.compile(r"#\w+<\w+ (\w+)>")
_NUMBER = re.compile(r"0x[0-9A-Fa-f]+|true|false|[-+]?[\d.]+(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Verbatim:
    """An attribute that has no Python form: rules can compare it and pass it on."""

    text: str

    def __str__(self) -> str:
        return self.text


class Attributes(dict[str, Any]):
    """An op's attributes. Equal by bit pattern, so that 0.0 is not -0.0; never changed."""

    __slots__ = ("_hash", "_key")
    _key: Hashable
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._key = frozenset((name, identity(value)) for name, value in self.items())
            self._hash = hash(self._key)
            return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Attributes) and hash(self) == hash(other) and self._key == other._key
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def without(self, names: frozenset[str]) -> "Attributes":
        if not names:
            return self
        return Attributes({name: value for name, value in self.items() if name not in names})


NO_ATTRIBUTES = Attributes()


def identity(value: Any) -> Any:
    """A stand-in for a value that equals another's only when the two are the same, bit for bit."""
    return (value, np.signbit(value)) if type(value) is float and value == 0 else value


def attribute(op: ir.Operation, name: str) -> Any:
    """The named attribute or None. Dense complex numbers, which jaxlib cannot wrap, are text."""
    try:
        return op.attributes.get(name)
    except TypeError as error:
        return Verbatim(str(error).partition("(Attribute(")[2].removesuffix("))"))


def plain_attribute(op: ir.Operation, name: str, default: Any = None) -> Any:
    """The named attribute as a Python value."""
    found = attribute(op, name)
    return default if found is None else to_python(found)


def to_python(attr: Any) -> Any:
    if isinstance(attr, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr):
        return attr.value
    if isinstance(attr, ir.StringAttr):
        return attr.value_bytes.decode(errors="surrogateescape")
    if isinstance(attr, ir.UnitAttr):
        return True
    if isinstance(attr, ir.DenseI64ArrayAttr | ir.DenseBoolArrayAttr):
        return tuple(attr)
    text = str(attr)
    enum = _ENUM.fullmatch(text)
    return enum[1] if enum else Verbatim(text)


@dataclass(frozen=True)
class Dense:
    """The elements of a constant that is not one number repeated, read only when asked for."""

    attr: Any

    @property
    def type(self) -> Type:
        return parse_type(str(self.attr).rpartition(" : ")[2])

    def array(self) -> Array:
        return to_array(self.attr)

    def __str__(self) -> str:
        return str(self.attr)


def constant_value(attr: Any) -> Any:
    """The one number that a constant repeats, or else its elements."""
    if isinstance(attr, ir.DenseElementsAttr) and attr.is_splat:
        number = to_python(attr.get_splat_value())
        if number == number:  # A NaN keeps its payload only as an attribute.
            return number
    return Dense(attr)


def to_array(attr: Any) -> Array:
    if isinstance(attr, ir.DenseIntElementsAttr):
        kind = parse_type(str(attr.type))
        if kind.dtype in ("i32", "i64") and kind.size:
            return np.array(attr)
    body, _, type_text = str(attr).rpartition("> : ")
    if not body.startswith("dense<"):
        raise UnknownError("the constant's elements are not in the program")
    kind = parse_type(type_text)
    numpy = kind.dtype.numpy()
    if body.startswith('dense<"0x'):
        raw = np.frombuffer(bytes.fromhex(body[9:-1]), np.uint8)
        packed = kind.dtype.is_bool and len(raw) != kind.size
        flat = (np.unpackbits(raw, bitorder="little")[: kind.size] if packed else raw).view(numpy)
    else:
        part = kind.dtype.part
        numbers = [_number(word, part) for word in _NUMBER.findall(body[6:])]
        flat = np.array(numbers, part.numpy()).view(numpy)
    if len(flat) == 1:
        return np.broadcast_to(flat.reshape(()), kind.dims)
    return flat.reshape(kind.dims)


def _number(word: str, element: DType) -> Any:
    if word.startswith("0x"):
        return np.array(int(word, 16), f"u{element.numpy().itemsize}").view(element.numpy())
    if word in ("true", "false"):
        return word == "true"
    return float(word) if element.is_float else int(word)


def literal(number: Any, element: DType) -> str:
    """A number as MLIR writes it. Floats go by their bits, which serves infinities too."""
    if element.is_complex:
        return f"({literal(number.real, element.part)}, {literal(number.imag, element.part)})"
    if element.is_float:
        numpy = element.numpy()
        return f"0x{int(np.array(number, numpy).view(f'u{numpy.itemsize}')):X}"
    return str(bool(number)).lower() if element.is_bool else str(int(number))


def dense_text(value: Any, kind: Type) -> str:
    """A dense attribute of one number, of an array or of a constant's elements."""
    if isinstance(value, Dense):
        return str(value)
    array = np.asarray(value)
    if not kind.size:
        return f"dense<> : {kind}"
    if array.ndim == 0:
        return f"dense<{literal(value, kind.dtype)}> : {kind}"
    if kind.dtype.is_integer:
        return f"dense<{array.tolist()}> : {kind}"
    words = np.array([literal(number, kind.dtype) for number in array.flat]).reshape(array.shape)
    return f"dense<{words.tolist()}> : {kind}".replace("'", "")
