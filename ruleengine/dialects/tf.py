"""TensorFlow's dialect. Ops that StableHLO also has go by its names."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ruleengine.dialects import collectives, dtensor
from ruleengine.dialects.base import (
    Dialect,
    IllTypedError,
    Piece,
    Reading,
    Setting,
    Signature,
    annotated,
    generated_table,
)
from ruleengine.dialects.stablehlo import StableHlo
from ruleengine.dialects.tf_constants import emit_constant, emit_integers, integers_at
from ruleengine.errors import UnknownError
from ruleengine.ir.attributes import (
    NO_ATTRIBUTES,
    Attributes,
    Dense,
    Verbatim,
    constant_value,
    to_python,
)
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import Op, Value

_NUMBERS, _REALS = ("integer", "float", "complex"), ("integer", "float")

# kind: the op that spells it, its operand count, and the kinds of element it takes.
_ELEMENTWISE = {
    "add": ("tf.AddV2", 2, _NUMBERS),
    "subtract": ("tf.Sub", 2, _NUMBERS),
    "multiply": ("tf.Mul", 2, _NUMBERS),
    "divide": ("tf.Div", 2, _NUMBERS),
    "maximum": ("tf.Maximum", 2, _REALS),
    "minimum": ("tf.Minimum", 2, _REALS),
    "and": ("tf.LogicalAnd", 2, ("bool",)),
    "or": ("tf.LogicalOr", 2, ("bool",)),
    "negate": ("tf.Neg", 1, _NUMBERS),
}
_OTHERS = {
    "all_reduce": (dtensor.ALL_REDUCE, collectives.COLLECTIVES["all_reduce"]),
    "constant": ("tf.Const", Signature(0, required=("value",))),
    "convert": ("tf.Cast", Signature(1)),
    "reshape": ("tf.Reshape", Signature(1)),
    "transpose": ("tf.Transpose", Signature(1, required=("permutation",))),
    "slice": ("tf.Slice", Signature(1, required=("start_indices", "limit_indices", "strides"))),
}
_NAMES = {kind: row[0] for kind, row in (_ELEMENTWISE | _OTHERS).items()}
_SYNONYMS = {"tf.Add": "add", "tf.AddN": "add", "tf.RealDiv": "divide"}
_KINDS = {name: kind for kind, name in _NAMES.items()} | _SYNONYMS

# What rules see as attributes, and TensorFlow takes as constants after the first operand.
_AS_OPERANDS = {
    "all_reduce": ("over",),
    "reshape": ("shape",),
    "transpose": ("permutation",),
    "slice": ("start_indices", "shape"),
}

_STRUCTURE = frozenset(
    {"tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion", "tf.Yield"}
    | {"tf_device.cluster", "tf_device.return"}
)
_INHERITED = ("_layout", "_global_shape")


class TensorFlow(Dialect):
    name = "tf"
    prefixes = ("tf", "tf_device")
    loop = "tf.WhileRegion"
    pack_multiple = 1024  # As in TensorFlow's own pass: XLA skips a relayout at such sizes.

    def kind(self, op_name: str) -> str:
        return _KINDS.get(op_name, op_name)

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        own = {
            f"tf.{name}": Signature(row["operands"], row["variadic"], (), tuple(row["attributes"]))
            for name, row in generated_table("tf").items()
            if f"tf.{name}" not in _KINDS
        }
        elementwise = {kind: Signature(row[1]) for kind, row in _ELEMENTWISE.items()}
        return own | elementwise | {kind: row[1] for kind, row in _OTHERS.items()}

    def is_pure(self, op: Op) -> bool:
        return op.name in _STRUCTURE or op.name.removeprefix("tf.") in generated_table("tf")

    def operands(self, op: Op, index: int) -> Sequence[Value]:
        return op.operands[:1] if _KINDS.get(op.name) in _AS_OPERANDS else op.operands

    def read(self, op: Op, index: int, setting: Setting) -> Reading:
        row = generated_table("tf").get(op.name[3:])
        if row is None or len(op.results) != 1 or len(op.operands) < row["operands"]:
            return Reading(pinned="it has effects, or several results")
        pinned = annotated(_unknown_attributes(op, row))
        if op.name == dtensor.ALL_REDUCE:
            reading = dtensor.read(op, setting)
            return reading._replace(pinned=pinned) if pinned else reading
        try:
            return Reading(self._attributes(op, row), pinned=pinned)
        except UnknownError as error:
            return Reading(pinned=str(error))

    def _attributes(self, op: Op, row: dict[str, Any]) -> Attributes:
        found = {
            name: attr for name in row["attributes"] if (attr := op.attribute(name)) is not None
        }
        kind = self.kind(op.name)
        if kind == "constant" and "value" in found:
            return Attributes(value=constant_value(found["value"]))
        if kind == "convert" and "Truncate" in found and to_python(found["Truncate"]):
            raise UnknownError("it truncates rather than rounds")
        if kind == "transpose":
            return Attributes(permutation=integers_at(op, 1))
        if kind == "slice":
            starts = integers_at(op, 1)
            limits = tuple(start + size for start, size in zip(starts, op.results[0].type.dims))
            return Attributes(
                start_indices=starts, limit_indices=limits, strides=(1,) * len(starts)
            )
        if kind != op.name:
            return NO_ATTRIBUTES
        return Attributes({name: to_python(attr) for name, attr in found.items()})

    def infer(
        self, kind: str, operands: tuple[Type, ...], attributes: Attributes, hint: Type
    ) -> Type:
        if kind == "constant":
            return value.type if isinstance(value := attributes["value"], Dense) else hint
        first = operands[0] if operands else hint
        if kind in _ELEMENTWISE:
            if first.dtype.kind not in _ELEMENTWISE[kind][2] or first.dtype != operands[-1].dtype:
                raise IllTypedError(f"{kind} cannot take {', '.join(map(str, operands))}")
            if kind == "negate" and first.dtype.is_unsigned:
                raise IllTypedError("negate cannot take unsigned integers")
            try:
                return tensor(np.broadcast_shapes(*(t.dims for t in operands)), first.dtype)
            except ValueError as error:
                raise IllTypedError(str(error)) from None
        if kind == "all_reduce":
            return dtensor.result_type(first, attributes)
        if kind == "convert":
            return tensor(first.dims, hint.dtype)
        if kind == "reshape":
            if hint.size != first.size:
                raise IllTypedError(f"cannot reshape {first} to {hint}")
            return tensor(hint.dims, first.dtype)
        if kind in ("transpose", "slice"):
            if kind == "slice" and any(stride != 1 for stride in attributes["strides"]):
                raise IllTypedError("tf.Slice has no strides")
            return StableHlo().infer(kind, operands, attributes, hint)
        return first if kind == "tf.Identity" else hint

    def emit(
        self,
        emitter: Emitter,
        kind: str,
        operands: Sequence[Any],
        attributes: Attributes,
        result: Type,
        sources: Sequence[Op],
        setting: Setting,
    ) -> Any:
        if kind == "constant":
            return emit_constant(emitter, attributes["value"], result)
        if kind == "all_reduce":
            return dtensor.emit(emitter, operands[0], attributes, result, sources)
        if kind in _NAMES:
            lists = attributes | {"shape": result.dims}
            extra = [emit_integers(emitter, lists[name]) for name in _AS_OPERANDS.get(kind, ())]
            truncate = {"Truncate": "false"} if kind == "convert" else None
            return emitter.value(_NAMES[kind], [*operands, *extra], result, truncate)
        spelled = {key: _spell(emitter, value) for key, value in attributes.items()}
        return emitter.value(kind, operands, result, spelled)

    def constant_operands(self, kind: str) -> int:
        return len(_AS_OPERANDS.get(kind, ()))

    def inherit(self, new: Any, old: Op) -> None:
        present = new.owner.attributes
        for name in _INHERITED:
            if (attr := old.attribute(name)) is not None and len(old.results) == 1:
                present[name] = attr

    def pack(
        self,
        emitter: Emitter,
        values: Sequence[Any],
        pieces: Sequence[Piece],
        parts: int,
        result: Type,
    ) -> Any:
        flatten = None
        flat = []
        for value, (kind, _) in zip(values, pieces):
            if len(kind.dims) != 1:
                flatten = flatten or emit_integers(emitter, [-1])
                vector = tensor((kind.size,), kind.dtype)
                value = emitter.value("tf.Reshape", [value, flatten], vector)
            flat.append(value)
        if padding := result.size - sum(piece.type.size for piece in pieces):
            flat.append(emit_constant(emitter, 0, tensor((padding,), result.dtype)))
        axis = emit_constant(emitter, 0, tensor((), "i32"))
        return emitter.value("tf.ConcatV2", [*flat, axis], result)

    def unpack(
        self, emitter: Emitter, buffer: Any, kind: Type, pieces: Sequence[Piece], parts: int
    ) -> list[Any]:
        sizes = [piece.type.size for piece in pieces]
        if padding := kind.size - sum(sizes):
            sizes.append(padding)
        operands = [
            buffer,
            emit_integers(emitter, sizes),
            emit_constant(emitter, 0, tensor((), "i32")),
        ]
        split = emitter.op("tf.SplitV", operands, [tensor((size,), kind.dtype) for size in sizes])
        shapes: dict[tuple[int, ...], Any] = {}
        values = []
        for value, (piece, _) in zip(split.results, pieces):
            if len(piece.dims) != 1:
                if piece.dims not in shapes:
                    shapes[piece.dims] = emit_integers(emitter, piece.dims)
                value = emitter.value("tf.Reshape", [value, shapes[piece.dims]], piece)
            values.append(value)
        return values


def _unknown_attributes(op: Op, row: dict[str, Any]) -> list[str]:
    return [
        name
        for name in op.handle.attributes.keys()  # noqa: SIM118
        if name not in row["attributes"]
        and name not in _INHERITED
        and not (name == "device" and op.get(name) == "")
        and not (name[0] in "TN" and name != "Truncate")  # Derived from the types.
    ]


def _spell(emitter: Emitter, value: Any) -> Any:
    if isinstance(value, Verbatim | Dense):
        return str(value)
    if isinstance(value, str):
        return emitter.string(value)
    if isinstance(value, float):
        return f"{value:.9e} : f32"
    return str(list(value) if isinstance(value, tuple) else value).lower()
