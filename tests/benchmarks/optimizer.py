"""The time of every command and library call, from text to text, on small and large inputs.

    python -m tests.benchmarks.optimizer [SECTION ...]

With RULEENGINE_TENSORFLOW_PYTHON set, TensorFlow's own passes take turns with ours.
"""

import contextlib
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ruleengine
from tests import synthetic
from tests.programs import EXAMPLE, ROOT
from tests.shapes import SHAPES

REPEATS = 7


def timed(function):
    gc.collect()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(*measures, repeats=REPEATS):
    """The measures take turns. The first round, which warms caches, is not counted."""
    rounds = [[measure() for measure in measures] for _ in range(repeats + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:])]


def optimizing(text, rules="collectives"):
    return lambda: timed(lambda: ruleengine.optimize(text, rules).text)


@contextlib.contextmanager
def tensorflow(folder):
    """Gives a function that compares a rule set with one of TensorFlow's passes on a program."""
    python = os.environ.get("RULEENGINE_TENSORFLOW_PYTHON")
    command = [python, "-P", ROOT / "tests/tensorflow_passes.py", "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command, text=True, **pipes) if python else contextlib.nullcontext() as tf
    ):

        def compare(label, text, rules, name, repeats=REPEATS):
            def theirs():
                print(name, folder / "input.mlir", file=tf.stdin, flush=True)
                return float(tf.stdout.readline())

            (folder / "input.mlir").write_text(text)
            peers = [theirs] if tf and name else []
            ours, *other = medians(optimizing(text, rules), *peers, repeats=repeats)
            beside = "".join(f"  TensorFlow {t:7.3f} s  {t / ours:6.2f}x" for t in other)
            print(f"{label:44}{ours:7.3f} s{beside}")

        yield compare


def combine(folder):
    with tensorflow(folder) as compare:
        for label, width, layers, repeats in (
            ("1,000 independent all-reduces", 1000, 1, 15),
            ("10,000 independent all-reduces", 10_000, 1, 7),
            ("4,000 in 20 layers", 200, 20, 2),
            ("one chain of 600", 1, 600, 3),
        ):
            text = synthetic.dtensor(width, layers)
            compare(label, text, "collectives", "dtensor-allreduce-combine-optimization", repeats)


def others(folder):
    with tensorflow(folder) as compare:
        for ops in (100, 1000, 10_000):
            text, name = synthetic.host_chain(ops), "tf-tpu-host-computation-expansion"
            compare(f"host-placement, {ops:,} ops", text, "host-placement", name, 3)
        for ops in (100, 1000, 10_000):
            text = synthetic.kernels(ops)
            compare(f"lower-to-loops, {ops:,} ops", text, "lower-to-loops", None, 2)


def transformer(folder):
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    from tests import workloads

    step, args = workloads.dp_transformer(layers=48)
    lowered = step.lower(*args)
    text = lowered.as_text()
    (folder / "idle.yaml").write_text(synthetic.idle_rules(200))
    ours, idle = medians(optimizing(text), optimizing(text, ["collectives", folder / "idle.yaml"]))
    xla = timed(lowered.compile)
    print(f"{'48-layer transformer':44}{ours:7.3f} s  {ours / xla:.1%} of XLA's {xla:.1f} s")
    print(f"{'  with 200 rules that match nothing':44}{idle:7.3f} s  {idle / ours - 1:+.0%}")
    print(f"{'  validate':44}{timed(lambda: ruleengine.validate(text)):7.3f} s")


def command(*arguments):
    """The seconds and the peak bytes of one run of the command."""
    start = time.perf_counter()
    program = Path(sys.executable).with_name("ruleengine")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *arguments], **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def scale(folder):
    texts, commands = {}, []
    for ops in (3000, 30_000, 300_000):
        texts[ops] = synthetic.training_like(ops)
        (folder / "large.mlir").write_text(texts[ops])
        commands.append(command("optimize", folder / "large.mlir"))
    calls = medians(*map(optimizing, texts.values()), repeats=5)
    for ops, call, smaller, (seconds, peak) in zip(texts, calls, [None, *calls], commands):
        growth = f"{call / smaller:.1f}x" if smaller else ""
        run = f"command {seconds:.2f} s, {peak / 1e6:.0f} MB"
        print(f"{f'{ops:,} ops':44}{call:7.3f} s  {growth:6} {run}")
    for label, text in (
        ("a chain 50,000 ops deep", synthetic.deep_chain(50_000)),
        ("a sum of 5,000 all-reduces", synthetic.long_sum(5000)),
    ):
        print(f"{label:44}{medians(optimizing(text), repeats=2)[0]:7.3f} s")
    text = synthetic.mesh_collectives(10_000)
    (seconds,) = medians(lambda: timed(lambda: ruleengine.validate(text)), repeats=3)
    print(f"{'validate 10,000 over 16,384 devices':44}{seconds:7.3f} s")


def shapes(_):
    """From 500 to 5,000 collectives, with the HTML report."""

    def reporting(text):
        def run():
            result = ruleengine.optimize(text)
            return result.text, result.report.to_html()

        return lambda: timed(run)

    for shape in SHAPES:
        small, large = medians(reporting(shape(500)), reporting(shape(5000)), repeats=3)
        print(f"{shape.__name__.replace('_', ' '):44}{large:7.3f} s  {large / small:.1f}x")


def commands(folder):
    output, rule = folder / "out.mlir", ("collectives", "--rule", "add-before-reducing")
    for label, arguments in {
        "--help": ["--help"],
        "rules": ["rules"],
        "validate": ["validate", EXAMPLE],
        "optimize": ["optimize", EXAMPLE, "-o", output],
        "optimize --report": ["optimize", EXAMPLE, "--report", folder / "report.html"],
        "explain": ["explain", EXAMPLE],
        "verify": ["verify", EXAMPLE, output],
        "test, one rule": ["test", *rule],
        "fuzz, one rule": ["fuzz", *rule],
    }.items():
        (seconds,) = medians(lambda arguments=arguments: command(*arguments)[0], repeats=3)
        print(f"{'ruleengine ' + label:44}{seconds:7.3f} s")
    print(f"{'ruleengine.optimize()':44}{medians(optimizing(EXAMPLE.read_text()))[0]:7.3f} s")


# The commands come first: a child process's peak memory starts from its parent's.
SECTIONS = {
    section.__name__: section for section in (commands, scale, shapes, combine, others, transformer)
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        for section in sys.argv[1:] or SECTIONS:
            SECTIONS[section](Path(scratch))
