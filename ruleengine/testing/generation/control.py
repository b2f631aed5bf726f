"""Writing loops, branches, calls and effects into a sketch."""

from collections.abc import Callable, Sequence

from jaxlib.mlir import ir

from ruleengine.dialects.base import IllTypedError
from ruleengine.engine.terms import Term
from ruleengine.ir.types import Type, parse_type
from ruleengine.testing.generation.sketch import COUNTER, PREDICATE, Sketch
from ruleengine.testing.interpreter.control import RECORD

Carry = Callable[[Term], Term]
"""Turns a start, from outside a loop, into a value that the loop carries."""

_STATEFUL = {"is_stateless": "false"}


def _yield(sketch: Sketch, *terms: Term) -> None:
    sketch.op("tf.Yield" if sketch.is_tf else "stablehlo.return", terms)


def _less(sketch: Sketch, a: Term, b: Term) -> Term:
    if sketch.is_tf:
        return sketch.build("tf.Less", a, b, dtype="i1")
    return sketch.build("compare", a, b, comparison_direction="LT")


def loop(
    sketch: Sketch,
    trips: int | Term,
    body: Callable[[Term, Carry], Sequence[Term]],
    until: Callable[..., Term] | None = None,
) -> list[Term]:
    """`body` gets the counter and a `Carry`, and returns the next of each value that it carries.

    The loop also ends once the counter reaches `until(*carried)`.
    """
    starts = [sketch.constant(0, COUNTER)]
    with sketch.region() as inner:

        def carry(start: Term) -> Term:
            starts.append(start)
            return sketch.parameter(inner, start.type)

        counter = sketch.parameter(inner, COUNTER)
        following = list(body(counter, carry))
        types = [start.type for start in starts]
        if [term.type for term in following] != types[1:]:
            raise IllTypedError("a loop's body must give the types that it was given")
        _yield(sketch, sketch.build("add", counter, 1), *following)
    with sketch.region() as test:
        counter, *carried = (sketch.parameter(test, kind) for kind in types)
        bound = sketch.build.term(trips, COUNTER)
        if until:
            bound = sketch.build("minimum", bound, until(*carried))
        _yield(sketch, _less(sketch, counter, bound))
    attributes = _STATEFUL if sketch.is_tf else None
    count, *results = sketch.op(sketch.dialect.loop, starts, types, attributes, (test, inner))
    sketch.used.add(count)
    return results


def row(sketch: Sketch, whole: Term, index: Term) -> Term:
    """One row of a tensor, read as `scan` does."""
    rest = whole.type.dims[1:]
    window = sketch.build("dynamic_slice", whole, index, *[0] * len(rest), slice_sizes=(1, *rest))
    return sketch.build("reshape", window, shape=rest)


def with_row(sketch: Sketch, whole: Term, new: Term, index: Term) -> Term:
    """A tensor with one row replaced, written as `scan` does."""
    kept, shape = tuple(range(1, new.rank + 1)), (1, *new.type.dims)
    window = sketch.build("broadcast_in_dim", new, broadcast_dimensions=kept, shape=shape)
    return sketch.build("dynamic_update_slice", whole, window, index, *[0] * new.rank)


def branch(
    sketch: Sketch, predicate: Term, yes: Callable[[], Term], no: Callable[[], Term]
) -> Term:
    with sketch.region() as first:
        _yield(sketch, result := yes())
    with sketch.region() as second:
        _yield(sketch, other := no())
        if other.type != result.type or predicate.type != PREDICATE:
            first.block.owner.erase()
            raise IllTypedError("a branch takes an i1[], and both arms must give one type")
    name, attributes = ("tf.IfRegion", _STATEFUL) if sketch.is_tf else ("stablehlo.if", None)
    return sketch.op(name, [predicate], [result.type], attributes, (first, second))[0]


def function(sketch: Sketch, body: Callable[..., Sequence[Term]]) -> Callable[..., list[Term]]:
    """A private function, defined by its first call."""
    defined: list[tuple[str, list[Term], list[Type]]] = []

    def call(*operands: Term) -> list[Term]:
        if not defined:
            with sketch.region(isolated=True) as scope:
                results = body(*(sketch.parameter(scope, operand.type) for operand in operands))
                sketch.op("func.return", results)
            name = f"f{len(sketch.module.body.operations) + 1}"
            with sketch.emitter.at(ir.InsertionPoint(sketch.module.body)):
                sketch.emitter.function(name, scope.block, "private")
            defined.append((name, scope.captured, [result.type for result in results]))
        name, captured, types = defined[0]
        return sketch.op("func.call", [*operands, *captured], types, {"callee": f"@{name}"})

    return call


def effect(sketch: Sketch, term: Term) -> Term:
    """Pass a value through state: a variable, or a call that records it."""
    if not sketch.is_tf:
        attributes = {"call_target_name": f'"{RECORD}"', "has_side_effect": "true"}
        return sketch.op("stablehlo.custom_call", [term], [term.type], attributes)[0]
    if term.type not in sketch.variables:
        resource = parse_type(f"tensor<!tf_type.resource<{term.type}>>")
        sketch.variables[term.type] = sketch.argument(resource)
    variable = sketch.variables[term.type]
    earlier = sketch.op("tf.ReadVariableOp", [variable], [term.type])[0]
    sketch.op("tf.AssignVariableOp", [variable, term])
    return earlier
