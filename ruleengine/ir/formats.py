"""Programs in other formats than MLIR text, converted to it.

The decoders are C++ that trusts its input, so they run in a child process.
"""

import re

from ruleengine.errors import InputError, Position
from ruleengine.ir.child import ChildError, in_child

_BYTECODE = b"ML\xefR"
_HLO_TEXT = re.compile(r"\s*HloModule\s")
_HLO_SYNTAX = re.compile(r"was parsing (\d+):(\d+): error: (.*?)(?: \^| was parsing |$)")
_SECONDS = 120


def to_mlir_text(program: str | bytes, name: str) -> tuple[str, str]:
    """MLIR text from itself, from bytecode, from a `jax.export` artifact or from XLA's HLO text.

    With it comes a name, which says so when the text's lines are not the file's.
    """
    if isinstance(program, bytes):
        if _BYTECODE in program:
            return _convert(program, name)
        try:
            program = program.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                "the file is not UTF-8 text, MLIR bytecode or a jax.export artifact",
                Position(name, error.object.count(b"\n", 0, error.start) + 1, 1),
            ) from None
    text = program.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _HLO_TEXT.match(text):
        return _convert(text.encode(errors="replace"), name)
    return text, name


def _convert(data: bytes, name: str) -> tuple[str, str]:
    try:
        return str(in_child(_decode, data, _SECONDS)), f"{name} (as MLIR)"
    except ChildError as error:
        if found := _HLO_SYNTAX.search(str(error)):
            raise InputError(found[3], Position(name, int(found[1]), int(found[2]))) from None
        raise InputError(f"cannot decode the program: {error}", Position(name)) from None


def _decode(data: bytes) -> str:
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    from ruleengine.ir.context import new_context

    context = new_context()
    if _BYTECODE not in data:
        from ruleengine.ir.hlo import from_hlo_text

        return str(from_hlo_text(data.decode(), context))
    if not data.startswith(_BYTECODE):
        from jax import export

        return str(export.deserialize(bytearray(data)).mlir_module())
    context.load_all_available_dialects()
    if b"StableHLO_v" in data[:32]:
        module = stablehlo.deserialize_portable_artifact(context, data)
    else:
        module = ir.Module.parse(data, context)
    return str(module.operation.get_asm(enable_debug_info=True))
