"""Storable objects as a JSON table and a list of arrays, and back. Only registered classes are built."""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array, is_jax
from pinnwright.errors import ProblemError, quote
from pinnwright.storable import CLASSES
from pinnwright.tables import Table

NUMERIC = "biufc"  # the kinds of array that a file may hold
PACKAGES = ("models", "geometry", "problem", "verification", "fitting")  # where storable classes live


class Encoder:
    """Each object enters `objects` once, after its parts, and is referred to by its position."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}  # holding the object keeps its id its own

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, complex):
            return {"complex": [value.real, value.imag]}
        if isinstance(value, tuple | list):
            return [self.encode(item) for item in value]
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._entered(value)
        return self._seen[id(value)][1]

    def _entered(self, value: Any) -> dict[str, int]:
        if (isinstance(value, np.ndarray) or is_jax(value)) and np.asarray(value).dtype.kind in NUMERIC:
            self.arrays.append(np.asarray(value))
            return {"array": len(self.arrays) - 1}
        if isinstance(value, Table):
            name, parts = "table", {"sheet": value.sheet}
        else:
            name = next((name for name, cls in CLASSES.items() if cls is type(value)), "")
            if not name:
                label = getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__)
                raise ProblemError(
                    f"The solution cannot be saved: its values depend on {quote(label)}, which is Python "
                    "code. Write that function as text, or export the values."
                )
            parts = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init
            }
        entry = {"class": name, "fields": {key: self.encode(part) for key, part in parts.items()}}
        self.objects.append(entry)
        return {"object": len(self.objects) - 1}


class Decoder:
    def __init__(self, objects: list[dict[str, Any]], arrays: list[Array]):
        self.arrays = arrays
        self._built: list[tuple[Any, int]] = []  # each object, and its size with shared parts written out
        for entry in objects:
            self._size = 0
            parts = {key: self.decode(part) for key, part in entry["fields"].items()}
            self._built.append((_class_named(entry["class"])(**parts), self._size))
        self._size = 0

    def decode(self, value: Any) -> Any:
        self._size += 1
        if self._size > limits.SAVED_PARTS:
            raise ProblemError(f"it expands past the limit of {limits.SAVED_PARTS} parts.")
        if isinstance(value, list):
            return tuple(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if "object" in value:
            built, size = self._built[value["object"]]
            self._size += size
            return built
        return self.arrays[value["array"]] if "array" in value else complex(*value["complex"])


def _modules() -> Iterator[str]:
    for name in PACKAGES:
        package = importlib.import_module(f"pinnwright.{name}")
        yield from (module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))


def _class_named(name: str) -> type:
    """A class registers when its module is imported, so our own modules are imported until it has."""
    if name == "table":
        return Table
    modules = _modules()
    while name not in CLASSES:
        if (module := next(modules, None)) is None:
            raise ProblemError(
                f"it holds a {quote(name)}, which this version does not know. Upgrade pinnwright."
            )
        importlib.import_module(module)
    return CLASSES[name]
