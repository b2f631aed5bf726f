"""Calling a function in a process of its own, for native code that may crash on its input."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any


class ChildError(Exception):
    """The function raised, crashed or ran out of time."""


def in_child(
    function: Callable[[Any], Any],
    argument: Any,
    seconds: float,
    environment: Mapping[str, str] | None = None,
) -> Any:
    # Unlike multiprocessing, this never imports the caller's main script again.
    script = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as child; child._serve()"
    try:
        child = subprocess.run(
            [sys.executable, "-I", "-c", script],
            input=pickle.dumps((function, argument)),
            capture_output=True,
            timeout=seconds,
            env={**os.environ, **(environment or {})},
        )
    except subprocess.TimeoutExpired:
        raise ChildError(f"it took over {seconds} seconds") from None
    if child.returncode:
        lines = child.stderr.decode(errors="replace").splitlines()
        checks = (line[:300] for line in lines if "Check failed" in line)
        raise ChildError(next(checks, "it is damaged or unsupported"))
    succeeded, result = pickle.loads(child.stdout)
    if not succeeded:
        raise ChildError(result)
    return result


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the function prints must not mix with its answer.
    function, argument = pickle.load(sys.stdin.buffer)
    try:
        answer = True, function(argument)
    except Exception as error:
        answer = False, " ".join(str(error).split())[:500] or type(error).__name__
    with answers:
        pickle.dump(answer, answers)
