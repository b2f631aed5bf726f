"""Limits on saturation, and which of them ended it."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral, Real

from ruleengine.errors import InputError


@dataclass(frozen=True)
class Budget:
    """When saturation gives up. What it has found by then is still used."""

    nodes: int | None = None
    """Terms that rules may add. By default 10,000, and 20 more for each op of the program."""
    iterations: int = 30
    seconds: float | None = 60
    """A safety net. It is the only budget that can make two runs differ; None switches it off."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is None and name != "iterations":
                continue
            if (
                not isinstance(limit, Integral if name == "iterations" else Real)
                or not float(limit) >= 0
            ):
                raise InputError(f"the budget of {name} cannot be {limit!r}")


class Stop(StrEnum):
    SATURATED = "saturated"
    ITERATIONS = "iteration budget"
    NODES = "node budget"
    TIME = "time budget"
