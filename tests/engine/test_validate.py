"""The validator against the StableHLO specification's definitions, written out again here."""

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ruleengine
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import tensor
from ruleengine.testing import replica_groups
from ruleengine.testing.generation.malformed import one_collective
from tests.programs import EXAMPLE, F4, TWO_SUMS, all_reduce, count, dense, module, rewritten

KINDS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_broadcast"]


@st.composite
def collectives(draw):
    kind, grid = (
        draw(st.sampled_from(KINDS)),
        Grid(draw(st.integers(1, 3)), draw(st.integers(1, 3))),
    )
    channel, global_ids = draw(st.booleans()), kind in KINDS[:3] and draw(st.booleans())
    across = channel and kind not in KINDS[:3]
    ids = grid.size if global_ids else grid.partitions if across else grid.replicas
    rows = draw(
        replica_groups(
            ids + draw(st.sampled_from([0, 0, 0, 0, 1, -(ids > 1)])),
            ragged=draw(st.integers(0, 3)) == 3,
        )
    )
    if draw(st.integers(0, 3)) == 3:
        draw(st.sampled_from(rows))[0] = draw(st.integers(-2, ids))
    size = len(rows[0]) * (grid.partitions if channel and not global_ids and not across else 1)
    factor = draw(st.sampled_from([size, size, size, 1, 2, 3]))
    named = [i for row in rows for i in row if i != -1]
    valid = (
        (channel or not global_ids)
        and len(set(named)) == len(named) > 0
        and set(named) <= set(range(ids))
        and (len(named) == ids or kind == "collective_broadcast")
        and (kind == "all_reduce" or all(-1 not in row for row in rows))
        and (factor == size or kind in ("all_reduce", "collective_broadcast"))
    )
    small, large = tensor((2,), "f32"), tensor((2 * factor,), "f32")
    facts = {
        "over": rows,
        "has_channel": channel,
        "use_global_device_ids": global_ids,
        "split_count": factor,
    }
    facts |= {
        "operand": small if kind == "all_gather" else large,
        "root": small if kind == "reduce_scatter" else large,
    }
    return one_collective("stablehlo", kind, grid, facts), valid


@given(collectives())
def test_tables_against_the_specification(case):
    text, valid = case
    assert (ruleengine.validate(text) == []) == valid, text


@given(st.lists(st.lists(st.integers(-1, 4), min_size=2, max_size=2), min_size=1, max_size=4))
def test_pairs_against_the_specification(pairs):
    sources, targets = zip(*pairs)
    valid = len(set(sources)) == len(set(targets)) == len(pairs) and set(sources + targets) <= set(
        range(4)
    )
    text = one_collective(
        "stablehlo",
        "collective_permute",
        Grid(1, 4),
        {"over": pairs, "operand": tensor((2,), "f32")},
    )
    assert (ruleengine.validate(text) == []) == valid


@st.composite
def meshes(draw):
    sizes = dict(zip("xyz", draw(st.lists(st.sampled_from([1, 2, 3, 4]), min_size=1, max_size=3))))
    whole = [(name, 1, size) for name, size in sizes.items()]
    halves = [(name, pre, 2) for name, size in sizes.items() if size == 4 for pre in (1, 2)]
    axes = draw(st.lists(st.sampled_from([*whole, *halves, *whole, ("w", 1, 2)]), max_size=3))
    return sizes, draw(st.permutations(range(math.prod(sizes.values())))), axes


def spelled_as_axes(sizes, axes):
    def reference(name, pre, size):
        part = "" if sizes.get(name, size) == size else f", sub_axis_info = ({pre}){size}"
        return f'#stablehlo.axis_ref<name = "{name}"{part}>'

    return (
        "#stablehlo.replica_group_mesh_axes<mesh = @mesh, "
        f"axes = [{', '.join(reference(*a) for a in axes)}]>"
    )


def groups_by_definition(sizes, devices, axes):
    """Devices that agree in all but the listed parts, ordered by those parts."""
    groups = {}
    for device, place in zip(devices, itertools.product(*map(range, sizes.values()))):
        rest, inner = dict(zip(sizes, place)), []
        for name, pre, size in axes:
            stride = sizes[name] // (pre * size)
            inner.append(rest[name] // stride % size)
            rest[name] -= inner[-1] * stride
        groups.setdefault(tuple(rest.values()), []).append((inner, device))
    return [[device for _, device in sorted(members)] for members in groups.values()]


@given(meshes())
def test_meshes_against_the_specification(case):
    sizes, devices, axes = case
    overlap = any(
        a == b or (a[0] == b[0] and a[1] < b[1] * b[2] and b[1] < a[1] * a[2])
        for a, b in itertools.combinations(axes, 2)
    )
    valid = not overlap and all(name in sizes for name, _, _ in axes)
    rows = groups_by_definition(sizes, devices, axes) if valid else [devices]
    result = f"tensor<{4 * len(rows[0])}xf32>"
    lines = [
        f'%{name} = "stablehlo.all_gather"(%{x}) {{all_gather_dim = 0 : i64, '
        f"replica_groups = {groups}}} : ({F4}) -> {result}"
        for name, x, groups in (
            ("x", "a", spelled_as_axes(sizes, axes)),
            ("y", "b", dense(rows[::-1])),
        )
    ]
    order = "" if devices == sorted(devices) else f", device_ids={devices}"
    mesh = (
        "sdy.mesh @mesh = "
        f"<[{', '.join(f'{chr(34)}{n}{chr(34)}={s}' for n, s in sizes.items())}]{order}>"
    )
    text = module(*lines, outputs={"x": result, "y": result}, replicas=len(devices), functions=mesh)
    assert (ruleengine.validate(text) == []) == valid
    if (
        valid and len(rows[0]) > 1
    ):  # The order of members matters to a gather, so only equal groups merge.
        assert rewritten(text, "exact").report.after.launches == 1


@pytest.mark.parametrize(
    "other",
    [
        dense([[3, 1, 2, 0]]),
        dense([[-1, 0, 1, 2, 3], [-1, -1, -1, -1, -1]]),
        "dense<> : tensor<0x0xi64>",
        "#stablehlo.replica_group_mesh_axes<mesh = #stablehlo.mesh<axes = "
        '[#stablehlo.mesh_axis<name = "x", size = 4>]>, '
        'axes = [#stablehlo.axis_ref<name = "x", sub_axis_info = (2)2>, '
        '#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>]>',
    ],
)
def test_spellings_of_everyone_combine(other):
    text = module(all_reduce("%x", "%a", other), all_reduce("%y", "%b"), outputs="xy")
    assert count(rewritten(text, "exact").text) == 1


def test_every_finding_comes_in_one_run():
    lines = [
        all_reduce("%x", "%a", dense([[0, 1], [1, 3]])),
        all_reduce("%y", "%b", dense([[0, 1, 2, 3, -2]])),
        all_reduce("%z", "%c").replace(f"-> {F4}", "-> tensor<5xf32>"),
    ]
    findings = ruleengine.validate(module(*lines, outputs="xy"), name="p.mlir")
    assert [(f.line, f.column, f.rule) for f in findings] == [
        (3, 6, "ids-appear-once"),
        (3, 6, "groups-cover-everyone"),
        (4, 6, "ids-are-not-negative"),
        (5, 6, "mlir-verifier"),
    ]
    assert findings[2].source_line == lines[1]
    assert str(findings[2]) == "p.mlir:4:6: replica id -2 is negative [ids-are-not-negative]"
    with pytest.raises(ruleengine.InvalidProgramError) as raised:
        ruleengine.optimize(module(*lines, outputs="xy"), name="p.mlir")
    assert raised.value.diagnostics == findings


def test_split_files_keep_their_line_numbers():
    wrong = module(all_reduce("%x", "%a", dense([[0, 1]])), outputs="x")
    text = f"{TWO_SUMS}// -----\n{wrong}// -----\n{wrong}"
    expected = [n for n, line in enumerate(text.split("\n"), 1) if "[[0, 1]]" in line]
    assert [finding.line for finding in ruleengine.validate(text)] == expected


def test_a_grid_given_by_option():
    assert ruleengine.validate(TWO_SUMS) == []
    assert {finding.rule for finding in ruleengine.validate(TWO_SUMS, grid="8x1")} == {
        "groups-cover-everyone"
    }
    with pytest.raises(ruleengine.InputError, match="4 devices, but the slices hold 16"):
        ruleengine.validate(TWO_SUMS, slices="2x8")


def test_an_all_to_all_without_groups_never_reaches_the_verifier():
    text = one_collective("stablehlo", "all_to_all", Grid(4), {"over": [], "has_channel": False})
    assert (
        ruleengine.validate(text, skip=["groups-name-someone", "split-count-is-group-size"])[0].rule
        == "mlir-verifier"
    )


def test_a_house_rule_sees_into_called_functions(rule_file):
    rules = rule_file(
        """
rules:
  - name: no-slow-links-in-loops
    match: all_reduce(x, over=g)
    where: root.in_loop
    require: not g.crosses_slices
    message: "{x.type} crosses slices over {g} on every trip"
"""
    )
    (finding,) = ruleengine.validate(EXAMPLE, rules, slices="2x4")
    assert (
        finding.message
        == "tensor<f32> crosses slices over [[0, 1, 2, 3, 4, 5, 6, 7]] on every trip"
    )
    assert ruleengine.validate(EXAMPLE, rules) == []


def test_a_computed_assignment_is_reported_and_left_alone():
    text = one_collective("tf", "all_reduce", Grid(4), {"over": "argument"})
    assert [(f.rule, f.severity) for f in ruleengine.validate(text)] == [
        ("groups-are-constant", "warning")
    ]
    result = ruleengine.optimize(text)
    assert result.text == text
    assert result.report.left_alone[0].reason == "its group assignment is not a constant"
    assert len(result.report.warnings) == 1
