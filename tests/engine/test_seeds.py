"""Like ops are tested once for all. Ops that a rule can tell apart are not alike."""

import pytest

from ruleengine.engine.options import Options
from ruleengine.engine.validate import checked
from ruleengine.ir.program import Source
from ruleengine.language.loader import load
from tests.programs import F4, module, rewritten

I4, I8, COUNTER = "tensor<4xi32>", "tensor<8xi32>", "tensor<i32>"


def scaled(name, operand, number, kind):
    """Times a broadcast constant."""
    return (
        f"%{name}0 = stablehlo.constant dense<{number}> : {COUNTER}",
        f"%{name}1 = stablehlo.broadcast_in_dim %{name}0, dims = [] : ({COUNTER}) -> {kind}",
        f"%{name} = stablehlo.multiply %{operand}, %{name}1 : {kind}",
    )


SCALED = module(
    *scaled("x", "a", 3, I4),
    *scaled("y", "a", 1, I4),
    *scaled("z", "b", 1, I8),
    arguments={"a": I4, "b": I8},
    outputs={"x": I4, "y": I4, "z": I8},
)


def rules(match, where="true", rewrite="x"):
    return f"rules: [{{name: mine, match: '{match}', where: '{where}', rewrite: '{rewrite}'}}]"


@pytest.mark.parametrize(
    ("match", "where", "fired"),
    [
        ("multiply(x, 1)", "true", 2),
        ("multiply(x, k)", "k.value == 1", 2),
        ("multiply(x, 1)", "x.size == 8", 1),
    ],
)
def test_constants_and_types_tell_ops_apart(rule_file, match, where, fired):
    result = rewritten(SCALED, "exact", rules=rule_file(rules(match, where)))
    assert result.report.fired == {"mine": fired}


@pytest.mark.parametrize(
    ("match", "where"),
    [
        ("multiply(x, 7)", "true"),
        ("multiply(x, k)", "k.value == 7"),
        ("multiply(x, _)", "x.size == 7"),
        ("multiply(x, broadcast_in_dim(7))", "true"),
    ],
)
def test_a_rule_that_cannot_apply_loads_nothing(rule_file, match, where):
    search = checked(Source("", SCALED), load(rule_file(rules(match, where))), Options())[0]
    assert search.exhausted


def test_an_operand_from_outside_a_loop_is_not_like_one_from_inside(rule_file):
    text = module(
        f"%zero = stablehlo.constant dense<0> : {COUNTER}",
        f"%one = stablehlo.constant dense<1> : {COUNTER}",
        f"%r:2 = stablehlo.while(%i = %zero, %t = %a) : {COUNTER}, {F4} cond {{",
        f"%go = stablehlo.compare LT, %i, %one : ({COUNTER}, {COUNTER}) -> tensor<i1>",
        "stablehlo.return %go : tensor<i1> } do {",
        *(f"%n{x} = stablehlo.negate %{x} : {F4}" for x in "bt"),
        *(f"%m{x} = stablehlo.negate %n{x} : {F4}" for x in "bt"),
        f"%s = stablehlo.add %mb, %mt : {F4}",
        f"%j = stablehlo.add %i, %one : {COUNTER}",
        f"stablehlo.return %j, %s : {COUNTER}, {F4} }}",
        outputs=["r#1"],
    )
    path = rule_file(rules("negate(negate(x))", "x.in_loop"))
    assert rewritten(text, "exact", rules=path).report.fired == {"mine": 1}
