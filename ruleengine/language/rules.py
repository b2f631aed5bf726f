"""Checked rules, and how one is made from its YAML."""

import ast
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.errors import Position, RuleError, suggest
from ruleengine.language.compiler import compile_expression
from ruleengine.language.expressions import Expression
from ruleengine.language.patterns import Call, compile_pattern
from ruleengine.language.python import call_python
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
    name, kind, dialects = node.text_at("name"), _kind(node), node.texts_at("dialect", dialects)
    options = [_choices(key, listed, parameters) for key, listed in node.fields_at("for").items()]
    if not dialects or not 0 < math.prod(map(len, options)) <= MAX_VARIANTS:
        raise RuleError(
            f"a rule needs a dialect, and 1 to {MAX_VARIANTS} 'for' choices", node.position
        )
    variants = []
    for chosen in itertools.product(*options):
        choice = {name: word for part in chosen for name, word in part.items()}
        scope = Scope(dialects, {**parameters, **choice}, python, kind in (Kind.REQUIRE, Kind.SET))
        variants.append(_variant(node, kind, choice, scope))
    doc, examples = " ".join(node.text_at("doc").split()), tuple(node.items_at("examples"))
    return Rule(name, doc, kind, variants[0].numerics, node.position, tuple(variants), examples)


def _choices(key: str, node: Node, parameters: Mapping[str, Any]) -> list[dict[str, str]]:
    """`op, scalar: [add addf, ...]` chooses both names at once. A parameter may give the list."""
    listed = parameters.get(node.value) if isinstance(node.value, str) else None
    entries = listed if isinstance(listed, tuple) else [item.text for item in node.items]
    names = key.replace(",", " ").split()
    for entry in map(str, entries):
        if len(entry.split()) != len(names):
            raise RuleError(
                f"'{entry}' must have one word for each of: {', '.join(names)}", node.position
            )
    return [dict(zip(names, str(entry).split())) for entry in entries]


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
    for key in node.fields_at("limit"):
        if key != "memory" and kind is not Kind.COLLECT:
            position = node.fields["limit"].keys[key]
            raise RuleError(f"only a 'collect' rule has a limit on {key}", position)
    return kind


def _variant(node: Node, kind: Kind, choice: dict[str, str], scope: Scope) -> Variant:
    def expression(source: Node) -> Expression:
        return compile_expression(parse(source), scope)

    def expressions(key: str) -> tuple[Expression, ...]:
        return tuple(map(expression, node.items_at(key)))

    fields, binds = node.fields, node.texts_at("binds")
    matcher = None
    patterns: tuple[Call, ...] = ()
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
    return Variant(
        name=node.text_at("name"),
        kind=kind,
        numerics=node.text_at("numerics", "exact"),
        choice=choice,
        patterns=patterns,
        matcher=matcher,
        binds=binds,
        guards=guards,
        rewrite=rewrite,
        builds=frozenset(scope.built),
        swaps=swaps,
        same=expressions("same"),
        limits={key: expression(value) for key, value in node.fields_at("limit").items()},
        requirements=expressions("require"),
        message=_message(fields["message"], scope) if "message" in fields else (),
        severity=node.text_at("severity", "error"),
        annotations={key: plain_value(value) for key, value in node.fields_at("set").items()},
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
    values = compile_expression(replace(syntax, tree=ast.Tuple(call.args)), constants)({})
    return lambda graph: call_python(function, graph, *values)


def _message(node: Node, scope: Scope) -> tuple[str | Expression, ...]:
    pieces = re.split(r"\{([^{}]+)\}", " ".join(node.text.split()))
    return tuple(
        compile_expression(parse(Node(node.position, piece)), scope) if index % 2 else piece
        for index, piece in enumerate(pieces)
    )
