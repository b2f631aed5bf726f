"""Building the terms that a rewrite names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ruleengine.dialects.base import Dialect, IllTypedError, Piece
from ruleengine.dialects.collectives import COLLECTIVES, as_seen_by
from ruleengine.engine.facts.loops import Slot
from ruleengine.engine.terms import Firing, Term
from ruleengine.errors import UnknownError
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.attributes import NO_ATTRIBUTES, Attributes, Dense
from ruleengine.ir.types import DType, Type, dtype, tensor
from ruleengine.ir.view import Block
from ruleengine.language.expressions import BUILD
from ruleengine.language.patterns import Bindings
from ruleengine.language.vocabulary import CARRIED, OVER_TRIPS, STACKED

PACK, UNPACK, PART = "pack", "unpack", "part"

MAX_BUILT = 20_000
"""The ops that one firing may build, besides 20 for each op of the program."""
MAX_RANK = 256

# For ops whose later operands are scalars: how many come before those.
_SCALARS_FROM = {
    "pad": 1,
    "reduce": 1,
    "reduce_window": 1,
    "dynamic_slice": 1,
    "dynamic_update_slice": 2,
}


class PerMember(tuple[Any, ...]):
    """In a `collect` rule, the values that a variable has for each member of a group."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self[0], name)


def _single(value: Any) -> Any:
    return value[0] if type(value) is PerMember else value


@dataclass(frozen=True)
class Builder:
    """A Python builder whose first parameter is `build` is given one: `build("add", a, b)`."""

    root: Term
    dialect: Dialect
    block: Block
    firing: Firing
    members: Sequence[Term] = ()

    def __call__(self, kind: str, *operands: Any, **attributes: Any) -> Term:
        if kind not in self.dialect.signatures:
            raise IllTypedError(f"{self.dialect.name} has no op {kind}")
        return self.op(kind, operands, attributes)

    def inside(self, slot: Slot) -> Builder:
        """A builder of terms in a loop's body."""
        if not isinstance(slot, Slot):
            raise TypeError(f"slot= takes a loop's slot, not {slot!r}")
        return replace(self, block=slot.loop.body)

    def around(self, block: Block) -> Builder:
        """A builder of terms in the block that holds this one's op."""
        if block.parent is None:
            raise IllTypedError("there is no block around it")
        return replace(self, block=block.parent.block)

    def op(self, kind: str, operands: Sequence[Any], keywords: dict[str, Any]) -> Term:
        self.firing.built += 1
        if self.firing.built > (most := MAX_BUILT + 20 * self.block.view.size):
            raise ValueError(f"it builds more than {most} ops")
        given = {name: _single(value) for name, value in keywords.items() if value is not None}
        hint = self._hint(operands)
        if "shape" in given or "dtype" in given:
            shape = tuple(given.pop("shape", hint.dims))
            if len(shape) > MAX_RANK:
                raise ValueError(f"a shape may have at most {MAX_RANK} dimensions")
            if not all(type(size) is int and size >= 0 for size in shape):
                raise IllTypedError(f"{shape} is not a shape")
            element = given.pop("dtype", hint.dtype)
            if not isinstance(element, DType) and not dtype(str(element)).exists:
                raise ValueError(f"there is no element type {element!r}")
            hint = tensor(shape, element)
        terms = tuple(map(_single, operands))
        if not all([type(term) is Term for term in terms]):
            terms = self._with_constants(kind, terms, hint)
        if kind in COLLECTIVES and isinstance(groups := given.get("over"), ProcessGroups):
            given["over"] = self._groups(kind, given.get("by"), groups)
        if kind == "constant" and not isinstance(given.get("value"), Dense):
            given["value"] = _fitted(given.get("value"), hint.dtype)
        attributes = Attributes(given) if given else NO_ATTRIBUTES
        if not (CARRIED.get(kind) or self.dialect.signatures[kind]).takes(len(terms), given):
            raise IllTypedError(f"{kind} cannot take {len(terms)} operands and {', '.join(given)}")
        if kind == OVER_TRIPS:
            return self._new(kind, terms, attributes, terms[0].type)
        if kind == STACKED:
            result = self._stack(terms[0], terms[1], attributes["slot"].result)
            return self._new(kind, terms, attributes, result)
        types = tuple([term.type for term in terms])
        if self.dialect.static_only and not all([kind.static for kind in types]):
            raise IllTypedError("an operand's shape is dynamic")
        return self._new(kind, terms, attributes, self.dialect.infer(kind, types, attributes, hint))

    def _stack(self, row: Term, index: Term, slot: Term) -> Type:
        """The type of as many such rows as a loop's slot has."""
        writable = "dynamic_update_slice" in self.dialect.signatures
        if not writable or not slot.rank or index.rank or not index.dtype.is_integer:
            raise IllTypedError(f"{slot.type} has no row that a {index.type} could name")
        return tensor((slot.type.dims[0], *row.type.dims), row.dtype)

    def _groups(self, kind: str, reducer: Any, groups: ProcessGroups) -> ProcessGroups:
        """The form in which a new collective holds its groups, so that equal ops look equal."""
        return as_seen_by(kind, reducer, groups)

    def _hint(self, operands: Sequence[Any]) -> Type:
        """The type from which an op takes the shape or dtype that nothing else gives it."""
        return self.root.type

    def _new(
        self, kind: str, operands: tuple[Term, ...], attributes: Attributes, result: Type
    ) -> Term:
        if self.firing.memory_limit is not None:
            self.firing.memory = max(self.firing.memory, result.bytes)
        return self.root.graph.build(
            kind, self.dialect, self.block, operands, attributes, result, self.firing
        )

    def _with_constants(self, kind: str, operands: Sequence[Any], hint: Type) -> tuple[Term, ...]:
        """A number among operands becomes a constant of the type that its neighbours call for."""
        first_scalar = _SCALARS_FROM.get(kind, len(operands))
        alike = operands[1 if kind.endswith("select") else 0 : first_scalar]
        tensors = [operand for operand in alike if isinstance(operand, Term)]
        like = tensors[-1].type if tensors else hint
        scalar = tensor((), "i32" if kind.startswith("dynamic_") else like.dtype)
        scalar = next((o.type for o in operands[first_scalar:] if isinstance(o, Term)), scalar)
        return tuple(
            self.term(o, like if i < first_scalar else scalar) for i, o in enumerate(operands)
        )

    def term(self, value: Any, like: Type) -> Term:
        """The term itself, or a constant of a number."""
        if isinstance(value, Term):
            return value
        return self.op("constant", (), {"value": value, "shape": like.dims, "dtype": like.dtype})

    def fold(self, kind: Any, *terms: Term) -> Term:
        """Combine any number of terms with one op, as a balanced tree."""
        level = list(terms)
        while len(level) > 1:
            paired = [self(_single(kind), a, b) for a, b in zip(level[::2], level[1::2])]
            level = paired + level[2 * len(paired) :]
        return level[0]

    def pack(self, *terms: Term, parts: Any = 1, along: Any = 0) -> Term:
        """One flat buffer. With `parts`, each term is cut `along` a dimension, and dealt out."""
        pieces = self._pieces(terms, parts, along)
        if len({piece.type.dtype for piece in pieces}) != 1:
            raise IllTypedError("only tensors of one element type can be packed")
        multiple = self.dialect.pack_multiple
        size = -(-sum([piece.type.size for piece in pieces]) // multiple) * multiple
        return self._bundle(PACK, terms, pieces, parts, tensor((size,), terms[0].dtype))

    def unpack(self, buffer: Term, parts: Any = 1, along: Any = 0) -> Term:
        """Cut a flat buffer into the group's results."""
        pieces = self._pieces(self.members, parts, along)
        spare = buffer.size - sum([piece.type.size for piece in pieces])
        if buffer.rank != 1 or not 0 <= spare < self.dialect.pack_multiple:
            raise IllTypedError(f"{buffer.type} is not the size of the group's results")
        if any([piece.type.dtype != buffer.dtype for piece in pieces]):
            raise IllTypedError(f"the group's results are not all {buffer.dtype}")
        return self._bundle(UNPACK, (buffer,), pieces, parts, buffer.type)

    def _pieces(self, terms: Sequence[Term], parts: Any, along: Any) -> list[Piece]:
        dimensions = along if isinstance(along, tuple) else [along] * len(terms)
        pieces = [
            Piece(term.type, dimension) for term, dimension in zip(terms, dimensions, strict=True)
        ]
        if parts != 1 and (
            parts < 1
            or self.dialect.pack_multiple > 1
            or any(not 0 <= d < len(kind.dims) or kind.dims[d] % parts for kind, d in pieces)
        ):
            raise IllTypedError(f"the tensors cannot be cut into {parts} parts")
        return pieces

    def _bundle(
        self, kind: str, operands: Sequence[Term], pieces: list[Piece], parts: int, result: Type
    ) -> Term:
        attributes = Attributes(pieces=pieces, parts=parts)
        return self.root.graph.new(
            kind, self.dialect, self.block, tuple(operands), attributes, result, self.firing
        )


def _fitted(number: Any, element: DType) -> Any:
    """A number in an element type. Floats round and integers wrap, as arithmetic on them does."""
    if not isinstance(number, int | float):
        raise TypeError(f"expected a tensor or a number, not {number!r}")
    if element.is_float or element.is_complex:
        with np.errstate(all="ignore"):
            return float(np.array(float(number)).astype(element.part.numpy()))
    if number % 1 != 0 or (element.is_bool and number not in (0, 1)):
        raise IllTypedError(f"{number} is not a value of {element}")
    if element.is_bool:
        return bool(number)
    low = -(1 << (element.bits - 1)) if element.is_signed else 0
    return (int(number) - low) % (1 << element.bits) + low


def rewrite(firing: Firing, bindings: Bindings, members: Sequence[Term] = ()) -> Term:
    """Evaluate a rule's rewrite. Raises IllTypedError when it gives no term of the right type."""
    variant, root = firing.variant, firing.matched[0]
    assert variant.rewrite is not None
    if root.dialect is None:
        raise IllTypedError(f"a {root.kind} cannot be rewritten")
    builder = Builder(root, root.dialect, root.block, firing, members)
    try:
        if "memory" in variant.limits and not members:
            firing.memory_limit = variant.limits["memory"].number(bindings)
        result = _single(variant.rewrite(bindings | {BUILD: builder}))
        if not isinstance(result, Term | int | float):
            raise variant.rewrite.error(f"a rewrite must give a tensor, not {result!r}")
        term = builder.term(result, root.type)
    except UnknownError as error:
        raise IllTypedError(str(error)) from None
    if term.kind != UNPACK:
        for replaced in members or [root]:
            if term.type != replaced.type:
                raise IllTypedError(f"the rewrite gives {term.type} in place of {replaced.type}")
    return term
