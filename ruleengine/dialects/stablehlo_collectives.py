"""Reading and spelling StableHLO's collectives."""

from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ruleengine.dialects import manual, meshes
from ruleengine.dialects.base import Reading, Setting, annotated, generated_table
from ruleengine.dialects.collectives import (
    COLLECTIVES,
    Reducer,
    as_seen_by,
    as_written,
    dense_table,
    mode_of,
    table_name,
)
from ruleengine.dialects.reducers import fill_reducer, read_reducer
from ruleengine.groups.grid import Mode
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.groups.table import Table
from ruleengine.ir.attributes import Attributes, dense_text, to_python
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import Op, View

_FRONTEND = "mhlo.frontend_attributes"
_GROUP_KEY = "collective_group_key"
_DIMENSIONS = {
    kind: tuple(
        n for n in (*s.required, *s.written) if n.endswith(("dim", "dimension", "split_count"))
    )
    for kind, s in COLLECTIVES.items()
}
_KNOWN = {
    kind: frozenset({*generated_table("stablehlo")[kind]["attributes"], _FRONTEND})
    for kind in COLLECTIVES
}


def channel_of(op: Op) -> int:
    attr = op.attribute("channel_handle")
    try:
        return 0 if attr is None else int(stablehlo.ChannelHandle(attr).handle)
    except (ValueError, TypeError):
        return 0


def last_channel(view: View) -> int:
    names = (f"stablehlo.{kind}" for kind in (*COLLECTIVES, "send", "recv"))
    return max(map(channel_of, view.named(*names)), default=0)


def _groups(op: Op, kind: str, attr: Any, mode: Mode, setting: Setting) -> tuple[Table, Any]:
    module, pairs = op.block.module, kind == "collective_permute"
    key = (attr, mode, pairs, module)
    if key not in setting.known:
        grid = setting.grid(module)
        if meshes.names_axes(attr):
            table = meshes.mesh_axes_table(op, attr, mode, grid)
        else:
            table = dense_table(attr, mode, grid)
        setting.known[key] = table, ProcessGroups.resolve(table, setting.topology, pairs=pairs)
    found: tuple[Table, Any] = setting.known[key]
    return found


def read(op: Op, kind: str, index: int, setting: Setting) -> Reading:
    present = op.handle.attributes
    table, channel = op.attribute(table_name(kind)), channel_of(op) > 0
    global_ids = "use_global_device_ids" in present
    reducer = read_reducer(op, op.operands[index]) if index < len(op.operands) else None
    dimensions = tuple([op.attribute(name) for name in _DIMENSIONS[kind]])
    counts = len(op.operands) - ("has_dynamic_root" in present), len(op.results)
    key = (kind, table, channel, global_ids, reducer, dimensions, counts, op.block.module)
    if key not in setting.known:
        ids, groups = _groups(op, kind, table, mode_of(kind, channel, global_ids), setting)
        written = as_written(kind, ids, channel, global_ids, *counts)
        attributes = Attributes()
        for name, number in zip(_DIMENSIONS[kind], dimensions):
            if isinstance(number, ir.IntegerAttr):
                (written if name == "split_count" else attributes)[name] = number.value
        if groups is not None:
            attributes["over"] = as_seen_by(kind, reducer, groups)
        if reducer is not None:
            attributes["by"] = reducer
        if isinstance(reducer, Reducer):
            written["reducer_dtype"] = reducer.dtype
        setting.known[key] = attributes, written
    attributes, written = setting.known[key]
    return Reading(attributes, written, _pinned(op, kind, attributes, setting))


def _pinned(op: Op, kind: str, attributes: Attributes, setting: Setting) -> str:
    if kind == "collective_reduce" or len(op.operands) != 1:
        return "rules do not rewrite variadic collectives or collective_reduce"
    if "over" not in attributes:
        return "its groups cannot be resolved"
    if op.blocks and "by" not in attributes:
        return "its reducer uses more than its two arguments"
    present = op.handle.attributes
    names = [present[i].name for i in range(len(present))]
    if _FRONTEND in names and "scheduling_group" in str(present[_FRONTEND]):
        return "it belongs to a scheduling group"
    if not _KNOWN[kind].issuperset(names):
        return annotated([name for name in names if name not in _KNOWN[kind]])
    key = ("partly automatic", op.block)
    if key not in setting.known:
        outer = next((o for o in op.ancestors() if o.name == manual.MANUAL), None)
        setting.known[key] = outer is not None and manual.is_partly_automatic(outer)
    return "XLA has yet to partition its operand along other axes" if setting.known[key] else ""


def emit(
    emitter: Emitter,
    kind: str,
    operand: Any,
    attributes: Attributes,
    result: Type,
    sources: Sequence[Op],
    setting: Setting,
) -> Any:
    groups: ProcessGroups = attributes["over"]
    peers = [op for op in sources if op.name.removeprefix("stablehlo.") in COLLECTIVES]
    spelled: dict[str, Any] = {
        n: f"{attributes[n]} : i64" for n in _DIMENSIONS[kind] if n in attributes
    }
    spelled[table_name(kind)] = _spell_groups(kind, groups, peers, setting)
    if kind == "all_to_all":
        spelled["split_count"] = f"{groups.size} : i64"
    if groups.mode != Mode.CROSS_REPLICA:
        emitter.last_channel += 1
        spelled["channel_handle"] = (
            f"#stablehlo.channel_handle<handle = {emitter.last_channel}, type = 1>"
        )
    if groups.mode == Mode.FLATTENED_IDS:
        spelled["use_global_device_ids"] = "unit"
    if frontend := _merged_frontend_attributes(emitter, peers):
        spelled[_FRONTEND] = ir.DictAttr.get(frontend, emitter.context)
    op = emitter.op(f"stablehlo.{kind}", [operand], [result], spelled, int("by" in attributes))
    if "by" in attributes:
        fill_reducer(emitter, op, attributes["by"], result.dtype)
    return op.result


def _spell_groups(kind: str, groups: ProcessGroups, peers: Sequence[Op], setting: Setting) -> Any:
    """As a matched op spelled the same groups, so mesh axes stay mesh axes; or else densely."""
    for op in (op for op in peers[:4] if op.name == f"stablehlo.{kind}"):
        if read(op, kind, 0, setting).attributes["over"] is groups:
            return op.attribute(table_name(kind))
    return dense_text(groups.rows, tensor(groups.rows.shape, "i64"))


def _merged_frontend_attributes(emitter: Emitter, peers: Sequence[Op]) -> dict[str, ir.Attribute]:
    """Equal values are kept, and different ones joined; group keys that differ are dropped."""
    values: dict[str, dict[str, None]] = {}
    for op in peers:
        for entry in op.attribute(_FRONTEND) or ():
            values.setdefault(entry.name, {})[str(to_python(entry.attr))] = None
    return {
        name: emitter.string(",".join(found))
        for name, found in values.items()
        if len(found) == 1 or not name.endswith(_GROUP_KEY)
    }
