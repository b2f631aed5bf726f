"""Whole rule sets on random programs, at real costs: meaning, validity, cost and determinism."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ruleengine.dialects.base import Setting
from ruleengine.engine.budget import Budget
from ruleengine.engine.cost import program_cost
from ruleengine.engine.graph import Graph
from ruleengine.engine.optimize import optimize
from ruleengine.engine.options import Options
from ruleengine.engine.pause import collector_paused
from ruleengine.engine.target import Link, load_target
from ruleengine.errors import InvalidProgramError
from ruleengine.ir.view import View
from ruleengine.language.loader import RuleSet, load_with_validation
from ruleengine.language.rules import Kind
from ruleengine.testing import trial, workers
from ruleengine.testing.generation import fusions
from ruleengine.testing.generation.case import Case
from ruleengine.testing.generation.choices import Choices, simpler
from ruleengine.testing.generation.composer import mixture
from ruleengine.testing.interpreter.machine import UnsupportedError
from ruleengine.testing.mismatch import Mismatch

_BATCH = 50
_SHRINKS = 600
_TWICE = 4
"""One program in so many is optimized a second time, to see that it gives the same bytes."""


@dataclass(frozen=True)
class Setup:
    """What a campaign varies besides the program."""

    numerics: str | None = None
    tight: bool = False
    """Parameters that are sizes are made tiny, so that limits bite."""
    slow_links: bool = False
    """Bytes cost much more, as if the tensors were large."""


@dataclass
class Tally:
    programs: int = 0
    changed: int = 0
    skipped: int = 0
    """Programs that a house rule rejects, or that hold an op which cannot be lowered or run."""
    fired: Counter[str] = field(default_factory=Counter)
    failure: tuple[trial.Outcome, Setup] | None = None


@lru_cache(maxsize=16)
def _configured(rules: tuple[str, ...], setup: Setup) -> tuple[RuleSet, Options]:
    rule_set, target = load_with_validation(rules), load_target("cpu")
    if setup.tight:
        sizes = [name for name, n in rule_set.parameters.items() if type(n) is int and n >= 1024]
        rule_set = load_with_validation(rules, dict.fromkeys(sizes, 96))
    if setup.slow_links:
        links = {kind: Link(x.latency, x.per_byte * 1000) for kind, x in target.collectives.items()}
        far = Link(0, target.cross_slice.per_byte * 3000)
        target = replace(target, collectives=links, cross_slice=far)
    return rule_set, Options(setup.numerics, target, budget=Budget(seconds=None))


def check(
    case: Case, rules: tuple[str, ...], setup: Setup, *, twice: bool = True, **how: Any
) -> trial.Outcome:
    rule_set, options = _configured(rules, setup)
    outcome = trial.run(case, rule_set, options, **how)
    if outcome.fault or not outcome.programs:
        return outcome
    options = case.options(options)
    before, after = (_cost(program.view, options) for program in outcome.programs)
    if after > before and '"lmhlo.' not in case.text:  # Lowering is asked for, whatever it costs.
        outcome.fault = Mismatch([], f"the result costs {after} ps, and the input only {before} ps")
    elif twice:
        source = case.source()
        if source.print(optimize(source, rule_set, options)[0]) != outcome.after:
            outcome.fault = Mismatch([], "optimizing the program again gave other text")
    return outcome


def _cost(view: View, options: Options) -> int:
    return program_cost(Graph(view, Setting(None, options.topology)), options.target)


def _one(
    rules: tuple[str, ...], choices: Choices, *, twice: bool
) -> tuple[trial.Outcome, Setup] | None:
    setup = Setup(
        choices.pick((None, "reorder", "reorder", "exact", "approximate")),
        choices.chance(0.15),
        choices.chance(0.4),
    )
    rule_set = _configured(rules, Setup())[0]
    variants = [v for rule in rule_set if rule.kind is not Kind.REQUIRE for v in rule.variants]
    dialect = choices.pick([d for variant in variants for d in variant.dialects] or ["stablehlo"])
    if dialect == "lmhlo":
        case = Case(fusions.random_kernel(choices))
    else:
        case = mixture(choices, variants, [dialect])
    try:
        return check(case, rules, setup, twice=twice, trials=2), setup
    except (InvalidProgramError, UnsupportedError):
        return None


def _batch(task: tuple[tuple[str, ...], int, range]) -> Tally:
    rules, seed, numbers = task
    tally = Tally()
    with collector_paused():
        for number in numbers:
            choices = Choices.seeded(f"{seed}/{number}")
            found = _one(rules, choices, twice=number % _TWICE == 0)
            tally.skipped += found is None
            if found:
                tally.programs += 1
                tally.changed += bool(found[0].fired)
                tally.fired.update(found[0].fired)
                if found[0].fault:
                    tally.failure = _shrunk(rules, choices.made, found)
                    break
    return tally


def _shrunk(
    rules: tuple[str, ...], made: list[int], found: tuple[trial.Outcome, Setup]
) -> tuple[trial.Outcome, Setup]:
    candidates = simpler(made)
    for _ in range(_SHRINKS):
        if (candidate := next(candidates, None)) is None:
            break
        choices = Choices.replaying(candidate)
        other = _one(rules, choices, twice=True)
        if other and other[0].fault and len(other[0].case.text) < len(found[0].case.text):
            found, candidates = other, simpler(choices.made)
    return found[0].with_plain_data(), found[1]


def campaign(
    rules: Sequence[str],
    seed: int = 0,
    programs: int | None = None,
    seconds: float | None = None,
    jobs: int = 1,
) -> Iterator[Tally]:
    """The running tally after each batch, until a budget is spent or something is found.

    The seed and a program's number settle that program, whatever the number of jobs.
    """
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    starts = itertools.count(0, _BATCH) if programs is None else range(0, programs, _BATCH)
    tasks = (
        (tuple(rules), seed, range(start, min(start + _BATCH, programs or start + _BATCH)))
        for start in itertools.takewhile(lambda _: time.monotonic() < deadline, starts)
    )
    total = Tally()
    for tally in workers.in_order(_batch, tasks, jobs):
        total = Tally(
            total.programs + tally.programs,
            total.changed + tally.changed,
            total.skipped + tally.skipped,
            total.fired + tally.fired,
            tally.failure,
        )
        yield total
        if tally.failure:
            return
