"""`ruleengine fuzz`, in its four modes: each rule, each guard, a campaign, and a replay."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from ruleengine.cli import files
from ruleengine.cli.selection import selected
from ruleengine.cli.status import FINDING, FINE
from ruleengine.errors import InputError
from ruleengine.language.loader import DEFAULT_SET, load
from ruleengine.language.rules import Kind, Rule
from ruleengine.testing import counterexamples, workers
from ruleengine.testing import fuzz as fuzzer
from ruleengine.testing.campaign import Setup, Tally, campaign
from ruleengine.testing.trial import Outcome

_CAMPAIGN_SECONDS = 60

Subject = tuple[list[str], Rule, int | None]
"""The sets and files that hold a rule, the rule, and the number of a guard to drop from it."""


def fuzz(options: Namespace) -> int:
    if options.seconds is not None and not options.campaign:
        raise InputError("--seconds goes with --campaign")
    if options.programs == 0:
        raise InputError("--programs must be at least 1")
    options.jobs = options.jobs or workers.cores()
    if options.replay:
        return _replay(options)
    if options.campaign:
        return _campaign(options)
    return _each_guard(options) if options.guards else _each_rule(options)


def _replay(options: Namespace) -> int:
    outcome = counterexamples.Saved.read(Path(options.replay)).replay(options.rules)
    if outcome.fault:
        print(f"still refuted\n{outcome}")
        return FINDING
    print(f"no longer refuted: {'the results agree' if outcome.fired else 'no rule fires'}")
    return FINE


def _each_rule(options: Namespace) -> int:
    subjects, failed = [(batch, rule, None) for batch, rule in selected(options)], 0
    for (batch, rule, _), verdict in zip(subjects, _verdicts(subjects, options)):
        if verdict.passed:
            count = f"{verdict.fired} of {verdict.tried}"
            print(f"{'ok':<6}{rule.name}: fired on {count} programs", flush=True)
            continue
        failed += 1
        print(f"{'FAIL':<6}{rule.name} ({rule.position}): {verdict.problem}", flush=True)
        if verdict.counterexample:
            _save(verdict.counterexample, batch, rule.name, options)
    print(f"{len(subjects) - failed} passed, {failed} failed")
    return FINDING if failed else FINE


def _each_guard(options: Namespace) -> int:
    subjects = [
        (batch, rule, guard)
        for batch, rule in selected(options)
        if rule.kind is not Kind.REQUIRE
        for guard in range(len(rule.variants[0].guards))
    ]
    idle = 0
    for (_, rule, guard), verdict in zip(subjects, _verdicts(subjects, options)):
        label = "needed"
        if not verdict.counterexample:
            label, idle = "NOT NEEDED" if verdict.fired else "NEVER FIRED", idle + 1
        print(f"{label:<12}{rule.name}: {rule.variants[0].guards[guard].text}", flush=True)
    advice = ": they are about cost, or can go" if idle else ""
    print(f"{idle} of {len(subjects)} guard(s) were needed by no counterexample{advice}")
    return FINE


def _verdicts(subjects: Sequence[Subject], options: Namespace) -> Iterator[fuzzer.Verdict]:
    programs = options.programs or fuzzer.PROGRAMS
    tasks = [(batch, rule.name, guard, options.seed, programs) for batch, rule, guard in subjects]
    return workers.in_order(_fuzz_one, tasks, min(options.jobs, len(tasks)))


def _fuzz_one(task: tuple[list[str], str, int | None, int, int]) -> fuzzer.Verdict:
    """Rules hold closures, which cannot be sent to a worker, so it loads them itself."""
    rules, name, guard, seed, programs = task
    rule = load(rules).named(name)
    if guard is None:
        return fuzzer.fuzz(rule, seed, programs)
    return fuzzer.fuzz(fuzzer.without_guard(rule, guard), seed, programs, shrink=False)


def _save(outcome: Outcome, rules: list[str], origin: str | Setup, options: Namespace) -> None:
    name, text = counterexamples.to_file(outcome, rules, origin)
    path = Path(options.save, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_all({str(path): text})
    print(f"replay with: ruleengine fuzz --replay {path}\n", flush=True)


def _campaign(options: Namespace) -> int:
    rules, programs, seconds = options.rules or [DEFAULT_SET], options.programs, options.seconds
    names = [rule.name for rule in load(rules) if rule.kind is not Kind.REQUIRE]
    if seconds is None and not programs:
        seconds = _CAMPAIGN_SECONDS
    tally, start = Tally(), time.monotonic()
    unit = " programs" if programs else " s"
    with tqdm(total=programs or seconds, unit=unit, disable=None, leave=False) as bar:
        for tally in campaign(rules, options.seed, programs, seconds, options.jobs):
            done = tally.programs if programs else int(min(time.monotonic() - start, seconds))
            bar.update(done - bar.n)
    elapsed, width = time.monotonic() - start, max(map(len, names), default=0)
    for name in names:
        print(f"{name:<{width}}  {tally.fired[name] or 'never':>8}")
    counts = f"{tally.programs} programs, {tally.changed} changed, {tally.skipped} more skipped"
    rate = tally.programs / elapsed / options.jobs
    print(f"{counts}, in {elapsed:.0f} s: {rate:.0f} a second on each of {options.jobs} core(s)")
    if tally.failure:
        outcome, setup = tally.failure
        print(f"FAIL  {', '.join(dict.fromkeys(outcome.fired))}\n{outcome}")
        _save(outcome, rules, setup, options)
        return FINDING
    print("found nothing" if tally.changed else "FAIL  no rule fired, so nothing was checked")
    return FINE if tally.changed else FINDING
