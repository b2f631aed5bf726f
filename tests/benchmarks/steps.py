"""Step times under plain XLA, XLA with its combiner flags, a hand-written twin, and ruleengine.

    python -m tests.benchmarks.steps [--gloo] [--json FILE] [--plot FILE.png] [WORD ...]

Only cases whose names hold every WORD are run. The variants take turns, round after round.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np

import ruleengine.jax
from tests import gloo
from tests import other_workloads as o
from tests import workloads as w

HUGE = 1 << 30
FLAGS = {
    "xla_cpu_all_gather_combine_threshold_bytes": HUGE,
    "xla_gpu_all_reduce_combine_threshold_bytes": HUGE,
    "xla_gpu_all_gather_combine_threshold_bytes": HUGE,
    "xla_gpu_reduce_scatter_combine_threshold_bytes": HUGE,
    "xla_gpu_enable_while_loop_reduce_scatter_code_motion": True,
}
FLAT, PACKED = {"psum": w.flat_psum}, {"gather": "flat", "scatter": "flat"}
HOISTED, BY_HAND = {"hoist": True, "implicit": False}, {"by_hand": True}

# A step is communication-bound if it has many small collectives that need not be apart. The others
# wait on chains of dependent collectives, or on arithmetic. This is settled here, before timing.
BOUND, OTHER = True, False


def case(name, builder, twin, bound, small, mixed=None, large=None, twin_builder=None):
    """Small tensors take kilobytes; mixed ones, bytes to 64 KiB; large ones, up to 1 MiB."""
    for size, sizes in (("small", small), ("mixed", mixed), ("large", large)):
        if sizes is not None:
            by_hand = twin and partial(twin_builder or builder, **sizes | twin)
            yield f"{name}/{size}", partial(builder, **sizes), by_hand, bound and size == "small"


def widths(**fixed):
    return [{"width": width, **fixed} for width in (32, 128, 512)]


CASES = [
    *case("dp_mlp", w.dp_mlp, FLAT, BOUND, *widths(layers=16)),
    *case(
        "dp_transformer",
        w.dp_transformer,
        FLAT,
        BOUND,
        *({"layers": 2, "d": d} for d in (32, 64, 256)),
    ),
    *case("fsdp", w.fsdp, PACKED, BOUND, *widths(layers=16)),
    *case("fsdp_naive", partial(w.fsdp, scatter="slice"), PACKED, BOUND, *widths(layers=16)),
    *case("grad_accum", w.grad_accum, HOISTED, BOUND, *widths(layers=8)),
    *case(
        "grad_accum_implicit", partial(w.grad_accum, implicit=True), HOISTED, BOUND, {"layers": 8}
    ),
    *case("mixed_precision", w.mixed_precision, None, BOUND, *widths(layers=16)),
    *case("sharded_clip", w.sharded_clip, None, BOUND, *widths(layers=16)),
    *case("pmap_mlp", w.pmap_mlp, None, BOUND, *widths(layers=16)),
    *case(
        "jit_data_parallel", w.auto_sharded, FLAT, BOUND, *widths(layers=16), twin_builder=w.dp_mlp
    ),
    *case("jit_fsdp", o.jit_fsdp, PACKED, BOUND, *widths(layers=16, rows=64), twin_builder=w.fsdp),
    *case(
        "jit_grad_accum",
        o.jit_grad_accum,
        HOISTED,
        BOUND,
        *widths(layers=8),
        twin_builder=w.grad_accum,
    ),
    *case("flax_optax", o.flax_optax, None, BOUND, *widths()),
    *case("mixture_model", o.mixture_model, BY_HAND, BOUND, *({"width": n} for n in (8, 128, 512))),
    *case(
        "stencil", o.stencil, BY_HAND, BOUND, *({"width": n, "rows": 4} for n in (32, 4096, 65536))
    ),
    *case(
        "monte_carlo", o.monte_carlo, BY_HAND, BOUND, *({"width": n} for n in (16, 16384, 262144))
    ),
    *case(
        "megatron", partial(w.megatron, dp=1), BY_HAND, OTHER, *({"d": d} for d in (64, 128, 256))
    ),
    *case(
        "parallel_block",
        partial(w.megatron, parallel=True),
        BY_HAND,
        OTHER,
        *({"d": d} for d in (32, 128, 256)),
    ),
    *case(
        "sync_batchnorm", w.sync_batchnorm, None, OTHER, *({"channels": n} for n in (8, 32, 128))
    ),
    *case("moe", w.moe, None, OTHER, *({"d": d} for d in (16, 128, 512))),
    *case("pipeline", partial(w.pipeline, stages=2), None, OTHER, *widths()),
    *case("scanned_fsdp", w.scanned_fsdp, None, OTHER, *widths(layers=8)),
    *case("jit_scanned", o.jit_scanned, None, OTHER, *widths()),
    *case("jit_scanned_fsdp", o.jit_scanned, None, OTHER, *widths(spec=jax.P(None, "dp"))),
    *case("compute_bound", w.dp_mlp, FLAT, OTHER, None, None, {"width": 256, "rows": 512}),
]


def local_values(tree):
    return [np.asarray(leaf.addressable_data(0), np.float64) for leaf in jax.tree.leaves(tree)]


def variants_of(builder, twin):
    """Each variant as a function of nothing. A step that donates runs on its own results."""

    def runner(step, args, donates):
        state = list(args)

        def run():
            results = jax.block_until_ready(step(*state))
            if donates:
                state[0] = results[0]
            return results

        return run

    step, args = builder()
    lowered = step.lower(*args)
    donates = any(info.donated for info in jax.tree.leaves(lowered.args_info))
    flags = FLAGS if jax.__version_info__ >= (0, 12) else dict(list(FLAGS.items())[1:])
    ours = ruleengine.jax.optimize(step)
    variants = {"plain": runner(step, args, donates), "ours": runner(ours, builder()[1], donates)}
    if jax.process_count() == 1 or type(step).__name__ == "PjitFunction":
        variants["flags"] = runner(lowered.compile(flags), builder()[1], donates)
    if twin:
        variants["twin"] = runner(*twin(), donates=False)
    return variants, ours


def measure(builder, twin, same_maths, seconds):
    variants, ours = variants_of(builder, twin)
    results = {name: local_values(run()) for name, run in variants.items()}
    for name in set(results) - {"plain"} - (set() if same_maths else {"twin"}):
        for found, expected in zip(results[name], results["plain"], strict=True):
            scale = np.abs(expected).max(initial=0)
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * scale, err_msg=name)
    start = time.perf_counter()
    variants["plain"]()
    rounds = min(400, max(30, int(seconds / (time.perf_counter() - start))))
    if jax.process_count() > 1:
        from jax.experimental import multihost_utils

        rounds = int(multihost_utils.broadcast_one_to_all(np.int32(rounds)))
    times = {name: [] for name in variants}
    order = np.random.default_rng(0)
    for _ in range(rounds):
        for name in order.permutation(list(variants)):
            start = time.perf_counter()
            variants[name]()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    launches = [ours.report.before.launches, ours.report.after.launches]
    return medians | {"launches": launches, "changed": bool(ours.report.fired)}


def call_overhead():
    """Microseconds more than `jax.jit`, for a step with 100 arguments that does next to nothing."""
    plain, args = jax.jit(lambda xs: xs[0] + 1), [[jax.numpy.ones(())] * 100]
    steps, times = (plain, ruleengine.jax.optimize(plain)), ([], [])
    for _ in range(5000):
        for step, samples in zip(steps, times):
            start = time.perf_counter()
            result = step(*args)
            samples.append(time.perf_counter() - start)
            result.block_until_ready()
    return (statistics.median(times[1]) - statistics.median(times[0])) * 1e6


def plot(rows, path):
    import matplotlib.pyplot as plt

    names = list(dict.fromkeys(name.split("/")[0] for name in rows))[::-1]
    _, axes = plt.subplots(figsize=(8, 0.3 * len(names) + 1.4), layout="constrained")
    for size, marker in (("small", "o"), ("mixed", "s"), ("large", "^")):
        found = [(rows[f"{n}/{size}"], y) for y, n in enumerate(names) if f"{n}/{size}" in rows]
        axes.scatter(
            [r["plain"] / r["ours"] for r, _ in found],
            [y for _, y in found],
            marker=marker,
            label=f"{size} tensors",
        )
    axes.axvline(1, color="grey", zorder=0)
    axes.set(
        xscale="log",
        yticks=range(len(names)),
        yticklabels=names,
        xlabel="times as fast as plain XLA",
    )
    axes.set_xticks([1, 2, 4, 8, 16], ["1x", "2x", "4x", "8x", "16x"])
    axes.set_title(f"{jax.device_count()} CPU devices, JAX {jax.__version__}")
    axes.grid(alpha=0.2)
    axes.legend(loc="lower right")
    plt.savefig(path, dpi=90)


def run(options):
    rows, gains = {}, []
    print(
        f"JAX {jax.__version__}, {jax.device_count()} devices in {jax.process_count()} "
        "process(es); medians in ms"
    )
    print(
        f"{'':30}{'plain':>8}{'flags':>8}{'twin':>8}{'ours':>8}{'vs plain':>10}"
        f"{'vs flags':>10}{'vs twin':>9}  launches"
    )
    for name, builder, twin, bound in CASES:
        if not all(word in name for word in options.words):
            continue
        # A twin written with shard_map averages over each device's batch, and plain jit over all.
        row = rows[name] = measure(builder, twin, not name.startswith("jit_"), options.seconds) | {
            "bound": bound
        }
        times = "".join(
            f"{row[v] * 1e3:8.2f}" if v in row else " " * 8
            for v in ("plain", "flags", "twin", "ours")
        )
        ratios = "".join(
            f"{row[v] / row['ours']:9.2f}x" if v in row else " " * 10
            for v in ("plain", "flags", "twin")
        )
        print(
            f"{name + '*' * bound:30}{times}{ratios} {row['launches'][0]} -> {row['launches'][1]}",
            flush=True,
        )
        gains += [row["plain"] / row["ours"]] * bound
    if gains:
        print(
            "* communication-bound: "
            f"geometric mean {math.prod(gains) ** (1 / len(gains)):.2f}x plain XLA"
        )
    for label, changed in (("rewritten", True), ("left as they were, so noise", False)):
        if found := [r["plain"] / r["ours"] for r in rows.values() if r["changed"] == changed]:
            print(f"{len(found)} {label}: {min(found):.2f}x to {max(found):.2f}x plain XLA")
    if jax.process_count() == 1:
        print(f"a call costs {call_overhead():.2f} us more than jax.jit's")
    if options.json and jax.process_index() == 0:
        Path(options.json).write_text(json.dumps(rows, indent=1))
    if options.plot and jax.process_index() == 0:
        plot(rows, options.plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument(
        "--gloo", action="store_true", help="two processes on loopback, one device each"
    )
    parser.add_argument("--calibrate", action="store_true", help="print a cost target instead")
    parser.add_argument("--seconds", type=float, default=1.0, help="of plain XLA, for each case")
    parser.add_argument("--json")
    parser.add_argument("--plot")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.gloo and options.rank is None:
        sys.exit(gloo.launch(["-m", "tests.benchmarks.steps", *sys.argv[1:]]))
    if options.gloo:
        gloo.join(options.rank, options.port)
    else:
        jax.config.update("jax_num_cpu_devices", 8)
    print(ruleengine.jax.calibrate()) if options.calibrate else run(options)


if __name__ == "__main__":
    main()
