"""A light, read-only mirror of an MLIR module: its ops, values and blocks as Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from jaxlib.mlir import ir

from ruleengine.ir.attributes import attribute, plain_attribute
from ruleengine.ir.text import UNCHECKED, UNRESOLVED_CALL
from ruleengine.ir.types import Type, parse_type

Place = tuple[int, Any]
"""An op's identity and location: enough to find it in the text later, even once it is erased."""

CALLS = ("func.call", UNRESOLVED_CALL, "tf.PartitionedCall", "tf.StatefulPartitionedCall")


class Value:
    """An op's result or, when `op` is None, a block's argument."""

    __slots__ = ("_type", "block", "handle", "index", "op", "users")

    def __init__(self, handle: Any, op: Op | None, block: Block, index: int) -> None:
        self.handle = handle
        self.op = op
        self.block = block
        self.index = index
        self.users: list[Op] = []
        """One entry for each use, uses in nested regions included."""
        self._type: Type | None = None

    @property
    def type(self) -> Type:
        if self._type is None:
            handle, known = self.handle.type, self.block.view.types
            self._type = known.get(handle) or known.setdefault(handle, parse_type(str(handle)))
        return self._type


class Op:
    __slots__ = ("block", "blocks", "handle", "name", "operands", "position", "results")

    def __init__(self, handle: Any, name: str, block: Block, position: int) -> None:
        self.handle = handle
        self.name = name
        self.block = block
        self.position = position
        self.operands: tuple[Value, ...] = ()
        self.results: tuple[Value, ...] = ()
        self.blocks: Sequence[Block] = ()
        """The blocks of all its regions."""

    def attribute(self, name: str) -> Any:
        return attribute(self.handle, name)

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute as a Python value."""
        return plain_attribute(self.handle, name, default)

    @property
    def place(self) -> Place:
        return hash(self.handle), self.handle.location

    @property
    def inputs(self) -> Sequence[Value]:
        """Its operands, and the values that its regions take from outside."""
        if not self.blocks:
            return self.operands
        return [*self.operands, *(value for block in self.blocks for value in block.captures)]

    def ancestors(self) -> Iterator[Op]:
        parent = self.block.parent
        while parent is not None:
            yield parent
            parent = parent.block.parent

    def walk(self) -> Iterator[Op]:
        """This op and all those nested in it, in the order of the text."""
        stack = [self]
        while stack:
            op = stack.pop()
            yield op
            for block in reversed(op.blocks):
                stack += reversed(block.ops)


class Block:
    __slots__ = ("arguments", "captures", "handle", "module", "ops", "parent", "view")

    def __init__(self, handle: Any, parent: Op | None, view: View) -> None:
        self.handle = handle
        self.parent = parent
        self.view = view
        self.arguments: list[Value] = []
        self.ops: list[Op] = []
        self.captures: dict[Value, None] = {}
        self.module: Any = view.module.operation
        """The nearest enclosing module."""
        if parent is not None:
            self.module = parent.handle if parent.name == "builtin.module" else parent.block.module


class View:
    """The mirror of one module. An edit to the module outdates it."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.types: dict[Any, Type] = {}
        self.by_name: dict[str, list[Op]] = {}
        self.unordered: set[Block] = set()
        """Blocks in which a value is used above its definition, as graph regions allow."""
        self.root = Block(module.body, None, self)
        self.blocks = [self.root]
        self._symbols: dict[tuple[Any, str], Op] | None = None
        values: dict[Any, Value] = {}
        late: list[Op] = []
        for block in self.blocks:  # The list grows as regions are met.
            self._read(block, values, late)
        self.size = sum(len(block.ops) for block in self.blocks)
        for op in late:
            op.operands = tuple(values[handle] for handle in op.handle.operands)
            for value in op.operands:
                value.users.append(op)
                self._capture(op, value)

    def _read(self, block: Block, values: dict[Any, Value], late: list[Op]) -> None:
        """Mirror a block's ops. Those that use a value not yet defined go into `late`."""
        by_name, ops, mirrored = self.by_name, block.ops, values.__getitem__
        for index, handle in enumerate(block.handle.arguments):
            value = values[handle] = Value(handle, None, block, index)
            block.arguments.append(value)
        for position, opview in enumerate(block.handle.operations):
            handle = opview.operation
            alike = by_name.get(name := handle.name)
            if alike is None:
                name = name.replace(UNCHECKED, "stablehlo", name.startswith(f"{UNCHECKED}."))
                alike = by_name.setdefault(name, [])
            # One string serves all ops of a name: less memory, and hashed once.
            op = Op(handle, alike[0].name if alike else name, block, position)
            ops.append(op)
            alike.append(op)
            try:
                op.operands = tuple(map(mirrored, handle.operands))
            except KeyError:
                late.append(op)
            for value in op.operands:
                value.users.append(op)
                if value.block is not block:
                    self._capture(op, value)
            results = handle.results
            if len(results) == 1:
                result = results[0]
                value = values[result] = Value(result, op, block, 0)
                op.results = (value,)
            else:
                op.results = tuple([Value(r, op, block, i) for i, r in enumerate(results)])
                values.update([(value.handle, value) for value in op.results])
            if len(regions := handle.regions):
                op.blocks = [Block(inner, op, self) for region in regions for inner in region]
                self.blocks += op.blocks

    def _capture(self, op: Op, value: Value) -> None:
        while op.block is not value.block and op.block.parent is not None:
            op.block.captures[value] = None
            op = op.block.parent
        if op.block is value.block and value.op and value.op.position >= op.position:
            self.unordered.add(value.block)

    def named(self, *names: str) -> list[Op]:
        return [op for name in names for op in self.by_name.get(name, ())]

    def of_dialect(self, dialect: str) -> list[Op]:
        return self.named(*(name for name in self.by_name if name.startswith(f"{dialect}.")))

    def function(self, name: str) -> Op | None:
        """The function of this name, if its body is in the program."""
        functions = self.named("func.func")
        return next((f for f in functions if f.blocks and f.get("sym_name") == name), None)

    def symbol(self, module: Any, name: str) -> Op | None:
        """The op that defines a symbol in one of the program's modules."""
        if self._symbols is None:
            self._symbols = {
                (block.module, symbol.value): op
                for block in self.blocks
                if block.parent is None or block.parent.name == "builtin.module"
                for op in block.ops
                if isinstance(symbol := op.attribute("sym_name"), ir.StringAttr)
            }
        return self._symbols.get((module, name))

    def callee(self, op: Op) -> Op | None:
        """The function that a call enters, when its body is in the program."""
        target = op.attribute("callee" if op.name == "func.call" else "f")
        if not isinstance(target, ir.FlatSymbolRefAttr):
            return None
        function = self.symbol(op.block.module, target.value)
        return function if function and function.blocks else None

    @cached_property
    def calls_to(self) -> dict[Op | None, list[Op]]:
        """The calls of each function. Under None, those whose callee is not in the program."""
        calls: dict[Op | None, list[Op]] = {}
        for call in self.named(*CALLS):
            calls.setdefault(self.callee(call), []).append(call)
        return calls

    def running(self, ops: Iterable[Op]) -> set[Op]:
        """These ops, and all that hold or call one of them, at any depth."""
        found: set[Op] = set()
        pending = list(ops)
        while pending:
            if (op := pending.pop()) not in found:
                found.add(op)
                pending += self.calls_to.get(op, ())
                pending += [op.block.parent] if op.block.parent else ()
        return found
