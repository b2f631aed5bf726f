"""Cost targets: what launches, transfers and copies take on some kind of machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.errors import InputError, suggest
from ruleengine.ir.files import read_file
from ruleengine.language import tree
from ruleengine.language.shapes import FLAG, Choice, Key, Many, Record, Text
from ruleengine.language.syntax import UNITS

TARGETS = Path(__file__).parent / "targets"

_PICOSECONDS = {"ns": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6, "ms": 1e9, "s": 1e12}
_NUMBER = r"(\d{1,12}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"

_LINK = Record(
    {
        "latency": Key(
            Text(rf"{_NUMBER} *({'|'.join(_PICOSECONDS)})", "a time like 20 us"),
            "The time of one launch that moves nothing.",
            required=True,
        ),
        "bandwidth": Key(
            Text(rf"(?=[0.]*[1-9]){_NUMBER} *({'|'.join(UNITS)})/s", "a rate like 2.5 GB/s"),
            "Bytes of the larger of operand and result, on one device, in a second.",
            required=True,
        ),
    }
)
_FILE = Record(
    {
        "format": Key(Choice(("1",)), "The version of the target format."),
        "doc": Key(Text(), "What machine this is."),
        "measured": Key(FLAG, "Whether the figures were measured."),
        "copy": Key(_LINK, "The cost of one local op, such as a packing copy.", required=True),
        "collective": Key(_LINK, "The cost of a collective that is not listed.", required=True),
        **{kind: Key(_LINK, f"The cost of {kind}.") for kind in COLLECTIVES},
        "merged_by_compiler": Key(
            Many(Choice(tuple(COLLECTIVES))), "Collectives that packing would save no launch of."
        ),
        "cross_slice": Key(_LINK, "What crossing slices adds. Default: ten times 'collective'."),
    }
)


@dataclass(frozen=True)
class Link:
    latency: int
    """In picoseconds. Costs are integers, so that they add up alike in any order."""
    per_byte: float

    def time(self, size: int) -> int:
        return self.latency + int(size * self.per_byte)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    doc: str
    measured: bool
    copy: Link
    collectives: Mapping[str, Link]
    cross_slice: Link
    merged_by_compiler: frozenset[str]


def target_names() -> list[str]:
    return sorted(path.stem for path in TARGETS.glob("*.yaml"))


def load_target(target: str | PathLike[str] | Target) -> Target:
    """A built-in target by name, or a target file."""
    if isinstance(target, Target):
        return target
    if not isinstance(target, str | PathLike):
        raise InputError(f"a target is a name or a path, not {target!r}")
    path = Path(target)
    if isinstance(target, str) and re.fullmatch(r"[\w-]{1,64}", target):
        if (TARGETS / f"{target}.yaml").is_file():
            path = TARGETS / f"{target}.yaml"
        elif not path.exists():
            raise InputError(
                f"there is no target or file '{target}'{suggest(target, target_names())}"
            )
    return _parse(read_file(path, tree.MAX_BYTES), path)


@lru_cache(maxsize=32)
def _parse(data: bytes, path: Path) -> Target:
    node = tree.parse(data, str(path))
    _FILE.check(node, "a target file")
    fields = node.fields
    default = _link(fields["collective"])
    far = Link(10 * default.latency, 10 * default.per_byte)
    return Target(
        path.stem,
        " ".join(node.text_at("doc").split()),
        node.flag_at("measured"),
        _link(fields["copy"]),
        {kind: _link(fields[kind]) if kind in fields else default for kind in COLLECTIVES},
        _link(fields["cross_slice"]) if "cross_slice" in fields else far,
        frozenset(node.texts_at("merged_by_compiler")),
    )


def _link(node: tree.Node) -> Link:
    def quantity(name: str, units: Mapping[str, float]) -> float:
        text = node.fields[name].text.removesuffix("/s")
        number = re.match(_NUMBER, text)
        assert number is not None
        return float(number[0]) * units[text[number.end() :].strip()]

    return Link(round(quantity("latency", _PICOSECONDS)), 1e12 / quantity("bandwidth", UNITS))
