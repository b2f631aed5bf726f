"""Creating ops, with types and attributes given as text and parsed once each."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from jaxlib.mlir import ir

from ruleengine.ir.context import new_context
from ruleengine.ir.types import Type

_scratch = threading.local()


class Emitter:
    """Inserts ops at `point`, located at `location`. Both are set by whoever drives it."""

    def __init__(self, context: ir.Context, last_channel: int = 0) -> None:
        self.context = context
        self.point: Any = False
        self.location: Any = ir.Location.unknown(context)
        self.last_channel = last_channel
        self._types: dict[Type, ir.Type] = {}
        self._attributes: dict[str, ir.Attribute] = {}

    def type(self, kind: Type) -> ir.Type:
        found = self._types.get(kind)
        if found is None:
            found = self._types[kind] = ir.Type.parse(str(kind), self.context)
        return found

    def attribute(self, text: str) -> ir.Attribute:
        found = self._attributes.get(text)
        if found is None:
            found = self._attributes[text] = ir.Attribute.parse(text, self.context)
        return found

    def string(self, text: str) -> ir.Attribute:
        return ir.StringAttr.get(text.encode(errors="surrogateescape"), self.context)

    def op(
        self,
        name: str,
        operands: Sequence[Any],
        results: Sequence[Type] | None,
        attributes: Mapping[str, Any] | None = None,
        regions: int = 0,
    ) -> Any:
        """A new op. Attributes given as text are parsed; without `results`, MLIR infers them."""
        types = None if results is None else [self.type(kind) for kind in results]
        spelled = None
        if attributes:
            spelled = {k: self.attribute(v) if type(v) is str else v for k, v in attributes.items()}
        # By position, which is quicker.
        return ir.Operation.create(
            name, types, operands, spelled, None, regions, self.location, self.point, types is None
        ).operation

    def value(
        self,
        name: str,
        operands: Sequence[Any],
        result: Type,
        attributes: Mapping[str, Any] | None = None,
    ) -> Any:
        return self.op(name, operands, (result,), attributes).result

    def block(self, region: Any, arguments: Sequence[Type]) -> Any:
        types = [self.type(kind) for kind in arguments]
        return ir.Block.create_at_start(region, types, [self.location] * len(types))

    def function(self, name: str, body: Any, visibility: str = "public") -> Any:
        """A new function, into which a finished block moves."""
        returned = body.operations[len(body.operations) - 1].operands
        inputs, outputs = ([value.type for value in side] for side in (body.arguments, returned))
        signature = ir.FunctionType.get(inputs, outputs, self.context)
        attributes = {
            "sym_name": self.string(name),
            "sym_visibility": self.string(visibility),
            "function_type": ir.TypeAttr.get(signature, self.context),
        }
        function = self.op("func.func", [], [], attributes, regions=1)
        body.append_to(function.regions[0])
        return function

    @contextmanager
    def at(self, point: Any) -> Iterator[None]:
        """Insert somewhere else for a while. At False, ops are detached."""
        outer, self.point = self.point, point
        try:
            yield
        finally:
            self.point = outer

    def detached_block(self, arguments: Sequence[Type] = ()) -> Any:
        """A block to fill and move elsewhere. Until then a detached op, its `owner`, holds it."""
        with self.at(False):
            return self.block(self.op("scratch.holder", [], [], regions=1).regions[0], arguments)

    def parsed(self, text: str) -> Any:
        """The op that `text` spells, detached."""
        return ir.Operation.parse(text, context=self.context).operation

    def from_text(self, text: str) -> Any:
        """A new op without operands. Constants are made so: jaxlib cannot wrap a complex one."""
        op = self.parsed(text)
        op.location = self.location
        self.point.insert(op)
        return op


def scratch_emitter(purpose: str) -> Emitter:
    """This thread's emitter for throwaway IR. A context frees nothing, so it gets renewed."""
    emitter, uses = vars(_scratch).get(purpose, (None, 0))
    found: Emitter = emitter if uses % 1000 else Emitter(new_context("sdy"))
    vars(_scratch)[purpose] = found, uses + 1
    return found
