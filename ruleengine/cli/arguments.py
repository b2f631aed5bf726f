"""The commands and their arguments. This imports nothing heavy, so that `--help` is quick."""

import argparse
from typing import Any

from ruleengine import __version__
from ruleengine.engine.budget import Budget
from ruleengine.language.numerics import NUMERICS

_EPILOG = """\
`-` is standard input. Programs go to standard output, and summaries to standard error.
Exit 0: fine. 1: a finding. 2: bad usage, or a file or rule that cannot be read.
"""


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")
    return float(text)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name.strip(), value.strip()


def _number(parser: Any, flag: str, meaning: str, default: int | None = None) -> None:
    shown = "" if default is None else f" (default: {default})"
    parser.add_argument(flag, type=_count, default=default, metavar="N", help=meaning + shown)


def _repeatable(parser: Any, flag: str, metavar: str, meaning: str, **more: Any) -> None:
    meaning += "; repeat for more"
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning, **more)


def _output(parser: Any, metavar: str) -> None:
    meaning = "the file to write (default: standard output)"
    parser.add_argument("-o", "--output", default="-", metavar=metavar, help=meaning)


def _grid(parser: Any) -> None:
    meaning = "replicas x partitions (default: the module's)"
    parser.add_argument("--grid", metavar="RxP", help=meaning)


def _rules_and_devices(parser: Any, meaning: str) -> None:
    _repeatable(parser, "--rules", "SET_OR_PATH", meaning)
    _repeatable(parser, "--skip", "RULE", "leave a rule out")
    meaning = "override a rule file's parameter, as in bucket=4MiB"
    _repeatable(parser, "--set", "NAME=VALUE", meaning, type=_assignment)
    _grid(parser)
    parser.add_argument("--slices", metavar="NxS", help="N slices of S devices (default: one)")


def _optimizing(parser: Any) -> None:
    add, budget = parser.add_argument, Budget()
    add("file", metavar="FILE", help="MLIR text or bytecode, a jax.export artifact, or HLO text")
    _rules_and_devices(parser, "the rules to apply (default: collectives)")
    meaning = "how results may change (default: reorder, but exact on floats under 32 bits)"
    add("--numerics", choices=NUMERICS, help=meaning)
    add("--target", default="cpu", metavar="NAME_OR_FILE", help="the cost model (default: cpu)")
    _number(parser, "--max-nodes", "the most terms that rules may add")
    _number(parser, "--max-iterations", "of saturation", budget.iterations)
    meaning = f"of saturation (default: {budget.seconds})"
    add("--max-seconds", type=_seconds, default=budget.seconds, metavar="S", help=meaning)


def _rule_sets(parser: Any) -> None:
    meaning = "sets, files and folders (default: all built-in sets)"
    parser.add_argument("rules", nargs="*", metavar="RULES", help=meaning)


def _optimize(parser: Any) -> None:
    _optimizing(parser)
    _output(parser, "OUT")
    _repeatable(parser, "--report", "OUT.json|OUT.html", "write a report")
    parser.add_argument("--dot", metavar="OUT.dot", help="the collectives' dependency graph")


def _validate(parser: Any) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    _rules_and_devices(parser, "house rules to check as well")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _verify(parser: Any) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE")
    add("after", metavar="AFTER")
    meaning = "how results may differ (default: reorder)"
    add("--numerics", choices=NUMERICS, default="reorder", help=meaning)
    meaning = "what runs them (default: the interpreter, if it has every op)"
    add("--backend", choices=("interpreter", "xla"), help=meaning)
    _grid(parser)
    _number(parser, "--seed", "of the inputs", 0)


def _explain(parser: Any) -> None:
    _optimizing(parser)
    parser.add_argument("--rule", metavar="NAME", help="show where it came nearest to firing")


def _test(parser: Any) -> None:
    _rule_sets(parser)
    _repeatable(parser, "--rule", "NAME", "only this rule")


def _fuzz(parser: Any) -> None:
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    _test(parser)
    _number(parser, "--seed", "of the programs", 0)
    meaning = "on which each rule must fire (default: 200); in a campaign, in all"
    _number(parser, "--programs", meaning)
    _number(parser, "--jobs", "processes (default: one for each core)")
    add("--save", default="counterexamples", metavar="FOLDER", help="default: counterexamples")
    mode("--campaign", action="store_true", help="run the rules together, on random programs")
    mode("--guards", action="store_true", help="drop each guard in turn, and name those not missed")
    mode("--replay", metavar="FILE", help="try a saved counterexample on the rules as they are now")
    meaning = "of a campaign (default: 60, unless --programs is given)"
    add("--seconds", type=_seconds, metavar="S", help=meaning)


def _calibrate(parser: Any) -> None:
    _output(parser, "OUT.yaml")
    _number(parser, "--cpu-devices", "if there is no accelerator", 8)
    _number(parser, "--repeats", "of each measurement", 40)


def _rules(parser: Any) -> None:
    _rule_sets(parser)
    parser.add_argument("--format", choices=("text", "markdown"), default="text")
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of rule files")


# For each command: the module that has a function of its name, its arguments, and its purpose.
_COMMANDS = {
    "optimize": ("programs", _optimize, "validate a program and apply rules to it"),
    "validate": ("programs", _validate, "check replica groups, and all else about collectives"),
    "verify": ("comparison", _verify, "do two programs compute the same on every device?"),
    "explain": ("programs", _explain, "what fired, and why a rule did not"),
    "test": ("examples", _test, "run the examples written beside the rules"),
    "fuzz": ("fuzzing", _fuzz, "hunt for a program whose meaning a rule changes"),
    "calibrate": ("calibration", _calibrate, "measure a cost target on the devices at hand"),
    "rules": ("catalogue", _rules, "list sets and rules"),
}


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ruleengine",
        description="Rewrite rules for distributed tensor programs.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ruleengine {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, add_arguments, purpose) in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(module=module)
        add_arguments(command)
    return parser
