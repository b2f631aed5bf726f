"""`set` rules: put attributes on ops, until no guard's answer changes."""

import heapq
from functools import cache, partial
from typing import Any

from jaxlib.mlir import ir

from ruleengine.engine.extract import Move
from ruleengine.engine.screen import Match, bind, guard_refusal
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Firing
from ruleengine.ir.emit import Emitter
from ruleengine.ir.view import Op
from ruleengine.language.patterns import Bindings
from ruleengine.language.rules import Kind, Variant


def annotate(search: Search) -> list[Move]:
    """Go from the last op to the first. When one changes, its neighbours are tried again."""
    waiting = _matches(search)
    spellings = cache(partial(_annotations, Emitter(search.graph.view.module.context)))
    ops = list(waiting)
    ranks = {op: (-op.position, number) for number, op in enumerate(ops)}
    queue, queued, moves = sorted(ranks.values()), set(ops), []
    while queue:
        op = ops[heapq.heappop(queue)[1]]
        queued.remove(op)
        for match in list(waiting[op]):
            variant, terms, bindings = match
            if guard_refusal(variant.guards, bindings):
                continue
            waiting[op].remove(match)
            wanted = spellings(variant)
            if all([_has(op, name, attr) for name, attr in wanted.items()]):
                continue
            for name, attr in wanted.items():
                op.handle.attributes[name] = attr
            moves.append(Move(terms[:1], [Firing(variant, terms)], 0))
            users = [user for value in op.results for user in value.users]
            for other in (op, *users, *(value.op for value in op.operands)):
                if other and waiting.get(other) and other not in queued:
                    queued.add(other)
                    heapq.heappush(queue, ranks[other])
    return moves


def _matches(search: Search) -> dict[Op, list[Match]]:
    """For each op, the rules that it fits, with their guards yet to be tested."""
    found: dict[Op, list[Match]] = {}
    for watcher, root in search.sites:
        if Kind.SET in watcher.patterns and root.op and (terms := watcher.example.follow(root)):
            for variant, pattern in watcher.patterns[Kind.SET]:
                bindings: Bindings = {}
                if not bind(variant, pattern, terms, bindings):
                    found.setdefault(root.op, []).append((variant, terms, bindings))
    return found


def _has(op: Op, name: str, wanted: ir.Attribute) -> bool:
    found = op.attribute(name)
    return found is not None and bool(wanted == found)  # jaxlib cannot compare with None.


def _annotations(emitter: Emitter, variant: Variant) -> dict[str, ir.Attribute]:
    return {name: _spelled(emitter, value) for name, value in variant.annotations.items()}


def _spelled(emitter: Emitter, value: Any) -> ir.Attribute:
    if isinstance(value, str):
        return emitter.string(value)
    if isinstance(value, float):
        return ir.FloatAttr.get_f64(value, emitter.context)
    return emitter.attribute(str(value).lower())
