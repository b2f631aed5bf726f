"""Programs of one collective, written exactly as described, however wrong that is."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ruleengine.dialects.collectives import COLLECTIVES, HAS_GLOBAL_IDS, table_name
from ruleengine.dialects.meshes import mesh_axes_text
from ruleengine.groups.grid import Grid
from ruleengine.ir.types import Type, dtype, tensor
from ruleengine.testing.generation.choices import Choices

_MESH = re.compile(r"mesh\((.*)\): *(.*)")


def _table(table: Any, element: str) -> str:
    """Rows, or mesh axes written as `mesh(x=2, y=2): y`."""
    if isinstance(table, str) and (mesh := _MESH.fullmatch(table)):
        return mesh_axes_text(re.findall(r"(\w+)=(\d+)", mesh[1]), re.findall(r"\w+", mesh[2]))
    rows = np.array(table, np.int64)
    shape = rows.shape if rows.shape != (0,) else (0, 0)
    return f"dense<{rows.tolist() if rows.size else ''}> : {tensor(shape, element)}"


def one_collective(dialect: str, kind: str, grid: Grid, facts: Mapping[str, Any]) -> str:
    """`facts` holds attributes by their names in patterns, and the types `operand` and `root`."""
    name, pairs = table_name(kind), kind == "collective_permute"
    table = facts.get(name, facts.get("over", [[0, 0]] if pairs else [list(range(grid.size))]))
    width = len(table[0]) if table and isinstance(table[0], list | tuple) and table[0] else 2
    x: Type = facts.get("operand") or tensor((2 * width,), "f32")
    size = {"all_gather": 2 * width * width, "reduce_scatter": 2}.get(kind)
    root: Type = facts.get("root") or (tensor((size,), x.dtype) if size else x)
    if dialect == "tf":
        return _dtensor(table, x, root)
    attributes = [f"{name} = {_table(table, facts.get('element_type', 'i64'))}"]
    attributes += [
        f"{n} = {facts.get(n, 0)} : i64" for n in COLLECTIVES[kind].required if "dim" in n
    ]
    if kind == "all_to_all":
        attributes.append(f"split_count = {facts.get('split_count', width)} : i64")
    usual = kind in HAS_GLOBAL_IDS and table not in ([], ())
    global_ids = facts.get("use_global_device_ids", usual)
    channel = facts.get("has_channel", True)
    region = ""
    if "by" in COLLECTIVES[kind].required:
        scalar = tensor((), facts.get("reducer_dtype", root.dtype))
        by = facts.get("by", "add")
        region = (
            f" ({{\n  ^bb0(%a: {scalar}, %b: {scalar}):\n"
            f"    %c = stablehlo.{by} %a, %b : {scalar}\n"
            f"    stablehlo.return %c : {scalar}\n  }})"
        )
    if dialect == "lmhlo":
        attributes += ["channel_id = {handle = 1 : i64, type = 0 : i64}"] * channel
        attributes.append(f"use_global_device_ids = {str(bool(global_ids)).lower()}")
        types = [x] * facts.get("operand_count", 1) + [root] * facts.get("result_count", 1)
        listed = [str(kind).replace("tensor", "memref") for kind in types]
        results = "()"
    else:
        attributes += ["channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"] * channel
        attributes += ["use_global_device_ids"] * bool(global_ids)
        listed, results = [str(x)], str(root)
    names = [f"%x{index}" for index in range(len(listed))]
    return (
        f"module attributes {{mhlo.num_replicas = {grid.replicas} : i32, "
        f"mhlo.num_partitions = {grid.partitions} : i32}} {{\n"
        f"func.func @main({', '.join(map('{}: {}'.format, names, listed))}) {{\n"
        f'  {"%y = " * (results != "()")}"{dialect}.{kind}"({", ".join(names)}){region} '
        f"{{{', '.join(attributes)}}} : ({', '.join(listed)}) -> {results}\n  return\n}}\n}}\n"
    )


def _dtensor(table: Any, x: Type, root: Type) -> str:
    computed = isinstance(table, str)
    value = _table([[0, 1]] if computed else table, "i32")
    kind = value.rpartition(" : ")[2]
    return (
        f"func.func @main(%x: {x}, %computed: {kind}) {{\n"
        f'  %constant = "tf.Const"() {{value = {value}}} : () -> {kind}\n'
        f'  %y = "tf.DTensorAllReduce"(%x, {"%computed" if computed else "%constant"}) '
        f'{{device_type = "CPU", reduce_op = "Add"}} : ({x}, {kind}) -> {root}\n  return\n}}\n'
    )


def random_facts(dialect: str, kind: str, grid: Grid, choices: Choices) -> dict[str, Any]:
    """The facts of a sound collective, with a mistake or two."""
    count = grid.size if kind in HAS_GLOBAL_IDS else grid.partitions
    width = choices.pick([n for n in range(count, 0, -1) if count % n == 0])
    table: Any = np.reshape(choices.shuffled(range(count)), (-1, width)).tolist()
    if kind == "collective_permute":
        table = [list(pair) for pair in enumerate(choices.shuffled(range(count)))]
    facts: dict[str, Any] = {}
    mistakes: dict[str, Any] = {
        "has_channel": False,
        "use_global_device_ids": kind in HAS_GLOBAL_IDS,
        "split_count": 1 + choices.below(4),
        "root": tensor((1 + choices.below(12),), choices.pick(("f32", "bf16"))),
        "reducer_dtype": dtype(choices.pick(("bf16", "i32", "f64"))),
        "operand_count": 2,
    }
    for _ in range(choices.pick((1, 2, 0))):
        if choices.chance(0.4):
            facts.update([choices.pick(list(mistakes.items()))])
        elif isinstance(table, list) and np.ndim(table) == 2 and np.size(table):
            wrong = [[*row] for row in table]
            choices.pick(wrong)[choices.below(len(wrong[0]))] = choices.below(count + 4) - 2
            odd: list[object] = [table[1:], table[0], [], [[]], [[-1, -1]]]
            odd.append([[*row, -1] for row in table])
            named = {"tf": ["argument"], "stablehlo": ["mesh(x=2, y=2): x, x", "mesh(x=2): x"]}
            if kind != "collective_permute":
                odd += named.get(dialect, []) * 2
            table = choices.pick([wrong] * 5 + odd)
    return facts | {"over": table}
