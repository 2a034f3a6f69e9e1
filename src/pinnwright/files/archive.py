"""The container of saved solutions and checkpoints: one .npz of numbered arrays and a JSON manifest."""

import json
import os
import zipfile
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.files.encoding import NUMERIC
from pinnwright.files.output import PathLike, replacing

HEADER_BYTES = 256  # at most, before the numbers of one array
ZIP_OVERHEAD = 1.1  # a file may be this much larger than its members


class TooLarge(ProblemError):
    pass


def write_archive(path: PathLike, title: str, manifest: dict[str, Any], arrays: list[Array]) -> None:
    """Write JSON and arrays to one file. `title` names the manifest, and so tells one kind of archive from another."""
    members: dict[str, Any] = {title: np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    members |= {str(i): array for i, array in enumerate(arrays)}
    sizes = [member.nbytes + HEADER_BYTES for member in members.values()]
    _require_within(sum(sizes), sizes[0], limits.SAVED_BYTES)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


def read_archive(path: PathLike, title: str) -> tuple[dict[str, Any], list[Array]]:
    """The manifest and the arrays. Damage can surface as any exception. No pickle is ever read."""
    _require_within((packed := os.path.getsize(path)) / ZIP_OVERHEAD, 0, limits.SAVED_BYTES)
    with zipfile.ZipFile(path) as archive:

        def array(name: object) -> Array:
            with archive.open(f"{name}.npy") as member:
                found = np.lib.format.read_array(member, allow_pickle=False)
            if found.dtype.kind not in NUMERIC:
                raise TypeError("an array does not hold numbers")
            return found

        sizes = [member.file_size for member in archive.infolist()]
        most_bytes = min(limits.SAVED_BYTES, packed + limits.UNPACKED_BYTES)
        _require_within(sum(sizes), archive.getinfo(f"{title}.npy").file_size, most_bytes)
        return json.loads(array(title).tobytes()), [array(i) for i in range(len(sizes) - 1)]


def _require_within(size: float, text_size: float, most_bytes: int) -> None:
    if size > most_bytes or text_size > limits.SAVED_TEXT_BYTES + HEADER_BYTES:
        raise TooLarge(f"it is over the limit of {most_bytes:,} bytes, or holds too much text.")
