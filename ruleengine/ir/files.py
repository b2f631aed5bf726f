"""The bytes of a file or a stream, up to a limit."""

import os
from os import PathLike
from typing import BinaryIO

from ruleengine.errors import InputError, Position

MAX_BYTES = 1 << 30


def read_stream(stream: BinaryIO, name: str, limit: int = MAX_BYTES) -> bytes:
    pieces, size = [], 0
    while piece := stream.read(1 << 16):
        pieces.append(piece)
        _check_size(size := size + len(piece), limit, name)
    return b"".join(pieces)


def read_file(path: str | PathLike[str], limit: int = MAX_BYTES) -> bytes:
    try:
        with open(path, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, limit, str(path))
            return read_stream(file, str(path), limit)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the file: {cause}", Position(str(path))) from None


def _check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise InputError(f"the input is larger than {limit >> 20} MiB", Position(name))
