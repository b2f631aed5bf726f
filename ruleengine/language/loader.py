"""Finding rule files, and loading them into a rule set."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from ruleengine.errors import InputError, Position, RuleError, suggest
from ruleengine.ir.files import read_file
from ruleengine.language import tree
from ruleengine.language.python import public_functions
from ruleengine.language.rules import Kind, Rule, Variant, compile_rule
from ruleengine.language.schema import FILE
from ruleengine.language.syntax import plain_value, scalar_value

DEFAULT_SET = "collectives"
VALIDATION_SET = "validation"
LOWERING_SET = "lower-to-loops"

RulesLike = str | PathLike[str] | Iterable[str | PathLike[str]]
Overrides = tuple[tuple[str, Any], ...]

_PACKAGE = Path(__file__).resolve().parent.parent
LIBRARY = _PACKAGE / "rules" if (_PACKAGE / "rules").is_dir() else _PACKAGE.parent / "rules"
"""Inside the package once installed, and beside it in a checkout."""


@dataclass(frozen=True, eq=False)
class RuleSet:
    rules: tuple[Rule, ...]
    files: tuple[Path, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    @cached_property
    def variants(self) -> dict[Kind, list[Variant]]:
        return {
            kind: [v for r in self.rules if r.kind is kind for v in r.variants] for kind in Kind
        }

    def without(self, names: Iterable[str]) -> "RuleSet":
        return _without(self, frozenset(self.named(name).name for name in names))

    def only(self, kind: Kind) -> "RuleSet":
        return _without(self, frozenset(rule.name for rule in self if rule.kind is not kind))

    def named(self, name: str) -> Rule:
        for rule in self.rules:
            if rule.name == name:
                return rule
        raise InputError(f"there is no rule '{name}'{suggest(name, (r.name for r in self.rules))}")


@lru_cache(maxsize=256)
def _without(rules: RuleSet, names: frozenset[str]) -> RuleSet:
    kept = tuple(rule for rule in rules if rule.name not in names)
    return RuleSet(kept, rules.files, rules.parameters) if names else rules


def built_in_sets() -> list[str]:
    return sorted(path.name for path in LIBRARY.iterdir() if any(path.glob("*.yaml")))


def rule_files(rules: RulesLike) -> list[Path]:
    """The files that set names, files and folders stand for, each once."""
    files: dict[Path, Path] = {}
    for entry in _listed(rules):
        if not isinstance(entry, str | PathLike):
            raise InputError(f"rules are named by a set's name or a path, not by {entry!r}")
        if "\n" in str(entry):
            raise InputError("rules are named by a path; save the YAML in a file")
        built_in = isinstance(entry, str) and entry.isascii() and entry.replace("-", "").isalpha()
        path = LIBRARY / entry if built_in and entry in built_in_sets() else Path(entry)
        if path.is_dir():
            found = sorted(
                p for p in path.rglob("*") if p.suffix in (".yaml", ".yml") and p.name[0] != "."
            )
            if not found:
                raise RuleError("the folder holds no .yaml file", Position(str(path)))
        elif built_in and not path.exists():
            raise RuleError(
                f"there is no rule set or file '{entry}'{suggest(str(entry), built_in_sets())}"
            )
        else:
            found = [path]
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def load(rules: RulesLike, parameters: Mapping[str, Any] | None = None) -> RuleSet:
    """Load and check rules. A file is compiled again only when it or its Python file changes."""
    overrides = tuple((name, _typed(value)) for name, value in sorted((parameters or {}).items()))
    try:
        files = tuple(_load_file(path, overrides) for path in rule_files(rules))
    except InputError as error:
        raise RuleError(error.message, error.position) from None
    return _join(files, overrides)


def load_with_validation(
    rules: RulesLike, parameters: Mapping[str, Any] | None = None, skip: Iterable[str] = ()
) -> RuleSet:
    """The rules of one run: validation, then those named, less those skipped."""
    loaded = load([VALIDATION_SET, *_listed(rules)], parameters)
    return loaded.without([skip] if isinstance(skip, str) else skip)


def _listed(rules: Any) -> list[Any]:
    return list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]


def _typed(value: Any) -> Any:
    """A parameter's value, as typed on a command line or given in Python."""
    if isinstance(value, str):
        return scalar_value(value)
    if isinstance(value, list | tuple):
        return tuple(value)
    if not isinstance(value, Hashable):
        raise InputError(f"a parameter is a number, a truth value, text or a list, not {value!r}")
    return value


def _overriding(name: str, declared: tree.Node, value: Any) -> Any:
    """The value, if it is of the same sort as the parameter's default."""
    default = plain_value(declared)
    if isinstance(default, tuple) and isinstance(value, str):
        value = tuple(map(scalar_value, value.strip("[]").replace(",", " ").split()))
    if type(value) is not type(default) and {type(value), type(default)} != {int, float}:
        shown = list(default) if isinstance(default, tuple) else declared.text
        raise InputError(f"the parameter '{name}' cannot be {value!r}; its default is {shown}")
    return value


@lru_cache(maxsize=64)
def _join(files: tuple[RuleSet, ...], overrides: Overrides) -> RuleSet:
    by_name: dict[str, Rule] = {}
    for rule in (rule for file in files for rule in file):
        if (first := by_name.setdefault(rule.name, rule)) is not rule:
            raise RuleError(
                f"the name '{rule.name}' is already used at {first.position}", rule.position
            )
    declared = {name: value for file in files for name, value in file.parameters.items()}
    for name, _ in overrides:
        if name not in declared:
            raise InputError(f"no rule file has a parameter '{name}'{suggest(name, declared)}")
    paths = tuple(path for file in files for path in file.files)
    return RuleSet(tuple(by_name.values()), paths, declared)


def _load_file(path: Path, overrides: Overrides) -> RuleSet:
    data = read_file(path, tree.MAX_BYTES)
    fields = _checked_tree(data, str(path)).fields
    python = None
    if "python" in fields:
        module = path.parent / fields["python"].text
        try:
            python = str(module), read_file(module)
        except InputError as error:
            raise RuleError(str(error), fields["python"].position) from None
    return _compile_file(data, path, python, overrides)


@lru_cache(maxsize=256)
def _checked_tree(data: bytes, file: str) -> tree.Node:
    node = tree.parse(data, file)
    FILE.check(node, "a rule file")
    return node


@lru_cache(maxsize=256)
def _compile_file(
    data: bytes, path: Path, python: tuple[str, bytes] | None, overrides: Overrides
) -> RuleSet:
    file = _checked_tree(data, str(path))
    dialects = file.texts_at("dialect", ("stablehlo",))
    declared = file.fields_at("parameters")
    parameters = {name: plain_value(node) for name, node in declared.items()}
    parameters |= {n: _overriding(n, declared[n], value) for n, value in overrides if n in declared}
    functions = public_functions(*python) if python else {}
    rules = (compile_rule(node, dialects, parameters, functions) for node in file.items_at("rules"))
    return RuleSet(tuple(rules), (path,), parameters)
