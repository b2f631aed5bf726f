"""Kernels: a lone lmhlo op or a fusion, read as tensors computed from what its buffers held."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ruleengine.dialects.lmhlo import BUFFER, ELEMENTWISE
from ruleengine.dialects.registry import DIALECTS
from ruleengine.engine.graph import Graph
from ruleengine.engine.lowering.memory import bases
from ruleengine.engine.terms import Term
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes, Dense
from ruleengine.ir.types import Type
from ruleengine.ir.view import Block, Op, Value

LMHLO = DIALECTS["lmhlo"]
FUSION, TERMINATOR = "lmhlo.fusion", "lmhlo.terminator"

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_BLIND = ("memref.dim", "memref.dealloc", "memref.rank")
"""Ops that use a buffer without looking at its contents."""


class UnloweredError(Exception):
    def __init__(self, op: Op, cause: str) -> None:
        self.op = op
        self.cause = cause


def is_lmhlo(op: Op) -> bool:
    return op.name.startswith("lmhlo.") and op.name != TERMINATOR


def lmhlo_ops(block: Block) -> list[Op]:
    return list(filter(is_lmhlo, block.ops))


def _is_ranked_buffer(value: Value) -> bool:
    return value.type.container == "memref" and value.type.shape is not None


@dataclass(eq=False)
class Kernel:
    graph: Graph
    at: Op
    """The op that the loops will stand before."""
    ops: Sequence[Op]
    parallel: bool
    made_by: dict[Term, Op] = field(default_factory=dict)
    storage: dict[Term, Value] = field(default_factory=dict)
    """For each tensor, a buffer of its shape."""
    outputs: dict[Value, Term] = field(default_factory=dict)
    written: dict[Hashable, list[Value]] = field(default_factory=dict)
    """The outputs that may lie in each piece of memory."""

    def read(self) -> None:
        contents = self.run(self.ops, {})
        used = {operand for tensor in self.made_by for operand in tensor.operands}
        read_first = {
            buffer for tensor, buffer in self.storage.items() if tensor not in self.made_by
        }
        inside = {inner for op in self.ops for inner in op.walk()}
        for buffer, tensor in contents.items():
            private = (
                buffer.op is not None
                and buffer.op.name in _ALLOCATIONS
                and buffer not in read_first
                and all(user in inside or user.name in _BLIND for user in buffer.users)
            )
            if tensor in self.made_by and not (private and tensor in used):
                self.outputs[buffer] = tensor
                for base in bases(buffer):
                    self.written.setdefault(base, []).append(buffer)

    def run(self, ops: Sequence[Op], contents: dict[Value, Term]) -> dict[Value, Term]:
        """What each buffer holds after these ops."""
        for op in ops:
            if not op.operands or op.results or not all(map(_is_ranked_buffer, op.operands)):
                cause = "its operands must be ranked memrefs, and it must have no results"
                raise UnloweredError(op, cause)
            *inputs, output = op.operands
            for buffer in inputs:
                if buffer not in contents:
                    contents[buffer] = self._tensor(BUFFER, (), NO_ATTRIBUTES, buffer)
            kind, attributes = LMHLO.kind(op.name), self.graph.term_of(op).attributes
            if cause := _misfit(kind, attributes, [value.type for value in inputs], output.type):
                raise UnloweredError(op, cause)
            if isinstance(attributes.get("value"), Dense):
                kind = BUFFER
            operands = tuple(contents[buffer] for buffer in inputs)
            contents[output] = tensor = self._tensor(kind, operands, attributes, output)
            self.made_by[tensor] = op
        return contents

    def _tensor(
        self, kind: str, operands: tuple[Term, ...], attributes: Attributes, buffer: Value
    ) -> Term:
        tensor = self.graph.new(
            kind, LMHLO, self.graph.view.root, operands, attributes, buffer.type, None
        )
        # Tensors of one dynamic type may differ in shape, so each has an identity of its own.
        tensor.attributes = Attributes(attributes, identity=tensor.id)
        self.storage[tensor] = buffer
        return tensor


def _agree(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def _misfit(kind: str, attributes: Attributes, inputs: list[Type], output: Type) -> str:
    """Why an op's buffers cannot be what it reads and writes, or ""."""
    signature, shape = LMHLO.signatures.get(kind), output.shape or ()
    if signature is None:
        return ""
    if len(inputs) != signature.operands:
        count = signature.operands
        return f"it takes {count} input(s) and one output, not {len(inputs) + 1} buffers"
    if missing := [name for name in signature.required if name not in (*attributes, "by", "over")]:
        return f"it needs the attribute {missing[0]}"
    shapes = [each.shape or () for each in inputs]
    fits = True
    if kind in ELEMENTWISE:
        fits = all(
            _agree(s, shape) or (kind == "select" and n == 0 and not s)
            for n, s in enumerate(shapes)
        )
    elif "broadcast_dimensions" in attributes:
        to = attributes["broadcast_dimensions"]
        fits = len(set(to)) == len(to) and all(0 <= d < len(shape) for d in to)
        fits = fits and _agree([None if n == 1 else n for n in shapes[0]], [shape[d] for d in to])
    elif kind == "real_dynamic_slice":
        fits = len(shapes[0]) == len(shape) and all(_agree(s, [len(shape)]) for s in shapes[1:])
    elif kind == "reduce":
        reduced = attributes["dimensions"]
        kept = [n for d, n in enumerate(shapes[0]) if d not in reduced]
        fits = _agree(kept, shape) and not shapes[1] and len(reduced) + len(kept) == len(shapes[0])
    elif isinstance(value := attributes.get("value"), Dense):
        fits = value.type.dtype == output.dtype and _agree(value.type.dims, shape)
    return "" if fits else f"{', '.join(map(str, inputs)) or 'its value'} cannot give {output}"


def _is_movable(op: Op) -> bool:
    """Whether an op inside a fusion neither reads nor writes any buffer's contents."""
    views = ("cast", "subview", "view", "collapse_shape", "expand_shape", "get_global")
    in_memref = op.name.startswith("memref.") and op.name.endswith(views)
    return op.name.startswith("arith.") or op.name in (*_ALLOCATIONS, *_BLIND) or in_memref


def _is_fusable(body: Block) -> bool:
    """Whether each buffer that a fusion writes is known to it under one name alone."""
    ops = lmhlo_ops(body)
    if any(op.name == FUSION or not (is_lmhlo(op) or _is_movable(op)) for op in body.ops[:-1]):
        return False
    names: dict[Hashable, set[Value]] = {}
    for buffer in {value for op in ops for value in op.operands}:
        for base in bases(buffer):
            names.setdefault(base, set()).add(buffer)
    return all(
        len(names[base]) == 1 for op in ops for buffer in op.operands[-1:] for base in bases(buffer)
    )


def kernels(graph: Graph) -> Iterator[Kernel]:
    """A fusion is one kernel. One whose ops must run in turn is a parallel kernel for each."""
    pending = [(block, False) for op in graph.view.root.ops for block in op.blocks]
    for block, in_fusion in pending:
        for op in block.ops:
            if op.name == FUSION and len(op.blocks) == 1 and _is_fusable(op.blocks[0]):
                yield Kernel(graph, op, lmhlo_ops(op.blocks[0]), parallel=True)
            elif is_lmhlo(op) and (op.name != FUSION or len(op.blocks) != 1):
                on_gpu = bool(op.operands) and "gpu" in op.operands[-1].type.suffix
                yield Kernel(graph, op, [op], parallel=in_fusion or on_gpu)
            else:
                pending += [(inner, in_fusion or op.name == FUSION) for inner in op.blocks]
