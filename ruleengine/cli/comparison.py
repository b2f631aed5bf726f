"""`ruleengine verify`."""

from argparse import Namespace

from ruleengine.cli import files
from ruleengine.cli.status import FINDING, FINE
from ruleengine.testing import verification


def verify(options: Namespace) -> int:
    (before, one), (after, other) = files.program(options.before), files.program(options.after)
    result = verification.verify(
        before,
        after,
        options.numerics,
        seed=options.seed,
        grid=options.grid,
        backend=options.backend,
        names=(one, other),
    )
    print(result)
    return FINE if result else FINDING
