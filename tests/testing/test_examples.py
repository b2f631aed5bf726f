"""Examples and comparisons that cannot be run say why."""

import pytest

from ruleengine import InputError, RuleError
from ruleengine.language.loader import load
from ruleengine.testing import verify
from ruleengine.testing.examples import examples_of
from ruleengine.testing.interpreter import machine
from tests.programs import module

RULE = """
rules:
  - name: twice
    match: negate(negate(a))
    rewrite: a
    examples:
      - {{{}, fires: true}}
"""


def check(rule_file, example):
    rules = load(rule_file(RULE.format(example)))
    return examples_of(rules.rules[0])[0].check(rules)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ('given: {a: "f32[100000, 100000]"}', "too large to run"),
        ('given: {a: "f33[4]"}', "no element type 'f33'"),
        ('given: {b: "f32[4]"}', "no variable 'b'"),
        ('given: {a: "f32[4]"}, grid: 9999x9999', "not supported"),
        ('given: {a: "f32[4]"}, program: "[-a for k in range(9)]"', "cannot evaluate"),
        ('given: {a: "f32[4]"}, program: "[abs(a) for k in range(99999)]"', "builds more than"),
    ],
)
def test_an_example_that_cannot_run_is_located(rule_file, example, cause):
    with pytest.raises(RuleError, match=rf"mine\.yaml:7:\d+: .*{cause}"):
        check(rule_file, example)


def test_an_endless_example_is_not_blamed_on_the_rule(rule_file):
    program = "loop(1000000000, [a], lambda i, t: [negate(negate(t))])"
    problem = check(rule_file, f'given: {{a: "f32[]"}}, program: "{program}"')
    assert f"cannot be compared: the program runs more than {machine.MAX_STEPS} ops" in problem


def test_a_program_that_makes_a_vast_tensor_is_not_run():
    vast = "tensor<4000000000000xf32>"
    text = module(f"%k = stablehlo.constant dense<1.0> : {vast}", outputs={"k": vast})
    with pytest.raises(InputError, match="too large to run"):
        verify(text, text)


@pytest.mark.parametrize(
    "op",
    [
        '"tf.AddV2"(%a) : (tensor<4xf32>) -> tensor<4xf32>',
        '"tf.ReadVariableOp"(%a) : (tensor<4xf32>) -> tensor<4xf32>',
        '"tf.MatMul"(%a, %a) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>',
    ],
)
def test_an_ill_formed_tensorflow_op_is_located(op):
    text = "func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {{\n  %x = {}\n  return %x : {}\n}}"
    wrong = text.format(op, "tensor<4xf32>")
    right = text.format('"tf.Neg"(%a) : (tensor<4xf32>) -> tensor<4xf32>', "tensor<4xf32>")
    with pytest.raises(InputError, match=r"cannot compare .*: a:2:8: tf\.\w+ does not fit"):
        verify(wrong, right, names=("a", "b"))
    assert "second program fails: b:2:8" in str(verify(right, wrong, names=("a", "b")))
