"""The dependency graph of a program's collectives."""

import json
from dataclasses import dataclass, field
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.registry import Purity
from ruleengine.engine.trace import Collective, Trace
from ruleengine.errors import Position
from ruleengine.groups.process_groups import ProcessGroups
from ruleengine.ir.program import Source
from ruleengine.ir.view import Op

MAX_DRAWN_IDS = 4096
MAX_LISTED = 64


@dataclass
class Node:
    kind: str
    type: str
    position: Position
    bytes: int
    launches: int
    grouping: int | None
    bucket: int | None
    """The last change that it went into, as an index into the report's changes."""
    step: int = 1
    """The most collectives in a chain that ends with it."""
    waits_for: list[int] = field(default_factory=list)
    """The nearest collectives, or joins, that it depends on."""


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    joins: list[list[int]] = field(default_factory=list)
    """Long lists to wait for, numbered on from the nodes. They keep the edges few where each of
    many collectives waits for each of many others."""
    groupings: dict[ProcessGroups, int] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "collectives": [
                {k: v for k, v in vars(node).items() if k != "position"} | vars(node.position)
                for node in self.nodes
            ],
            "joins": self.joins,
            "groupings": [
                {
                    "text": str(groups),
                    "mode": str(groups.mode),
                    "pairs": groups.pairs,
                    "shape": groups.rows.shape,
                    "rows": groups.ids if groups.rows.size <= MAX_DRAWN_IDS else None,
                }
                for groups in self.groupings
            ],
        }

    def to_dot(self) -> str:
        groupings = list(self.groupings)
        buckets: dict[int | None, list[str]] = {}
        for number, node in enumerate(self.nodes):
            over = "" if node.grouping is None else f"\nover {groupings[node.grouping]}"
            label = f"{node.kind} {node.type}{over}\nline {node.position.line}"
            buckets.setdefault(node.bucket, []).append(
                f"{number} [label={json.dumps(label, ensure_ascii=False)}];"
            )
        lines = ["digraph collectives {", "  node [shape=box];"]
        lines += [f"  {line}" for line in buckets.pop(None, [])]
        for bucket, members in buckets.items():
            lines += [f"  subgraph cluster_{bucket} {{", *(f"    {m}" for m in members), "  }"]
        waits = [node.waits_for for node in self.nodes] + self.joins
        lines += [f"  {join} [shape=point];" for join in range(len(self.nodes), len(waits))]
        lines += [f"  {a} -> {b};" for b, earlier in enumerate(waits) for a in earlier]
        return "\n".join([*lines, "}\n"])


def graph(traces: list[tuple[Source, Trace]]) -> Graph:
    result, changes = Graph(), 0
    programs: list[dict[Op, int]] = []
    for source, trace in traces:
        buckets = _buckets(source, trace, changes)
        changes += len(trace.changes)
        numbers: dict[Op, int] = {}
        for c in sorted(trace.before, key=_path):
            if c.op and c.place and c.op not in numbers:
                at, known = source.position(c.place), result.groupings
                grouping = known.setdefault(c.groups, len(known)) if c.groups else None
                numbers[c.op] = len(result.nodes)
                node = Node(c.kind, str(c.type), at, c.bytes, c.launches, grouping, buckets.get(at))
                result.nodes.append(node)
        programs.append(numbers)
    for numbers in filter(None, programs):
        _link(numbers, result)
    return result


def _buckets(source: Source, trace: Trace, first: int) -> dict[Position, int]:
    """For each collective that was changed, the number of the last change that it went into."""
    # A new collective stands where the first that it came from did, so changes form chains.
    buckets: dict[Position, int] = {}
    merged_into: dict[int, int] = {}
    for number, change in enumerate(trace.changes, first):
        for kind, place in change.replaced:
            if kind not in COLLECTIVES:
                continue
            at = source.position(place)
            if buckets.setdefault(at, number) != number:
                merged_into[buckets[at]] = number
                buckets[at] = number
    for earlier in sorted(merged_into, reverse=True):
        later = merged_into[earlier]
        merged_into[earlier] = merged_into.get(later, later)
    return {at: merged_into.get(number, number) for at, number in buckets.items()}


def _path(collective: Collective) -> list[int]:
    """Sorts collectives so that each comes after those that it waits for."""
    op = collective.op
    path: list[int] = []
    for outer in reversed([op, *op.ancestors()]) if op else ():
        parent = outer.block.parent
        path += [parent.blocks.index(outer.block) if parent else 0, outer.position]
    return path


_NONE: frozenset[int] = frozenset()


def _link(numbers: dict[Op, int], graph: Graph) -> None:
    """Carry the set of nearest collectives forward through every op, regions included."""
    nearest: dict[object, frozenset[int]] = {}
    steps: dict[int, int] = {}
    view = next(iter(numbers)).block.view
    is_pure = Purity(view)
    pending = [(op, False) for op in reversed(view.root.ops)]
    while pending:
        op, leaving = pending.pop()
        inputs = list(op.operands)
        if leaving:
            inputs += [value for b in op.blocks if b.ops for value in b.ops[-1].operands]
        effects = op.block.parent is not None and not is_pure(op)
        sets = {found for key in (*inputs, *[op.block] * effects) if (found := nearest.get(key))}
        reached = sets.pop() if len(sets) == 1 else _frontier(_NONE.union(*sets), graph, steps)
        if op in numbers:
            node = graph.nodes[numbers[op]]
            node.waits_for = sorted(reached)
            node.step = steps[numbers[op]] = 1 + max(map(steps.__getitem__, reached), default=0)
            reached = frozenset([numbers[op]])
        elif op.blocks and not leaving:
            nearest.update(
                (key, reached) for block in op.blocks for key in (block, *block.arguments)
            )
            pending.append((op, True))
            pending += [(inner, False) for b in reversed(op.blocks) for inner in reversed(b.ops)]
            continue
        nearest.update((key, reached) for key in (*op.results, *[op.block] * effects))


def _frontier(reached: frozenset[int], graph: Graph, steps: dict[int, int]) -> frozenset[int]:
    """Drop those that another already waits for, and join the rest if they are many."""
    nodes = graph.nodes
    if len({steps[number] for number in reached}) > 1:
        reached = reached.difference(*(nodes[n].waits_for for n in reached if n < len(nodes)))
    if len(reached) <= MAX_LISTED:
        return reached
    join = len(nodes) + len(graph.joins)
    graph.joins.append(sorted(reached))
    steps[join] = max(map(steps.__getitem__, reached))
    return frozenset([join])
