"""Which rules `test` and `fuzz` are to check."""

from argparse import Namespace

from ruleengine.language.loader import built_in_sets, load
from ruleengine.language.rules import Rule

Selected = tuple[list[str], Rule]
"""The sets and files that are loaded together, and one rule of theirs."""


def selected(options: Namespace) -> list[Selected]:
    """Built-in sets are each checked apart."""
    everything = load(options.rules or built_in_sets())
    wanted = [everything.named(name).name for name in options.rule]
    batches = [options.rules] if options.rules else [[name] for name in built_in_sets()]
    found = [(batch, rule) for batch in batches for rule in load(batch)]
    return [(batch, rule) for batch, rule in found if not wanted or rule.name in wanted]
