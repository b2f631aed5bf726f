"""Whether two programs give the same on every device.

`exact` is judged bit for bit, except that any NaN equals any other. `reorder` is judged with floats
held in 64 bits, on numbers whose sums and products are then exact: order cannot matter, so no
tolerance is needed. Only where an op still rounds, as `tanh` does, is a slight difference let pass.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ruleengine.ir.attributes import Array
from ruleengine.ir.view import Op
from ruleengine.testing.inputs import TRIALS, inputs_for
from ruleengine.testing.interpreter.arithmetic import is_inexact
from ruleengine.testing.interpreter.executable import Executable
from ruleengine.testing.interpreter.machine import EndlessError, StuckError
from ruleengine.testing.mismatch import Mismatch, spelled

_ROUNDINGS = 256
"""Under XLA, reordered float sums may differ by this many epsilons of the largest."""
_LOOSEST = 0.05
_APPROXIMATE = 1e-2
_NOISE = 2.0**-8
"""As much as rounding to bf16 can change a number."""
_NOISY_RUNS = 8
_SIMPLIFICATIONS = 120


def _differing(
    a: Array,
    b: Array,
    *,
    signed_zeros: bool = False,
    tolerance: float = 0,
    scale: float | Array = 0,
) -> Array:
    """Which elements differ."""
    if not is_inexact(a):
        return np.asarray(a != b)
    wide = np.complex128 if a.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        a, b = a.astype(wide), b.astype(wide)
        same = (a == b) | (np.isnan(a) & np.isnan(b))
        if signed_zeros:
            same &= (np.signbit(a.real) == np.signbit(b.real)) | np.isnan(a)
        if tolerance:
            same |= np.isfinite(a) & (abs(a - b) <= tolerance * np.maximum(abs(a), scale))
    return np.asarray(~same)


class _Watch:
    """Notes whether the order of sums could have mattered in a run."""

    def __init__(self) -> None:
        self.rounded = False
        self.singular = False
        self.scale = 0.0

    def __call__(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> None:
        for result in results:
            if isinstance(result, np.ndarray) and result.dtype.kind in "fc" and result.size:
                finite = np.ascontiguousarray(result[np.isfinite(result)]).view(np.float64)
                self.rounded |= bool((finite.view(np.uint64) & 0x3FF).any())
                self.scale = max(self.scale, float(abs(finite).max(initial=0)))
        name = op.name.lower()
        if operands and isinstance(operands[0], np.ndarray) and operands[0].dtype.kind in "fc":
            # An infinite factor does not distribute: it turns terms of both signs into NaN.
            if name.endswith((".multiply", ".mul")):
                self.singular |= any(np.isinf(x).any() for x in operands)
            elif name.endswith((".divide", "div")):
                self.singular |= bool((operands[1] == 0).any() or np.isinf(operands[1]).any())


def compare(
    before: Executable, after: Executable, inputs: list[Array], numerics: str
) -> Mismatch | None:
    """Raises StuckError when `before` does not end on these inputs."""
    settings: dict[str, Any] = {
        "wide": numerics != "exact",
        "rounds_converts": numerics != "approximate",
    }
    expected = before.run(inputs, **settings)
    try:
        found = after.run(inputs, **settings)
    except StuckError as error:
        return Mismatch(inputs, f"the second program fails: {error}")
    if [x.shape for x in expected] != [x.shape for x in found]:
        return Mismatch(inputs, "the two programs have different effects")
    difference = partial(_first_difference, before, inputs, expected, found)
    strictly = partial(_differing, signed_zeros=numerics == "exact")
    mismatch = difference(map(strictly, expected, found))
    if mismatch is None or numerics == "exact":
        return mismatch
    watch = _Watch()
    for program in (before, after):
        program.run(inputs, watch=watch, **settings)
    if watch.singular:
        return None
    if numerics == "approximate":
        spreads = _spreads(before, inputs, expected, settings)
        return difference(
            _differing(a, b, tolerance=_APPROXIMATE, scale=1 + 2 * spread / _APPROXIMATE)
            for a, b, spread in zip(expected, found, spreads)
        )
    if watch.rounded:
        closely = partial(_differing, tolerance=1e-9, scale=watch.scale)
        return difference(map(closely, expected, found))
    return mismatch


def _spreads(
    program: Executable, inputs: list[Array], expected: list[Array], settings: dict[str, Any]
) -> list[Array]:
    """How far each element of each result moves when every op errs a little.

    Where terms cancel, or a later factor is large, that is far more than the same little.
    """
    generator = np.random.default_rng(0)

    def disturb(x: Any) -> Any:
        if not isinstance(x, np.ndarray) or not is_inexact(x):
            return x
        return x * (1 + _NOISE * generator.choice((-1, 1), x.shape))

    spreads = [np.zeros(a.shape) for a in expected]
    for _ in range(_NOISY_RUNS):
        with contextlib.suppress(StuckError), np.errstate(all="ignore"):
            noisy = program.run(inputs, disturb=disturb, **settings)
            for spread, a, b in zip(spreads, expected, noisy):
                if is_inexact(a) and a.shape == b.shape:
                    np.maximum(spread, np.nan_to_num(abs(a - b), posinf=0), out=spread)
    return spreads


def compare_rounded(
    program: Executable,
    inputs: list[Array],
    expected: list[Array],
    found: list[Array],
    numerics: str,
) -> Mismatch | None:
    """Judge results that were computed in the programs' own types, as XLA computes them."""

    def differing(a: Array, b: Array) -> Array:
        if numerics == "exact" or not is_inexact(a):
            return _differing(a, b, signed_zeros=True)
        roundings = _ROUNDINGS * float(ml_dtypes.finfo(a.dtype).eps)
        tolerance = _LOOSEST if numerics == "approximate" else min(roundings, _LOOSEST)
        finite = np.nan_to_num(a.astype(np.complex128), posinf=0, neginf=0)
        return _differing(a, b, tolerance=tolerance, scale=float(np.abs(finite).max(initial=0)))

    return _first_difference(program, inputs, expected, found, map(differing, expected, found))


def _first_difference(
    program: Executable,
    inputs: list[Array],
    expected: list[Array],
    found: list[Array],
    differences: Iterable[Array],
) -> Mismatch | None:
    """`differences` says, for each result, which elements differ."""
    for number, (a, b, wrong) in enumerate(zip(expected, found, differences)):
        if wrong.any():
            returned = number < len(program.outputs)
            what = f"result {number}" if returned else "a variable, buffer or side effect"
            device, *index = at = np.argwhere(wrong)[0].tolist()
            cause = f"{what} differs on device {device}"
            if a[device].size > 1:
                old, new = (spelled(np.asarray(x[*at])) for x in (a, b))
                cause += f", first at {index}: {old} became {new}"
            return Mismatch(inputs, cause, a, b)
    return None


def find_mismatch(
    before: Executable, after: Executable, numerics: str, seed: int = 0, trials: int = TRIALS
) -> Mismatch | None:
    """Raises StuckError when `before` ends on none of the inputs tried."""
    stuck = []
    for trial in range(trials):
        inputs = inputs_for(before, seed, trial, numerics)
        try:
            if mismatch := compare(before, after, inputs, numerics):
                return mismatch
        except StuckError as error:
            if isinstance(error, EndlessError) and not trial:
                raise  # Even on the plainest inputs, and each further try would take as long.
            stuck.append(error)
    if stuck and len(stuck) == trials:
        raise stuck[0]
    return None


def simplified(
    before: Executable, after: Executable, mismatch: Mismatch, numerics: str
) -> Mismatch:
    """The same fault on plainer data."""
    tries = _SIMPLIFICATIONS
    for index, shape in enumerate([x.shape for x in mismatch.inputs]):
        for where, number in _simplifications(shape, per_device=not before.is_global):
            inputs = list(mismatch.inputs)
            inputs[index] = plainer = inputs[index].copy()
            if not plainer[where].astype(bool).any() or (tries := tries - 1) < 0:
                continue
            plainer[where] = number
            with contextlib.suppress(StuckError):
                mismatch = compare(before, after, inputs, numerics) or mismatch
    return mismatch


def _simplifications(shape: tuple[int, ...], *, per_device: bool) -> Iterator[tuple[Any, int]]:
    yield ..., 0
    devices: list[Any] = list(range(shape[0])) if per_device else [slice(None)]
    for device in devices:
        yield device, 0
    for device in devices if math.prod(shape) <= 32 else ():
        for element in np.ndindex(shape[1:]):
            yield (device, *element), 0
            yield (device, *element), 1
