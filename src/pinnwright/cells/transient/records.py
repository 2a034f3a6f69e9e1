"""What is kept of a finished step: the solution as Legendre series in time, and the fields that stand for its error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import size_of, tails
from pinnwright.cells.estimate import BAR_NEXT_SHARE, BAR_SAFETY, highest_pairs, pair_factor, random_series
from pinnwright.cells.fluxes import wall_gradients
from pinnwright.cells.indicators import SMOOTH_SHARE
from pinnwright.cells.transient.context import LOWER, MarchContext, StepRoughness
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Step
from pinnwright.cells.transient.steps import Track
from pinnwright.problem.cores import cores_of, is_impulse

NOISES = 2  # random functions of the size of each cell's highest degree: of all degrees, and of that one
# Of a cell's first distance, in the bar of each value there: both companions may meet the solution at one point.
LEVEL_SHARE = 0.2
STEEP = 1e-3  # of its size: an unknown that changes by more within the width of a shock has one
STEEPER = 1.3  # unless a companion with four times the viscosity is within this factor as steep


@dataclass(frozen=True, eq=False)
class StepRecord:
    """A finished step. Its functions are Legendre series in time, of the user's unknowns."""

    start: float
    end: float
    # The solution's modes, their distances from each companion's, and then noise of the size of each cell's highest
    # degree; as polynomials on cells, or as an array with no space.
    functions: Array
    # (5, unknowns): the mean squares of the solution, the two distances, the predicted error and the matching size.
    # With no space, what Newton's method may have left stands for that error.
    squares: Array
    place: Array  # the unit point at which the first distance is largest
    cells: int
    shock_width: float = 0.0  # if the solution is as steep as a shock of that width is
    motion: Motion | None = None  # of the cells
    means: Array = 0.0  # (unknowns,), over the cells and the step
    contraction: float = 0.0  # the rate at which the equations themselves may have shrunk an error

    @property
    def length(self) -> float:
        return self.end - self.start


class Recorder:
    """Turns the steps of the solution and its companions into pieces. The solution's have this many `stages`."""

    def __init__(self, context: MarchContext, stages: int):
        problem = context.problem
        self.context, self.stages, self.evolution = context, stages, problem.evolution
        self._roughest: Array = 0.0  # the mean square of the highest degree in space, at its largest so far
        impulses = (own for own in cores_of(problem.setting) if is_impulse(own, problem.setting))
        ends = np.reshape([(own.centre[0], own.centre[0] + own.radii[0]) for own in impulses], (-1, 2))
        self._impulses = (ends - problem.frame.origin[-1]) / problem.frame.scale[-1]

    def modes(self, track: Track, step: Step) -> Array:
        """(modes, states, cells, user's unknowns, m), with as many modes as the solution has."""
        middle, both = step.span.times(0.5), (step.modes(), step.inner_modes())
        if ((self._impulses[:, 0] < middle) & (middle < self._impulses[:, 1])).any():
            both = (step.end[None],) * 2  # The way through an impulse means nothing, and overshoots.
        states = (modes.reshape(len(modes), -1, track.lines.size) for modes in both)
        own, inner = (track.lines.on_cells(each)[..., : self.evolution.count, :] for each in states)
        found = np.zeros((self.stages + 1, *own.shape[1:]))
        found[: len(own)] = np.where(self.evolution.is_stored[:, None], own, inner)
        return found

    def _on_walls(self, track: Track, step: Step) -> Array:
        """(modes, cells, user's unknowns, d, m): the gradients that give the conserved flux."""
        lines = track.lines
        assert isinstance(lines, OnSpace)
        stages = zip(step.states, step.rates, step.times.tolist(), strict=True)
        found = np.array([wall_gradients(lines.move_to(rate, time), state) for state, rate, time in stages])
        modes = np.tensordot(step.scheme.to_inner_modes, found[:, :, : self.evolution.count], 1)
        return np.concatenate([modes, np.zeros((self.stages + 1 - len(modes), *modes.shape[1:]))])

    def piece(
        self,
        tracks: list[Track],
        steps: list[Step],
        rough: StepRoughness | None,
        sizes: Array,
        matching: Array,
        unsolved: float,
    ) -> StepRecord:
        """Return the record of one step. Newton's method has left no more than `unsolved` times the `sizes`."""
        lines, span = tracks[0].lines, steps[0].span
        own, *others = (self.modes(track, step)[:, 0] for track, step in zip(tracks, steps, strict=True))
        if not isinstance(lines, OnSpace):
            bundle = np.array([own, *(own - other for other in others)])[:, :, 0, :, 0]
            squares = np.vstack([lines.squares(bundle).sum(axis=1), (unsolved * sizes) ** 2, matching**2])
            return StepRecord(span.start, span.end, bundle, squares, np.array([span.end]), 1)
        assert rough is not None
        space, spaces = lines.system.space, [track.lines.system.space for track in tracks[1:]]  # type: ignore[attr-defined]

        def bundled(own: Array, others: list[Array]) -> Array:
            """(cells, 3 × modes, ...)."""
            own, *others = (np.moveaxis(each, 1, 0) for each in (own, *others))
            lower = map(space.transferred, spaces, others)
            return np.concatenate([own, *(own - other for other in lower)], axis=1)

        bundle, gradients = bundled(own, others), None
        by_cell = (bundle.reshape(len(bundle), len(LOWER), -1, *bundle.shape[2:]) ** 2).sum(axis=(2, 4))
        levels = np.hypot(LEVEL_SHARE * np.sqrt(by_cell[:, 1]), unsolved * sizes)
        weights = lines.shares[:, None] * self.context.judged(space)
        if lines.motion:
            weights = weights * lines.motion.stretch(space.mesh.inner_points, span.times(0.5))
        by_cell *= weights[:, None]
        predicted = np.maximum(SMOOTH_SHARE * rough.error * sizes, _beyond_the_series(lines, own, weights))
        squares = np.vstack([by_cell.sum(axis=0) @ lines.groups, predicted**2, matching**2])
        by_mode = tails(bundle[:, : self.stages + 1], space.degree, space.dim, BAR_NEXT_SHARE)
        at_ends = (2 * np.arange(self.stages + 1) + 1) @ by_mode
        layers = BAR_SAFETY**2 * rough.indicators.layers[:, 0, : len(sizes)]
        if self.context.is_undamped:
            # Roughness that fades there was damped by the steps, and is still an error.
            self._roughest = np.maximum(self._roughest, lines.shares @ at_ends)
            at_ends = np.maximum(at_ends, self._roughest)
        heights = np.sqrt(at_ends * rough.indicators.peaking[:, None] ** 2 + layers)[:, None, :, None]
        firsts = np.array([1, spaces[0].cell_size])[:, None, None]
        noise = heights * random_series(self.context.rng, bundle[:, :NOISES].shape, firsts)
        noise[:, -1, :, 0] = levels
        bundle = np.concatenate([bundle, noise], axis=1)
        if self.context.corners.is_strong.any():  # With no such corner, plain slopes do as well.
            first, *rest = map(self._on_walls, tracks, steps)
            gradients = np.pad(bundled(first, rest), ((0, 0), (0, NOISES), (0, 0), (0, 0), (0, 0)))
        worst = space.mesh.inner_points[(by_cell[:, 1] / sizes**2).sum(axis=1).argmax()]
        return StepRecord(
            span.start,
            span.end,
            space.field(bundle, gradients),
            squares,
            np.append(worst, span.end),
            len(space.volumes),
            lines.shock_width * _is_steep(tracks, steps, sizes),
            lines.motion,
            (weights * own[0, :, :, 0]).sum(axis=0),
        )


def _beyond_the_series(lines: OnSpace, modes: Array, weights: Array) -> Array:
    """Return for each unknown the error that follows from the decay of its series by pairs of degrees.

    `modes` are (modes, cells, unknowns, m), and `weights` (cells, unknowns).
    """
    space = lines.system.space
    top, below = highest_pairs(modes, space.degree, space.dim)
    parts = top, below, top[..., : size_of(space.degree - 1, space.dim)]
    top, below, last_but_one = (
        np.sqrt(((own**2).sum(axis=(0, 3)) * weights).sum(axis=0) @ lines.groups) for own in parts
    )
    return pair_factor(top, below) * last_but_one


def _is_steep(tracks: list[Track], steps: list[Step], sizes: Array) -> bool:
    """Say whether the viscosity, and not the equation, limits the slopes. More viscosity then lessens them."""
    own, last = tracks[0].lines, tracks[-1].lines
    assert isinstance(own, OnSpace) and isinstance(last, OnSpace)
    if not own.shock_width:
        return False
    slopes = own.steepest(steps[0].end)
    return bool(
        ((slopes * own.shock_width > STEEP * sizes) & (slopes > STEEPER * last.steepest(steps[-1].end))).any()
    )
