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
    waits_for: list[int] = field(default_factory=list)
    """The collectives that it depends on, less those that another of them already depends on."""


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    groupings: dict[ProcessGroups, int] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "collectives": [
                {k: v for k, v in vars(node).items() if k != "position"} | vars(node.position)
                for node in self.nodes
            ],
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
        lines += [f"  {a} -> {b};" for b, node in enumerate(self.nodes) for a in node.waits_for]
        return "\n".join([*lines, "}\n"])


def graph(traces: list[tuple[Source, Trace]]) -> Graph:
    result, changes = Graph(), 0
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
        _link(numbers, result.nodes, Purity())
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


def _link(numbers: dict[Op, int], nodes: list[Node], is_pure: Purity) -> None:
    """Carry the set of nearest collectives forward through every op, regions included."""
    if not numbers:
        return
    nearest: dict[object, frozenset[int]] = {}
    depth: dict[int, int] = {}
    root = next(iter(numbers)).block.view.root
    pending = [(op, False) for op in reversed(root.ops)]
    while pending:
        op, leaving = pending.pop()
        inputs = list(op.operands)
        if leaving:
            inputs += [value for b in op.blocks if b.ops for value in b.ops[-1].operands]
        effects = op.block.parent is not None and not is_pure(op)
        sets = {found for key in (*inputs, *[op.block] * effects) if (found := nearest.get(key))}
        reached = sets.pop() if len(sets) == 1 else _frontier(_NONE.union(*sets), nodes, depth)
        if op in numbers:
            nodes[numbers[op]].waits_for = sorted(reached)
            depth[numbers[op]] = 1 + max((depth[other] for other in reached), default=0)
            reached = frozenset([numbers[op]])
        elif op.blocks and not leaving:
            nearest.update(
                (key, reached) for block in op.blocks for key in (block, *block.arguments)
            )
            pending.append((op, True))
            pending += [(inner, False) for b in reversed(op.blocks) for inner in reversed(b.ops)]
            continue
        nearest.update((key, reached) for key in (*op.results, *[op.block] * effects))


def _frontier(reached: frozenset[int], nodes: list[Node], depth: dict[int, int]) -> frozenset[int]:
    """Drop those that another already waits for, so that a long chain has few edges."""
    if len(reached) > 1 and len({depth[number] for number in reached}) > 1:
        return reached.difference(*(nodes[number].waits_for for number in reached))
    return reached
