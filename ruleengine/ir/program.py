"""Reading a program, locating its ops in the text, and printing it."""

import io
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

from jaxlib.mlir import ir

from ruleengine.errors import Diagnostic, InputError, Position
from ruleengine.ir import hazards
from ruleengine.ir import text as texts
from ruleengine.ir.context import new_context
from ruleengine.ir.files import read_file
from ruleengine.ir.formats import to_mlir_text
from ruleengine.ir.view import Place

ProgramLike = str | bytes | PathLike[str] | ir.Module

VERIFIER = "mlir-verifier"

_VERIFIER_MESSAGE = re.compile(r"'[\w.-]+' op |failed to infer|type of return operand")


class UnverifiedError(Exception):
    """The text is MLIR, but breaks a constraint of one of its ops."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic


@dataclass
class Source:
    """One program. Each `parse` gives a fresh module, so the caller's own is never edited."""

    name: str
    content: str | ir.Module
    lines_before: int = 0
    context: ir.Context = field(default_factory=new_context)
    _ordinals: dict[tuple[int, Any], int] = field(default_factory=dict)
    """For text with debug locations, the number of the op with each identity and location."""

    @cached_property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else self.print(self.content)

    @cached_property
    def _adapted(self) -> str:
        if found := hazards.first(self.text):
            raise InputError(found[1], self._position(found[0], 1))
        return texts.adapt(self.text)

    @cached_property
    def _has_locations(self) -> bool:
        return not isinstance(self.content, str) or texts.has_locations(self.content)

    @property
    def may_crash_verifier(self) -> bool:
        return isinstance(self.content, str) and texts.may_crash_verifier(self.content)

    def parse(self, *, unchecked: bool = False) -> ir.Module:
        """Parse and verify. With `unchecked`, collectives are exempt from verification."""
        if unchecked or isinstance(self.content, str):
            module = self._parse(texts.uncheck(self._adapted) if unchecked else self._adapted)
            if isinstance(self.content, str) and self._has_locations:
                self._number_ops(module)
            return module
        bytecode = io.BytesIO()
        self.content.operation.write_bytecode(bytecode)
        try:
            return ir.Module.parse(bytecode.getvalue(), self.content.context)
        except ir.MLIRError:
            return self._parse(self._adapted)

    def _parse(self, text: str) -> ir.Module:
        try:
            return ir.Module.parse(text, self.context)
        except ir.MLIRError as error:
            first = error.error_diagnostics[0]
        except UnicodeError:
            raise InputError(
                "the text holds characters that MLIR cannot read", Position(self.name)
            ) from None
        if self._has_locations and (bare := texts.without_locations(text)) != text:
            self._parse(bare)  # Fails in the same way, at a place in this text.
        # A diagnostic's location does not come as its own subclass of Location.
        position = self._located(ir.Location.from_attr(first.location.attr, context=self.context))
        message = first.message[:500]
        if _VERIFIER_MESSAGE.search(message) or self._parses_apart_from(text, message):
            raise UnverifiedError(self.diagnostic(position, VERIFIER, message))
        if message == "unexpected character":
            message += _character_at(text, position.line - self.lines_before, position.column)
        if re.search("custom op .* is unknown|Dialect `", message):
            message += "; print the program in generic form (--mlir-print-op-generic)"
        if "\n" not in self.text and re.fullmatch(r"[\w./\\:~ -]+\.\w+", self.text):
            message += "; a str is read as MLIR text, so pass a file as a pathlib.Path"
        raise InputError(message, position)

    def _parses_apart_from(self, text: str, message: str) -> bool:
        """Whether the error came from a collective's verifier, whose messages take any form."""
        bare = texts.uncheck(text)
        try:
            return bare != text and ir.Module.parse(bare, self.context) is not None
        except ir.MLIRError as error:
            return not error.error_diagnostics[0].message.startswith(message)

    def print(self, module: ir.Module) -> str:
        printed = module.operation.get_asm(
            enable_debug_info=self._has_locations, assume_verified=module is not self.content
        )
        if not isinstance(self.content, str):
            return str(printed)
        return texts.header(self.content) + texts.restore(str(printed))

    def _position(self, line: int, column: int) -> Position:
        return Position(self.name, line + self.lines_before, column)

    def _located(self, location: Any) -> Position:
        found = _debug_position(location)
        return self._position(found.line, found.column) if found else Position(self.name)

    def _number_ops(self, module: ir.Module) -> None:
        for number, op in enumerate(_walk(module)):
            location = op.location.attr
            self._ordinals[hash(op), location] = number
            self._ordinals.setdefault((0, location), number)

    @cached_property
    def _text_locations(self) -> list[Any]:
        """Where each op stands in the text, since its debug location points elsewhere."""
        bare = self._parse(texts.uncheck(texts.without_locations(self._adapted)))
        return [op.location for op in _walk(bare)]

    def position(self, place: Place) -> Position:
        """Where an op stands in the text. A new op stands where the first it came from did."""
        identity, location = place
        if not isinstance(self.content, str):
            return _debug_position(location) or Position(self.name)
        if not self._ordinals:
            return self._located(location)
        parts: list[Any] = location.locations[:1] if isinstance(location, ir.FusedLoc) else []
        keys = [(identity, location.attr), *((0, each.attr) for each in (location, *parts))]
        for key in keys:
            if key in self._ordinals:
                return self._located(self._text_locations[self._ordinals[key]])
        return Position(self.name)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def diagnostic(
        self, position: Position, rule: str, message: str, severity: str = "error"
    ) -> Diagnostic:
        index = position.line - self.lines_before - 1
        quotable = isinstance(self.content, str) and 0 <= index < len(self._lines)
        line = self._lines[index] if quotable else ""
        return Diagnostic(
            position.file, position.line, position.column, rule, message, line, severity
        )


def _character_at(text: str, line: int, column: int) -> str:
    """Its code and name, since it may be invisible. MLIR counts columns in bytes."""
    rest = text.split("\n")[line - 1].encode()[column - 1 :].decode(errors="replace")
    name = "starts a terminal's colour code" if rest[0] == "\x1b" else unicodedata.name(rest[0], "")
    return f" U+{ord(rest[0]):04X}" + f" ({name.lower()})" * bool(name)


def _walk(module: ir.Module) -> list[ir.Operation]:
    ops: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return ops


def _debug_position(location: Any) -> Position | None:
    while not isinstance(location, ir.FileLineColLoc):
        if isinstance(location, ir.FusedLoc) and location.locations:
            location = location.locations[0]
        elif isinstance(location, ir.CallSiteLoc):
            location = location.callee
        elif isinstance(location, ir.NameLoc):
            location = location.child_loc
        else:
            return None
    return Position(location.filename, location.start_line, location.start_col)


def read(program: ProgramLike, name: str | None = None) -> list[Source]:
    """The programs in text, bytes, a file or a module: more than one when split by `// -----`."""
    if isinstance(program, ir.Module):
        return [Source(name or "<module>", program)]
    if isinstance(program, PathLike):
        name, program = name or str(program), read_file(program)
    name = name or "<program>"
    if not isinstance(program, str | bytes):
        kind = type(program).__name__
        cause = f"a program is MLIR text, bytes, a Path or an ir.Module, not {kind}"
        if hasattr(program, "as_text"):
            cause += "; pass its .as_text()"
        elif callable(program):
            cause += "; to optimize a JAX function, use ruleengine.jax.optimize"
        raise InputError(cause)
    text, name = to_mlir_text(program, name)
    if isinstance(program, bytes) and (not text or text.isspace()):
        raise InputError("the file is empty", Position(name))
    context = new_context()
    return [Source(name, piece, lines, context) for lines, piece in texts.split(text)]
