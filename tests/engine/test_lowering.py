import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ruleengine
from ruleengine.ir.attributes import dense_text
from ruleengine.ir.program import Source
from ruleengine.ir.types import tensor
from ruleengine.testing import assert_equivalent
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.fusions import random_kernel
from ruleengine.testing.inputs import inputs_for
from ruleengine.testing.interpreter.executable import Executable
from tests import synthetic

LLVM = Path("/usr/lib/llvm-22")
M = "memref<4x4xf32>"
END = '"lmhlo.terminator"() : () -> ()'


def op(name, *buffers, attributes="", types=None):
    return (
        f'"lmhlo.{name}"({", ".join(buffers)}) {attributes} : '
        f"({', '.join(types or [M] * len(buffers))}) -> ()"
    )


def function(*lines, fused=True, before=""):
    body = "\n".join(['"lmhlo.fusion"() ({', *lines, END, "}) : () -> ()"] if fused else lines)
    return f"func.func @main(%a: {M}, %b: {M}, %c: {M}) {{\n{before}\n{body}\nreturn\n}}"


def lowered(text):
    result = ruleengine.optimize(text, "lower-to-loops").text
    assert "lmhlo" not in result
    assert_equivalent(text, result)
    return result


FLIP = "{broadcast_dimensions = dense<[1, 0]> : tensor<2xi64>}"


def test_a_lone_op_gets_the_loop_of_its_memory():
    text = function(op("add", "%a", "%b", "%c"), fused=False)
    assert re.findall(r"scf\.(for|parallel)", lowered(text)) == ["for", "for"]
    assert re.findall(r"scf\.(for|parallel)", lowered(text.replace("f32>", 'f32, "gpu">'))) == [
        "parallel"
    ]


def test_temporaries_are_inlined_and_loads_shared():
    lines = (
        op("add", "%a", "%a", "%t"),
        op("multiply", "%t", "%a", "%b"),
        op("subtract", "%t", "%a", "%c"),
    )
    text = lowered(function(*lines, before=f"%t = memref.alloc() : {M}"))
    assert [
        text.count(name) for name in ("scf.parallel", "memref.load", "arith.addf", "memref.store")
    ] == [1, 1, 1, 2]


def test_an_output_that_is_an_input_is_copied_only_when_read_elsewhere():
    assert "memref.copy" not in lowered(
        function(op("add", "%a", "%b", "%a"), op("multiply", "%a", "%b", "%b"))
    )
    assert "memref.copy" in lowered(
        function(op("broadcast_in_dim", "%a", "%b", attributes=FLIP), op("add", "%a", "%b", "%a"))
    )


def test_two_names_for_one_buffer_run_in_turn():
    view = f"%v = memref.cast %b : {M} to memref<?x4xf32>"
    lines = (
        op("negate", "%a", "%b"),
        op("broadcast_in_dim", "%v", "%c", attributes=FLIP, types=["memref<?x4xf32>", M]),
    )
    assert lowered(function(*lines, before=view)).count("scf.parallel") == 2


def calling(*calls, before=""):
    lines = op("negate", "%a", "%b"), op("broadcast_in_dim", "%b", "%c", attributes=FLIP)
    kernel = function(*lines, op("add", "%a", "%c", "%c")).replace("@main", "private @kernel")
    sites = (f"func.call @kernel({buffers}) : ({M}, {M}, {M}) -> ()" for buffers in calls)
    return f"{kernel}\n{function(*sites, fused=False, before=before)}"


@pytest.mark.parametrize("buffers", ["%a, %a, %c", "%a, %b, %b", "%a, %b, %a", "%a, %v, %c"])
def test_a_kernel_called_on_overlapping_buffers_runs_in_turn(buffers):
    text = calling("%a, %b, %c", buffers, before=f"%v = memref.cast %a : {M} to {M}")
    assert lowered(text).count("scf.parallel") == 3


def test_buffers_that_change_places_between_calls_do_not_overlap():
    assert lowered(calling("%a, %b, %c", "%b, %c, %a")).count("scf.parallel") == 1


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        (f"%x = memref.get_global @g : {M}\n%y = memref.get_global @g : {M}", ""),
        (f"%x = memref.get_global @g : {M}\n%y = func.call @get() : () -> {M}", ""),
        (
            "%n = arith.constant 1 : index\n"
            f"%r:2 = scf.for %i = %n to %n step %n iter_args(%x = %a, %y = %a) -> ({M}, {M}) {{",
            f"scf.yield %x, %y : {M}, {M} }}",
        ),
    ],
)
def test_overlap_is_seen_through_globals_and_loops(opening, closing):
    flip = op("broadcast_in_dim", "%x", "%y", attributes=FLIP)
    text = f"""memref.global @g : {M} = uninitialized
        func.func private @get() -> {M} {{ %g = memref.get_global @g : {M} return %g : {M} }}
        {function(opening, flip, closing, fused=False)}"""
    assert "memref.copy" in ruleengine.optimize(text, "lower-to-loops").text


@pytest.mark.parametrize("dimension", [0, 1])
def test_row_and_column_reductions(dimension):
    scalar, row = "memref<f32>", "memref<4xf32>"
    region = (
        f"({{^bb0(%x: {scalar}, %y: {scalar}, %z: {scalar}):\n"
        f"{op('add', '%x', '%y', '%z', types=[scalar] * 3)}\n{END}}})"
    )
    lines = [
        op("constant", "%zero", attributes="{value = dense<0.0> : tensor<f32>}", types=[scalar]),
        op("abs", "%a", "%b"),
        op(
            "reduce",
            "%b",
            "%zero",
            "%sums",
            attributes=f"{region} {{dimensions = dense<{dimension}> : tensor<1xi64>}}",
            types=[M, scalar, row],
        ),
        op(
            "broadcast_in_dim",
            "%sums",
            "%c",
            attributes="{broadcast_dimensions = dense<0> : tensor<1xi64>}",
            types=[row, M],
        ),
    ]
    text = lowered(
        function(
            *lines, before=f"%zero = memref.alloc() : {scalar}\n%sums = memref.alloc() : {row}"
        )
    )
    assert (text.count("scf.parallel"), text.count("scf.for")) == (1, 1)


def test_a_long_fusion():
    assert lowered(function(*[op("subtract", "%a", "%b", "%b")] * 1500)).count("arith.subf") == 1500


def test_each_op_that_cannot_be_lowered_is_located():
    lines = (
        op("dot", "%a", "%b", "%c"),
        op("add", "%a", "%b"),
        op("and", "%a", "%b", "%c"),
        op("negate", "%a", "%t", types=[M, "memref<3xf32>"]),
    )
    with pytest.raises(ruleengine.InvalidProgramError) as raised:
        ruleengine.optimize(
            function(*lines, fused=False, before="%t = memref.alloc() : memref<3xf32>"),
            "lower-to-loops",
        )
    assert [(finding.line, finding.message) for finding in raised.value.diagnostics] == [
        (3, "cannot lower lmhlo.dot: no rule gives its elements on f32"),
        (4, "cannot lower lmhlo.add: it takes 2 input(s) and one output, not 2 buffers"),
        (5, "cannot lower lmhlo.and: no rule gives its elements on f32"),
        (6, "cannot lower lmhlo.negate: memref<4x4xf32> cannot give memref<3xf32>"),
    ]


def test_a_user_can_lower_another_op(rule_file):
    rules = rule_file(
        'dialect: lmhlo\nrules:\n  - {name: tan, match: "element(tan(a), '
        '*i)", rewrite: "math.tan(element(a, *i))"}'
    )
    text = function(op("tan", "%a", "%b"), op("add", "%a", "%b", "%c"))
    assert_equivalent(text, ruleengine.optimize(text, ["lower-to-loops", rules]).text)


def harness(number, program, inputs):
    """Globals for a kernel's buffers, and lines that run it and print the bits of each element."""
    definitions, lines, types = [], [], []
    for index, (array, kind) in enumerate(zip(inputs, program.inputs)):
        name, elements = (
            f"g{number}_{index}",
            dense_text(array[0], tensor(kind.dims, kind.dtype)).rpartition(" : ")[0],
        )
        definitions.append(
            f'memref.global "private" @{name} : '
            f"{kind} = {elements if kind.size else 'uninitialized'}"
        )
        lines.append(f"%{name} = memref.get_global @{name} : {kind}")
        types.append(str(kind))
    names = [f"%g{number}_{index}" for index in range(len(types))]
    lines.append(f"call @main{number}({', '.join(names)}) : ({', '.join(types)}) -> ()")
    for name, kind in zip(names, program.inputs):
        bits = f"i{kind.dtype.bits}"
        for at in np.ndindex(kind.dims):
            v = f"{name}_{len(lines)}"
            lines.append(f"{v} = memref.load {name}[{', '.join(f'%c{i}' for i in at)}] : {kind}")
            cast = "arith.bitcast" if kind.dtype.is_float else "builtin.unrealized_conversion_cast"
            lines.append(f"{v}_bits = {cast} {v} : {kind.dtype} to {bits}")
            lines += [f"{v}_wide = arith.extui {v}_bits : {bits} to i64"] * (bits != "i64")
            lines.append(
                f"call @printU64({v}_{'bits' if bits == 'i64' else 'wide'}) : (i64) -> ()\n"
                "call @printNewline() : () -> ()"
            )
    return definitions, lines


@pytest.mark.skipif(not (LLVM / "bin/mlir-runner").exists(), reason="needs Debian's mlir-22-tools")
def test_llvm_runs_lowered_kernels_as_numpy_does():
    definitions, lines, expected = [], [f"%c{i} = arith.constant {i} : index" for i in range(4)], []
    for number in range(300):
        text = random_kernel(
            Choices.seeded(number), dtypes=("f32", "f64", "i32", "i8", "ui8", "ui32", "i64", "i1")
        ).replace(', "gpu"', "")
        program = Executable(Source("kernel", text).parse())
        inputs = inputs_for(program, number, number, "exact")
        expected += [(text, result[0]) for result in program.run(inputs)]
        body = (
            ruleengine.optimize(text, "lower-to-loops")
            .text.strip()
            .removeprefix("module {")
            .removesuffix("}")
        )
        own, calls = harness(number, program, inputs)
        definitions += [
            re.sub(r"@(main|kernel|constant_\d+)", rf"@\g<1>{number}", body).replace(
                "@constant_", f"@k{number}_"
            ),
            *own,
        ]
        lines += calls
    source = "\n".join(
        [
            *definitions,
            "func.func private @printU64(i64)",
            "func.func private @printNewline()",
            "func.func @main() {",
            *lines,
            "return\n}",
        ]
    )
    passes = [
        "convert-scf-to-cf",
        "convert-math-to-llvm",
        "convert-arith-to-llvm",
        "finalize-memref-to-llvm",
        "convert-func-to-llvm",
        "convert-cf-to-llvm",
        "reconcile-unrealized-casts",
    ]
    compiled = subprocess.run(
        [LLVM / "bin/mlir-opt", *(f"--{name}" for name in passes)],
        input=source,
        capture_output=True,
        text=True,
    )
    assert compiled.returncode == 0, compiled.stderr[:2000]
    library = next(LLVM.glob("lib/libmlir_c_runner_utils.so*"))
    ran = subprocess.run(
        [LLVM / "bin/mlir-runner", "-entry-point-result=void", f"-shared-libs={library}"],
        input=compiled.stdout,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[:2000]
    printed = np.array(ran.stdout.split(), np.uint64)
    assert len(printed) == sum(result.size for _, result in expected) > 2000
    for text, result in expected:
        found, printed = (
            printed[: result.size].astype(f"u{result.itemsize}").view(result.dtype),
            printed[result.size :],
        )
        # Only libm's functions may differ from NumPy's, in their last bits.
        rounds = (
            re.search("cosine|sine|exponential|log|rsqrt|tanh|power", text)
            and result.dtype.kind == "f"
        )
        np.testing.assert_allclose(
            found, result.reshape(-1), rtol=1e-4, err_msg=text
        ) if rounds else np.testing.assert_array_equal(found, result.reshape(-1), err_msg=text)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"lmhlo.fusion"() : () -> ()', "one region"),
        (END, "ends with its one terminator"),
        (f'%r = "lmhlo.fusion"() ({{ {END} }}) : () -> {M}', "no results"),
        (f'"lmhlo.fusion"() ({{ ^bb0(%x: {M}): {END} }}) : () -> ()', "no arguments"),
        (f'"lmhlo.fusion"() ({{ {op("abs", "%a", "%b")} }}) : () -> ()', "must end with"),
    ],
)
def test_malformed_structure(line, cause):
    text = function(line, op("add", "%a", "%b", "%c"), fused=False)
    with pytest.raises(ruleengine.InvalidProgramError, match=cause):
        ruleengine.optimize(text, "lower-to-loops")


def test_a_fusion_that_uses_a_value_above_its_definition_is_refused():
    lines = synthetic.kernels(2, each=2).splitlines()
    dim, alloc, fusion = lines[2:5]
    lines[2:5] = fusion, alloc, dim
    with pytest.raises(ruleengine.InvalidProgramError, match=r":3:1: .*above its definition"):
        ruleengine.optimize("\n".join(lines), "lower-to-loops")
