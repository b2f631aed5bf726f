"""The program as it would be after some replacements, with the exact change in its cost.

Use counts make that a DAG cost: a term is paid for once, and only while something needs it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ruleengine.engine.build import PACK, UNPACK
from ruleengine.engine.cost import cost
from ruleengine.engine.facts.loops import Slot
from ruleengine.engine.graph import Graph
from ruleengine.engine.target import Target
from ruleengine.engine.terms import Term
from ruleengine.ir.view import CALLS, Op
from ruleengine.language.vocabulary import CARRIED

_ABSENT = object()


class Plan:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph = graph
        self.target = target
        self.change = 0
        """The cost of the planned program, less that of the original."""
        self.replacements: dict[Term, Term] = {}
        self.anchors: dict[Term, Op] = {}
        """For each new term that has a place, the op that it stands before."""
        self.slots: dict[Slot, Term] = {}
        """Loop slots that now carry a new sum or stack."""
        self._retired: dict[Term, Slot] = {}
        """The old contents of those slots."""
        self.counts: dict[Term, int] = {}
        self._costs: dict[Term, int] = {}
        self._log: list[tuple[dict[Any, Any], Any, Any]] = []

    def mark(self) -> tuple[int, int]:
        return len(self._log), self.change

    def undo(self, mark: tuple[int, int]) -> None:
        length, self.change = mark
        log = self._log
        while len(log) > length:
            table, key, old = log.pop()
            if old is _ABSENT:
                del table[key]
            else:
                table[key] = old

    def set(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        """Change an entry in a way that `undo` reverts."""
        self._log.append((table, key, table.get(key, _ABSENT)))
        table[key] = value

    def released_since(self, mark: tuple[int, int]) -> list[Term]:
        """The terms that have lost uses, but not all."""
        before: dict[Term, int] = {}
        for table, term, old in self._log[mark[0] :]:
            if table is self.counts and term not in before:
                before[term] = old
        return [term for term, count in before.items() if 0 < self.counts[term] < count]

    def uses(self, term: Term) -> int:
        count = self.counts.get(term)
        return _written_uses(term) if count is None else count

    def resolve(self, term: Term) -> Term:
        while term in self.replacements:
            term = self.replacements[term]
        return term

    def cost(self, term: Term) -> int:
        found = self._costs.get(term)
        if found is None:
            found = self._costs[term] = cost(term, self.target)
        return found

    def replace(self, old: Term, new: Term) -> None:
        count = self.uses(old)
        self._adjust([(old, -count), (new, count)])
        self.set(self.replacements, old, new)

    def _adjust(self, pending: list[tuple[Term, int]]) -> None:
        """Change use counts, last first. A term that comes or goes takes its operands along."""
        counts, log = self.counts, self._log
        while pending:
            term, delta = pending.pop()
            before = counts.get(term)
            if before is None:
                before = _written_uses(term)
            log.append((counts, term, before))
            counts[term] = before + delta
            if (before > 0) == (before + delta > 0):
                continue
            if term.kind in CARRIED:
                slot = term.attributes["slot"]
                if self.slots.get(slot) is term:
                    continue
                # The loop no longer needs what the slot carried. Claimed twice, it carries nothing.
                self.set(self.slots, slot, None if slot in self.slots else term)
                for old in (slot.argument, slot.tested, slot.result):
                    self.set(self._retired, old, slot)
                pending += [(self.resolve(slot.start), -1), (self.resolve(slot.next), -1)]
            elif not self.is_removable(term):
                continue
            step = 1 if delta > 0 else -1
            self.change += step * self.cost(term)
            for operand in self.needs(term):
                pending.append(
                    (self.resolve(operand) if operand in self.replacements else operand, step)
                )

    def needs(self, term: Term) -> Sequence[Term]:
        """The operands, with those that rules do not see, such as a constant that gives a shape."""
        if term.op and len(term.op.operands) != len(term.operands):
            return [self.graph.term(value) for value in term.op.operands]
        return term.operands

    def is_removable(self, term: Term) -> bool:
        op = term.op
        if op is None:
            return term.is_new
        if len(op.results) != 1 or op.name in CALLS or term.kind == "custom_call":
            return False
        return not term.pinned if op.blocks else self.graph.is_pure(op)

    def slots_stayed_free(self, mark: tuple[int, int]) -> bool:
        """Whether still nothing reads the old contents of a slot that carries a new term."""
        touched = (key for _, key, _ in self._log[mark[0] :] if key in self._retired)
        return all(self.slots[self._retired[old]] and not self.uses(old) for old in touched)

    def added(self) -> Iterator[Term]:
        carried = set(self.slots.values())
        return (term for term in self.anchors if self.uses(term) or term in carried)

    def removed(self) -> Iterator[Term]:
        return (
            t for t, count in self.counts.items() if not count and t.op and self.is_removable(t)
        )

    def packing(self) -> int:
        return sum(self.cost(term) for term in self.added() if term.kind in (PACK, UNPACK))


def _written_uses(term: Term) -> int:
    """An op that the program itself left unused counts as used, so that it stays."""
    return max(len(term.source.users), term.op is not None) if term.source else 0
