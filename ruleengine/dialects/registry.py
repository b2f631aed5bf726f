"""The dialects by name, and questions about an op of any of them."""

from functools import cached_property, lru_cache
from itertools import filterfalse

from ruleengine.dialects.base import Dialect
from ruleengine.dialects.lmhlo import Lmhlo
from ruleengine.dialects.stablehlo import StableHlo
from ruleengine.dialects.tf import TensorFlow
from ruleengine.ir.view import CALLS, Op, View

DIALECTS: dict[str, Dialect] = {d.name: d for d in (StableHlo(), TensorFlow(), Lmhlo())}
LOOPS = tuple(dialect.loop for dialect in DIALECTS.values() if dialect.loop)

_BY_PREFIX = {prefix: dialect for dialect in DIALECTS.values() for prefix in dialect.prefixes}


@lru_cache(maxsize=1 << 12)
def classify(op_name: str) -> tuple[Dialect | None, str]:
    """An op's dialect, if it has a table, and its kind."""
    dialect = _BY_PREFIX.get(op_name.partition(".")[0])
    return dialect, dialect.kind(op_name) if dialect else op_name


class Purity:
    """Which ops only compute their results. All others keep their order, and are never dropped."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._by_name: dict[str, bool] = dict.fromkeys(("func.return", "func.func", *CALLS), True)

    def __call__(self, op: Op) -> bool:
        return op not in self._impure if op.blocks or op.name in CALLS else self._itself(op)

    @cached_property
    def _impure(self) -> set[Op]:
        view = self._view
        found = list(view.calls_to.get(None, ()))
        for name, ops in view.by_name.items():
            self._itself(ops[0])
            if not self._by_name.get(name):
                found += filterfalse(self._itself, ops)
        return view.running(found)

    def _itself(self, op: Op) -> bool:
        pure = self._by_name.get(op.name)
        if pure is None:
            dialect, kind = classify(op.name)
            pure = dialect is not None and dialect.is_pure(op)
            if kind != "custom_call":  # Its attributes decide.
                self._by_name[op.name] = pure
        return pure
