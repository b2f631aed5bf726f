"""Constants in TensorFlow's dialect, whose ops take shapes, axes and groups as operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.errors import UnknownError
from ruleengine.ir.attributes import dense_text, to_array
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import Op, Value


def constant_of(value: Value) -> Any:
    """The attribute of the constant that a value is, looking through `tf.Identity`."""
    for _ in range(16):
        if value.op is None or value.op.name != "tf.Identity" or not value.op.operands:
            break
        value = value.op.operands[0]
    return value.op.attribute("value") if value.op and value.op.name == "tf.Const" else None


def integers_at(op: Op, operand: int) -> tuple[int, ...]:
    attr = constant_of(op.operands[operand]) if operand < len(op.operands) else None
    if not isinstance(attr, ir.DenseIntElementsAttr) or len(attr) > 64:
        raise UnknownError("an operand that shapes its result is not a constant")
    return tuple(to_array(attr).reshape(-1).tolist())


def emit_constant(emitter: Emitter, value: Any, kind: Type) -> Any:
    text = f'%0 = "tf.Const"() {{value = {dense_text(value, kind)}}} : () -> {kind}'
    return emitter.from_text(text).result


def emit_integers(emitter: Emitter, values: Sequence[int]) -> Any:
    return emit_constant(emitter, np.array(values, np.int64), tensor((len(values),), "i64"))
