"""Running the examples that are written beside a rule."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine.options import Options, grid_from, topology_from
from ruleengine.errors import InputError, Position, RuleError, UnknownError, suggest
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import DTYPE_NAMES, Type, parse_short_type
from ruleengine.language.loader import RuleSet, load_with_validation
from ruleengine.language.rules import Rule, Variant
from ruleengine.language.syntax import plain_value
from ruleengine.language.tree import Node
from ruleengine.testing import trial
from ruleengine.testing.generation import fusions, scripts
from ruleengine.testing.generation.case import Case
from ruleengine.testing.generation.given import blank_draft, from_pattern, variables
from ruleengine.testing.inputs import TRIALS
from ruleengine.testing.interpreter.machine import UnsupportedError

_SMALL = 4096
"""Examples with larger tensors are about cost, so one set of inputs is enough for them."""


@dataclass(frozen=True)
class Example:
    rule: Rule
    node: Node

    @property
    def position(self) -> Position:
        return self.node.position

    def _values(self, key: str) -> dict[str, Any]:
        return {name: _value(node) for name, node in self.node.fields_at(key).items()}

    def cases(self) -> list[Case]:
        """The program in each dialect, and under each `for` choice, in which it can be written."""
        slices = self.node.text_at("slices") or None
        if slices and "x" not in slices:
            slices += "x1"
        try:
            topology_from(slices)
            grid = grid_from(self.node.text_at("grid", "1x4")) or Grid()
        except InputError as error:
            raise RuleError(error.message, self.position) from None
        if mlir := self.node.text_at("mlir"):
            return [Case(mlir, slices)]
        cases, causes = [], []
        for dialect, write in self._writers(self._values("given")):
            try:
                if self.node.text_at("dialect", dialect) == dialect:
                    cases.append(Case(write(dialect, grid), slices))
            except (IllTypedError, UnknownError) as error:
                causes.append(str(error))
        if not cases:
            cause = causes[0] if causes else "no dialect or 'for' choice of the rule fits it"
            raise RuleError(f"cannot build the example: {cause}", self.position)
        return list(dict.fromkeys(cases))

    def _writers(self, given: dict[str, Any]) -> Iterator[tuple[str, Callable[[str, Grid], str]]]:
        rule = self.rule
        if "program" in self.node.fields:
            yield from ((dialect, partial(self._script, given)) for dialect in rule.dialects)
            return
        # An example may name another op than the rule's, to show that it is passed by.
        ops = [variant.choice.get("op", "") for variant in rule.variants]
        foreign = trial.is_lowering(rule) and given.get("op") not in ops
        for variant in rule.variants:
            if foreign or all(given.get(n, word) == word for n, word in variant.choice.items()):
                yield from ((d, partial(self._instance, variant, given)) for d in variant.dialects)

    def _script(self, given: Mapping[str, Any], dialect: str, grid: Grid) -> str:
        return scripts.written(self.node.fields["program"], blank_draft(dialect, grid), given)

    def _instance(self, variant: Variant, given: dict[str, Any], dialect: str, grid: Grid) -> str:
        if not variant.patterns:
            raise RuleError("an example of a matcher needs a 'program'", self.position)
        if trial.is_lowering(self.rule):
            if not isinstance(given.get("root"), Type | None):
                raise RuleError("'root' must be a type like f32[4]", self.position)
            kind = given.get("op") or variant.patterns[0].calls[-1].kind
            return fusions.lone_op(kind, {**variant.choice, **given})
        known = variables(variant)
        for name in given:
            if name not in known:
                cause = f"the pattern has no variable '{name}'{suggest(name, known)}"
                raise RuleError(cause, self.node.fields["given"].keys[name])
        return from_pattern(variant, dialect, grid, given)

    def check(self, rules: RuleSet) -> str:
        """What is wrong with the example, or "". `rules` are all those that are tested with it."""
        fields = self.node.fields
        if "fires" not in fields and "leaves" not in fields:
            raise RuleError("an example needs 'fires' or 'leaves'", self.position)
        rules = load_with_validation(rules.files, self._values("parameters"))
        numerics = self.node.text_at("numerics") or None
        types = [kind for kind in self._values("given").values() if isinstance(kind, Type)]
        trials = 1 if any(kind.static and kind.size > _SMALL for kind in types) else TRIALS
        for case in self.cases():
            try:
                problem = self._check_fires(rules, case, numerics, trials)
                problem = problem or self._check_leaves(rules, case, numerics, trials)
            except UnsupportedError as error:
                raise RuleError(f"cannot run the example: {error}", self.position) from None
            if problem:
                return f"{problem}\n{case.text}"
        return ""

    def _check_fires(self, rules: RuleSet, case: Case, numerics: str | None, trials: int) -> str:
        if "fires" not in self.node.fields:
            return ""
        alone, options = trial.alone(rules.named(self.rule.name))
        outcome = trial.run(case, alone, replace(options, numerics=numerics), trials=trials)
        expected = self.node.flag_at("fires")
        if (fault := _fault(outcome)) or (self.rule.name in outcome.fired) == expected:
            return fault
        return "the rule did not fire" if expected else "the rule fired, and must not"

    def _check_leaves(self, rules: RuleSet, case: Case, numerics: str | None, trials: int) -> str:
        if "leaves" not in self.node.fields:
            return ""
        outcome = trial.run(case, rules, Options(numerics), trials=trials)
        if fault := _fault(outcome):
            return fault
        for kind, wanted in self._values("leaves").items():
            if kind not in COLLECTIVES:
                cause = f"'{kind}' is not a collective{suggest(kind, COLLECTIVES)}"
                raise RuleError(cause, self.position)
            if (left := outcome.launches.get(kind, 0)) != wanted:
                return f"{left} launches of {kind} are left, not {wanted}"
        return ""


def _value(node: Node) -> Any:
    value = plain_value(node)
    if not isinstance(value, str) or not (kind := parse_short_type(value)):
        return value
    if not kind.dtype.exists:
        cause = f"there is no element type '{kind.dtype}'{suggest(kind.dtype, DTYPE_NAMES)}"
        raise RuleError(cause, node.position)
    return kind


def _fault(outcome: trial.Outcome) -> str:
    if outcome.stuck:
        return f"its results cannot be compared: {outcome.stuck}"
    return f"{outcome.with_plain_data().fault}\n{outcome.after}" if outcome.fault else ""


def examples_of(rule: Rule) -> list[Example]:
    return [Example(rule, node) for node in rule.examples]
