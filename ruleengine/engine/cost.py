"""The cost model: launch latency, bytes moved and local copies, times how often a block runs."""

import math

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine.build import PACK, PART, UNPACK
from ruleengine.engine.graph import Graph
from ruleengine.engine.target import Target
from ruleengine.engine.terms import ARGUMENT, Term
from ruleengine.errors import UnknownError
from ruleengine.ir.types import Type
from ruleengine.ir.view import CALLS
from ruleengine.language.vocabulary import CARRIED, STACKED

# Each op's cost as a multiple of a copy of its bytes. Those at 0 move nothing, and cost 1 ps so
# that a program without them is still the cheaper one.
_WEIGHTS = {
    **dict.fromkeys(("constant", "reshape", "bitcast_convert", "tf.Identity", "iota", PART), 0.0),
    **dict.fromkeys(("broadcast_in_dim", "broadcast", "partition_id", "replica_id"), 0.0),
    "multiply": 1.25,
    **dict.fromkeys(("divide", "remainder", "sqrt", "rsqrt", "cbrt", "dot", "dot_general"), 3.0),
    **dict.fromkeys(("exponential", "exponential_minus_one", "log", "log_plus_one"), 4.0),
    **dict.fromkeys(("logistic", "power", "sine", "cosine", "tan", "tanh", "atan2"), 4.0),
    "convolution": 4.0,
}
_READS_ONLY_ITS_RESULT = ("slice", "dynamic_slice", "gather")
_TRANSPOSING = 6
"""In copies. Measured on CPU devices at 5 or more for 64 KiB, and 9 or more for 1 MiB."""


def bytes_moved(term: Term) -> int:
    """The larger of a term's result and its operands."""
    largest = term.type.known_bytes
    for operand in term.operands:
        largest = max(largest, operand.type.known_bytes)
    return largest


def launch(term: Term, target: Target, size: int) -> int:
    """One launch of a collective, were it to move this many bytes."""
    time = target.collectives[term.kind].time(size)
    try:
        far = term.attributes["over"].crosses_slices
    except (KeyError, UnknownError):
        far = False
    return time + target.cross_slice.time(size) if far else time


def _relayout(term: Term, target: Target) -> int:
    """To gather or scatter along the innermost dimension, XLA transposes the whole tensor."""
    attributes = term.attributes
    dimension = attributes.get("scatter_dimension", attributes.get("all_gather_dim"))
    if not dimension or not term.type.static:
        return 0
    shape = term.type.dims
    innermost = math.prod(shape[dimension + 1 :]) == 1 < math.prod(shape[:dimension])
    return int(_TRANSPOSING * bytes_moved(term) * target.copy.per_byte) * innermost


def packing(kind: Type, target: Target) -> int:
    """Copying one tensor into a buffer, or out of one."""
    return target.copy.time(kind.bytes) + 4


def once(term: Term, target: Target) -> int:
    """The cost of computing a term once from its operands."""
    kind = term.kind
    if kind in COLLECTIVES:
        return launch(term, target, bytes_moved(term)) + _relayout(term, target)
    if kind in (PACK, UNPACK):
        pieces, parts = term.attributes["pieces"], term.attributes["parts"]
        copies = sum([packing(p.type, target) * (1 + (p.repeats(parts) > 1)) for p in pieces])
        return copies + target.copy.time(term.bytes - sum([p.type.bytes for p in pieces]))
    if kind == ARGUMENT:
        return 0
    weight = _WEIGHTS.get(kind, 1.0)
    if not weight:
        return 1
    joins = len(term.operands) - 1 if kind == "add" else 1
    return int(weight * target.copy.time(_bytes_touched(term))) * joins + 1


def _bytes_touched(term: Term) -> int:
    """A loop updates what it carries in place."""
    if term.kind == STACKED:
        return term.operands[0].type.known_bytes
    if term.kind == "dynamic_update_slice" and term.operands[0].kind == ARGUMENT and term.in_loop:
        return term.operands[1].type.known_bytes
    return term.type.known_bytes if term.kind in _READS_ONLY_ITS_RESULT else bytes_moved(term)


def program_cost(graph: Graph, target: Target) -> int:
    """The cost of a whole program as it is written."""
    return sum(
        cost(graph.term_of(op), target)
        for block in graph.view.blocks
        if block.parent and "by" not in graph.term_of(block.parent).attributes
        for op in block.ops[:-1]
        if op.name not in CALLS and (not op.blocks or "by" in graph.term_of(op).attributes)
    )


def cost(term: Term, target: Target) -> int:
    """The cost of a term over one run of the program."""
    block = term.attributes["slot"].loop.body if term.kind in CARRIED else term.block
    frequencies = term.graph.frequencies
    total = once(term, target) * frequencies.of(block).times
    if term.is_new and term.dialect:  # Writing it makes constants: attributes, or a slot's zero.
        constants = term.dialect.constant_operands(term.kind) + (term.kind in CARRIED)
        total += constants and constants * frequencies.of(term.block).times
    if term.kind == STACKED:  # Each trip reshapes a row and names offsets. The zeros are a copy.
        total += 2 * frequencies.of(block).times
        total += target.copy.time(term.bytes) * frequencies.of(term.block).times
    return total
