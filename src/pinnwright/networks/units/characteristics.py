"""Kinks and sines that travel along the characteristics of a string."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.comparisons import levels_of
from pinnwright.networks.units.bases import Lattice
from pinnwright.networks.units.family import Family, Resolution, Stage, Units
from pinnwright.networks.units.jets import Jet
from pinnwright.networks.units.sines import expected_waves, string_speed
from pinnwright.problem.problem import Problem
from pinnwright.problem.regions import walls_of
from pinnwright.problem.rows import Rows

MOST_KINKS = 60
MOST_PERIODS = 40  # of one window, through which kinks are followed


@dataclass(frozen=True, eq=False)
class Kinks:
    """max(w·x + bias, 0)^power, for powers of 1 and more: corners that travel with a wave."""

    weights: Array  # (m, d)
    biases: Array
    powers: Array

    @property
    def size(self) -> int:
        return len(self.biases)

    def apply(self, rows: Rows) -> Array:
        gradient = {axis: column[:, None] for axis, column in enumerate(self.weights.T)}
        phase = Jet(rows, self.weights @ rows.points.T + self.biases[:, None], gradient)
        return (phase ** self.powers[:, None]).applied * (phase.value > 0)


def _initial_kinks(problem: Problem) -> list[float]:
    """The unit coordinates at which the initial data change formula."""
    levels = (own for own in levels_of(problem.initial_switches)[:MOST_KINKS] if not own.depends_on(1))
    return [wall.origin[0] for level in levels for wall in walls_of(level, problem.frame, 1) or []]


def _kink_units(weights: Array, biases: Array, lowest: int, levels: Sequence[int]) -> Units:
    powers = np.repeat(np.arange(lowest, lowest + levels[0]), len(biases))
    basis = Kinks(np.tile(weights, (levels[0], 1)), np.tile(biases, levels[0]), powers)
    return Units(basis, (powers == powers[-1])[None])


def travelling_kinks(stage: Stage) -> Iterator[Family]:
    """On a string of constant wave speed, the characteristics from the ends and from kinks, reflected."""
    problem, coefficients = stage.problem, stage.problem.equation.form.coefficients
    if not (speed := string_speed(problem)):
        return
    starts = np.array([-1.0, 1.0, *_initial_kinks(problem)])
    moments = speed * np.array([m for m in problem.moments if m <= stage.window[0]])
    # Unfolded by reflection, a front moves along s = x ± speed t, and s repeats every 4 (every 2 if periodic).
    is_periodic = bool(problem.placed("periodic"))
    period = 2.0 if is_periodic else 4.0
    low, high = speed * stage.window[0] - 1, speed * stage.window[1] + 1
    turns = np.arange(low // period, min(high // period + 1, low // period + MOST_PERIODS))
    weights, biases = [], []
    for sign in (1.0, -1.0):
        reflected = [] if is_periodic else 2 - sign * starts
        phases = np.concatenate([sign * starts, reflected, moments + 1, moments - 1])
        phases = np.unique((phases % period).round(13) % period)
        crossing = (phases + period * turns[:, None]).ravel()
        crossing = crossing[(crossing > low + 1e-9) & (crossing < high - 1e-9)]
        weights += [[sign, speed]] * len(crossing)
        biases += list(-crossing)
    # A kink of the first power is a weak solution only of the pure wave equation.
    lowest = 1 if all(len(axes) == 2 for axes in coefficients) else 2
    if 0 < len(biases) <= 4 * MOST_KINKS:
        build = functools.partial(_kink_units, np.array(weights), np.array(biases), lowest)
        resolution = Resolution(2 if len(starts) > 2 or len(moments) else 0, 10)
        yield Family(
            "kinks", "kinks and clashes in the data travel along characteristics", (resolution,), build
        )


@dataclass(frozen=True, eq=False)
class RidgeLattice:
    """A lattice in the one coordinate direction·x."""

    direction: Array  # (d,)
    lattice: Lattice

    @property
    def size(self) -> int:
        return self.lattice.size

    def apply(self, rows: Rows) -> Array:
        first = None if rows.first is None else rows.first @ self.direction[:, None]
        second = rows.quadratic(self.direction[None]).T if rows.order == 2 else None
        return self.lattice.apply(Rows(rows.points @ self.direction[:, None], rows.zeroth, first, second))


def _wave_units(direction: Array, box: Array, levels: Sequence[int]) -> Units:
    ends = np.sort(box * direction, axis=0).sum(axis=1, keepdims=True)
    lattice = Lattice.covering(ends[0], ends[1], levels)
    return Units(RidgeLattice(direction, lattice), lattice.per_unit(lattice.index[:, 0] == levels[0])[None])


def travelling_waves(stage: Stage) -> Iterator[Family]:
    """Sine units in x ± ct, which solve the wave equation: far fewer resolve a pulse than of a full lattice."""
    speed = string_speed(stage.problem, pure=True)
    if not speed:
        return
    box = stage.box
    waves = expected_waves(stage)[0] * (1 + speed * np.ptp(box[:, 1]) / 2)
    resolution = Resolution(int(min(8 + 0.6 * waves, 200)), 600)
    for sign, name in ((1, "left"), (-1, "right")):
        build = functools.partial(_wave_units, np.array([1, sign * speed]), box)
        yield Family(f"waves {name}", "the wave speed is constant", (resolution,), build)
