"""Loops, branches, calls, effects and manual computations."""

import re
from typing import Any

import numpy as np

from ruleengine.dialects import manual
from ruleengine.ir.attributes import Array
from ruleengine.ir.view import CALLS, Op
from ruleengine.testing.interpreter.machine import Machine, UnsupportedError, implements

RECORD = "record"
"""The target of a side-effecting custom call that the interpreter knows: it notes its operands."""


@implements("stablehlo.while", "tf.WhileRegion")
def _while(machine: Machine, op: Op, *carried: Any) -> list[Any]:
    running, state = machine.active, list(carried)
    while True:
        with machine.only(running):
            running = running & machine.run(op.blocks[0], state)[0].reshape(-1)
        if not running.any():
            return state
        with machine.only(running):
            state = list(map(machine.merged, machine.run(op.blocks[1], state), state))


@implements("stablehlo.if", "stablehlo.case", "tf.IfRegion", "tf.CaseRegion")
def _branch(machine: Machine, op: Op, choice: Array) -> list[Any]:
    last = len(op.blocks) - 1
    taken = (
        ~choice if choice.dtype == bool else np.where((choice < 0) | (choice > last), last, choice)
    )
    results: list[Any] = []
    for index, block in enumerate(op.blocks):
        if (here := machine.active & (taken == index)).any():
            with machine.only(here):
                found = machine.run(block, [])
                results = list(map(machine.merged, found, results or found))
    return results


@implements(*CALLS)
def _call(machine: Machine, op: Op, *arguments: Any) -> list[Any]:
    function = op.block.view.callee(op)
    if function is None or len(function.blocks) != 1:
        raise UnsupportedError("the interpreter calls only functions of one block")
    outer, machine.values = machine.values, {}
    try:
        return machine.run(function.blocks[0], arguments)
    finally:
        machine.values = outer


@implements("tf_device.cluster", "tf_device.launch", "sdy.named_computation")
def _enter(machine: Machine, op: Op, *arguments: Any) -> list[Any]:
    return machine.run(op.blocks[0], arguments)


@implements(
    "stablehlo.optimization_barrier",
    "sdy.sharding_constraint",
    "sdy.reshard",
    "tf.Identity",
    "tf.IdentityN",
    "tf.StopGradient",
)
def _same(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    return list(operands)


@implements("stablehlo.tuple")
def _tuple(machine: Machine, op: Op, *operands: Any) -> tuple[Any, ...]:
    return operands


@implements("stablehlo.get_tuple_element")
def _element(machine: Machine, op: Op, items: tuple[Any, ...]) -> list[Any]:
    return [items[op.get("index")]]


@implements("stablehlo.custom_call")
def _custom_call(machine: Machine, op: Op, *operands: Array) -> list[Any]:
    if (target := op.get("call_target_name")) != RECORD:
        raise UnsupportedError(f"the interpreter has no custom call '{target}'")
    machine.effects += [machine.merged(x, np.zeros_like(x)) for x in operands]
    return list(operands[: len(op.results)])


def _tiles(machine: Machine, op: Op, name: str) -> list[tuple[list[Array], Array]]:
    """Per sharding: each device's tile number in each dimension, and its place on other axes."""
    if manual.is_partly_automatic(op) or any(outer.name == op.name for outer in op.ancestors()):
        raise UnsupportedError("the interpreter runs only manual computations over all axes")
    found = []
    for mesh, text in manual.shardings(op, name):
        sizes = dict(mesh.axes)
        places = np.argsort(mesh.device_ids) if mesh.device_ids else np.arange(machine.lanes)
        coordinates = dict(zip(sizes, np.unravel_index(places, list(sizes.values()) or [1])))
        dimensions = [
            re.findall(r'"([^"]*)"', axes)
            for axes in re.findall(r"\{[^}]*\}", text.partition("]")[0])
        ]
        unnamed = [axis for axis in sizes if not any(axis in axes for axes in dimensions)]
        numbers = []
        for axes in (*dimensions, unnamed):
            number = np.zeros(machine.lanes, int)
            for axis in axes:
                number = number * sizes[axis] + coordinates[axis]
            numbers.append(number)
        found.append((numbers[:-1], numbers[-1]))
    return found


def _tile(numbers: list[Array], shape: tuple[int, ...], device: int) -> tuple[slice, ...]:
    return tuple(slice(n[device] * size, (n[device] + 1) * size) for n, size in zip(numbers, shape))


@implements(manual.MANUAL)
def _manual_computation(machine: Machine, op: Op, *operands: Array) -> list[Array]:
    """Outside, each device holds whole tensors. Results are put together from its own copies."""
    block, devices = op.blocks[0], range(machine.lanes)
    tiles = [
        np.stack([x[d][*_tile(numbers, argument.type.dims, d)] for d in devices])
        for x, argument, (numbers, _) in zip(
            operands, block.arguments, _tiles(machine, op, "in_shardings")
        )
    ]
    results = []
    for x, result, (numbers, copy) in zip(
        machine.run(block, tiles), op.results, _tiles(machine, op, "out_shardings")
    ):
        whole = np.zeros((copy.max() + 1, *result.type.dims), x.dtype)
        for d in devices:
            whole[copy[d], *_tile(numbers, x.shape[1:], d)] = x[d]
        results.append(whole[copy])
    return results
