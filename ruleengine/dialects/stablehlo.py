"""StableHLO. Its ops and attributes come from a generated table, and MLIR checks each new op."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects import collectives, stablehlo_collectives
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
from ruleengine.dialects.collectives import COLLECTIVES, Reducer
from ruleengine.dialects.manual import MANUAL
from ruleengine.dialects.reducers import fill_reducer, read_reducer
from ruleengine.ir.attributes import (
    NO_ATTRIBUTES,
    Attributes,
    Dense,
    Verbatim,
    constant_value,
    dense_text,
    to_python,
)
from ruleengine.ir.emit import Emitter, scratch_emitter
from ruleengine.ir.types import Type, parse_type, tensor
from ruleengine.ir.view import Op, Value

_OPS = generated_table("stablehlo")

_EFFECTS = frozenset(
    {"send", "recv", "infeed", "outfeed", "rng", "async_start", "async_done", "composite"}
    | {"cross-replica-sum", "after_all", "create_token"}
)
_PURE_ELSEWHERE = frozenset(
    {MANUAL, "sdy.named_computation", "sdy.return", "sdy.constant"}
    | {"sdy.sharding_constraint", "sdy.reshard"}
)
_TAKES_REDUCER = frozenset({"reduce", "reduce_window", "scatter", "sort", "map"})
_NEVER_REWRITTEN = _EFFECTS | {"return", "optimization_barrier", "custom_call"}
# They have several results or a quantized operand, and inferring their types can crash jaxlib.
_NEVER_BUILT = _NEVER_REWRITTEN | {"batch_norm_training", "batch_norm_grad", "uniform_dequantize"}
_OPERAND_COUNTS = {"reduce": 2, "reduce_window": 2, "scatter": 3}

# Ops whose operands and attributes do not settle the result's type.
_OPEN_SHAPE = frozenset({"reshape", "broadcast_in_dim"})
_OPEN_DTYPE = frozenset({"convert", "bitcast_convert"})

_ENUM_NAMES = {"compare_type": "comparison_type", "transpose_a": "transpose"}


def _array(element: str, values: Sequence[Any]) -> str:
    return f"array<{element}: {', '.join(str(v).lower() for v in values)}>".replace(": >", ">")


def _integers(values: Sequence[int]) -> str:
    return _array("i64", [int(value) for value in values])


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "I64Attr": lambda value: f"{value:d} : i64",
    "I32Attr": lambda value: f"{value:d} : i32",
    "F32Attr": lambda value: f"{value:.9e} : f32",
    "BoolAttr": lambda value: str(bool(value)).lower(),
    "UnitAttr": lambda _: "unit",
    "DenseI64ArrayAttr": _integers,
    "DenseBoolArrayAttr": lambda values: _array("i1", [bool(value) for value in values]),
}


class StableHlo(Dialect):
    name = "stablehlo"
    prefixes = ("stablehlo", "chlo", "sdy")
    loop = "stablehlo.while"

    def kind(self, op_name: str) -> str:
        return op_name.removeprefix("stablehlo.")

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        def signature(kind: str, row: dict[str, Any]) -> Signature:
            required = [name for name, (_, needed) in row["attributes"].items() if needed]
            optional = tuple(name for name in row["attributes"] if name not in required)
            by = ("by",) if kind in _TAKES_REDUCER else ()
            return Signature(row["operands"], row["variadic"], (*required, *by), optional)

        return {kind: signature(kind, row) for kind, row in _OPS.items()} | COLLECTIVES

    def is_pure(self, op: Op) -> bool:
        kind = self.kind(op.name)
        if kind == "custom_call":
            return not op.get("has_side_effect")
        if kind in _OPS:
            return kind not in _EFFECTS
        return kind in _PURE_ELSEWHERE or kind.startswith("chlo.")

    def operands(self, op: Op, index: int) -> Sequence[Value]:
        if len(op.operands) > 1 and self.kind(op.name) in COLLECTIVES:
            return op.operands[index : index + 1]
        return op.operands

    def read(self, op: Op, index: int, setting: Setting) -> Reading:
        kind = self.kind(op.name)
        if kind in COLLECTIVES:
            return stablehlo_collectives.read(op, kind, index, setting)
        if kind not in _OPS:
            return Reading(pinned="rules do not know it")
        present, known = op.handle.attributes, _OPS[kind]["attributes"]
        found = {name: attr for name in known if (attr := op.attribute(name)) is not None}
        pinned = ""
        if len(present) != len(found):
            pinned = annotated([name for name in present.keys() if name not in known])  # noqa: SIM118
        if len(op.results) != 1 or kind in _NEVER_REWRITTEN:
            pinned = "it has effects, or several results"
        attributes = NO_ATTRIBUTES
        if found:
            key = (kind, *found, *found.values())
            if key not in setting.known:
                convert = constant_value if kind == "constant" else to_python
                setting.known[key] = Attributes({name: convert(a) for name, a in found.items()})
            attributes = setting.known[key]
        if op.blocks:
            reducer = kind in _TAKES_REDUCER and read_reducer(op, op.operands[0])
            if not reducer:
                return Reading(attributes, pinned="it has regions")
            attributes = Attributes(attributes, by=reducer)
        return Reading(attributes, pinned=pinned)

    def infer(
        self, kind: str, operands: tuple[Type, ...], attributes: Attributes, hint: Type
    ) -> Type:
        if kind in COLLECTIVES:
            reducer = attributes.get("by", "add")
            if not isinstance(reducer, Reducer) and reducer not in collectives.REDUCERS:
                raise IllTypedError(f"{reducer} is not a reducer")
            return collectives.result_type(kind, operands[0], attributes)
        if kind in _NEVER_BUILT or (_OPS[kind]["regions"] and kind not in _TAKES_REDUCER):
            raise IllTypedError(f"rules cannot build {kind}")
        if kind == "dynamic_slice" and not operands[0].dims:
            raise IllTypedError("MLIR cannot read back a dynamic_slice of a scalar")
        if kind in _OPEN_SHAPE:
            hint = tensor(hint.dims, operands[0].dtype)
        elif kind in _OPEN_DTYPE:
            hint = tensor(operands[0].dims, hint.dtype)
        if isinstance(value := attributes.get("value"), Dense):
            return value.type
        result = _checked_type(kind, operands, attributes, hint)
        if isinstance(result, str):
            raise IllTypedError(result)
        return result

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
        if kind in COLLECTIVES:
            return stablehlo_collectives.emit(
                emitter, kind, operands[0], attributes, result, sources, setting
            )
        return _create(emitter, kind, operands, attributes, result).result

    def pack(
        self,
        emitter: Emitter,
        values: Sequence[Any],
        pieces: Sequence[Piece],
        parts: int,
        result: Type,
    ) -> Any:
        lead = (parts,) if parts > 1 else ()
        columns = []
        for value, piece in zip(values, pieces):
            kind = piece.type
            if (before := piece.repeats(parts)) > 1:
                value = _swap_outer(emitter, value, kind, before, parts)
            columns.append(_reshape(emitter, value, (*lead, kind.size // parts), kind))
        joined = tensor((*lead, result.size // parts), result.dtype)
        dimension = {"dimension": f"{len(lead)} : i64"}
        buffer = emitter.value("stablehlo.concatenate", columns, joined, dimension)
        return _reshape(emitter, buffer, result.dims, result)

    def unpack(
        self, emitter: Emitter, buffer: Any, kind: Type, pieces: Sequence[Piece], parts: int
    ) -> list[Any]:
        lead = (parts,) if parts > 1 else ()
        buffer = _reshape(emitter, buffer, (*lead, kind.size // parts), kind)
        strides = _integers([1] * (len(lead) + 1))
        zero, whole = ("0, ", f"{parts}, ") if lead else ("", "")
        values, start = [], 0
        for cut in pieces:
            piece = cut.type
            stop = start + piece.size // parts
            bounds = {
                "start_indices": f"array<i64: {zero}{start}>",
                "limit_indices": f"array<i64: {whole}{stop}>",
                "strides": strides,
            }
            columns = tensor((*lead, stop - start), kind.dtype)
            value = emitter.value("stablehlo.slice", [buffer], columns, bounds)
            if (before := cut.repeats(parts)) > 1:
                value = _swap_outer(emitter, value, piece, parts, before)
            values.append(_reshape(emitter, value, piece.dims, piece))
            start = stop
        return values


def _reshape(emitter: Emitter, value: Any, shape: tuple[int, ...], like: Type) -> Any:
    kind = tensor(shape, like.dtype)
    if value.type == emitter.type(kind):
        return value
    return emitter.value("stablehlo.reshape", [value], kind)


def _swap_outer(emitter: Emitter, value: Any, kind: Type, first: int, second: int) -> Any:
    rest = kind.size // (first * second)
    return emitter.value(
        "stablehlo.transpose",
        [_reshape(emitter, value, (first, second, rest), kind)],
        tensor((second, first, rest), kind.dtype),
        {"permutation": "array<i64: 1, 0, 2>"},
    )


def _spell(emitter: Emitter, kind: str, name: str, value: Any) -> Any:
    how = _OPS[kind]["attributes"][name][0]
    if isinstance(value, Verbatim):
        return value.text
    if how == "StrAttr":
        return emitter.string(str(value))
    if how == "Enum":
        return f"#stablehlo<{_ENUM_NAMES.get(name, name)} {value}>"
    return _SPELLINGS.get(how, str)(value)


def _create(
    emitter: Emitter,
    kind: str,
    operands: Sequence[Any],
    attributes: Attributes,
    result: Type | None,
) -> Any:
    if kind == "constant":
        assert result is not None
        value = dense_text(attributes["value"], result)
        return emitter.from_text(f"%0 = stablehlo.constant {value}")
    spelled = {n: _spell(emitter, kind, n, value) for n, value in attributes.items() if n != "by"}
    results = [result] if result else None
    op = emitter.op(f"stablehlo.{kind}", operands, results, spelled, int("by" in attributes))
    if "by" in attributes:
        assert result is not None
        fill_reducer(emitter, op, attributes["by"], result.dtype)
    return op


def _misfit(kind: str, operands: tuple[Type, ...], attributes: Attributes) -> str:
    """Faults that MLIR would crash on, since it infers a type before it verifies."""
    if len(operands) != _OPERAND_COUNTS.get(kind, len(operands)):
        return f"{kind} takes {_OPERAND_COUNTS[kind]} operands, not {len(operands)}"
    for name, value in attributes.items() if kind in ("pad", "slice") else ():
        if not isinstance(value, Sequence) or len(value) != len(operands[0].dims):
            return f"{kind}: {name} needs a number for each dimension of {operands[0]}"
    return ""


@lru_cache(maxsize=1 << 14)
def _checked_type(
    kind: str, operands: tuple[Type, ...], attributes: Attributes, hint: Type
) -> Type | str:
    """Build the op on its own and let MLIR type and verify it. A str says what was wrong."""
    if cause := _misfit(kind, operands, attributes):
        return cause
    emitter = scratch_emitter("types")
    block = emitter.detached_block(operands)
    emitter.point = ir.InsertionPoint(block)
    if kind == "reduce" and type(attributes["dimensions"]) is tuple:
        kept = [n for i, n in enumerate(operands[0].dims) if i not in attributes["dimensions"]]
        hint = tensor(tuple(kept), getattr(attributes["by"], "dtype", operands[0].dtype))
    inferred = _OPS[kind]["infers"] and kind != "constant" and "by" not in attributes
    if kind == "batch_norm_inference":  # Inference takes its operands' types on trust.
        hint, inferred = operands[0], False
    handler: Any = emitter.context.attach_diagnostic_handler(lambda _: True)
    try:
        op = _create(emitter, kind, list(block.arguments), attributes, None if inferred else hint)
        op.verify()
        return parse_type(str(op.result.type))
    except (ir.MLIRError, ValueError, TypeError, OverflowError) as error:
        return f"{kind}: {' '.join(str(error).split())}"
    finally:
        handler.detach()
        emitter.point = False
        block.owner.erase()
