"""The text of `ruleengine explain`."""

from collections import Counter
from collections.abc import Sequence

from ruleengine.engine.misses import misses
from ruleengine.engine.options import Options
from ruleengine.ir.program import Source
from ruleengine.language.loader import RuleSet
from ruleengine.language.rules import Rule
from ruleengine.report.report import Change, Report
from ruleengine.report.units import format_seconds

_SHOWN = 10


def _described(change: Change) -> str:
    kinds = Counter(kind for kind, _ in change.replaced)
    what = ", ".join(f"{count} x {kind}" if count > 1 else kind for kind, count in kinds.items())
    others = [str(position.line) for _, position in change.replaced[1:]]
    if len(others) > _SHOWN:
        others[_SHOWN:] = ["..."]
    lines = f" (also line {', '.join(others)})" if others else ""
    rules = ", then ".join(f"{name} x{n}" if n > 1 else name for name, n in change.rules.items())
    saved = f"; saves {format_seconds(change.seconds_saved)}" * (change.seconds_saved > 0)
    return f"{change.replaced[0][1]}: {what}{lines}\n    by {rules}{saved}"


def of_changes(report: Report) -> str:
    lines = [_described(change) for change in report.changes] or ["no rule fired"]
    lines += [
        f"{entry.position}: {entry.kind} left alone: {entry.reason}" for entry in report.left_alone
    ]
    return "\n".join([*lines, "", report.summary()])


def of_rule(
    rule: Rule, report: Report, sources: Sequence[Source], rules: RuleSet, options: Options
) -> str:
    changes = [change for change in report.changes if rule.name in change.rules]
    lines = [f"{rule.name} ({rule.position}) fired {report.fired.get(rule.name, 0)} time(s)"]
    lines += map(_described, changes[:_SHOWN])
    taken = {position for change in changes for position in change.matched}
    found = (miss for source in sources for miss in misses(source, rule, rules, options))
    if near := [miss for miss in found if miss.position not in taken]:
        lines.append("nearest misses:")
        lines += [f"{miss.position}: {miss.kind}: {miss.reason}" for miss in near[:_SHOWN]]
        if len(near) > _SHOWN:
            lines.append(f"... and {len(near) - _SHOWN} more")
    elif not changes:
        kinds = " or ".join(dict.fromkeys(p.kind for v in rule.variants for p in v.patterns))
        lines.append(f"the program has no {kinds}" if kinds else "its matcher found nothing")
    return "\n".join(lines)
