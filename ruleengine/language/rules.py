"""Checked rules, and how one is made from its YAML."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.errors import Position, RuleError, suggest
from ruleengine.language.expressions import Compiler, Expression, call_python, compile_expression
from ruleengine.language.patterns import Call, compile_pattern
from ruleengine.language.syntax import name_of, parse, plain_value
from ruleengine.language.tree import Node
from ruleengine.language.vocabulary import Scope

MAX_VARIANTS = 256


class Kind(StrEnum):
    REWRITE = "rewrite"
    MATCHER = "matcher"
    COLLECT = "collect"
    REQUIRE = "require"
    SET = "set"


# For each kind of rule: the keys that it needs, then those that it may have besides.
_COMMON = ("name", "doc", "dialect", "for", "where", "examples")
_KEYS = {
    Kind.COLLECT: (("collect", "rewrite"), ("same", "limit", "numerics")),
    Kind.MATCHER: (("matcher", "rewrite"), ("binds", "limit", "numerics")),
    Kind.REQUIRE: (("require", "match", "message"), ("severity",)),
    Kind.SET: (("set", "match"), ()),
    Kind.REWRITE: (("match", "rewrite"), ("limit", "numerics")),
}


@dataclass(frozen=True, eq=False)
class Variant:
    """A rule under one choice of its `for` names."""

    name: str
    kind: Kind
    numerics: str
    dialects: tuple[str, ...]
    choice: Mapping[str, str]
    patterns: tuple[Call, ...] = ()
    """The pattern, then its commuted twins."""
    matcher: Callable[[Any], Any] | None = None
    binds: tuple[str, ...] = ()
    guards: tuple[Expression, ...] = ()
    rewrite: Expression | None = None
    builds: frozenset[str] = frozenset()
    swaps: bool = False
    """Whether it only makes a collective and the op that uses it change places."""
    same: tuple[Expression, ...] = ()
    limits: Mapping[str, Expression] = field(default_factory=dict)
    requirements: tuple[Expression, ...] = ()
    message: tuple[str | Expression, ...] = ()
    severity: str = "error"
    annotations: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    doc: str
    kind: Kind
    numerics: str
    position: Position
    variants: tuple[Variant, ...]
    examples: tuple[Node, ...]

    @property
    def dialects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(d for variant in self.variants for d in variant.dialects))


def compile_rule(
    node: Node,
    dialects: tuple[str, ...],
    parameters: Mapping[str, Any],
    python: Mapping[str, Callable[..., Any]],
) -> Rule:
    fields = node.fields
    name, kind = fields["name"].text, _kind(node)
    if "dialect" in fields:
        dialects = tuple(item.text for item in fields["dialect"].items)
    options = [
        _choices(*entry, parameters)
        for entry in (fields["for"].fields if "for" in fields else {}).items()
    ]
    if not dialects or not 0 < math.prod(map(len, options)) <= MAX_VARIANTS:
        raise RuleError(
            f"a rule needs a dialect, and 1 to {MAX_VARIANTS} 'for' choices", node.position
        )
    variants = []
    for chosen in itertools.product(*options):
        choice = {name: word for part in chosen for name, word in part.items()}
        scope = Scope(dialects, {**parameters, **choice}, python, kind in (Kind.REQUIRE, Kind.SET))
        variants.append(_variant(fields, kind, choice, scope))
    doc = " ".join(fields["doc"].text.split()) if "doc" in fields else ""
    examples = tuple(fields["examples"].items) if "examples" in fields else ()
    return Rule(name, doc, kind, variants[0].numerics, node.position, tuple(variants), examples)


def _choices(key: str, node: Node, parameters: Mapping[str, Any]) -> list[dict[str, str]]:
    """`op, scalar: [add addf, ...]` chooses both names at once. A parameter may give the list."""
    listed = parameters.get(node.value) if isinstance(node.value, str) else None
    entries = (
        [str(entry) for entry in listed]
        if isinstance(listed, tuple)
        else [item.text for item in node.items]
    )
    names = key.replace(",", " ").split()
    for entry in entries:
        if len(entry.split()) != len(names):
            raise RuleError(
                f"'{entry}' must have one word for each of: {', '.join(names)}", node.position
            )
    return [dict(zip(names, entry.split())) for entry in entries]


def _kind(node: Node) -> Kind:
    kind = next((kind for kind, (needed, _) in _KEYS.items() if needed[0] in node.fields), None)
    if kind is None:
        raise RuleError("a rule needs 'match', 'collect' or 'matcher'", node.position)
    needed, allowed = _KEYS[kind]
    for key in needed:
        if key not in node.fields:
            others = ", 'require' or 'set'" * (kind is Kind.REWRITE)
            raise RuleError(f"a rule with '{needed[0]}' needs '{key}'{others}", node.position)
    for key in node.fields:
        if key not in (*needed, *allowed, *_COMMON):
            raise RuleError(f"'{key}' does not go with '{needed[0]}'", node.keys[key])
    if kind is not Kind.COLLECT and "limit" in node.fields:
        for key, position in node.fields["limit"].keys.items():
            if key != "memory":
                raise RuleError(f"only a 'collect' rule has a limit on {key}", position)
    return kind


def _variant(fields: dict[str, Node], kind: Kind, choice: dict[str, str], scope: Scope) -> Variant:
    def expressions(key: str) -> tuple[Expression, ...]:
        items = fields[key].items if key in fields else []
        return tuple(compile_expression(parse(item), scope) for item in items)

    patterns: tuple[Call, ...] = ()
    matcher, binds = (
        None,
        tuple(item.text for item in fields["binds"].items) if "binds" in fields else (),
    )
    if kind is Kind.MATCHER:
        matcher = _matcher(fields["matcher"], scope)
        scope.others.update(binds)
    else:
        source = fields["collect" if kind is Kind.COLLECT else "match"]
        patterns = tuple(compile_pattern(parse(source, terms=True), scope).twins())
    guards, rewrite, swaps = expressions("where"), None, False
    if "rewrite" in fields:
        syntax = parse(fields["rewrite"], terms=True)
        rewrite = compile_expression(syntax, scope, builds=True)
        swaps = kind is Kind.REWRITE and _swaps(patterns[0], syntax.tree, scope)
        if kind is not Kind.COLLECT and scope.built & {"pack", "unpack"}:
            raise RuleError("only a 'collect' rule may pack and unpack", rewrite.position)
    limits = fields["limit"].fields if "limit" in fields else {}
    annotations = fields["set"].fields if "set" in fields else {}
    return Variant(
        name=fields["name"].text,
        kind=kind,
        numerics=fields["numerics"].text if "numerics" in fields else "exact",
        choice=choice,
        patterns=patterns,
        matcher=matcher,
        binds=binds,
        guards=guards,
        rewrite=rewrite,
        builds=frozenset(scope.built),
        swaps=swaps,
        same=expressions("same"),
        limits={key: compile_expression(parse(value), scope) for key, value in limits.items()},
        requirements=expressions("require"),
        message=_message(fields["message"], scope) if "message" in fields else (),
        severity=fields["severity"].text if "severity" in fields else "error",
        annotations={
            key: plain_value(value) if value.text else "" for key, value in annotations.items()
        },
        dialects=scope.dialects,
    )


def _swaps(pattern: Call, rewrite: ast.expr, scope: Scope) -> bool:
    """Whether `op(collective(x, ...))` becomes `collective(op(...), ...)`, attributes unchanged."""
    if len(pattern.calls) != 2 or not isinstance(rewrite, ast.Call) or not rewrite.args:
        return False
    user, collective = pattern.calls
    built = [getattr(call, "func", call) for call in (rewrite, rewrite.args[0])]
    return (
        [scope.kind(name_of(name) or "") for name in built] == [collective.kind, user.kind]
        and collective.kind in COLLECTIVES
        and user.kind not in COLLECTIVES
        and set(map(ast.unparse, rewrite.keywords)) == set(collective.keywords)
    )


def _matcher(node: Node, scope: Scope) -> Callable[[Any], Any]:
    syntax = parse(node)
    call = syntax.tree if isinstance(syntax.tree, ast.Call) else ast.Call(syntax.tree, [], [])
    name = name_of(call.func) or ""
    if name not in scope.python:
        hint = suggest(name, scope.python) if scope.python else "; name its file with 'python:'"
        raise syntax.error(syntax.tree, f"there is no Python function '{name}'{hint}")
    function = scope.python[name]
    constants = Scope(scope.dialects, scope.constants, {}, False, tensors=set(), others=set())
    arguments = Compiler(syntax, constants, builds=False).compile(ast.Tuple(call.args))
    values = Expression(syntax.text, syntax.position, arguments, True, frozenset())({})
    return lambda graph: call_python(function, graph, *values)


def _message(node: Node, scope: Scope) -> tuple[str | Expression, ...]:
    pieces = re.split(r"\{([^{}]+)\}", " ".join(node.text.split()))
    return tuple(
        compile_expression(parse(Node(node.position, piece)), scope) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )
