"""Guards and rewrites, compiled from syntax trees to plain closures over the bindings."""

import ast
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

from ruleengine.errors import RuleError, UnknownError, suggest
from ruleengine.language import meter
from ruleengine.language import vocabulary as words
from ruleengine.language.expressions import BUILD, Code, Expression
from ruleengine.language.patterns import Bindings
from ruleengine.language.python import call_python
from ruleengine.language.syntax import Syntax, name_of
from ruleengine.language.vocabulary import MAX_ITEMS, Scope


def _multiply(left: Any, right: Any) -> Any:
    for items, times in ((left, right), (right, left)):
        if isinstance(items, tuple | str) and len(items) * times > MAX_ITEMS:
            raise ValueError(f"a list may hold at most {MAX_ITEMS} items")
    return left * right


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda left, right: divmod(left, right)[1],
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)


def compile_expression(syntax: Syntax, scope: Scope, *, builds: bool = False) -> Expression:
    return Compiler(syntax, scope, builds).expression()


class Compiler:
    """One method for each kind of syntax that is allowed. Any other kind is refused."""

    def __init__(self, syntax: Syntax, scope: Scope, builds: bool) -> None:
        self.syntax = syntax
        self.scope = scope
        self.builds = builds
        self.by_type = True
        self.reads_constants = False
        self.names: set[str] = set()
        self.local: list[str] = []
        self.named: set[str] = set()
        self.grows = meter.can_grow(syntax.tree)

    def expression(self) -> Expression:
        code, syntax = self.compile(self.syntax.tree), self.syntax
        code = meter.with_meter(code) if self.grows else code
        facts = self.by_type, self.reads_constants, frozenset(self.names)
        return Expression(syntax.text, syntax.position, code, *facts)

    def compile(self, node: ast.AST) -> Code:
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise self._refused(node)
        code: Code = method(node)
        return meter.metered(code) if self.grows else code

    def _refused(self, node: ast.AST) -> RuleError:
        return self.syntax.error(node, f"the rule language has no '{ast.unparse(node)[:60]}'")

    def _constant(self, node: ast.Constant) -> Code:
        value = node.value
        return lambda _: value

    def _name(self, node: ast.Name) -> Code:
        name, scope = name_of(node) or "", self.scope
        if any(name in names for names in (self.local, self.named, scope.tensors, scope.others)):
            self.by_type &= name not in scope.tensors
            self.names.add(name)
            return operator.itemgetter(name)
        if boxed := scope.constant(name):
            return lambda _: boxed[0]
        bound = sorted(scope.tensors | {n for n in scope.others if n.isidentifier()})
        hint = suggest(name, [*bound, *scope.constants, *words.CONSTANTS])
        raise self.syntax.error(
            node, f"'{name}' is not bound by the pattern{hint or '; it binds ' + ', '.join(bound)}"
        )

    def _attribute(self, node: ast.Attribute) -> Code:
        if node.attr not in words.PROPERTIES:
            raise self.syntax.error(
                node, f"unknown property '{node.attr}'{suggest(node.attr, words.PROPERTIES)}"
            )
        if node.attr in words.OP_PROPERTIES:
            self._need_ops(node, f".{node.attr}")
        by_type = self.by_type
        owner, name = self.compile(node.value), node.attr
        # Like ops stand in like blocks, but their operands may come from any.
        shared = (*words.TYPE_PROPERTIES, "value", *["in_loop"] * (name_of(node.value) == "root"))
        if isinstance(node.value, ast.Name) and name in shared:
            self.by_type = by_type
            self.reads_constants |= name == "value"
        return lambda bindings: getattr(owner(bindings), name)

    def _need_ops(self, node: ast.AST, what: str) -> None:
        if not self.scope.sees_ops:
            raise self.syntax.error(
                node,
                f"{what} belongs to one op, and a rewrite holds for all equal values; "
                "the cost model already weighs other users",
            )

    def _items(self, nodes: Iterable[ast.expr]) -> Callable[[Bindings], list[Any]]:
        parts = []
        for node in nodes:
            inner = node.value if isinstance(node, ast.Starred) else node
            parts.append((inner is not node, self.compile(inner)))
        if not any(starred for starred, _ in parts):
            return lambda bindings: [code(bindings) for _, code in parts]
        return lambda bindings: [
            item
            for starred, code in parts
            for item in (code(bindings) if starred else [code(bindings)])
        ]

    def _tuple(self, node: ast.Tuple | ast.List) -> Code:
        items = self._items(node.elts)
        return lambda bindings: tuple(items(bindings))

    _list = _tuple

    def _operator(self, node: ast.AST, symbol: ast.AST) -> Callable[..., Any]:
        if type(symbol) not in _OPERATORS:
            raise self._refused(node)
        return _OPERATORS[type(symbol)]

    def _is_tensor(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in self.scope.tensors.difference(self.local)

    def _binop(self, node: ast.BinOp) -> Code:
        if self._is_tensor(node.left) or self._is_tensor(node.right):
            raise self.syntax.error(node, "tensors combine through ops, as in add(a, b)")
        apply = self._operator(node, node.op)
        left, right = self.compile(node.left), self.compile(node.right)
        return lambda bindings: apply(left(bindings), right(bindings))

    def _unaryop(self, node: ast.UnaryOp) -> Code:
        apply, operand = self._operator(node, node.op), self.compile(node.operand)
        return lambda bindings: apply(operand(bindings))

    def _boolop(self, node: ast.BoolOp) -> Code:
        parts, stop_at = [self.compile(value) for value in node.values], isinstance(node.op, ast.Or)

        def evaluate(bindings: Bindings) -> Any:
            for part in parts:
                if bool(value := part(bindings)) is stop_at:
                    break
            return value

        return evaluate

    def _compare(self, node: ast.Compare) -> Code:
        if any(map(self._is_tensor, [node.left, *node.comparators])):
            raise self.syntax.error(
                node,
                "tensors cannot be compared: repeat a variable in the pattern to ask for equal "
                "ones, or test a property such as .value or .dtype",
            )
        first = self.compile(node.left)
        steps = [
            (self._operator(node, o), self.compile(c)) for o, c in zip(node.ops, node.comparators)
        ]

        def evaluate(bindings: Bindings) -> bool:
            left = first(bindings)
            for test, code in steps:
                right = code(bindings)
                if (left is None or right is None) and test in _ORDERINGS:
                    raise UnknownError("a value is not a constant")
                if not test(left, right):
                    return False
                left = right
            return True

        return evaluate

    def _namedexpr(self, node: ast.NamedExpr) -> Code:
        """`(name := ...)` names a part of a rewrite for the rest of it."""
        name, code = node.target.id, self.compile(node.value)
        taken = name in self.scope.tensors | self.scope.others or self.scope.constant(name)
        if taken or not self.builds:
            raise self.syntax.error(
                node, f"only a rewrite may name a part, and '{name}' must be new"
            )
        self.named.add(name)

        def evaluate(bindings: Bindings) -> Any:
            bindings[name] = code(bindings)
            return bindings[name]

        return evaluate

    def _ifexp(self, node: ast.IfExp) -> Code:
        test, yes, no = map(self.compile, (node.test, node.body, node.orelse))
        return lambda bindings: yes(bindings) if test(bindings) else no(bindings)

    def _subscript(self, node: ast.Subscript) -> Code:
        items, index = self.compile(node.value), self.compile(node.slice)
        return lambda bindings: items(bindings)[index(bindings)]

    def _slice(self, node: ast.Slice) -> Code:
        bounds = self._items(
            part or ast.Constant(None) for part in (node.lower, node.upper, node.step)
        )
        return lambda bindings: slice(*bounds(bindings))

    def _listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> Code:
        loop = node.generators[0]
        targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if len(node.generators) > 1 or len(names) != len(targets) or len(self.local) > 3:
            raise self._refused(node)
        source, unpack = self.compile(loop.iter), isinstance(loop.target, ast.Tuple)
        self.local += names
        item, tests = self.compile(node.elt), [self.compile(test) for test in loop.ifs]
        del self.local[-len(names) :]

        def evaluate(bindings: Bindings) -> tuple[Any, ...]:
            inner, found = dict(bindings), []
            for entry in source(bindings):
                inner.update(zip(names, entry if unpack else [entry], strict=True))
                if all(test(inner) for test in tests):
                    found.append(item(inner))
            return tuple(found)

        return evaluate

    _generatorexp = _listcomp

    def _keywords(self, node: ast.Call) -> Callable[[Bindings], dict[str, Any]]:
        named = [(k.arg, self.compile(k.value)) for k in node.keywords if k.arg]
        spread = [self.compile(k.value) for k in node.keywords if not k.arg]

        def evaluate(bindings: Bindings) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for code in spread:
                found.update(code(bindings))
            for name, code in named:
                found[name] = code(bindings)
            return found

        return evaluate

    def _call(self, node: ast.Call) -> Code:
        name = name_of(node.func) or ""
        function = self.scope.python.get(name) or words.FUNCTIONS.get(name)
        if function is None and name not in words.BUILDERS | words.ROOT_FUNCTIONS:
            return self._op(node)
        arguments, keywords = self._items(node.args), self._keywords(node)
        if name == "attribute":
            self._need_ops(node, "an attribute")
        if name in self.scope.python:
            return self._python(node, self.scope.python[name], arguments, keywords)
        if function is not None:
            return lambda bindings: function(*arguments(bindings), **keywords(bindings))
        if name in words.BUILDERS:
            self._need_builder(node, name)
        owner = BUILD if name in words.BUILDERS else "root"
        return lambda bindings: getattr(bindings[owner], name)(
            *arguments(bindings), **keywords(bindings)
        )

    def _need_builder(self, node: ast.AST, name: str) -> None:
        if not self.builds:
            raise self.syntax.error(node, f"{name} builds ops, which only a rewrite may do")
        self.scope.built.add(name)

    def _python(
        self, node: ast.Call, function: Callable[..., Any], arguments: Code, keywords: Code
    ) -> Code:
        signature = inspect.signature(function)
        builder = [BUILD] if next(iter(signature.parameters), "") == "build" else []
        if builder:
            self._need_builder(node, function.__name__)
        starred = any(isinstance(argument, ast.Starred) for argument in node.args)
        if all(keyword.arg for keyword in node.keywords) and not starred:
            try:
                signature.bind(*builder, *node.args, **{str(k.arg): k for k in node.keywords})
            except TypeError as error:
                raise self.syntax.error(node, f"{function.__name__}: {error}") from None
        return lambda bindings: call_python(
            function,
            *(bindings[name] for name in builder),
            *arguments(bindings),
            **keywords(bindings),
        )

    def _op(self, node: ast.Call) -> Code:
        kind, _ = self.scope.op(node, self.syntax, building=True)
        self._need_builder(node, kind)
        operands, keywords = self._items(node.args), self._keywords(node)
        if kind not in words.CARRIED:
            return lambda bindings: bindings[BUILD].op(kind, operands(bindings), keywords(bindings))

        def evaluate(bindings: Bindings) -> Any:
            attributes, builder = keywords(bindings), bindings[BUILD]
            inner = bindings | {BUILD: builder.inside(attributes["slot"])}
            return builder.op(kind, operands(inner), attributes)

        return evaluate
