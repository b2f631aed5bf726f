"""Steps of other kinds than those in workloads.py: plain jit, libraries, and no network at all.

Every builder returns ``(jitted_step, args)``. ``by_hand`` selects a hand-optimised twin.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec as P

from tests import workloads as w


def jit_fsdp(layers=16, width=32, rows=64):
    """ZeRO-3 as most people write it: sharded arrays, plain jit, and no collective in sight."""
    mesh = w.make_mesh(dp=-1)

    def step(params, x):
        loss, grads = jax.value_and_grad(w.mlp_loss)(params, x)
        return w.sgd(params, grads), loss

    args = w.place(mesh, (P("dp"), P("dp")), (w.mlp_init(layers, width), w.batch(rows, width)))
    return jax.jit(step, out_shardings=(args[1].sharding, None)), args


def jit_grad_accum(layers=8, width=32, rows=4, micro=8):
    def step(params, x):
        def body(total, x):
            return w.tmap(jnp.add, total, jax.grad(w.mlp_loss)(params, x)), None

        return w.sgd(params, lax.scan(body, w.tmap(jnp.zeros_like, params), x)[0])

    x = w.batch(micro * rows, width).reshape(micro, -1, width)
    args = w.place(w.make_mesh(dp=-1), (P(), P(None, "dp")), (w.mlp_init(layers, width), x))
    return jax.jit(step), args


def jit_scanned(layers=16, width=32, rows=8, spec=None):
    """A scan over stacked layers. With `spec` their weights are sharded, as in FSDP."""

    def loss_fn(params, x):
        h, _ = lax.scan(lambda h, layer: (jnp.tanh(h @ layer["w"] + layer["b"]), None), x, params)
        return jnp.mean((h - x) ** 2)

    def step(params, x):
        loss, grads = jax.value_and_grad(loss_fn)(params, x)
        return w.sgd(params, grads), loss

    params = w.tmap(lambda *each: np.stack(each), *w.mlp_init(layers, width))
    specs = spec or P(), P("dp")
    return jax.jit(step), w.place(w.make_mesh(dp=-1), specs, (params, w.batch(rows, width)))


def flax_optax(layers=8, width=32, rows=4):
    """A residual network with layer norms and dropout, trained by AdamW under plain jit."""
    import flax.linen as nn
    import optax

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            for _ in range(layers):
                h = nn.gelu(nn.Dense(width)(nn.LayerNorm()(x)))
                x = x + nn.Dropout(0.1, deterministic=False)(h)
            return nn.Dense(10)(x)

    model, optimizer = Network(), optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3))

    def step(params, state, x, labels, seed):
        def loss_fn(params):
            logits = model.apply(params, x, rngs={"dropout": jax.random.key(seed)})
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        loss, grads = jax.value_and_grad(loss_fn)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    x = w.batch(rows, width)
    params = model.init(jax.random.key(0), x[:1])
    args = params, optimizer.init(params), x, np.arange(len(x), dtype=np.int32) % 10, np.uint32(1)
    return jax.jit(step), w.place(w.make_mesh(dp=-1), (P(), P(), P("dp"), P("dp"), P()), args)


def mixture_model(components=8, width=8, rows=32, by_hand=False):
    """One EM step of a Gaussian mixture: three sufficient statistics for each component."""

    def step(means, x):
        weights = jax.nn.softmax(-jnp.stack([((x - m) ** 2).sum(1) for m in means]), axis=0)
        local = [(r.sum(), r @ x, (x.T * r) @ x) for r in weights]
        totals = (w.flat_psum if by_hand else lax.psum)(local, "dp")
        return [(first / n, second / n) for n, first, second in totals]

    args = list(w.normal(0)(components, width)), w.batch(rows, width)
    return w.spmd(step, w.make_mesh(dp=-1), (P(), P("dp")), P(), args)


def stencil(fields=8, width=32, rows=8, sweeps=4, by_hand=False):
    """Diffusion of several fields on a ring of devices, with halo exchanges and a residual."""
    n = jax.device_count()

    def shift(edges, by):
        ring = [(i, (i + by) % n) for i in range(n)]
        if by_hand:
            return list(lax.ppermute(jnp.stack(edges), "x", ring))
        return [lax.ppermute(edge, "x", ring) for edge in edges]

    def sweep(us, _):
        above, below = shift([u[-1:] for u in us], 1), shift([u[:1] for u in us], -1)
        padded = [jnp.concatenate(parts) for parts in zip(above, us, below)]
        return [(p[:-2] + 2 * p[1:-1] + p[2:]) / 4 for p in padded], None

    def step(us):
        new = lax.scan(sweep, us, length=sweeps)[0]
        changes = [jnp.abs(a - b).max() for a, b in zip(new, us)]
        if by_hand:
            return new, lax.pmax(jnp.stack(changes).max(), "x")
        return new, jnp.stack([lax.pmax(change, "x") for change in changes]).max()

    args = (list(w.normal(0)(fields, rows * n, width)),)
    return w.spmd(step, w.make_mesh(x=-1), (P("x"),), (P("x"), P()), args)


def monte_carlo(width=16, batches=16, by_hand=False):
    """Prices of options, with their variances, accumulated over batches of random paths."""

    def step(strikes, seed):
        key = jax.random.fold_in(jax.random.key(seed), lax.axis_index("mc"))

        def batch(i, moments):
            prices = jnp.exp(0.2 * jax.random.normal(jax.random.fold_in(key, i), (8, 1)))
            payoff = jnp.maximum(prices - strikes, 0)
            local = [payoff.mean(0), (payoff**2).mean(0)]
            return w.tmap(jnp.add, moments, local if by_hand else lax.pmean(local, "mc"))

        moments = lax.fori_loop(0, batches, batch, [jnp.zeros_like(strikes)] * 2)
        return [m / lax.axis_size("mc") for m in w.flat_psum(moments, "mc")] if by_hand else moments

    args = np.linspace(0.5, 1.5, width, dtype=np.float32), np.uint32(0)
    return w.spmd(step, w.make_mesh(mc=-1), (P(), P()), P(), args)
