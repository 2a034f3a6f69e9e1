"""The classes that a saved solution may hold, under names that never change."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {}


def storable(name: str) -> Callable[[T], T]:
    """Let a frozen dataclass be saved. Its name and its fields' names become part of the file format.

    Fields may hold numbers, text, None, arrays, tuples of these, and other storable objects.
    """

    def register(cls: T) -> T:
        CLASSES[name] = cls
        return cls

    return register
