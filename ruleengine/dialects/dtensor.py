"""Reading, typing and spelling DTensor's all-reduce."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ruleengine.dialects.base import IllTypedError, Reading, Setting
from ruleengine.dialects.collectives import dense_table
from ruleengine.dialects.tf_constants import constant_of, emit_constant
from ruleengine.groups.grid import MAX_DEVICES, Grid, Mode
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.groups.table import Table
from ruleengine.ir.attributes import Attributes
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import Op

ALL_REDUCE = "tf.DTensorAllReduce"

_REDUCERS = {
    "Add": "add",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "Any": "or",
    "All": "and",
    "Mean": "mean",
}
_REDUCE_OPS = {reducer: name for name, reducer in _REDUCERS.items()}
_SETTINGS = ("reduce_op", "device_type", "_layout")
_NOT_CONSTANT = "its group assignment is not a constant"


def read(op: Op, setting: Setting) -> Reading:
    key = (op.operands[1], *[op.attribute(name) for name in _SETTINGS])
    if key not in setting.known:
        setting.known[key] = _read(op, setting)
    reading: Reading = setting.known[key]
    return reading


def _read(op: Op, setting: Setting) -> Reading:
    table, groups = _groups(constant_of(op.operands[1]), setting)
    reduce_op, device_type, layout = (str(op.get(name, "")) for name in _SETTINGS)
    attributes, pinned = Attributes(by=_REDUCERS.get(reduce_op, reduce_op)), ""
    if groups is not None:
        placement = (device_type, layout.partition("mesh:")[2].rstrip('"]>'))
        placed = replace(groups, placement=placement)
        attributes["over"] = setting.known.setdefault((groups, placement), placed)
    if reduce_op not in _REDUCERS:
        pinned = f"its reduce_op '{reduce_op}' is not known"
    elif groups is None:
        pinned = "its groups cannot be resolved" if table.constant else _NOT_CONSTANT
    written = Attributes(replica_groups=table, operand_count=1, result_count=1)
    return Reading(attributes, written, pinned)


def _groups(attr: Any, setting: Setting) -> tuple[Table, ProcessGroups | None]:
    key = ("assignment", attr)
    if key not in setting.known:
        mode, topology = Mode.FLATTENED_IDS, setting.topology
        table = Table(None, mode, None, problem=_NOT_CONSTANT, constant=False)
        if attr is not None:
            table = dense_table(attr, mode, None)
        if table.entries is not None and 0 < table.entries.size <= MAX_DEVICES:
            count = topology.num_cores if topology else table.entries.size
            table = dense_table(attr, mode, setting.given_grid or Grid(count))
        groups = None if table.grid is None else ProcessGroups.resolve(table, topology)
        setting.known[key] = table, groups and groups.unordered
    found: tuple[Table, ProcessGroups | None] = setting.known[key]
    return found


def result_type(operand: Type, attributes: Attributes) -> Type:
    reducer, groups = attributes["by"], attributes["over"]
    if reducer not in _REDUCE_OPS or operand.dtype.is_bool != (reducer in ("and", "or")):
        raise IllTypedError(f"DTensor cannot reduce {operand.dtype} by {reducer}")
    if not isinstance(groups, ProcessGroups) or (groups.rows < 0).any():
        raise IllTypedError("DTensor needs groups of one size")
    return operand


def emit(
    emitter: Emitter, operand: Any, attributes: Attributes, result: Type, sources: Sequence[Op]
) -> Any:
    groups: ProcessGroups = attributes["over"]
    assignment = emit_constant(emitter, groups.rows, tensor(groups.rows.shape, "i32"))
    device_type, mesh = groups.placement
    spelled = {
        "device_type": emitter.string(device_type),
        "reduce_op": emitter.string(_REDUCE_OPS[attributes["by"]]),
    }
    first = next((op for op in sources if op.name == ALL_REDUCE), None)
    if first is not None and (layout := first.attribute("_layout")) is not None:
        spelled["_layout"] = layout
    elif mesh:
        specs = "unsharded," * len(result.dims)
        spelled["_layout"] = emitter.attribute(f'["sharding_specs:{specs} mesh:{mesh}"]')
    return emitter.value(ALL_REDUCE, [operand, assignment], result, spelled)
