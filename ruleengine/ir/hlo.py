"""XLA's HLO text as StableHLO."""

import re
from collections import Counter
from typing import Any

# Imported now: it adds settings to JAX, and doing so later would void the caller's compilations.
from jax.extend.mlir import hlo_to_stablehlo
from jaxlib import _hlo  # type: ignore[attr-defined]
from jaxlib.mlir import ir

from ruleengine.ir.view import View

_SYMBOL = re.compile(r'@("[^"]*"|[\w$.-]+)')


def from_hlo_text(text: str, context: ir.Context) -> ir.Module:
    if re.search(r"constant\(\{\.\.\.\}\)", text):  # XLA's parser would make elements up.
        raise ValueError(
            "the dump leaves large constants out; dump with --xla_dump_large_constants"
        )
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    module = ir.Module.parse(hlo_to_stablehlo(proto), context)
    _declare_grid(module, header=text.lstrip().partition("\n")[0])
    _drop_layouts(View(module))
    _drop_unused_functions(module)
    return module


def _declare_grid(module: ir.Module, header: str) -> None:
    for name, key in (("num_replicas", "replica_count"), ("num_partitions", "num_partitions")):
        if count := re.search(rf"\b{key}=(\d+)", header):
            number = ir.Attribute.parse(f"{count[1]} : i32", module.context)
            module.operation.attributes[f"mhlo.{name}"] = number


def _drop_layouts(view: View) -> None:
    """They mean nothing to StableHLO's own ops, and an op that carries one would be left alone."""
    for op in view.of_dialect("stablehlo"):
        if op.name != "stablehlo.custom_call":
            for name in {"result_layout", "xla_shape"}.intersection(op.handle.attributes):
                del op.handle.attributes[name]
    for op in view.named("mhlo.copy"):
        copy = op.handle  # The view's operands may be copies that are already gone.
        if copy.operands[0].type == copy.result.type and not len(copy.attributes):
            copy.result.replace_all_uses_with(copy.operands[0])
            copy.erase()


def _drop_unused_functions(module: ir.Module) -> None:
    """The importer inlines loop bodies and reducers, and leaves their functions behind."""
    while True:
        mentions = Counter(name.strip('"') for name in _SYMBOL.findall(str(module)))
        mentions["main"] += 1
        ops: list[Any] = [op.operation for op in module.body.operations]
        functions = (op for op in ops if op.name == "func.func")
        unused = [f for f in functions if mentions[f.attributes["sym_name"].value] == 1]
        if not unused:
            return
        for function in unused:
            function.erase()
