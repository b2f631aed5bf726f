"""Running a command, and turning its errors into messages. Each is imported only when run."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from ruleengine.cli.arguments import command_line
from ruleengine.cli.status import FINDING, UNREADABLE
from ruleengine.errors import InvalidProgramError, RuleEngineError


def main(arguments: Sequence[str] | None = None) -> int:
    options = command_line().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if arguments is None:
        # MLIR, egglog and XLA do not return to Python to raise KeyboardInterrupt.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        atexit.register(gc.freeze)  # Taking a large program apart would only delay the exit.
    try:
        module = importlib.import_module(f"ruleengine.cli.{options.module}")
        status: int = getattr(module, options.command)(options)
        sys.stdout.flush()
    except InvalidProgramError as error:
        print("\n".join(finding.with_source() for finding in error.diagnostics), file=sys.stderr)
        return FINDING
    except RuleEngineError as error:
        print(error if error.position else f"ruleengine: {error}", file=sys.stderr)
        return UNREADABLE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except (OSError, MemoryError) as error:
        print(f"ruleengine: {error or 'out of memory'}", file=sys.stderr)
        return UNREADABLE
    return status
