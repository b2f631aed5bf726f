"""The one file that talks to egglog. Terms go in as rows of integers, and matches come back so.

egglog holds the equalities, closes them under congruence, and joins patterns against them.
Attributes and types are interned into each row's `key`, and tested in Python.
"""

import itertools
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from egglog import bindings

from ruleengine.errors import RuleEngineError
from ruleengine.language.patterns import Skeleton

MERGED = -1
"""The watcher that reports a term, and the earliest one that it was found to equal."""

_NOTHING = -1
_EQUAL = -1
_REUSED_BELOW = 150


@lru_cache(maxsize=1 << 12)
def _parsed(command: str) -> Any:
    # One command at a time, because egglog 13 takes quadratic time to parse a long text.
    return bindings.EGraph().parse_program(command)[0]


def _schema(width: int, span: int) -> list[str]:
    """`Row` is the input: a term's id, kind, key and operands' ids, or an equality of two terms.

    `At` gives the first term of each form in a class, and `First` the first of the class.
    """
    children = " ".join(f"c{i}" for i in range(width))
    classes = " ".join(f"(Id c{i})" for i in range(width))
    found = " ".join(f"f{i}" for i in range(span + 1))
    return [
        "(sort V)",
        "(constructor Id (i64) V)",
        f"(constructor Op (i64 i64 {'V ' * width}) V)",
        f"(function At (V i64 i64 {'V ' * width}) i64 :merge (min old new))",
        "(function First (V) i64 :merge (min old new))",
        f"(relation Row (i64 i64 i64 {'i64 ' * width}))",
        f"(function Found (i64 {'i64 ' * span}) i64 :merge old)",
        "(ruleset load)",
        "(ruleset find)",
        "(ruleset forget)",
        f"(rule ((Row n kind key {children}) (>= kind 0))"
        f" ((union (Id n) (Op kind key {classes})) (set (At (Id n) kind key {classes}) n)"
        " (set (First (Id n)) n)) :ruleset load)",
        f"(rule ((Row n {_EQUAL} m {children}))"
        " ((union (Id n) (Id m)) (set (First (Id n)) (min n m))) :ruleset load)",
        f"(rule ((= m (First (Id n))) (!= n m)) ((set (Found {MERGED} n m {'0 ' * (span - 2)}) 0))"
        " :ruleset find)",
        f"(rule ((= z (Found {found}))) ((delete (Found {found}))) :ruleset forget)",
    ]


def _finder(
    watcher: int,
    skeleton: Skeleton,
    kinds: Mapping[str, int],
    width: int,
    span: int,
    *,
    every: bool,
) -> str:
    """The rule that puts a skeleton's matches into `Found`. `n0`, `n1`, ... are its ops' terms."""
    atoms: list[str] = []
    fresh = itertools.count()
    pending: list[tuple[Any, str]] = [(skeleton, "root")]
    ops = 0
    while pending:
        (kind, operands), name = pending.pop()
        children = [
            f"x{operand}" if isinstance(operand, int) else f"v{next(fresh)}"
            for operand in (*operands, *[None] * (width - len(operands)))
        ]
        if every and not ops:
            ids = [f"i{child}{n}" for n, child in enumerate(children)]
            atoms.append(f"(Row n0 {kinds[kind]} k0 {' '.join(ids)})")
            joined = zip(children, ids, operands)
            atoms += [f"(= {child} (Id {i}))" for child, i, inner in joined if inner is not None]
        else:
            atoms.append(f"(= n{ops} (At {name} {kinds[kind]} k{ops} {' '.join(children)}))")
        ops += 1
        pending += reversed([(o, c) for o, c in zip(operands, children) if isinstance(o, tuple)])
    found = " ".join([f"n{i}" for i in range(ops)] + ["0"] * (span - ops))
    return f"(rule ({' '.join(atoms)}) ((set (Found {watcher} {found}) 0)) :ruleset find)"


@dataclass
class _Instance:
    """An egglog with its schema and rules. Declaring those costs more than a small program does,
    so one instance serves several programs in turn, each in a range of ids of its own."""

    egglog: Any
    owner: Hashable
    undeclared: list[str]
    watchers: set[int] = field(default_factory=set)
    base: int = 0
    rows: int = 0


class _Lender(threading.local):
    """A thread's instances. egglog 13 must be dropped by the thread that made it, while an EGraph
    can reach any thread in a traceback, so it only borrows one."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, list[_Instance]] = {}
        self._lent: dict[Any, _Instance] = {}

    def lend(self, borrower: object, owner: Hashable, schema: Callable[[], list[str]]) -> _Instance:
        for reference in list(self._lent):
            if reference() is None:  # It ended in another thread.
                self._take_back(reference)
        if len(self._idle) > 16:
            self._idle.clear()
        idle = self._idle.get(owner)
        instance = idle.pop() if idle else _Instance(bindings.EGraph(), owner, schema())
        instance.base += 1 << 32
        self._lent[weakref.ref(borrower, self._take_back)] = instance
        borrowed: _Instance = weakref.proxy(instance)
        return borrowed

    def _take_back(self, reference: Any) -> None:
        instance = self._lent.pop(reference, None)
        if instance and instance.rows < _REUSED_BELOW:
            self._idle.setdefault(instance.owner, []).append(instance)


_lender = _Lender()


class EGraph:
    """`width` is the most operands that a pattern looks at, and `span` the most ops in one.

    Graphs with one `owner` must give each watcher and each kind one number.
    """

    def __init__(self, owner: Hashable, width: int, span: int) -> None:
        self._width, self._span = width, span
        self._padding = [f"\t{_NOTHING}" * (width - n) + "\n" for n in range(width + 1)]
        self._rows: list[str] = []
        self._watched = {MERGED}
        self._unasked: list[tuple[int, ...]] = []
        self._instance = _lender.lend(self, owner, partial(_schema, width, span))
        self._base = self._instance.base

    def add(self, term: int, kind: int, key: int, operands: list[int]) -> None:
        base = self._base
        children = "".join([f"\t{base + operand}" for operand in operands])
        self._rows.append(
            f"{base + term}\t{kind}\t{base + key}{children}{self._padding[len(operands)]}"
        )

    def union(self, a: int, b: int) -> None:
        self.add(a, _EQUAL, b, [])

    def watch(
        self, watcher: int, skeleton: Skeleton, kinds: Mapping[str, int], *, every: bool
    ) -> None:
        """Report a skeleton's matches. With `every`, also for a root that duplicates another."""
        self._watched.add(watcher)
        if watcher in self._instance.watchers:
            return
        self._instance.undeclared.append(
            _finder(watcher, skeleton, kinds, self._width, self._span, every=every)
        )
        self._instance.watchers.add(watcher)

    def _absorb(self) -> None:
        """Take in what was added, and restore congruence."""
        self._run(map(_parsed, self._instance.undeclared))
        self._instance.undeclared = []
        if not self._rows:
            return
        try:
            descriptor, path = tempfile.mkstemp(prefix="ruleengine-")
            try:
                with open(descriptor, "wb") as file:
                    file.write("".join(self._rows).encode())
                self._instance.rows += len(self._rows)
                self._rows = []
                load = _parsed("(run load 1)")
                self._run([bindings.Input(load.schedule.span, "Row", path), load])
            finally:
                os.unlink(path)
        except OSError as error:
            self._instance.rows = _REUSED_BELOW
            raise RuleEngineError(f"cannot write a temporary file: {error}") from None

    def step(self) -> list[tuple[int, ...]]:
        """One iteration: each new match as its watcher and its ops' terms, in a fixed order."""
        self._absorb()
        script = ("(run find 1)", "(print-function Found 1000000000)", "(run forget 1)")
        table = self._run(map(_parsed, script))[1]
        text, base, rows = table.termdag.to_string, self._base, self._unasked
        for row, _ in table.terms:
            watcher, *terms = map(int, text(row)[len("(Found ") : -1].split())
            if terms[0] >= base:
                rows.append((watcher, *[term - base for term in terms]))
        # What an earlier program's rules find must wait, so that reuse never changes a result.
        self._unasked = [row for row in rows if row[0] not in self._watched]
        return sorted([row for row in rows if row[0] in self._watched])

    def _run(self, commands: Iterable[Any]) -> list[Any]:
        try:
            results: list[Any] = self._instance.egglog.run_program(*commands)
        except BaseException as error:  # A Rust panic is not an Exception.
            self._instance.rows = _REUSED_BELOW
            if isinstance(error, KeyboardInterrupt | SystemExit | MemoryError):
                raise
            raise RuleEngineError(f"egglog failed: {error}") from error
        return results
