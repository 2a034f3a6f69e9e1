"""Each part of the package imports only from the parts before it, and no module imports itself by a detour."""

import ast
import graphlib
from pathlib import Path

import pytest

import pinnwright

PACKAGE = Path(pinnwright.__file__).parent
LAYERS = """
    errors limits arrays clock tables geometry cad language problem linalg fields networks.collocation networks.units
    verification contract resuming networks.bounds networks.fitting networks.training networks cells adaptive files
    results running concluding studies options solving sweeping theory cli __main__
""".split()  # noqa: SIM905
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from names


def layer_of(name):
    """The public names reach every layer below the command."""
    return next((own for own in LAYERS if f"{name}.".startswith(f"{own}.")), "cli")


def name_of(module):
    return ".".join(module.with_suffix("").parts)


def imported_parts(path):
    for package, _, name in (name.partition(".") for name in imported_names(path)):
        if package == "pinnwright" and name != "__version__":
            yield layer_of(name)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downwards(layer):
    upward = [
        f"{module} imports {part}"
        for module in MODULES
        if layer_of(name_of(module)) == layer
        for part in imported_parts(PACKAGE / module)
        if LAYERS.index(part) > LAYERS.index(layer)
    ]
    assert not upward


def test_every_module_is_in_a_layer():
    tops = {layer.partition(".")[0] for layer in LAYERS}
    assert {module.parts[0].removesuffix(".py") for module in MODULES} == {*tops, "__init__"}


def test_there_is_no_import_cycle():
    paths = {".".join(("pinnwright", *m.with_suffix("").parts)): m for m in MODULES if m.stem != "__init__"}
    graph = {
        name: {
            m
            for found in imported_names(PACKAGE / path)
            for m in (found, found.rpartition(".")[0])
            if m in paths
        }
        for name, path in paths.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)
