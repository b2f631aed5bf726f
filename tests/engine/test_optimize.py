import functools
import gc
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from jaxlib.mlir import ir

import ruleengine
from ruleengine import Budget
from ruleengine.ir.context import new_context
from ruleengine.language.loader import LIBRARY
from tests import synthetic
from tests.programs import EXAMPLE, F4, ROOT, TWO_SUMS, all_reduce, count, dense, module, rewritten

ASSOCIATIVE = """
rules:
  - {name: associate, match: "add(add(a, b), c)", rewrite: "add(a, add(b, c))", numerics: reorder}
  - {name: commute, match: "add(a, b)", rewrite: "add(b, a)"}
"""
ADDED = module(
    all_reduce("%x", "%a"), all_reduce("%y", "%b"), f"%z = stablehlo.add %x, %y : {F4}", outputs="z"
)


def test_the_bundled_step():
    result = rewritten(EXAMPLE.read_text())
    assert (result.report.before.launches, result.report.after.launches) == (58, 3)
    assert result.report.after.seconds < result.report.before.seconds / 5
    assert str(result.module) == result.text
    again = ruleengine.optimize(result.text).report
    assert (again.before.launches, again.before.bytes) == (3, result.report.after.bytes)


def test_a_program_without_collectives_comes_out_as_it_went_in():
    text = "// mine\n" + module(f"%odd   =  stablehlo.add %a,%a:{F4} // twice", outputs=["odd"])
    assert ruleengine.optimize(text).text == text


def test_what_no_rule_touches_survives():
    lines = [
        f'%u = "vendor.thing"(%c) {{why = #vendor.attr<"é">, n = -0.0 : f32}} : ({F4}) -> {F4}',
        f"%dead = stablehlo.negate %c : {F4}",
        f"%twin = stablehlo.negate %c : {F4}",
        f"%inf = stablehlo.constant dense<0xFF800000> : {F4}",
    ]
    text = ruleengine.optimize(
        module(
            all_reduce("%x", "%a"), *lines, all_reduce("%y", "%b"), outputs=["x", "y", "u", "inf"]
        )
    ).text
    assert count(text) == 1
    assert '{n = -0.000000e+00 : f32, why = #vendor.attr<"é">}' in text
    assert (text.count("stablehlo.negate"), text.count("0xFF800000")) == (2, 1)


def test_a_module_is_never_mutated():
    given = ir.Module.parse(TWO_SUMS, new_context())
    before = str(given)
    result = ruleengine.optimize(given)
    assert str(given) == before
    assert (count(str(result.module)), result.module.context) == (1, given.context)


def test_a_users_rule_changes_the_output(rule_file):
    rules = rule_file("rules:\n  - name: twice\n    match: negate(negate(x))\n    rewrite: x\n")
    text = module(
        f"%x = stablehlo.negate %a : {F4}", f"%y = stablehlo.negate %x : {F4}", outputs="y"
    )
    assert ruleengine.optimize(text).text == text
    assert "negate" not in rewritten(text, "exact", rules=["collectives", rules]).text


def test_deleting_a_rules_yaml_removes_its_effect(tmp_path):
    copy = shutil.copytree(LIBRARY / "collectives", tmp_path / "copy")
    assert count(ruleengine.optimize(TWO_SUMS, copy).text) == 1
    (copy / "combine.yaml").unlink()
    assert ruleengine.optimize(TWO_SUMS, copy).text == TWO_SUMS


def test_python_predicates_builders_and_matchers(rule_file):
    rules = rule_file(
        """
python: mine.py
rules:
  - {name: square, match: "power(x, two)", where: is_two(two), rewrite: squared(x)}
  - {name: absolute, matcher: already_positive, binds: [x], rewrite: x}
""",
        python="""
def is_two(term):
    return term.value == 2

def squared(build, x):
    return build("multiply", x, x)

def already_positive(graph):
    for term in graph.terms("abs"):
        forms = term.operands[0].forms
        if any(form.kind == "multiply" and len(set(form.operands)) == 1 for form in forms):
            yield {"root": term, "x": term.operands[0]}
""",
    )
    lines = (
        f"%t = stablehlo.constant dense<2.0> : {F4}",
        f"%p = stablehlo.power %a, %t : {F4}",
        f"%q = stablehlo.abs %p : {F4}",
    )
    result = rewritten(module(*lines, outputs="q"), rules=rules)
    assert re.findall(r"stablehlo\.(\w+)", result.text) == ["multiply"]


def test_patterns_reach_any_op_and_attribute(rule_file):
    rules = rule_file(
        """
rules:
  - name: round-once
    match: reduce_precision(reduce_precision(x, exponent_bits=e, mantissa_bits=m),
                            exponent_bits=e, mantissa_bits=n)
    where: n >= m
    rewrite: reduce_precision(x, exponent_bits=e, mantissa_bits=m)
  - name: flip
    match: not(compare(a, b, comparison_direction=EQ))
    rewrite: compare(a, b, comparison_direction=NE)
"""
    )
    lines = [
        f"%p = stablehlo.reduce_precision %a, format = e5m2 : {F4}",
        f"%q = stablehlo.reduce_precision %p, format = e5m7 : {F4}",
        f"%r = stablehlo.compare EQ, %q, %b : ({F4}, {F4}) -> tensor<4xi1>",
        "%s = stablehlo.not %r : tensor<4xi1>",
    ]
    text = ruleengine.optimize(module(*lines, outputs={"s": "tensor<4xi1>"}), rules).text
    assert re.findall(r"format = (\w+)|compare +(\w+)|\.not", text) == [("e5m2", ""), ("", "NE")]


@pytest.mark.parametrize(
    ("element", "numerics", "fires"),
    [
        ("f32", None, True),
        ("i8", None, True),
        ("bf16", None, False),
        ("bf16", "reorder", True),
        ("f32", "exact", False),
        ("f16", "approximate", True),
    ],
)
def test_numerics(element, numerics, fires):
    report = ruleengine.optimize(ADDED.replace("f32", element), numerics=numerics).report
    assert ("add-before-reducing" in report.fired) == fires


def test_a_sum_of_thirty_stops_at_its_budget(rule_file):
    result = rewritten(
        synthetic.long_sum(30),
        rules=["collectives", rule_file(ASSOCIATIVE)],
        budget=Budget(nodes=3000),
    )
    assert result.report.stop == "node budget"
    assert "stopped at its node budget" in str(result.report)
    assert count(result.text) == 1


@pytest.mark.parametrize(
    ("budget", "stop"),
    [
        (Budget(iterations=0), "iteration budget"),
        (Budget(seconds=0), "time budget"),
        (Budget(nodes=0), "node budget"),
    ],
)
def test_budgets_stop_saturation_but_not_combining(budget, stop):
    report = rewritten(ADDED, "exact", budget=budget).report
    assert (report.stop, list(report.fired)) == (stop, ["combine-all-reduces"])


def test_a_wide_pattern_over_growing_classes_stops_before_its_matches_explode(rule_file):
    wide = functools.reduce("add({}, a{})".format, range(1, 12), "a0")
    rules = f"""
rules:
  - {{name: regroup, match: "add(add(a, b), c)", rewrite: "add(a, add(b, c))"}}
  - {{name: wide, match: "{wide}", where: a0.size == 99, rewrite: a0}}
"""
    sums = [f"%v{n + 1} = stablehlo.add %v{n}, %{'abc'[n % 3]} : {F4}" for n in range(30)]
    text = module(f"%v0 = stablehlo.negate %a : {F4}", *sums, outputs=["v30"])
    assert ruleengine.optimize(text, rule_file(rules)).report.stop == "node budget"


def test_a_long_sum_with_terms_between():
    assert rewritten(synthetic.long_sum(200)).report.fired == {"reduce-a-chain-once": 1}


def test_folding_merges_frontend_attributes():
    def annotated(**values):
        return (
            ", mhlo.frontend_attributes = {"
            + ", ".join(f'{k} = "{v}"' for k, v in values.items())
            + "}"
        )

    def folded(first, second):
        lines = (
            all_reduce("%x", "%a", dense([[0, 1], [2, 3]]), extra=first),
            all_reduce("%y", "%x", dense([[0, 2], [1, 3]]), extra=second),
        )
        text = rewritten(module(*lines, outputs="y")).text
        assert count(text) == 1
        return dict(re.findall(r'([a-z_]+) = "(.*?)"', text))

    assert folded(annotated(same="s", other="a"), annotated(same="s", other="b")) == {
        "same": "s",
        "other": "b,a",
    }
    assert folded(annotated(collective_group_key="k"), "") == {"collective_group_key": "k"}
    assert folded(annotated(collective_group_key="k"), annotated(collective_group_key="l")) == {}


def called(*bodies, lines, outputs):
    functions = "\n".join(
        f"func.func private @f{n}(%p: {F4}, %q: {F4}) -> ({F4}, {F4}) {{\n"
        f"{body}\nreturn %r, %s : {F4}, {F4}\n}}"
        for n, body in enumerate(bodies)
    )
    calls = [
        f"%{name}:2 = call @{f}({operands}) : ({F4}, {F4}) -> ({F4}, {F4})"
        for name, f, operands in lines
    ]
    return module(*calls, outputs=outputs, functions=functions)


def test_a_function_is_inlined_only_when_that_gains():
    pair = all_reduce("%r", "%p") + "\n" + all_reduce("%s", "%q")
    once = rewritten(
        called(pair, lines=[("x", "f0", "%a, %b")], outputs=["x#0", "x#1"]), "exact"
    ).text
    assert (count(once), "call @f0" in once) == (1, True)
    twice = called(
        pair,
        lines=[("x", "f0", "%a, %b"), ("y", "f0", "%c, %a")],
        outputs=["x#0", "x#1", "y#0", "y#1"],
    )
    result = rewritten(twice, "exact")
    assert (result.report.after.launches, "@f0" in result.text) == (1, False)


def test_recursion_is_left_as_it_is():
    body = (
        f"%t:2 = call @f0(%p, %q) : ({F4}, {F4}) -> ({F4}, {F4})\n"
        + all_reduce("%r", "%t#0")
        + "\n"
        + all_reduce("%s", "%t#1")
    )
    text = ruleengine.optimize(called(body, lines=[("x", "f0", "%a, %b")], outputs=["x#0"])).text
    assert (count(text), text.count("call @f0")) == (1, 2)


def test_a_scatter_at_each_devices_own_index_stays_in_its_loop():
    index, counter = "tensor<1x1xi32>", "tensor<i32>"
    lines = f"""%zero = stablehlo.constant dense<0> : {counter}
%loop:2 = stablehlo.while(%i = %zero, %t = %a) : {counter}, {F4} cond {{
  %n = stablehlo.constant dense<4> : {counter}
  %go = stablehlo.compare LT, %i, %n : ({counter}, {counter}) -> tensor<i1>
  stablehlo.return %go : tensor<i1>
}} do {{
  %g = stablehlo.dynamic_slice %b, %i, sizes = [1] : ({F4}, {counter}) -> tensor<1xf32>
  %h = stablehlo.abs %g : tensor<1xf32>
  {all_reduce("%total", "%h", kind="tensor<1xf32>")}
  %next = "stablehlo.scatter"(%t, %at, %total) ({{^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %r = stablehlo.add %p, %q : tensor<f32> stablehlo.return %r : tensor<f32>}})
    {{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0],
    scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
    : ({F4}, {index}, tensor<1xf32>) -> {F4}
  %one = stablehlo.constant dense<1> : {counter}
  %j = stablehlo.add %i, %one : {counter}
  stablehlo.return %j, %next : {counter}, {F4}
}}"""
    text = module(lines, arguments={"a": F4, "b": F4, "at": index}, outputs=["loop#1"])
    result = ruleengine.optimize(text, numerics="approximate")
    assert (result.text, result.report.before.launches) == (text, 4)


def test_the_same_bytes_under_any_hash_seed():
    def run(seed):
        command = [sys.executable, "-m", "ruleengine", "optimize", EXAMPLE]
        return subprocess.run(
            command,
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=ROOT,
            capture_output=True,
            check=True,
        ).stdout

    assert {run(seed) for seed in "123"} == {ruleengine.optimize(EXAMPLE).text.encode()}


def test_threads():
    programs = [EXAMPLE, ADDED, synthetic.dtensor(20, 3), synthetic.long_sum(12)] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ruleengine.optimize, programs))
    assert [result.text for result in results] == [
        ruleengine.optimize(p).text for p in programs[:4]
    ] * 8
    assert gc.isenabled()


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_error_may_outlive_its_thread(rule_file):
    rules = "python: mine.py\nrules: [{name: faulty, matcher: finder, rewrite: root}]"
    path = rule_file(rules, "def finder(graph): return 1 / 0")
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(ruleengine.optimize, TWO_SUMS, path).exception()
    assert "ZeroDivisionError" in str(error)
    del error
    gc.collect()


def test_repeated_calls_keep_nothing():
    def held(calls):
        for _ in range(calls):
            assert ruleengine.optimize(EXAMPLE).report.to_dict()["fired"]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -held(3) + held(10) < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": None}, "a name or a path"),
        ({"budget": 5}, "ruleengine.Budget"),
        ({"parameters": {"bucket": {}}}, "a parameter is a number"),
        ({"rules": "rules:\n  - name: mine"}, "save the YAML in a file"),
        ({"numerics": "reordr"}, "did you mean 'reorder'"),
        ({"target": "cpuu"}, "did you mean 'cpu'"),
        ({"rules": "colectives"}, "did you mean 'collectives'"),
        ({"parameters": {"buckit": 1}}, "did you mean 'bucket'"),
        ({"parameters": {"bucket": "big"}}, "cannot be 'big'"),
        ({"skip": ["combine-all-reduce"]}, "did you mean 'combine-all-reduces'"),
        ({"grid": "2y4"}, "not a grid"),
        ({"grid": (1 << 20, 1 << 20)}, "not supported"),
        ({"slices": 8}, "not a topology"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(ruleengine.RuleEngineError, match=cause):
        ruleengine.optimize(TWO_SUMS, **options)


def test_an_asynchronous_collective_stays_in_its_region():
    future = f"!stablehlo.future<{F4}>"
    alone = all_reduce("%r", "%inner", dense([[0], [1], [2], [3]]))
    lines = (
        f'%f = "stablehlo.async_start"(%a) ({{^bb0(%inner: {F4}): {alone}',
        f"stablehlo.return %r : {F4}}}) : ({F4}) -> {future}",
        f'%x = "stablehlo.async_done"(%f) : ({future}) -> {F4}',
    )
    report = ruleengine.optimize(module(*lines, outputs="x")).report
    assert [op.reason for op in report.left_alone] == ["it is asynchronous"]
