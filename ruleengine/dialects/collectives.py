"""The collectives as rules see them in every dialect: signatures, reducers and result types."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.dialects.base import IllTypedError, Signature
from ruleengine.errors import UnknownError
from ruleengine.groups.grid import MAX_DEVICES, Grid, Mode
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.groups.table import Table
from ruleengine.ir.attributes import Attributes
from ruleengine.ir.types import DType, Type, dtype, parse_type, tensor

REDUCERS = ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
"""Associative and commutative. DTensor also has `mean`, and a region may hold any other."""

_WRITTEN = ("has_channel", "use_global_device_ids", "operand_count", "result_count")


def _collective(*required: str, written: tuple[str, ...] = ("replica_groups",)) -> Signature:
    reducing = ("reducer_dtype",) if "by" in required else ()
    return Signature(1, required=(*required, "over"), written=(*written, *reducing, *_WRITTEN))


COLLECTIVES = {
    "all_reduce": _collective("by"),
    "reduce_scatter": _collective("by", "scatter_dimension"),
    "all_gather": _collective("all_gather_dim"),
    "all_to_all": _collective(
        "split_dimension", "concat_dimension", written=("replica_groups", "split_count")
    ),
    "collective_permute": _collective(written=("source_target_pairs",)),
    "collective_broadcast": _collective(),
    "collective_reduce": _collective("by"),
}

HAS_GLOBAL_IDS = frozenset({"all_reduce", "reduce_scatter", "all_gather", "collective_reduce"})

# The dimensions that a collective resizes, and whether each grows.
_RESIZED = {
    "all_gather": (("all_gather_dim", True),),
    "reduce_scatter": (("scatter_dimension", False),),
    "all_to_all": (("split_dimension", False), ("concat_dimension", True)),
}


class Reducer(str):
    """A reducer that is not a plain op on the operand's type, so equals no plain name."""

    op: str | None
    dtype: DType
    """The type it computes in, which is the result's."""

    @staticmethod
    def widening(op: str, element: DType) -> "Reducer":
        return Reducer._make(f"{op} into {element}", op, element)

    @staticmethod
    def custom(region_text: str, element: DType) -> "Reducer":
        return Reducer._make(region_text, None, element)

    @staticmethod
    def _make(text: str, op: str | None, element: DType) -> "Reducer":
        reducer = Reducer(text)
        reducer.op, reducer.dtype = op, element
        return reducer


def identity_element(reducer: str, element: DType) -> Any:
    """The value that changes nothing when reduced with another. For a sum of floats, +0.0."""
    if reducer not in REDUCERS or element.kind not in ("bool", "integer", "float"):
        raise UnknownError(f"{reducer} has no known identity on {element}")
    if element.is_bool:
        return reducer in ("multiply", "minimum", "and")
    if element.is_float:
        high = float(np.array(math.inf).astype(element.numpy()))
        if high != math.inf:
            import ml_dtypes  # Only its types lack an infinity.

            high = float(ml_dtypes.finfo(element.numpy()).max)
        return {"multiply": 1.0, "maximum": -high, "minimum": high}.get(reducer, 0.0)
    low = 0 if element.is_unsigned else -(1 << (element.bits - 1))
    high = low + (1 << element.bits) - 1
    ones = high if element.is_unsigned else -1
    return {"multiply": 1, "maximum": low, "minimum": high, "and": ones}.get(reducer, 0)


def table_name(kind: str) -> str:
    """The attribute that says who talks to whom."""
    return "source_target_pairs" if kind == "collective_permute" else "replica_groups"


def as_written(
    kind: str, table: Table, channel: bool, global_ids: bool, operands: int, results: int
) -> Attributes:
    """What `require` and `set` rules may ask about how a collective was spelled."""
    spelling = zip(_WRITTEN, (channel, global_ids, operands, results))
    return Attributes({table_name(kind): table, **dict(spelling)})


def mode_of(kind: str, has_channel: bool, global_ids: bool) -> Mode:
    if kind not in HAS_GLOBAL_IDS:
        return Mode.CROSS_PARTITION if has_channel else Mode.CROSS_REPLICA
    if global_ids:
        return Mode.FLATTENED_IDS
    return Mode.CROSS_REPLICA_AND_PARTITION if has_channel else Mode.CROSS_REPLICA


def dense_table(attr: Any, mode: Mode, grid: Grid | None) -> Table:
    if not isinstance(attr, ir.DenseIntElementsAttr):
        return Table(None, mode, grid, problem="the groups are not a table of integers")
    kind = parse_type(str(attr.type))
    if max(kind.size, *kind.dims, 0) > 4 * MAX_DEVICES:
        return Table(None, mode, grid, problem=f"the table has more than {4 * MAX_DEVICES} entries")
    if kind.dtype in ("i32", "i64") and kind.size:
        entries = np.array(attr, np.int64)
    else:
        ids = [min(int(attr[i]), 1 << 62) for i in range(kind.size)]
        entries = np.array(ids, np.int64).reshape(kind.dims)
    if entries.size > 64:
        return Table(entries, mode, grid, kind.dtype)
    return _small_table(entries.tobytes(), entries.shape, mode, grid, kind.dtype)


@lru_cache(maxsize=1024)
def _small_table(
    entries: bytes, shape: tuple[int, ...], mode: Mode, grid: Grid | None, element: str
) -> Table:
    """One object for one table, so that what is worked out about it serves the next program too."""
    return Table(np.frombuffer(entries, np.int64).reshape(shape), mode, grid, element)


def as_seen_by(kind: str, reducer: Any, groups: ProcessGroups) -> ProcessGroups:
    """The groups without their member order, where the op's result does not depend on it."""
    plain = reducer.op if isinstance(reducer, Reducer) else reducer
    return groups.unordered if kind == "all_reduce" and plain else groups


def result_type(kind: str, operand: Type, attributes: Attributes) -> Type:
    groups, reducer = attributes["over"], attributes.get("by")
    if not isinstance(groups, ProcessGroups) or groups.pairs != (kind == "collective_permute"):
        raise IllTypedError(f"{kind} cannot run over {groups}")
    has_channel, global_ids = groups.mode != Mode.CROSS_REPLICA, groups.mode == Mode.FLATTENED_IDS
    if mode_of(kind, has_channel, global_ids) != groups.mode or kind == "collective_reduce":
        raise IllTypedError(f"{kind} has no mode {groups.mode}")
    element = operand.dtype
    if isinstance(reducer, Reducer):
        element = reducer.dtype
        if element.kind != operand.dtype.kind or element.bits < operand.dtype.bits:
            raise IllTypedError(f"the reducer cannot take {operand.dtype}")
    elif reducer in ("and", "or", "xor") and element.kind not in ("bool", "integer"):
        raise IllTypedError(f"{reducer} cannot reduce {element}")
    shape = list(operand.dims)
    for name, grows in _RESIZED.get(kind, ()):
        dimension = attributes[name]
        if type(dimension) is not int or not 0 <= dimension < len(shape):
            raise IllTypedError(f"{operand} has no dimension {dimension}")
        if not shape[dimension] or (not grows and shape[dimension] % groups.size):
            raise IllTypedError(f"dimension {dimension} of {operand} does not fit the groups")
        size = shape[dimension]
        shape[dimension] = size * groups.size if grows else size // groups.size
    return tensor(tuple(shape), dtype(element))
