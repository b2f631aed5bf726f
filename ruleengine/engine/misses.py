"""Where a rule came nearest to firing, and what stopped it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from ruleengine.dialects.base import IllTypedError
from ruleengine.engine.build import rewrite
from ruleengine.engine.collect import Collection
from ruleengine.engine.extract import Extraction, Ledger
from ruleengine.engine.inline import CallGraph
from ruleengine.engine.optimize import across_calls
from ruleengine.engine.options import Options
from ruleengine.engine.plan import Plan
from ruleengine.engine.saturate import run_matcher, saturate
from ruleengine.engine.screen import Match, Screen, bind, bound_refusal
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Firing, Term
from ruleengine.engine.validate import checked
from ruleengine.errors import Position
from ruleengine.ir.program import Source
from ruleengine.language.loader import RuleSet
from ruleengine.language.patterns import Bindings, Call
from ruleengine.language.rules import Kind, Rule, Variant


class Stage(IntEnum):
    """How far a rule got."""

    SHAPE = 0
    ATTRIBUTES = 1
    GUARDS = 2
    REWRITE = 3
    COST = 4


@dataclass(frozen=True)
class Miss:
    stage: Stage
    ops: int
    """How many of the pattern's ops were found."""
    position: Position
    kind: str
    reason: str


def misses(source: Source, rule: Rule, rules: RuleSet, options: Options) -> list[Miss]:
    """The rule's best try at each op of the input that it could start at, nearest first."""
    search = checked(source, rules, options)[0]
    search = across_calls(search, CallGraph(search.graph.view), rules, options)
    saturate(search, rules, options, thorough=True)
    refusals = _refusals(rule, search, options)
    best: dict[Term, Miss] = {}
    for variant in rule.variants:
        for root, stage, ops, reason in _tries(variant, search, options):
            if root.is_new and stage is Stage.SHAPE:
                continue
            op = next((form.op for form in (root, *root.forms) if form.op), None)
            if stage is Stage.COST and rule.kind not in (Kind.REQUIRE, Kind.SET):
                causes = (refusals[form] for form in root.forms if form in refusals)
                reason = f"matched, but {next(causes, 'another rewrite was cheaper')}"
            if op and (root not in best or (stage, ops) > (best[root].stage, best[root].ops)):
                best[root] = Miss(stage, ops, source.position(op.place), root.kind, reason)
    return sorted(
        dict.fromkeys(best.values()), key=lambda miss: (-miss.stage, -miss.ops, miss.position)
    )


def _refusals(rule: Rule, search: Search, options: Options) -> dict[Term, str]:
    """Why the cost model, or a limit, turned down what was proposed for each term."""
    plan = Plan(search.graph, options.target)
    if rule.kind is Kind.COLLECT:
        collection = Collection(plan, options)
        found = Screen(Kind.COLLECT, options.numerics).at_sites(search.sites)
        collection.run([match for match in found if match[0].name == rule.name])
        return collection.refusals
    extraction = Extraction(plan, frozenset(), Ledger())
    extraction.run()
    return extraction.refusals


def _tries(
    variant: Variant, search: Search, options: Options
) -> Iterator[tuple[Term, Stage, int, str]]:
    if variant.matcher:
        for match, why in run_matcher(variant, search, options):
            yield (match[1][0], Stage.GUARDS, 1, why) if why else _built(match)
    for pattern in variant.patterns:
        for root in search.graph.terms(pattern.kind):
            terms, why = _descend(pattern, root)
            bindings: Bindings = {}
            if why:
                yield root, Stage.SHAPE, len(terms), why
            elif why := bind(variant, pattern, terms, bindings):
                yield root, Stage.ATTRIBUTES, len(terms), why
            elif why := bound_refusal((variant, terms, bindings), options.numerics):
                yield root, Stage.GUARDS, len(terms), why
            else:
                yield _built((variant, terms, bindings))


def _built(match: Match) -> tuple[Term, Stage, int, str]:
    variant, terms, bindings = match
    if variant.kind in (Kind.REWRITE, Kind.MATCHER):
        try:
            rewrite(Firing(variant, terms), bindings)
        except IllTypedError as error:
            return terms[0], Stage.REWRITE, len(terms), f"the rewrite cannot be built: {error}"
    return terms[0], Stage.COST, len(terms), "matched, and all is already as the rule asks"


def _descend(pattern: Call, term: Term) -> tuple[list[Term], str]:
    """The terms that fit the pattern's ops from the top, and the first sub-pattern none fits."""
    terms, why = [term], ""
    for index, inner in enumerate(pattern.operands):
        if not isinstance(inner, Call):
            continue
        if index >= len(term.operands):
            return terms, f"this {term.kind} has {len(term.operands)} operands"
        operand = term.operands[index]
        tries = [_descend(inner, form) for form in operand.forms if form.kind == inner.kind]
        tries.append(([], f"operand {index} of {term.kind} is {operand.kind}, not {inner}"))
        found, failed = max(tries, key=lambda t: (not t[1], len(t[0])))
        terms, why = terms + found, why or failed
    return terms, why
