"""Each part of the package imports only from the parts before it, and no module imports itself by a detour."""

import ast
import graphlib
from pathlib import Path

import pytest

import pinnwright

PACKAGE = Path(pinnwright.__file__).parent
LAYERS = [
    *(
        "errors",
        "limits",
        "arrays",
        "clock",
        "tables",
        "geometry",
        "cad",
        "language",
        "problem",
        "linalg",
        "discrete",
        "units",
    ),
    *(
        "cells",
        "verification",
        "contract",
        "training",
        "adaptive",
        "files",
        "results",
        "running",
        "concluding",
        "studies",
        "options",
        "solving",
        "sweeping",
    ),
    *("theory", "cli", "__main__"),
]
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from names


def imported_parts(path):
    for package, part, *_ in (f"{name}.".split(".") for name in imported_names(path)):
        if package == "pinnwright" and part != "__version__":
            yield part if part in LAYERS else "cli"  # the public names reach every layer below it


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downwards(layer):
    upward = [
        f"{module} imports {part}"
        for module in MODULES
        if module.parts[0].removesuffix(".py") == layer
        for part in imported_parts(PACKAGE / module)
        if LAYERS.index(part) > LAYERS.index(layer)
    ]
    assert not upward


def test_every_module_is_in_a_layer():
    assert {module.parts[0].removesuffix(".py") for module in MODULES} == {*LAYERS, "__init__"}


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
