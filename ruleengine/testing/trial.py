"""One check of rules on one program: apply them through the real engine, and compare meanings."""

import textwrap
import zlib
from dataclasses import dataclass, field, replace

from ruleengine.engine.budget import Budget
from ruleengine.engine.optimize import optimize
from ruleengine.engine.options import Options
from ruleengine.engine.trace import launches_by_kind
from ruleengine.engine.validate import checked
from ruleengine.errors import InvalidProgramError, RuleError
from ruleengine.ir.attributes import Array
from ruleengine.ir.program import Source
from ruleengine.language.loader import DEFAULT_SET, LOWERING_SET, VALIDATION_SET, RuleSet, load
from ruleengine.language.numerics import NUMERICS
from ruleengine.language.rules import Kind, Rule
from ruleengine.language.vocabulary import CARRIED
from ruleengine.testing.equivalence import compare, find_mismatch, simplified
from ruleengine.testing.generation.case import Case
from ruleengine.testing.inputs import TRIALS
from ruleengine.testing.interpreter.executable import Executable
from ruleengine.testing.interpreter.machine import StuckError
from ruleengine.testing.mismatch import Mismatch


@dataclass
class Outcome:
    case: Case
    fired: list[str]
    after: str = ""
    numerics: str = "exact"
    """The loosest class among the rules that fired, by which the two programs were compared."""
    fault: Mismatch | None = None
    stuck: str = ""
    """Why the program as given has no result, if it has none."""
    launches: dict[str, int] = field(default_factory=dict)
    """Of each kind of collective, in the result."""
    programs: tuple[Executable, Executable] | None = None

    def __str__(self) -> str:
        slices = (
            "on {} slices of {}, ".format(*self.case.slices.split("x")) if self.case.slices else ""
        )
        parts = {"before": self.case.text, "after": self.after}
        shown = [
            f"{label}:\n{textwrap.indent(text.rstrip(), '  ')}"
            for label, text in parts.items()
            if text
        ]
        return "\n".join([*shown, f"{slices}judged as {self.numerics}: {self.fault}"])

    def with_plain_data(self) -> "Outcome":
        """The outcome with its fault's inputs simplified, fit to be pickled."""
        fault = self.fault
        if fault and fault.inputs and self.programs:
            fault = simplified(*self.programs, fault, self.numerics)
        return replace(self, fault=fault, programs=None)


def is_lowering(rule: Rule) -> bool:
    return rule.kind is Kind.REWRITE and rule.dialects == ("lmhlo",)


def alone(rule: Rule) -> tuple[RuleSet, Options]:
    """What it takes to apply one rule whatever its cost."""
    rules = [] if rule.kind is Kind.REQUIRE else list(load(VALIDATION_SET))
    kinds = {call.kind for v in rule.variants for pattern in v.patterns for call in pattern.calls}
    if carried := kinds.intersection(CARRIED):  # No program spells these: a matcher must.
        matchers = load(DEFAULT_SET).only(Kind.MATCHER)
        rules += [matcher for matcher in matchers if carried & matcher.variants[0].builds]
    if is_lowering(rule):  # A kernel is lowered whole, or not at all.
        rules += load(LOWERING_SET)
    others = [other for other in rules if other.name != rule.name]
    options = Options("approximate", budget=Budget(2000, 4, None), forced=frozenset([rule.name]))
    return RuleSet((*others, rule)), options


def _findings(case: Case, rules: RuleSet, options: Options) -> Outcome:
    try:
        found = checked(case.source(), rules, options)[1]
    except InvalidProgramError as error:
        found = error.diagnostics
    return Outcome(case, [finding.rule for finding in found])


def run(
    case: Case,
    rules: RuleSet,
    options: Options,
    *,
    trials: int = TRIALS,
    inputs: list[Array] | None = None,
) -> Outcome:
    """Raises InvalidProgramError when the program itself is invalid.

    But a `require` rule that is forced fires just where the program breaks it.
    """
    options, source = case.options(options), case.source()
    if any(rules.named(name).kind is Kind.REQUIRE for name in options.forced):
        return _findings(case, rules, options)
    try:
        module, trace = optimize(source, rules, options)
    except RuleError as error:
        return Outcome(case, [], fault=Mismatch([], str(error)))
    fired = [name for change in trace.changes for name in change.rules]
    outcome = Outcome(case, fired, case.text, launches=launches_by_kind(trace.after))
    if not fired:
        return outcome
    outcome.after = source.print(module)
    outcome.numerics = max((rules.named(name).numerics for name in set(fired)), key=NUMERICS.index)
    try:
        result = Source("<result>", outcome.after, context=source.context)
        reread = checked(result, rules.only(Kind.REQUIRE), options)[0]
    except InvalidProgramError as error:
        return replace(outcome, fault=Mismatch([], f"the result is not valid: {error}"))
    before = Executable(source.parse())
    outcome.programs = before, Executable(reread.graph.view, before.grid)
    try:
        if inputs is None:
            seed = zlib.crc32(case.text.encode())
            outcome.fault = find_mismatch(*outcome.programs, outcome.numerics, seed, trials)
        else:
            outcome.fault = compare(*outcome.programs, inputs, outcome.numerics)
    except StuckError as error:
        outcome.stuck = str(error)
        outcome.fired = []  # Nothing was compared, so this must not count as a pass.
    return outcome
