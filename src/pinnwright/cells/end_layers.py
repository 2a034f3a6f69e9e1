"""The layer at the held end of a slender part, which a long cell lacks at every degree.

A clamp stops a beam's section from warping, within about one thickness (Saint-Venant's principle). A long cell's wall
has a penalty that is far too weak for that, so its section warps and the whole beam is too soft. A step δ that varies
along the wall with wavenumber k would cost the energy k ∮ stiffness δ². What the penalty lacks of it is measured here.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.batches import WALL_RIDGE, transposed
from pinnwright.cells.system import System
from pinnwright.cells.walls import WallTerms
from pinnwright.language.nodes import Partial

LONG = 4.0  # times its least width: in a cell that is less deep behind a wall, the penalty is strong enough


class _Ends(NamedTuple):
    """The walls of one batch's long cells."""

    walls: WallTerms
    some: Array  # those cells' places among the walls
    weights: Array  # (states, cells, points, unknowns): the lacking penalty, times the weights of quadrature
    steps: Array  # likewise


class EndLayers:
    """Those layers in some states of a system. One unknown has none that reach beyond themselves."""

    def __init__(self, system: System, states: Array, may_have_any: bool):
        self.system, self._states, self._ends = system, states, list[_Ends]()
        if system.equations.laws.setting.count == 1 or system.space.dim == 1 or not may_have_any:
            return
        held = [terms.walls for terms in system.batches if terms.walls and terms.walls.has_steps]
        long = [_long_cells(walls) for walls in held]
        by_batch = zip(*map(system.wall_steps, states), strict=True) if any(map(len, long)) else ()
        for walls, some, each in zip(held, long, by_batch, strict=False):
            if len(some):
                steps = np.array(each)[:, some]
                lacking = _wavenumbers(walls, some, steps) - walls.steepness[some, :, None]
                stiffness = np.abs(walls.stiffness[some].diagonal(axis1=2, axis2=3))
                weights = lacking.clip(0) * stiffness * walls.wall.weights[some, :, None]
                self._ends.append(_Ends(walls, some, weights, steps))

    def loads(self) -> Array:
        """Return for each state the load that would hold its walls, whose response is the error."""
        found = np.zeros_like(self._states)
        for walls, some, weights, steps in self._ends:
            moments = transposed(weights * steps) @ walls.wall.values[some]
            self.system.on_cells(found)[:, walls.cells[some]] = moments
        return found

    def errors(self, adjoints: Array) -> Array:
        """Return the (adjoints, cells) errors that the layers cause in the quantities whose adjoints these are."""
        parts = (self.system.on_cells(own) for own in (self.loads(), adjoints))
        return np.abs(np.multiply(*parts).sum(axis=(2, 3)))

    @property
    def shares(self) -> Array:
        """Return the energy that each cell lacks, over that of the whole first state."""
        found, system, dim = np.zeros(len(self.system.space.volumes)), self.system, self.system.space.dim
        for walls, some, weights, steps in self._ends:
            found[walls.cells[some]] = (weights[0] * steps[0] ** 2).sum(axis=(1, 2))
        if not found.any():
            return found
        energy, parameters = found.sum(), system.parameters_of(self._states[0])
        for terms, local in zip(system.batches, system.locals_of(self._states[0]), strict=True):
            values = terms.values(local.jets, parameters)
            fluxes = np.ndindex(system.equations.laws.count, dim)
            work = sum(values[e * (1 + dim) + 1 + i] * local.jets(Partial(e, (i,))) for e, i in fluxes)
            energy += terms.volumes @ (np.abs(work) * terms.batch.shares).sum(axis=1)
        return found / energy

    @property
    def ways(self) -> Array:
        """Return the (cells, d) outward normal of each cell's layer, along the axis that is nearest to it; or zero."""
        found = np.zeros((len(self.system.space.volumes), self.system.space.dim))
        for walls, some, weights, steps in self._ends:
            energies = (weights * steps**2).sum(axis=(0, 3))
            normals = walls.wall.unit_normals[some, energies.argmax(axis=1)] * energies.any(axis=1)[:, None]
            is_nearest = np.abs(normals) == np.abs(normals).max(axis=1, keepdims=True)
            found[walls.cells[some]] = np.sign(normals) * is_nearest
        return found


def _long_cells(walls: WallTerms) -> Array:
    matrices = walls.space.matrices[walls.cells]
    behind = np.linalg.norm(walls.wall.normals @ transposed(matrices), axis=2)  # 2 over the depth
    is_long = LONG * behind < np.linalg.norm(matrices, axis=2).max(axis=1, keepdims=True)
    return np.flatnonzero((is_long & walls.stepping.any(axis=(2, 3))).any(axis=1))


def _wavenumbers(walls: WallTerms, some: Array, steps: Array) -> Array:
    """Return the size of the steps' slopes along each cell's walls, over their own; as (states, cells, 1, unknowns)."""
    values, normals = walls.wall.values[some], walls.wall.normals[some]
    shares = walls.wall.weights[some, :, None] * walls.stepping[some].any(axis=(2, 3))[..., None]
    shares = shares / shares.sum(axis=1, keepdims=True)
    tests = transposed(values * shares)
    series = np.linalg.solve(tests @ values + WALL_RIDGE * np.eye(values.shape[2]), tests @ steps)
    slopes = values[:, None] @ walls.batch.slopes[walls.wall.rows[some]] @ series[:, :, None]
    across = (slopes * transposed(normals)[..., None]).sum(axis=2)
    along, own = (
        (shares * each).sum(axis=2, keepdims=True) for each in ((slopes**2).sum(axis=2) - across**2, steps**2)
    )
    return np.sqrt(along.clip(0) / np.where(own > 0, own, np.inf))
