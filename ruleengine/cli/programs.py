"""The commands that take programs."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ruleengine import api
from ruleengine.cli import files
from ruleengine.cli.status import FINDING, FINE, UNREADABLE
from ruleengine.engine.budget import Budget
from ruleengine.errors import InputError, Position
from ruleengine.language.loader import DEFAULT_SET
from ruleengine.report.report import Report

_REPORTS = {".json": Report.to_json, ".html": Report.to_html, ".htm": Report.to_html}


def _shared(options: Namespace) -> dict[str, Any]:
    return {
        "parameters": dict(options.set),
        "skip": options.skip,
        "grid": options.grid,
        "slices": options.slices,
    }


def _optimizing(options: Namespace) -> dict[str, Any]:
    program, name = files.program(options.file)
    return _shared(options) | {
        "program": program,
        "name": name,
        "rules": options.rules or DEFAULT_SET,
        "numerics": options.numerics,
        "target": options.target,
        "budget": Budget(options.max_nodes, options.max_iterations, options.max_seconds),
    }


def optimize(options: Namespace) -> int:
    for path in options.report:
        if Path(path).suffix.lower() not in _REPORTS:
            raise InputError("a report's name must end in .json or .html", Position(path))
    taken = {Path(options.file).resolve(), Path(options.output).resolve()}
    for path in filter(None, [*options.report, options.dot]):
        if Path(path).resolve() in taken:
            raise InputError("this would overwrite the program or another output", Position(path))
        taken.add(Path(path).resolve())
    result = api.optimize(**_optimizing(options))
    report = result.report
    outputs = {path: _REPORTS[Path(path).suffix.lower()](report) for path in options.report}
    if options.dot:
        outputs[options.dot] = report.to_dot()
    files.write_all(outputs | {options.output: result.text})
    print(*report.warnings, report, sep="\n", file=sys.stderr)
    return FINE


def explain(options: Namespace) -> int:
    print(api.optimize(**_optimizing(options)).explain(options.rule))
    return FINE


def validate(options: Namespace) -> int:
    findings, status = [], FINE
    for argument in options.files:
        program, name = files.program(argument)
        try:
            findings += api.validate(program, options.rules or (), name=name, **_shared(options))
        except InputError as error:
            if error.position is None:
                raise
            print(error, file=sys.stderr)
            status = UNREADABLE
    if options.format == "json":
        print(json.dumps([asdict(finding) for finding in findings], indent=1))
    else:
        print(*(finding.with_source() + "\n" for finding in findings), sep="", end="", flush=True)
    if status == FINE:
        print(
            f"{len(findings) or 'no'} finding(s) in {len(options.files)} file(s)", file=sys.stderr
        )
    return status or (FINDING if findings else FINE)
