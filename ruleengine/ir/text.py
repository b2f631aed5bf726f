"""Text as tools print it, adapted to what jaxlib's parser reads. Line numbers never change."""

import re
from collections.abc import Iterator

STRING = r'"(?:[^"\\\n]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{STRING}|//[^\n]*")
_SPLIT = re.compile(r"^[ \t]*// -----(?:[ \t]*$|//.*IR Dump.*$)", re.MULTILINE)
_HEADER = re.compile(r"(?:\s*+//[^\n]*+)*+\s*+")
_DICTIONARY = rf"\{{(?:{STRING}|[^{{}}\"]|\{{[^{{}}]*+\}})*+\}}"
_OPERANDS = r"%[\w$.#-]++(?:\s*+,\s*+%[\w$.#-]++)*+"
_CUSTOM_RETURN = re.compile(
    rf"tf_device\.return\b(?:[ \t]*+({_DICTIONARY}))?(?:[ \t]*+({_OPERANDS})\s*+:)?"
)
_GENERIC_RETURN = re.compile(r'"tf_device\.return"\(([^)]*)\)( \{.*\})? : \((.*)\) -> \(\)')
UNRESOLVED_CALL = "unresolved.call"
_CUSTOM_CALL = re.compile(rf"\bfunc\.call (@{STRING}|@[\w$.-]+)(\([^()\n]*\))")
_GENERIC_CALL = re.compile(rf'"{UNRESOLVED_CALL}"(\([^()]*\)) <\{{f = (@{STRING}|@[\w$.-]+)\}}>')
_OLD_FUNC = re.compile(r"(?<![\w.%@#!^$])(?:builtin\.)?func(?=\s+(?:(?:private|public)\s+)?@)")
_TYPE_LIST_TOKEN = re.compile(rf"{STRING}|[<>]|,\s*+|[ \t]loc\(|//|[\n}}]|\Z")
_LOCATION = re.compile(r"loc\((?<![\w.]loc\()([^()]*+\))?")
_PARENTHESIS = re.compile(r"[()]")
_COLLECTIVE = re.compile(
    r'stablehlo(?=\.(?:(?:all_reduce|all_gather|all_to_all|reduce_scatter|collective_\w+)"\s*\('
    r"|replica_group_mesh_axes\s*<))"
)
_EMPTY_TABLE = re.compile(r"tensor\s*<(?:\s*\d+\s*x)*?\s*0+\s*x")

UNCHECKED = "unchecked"
"""A dialect name as long as "stablehlo", under which MLIR does not verify an op."""


def split(text: str) -> Iterator[tuple[int, str]]:
    """The programs of a file, each with the number of lines before it. Markers start a piece."""
    markers = _SPLIT.finditer(text) if "-----" in text else ()
    starts = [0, *(marker.start() for marker in markers if marker.start())]
    lines = 0
    for start, end in zip(starts, [*starts[1:], len(text)]):
        yield lines, text[start:end]
        lines += text.count("\n", start, end) if end < len(text) else 0


def header(text: str) -> str:
    """The comments above a program, which MLIR would drop."""
    comments = _HEADER.match(text)
    return comments[0].rstrip() + "\n" if comments and comments[0].strip() else ""


def masked(text: str) -> str:
    """The text with the inside of strings, and comments, blanked."""

    def blank(found: re.Match[str]) -> str:
        size = len(found[0])
        return " " * size if found[0][0] == "/" else f'"{" " * (size - 2)}"'

    return _STRING_OR_COMMENT.sub(blank, text)


def adapt(text: str) -> str:
    """Respell what jaxlib cannot parse: TensorFlow's return, and `func` without its dialect."""
    edits: list[tuple[int, int, str]] = []
    if text.count("func ") != text.count("func.func "):
        edits += [(*found.span(), "func.func") for found in _OLD_FUNC.finditer(text)]
    for found in _CUSTOM_RETURN.finditer(text):
        if text[found.start() - 1 : found.start()] != '"':
            end = _end_of_types(text, found.end()) if found[2] else found.end()
            operands, types = found[2] or "", text[found.end() : end]
            generic = f'"tf_device.return"({operands}) {found[1] or ""} : ({types}) -> () '
            lost_lines = text.count("\n", found.start(), end) - generic.count("\n")
            edits.append((found.start(), end, generic + "\n" * lost_lines))
    # MLIR cannot look a callee up from inside an op that it does not know.
    if '"tf_device.' in text and "func.call" in text:
        edits += [
            (*found.span(), f'"{UNRESOLVED_CALL}"{found[2]} <{{f = {found[1]}}}>')
            for found in _CUSTOM_CALL.finditer(text)
        ]
    pieces, done = [], 0
    for start, end, replacement in sorted(edits):
        line = text[max(done, text.rfind("\n", done, start) + 1) : start]
        if start >= done and not re.search('"|//', re.sub(STRING, "", line)):
            pieces += [text[done:start], replacement]
            done = end
    return "".join([*pieces, text[done:]])


def _end_of_types(text: str, start: int) -> int:
    depth = 0
    for token in _TYPE_LIST_TOKEN.finditer(text, start):
        depth += (token[0] == "<") - (token[0] == ">")
        if depth <= 0 and token[0][:1] not in ('"', ">", ","):
            return token.start()
    return len(text)


def restore(text: str) -> str:
    """Undo `adapt` for TensorFlow's ops, so that they come out as TensorFlow prints them."""

    def custom(found: re.Match[str]) -> str:
        operands, attributes, types = found.groups("")
        return f"tf_device.return{attributes}" + (f" {operands} : {types}" * bool(operands))

    return _GENERIC_CALL.sub(r"func.call \2\1", _GENERIC_RETURN.sub(custom, text))


def has_locations(text: str) -> bool:
    return "loc(" in text and " loc(" in masked(text).replace(")loc(", " loc(")


def without_locations(text: str) -> str:
    """Blank each `loc(...)`, so that every op is located where it stands in the text."""
    code = masked(text)
    pieces, done = [], 0
    for found in _LOCATION.finditer(code):
        if (start := found.start()) >= done and not _is_value(code, start):
            end = found.end() if found[1] else _end_of_parentheses(code, found.end())
            blanks = (" " * len(line) for line in text[start:end].split("\n"))
            pieces += [text[done:start], "\n".join(blanks)]
            done = end
    return "".join([*pieces, text[done:]])


def _end_of_parentheses(text: str, inside: int) -> int:
    depth = 1
    for token in _PARENTHESIS.finditer(text, inside):
        depth += 1 if token[0] == "(" else -1
        if not depth:
            return token.end()
    return len(text)


def _is_value(text: str, start: int) -> bool:
    """Whether a `loc(...)` defines an alias, or is an attribute's value or part of one."""
    while start and text[start - 1].isspace():
        start -= 1
    return text.endswith(("=", "[", ",", "<"), 0, start)


def uncheck(text: str) -> str:
    """Rename the collectives, so that MLIR reads them all without stopping at a wrong one."""
    return _COLLECTIVE.sub(UNCHECKED, text)


def may_crash_verifier(text: str) -> bool:
    """jaxlib 0.10 divides by zero while verifying an all_to_all that has no groups."""
    return "all_to_all" in text and bool(_EMPTY_TABLE.search(text))
