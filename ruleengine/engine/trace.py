"""The record of one optimization, from which reports are made."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine import cost
from ruleengine.engine.budget import Stop
from ruleengine.engine.extract import Move
from ruleengine.engine.target import Target
from ruleengine.engine.terms import Term
from ruleengine.errors import Diagnostic
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.types import Type
from ruleengine.ir.view import Op, Place


@dataclass(slots=True)
class Collective:
    kind: str
    type: Type
    groups: ProcessGroups | None
    bytes: int
    launches: int
    picoseconds: int
    op: Op | None
    """Its op in the mirror, which stays readable whatever happens to the module."""
    place: Place | None

    @staticmethod
    def of(term: Term, target: Target) -> "Collective":
        size, times = cost.bytes_moved(term), term.graph.frequencies.of(term.block).times
        time = cost.launch(term, target, size)
        if term.index and term.op:  # A further operand of a variadic op shares its launch.
            time -= cost.launch(term, target, 0)
        launches = 0 if term.index and term.op else times
        groups, place = term.attributes.get("over"), term.op.place if term.op else None
        return Collective(
            term.kind, term.type, groups, size * times, launches, time * times, term.op, place
        )


def launches_by_kind(collectives: Iterable[Collective]) -> dict[str, int]:
    launches: Counter[str] = Counter()
    for collective in collectives:
        launches[collective.kind] += collective.launches
    return dict(launches)


@dataclass(slots=True)
class Change:
    rules: list[str]
    """One entry for each firing, earliest first."""
    replaced: list[tuple[str, Place]]
    """The kind and place of the collectives that went into it, or else of the ops it changed."""
    matched: list[Place]
    saved: int

    @staticmethod
    def of(move: Move) -> "Change":
        matched = [term for firing in move.firings for term in firing.matched]
        places = {term.op: term.op.place for term in matched if term.op}
        collectives = dict.fromkeys(t for t in matched if t.op and t.kind in COLLECTIVES)
        changed = collectives or move.roots
        replaced = [(t.kind, places.get(t.op) or t.op.place) for t in changed if t.op]
        names = [firing.variant.name for firing in move.firings]
        return Change(names, replaced, list(places.values()), move.saved)


@dataclass
class Trace:
    before: list[Collective] = field(default_factory=list)
    after: list[Collective] = field(default_factory=list)
    packing: int = 0
    """The picoseconds of the copies that packing added."""
    changes: list[Change] = field(default_factory=list)
    left_alone: list[tuple[Collective, str]] = field(default_factory=list)
    stop: Stop = Stop.SATURATED
    warnings: list[Diagnostic] = field(default_factory=list)

    def record(self, moves: list[Move]) -> None:
        self.changes += map(Change.of, moves)

    @property
    def time_after(self) -> int:
        return self.packing + sum(collective.picoseconds for collective in self.after)
