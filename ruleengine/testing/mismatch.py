"""A difference between two programs, as people read it."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ruleengine.ir.attributes import Array
from ruleengine.testing.interpreter.arithmetic import is_inexact

_MOST_ROWS = 16


@dataclass
class Mismatch:
    inputs: list[Array]
    cause: str
    before: Array | None = None
    after: Array | None = None

    def __str__(self) -> str:
        lines = [self.cause]
        for number, array in enumerate(self.inputs):
            lines += _rows(f"%arg{number}", array)
        for label, result in (("before", self.before), ("after", self.after)):
            lines += _rows(label, result) if result is not None else []
        return "\n".join(lines)


def spelled(array: Array) -> str:
    shown = array.astype(np.float64) if is_inexact(array) and array.dtype.kind != "c" else array
    formats: Any = {"float_kind": lambda x: repr(float(x)), "int": str}
    return " ".join(np.array2string(shown, separator=", ", threshold=32, formatter=formats).split())


def _rows(label: str, array: Array) -> list[str]:
    """A line for each run of devices that hold the same."""
    lines: list[str] = []
    for _, run in groupby(range(len(array)), lambda device: array[device].tobytes()):
        if len(lines) == _MOST_ROWS:
            return [*lines, f"  {'':<8}..."]
        first, *others = run
        who = f"devices {first}-{others[-1]}" if others else f"device {first}"
        who = "every device" if len(others) + 1 == len(array) else who
        lines.append(f"  {'' if first else label:<8}{who}: {spelled(np.asarray(array[first]))}")
    return lines
