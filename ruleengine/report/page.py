"""The report as one self-contained page, without scripts. All text from the program is escaped."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

from ruleengine.report import pictures
from ruleengine.report.pictures import Data
from ruleengine.report.units import format_bytes, format_seconds

_MOST_ROWS = 200
_MOST_GROUPINGS = 24

_STYLE = """
:root { color-scheme: light dark; --line: #8885; --dim: #70757a; --good: #1e8e3e }
body { font: 14px/1.45 system-ui, sans-serif; padding: 0 20px }
body { max-width: 1100px; margin: 24px auto }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 16px; margin: 26px 0 8px }
p { margin: 4px 0 10px } .dim { color: var(--dim); fill: var(--dim) } .scroll { overflow: auto }
.cards { display: flex; flex-wrap: wrap; gap: 12px }
.card { border: 1px solid var(--line); border-radius: 8px; padding: 10px 14px; min-width: 200px }
.figures .card { flex: 1 } .card b { font-size: 19px }
.card code { display: block }
.bar { height: 7px; border-radius: 3px; margin-top: 4px; background: #9aa0a6; min-width: 2px }
.after { background: var(--good) }
table { border-collapse: collapse; width: 100% } th { text-align: left; color: var(--dim) }
td, th { padding: 4px 14px 4px 0; border-bottom: 1px solid var(--line); vertical-align: top }
svg text { font-size: 12px; fill: currentColor } svg .id { fill: #fff; text-anchor: middle }
svg path { fill: none; stroke: #9aa0a6 } .alone { fill: Canvas; stroke: #9aa0a6 }
.bucket { fill: Canvas; stroke: var(--good); stroke-width: 2 }
"""


def _figure(label: str, before: float, after: float, spell: Callable[[Any], str] = str) -> str:
    largest = max(before, after) or 1
    return (
        f"<div class=card><span class=dim>{label}</span><br><b>{spell(before)} &rarr; "
        f"{spell(after)}</b>"
        f'<div class=bar style="width:{before / largest:.1%}"></div>'
        f'<div class="bar after" style="width:{after / largest:.1%}"></div></div>'
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    if not rows:
        return "<p class=dim>None.</p>"
    head = "".join(f"<th>{heading}" for heading in headings)
    cells = ("".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows[:_MOST_ROWS])
    body = "".join(f"<tr>{row}" for row in cells)
    return f"<table><tr>{head}{body}</table>{_more(len(rows) - _MOST_ROWS)}"


def _more(hidden: int) -> str:
    return f"<p class=dim>{hidden} more are in the JSON report.</p>" if hidden > 0 else ""


def _lines(entries: Iterable[Data]) -> str:
    lines = list(dict.fromkeys(str(entry["line"]) for entry in entries))
    return ", ".join(lines[:8]) + f" and {len(lines) - 8} more" * (len(lines) > 8)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(map(pictures.times, counts, counts.values()))


def _groupings(data: Data) -> str:
    users = Counter(collective["grouping"] for collective in data["collectives"])
    cards = "".join(
        f'<div class=card><span style="color:{pictures.colour(number)}">&#9632;</span> '
        f"{users[number]} collective(s), "
        f"<span class=dim>{groups['mode']}</span>"
        f'<code style="max-width:{pictures.CARD_WIDTH}px">'
        f"{escape(groups['text'][:200])}</code>{pictures.grouping(groups)}</div>"
        for number, groups in enumerate(data["groupings"][:_MOST_GROUPINGS])
    )
    return f"<div class=cards>{cards}</div>{_more(len(data['groupings']) - _MOST_GROUPINGS)}"


def _drawings(data: Data) -> str:
    if not data["collectives"]:
        return ""
    return (
        "<h2>The input's collectives</h2>"
        "<p class=dim>Each waits for those to its left that it is joined to. A green box holds "
        "those that were rewritten together, and a square's colour is its grouping.</p>"
        f"{pictures.dependencies(data)}"
        f"<h2>Replica groupings</h2>{_groupings(data)}"
    )


def _kinds(ops: Iterable[Data]) -> str:
    return _counted(Counter(op["kind"] for op in ops))


def _changes(data: Data) -> str:
    rows = []
    for number, change in enumerate(data["changes"], 1):
        ops, saved = change["replaced"], format_seconds(change["seconds_saved"])
        rows.append((number, _kinds(ops), _lines(ops), _counted(change["rules"]), saved))
    return _table(("", "Replaced", "Lines", "Rules", "Saves"), rows)


def _left_alone(data: Data) -> str:
    by_reason: dict[str, list[Data]] = {}
    for op in data["left_alone"]:
        by_reason.setdefault(op["reason"], []).append(op)
    rows = [(_kinds(ops), _lines(ops), reason) for reason, ops in by_reason.items()]
    return _table(("Collectives", "Lines", "Why"), rows)


def page(data: Data) -> str:
    """`data` is the JSON report's."""
    before, after, target = data["before"], data["after"], data["target"]
    stop = "completed" if data["stop"] == "saturated" else f"stopped at its {data['stop']}"
    caveat = "" if target["measured"] else ", which is unmeasured"
    warnings = "".join(
        f"<p>Warning, line {w['line']}: {escape(w['message'])}</p>"
        for w in data["warnings"][:_MOST_ROWS]
    )
    return f"""<!doctype html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>ruleengine: {escape(data["program"])}</title><style>{_STYLE}</style>
<h1>{escape(data["program"])}</h1>
<p class=dim>Times are estimates for the target {escape(target["name"])}{caveat}. \
Saturation {stop}.</p>
{warnings}
<div class="cards figures">{_figure("Launches in one run", before["launches"], after["launches"])}
{_figure("Bytes on each device", before["bytes"], after["bytes"], format_bytes)}
{_figure("Estimated communication time", before["seconds"], after["seconds"], format_seconds)}</div>
{_drawings(data)}
<h2>Changes</h2>{_changes(data)}
<h2>Left alone</h2>{_left_alone(data)}
</html>
"""
