"""Where a search starts: a term of each match in the program as written, and few others."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.registry import classify
from ruleengine.engine.graph import Graph
from ruleengine.engine.index import Edge, Index, Watcher
from ruleengine.engine.screen import Screen
from ruleengine.engine.terms import Term
from ruleengine.ir.attributes import identity
from ruleengine.ir.view import Op


def seeds(graph: Graph, index: Index) -> Iterator[list[Term]]:
    for kind, watchers in index.lone.items():
        if kind in COLLECTIVES:
            yield list(graph.written_terms(kind))
        elif kind in graph.ops and (viable := [w for w in watchers if _has_numbers(graph, w)]):
            yield list(_not_ruled_out(graph, kind, viable))
    parents_at = cache(partial(_parents_at, graph))
    for watcher in index.watchers:
        if watcher.edges and all(kind in graph.ops for edge in watcher.edges for kind in edge):
            # A match needs every edge, so try the rarest first, and start from the fewest.
            edges = sorted(watcher.edges)
            rarest = sorted(edges, key=lambda edge: min(len(graph.ops[kind]) for kind in edge))
            if _has_numbers(graph, watcher) and all(map(parents_at, rarest)):
                yield min(map(parents_at, edges), key=len)


def _has_numbers(graph: Graph, watcher: Watcher) -> bool:
    return any(map(graph.constants.include, watcher.numbers))


def _not_ruled_out(graph: Graph, kind: str, watchers: list[Watcher]) -> Iterator[Term]:
    """The terms at which a one-op pattern may apply. Of like ops, one is tested for all."""
    screens = [(w, Screen(sort, "approximate")) for w in watchers for sort in w.patterns]
    literals = (numbers for watcher in watchers for numbers in watcher.numbers if numbers)
    reads_constants = any(watcher.tests_constants for watcher in watchers)
    reads_constants |= any(map(graph.constants.include, literals))
    reads_rest = any(watcher.reads_rest for watcher in watchers)
    verdicts: dict[Any, bool] = {}
    for op in graph.ops[kind]:
        plain = len(op.results) == 1 and not op.blocks and op is not op.block.ops[-1]
        if reads_rest or not plain or not _is_bare(op):
            yield from graph.terms_of(op)
            continue
        key: list[Any] = [graph.sort_of(op.block), op.results[0].type]
        key += [value.type for value in op.operands]
        if reads_constants:
            key += [identity(graph.constants.of_value(value)) for value in op.operands]
        verdict = verdicts.get(signature := tuple(key))
        if verdict is None:
            sample = [graph.term_of(op)]
            verdict = verdicts[signature] = any(s.survivors(w, sample) for w, s in screens)
        if verdict:
            yield graph.term_of(op)


def _is_bare(op: Op) -> bool:
    """Whether its name and operands say all about it.

    Only StableHLO's own ops list all their attributes, and take none as operands.
    """
    return op.name.startswith("stablehlo.") and not len(op.handle.attributes)


def _parents_at(graph: Graph, edge: Edge) -> list[Term]:
    """The program's terms of an edge's first kind that have an operand of its second."""
    parent, child = edge
    parents, children = graph.ops[parent], graph.ops[child]
    if len(children) <= len(parents):
        users = (user for op in children for value in op.results for user in value.users)
        return [graph.term_of(user) for user in users if classify(user.name)[1] == parent]
    return [
        graph.term_of(op)
        for op in parents
        if any(value.op and classify(value.op.name)[1] == child for value in op.operands)
    ]
