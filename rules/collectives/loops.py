"""What a loop only adds to or stacks, and what it could have computed before its first trip."""

import math
from collections.abc import Container, Iterator
from typing import Any

from ruleengine import Builder, Graph, Loop, Term

_COLLECTIVES = (
    *("all_reduce", "reduce_scatter", "all_gather", "all_to_all"),
    *("collective_permute", "collective_broadcast"),
)
_RESHAPES = ("reshape", "broadcast_in_dim")
_DIMENSIONS = ("scatter_dimension", "all_gather_dim", "split_dimension", "concat_dimension")


def _can_be_left(loop: Loop) -> bool:
    """Devices that skip the loop's body would not have met the others in its collectives."""
    return not loop.pinned and bool(loop.trips or loop.always_reached)


def _slots(graph: Graph) -> Iterator[Any]:
    return (slot for loop in graph.loops if _can_be_left(loop) for slot in loop.slots)


def accumulators(graph: Graph) -> Iterator[dict[str, Any]]:
    """Slots that gain or lose a step that communicates. The engine checks that none is read."""
    for slot in _slots(graph):
        for update in slot.next.unwrapped.forms:
            if update.kind not in ("add", "subtract") or update.pinned or len(update.operands) != 2:
                continue
            total, step = update.operands
            if update.kind == "add" and step.unwrapped is slot.argument:
                total, step = step, total
            if total.unwrapped is slot.argument and step.type == total.type and _communicates(step):
                bindings = {"f": update.kind, "start": slot.start, "step": step, "slot": slot}
                yield {"root": slot.result, "matched": [update], **bindings}


def _communicates(step: Term) -> bool:
    nearby = (term for form in step.forms for term in (form, *form.operands))
    return any(term.kind in _COLLECTIVES for term in nearby)


def stacks(graph: Graph) -> Iterator[dict[str, Any]]:
    """Slots that start as zeros, and take a row that communicates on each trip."""
    for slot in _slots(graph):
        update = slot.next.unwrapped
        if update.kind != "dynamic_update_slice" or update.pinned or not update.type.static:
            continue
        stack, window, *offsets = update.operands
        if stack.unwrapped is not slot.argument or not _is_row(window, stack):
            continue
        row, skipped = _behind(window, _RESHAPES)
        if _communicates(row) and (start := slot.start.value) == 0 and math.copysign(1, start) > 0:
            bindings = {"row": row, "i": offsets[0], "slot": slot}
            yield {"root": slot.result, "matched": [update, *skipped], **bindings}


def _is_row(window: Term, whole: Term) -> bool:
    """Then only the first offset counts: the others are clamped to 0."""
    return bool(whole.rank) and window.type.dims == (1, *whole.type.dims[1:])


def _behind(term: Term, kinds: Container[str]) -> tuple[Term, list[Term]]:
    """Look through ops of these kinds that keep all elements in order. Also gives those ops."""
    skipped = []
    while term.kind in kinds and not term.pinned and term.type.static:
        x, order = term.operands[0], list(term.attributes.get("broadcast_dimensions", ()))
        if not x.type.static or x.size != term.size or order != sorted(order):
            break
        skipped.append(term)
        term = x
    return term, skipped


def by_rows(attributes: Any) -> dict[str, Any]:
    """A collective's attributes for a stack of its operands."""
    return {name: value + 1 if name in _DIMENSIONS else value for name, value in attributes.items()}


def keeps_zeros(attributes: Any) -> bool:
    """Whether zeros on all members give zeros. A reducer's own region might not."""
    return getattr(attributes.get("by"), "op", "plain") is not None


def _in_loops(graph: Graph) -> Iterator[tuple[Term, Loop]]:
    for top in (term for kind in _COLLECTIVES for term in graph.written_terms(kind)):
        if (loop := graph.loop_with_body(top.block)) and _can_be_left(loop):
            yield top, loop


def _is_invariant(top: Term, loop: Loop) -> bool:
    if top.block is not loop.body:
        return True
    invariant: dict[Term, bool] = top.graph.memo.setdefault("invariant", {})
    for term in _inside(top, invariant):
        if term.op is None:
            invariant[term] = loop.slots[term.index].invariant
        else:
            inner = (operand for operand in term.operands if operand.block is loop.body)
            invariant[term] = not term.pinned and all(invariant[operand] for operand in inner)
    return invariant[top]


def invariant_collectives(graph: Graph) -> Iterator[dict[str, Any]]:
    found = _in_loops(graph)
    return ({"root": top, "loop": loop} for top, loop in found if _is_invariant(top, loop))


def indexed_collectives(graph: Graph) -> Iterator[dict[str, Any]]:
    """Collectives of one row of a tensor that is the same on every trip."""
    for top, loop in _in_loops(graph):
        if top.pinned:
            continue
        row, skipped = _behind(top.operands[0], (*_RESHAPES, "convert"))
        if row.kind != "dynamic_slice" or row.pinned or not row.operands[0].type.static:
            continue
        whole, *offsets = row.operands
        converts = sum(term.dtype != term.operands[0].dtype for term in skipped)
        if converts <= 1 and _is_row(row, whole) and _is_invariant(whole, loop):
            bindings = {"whole": whole, "i": offsets[0], "g": top.attributes["over"], "loop": loop}
            yield {"root": top, "matched": [row, *skipped], **bindings}


def on_all_rows(build: Builder, top: Term, whole: Term, loop: Loop) -> Term:
    """The collective, run once before the loop on all the rows that its operand could be."""
    outside, x = build.around(loop.body), top.operands[0]
    shape = (whole.type.dims[0], *x.type.dims)
    rows = outside("reshape", before_loop(build, whole, loop), shape=shape, dtype=whole.dtype)
    if rows.dtype != x.dtype:
        rows = outside("convert", rows, dtype=x.dtype, shape=shape)
    return outside(top.kind, rows, **by_rows(top.attributes))


def _inside(top: Term, done: Container[Term]) -> Iterator[Term]:
    """The terms of its block that it is made from, operands first. The caller marks each done."""
    stack = [top]
    while stack:
        operands = () if stack[-1].pinned else stack[-1].operands
        if waiting := [o for o in operands if o.block is top.block and o not in done]:
            stack += waiting
        elif (term := stack.pop()) not in done:
            yield term


def before_loop(build: Builder, top: Term, loop: Loop) -> Term:
    """A copy, made before the loop, of an invariant term and of all in the body that it needs."""
    if top.block is not loop.body:
        return top
    copies: dict[Term, Term] = top.graph.memo.setdefault("before_loop", {})
    outside = build.around(loop.body)
    for term in _inside(top, copies):
        if term.op is None:
            copies[term] = loop.slots[term.index].start
        else:
            operands = [copies[o] if o.block is loop.body else o for o in term.operands]
            copies[term] = outside(
                term.kind, *operands, **term.attributes, shape=term.shape, dtype=term.dtype
            )
    return copies[top]
