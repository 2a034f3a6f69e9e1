"""Each part of the package imports only from the parts before it."""

import ast
from pathlib import Path

import pytest

import pinnwright

PACKAGE = Path(pinnwright.__file__).parent
LAYERS = [
    *("errors", "limits", "arrays", "storable"),
    *("tables", "geometry", "language", "problem", "models", "fitting"),
    *("verification", "results", "methods", "theory", "cli", "__main__"),
]
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, part, *_ in (f"{name}.".split(".") for name in names):
            if package == "pinnwright":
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
