"""One program's way through the engine: validate, rewrite in rounds, collect, write, verify."""

import math
import time

from jaxlib.mlir import ir

from ruleengine.engine.annotate import annotate
from ruleengine.engine.budget import Stop
from ruleengine.engine.build import PACK
from ruleengine.engine.collect import Collection
from ruleengine.engine.extract import Extraction, Ledger
from ruleengine.engine.inline import CallGraph
from ruleengine.engine.lowering.lower import lower, lowers
from ruleengine.engine.options import Options
from ruleengine.engine.plan import Plan
from ruleengine.engine.saturate import saturate
from ruleengine.engine.screen import Screen, refusal
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Term
from ruleengine.engine.trace import Collective, Trace
from ruleengine.engine.validate import checked, survey
from ruleengine.engine.write import write
from ruleengine.errors import Position, RuleError
from ruleengine.ir.program import Source
from ruleengine.ir.view import View
from ruleengine.language.loader import RuleSet
from ruleengine.language.rules import Kind

MAX_ROUNDS = 8
"""One round's result can enable another's: a collective leaves nested loops one at a time."""


def optimize(source: Source, rules: RuleSet, options: Options) -> tuple[ir.Module, Trace]:
    search, warnings = checked(source, rules, options)
    seconds = options.budget.seconds
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    module = search.graph.view.module
    if lowers(rules) and search.graph.view.of_dialect("lmhlo"):
        trace = Trace(changes=lower(source, search, rules, options), warnings=warnings)
        _verify(module, source, trace)
        return module, trace
    calls = CallGraph(search.graph.view)
    trace = _transform(across_calls(search, calls, rules, options), rules, options, deadline)
    needed = calls.needed(change.matched for change in trace.changes)
    if needed != calls.inlined:
        # Some functions were inlined for nothing. Keep them, unless that loses something.
        other = source.parse()
        CallGraph(View(other)).inline(needed)
        attempt = _transform(survey(other, rules, options), rules, options, deadline)
        if attempt.time_after <= trace.time_after and (not options.forced or attempt.changes):
            attempt.before = trace.before
            module, trace = other, attempt
        elif not trace.changes:
            module = source.parse()
    if trace.changes:
        _verify(module, source, trace)
    trace.warnings = warnings
    return module, trace


def across_calls(search: Search, calls: CallGraph, rules: RuleSet, options: Options) -> Search:
    """Inline the functions that rewrites may need to see into, and survey the program again."""
    rewrites = any(rules.variants[kind] for kind in (Kind.REWRITE, Kind.MATCHER, Kind.COLLECT))
    if not rewrites or not (chosen := calls.worth_inlining()):
        return search
    calls.inline(chosen)
    return survey(calls.view.module, rules, options)


def _transform(search: Search, rules: RuleSet, options: Options, deadline: float) -> Trace:
    """Rewrite and merge in rounds while that gains, and then pack what is left."""
    module, target = search.graph.view.module, options.target
    trace, ledger = Trace(), Ledger()
    census = {term: Collective.of(term, target) for term in search.graph.collectives}
    trace.before = list(census.values())
    if rules.variants[Kind.SET]:
        trace.record(annotate(search))
    # Forced rules could fire for ever, so each kind of them gets one round.
    rewrites_left = merges_left = 1 if options.forced else MAX_ROUNDS
    while True:
        plan = Plan(search.graph, target)
        extraction, merging = Extraction(plan, options.forced, ledger), Collection(plan, options)
        if rewrites_left:
            trace.stop = saturate(search, rules, options, deadline)
            extraction.run()
            rewrites_left = 0 if trace.stop in (Stop.NODES, Stop.TIME) else rewrites_left - 1
        if not extraction.moves:
            matches = list(Screen(Kind.COLLECT, options.numerics).at_sites(search.sites))
            if merges_left:
                merging.run([match for match in matches if PACK not in match[0].builds])
            if not merging.moves:
                break
            merges_left -= 1
        trace.record(extraction.moves + merging.moves)
        write(plan, merging.orders)
        search, census = survey(module, rules, options), {}
    packing = Collection(plan, options)
    packing.run([match for match in matches if PACK in match[0].builds])
    trace.record(packing.moves)
    _take_stock(trace, packing, census, rules)
    write(plan, packing.orders)
    return trace


def _take_stock(
    trace: Trace, packing: Collection, census: dict[Term, Collective], rules: RuleSet
) -> None:
    """Note the collectives that the last plan leaves, and why those that stay were not packed."""
    plan, target = packing.plan, packing.plan.target
    trace.packing = plan.packing()
    for term in plan.graph.collectives:
        if not plan.counts.get(term, 1):
            continue
        trace.after.append(kept := census.get(term) or Collective.of(term, target))
        if rules.variants[Kind.COLLECT] and not term.index:
            reason = packing.refusals.get(term) or _unmatched(term, rules, packing.options)
            trace.left_alone.append((kept, reason))
    trace.after += [Collective.of(t, target) for t in plan.added() if t.kind in target.collectives]


def _unmatched(term: Term, rules: RuleSet, options: Options) -> str:
    """Why no `collect` rule takes a collective."""
    for variant in rules.variants[Kind.COLLECT] if not term.pinned else ():
        pattern = variant.patterns[0]
        if PACK in variant.builds and pattern.kind == term.kind and (terms := pattern.follow(term)):
            return f"{variant.name}: {refusal(variant, pattern, terms, options.numerics)}"
    return term.pinned or "no rule combines it"


def _verify(module: ir.Module, source: Source, trace: Trace) -> None:
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        names = ", ".join(dict.fromkeys(name for change in trace.changes for name in change.rules))
        cause = error.error_diagnostics[0].message
        raise RuleError(
            f"the rules {names} made the program invalid: {cause}", Position(source.name)
        ) from None
