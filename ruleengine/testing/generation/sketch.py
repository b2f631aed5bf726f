"""Writing small programs op by op, in StableHLO or TensorFlow's dialect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.dialects.base import IllTypedError, Setting
from ruleengine.dialects.collectives import COLLECTIVES, mode_of
from ruleengine.dialects.registry import DIALECTS
from ruleengine.engine.build import Builder
from ruleengine.engine.graph import Graph
from ruleengine.engine.terms import ARGUMENT, Firing, Term
from ruleengine.groups.grid import Grid, Mode
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.groups.table import padded
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes, Dense, Verbatim, dense_text
from ruleengine.ir.emit import scratch_emitter
from ruleengine.ir.types import Type, tensor
from ruleengine.ir.view import View
from ruleengine.language.rules import Kind, Variant

COUNTER = tensor((), "i32")
PREDICATE = tensor((), "i1")

_NO_RULE = Variant("", Kind.REWRITE, "exact", (), {})


@dataclass
class Scope:
    block: Any
    isolated: bool
    """A function's body, which receives what it uses from outside as further arguments."""
    terms: list[Term] = field(default_factory=list)
    handles: dict[Term, Any] = field(default_factory=dict)
    captured: list[Term] = field(default_factory=list)


@dataclass(frozen=True)
class _Spelling(Builder):
    """A builder that writes each op out at once."""

    sketch: "Sketch" = field(kw_only=True)

    def op(self, kind: str, operands: Sequence[Any], keywords: dict[str, Any]) -> Term:
        if kind not in self.dialect.signatures:
            raise IllTypedError(f"{self.dialect.name} has no op {kind}")
        if kind in COLLECTIVES:
            keywords = keywords | {"over": self.sketch.groups_for(kind, keywords.get("over"))}
        return super().op(kind, operands, keywords)

    def _groups(self, kind: str, reducer: Any, groups: ProcessGroups) -> ProcessGroups:
        return groups

    def _hint(self, operands: Sequence[Any]) -> Type:
        return next((o.type for o in operands if isinstance(o, Term)), tensor((), "f32"))

    def _new(
        self, kind: str, operands: tuple[Term, ...], attributes: Attributes, result: Type
    ) -> Term:
        return self.sketch.spell(kind, operands, attributes, result)


class Sketch:
    """With a `mesh` of two axis sizes, the program is a manual computation, as JAX writes them."""

    def __init__(self, dialect: str, grid: Grid, mesh: tuple[int, int] | None = None) -> None:
        self.dialect = DIALECTS[dialect]
        self.is_tf = dialect == "tf"
        self.grid = Grid(grid.size) if self.is_tf else grid
        self.mesh = mesh
        self.emitter = emitter = scratch_emitter("sketches")
        emitter.last_channel = 0
        self.module = ir.Module.create(emitter.location)
        self.top = Scope(emitter.detached_block(), isolated=True)
        emitter.point = ir.InsertionPoint(self.top.block)
        self.used: set[Term] = set()
        self.shardings: list[tuple[str, ...]] = []
        """Under a mesh, the axes along which each input differs."""
        self.variables: dict[Type, Term] = {}
        self._graph = Graph(View(self.module), Setting(self.grid))
        self._scopes = [self.top]
        root = self._term(ARGUMENT, COUNTER)
        self.build = _Spelling(root, self.dialect, root.block, Firing(_NO_RULE, []), sketch=self)

    @property
    def visible(self) -> list[Term]:
        return [term for scope in self._scopes for term in scope.terms]

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    @contextmanager
    def region(self, *, isolated: bool = False) -> Iterator[Scope]:
        """Write into a new block, which `op` can then take as a region."""
        scope = Scope(self.emitter.detached_block(), isolated)
        self._scopes.append(scope)
        try:
            with self.emitter.at(ir.InsertionPoint(scope.block)):
                yield scope
        except BaseException:
            scope.block.owner.erase()
            raise
        finally:
            self._scopes.pop()

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Write before the op that the current region is for."""
        inner = self._scopes.pop()
        try:
            with self.emitter.at(ir.InsertionPoint(self._scopes[-1].block)):
                yield
        finally:
            self._scopes.append(inner)

    def _term(
        self,
        kind: str,
        result: Type,
        operands: tuple[Term, ...] = (),
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Term:
        graph = self._graph
        return graph.new(kind, self.dialect, graph.view.root, operands, attributes, result, None)

    def _define(self, scope: Scope, term: Term, handle: Any) -> Term:
        scope.handles[term] = handle
        if term.type.static:
            scope.terms.append(term)
        return term

    def _block_argument(self, scope: Scope, kind: Type) -> Any:
        return scope.block.add_argument(self.emitter.type(kind), self.emitter.location)

    def parameter(self, scope: Scope, kind: Type) -> Term:
        return self._define(scope, self._term(ARGUMENT, kind), self._block_argument(scope, kind))

    def _handle(self, term: Term) -> Any:
        self.used.add(term)
        for scope in reversed(self._scopes):
            if term not in scope.handles and scope.isolated and scope is not self.top:
                scope.captured.append(term)
                scope.handles[term] = self._block_argument(scope, term.type)
            if term in scope.handles:
                return scope.handles[term]
        raise IllTypedError("a value of a region is used outside it")

    def spell(
        self, kind: str, operands: tuple[Term, ...], attributes: Attributes, result: Type
    ) -> Term:
        handles, setting = list(map(self._handle, operands)), self._graph.setting
        handle = self.dialect.emit(self.emitter, kind, handles, attributes, result, (), setting)
        term = self._term(kind, result, operands, attributes)
        return self._define(self._scopes[-1], term, handle)

    def respell(self, term: Term, name: str, text: str) -> None:
        """Give an op of the current region an attribute, or write one in another way."""
        self._scopes[-1].handles[term].owner.attributes[name] = self.emitter.attribute(text)

    def op(
        self,
        name: str,
        operands: Sequence[Term],
        types: Sequence[Type] = (),
        attributes: Any = None,
        regions: Sequence[Scope] = (),
    ) -> list[Term]:
        """An op that rules cannot build, by its full name."""
        handles = list(map(self._handle, operands))
        op = self.emitter.op(name, handles, types, attributes, len(regions))
        for scope, region in zip(regions, op.regions):
            scope.block.append_to(region)
        return [
            self._define(self._scopes[-1], self._term(name, kind), result)
            for result, kind in zip(op.results, types)
        ]

    def argument(self, kind: Type, sharded: tuple[str, ...] = ("x", "y")) -> Term:
        """An input. Under a mesh, it differs only along the `sharded` axes."""
        if self.mesh is None:
            return self.parameter(self.top, kind)
        self.shardings.append(sharded)
        with self.emitter.at(ir.InsertionPoint.at_block_begin(self.top.block)):
            tile = self._block_argument(self.top, tensor((1, *kind.dims), kind.dtype))
            handle = self.emitter.value("stablehlo.reshape", [tile], kind)
        return self._define(self.top, self._term(ARGUMENT, kind), handle)

    def groups(
        self, rows: Any, mode: str = Mode.FLATTENED_IDS, *, pairs: bool = False
    ) -> ProcessGroups:
        """Groups exactly as written. Short rows are padded."""
        table = padded(rows) if len(rows) else np.zeros((0, 2 * pairs), np.int64)
        placement = ("CPU", f"|x={self.grid.size}|*CPU") if self.is_tf else ()
        return ProcessGroups(table, Mode(mode), self.grid, None, placement, pairs)

    def groups_for(self, kind: str, given: Any) -> ProcessGroups:
        """Groups from rows, or of everyone, in the mode that reaches furthest."""
        if isinstance(given, ProcessGroups):
            return given
        partitioned = self.is_tf or self.grid.partitions > 1
        mode = mode_of(kind, has_channel=partitioned, global_ids=partitioned)
        ids = range(self.grid.id_count(mode))
        pairs = kind == "collective_permute"
        default = [(i, (i + 1) % len(ids)) for i in ids] if pairs else [ids]
        return self.groups(default if given is None else given, mode, pairs=pairs)

    def constant(self, number: Any, kind: Type) -> Term:
        return self.build.term(number, kind)

    def like(self, scalar: Term, other: Type) -> Term:
        """A scalar, converted and repeated to fit beside a tensor."""
        if scalar.dtype != other.dtype:
            scalar = self.build("convert", scalar, dtype=other.dtype)
        if self.is_tf or not other.dims:
            return scalar
        return self.build("broadcast_in_dim", scalar, broadcast_dimensions=(), shape=other.dims)

    def device_id(self) -> Term:
        """The number of this process."""
        replica, partition = (self.build(kind) for kind in ("replica_id", "partition_id"))
        number = self.build("add", self.build("multiply", replica, self.grid.partitions), partition)
        return self.build("convert", number, dtype="i32")

    def by_device(self, values: Sequence[int]) -> Term:
        """A scalar that each process looks up in a table, as XLA's partitioner writes offsets."""
        text = dense_text(np.array(values), tensor((len(values),), "i32"))
        table = self.build("constant", value=Dense(Verbatim(text)))
        entry = self.build("dynamic_slice", table, self.device_id(), slice_sizes=(1,))
        return self.build("reshape", entry, shape=())
