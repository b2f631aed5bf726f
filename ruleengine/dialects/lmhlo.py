"""lmhlo: HLO on buffers. An op's last operands are the buffers that it writes."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects import collectives, scalars
from ruleengine.dialects.base import Dialect, IllTypedError, Reading, Setting, Signature
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.attributes import Attributes, constant_value, to_array
from ruleengine.ir.types import Type
from ruleengine.ir.view import Op, Value

# What lowering rules speak of besides ops: a tensor's scalar at an index, what a buffer held when
# the kernel began, a tensor's shape, and one of its sizes.
ELEMENT, BUFFER, SHAPE_OF, EXTENT = "element", "buffer", "shape_of", "extent"

ELEMENTWISE = {
    **dict.fromkeys(("abs", "ceil", "floor", "convert", "copy", "cosine", "sine"), 1),
    **dict.fromkeys(("exponential", "log", "negate", "not", "rsqrt", "sqrt", "sign", "tanh"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "remainder", "maximum"), 2),
    **dict.fromkeys(("minimum", "power", "and", "or", "xor", "compare"), 2),
    "select": 3,
}
"""Each with its number of inputs."""

_UNLOWERED = {
    **dict.fromkeys(("tan", "cbrt", "logistic", "is_finite"), 1),
    **dict.fromkeys(("exponential_minus_one", "log_plus_one"), 1),
    **dict.fromkeys(("atan2", "shift_left", "shift_right_arithmetic", "shift_right_logical"), 2),
    "clamp": 3,
}
"""No built-in rule lowers these, and a user's may."""

_TENSOR_OPS = {
    **{kind: Signature(count) for kind, count in (ELEMENTWISE | _UNLOWERED).items()},
    "compare": Signature(2, required=("comparison_direction",), optional=("compare_type",)),
    "constant": Signature(0, required=("value",)),
    "broadcast_in_dim": Signature(1, required=("broadcast_dimensions",)),
    "dynamic_broadcast_in_dim": Signature(2, required=("broadcast_dimensions",)),
    "real_dynamic_slice": Signature(4),
    "transpose": Signature(1, required=("permutation",)),
    "reduce": Signature(2, required=("dimensions",)),
}
_ABOUT_TENSORS = {
    ELEMENT: Signature(1, variadic=True),
    BUFFER: Signature(0),
    SHAPE_OF: Signature(1),
    EXTENT: Signature(1, required=("dimension",)),
}
_PINNED = "it works on buffers"


def _plain(name: str, attr: Any) -> Any:
    """An attribute's Python value, or None if it is not of the kind that its name calls for."""
    if name == "value":
        return constant_value(attr) if isinstance(attr, ir.DenseElementsAttr) else None
    if name.startswith("compar"):
        return next(iter(re.findall(r"[A-Z]{2,}", str(attr))), None)
    if isinstance(attr, ir.DenseIntElementsAttr) and len(attr) <= 64:
        return tuple(to_array(attr).reshape(-1).tolist())
    return tuple(attr) if isinstance(attr, ir.DenseI64ArrayAttr) else None


class Lmhlo(Dialect):
    name = "lmhlo"
    prefixes = ("lmhlo",)
    static_only = False

    def kind(self, op_name: str) -> str:
        return op_name.removeprefix("lmhlo.")

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        return COLLECTIVES | _TENSOR_OPS | _ABOUT_TENSORS | scalars.SIGNATURES

    def infer(
        self, kind: str, operands: tuple[Type, ...], attributes: Attributes, hint: Type
    ) -> Type:
        if kind == ELEMENT and operands[0].container == "memref":
            return scalars.element_type(operands[0], operands[1:])
        if kind in (SHAPE_OF, EXTENT) and operands[0].container == "memref":
            dimensions = range(len(operands[0].shape or ()))
            if kind == EXTENT and attributes["dimension"] not in dimensions:
                raise IllTypedError(f"{operands[0]} has no dimension {attributes['dimension']}")
            return scalars.INDEX
        if kind == "constant":
            return scalars.scalar_of(hint.dtype)
        if kind not in scalars.SIGNATURES:
            raise IllTypedError(f"on buffers, rules build only scalars, and {kind} is not one")
        return scalars.infer(kind, operands, attributes, hint)

    def width(self, op: Op) -> int:
        return max(1, len(op.operands) // 2) if self.kind(op.name) in COLLECTIVES else 1

    def operands(self, op: Op, index: int) -> Sequence[Value]:
        if self.kind(op.name) in COLLECTIVES:
            return op.operands[index : index + 1]
        return op.operands[:-1]

    def result(self, op: Op, index: int) -> Value | None:
        return op.operands[index - self.width(op)] if op.operands else None

    def read(self, op: Op, index: int, setting: Setting) -> Reading:
        kind = self.kind(op.name)
        if kind in COLLECTIVES:
            return _read_collective(op, kind, setting)
        signature = _TENSOR_OPS.get(kind, Signature(0))
        names = (*signature.required, *signature.optional)
        found = {n: value for n in names if (value := _plain(n, op.attribute(n))) is not None}
        return Reading(Attributes(found), pinned=_PINNED)


def _read_collective(op: Op, kind: str, setting: Setting) -> Reading:
    handle = re.search(r"handle = (-?\d+)", str(op.attribute("channel_id")))
    channel = bool(handle and int(handle[1]) > 0)
    global_ids = bool(op.get("use_global_device_ids"))
    spelled = op.attribute(collectives.table_name(kind))
    key = ("lmhlo", kind, spelled, channel, global_ids, op.block.module)
    if key not in setting.known:
        mode, pairs = collectives.mode_of(kind, channel, global_ids), kind == "collective_permute"
        table = collectives.dense_table(spelled, mode, setting.grid(op.block.module))
        setting.known[key] = table, ProcessGroups.resolve(table, setting.topology, pairs=pairs)
    table, groups = setting.known[key]
    attributes = Attributes(over=groups) if groups else Attributes()
    if op.blocks and op.blocks[0].ops:
        attributes["by"] = op.blocks[0].ops[0].name.partition(".")[2]
    for dimension in COLLECTIVES[kind].required:
        attr = op.attribute(dimension) or op.attribute(f"{dimension}ension")
        if isinstance(attr, ir.IntegerAttr):
            attributes[dimension] = attr.value
    outputs = len(op.operands) // 2
    inputs = len(op.operands) - outputs
    written = collectives.as_written(kind, table, channel, global_ids, inputs, outputs)
    return Reading(attributes, written, _PINNED)
