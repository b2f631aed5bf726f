"""Whole random programs: around one rule's pattern, or a mixture that many rules can work on."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ruleengine.dialects.base import IllTypedError
from ruleengine.engine.terms import ARGUMENT, Term
from ruleengine.errors import UnknownError
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import Type, tensor
from ruleengine.language.rules import Kind, Variant
from ruleengine.testing.generation import control
from ruleengine.testing.generation.case import Case, two_slices
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.drafting import ALL_DTYPES, FLOATS, INTEGERS, Draft
from ruleengine.testing.generation.framing import finish
from ruleengine.testing.generation.instances import Instance, row_index, stack, trips, varying
from ruleengine.testing.generation.recipes import some_op
from ruleengine.testing.generation.sketch import PREDICATE, Sketch

GRIDS = [
    *(Grid(1, 2), Grid(1, 4), Grid(2, 1), Grid(2, 2), Grid(1, 4), Grid(4, 1)),
    *(Grid(1, 3), Grid(1, 8), Grid(1, 6), Grid(2, 4), Grid(3, 2)),
]

_BITWISE = {"and", "or", "xor", "not", "popcnt", "count_leading_zeros"}
_FLOAT_ONLY = re.compile("exponential|log|sqrt|cbrt|sine|tan|floor|ceil|round|Tanh|Exp|Log$")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,9}(?:\.\d+)?")
_COLLECTIVES = (
    *("all_reduce", "all_reduce", "all_reduce", "all_reduce", "all_gather", "reduce_scatter"),
    *("all_to_all", "collective_permute", "collective_broadcast"),
)
_LOCAL_IN_TF = (
    *("add", "multiply", "subtract", "negate", "maximum"),
    *("reshape", "transpose", "slice", "convert"),
)
_LOCAL = (
    *_LOCAL_IN_TF,
    *("reduce", "pad", "broadcast_in_dim", "dynamic_slice", "select", "concatenate"),
)
_CUTTING = frozenset({"reduce_scatter", "all_to_all", "dynamic_slice"})


class Composer:
    """Writes statements into a draft. One that does not fit is left as dead code."""

    def __init__(
        self,
        choices: Choices,
        dialect: str,
        variants: Sequence[Variant],
        dtypes: Sequence[str],
        grid: Grid | None = None,
    ) -> None:
        self.choices = choices
        grid = grid or choices.pick(GRIDS)
        halves = grid.size % 2 == 0
        manual = dialect == "stablehlo" and grid.replicas == 1 and choices.chance(0.2)
        mesh = ((2, grid.size // 2) if halves else (1, grid.size)) if manual else None
        self.slices = two_slices(grid) if halves and choices.chance(0.25) else None
        self.sketch = Sketch(dialect, grid, mesh)
        self.draft = Draft(self.sketch, choices, dtypes)
        self.variants = [v for v in variants if v.patterns and dialect in v.dialects]
        kinds = {call.kind for variant in self.variants[:1] for call in variant.patterns[0].calls}
        self.draft.scatters = len(variants) != 1 or not kinds.isdisjoint(_CUTTING)
        self.base = self.draft.type()

    def like(self) -> Type:
        """Mostly the program's one type, so that values can meet."""
        if not self.choices.chance(0.4):
            return self.base
        return self.draft.type(None if self.choices.chance(0.3) else self.base.dtype)

    def some(self) -> Term:
        recent = [t for t in self.sketch.visible[-6:] if t.size <= 256 and t.kind != "constant"]
        if recent and self.choices.chance(0.6):
            return self.choices.pick(recent[::-1])
        return self.draft.value(self.like())

    def collective(self, x: Term | None = None) -> Term:
        kind = "all_reduce" if self.sketch.is_tf else self.choices.pick(_COLLECTIVES)
        return some_op(self.draft, kind, x or self.some())

    def local(self, x: Term | None = None) -> Term:
        kind = self.choices.pick(_LOCAL_IN_TF if self.sketch.is_tf else _LOCAL)
        return some_op(self.draft, kind, x or self.some())

    def pattern(self) -> Term:
        if not self.variants:
            return self.collective()
        variant = self.choices.pick(self.variants)
        copies = 2 + self.choices.below(3) if variant.kind is Kind.COLLECT else 1
        for copy in range(copies):
            if copy and self.choices.chance(0.2):
                self.statement()
            term = Instance(self.draft).of(self.choices.pick(variant.patterns), self.like())
        return term

    def chain(self) -> Term:
        draft, choices = self.draft, self.choices
        kind = "reduce_scatter" if not self.sketch.is_tf and choices.chance(0.2) else "all_reduce"
        like, f = self.like(), "add"
        if like.dtype.is_bool or choices.chance(0.4):
            f = draft.reducer(like.dtype, plain=True).replace("mean", "add")
        terms = [some_op(draft, kind, draft.value(like), by=f)]
        for _ in range(2 + choices.below(3)):
            fixed = {"by": f} if choices.chance(0.15) else dict(terms[0].attributes)
            if choices.chance(0.3):
                terms.append(draft.value(terms[0].type))
            else:
                terms.append(some_op(draft, kind, draft.value(like), **fixed))
        terms = choices.shuffled(terms)
        while len(terms) > 1:
            at = choices.below(len(terms) - 1)
            terms[at : at + 2] = [draft.build(f, terms[at], terms[at + 1])]
        return terms[0]

    def loop(self) -> Term:
        def body(counter: Term, carry: control.Carry) -> list[Term]:
            count = 1 + self.choices.below(2)
            return [term for _ in range(count) for term in self._accumulation(counter, carry)]

        return control.loop(self.sketch, trips(self.draft), body)[-1]

    def _accumulation(self, counter: Term, carry: control.Carry) -> Iterator[Term]:
        """The next value of a total that gains a collective's result, and of others it carries."""
        draft, choices = self.draft, self.choices
        x = draft.value(self.like())
        if choices.chance(0.15):
            yield (x := carry(draft.argument(x.type)))
        if not choices.chance(0.3):
            x = varying(draft, x, counter)
        if choices.chance(0.4):
            step = self.collective(x)
        else:
            step = some_op(draft, "all_reduce", x, by="add")
        if choices.chance(0.3):
            step = self.attempt(partial(self.local, step)) or step
        total = carry(draft.argument(step.type))
        update = choices.pick(("add", "add", "add", "subtract", "multiply"))
        yield draft.build(update, *choices.shuffled([total, step]))
        if choices.chance(0.25) and (other := self.statement()):
            carry(draft.argument(other.type))
            yield other

    def scan(self) -> Term:
        """A loop that reads a row of one tensor on each trip, and stacks what it makes of it."""
        draft, choices, like = self.draft, self.choices, self.like()
        whole = draft.value(tensor((3, *like.dims), like.dtype))

        def body(counter: Term, carry: control.Carry) -> list[Term]:
            rows = carry(whole)
            x = control.row(self.sketch, rows, row_index(draft, counter))
            for kind in ("convert", "reshape"):
                x = some_op(draft, kind, x) if choices.chance(0.15) else x
            x = self.collective(varying(draft, x, counter) if choices.chance(0.3) else x)
            if choices.chance(0.3):
                x = self.attempt(partial(self.local, x)) or x
            following = varying(draft, rows, counter) if choices.chance(0.15) else rows
            return [following, stack(draft, carry, x, row_index(draft, counter))]

        return control.loop(self.sketch, trips(draft), body)[-1]

    def wrapped(self, inner: Callable[[], Term]) -> Term:
        """The statement in a function, in a loop's body, or in a branch."""
        sketch, draft = self.sketch, self.draft
        style = self.choices.below(3)
        if style == 0:
            return control.function(sketch, lambda: [inner()])()[0]
        made: list[Term] = []

        def body(counter: Term, carry: control.Carry) -> list[Term]:
            result = inner()
            carry(draft.argument(result.type))
            return [result]

        def arm() -> Term:
            made.append(draft.argument(made[0].type) if made else inner())
            return made[-1]

        if style == 1:
            return control.loop(sketch, trips(draft), body)[0]
        agreed = draft.build("all_reduce", draft.argument(PREDICATE), by="or")
        return control.branch(sketch, agreed, arm, arm)

    def divergent(self) -> Term:
        """A branch that each device takes or not, and that captures values."""
        x, draft = self.some(), self.draft
        return control.branch(
            self.sketch,
            draft.argument(PREDICATE),
            lambda: draft.build("maximum", x, x),
            lambda: draft.argument(x.type),
        )

    def attempt(self, write: Callable[[], Term]) -> Term | None:
        with contextlib.suppress(IllTypedError, UnknownError):
            return write()
        return None

    def statement(self) -> Term | None:
        kinds: list[Callable[[], Term]] = [self.collective, self.local, self.collective, self.local]
        kinds += [lambda: control.effect(self.sketch, self.some()), self.divergent]
        if self.sketch.depth < 2 and len(self.sketch.visible) < 60:
            kinds += [self.chain, self.loop, self.loop, lambda: self.wrapped(self.pattern)]
            kinds += [] if self.sketch.is_tf else [self.scan]
            kinds += [self.pattern] * (6 if len(self.variants) > 1 else 0)
        return self.attempt(self.choices.pick(kinds))

    def finish(self) -> Case:
        """Return every value that nothing uses, and now and then one that something does."""
        sketch = self.sketch
        # A rule that marks ops mostly asks about others' marks, so some start out with them.
        marks = {
            name: value for variant in self.variants for name, value in variant.annotations.items()
        }
        for term in sketch.visible if marks else ():
            if term.kind != ARGUMENT and self.choices.chance(0.5):
                for name, value in marks.items():
                    sketch.respell(term, name, json.dumps(value))
        made = [term for term in sketch.visible if term.kind not in (ARGUMENT, "constant")]
        outputs = [term for term in made if term not in sketch.used]
        if made and self.choices.chance(0.25):
            outputs.append(self.choices.pick(made))
        return Case(
            finish(sketch, outputs or [self.draft.argument(tensor((), "f32"))]), self.slices
        )


def around(variant: Variant, choices: Choices) -> Case:
    """A program that holds the variant's pattern. Raises IllTypedError if this try fails."""
    composer = Composer(choices, choices.pick(variant.dialects), [variant], _dtypes_for(variant))
    draft, guards = composer.draft, " ".join(guard.text for guard in variant.guards)
    draft.numbers = [float(word) for word in _NUMBER.findall(guards)]
    # Each program leans one way or the other, so that rare conjunctions are not out of reach.
    draft.sharing = 0.7 if choices.chance(0.6 if "uniform" in guards else 0.1) else 0.05
    same_values = any(same.reads_constants or not same.by_type for same in variant.same)
    draft.reuse = 0.9 if choices.chance(0.8 if same_values else 0.2) else 0.15
    if "slices" in guards and (slices := two_slices(draft.sketch.grid)) and choices.chance(0.7):
        composer.slices = slices
    if choices.chance(0.15):
        composer.statement()
    if choices.chance(0.3 if "in_loop" in guards else 0.1):
        result = composer.wrapped(composer.pattern)
    else:
        result = composer.pattern()
    if choices.chance(0.8 if variant.annotations else 0.1):
        composer.attempt(partial(composer.local, result))
    return composer.finish()


def _dtypes_for(variant: Variant) -> Sequence[str]:
    """Where all of a pattern's values have one element type, those that its ops take."""
    kinds = {call.kind for call in variant.patterns[0].calls}
    if kinds & {"convert", "compare", "select", "is_finite"}:
        return ALL_DTYPES
    if any(kind in _BITWISE or kind.startswith("shift") for kind in kinds):
        return ("i1", *INTEGERS)
    return FLOATS if any(map(_FLOAT_ONLY.search, kinds)) else ALL_DTYPES


def mixture(
    choices: Choices,
    variants: Sequence[Variant],
    dialects: Sequence[str],
    dtypes: Sequence[str] = ALL_DTYPES,
    grid: Grid | None = None,
) -> Case:
    """A few statements of every sort, the variants' patterns among them."""
    composer = Composer(choices, choices.pick(dialects), variants, dtypes, grid)
    composer.draft.reuse = 0.4
    for _ in range(choices.pick((1, 2, 2, 3, 1, 4))):
        composer.statement()
    return composer.finish()
