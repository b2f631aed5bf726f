"""A table of ids as a program wrote it, well formed or not, and what can be said about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ruleengine.errors import UnknownError
from ruleengine.groups.grid import Grid, Ids, Mode


@dataclass(frozen=True)
class IdSet:
    """Ids as inclusive runs, so that a gap of a billion ids costs no more than a gap of one."""

    runs: tuple[tuple[int, int], ...]

    @staticmethod
    def of(ids: Ids) -> "IdSet":
        ids = np.unique(ids)
        breaks = np.flatnonzero(ids[1:] - 1 != ids[:-1])
        firsts, lasts = np.append(ids[:1], ids[breaks + 1]), np.append(ids[breaks], ids[-1:])
        return IdSet(tuple(zip(firsts.tolist(), lasts.tolist())))

    def missing_below(self, end: int) -> "IdSet":
        """The ids from 0 up to `end` that are not in this set."""
        starts = [0, *(last + 1 for _, last in self.runs)]
        stops = [*(min(first, end) for first, _ in self.runs), end]
        return IdSet(tuple((a, b - 1) for a, b in zip(starts, stops) if a < b))

    @property
    def are(self) -> str:
        """The start of a sentence: "id 2 is", or "ids 2 to 3 are"."""
        single = len(self.runs) == 1 and self.runs[0][0] == self.runs[0][1]
        return f"id {self} is" if single else f"ids {self} are"

    def __bool__(self) -> bool:
        return bool(self.runs)

    def __str__(self) -> str:
        shown = [str(a) if a == b else f"{a} to {b}" for a, b in self.runs[:6]]
        return ", ".join(shown + ["..."] * (len(self.runs) > 6))


@dataclass(frozen=True, eq=False)
class Table:
    """Replica groups or source-target pairs. Validation rules read these properties."""

    entries: Ids | None
    """None when `problem` says why there are none."""
    mode: Mode
    grid: Grid | None
    element_type: str = "i64"
    problem: str = ""
    constant: bool = True

    @property
    def _known(self) -> Ids:
        if self.entries is None:
            raise UnknownError(self.problem)
        return self.entries

    @cached_property
    def _ids(self) -> Ids:
        if self.rank != 2:
            raise UnknownError("the table is not a matrix")
        return np.sort(self._known[self._known >= 0])

    @property
    def rank(self) -> int:
        return self._known.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return self._known.shape

    @property
    def empty(self) -> bool:
        return self._known.size == 0

    @property
    def noun(self) -> str:
        return self.mode.noun

    @property
    def id_count(self) -> int:
        """How many ids the device grid has in this table's mode."""
        if self.grid is None:
            raise UnknownError("the device grid is not known")
        return self.grid.id_count(self.mode)

    @cached_property
    def padded(self) -> bool:
        return bool((self._known == -1).any())

    @cached_property
    def only_padding(self) -> bool:
        return not self.empty and bool((self._known == -1).all())

    @cached_property
    def negative(self) -> IdSet:
        """Entries below -1."""
        return IdSet.of(self._known[self._known < -1])

    @cached_property
    def repeated(self) -> IdSet:
        return _repeats(self._ids)

    @cached_property
    def repeated_sources(self) -> IdSet:
        return self._repeated_in_column(0)

    @cached_property
    def repeated_targets(self) -> IdSet:
        return self._repeated_in_column(1)

    def _repeated_in_column(self, column: int) -> IdSet:
        if self.shape[1:] != (2,):
            raise UnknownError("the table does not hold pairs")
        return _repeats(np.sort(self._known[:, column]))

    @cached_property
    def missing(self) -> IdSet:
        """Ids in no row: out of the grid's, or without a grid, out of those below the largest."""
        if not len(self._ids):
            return IdSet(())
        return IdSet.of(self._ids).missing_below(self.id_count if self.grid else int(self._ids[-1]))

    @cached_property
    def out_of_range(self) -> IdSet:
        return IdSet.of(self._ids[self._ids >= self.id_count])

    @property
    def usable(self) -> bool:
        """Whether this is a matrix of ids that exist."""
        if self.entries is None or self.rank != 2 or self.negative or self.only_padding:
            return False
        return not (self.grid and self.out_of_range)

    def __str__(self) -> str:
        return self.problem or format_rows(self._known)


def _repeats(ordered: Ids) -> IdSet:
    return IdSet.of(ordered[1:][ordered[1:] == ordered[:-1]])


def padded(rows: Sequence[Sequence[int]]) -> Ids:
    """Rows of any lengths as a matrix, with -1 after the short ones."""
    width = max(map(len, rows), default=0)
    table = np.array([[*row, *[-1] * (width - len(row))] for row in rows], np.int64)
    return table.reshape(len(rows), width)


def format_rows(rows: Ids) -> str:
    """A table on one line, its middle left out when it is large."""
    text = np.array2string(rows, separator=", ", threshold=64, formatter={"int": str})
    return " ".join(text.split())
