"""`collect` rules: cut the matched ops into independent buckets, and let the cost decide each."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine import cost
from ruleengine.engine.build import PACK, PART, UNPACK, PerMember, rewrite
from ruleengine.engine.extract import Move
from ruleengine.engine.options import Options
from ruleengine.engine.plan import Plan
from ruleengine.engine.schedule import Dependencies
from ruleengine.engine.screen import Match
from ruleengine.engine.terms import Firing, Term
from ruleengine.errors import UnknownError
from ruleengine.ir.attributes import NO_ATTRIBUTES, identity
from ruleengine.ir.view import Block, Op
from ruleengine.language.patterns import Bindings
from ruleengine.language.rules import Variant

_NO_CAP = 1 << 63


@dataclass(slots=True)
class _Member:
    variant: Variant
    term: Term
    op: Op
    bindings: Bindings
    key: Hashable
    size: int


@dataclass
class Collection:
    plan: Plan
    options: Options
    moves: list[Move] = field(default_factory=list)
    orders: dict[Block, list[int]] = field(default_factory=dict)
    """The new order of each block that has a bucket."""
    refusals: dict[Term, str] = field(default_factory=dict)
    _limits: dict[Hashable, dict[str, int]] = field(default_factory=dict)

    def run(self, matches: list[Match]) -> None:
        by_block: dict[Block, dict[int, _Member]] = {}
        for variant, terms, bindings in matches:
            root = terms[0]
            assert root.op is not None
            members = by_block.setdefault(root.block, {})
            if root.op.position in members:
                continue
            if member := self._member(variant, root, bindings):
                members[root.op.position] = member
                self.refusals.pop(root, None)
        for block, members in by_block.items():
            self._collect(block, members)

    def _member(self, variant: Variant, root: Term, bindings: Bindings) -> _Member | None:
        assert root.op is not None
        try:
            shared = [self._comparable(same(bindings)) for same in variant.same]
            key = (variant, root.block, *shared)
            if key not in self._limits:
                self._limits[key] = {name: e.number(bindings) for name, e in variant.limits.items()}
        except UnknownError as error:
            self.refusals[root] = str(error)
            return None
        size, target = cost.bytes_moved(root), self.plan.target
        if size > self._limits[key].get("bytes", _NO_CAP):
            self.refusals[root] = "it is larger than a bucket"
            return None
        if PACK in variant.builds and root.kind in COLLECTIVES and not self.options.forced:
            if root.kind in target.merged_by_compiler:
                self.refusals[root] = "on this target the compiler merges such launches itself"
                return None
            copies = sum([cost.packing(each.type, target) for each in (root, *root.operands)])
            if copies >= cost.launch(root, target, 0):
                self.refusals[root] = "packing it would cost more than its launch"
                return None
        return _Member(variant, root, root.op, bindings, key, size)

    def _comparable(self, value: Any) -> Any:
        if type(value) is Term:
            return (Term, self.plan.graph.find(value))
        return tuple(map(self._comparable, value)) if type(value) is tuple else identity(value)

    def _collect(self, block: Block, members: dict[int, _Member]) -> None:
        numbers: dict[Hashable, int] = {}
        keys = {at: numbers.setdefault(member.key, len(numbers)) for at, member in members.items()}
        sizes = np.bincount(list(keys.values())).tolist() if keys else []
        for at in [at for at, key in keys.items() if sizes[key] == 1]:
            self.refusals[members[at].term] = "nothing else in its block has the same key"
            del keys[at]
        if not keys:
            return
        dependencies = Dependencies(block, self.plan.graph.is_pure)
        spaced = any(limits.get("distance") for limits in self._limits.values())
        depths = dependencies.depths() if spaced else []
        early = np.zeros(len(block.ops), np.int64)
        accepted = []
        for wave in dependencies.waves(keys):
            if len(wave) == 1:
                self.refusals[members[wave[0]].term] = (
                    "the others with its key come before or after it"
                )
                continue
            for bucket in self._buckets([members[at] for at in wave], depths, early):
                if len(bucket) == 1:
                    self.refusals[bucket[0].term] = "the limits leave it a bucket of its own"
                elif why := self._try(bucket):
                    self.refusals |= dict.fromkeys((member.term for member in bucket), why)
                else:
                    accepted.append([member.op.position for member in bucket])
        if accepted:
            self.orders[block] = dependencies.order(accepted)

    def _buckets(
        self, wave: list[_Member], depths: list[int], early: Any
    ) -> Iterator[list[_Member]]:
        """Cut a wave by its rule's limits. `early` is the memory that buckets take in advance."""
        limits = self._limits[wave[0].key]
        count, cap = limits.get("count") or _NO_CAP, limits.get("bytes", _NO_CAP)
        runs = [wave[start : start + count] for start in range(0, len(wave), count)]
        if distance := limits.get("distance"):
            runs = [piece for run in runs for piece in _cut_by_depth(run, depths, distance)]
        for run in runs:
            bucket: list[_Member] = []
            total = 0
            for member in run:
                span = slice((bucket[0] if bucket else member).op.position, member.op.position)
                full = total + member.size > cap
                if "memory" in limits and not full:
                    full = early[span].max(initial=0) + member.term.bytes > limits["memory"]
                    early[span] += 0 if full else member.term.bytes
                if full and bucket:
                    yield bucket
                    bucket, total = [], 0
                bucket.append(member)
                total += member.size
            yield bucket

    def _try(self, bucket: list[_Member]) -> str:
        """Replace a bucket's members if that is cheaper. Returns why not, or ""."""
        plan, first = self.plan, bucket[0]
        variant, terms = first.variant, [member.term for member in bucket]
        assert variant.rewrite is not None
        shared = {same.text for same in variant.same} | {"dialect"}
        bindings = first.bindings | {
            name: PerMember([member.bindings[name] for member in bucket])
            for name in variant.rewrite.names - shared
            if name in first.bindings and not isinstance(first.bindings[name], dict)
        }
        firing = Firing(variant, terms)
        try:
            result = rewrite(firing, bindings, terms)
        except IllTypedError as error:
            return str(error)
        mark, replaced = plan.mark(), set(terms)
        pending = [result]
        for term in pending:
            if term in replaced:
                plan.undo(mark)
                return "the rewrite uses one of the ops that it replaces"
            if term.is_new and term not in plan.anchors:
                plan.set(plan.anchors, term, first.op)
                pending += term.operands
        for index, term in enumerate(terms):
            part = result
            if result.kind == UNPACK:
                part = plan.graph.new(
                    PART, term.dialect, term.block, (result,), NO_ATTRIBUTES, term.type, firing
                )
                part.index = index
            plan.replace(term, part)
        if plan.change >= mark[1] and variant.name not in self.options.forced:
            extra = (plan.change - mark[1]) / 1e6
            plan.undo(mark)
            return f"merging its bucket would cost {extra:.3g} us more"
        self.moves.append(Move(terms, [firing], mark[1] - plan.change))
        return ""


def _cut_by_depth(run: list[_Member], depths: list[int], distance: int) -> list[list[_Member]]:
    pieces: list[list[_Member]] = []
    last = None
    for member in sorted(run, key=lambda m: depths[m.op.position]):
        depth = depths[member.op.position]
        if last is None or depth - last > distance:
            pieces.append([])
        pieces[-1].append(member)
        last = depth
    return [sorted(piece, key=lambda m: m.op.position) for piece in pieces]
