"""The bytes of a file or a stream, up to a limit."""

import os
from os import PathLike
from typing import BinaryIO

from ruleengine.errors import InputError, Position

MAX_BYTES = 1 << 30


def read_stream(stream: BinaryIO, name: str) -> bytes:
    pieces, size = [], 0
    while piece := stream.read(1 << 24):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_BYTES:
            raise InputError("the input is larger than 1 GiB", Position(name))
    return b"".join(pieces)


def read_file(path: str | PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return file.read() if 0 < size <= MAX_BYTES else read_stream(file, str(path))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the file: {cause}", Position(str(path))) from None
