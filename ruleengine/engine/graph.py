"""All the terms of one view of a program, and which of them are known to be equal.

egglog decides what is equal. This is the copy of its classes that Python code reads.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ruleengine.dialects.base import COMMUTATIVE, Dialect, Setting
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.registry import LOOPS, Purity, classify
from ruleengine.engine.facts.constants import Constants
from ruleengine.engine.facts.frequency import Frequencies
from ruleengine.engine.facts.loops import Loop
from ruleengine.engine.facts.uniformity import Uniformity
from ruleengine.engine.terms import ARGUMENT, Firing, Term
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes
from ruleengine.ir.types import Type
from ruleengine.ir.view import Block, Op, Value, View


class Graph:
    """What a matcher is given. `terms`, `loops` and the terms' own properties are its interface."""

    def __init__(self, view: View, setting: Setting) -> None:
        self.view = view
        self.setting = setting
        self.is_pure = Purity(view)
        self.constants = Constants(self)
        self.frequencies = Frequencies(self)
        self.uniformity = Uniformity(self)
        self.by_id: list[Term] = []
        self.ops: dict[str, list[Op]] = {}
        """The program's ops by kind."""
        for name, ops in view.by_name.items():
            self.ops.setdefault(classify(name)[1], []).extend(ops)
        self.proposed: dict[str, list[Term]] = {}
        """The terms that rules added, by kind."""
        self.alternatives: dict[int, dict[Term, Firing]] = {}
        """For each class, the terms that a rewrite gave as its result."""
        self.results: dict[Term, tuple[Term, Firing]] = {}
        """What each term was first rewritten to."""
        self.memo: dict[Any, Any] = {}
        """For a rule's Python code to keep what it has worked out about this program."""
        self.merges = 0
        self.widest = 1
        """The most terms in one class."""
        self._original: dict[Any, Term] = {}
        self._built: dict[tuple[Any, ...], Term] = {}
        self._sorts: dict[tuple[Any, bool, bool], int] = {}
        self._sort_of: dict[Block, int] = {}
        self._leader: dict[int, int] = {}
        self._members: dict[int, list[Term]] = {}

    def term(self, value: Value) -> Term:
        term = self._original.get(value)
        if term is None:
            dialect, kind = classify(value.op.name) if value.op else (None, ARGUMENT)
            term = Term(self, kind, dialect, value.block, value.op, value, value.index)
            self._original[value] = term
        return term

    def term_of(self, op: Op, index: int = 0) -> Term:
        """One of an op's terms. An op without results has them too."""
        if op.results:
            return self.term(op.results[index])
        if (op, index) not in self._original:
            dialect, kind = classify(op.name)
            self._original[op, index] = Term(self, kind, dialect, op.block, op, None, index)
        return self._original[op, index]

    def terms_of(self, op: Op) -> list[Term]:
        if len(op.results) == 1:
            return [self.term(op.results[0])]
        dialect = classify(op.name)[0]
        return [self.term_of(op, index) for index in range(dialect.width(op) if dialect else 1)]

    def written_terms(self, kind: str) -> Iterator[Term]:
        """The terms of this kind that stand in the program."""
        return (term for op in self.ops.get(kind, ()) for term in self.terms_of(op))

    def terms(self, kind: str) -> list[Term]:
        """The terms of this kind: the program's, then those that rules added."""
        return [*self.written_terms(kind), *self.proposed.get(kind, ())]

    @cached_property
    def collectives(self) -> list[Term]:
        return [term for kind in COLLECTIVES for term in self.written_terms(kind) if term.dialect]

    @cached_property
    def loop_of(self) -> dict[Op, Loop]:
        return {op: Loop(self, op) for op in self.view.named(*LOOPS) if Loop.is_regular(op)}

    @property
    def loops(self) -> list[Loop]:
        return list(self.loop_of.values())

    def loop_with_body(self, block: Block) -> Loop | None:
        loop = self.loop_of.get(block.parent) if block.parent else None
        return loop if loop and loop.body is block else None

    def sort_of(self, block: Block) -> int:
        """A number shared by blocks that guards cannot tell apart, such as all reducers."""
        if block not in self._sort_of:
            facts = block.module, self.frequencies.of(block).in_loop, block in self.view.unordered
            self._sort_of[block] = self._sorts.setdefault(facts, len(self._sorts))
        return self._sort_of[block]

    def new(
        self,
        kind: str,
        dialect: Dialect | None,
        block: Block,
        operands: tuple[Term, ...],
        attributes: Attributes,
        result: Type,
        firing: Firing | None,
    ) -> Term:
        term = Term(self, kind, dialect, block)
        term.operands, term.attributes, term.type = operands, attributes, result
        term.written, term.pinned, term.firing = NO_ATTRIBUTES, "", firing
        return term

    def copy(self, term: Term, operands: tuple[Term, ...]) -> Term:
        """A new term that differs from another only in its operands."""
        return self.new(
            term.kind, term.dialect, term.block, operands, term.attributes, term.type, term.firing
        )

    def build(
        self,
        kind: str,
        dialect: Dialect,
        block: Block,
        operands: tuple[Term, ...],
        attributes: Attributes,
        result: Type,
        firing: Firing | None,
    ) -> Term:
        """Like `new`, but building the same term twice gives the first."""
        ids = [operand.id for operand in operands]
        key = (kind, block, attributes, result, *(sorted(ids) if kind in COMMUTATIVE else ids))
        term = self._built.get(key)
        if term is None:
            term = self._built[key] = self.new(
                kind, dialect, block, operands, attributes, result, firing
            )
        return term

    def find(self, term: Term) -> int:
        """The id of the term's class."""
        return self._leader.get(term.id, term.id)

    def members(self, term: Term) -> list[Term]:
        return self._members.get(self.find(term)) or [term]

    def merge(self, a: Term, b: Term) -> None:
        """Record that two terms of different classes are equal."""
        if len(self.members(a)) < len(self.members(b)):
            a, b = b, a
        keep, drop, moved = self.find(a), self.find(b), self.members(b)
        self._members.setdefault(keep, [a]).extend(moved)
        self._members.pop(drop, None)
        self.merges += 1
        self.widest = max(self.widest, len(self._members[keep]))
        for term in moved:
            self._leader[term.id] = keep
        if drop in self.alternatives:
            self.alternatives.setdefault(keep, {}).update(self.alternatives.pop(drop))
