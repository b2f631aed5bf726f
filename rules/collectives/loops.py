"""What a loop only adds to, and what it computes again on every trip."""

from collections.abc import Container, Iterator
from typing import Any

from ruleengine import Builder, Graph, Loop, Term

_COLLECTIVES = (
    *("all_reduce", "reduce_scatter", "all_gather", "all_to_all"),
    *("collective_permute", "collective_broadcast"),
)


def accumulators(graph: Graph) -> Iterator[dict[str, Any]]:
    """Slots that gain or lose a step that communicates. The engine checks that none is read."""
    for slot in (slot for loop in graph.loops if not loop.pinned for slot in loop.slots):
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


def invariant_collectives(graph: Graph) -> Iterator[dict[str, Any]]:
    invariant: dict[Term, bool] = {}
    for top in (term for kind in _COLLECTIVES for term in graph.written_terms(kind)):
        loop = graph.loop_with_body(top.block)
        # Devices that skip the loop's body would not have met the others in this collective.
        if not loop or loop.pinned or not (loop.trips or loop.always_reached):
            continue
        for term in _inside(top, invariant):
            if term.op is None:
                invariant[term] = loop.slots[term.index].invariant
            else:
                inner = (operand for operand in term.operands if operand.block is loop.body)
                invariant[term] = not term.pinned and all(invariant[operand] for operand in inner)
        if invariant[top]:
            yield {"root": top, "loop": loop}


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
