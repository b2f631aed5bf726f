"""Finishing a sketch: its ops become `main`, framed as JAX or DTensor would frame them."""

import math
from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects.manual import Sharded, run_manually
from ruleengine.engine.terms import Term
from ruleengine.ir.types import Type, parse_type, tensor
from ruleengine.testing.generation.sketch import Sketch


def finish(sketch: Sketch, outputs: Sequence[Term]) -> str:
    """The text of the program that gives these outputs."""
    emitter, module = sketch.emitter, sketch.module
    if sketch.is_tf:
        main = _in_a_cluster(sketch, outputs)
    elif sketch.mesh:
        main = _in_a_manual_computation(sketch, outputs, dict(zip("xy", sketch.mesh)))
    else:
        sketch.op("func.return", outputs)
        main = sketch.top.block
    emitter.point = ir.InsertionPoint(module.body)
    emitter.function("main", main)
    emitter.point = False
    if not sketch.is_tf:
        for name, count in vars(sketch.grid).items():
            module.operation.attributes[f"mhlo.num_{name}"] = emitter.attribute(f"{count} : i32")
    return str(module.operation.get_asm(assume_verified=True))


def _in_a_cluster(sketch: Sketch, outputs: Sequence[Term]) -> Any:
    """A cluster takes no arguments: it captures those of the function."""
    emitter, body = sketch.emitter, sketch.top.block
    sketch.op("tf_device.return", outputs)
    main = emitter.detached_block()
    while len(body.arguments):
        first = body.arguments[0]
        first.replace_all_uses_with(main.add_argument(first.type, emitter.location))
        body.erase_argument(0)
    emitter.point = ir.InsertionPoint(main)
    cluster = emitter.op("tf_device.cluster", [], [term.type for term in outputs], regions=1)
    body.append_to(cluster.regions[0])
    emitter.op("func.return", list(cluster.results), ())
    return main


def _in_a_manual_computation(sketch: Sketch, outputs: Sequence[Term], sizes: dict[str, int]) -> Any:
    """Whole tensors have a leading dimension, of which each device holds one row."""

    def whole(tile: Type, axes: Sequence[str]) -> Sharded:
        rows = math.prod(sizes[axis] for axis in axes)
        return tensor((rows, *tile.dims[1:]), tile.dtype), [axes]

    tiles = [sketch.build("reshape", term, shape=(1, *term.type.dims)) for term in outputs]
    sketch.op("func.return", tiles)
    body = sketch.top.block
    received = (parse_type(str(argument.type)) for argument in body.arguments)
    inputs = list(map(whole, received, sketch.shardings))
    results = [whole(tile.type, list(sizes)) for tile in tiles]
    main = sketch.emitter.detached_block([kind for kind, _ in inputs])
    run_manually(sketch.module, main, body, ("mesh", sizes), inputs, results)
    return main
