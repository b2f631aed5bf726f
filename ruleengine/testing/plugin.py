"""A pytest plugin: each rule file becomes tests of its examples, and of each rule under the fuzzer.

It collects files named on the command line, those named `*.rules.yaml`, and those that the
`ruleengine_rules` setting matches.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from ruleengine.errors import RuleEngineError

_RULES_KEY = re.compile(rb"(?m)^\W{0,3}rules:")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "ruleengine_rules", "glob patterns of rule files to test", "args", ["*.rules.yaml"]
    )
    parser.addini(
        "ruleengine_programs", "programs on which each rule is fuzzed; 0 for none", default="50"
    )
    parser.addoption("--ruleengine-seed", type=int, default=0, help="the seed for fuzzing rules")


def _is_configured(path: Path, config: pytest.Config) -> bool:
    return any(map(path.match, config.getini("ruleengine_rules")))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    named = parent.session.isinitpath(file_path) and _RULES_KEY.search(file_path.read_bytes())
    if named or _is_configured(file_path, parent.config):
        return RuleFile.from_parent(parent, path=file_path)
    return None


class RuleFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from ruleengine.language.loader import load
        from ruleengine.testing.examples import examples_of
        from ruleengine.testing.fuzz import fuzz

        try:
            rules = load(self.path)
        except RuleEngineError as error:
            raise self.CollectError(str(error)) from None
        programs = int(self.config.getini("ruleengine_programs"))
        seed = self.config.getoption("ruleengine_seed")

        def fuzzed(rule: Any) -> str:
            return fuzz(rule, seed, programs).problem

        for rule in rules:
            for number, example in enumerate(examples_of(rule), 1):
                yield self._item(f"{rule.name}[example {number}]", self._check, example)
            if programs:
                yield self._item(f"{rule.name}[fuzz]", fuzzed, rule)

    def _item(self, name: str, check: Callable[[Any], str], subject: Any) -> pytest.Item:
        line = subject.position.line
        return Check.from_parent(self, name=name, check=partial(check, subject), line=line)

    def _check(self, example: Any) -> str:
        """What an example `leaves` is up to this file together with the rule files beside it."""
        from ruleengine.language.loader import load

        beside = sorted(self.path.parent.iterdir()) if "leaves" in example.node.fields else []
        others = [path for path in beside if _is_configured(path, self.config)]
        return str(example.check(load([*others, self.path])))


class Check(pytest.Item):
    def __init__(self, *, check: Callable[[], str], line: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._check, self._line = check, line

    def runtest(self) -> None:
        try:
            problem = self._check()
        except RuleEngineError as error:
            problem = str(error)
        if problem:
            pytest.fail(f"{self.path}:{self._line}: {problem}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line - 1, self.name
