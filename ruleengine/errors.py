"""Source positions, and the errors that the library raises."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Position:
    """A place in a file. Lines and columns count from 1; 0 means the whole file."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


@dataclass(frozen=True, order=True)
class Diagnostic:
    """One finding about a program."""

    file: str
    line: int
    column: int
    rule: str
    message: str
    source_line: str
    severity: str = "error"
    """An error makes the program invalid. A warning is reported, and `optimize` goes on."""

    def __str__(self) -> str:
        place = Position(self.file, self.line, self.column)
        label = "" if self.severity == "error" else "warning: "
        return f"{place}: {label}{self.message} [{self.rule}]"

    def with_source(self, width: int = 110) -> str:
        """The finding, then its source line (cut to `width`) with a caret under the column."""
        if not self.source_line:
            return str(self)
        start = max(0, self.column - width // 2) if len(self.source_line) > width else 0
        shown = self.source_line[start : start + width].replace("\t", " ")
        more = " ..." if len(self.source_line) > start + width else ""
        return f"{self}\n  {shown}{more}\n  {' ' * (self.column - 1 - start)}^"


class RuleEngineError(Exception):
    """The base of every error raised on purpose. Its text names the place and the cause."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        super().__init__(message, position)
        self.message = message
        self.position = position

    def __str__(self) -> str:
        return f"{self.position}: {self.message}" if self.position else self.message


class InputError(RuleEngineError):
    """A program, target or option that cannot be read."""


class RuleError(RuleEngineError):
    """A rule that cannot be loaded, or whose expressions or Python code failed."""


class InvalidProgramError(RuleEngineError):
    """A program that was read, but is not valid."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = list(diagnostics)
        self.args = (self.diagnostics,)


class UnknownError(Exception):
    """A fact that the program does not state, such as a group's size without a device grid.

    A guard that asks for one does not hold, and a requirement that asks for one is not checked.
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """A message's tail that points from a misspelt word to the right one."""
    known = sorted(set(choices))
    by_lower = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"; did you mean '{by_lower[close[0]]}'?"
    return f"; choose from {', '.join(known)}" if 0 < len(known) <= 16 else ""
