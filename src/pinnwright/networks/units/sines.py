"""The sine units that every region has."""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Sphere
from pinnwright.networks.units.family import Family, SmoothFactor, Stage, Units
from pinnwright.networks.units.monomials import Monomials
from pinnwright.networks.units.sharp_data import stays
from pinnwright.problem.features import wavenumbers
from pinnwright.problem.forms import zeroth_order
from pinnwright.problem.problem import Problem

FIRST_COUNT = {1: 6, 2: 5, 3: 3, 4: 2}  # frequencies along each axis, by dimension
FIRST_MOST = {1: 400, 2: 20, 3: 5, 4: 3}
MOST = 1500
PER_WAVENUMBER = 0.42  # more frequencies at the start, for each unit of the wavenumber that is expected
MANY_REGIONS = 8  # with more, or where travelling waves do the work, the sines start at FEW
FEW = 3


def expected_waves(stage: Stage, region: int) -> Array:
    """The wavenumbers that the data have, or that the operator gives its own solutions."""
    points = stage.inside[region]
    waves, rows = wavenumbers(stage.problem, stage.in_time(points)), stage.operator(points)
    if rows.diagonal is not None and not stage.problem.setting.timed:
        with np.errstate(all="ignore"):
            own = np.sqrt(np.nan_to_num(zeroth_order(rows)[:, None] / rows.diagonal, posinf=0).clip(0))
        waves = np.maximum(waves, np.median(own, axis=0))
    for feature in stage.problem.features:
        if not stays(stage, feature):
            waves[:-1] = np.maximum(waves[:-1], 1 / feature.width)
    return waves * np.ptp(stage.box(region), axis=0) / 2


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
    dim, on_sphere = stage.problem.setting.dim, isinstance(stage.problem.setting.domain, Sphere)
    for region in stage.regions:
        # On a sphere the square of the last coordinate is a function of the others.
        axes = [axis for axis in range(dim) if not (on_sphere and axis == stage.space - 1)]
        start = FIRST_COUNT[len(axes)] + PER_WAVENUMBER * expected_waves(stage, region)[axes]
        start = np.minimum(start, FIRST_MOST[len(axes)])
        if len(stage.regions) > MANY_REGIONS or string_speed(stage.problem, pure=True):
            start = np.minimum(start, FEW)
        lattice = stage.lattice(region, axes, start.astype(int), MOST)
        assert lattice is not None
        reason = "the smooth part of every solution"
        family = Family("sines", reason, region, lattice.resolutions, lattice.build, smooth=True)
        yield family.times(_height(stage.space - 1) if on_sphere else None)


def _height(axis: int) -> SmoothFactor:
    def build(levels: Sequence[int]) -> Units:
        return Units(Monomials(np.array([axis]), np.zeros(1), np.array([[0], [1]])), np.zeros((0, 2), bool))

    return SmoothFactor((), build)
