"""The program as XLA's partitioner leaves it, put back into a form that XLA compiles as it is.

Plain `jit` on sharded arrays has no collectives until then. The partitioned program becomes the
body of a manual computation, with the shardings that XLA chose.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jax.sharding import NamedSharding
from jaxlib.mlir import ir

from ruleengine.dialects import manual, meshes
from ruleengine.groups.mesh import MeshError
from ruleengine.ir.hlo import from_hlo_text
from ruleengine.ir.program import Source
from ruleengine.ir.view import Op, Value, View
from ruleengine.jax import internals

_MESH = "partitioned"


class NotPartitionedError(Exception):
    """The partitioned program cannot be used, for a reason that is the same in every process."""


def _main(view: View) -> Op:
    main = view.function("main")
    if main is None:
        raise NotPartitionedError("the program has no main function")
    return main


def needs_partitioning(module: ir.Module) -> bool:
    """Whether anything is computed outside manual computations over all axes."""
    return any(
        op.name != manual.MANUAL or manual.is_partly_automatic(op)
        for op in _main(View(module)).blocks[0].ops[:-1]
        if op.name not in ("stablehlo.constant", "sdy.sharding_constraint")
    )


def compile_and_dump(lowered: Any) -> tuple[Any, str]:
    """XLA's own executable, and the HLO text that its partitioner gave on the way."""
    with tempfile.TemporaryDirectory(prefix="ruleengine-") as folder:
        options = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": "spmd-partitioning"}
        compiled = lowered.compile(
            options | {"xla_dump_hlo_as_text": True, "xla_dump_large_constants": True}
        )
        dumps = sorted(Path(folder).glob("*after_spmd-partitioning*.txt"))
        return compiled, dumps[-1].read_text() if dumps else ""


def as_manual(lowered: Any, compiled: Any, hlo: str) -> ir.Module:
    """A module with the signature of the lowered one, that runs the partitioned program."""
    module = Source("<jax>", internals.module_of(lowered)).parse()
    whole, part = View(module), _partitioned(hlo, module.context)
    main, body = _main(whole), _main(part).blocks[0]
    entry = main.blocks[0]
    in_shardings, out_shardings = internals.shardings_of(compiled)
    mesh = _mesh([*in_shardings, *out_shardings], internals.devices_of(lowered))
    inputs = _sharded(entry.arguments, in_shardings, mesh)
    outputs = _sharded(entry.ops[-1].operands, out_shardings, mesh)
    for op in (*reversed(entry.ops), *(f for f in whole.named("func.func") if f is not main)):
        op.handle.erase()
    for function in part.named("func.func"):
        if function is not body.parent:
            function.handle.move_before(main.handle)
    manual.run_manually(module, entry.handle, body.handle, (_MESH, mesh.shape), inputs, outputs)
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise NotPartitionedError(error.error_diagnostics[0].message) from None
    return module


def _partitioned(hlo: str, context: ir.Context) -> View:
    """One device's program, with nothing left in it that speaks of meshes."""
    try:
        view = View(from_hlo_text(hlo, context))
    except Exception as error:  # Each of XLA's importers has an error type of its own.
        raise NotPartitionedError(f"XLA cannot read its own partitioned program: {error}") from None
    try:
        meshes.spell_groups_densely(view)
    except MeshError as error:
        raise NotPartitionedError(f"the partitioner's groups cannot be resolved: {error}") from None
    for op in (op for block in view.blocks for op in block.ops):
        for name in {"mhlo.sharding", "sdy.sharding"}.intersection(op.handle.attributes):
            del op.handle.attributes[name]
    return view


def _mesh(shardings: Sequence[Any], devices: list[Any]) -> Any:
    cutting = (s for s in shardings if isinstance(s, NamedSharding) and not s.is_fully_replicated)
    mesh: Any = next((sharding.mesh for sharding in cutting), None)
    if mesh is None or list(mesh.devices.flat) != devices:
        raise NotPartitionedError("no argument or result is sharded over a mesh of all its devices")
    return mesh


def _sharded(values: Sequence[Value], shardings: Sequence[Any], mesh: Any) -> list[manual.Sharded]:
    if len(shardings) != len(values):
        raise NotPartitionedError("the program has hidden arguments or results")
    return [(value.type, _cuts(sharding, mesh)) for value, sharding in zip(values, shardings)]


def _cuts(sharding: Any, mesh: Any) -> list[tuple[str, ...]]:
    """The mesh axes along which a sharding cuts each leading dimension."""
    spec = getattr(sharding, "spec", ())
    named = isinstance(sharding, NamedSharding) and sharding.mesh.shape_tuple == mesh.shape_tuple
    if not (named or sharding.is_fully_replicated) or getattr(spec, "unreduced", None):
        raise NotPartitionedError(f"the sharding {sharding} is not one over the mesh's axes")
    if sharding.memory_kind not in (None, mesh.devices.flat[0].default_memory().kind):
        raise NotPartitionedError(f"a tensor lives in {sharding.memory_kind} memory")
    entries = (() if entry is None else entry for entry in (spec if named else ()))
    return [entry if isinstance(entry, tuple) else (entry,) for entry in entries]
