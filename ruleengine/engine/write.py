"""Carrying a plan out on the MLIR module. Only what the plan names is touched."""

from collections.abc import Mapping
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.stablehlo_collectives import last_channel
from ruleengine.engine.build import PACK, PART, UNPACK
from ruleengine.engine.plan import Plan
from ruleengine.engine.terms import Firing, Term, history
from ruleengine.ir.attributes import Attributes
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import Block, Op
from ruleengine.language.vocabulary import CARRIED, OVER_TRIPS


def write(plan: Plan, orders: Mapping[Block, list[int]]) -> None:
    """Reorder blocks, add the new terms, redirect uses and erase what is left unused."""
    for block, order in orders.items():
        _reorder(block, order)
    writer = _Writer(plan)
    removed = [term.op for term in plan.removed() if term.op]
    # A slot's result keeps its place in the loop but changes meaning, so note its old users first.
    old_uses = {
        slot.result: [(use.owner, use.operand_number) for use in slot.result.source.handle.uses]
        for slot in plan.slots
        if slot.result.source
    }
    # In the order of the text, so that channels are numbered in it.
    for term in sorted(plan.added(), key=lambda term: plan.anchors[term].position):
        writer.handle(term)
    for old in plan.replacements:
        new = plan.resolve(old)
        assert old.source is not None and old.op is not None
        if not plan.uses(new):
            continue
        handle = writer.handle(new)
        if new.is_new and new.dialect and new.kind not in (*CARRIED, PART):
            new.dialect.inherit(handle, old.op)
        if old in old_uses:
            for user, number in old_uses[old]:
                user.operands[number] = handle
        else:
            old.source.handle.replace_all_uses_with(handle)
    for op, number, handle in writer.rewired:
        op.handle.operands[number] = handle
    depth = {block: number for number, block in enumerate(plan.graph.view.blocks)}
    for op in sorted(removed, key=lambda op: (depth[op.block], op.position), reverse=True):
        op.handle.erase()


def _reorder(block: Block, order: list[int]) -> None:
    ops = block.ops
    first_moved = next((new for new, old in enumerate(order) if new != old), len(order))
    terminator = ops[-1].handle
    for position in order[first_moved:-1]:
        ops[position].handle.move_before(terminator)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        view = plan.graph.view
        self._emitter = Emitter(view.module.context, last_channel(view))
        self._handles: dict[Term, Any] = {}
        self._sources: dict[Firing, list[Op]] = {}
        self.rewired: list[tuple[Op, int, Any]] = []

    def handle(self, top: Term) -> Any:
        """The MLIR value of a term, spelled first if it is new."""
        if top.source:
            return top.source.handle
        if top.kind == PART:
            return self.handle(top.operands[0])[top.index]
        stack = [top]
        while top not in self._handles:
            term = stack[-1]
            operands = [self._plan.resolve(operand) for operand in term.operands]
            needed = [o.operands[0] if o.kind == PART else o for o in operands if o.is_new]
            if waiting := [operand for operand in needed if operand not in self._handles]:
                stack += reversed(waiting)
            elif stack.pop() not in self._handles:
                self._handles[term] = self._spell(
                    term, [self.handle(operand) for operand in operands]
                )
        return self._handles[top]

    def _spell(self, term: Term, operands: list[Any]) -> Any:
        emitter, dialect, setting = self._emitter, term.dialect, self._plan.graph.setting
        assert dialect is not None and term.firing is not None
        if term.firing not in self._sources:
            matched = (t for firing in history([term.firing]) for t in firing.matched)
            self._sources[term.firing] = list(dict.fromkeys(t.op for t in matched if t.op))
        sources, anchor = self._sources[term.firing], self._plan.anchors[term]
        emitter.point = ir.InsertionPoint(anchor.handle)
        emitter.location = (sources[0] if sources else anchor).handle.location
        if term.kind in COLLECTIVES:
            peers = [op.handle.location for op in sources if dialect.kind(op.name) in COLLECTIVES]
            emitter.location = ir.Location.fused(
                peers or [emitter.location], context=emitter.context
            )
        pieces, parts = term.attributes.get("pieces", ()), term.attributes.get("parts", 1)
        if term.kind == PACK:
            return dialect.pack(emitter, operands, pieces, parts, term.type)
        if term.kind == UNPACK:
            return dialect.unpack(emitter, operands[0], term.type, pieces, parts)
        if term.kind in CARRIED:
            return self._carry(term, operands)
        return dialect.emit(
            emitter, term.kind, operands, term.attributes, term.type, sources, setting
        )

    def _carry(self, term: Term, operands: list[Any]) -> Any:
        """Make a loop's slot start as zeros, and take each trip's value."""
        emitter, dialect, slot = self._emitter, term.dialect, term.attributes["slot"]

        def emit(kind: str, inputs: list[Any], result: Type, **attributes: Any) -> Any:
            assert dialect is not None
            setting = self._plan.graph.setting
            return dialect.emit(emitter, kind, inputs, Attributes(attributes), result, (), setting)

        loop, terminator = slot.loop.op, slot.loop.body.ops[-1]
        for carried in (slot.tested, slot.argument, slot.result):
            carried.source.handle.set_type(emitter.type(term.type))
        emitter.point = ir.InsertionPoint(loop.handle)
        zero = emit("constant", [], term.type, value=0)
        emitter.point = ir.InsertionPoint(terminator.handle)
        so_far = slot.argument.source.handle
        if term.kind == OVER_TRIPS:
            total = emit("add", [so_far, operands[0]], term.type)
        else:
            row, index = term.operands
            window = emit("reshape", operands[:1], tensor((1, *row.type.dims), row.dtype))
            offsets = [operands[1], *[emit("constant", [], index.type, value=0)] * row.rank]
            total = emit("dynamic_update_slice", [so_far, window, *offsets], term.type)
        self.rewired += [(loop, slot.index, zero), (terminator, slot.index, total)]
        return slot.result.source.handle
