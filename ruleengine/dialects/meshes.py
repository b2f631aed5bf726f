"""Meshes, and replica groups given as their axes, as StableHLO and Shardy spell them."""

import re
from collections.abc import Iterable
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.groups.grid import Grid, Mode
from ruleengine.groups.mesh import Axis, Mesh, MeshError
from ruleengine.groups.table import Table
from ruleengine.ir.attributes import dense_text
from ruleengine.ir.emit import Emitter
from ruleengine.ir.text import STRING
from ruleengine.ir.types import tensor
from ruleengine.ir.view import Op, View

_MESH_AXIS = re.compile(rf"({STRING})(?:, size = |=)(-?\d+)")
_DEVICE_IDS = re.compile(r"device_ids ?= ?(?:dense<)?(\[[^\]]*\]|\"\w+\"|\d+)")
_AXIS_REFERENCE = re.compile(rf"<name = ({STRING})(?:, sub_axis_info = \((-?\d+)\)(-?\d+))?>")
_SPACED = {"=": " = ", ",": ", "}
_SYMBOL = re.compile(rf"mesh = @({STRING}|[\w$.-]+)")


def _mesh(text: str) -> Mesh:
    axes = tuple((name[1:-1], int(size)) for name, size in _MESH_AXIS.findall(text))
    listed = _DEVICE_IDS.search(text)
    if listed and listed[1].startswith('"0x'):
        raw = bytes.fromhex(listed[1][3:-1])
        return Mesh(axes, tuple(memoryview(raw).cast("q")))
    return Mesh(axes, tuple(map(int, re.findall(r"-?\d{1,18}", listed[1]))) if listed else ())


def _named_mesh(op: Op, symbol: str) -> Mesh:
    definition = op.block.view.symbol(op.block.module, symbol.strip('"'))
    if definition is None:
        raise MeshError(f"there is no mesh @{symbol}")
    mesh = definition.attribute("mesh") or definition.attribute("stablehlo.mesh")
    if mesh is None:
        raise MeshError(f"@{symbol} is a {definition.name}, not a mesh")
    return _mesh(re.sub(rf"name = ({STRING}), size = (\d+) : i64", r"\1=\2", str(mesh)))


def referenced(op: Op, reference: str) -> Mesh:
    """The mesh that a sharding names, or holds in place."""
    return _named_mesh(op, reference[1:]) if reference[0] == "@" else _mesh(reference)


def names_axes(groups: Any) -> bool:
    """Whether an attribute gives replica groups as axes of a mesh."""
    return not isinstance(groups, ir.DenseElementsAttr) and "replica_group_mesh_axes" in str(groups)


def mesh_axes_text(sizes: Iterable[tuple[str, Any]], along: Iterable[str]) -> str:
    """Replica groups as some axes of a mesh that is written in place."""
    axes = ", ".join(f'#stablehlo.mesh_axis<name = "{name}", size = {n}>' for name, n in sizes)
    used = ", ".join(f'#stablehlo.axis_ref<name = "{name}">' for name in along)
    mesh = f"#stablehlo.mesh<axes = [{axes}]>"
    return f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = [{used}]>"


def spell_groups_densely(view: View) -> None:
    """Turn mesh axes into tables. XLA reads them as axes of a manual computation's own mesh."""
    emitter = Emitter(view.module.context)
    for op in view.named(*(f"stablehlo.{kind}" for kind in COLLECTIVES)):
        if names_axes(groups := op.attribute("replica_groups")):
            table = mesh_axes_table(op, groups, Mode.FLATTENED_IDS, None)
            if table.entries is None:
                raise MeshError(table.problem)
            text = dense_text(table.entries, tensor(table.shape, "i64"))
            op.handle.attributes["replica_groups"] = emitter.attribute(text)


def mesh_axes_table(op: Op, attr: Any, mode: Mode, grid: Grid | None) -> Table:
    """The table that `#stablehlo.replica_group_mesh_axes` stands for."""
    # Unverified, the attribute is still as it was typed, so bring its spacing to MLIR's own.
    text = re.sub(
        rf"({STRING})|\s*([=,])\s*|\s+", lambda m: m[1] or _SPACED.get(m[2], ""), str(attr)
    )
    axes = [
        Axis(name[1:-1], int(pre_size or 1), int(size) if size else None)
        for name, pre_size, size in _AXIS_REFERENCE.findall(text)
    ]
    try:
        symbol = _SYMBOL.search(text[: text.find(",") + 1])
        mesh = _named_mesh(op, symbol[1]) if symbol else _mesh(text)
        return Table(mesh.groups(axes), mode, grid)
    except MeshError as error:
        return Table(None, mode, grid, problem=str(error))
