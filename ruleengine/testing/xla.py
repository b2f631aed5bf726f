"""Running StableHLO on XLA's CPU devices.

A process's device count is fixed once JAX starts, and XLA aborts on some programs, so this happens
in a process of its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.dialects.manual import run_manually
from ruleengine.dialects.meshes import spell_groups_densely
from ruleengine.errors import InputError, Position
from ruleengine.groups.grid import Grid
from ruleengine.ir.attributes import Array
from ruleengine.ir.child import ChildError, in_child
from ruleengine.ir.context import new_context
from ruleengine.ir.emit import Emitter
from ruleengine.testing.interpreter.executable import Executable

MAX_DEVICES = 256


Trials = Sequence[Sequence[Array]]


def run(cases: Sequence[tuple[str, Executable, Trials]]) -> list[list[list[Array]]]:
    """For each named program and each set of its inputs, the results, a row for each device."""
    jobs = [(_for_xla(p), p.grid, p.is_global, inputs) for _, p, inputs in cases]
    devices = max(program.grid.size for _, program, _ in cases)
    if devices > MAX_DEVICES:
        raise InputError(
            f"XLA is given at most {MAX_DEVICES} CPU devices, and the program needs {devices}"
        )
    environment = {
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_X64": "1",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "XLA_FLAGS": "",
    }
    try:
        results: list[list[list[Array]]] = in_child(
            _run_all, jobs, seconds=1800, environment=environment
        )
    except ChildError as error:
        if len(cases) > 1:  # Find the one at fault.
            return [run([case])[0] for case in cases]
        raise InputError(f"XLA cannot run the program: {error}", Position(cases[0][0])) from None
    return results


def _for_xla(program: Executable) -> str:
    """XLA takes partitions only through its partitioner, which spares a manual computation."""
    text = str(program.view.module)
    if program.is_global or program.grid.partitions == 1:
        return text
    copy = Executable(ir.Module.parse(text, new_context("sdy")), program.grid)
    module, function = copy.view.module, copy.function
    spell_groups_densely(copy.view)
    emitter = Emitter(module.context)
    main = emitter.detached_block(copy.inputs)
    mesh = ("everyone", {"all": program.grid.partitions})
    inputs, outputs = ([(kind, ()) for kind in side] for side in (copy.inputs, copy.outputs))
    run_manually(module, main, function.blocks[0].handle, mesh, inputs, outputs)
    function.handle.erase()
    emitter.point = ir.InsertionPoint(module.body)
    emitter.function("main", main)
    return str(module)


def _run_all(jobs: Sequence[tuple[Any, ...]]) -> list[list[list[Array]]]:
    return [_run_here(*job) for job in jobs]


def _run_here(text: str, grid: Grid, is_global: bool, trials: Trials) -> list[list[Array]]:
    import jax
    from jax.extend import backend
    from jaxlib import xla_client

    devices = jax.devices()[: grid.size]
    assignment = np.array([device.id for device in devices]).reshape(grid.replicas, grid.partitions)
    options = backend.get_compile_options(grid.replicas, grid.partitions, assignment)
    options.executable_build_options.use_spmd_partitioning = grid.partitions > 1
    options.executable_build_options.use_shardy_partitioner = "sdy." in text
    executable = backend.get_backend().compile_and_load(
        text, xla_client.DeviceList(tuple(devices)), options
    )
    everywhere = jax.sharding.NamedSharding(
        jax.sharding.Mesh(np.array(devices), ("all",)), jax.sharding.PartitionSpec()
    )
    layouts = executable.get_parameter_shardings() if is_global else None
    results = []
    for inputs in trials:
        arguments = []
        for number, array in enumerate(inputs):
            rows: Any = np.broadcast_to(array, (grid.size, *array.shape[1:]))
            if layouts:
                rows = _tiles(array[0], layouts[number], grid.size)
            shards = [jax.device_put(row, device) for row, device in zip(rows, devices)]
            arguments.append(
                jax.make_array_from_single_device_arrays(shards[0].shape, everywhere, shards)
            )
        outputs = executable.execute_sharded(arguments).disassemble_into_single_device_arrays()
        results.append([np.stack([np.asarray(shard) for shard in shards]) for shards in outputs])
    return results


def _tiles(whole: Array, sharding: Any, count: int) -> list[Array]:
    """Each device's part of a tensor, under an HLO sharding."""
    from jaxlib import xla_client

    hlo = xla_client.HloSharding.from_proto(sharding)
    if not hlo.is_tiled():
        return [whole] * count
    counts = hlo.tile_assignment_dimensions()
    places = dict(zip(hlo.tile_assignment_devices(), np.ndindex(*counts)))
    sizes = [size // tiles for size, tiles in zip(whole.shape, counts)]
    return [
        whole[tuple(slice(i * n, (i + 1) * n) for i, n in zip(places[device], sizes))]
        for device in range(count)
    ]
