"""Which values are equal across the members of a group.

A value is uniform unless it depends on one that may differ, so each question is a search backwards
for such a source. A loop's cycle of dependencies needs no special care.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleengine.dialects import manual
from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.manual import MANUAL
from ruleengine.engine.terms import ARGUMENT, Term
from ruleengine.errors import UnknownError
from ruleengine.groups.grid import Ids
from ruleengine.groups.mesh import Axis, MeshError
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.view import CALLS, Op, Value
from ruleengine.language.vocabulary import CARRIED

if TYPE_CHECKING:
    from ruleengine.engine.graph import Graph

_DEVICE_DEPENDENT = frozenset(
    {*COLLECTIVES, *CARRIED, "partition_id", "replica_id"} | {"custom_call", MANUAL}
)
_SHARED_RESULT = ("all_reduce", "all_gather")


def _differs_by_device(kind: str) -> bool:
    return kind in _DEVICE_DEPENDENT or kind.startswith(("tf.DTensor", "tf.Xla"))


Node = Value | Term | Op
"""A value of the program, which seldom needs a term; a term that a rule built; or an op with
several results, so that its inputs are searched once for them all."""


def _nodes(*terms: Term) -> list[Node]:
    return [term.source or term for term in terms]


class Uniformity:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._answers: dict[ProcessGroups, dict[Node, bool]] = {}
        self._known: dict[Any, Any] = {}
        self._plain_names: set[str] = set()
        """Names of ops that are one function of their operands, whatever their attributes."""

    def holds(self, term: Term, groups: ProcessGroups) -> bool:
        if groups.pairs:
            raise UnknownError("pairs are not groups")
        answers = self._answers.setdefault(groups, {})
        # Nodes in `visited` are uniform unless one still on the path turns out not to be.
        path: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(_nodes(term)))]
        visited: dict[Node, None] = {}
        met_cycle = False
        while path:
            current = next(path[-1][1], None)
            if current is None:
                finished = path.pop()[0]
                if finished is not None and not met_cycle:
                    answers[finished] = True
                continue
            answer: bool | Sequence[Node] | None = answers.get(current)
            if answer is None and current in visited:
                met_cycle = True
                continue
            if answer is None:
                visited[current] = None
                answer = self._depends_on(current, groups)
            if answer is False:
                answers[current] = False
                answers.update([(step, False) for step, _ in path if step is not None])
                return False
            if answer is True:
                answers[current] = True
            else:
                path.append((current, iter(answer)))
        answers.update(dict.fromkeys(visited, True))
        return True

    def _depends_on(self, node: Node, groups: ProcessGroups) -> bool | Sequence[Node]:
        """The verdict, or the nodes that must all be uniform for this one to be."""
        if isinstance(node, Op):
            return node.inputs
        graph, op = self._graph, node.op
        if op and op.name in self._plain_names and not op.blocks and node.type.shape != ():
            return op.operands if len(op.results) == 1 else [op]
        term = graph.term(node) if isinstance(node, Value) else node
        kind = term.kind
        if kind == "constant":
            return True
        if term.shape == () and groups.grid and (values := term.per_device) is not None:
            return _same_within(groups, values)
        if kind == ARGUMENT:
            return self._argument(term, groups)
        if kind in _SHARED_RESULT and "over" in term.attributes:
            key = (term.attributes["over"], groups)
            if key not in self._known:
                self._known[key] = _after_sharing(*key)
            verdict: bool | None = self._known[key]
            return _nodes(*term.operands) if verdict is None else verdict
        if op in graph.loop_of and graph.is_pure(op):
            slot = graph.loop_of[op].slots[term.index]
            return _nodes(slot.start, slot.next, slot.loop.predicate)
        if op is None:
            return not _differs_by_device(kind) and _nodes(*term.operands)
        if not self._is_plain(op, kind):
            return False
        if op.name not in CALLS:
            self._plain_names.add(op.name)
        return [op]

    def _is_plain(self, op: Op, kind: str) -> bool:
        """Whether the op, with all that it holds and calls, is one function on every device."""
        composite = op.blocks or op.name in CALLS
        differs = op in self._device_dependent if composite else _differs_by_device(kind)
        return not differs and self._graph.is_pure(op)

    @cached_property
    def _device_dependent(self) -> set[Op]:
        found = (ops for kind, ops in self._graph.ops.items() if _differs_by_device(kind))
        return self._graph.view.running(chain.from_iterable(found))

    def _argument(self, term: Term, groups: ProcessGroups) -> bool | Sequence[Node]:
        parent = term.block.parent
        if parent in self._graph.loop_of:
            slot = self._graph.loop_of[parent].slots[term.index]
            return _nodes(slot.start, slot.next)
        if parent is None or parent.name != MANUAL or groups.grid is None:
            return False
        if any(op.name == parent.name for op in parent.ancestors()):
            return False
        try:
            if parent not in self._known:
                self._known[parent] = manual.argument_layouts(parent)
            mesh, replicated = self._known[parent][term.index]
            key = (mesh, replicated, groups)
            if key not in self._known:
                grid, rows = groups.grid, mesh.groups([Axis(name) for name in replicated])
                fits = grid.replicas == 1 and sorted(rows.flat) == list(range(grid.size))
                self._known[key] = fits and _same_within(groups, _labels(rows, grid.size))
        except (MeshError, IndexError):
            return False
        return bool(self._known[key])


def _labels(rows: Ids, count: int) -> Ids:
    """The row that each process is in. One in no row gets a label of its own."""
    labels = np.arange(count + 1) + len(rows)
    labels[rows] = np.arange(len(rows))[:, None]
    return labels[:count]


def _same_within(groups: ProcessGroups, values: Ids) -> bool:
    members = groups.processes
    return bool(
        (values[np.where(members < 0, members[:, :1], members)] == values[members[:, :1]]).all()
    )


def _after_sharing(shared: ProcessGroups, groups: ProcessGroups) -> bool | None:
    """Whether a result shared within `shared` is uniform over `groups`. None: if its operand is."""
    if shared.unordered == groups.unordered:
        return True
    if groups.grid is None or shared.grid != groups.grid:
        return False
    row_of = _labels(shared.processes, groups.grid.size)
    if _same_within(groups, row_of):
        return True
    if (shared.processes < 0).any() or row_of.max() >= len(shared.processes):
        return False
    # Peers get equal results from equal operands if, member for member, their partners are peers.
    partners = _labels(groups.processes, groups.grid.size)[shared.processes]
    patterns = np.unique(partners, axis=0, return_inverse=True)[1].reshape(-1)
    return None if _same_within(groups, patterns[row_of]) else False
