"""`ruleengine rules`: what rules there are."""

import json
import textwrap
from argparse import Namespace
from pathlib import Path

from ruleengine.cli.status import FINE
from ruleengine.language.loader import RuleSet, built_in_sets, load
from ruleengine.language.rules import Kind, Rule
from ruleengine.language.schema import json_schema


def rules(options: Namespace) -> int:
    if options.schema:
        print(json.dumps(json_schema(), indent=1))
        return FINE
    render = _markdown if options.format == "markdown" else _text
    title = ["# Rule catalogue"] if render is _markdown else []
    sets = [render(name, load(name)) for name in options.rules or built_in_sets()]
    print("\n\n".join(title + sets))
    return FINE


def _class_of(rule: Rule) -> str:
    return rule.kind if rule.kind in (Kind.REQUIRE, Kind.SET) else rule.numerics


def _text(name: str, rule_set: RuleSet) -> str:
    lines = [f"{name} ({len(rule_set.rules)} rules)"]
    lines += [f"  --set {key}={value}" for key, value in rule_set.parameters.items()]
    for rule in rule_set:
        lines.append(f"  {rule.name}  [{_class_of(rule)}; {', '.join(rule.dialects)}]")
        lines += textwrap.wrap(rule.doc, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


def _markdown(name: str, rule_set: RuleSet) -> str:
    lines = [f"## {name}", "", "| Rule | File | Class | Dialects | What it does |"]
    lines.append("|---|---|---|---|---|")
    for rule in rule_set:
        file, dialects = Path(rule.position.file).name, ", ".join(rule.dialects)
        doc = rule.doc.replace("|", "\\|").replace("<", "&lt;")
        lines.append(f"| `{rule.name}` | {file} | {_class_of(rule)} | {dialects} | {doc} |")
    return "\n".join(lines)
