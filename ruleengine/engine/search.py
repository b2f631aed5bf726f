"""Finding patterns in a graph. Only terms that could be part of a match are loaded into egglog."""

from collections.abc import Iterator
from typing import Any

from ruleengine.dialects.registry import classify
from ruleengine.engine.egraph import MERGED, EGraph
from ruleengine.engine.graph import Graph
from ruleengine.engine.index import Edge, Watcher, index_of
from ruleengine.engine.seeds import seeds
from ruleengine.engine.terms import Term
from ruleengine.language.loader import RuleSet
from ruleengine.language.patterns import Call


class Search:
    def __init__(self, graph: Graph, rules: RuleSet) -> None:
        self.graph = graph
        used = (classify(name)[0] for name in graph.view.by_name)
        self.index = index_of(rules, frozenset(dialect.name for dialect in used if dialect))
        self._egraph: EGraph | None = None
        self._loaded: dict[Term, None] = {}
        self._new_users: dict[Term, list[Term]] = {}
        self._kinds: dict[int, dict[str, None]] = {}
        """The kinds of the terms in each class that has several."""
        self._keys: dict[Any, int] = {}
        self._edges: set[Edge] = set()
        self._watching: dict[Watcher, None] = {}
        self._reported: set[tuple[int, ...]] = set()
        self._matches: list[tuple[Watcher, list[Term]]] = []
        self._pending = False
        self.sites: list[tuple[Watcher, Term]] = []
        """Ops as written at which a pattern's skeleton matches."""
        self.added = 0
        """How many terms rules have added."""
        for terms in seeds(graph, self.index):
            self._load(terms)
        self._step()

    def _load(self, terms: list[Term]) -> None:
        """Load terms, and every term joined to one by an edge that some pattern has."""
        index, loaded, width = self.index, self._loaded, self.index.width
        pending = list(terms)
        for term in pending:
            if term in loaded:
                continue
            loaded[term] = None
            if term.op:
                term.read()
            kind, operands = term.kind, term.operands
            if term.is_new:
                self.added += 1
                self.graph.proposed.setdefault(kind, []).append(term)
                pending += [operand for operand in operands if operand.is_new]
                for operand in operands:
                    self._new_users.setdefault(operand, []).append(term)
            # A pinned op equals no other, whatever it shares with it.
            rest = term if term.pinned else operands[width:]
            beyond_operands = (kind, term.attributes, term.type, term.block, rest)
            key = self._keys.setdefault(beyond_operands, len(self._keys))
            number = index.kinds.get(kind, len(index.kinds))
            self._egglog().add(term.id, number, key, [operand.id for operand in operands[:width]])
            for watcher in index.lone.get(kind, ()):
                if watcher not in self._watching:
                    self._watch(watcher)
            if kind in index.parents:
                for operand in operands:
                    pending += [f for f in self.graph.members(operand) if self._joins(kind, f.kind)]
            if kind in index.children:
                pending += self._users([term], [kind])

    def _users(self, terms: list[Term], kinds: list[str]) -> Iterator[Term]:
        """The ops that use these terms and that a pattern joins to one of these kinds."""
        for term in terms:
            for op in term.source.users if term.source else ():
                if any([self._joins(classify(op.name)[1], kind) for kind in kinds]):
                    yield self.graph.term_of(op)
            for user in self._new_users.get(term, ()):
                for kind in kinds:
                    self._joins(user.kind, kind)

    def _joins(self, parent: str, child: str) -> bool:
        """Whether a pattern has this edge. Patterns are watched once all their edges are seen."""
        edge = (parent, child)
        if edge in self._edges:
            return True
        if edge not in self.index.edges:
            return False
        self._edges.add(edge)
        for watcher in self.index.edges[edge]:
            if watcher.edges <= self._edges:
                self._watch(watcher)
        return True

    def _watch(self, watcher: Watcher) -> None:
        self._watching[watcher] = None
        self._egglog().watch(
            watcher.number, watcher.example.skeleton, self.index.kinds, every=watcher.by_op
        )

    def _egglog(self) -> EGraph:
        self._pending = True
        if self._egraph is None:
            self._egraph = EGraph(self.index, self.index.width, self.index.span)
        return self._egraph

    def add(self, term: Term) -> None:
        self._load([term])

    def union(self, root: Term, result: Term) -> None:
        if result.is_new:
            self._load([result])
        if self._merge(root, result):
            self._egglog().union(root.id, result.id)

    def _merge(self, a: Term, b: Term) -> bool:
        """Join two classes, and load the users to which each now offers a new kind of operand."""
        graph = self.graph
        if graph.find(a) == graph.find(b):
            return False
        sides = [graph.members(a), graph.members(b)]
        kinds = [self._kinds.pop(graph.find(term), {}) or {term.kind: None} for term in (a, b)]
        wanted: list[Term] = []
        for mine, theirs in ((0, 1), (1, 0)):
            gained = [k for k in kinds[theirs] if k not in kinds[mine] and k in self.index.children]
            if gained:
                wanted += self._users(sides[mine], gained)
                wanted += [term for term in sides[theirs] if term.kind in gained]
        graph.merge(a, b)
        self._kinds[graph.find(a)] = kinds[0] | kinds[1]
        self._load(wanted)
        return True

    def _step(self) -> None:
        if self._egraph is None or not self._pending:
            return
        self._pending = False
        by_id, watchers = self.graph.by_id, self.index.watchers
        for row in self._egraph.step():
            if row[0] == MERGED:
                self._merge(by_id[row[1]], by_id[row[2]])
            elif row not in self._reported:
                self._reported.add(row)
                watcher = watchers[row[0]]
                if not watcher.by_op:
                    ids = row[1 : len(watcher.example.calls) + 1]
                    self._matches.append((watcher, [by_id[i] for i in ids]))
                elif not by_id[row[1]].is_new:
                    self.sites.append((watcher, by_id[row[1]]))

    @property
    def exhausted(self) -> bool:
        return not (self._pending or self._matches)

    def matches(self) -> list[tuple[Watcher, list[Term]]]:
        """The matches of rewrite patterns that have not been handed out yet."""
        if not self._matches:
            self._step()
        found, self._matches = self._matches, []
        return found

    def may_exceed(self, limit: int) -> bool:
        """Whether the next iteration, which cannot be interrupted, could yield more matches."""
        graph = self.graph
        span = max((len(watcher.example.calls) for watcher in self._watching), default=1)
        if len(self._loaded) * graph.widest ** (span - 1) <= limit:
            return False
        forms: dict[str, dict[Any, Term]] = {}
        for term in self._loaded:
            key = (graph.find(term), term.attributes, *map(graph.find, term.operands))
            forms.setdefault(term.kind, {})[key] = term
        total = 0
        for watcher in self._watching:
            counts: dict[int, dict[int, int]] = {}
            for call in reversed(watcher.example.calls):
                ways: dict[int, int] = {}
                for term in forms.get(call.kind, {}).values():
                    product = 1
                    for pattern, operand in zip(call.operands, term.operands):
                        if isinstance(pattern, Call):
                            product *= counts[id(pattern)].get(graph.find(operand), 0)
                    ways[graph.find(term)] = ways.get(graph.find(term), 0) + product
                counts[id(call)] = ways
            total += sum(counts[id(watcher.example)].values())
        return total > limit
