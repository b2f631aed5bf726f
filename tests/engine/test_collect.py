import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleengine
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import tensor
from ruleengine.language.loader import load
from ruleengine.testing import assert_equivalent
from ruleengine.testing.generation import control
from ruleengine.testing.generation.framing import finish
from ruleengine.testing.generation.sketch import PREDICATE, Sketch
from tests import synthetic
from tests.programs import F4, TWO_SUMS, all_reduce, count, module, rewritten

GROUPS = ([[0, 1, 2, 3]], [[0, 1], [2, 3]], [[0, 2], [1, 3]])
ONLY_COMBINING = {"skip": [r.name for r in load("collectives") if r.name != "combine-all-reduces"]}

steps = st.tuples(
    st.sampled_from(["sum", "sum", "sum", "max", "local", "effect", "branch", "loop"]),
    st.integers(0, 50),
    st.integers(0, 50),
    st.sampled_from(GROUPS),
)


def tangle(dialect, script):
    """Two all-reduces that can surely merge, then all sorts of things that depend on others."""
    sketch = Sketch(dialect, Grid(1, 4))
    build = sketch.build
    values = [sketch.argument(tensor((2,), "f32")) for _ in range(3)]
    values += [build("all_reduce", x, by="minimum") for x in values[:2]]
    predicate = sketch.argument(PREDICATE)
    for kind, i, j, groups in script:
        a, b = values[-1 - i % len(values)], values[j % len(values)]
        if kind in ("sum", "max"):
            values.append(
                build("all_reduce", a, by="add" if kind == "sum" else "maximum", over=groups)
            )
        elif kind == "local":
            values.append(build("subtract", a, b))
        elif kind == "effect":
            values.append(control.effect(sketch, a))
        elif kind == "branch":
            values.append(
                control.branch(sketch, predicate, lambda a=a: build("negate", a), lambda b=b: b)
            )
        else:
            values += control.loop(
                sketch,
                2,
                lambda _, carry, a=a, b=b: [
                    build("all_reduce", build("subtract", carry(a), b), by="add")
                ],
            )
    return finish(sketch, values[3:])


@given(st.sampled_from(["stablehlo", "tf"]), st.lists(steps, min_size=4, max_size=24))
def test_tangled_programs_stay_valid_and_keep_their_meaning(dialect, script):
    text = tangle(dialect, script)
    result = ruleengine.optimize(text, **ONLY_COMBINING)
    assert count(result.text) < count(text)
    assert ruleengine.validate(result.text) == []
    effects = r"custom_call|tf\.\w+VariableOp"
    assert re.findall(effects, result.text) == re.findall(effects, text)
    assert_equivalent(text, result.text)


def sums(*elements):
    kinds = {f"x{n}": f"tensor<{size}xf32>" for n, size in enumerate(elements)}
    lines = [all_reduce(f"%r{name}", f"%{name}", kind=kind) for name, kind in kinds.items()]
    return module(
        *lines, arguments=kinds, outputs={f"r{name}": kind for name, kind in kinds.items()}
    )


def reduced_elements(text):
    return sorted(
        map(int, re.findall(r"all_reduce.*?\}\).*? : \(tensor<(\d+)xf32>\)", text, re.DOTALL))
    )


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ((60, 39), [99]),
        ((60, 40), [100]),
        ((60, 41), [41, 60]),
        ((10, 101, 20), [30, 101]),
        ((50, 50, 50, 50, 7), [7, 100, 100]),
    ],
)
def test_no_bucket_is_over_the_cap(elements, expected):
    assert (
        reduced_elements(ruleengine.optimize(sums(*elements), parameters={"bucket": 400}).text)
        == expected
    )


def test_only_small_tensors_are_packed():
    result = ruleengine.optimize(sums(8, 1 << 18, 8, 1 << 18))
    assert reduced_elements(result.text) == [16, 1 << 18, 1 << 18]
    assert {entry.reason for entry in result.report.left_alone} == {
        "packing it would cost more than its launch"
    }


def test_sizes_are_64_bit(tmp_path):
    (target := tmp_path / "far.yaml").write_text(
        "copy: {latency: 0 s, bandwidth: 1e9 GB/s}\ncollective: {latency: 1 s, bandwidth: 1 GB/s}"
    )
    text = (
        synthetic.dtensor(2)
        .replace("1x1xf32", "2147483650xf32")
        .replace("2x2xf32", "2147483650xf32")
    )
    result = ruleengine.optimize(text, target=target, parameters={"bucket": "100 GiB"})
    assert "tensor<4294968320xf32>" in result.text
    assert "dense<[2147483650, 2147483650, 1020]> : tensor<3xi64>" in result.text


def test_dtensor_buffers_are_padded_and_keep_the_first_layout():
    text = synthetic.dtensor(3).replace("unsharded,unsharded", "x,unsharded", 1)
    (line,) = (
        line for line in rewritten(text, "exact").text.split("\n") if "DTensorAllReduce" in line
    )
    assert line.endswith("-> tensor<1024xf32>")
    assert (
        '_layout = ["sharding_specs:x,unsharded, mesh:|x=2,y=2|*GPU"], device_type = "GPU"' in line
    )


@pytest.mark.parametrize(
    "change",
    [
        ('"GPU", red', '"TPU", red'),
        ("x=2,y=2", "z=4"),
        ('"Add"', '"Mean"'),
        ("device_type", 'device = "cpu:1", device_type'),
    ],
)
def test_dtensor_keys(change):
    text = synthetic.dtensor(2).replace(*change, 1)
    assert ruleengine.optimize(text).text == text


@pytest.mark.parametrize(
    ("attribute", "left"),
    [
        ("num_ops_in_group = 2", 3),
        ("num_ops_in_group = 0", 1),
        ("topological_distance = 2", 2),
        ("topological_distance = 3", 1),
    ],
)
def test_dtensor_module_attributes(attribute, left):
    kind = synthetic.tensor_type(0)
    deeper = "".join(
        f'%d{n} = "tf.Neg"({f"%d{n - 1}" if n else "%x0"}) : ({kind}) -> {kind}\n' for n in range(4)
    )
    body = synthetic.dtensor(5).replace(
        '%r0_0 = "tf.DTensorAllReduce"(%x0', deeper + '%r0_0 = "tf.DTensorAllReduce"(%d3'
    )
    text = f"module attributes {{dtensor.all_reduce_combiner.{attribute} : i64}} {{\n{body}}}"
    assert count(rewritten(text, "exact").text) == left


def test_users_wait_for_a_late_partner():
    users = [f"%u{n} = stablehlo.tanh {f'%u{n - 1}' if n else '%x'} : {F4}" for n in range(5000)]
    lines = (
        all_reduce("%x", "%a"),
        *users,
        f"%late = stablehlo.negate %b : {F4}",
        all_reduce("%y", "%late"),
    )
    result = ruleengine.optimize(module(*lines, outputs=["u4999", "y"]))
    assert count(result.text) == 1
    assert result.text.index("negate") < result.text.index("all_reduce") < result.text.index("tanh")


def test_a_very_deep_chain():
    assert count(ruleengine.optimize(synthetic.deep_chain(50_000)).text) == 1


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (', mhlo.frontend_attributes = {_scheduling_group_id = "0"}', "scheduling group"),
        (', mhlo.sharding = "{maximal device=0}"', "carries mhlo.sharding"),
    ],
)
def test_annotated_collectives_are_left_alone(extra, reason):
    text = module(all_reduce("%x", "%a", extra=extra), all_reduce("%y", "%b"), outputs="xy")
    result = ruleengine.optimize(text)
    assert result.text == text
    assert reason in result.report.left_alone[0].reason


def test_dynamic_shapes_are_left_alone():
    text = TWO_SUMS.replace("4xf32", "?xf32")
    result = ruleengine.optimize(text)
    assert result.text == text
    assert [
        (entry.position.line, "dynamic" in entry.reason) for entry in result.report.left_alone
    ] == [(3, True), (4, True)]


def test_channel_numbers_are_no_part_of_the_key_and_names_survive():
    lines = [
        all_reduce(
            f"%{name}",
            f"%{x}",
            extra=f", channel_handle = #stablehlo.channel_handle<handle = {n}, type = 1>",
        )
        + f' loc("{name}_grad")'
        for name, x, n in (("x", "a", 7), ("y", "b", 3))
    ]
    result = rewritten(module(*lines, outputs="xy"), "exact")
    assert re.findall(r"handle = (\d+)", result.text) == ["8"]
    fused = re.search(r"fused\[(#loc\d*), (#loc\d*)\]", result.text)
    assert [re.search(rf'{alias} = loc\("(\w+)"', result.text)[1] for alias in fused.groups()] == [
        "x_grad",
        "y_grad",
    ]


def test_early_gathers_of_all_keys_stay_within_one_bucket():
    sketch = Sketch("stablehlo", Grid(1, 4))
    gathers = [
        sketch.build("all_gather", sketch.argument(tensor((2,), element)), all_gather_dim=0)
        for element in ["f32", "i32", "ui32"] * 2
    ]
    text = finish(sketch, gathers)
    # Each pair fits 64 bytes, and brings 32 forward. A third pair would bring too much.
    assert rewritten(text, "exact", parameters={"bucket": 64}).report.after.launches == 4
    assert rewritten(text, "exact", parameters={"bucket": 96}).report.after.launches == 3
