"""Expression text to Python syntax trees. The trees are only ever read, never executed."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruleengine.errors import Position, RuleError
from ruleengine.language.tree import TRUTH, Node

MAX_LENGTH = 20_000
MAX_DEPTH = 60

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "KB": 10**3, "MB": 10**6, "GB": 10**9}

_STRING = r"""("[^"\n]*"|'[^'\n]*')"""
_SIZE = re.compile(rf"{_STRING}|(?<![\w.])(\d{{1,15}}(?:\.\d+)?) ?({'|'.join(UNITS)})\b")
# `and`, `or` and `not` are ops as well as keywords. Where only an operand can stand, they are ops.
_KEYWORD_OP = re.compile(rf"{_STRING}|((?:^|[(,=\[*:])\s*)(and|or)\b", re.MULTILINE)
_NOT_OP = re.compile(rf"{_STRING}|()\b(not)(?=\()")
KEYWORD_OPS = {"AND": "and", "OR": "or", "NOT": "not"}


@dataclass(frozen=True)
class Syntax:
    tree: Any
    text: str
    position: Position

    def error(self, node: ast.AST, message: str) -> RuleError:
        line, column = getattr(node, "lineno", 1), getattr(node, "col_offset", 1)
        return RuleError(message, _shifted(self.position, line, column - (line == 1)))


def _shifted(start: Position, line: int, column: int) -> Position:
    return Position(start.file, start.line + line - 1, start.column + max(column, 0))


def parse(node: Node, *, terms: bool = False, statements: bool = False) -> Syntax:
    """With `terms`, `not(x)` is the op; with `statements`, the text is lines of assignments."""
    start = node.position
    if node.style in ("|", ">"):
        start = Position(start.file, start.line + 1, 1)
    elif node.style:
        start = Position(start.file, start.line, start.column + 1)
    if len(node.text) > MAX_LENGTH:
        raise RuleError(f"an expression may have at most {MAX_LENGTH} characters", start)
    text = node.text.strip() if statements else " ".join(node.text.split("\n")).strip()
    text = _SIZE.sub(lambda m: m[1] or str(int(float(m[2]) * UNITS[m[3]])).ljust(len(m[0])), text)
    for keyword in (_KEYWORD_OP, _NOT_OP) if terms else (_KEYWORD_OP,):
        text = keyword.sub(lambda m: m[1] or m[2] + m[3].upper(), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            source, mode = (text, "exec") if statements else (f"({text}\n)", "eval")
            tree: Any = ast.parse(source, mode=mode).body  # type: ignore[attr-defined]
    except SyntaxError as error:
        offset = (error.offset or 1) - 1 - (not statements)
        position = _shifted(start, (error.lineno or 1) if statements else 1, offset)
        cause = re.sub(r" \(detected.*| on line \d+", "", error.msg)
        raise RuleError(f"cannot read the expression: {cause}", position) from None
    except (ValueError, RecursionError, MemoryError):
        raise RuleError("cannot read the expression", start) from None
    level: Sequence[ast.AST] = tree if isinstance(tree, list) else [tree]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in ast.iter_child_nodes(parent)]
        if not level:
            return Syntax(tree, " ".join(node.text.split()), start)
    raise RuleError(f"an expression may nest at most {MAX_DEPTH} deep", start)


def name_of(node: ast.AST) -> str | None:
    """The word that a name or a dotted name, such as `tf.Cast`, spells."""
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return KEYWORD_OPS.get(node.id, node.id) if isinstance(node, ast.Name) else None


def plain_value(node: Node) -> Any:
    """What a YAML value means where it is data: a size, number, truth value, text or list."""
    if isinstance(node.value, list):
        return tuple(map(plain_value, node.value))
    if isinstance(node.value, dict):
        raise RuleError("a value cannot be a mapping here", node.position)
    return node.text if node.style else scalar_value(node.text)


def scalar_value(text: str) -> Any:
    size = _SIZE.fullmatch(text)
    if size and not size[1]:
        return int(float(size[2]) * UNITS[size[3]])
    if text.lower() in TRUTH:
        return TRUTH[text.lower()]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return text
