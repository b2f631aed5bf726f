import pytest

import ruleengine
from tests import shapes
from tests.programs import count, rewritten
from tests.shapes import KIND
from tests.synthetic import all_reduce, stablehlo


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_each_shape_keeps_its_meaning_in_fewer_launches(shape):
    assert rewritten(shape(12)).report.after.launches <= 2


def test_a_narrow_float_in_another_slot_does_not_keep_a_sum_in_its_loop():
    narrow = "tensor<8xbf16>"
    body = [*shapes.accumulate(0, "%x0"), f"%t = stablehlo.negate %c1 : {narrow}"]
    lines = shapes.loop("%w", ["%x0", "%x1"], body, ["%s0", "%t"], f"{KIND}, {narrow}")
    text = stablehlo([KIND, narrow], lines, [("%w#1", KIND), ("%w#2", narrow)])
    assert rewritten(text).report.after.launches == 1
    assert not ruleengine.optimize(text.replace("f32", "bf16")).report.fired


def test_rows_are_not_stacked_under_a_reducer_that_may_change_zeros():
    text = shapes.many_stacks(2)
    assert "expose-stacks" in rewritten(text).report.fired
    custom = text.replace("stablehlo.add %a", "stablehlo.power %a")
    assert "expose-stacks" not in rewritten(custom).report.fired


def test_a_slot_that_is_read_stays_while_its_neighbours_leave():
    body = [line for slot in range(3) for line in shapes.accumulate(slot, f"%x{slot}")]
    body.append(f"%t = stablehlo.maximum %c1, %c3 : {KIND}")
    lines = shapes.loop("%w", ["%x0"] * 4, body, ["%s0", "%s1", "%s2", "%t"])
    text = stablehlo([KIND] * 3, lines, [(f"%w#{n}", KIND) for n in range(1, 5)])
    assert rewritten(text).report.after.launches == 4 + 1


def test_an_inlined_function_goes_though_another_name_starts_with_its_own():
    text = shapes.many_functions(11).replace(
        "%k0 =", "stablehlo.custom_call @hook() {called_computations = [@f10]} : () -> ()\n%k0 ="
    )
    result = ruleengine.optimize(text).text
    assert "private @f10(" in result
    assert result.count("func.func private") == 1


def test_an_effect_deep_in_a_callee_keeps_its_calls_in_order():
    def program(effect):
        functions = f"""
            func.func private @inner() {{
              stablehlo.custom_call @log() {{has_side_effect = {effect}}} : () -> ()
              return
            }}
            func.func @outer(%p: {KIND}) -> {KIND} {{
              call @inner() : () -> ()
              return %p : {KIND}
            }}"""
        lines = [
            all_reduce("%r0", "%x0", KIND),
            f"%k0 = call @outer(%r0) : ({KIND}) -> {KIND}",
            f"%k1 = call @outer(%x1) : ({KIND}) -> {KIND}",
            all_reduce("%r1", "%k1", KIND),
        ]
        return stablehlo([KIND] * 2, lines, [("%k0", KIND), ("%r1", KIND)], prelude=functions)

    assert [count(ruleengine.optimize(program(e)).text) for e in ("false", "true")] == [1, 2]
