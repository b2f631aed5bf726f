"""Random well-typed pieces of programs: types, reducers and values."""

import math
from collections.abc import Sequence
from typing import Any

from ruleengine.dialects.collectives import Reducer, identity_element
from ruleengine.engine.terms import Term
from ruleengine.ir.types import DType, Type, dtype, tensor
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.groupings import Groupings
from ruleengine.testing.generation.sketch import Sketch

FLOATS = ("f32", "f32", "f32", "bf16", "f16", "f64", "f8E4M3FN")
INTEGERS = ("i32", "i32", "i8", "ui8", "ui32", "i64")
ALL_DTYPES = (*FLOATS, *INTEGERS, "i1")

NUMBERS = (1, 0, 2, -1, 0.5, 4, 3, -0.0, 0.25, math.inf)

_WIDER = {"bf16": "f32", "f16": "f32", "i8": "i32", "f32": "f64"}
_SHARDINGS = (("x", "y"), ("x", "y"), (), ("x",), ("y",))


def _first_wins(element: DType) -> Reducer:
    """A reducer that is associative but not commutative, so that member order matters."""
    scalar = tensor((), element)
    text = f'({{ ^bb0(%a: {scalar}, %b: {scalar}): "stablehlo.return"(%a) : ({scalar}) -> () }})'
    return Reducer.custom(text, element)


class Draft:
    def __init__(
        self, sketch: Sketch, choices: Choices, dtypes: Sequence[str] = ALL_DTYPES
    ) -> None:
        self.sketch = sketch
        self.build = sketch.build
        self.choices = choices
        self.dtypes = dtypes
        self.numbers: list[Any] = []
        """Constants that are worth trying, because a rule mentions them."""
        self.reuse = 0.15
        """How often an operand is a value that the program already has."""
        self.sharing = 0.1
        """How often it is one that devices have in common."""
        self.scatters = False
        """Whether shapes should mostly divide among the devices."""
        self.groupings = Groupings(sketch, choices)
        self.last_reducer = "add"

    def type(self, element: str | None = None) -> Type:
        pick = self.choices.pick
        shape = [pick((1, 2, 2, 3, 2, 4, 3, 2, 1, 0)) for _ in range(pick((1, 1, 2, 0, 2, 3)))]
        if self.choices.chance(0.8 if self.scatters else 0.2) and shape:
            shape[self.choices.below(len(shape))] = self.sketch.grid.size * pick((1, 1, 2))
        elif self.choices.chance(0.25):  # With equal sizes, a mix-up of dimensions still fits.
            shape = [2] * pick((2, 3, 3))
        return tensor(tuple(shape), element or pick(self.dtypes))

    def reducer(self, element: DType, *, plain: bool = False) -> Any:
        choices, is_tf = self.choices, self.sketch.is_tf
        names = ["add", "add", "add", "maximum", "minimum", "multiply"]
        if element.is_bool:
            names = ["or", "and"] if is_tf else ["or", "and", "xor", *names[2:]]
        elif is_tf:
            names.append("mean")
        elif element.is_integer:
            names += ["and", "or", "xor"]
        if self.last_reducer not in names or choices.chance(0.5):
            self.last_reducer = choices.pick(names)
        if is_tf or plain or not choices.chance(0.1):
            return self.last_reducer
        if element in _WIDER and choices.chance(0.6):
            return Reducer.widening(self.last_reducer, dtype(_WIDER[element]))
        return _first_wins(element)

    def number(self, kind: Type) -> Term:
        """A constant, written out or as a broadcast."""
        options = [*NUMBERS, *self.numbers * 3]
        if self.last_reducer != "mean":
            options += [identity_element(self.last_reducer, kind.dtype)] * (4 if kind.dims else 12)
        if not kind.dtype.is_float:
            options = [n for n in options if n % 1 == 0 and (n in (0, 1) or not kind.dtype.is_bool)]
        return self.constant(self.choices.pick(options), kind)

    def constant(self, number: Any, kind: Type) -> Term:
        if kind.dims and not self.sketch.is_tf and self.choices.chance(0.3):
            return self.sketch.like(self.sketch.constant(number, tensor((), kind.dtype)), kind)
        return self.sketch.constant(number, kind)

    def argument(self, kind: Type) -> Term:
        if self.sketch.mesh:
            return self.sketch.argument(kind, self.choices.pick(_SHARDINGS))
        return self.sketch.argument(kind)

    def shared(self, kind: Type) -> Term:
        """A value that the members of some groups have in common."""
        by = "or" if kind.dtype.is_bool else "maximum"
        over = self.groupings.draw("all_reduce") if self.choices.chance(0.6) else None
        return self.build("all_reduce", self.argument(kind), by=by, over=over)

    def value(self, kind: Type) -> Term:
        choices = self.choices
        earlier = [term for term in self.sketch.visible if term.type == kind]
        if earlier and choices.chance(self.reuse):
            return choices.pick(earlier[::-1])
        if choices.chance(self.sharing):
            return self.shared(kind)
        style = choices.below(10 if kind.dims else 14)
        if style in (7, 8) or style >= 10:
            return self.number(kind)
        if style == 9 and kind.dims:
            scalar = tensor((), kind.dtype)
            source = self.shared(scalar) if choices.chance(0.5) else self.argument(scalar)
            stretched = self.sketch.like(source, kind)
            return stretched if stretched.type == kind else self.argument(kind)
        return self.argument(kind)
