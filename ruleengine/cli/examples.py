"""`ruleengine test`."""

from argparse import Namespace

from ruleengine.cli.selection import selected
from ruleengine.cli.status import FINDING, FINE
from ruleengine.language.loader import load
from ruleengine.testing.examples import examples_of


def test(options: Namespace) -> int:
    passed = failed = 0
    for loaded, rule in selected(options):
        problems = [(example, example.check(load(loaded))) for example in examples_of(rule)]
        wrong = [(example, problem) for example, problem in problems if problem]
        label = "FAIL" if wrong else "ok" if problems else "--"
        print(f"{label:<6}{rule.name}: {len(problems) or 'no'} example(s)")
        for example, problem in wrong:
            print(f"{example.position}: {problem}")
        passed, failed = passed + len(problems) - len(wrong), failed + len(wrong)
    print(f"{passed} passed, {failed} failed")
    return FINDING if failed else FINE
