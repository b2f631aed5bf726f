"""Text that jaxlib would crash or hang on.

It recurses, prints aliases in full, aborts at a name that is not UTF-8, and trusts that a
reduce has initial values and that a loop's condition is a tensor.
"""

import re
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from ruleengine.ir.text import STRING, masked

MAX_NESTING = 256
MAX_ALIAS_NESTING = 4096
MAX_ALIAS_GROWTH = 4 << 20
MAX_AFFINE = 4096

_STEPS = bytes(1 if chr(c) in "([{<" else 255 if chr(c) in ")]}>" else 0 for c in range(256))
_NOT_MARKS = bytes(c for c in range(256) if not _STEPS[c] and c not in b'"\n\0')
# An affine expression nests with every operator, brackets or none.
_LONG_AFFINE = re.compile(rf"affine_(?:map|set)\s*<(?:(?!\)\s*+>).){{{MAX_AFFINE}}}", re.DOTALL)
_LONE_OPERAND = re.compile(r'"stablehlo\.reduce"\s*\([^,()]*\)')
_RETURNS_NO_TENSOR = re.compile(
    r'stablehlo\.return(?:"\s*\([^,()]*\)\s*:\s*\(|\s+%[\w$.#-]+\s*:)\s*+(?!tensor|!(?!stablehlo))'
)
_CONDITION = re.compile(r'"stablehlo\.while"\s*\([^()]*\)\s*\(\s*\{|\bcond\s*\{')
_ALIAS = re.compile(r"\n[ \t]*([#!][\w$.-]+)[ \t]*=(.*)")
_REFERENCE = re.compile(r"[#!][\w$.-]+")
_HIGH_BYTES = re.compile(r"\\(?:\\|((?:[89a-f][0-9a-f])(?:\\[89a-f][0-9a-f])*+))", re.IGNORECASE)
# Comments, attributes' values, lists of strings and file names are data. Other strings are names.
_NAME_OR_DATA = re.compile(
    rf"//.*|(?:name|visibility)\"?\s*+=\s*+({STRING})|[=<]\s*+{STRING}(?!\s*+[(=/])"
    rf"|\[\s*+{STRING}(?:\s*+,\s*+{STRING})*+\s*+\]|{STRING}:\d|({STRING})"
)


def first(text: str) -> tuple[int, str] | None:
    """The line of a hazard, and what it is."""
    if line := _too_deep(text):
        return line, f"brackets nest more than {MAX_NESTING} deep"
    for offset, cause in _hazards(text):
        return text.count("\n", 0, offset) + 1, cause
    return None


def _hazards(text: str) -> Iterator[tuple[int, str]]:
    if affine := _LONG_AFFINE.search(text):
        yield affine.start(), f"an affine map does not end within {MAX_AFFINE} characters"
    code = cache(partial(masked, text))
    for found in _LONE_OPERAND.finditer(text):
        if code()[found.start()] == '"':
            yield found.start(), "this reduce has no initial value"
    if returns := {found.start() for found in _RETURNS_NO_TENSOR.finditer(text)}:
        yield from _in_conditions(returns, text, code())
    for found in _NAME_OR_DATA.finditer(text) if "\\" in text and _is_binary(text) else ():
        if _is_binary(name := found[1] or found[2] or ""):
            yield found.end(), f"the name {name[:80]} is not UTF-8"
    yield from _excess_of_aliases(text)


def _in_conditions(returns: set[int], text: str, code: str) -> Iterator[tuple[int, str]]:
    conditions = {found.end() for found in _CONDITION.finditer(text)}
    inside = []
    for token in re.finditer(r'[{}]|"|stablehlo', code):
        if token[0] == "{":
            inside.append(token.end() in conditions)
        elif token[0] == "}":
            del inside[-1:]
        elif any(inside[-1:]) and token.start() + (token[0] == '"') in returns:
            yield token.start(), "a loop's condition must be a tensor<i1>"


def _is_binary(text: str) -> bool:
    """Whether its escapes spell bytes that are not UTF-8."""
    try:
        for escapes in _HIGH_BYTES.findall(text):
            bytes.fromhex(escapes.replace("\\", "")).decode()
    except UnicodeDecodeError:
        return True
    return False


def _excess_of_aliases(text: str) -> Iterator[tuple[int, str]]:
    depths: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for alias in _ALIAS.finditer(text):
        name, body = alias.groups()
        used = [other for other in _REFERENCE.findall(body) if other in sizes]
        own = min(sum(map(body.count, "([{<")), MAX_NESTING)
        depths[name] = own + max([depths[other] for other in used], default=0)
        growth = sum([sizes[other] for other in used])
        sizes[name] = len(body) + growth
        if depths[name] > MAX_ALIAS_NESTING:
            yield alias.end(), f"aliases nest more than {MAX_ALIAS_NESTING} deep"
        if growth > MAX_ALIAS_GROWTH:
            most = MAX_ALIAS_GROWTH >> 20
            yield alias.end(), f"the aliases in {name} expand to more than {most} MiB"


def _too_deep(text: str) -> int | None:
    raw = text.encode("ascii", "replace")
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Shrink the text to what bears on nesting first: strings and comments are then quick to drop.
    marks = (
        raw.replace(b"\0", b"")
        .replace(b"//", b"\0")
        .replace(b"->", b"")
        .translate(None, _NOT_MARKS)
    )
    brackets = re.sub(rb'"[^"\n]*"|\0[^\n]*', b"", marks)
    depth = np.frombuffer(brackets.translate(_STEPS), np.int8).cumsum()
    past = depth - np.minimum.accumulate(np.minimum(depth, 0)) > MAX_NESTING
    return brackets.count(b"\n", 0, int(past.argmax())) + 1 if past.any() else None
