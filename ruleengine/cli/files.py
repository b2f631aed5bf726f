"""Reading the command's input and writing its output."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from ruleengine.errors import InputError, Position
from ruleengine.ir.files import read_stream


def program(argument: str) -> tuple[bytes | Path, str]:
    """The program that an argument names, and its name in messages. `-` is standard input."""
    if argument != "-":
        return Path(argument), argument
    return read_stream(sys.stdin.buffer, "<stdin>"), "<stdin>"


def write_all(outputs: Mapping[str, str]) -> None:
    """Write each text to its path, or to standard output for `-`. No file is ever half written."""
    staged: list[tuple[Path, Path]] = []
    try:
        for name, text in outputs.items():
            with _naming(name):
                target = Path(name).resolve()
                if name != "-" and target.is_dir():
                    raise IsADirectoryError(0, "it is a folder")
                if name == "-" or (Path(name).exists() and not target.is_file()):
                    continue
                draft = target.with_name(f".ruleengine-{secrets.token_hex(6)}.tmp")
                staged.append((draft, target))
                draft.write_bytes(_encoded(text))
                if target.exists():
                    shutil.copymode(target, draft)
        targets = {target for _, target in staged}
        for draft, target in staged:
            with _naming(str(target)):
                os.replace(draft, target)
        for name, text in outputs.items():
            if name == "-":
                sys.stdout.buffer.write(_encoded(text))
                sys.stdout.flush()
            elif Path(name).resolve() not in targets:  # A device or a pipe cannot be replaced.
                with _naming(name):
                    Path(name).write_bytes(_encoded(text))
    finally:
        for draft, _ in staged:
            with contextlib.suppress(OSError):
                draft.unlink()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", Position(name)) from None
