"""Cells on an interval that move with a front, so that it stands still in them and steps can be long.

This is the arbitrary Lagrangian-Eulerian method. During a step the point ξ is at x = ξ + w(ξ) (t - start), where the
velocity w is linear on each cell. `BalanceLaws.moving` writes the laws in ξ. Any w gives the same exact solution, so a
poor one costs steps and no accuracy.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solveh_banded

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.cells.system import System
from pinnwright.cells.tree import Tree
from pinnwright.language.nodes import Partial

LEAST_STRETCH, MOST_STRETCH = 0.5, 2.5  # of a cell in one step
NARROWEST = 1e-8  # in unit coordinates: such a cell is squeezed no further, or its edges would meet
# The weight of ∫ w'², against the squared rates of unknowns of size one. A front must be narrower than about its
# inverse to drag the cells, and those within a front keep their shape.
STIFFNESS = 1.0
# Cells move if the unknowns would else change by this many times their size over the span, and so many times less if
# they do. With less, a step on cells at rest is cheaper, since it keeps its factors.
FAST, GAIN = 4.0, 2.0


@dataclass(frozen=True, eq=False)
class Motion:
    """The velocities of the cells' edges during one step, in unit coordinates."""

    start: float
    edges: Array  # sorted, at the start
    velocities: Array

    @cached_property
    def _strains(self) -> Array:
        return np.diff(self.velocities) / np.diff(self.edges)

    def velocity(self, places: Array) -> Array:
        return np.interp(places, self.edges, self.velocities)

    def strain(self, places: Array) -> Array:
        """Return the slope of the velocity."""
        return self._strains[np.searchsorted(self.edges[1:-1], places)]

    def position(self, places: Array, time: Array) -> Array:
        return places + (time - self.start) * self.velocity(places)

    def stretch(self, places: Array, time: Array) -> Array:
        """Return ∂x/∂ξ."""
        return 1 + (time - self.start) * self.strain(places)

    def origin(self, positions: Array, times: Array) -> Array:
        """Return the places at the start of some points, each of which is given at its own time."""
        elapsed, cells = times - self.start, np.zeros(len(times), int)
        for edge, velocity in zip(self.edges[1:-1], self.velocities[1:-1], strict=True):
            cells += positions > edge + elapsed * velocity
        past = positions - self.edges[cells] - elapsed * self.velocities[cells]
        return self.edges[cells] + past / (1 + elapsed * self._strains[cells])

    @property
    def longest_step(self) -> float:
        shrinking = -self._strains.min() / (1 - LEAST_STRETCH)
        growing = self._strains.max() / (MOST_STRETCH - 1)
        return 1 / max(shrinking, growing, 1e-300)

    def on(self, tree: Tree) -> Motion:
        """Return the motion of other tiles, whose edges take its velocities."""
        edges = edges_of(tree)
        return Motion(self.start, edges, self.velocity(edges))

    def carried_tree(self, tree: Tree, time: float) -> Tree:
        return replace(tree, lows=self.position(tree.lows, time), highs=self.position(tree.highs, time))

    def carried_field(self, field: Polynomials, time: float) -> Polynomials:
        """Return a field on these cells as it lies at a later time."""
        places = {
            own: self.position(getattr(field.atlas, own), time) for own in ("lows", "highs", "positions")
        }
        moved = replace(field.atlas, **places)
        matrices = field.matrices / self.stretch(field.centres, time)[..., None]
        return replace(field, atlas=moved, centres=self.position(field.centres, time), matrices=matrices)

    def chain_rule(
        self, places: Array, times: Array, in_space: int, in_time: int
    ) -> dict[tuple[int, int], Array]:
        """Return a derivative in x and t as the coefficients of those in ξ and t, by their two orders.

        With J = ∂x/∂ξ, a = w/J and b = w'/J: ∂/∂x is ∂/∂ξ over J, and ∂/∂t gains -a ∂/∂ξ. Along that, a changes at
        the rate -2ab and b at -b². The order in time is at most two.
        """
        stretch, k = self.stretch(places, times), in_space
        a, b = self.velocity(places) / stretch, self.strain(places) / stretch
        by_order: list[dict[tuple[int, int], Array]] = [
            {(0, 0): 1.0},
            {(0, 1): 1.0, (1, 0): -a, (0, 0): -k * b},
            {(0, 2): 1.0, (1, 1): -2 * a, (2, 0): a**2}
            | {(0, 1): -2 * k * b, (1, 0): 2 * (k + 1) * a * b, (0, 0): k * (k + 1) * b**2},
        ]
        return {(k + more, order): factor / stretch**k for (more, order), factor in by_order[in_time].items()}


def edges_of(tree: Tree) -> Array:
    return np.unique([tree.lows[tree.tiles], tree.highs[tree.tiles]])


def _slopes(system: System, state: Array) -> Array:
    """Return the (cells, unknowns, points) slopes of a state by the unit coordinate.

    They are lifted, but for an unknown that nothing carries, which at rest has no values on the faces.
    """
    is_carried, parts = system.equations.is_carried, []
    for _, local in system.unstepped(state):
        jets = replace(local, is_lifted=is_carried).jets
        parts.append(np.stack([jets(Partial(j, (0,))) for j in range(len(is_carried))], axis=1))
    return system.space.by_cell(parts) * system.space.frame.scale[0]


def following(
    system: System,
    state: Array,
    rate: Array,
    weights: Array,
    before: Motion | None,
    time: float,
    pinned: Array,
) -> Motion | None:
    """Return the motion in which a state changes least from `time` on, or None if that gains little.

    It minimises ∫ (u_t + w u_x)² + STIFFNESS w'², with (cells, unknowns, points) `weights`, and w = 0 at the
    `pinned` edges. The state and its rate are those at the end of a step, whose cells had the motion `before`.
    """
    space, edges = system.space, edges_of(system.space.mesh.tree)
    before = before or Motion(time, edges, 0 * edges)
    places = space.by_cell([batch.points[..., 0] for batch in space.batches])
    order = np.argsort(places[:, 0])
    rates = space.by_cell([batch.at_points(system.on_cells(rate)[batch.cells]) for batch in space.batches])
    slopes = _slopes(system, state) / before.stretch(places, time)[:, None]
    rates -= before.velocity(places)[:, None] * slopes
    rates, slopes = ((own[:, : weights.shape[1]] * weights)[order] for own in (rates, slopes))

    edges = before.position(edges, time)
    widths, rising = np.diff(edges), (places[order[0]] - before.edges[0]) / np.diff(before.edges)[0]
    hats, measure = np.array([1 - rising, rising]), widths[:, None] * space.batches[0].shares[0]
    stiff, pulled = ((measure * (slopes * own).sum(axis=1)) for own in (slopes, rates))
    own, loads = stiff @ hats.T**2 + STIFFNESS / widths[:, None], -pulled @ hats.T
    is_free = ~np.isin(edges, pinned)
    coupling = (stiff @ hats.prod(axis=0) - STIFFNESS / widths) * is_free[:-1] * is_free[1:]
    diagonal, load = (np.append(each[:, 0], 0) + np.append(0, each[:, 1]) for each in (own, loads))
    velocities = solveh_banded([np.append(0, coupling), diagonal], load * is_free, check_finite=False)
    spared = np.append(0, np.cumsum(-np.diff(velocities).clip(max=0) * (widths < NARROWEST)))
    velocities += spared - np.interp(edges, edges[~is_free], spared[~is_free])

    left = rates + (np.column_stack([velocities[:-1], velocities[1:]]) @ hats)[:, None] * slopes
    at_rest, moving = (np.sqrt((measure[:, None] * each**2).sum()) for each in (rates, left))
    return Motion(time, edges, velocities) if at_rest > max(FAST, GAIN * moving) else None


def drift(system: System, state: Array, gain: Motion) -> Array:
    """Return the rate that a state gains if its cells move faster by the velocities of a motion."""
    space, slopes = system.space, _slopes(system, state)
    parts = [
        own.moments(gain.velocity(own.points[:, None, :, 0]) * slopes[own.cells]) for own in space.batches
    ]
    return system.state_of(space.by_cell(parts))
