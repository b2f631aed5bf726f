"""Patterns: their checked form, their commuted twins, and how one binds to matched terms."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ruleengine.dialects.base import COMMUTATIVE
from ruleengine.dialects.collectives import REDUCERS
from ruleengine.errors import UnknownError, suggest
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.attributes import identity
from ruleengine.language.syntax import Syntax, name_of
from ruleengine.language.vocabulary import RESULT_KEYWORDS, Scope

MAX_OPS = 24
MAX_TWINS = 256

Bindings = dict[str, Any]
Skeleton = tuple[str, tuple["Skeleton | int | None", ...]]
"""A pattern's shape: kinds, with equal numbers where one tensor variable repeats."""

_MISSPELT_REDUCERS = {
    "sum": "add",
    "max": "maximum",
    "min": "minimum",
    **dict.fromkeys(("mul", "prod", "product"), "multiply"),
}
_ABSENT = object()


@dataclass(frozen=True)
class Variable:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Literal:
    """As an operand, a constant that repeats this number. As an attribute, this value."""

    value: Any

    def __str__(self) -> str:
        return str(self.value)

    def matches(self, found: Any) -> bool:
        if isinstance(found, ProcessGroups):
            return bool(self.value == tuple(map(tuple, found.ids)))
        if type(found) is float and found == 0 == self.value:
            return bool(identity(found) == identity(float(self.value)))
        return bool(found == self.value)


@dataclass(frozen=True)
class Call:
    kind: str
    operands: tuple["Call | Variable | Literal", ...]
    attributes: tuple[tuple[str, Variable | Literal], ...]
    rest: str | None = None
    """`*rest` binds the remaining operands."""
    others: str | None = None
    """`**others` binds the remaining attributes."""
    alias: str | None = None
    """`(name := op(...))` names the op's result."""
    optional: tuple[str, ...] = ()
    """The attributes that the op may lack. They then bind None."""

    def __str__(self) -> str:
        rest = [f"*{self.rest}"] if self.rest else []
        return f"{self.kind}({', '.join([*map(str, self.operands), *rest, *self.keywords])})"

    @property
    def keywords(self) -> list[str]:
        """Its attributes, as the pattern spells them."""
        named = [f"{name}={value}" for name, value in self.attributes]
        return [*named, f"**{self.others}"] if self.others else named

    @cached_property
    def calls(self) -> tuple["Call", ...]:
        """This call and those within it, parents first."""
        inner = (call for o in self.operands if isinstance(o, Call) for call in o.calls)
        return (self, *inner)

    @cached_property
    def numbers(self) -> frozenset[Any]:
        """The constants among its operands, at any depth."""
        operands = (operand for call in self.calls for operand in call.operands)
        return frozenset(operand.value for operand in operands if isinstance(operand, Literal))

    @cached_property
    def skeleton(self) -> Skeleton:
        names = [o.name for call in self.calls for o in call.operands if isinstance(o, Variable)]
        repeated = {name for name in names if name != "_" and names.count(name) > 1}
        numbers: dict[str, int] = {}

        def shape(pattern: Call | Variable | Literal) -> Any:
            if isinstance(pattern, Call):
                return pattern.kind, tuple(map(shape, pattern.operands))
            if isinstance(pattern, Variable) and pattern.name in repeated:
                return numbers.setdefault(pattern.name, len(numbers))
            return None

        skeleton: Skeleton = shape(self)
        return skeleton

    def twins(self) -> list["Call"]:
        """This pattern, then each other order of its commutative ops' operands."""
        choices = [o.twins() if isinstance(o, Call) else [o] for o in self.operands]
        orders = list(itertools.islice(itertools.product(*choices), MAX_TWINS))
        if self.kind in COMMUTATIVE and len(self.operands) == 2:
            orders += [order[::-1] for order in orders]
        return [replace(self, operands=order) for order in orders[:MAX_TWINS]]

    def bind(self, terms: Sequence[Any], bindings: Bindings) -> str:
        """Bind variables to `terms`, one for each of `calls`. Returns what did not match, or ""."""
        for call, term in zip(self.calls, terms):
            if mismatch := call._bind_one(term, bindings):
                return mismatch
        return ""

    def _bind_one(self, term: Any, bindings: Bindings) -> str:
        operands, count = term.operands, len(self.operands)
        if len(operands) != count and (self.rest is None or len(operands) < count):
            return f"this {self.kind} has {len(operands)} operands"
        for pattern, operand in zip(self.operands, operands):
            if type(pattern) is Variable:
                bindings.setdefault(pattern.name, operand)
            elif type(pattern) is Literal and not pattern.matches(operand.value):
                return f"an operand of {self.kind} is not the constant {pattern}"
        attributes = term.attributes
        for name, wanted in self.attributes:
            found = attributes.get(name, _ABSENT)
            if found is _ABSENT:
                found = getattr(term, name) if name in RESULT_KEYWORDS else term.written.get(name)
                if found is None and name not in self.optional:
                    return f"the {name} of this {self.kind} is not known"
            if isinstance(wanted, Literal):
                if not wanted.matches(found):
                    return f"{self.kind} has {name}={found}, not {wanted}"
            elif wanted.name != "_":
                earlier = bindings.setdefault(wanted.name, found)
                if earlier is not found and identity(earlier) != identity(found):
                    return f"{wanted.name} is both {earlier!r} and {found!r}"
        if self.rest is not None and self.rest != "_":
            rest: Any = bindings.setdefault(self.rest, mine := operands[count:])
            if len(rest) != len(mine) or not all(a.equals(b) for a, b in zip(rest, mine)):
                return f"the operands *{self.rest} differ"
        if self.others is not None and self.others != "_":
            others = attributes.without(self._attribute_names)
            if bindings.setdefault(self.others, others) != others:
                return f"the attributes **{self.others} differ"
        if self.alias is not None:
            bindings[self.alias] = term
        return ""

    @cached_property
    def _attribute_names(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.attributes)

    def follow(self, root: Any) -> list[Any] | None:
        """The terms that stand where `calls` do, going by the root's own operands."""
        terms = [root]
        for pattern, operand in itertools.zip_longest(self.operands, root.operands):
            if isinstance(pattern, Call):
                if operand is None or operand.kind != pattern.kind:
                    return None
                if (inner := pattern.follow(operand)) is None:
                    return None
                terms += inner
        return terms

    @cached_property
    def parents(self) -> tuple[int, ...]:
        """For each of `calls` but the first, the index of the call that it is an operand of."""
        found: list[int] = []
        for inner in self.operands:
            if isinstance(inner, Call):
                found += [0, *(len(found) + 1 + parent for parent in inner.parents)]
        return tuple(found)


def compile_pattern(syntax: Syntax, scope: Scope) -> Call:
    """Check a pattern, and add its variables to the scope."""
    pattern = _operand(syntax.tree, syntax, scope)
    if not isinstance(pattern, Call):
        raise syntax.error(syntax.tree, "a pattern must start with an op, as in add(a, b)")
    if len(pattern.calls) > MAX_OPS:
        raise syntax.error(syntax.tree, f"a pattern may hold at most {MAX_OPS} ops")
    return pattern


def _operand(node: ast.expr, syntax: Syntax, scope: Scope) -> Call | Variable | Literal:
    if isinstance(node, ast.NamedExpr) and isinstance(node.value, ast.Call):
        if node.target.id in scope.tensors:
            raise syntax.error(node, f"'{node.target.id}' already names something")
        alias = _declare(node.target, syntax, scope, tensor=True)
        scope.others.add(f":={alias}")
        return replace(_call(node.value, syntax, scope), alias=alias)
    if isinstance(node, ast.Call):
        return _call(node, syntax, scope)
    leaf = _leaf(node, syntax, scope, tensor=True)
    if isinstance(leaf, Literal) and not isinstance(leaf.value, int | float):
        raise syntax.error(node, f"'{ast.unparse(node)}' is a constant, and cannot name a tensor")
    return leaf


def _call(node: ast.Call, syntax: Syntax, scope: Scope) -> Call:
    kind, signature = scope.op(node, syntax, building=False)
    arguments, rest, others = list(node.args), None, None
    if arguments and isinstance(last := arguments[-1], ast.Starred):
        arguments.pop()
        rest = _declare(last.value, syntax, scope, tensor=True)
    operands = tuple(_operand(argument, syntax, scope) for argument in arguments)
    attributes = []
    for keyword in node.keywords:
        if keyword.arg is None:
            others = _declare(keyword.value, syntax, scope, tensor=False)
            continue
        value = _leaf(keyword.value, syntax, scope, tensor=False)
        if keyword.arg == "by":
            _check_reducer(value, keyword, syntax)
        attributes.append((keyword.arg, value))
    return Call(kind, operands, tuple(attributes), rest, others, optional=signature.optional)


def _check_reducer(value: Variable | Literal, node: ast.AST, syntax: Syntax) -> None:
    """A misspelt reducer would otherwise be a variable, and match every reducer."""
    word, known = str(value), (*REDUCERS, "mean")
    if word in known:
        return
    if meant := _MISSPELT_REDUCERS.get(word.lower()):
        raise syntax.error(node, f"there is no reducer '{word}'; did you mean '{meant}'?")
    hint = suggest(word, known)
    if isinstance(value, Literal) or (len(word) > 2 and "did you mean" in hint):
        raise syntax.error(node, f"there is no reducer '{word}'{hint}")


def _leaf(node: ast.expr, syntax: Syntax, scope: Scope, *, tensor: bool) -> Variable | Literal:
    if isinstance(node, ast.Name) and scope.constant(name_of(node) or "") is None:
        return Variable(_declare(node, syntax, scope, tensor=tensor))
    try:
        return Literal(_constant(node, scope))
    except (UnknownError, TypeError):
        raise syntax.error(
            node,
            f"a pattern cannot hold '{ast.unparse(node)}'; bind a variable, and test it in 'where'",
        ) from None


def _constant(node: ast.expr, scope: Scope) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(_constant(item, scope) for item in node.elts)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_constant(node.operand, scope)
    if isinstance(node, ast.Name) and (boxed := scope.constant(name_of(node) or "")):
        return boxed[0]
    raise UnknownError


def _declare(node: ast.expr, syntax: Syntax, scope: Scope, *, tensor: bool) -> str:
    if not isinstance(node, ast.Name) or scope.constant(node.id):
        raise syntax.error(node, f"'{ast.unparse(node)}' cannot be a variable")
    if node.id in ("root", "dialect") or f":={node.id}" in scope.others:
        raise syntax.error(node, f"'{node.id}' already names something; choose another variable")
    if node.id != "_":
        if node.id in (scope.others if tensor else scope.tensors):
            raise syntax.error(node, f"'{node.id}' is both a tensor and an attribute")
        (scope.tensors if tensor else scope.others).add(node.id)
    return node.id
