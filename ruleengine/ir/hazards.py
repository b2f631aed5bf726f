"""Text that jaxlib would crash or hang on.

It recurses, prints aliases in full, and aborts the process at a name that is not UTF-8.
"""

import re

import numpy as np

from ruleengine.ir.text import STRING

MAX_NESTING = 256
MAX_ALIAS_NESTING = 4096
MAX_ALIAS_GROWTH = 4 << 20
MAX_AFFINE = 4096

_STEPS = bytes(1 if chr(c) in "([{<" else 255 if chr(c) in ")]}>" else 0 for c in range(256))
_NOT_MARKS = bytes(c for c in range(256) if not _STEPS[c] and c not in b'"\n\0')
# An affine expression nests with every operator, brackets or none.
_LONG_AFFINE = re.compile(rf"affine_(?:map|set)\s*<(?:(?!\)\s*+>).){{{MAX_AFFINE}}}", re.DOTALL)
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
    if affine := _LONG_AFFINE.search(text):
        line = text.count("\n", 0, affine.start()) + 1
        return line, f"an affine map does not end within {MAX_AFFINE} characters"
    for found in _NAME_OR_DATA.finditer(text) if "\\" in text and _is_binary(text) else ():
        if _is_binary(name := found[1] or found[2] or ""):
            return text.count("\n", 0, found.end()) + 1, f"the name {name[:80]} is not UTF-8"
    return _excess_of_aliases(text)


def _is_binary(text: str) -> bool:
    """Whether its escapes spell bytes that are not UTF-8."""
    try:
        for escapes in _HIGH_BYTES.findall(text):
            bytes.fromhex(escapes.replace("\\", "")).decode()
    except UnicodeDecodeError:
        return True
    return False


def _excess_of_aliases(text: str) -> tuple[int, str] | None:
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
            cause = f"aliases nest more than {MAX_ALIAS_NESTING} deep"
        elif growth > MAX_ALIAS_GROWTH:
            cause = f"the aliases in {name} expand to more than {MAX_ALIAS_GROWTH >> 20} MiB"
        else:
            continue
        return text.count("\n", 0, alias.end()) + 1, cause
    return None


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
