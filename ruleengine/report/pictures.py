"""The report's drawings, as SVG. They summarize what would be too much to draw."""

import math
from html import escape
from typing import Any

from ruleengine.report.units import format_bytes

Data = dict[str, Any]
Port = tuple[int, int]
"""Where edges meet a box."""

_MOST_COLUMNS = 300
_MOST_ROWS = 8
_MOST_MARKS = 72
_WIDTH, _GAP, _MARK, _PER_ROW = 164, 44, 12, 12
CARD_WIDTH = 272


def colour(number: int | None) -> str:
    return "#9aa0a6" if number is None else f"hsl({(212 + number * 137) % 360} 62% 56%)"


def times(name: str, count: int) -> str:
    return f"{name} \N{MULTIPLICATION SIGN}{count}" if count > 1 else name


def _columns(collectives: list[Data]) -> list[list[list[int]]]:
    """Boxes by depth. A box is a bucket, a lone collective, or a column's overflow."""
    boxes: dict[Any, list[int]] = {}
    for number, collective in enumerate(collectives):
        bucket = collective["bucket"]
        boxes.setdefault(("alone", number) if bucket is None else bucket, []).append(number)
    by_depth: dict[int, list[list[int]]] = {}
    for members in boxes.values():
        by_depth.setdefault(max(collectives[n]["step"] for n in members), []).append(members)
    columns = [sorted(by_depth[depth], key=len, reverse=True) for depth in sorted(by_depth)]
    for column in columns:
        if len(column) > _MOST_ROWS:
            overflow = [member for box in column[_MOST_ROWS - 1 :] for member in box]
            column[_MOST_ROWS - 1 :] = [overflow]
    return columns


def _box(members: list[Data], x: int, y: int) -> tuple[str, int]:
    marks = members[:_MOST_MARKS]
    height = 48 + _MARK * math.ceil(len(marks) / _PER_ROW)
    kinds, buckets = {m["kind"] for m in members}, {m["bucket"] for m in members}
    rewritten = len(buckets) == 1 and None not in buckets
    title = times(kinds.pop() if len(kinds) == 1 else "collectives", len(members))
    if rewritten:
        note = f"change {members[0]['bucket'] + 1}"
    else:
        note = f"line {members[0]['line']}" if len(members) == 1 else "the rest"
    squares = "".join(
        f'<rect x="{x + 10 + n % _PER_ROW * _MARK}" y="{y + 41 + n // _PER_ROW * _MARK}" '
        'width="10" height="10" rx="2" '
        f'fill="{colour(m["grouping"])}"><title>{escape(m["kind"])} {escape(m["type"])}, '
        f"line {m['line']}</title></rect>"
        for n, m in enumerate(marks)
    )
    return (
        f'<rect class="{"bucket" if rewritten else "alone"}" x="{x}" y="{y}" '
        f'width="{_WIDTH}" height="{height}" rx="7"/>'
        f'<text x="{x + 10}" y="{y + 18}">{escape(title)}</text>'
        f'<text class="dim" x="{x + 10}" y="{y + 33}">{note}, '
        f"{format_bytes(sum(m['bytes'] for m in members))}</text>{squares}"
    ), height


def _edges(ports: dict[int, Port], data: Data) -> set[tuple[Port, Port]]:
    """The pairs of boxes in which one collective waits for another."""
    sources = {number: {port} for number, port in ports.items()}
    for number, joined in enumerate(data["joins"], len(data["collectives"])):
        sources[number] = {port for other in joined for port in sources.get(other, ())}
    waits = {(a, port) for b, port in ports.items() for a in data["collectives"][b]["waits_for"]}
    return {(source, port) for a, port in waits for source in sources.get(a, ())}


def dependencies(data: Data) -> str:
    collectives = data["collectives"]
    columns = _columns(collectives)
    shapes, bottom = [], 0
    ports: dict[int, Port] = {}
    for index, column in enumerate(columns[:_MOST_COLUMNS]):
        x, y = 2 + index * (_WIDTH + _GAP), 2
        for members in column:
            shape, height = _box([collectives[member] for member in members], x, y)
            shapes.append(shape)
            ports |= dict.fromkeys(members, (x, y + 24))
            y += height + 12
        bottom = max(bottom, y)
    paths = [
        f'<path d="M{x + _WIDTH} {y} C{x + _WIDTH + 24} {y} {x2 - 24} {y2} {x2} {y2}"/>'
        for (x, y), (x2, y2) in sorted(_edges(ports, data))
        if x < x2
    ]
    width = min(len(columns), _MOST_COLUMNS) * (_WIDTH + _GAP) - _GAP + 4
    svg = f"<div class=scroll>{_svg(width, bottom, paths + shapes)}</div>"
    if len(columns) > _MOST_COLUMNS:
        svg += f"<p class=dim>The first {_MOST_COLUMNS} of {len(columns)} steps.</p>"
    return svg


def grouping(groups: Data) -> str:
    """A square for each id, in its group's colour. For pairs, each source points at its target."""
    rows = groups["rows"]
    if not rows:
        return ""
    owners = {i: n for n, row in enumerate(rows) for i in (row[:1] if groups["pairs"] else row)}
    side = 34 if len(owners) <= 64 else 8 if len(owners) <= 1024 else 4
    across, shapes = CARD_WIDTH // side // 8 * 8, []
    for place, (member, owner) in enumerate(sorted(owners.items())):
        x, y = place % across * side, place // across * side
        label = f"{member}\N{RIGHTWARDS ARROW}{rows[owner][1]}" if groups["pairs"] else member
        shapes.append(
            f'<rect x="{x}" y="{y}" width="{side - 1}" height="{side - 1}" fill="{colour(owner)}"/>'
        )
        shapes += [f'<text class="id" x="{x + 16}" y="{y + 21}">{label}</text>'] * (side > 8)
    return _svg(CARD_WIDTH, math.ceil(len(owners) / across) * side, shapes)


def _svg(width: int, height: int, shapes: list[str]) -> str:
    return f'<svg width="{width}" height="{height}">{"".join(shapes)}</svg>'
