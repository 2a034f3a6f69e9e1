"""The container of saved solutions and checkpoints: one .npz of numbered arrays and a JSON manifest.

Objects become a table in that JSON, and only those of a catalogue are ever built from it.
"""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array, is_jax
from pinnwright.errors import ProblemError, quote
from pinnwright.files.catalogue import SAVED, Entry, arguments_of
from pinnwright.files.output import PathLike, replacing

NUMERIC = "biufc"  # the kinds of array that a file may hold
HEADER_BYTES = 256  # at most, before the numbers of one array
Kept = TypeVar("Kept")


class Encoder:
    """Each object enters `objects` once, after its parts, and is referred to by its position."""

    def __init__(self, catalogue: Mapping[str, Entry] = SAVED) -> None:
        self._entries = {entry.build: (name, entry.keys.split()) for name, entry in catalogue.items()}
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
        if type(value) not in self._entries:
            label = getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__)
            raise ProblemError(
                f"The solution cannot be saved: its values depend on {quote(label)}, which is Python "
                "code. Write that function as text, export the values, or keep a network's `parameters`."
            )
        name, keys = self._entries[type(value)]
        parts = [self.encode(getattr(value, argument)) for argument in arguments_of(type(value))[: len(keys)]]
        self.objects.append({"class": name, "fields": dict(zip(keys, parts, strict=True))})
        return {"object": len(self.objects) - 1}


class Decoder:
    """The objects that are rebuilt from the JSON and arrays of an archive."""

    def __init__(self, objects: list[Any], arrays: list[Array], catalogue: Mapping[str, Entry] = SAVED):
        self.arrays = arrays
        self._built: list[tuple[Any, int]] = []  # each object, and its size with shared parts written out
        for stored in objects:
            if stored["class"] not in catalogue:
                raise ProblemError(f"this version does not know its {quote(stored['class'])}. Upgrade it.")
            build, keys = catalogue[stored["class"]]
            self._size = 0
            built = build(*(self.decode(stored["fields"][key]) for key in keys.split()))
            self._built.append((built, self._size))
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


def write_archive(path: PathLike, title: str, manifest: dict[str, Any], arrays: list[Array]) -> None:
    """Write JSON and arrays to one file. `title` names the manifest, and so tells one kind of archive from another."""
    members: dict[str, Any] = {title: np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    members |= {str(i): array for i, array in enumerate(arrays)}
    sizes = [member.nbytes + HEADER_BYTES for member in members.values()]
    _require_within(sum(sizes), sizes[0], limits.SAVED_BYTES, f"Cannot write {quote(path)}: ")
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


def read_archive(path: PathLike, title: str, unpack: Callable[..., Kept], refusal: str, kind: str) -> Kept:
    """Return what `unpack` makes of the manifest and the arrays. No pickle is ever read.

    If that fails, the path and the cause go in the braces of `refusal`. `kind` says what the file should have been.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = [member.file_size for member in archive.infolist()]
            most_bytes = min(limits.SAVED_BYTES, os.path.getsize(path) + limits.UNPACKED_BYTES)
            _require_within(sum(sizes), archive.getinfo(f"{title}.npy").file_size, most_bytes)
            members = (archive.open(f"{name}.npy") for name in [title, *range(len(sizes) - 1)])
            text, *arrays = (np.lib.format.read_array(member, allow_pickle=False) for member in members)
        if any(array.dtype.kind not in NUMERIC for array in arrays):
            raise TypeError("an array does not hold numbers")
        return unpack(json.loads(text.tobytes()), arrays)
    except ProblemError as error:
        cause = str(error)
    except PermissionError as error:
        cause = f"{error.strerror}."
    except Exception:  # damage can surface as any exception, from zipfile to a field's formula
        cause = f"it is not {kind}, or is truncated or damaged."
    raise ProblemError(refusal.format(quote(path), cause))


def _require_within(size: float, text_size: float, most_bytes: int, opening: str = "") -> None:
    if size > most_bytes or text_size > limits.SAVED_TEXT_BYTES + HEADER_BYTES:
        raise ProblemError(f"{opening}it is over the limit of {most_bytes:,} bytes, or holds too much text.")
