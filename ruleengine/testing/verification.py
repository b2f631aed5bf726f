"""Do two programs compute the same on every device? For any two, whoever optimized them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ruleengine.engine.options import Options, grid_from
from ruleengine.engine.validate import checked
from ruleengine.errors import InputError, Position
from ruleengine.ir.attributes import Array
from ruleengine.ir.program import ProgramLike, read
from ruleengine.language.loader import load_with_validation
from ruleengine.testing import xla
from ruleengine.testing.equivalence import compare_rounded, find_mismatch, simplified
from ruleengine.testing.inputs import check_size, ordinary_inputs
from ruleengine.testing.interpreter.executable import Executable
from ruleengine.testing.interpreter.machine import StuckError, UnsupportedError
from ruleengine.testing.mismatch import Mismatch

_TRIALS = 8
_AGREEMENT = {
    "exact": "bit for bit",
    "reorder": "up to the order of sums",
    "approximate": "approximately",
}

Verdict = tuple[Mismatch | None, str]
"""The difference, if there is one, and the numerics class by which the programs were judged."""


@dataclass(frozen=True)
class Verification:
    """True when no difference was found."""

    mismatch: Mismatch | None
    numerics: str
    """The strictest class under which the programs agreed, or the one under which they did not."""
    backend: str
    devices: int
    identical: bool
    """Whether the two are one program, printed alike."""

    def __bool__(self) -> bool:
        return self.mismatch is None

    def __str__(self) -> str:
        runner = "XLA" if self.backend == "xla" else "the interpreter"
        where = f"{self.devices} device(s), by {runner}"
        if self.mismatch:
            return f"different (numerics {self.numerics}; {where}): {self.mismatch}"
        return f"the same {_AGREEMENT[self.numerics]}, on all inputs tried ({where})"


def _executable(program: ProgramLike, name: str | None, options: Options) -> tuple[str, Executable]:
    """The one program that the input holds, and its name."""
    rules, sources = load_with_validation(()), read(program, name)
    views = [(checked(source, rules, options)[0].graph.view, source) for source in sources]
    found, name = [(view, source) for view, source in views if view.root.ops], sources[0].name
    if len(found) != 1:
        raise InputError(f"expected one program, and found {len(found)}", Position(name))
    ((view, source),) = found
    return name, Executable(view, options.grid, source)


def verify(
    before: ProgramLike,
    after: ProgramLike,
    numerics: str = "reorder",
    *,
    seed: int = 0,
    grid: Any = None,
    backend: str | None = None,
    names: tuple[str | None, str | None] = (None, None),
) -> Verification:
    """Run both programs on the same inputs, different on each device, and compare their results.

    `backend` is "interpreter" or "xla". By default the interpreter runs all that it can.
    """
    numerics = numerics or "reorder"
    options = Options(numerics, grid=grid_from(grid))
    if backend not in (None, "interpreter", "xla"):
        raise InputError(f"the backend must be 'interpreter' or 'xla', not '{backend}'")
    one, first = _executable(before, names[0], options)
    other, second = _executable(after, names[1], options)
    if not second.declares_grid:
        first.grid = second.grid = max(first.grid, second.grid, key=lambda g: g.size)
    identical = str(first.view.module) == str(second.view.module)
    result = partial(Verification, devices=first.grid.size, identical=identical)
    if mismatch := _different_signatures(first, second):
        return result(mismatch, numerics, "interpreter")
    try:
        for program in (first, second):
            check_size(program)
        if backend != "xla":
            try:
                return result(*_interpreted(first, second, numerics, seed), "interpreter")
            except UnsupportedError:
                if backend or not first.view.of_dialect("stablehlo"):
                    raise
        inputs = [ordinary_inputs(first, seed, trial) for trial in range(3)]
    except (StuckError, UnsupportedError) as error:
        raise InputError(f"cannot compare {one} with {other}: {error}") from None
    old, new = xla.run([(one, first, inputs), (other, second, inputs)])

    def find(judged: str) -> Mismatch | None:
        verdicts = (compare_rounded(first, *run, judged) for run in zip(inputs, old, new))
        return next(filter(None, verdicts), None)

    return result(*_strictest(find, numerics), "xla")


def _different_signatures(first: Executable, second: Executable) -> Mismatch | None:
    for what in ("inputs", "outputs", "grid"):
        if (a := getattr(first, what)) != (b := getattr(second, what)):
            shown = [str(x) if what == "grid" else ", ".join(map(str, x)) for x in (a, b)]
            return Mismatch([], f"their {what} differ: ({shown[0]}) and ({shown[1]})")
    return None


def _strictest(find: Callable[[str], Mismatch | None], numerics: str) -> Verdict:
    mismatch = find("exact")
    if mismatch is None or numerics == "exact":
        return mismatch, "exact"
    return find(numerics), numerics


def _interpreted(first: Executable, second: Executable, numerics: str, seed: int) -> Verdict:
    if lacking := sorted({*first.unsupported, *second.unsupported}):
        raise UnsupportedError(f"the interpreter has no op {', '.join(lacking)}")
    find = partial(find_mismatch, first, second, seed=seed, trials=_TRIALS)
    mismatch, judged = _strictest(find, numerics)
    if mismatch and sum(x.size for x in mismatch.inputs) <= 4096:
        mismatch = simplified(first, second, mismatch, judged)
    return mismatch, judged


def assert_equivalent(
    before: ProgramLike,
    after: ProgramLike,
    numerics: str = "exact",
    *,
    must_differ: bool = True,
    **options: Any,
) -> None:
    """Fail unless `after` computes what `before` does, and is not merely `before` again."""
    __tracebackhide__ = True
    verification = verify(before, after, numerics, **options)
    if must_differ and verification.identical:
        raise AssertionError(
            "the programs are identical, so nothing was rewritten; "
            "pass must_differ=False if that is fine"
        )
    if not verification:
        raise AssertionError(str(verification))


def run(program: ProgramLike, *inputs: Any, grid: Any = None) -> list[Array]:
    """Interpret a program. Each input and each result has a row for each device."""
    executable = _executable(program, None, Options(grid=grid_from(grid)))[1]
    wanted = [(executable.grid.size, *(kind.shape or ())) for kind in executable.inputs]
    if (given := [np.shape(array) for array in inputs]) != wanted:
        raise InputError(f"the inputs must have the shapes {wanted}, not {given}")
    return executable.run(inputs)
