"""Asking the rules for each kernel's shapes and elements, until all are spelled in scalar ops."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ruleengine.dialects import scalars
from ruleengine.dialects.lmhlo import BUFFER, ELEMENT, ELEMENTWISE, EXTENT, SHAPE_OF
from ruleengine.engine.budget import Budget, Stop
from ruleengine.engine.lowering.kernels import LMHLO, Kernel, UnloweredError, is_lmhlo, lmhlo_ops
from ruleengine.engine.options import Options
from ruleengine.engine.saturate import saturate
from ruleengine.engine.search import Search
from ruleengine.engine.terms import Firing, Term
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes
from ruleengine.ir.types import Type
from ruleengine.ir.view import Op
from ruleengine.language.loader import RuleSet

VARIABLE = "variable"
"""A loop's index or accumulator."""
REDUCTION = "reduction"
"""Its operands are the start, the next accumulator and the loops' bounds."""
SCALAR = "scalar"
"""A scalar, as the tensor of rank 0 that a reducer's region takes."""

_NODES_PER_OP = 2000
_SCRATCH = ("memref.alloc", "memref.alloca", "memref.dealloc")


@dataclass(eq=False)
class Space:
    """Outputs that have one shape, and so one index."""

    like: Term
    indices: list[Term]
    stores: dict[Term, Term] = field(default_factory=dict)
    """For each output tensor, its element at the indices."""


class Scalarizer:
    def __init__(
        self, search: Search, rules: RuleSet, options: Options, kernels: Sequence[Kernel]
    ) -> None:
        self.search = search
        self.graph = search.graph
        self._rules = rules
        self._kernel_of = {tensor: kernel for kernel in kernels for tensor in kernel.storage}
        self._options = replace(
            options, budget=Budget(10_000 + _NODES_PER_OP * len(self._kernel_of), 1, None)
        )
        self._reductions: dict[Term, Term] = {}
        self._shapes: dict[Term, Term] = {}
        self.shape_rules: dict[Kernel, list[Firing]] = {}

    def _term(
        self,
        kind: str,
        operands: Iterable[Term],
        result: Type,
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Term:
        return self.graph.build(
            kind, LMHLO, self.graph.view.root, tuple(operands), attributes, result, None
        )

    def _variable(self, kind: Type) -> Term:
        return self._term(VARIABLE, (), kind, Attributes(identity=len(self.graph.by_id)))

    def _element(self, tensor: Term, indices: Sequence[Term]) -> Term:
        return self._term(ELEMENT, (tensor, *indices), scalars.scalar_of(tensor.dtype))

    def extent(self, tensor: Term, dimension: int) -> Term:
        return self._term(EXTENT, [tensor], scalars.INDEX, Attributes(dimension=dimension))

    def shape(self, tensor: Term) -> object:
        """Equal for tensors whose shapes are known to be."""
        static = tensor.shape is not None and None not in tensor.shape
        return tensor.shape if static else self.graph.find(self._shapes.get(tensor, tensor))

    def _iterate(self) -> Stop:
        return saturate(self.search, self._rules, self._options)

    def spaces(self, kernels: Sequence[Kernel]) -> dict[Kernel, list[Space]]:
        for kernel in kernels:
            by_buffer: dict[object, Term] = {}
            for tensor, buffer in kernel.storage.items():
                if tensor.shape and None in tensor.shape:
                    shape = self._shapes[tensor] = self._term(SHAPE_OF, [tensor], scalars.INDEX)
                    self.search.add(shape)
                    self.search.union(by_buffer.setdefault(buffer, shape), shape)
        while self._iterate() is Stop.ITERATIONS:
            pass
        for alternatives in self.graph.alternatives.values():
            for firing in alternatives.values():
                if owner := self._kernel_of.get(firing.matched[0].operands[0]):
                    self.shape_rules.setdefault(owner, []).append(firing)
        found = {}
        for kernel in kernels:
            spaces: dict[object, Space] = {}
            for tensor in kernel.outputs.values():
                if (extent := self.shape(tensor)) not in spaces:
                    indices = [self._variable(scalars.INDEX) for _ in range(tensor.rank)]
                    spaces[extent] = Space(tensor, indices)
                space = spaces[extent]
                space.stores[tensor] = element = self._element(tensor, space.indices)
                self.search.add(element)
            found[kernel] = list(spaces.values())
        self._resolve(kernels)
        return found

    def _resolve(self, kernels: Sequence[Kernel]) -> None:
        elements, done, stop = self.graph.proposed.setdefault(ELEMENT, []), 0, Stop.ITERATIONS
        while stop is Stop.ITERATIONS or done < len(elements):
            while done < len(elements):
                self._anticipate(elements[done])
                done += 1
            if (stop := self._iterate()) is Stop.NODES:
                raise UnloweredError(
                    max(kernels, key=lambda k: len(k.ops)).at, "its scalar code grows too large"
                )

    def _anticipate(self, element: Term) -> None:
        """Ask now for what the rules will ask for: they would take one iteration for each op."""
        tensor, *indices = element.operands
        if tensor.kind in ELEMENTWISE:
            for operand in tensor.operands:
                if operand.rank == len(indices):
                    self.search.add(self._element(operand, indices))
        elif tensor.kind == SCALAR:
            self.search.union(element, tensor.operands[0])
        elif tensor.kind == "reduce":
            self._reductions[element] = self._reduction(tensor, indices)
            self.search.union(element, self._reductions[element])

    def _reduction(self, tensor: Term, kept: list[Term]) -> Term:
        kernel, (source, start) = self._kernel_of[tensor], tensor.operands
        op, dimensions = kernel.made_by[tensor], sorted(tensor.attributes["dimensions"])
        counters, indices = [self._variable(scalars.INDEX) for _ in dimensions], list(kept)
        for dimension, counter in zip(dimensions, counters):
            indices.insert(dimension, counter)
        total = self._variable(scalars.scalar_of(tensor.dtype))
        following = self._reducer(op, tensor, total, self._element(source, indices))
        bounds = [self.extent(source, dimension) for dimension in dimensions]
        operands = [self._element(start, []), self._element(following, []), *bounds]
        attributes = Attributes(total=total, counters=tuple(counters))
        return self._term(REDUCTION, operands, total.type, attributes)

    def _reducer(self, op: Op, tensor: Term, total: Term, element: Term) -> Term:
        """What a reduce's region makes of the running total and one more element."""
        arguments = op.blocks[0].arguments if len(op.blocks) == 1 else []
        found = [(a.type.container, a.type.dtype, a.type.shape) for a in arguments]
        alike = all(operand.dtype == tensor.dtype for operand in tensor.operands)
        if found != [("memref", tensor.dtype, ())] * 3 or not alike:
            cause = f"its region must take two memref<{tensor.dtype}> and write a third"
            raise UnloweredError(op, cause)
        given = {a: self._term(SCALAR, [s], a.type) for a, s in zip(arguments, (total, element))}
        body = Kernel(self.graph, op, lmhlo_ops(op.blocks[0]), parallel=False)
        result = body.run(body.ops, given).get(arguments[2])
        own = all(is_lmhlo(inner) or inner.name in _SCRATCH for inner in op.blocks[0].ops[:-1])
        scalar = not any(t.kind in (BUFFER, "reduce") or t.rank for t in body.storage)
        if result is None or not own or not scalar:
            cause = "its region must compute its third argument from the first two, in lmhlo ops"
            raise UnloweredError(op, cause)
        self._kernel_of |= dict.fromkeys(body.storage, body)
        return result

    def spelling(self, term: Term) -> tuple[Term, Firing | None]:
        """The scalar op that computes a term, and the firing that said so."""
        if term.kind != ELEMENT:
            return term, None
        tensor, results, find = term.operands[0], self.graph.results, self.graph.find
        if term in results:
            return results[term]
        if tensor.kind == SCALAR:
            return tensor.operands[0], None
        if term in self._reductions:
            return self._reductions[term], None
        # Of terms that are equal operand by operand, egglog reports only the first.
        operands = list(map(find, term.operands))
        for twin in term.forms:
            if twin in results and list(map(find, twin.operands)) == operands:
                return results[twin]
        kernel = self._kernel_of[tensor]
        types = " and ".join(dict.fromkeys(each.dtype for each in (*tensor.operands, tensor)))
        raise UnloweredError(
            kernel.made_by.get(tensor, kernel.at), f"no rule gives its elements on {types}"
        )
