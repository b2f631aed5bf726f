"""Hypothesis strategies for testing any pass over distributed programs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from hypothesis import strategies

from ruleengine.engine.options import grid_from
from ruleengine.errors import InputError, suggest
from ruleengine.groups.table import padded
from ruleengine.ir.types import DTYPE_NAMES
from ruleengine.language.loader import DEFAULT_SET, RulesLike, load
from ruleengine.testing.generation.choices import Choices
from ruleengine.testing.generation.composer import mixture
from ruleengine.testing.generation.drafting import ALL_DTYPES

T = TypeVar("T")


@cache
def _below(count: int) -> strategies.SearchStrategy[int]:
    return strategies.integers(0, count - 1)


def drawn(make: Callable[[Choices], T]) -> strategies.SearchStrategy[T]:
    """Whatever a function makes from choices, with Hypothesis making and shrinking them."""

    @strategies.composite
    def strategy(draw: strategies.DrawFn) -> T:
        return make(Choices(lambda count: draw(_below(count))))

    return strategy()


def programs(
    dialect: str = "stablehlo",
    *,
    grid: str | tuple[int, int] | None = None,
    dtypes: Sequence[str] = ALL_DTYPES,
    rules: RulesLike = DEFAULT_SET,
) -> strategies.SearchStrategy[str]:
    """Valid programs with collectives, loops, branches, calls and effects, as MLIR text.

    The patterns of `rules` occur in them far more often than chance would have it.
    """
    for word, known in ((dialect, ("stablehlo", "tf")), *((name, DTYPE_NAMES) for name in dtypes)):
        if word not in known:
            raise InputError(f"cannot generate programs of '{word}'{suggest(word, known)}")
    variants = [variant for rule in load(rules) for variant in rule.variants if variant.rewrite]
    return drawn(
        lambda choices: mixture(choices, variants, [dialect], dtypes, grid_from(grid)).text
    )


@strategies.composite
def replica_groups(
    draw: strategies.DrawFn, devices: int = 8, *, ragged: bool = False
) -> list[list[int]]:
    """Groups that hold each id below `devices` once. Ragged ones are padded with -1."""
    ids = draw(strategies.permutations(range(devices)))
    size = draw(strategies.sampled_from([n for n in range(devices, 0, -1) if devices % n == 0]))
    cuts = list(range(size, devices, size))
    if ragged and devices > 1:
        cuts = sorted(draw(strategies.sets(strategies.integers(1, devices - 1))))
    rows = [list(ids[a:b]) for a, b in zip([0, *cuts], [*cuts, devices])]
    return list(padded(rows).tolist())
