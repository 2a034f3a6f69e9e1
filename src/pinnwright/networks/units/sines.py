"""The sine units that every region has."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Sphere
from pinnwright.networks.units.bases import Monomials
from pinnwright.networks.units.family import Family, SmoothFactor, Stage, Units
from pinnwright.problem.features import wavenumbers
from pinnwright.problem.forms import zeroth_order
from pinnwright.problem.problem import Problem

FIRST_COUNT = {1: 6, 2: 5, 3: 3, 4: 2}  # frequencies along each axis, by dimension
FIRST_MOST = {1: 400, 2: 20, 3: 5, 4: 3}
MOST = 1500
PER_WAVENUMBER = 0.42  # more frequencies at the start, for each unit of the wavenumber that is expected
FEW = 3  # frequencies at the start, where travelling waves do the work


def expected_waves(stage: Stage) -> Array:
    """The wavenumbers that the data have, or that the operator gives its own solutions."""
    points = stage.body.inside
    waves, rows = wavenumbers(stage.problem, stage.in_time(points)), stage.operator(points)
    if rows.diagonal is not None and not stage.problem.setting.timed:
        with np.errstate(all="ignore"):
            own = np.sqrt(np.nan_to_num(zeroth_order(rows)[:, None] / rows.diagonal, posinf=0).clip(0))
        waves = np.maximum(waves, np.median(own, axis=0))
    return waves * np.ptp(stage.box, axis=0) / 2


def string_speed(problem: Problem, pure: bool = False) -> float:
    """The wave speed in unit coordinates if it is constant along one dimension, else 0.

    With `pure`, also 0 if the equation has terms of lower order.
    """
    found, scale = problem.equation.form.coefficients, problem.frame.scale
    second = {axes: c for axes, c in found.items() if len(axes) == 2}
    is_string = problem.setting.timed and problem.setting.dim == 2 and len(problem.regions) == 1
    if not is_string or set(second) != {(0, 0), (1, 1)}:
        return 0.0
    if not all(c.is_number for c in second.values()) or (pure and len(found) > 2):
        return 0.0
    return float(np.sqrt(-second[0, 0].value / second[1, 1].value) * abs(scale[1]) / scale[0])


def sines(stage: Stage) -> Iterator[Family]:
    """Offer the lattice of sines. On a sphere the square of the last coordinate is a function of the others."""
    on_sphere = isinstance(stage.problem.setting.domain, Sphere)
    axes = [axis for axis in range(stage.problem.setting.dim) if not (on_sphere and axis == stage.space - 1)]
    start = FIRST_COUNT[len(axes)] + PER_WAVENUMBER * expected_waves(stage)[axes]
    most = FEW if string_speed(stage.problem, pure=True) else FIRST_MOST[len(axes)]
    lattice = stage.lattice(axes, np.minimum(start, most).astype(int), MOST)
    assert lattice is not None
    family = Family("sines", "the smooth part of every solution", *lattice, smooth=True)
    yield family.times(_height(stage.space - 1) if on_sphere else None)


def _height(axis: int) -> SmoothFactor:
    def build(levels: Sequence[int]) -> Units:
        return Units(Monomials(np.array([axis]), np.zeros(1), np.array([[0], [1]])), np.zeros((0, 2), bool))

    return SmoothFactor((), build)
