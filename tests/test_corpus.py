"""Conformance with real dumps and with other projects' tests, read from RULEENGINE_CORPUS."""

import re

import jaxlib
import numpy as np
import pytest

import ruleengine
from ruleengine.groups.grid import Grid
from ruleengine.ir.attributes import Verbatim, to_array
from ruleengine.ir.program import Source, UnverifiedError
from ruleengine.ir.view import View
from ruleengine.language.loader import load
from ruleengine.testing import assert_equivalent
from ruleengine.testing.interpreter.executable import Executable
from tests.programs import count, rewritten

DUMPS = {"mlp_3": 2, "mlp_48": 2, "mlp_4_2d": 5}
HAZARDS = {
    "assign_then_read": 1,
    "captured_by_a_region": 2,
    "crossing_groups": 3,
    "sum_and_max": 2,
    "through_a_variable": 2,
    "beyond_int32": 2,
    "dynamic_shape": 2,
}
INVALID = {
    "axis_twice": (5, 'axis "x" is named more than once'),
    "empty_all_to_all": (4, "are empty"),
    "gather_wrong_size": (4, "into shape [8]"),
    "global_ids_without_channel": (4, "needs a channel_handle"),
    "narrowing_reducer": (4, "computes in bf16"),
    "replica_out_of_range": (4, "2 to 3 are out of range"),
    "replicas_left_out": (4, "4 to 7 are missing"),
    "scatter_wrong_size": (4, "2 equal parts"),
}
OTHER_VERDICTS = {
    "all_reduce_with_promotable_quantized_types": "jaxlib has no quant dialect",
    "reduce_scatter_with_promotable_quantized_types": "jaxlib has no quant dialect",
    "all_gather_replica_group_mesh_axes": "its mesh symbol is a function, so it has no groups",
    "all_reduce_sdy_mesh_max": "its sdy.mesh has no mesh, which Shardy's verifier rejects",
}
COLLECTIVE = re.compile(
    r'"(stablehlo|lmhlo)\.(all_reduce|all_gather|reduce_scatter|all_to_all|collective_)'
)


def cases(path):
    return re.split(r"(?m)^// -----$", path.read_text())


@pytest.mark.parametrize("name", DUMPS)
def test_dumps_end_as_tensorflow_leaves_them(corpus, name):
    text = (corpus / f"dtensor-dumps/{name}.before.mlir").read_text()
    assert ruleengine.validate(text) == []
    result = rewritten(text, "exact")
    assert count(result.text) == DUMPS[name]
    assert result.text.startswith("// -----// IR Dump")
    assert "tf_device.return {_global_shape" in result.text
    for untouched in ('"tf.MatMul"', '"tf.Relu"', "tf._default_mesh", "_mesh = "):
        assert result.text.count(untouched) == text.count(untouched)


def test_tensorflow_reads_what_we_write(corpus, tensorflow):
    paths = [*corpus.glob("dtensor-dumps/*.before.mlir"), *corpus.glob("dtensor-hazards/*.mlir")]
    texts = [ruleengine.optimize(path).text for path in paths]
    texts += [ruleengine.optimize(text).text for text in repaired_sum_cases(corpus)]
    assert list(map(count, tensorflow("", texts))) == list(map(count, texts))


@pytest.mark.parametrize("name", HAZARDS)
def test_hazards(corpus, name):
    text = (corpus / f"dtensor-hazards/{name}.mlir").read_text()
    result = ruleengine.optimize(text)
    assert count(result.text) == HAZARDS[name]
    if count(text) == HAZARDS[name]:
        assert result.text == text
        assert len(result.report.left_alone) == HAZARDS[name]
    else:
        assert_equivalent(text, result.text)


def test_hazards_about_slices(corpus):
    across, within, uneven = (
        corpus / f"dtensor-hazards/{name}.mlir"
        for name in ("across_two_slices", "within_two_slices", "uneven_slices")
    )
    assert count(ruleengine.optimize(across, slices="2x8").text) == 1
    assert ruleengine.optimize(within, slices="2x8").text == within.read_text()
    assert count(ruleengine.optimize(within, slices="1x16").text) == 1
    table = re.search(r"dense<\[\[.*?i32>", uneven.read_text())[0]
    assignment = ruleengine.GroupAssignment.from_mlir(
        table, ruleengine.ReplicaToDeviceMap.default(2, 8)
    )
    with pytest.raises(ruleengine.InputError, match="unequal sizes"):
        assignment.replica_ids(0)


def test_upstream_combine_cases(corpus):
    texts = cases(corpus / "tensorflow/dtensor_allreduce_combine_optimization.mlir")
    others = [rule.name for rule in load("collectives") if rule.name != "combine-all-reduces"]
    left = [count(ruleengine.optimize(text, skip=others).text) for text in texts]
    assert left == [
        1,
        3,
        2,
        5,
        2,
    ]  # In the third, TensorFlow also keeps the two around the loop apart.


def repaired_sum_cases(corpus):
    """Their groups are placeholders, each table one number repeated."""

    def table(found):
        return (
            f"dense<{np.roll(np.arange(128), 3 * int(found[1])).reshape(2, 64).tolist()}> : "
            "tensor<2x64xi32>"
        )

    texts = [
        re.sub("//.*", "", text)
        for text in cases(corpus / "tensorflow/dtensor_allreduce_sum_optimization.mlir")
    ]
    return [re.sub(r"dense<(\d)> : tensor<2x64xi32>", table, text) for text in texts if count(text)]


def test_upstream_sum_cases(corpus):
    texts = repaired_sum_cases(corpus)
    results = [
        ruleengine.optimize(text, numerics="reorder", skip="hoist-invariant-collectives")
        for text in texts
    ]
    # The three loops keep theirs: the first casts an integer sum to floats, and in the others the
    # condition reads the total.
    assert [result.report.after.launches for result in results] == [3, 1, 2, 2, 2, 2, 8, 8, 8, 1, 2]


@pytest.mark.parametrize("name", INVALID)
def test_invalid_groups(corpus, name):
    line, cause = INVALID[name]
    findings = ruleengine.validate(corpus / f"invalid-groups/{name}.mlir")
    assert {finding.line for finding in findings} == {line}
    assert any(cause in finding.message for finding in findings)


def test_upstream_verdicts(corpus):
    files = [
        "stablehlo/ops_stablehlo.mlir",
        "stablehlo/verify_replica_groups_mesh_axes.mlir",
        "stablehlo/verify_async_ops.mlir",
    ]
    files += [
        "stablehlo/transforms/mesh_axes_replica_group_compatibility.mlir",
        "tensorflow/lhlo_ops.replica_groups_excerpt.mlir",
    ]
    differing, checked = {}, 0
    for text in (
        text for name in files for text in cases(corpus / name) if COLLECTIVE.search(text)
    ):
        try:
            findings = [finding.message for finding in ruleengine.validate(text)]
        except ruleengine.InputError as error:
            findings = [error.message]
        checked += 1
        if bool(findings) != ("expected-error" in text):
            differing[re.findall(r"func @(\w+)", text)[-1]] = findings[:1]
    assert checked > 100
    too_new = (
        ("collective_reduce", "collective_broadcast_c4") if jaxlib.__version__ < "0.12" else ()
    )
    assert {name for name in differing if not name.startswith(too_new)} == set(OTHER_VERDICTS)


def test_interpreter_gives_upstream_values(corpus):
    ran = 0
    for text in (
        text for path in sorted(corpus.glob("stablehlo/interpret/*.mlir")) for text in cases(path)
    ):
        expected = re.findall(
            r"check\.expect_\w+ %\w+#?(\d*), (dense<.*?> : tensor<\w+>)", text, re.DOTALL
        )
        try:
            module = Source("case", re.sub(r"(?s)check\.expect_.*?: tensor<\w+>", "", text)).parse()
        except (ruleengine.InputError, UnverifiedError):
            continue  # This jaxlib lacks the op, or its variadic form.
        (run,) = View(module).named("interpreter.run_parallel")
        rows = [[symbol.value for symbol in row] for row in run.attribute("programs")]
        program = Executable(module, Grid(len(rows), len(rows[0])))
        program.function = program.view.function(rows[0][0])
        given, width = (
            [to_array(value.op.attribute("value")) for value in run.operands],
            len(program.inputs),
        )
        results = program.run([np.stack(given[index::width]) for index in range(width)])
        flat = [result[device] for device in range(program.grid.size) for result in results]
        assert len(expected) == len(flat)
        for index, value in expected:
            wanted = to_array(Verbatim(re.sub(r"\s+", " ", value)))
            np.testing.assert_array_equal(flat[int(index or 0)], wanted)
        ran += 1
    assert ran >= 30


def test_upstream_host_placement(corpus):
    result = ruleengine.optimize(
        corpus / "tensorflow/tpu_host_computation_expansion.mlir", "host-placement"
    )
    functions = result.text.split("func.func")[1:]
    assert [text.count('_xla_outside_compilation = ""') for text in functions] == [1, 1, 2, 0, 0, 0]


@pytest.mark.parametrize("case", range(6))
def test_upstream_loops(corpus, case):
    result = ruleengine.optimize(
        corpus / "tensorflow/lhlo-legalize-roots-to-loops.mlir", "lower-to-loops"
    )
    function = result.text.split("func.func")[1 + case]
    assert '"lmhlo.' not in function
    assert (function.count("scf.parallel"), "scf.for" in function) == (
        (0, True) if case == 1 else (1, False)
    )
