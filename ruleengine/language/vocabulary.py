"""The words that expressions may use: ops, constants, properties and functions."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ruleengine.dialects.base import Signature
from ruleengine.dialects.collectives import REDUCERS, identity_element
from ruleengine.dialects.registry import DIALECTS, classify
from ruleengine.errors import suggest
from ruleengine.ir.types import DTYPE_NAMES, dtype
from ruleengine.language.syntax import Syntax, name_of

MAX_ITEMS = 1 << 20

CONSTANTS: dict[str, Any] = {
    **{name: name for name in (*REDUCERS, "mean")},
    **{name: dtype(name) for name in DTYPE_NAMES},
    "inf": math.inf,
    "nan": math.nan,
    "true": True,
    "false": False,
}

OVER_TRIPS = "over_trips"
"""The sum of a value in a loop's body over all trips, carried in one of the loop's slots."""
STACKED = "stacked"
"""A loop's slot that starts as zeros, and into one row of which each trip writes a value."""
CARRIED = {OVER_TRIPS: Signature(1, required=("slot",)), STACKED: Signature(2, required=("slot",))}
"""The ops that stand after a loop, and whose operands are in its body."""

RESULT_KEYWORDS = ("shape", "dtype")
"""Keywords of every op, which stand for its result's type."""

TYPE_PROPERTIES = frozenset({"dtype", "shape", "rank", "size", "bytes", "type"})
OP_PROPERTIES = frozenset({"users", "op_name"})
PROPERTIES = frozenset(
    {*TYPE_PROPERTIES, *OP_PROPERTIES, "value", "in_loop"}
    | {"bits", "kind", "is_bool", "is_integer", "is_float", "is_complex"}
    | {"is_signed", "is_unsigned"}
    | {"count", "mode", "ids", "slices", "crosses_slices", "unordered", "largest"}
    | {"element_type", "problem", "constant", "empty", "noun", "id_count", "padded", "only_padding"}
    | {"negative", "repeated", "repeated_sources", "repeated_targets", "missing", "out_of_range"}
    | {"are", "trips"}
)


def _range(*bounds: int) -> tuple[int, ...]:
    if len(numbers := range(*bounds)) > MAX_ITEMS:
        raise ValueError(f"a range may hold at most {MAX_ITEMS} numbers")
    return tuple(numbers)


def _sum(items: Any, start: Any = 0) -> Any:
    """Python's own takes quadratic time to join lists."""
    return tuple(chain(start, *items)) if isinstance(start, tuple) else sum(items, start)


def _resized(shape: tuple[int, ...], dimension: int, size: int) -> tuple[int, ...]:
    if not 0 <= dimension < len(shape):
        raise IndexError(dimension)
    return (*shape[:dimension], size, *shape[dimension + 1 :])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (len, min, max, all, any)},
    "sum": _sum,
    "sorted": lambda items: tuple(sorted(items)),
    "zip": lambda *lists: tuple(zip(*lists)),
    "range": _range,
    "resized": _resized,
    "is_finite": lambda number: number is not None and math.isfinite(number),
    "magnitude": abs,
    "identity": lambda reducer, element: identity_element(reducer, dtype(element)),
    "uniform": lambda tensor, groups: tensor.is_uniform(groups),
    "attribute": lambda tensor, name, default=None: tensor.op_attribute(name, default),
}
ROOT_FUNCTIONS = frozenset({"module"})
"""Methods of the matched term."""
BUILDERS = frozenset({"fold", "pack", "unpack"})
"""Methods of the engine's builder."""


@dataclass
class Scope:
    """What names mean in one rule."""

    dialects: tuple[str, ...]
    """Narrowed, as ops are looked up, to the dialects that have them all."""
    constants: Mapping[str, Any]
    """The file's parameters, and this variant's `for` choices."""
    python: Mapping[str, Callable[..., Any]]
    sees_ops: bool
    """Whether the rule is about ops as written, and so may ask about users and spelling."""
    tensors: set[str] = field(default_factory=lambda: {"root"})
    others: set[str] = field(default_factory=lambda: {"dialect"})
    built: set[str] = field(default_factory=set)
    """The ops and builders that the rule's rewrite calls."""

    def constant(self, name: str) -> tuple[Any] | None:
        """The value of a name that is not a variable, boxed. A name in capitals is its own text."""
        for table in (self.constants, CONSTANTS):
            if name in table:
                return (table[name],)
        return (name,) if name.isupper() and len(name) > 1 else None

    def kind(self, name: str) -> str:
        chosen = self.constants.get(name, name)
        return classify(chosen)[1] if isinstance(chosen, str) and "." in chosen else str(chosen)

    def is_op(self, name: str) -> bool:
        kind = self.kind(name)
        return kind in CARRIED or any(kind in DIALECTS[d].signatures for d in self.dialects)

    def op(self, call: ast.Call, syntax: Syntax, *, building: bool) -> tuple[str, Signature]:
        """Look a call's op up, and check its operand count and attribute names."""
        name = name_of(call.func) or ast.unparse(call.func)
        kind = self.kind(name)
        if not self.is_op(name):
            raise syntax.error(call, self._unknown_op(kind, building))
        signature = CARRIED.get(kind)
        if signature is None:
            self.dialects = tuple(d for d in self.dialects if kind in DIALECTS[d].signatures)
            signature = DIALECTS[self.dialects[0]].signatures[kind]
        count = sum(not isinstance(arg, ast.Starred) for arg in call.args)
        too_few = count < signature.operands and count == len(call.args)
        if too_few or (count > signature.operands and not signature.variadic):
            wanted = f"{'at least ' * signature.variadic}{signature.operands}"
            by_position = signature.required and not too_few
            advice = "; attributes go by name, as in by=add" if by_position else ""
            raise syntax.error(call, f"{kind} takes {wanted} operand(s), not {count}{advice}")
        known = [*signature.required, *signature.optional, *RESULT_KEYWORDS]
        given = [keyword.arg for keyword in call.keywords]
        for keyword in call.keywords:
            if keyword.arg is None or keyword.arg in known:
                continue
            if keyword.arg not in signature.written:
                hint = suggest(keyword.arg, known + list(signature.written) * self.sees_ops)
                raise syntax.error(keyword, f"{kind} has no attribute '{keyword.arg}'{hint}")
            if building or not self.sees_ops:
                raise syntax.error(
                    keyword,
                    f"'{keyword.arg}' tells how an op was spelled, which only 'require' and 'set' "
                    "rules may ask; use over=",
                )
        missing = [name for name in signature.required if name not in given]
        if building and missing and None not in given:
            raise syntax.error(call, f"{kind} needs {', '.join(f'{n}=' for n in missing)}")
        return kind, signature

    def _unknown_op(self, kind: str, building: bool) -> str:
        if owners := [name for name, dialect in DIALECTS.items() if kind in dialect.signatures]:
            return (
                f"'{kind}' is an op of {owners[0]}, but the rule is for {', '.join(self.dialects)}"
            )
        words = [word for d in self.dialects for word in DIALECTS[d].signatures]
        functions = [*FUNCTIONS, *ROOT_FUNCTIONS, *BUILDERS, *self.python] * building
        what = "op or function" if building else "op"
        return f"unknown {what} '{kind}'{suggest(kind, words + functions)}"
