"""Values known before the program runs: repeated numbers, and integers made from device ids."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleengine.dialects.manual import MANUAL
from ruleengine.dialects.registry import classify
from ruleengine.engine.terms import ARGUMENT, Term
from ruleengine.errors import UnknownError
from ruleengine.groups.grid import Ids
from ruleengine.ir.attributes import Dense
from ruleengine.ir.view import Op, Value

if TYPE_CHECKING:
    from ruleengine.engine.graph import Graph

_REARRANGING = frozenset({"broadcast_in_dim", "broadcast", "reshape", "transpose", "tf.Identity"})
_HOLDING = _REARRANGING | {"convert", "constant"}


def _divide(a: Ids, b: Ids) -> Ids:
    if not b.all():
        raise UnknownError("division by zero")
    quotient: Ids = np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b)
    return quotient


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "remainder": lambda a, b: a - b * _divide(a, b),
    "negate": np.negative,
    "sign": np.sign,
    "abs": np.abs,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "select": np.where,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    **dict.fromkeys((*_REARRANGING, "convert"), lambda x: x),
}

Site = tuple[Term, tuple[Op, ...]]
"""A term, and the calls through which its function was entered."""


class Constants:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._splats: dict[Term, Any] = {}
        self._tables: dict[Site, Ids | None] = {}

    def splat(self, term: Term) -> Any:
        known, path = self._splats, []
        while term not in known:
            known[term] = None
            origin = self._origin(term)
            if origin is None:
                number = term.attributes.get("value") if term.kind == "constant" else None
                known[term] = None if isinstance(number, Dense) else number
            else:
                path.append(term)
                term = origin
        value = known[term]
        for step in reversed(path):
            if value is not None and step.kind == "convert":
                value = _converted(value, step)
            known[step] = value
        return value

    def include(self, numbers: frozenset[Any]) -> bool:
        """Whether the program has each of these numbers as a constant."""
        return not numbers or numbers <= self._numbers

    @cached_property
    def _numbers(self) -> set[Any]:
        graph = self._graph
        distinct = {op.attribute("value"): op for op in graph.ops.get("constant", ())}
        return {self.splat(graph.term_of(op)) for op in distinct.values()}

    def of_value(self, value: Value) -> Any:
        """The same for a value of the program, without making a term for an ordinary op."""
        if value.op and classify(value.op.name)[1] not in _HOLDING:
            return None
        return self.splat(self._graph.term(value))

    def _origin(self, term: Term) -> Term | None:
        """The term that holds the same numbers."""
        if term.kind in _REARRANGING or term.kind == "convert":
            return term.operands[0] if term.operands else None
        parent = term.block.parent
        if term.kind != ARGUMENT or parent is None:
            return None
        if parent.name == MANUAL:
            return self._graph.term(parent.operands[term.index])
        loop = self._graph.loop_of.get(parent)
        return loop.slots[term.index].start if loop and loop.slots[term.index].invariant else None

    def per_device(self, term: Term) -> Ids | None:
        tables = self._tables
        stack: list[Site] = [(term, ())]
        while stack:
            site = stack[-1]
            if site in tables:
                stack.pop()
                continue
            try:
                needs = self._needs(*site)
                waiting = next((need for need in needs if tables.get(need) is None), None)
                if waiting is None:
                    tables[site] = self._evaluate(site[0], [tables[need] for need in needs])
                elif waiting in tables or len(stack) > 1000:
                    tables[site] = None
                else:
                    stack.append(waiting)
            except UnknownError:
                tables[site] = None
        return tables[term, ()]

    def _needs(self, term: Term, calls: tuple[Op, ...]) -> list[Site]:
        graph = self._graph
        if term.dtype.kind not in ("integer", "bool") or term.size != 1:
            raise UnknownError
        if term.value is not None or term.kind in ("partition_id", "replica_id"):
            return []
        if term.kind == "func.call" and term.op and len(calls) < 8:
            function = graph.view.callee(term.op)
            if function and len(function.blocks) == 1:
                returned = function.blocks[0].ops[-1].operands[term.index]
                return [(graph.term(returned), (*calls, term.op))]
        if term.kind == ARGUMENT:
            if calls and term.block.parent and term.block.parent.name == "func.func":
                return [(graph.term(calls[-1].operands[term.index]), calls[:-1])]
            loop = term.block.parent and graph.loop_of.get(term.block.parent)
            if loop and loop.slots[term.index].invariant:
                return [(loop.slots[term.index].start, calls)]
        if term.kind == "dynamic_slice":
            return [(index, calls) for index in term.operands[1:]]
        if term.kind in _ARITHMETIC or term.kind == "compare":
            return [(operand, calls) for operand in term.operands]
        raise UnknownError

    def _evaluate(self, term: Term, operands: list[Any]) -> Ids:
        grid = self._graph.setting.grid(term.block.module)
        if grid is None:
            raise UnknownError
        if term.value is not None:
            if abs(term.value) >= 1 << 31:
                raise UnknownError
            values = np.full(grid.size, int(term.value))
        elif term.kind in ("partition_id", "replica_id"):
            values = np.divmod(np.arange(grid.size), grid.partitions)[term.kind == "partition_id"]
        elif term.kind == "compare":
            values = getattr(operator, term.attributes["comparison_direction"].lower())(*operands)
        elif term.kind == "dynamic_slice":
            table = _table(term.operands[0])
            values = table[tuple(np.clip(at, 0, n - 1) for at, n in zip(operands, table.shape))]
        elif term.kind in _ARITHMETIC and (term.kind != "add" or len(operands) == 2):
            values = _ARITHMETIC[term.kind](*operands)
        elif len(operands) == 1:
            values = operands[0]
        else:
            raise UnknownError
        # Whatever would wrap around is not worth knowing; and below 2**31, products fit 64 bits.
        element = term.dtype
        high = 2 if element.is_bool else 1 << min(element.bits - element.is_signed, 31)
        if np.min(values) < (-high if element.is_signed else 0) or np.max(values) >= high:
            raise UnknownError
        return np.broadcast_to(np.asarray(values, np.int64), grid.size)


def _table(term: Term) -> Ids:
    if term.kind == "iota" and term.rank == 1 and term.size <= 1 << 20:
        return np.arange(term.size)
    elements = term.attributes.get("value") if term.kind == "constant" else None
    if not isinstance(elements, Dense):
        raise UnknownError
    return elements.array()


def _converted(number: Any, term: Term) -> Any:
    """The number in the term's type, if it is the same number there."""
    try:
        with np.errstate(all="ignore"):
            converted = np.array(number).astype(term.dtype.numpy()).item()
    except (UnknownError, OverflowError):
        return None
    return converted if converted == number and not term.dtype.is_complex else None
