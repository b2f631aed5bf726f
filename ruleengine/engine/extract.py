"""Extraction: start from the program as written, and take a rewrite only when the cost falls.

New terms stand just before the op that they replace, and use only what stands before it, so no
move can form a cycle.
"""

from dataclasses import dataclass, field
from itertools import chain

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine.plan import Plan
from ruleengine.engine.terms import Firing, Term, history
from ruleengine.ir.view import Block, Op
from ruleengine.language.vocabulary import CARRIED

_TRIED_PER_ROOT = 8

Candidate = tuple[Term, Term, Firing]
"""A term of the program, what it could become, and the firing that said so."""


@dataclass
class Move:
    """Replacements that were accepted together."""

    roots: list[Term]
    firings: list[Firing]
    saved: int


@dataclass
class Ledger:
    """The bytes that accepted moves keep live for longer, over all rounds."""

    memory: int = 0


@dataclass
class Extraction:
    plan: Plan
    forced: frozenset[str]
    ledger: Ledger
    moves: list[Move] = field(default_factory=list)
    refusals: dict[Term, str] = field(default_factory=dict)
    """For each root that stayed, why its best alternative was not taken."""
    _estimates: dict[Term, float] = field(default_factory=dict)
    _best: dict[tuple[int, Block], Term] = field(default_factory=dict)
    _placed: dict[int, tuple[Term, ...]] = field(default_factory=dict)

    def run(self) -> None:
        graph, plan = self.plan.graph, self.plan
        if not graph.alternatives:
            return
        order = {block: number for number, block in enumerate(graph.view.blocks)}
        roots = [
            (order[term.block], term.op.position, term.index, term)
            for leader in graph.alternatives
            for term in graph.members(graph.by_id[leader])
            if term.op and (not term.pinned or term.op in graph.loop_of)
        ]
        roots.sort(key=lambda entry: entry[:3])
        self._estimate([root for *_, root in roots if not root.pinned])
        # Moves that fail only because a collective has another user may succeed together.
        blocked: dict[Term, dict[Term, Candidate]] = {}
        for *_, root in roots:
            if plan.uses(root):
                self._improve(root, blocked)
        for shared, candidates in blocked.items():
            if len(candidates) >= max(2, plan.uses(shared)) and plan.uses(shared):
                self._attempt(list(candidates.values()), keep=True)

    def _estimate(self, roots: list[Term]) -> None:
        """Pick a form for each class, charging a shared term to its users in equal parts."""
        graph, plan, estimates = self.plan.graph, self.plan, self._estimates
        for term in (*graph.collectives, *roots):
            flow = plan.cost(term) + sum([estimates.get(operand, 0) for operand in term.operands])
            estimates[term] = flow / max(plan.uses(term), 1)
        proposed = sorted(chain(*graph.proposed.values()), key=lambda term: term.id)
        for _ in range(2):
            for term in proposed:
                inputs = (
                    self._best.get((graph.find(o), o.block), o) if o.is_new else o
                    for o in term.operands
                )
                estimate = plan.cost(term) + 1 + sum([estimates.get(each, 0) for each in inputs])
                if term.firing and term.firing.variant.name in self.forced:
                    estimate = 0
                estimates[term] = estimate
                key = (graph.find(term), term.block)
                if key not in self._best or estimate < estimates[self._best[key]]:
                    self._best[key] = term

    def _improve(self, root: Term, blocked: dict[Term, dict[Term, Candidate]]) -> None:
        graph = self.plan.graph
        options = [
            (root, t, f) for t, f in graph.alternatives[graph.find(root)].items() if t is not root
        ]
        options.sort(key=lambda candidate: self._estimates.get(candidate[1], 0))
        best: tuple[int, Candidate] | None = None
        for candidate in options[:_TRIED_PER_ROOT]:
            only = len(options) == 1 or bool(self.forced)
            change, released = self._attempt([candidate], keep=only)
            if root in self.plan.replacements:
                return
            if change is not None and (best is None or change < best[0]):
                best = change, candidate
            for shared in released:
                if any(form.kind in COLLECTIVES for form in graph.members(shared)):
                    blocked.setdefault(shared, {}).setdefault(root, candidate)
        if best is not None and best[0] < 0 and not self.forced:
            self._attempt([best[1]], keep=True)
        elif best is not None:
            self.refusals[root] = (
                f"it would cost {best[0] / 1e6:.3g} us more" if best[0] else "it would save nothing"
            )

    def _attempt(self, candidates: list[Candidate], *, keep: bool) -> tuple[int | None, list[Term]]:
        """Try moves together. Returns the change in cost, and the terms that stayed for others."""
        plan = self.plan
        mark = plan.mark()
        roots: list[Term] = []
        firings: list[Firing] = []
        for root, alternative, firing in candidates:
            if root in plan.replacements or not plan.uses(root):
                continue
            new = self._instantiate(alternative, root, firings)
            if new is None:
                self.refusals[root] = "its operands are not all computed by then"
                plan.undo(mark)
                return None, []
            plan.replace(root, new)
            roots.append(root)
            firings.append(firing)
        change = plan.change - mark[1]
        if plan.slots and not plan.slots_stayed_free(mark):
            self.refusals |= dict.fromkeys(roots, "the loop reads the carried value")
            plan.undo(mark)
            return None, []
        if roots and (change < 0 or self.forced):
            firings = self._credited(roots, firings)
            capped = [f for f in firings if f.memory_limit is not None]
            memory = self.ledger.memory + sum(f.memory for f in capped)
            if any(memory > (f.memory_limit or 0) for f in capped):
                self.refusals |= dict.fromkeys(roots, "it would pass the memory limit")
                plan.undo(mark)
                return None, []
            if keep and (not self.forced or any(f.variant.name in self.forced for f in firings)):
                self.ledger.memory = memory
                self.moves.append(Move(roots, firings, -change))
                return change, []
        released = plan.released_since(mark)
        plan.undo(mark)
        return change, released

    def _credited(self, roots: list[Term], firings: list[Firing]) -> list[Firing]:
        """All firings behind a move. A root may have joined the class by one that built nothing."""
        found, results = history(firings), self.plan.graph.results
        rewritten = {firing.matched[0] for firing in found}
        joined = [results[root][1] for root in roots if root not in rewritten and root in results]
        return history(found + joined) if joined else found

    def _instantiate(self, top: Term, root: Term, firings: list[Firing]) -> Term | None:
        """Give a term a place before the root, reusing what is computed there already."""
        plan, graph = self.plan, self.plan.graph
        assert root.op is not None
        done: dict[tuple[Term, Op], Term] = {}
        forms: dict[tuple[Term, Op], tuple[Term, Op]] = {}
        stack = [(top, root.op)]
        while stack:
            key = term, at = stack[-1]
            if key in done:
                stack.pop()
                continue
            if key not in forms:
                if ready := self._available(term, at, reuse=term is not top):
                    done[key] = ready
                    continue
                form = term if term is top else self._best.get((graph.find(term), term.block), term)
                anchor = _enclosing(at, form.block)
                if not term.is_new or anchor is None:
                    return None
                forms[key] = form, anchor
                if form.kind in CARRIED and form.attributes["slot"].loop.op is not root.op:
                    return None
                wanted = _operand_sites(form, anchor)
                if any(site in forms and site not in done for site in wanted):
                    return None
                stack += wanted
                continue
            form, anchor = forms[key]
            operands = tuple([done[site] for site in _operand_sites(form, anchor)])
            copy = graph.copy(form, operands)
            after = root.block.ops[root.op.position + 1]
            if form.kind in CARRIED or any([plan.anchors.get(o) is after for o in operands]):
                anchor = after if form.block is root.block else anchor
            plan.set(plan.anchors, copy, anchor)
            leader = graph.find(term)
            plan.set(self._placed, leader, (*self._placed.get(leader, ())[-3:], copy))
            firings += [form.firing] if form.firing else []
            done[key] = copy
        return done[top, root.op]

    def _available(self, term: Term, at: Op, *, reuse: bool) -> Term | None:
        """A term of this class that is computed before `at`, and may be used there."""
        plan, graph = self.plan, self.plan.graph
        if not term.is_new and self._is_before(found := plan.resolve(term), at):
            return found
        placed = self._placed.get(graph.find(term), ())
        members = graph.members(term)[:32] if reuse and not self.forced else ()
        for other in (*placed, *(plan.resolve(m) for m in members if not m.is_new)):
            if plan.uses(other) and self._is_before(other, at) and other.kind not in CARRIED:
                return other
        return None

    def _is_before(self, term: Term, at: Op) -> bool:
        outer = _enclosing(at, term.block)
        if outer is None:
            return False
        if term.is_new:
            return self.plan.anchors[term].position <= outer.position
        return term.op is None or term.op.position < outer.position


def _operand_sites(form: Term, anchor: Op) -> list[tuple[Term, Op]]:
    at = form.attributes["slot"].loop.body.ops[-1] if form.kind in CARRIED else anchor
    return [(operand, at) for operand in form.operands]


def _enclosing(op: Op, block: Block) -> Op | None:
    """The op in `block` that is, or holds, this one."""
    while op.block is not block:
        if op.block.parent is None:
            return None
        op = op.block.parent
    return op
