"""What every dialect table provides."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from jaxlib.mlir import ir

from ruleengine.errors import InputError
from ruleengine.groups.grid import Grid
from ruleengine.groups.slices import ReplicaToDeviceMap
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes, attribute
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type
from ruleengine.ir.view import Op, Value

COMMUTATIVE = frozenset({"add", "multiply", "maximum", "minimum", "and", "or", "xor"})

DYNAMIC = "its shape is dynamic, or its type is not a plain tensor"


class IllTypedError(Exception):
    """An op cannot be built from these operands and attributes, so the rewrite is dropped."""


@dataclass(frozen=True)
class Signature:
    """How rules call an op."""

    operands: int
    variadic: bool = False
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    """Attributes that tell how the op was spelled. Equal values may differ in them."""

    def takes(self, operands: int, attributes: Collection[str]) -> bool:
        counted = operands >= max(self.operands, 1) if self.variadic else operands == self.operands
        return (
            counted
            and all([name in attributes for name in self.required])
            and all([name in self.required or name in self.optional for name in attributes])
        )


class Reading(NamedTuple):
    attributes: Attributes = NO_ATTRIBUTES
    written: Attributes = NO_ATTRIBUTES
    pinned: str = ""
    """Why no rewrite may touch the op, if none may."""


class Piece(NamedTuple):
    """One tensor of a packed buffer, and the dimension along which it is cut into parts."""

    type: Type
    along: int

    def repeats(self, parts: int) -> int:
        """How often the cut dimension recurs in memory. If more than once, dealing transposes."""
        return math.prod(self.type.dims[: self.along]) if parts > 1 and self.type.size else 1


@dataclass
class Setting:
    """What reading an op needs besides the op: the devices, and what was already worked out."""

    given_grid: Grid | None = None
    topology: ReplicaToDeviceMap | None = None
    known: dict[Any, Any] = field(default_factory=dict)

    def grid(self, module: Any) -> Grid | None:
        """The grid given by option, or else the one that the module declares."""
        key = ("grid", module)
        if key not in self.known:
            counts = [attribute(module, f"mhlo.num_{name}") for name in ("replicas", "partitions")]
            sizes = [count.value if isinstance(count, ir.IntegerAttr) else None for count in counts]
            stated = any(size is not None for size in sizes)
            found = self.given_grid
            if stated and not found:
                found = Grid(*(1 if size is None else size for size in sizes))
            if found and self.topology and found.size != self.topology.num_cores:
                raise InputError(
                    f"the program runs on {found.size} devices, "
                    f"but the slices hold {self.topology.num_cores}"
                )
            self.known[key] = found
        grid: Grid | None = self.known[key]
        return grid


class Dialect:
    """A kind is an op's name in rules: its StableHLO name where it has one, else its own."""

    name: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]]
    loop: ClassVar[str] = ""
    """The op with a condition region and a body region."""
    static_only: ClassVar[bool] = True
    """Whether rules may build ops only from tensors of static shape."""
    pack_multiple: ClassVar[int] = 1
    """A packed buffer is padded to a multiple of this many elements."""

    def kind(self, op_name: str) -> str:
        raise NotImplementedError

    @property
    def signatures(self) -> Mapping[str, Signature]:
        raise NotImplementedError

    def is_pure(self, op: Op) -> bool:
        """Whether the op itself, its regions and callees aside, only computes its results."""
        return False

    def width(self, op: Op) -> int:
        """How many terms the op gives: one for each result, and at least one."""
        return len(op.results) or 1

    def operands(self, op: Op, index: int) -> Sequence[Value]:
        """The operands that rules see, for one of the op's terms."""
        return op.operands

    def result(self, op: Op, index: int) -> Value | None:
        """For an op without results, the value whose type its term has."""
        return None

    def read(self, op: Op, index: int, setting: Setting) -> Reading:
        raise NotImplementedError

    def infer(
        self, kind: str, operands: tuple[Type, ...], attributes: Attributes, hint: Type
    ) -> Type:
        """The result type of a new op. `hint` supplies what operands and attributes leave open."""
        raise IllTypedError(f"{self.name} ops cannot be rewritten")

    def emit(
        self,
        emitter: Emitter,
        kind: str,
        operands: Sequence[Any],
        attributes: Attributes,
        result: Type,
        sources: Sequence[Op],
        setting: Setting,
    ) -> Any:
        """Spell a new op. `sources` are the matched ops, whose annotations it may inherit."""
        raise NotImplementedError

    def constant_operands(self, kind: str) -> int:
        """How many constants `emit` makes for attributes that the dialect takes as operands."""
        return 0

    def inherit(self, new: Any, old: Op) -> None:
        """Annotate a new value as the op that it replaces was."""

    def pack(
        self,
        emitter: Emitter,
        values: Sequence[Any],
        pieces: Sequence[Piece],
        parts: int,
        result: Type,
    ) -> Any:
        """One flat buffer: for each part in turn, that part of every piece."""
        raise NotImplementedError

    def unpack(
        self, emitter: Emitter, buffer: Any, kind: Type, pieces: Sequence[Piece], parts: int
    ) -> list[Any]:
        """The inverse of `pack`."""
        raise NotImplementedError


@cache
def generated_table(name: str) -> dict[str, dict[str, Any]]:
    """An op table made by tests/generate_op_tables.py."""
    path = Path(__file__).parent / "data" / f"{name}.json"
    table: dict[str, dict[str, Any]] = json.loads(path.read_bytes())
    return table


def annotated(names: Sequence[str]) -> str:
    return f"it carries {names[0]}, which a rewrite would lose" if names else ""
