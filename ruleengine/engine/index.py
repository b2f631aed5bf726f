"""A rule set's patterns, arranged by the ops that they hold and how those are joined."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ruleengine.language.loader import RuleSet
from ruleengine.language.patterns import Call, Skeleton
from ruleengine.language.rules import Kind, Variant

Edge = tuple[str, str]
"""The kind of an op, and the kind of one of its operands."""


@dataclass(eq=False)
class Watcher:
    """The patterns that share a skeleton, and so one egglog rule."""

    number: int
    example: Call
    by_op: bool
    """Whether its rules are about each op as written, rather than about classes of equal terms."""
    edges: frozenset[Edge]
    patterns: dict[Kind, list[tuple[Variant, Call]]] = field(default_factory=dict)
    tests_constants: bool = False
    """Whether a guard asks for an operand's value."""
    reads_constants: bool = False
    """Whether a guard or a pattern does."""
    reads_rest: bool = False
    numbers: set[frozenset[Any]] = field(default_factory=set)
    """For each pattern, the constants that it needs."""

    def add(self, variant: Variant, pattern: Call) -> None:
        self.patterns.setdefault(variant.kind, []).append((variant, pattern))
        tests = (*variant.guards, *variant.requirements)
        self.tests_constants |= any(test.reads_constants for test in tests)
        self.reads_constants |= self.tests_constants or bool(pattern.numbers)
        self.reads_rest |= any(call.rest not in (None, "_") for call in pattern.calls)
        self.numbers.add(pattern.numbers)


class Index:
    def __init__(self, watchers: list[Watcher]) -> None:
        calls = [call for watcher in watchers for call in watcher.example.calls]
        self.watchers = watchers
        self.kinds = {kind: n for n, kind in enumerate(dict.fromkeys(c.kind for c in calls))}
        self.width = max([1, *(len(call.operands) for call in calls)])
        """The most operands that a pattern looks at."""
        self.span = max([2, *(len(watcher.example.calls) for watcher in watchers)])
        """The most ops in one pattern."""
        self.edges: dict[Edge, list[Watcher]] = {}
        self.lone: dict[str, list[Watcher]] = {}
        """The watchers of a single op, by its kind."""
        for watcher in watchers:
            for edge in sorted(watcher.edges):
                self.edges.setdefault(edge, []).append(watcher)
            if not watcher.edges:
                self.lone.setdefault(watcher.example.kind, []).append(watcher)
        self.parents = {parent for parent, _ in self.edges}
        self.children = {child for _, child in self.edges}


@lru_cache(maxsize=64)
def index_of(rules: RuleSet, dialects: frozenset[str]) -> Index:
    """The index of the rules that serve any of these dialects."""
    watchers: dict[tuple[Skeleton, bool], Watcher] = {}
    for kind, variants in rules.variants.items():
        by_op = kind is not Kind.REWRITE
        for variant in variants:
            if dialects.isdisjoint(variant.dialects):
                continue
            for pattern in variant.patterns:
                if (key := (pattern.skeleton, by_op)) not in watchers:
                    watchers[key] = Watcher(len(watchers), pattern, by_op, _edges(pattern))
                watchers[key].add(variant, pattern)
    return Index(list(watchers.values()))


def _edges(pattern: Call) -> frozenset[Edge]:
    calls = pattern.calls
    return frozenset((calls[p].kind, call.kind) for p, call in zip(pattern.parents, calls[1:]))
