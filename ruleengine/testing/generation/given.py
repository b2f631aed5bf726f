"""The program of an example that has none written out: the rule's pattern, on what is `given`."""

import contextlib
from collections.abc import Mapping
from typing import Any

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import Type, tensor
from ruleengine.language.patterns import Call, Literal, Variable
from ruleengine.language.rules import Kind, Variant
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.drafting import Draft
from ruleengine.testing.generation.framing import finish
from ruleengine.testing.generation.instances import UNSUITABLE, Instance
from ruleengine.testing.generation.malformed import one_collective
from ruleengine.testing.generation.sketch import Sketch

_ATTEMPTS = 40


def blank_draft(dialect: str, grid: Grid, choices: Choices | None = None) -> Draft:
    """A draft that, without choices, makes the plainest of each."""
    if dialect == "lmhlo":
        raise IllTypedError("write an example on buffers as 'mlir'")
    return Draft(Sketch(dialect, grid), choices or Choices.replaying(()))


def variables(variant: Variant) -> list[str]:
    """The names that an example may give."""
    calls = variant.patterns[0].calls
    leaves = (leaf for call in calls for leaf in (*call.operands, *dict(call.attributes).values()))
    return [*(leaf.name for leaf in leaves if isinstance(leaf, Variable)), *variant.choice, "root"]


def from_pattern(variant: Variant, dialect: str, grid: Grid, given: Mapping[str, Any]) -> str:
    """The plainest program with the pattern in it; if that does not fit, the rest is drawn."""
    pattern = variant.patterns[0]
    try:
        if variant.kind is Kind.REQUIRE and len(pattern.calls) == 1 and pattern.kind in COLLECTIVES:
            return one_collective(dialect, pattern.kind, grid, _facts(pattern, given))
        for attempt in range(_ATTEMPTS):
            choices = Choices.seeded(attempt) if attempt else None
            with contextlib.suppress(IllTypedError):
                return _realized(variant, blank_draft(dialect, grid, choices), given)
        return _realized(variant, blank_draft(dialect, grid), given)  # To raise the plainest cause.
    except UNSUITABLE as error:
        raise IllTypedError(
            f"'given' does not suit the pattern; a tensor is written like f32[4] ({error})"
        ) from None


def _facts(pattern: Call, given: Mapping[str, Any]) -> dict[str, Any]:
    leaves = {"operand": pattern.operands[0], "root": Variable("root"), **dict(pattern.attributes)}
    facts = {n: v.value if isinstance(v, Literal) else given.get(str(v)) for n, v in leaves.items()}
    return {name: value for name, value in facts.items() if value is not None}


def _realized(variant: Variant, draft: Draft, given: Mapping[str, Any]) -> str:
    like = next((v for v in given.values() if isinstance(v, Type)), tensor((8,), "f32"))
    copies = 2 if variant.kind is Kind.COLLECT else 1
    outputs = [Instance(draft, given).of(variant.patterns[0], like) for _ in range(copies)]
    return finish(draft.sketch, outputs)
