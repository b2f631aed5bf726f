"""For each op, how to draw operands and attributes that suit the type of its main operand."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine.terms import Term
from ruleengine.errors import UnknownError
from ruleengine.ir.attributes import Verbatim
from ruleengine.ir.types import Type, tensor
from ruleengine.testing.generation.drafting import NUMBERS, Draft
from ruleengine.testing.generation.sketch import COUNTER

MAIN_OPERAND = {"select": 1, "clamp": 1}
"""Which operand gives an op its type, where that is not the first."""

Chooser = Callable[[str, Callable[[], Any]], Any]
"""Gives an attribute's value: the one that a pattern asks for, or else a newly drawn one."""

Wanted = Type | Callable[[], Term]
"""An operand's type, or a way to make the operand."""


class Recipe:
    """The operands and attributes of one op. Without an entry below, all operands are like `x`."""

    def __init__(self, draft: Draft, kind: str, x: Type, choose: Chooser) -> None:
        signature = draft.sketch.dialect.signatures.get(kind)
        if signature is None:
            raise IllTypedError(f"{draft.sketch.dialect.name} has no op {kind}")
        self.draft, self.choices, self.kind, self.x = draft, draft.choices, kind, x
        self.rank, self.required, self.choose = len(x.dims), signature.required, choose
        self.operands: list[Wanted] = [x] * signature.operands
        self.attributes: dict[str, Any] = {}
        if "by" in self.required:
            by = self.put("by", partial(draft.reducer, x.dtype, plain=kind not in COLLECTIVES))
            draft.last_reducer = by if type(by) is str else "add"
        if kind in _RECIPES:
            _RECIPES[kind](self)

    def put(self, name: str, make: Callable[[], Any]) -> Any:
        self.attributes[name] = self.choose(name, make)
        return self.attributes[name]

    def put_one_of(self, name: str, options: Sequence[Any]) -> Any:
        return self.put(name, partial(self.choices.pick, options))

    def dimension(self, multiple: int = 1) -> int:
        fitting = [d for d, n in enumerate(self.x.dims) if n and n % multiple == 0]
        if not fitting:
            raise IllTypedError(f"no dimension of {self.x} fits")
        return self.choices.pick(fitting)

    def each(self, *options: int) -> tuple[int, ...]:
        """One of the options for each dimension."""
        return tuple(self.choices.pick(options) for _ in range(self.rank))

    def build(self, operands: Sequence[Term]) -> Term:
        draft = self.draft
        term = draft.build(self.kind, *operands, **self.attributes)
        if spelling := draft.groupings.spelling(self.kind, self.attributes.get("over")):
            draft.sketch.respell(term, "replica_groups", spelling)
        return term


def operand(draft: Draft, wanted: Wanted) -> Term:
    return draft.value(wanted) if isinstance(wanted, Type) else wanted()


def some_op(draft: Draft, kind: str, x: Term, **fixed: Any) -> Term:
    """An op of this kind on a value. What is not fixed is drawn."""
    try:
        recipe = Recipe(draft, kind, x.type, lambda n, make: fixed[n] if n in fixed else make())
        main, wanted = MAIN_OPERAND.get(kind, 0), enumerate(recipe.operands)
        return recipe.build([x if i == main else operand(draft, each) for i, each in wanted])
    except UnknownError as error:
        raise IllTypedError(str(error)) from None


def _collective(r: Recipe) -> None:
    given = r.choose("over", partial(r.draft.groupings.draw, r.kind))
    groups = r.attributes["over"] = r.draft.sketch.groups_for(r.kind, given)
    for name in r.required:
        if name in ("scatter_dimension", "split_dimension"):
            r.put(name, lambda: r.dimension(groups.size))
        elif name in ("all_gather_dim", "concat_dimension"):
            r.put(name, r.dimension)


def _reshape(r: Recipe) -> None:
    x = r.x
    halves = [] if x.size % 2 else [(2, x.size // 2)]
    r.put_one_of("shape", [(x.size,), x.dims[::-1], (*x.dims, 1), *halves])


def _transpose(r: Recipe) -> None:
    r.put("permutation", lambda: tuple(r.choices.shuffled(range(r.rank)[::-1])))


def _reverse(r: Recipe) -> None:
    r.put("dimensions", lambda: tuple(d for d in range(r.rank) if not r.choices.chance(0.4)))


def _reduce(r: Recipe) -> None:
    _reverse(r)
    r.operands = [r.x, tensor((), r.x.dtype)]


def _slice(r: Recipe) -> None:
    def limits() -> tuple[int, ...]:
        return tuple(max(a, n - cut) for a, n, cut in zip(starts, r.x.dims, r.each(1, 0)))

    starts = r.put("start_indices", lambda: tuple(map(min, r.each(0, 1), r.x.dims)))
    r.put("limit_indices", limits)
    r.put("strides", lambda: r.each(1) if r.draft.sketch.is_tf else r.each(1, 1, 2))


def _pad(r: Recipe) -> None:
    for name in r.required:
        r.put(name, partial(r.each, *((0, 0, 1) if name == "interior_padding" else (1, 0, 2))))
    r.operands = [r.x, tensor((), r.x.dtype)]


def _broadcast_in_dim(r: Recipe) -> None:
    added = r.choices.below(r.rank + 1)
    kept = r.put("broadcast_dimensions", lambda: tuple(d + (d >= added) for d in range(r.rank)))
    sizes = {d: n for d, n in zip(kept, r.x.dims) if n != 1 or not r.choices.chance(0.4)}
    dimensions = range(max((r.rank, *kept)) + 1)
    r.put("shape", lambda: tuple(sizes.get(d, r.choices.pick((2, 1, 3))) for d in dimensions))


def _window(draft: Draft, x: Type) -> tuple[tuple[int, ...], list[Wanted]]:
    """The sizes and offsets of a dynamic slice: often each member's own part, or nearly."""
    choices, sketch, groups = draft.choices, draft.sketch, draft.groupings.latest_even
    fitting = [d for d, n in enumerate(x.dims) if groups and n and n % groups.size == 0]
    if groups is None or not fitting or choices.chance(0.4):
        sizes = tuple(max(n - choices.below(3), min(n, 1)) for n in x.dims)
        return sizes, [partial(draft.value, COUNTER)] * len(sizes)
    d = choices.pick(fitting)
    part, members = x.dims[d] // groups.size, range(groups.size)
    offsets = np.zeros(sketch.grid.size, int)
    order = choices.shuffled(members) if choices.chance(0.3) else members
    offsets[groups.processes] = np.array(order) * part
    if choices.chance(0.15):
        offsets[choices.below(len(offsets))] = choices.below(x.dims[d] + 2)

    def computed() -> Term:
        member = draft.build("remainder", sketch.device_id(), len(members))
        return draft.build("multiply", member, part)

    starts: list[Wanted] = [partial(sketch.constant, 0, COUNTER)] * len(x.dims)
    starts[d] = computed if choices.chance(0.2) else partial(sketch.by_device, offsets.tolist())
    return (*x.dims[:d], part, *x.dims[d + 1 :]), starts


def _dynamic_slice(r: Recipe) -> None:
    sizes, starts = _window(r.draft, r.x)
    r.put("slice_sizes", lambda: sizes)
    r.operands = [r.x, *starts]


def _dynamic_update_slice(r: Recipe) -> None:
    sizes, starts = _window(r.draft, r.x)
    r.operands = [r.x, tensor(sizes, r.x.dtype), *starts]


def _concatenate(r: Recipe) -> None:
    r.put("dimension", r.dimension)
    r.operands = [r.x, r.x]


def _select(r: Recipe) -> None:
    r.operands[0] = tensor(r.choices.pick((r.x.dims, ())), "i1")


def _constant(r: Recipe) -> None:
    r.attributes.update(shape=r.x.dims, dtype=r.x.dtype)
    r.put_one_of("value", (*NUMBERS[:4], *r.draft.numbers))


def _iota(r: Recipe) -> None:
    r.attributes.update(shape=r.x.dims, dtype=r.x.dtype)
    r.put("iota_dimension", r.dimension)


def _dot(r: Recipe) -> None:
    if not r.rank:
        return
    r.operands = [r.x, tensor((r.x.dims[-1], 2), r.x.dtype)]
    r.attributes["shape"] = (*r.x.dims[:-1], 2)
    if r.kind == "dot_general":
        summed = f"lhs_contracting_dimensions = [{r.rank - 1}], rhs_contracting_dimensions = [0]"
        r.put("dot_dimension_numbers", lambda: Verbatim(f"#stablehlo.dot<{summed}>"))


_RECIPES: dict[str, Callable[[Recipe], object]] = {
    **dict.fromkeys(COLLECTIVES, _collective),
    "bitcast_convert": lambda r: r.put_one_of("dtype", r.draft.dtypes),
    "broadcast_in_dim": _broadcast_in_dim,
    "compare": lambda r: r.put_one_of("comparison_direction", ("LT", "EQ", "NE", "LE", "GT", "GE")),
    "concatenate": _concatenate,
    "constant": _constant,
    "convert": lambda r: r.put_one_of("dtype", r.draft.dtypes),
    "dot": _dot,
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "iota": _iota,
    "pad": _pad,
    "reduce": _reduce,
    "reshape": _reshape,
    "reverse": _reverse,
    "select": _select,
    "slice": _slice,
    "transpose": _transpose,
}
