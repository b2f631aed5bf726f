"""Equality saturation: apply every rewrite everywhere, until nothing is new or a budget ends."""

import math
import time
from collections.abc import Iterator, Mapping

from ruleengine.dialects.base import IllTypedError
from ruleengine.engine.budget import Stop
from ruleengine.engine.build import rewrite
from ruleengine.engine.options import Options
from ruleengine.engine.prospects import Prospects
from ruleengine.engine.screen import Match, Screen, bound_refusal
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Firing, Term
from ruleengine.errors import RuleError, UnknownError
from ruleengine.language.loader import RuleSet
from ruleengine.language.rules import Kind, Variant


def saturate(
    search: Search,
    rules: RuleSet,
    options: Options,
    deadline: float = math.inf,
    *,
    thorough: bool = False,
) -> Stop:
    """Unless `thorough`, swaps that can lead to no saving are left out."""
    graph, budget = search.graph, options.budget
    ops = graph.view.size
    nodes = 10_000 + 20 * ops if budget.nodes is None else budget.nodes
    screen = Screen(Kind.REWRITE, options.numerics)
    prospects = None if thorough or options.forced else Prospects(search, screen)
    matchers_saw = None

    def is_promising(match: Match) -> bool:
        return not (match[0].swaps and prospects and prospects.lead_nowhere(match[1]))

    for iteration in range(budget.iterations):
        if search.may_exceed(20 * (nodes + ops)):
            return Stop.NODES
        matches: list[Match] = []
        for watcher, terms in search.matches():
            if time.monotonic() > deadline:
                return Stop.TIME
            if not any(map(_is_circular, terms[1:])):
                matches += filter(is_promising, screen.matches(watcher, terms))
        # Matchers read the whole graph, so they wait for the patterns to run dry, or out of time.
        last_chance = iteration in (budget.iterations // 2, budget.iterations - 1)
        if (not matches or last_chance) and matchers_saw != (state := graph.merges):
            matchers_saw = state
            for variant in rules.variants[Kind.MATCHER]:
                matches += [m for m, why in run_matcher(variant, search, options) if not why]
        for variant, terms, bindings in matches:
            if search.added >= nodes:
                return Stop.NODES
            if time.monotonic() > deadline:
                return Stop.TIME
            firing = Firing(variant, terms)
            try:
                result = rewrite(firing, bindings)
            except IllTypedError:
                continue
            search.union(terms[0], result)
            if terms[0] not in graph.results or variant.name in options.forced:
                graph.results[terms[0]] = result, firing
            graph.alternatives.setdefault(graph.find(result), {}).setdefault(result, firing)
        if search.exhausted and matchers_saw == graph.merges:
            return Stop.SATURATED
    return Stop.ITERATIONS


def _is_circular(term: Term) -> bool:
    """Whether it equals one of its operands. Matching through it would unroll it without end."""
    find = term.graph.find
    return find(term) in map(find, term.operands)


def run_matcher(variant: Variant, search: Search, options: Options) -> Iterator[tuple[Match, str]]:
    """What a rule's Python matcher finds, each with why the rule does not apply there, or ""."""
    assert variant.matcher is not None and variant.rewrite is not None
    try:
        found = variant.matcher(search.graph) or ()
    except (UnknownError, IllTypedError):
        return
    for bindings in found if isinstance(found, list | tuple) else [found]:
        root = bindings.get("root") if isinstance(bindings, Mapping) else None
        if not isinstance(root, Term) or any(name not in bindings for name in variant.binds):
            raise RuleError(
                f"the matcher of '{variant.name}' must yield dicts with the keys "
                f"{', '.join(('root', *variant.binds))}, where root is a term",
                variant.rewrite.position,
            )
        if root.dialect is None or root.dialect.name not in variant.dialects:
            continue
        terms = [root, *bindings.get("matched", ())]
        match = variant, terms, {**bindings, "dialect": root.dialect.name}
        why = root.pinned if root.op not in search.graph.loop_of or not root.type.static else ""
        yield match, why or bound_refusal(match, options.numerics)
