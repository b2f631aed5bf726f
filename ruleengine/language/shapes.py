"""What a YAML file may hold. One description both checks files and gives a JSON Schema."""

import re
from dataclasses import dataclass, field
from typing import Any

from ruleengine.errors import InputError, suggest
from ruleengine.language.tree import TRUTH, Node


class Shape:
    def check(self, node: Node, what: str) -> None:
        """Raise an InputError that names the place, if the node is not of this shape."""

    def schema(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Text(Shape):
    pattern: str = r"(?s)\s*\S.*"
    meaning: str = "some text"
    json_types: tuple[str, ...] = ("string", "number", "boolean")

    def check(self, node: Node, what: str) -> None:
        if not isinstance(node.value, str):
            found = "a list" if isinstance(node.value, list) else "a mapping"
            raise InputError(
                f"{what} must be {self.meaning}, not {found}; if it is text, put it in quotes",
                node.position,
            )
        if not re.fullmatch(self.pattern, node.text):
            found = f"'{node.text[:60]}'" if node.text else "empty"
            raise InputError(f"{what} must be {self.meaning}, not {found}", node.position)

    def schema(self) -> dict[str, Any]:
        portable = "string" in self.json_types and not self.pattern.startswith("(?")
        return {"type": list(self.json_types)} | (
            {"pattern": f"^(?:{self.pattern})$"} if portable else {}
        )


FLAG = Text("(?i)" + "|".join(TRUTH), "true or false", ("boolean",))
COUNT = Text(r"\d{1,18}", "a whole number", ("integer",))


@dataclass(frozen=True)
class Choice(Shape):
    options: tuple[str, ...]

    def check(self, node: Node, what: str) -> None:
        Text().check(node, what)
        if node.text not in self.options:
            hint = suggest(node.text, self.options)
            raise InputError(f"{what} cannot be '{node.text}'{hint}", node.position)

    def schema(self) -> dict[str, Any]:
        return {"enum": [int(o) if o.isdigit() else o for o in self.options]}


@dataclass(frozen=True)
class Many(Shape):
    """A list. A lone item may stand for a list of one."""

    item: Shape

    def check(self, node: Node, what: str) -> None:
        for item in node.items:
            self.item.check(item, f"each entry of {what}" if item is not node else what)

    def schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": "array", "items": self.item.schema()}, self.item.schema()]}


@dataclass(frozen=True)
class Table(Shape):
    """A mapping whose keys the author chooses."""

    value: Shape = field(default_factory=Shape)

    def check(self, node: Node, what: str) -> None:
        _need_mapping(node, what)
        for key, value in node.fields.items():
            self.value.check(value, f"'{key}'")

    def schema(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": self.value.schema()}


@dataclass(frozen=True)
class Key:
    shape: Shape
    doc: str
    required: bool = False


@dataclass(frozen=True)
class Record(Shape):
    keys: dict[str, Key]

    def check(self, node: Node, what: str) -> None:
        _need_mapping(node, what)
        for name, value in node.fields.items():
            if name not in self.keys:
                raise InputError(f"unknown key '{name}'{suggest(name, self.keys)}", node.keys[name])
            self.keys[name].shape.check(value, f"'{name}'")
        for name, key in self.keys.items():
            if key.required and name not in node.fields:
                raise InputError(f"'{name}' is missing: {key.doc}", node.position)

    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {
                n: {"description": k.doc} | k.shape.schema() for n, k in self.keys.items()
            },
            "required": [name for name, key in self.keys.items() if key.required],
            "additionalProperties": False,
        }


def _need_mapping(node: Node, what: str) -> None:
    if not isinstance(node.value, dict):
        raise InputError(f"{what} must be a mapping of 'key: value' lines", node.position)
