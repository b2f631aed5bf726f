"""Seeing across calls: private functions with or next to collectives are inlined on trial."""

import graphlib
import re
from collections.abc import Iterable
from typing import Any

from ruleengine.dialects.collectives import COLLECTIVES
from ruleengine.dialects.registry import LOOPS, classify
from ruleengine.ir.text import STRING
from ruleengine.ir.view import Op, Place, View

MAX_GROWTH = 500_000
"""The most ops that inlining may add."""

_SMALL = 32
# Properties of unregistered ops cannot be listed, only asked for by name.
_SYMBOL_PROPERTIES = (
    *("f", "func", "callee", "cond", "body"),
    *("then_branch", "else_branch", "branches"),
)
_SYMBOL = re.compile(rf"@(?=({STRING})|([\w$.]+))")
_PLAIN_FUNCTION = {"sym_name", "sym_visibility", "function_type"}


class CallGraph:
    """Functions go by their number in the view, which is the same in every parse of a program."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.functions = view.named("func.func")
        numbers = {function: number for number, function in enumerate(self.functions)}
        self.inlined: frozenset[int] = frozenset()
        self._owners: dict[Any, set[int]] = {}
        """The inlined functions in which each location occurs. Their copies keep theirs."""
        self.calls: dict[int, list[tuple[Op, int]]] = {}
        """For each function, the calls in it and whom they call."""
        for call in view.named("func.call"):
            caller, callee = _function_of(call), view.callee(call)
            if caller in numbers and callee in numbers:
                self.calls.setdefault(numbers[caller], []).append((call, numbers[callee]))
        graph = {n: [callee for _, callee in calls] for n, calls in self.calls.items()}
        try:
            self.callees_first = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError:
            self.callees_first = []

    def worth_inlining(self) -> frozenset[int]:
        if not self.callees_first:
            return frozenset()
        names = [name for name in self.view.by_name if classify(name)[1] in COLLECTIVES]
        collectives = self.view.named(*names)
        holders = {_function_of(op) for op in collectives}
        consumers = {user for op in collectives for value in op.results for user in value.users}
        communicating = {op.block for op in collectives}
        chosen: set[int] = set()
        sizes: dict[int, int] = {}
        growth = 0
        for caller in self.callees_first:
            is_called = self.functions[caller] in self.view.calls_to
            sizes[caller] = sum(1 for _ in self.functions[caller].walk()) if is_called else 0
            calls = [(call, n, self.functions[n]) for call, n in self.calls.get(caller, ())]
            communicating.update(call.block for call, _, function in calls if function in holders)
            for call, callee, function in calls:
                holds = function in holders
                indexes = call.block in communicating and _works_on_carried(call)
                if not (holds or indexes or call in consumers) or not _is_plain(call, function):
                    continue
                size = sizes[callee]
                if (holds or size <= _SMALL) and growth + size <= MAX_GROWTH:
                    chosen.add(callee)
                    growth, sizes[caller] = growth + size, sizes[caller] + size
                    if holds:
                        holders.add(self.functions[caller])
                        consumers.update(user for value in call.results for user in value.users)
        return frozenset(chosen)

    def needed(self, changes: Iterable[list[Place]]) -> frozenset[int]:
        """The inlined functions whose boundary a change crossed, and those that call them."""
        chosen, owners = self.inlined, self._owners
        needed: set[int] = set()
        for places in changes if chosen else ():
            locations = [location.attr for _, location in places]
            homes = {frozenset(owners.get(location, ())) for location in locations}
            if len(homes) > 1 or len(set(locations)) < len(locations):
                needed.update(*homes)
        for caller in self.callees_first:
            callees = (callee for _, callee in self.calls.get(caller, ()))
            if caller in chosen and not needed.isdisjoint(callees):
                needed.add(caller)
        return frozenset(needed)

    def inline(self, chosen: frozenset[int]) -> None:
        """Replace calls to these functions by their bodies. This outdates the view."""
        self.inlined = chosen
        for number in chosen:
            for op in self.functions[number].walk():
                self._owners.setdefault(op.handle.location.attr, set()).add(number)
        still_called = self._named_otherwise()
        for caller in self.callees_first:
            for call, callee in self.calls.get(caller, ()):
                if callee in chosen and _is_plain(call, self.functions[callee]):
                    _inline(call.handle, self.functions[callee].handle)
                else:
                    still_called.add(callee)
        for number in sorted(chosen - still_called):
            self.functions[number].handle.erase()

    def _named_otherwise(self) -> set[int]:
        """The functions that something other than a call may refer to."""
        plain = ("stablehlo.", "chlo.", "sdy.", "func.call", "func.func", "func.return")
        referring = ("composite", "custom_call")
        names = [n for n in self.view.by_name if not n.startswith(plain) or n.endswith(referring)]
        text = " ".join(
            str(op.attribute(name))
            for op in self.view.named(*names)
            for name in (*op.handle.attributes, *_SYMBOL_PROPERTIES)
            if name != "value" or op.name == "func.constant"
        )
        quoted = {name or f'"{bare}"' for name, bare in _SYMBOL.findall(text)}
        return {n for n, f in enumerate(self.functions) if str(f.attribute("sym_name")) in quoted}


def _works_on_carried(call: Op) -> bool:
    """Whether a loop's body passes it a carried value, as `scan` does to read or write a row."""
    in_loop = call.block.parent is not None and call.block.parent.name in LOOPS
    return in_loop and any(not value.op and value.block is call.block for value in call.operands)


def _function_of(op: Op) -> Op | None:
    return next((outer for outer in op.ancestors() if outer.name == "func.func"), None)


def _is_plain(call: Op, function: Op) -> bool:
    """Whether inlining loses nothing: no annotation on the call, the function or its arguments."""
    names = set(function.handle.attributes)
    blank = {
        name
        for name in names & {"arg_attrs", "res_attrs"}
        if not any(map(len, function.attribute(name)))
    }
    return (
        len(function.blocks) == 1
        and len(call.handle.attributes) == 1
        and names - blank == _PLAIN_FUNCTION
        and function.get("sym_visibility") == "private"
    )


def _inline(call: Any, function: Any) -> None:
    copy = function.clone(ip=False).operation
    body = copy.regions[0].blocks[0]
    for argument, operand in zip(body.arguments, call.operands):
        argument.replace_all_uses_with(operand)
    *ops, terminator = body.operations
    for op in ops:
        op.move_before(call)
    for result, returned in zip(call.results, terminator.operands):
        result.replace_all_uses_with(returned)
    call.erase()
    copy.erase()
