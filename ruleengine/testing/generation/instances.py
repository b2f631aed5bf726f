"""Programs in which a given pattern occurs, built from the pattern alone."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ruleengine.dialects.base import IllTypedError
from ruleengine.engine.terms import Term
from ruleengine.errors import UnknownError
from ruleengine.ir.types import Type, tensor
from ruleengine.language.patterns import Call, Literal, Variable
from ruleengine.language.vocabulary import CARRIED, RESULT_KEYWORDS, STACKED
from ruleengine.testing.generation import control
from ruleengine.testing.generation.drafting import Draft
from ruleengine.testing.generation.recipes import MAIN_OPERAND, Recipe, Wanted, operand
from ruleengine.testing.generation.sketch import COUNTER

UNSUITABLE = (TypeError, ValueError, AttributeError, IndexError, OverflowError)
"""What writing an op raises when a user's value is of the wrong kind for its place."""


def trips(draft: Draft) -> int | Term:
    """A trip count: a constant, or one that all devices work out alike, and that may be zero."""
    count = draft.choices.pick((2, 3, 1, 0, None, None))
    if count is not None:
        return count
    agreed = draft.build("all_reduce", draft.argument(COUNTER), by="maximum")
    return draft.build("minimum", agreed, 3)


def varying(draft: Draft, x: Term, counter: Term) -> Term:
    """A value that is different on each trip of a loop."""
    return draft.build("or" if x.dtype.is_bool else "add", x, draft.sketch.like(counter, x.type))


def row_index(draft: Draft, counter: Term) -> Term:
    """Which row a trip works on: counting up or down, always the same, or one for each device."""
    style = draft.choices.below(5)
    if style < 2:
        return counter
    if style == 2:
        return draft.build("subtract", 2, counter)
    if style == 3:
        return draft.build("add", counter, draft.sketch.device_id())
    return draft.value(COUNTER)


def stack(draft: Draft, carry: control.Carry, row: Term, index: Term) -> Term:
    """The next value of what a loop stacks rows in. That mostly starts as zeros."""
    kind = tensor((draft.choices.pick((3, 2, 4)), *row.type.dims), row.dtype)
    with draft.sketch.outside():
        start = draft.value(kind) if draft.choices.chance(0.15) else draft.constant(0, kind)
    return control.with_row(draft.sketch, carry(start), row, index)


class Instance:
    """One occurrence of a pattern. `given` fixes variables: a type or a number for a tensor."""

    def __init__(self, draft: Draft, given: Mapping[str, Any] | None = None) -> None:
        self._draft = draft
        self._given = given or {}
        self._bound: dict[str, Any] = {}
        self._drawn: dict[tuple[str, Type, str], Any] = {}
        self._counter: Term | None = None

    def of(self, pattern: Call, like: Type) -> Term:
        """`like` is the type of its leaves, wherever their place leaves that open."""
        try:
            return self._realize(pattern, like)
        except UnknownError as error:
            raise IllTypedError(str(error)) from None
        except UNSUITABLE:
            attributes = (attribute for call in pattern.calls for attribute in call.attributes)
            fixed = [f"{name}={value}" for name, value in attributes if isinstance(value, Literal)]
            if self._given or not fixed:
                raise
            raise IllTypedError(f"no program can have {' and '.join(fixed)}") from None

    def _realize(self, pattern: Call | Variable | Literal, wanted: Wanted) -> Term:
        like = wanted if isinstance(wanted, Type) else COUNTER
        if isinstance(pattern, Literal):
            return self._draft.constant(pattern.value, like)
        if isinstance(pattern, Call):
            write = self._carried if pattern.kind in CARRIED else self._call
            return write(pattern, like)
        if pattern.name not in self._bound or pattern.name == "_":
            self._bound[pattern.name] = self._leaf(self._given.get(pattern.name), wanted, like)
        found: Term = self._bound[pattern.name]
        return found

    def _leaf(self, given: Any, wanted: Wanted, like: Type) -> Term:
        draft = self._draft
        if given is None:
            term = operand(draft, wanted)
        else:
            term = draft.argument(given) if isinstance(given, Type) else draft.constant(given, like)
        if self._counter and not draft.choices.chance(0.3):
            return varying(draft, term, self._counter)
        return term

    def _call(self, call: Call, like: Type) -> Term:
        draft, patterns, main = self._draft, call.operands, self._main(call)
        first = self._realize(patterns[main], like) if main < len(patterns) else None
        x = first.type if first else like
        choose = partial(self._attribute, call, x)
        recipe = Recipe(draft, call.kind, x, choose)
        for name, value in call.attributes:
            fixed = isinstance(value, Literal) or value.name in self._given
            if fixed and name not in recipe.attributes:
                recipe.put(name, lambda: None)
        wanted = recipe.operands + [x] * (len(patterns) - len(recipe.operands))
        operands = []
        for index, pattern in enumerate(patterns):
            if first and index == main:
                operands.append(first)
            elif isinstance(pattern, Call) and _kinds(pattern) == _kinds(patterns[main]):
                operands.append(self._realize(pattern, like))
            else:
                operands.append(self._realize(pattern, wanted[index]))
        if call.rest:
            if call.rest not in self._bound or call.rest == "_":
                self._bound[call.rest] = [operand(draft, w) for w in wanted[len(patterns) :]]
            operands += self._bound[call.rest]
        return recipe.build(operands)

    def _main(self, call: Call) -> int:
        """The operand to write first. Among operands of one type, one whose type is not free."""
        main = MAIN_OPERAND.get(call.kind, 0)
        if call.attributes or call.kind in ("pad", "reduce") or "dynamic" in call.kind:
            return main
        later = list(enumerate(call.operands))[main:]
        return next((index for index, pattern in later if self._settles_type(pattern)), main)

    def _settles_type(self, pattern: Call | Variable | Literal) -> bool:
        if isinstance(pattern, Variable):
            return isinstance(self._given.get(pattern.name), Type) or pattern.name in self._bound
        return isinstance(pattern, Call)

    def _attribute(self, call: Call, x: Type, name: str, make: Callable[[], Any]) -> Any:
        wanted = dict(call.attributes).get(name)
        if isinstance(wanted, Literal):
            return wanted.value
        variable = wanted.name if wanted else "_"
        if not wanted and call.others and name not in RESULT_KEYWORDS:
            variable = f"{call.others}.{name}"
        if variable in self._given:
            return self._given[variable]
        if variable in self._bound and variable != "_":
            return self._bound[variable]
        # Like ops mostly get like attributes, or their results would seldom fit together.
        key = (call.kind, x, name)
        afresh = 0.5 if name in ("over", "by") else 0.1
        if key not in self._drawn or self._draft.choices.chance(afresh):
            self._drawn[key] = make()
        self._bound[variable] = self._drawn[key]
        return self._drawn[key]

    def _carried(self, call: Call, like: Type) -> Term:
        draft = self._draft

        def body(counter: Term, carry: control.Carry) -> list[Term]:
            self._counter = counter
            step = self._realize(call.operands[0], like)
            if call.kind == STACKED:
                return [stack(draft, carry, step, row_index(draft, counter))]
            return [draft.build("add", carry(draft.argument(step.type)), step)]

        try:
            return control.loop(draft.sketch, trips(draft), body)[0]
        finally:
            self._counter = None


def _kinds(pattern: Call | Variable | Literal) -> list[str]:
    return [call.kind for call in pattern.calls] if isinstance(pattern, Call) else []
