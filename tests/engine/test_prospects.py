"""Swaps are left out only where they lead to nothing."""

import pytest
from hypothesis import given

import ruleengine
from ruleengine import Budget
from ruleengine.engine.prospects import Prospects
from ruleengine.testing import programs
from tests.programs import F4, all_reduce, count, dense, module, rewritten

HALF = f"%half = stablehlo.constant dense<0.5> : {F4}"
SCALED = (HALF, all_reduce("%r", "%a"), f"%m = stablehlo.multiply %r, %half : {F4}")


def stop_within_one_term(text):
    return ruleengine.optimize(text, budget=Budget(nodes=1)).report.stop


def test_an_update_that_meets_no_other_collective_adds_no_terms():
    again = f"%n = stablehlo.multiply %m, %half : {F4}"
    update = f"%w = stablehlo.subtract %b, %n : {F4}"
    assert stop_within_one_term(module(*SCALED, again, update, outputs="w")) == "saturated"
    meeting = module(
        *SCALED, again, all_reduce("%s", "%b"), update.replace("%b", "%s"), outputs="w"
    )
    assert stop_within_one_term(meeting) == "node budget"
    assert "subtract-before-reducing" in rewritten(meeting).report.fired


def test_a_swap_leads_on_to_a_users_rule(rule_file):
    mine = rule_file("""
rules:
  - name: fold-the-sign
    match: negate(all_reduce(multiply(x, 0.5), by=add, over=g))
    rewrite: all_reduce(multiply(x, -0.5), by=add, over=g)
    numerics: reorder
  - name: drop-an-idle-floor
    match: maximum(total := all_reduce(x), -inf)
    rewrite: total
""")
    floor = f"%low = stablehlo.constant dense<0xFF800000> : {F4}"
    for last, name in (
        ("stablehlo.negate %m", "fold-the-sign"),
        ("stablehlo.maximum %m, %low", "drop-an-idle-floor"),
    ):
        text = module(floor, *SCALED, f"%w = {last} : {F4}", outputs="w")
        fired = rewritten(text, rules=["collectives", mine]).report.fired
        assert {"scale-before-reducing", name} <= set(fired)


def test_a_swap_that_shrinks_the_work_is_taken(rule_file):
    mine = rule_file("""
rules:
  - name: negate-before-gathering
    match: negate(all_gather(x, **how))
    rewrite: all_gather(negate(x), **how)
""")
    whole = "tensor<16xf32>"
    text = module(
        f'%g = "stablehlo.all_gather"(%a) {{all_gather_dim = 0 : i64, '
        f"replica_groups = {dense([[0, 1, 2, 3]])}}} : ({F4}) -> {whole}",
        f"%w = stablehlo.negate %g : {whole}",
        outputs={"w": whole},
    )
    assert rewritten(text, "exact", rules=mine).report.fired == {"negate-before-gathering": 1}


@given(programs())
def test_leaving_swaps_out_costs_no_communication(text):
    pruned = ruleengine.optimize(text, numerics="reorder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Prospects, "lead_nowhere", lambda self, swapped: False)
        thorough = ruleengine.optimize(text, numerics="reorder")
    assert pruned.report.after == thorough.report.after
    assert count(pruned.text) == count(thorough.text)
