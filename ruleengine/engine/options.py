"""What a user can set about one optimization."""

import re
from dataclasses import dataclass, field
from typing import Any

from ruleengine.engine.budget import Budget
from ruleengine.engine.target import Target, load_target
from ruleengine.errors import InputError, suggest
from ruleengine.groups.grid import Grid
from ruleengine.groups.slices import ReplicaToDeviceMap
from ruleengine.language.numerics import NUMERICS


@dataclass(frozen=True)
class Options:
    numerics: str | None = None
    target: Target = field(default_factory=lambda: load_target("cpu"))
    grid: Grid | None = None
    topology: ReplicaToDeviceMap | None = None
    budget: Budget = field(default_factory=Budget)
    forced: frozenset[str] = frozenset()
    """For testing: apply these rules whatever they cost, and others only where these need them."""

    def __post_init__(self) -> None:
        if not isinstance(self.budget, Budget):
            raise InputError(f"a budget is a ruleengine.Budget, not {self.budget!r}")
        if self.numerics is not None and self.numerics not in NUMERICS:
            raise InputError(
                f"there is no numerics class '{self.numerics}'"
                f"{suggest(str(self.numerics), NUMERICS)}"
            )


def _pair(value: Any, meaning: str) -> list[int]:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not re.fullmatch(r"\s*\d{1,18}\s*([xX,]\s*\d{1,18}\s*)?", text):
        raise InputError(f"'{text}' is not {meaning}")
    return [int(number) for number in re.findall(r"\d+", text)]


def grid_from(value: Any) -> Grid | None:
    """A grid from "2x4", from (2, 4), or from a number of replicas."""
    if value is None:
        return None
    return Grid(*_pair(value, "a grid: write replicas x partitions, as in 1x8"))


def topology_from(value: Any) -> ReplicaToDeviceMap | None:
    if value is None or isinstance(value, ReplicaToDeviceMap):
        return value
    meaning = "a topology: write slices x devices a slice, as in 2x8"
    if len(sizes := _pair(value, meaning)) != 2:
        raise InputError(f"'{value}' is not {meaning}")
    return ReplicaToDeviceMap.default(*sizes)
