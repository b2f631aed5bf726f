"""Terms: the program's values, and those that rules propose, as rules and matchers see them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ruleengine.dialects.base import DYNAMIC, Dialect, Reading
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.attributes import Attributes, identity, plain_attribute
from ruleengine.ir.types import DType, parse_type
from ruleengine.ir.view import Block, Op, Value
from ruleengine.language.rules import Variant

if TYPE_CHECKING:
    from ruleengine.engine.graph import Graph

ARGUMENT = "argument"

_WRAPPERS = ("tf.Identity", "convert", "reshape")
_NO_TYPE = parse_type("none")
_UNKNOWN = Reading(pinned="rules do not know it")


class Term:
    """An op applied to operands. It stands in the program when it has an `op` or a `source`."""

    __slots__ = (
        *("attributes", "block", "dialect", "firing", "graph", "id", "index", "kind", "op"),
        *("operands", "pinned", "source", "type", "users", "written"),
    )

    # Read from the op on first use, since most of a program's terms are never looked into.
    operands: tuple[Term, ...]
    users: tuple[Term, ...]
    """For each use in the program as written, the first term of the op that makes it."""
    attributes: Attributes
    written: Attributes
    pinned: str
    """Why no rewrite may touch it, if none may."""

    def __init__(
        self,
        graph: Graph,
        kind: str,
        dialect: Dialect | None,
        block: Block,
        op: Op | None = None,
        source: Value | None = None,
        index: int = 0,
    ) -> None:
        self.graph = graph
        self.id = len(graph.by_id)
        graph.by_id.append(self)
        self.kind = kind
        self.dialect = dialect
        self.block = block
        self.op = op
        self.source = source
        self.index = index
        self.firing: Firing | None = None
        typed = source or (op and dialect and dialect.result(op, index))
        self.type = typed.type if typed else _NO_TYPE

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            self._read(name)
            return object.__getattribute__(self, name)

    def _read(self, name: str) -> None:
        if name == "operands":
            self._read_operands()
        elif name == "users":
            self.users = tuple(map(self.graph.term_of, self.source.users if self.source else ()))
        elif name in Reading._fields:
            self.read()

    def _read_operands(self) -> tuple[Term, ...]:
        op, dialect = self.op, self.dialect
        values = dialect.operands(op, self.index) if op and dialect else op.operands if op else ()
        if op and self.index and values is op.operands:  # A loop can have thousands of results.
            self.operands = self.graph.term_of(op).operands
        else:
            self.operands = tuple(map(self.graph.term, values))
        return self.operands

    def read(self) -> None:
        """Read all of the op now, which is quicker than part by part."""
        op, operands, reading = self.op, self._read_operands(), _UNKNOWN
        if op and self.dialect:
            reading = self.dialect.read(op, self.index, self.graph.setting)
        self.attributes, self.written, self.pinned = reading
        if self.pinned or op is None:
            return
        if not (self.type.static and all([operand.type.static for operand in operands])):
            self.pinned = DYNAMIC
        elif op is op.block.ops[-1] or op.block in op.block.view.unordered:
            self.pinned = "its block does not run in order"
        elif op.block.parent and op.block.parent.name == "stablehlo.async_start":
            self.pinned = "it is asynchronous"

    @property
    def is_new(self) -> bool:
        return self.op is None and self.source is None

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.dims if self.type.shape is None else self.type.shape)

    @property
    def size(self) -> int:
        return self.type.size

    @property
    def bytes(self) -> int:
        return self.type.bytes

    @property
    def value(self) -> Any:
        """The number in every element, on every device, or None when there is no such constant."""
        return self.graph.constants.splat(self)

    @property
    def per_device(self) -> Any:
        """For an integer worked out from device ids, its value on each process; or else None."""
        return self.graph.constants.per_device(self)

    @property
    def in_loop(self) -> bool:
        return self.graph.frequencies.of(self.block).in_loop

    @property
    def op_name(self) -> str:
        return self.op.name if self.op else self.kind

    @property
    def unwrapped(self) -> Term:
        """What this term is, behind ops that change nothing. JAX converts a type to itself."""
        term = self
        while term.kind in _WRAPPERS and not term.pinned and term.operands[0].type == term.type:
            term = term.operands[0]
        return term

    @property
    def forms(self) -> list[Term]:
        """The terms known to equal this one, itself included."""
        return self.graph.members(self)

    def is_uniform(self, groups: ProcessGroups) -> bool:
        """Whether, within each group, all members are known to hold the same value."""
        return self.graph.uniformity.holds(self, groups)

    def op_attribute(self, name: str, default: Any = None) -> Any:
        return self.op.get(name, default) if self.op else default

    def module(self, name: str, default: Any = None) -> Any:
        return plain_attribute(self.block.module, name, default)

    def equals(self, other: Term) -> bool:
        """Whether the two are known to be equal, or are the same few pure ops on equal terms."""
        pending = [(self, other)]
        for a, b in pending:
            if self.graph.find(a) == self.graph.find(b):
                continue
            if len(pending) > 64 or a.type != b.type:
                return False
            if a.value is not None and identity(a.value) == identity(b.value):
                continue
            if a.kind != b.kind or a.pinned or b.pinned or a.attributes != b.attributes:
                return False
            if len(a.operands) != len(b.operands):
                return False
            pending += zip(a.operands, b.operands)
        return True

    def __str__(self) -> str:
        return f"{self.kind} of {self.type}"

    def __repr__(self) -> str:
        return f"<term {self.id}: {self}>"


@dataclass(eq=False, slots=True)
class Firing:
    """One application of a rule: the record from which changes are explained."""

    variant: Variant
    matched: list[Term]
    """The matched terms, the root first."""
    built: int = 0
    """How many ops it has built."""
    memory: int = 0
    """The bytes of the largest term that it built."""
    memory_limit: int | None = None


def history(firings: list[Firing]) -> list[Firing]:
    """These firings and all that built what they matched, earliest first."""
    found = dict.fromkeys(firings)
    pending = list(found)
    for firing in pending:
        for term in firing.matched:
            if term.firing is not None and term.firing not in found:
                found[term.firing] = None
                pending.append(term.firing)
    return sorted(pending, key=lambda f: max(t.id if t.is_new else -1 for t in f.matched))
