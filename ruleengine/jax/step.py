"""A jitted function whose every compilation goes through the engine."""

import functools
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, overload

import jax

from ruleengine import api
from ruleengine.engine.budget import Budget
from ruleengine.errors import InputError, RuleEngineError
from ruleengine.jax import internals, partitioned
from ruleengine.report.report import Report


@dataclass(frozen=True)
class _Program:
    lowered: Any
    plain: Any = None
    """XLA's own executable, where it was built on the way."""


def _target_for(devices: list[Any]) -> str:
    """The built-in cost target for these devices. Every process gives the same answer."""
    if devices and devices[0].platform != "cpu":
        return "tpu" if devices[0].platform == "tpu" else "gpu"
    if len({device.process_index for device in devices}) <= 1:
        return "cpu"
    return "gloo-unmerged" if jax.__version_info__ < (0, 11) else "gloo"


class Step:
    """Call it as you would the function. `report` tells what changed in the latest compilation."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.reports: list[Report] = []
        """One for each signature compiled so far."""
        self._function = function
        self._options = options
        self._name = getattr(function, "__name__", "step")
        self._lock = threading.RLock()
        if internals.is_pmap(function):
            self._call = internals.pmap_over(
                function, functools.lru_cache(maxsize=256)(self._dispatcher)
            )
        else:
            self._call = self._dispatcher(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @property
    def report(self) -> Report:
        if not self.reports:
            raise InputError(f"{self._name} has no report yet: call it, or lower it, first")
        return self.reports[-1]

    def lower(self, *args: Any, **kwargs: Any) -> Any:
        """As `jax.jit(f).lower`, with the optimized program."""
        return self._optimized(self._function.lower(*args, **kwargs)).lowered

    def _dispatcher(self, jitted: Any) -> Callable[..., Any]:
        executables: dict[Hashable, Any] = {}

        def on_miss(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            if internals.is_being_transformed():
                warnings.warn(
                    f"{self._name} is called under jit, grad or vmap, so it becomes part of that "
                    "program and is not optimized; give the outermost function to ruleengine",
                    stacklevel=4,
                )
            if internals.is_being_transformed() or jax.config.values["jax_disable_jit"]:
                return jitted(*args, **kwargs), None
            try:
                signature, dynamic, named = internals.split(jitted, args, kwargs)
            except TypeError:  # An argument that JAX rejects, and says so better.
                jitted.lower(*args, **kwargs)
                raise
            with self._lock:
                if signature not in executables:
                    executables[signature] = self._compile(jitted.lower(*args, **kwargs))
            return internals.call(executables[signature], dynamic, named)

        return internals.dispatcher(jitted, on_miss)

    def _compile(self, lowered: Any) -> Any:
        program = self._optimized(lowered)
        if program.plain is not None and program.lowered is lowered:
            return program.plain
        return program.lowered.compile()

    def _optimized(self, lowered: Any) -> _Program:
        devices, module, plain = internals.devices_of(lowered), internals.module_of(lowered), None
        eligible = len(devices) > 1 and internals.can_be_repartitioned(lowered)
        if eligible and partitioned.needs_partitioning(module):
            plain, hlo = partitioned.compile_and_dump(lowered)
            if not hlo and len({device.process_index for device in devices}) > 1:
                raise RuleEngineError(
                    "XLA did not dump its partitioned program, so the processes could disagree"
                )
            try:
                module = partitioned.as_manual(lowered, plain, hlo)
            except partitioned.NotPartitionedError as error:
                warnings.warn(
                    f"only the collectives written in {self._name} are optimized: {error}",
                    stacklevel=2,
                )
        # No clock may decide anything: processes that reach different programs wait for ever.
        budget = replace(self._options.get("budget") or Budget(), seconds=None)
        options = {"target": _target_for(devices), "name": f"<{self._name}>", **self._options}
        result = api.optimize(module, **{**options, "budget": budget})
        self.reports.append(result.report)
        changed = internals.with_module(lowered, result.module) if result.report.fired else lowered
        return _Program(changed, plain)


@overload
def optimize(function: Callable[..., Any], /, **options: Any) -> Step: ...
@overload
def optimize(**options: Any) -> Callable[[Callable[..., Any]], Step]: ...
def optimize(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Optimize a `jax.jit` or `jax.pmap` function; any other is jitted first. Also a decorator.

    The options are those of `ruleengine.optimize`. The target defaults to the one for the devices.
    """
    if function is None:
        return functools.partial(optimize, **options)
    internals.check_version()
    if not callable(function):
        raise InputError(f"expected a function, not {type(function).__name__}")
    api.optimize("", **options)  # A wrong option or rule is reported now, not at the first call.
    if isinstance(function, Step):
        function = function._function
    staged = internals.is_jit(function) or internals.is_pmap(function)
    return Step(function if staged else jax.jit(function), options)
