"""Counterexamples as files that can be replayed."""

import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ruleengine.engine.options import Options
from ruleengine.engine.validate import checked
from ruleengine.errors import InputError, UnknownError
from ruleengine.ir.attributes import Array, Verbatim, dense_text, to_array
from ruleengine.ir.files import read_file
from ruleengine.ir.program import Source
from ruleengine.ir.types import tensor
from ruleengine.language import tree
from ruleengine.language.loader import RuleSet, load
from ruleengine.language.numerics import NUMERICS
from ruleengine.language.shapes import FLAG, Choice, Key, Many, Record, Text
from ruleengine.testing import campaign, trial
from ruleengine.testing.campaign import Setup
from ruleengine.testing.generation.case import Case
from ruleengine.testing.interpreter.executable import Executable

_FILE = Record(
    {
        "format": Key(Choice(("1",)), "The version of this format.", required=True),
        "rules": Key(Many(Text()), "The sets and files that were fuzzed.", required=True),
        "rule": Key(Text(), "The rule that was refuted. Without it, the rules ran together."),
        "numerics": Key(Choice(NUMERICS), "A campaign's numerics option."),
        "tight": Key(FLAG, "Whether a campaign made size parameters tiny."),
        "slow_links": Key(FLAG, "Whether a campaign made bytes costly."),
        "slices": Key(Text(r"\d{1,9}x\d{1,9}", "like 2x4"), "The slice topology."),
        "fault": Key(Text(), "What went wrong."),
        "before": Key(Text(), "The program.", required=True),
        "after": Key(Text(), "What the rules made of it."),
        "inputs": Key(
            Many(Text()), "For each argument, a dense attribute with a row for each device."
        ),
    }
)


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def to_file(outcome: trial.Outcome, rules: list[str], origin: str | Setup) -> tuple[str, str]:
    """A file name, and the text to save. `origin` is a rule's name or a campaign's setup."""
    assert outcome.fault is not None
    case, inputs = outcome.case, outcome.fault.inputs
    types = Executable(case.source().parse()).inputs if inputs else []
    fields: dict[str, Any] = {
        "format": 1,
        "rules": rules,
        **({"rule": origin} if isinstance(origin, str) else asdict(origin)),
        "slices": case.slices,
        "fault": f"{outcome.fault}\n",
        "before": case.text,
        "after": outcome.after,
        "inputs": [dense_text(x, tensor(x.shape, kind.dtype)) for x, kind in zip(inputs, types)],
    }
    stated = {key: value for key, value in fields.items() if value}
    text = yaml.dump(stated, Dumper=_Dumper, sort_keys=False, width=1 << 20, allow_unicode=True)
    stem = origin if isinstance(origin, str) else "campaign"
    return f"{stem}-{zlib.crc32(text.encode()):08x}.yaml", text


@dataclass(frozen=True)
class Saved:
    rules: list[str]
    origin: str | Setup
    case: Case
    inputs: list[Array] | None

    @staticmethod
    def read(path: Path) -> "Saved":
        node = tree.parse(read_file(path, tree.MAX_BYTES), str(path))
        _FILE.check(node, "a counterexample")
        numerics = node.text_at("numerics") or None
        setup = Setup(numerics, node.flag_at("tight"), node.flag_at("slow_links"))
        case = Case(node.text_at("before"), node.text_at("slices") or None)
        inputs = _inputs(node) if "inputs" in node.fields else None
        return Saved(list(node.texts_at("rules")), node.text_at("rule") or setup, case, inputs)

    def replay(self, rules: list[str] | None = None) -> trial.Outcome:
        """Apply the rules as they are now to the saved program, and run it on the saved inputs."""
        rules = rules or self.rules
        if isinstance(self.origin, Setup):
            return campaign.check(self.case, tuple(rules), self.origin, inputs=self.inputs)
        rule = load(rules).named(self.origin)
        return trial.run(self.case, *trial.alone(rule), inputs=self.inputs)


def _inputs(node: tree.Node) -> list[Array]:
    before = node.fields["before"]
    source = Source(before.position.file, before.text, before.position.line)
    program = Executable(checked(source, RuleSet(()), Options())[0].graph.view)
    try:
        inputs = [np.array(to_array(Verbatim(text))) for text in node.texts_at("inputs")]
        if [x.shape for x in inputs] != [(program.grid.size, *t.dims) for t in program.inputs]:
            raise ValueError("they do not have its arguments' shapes")
    except (UnknownError, ValueError, OverflowError) as error:
        cause = f"cannot give the program these inputs: {error}"
        raise InputError(cause, node.keys["inputs"]) from None
    return inputs
