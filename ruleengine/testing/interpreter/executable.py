"""A program made ready to run on simulated devices."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ruleengine.dialects.base import Setting
from ruleengine.dialects.dtensor import ALL_REDUCE
from ruleengine.dialects.manual import MANUAL
from ruleengine.errors import InputError, UnknownError
from ruleengine.groups.grid import Grid
from ruleengine.ir.attributes import Array
from ruleengine.ir.program import Source
from ruleengine.ir.types import Type, parse_type
from ruleengine.ir.view import View
from ruleengine.testing.interpreter import buffers, control, scalars  # noqa: F401 (they fill OPS)
from ruleengine.testing.interpreter.machine import OPS, Machine, MalformedError, UnsupportedError
from ruleengine.testing.interpreter.tensorflow import Variable

_RESOURCE = re.compile(r"!tf_type\.resource<(.*)>")


class Executable:
    """A module's entry function: `main`, or else its first public one."""

    def __init__(
        self, program: ir.Module | View, grid: Grid | None = None, source: Source | None = None
    ) -> None:
        self._source = source
        self.view = program if isinstance(program, View) else View(program)
        functions = (f for f in self.view.named("func.func") if f.blocks)
        public = (f for f in functions if f.get("sym_visibility", "public") == "public")
        function = self.view.function("main") or next(public, None)
        if function is None:
            raise InputError("the program has no function to run")
        self.function = function
        declared = Setting(grid).grid(self.function.block.module)
        self.declares_grid = declared is not None
        self.grid = declared or Grid(self._ids_named())

    def _ids_named(self) -> int:
        """The devices of a program that declares no grid: as many as its groups name."""
        tables = [table.type for op in self.view.named(ALL_REDUCE) for table in op.operands[1:]]
        found = (op.attribute("replica_groups") for op in self.view.of_dialect("stablehlo"))
        tables += [parse_type(str(t.type)) for t in found if isinstance(t, ir.DenseElementsAttr)]
        return max([table.size for table in tables if table.static], default=1) or 1

    @cached_property
    def inputs(self) -> list[Type]:
        """The type of each argument; for a variable, of what it holds."""
        types = [value.type for value in self.function.blocks[0].arguments]
        return [parse_type(held[1]) if (held := _RESOURCE.fullmatch(t.dtype)) else t for t in types]

    @property
    def outputs(self) -> list[Type]:
        return [value.type for value in self.function.blocks[0].ops[-1].operands]

    @cached_property
    def is_global(self) -> bool:
        """Whether its arguments are whole tensors that XLA shards, not each device's own."""
        sharded = "sharding" in str(self.function.attribute("arg_attrs"))
        return sharded or MANUAL in self.view.by_name

    @property
    def unsupported(self) -> list[str]:
        """The ops that the interpreter lacks."""
        blocks = (b for b in self.view.blocks if b.parent and b.parent.name != "builtin.module")
        return sorted({op.name for block in blocks for op in block.ops[:-1]} - set(OPS))

    def run(self, inputs: Sequence[Array], **settings: Any) -> list[Array]:
        """Each array has a row per device. Gives results, variables and buffers, then effects."""
        machine = Machine(self.grid, **settings)
        block = self.function.blocks[0]
        arguments: list[Any] = []
        for array, kind, value in zip(inputs, self.inputs, block.arguments, strict=True):
            stored = np.asarray(array).astype(machine.storage(kind.dtype))
            arguments.append(Variable(stored) if _RESOURCE.fullmatch(value.type.dtype) else stored)
        try:
            with np.errstate(all="ignore"):
                results = machine.run(block, arguments)
        except MalformedError as error:
            error.position = self._source.position(error.op.place) if self._source else None
            raise
        except (UnknownError, RecursionError, MemoryError) as error:
            raise UnsupportedError(f"the interpreter cannot run this: {error}") from None
        state = [
            a
            for a, kind in zip(arguments, self.inputs)
            if isinstance(a, Variable) or kind.container == "memref"
        ]
        finals = [a.value if isinstance(a, Variable) else a for a in (*results, *state)]
        return [*finals, *machine.effects]
