"""The data that programs are tried on, different on each device."""

import math

import ml_dtypes
import numpy as np

from ruleengine.errors import UnknownError
from ruleengine.ir.attributes import Array
from ruleengine.ir.types import Type
from ruleengine.testing.interpreter.executable import Executable
from ruleengine.testing.interpreter.machine import UnsupportedError, check_elements

TRIALS = 4
"""Trials go from plain numbers to extremes in so many steps, and then start again."""

_SPECIAL = (math.nan, math.inf, -math.inf, -0.0, 0.0)

Generator = np.random.Generator


def inputs_for(program: Executable, seed: int, trial: int, numerics: str) -> list[Array]:
    """For each argument, a row for each device. Unless `exact`, floats add up without rounding."""
    generator, arrays = np.random.default_rng([seed, trial]), []
    for kind in program.inputs:
        shape, numpy = _layout(program, kind)
        uniform, step = generator.random(shape), trial % TRIALS
        if kind.dtype.is_bool:
            array = uniform < (0.5, 0.15, 0.85, 0.5)[step]
        elif kind.dtype.is_integer:
            array = _integers(numpy, uniform, generator, step)
        else:
            array = _floats(numpy, uniform, generator, step, modest=numerics != "exact")
        arrays.append(np.broadcast_to(array, (program.grid.size, *kind.dims)))
    return arrays


def ordinary_inputs(program: Executable, seed: int, trial: int) -> list[Array]:
    """Small and, but in the third trial, positive: a real step turns wilder inputs into NaN."""
    generator, arrays = np.random.default_rng([seed, trial]), []
    for kind in program.inputs:
        shape, numpy = _layout(program, kind)
        if kind.dtype.kind in ("integer", "bool"):
            values: Array = generator.integers(0, 2 if kind.dtype.is_bool else 4, shape)
        else:
            width = max((1, *kind.dims[-1:]))
            values = generator.uniform(-(trial == 2), 1, shape) / width ** (0.5 if trial else 1)
        arrays.append(values.astype(numpy))
    return arrays


def check_size(program: Executable) -> None:
    """Refuse a program that makes a tensor too large to hold."""
    for op in (op for block in program.view.blocks for op in block.ops):
        for value in op.results:
            if value.type.static:
                check_elements(value.type, _rows(program))


def _rows(program: Executable) -> int:
    """A tensor that XLA shards is held once; any other, for each device."""
    return 1 if program.is_global else program.grid.size


def _layout(program: Executable, kind: Type) -> tuple[tuple[int, ...], np.dtype]:
    try:
        check_elements(kind, rows := _rows(program))
        return (rows, *kind.dims), kind.dtype.numpy()
    except UnknownError as error:
        raise UnsupportedError(f"cannot make an input of type {kind}: {error}") from None


def _integers(numpy: np.dtype, uniform: Array, generator: Generator, step: int) -> Array:
    limits = ml_dtypes.iinfo(numpy)
    if step < 2 or limits.bits < 8:
        values = np.floor(uniform * 9) - (4 if limits.min else 0) if step else np.floor(uniform * 4)
        small: Array = np.clip(values, limits.min, limits.max)
        return small.astype(numpy)
    extremes = np.array([limits.min, limits.max, limits.max - 1, 0, 1, limits.max // 2 + 1], numpy)
    anything = generator.integers(limits.min, limits.max, uniform.shape, numpy, endpoint=True)
    extreme = uniform < (0.7 if step == 2 else 0.2)
    return np.asarray(np.where(extreme, generator.choice(extremes, uniform.shape), anything))


def _floats(
    numpy: np.dtype, uniform: Array, generator: Generator, step: int, *, modest: bool
) -> Array:
    shape, small = uniform.shape, np.floor(uniform * 9) - 4
    values = small
    if step == 1 and modest:
        values = np.floor(uniform * 8192 - 4096) / 64
    elif step == 1:
        values = generator.normal(size=shape) * 10.0 ** generator.integers(-3, 4, shape)
    elif step >= 2:
        limits = ml_dtypes.finfo(numpy)
        edges = () if modest else (float(limits.max), float(limits.min), float(limits.tiny), 0.1)
        odd = generator.random(shape) < (0.6 if step == 2 else 0.15)
        values = np.where(odd, generator.choice([*_SPECIAL, *edges], shape), small)
    with np.errstate(all="ignore"):
        if numpy.kind == "c":
            values = values + 1j * generator.permuted(small)
        return np.asarray(values).astype(numpy)
