"""Where it could pay to carry a collective past the ops that use it.

A rule that swaps a collective with its user, on one type, saves nothing by itself. It pays only
further on: where the collective meets another, changes type, may leave a loop, or fits a rule of
another sort. A weight update offers several swaps for each gradient, and seldom any such end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.registry import classify
from ruleengine.engine.index import Edge, Watcher
from ruleengine.engine.screen import Screen
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Term
from ruleengine.ir.view import Op
from ruleengine.language.rules import Kind


@dataclass
class _Uses:
    """How patterns use one kind of op on a collective."""

    pairs: list[Watcher] = field(default_factory=list)
    """The patterns of just those two ops."""
    at_top: bool = False
    """Whether a longer pattern starts with it."""
    below: set[str] = field(default_factory=set)
    """The kinds of op that use it, in the other patterns."""


class Prospects:
    def __init__(self, search: Search, screen: Screen) -> None:
        self._graph, self._index, self._screen = search.graph, search.index, screen

    def lead_nowhere(self, swapped: Sequence[Term]) -> bool:
        """Whether swapping an op with the collective that it uses can be of no use."""
        user, collective = swapped
        if user.op not in self._dead_ends or user.in_loop:
            return False
        # The swap also gives the user a new operand, and the collective a new one.
        x, edges = collective.operands[0], self._index.edges
        joins = any((user.kind, form.kind) in edges for form in x.forms)
        return not (joins or (collective.kind, user.kind) in edges or len(x.users) > 1)

    @cached_property
    def _dead_ends(self) -> set[Op]:
        """The ops that a collective can reach, and from which it can reach nothing of use."""
        reached = self._reached()
        dead = set(reached)
        pending = [op for op, source in reached.items() if not source or self._gains(op, source)]
        while pending:
            if (op := pending.pop()) in dead:
                dead.remove(op)
                pending += [value.op for value in op.operands if value.op]
        return dead

    def _reached(self) -> dict[Op, Term | None]:
        """For each op that rules could carry a collective to, which one; None if several."""
        crossed = {call.kind for watcher in self._watchers for call in watcher.example.calls}
        reached: dict[Op, Term | None] = {}
        pending: list[tuple[Op, Term | None]] = [(c.op, c) for c in self._graph.collectives if c.op]
        while pending:
            op, source = pending.pop()
            for user in (user for value in op.results for user in value.users):
                if classify(user.name)[1] not in crossed:
                    continue
                if user not in reached or reached[user] not in (None, source):
                    reached[user] = None if user in reached else source
                    pending.append((user, reached[user]))
        return reached

    def _gains(self, op: Op, collective: Term) -> bool:
        """Whether a rewrite could save something at an op, were the collective its operand."""
        kind = classify(op.name)[1]
        if kind in COLLECTIVES or [value.type for value in op.results] != [collective.type]:
            return True
        if any(x.type.known_bytes < collective.type.known_bytes for x in collective.operands):
            return True  # Before the collective, the op would have less to do.
        if (uses := self._gainful.get((kind, collective.kind))) is None:
            return False
        users = (classify(user.name)[1] for user in op.results[0].users)
        if uses.at_top or not uses.below.isdisjoint(users):
            return True
        terms = [self._graph.term_of(op), collective]
        rules = (rule for watcher in uses.pairs for rule in self._screen.survivors(watcher, terms))
        return not all(variant.swaps for variant, _, _ in rules)

    @cached_property
    def _watchers(self) -> list[Watcher]:
        """Those of rewrites about collectives."""
        return [w for w in self._index.watchers if not w.by_op and _collectives_in(w)]

    @cached_property
    def _gainful(self) -> dict[Edge, _Uses]:
        """The patterns with one collective that do more than swap, by where they hold it."""
        found: dict[Edge, _Uses] = {}
        for watcher in self._watchers:
            calls, parents = watcher.example.calls, (None, *watcher.example.parents)
            places = [n for n, call in enumerate(calls) if call.kind in COLLECTIVES]
            user = parents[places[0]]
            if len(places) > 1 or user is None or not self._may_occur(watcher):
                continue
            uses = found.setdefault((calls[user].kind, calls[places[0]].kind), _Uses())
            if (above := parents[user]) is not None:
                uses.below.add(calls[above].kind)
            elif len(calls) > 2:
                uses.at_top = True
            else:
                uses.pairs.append(watcher)
        return found

    def _may_occur(self, watcher: Watcher) -> bool:
        """Whether a rule of its does more than swap, and finds its ops and constants here."""
        graph, rules = self._graph, watcher.patterns[Kind.REWRITE]
        return all(call.kind in graph.ops for call in watcher.example.calls) and any(
            not variant.swaps and graph.constants.include(pattern.numbers)
            for variant, pattern in rules
        )


def _collectives_in(watcher: Watcher) -> int:
    return sum(call.kind in COLLECTIVES for call in watcher.example.calls)
