import ast
import graphlib

from ruleengine.language.loader import built_in_sets, load
from tests.programs import ROOT

LAYERS = "errors groups ir dialects language engine report api testing jax cli".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted((ROOT / "ruleengine").rglob("*.py"))
}


def imported(module, *, annotations=True):
    """The package's modules that one imports, with or without those under TYPE_CHECKING."""
    names, pending = set(), [ast.parse(MODULES[module].read_text())]
    for node in pending:
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif annotations or getattr(getattr(node, "test", None), "id", "") != "TYPE_CHECKING":
            pending += ast.iter_child_nodes(node)
    return names & set(MODULES)


def layer(module):
    return module.split(".")[1]


def test_packages_import_only_those_below_them():
    for module in MODULES:
        if layer(module) in LAYERS:
            allowed = LAYERS[: LAYERS.index(layer(module)) + 1]
            assert set(map(layer, imported(module))) <= set(allowed), module


def test_no_modules_import_one_another():
    graph = {module: imported(module, annotations=False) for module in MODULES}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("ruleengine.errors") < order.index("ruleengine.api")


def test_the_interpreter_is_independent_of_the_engine():
    for module in MODULES:
        if module.startswith("ruleengine.testing.interpreter."):
            assert set(map(layer, imported(module))).isdisjoint({"language", "engine"}), module


def test_the_package_names_no_rule():
    text = "".join(path.read_text() for path in MODULES.values())
    assert [rule.name for rule in load(built_in_sets()) if rule.name in text] == []
