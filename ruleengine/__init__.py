"""Rewrite rules for distributed tensor programs: written in YAML, fuzzed, and applied to MLIR."""

import importlib
from typing import TYPE_CHECKING, Any

from ruleengine.errors import (
    Diagnostic,
    InputError,
    InvalidProgramError,
    RuleEngineError,
    RuleError,
    UnknownError,
)

if TYPE_CHECKING:
    from ruleengine.api import Result, optimize, validate
    from ruleengine.engine.budget import Budget
    from ruleengine.engine.build import Builder
    from ruleengine.engine.facts.loops import Loop
    from ruleengine.engine.graph import Graph
    from ruleengine.engine.terms import Term
    from ruleengine.groups.process_groups import ProcessGroups
    from ruleengine.groups.slices import ReplicaToDeviceMap
    from ruleengine.ir.assignment import GroupAssignment
    from ruleengine.report.report import Report

__version__ = "0.1.1"

__all__ = [
    "Budget",
    "Builder",
    "Diagnostic",
    "Graph",
    "GroupAssignment",
    "InputError",
    "InvalidProgramError",
    "Loop",
    "ProcessGroups",
    "ReplicaToDeviceMap",
    "Report",
    "Result",
    "RuleEngineError",
    "RuleError",
    "Term",
    "UnknownError",
    "optimize",
    "validate",
]

# Imported on first use, so that `ruleengine --help` loads neither MLIR nor egglog.
_HOMES = {
    "Budget": "engine.budget",
    "Builder": "engine.build",
    "Graph": "engine.graph",
    "GroupAssignment": "ir.assignment",
    "Loop": "engine.facts.loops",
    "ProcessGroups": "groups.process_groups",
    "ReplicaToDeviceMap": "groups.slices",
    "Report": "report.report",
    "Term": "engine.terms",
}


def __getattr__(name: str) -> Any:
    if name in ("jax", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "jax", "testing"]
