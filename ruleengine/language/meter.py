"""A bound on the work of one evaluation, so that no expression can hang or fill the memory."""

import ast
from typing import Any

from ruleengine.language.expressions import Code
from ruleengine.language.patterns import Bindings

MAX_STEPS = 1 << 23
"""A step is one part of an expression evaluated, or one item of a list that a part gives."""
MAX_BITS = 4096

_LEFT = "$steps"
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
    return lambda bindings: code(bindings | {_LEFT: [MAX_STEPS]})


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
