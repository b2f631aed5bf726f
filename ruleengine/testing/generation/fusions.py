"""Random lmhlo kernels. `main` takes static buffers, and passes them on with sizes forgotten."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleengine.dialects.base import IllTypedError
from ruleengine.dialects.lmhlo import ELEMENTWISE
from ruleengine.ir.attributes import dense_text
from ruleengine.ir.types import Type, dtype, tensor
from ruleengine.testing.generation.choices import Choices

DTYPES = ("f32", "i32", "f32", "ui8", "i1", "i8", "f64", "ui32", "i64", "f16", "bf16")

_FLOAT = ("ceil", "floor", "cosine", "sine", "exponential", "log", "rsqrt", "sqrt", "tanh")
_NOT_BOOL = ("abs", "negate", "sign", "subtract", "divide", "remainder", "power")
_OTHERS = (
    "constant",
    "broadcast_in_dim",
    "dynamic_broadcast_in_dim",
    "real_dynamic_slice",
    "reduce",
)
KINDS = ("add", "multiply", *_OTHERS, *ELEMENTWISE, *_OTHERS[1:])


def _takes(kind: str, element: str) -> bool:
    what = dtype(element)
    if kind in ("and", "or", "xor", "not"):
        return not what.is_float
    return what.is_float if kind in _FLOAT else not (what.is_bool and kind in _NOT_BOOL)


@dataclass(frozen=True)
class _Buffer:
    name: str
    actual: Type
    declared: Type


class Fusion:
    def __init__(
        self, choices: Choices, dtypes: Sequence[str] = DTYPES, dynamic: float | None = None
    ) -> None:
        self.choices = choices
        self._dtypes = dtypes
        self._space = '"gpu"' if choices.chance(0.15) else ""
        self._dynamic = choices.pick((0.5, 0.0, 1.0)) if dynamic is None else dynamic
        self._arguments: list[_Buffer] = []
        self._known: list[_Buffer] = []
        self._setup: list[str] = []
        self._lines: list[str] = []
        self._cleanup: list[str] = []

    def _memref(self, kind: Type, shape: Any = None) -> Type:
        return Type(
            kind.shape if shape is None else tuple(shape), kind.dtype, "memref", self._space
        )

    def buffer(self, kind: Type, *, temporary: bool = False, declared: Any = None) -> _Buffer:
        shape = declared or [
            None if self.choices.chance(self._dynamic) else size for size in kind.dims
        ]
        buffer = _Buffer(
            f"%b{len(self._known)}_{len(self._setup)}", kind, self._memref(kind, shape)
        )
        self._known.append(buffer)
        if not temporary:
            self._arguments.append(buffer)
            return buffer
        sizes = [(f"{buffer.name}_{d}", n) for d, n in enumerate(kind.dims) if shape[d] is None]
        self._setup += [f"{name} = arith.constant {size} : index" for name, size in sizes]
        self._setup.append(
            f"{buffer.name} = memref.alloc({', '.join(name for name, _ in sizes)}) : "
            f"{buffer.declared}"
        )
        self._cleanup.append(f"memref.dealloc {buffer.name} : {buffer.declared}")
        return buffer

    def _some(self, kind: Type, reuse: float = 0.5) -> _Buffer:
        alike = [buffer for buffer in self._known if buffer.actual == kind]
        return (
            self.choices.pick(alike[::-1])
            if alike and self.choices.chance(reuse)
            else self.buffer(kind)
        )

    def _numbers(self, values: Sequence[int]) -> _Buffer:
        """A shape operand, filled in before the kernel or inside it."""
        kind = tensor((len(values),), self.choices.pick(("i32", "i64", "index")))
        buffer = self.buffer(kind, temporary=True, declared=kind.dims)
        self._known.pop()
        line = _spelled("constant", [buffer], f" {{value = {dense_text(np.array(values), kind)}}}")
        (self._lines if self.choices.chance(0.3) else self._setup).append(line)
        return buffer

    def start(self, kind: str) -> _Buffer:
        """An operand for an op of this kind: mostly the latest that it can take."""
        choices = self.choices
        fitting = [b for b in self._known if _takes(kind, b.actual.dtype) and b.actual.size <= 18]
        if fitting and not choices.chance(0.2):
            return fitting[-1] if not choices.chance(0.3) else choices.pick(fitting)
        elements = [element for element in self._dtypes if _takes(kind, element)]
        if not elements:
            raise IllTypedError(f"no element type suits {kind}")
        shape = tuple(
            choices.pick((2, 3, 1, 2, 3, 2, 1, 3, 2, 0))
            for _ in range(choices.pick((1, 2, 1, 2, 0, 3)))
        )
        return self.buffer(tensor(shape, choices.pick(elements)))

    def op(
        self,
        kind: str,
        x: _Buffer,
        *,
        last: bool,
        element: str | None = None,
        direction: str | None = None,
    ) -> None:
        choices, given, attributes = self.choices, x.actual, ""
        if not _takes(kind, given.dtype):
            raise IllTypedError(f"{kind} cannot take {given.dtype}")
        inputs, shape, result = [x], list(given.dims), given.dtype
        if kind in ELEMENTWISE:
            inputs += [self._some(given) for _ in range(min(ELEMENTWISE[kind], 2) - 1)]
        if kind == "select":
            inputs.insert(0, self._some(tensor(() if choices.chance(0.2) else given.dims, "i1")))
        elif kind == "compare":
            direction = direction or choices.pick(("LT", "EQ", "NE", "LE", "GT", "GE"))
            attributes, result = f' {{comparison_direction = "{direction}"}}', dtype("i1")
        elif kind == "convert":
            result = dtype(element or choices.pick(self._dtypes))
        elif kind == "constant":
            numbers = (
                np.arange(given.size).reshape(given.dims) % 2
                if choices.chance(0.3)
                else choices.below(2)
            )
            inputs, attributes = [], f" {{value = {dense_text(numbers, given)}}}"
        elif kind.endswith("broadcast_in_dim"):
            rank = len(shape) + (choices.below(2) if shape else 1)
            to = choices.shuffled(range(rank))[: len(shape)]
            sizes = {d: n for d, n in zip(to, shape) if n != 1}
            shape = [sizes.get(d, 1 + choices.below(3)) for d in range(rank)]
            inputs += [self._numbers(shape)] if kind[0] == "d" else []
            attributes = (
                f" {{broadcast_dimensions = {dense_text(np.array(to), tensor((len(to),), 'i64'))}}}"
            )
        elif kind == "real_dynamic_slice":
            if not shape:
                raise IllTypedError("a scalar cannot be sliced")
            starts, strides = (
                [choices.below(n) for n in shape],
                [1 + choices.below(2) for _ in shape],
            )
            inputs += [self._numbers(values) for values in (starts, shape, strides)]
            shape = [len(range(*bounds)) for bounds in zip(starts, shape, strides)]
        elif kind == "reduce":
            reduced = [d for d in range(len(shape)) if not choices.chance(0.4)]
            shape, scalar = [n for d, n in enumerate(shape) if d not in reduced], tensor((), result)
            inputs.append(self._some(scalar))
            ends = [
                _Buffer(name, scalar, Type((), result, "memref"))
                for name in ("%lhs", "%rhs", "%out")
            ]
            attributes = (
                f" ({{\n    ^bb0({', '.join(f'{end.name}: {end.declared}' for end in ends)}):\n"
                f"      {_spelled(choices.pick(('add', 'maximum', 'multiply', 'minimum')), ends)}\n"
                f'      "lmhlo.terminator"() : () -> ()\n    }}) '
                f"{{dimensions = {dense_text(np.array(reduced), tensor((len(reduced),), 'i64'))}}}"
            )
        made = tensor(tuple(shape), result)
        output = (
            self.buffer(made, temporary=True)
            if not last and choices.chance(0.5)
            else self._some(made, 0.25)
        )
        self._lines.append(_spelled(kind, [*inputs, output], attributes))

    def finish(self, *, fused: bool) -> str:
        lines = [
            '"lmhlo.fusion"() ({',
            *(f"  {line}" for line in self._lines),
            '  "lmhlo.terminator"() : () -> ()',
            "}) : () -> ()",
        ]
        body = [*self._setup, *(lines if fused else self._lines), *self._cleanup, "return"]
        arguments = self._arguments
        casts = [
            f"{b.name}_cast = memref.cast {b.name} : {self._memref(b.actual)} to {b.declared}"
            for b in arguments
        ]
        call = (
            f"call @kernel({', '.join(f'{b.name}_cast' for b in arguments)}) : "
            f"({', '.join(str(b.declared) for b in arguments)}) -> ()"
        )
        return "".join(
            f"func.func {name}({', '.join(parameters)}) {{\n"
            + "".join(f"  {line}\n" for line in code)
            + "}\n"
            for name, parameters, code in (
                ("private @kernel", [f"{b.name}: {b.declared}" for b in arguments], body),
                (
                    "@main",
                    [f"{b.name}: {self._memref(b.actual)}" for b in arguments],
                    [*casts, call, "return"],
                ),
            )
        )


def _spelled(kind: str, buffers: Sequence[_Buffer], attributes: str = "") -> str:
    names, types = ", ".join(b.name for b in buffers), ", ".join(str(b.declared) for b in buffers)
    return f'"lmhlo.{kind}"({names}){attributes} : ({types}) -> ()'


def random_kernel(choices: Choices, kind: str | None = None, dtypes: Sequence[str] = DTYPES) -> str:
    """A few ops, fused or not, with one of `kind` among them. Raises IllTypedError at a misfit."""
    fusion = Fusion(choices, dtypes)
    kinds = [choices.pick(KINDS) for _ in range(choices.pick((0, 1, 2, 3, 4)))]
    kinds.insert(choices.below(len(kinds) + 1), kind or choices.pick(KINDS))
    for number, each in enumerate(kinds, 1):
        x = fusion.start(each)
        fusion.op(
            each if x.actual.dims or each != "real_dynamic_slice" else "copy",
            x,
            last=number == len(kinds),
        )
    return fusion.finish(fused=choices.chance(0.75))


def lone_op(kind: str, given: Mapping[str, Any]) -> str:
    """One op on the first type in `given`, for an example. `root` may give the result's type."""
    operand = next(
        (v for name, v in given.items() if isinstance(v, Type) and name != "root"),
        tensor((4,), "f32"),
    )
    declared = operand.shape or ()
    fusion = Fusion(Choices.replaying(()), dynamic=float(None in declared))
    x = fusion.buffer(
        tensor(tuple(3 if n is None else n for n in declared), operand.dtype), declared=declared
    )
    fusion.op(
        kind,
        x,
        last=True,
        element=given.get("root", operand).dtype,
        direction=given.get("direction"),
    )
    return fusion.finish(fused=False)
