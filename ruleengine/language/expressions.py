"""A compiled guard or rewrite, and what becomes of the errors in evaluating one."""

from collections.abc import Callable
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from ruleengine.dialects.base import IllTypedError
from ruleengine.errors import Position, RuleEngineError, RuleError, UnknownError
from ruleengine.language.patterns import Bindings

BUILD = "$build"
"""The binding that holds the engine's builder while a rewrite is evaluated."""

Code = Callable[[Bindings], Any]


@dataclass(frozen=True)
class Expression:
    text: str
    position: Position
    code: Code
    by_type: bool
    """Whether attributes, types, constant operands and the block settle its value, so that like
    ops can share it."""
    reads_constants: bool
    names: frozenset[str]

    def __call__(self, bindings: Bindings) -> Any:
        try:
            return self.code(bindings)
        except (UnknownError, IllTypedError, RuleEngineError):
            raise
        except (IndexError, ZeroDivisionError) as error:
            raise UnknownError(str(error)) from None
        except Exception as error:
            if isinstance(error, TypeError) and "NoneType" in str(error):
                raise UnknownError("a value or a shape is not known") from None
            raise self.error(str(error)) from None

    def error(self, cause: str) -> RuleError:
        return RuleError(f"cannot evaluate '{shorten(self.text, 120)}': {cause}", self.position)

    def number(self, bindings: Bindings) -> int:
        value = self(bindings)
        if not isinstance(value, int | float) or not 0 <= value < 1 << 63:
            raise self.error(f"it must be a number that is not negative, not {value!r}")
        return int(value)

    def holds(self, bindings: Bindings) -> bool | None:
        """Whether it is true, or None when that rests on something the program does not state."""
        try:
            return bool(self(bindings))
        except UnknownError:
            return None
