from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import ruleengine
from ruleengine.ir.program import Source
from ruleengine.language.loader import load
from ruleengine.testing import assert_equivalent, programs, run, verify
from ruleengine.testing.campaign import campaign
from ruleengine.testing.counterexamples import Saved
from ruleengine.testing.equivalence import compare, compare_rounded, find_mismatch
from ruleengine.testing.fuzz import fuzz
from ruleengine.testing.interpreter.executable import Executable
from tests.programs import F4, TWO_SUMS, all_reduce, module

UNSOUND, SOUND = (load(Path(__file__).with_name(f"{name}.yaml")) for name in ("unsound", "sound"))


@pytest.mark.parametrize("rule", UNSOUND.rules, ids=lambda rule: rule.name)
def test_unsound_rules_are_refuted(rule):
    found = fuzz(rule, shrink=False).counterexample
    assert found is not None
    assert rule.name in found.fired
    assert found.fault.inputs or "differs" in found.fault.cause


@pytest.mark.parametrize(("reducer", "hinted"), [("add", True), ("maximum", False)])
def test_a_fault_of_rounding_alone_is_named(rule_file, reducer, hinted):
    text = f"""
rules:
  - name: negate-first
    match: negate(all_reduce(x, by={reducer}, over=g))
    where: x.dtype == f32
    rewrite: all_reduce(negate(x), by={reducer}, over=g)
"""
    problem = fuzz(load(rule_file(text)).rules[0]).problem
    assert "refuted" in problem
    assert ("numerics: reorder" in problem) == hinted
    assert "slices of" not in problem


def test_a_difference_on_a_late_device_and_deep_in_a_tensor_is_shown():
    expected = np.zeros((40, 100), np.float32)
    found = expected.copy()
    found[33, 50] = 2
    program = Executable(Source("", TWO_SUMS).parse())
    lines = str(compare_rounded(program, [], [expected], [found], "exact")).splitlines()
    assert lines[0] == "result 0 differs on device 33, first at [50]: 0.0 became 2.0"
    assert [line[10:].partition(":")[0] for line in lines[1:]] == [
        *("every device", "devices 0-32", "device 33", "devices 34-39")
    ]


@pytest.mark.parametrize("rule", SOUND.rules, ids=lambda rule: rule.name)
def test_sound_rules_pass(rule):
    assert fuzz(rule, wanted=50).problem == ""


def test_counterexamples_are_tiny():
    found = fuzz(UNSOUND.named("combine-without-reducer")).counterexample
    assert found.case.text.count("all_reduce") == 2
    assert sum(x.size for x in found.fault.inputs) <= 8


def test_a_rule_that_never_fires_fails(rule_file):
    text = (
        "rules:\n  - name: shy\n    match: negate(x)\n    where: x.size == 12345\n    rewrite: x\n"
    )
    assert "fired on none" in fuzz(load(rule_file(text)).rules[0], wanted=5).problem
    example = '    examples: [{given: {x: "f32[12345]"}, fires: true}]\n'
    assert "refuted" in fuzz(load(rule_file(text + example)).rules[0], wanted=5).problem


@pytest.mark.parametrize(
    "pattern",
    ["all_reduce(x, over=bf16)", "all_reduce(x, over=false)", "transpose(x, permutation=3)"],
)
def test_a_pattern_that_no_program_can_hold_is_named(rule_file, pattern):
    text = f"rules:\n  - name: odd\n    match: {pattern}\n    rewrite: x\n"
    assert "fired on none" in fuzz(load(rule_file(text)).rules[0], wanted=5).problem


def test_a_wrong_matcher_is_refuted(rule_file):
    python = (
        "def greedy(graph):\n    for term in graph.terms('all_reduce'):\n"
        "        yield {'root': term, 'x': term.operands[0]}"
    )
    rules = load(
        rule_file(
            "python: mine.py\nrules: [{name: drop, matcher: greedy, binds: x, rewrite: x}]", python
        )
    )
    assert fuzz(rules.rules[0], shrink=False).counterexample.fired[0] == "drop"


def test_a_rewrite_that_breaks_the_groups_is_refuted(rule_file):
    text = (
        'python: mine.py\nrules: [{name: half, match: "all_reduce(x, by=f, over=g)", '
        'rewrite: "all_reduce(x, by=f, over=first(g))"}]'
    )
    rules = load(rule_file(text, "def first(g):\n    return g.with_rows(g.ids[:1])"))
    assert "missing from the replica groups" in fuzz(rules.rules[0], shrink=False).problem


@pytest.mark.parametrize(
    ("rules", "count"), [("collectives", 600), ("lower-to-loops", 200), ("host-placement", 200)]
)
def test_a_campaign_finds_nothing(rules, count):
    *_, tally = campaign([rules], programs=count)
    assert tally.failure is None, str(tally.failure[0])
    assert (tally.programs, tally.skipped) == (count, 0)
    assert tally.changed > 0


def test_a_campaign_is_the_same_on_any_number_of_cores():
    assert (
        list(campaign(["collectives"], 7, 100))[-1]
        == list(campaign(["collectives"], 7, 100, jobs=2))[-1]
    )


@settings(max_examples=30)
@given(programs("stablehlo") | programs("tf", grid="4x1", dtypes=["f32"]))
def test_generated_programs_are_valid(text):
    assert ruleengine.validate(text) == []


def test_the_assertion_wants_a_change_and_the_same_meaning():
    with pytest.raises(AssertionError, match="nothing was rewritten"):
        assert_equivalent(TWO_SUMS, TWO_SUMS)
    with pytest.raises(AssertionError, match="result 0 differs"):
        assert_equivalent(TWO_SUMS, TWO_SUMS.replace("return %x, %y", "return %y, %x"))
    assert "inputs differ" in str(verify(TWO_SUMS, TWO_SUMS.replace("f32", "f16")))


def test_verify_tells_reordering_from_exactness():
    before = module(
        all_reduce("%x", "%a"),
        all_reduce("%y", "%b"),
        f"%z = stablehlo.add %x, %y : {F4}",
        outputs="z",
    )
    after = ruleengine.optimize(before).text
    assert not verify(before, after, "exact")
    assert verify(before, after).numerics == "reorder"


def test_run():
    rows = [[device] * 4 for device in range(4)]
    assert run(TWO_SUMS, rows, rows, rows)[0].tolist() == [[6] * 4] * 4


def test_the_plugin_collects_rule_files(pytester):
    rule = (
        "rules:\n  - name: cancel\n    match: subtract(x, x)\n    rewrite: 0\n"
        '    examples: [{given: {x: "i32[2]"}, fires: true}]'
    )
    pytester.makefile(".rules.yaml", mine=rule)
    pytester.makefile(".yaml", unrelated="a: 1")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*cancel?fuzz?*", "*refuted after*"])


def test_a_convert_that_cannot_round_does_not_when_floats_are_held_wide():
    kind = "tensor<64xf16>"
    start = f"func.func @main(%a: {kind}, %b: {kind}) -> {kind} {{\n"
    start += f"%p = stablehlo.multiply %a, %b : {kind}\n%q = stablehlo.add %p, %a : {kind}\n"
    converted = f"{start}%r = stablehlo.convert %q : {kind}\nreturn %r : {kind}}}"
    one, other = (
        Executable(Source("", t).parse()) for t in (converted, f"{start}return %q : {kind}}}")
    )
    assert find_mismatch(one, other, "reorder", 0, 8) is None


@pytest.mark.parametrize("name", ["format-1-rule.yaml", "format-1-campaign.yaml"])
def test_counterexamples_saved_by_a_release_replay(monkeypatch, name):
    monkeypatch.chdir(Path(__file__).with_name("saved"))
    saved = Saved.read(Path(name))
    fault = saved.replay().fault
    assert fault.cause.startswith("result 0 differs on device 0")
    assert all(map(np.array_equal, fault.inputs, saved.inputs))


@pytest.mark.parametrize(("factor", "agree"), [(0.334, True), (0.36, False)])
def test_an_approximation_is_judged_by_the_terms_that_cancel(factor, agree):
    def program(op, number):
        constant = f"%k = stablehlo.constant dense<{number}> : {F4}"
        lines = (f"%q = stablehlo.{op} %a, %k : {F4}", f"%s = stablehlo.add %q, %b : {F4}")
        text = module(constant, *lines, outputs="s", arguments="ab")
        return Executable(Source("", text).parse())

    a = np.arange(16, dtype=np.float32).reshape(4, 4) * 30
    before, after = program("divide", 3.0), program("multiply", factor)
    assert (compare(before, after, [a, -a / 3], "approximate") is None) == agree
