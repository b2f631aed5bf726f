"""From a skeleton's match to the rules that apply there: attributes, guards and numerics."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ruleengine.engine.index import Watcher
from ruleengine.engine.terms import Term
from ruleengine.ir.attributes import identity
from ruleengine.language.expressions import Expression
from ruleengine.language.patterns import Bindings, Call
from ruleengine.language.rules import Kind, Variant
from ruleengine.language.vocabulary import CARRIED

Match = tuple[Variant, list[Term], Bindings]
Survivor = tuple[Variant, Call, list[Expression]]
"""A rule that types and attributes do not rule out, its pattern, and the guards left to test."""


def numerics_refusal(variant: Variant, terms: Iterable[Term], allowed: str | None) -> str:
    """Why the user's numerics option rules this rewrite out, or ""."""
    if variant.numerics == "exact" or allowed in ("approximate", variant.numerics):
        return ""
    if variant.numerics == "reorder" and allowed is None:
        types = (each.dtype for term in terms for each in (term, *_own_operands(term)))
        narrow = next((dtype for dtype in types if dtype.is_float and dtype.bits < 32), None)
        return f"reordering sums of {narrow} needs numerics 'reorder'" if narrow else ""
    return f"the rule needs numerics '{variant.numerics}'"


def _own_operands(term: Term) -> tuple[Term, ...]:
    """What else a loop carries has no bearing on one of its results."""
    return () if term.op in term.graph.loop_of else term.operands


def guard_refusal(guards: Iterable[Expression], bindings: Bindings) -> str:
    for guard in guards:
        if not (verdict := guard.holds(bindings)):
            outcome = "cannot be decided" if verdict is None else "is false"
            return f"the guard '{guard.text}' {outcome}"
    return ""


def bind(variant: Variant, pattern: Call, terms: Sequence[Term], bindings: Bindings) -> str:
    """Bind a pattern to its terms. Returns why it does not fit them, or ""."""
    root = terms[0]
    if root.dialect is None or root.dialect.name not in variant.dialects:
        return f"the rule is for {', '.join(variant.dialects)}"
    bindings["root"], bindings["dialect"] = root, root.dialect.name
    if variant.kind not in (Kind.REQUIRE, Kind.SET):
        for term in terms:
            if term.pinned:
                return term.pinned
        for parent, term in zip(pattern.parents, terms[1:]):
            user = terms[parent]
            block = user.attributes["slot"].loop.body if user.kind in CARRIED else user.block
            if term.block is not block or term.dialect is not root.dialect:
                return f"its {term.kind} is in another block"
    return pattern.bind(terms, bindings)


def refusal(variant: Variant, pattern: Call, terms: list[Term], numerics: str | None) -> str:
    """Why a rule does not apply where its skeleton matched, or ""."""
    bindings: Bindings = {}
    why = bind(variant, pattern, terms, bindings)
    return why or bound_refusal((variant, terms, bindings), numerics)


def bound_refusal(match: Match, numerics: str | None) -> str:
    """Why a rule does not apply though its variables are bound, or ""."""
    variant, terms, bindings = match
    return guard_refusal(variant.guards, bindings) or numerics_refusal(variant, terms, numerics)


class Screen:
    """Tests one kind of rule. What types and attributes settle is worked out once for like ops."""

    def __init__(self, kind: Kind, numerics: str | None = None) -> None:
        self._kind = kind
        self._numerics = numerics
        self._survivors: dict[Any, list[Survivor]] = {}

    def matches(self, watcher: Watcher, terms: list[Term]) -> Iterator[Match]:
        """A match for each rule that applies. Of a rule's commuted twins, the first that fits."""
        if self._kind not in watcher.patterns:
            return
        last = None
        for variant, pattern, guards in self.survivors(watcher, terms):
            if variant is not last:
                bindings: Bindings = {"root": terms[0], "dialect": terms[0].dialect.name}  # type: ignore[union-attr]
                pattern.bind(terms, bindings)
                if not guards or not guard_refusal(guards, bindings):
                    last = variant
                    yield variant, terms, bindings

    def survivors(self, watcher: Watcher, terms: list[Term]) -> list[Survivor]:
        """The rules that may apply to these terms, and so to all like them."""
        home = terms[0].block
        key: list[Any] = [watcher, terms[0].graph.sort_of(home)]
        for term in terms:
            block = None if term.block is home else (term.block, home)
            key += (term.attributes, term.written, term.pinned, term.type, block, term.dialect)
            key += [operand.type for operand in term.operands]
            if watcher.reads_constants:
                key += [identity(operand.value) for operand in term.operands]
            if watcher.reads_rest:
                key.append(term)
        survivors = self._survivors.get(signature := tuple(key))
        if survivors is None:
            survivors = self._survivors[signature] = list(self._sift(watcher, terms))
        return survivors

    def _sift(self, watcher: Watcher, terms: list[Term]) -> Iterator[Survivor]:
        for variant, pattern in watcher.patterns[self._kind]:
            bindings: Bindings = {}
            if bind(variant, pattern, terms, bindings):
                continue
            if numerics_refusal(variant, terms, self._numerics):
                continue
            # Guards run in order, since an earlier one may protect a later one.
            guards = variant.guards
            settled = next((i for i, guard in enumerate(guards) if not guard.by_type), len(guards))
            if guard_refusal(guards[:settled], bindings):
                continue
            wanted = variant.requirements if settled == len(guards) else ()
            if wanted and all(r.by_type and r.holds(bindings) is not False for r in wanted):
                continue
            yield variant, pattern, list(guards[settled:])

    def at_sites(self, sites: Iterable[tuple[Watcher, Term]]) -> Iterator[Match]:
        """The matches among the ops as written."""
        for watcher, root in sites:
            terms = watcher.example.follow(root) if watcher.edges else [root]
            if terms is not None:
                yield from self.matches(watcher, terms)
