"""What the readers of drawings and of solids share."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ProblemError("Drawings and solids need an extra: pip install 'pinnwright[cad]'.") from None


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """A damaged file may surface as any exception in the library that reads it."""
    try:
        yield
    except (ProblemError, MemoryError):
        raise
    except Exception as error:
        raise ProblemError(f"{quote(path.name)} is damaged, or is not {kind}: {quote(error)}.") from None


def place(point: Array) -> str:
    return f"({', '.join(f'{own + 0:.6g}' for own in point)})"


def size_note(path: Path, points: Array, unit: str) -> str:
    sides = " × ".join(f"{own:.6g}" for own in np.ptp(points, axis=0))
    return f"{quote(path.name)} measures {sides}{f' {unit}' if unit else ', in no stated unit'}, before any `scale`."


def aligned(points: Array, tolerance: float) -> Array:
    """Make each run of coordinates that differ only by rounding one, so that flat faces are exactly flat."""
    found = points.copy()
    for column in found.T:
        values, numbers, counts = np.unique(column, return_inverse=True, return_counts=True)
        runs = np.cumsum(np.diff(values, prepend=-np.inf) > tolerance) - 1
        commonest = values[np.lexsort((-counts, runs))[np.searchsorted(runs, runs)]]
        commonest[np.abs(commonest) < tolerance] = 0.0
        column[:] = np.where(np.abs(commonest - values) <= tolerance, commonest, values)[numbers]
    return found


def joined(points: Array, tolerance: float) -> Array:
    """For each point, the index of the first of those that are linked to it by steps within the tolerance."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(points).query_pairs(tolerance, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points),) * 2)
    groups = connected_components(links, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]
