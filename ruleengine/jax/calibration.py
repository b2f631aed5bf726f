"""Measuring a cost target on the devices at hand."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ruleengine.errors import InputError

_MANY = 32
_SMALL = 256
_MEDIUM = 64 << 10
_LARGE = 1 << 20

Function = Callable[[list[Any]], list[Any]]


def _collectives(count: int) -> dict[str, Callable[[Any], Any]]:
    """Each takes and gives an array of one size, which is the size that the cost model counts."""
    ring = [(i, (i + 1) % count) for i in range(count)]
    return {
        "all_reduce": lambda x: lax.psum(x, "all"),
        "all_gather": lambda x: lax.all_gather(x[: len(x) // count], "all", tiled=True),
        "reduce_scatter": lambda x: jnp.tile(lax.psum_scatter(x, "all", tiled=True), count),
        "all_to_all": lambda x: lax.all_to_all(x, "all", 0, 0, tiled=True),
        "collective_permute": lambda x: lax.ppermute(x, "all", ring),
    }


def _packed(collective: Callable[[Any], Any]) -> Function:
    return lambda xs: jnp.split(collective(jnp.concatenate(xs)), len(xs))


def _each(collective: Callable[[Any], Any]) -> Function:
    return lambda xs: [collective(x) for x in xs]


def _extra_seconds(
    mesh: Mesh, functions: Sequence[Function], tensors: int, size: int, repeats: int
) -> list[float]:
    """How much longer each function takes than local work on the same tensors, interleaved."""
    spec, elements = PartitionSpec("all"), -(-size // 4 // mesh.size) * mesh.size
    whole = np.ones(elements * mesh.size, np.float32)
    inputs = [
        jax.make_array_from_callback(whole.shape, NamedSharding(mesh, spec), whole.__getitem__)
        for _ in range(tensors)
    ]

    def program(function: Function) -> Any:
        def body(xs: list[Any]) -> list[Any]:
            return [y + 1 for y in function([x * 2 for x in xs])]

        return jax.jit(
            jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
        )

    programs = [program(function) for function in (list[Any], *functions)]
    times: list[list[float]] = [[] for _ in programs]
    for _ in range(repeats + 2):
        for run, samples in zip(programs, times):
            start = time.perf_counter()
            jax.block_until_ready(run(inputs))
            samples.append(time.perf_counter() - start)
    local, *medians = (statistics.median(samples[2:]) for samples in times)
    return [median - local for median in medians]


def calibrate(devices: Sequence[Any] | None = None, repeats: int = 40) -> str:
    """Measure latency, bandwidth and copy cost, and give the text of a target file.

    In a job of several processes, all must call it together. All then get the same text.
    """
    devices = list(jax.devices() if devices is None else devices)
    if len(devices) < 2 or repeats < 1:
        raise InputError("calibrating needs at least two devices, and one repeat")
    mesh, collectives = Mesh(np.array(devices), ("all",)), _collectives(len(devices))
    apart = [_each(collective) for collective in collectives.values()]
    packed = _packed(collectives["all_reduce"])
    # A launch is priced among others, since that is where XLA itself overlaps or merges some.
    *small, small_packed = _extra_seconds(mesh, [*apart, packed], _MANY, _SMALL, repeats)
    first = _extra_seconds(mesh, apart, 1, _SMALL, repeats)
    large = _extra_seconds(mesh, apart, 1, _LARGE, repeats)
    medium, medium_packed = _extra_seconds(mesh, [apart[0], packed], _MANY, _MEDIUM, repeats)
    latencies = [max((many - one) / (_MANY - 1), 1e-7) for many, one in zip(small, first)]
    per_byte = [max((big - one) / _LARGE, 1e-13) for big, one in zip(large, first)]
    copy_latency = max((small_packed - first[0]) / (2 * _MANY), 5e-8)
    copying = medium_packed - medium + (_MANY - 1) * latencies[0]
    copy_per_byte = max((copying / (2 * _MANY) - copy_latency) / _MEDIUM, min(per_byte) / 4)
    figures = np.array([[copy_latency, copy_per_byte], *zip(latencies, per_byte)]) * 1e6
    if jax.process_count() > 1:
        figures = np.asarray(multihost_utils.broadcast_one_to_all(figures))
    rows = dict(zip(("copy", *collectives), figures.tolist()))
    rows["collective"] = rows["all_reduce"]
    processes = len({device.process_index for device in devices})
    machine = f"{len(devices)} {devices[0].platform} devices in {processes} process(es)"
    lines = ["format: 1", f"doc: {machine}, under JAX {jax.__version__}.", "measured: true"]
    for name, (us, us_per_byte) in rows.items():
        lines.append(f"{name}: {{latency: {us:.2f} us, bandwidth: {1e-3 / us_per_byte:.3g} GB/s}}")
    return "\n".join(lines) + "\n"
