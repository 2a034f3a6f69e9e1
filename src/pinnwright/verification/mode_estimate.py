"""How wrong a fit of several modes may be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.fit import CellFit
from pinnwright.cells.mosaic import Mosaic
from pinnwright.newton.mesh import Mesher
from pinnwright.newton.modes import Masses
from pinnwright.newton.weights import Gauge
from pinnwright.problem.rows import ANYWHERE
from pinnwright.verification.cell_estimate import (
    AGREEING,
    CLEARLY,
    SAFETY,
    CellEstimate,
)
from pinnwright.verification.newton_estimate import least_alignment

ROUGH = 1e-3  # of an eigenvalue's distance from the shift: how far a first iteration goes
NEIGHBOURS = 0.1  # of their distance from the shift: nearer modes are judged as a space, and not one by one
REPEATED = 10.0  # times their error: nearer eigenvalues cannot be told apart


@dataclass(frozen=True, eq=False)
class Spectrum:
    """One fit of the wanted modes, in the order in which they are listed."""

    cells: CellEstimate  # of them all together, with coefficients (modes × unknowns, m)
    values: Array  # complex
    shift: float
    every: Array  # the eigenvalues of the guards too, which follow
    coefficients: Array  # (modes and guards, unknowns, functions)
    bundle: Mosaic  # of those
    shares: Array  # of each mode: its worst case over that of all
    unsolved: float
    blind: Array
    mesher: Mesher
    gauge: Gauge
    masses: Masses
    has_well: bool  # whether an eigenvalue could lie far before the shift

    size = 1.0

    @property
    def fit(self) -> CellFit:
        return self.cells.fit

    @property
    def residual(self) -> float:
        return self.cells.worst

    @property
    def own_errors(self) -> Array:
        """Of each mode, if no other were near."""
        return self.shares * self.cells.error + self.unsolved

    @property
    def repeats(self) -> Array:
        """(modes, modes and guards)"""
        reach = REPEATED * self.own_errors.max() * np.abs(self.values - self.shift)
        return np.abs(self.values[:, None] - self.every) <= reach[:, None]

    @property
    def crowding(self) -> Array:
        """The factor on each mode's error, for the part of it that is a nearby mode."""
        gaps = np.where(self.repeats, np.inf, np.abs(self.values[:, None] - self.every))
        return np.maximum((np.abs(self.every - self.shift) / gaps).max(axis=1), 1.0)

    @property
    def error(self) -> float:
        return float((self.own_errors * np.minimum(self.crowding, 1 / NEIGHBOURS)).max())


def aligned(found: Spectrum, others: Sequence[Spectrum]) -> Spectrum:
    """As for any fit on cells, by the distance from a clearly worse one. It has converged if no mode is new."""
    cells, alike = found.cells, [other for other in others if len(other.values) == len(found.values)]
    is_steady = any(cells.amplification <= AGREEING * other.cells.amplification for other in alike)
    worse = [other for other in alike if CLEARLY * cells.worst < other.residual]
    if not alike:
        return found
    other = min(worse, key=lambda own: own.residual) if worse else alike[-1]
    rows, weights = found.fit.survey
    counted = np.sqrt(weights) * found.fit.factors[: found.coefficients.shape[1], :1]
    new, old = (
        counted * np.nan_to_num(f.bundle.apply(r))
        for f, r in ((found, rows), (other, replace(rows, region=ANYWHERE)))
    )
    new, old = new.reshape(len(new), -1).T, old.reshape(len(old), -1)[: len(other.values)].T
    outside = np.linalg.norm(old - new @ np.linalg.lstsq(new, old)[0], axis=0).max()
    distance = max(outside, (np.abs(other.values - found.values) / np.abs(found.values - found.shift)).max())
    if worse:
        alignment = SAFETY * distance / other.residual
    else:
        alignment = max(cells.shares.sum(), SAFETY * distance) / cells.worst
    alignment = max(alignment, least_alignment(found.mesher.problem))
    return replace(found, cells=replace(cells, alignment=alignment, settled=is_steady))
