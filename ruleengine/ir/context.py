"""The MLIR context that programs are read into."""

from functools import cache

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext

# Not their extension modules: importing one of those first can leave the dialect empty for JAX.
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo


@cache
def _upstream_dialects() -> ir.DialectRegistry:
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    return registry


def new_context(*load: str) -> ir.Context:
    """A context that knows jaxlib's dialects, and reads any other in generic form."""
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(_upstream_dialects())
    context.allow_unregistered_dialects = True
    stablehlo.register_dialect(context)
    sdy.register_dialect(context, load=False)
    chlo.register_dialect(context, load=False)
    mhlo.register_mhlo_dialect(context, load=False)
    # The parser loads a dialect on demand, but creating an op does not.
    for name in ("func", *load):
        context.get_dialect_descriptor(name)
    return context
