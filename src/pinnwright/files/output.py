"""Output files, which appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinnwright.errors import ProblemError, quote

PathLike = str | os.PathLike[str]


def suffix_of(path: PathLike, allowed: Sequence[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise ProblemError(f"Cannot write {quote(path)}: its name must end in one of {', '.join(allowed)}.")
    return suffix


@contextlib.contextmanager
def _scratch(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """A new empty file beside the target, removed afterwards, and the target with links followed."""
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError(0, "it is read-only, or is not an ordinary file")
        scratch = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix}")
        scratch.touch(exist_ok=False)
        try:
            yield scratch, target
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise ProblemError(f"Cannot write {quote(path)}: {error.strerror or error}.") from None


def check_writable(path: PathLike) -> None:
    with _scratch(path):
        pass


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if the block finishes."""
    with _scratch(path) as (scratch, target):
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
