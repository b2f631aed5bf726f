"""The evaluator: a loop over a table of ops.

Every value is an array whose first axis is the device. Devices run in lockstep, and those that
took another branch, or left a loop, are masked off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ruleengine.errors import RuleEngineError, UnknownError
from ruleengine.groups.grid import Grid
from ruleengine.ir.attributes import Array
from ruleengine.ir.types import DType, Type
from ruleengine.ir.view import Block, Op, Value

MAX_STEPS = 1_000_000
MAX_ELEMENTS = 1 << 27

UNDEFINED = 37
"""Stands for fresh memory and for poison. Unlike 0, it is seldom right by chance."""

OPS: dict[str, Callable[..., Any]] = {}
"""For each op name, a function of the machine, the op and its operands."""


class UnsupportedError(RuleEngineError):
    """The program holds something that the interpreter cannot run."""


class StuckError(RuleEngineError):
    """On these inputs the program has no result: it deadlocks, traps, or runs too long."""


class EndlessError(StuckError):
    """The program runs for more steps than the interpreter allows."""


class MalformedError(StuckError):
    """An op does not fit its operands. MLIR checks no op of TensorFlow's or lmhlo's."""

    def __init__(self, op: Op) -> None:
        super().__init__(f"{op.name} does not fit its operands, attributes or results")
        self.op = op


def check_elements(kind: Type, rows: int) -> None:
    if rows * kind.size > MAX_ELEMENTS:
        raise UnsupportedError(f"a {kind} on {rows} device(s) is too large to run")


def implements(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        OPS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass
class Machine:
    grid: Grid
    wide: bool = False
    """Compute floats in 64 bits. Sums of modest numbers are then exact, in any order."""
    rounds_converts: bool = True
    watch: Callable[[Op, Sequence[Any], Sequence[Any]], None] | None = None
    disturb: Callable[[Any], Any] | None = None
    """Changes each result before it is used."""
    max_steps: int = MAX_STEPS
    effects: list[Array] = field(default_factory=list)
    """What side-effecting ops were given, in order."""
    values: dict[Value, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.active: Array = np.ones(self.grid.size, bool)

    @property
    def lanes(self) -> int:
        """The length of every value's first axis: devices, or in a reducer, elements."""
        return len(self.active)

    def storage(self, element: DType) -> np.dtype:
        if self.wide and element.kind in ("float", "complex"):
            return np.dtype(np.float64 if element.is_float else np.complex128)
        try:
            return element.numpy()
        except UnknownError:
            raise UnsupportedError(f"the interpreter has no type {element}") from None

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Run a block, and give its terminator's operands."""
        values = self.values
        values.update(zip(block.arguments, arguments, strict=True))
        self.max_steps -= len(block.ops)
        if self.max_steps < 0:
            raise EndlessError(f"the program runs more than {MAX_STEPS} ops")
        if block in block.view.unordered:
            raise UnsupportedError("a value is used above its definition")
        for op in block.ops[:-1]:
            function = OPS.get(op.name)
            if function is None:
                raise UnsupportedError(f"the interpreter has no op {op.name}")
            try:
                operands = [values[value] for value in op.operands]
                results = function(self, op, *operands)
                results = results if type(results) is list else [results]
                if self.disturb:
                    results = list(map(self.disturb, results))
                values.update(zip(op.results, results, strict=True))
            except (TypeError, ValueError, AttributeError, LookupError) as error:
                raise MalformedError(op) from error
            if self.watch:
                self.watch(op, operands, results)
        return [values[value] for value in block.ops[-1].operands]

    @contextmanager
    def only(self, active: Array) -> Iterator[None]:
        outer, self.active = self.active, active
        try:
            yield
        finally:
            self.active = outer

    def merged(self, new: Any, old: Any) -> Any:
        """`new` on the active devices, and `old` on the others."""
        if self.active.all() or not isinstance(new, np.ndarray):
            return new
        return np.where(self.active.reshape(-1, *[1] * (new.ndim - 1)), new, old)

    def elementwise(self, block: Block, *operands: Array) -> list[Array]:
        """Apply a region that takes scalars to arrays of one shape."""
        shape = operands[0].shape
        with self.only(np.ones(operands[0].size, bool)):
            results = self.run(block, [operand.reshape(-1) for operand in operands])
        return [result.reshape(shape) for result in results]

    def each(self, array: Array) -> Array:
        """The same array on every device."""
        return np.broadcast_to(array, (self.lanes, *array.shape))
