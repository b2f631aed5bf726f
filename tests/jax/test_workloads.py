"""Real training steps: optimized as text and through the drop-in, and run by XLA on 8 devices."""

import os
from functools import partial

import jax
import numpy as np
import pytest
from jaxlib.mlir import ir

import ruleengine
from ruleengine.jax import internals
from tests import other_workloads as o
from tests import workloads as w

LAUNCHES = {
    "dp_mlp": 1,
    "dp_transformer_2": 1,
    "dp_transformer_12": 1,
    "dp_transformer_48": 1,
    "megatron": 9,
    "parallel_block": 5,
    "fsdp": 3,
    "fsdp_naive": 3,
    "grad_accum": 1,
    "grad_accum_implicit": 1,
    "mixed_precision": 7,
    "sharded_clip": 1,
    "sync_batchnorm": 7,
    "moe": 8,
    "pipeline": 16,
    "pmap_mlp": 2,
    "scanned_fsdp": 7,
    "auto_sharded": 0,
}
SLOW_TO_COMPILE = ("dp_transformer_12", "dp_transformer_48")
TWINS = {
    "dp_mlp": {"psum": w.flat_psum},
    "dp_transformer_2": {"psum": w.flat_psum},
    "megatron": {"by_hand": True},
    "parallel_block": {"by_hand": True},
    "fsdp": {"gather": "flat", "scatter": "flat"},
    "fsdp_naive": {"gather": "flat", "scatter": "flat"},
    "grad_accum": {"hoist": True},
}


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        assert (a.dtype, a.sharding.is_equivalent_to(b.sharding, a.ndim)) == (b.dtype, True)
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", w.WORKLOADS)
def test_as_text(name):
    step, args = w.WORKLOADS[name]()
    lowered = step.lower(*args)
    assert ruleengine.validate(lowered.as_text()) == []
    result = ruleengine.optimize(lowered.as_text())
    assert result.report.after.launches == LAUNCHES[name]
    assert bool(result.report.fired) == (name != "auto_sharded")
    if name in TWINS:
        twin, twin_args = w.WORKLOADS[name](**TWINS[name])
        assert (
            LAUNCHES[name]
            <= ruleengine.optimize(
                twin.lower(*twin_args).as_text(), rules=[]
            ).report.before.launches
        )
    if name not in SLOW_TO_COMPILE or os.environ.get("RULEENGINE_SLOW"):
        reread = ir.Module.parse(result.text, internals.module_of(lowered).context)
        assert_same(
            internals.with_module(lowered, reread).compile()(*args), step(*w.WORKLOADS[name]()[1])
        )


@pytest.mark.parametrize(
    ("builder", "launches"),
    [
        (w.auto_sharded, {"all_reduce": 1}),
        (partial(o.jit_fsdp, 3), {"all_gather": 1, "reduce_scatter": 1, "all_reduce": 1}),
        (partial(o.jit_grad_accum, 2), {"all_reduce": 1}),
        (partial(o.jit_scanned, 4), {"all_reduce": 1}),
        (
            partial(o.jit_scanned, 4, spec=jax.P(None, "dp")),
            {"all_gather": 1, "reduce_scatter": 1, "all_reduce": 1},
        ),
        (w.grad_accum, {"all_reduce": 1}),
        (w.pmap_mlp, {"all_reduce": 2}),
        (o.mixture_model, {"all_reduce": 1}),
        (o.stencil, {"collective_permute": 8, "all_reduce": 1}),
        (o.monte_carlo, {"all_reduce": 1}),
    ],
)
def test_through_the_drop_in(builder, launches):
    step, args = builder()
    text = step.lower(*args).as_text()
    fast = ruleengine.jax.optimize(step)
    for _ in range(2):
        assert_same(fast(*args), step(*args))
    assert (len(fast.reports), fast.report.after.launches_by_kind) == (1, launches)
    assert fast.report.before.launches > fast.report.after.launches
    assert step.lower(*args).as_text() == text
