"""A rule file's Python module, the only code that the engine ever runs for an author."""

import inspect
import sys
import traceback
import types
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any

from ruleengine.dialects.base import IllTypedError
from ruleengine.errors import Position, RuleEngineError, RuleError, UnknownError
from ruleengine.language.vocabulary import MAX_ITEMS

Functions = dict[str, Callable[..., Any]]


@lru_cache(maxsize=256)
def public_functions(file: str, source: bytes) -> Functions:
    """Run a module, and give the functions that rules may call."""
    module = types.ModuleType(f"ruleengine_rules_{abs(hash(file))}")
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        position = _raised_at(error, file, getattr(error, "lineno", None) or 1)
        raise RuleError(f"{type(error).__name__}: {error}", position) from None
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and name[0] != "_"
    }


def call_python(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call an author's function. Whatever goes wrong in it becomes an error at its line."""
    try:
        result = function(*arguments, **keywords)
        if not inspect.isgenerator(result):
            return result
        if len(items := list(islice(result, MAX_ITEMS + 1))) > MAX_ITEMS:
            raise ValueError(f"it yields more than {MAX_ITEMS} items")
        return items
    except (UnknownError, IllTypedError, RuleEngineError):
        raise
    except (Exception, SystemExit) as error:
        code = function.__code__
        position = _raised_at(error, code.co_filename, code.co_firstlineno)
        cause = f"{function.__name__} raised {type(error).__name__}: {error}"
        raise RuleError(cause, position) from None


def _raised_at(error: BaseException, file: str, otherwise: int) -> Position:
    """The last line of the file that the error passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    return Position(file, (lines and lines[-1]) or otherwise, 1)
