"""The random decisions behind a generated program. Zero is always the simplest one."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


class Choices:
    """`source` gives a number below its argument: Hypothesis, a seeded generator, or a replay."""

    def __init__(self, source: Callable[[int], int]) -> None:
        self._source = source
        self.made: list[int] = []

    @staticmethod
    def seeded(seed: int | str) -> "Choices":
        generator = random.Random(seed).random
        return Choices(lambda count: int(generator() * count))

    @staticmethod
    def replaying(made: Sequence[int]) -> "Choices":
        remaining = iter(made)
        return Choices(lambda count: next(remaining, 0) % count)

    def below(self, count: int) -> int:
        if count <= 1:
            return 0
        self.made.append(self._source(count))
        return self.made[-1]

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def chance(self, probability: float) -> bool:
        return self.below(20) >= 20 * (1 - probability)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]


def simpler(made: Sequence[int]) -> Iterator[list[int]]:
    """Variations of recorded choices that are likely to give a smaller program."""
    for width in (32, 8, 4, 2, 1):
        for start in range(len(made) - width, -1, -max(1, width // 2)):
            head, tail = list(made[:start]), made[start + width :]
            if any(made[start : start + width]):
                yield [*head, *[0] * width, *tail]
            if width > 1:
                yield [*head, *tail]
