"""The programs that examples write out under `program`, as lines of expressions."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.engine.terms import Term
from ruleengine.errors import RuleError
from ruleengine.ir.types import Type
from ruleengine.language.compiler import Compiler
from ruleengine.language.expressions import BUILD, Code
from ruleengine.language.patterns import Bindings
from ruleengine.language.syntax import name_of, parse
from ruleengine.language.tree import Node
from ruleengine.language.vocabulary import Scope
from ruleengine.testing.generation import control
from ruleengine.testing.generation.drafting import Draft
from ruleengine.testing.generation.framing import finish
from ruleengine.testing.generation.instances import varying

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}


def written(script: Node, draft: Draft, given: Mapping[str, Any]) -> str:
    """The script as MLIR. Each type that is given becomes an argument."""
    bindings: Bindings = _helpers(draft)
    bindings |= {n: draft.argument(v) if isinstance(v, Type) else v for n, v in given.items()}
    syntax = parse(script, terms=True, statements=True)
    outputs: list[Any] = []
    for statement in syntax.tree:
        targets = [name_of(target) for target in getattr(statement, "targets", [])]
        if not isinstance(statement, ast.Expr | ast.Assign) or None in targets:
            raise syntax.error(statement, "a line must be 'name = expression', or the outputs")
        # Checked against every dialect, so that an op this one lacks only skips it.
        scope = Scope(("stablehlo", "tf"), {}, {}, False, tensors=set(), others=set(bindings))
        line = replace(syntax, tree=statement.value, text=ast.unparse(statement))
        expression = _ProgramCompiler(line, scope, builds=True).expression()
        value = expression(bindings | {BUILD: draft.build})
        bindings = bindings | dict.fromkeys(map(str, targets), value)
        outputs += [] if targets else [value]
    terms = list(_flattened(outputs))
    if not terms or not all(isinstance(term, Term) for term in terms):
        raise RuleError("the program must end with the tensors that it gives", syntax.position)
    return finish(draft.sketch, terms)


class _ProgramCompiler(Compiler):
    """Expressions as in rewrites, plus lambdas, arithmetic on tensors, and groups left out."""

    def _binop(self, node: ast.BinOp) -> Code:
        apply = self._operator(node, node.op)
        left, right = self.compile(node.left), self.compile(node.right)

        def evaluate(bindings: Bindings) -> Any:
            a, b = left(bindings), right(bindings)
            on_tensors = isinstance(a, Term) or isinstance(b, Term)
            return bindings[BUILD](_ARITHMETIC[type(node.op)], a, b) if on_tensors else apply(a, b)

        return evaluate

    def _lambda(self, node: ast.Lambda) -> Code:
        names = [argument.arg for argument in node.args.args]
        outer, self.scope.others = self.scope.others, self.scope.others | set(names)
        body = self.compile(node.body)
        self.scope.others = outer
        return lambda bindings: (
            lambda *values: body(bindings | dict(zip(names, values, strict=True)))
        )

    def _call(self, node: ast.Call) -> Code:
        name = name_of(node.func) or ""
        if name in self.scope.others:
            arguments, keywords = self._items(node.args), self._keywords(node)
            return lambda bindings: bindings[name](*arguments(bindings), **keywords(bindings))
        if name in COLLECTIVES and all(keyword.arg != "over" for keyword in node.keywords):
            node.keywords.append(ast.keyword("over", ast.Constant(None)))
        return super()._call(node)


def _helpers(draft: Draft) -> dict[str, Callable[..., Any]]:
    sketch = draft.sketch

    def loop(trips: Any, starts: Any, body: Any, until: Any = None) -> tuple[Term, ...]:
        def trip(counter: Term, carry: control.Carry) -> Any:
            return body(counter, *map(carry, starts))

        return tuple(control.loop(sketch, trips, trip, until))

    return {
        "psum": lambda x, over=None: sketch.build("all_reduce", x, by="add", over=over),
        "groups": sketch.groups,
        "by_device": sketch.by_device,
        "varying": partial(varying, draft),
        "zeros": lambda shape, dtype="f32": sketch.build(
            "constant", value=0, shape=shape, dtype=dtype
        ),
        "row": partial(control.row, sketch),
        "with_row": partial(control.with_row, sketch),
        "loop": loop,
        "branch": partial(control.branch, sketch),
        "function": partial(control.function, sketch),
    }


def _flattened(items: Any) -> Iterator[Any]:
    pending = list(items)[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple | list):
            pending += reversed(item)
        else:
            yield item
