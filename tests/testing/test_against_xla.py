"""The interpreter and the optimizer, against XLA on 8 CPU devices."""

import re

import numpy as np
import pytest

import ruleengine
from ruleengine.dialects.base import IllTypedError
from ruleengine.groups.grid import Grid
from ruleengine.ir.program import Source
from ruleengine.ir.types import tensor
from ruleengine.language.loader import load
from ruleengine.testing import verify, xla
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.composer import mixture
from ruleengine.testing.generation.framing import finish
from ruleengine.testing.generation.sketch import Sketch
from ruleengine.testing.inputs import inputs_for
from ruleengine.testing.interpreter.arithmetic import ELEMENTWISE
from ruleengine.testing.interpreter.executable import Executable
from ruleengine.testing.interpreter.machine import StuckError
from tests import workloads
from tests.programs import F4, TWO_SUMS, all_reduce, module

VARIANTS = [variant for rule in load("collectives") for variant in rule.variants]


def runs_on_xla_cpu(text):
    """It has no collective_broadcast, and takes only plain reducers, on the operand's type.

    Whether a reduce over no dimension uses its initial value is up to the implementation.
    """
    lacking = (
        "collective_broadcast",
        "@record",
        "stablehlo.xor",
        "stablehlo.or ",
        "stablehlo.and ",
        "dimensions = []",
        "f64",
        "-1]",
        "0x0xi64",
        "x0x",
        "<0x",
    )
    return not any(word in text for word in lacking) and "stablehlo.return %arg" not in text


def test_generated_programs(count=150):
    cases = []
    for seed in range(100_000):
        text = mixture(
            Choices.seeded(seed),
            VARIANTS,
            ["stablehlo"],
            ("f32", "i32", "ui32"),
            Grid(*[(1, 8), (8, 1), (2, 4)][seed % 3]),
        ).text
        program = Executable(Source("case", text).parse())
        inputs = inputs_for(program, seed, 0, "reorder")
        # XLA and the specification order replicas and partitions differently in one group.
        disputed = seed % 3 == 2 and re.search(
            r'(all_gather|reduce_scatter)"(?!.*global_device).*channel', text
        )
        if runs_on_xla_cpu(text) and not disputed and not program.is_global:
            try:
                cases.append((text, program, inputs, program.run(inputs)))
            except StuckError:
                continue
        if len(cases) == count:
            break
    results = xla.run([("case", program, [inputs]) for _, program, inputs, _ in cases])
    for (text, _, _, expected), (found,) in zip(cases, results, strict=True):
        for a, b in zip(expected, found, strict=True):
            np.testing.assert_allclose(b, a, rtol=1e-5, err_msg=text)


def test_every_elementwise_op_on_extreme_values():
    sketch, outputs = Sketch("stablehlo", Grid(8)), []
    for element in ("f32", "i32", "ui8", "i1"):
        a, b = (sketch.argument(tensor((64,), element)) for _ in "ab")
        attempts = [
            (kind, [a, b][: sketch.dialect.signatures[kind].operands], {}) for kind in ELEMENTWISE
        ]
        attempts += [
            ("convert", [a], {"dtype": target}) for target in ("i32", "ui8", "i1", "f32", "bf16")
        ]
        for kind, operands, keywords in attempts:
            # What a huge integer power gives is the implementation's choice.
            if (kind, element[0] == "f") != ("power", False):
                try:
                    outputs.append(sketch.build(kind, *operands, **keywords))
                except IllTypedError:
                    continue
    program = Executable(Source("ops", finish(sketch, outputs)).parse())
    trials = [inputs_for(program, 0, trial, "reorder") for trial in range(4)]
    assert len(outputs) > 80
    for inputs, found in zip(trials, xla.run([("ops", program, trials)])[0]):
        for term, a, b in zip(outputs, program.run(inputs), found):
            wide = np.result_type(np.float64, a.dtype.kind == "c" and 1j)
            np.testing.assert_allclose(
                b.astype(wide),
                a.astype(wide),
                rtol=1e-4,
                atol=1e-30,
                err_msg=f"{term} of {term.operands[0]}",
            )


def test_verify_runs_what_the_interpreter_lacks_on_xla():
    step, args = workloads.sync_batchnorm(layers=1)
    before = step.lower(*args).as_text()
    after = ruleengine.optimize(before).text
    same = verify(before, after)
    assert (bool(same), same.backend, same.identical) == (True, "xla", False)
    assert not verify(before, after.replace("stablehlo.subtract", "stablehlo.add", 1))


def test_the_program_that_xla_cannot_run_is_named():
    call = f"%y = stablehlo.custom_call @missing(%b) : ({F4}) -> {F4}"
    other = module(all_reduce("%x", "%a"), call, outputs="xy")
    with pytest.raises(ruleengine.InputError, match=r"^after: XLA cannot run .* missing"):
        verify(TWO_SUMS, other, names=("before", "after"))
