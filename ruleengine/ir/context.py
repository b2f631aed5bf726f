"""The MLIR context that programs are read into."""

import sys
from functools import cache
from types import ModuleType

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext, _mlir

# Not their extension modules: importing one of those first can leave the dialect empty for JAX.
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

# jaxlib looks for a Python module of an op's dialect, and until it finds one, does so again for
# every op. That is a sixth of the time on a TensorFlow program, so give it empty ones.
for _dialect in ("tf", "tf_device", "lmhlo"):
    sys.modules[f"{__name__}.{_dialect}"] = ModuleType(_dialect)
_mlir.globals.append_dialect_search_prefix(__name__)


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
