"""A kernel's loop nest. Each scalar stands in the outermost loop that has all it depends on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ruleengine.dialects import scalars
from ruleengine.dialects.lmhlo import BUFFER, EXTENT
from ruleengine.engine.lowering.kernels import Kernel, UnloweredError
from ruleengine.engine.lowering.memory import bases
from ruleengine.engine.lowering.scalarize import REDUCTION, VARIABLE, Scalarizer, Space
from ruleengine.engine.terms import Firing, Term
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes
from ruleengine.ir.emit import Emitter
from ruleengine.ir.types import Type

_INDEX = scalars.bare(scalars.INDEX)
_BELOW = Attributes(predicate="ult")


@dataclass(eq=False)
class _Scope:
    depth: int
    point: Any
    """Where its next op goes: before its terminator, or before the loop being built in it."""


class Nest:
    def __init__(
        self, kernel: Kernel, spaces: Sequence[Space], scalarizer: Scalarizer, emitter: Emitter
    ) -> None:
        self.firings: list[Firing] = []
        self._kernel = kernel
        self._spaces = spaces
        self._scalarizer = scalarizer
        self._emitter = emitter
        self._outermost = _Scope(0, ir.InsertionPoint(kernel.at.handle))
        self._forms: dict[Term, Term] = {}
        self._free: dict[Term, frozenset[Term]] = {}
        self._scopes: dict[Term, _Scope] = {}
        self._values: dict[Any, Any] = {}
        self._copies: dict[Term, Any] = {}

    def build(self) -> None:
        emitter, kernel, spaces = self._emitter, self._kernel, self._spaces
        emitter.location = kernel.at.handle.location
        for space in spaces:
            self._survey(space)
        if len(spaces) == 1:
            bounds = self._extents(spaces[0]) or [self._index(1)]
            with self._loops(self._outermost, bounds, parallel=kernel.parallel) as (scope, indices):
                self._store(spaces[0], scope, indices)
        elif spaces:
            self._flat_loop()
        emitter.point = self._outermost.point
        for copy in self._copies.values():
            emitter.op("memref.dealloc", [copy], ())

    def _survey(self, space: Space) -> None:
        """Choose each term's form and find its variables. Copy what a store could spoil."""
        forms, free = self._forms, self._free
        stack = list(space.stores.values())
        opened: set[Term] = set()
        while stack:
            term = stack[-1]
            if term in free:
                stack.pop()
                continue
            if term not in forms:
                forms[term], firing = self._scalarizer.spelling(term)
                self.firings += [firing] if firing else []
            needs = _scalar_operands(term) if forms[term] is term else [forms[term]]
            if term not in opened:
                opened.add(term)
                if any(need in opened and need not in free for need in needs):
                    raise UnloweredError(self._kernel.at, "the rules define an element by itself")
                stack += needs
                continue
            own = frozenset([term] if term.kind == VARIABLE else ())
            free[term] = own.union(*[free[need] for need in needs])
            if term.kind == REDUCTION:
                free[term] -= {term.attributes["total"], *term.attributes["counters"]}
            if term.kind == scalars.LOAD and free[term]:
                self._protect(term, space)

    def _protect(self, load: Term, space: Space) -> None:
        """A loop may both read and write a buffer only where it does both at one index."""
        source, kernel = load.operands[0], self._kernel
        if source.kind != BUFFER or source not in kernel.storage:
            raise UnloweredError(kernel.at, "the rules load from what is not a buffer")
        if source in self._copies or source in kernel.made_by:
            return
        buffer = kernel.storage[source]
        written = [base for base in bases(buffer) if base in kernel.written]
        stored_here = kernel.outputs.get(buffer) in space.stores
        in_place = stored_here and list(load.operands[1:]) == space.indices
        if written and not (in_place and all(kernel.written[base] == [buffer] for base in written)):
            self._copies[source] = self._copy(source)

    def _copy(self, source: Term) -> Any:
        buffer = self._kernel.storage[source]
        shape = buffer.type.shape or ()
        sizes = [
            self.value(self._scalarizer.extent(source, d)) for d, n in enumerate(shape) if n is None
        ]
        space_name = buffer.type.suffix.rpartition(">, ")[2]
        only_layout = space_name.startswith(("strided", "affine"))
        plain = Type(shape, buffer.type.dtype, "memref", "" if only_layout else space_name)
        self._emitter.point = self._outermost.point
        copy = self._emitter.value(
            "memref.alloc", sizes, plain, {"operandSegmentSizes": f"array<i32: {len(sizes)}, 0>"}
        )
        self._emitter.op("memref.copy", [buffer.handle, copy], ())
        return copy

    def _index(self, number: int) -> Any:
        if number not in self._values:
            self._emitter.point = self._outermost.point
            self._values[number] = scalars.emit(
                self._emitter, "constant", [], Attributes(value=number), scalars.INDEX
            )
        return self._values[number]

    def _extents(self, space: Space) -> list[Any]:
        return [
            self.value(self._scalarizer.extent(space.like, d)) for d in range(len(space.indices))
        ]

    def _arithmetic(self, scope: _Scope, name: str, a: Any, b: Any) -> Any:
        self._emitter.point = scope.point
        return scalars.emit(self._emitter, f"arith.{name}", [a, b], NO_ATTRIBUTES, scalars.INDEX)

    @contextmanager
    def _region(
        self, outer: _Scope, op: Any, arguments: Sequence[Type], end: str
    ) -> Iterator[tuple[_Scope, list[Any]]]:
        block = self._emitter.block(op.regions[0], arguments)
        self._emitter.point = ir.InsertionPoint(block)
        terminator = self._emitter.op(end, [], ())
        point, outer.point = outer.point, ir.InsertionPoint(op)
        yield _Scope(outer.depth + 1, ir.InsertionPoint(terminator)), list(block.arguments)
        outer.point = point

    @contextmanager
    def _loops(
        self, outer: _Scope, bounds: list[Any], *, parallel: bool
    ) -> Iterator[tuple[_Scope, list[Any]]]:
        count = len(bounds) if parallel else 1
        operands = [*[self._index(0)] * count, *bounds[:count], *[self._index(1)] * count]
        self._emitter.point = outer.point
        if parallel:
            sizes = {"operandSegmentSizes": f"array<i32: {count}, {count}, {count}, 0>"}
            op, end = self._emitter.op("scf.parallel", operands, (), sizes, regions=1), "scf.reduce"
        else:
            op, end = self._emitter.op("scf.for", operands, (), regions=1), "scf.yield"
        with self._region(outer, op, [_INDEX] * count, end) as (scope, indices):
            if count == len(bounds):
                yield scope, indices
            else:
                with self._loops(scope, bounds[1:], parallel=False) as (innermost, others):
                    yield innermost, [*indices, *others]

    def _flat_loop(self) -> None:
        """One loop for outputs of several shapes: as long as the largest, with a test for each."""
        outer, extents, sizes = self._outermost, list(map(self._extents, self._spaces)), []
        for each in extents:
            sizes.append(each[0] if each else self._index(1))
            for extent in each[1:]:
                sizes[-1] = self._arithmetic(outer, "muli", sizes[-1], extent)
        longest = sizes[0]
        for size in sizes[1:]:
            longest = self._arithmetic(outer, "maxui", longest, size)
        with self._loops(outer, [longest], parallel=self._kernel.parallel) as (loop, (flat,)):
            for space, each, size in zip(self._spaces, extents, sizes):
                self._emitter.point = loop.point
                within = scalars.emit(
                    self._emitter, "arith.cmpi", [flat, size], _BELOW, scalars.PREDICATE
                )
                test = self._emitter.op("scf.if", [within], (), regions=2)
                with self._region(loop, test, (), "scf.yield") as (scope, _):
                    indices, rest = [], flat
                    for extent in reversed(each[1:]):
                        indices.append(self._arithmetic(scope, "remui", rest, extent))
                        rest = self._arithmetic(scope, "divui", rest, extent)
                    self._store(space, scope, [rest, *reversed(indices)])

    def _bind(self, variables: Sequence[Term], values: Sequence[Any], scope: _Scope) -> None:
        for variable, value in zip(variables, values):
            self._values[self._key(variable)], self._scopes[variable] = value, scope

    def _store(self, space: Space, scope: _Scope, indices: list[Any]) -> None:
        """All loads come before all stores, since an output may be an input too."""
        self._bind(space.indices, indices, scope)
        values = {tensor: self.value(element) for tensor, element in space.stores.items()}
        self._emitter.point = scope.point
        for tensor, value in values.items():
            stored = scalars.cast(self._emitter, value, scalars.bare(tensor.type))
            buffer = self._kernel.storage[tensor].handle
            self._emitter.op("memref.store", [stored, buffer, *indices[: tensor.rank]], ())

    def _key(self, term: Term) -> Any:
        """Terms that the e-graph holds equal have one key, and so are computed once."""
        if term.kind == EXTENT:
            return self._scalarizer.shape(term.operands[0]), term.attributes["dimension"]
        return term.graph.by_id[term.graph.find(term)]

    def value(self, top: Term) -> Any:
        values, stack = self._values, [top]
        while stack:
            term = stack[-1]
            form = self._forms.get(term, term)
            needs = [form] if form is not term else _scalar_operands(term)
            if term.kind == REDUCTION:  # The next accumulator is computed inside its loops.
                needs = [needs[0], *needs[2:]]
            if self._key(term) in values:
                stack.pop()
            elif waiting := [need for need in needs if self._key(need) not in values]:
                stack += reversed(waiting)
            else:
                operands = [values[self._key(need)] for need in needs]
                value = self._spell(term, operands) if form is term else operands[0]
                values[self._key(term)] = value
        return values[self._key(top)]

    def _spell(self, term: Term, operands: list[Any]) -> Any:
        scopes = (self._scopes[variable] for variable in self._free.get(term, ()))
        scope, emitter = max(scopes, key=lambda s: s.depth, default=self._outermost), self._emitter
        if term.kind == REDUCTION:
            return self._reduce(
                term, scope, operands[0], list(zip(term.attributes["counters"], operands[1:]))
            )
        if term.kind == EXTENT:
            tensor, dimension = term.operands[0], term.attributes["dimension"]
            if (size := (tensor.shape or ())[dimension]) is not None:
                return self._index(size)
            operands = [self._kernel.storage[tensor].handle, self._index(dimension)]
            emitter.point = scope.point
            return emitter.value("memref.dim", operands, _INDEX)
        if term.kind == "constant" and term.type == scalars.INDEX:
            return self._index(term.attributes["value"])
        if term.kind == scalars.LOAD:
            operands = [self._memory(term.operands[0]), *operands]
        emitter.point = scope.point
        return scalars.emit(emitter, term.kind, operands, term.attributes, term.type)

    def _reduce(self, term: Term, outer: _Scope, start: Any, loops: list[tuple[Term, Any]]) -> Any:
        if not loops:
            self._bind([term.attributes["total"]], [start], outer)
            return self.value(term.operands[1])
        (counter, bound), kind = loops[0], scalars.bare(term.type)
        operands = [self._index(0), bound, self._index(1), start]
        self._emitter.point = outer.point
        op = self._emitter.op("scf.for", operands, [kind], regions=1)
        with self._region(outer, op, [_INDEX, kind], "scf.yield") as (scope, (index, total)):
            self._bind([counter], [index], scope)
            following = self._reduce(term, scope, total, loops[1:])
            self._emitter.point = scope.point
            self._emitter.op("scf.yield", [following], ())
            scope.point.ref_operation.erase()  # The terminator that yielded nothing.
        return op.result

    def _memory(self, source: Term) -> Any:
        """The buffer to load from: the program's own, a copy of it, or a constant's global."""
        if source in self._copies:
            return self._copies[source]
        if source not in self._kernel.made_by:
            return self._kernel.storage[source].handle
        if ("global", source) not in self._values:
            emitter, elements = self._emitter, str(source.attributes["value"])
            kind = Type(source.attributes["value"].type.dims, source.dtype, "memref")
            name, block = f"constant_{source.id}", self._kernel.at.block
            while block.view.symbol(block.module, name):
                name += "_"
            emitter.point = ir.InsertionPoint.at_block_begin(block.module.regions[0].blocks[0])
            emitter.from_text(
                f'memref.global "private" constant @{name} : '
                f"{kind} = {elements.rpartition(' : ')[0]}"
            )
            emitter.point = self._outermost.point
            self._values["global", source] = emitter.value(
                "memref.get_global", [], kind, {"name": f"@{name}"}
            )
        return self._values["global", source]


def _scalar_operands(term: Term) -> Sequence[Term]:
    return term.operands[1:] if term.kind in (scalars.LOAD, EXTENT) else term.operands
