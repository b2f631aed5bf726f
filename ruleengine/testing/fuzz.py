"""Hunting for a program whose meaning one rule changes, from nothing but the rule."""

import contextlib
from dataclasses import dataclass, replace

import hypothesis

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.errors import InvalidProgramError, RuleError, UnknownError
from ruleengine.language.rules import Kind, Rule
from ruleengine.testing import trial
from ruleengine.testing.equivalence import find_mismatch
from ruleengine.testing.examples import examples_of
from ruleengine.testing.generation import composer, fusions, malformed
from ruleengine.testing.generation.case import Case, two_slices
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.inputs import TRIALS
from ruleengine.testing.interpreter.machine import StuckError, UnsupportedError
from ruleengine.testing.mismatch import Mismatch
from ruleengine.testing.strategies import drawn

PROGRAMS = 200
"""How many programs a rule must get right, of those on which it fires."""

_TRIES_PER_PROGRAM = 15
_SHRINKS = 250
_ONLY_ROUNDING = (
    "These two programs differ only in rounding, overflow or the sign of a zero. "
    "If that is acceptable, declare 'numerics: reorder' and fuzz again."
)


@dataclass
class Verdict:
    tried: int = 0
    fired: int = 0
    counterexample: trial.Outcome | None = None
    only_rounding: bool = False
    """Whether the counterexample's two programs agree up to the order of sums."""
    obstacle: str = ""
    """Why programs could not be built or run, if some could not."""

    @property
    def passed(self) -> bool:
        return not self.problem

    @property
    def problem(self) -> str:
        if self.counterexample:
            hint = f"\n{_ONLY_ROUNDING}" if self.only_rounding else ""
            return f"refuted after {self.tried} programs\n{self.counterexample}{hint}"
        if self.fired:
            return ""
        obstacle = f" One try ended with: {self.obstacle}." * bool(self.obstacle)
        return (
            f"it fired on none of {self.tried} programs, so nothing was checked.{obstacle} "
            "If its guards can hold, add an example on which it fires."
        )


class _Enough(BaseException):
    """Ends Hypothesis's search, which would take an Exception for a failure."""


class _RefutedError(Exception):
    """Makes Hypothesis shrink the case."""


def case_for(rule: Rule, choices: Choices) -> Case:
    """A program on which the rule may fire. Raises IllTypedError when this try did not fit."""
    variant = choices.pick(rule.variants)
    if not variant.patterns:
        return composer.mixture(choices, (), variant.dialects)
    if trial.is_lowering(rule):
        kinds = [call.kind for call in variant.patterns[0].calls[1:] if call.kind in fusions.KINDS]
        return Case(fusions.random_kernel(choices, *kinds[:1]))
    pattern, dialect = variant.patterns[0], choices.pick(variant.dialects)
    validates = rule.kind is Kind.REQUIRE and pattern.kind in COLLECTIVES
    if validates and (dialect == "lmhlo" or not choices.chance(0.25)):
        grid = choices.pick(composer.GRIDS)
        facts = malformed.random_facts(dialect, pattern.kind, grid, choices)
        slices = two_slices(grid) if grid.size % 2 == 0 and choices.chance(0.25) else None
        return Case(malformed.one_collective(dialect, pattern.kind, grid, facts), slices)
    return composer.around(replace(variant, dialects=(dialect,)), choices)


def fuzz(rule: Rule, seed: int = 0, wanted: int = PROGRAMS, *, shrink: bool = True) -> Verdict:
    """Apply a rule, whatever it costs, until it is refuted or has fired on `wanted` programs."""
    rules, options = trial.alone(rule)
    verdict = Verdict()
    results: dict[Case, bool] = {}
    shrinks = _SHRINKS * shrink
    # A requirement changes nothing, so there is less to get wrong: it must only run, and bite.
    enough = max(1, wanted // 10) if rule.kind is Kind.REQUIRE else wanted

    def refutes(case: Case) -> bool:
        if case not in results:
            outcome = trial.Outcome(case, [])
            try:
                outcome = trial.run(case, rules, options)
            except (UnsupportedError, InvalidProgramError) as error:
                verdict.obstacle = str(error)
            except RuleError as error:
                outcome.fault = Mismatch([], str(error))
            best = verdict.counterexample
            if best is None:
                verdict.fired += rule.name in outcome.fired
            if outcome.fault and (best is None or _size(case) < _size(best.case)):
                verdict.counterexample = outcome
            results[case] = outcome.fault is not None
        return results[case]

    def attempt(choices: Choices) -> Case | None:
        try:
            return case_for(rule, choices)
        except (IllTypedError, UnknownError) as error:
            verdict.obstacle = verdict.obstacle or str(error)
            return None

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=wanted * _TRIES_PER_PROGRAM,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(drawn(attempt))
    def search(case: Case | None) -> None:
        nonlocal shrinks
        if verdict.counterexample is None:
            if verdict.fired >= enough:
                raise _Enough
            verdict.tried += 1
        elif (shrinks := shrinks - 1) < 0:
            raise _Enough
        if case is not None and refutes(case):
            raise _RefutedError

    with contextlib.suppress(_Enough, _RefutedError):
        search()
    # A guard may ask for what chance never gives. The rule's own examples still get their turn.
    if not verdict.fired:
        for example in examples_of(rule):
            for case in example.cases():
                refutes(case)
    if verdict.counterexample:
        refutes(replace(verdict.counterexample.case, slices=None))
        verdict.only_rounding = _only_rounding(verdict.counterexample)
        verdict.counterexample = verdict.counterexample.with_plain_data()
    return verdict


def _size(case: Case) -> tuple[int, bool]:
    return len(case.text), case.slices is not None


def _only_rounding(outcome: trial.Outcome) -> bool:
    if outcome.numerics != "exact" or outcome.programs is None:
        return False
    try:
        return find_mismatch(*outcome.programs, "reorder", trials=4 * TRIALS) is None
    except StuckError:
        return False


def without_guard(rule: Rule, index: int) -> Rule:
    variants = (replace(v, guards=v.guards[:index] + v.guards[index + 1 :]) for v in rule.variants)
    return replace(rule, variants=tuple(variants))
