"""The report of an optimization: its figures, and the forms in which it can be written."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ruleengine.engine.budget import Stop
from ruleengine.engine.target import Target
from ruleengine.engine.trace import Collective, Trace, launches_by_kind
from ruleengine.errors import Diagnostic, Position
from ruleengine.ir.program import Source
from ruleengine.report import dependencies
from ruleengine.report.page import page
from ruleengine.report.units import format_bytes, format_seconds


@dataclass(frozen=True)
class Totals:
    collectives: int
    """Ops in the text."""
    launches: int
    """In one run, so with loops counted trip by trip."""
    bytes: int
    """On each device in one run: for each launch, the larger of its operand and result."""
    seconds: float
    """The target's estimate for the collectives and for packing them."""
    launches_by_kind: dict[str, int]


@dataclass(frozen=True)
class Change:
    rules: dict[str, int]
    """How often each rule fired to bring it about, in the order they first did."""
    replaced: list[tuple[str, Position]]
    matched: list[Position]
    seconds_saved: float


@dataclass(frozen=True)
class LeftAlone:
    kind: str
    type: str
    position: Position
    reason: str


def _totals(collectives: Iterable[Collective], packing: int = 0) -> Totals:
    listed = list(collectives)
    by_kind = launches_by_kind(listed)
    return Totals(
        len({id(c.op or c) for c in listed}),
        sum(by_kind.values()),
        sum(c.bytes for c in listed),
        (packing + sum(c.picoseconds for c in listed)) / 1e12,
        by_kind,
    )


class Report:
    """`print(report)` gives the summary. Each part is worked out when it is first asked for."""

    def __init__(self, traces: list[tuple[Source, Trace]], target: Target) -> None:
        self._traces = traces
        self.target = target

    @cached_property
    def before(self) -> Totals:
        return _totals(c for _, trace in self._traces for c in trace.before)

    @cached_property
    def after(self) -> Totals:
        packing = sum(trace.packing for _, trace in self._traces)
        return _totals((c for _, trace in self._traces for c in trace.after), packing)

    @cached_property
    def fired(self) -> dict[str, int]:
        """How often each rule fired on the way to the result."""
        return dict(Counter(name for _, t in self._traces for c in t.changes for name in c.rules))

    @property
    def stop(self) -> Stop:
        """Why saturation stopped."""
        return next(
            (t.stop for _, t in self._traces if t.stop is not Stop.SATURATED), Stop.SATURATED
        )

    @property
    def warnings(self) -> list[Diagnostic]:
        return [warning for _, trace in self._traces for warning in trace.warnings]

    @cached_property
    def changes(self) -> list[Change]:
        return [
            Change(
                dict(Counter(change.rules)),
                [(kind, source.position(place)) for kind, place in change.replaced],
                list(map(source.position, change.matched)),
                change.saved / 1e12,
            )
            for source, trace in self._traces
            for change in trace.changes
        ]

    @cached_property
    def left_alone(self) -> list[LeftAlone]:
        """The collectives that were combined with no other, and why."""
        found = [
            LeftAlone(c.kind, str(c.type), source.position(c.place), reason)
            for source, trace in self._traces
            for c, reason in trace.left_alone
            if c.place
        ]
        return sorted(found, key=lambda entry: entry.position)

    @cached_property
    def graph(self) -> dependencies.Graph:
        """The input's collectives, which of them wait for which, and the change each went into."""
        return dependencies.graph(self._traces)

    def summary(self) -> str:
        before, after = self.before, self.after
        rows = [
            ("collectives", before.collectives, after.collectives),
            ("launches", before.launches, after.launches),
            ("bytes", format_bytes(before.bytes), format_bytes(after.bytes)),
            ("estimated time", format_seconds(before.seconds), format_seconds(after.seconds)),
        ]
        lines = [f"{label:<15}{old:>10} -> {new}" for label, old, new in rows]
        lines[-1] += f" (target {self.target.name}{'' if self.target.measured else ', unmeasured'})"
        lines = lines if before.collectives or not self.fired else []
        lines += [f"{'fired':<15}{name} x{count}" for name, count in self.fired.items()]
        lines += [] if self.fired else [f"{'fired':<15}nothing"]
        reasons = Counter(reason for _, t in self._traces for _, reason in t.left_alone)
        lines += [
            f"{'left alone':<15}{count}: {reason}" for reason, count in reasons.most_common(6)
        ]
        stopped = "complete" if self.stop is Stop.SATURATED else f"stopped at its {self.stop}"
        return "\n".join([*lines, f"{'saturation':<15}{stopped}"])

    __str__ = summary

    def __repr__(self) -> str:
        launches = f"{self.before.launches} -> {self.after.launches} launches"
        return f"<Report: {launches}, {sum(self.fired.values())} rule firing(s)>"

    def to_dict(self) -> dict[str, Any]:
        """All that the report holds, as plain data."""
        return {
            "format": 1,
            "program": self._traces[0][0].name,
            "target": {"name": self.target.name, "measured": self.target.measured},
            "stop": str(self.stop),
            "before": asdict(self.before),
            "after": asdict(self.after),
            "fired": self.fired,
            "changes": [
                {
                    "rules": change.rules,
                    "replaced": [{"kind": kind, **vars(at)} for kind, at in change.replaced],
                    "seconds_saved": change.seconds_saved,
                }
                for change in self.changes
            ],
            "left_alone": [
                {"kind": op.kind, "type": op.type, **vars(op.position), "reason": op.reason}
                for op in self.left_alone
            ],
            "warnings": [asdict(warning) for warning in self.warnings],
            **self.graph.to_dict(),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1) + "\n"

    def to_dot(self) -> str:
        return self.graph.to_dot()

    def to_html(self) -> str:
        return page(self.to_dict()).encode(errors="replace").decode()  # Attributes may be binary.
