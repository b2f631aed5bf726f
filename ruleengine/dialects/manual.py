"""Shardy's manual computations, which are what `shard_map` becomes: reading and making them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects import meshes
from ruleengine.groups.mesh import Mesh, MeshError
from ruleengine.ir.emit import Emitter
from ruleengine.ir.text import STRING
from ruleengine.ir.types import Type
from ruleengine.ir.view import Op

MANUAL = "sdy.manual_computation"

Sharded = tuple[Type, Sequence[Sequence[str]]]
"""A whole tensor, and the axes along which each of its leading dimensions is cut."""

_SHARDING_AXIS = re.compile(STRING)
_SHARDING = re.compile(rf"<(@{STRING}|@[\w$.-]+|mesh<[^>]*>), ((?:{STRING}|[^<>\"])*)>")


def shardings(op: Op, name: str) -> list[tuple[Mesh, str]]:
    """A manual computation's in or out shardings: each one's mesh, and the text of its axes."""
    found = _SHARDING.findall(str(op.attribute(name)))
    references = dict.fromkeys(reference for reference, _ in found)
    known = {reference: meshes.referenced(op, reference) for reference in references}
    return [(known[reference], axes) for reference, axes in found]


def _manual_axes(op: Op) -> set[str]:
    """The axes that a manual computation, or one around it, treats device by device."""
    return {
        name[1:-1]
        for outer in (op, *op.ancestors())
        if outer.name == MANUAL
        for name in _SHARDING_AXIS.findall(str(outer.attribute("manual_axes")))
    }


def is_partly_automatic(op: Op) -> bool:
    """Whether a manual computation leaves some axis to XLA's partitioner."""
    try:
        found = shardings(op, "in_shardings") or shardings(op, "out_shardings")
    except MeshError:
        return True
    manual = _manual_axes(op)
    return any(size > 1 and name not in manual for mesh, _ in found[:1] for name, size in mesh.axes)


def argument_layouts(op: Op) -> list[tuple[Mesh, tuple[str, ...]]]:
    """For each argument of a manual computation, the mesh and the axes it is replicated along."""
    layouts = []
    for mesh, axes in shardings(op, "in_shardings"):
        split = re.sub(r"replicated=\{[^}]*\}", "", axes)
        varying = {name[1:-1] for name in _SHARDING_AXIS.findall(split)}
        layouts.append((mesh, tuple(name for name, _ in mesh.axes if name not in varying)))
    return layouts


def run_manually(
    module: ir.Module,
    main: Any,
    body: Any,
    mesh: tuple[str, Mapping[str, int]],
    inputs: Sequence[Sharded],
    outputs: Sequence[Sharded],
) -> None:
    """Fill a function's empty block with a manual computation over all axes of a new, named mesh.

    `body`, the block of a function on one device's tiles, moves into it.
    """
    emitter, (name, sizes) = Emitter(module.context), mesh
    axes = ", ".join(f"{_quoted(axis)}={size}" for axis, size in sizes.items())
    emitter.point = ir.InsertionPoint.at_block_begin(module.body)
    emitter.from_text(f"sdy.mesh @{name} = <[{axes}]>")
    attributes = {
        "in_shardings": _per_value(name, inputs),
        "out_shardings": _per_value(name, outputs),
        "manual_axes": f"#sdy<manual_axes{_braced(sizes)}>",
    }
    emitter.point = ir.InsertionPoint(main)
    results = [kind for kind, _ in outputs]
    manual = emitter.op(MANUAL, list(main.arguments), results, attributes, regions=1)
    emitter.op("func.return", list(manual.results), ())
    body.append_to(manual.regions[0])
    terminator = body.operations[len(body.operations) - 1]
    emitter.point = ir.InsertionPoint(terminator)
    emitter.op("sdy.return", list(terminator.operands), ())
    terminator.erase()


def _quoted(axis: Any) -> str:
    return json.dumps(str(axis), ensure_ascii=False)


def _braced(axes: Iterable[str]) -> str:
    return "{" + ", ".join(map(_quoted, axes)) + "}"


def _per_value(mesh: str, tensors: Sequence[Sharded]) -> str:
    spelled = []
    for kind, cuts in tensors:
        dimensions = [*cuts, *[()] * len(kind.dims)][: len(kind.dims)]
        spelled.append(f"<@{mesh}, [{', '.join(map(_braced, dimensions))}]>")
    return f"#sdy.sharding_per_value<[{', '.join(spelled)}]>"
