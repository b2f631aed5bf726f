"""YAML as a tree of text with positions.

Nothing is typed here. YAML's own guesses would read `on` as a boolean and `1e-6` as a string, so
each scalar stays the text its author typed until the schema says what it is.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from ruleengine.errors import InputError, Position

MAX_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_NODES = 500_000

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Node:
    position: Position
    value: "str | list[Node] | dict[str, Node]"
    style: str = ""
    """How a scalar was quoted, or "flow" for a collection in brackets."""
    keys: dict[str, Position] = field(default_factory=dict)
    size: int = 1
    """Its nodes, with aliases expanded."""

    @property
    def text(self) -> str:
        assert isinstance(self.value, str)
        return self.value

    @property
    def items(self) -> "list[Node]":
        """The entries of a list. One entry may stand for a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    @property
    def fields(self) -> "dict[str, Node]":
        assert isinstance(self.value, dict)
        return self.value

    # What a mapping holds under a key that it may lack.

    def text_at(self, key: str, default: str = "") -> str:
        return self.fields[key].text if key in self.fields else default

    def flag_at(self, key: str) -> bool:
        return TRUTH[self.text_at(key, "false").lower()]

    def items_at(self, key: str) -> "list[Node]":
        return self.fields[key].items if key in self.fields else []

    def texts_at(self, key: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
        return tuple(item.text for item in self.items_at(key)) if key in self.fields else default

    def fields_at(self, key: str) -> "dict[str, Node]":
        return self.fields[key].fields if key in self.fields else {}


def parse(data: bytes, file: str) -> Node:
    try:
        return _compose(yaml.parse(data, _Parser), file)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        position = Position(file, mark.line + 1, mark.column + 1) if mark else Position(file)
        raise InputError(
            f"not valid YAML: {error.problem}{_advice(error, data)}", position
        ) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"not UTF-8 text: {error.reason}", Position(file, line, 1)) from None


def _advice(error: yaml.MarkedYAMLError, data: bytes) -> str:
    text = f"{error.context} {error.problem}"
    line = error.problem_mark.line if error.problem_mark else 0
    nearby = b"".join(data.splitlines()[max(line - 1, 0) : line + 1])
    if "\N{NO-BREAK SPACE}".encode() in nearby:
        return "; this line or the one before has a no-break space, where YAML needs a plain one"
    if b"```" in nearby:
        return "; remove the Markdown fence"
    if "depth" in text:
        return ""
    if "tab" in text or "cannot start any token" in text:
        return (
            "; indent with spaces, not tabs, and put quotes around a value that starts with @ or %"
        )
    if "flow" in text or "mapping values" in text or "expected key" in text or "alias" in text:
        return "; check the indentation, and put quotes around a value that holds ': ', [ ] or { }"
    return ""


def _compose(events: Any, file: str) -> Node:
    top = Node(Position(file, 1, 1), [])
    stack: list[tuple[Node, list[Node], str | None]] = [(top, [], None)]
    anchors: dict[str, Node] = {}
    for event in events:
        position = Position(file, event.start_mark.line + 1, event.start_mark.column + 1)
        anchor = getattr(event, "anchor", None)
        if getattr(event, "tag", None):
            raise InputError("YAML reads a leading ! as a tag; put the value in quotes", position)
        if isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise InputError(f"the file nests more than {MAX_DEPTH} deep", position)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            stack.append((Node(position, empty, "flow" if event.flow_style else ""), [], anchor))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node, children, anchor = stack.pop()
            _fill(node, children)
        elif isinstance(event, yaml.ScalarEvent):
            node = Node(position, event.value, event.style or "")
        elif isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                raise InputError(
                    f"YAML reads *{anchor} as an alias, and it has no anchor", position
                )
            node, anchor = anchors[anchor], None
        else:
            continue
        if anchor:
            anchors[anchor] = node
        stack[-1][1].append(node)
    documents = [node for node in stack[0][1] if node.value != ""]
    if len(documents) > 1:
        raise InputError("the file holds more than one YAML document", documents[1].position)
    if not documents:
        raise InputError("the file is empty", Position(file))
    return documents[0]


def _fill(node: Node, children: list[Node]) -> None:
    node.size += sum(child.size for child in children)
    if node.size > MAX_NODES:
        raise InputError(
            f"with aliases expanded, this holds over {MAX_NODES} values", node.position
        )
    if isinstance(node.value, list):
        node.value += _rejoin(children) if node.style else children
        return
    merged: list[Node] = []
    for key, value in zip(children[::2], children[1::2]):
        if not isinstance(key.value, str):
            raise InputError("a key must be a word; put quotes around a value in { }", key.position)
        if key.text in node.fields:
            first = node.keys[key.text].line
            raise InputError(f"'{key.text}' is given twice, first on line {first}", key.position)
        if node.style and _is_cut(value):
            raise InputError("YAML cuts this at its comma; put it in quotes", value.position)
        if key.text == "<<":
            merged += [item for item in value.items if isinstance(item.value, dict)]
        else:
            node.fields[key.text], node.keys[key.text] = value, key.position
    for other in merged:
        node.value, node.keys = other.fields | node.fields, other.keys | node.keys


def _is_cut(node: Node) -> bool:
    return (
        isinstance(node.value, str)
        and not node.style
        and node.text.count("(") > node.text.count(")")
    )


def _rejoin(items: list[Node]) -> list[Node]:
    """Undo YAML's cutting of `[f(a, b)]` at the comma."""
    joined: list[Node] = []
    for item in items:
        if joined and _is_cut(joined[-1]) and isinstance(item.value, str):
            text = repr(item.text) if item.style else item.text
            joined[-1] = Node(joined[-1].position, f"{joined[-1].text}, {text}")
        else:
            joined.append(item)
    return joined
