"""A program to test on, with all else that settles how it is optimized."""

from dataclasses import dataclass, replace

from ruleengine.engine.options import Options, topology_from
from ruleengine.groups.grid import Grid
from ruleengine.ir.emit import scratch_emitter
from ruleengine.ir.program import Source


@dataclass(frozen=True)
class Case:
    text: str
    slices: str | None = None
    """As the option is written, such as 2x4."""

    def source(self) -> Source:
        return Source("<program>", self.text, context=scratch_emitter("trials").context)

    def options(self, options: Options) -> Options:
        return replace(options, topology=topology_from(self.slices))


def two_slices(grid: Grid) -> str | None:
    """The devices as two slices, if they can be halved."""
    return None if grid.size % 2 else f"2x{grid.size // 2}"
