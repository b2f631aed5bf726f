"""Chains of one reducer, and factors stretched to a reduction's operand."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from ruleengine import Builder, Graph, Term, UnknownError


def chains(graph: Graph, reduction: str) -> Iterator[dict[str, Any]]:
    """Trees of one op with three or more leaves, of which two or more are like reductions by it."""
    climbed: set[Term] = set()
    # Equal terms share a list of forms, whose first stands for them all.
    starts = {(term.forms[0], term.attributes.get("by")): None for term in graph.terms(reduction)}
    reductions = cache(partial(_reductions, reduction))
    for start, f in starts:
        for leaf in start.forms:
            for user in leaf.users:
                while _is_link(user, f, leaf) and user not in climbed:
                    climbed.add(user)
                    if not _is_private(user, f):
                        yield from _gathered(user, reductions)
                        break
                    user = user.users[0]


def _is_link(term: Term, f: str | None, near: Term) -> bool:
    return term.kind == f and not term.pinned and term.block is near.block


def _is_private(link: Term, f: str | None) -> bool:
    """Whether only the next link of its chain uses it."""
    return len(link.users) == 1 and _is_link(link.users[0], f, link)


def _reductions(reduction: str, leaf: Term, f: str, block: Any) -> dict[Any, Term]:
    """The leaf as a reduction by `f` in this block: one form for each way of doing it."""
    forms = (form for form in reversed(leaf.forms) if form.kind == reduction and not form.pinned)
    usable = (form for form in forms if form.block is block and form.attributes["by"] == f)
    return {(form.attributes, form.type): form for form in usable}


def _gathered(top: Term, reductions: Callable[..., dict[Any, Term]]) -> Iterator[dict[str, Any]]:
    leaves, stack = [], list(reversed(top.operands))
    while stack:
        term = stack.pop()
        if _is_link(term, top.kind, top) and _is_private(term, top.kind):
            stack += reversed(term.operands)
        else:
            leaves.append(term)
    alike: dict[Any, dict[Term, Term]] = {}
    for leaf, count in Counter(leaves).items() if len(leaves) > 2 else ():
        if count == len(leaf.users):
            for way, form in reductions(leaf.forms[0], top.kind, top.block).items():
                alike.setdefault(way, {})[leaf] = form
    for (how, _), forms in alike.items():
        if len(forms) > 1:
            yield {
                "root": top,
                "matched": list(forms.values()),
                "f": top.kind,
                "how": how,
                "x": [forms[leaf].operands[0] for leaf in leaves if leaf in forms],
                "others": [leaf for leaf in leaves if leaf not in forms],
            }


def stretched(build: Builder, factor: Term, operand: Term) -> Term:
    """A factor of a reduction's result, as one of its operand, which may be larger."""
    if operand.shape == build.root.shape or factor.shape == ():
        return factor
    if factor.value is not None:
        return build("constant", value=factor.value, shape=operand.shape, dtype=factor.dtype)
    if factor.kind == "broadcast_in_dim" and factor.operands[0].shape == ():
        return build("broadcast_in_dim", *factor.operands, **factor.attributes, shape=operand.shape)
    raise UnknownError("the factor is not one number")


def position(item: int, items: tuple[int, ...]) -> int:
    return items.index(item)
