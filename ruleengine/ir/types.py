"""Types as plain Python values."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ruleengine.errors import UnknownError

_NUMBER = re.compile(r"(i|ui|si|f|bf|tf)(\d+)(E\w+)?")
_SHAPED = re.compile(r"(tensor|memref)<(\*x|(?:(?:\d+|\?)x)*)(complex<\w+>|\w+|!.*)(?:, (.*))?>")
_SHORT = re.compile(r"(\w+|complex<\w+>)\[([\d?,\s]*)\]")


class DType(str):
    """An element type. It equals its MLIR name, so `x.dtype == "f32"` works."""

    @cached_property
    def bits(self) -> int:
        if self.is_complex:
            return 2 * self.part.bits
        if number := _NUMBER.fullmatch(self):
            return int(number[2])
        if self == "index":
            return 64
        raise UnknownError(f"the width of {self} is not known")

    @cached_property
    def kind(self) -> str:
        """One of bool, integer, float, complex and other."""
        if self == "i1":
            return "bool"
        if self.startswith("complex<"):
            return "complex"
        if number := _NUMBER.fullmatch(self):
            return "float" if "f" in number[1] else "integer"
        return "integer" if self == "index" else "other"

    @property
    def part(self) -> "DType":
        """The type of a complex number's two parts; of any other number, its own."""
        return dtype(self[len("complex<") : -1]) if self.is_complex else self

    @property
    def is_bool(self) -> bool:
        return self.kind == "bool"

    @property
    def is_integer(self) -> bool:
        return self.kind == "integer"

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @property
    def is_unsigned(self) -> bool:
        return self.startswith("ui")

    @property
    def is_signed(self) -> bool:
        return self.is_integer and not self.is_unsigned

    @cached_property
    def _numpy(self) -> np.dtype:
        if self.is_integer:
            name = f"{'u' * self.is_unsigned}int{self.bits}"
        elif self.is_float:
            name = self.replace("f", "float", 1).replace("E", "_e").lower()
        else:
            name = f"complex{self.bits}" if self.is_complex else self.kind
        if name in np.sctypeDict:
            return np.dtype(name)
        import ml_dtypes  # It registers its types. Only now, since that can take half a second.

        if not hasattr(ml_dtypes, name):
            raise UnknownError(f"NumPy has no type for {self}")
        return np.dtype(name)

    def numpy(self) -> np.dtype:
        return self._numpy

    @cached_property
    def exists(self) -> bool:
        """Whether a name that someone typed is that of a type of numbers."""
        try:
            return self in DTYPE_NAMES or self.numpy() is not None
        except UnknownError:
            return False


@lru_cache(maxsize=1024)
def dtype(name: str) -> DType:
    return DType(name)


DTYPE_NAMES = (
    *("i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "index"),
    *("f8E4M3FN", "f8E5M2", "bf16", "f16", "f32", "f64"),
)


@dataclass(frozen=True)
class Type:
    """A tensor, a memref or a bare scalar. A dynamic dimension is None; so is an unranked shape."""

    shape: tuple[int | None, ...] | None
    dtype: DType
    container: str = "tensor"
    suffix: str = ""
    """An encoding, layout or memory space."""

    @cached_property
    def static(self) -> bool:
        """Whether this is a plain tensor of numbers whose size is known."""
        plain = self.container == "tensor" and not self.suffix and self.dtype.kind != "other"
        return plain and self.shape is not None and None not in self.shape

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The shape, when all of it is known."""
        if self.shape is None or None in self.shape:
            raise UnknownError(f"the shape of {self} is not static")
        return tuple(size or 0 for size in self.shape)

    @cached_property
    def size(self) -> int:
        return math.prod(self.dims)

    @cached_property
    def bytes(self) -> int:
        return self.size * -(-self.dtype.bits // 8)

    @cached_property
    def known_bytes(self) -> int:
        """The size, and 0 where that is not static."""
        try:
            return self.bytes
        except UnknownError:
            return 0

    @cached_property
    def _text(self) -> str:
        if not self.container:
            return self.dtype
        sizes = ["*"] if self.shape is None else ["?" if n is None else n for n in self.shape]
        suffix = f", {self.suffix}" if self.suffix else ""
        return f"{self.container}<{'x'.join(map(str, [*sizes, self.dtype]))}{suffix}>"

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text


@lru_cache(maxsize=1 << 16)
def tensor(shape: tuple[int, ...], element: str) -> Type:
    return Type(shape, dtype(element))


@lru_cache(maxsize=1 << 16)
def parse_type(text: str) -> Type:
    """Read a type as MLIR prints it."""
    shaped = _SHAPED.fullmatch(text)
    if not shaped:
        return Type((), dtype(text), container="")
    container, sizes, element, suffix = shaped.groups()
    shape = None if sizes == "*x" else _sizes(sizes.split("x"))
    return Type(shape, dtype(element), container, suffix or "")


def parse_short_type(text: str) -> Type | None:
    """Read a tensor type as rule files write it: `f32[4, 8]`."""
    short = _SHORT.fullmatch(text.strip())
    if not short or dtype(short[1]).kind == "other":
        return None
    return Type(_sizes(short[2].replace(",", " ").split()), dtype(short[1]))


def _sizes(words: list[str]) -> tuple[int | None, ...]:
    return tuple(None if "?" in word else int(word) for word in words if word)
