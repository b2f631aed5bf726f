"""Bounds on the work of evaluation, so that no expression can hang or fill the memory."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ruleengine.language.expressions import Code
from ruleengine.language.patterns import Bindings

MAX_STEPS = 1 << 23
"""A step is one part of an expression evaluated, or one item of a list that a part gives."""
MAX_EXCESS = 1 << 25
"""The steps that all evaluations for one input may take, besides `_FREE` for each."""
MAX_BITS = 4096

_FREE = 1000
_LEFT = "$steps"
_excess_left: ContextVar[list[int]] = ContextVar("excess_left")
_GROWING = (ast.Mult, ast.NamedExpr, ast.comprehension, ast.Lambda)
_LISTS = frozenset({tuple, list, str})


def can_grow(tree: ast.AST) -> bool:
    """Whether its work can be out of proportion to its text and to the program."""
    return any(
        isinstance(node, _GROWING) or getattr(node, "id", None) == "range"
        for node in ast.walk(tree)
    )


def with_meter(code: Code) -> Code:
    """A whole expression, whose parts are `metered`."""

    def evaluate(bindings: Bindings) -> Any:
        left = [MAX_STEPS]
        try:
            return code(bindings | {_LEFT: left})
        finally:
            if 0 <= left[0] < MAX_STEPS - _FREE:
                _charge(MAX_STEPS - _FREE - left[0])

    return evaluate


@contextmanager
def one_input() -> Iterator[None]:
    """Add up evaluations, since one within its bound may be repeated at thousands of ops."""
    token = _excess_left.set([MAX_EXCESS])
    try:
        yield
    finally:
        _excess_left.reset(token)


def _charge(steps: int) -> None:
    left = _excess_left.get([MAX_EXCESS])
    left[0] -= steps
    if left[0] < 0:
        raise ValueError(f"expressions may take at most {MAX_EXCESS} steps over the whole input")


def metered(code: Code) -> Code:
    def evaluate(bindings: Bindings) -> Any:
        value, left = code(bindings), bindings[_LEFT]
        left[0] -= _size(value, left[0]) if type(value) in _LISTS else 1
        if left[0] < 0:
            raise ValueError(f"an expression may take at most {MAX_STEPS} steps")
        if type(value) is int and value.bit_length() > MAX_BITS:
            raise ValueError(f"a number may have at most {MAX_BITS} bits")
        return value

    return evaluate


def _size(value: Any, enough: int) -> int:
    """Its items at all depths, each as often as it occurs. Counting stops past `enough`."""
    size, pending = 1, [value]
    while pending and size <= enough:
        items = pending.pop()
        size += len(items)
        if type(items) is not str and not _LISTS.isdisjoint(map(type, items)):
            pending += [item for item in items if type(item) in _LISTS]
    return size
