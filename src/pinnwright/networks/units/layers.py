"""Exponentials of the depth below a wall, for strong convection or reaction."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace, special
from pinnwright.geometry.walls import Wall
from pinnwright.networks.collocation.points import Focus
from pinnwright.networks.units.bases import decaying
from pinnwright.networks.units.family import Family, Resolution, Stage, Units, every_third
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.rows import Rows
from pinnwright.problem.sides import Side, stepped

THIN = 25.0  # a layer's rate times its region's half-width; sine units resolve anything slower
SLOWEST_RATE = 4.0  # the ladder of rates goes no lower
STEADY = 0.1  # the share by which the coefficients may change within a step from the side


@dataclass(frozen=True, eq=False)
class Layers:
    """With s = rate × the offset from a wall: exp(-s) on one side of it, or exp(-s²) and erf(s) on both."""

    wall: Wall
    rates: Array
    both_sides: bool = False

    @property
    def axes(self) -> Array:
        return self.wall.axes

    @property
    def size(self) -> int:
        return 2 * len(self.rates) if self.both_sides else len(self.rates)

    def apply(self, rows: Rows) -> Array:
        xp, s = namespace(rows.points), Jet.offset(rows, self.wall) * self.rates[:, None]
        if not self.both_sides:
            return decaying(s).applied
        bell = decaying(s * s)
        slope = bell.value * (2 / math.sqrt(math.pi))
        step = s.chain(special(xp).erf(s.value), slope, -2 * s.value * slope)
        return xp.concatenate([bell.applied, step.applied])


def _decay_rates(stage: Stage, side: Side) -> Array:
    """At points of a side, the rates k of solutions exp(-k × depth), and of layers that grow along it."""
    points, _, normals = side.survey
    rows = stage.operator(stepped(points, normals, -1e-7))
    deep = stage.operator(stepped(points, normals, -1e-6))
    normals = np.pad(normals, ((0, 0), (0, rows.points.shape[1] - stage.space)))
    drift = first_order(rows)
    across, outflow = -(rows.conormal(normals) * normals).sum(axis=1), (drift * normals).sum(axis=1)
    past = np.sqrt(((drift[:, : stage.space] ** 2).sum(axis=1) - outflow**2).clip(0))
    with np.errstate(all="ignore"):
        discriminant = outflow**2 + 4 * across * (zeroth_order(rows).clip(0) + past)
        rates = (outflow + np.sqrt(discriminant)) / (2 * across)
        # An axis, or a side where diffusion vanishes, has no layer: its coefficients change at once.
        diffusion_change = -(deep.conormal(normals) * normals).sum(axis=1) / across - 1
        drift_change = (first_order(deep) * normals).sum(axis=1) - outflow
        change = np.abs(diffusion_change) + np.abs(drift_change) / (rates * across)
    return rates[np.isfinite(rates) & (change < STEADY)]


def _depths(wall: Wall, floor: float, points: Array) -> Array:
    return np.abs(wall.offset(points))[:, None] + floor


def _layer_units(wall: Wall, rates: Array, levels: Sequence[int]) -> Units:
    """One rate where the coefficients are constant; then ever more about it."""
    spread = 1 + levels[0] / 3
    found = np.geomspace(max(rates.min() / spread, SLOWEST_RATE), rates.max() * spread, 2 * levels[0] + 1)
    return Units(Layers(wall, found), every_third(len(found))[None])


def boundary_layers(stage: Stage) -> Iterator[Family]:
    """Offer exponentials of the depth at each wall that has a layer."""
    if stage.problem.equation.is_principal or stage.space > 3:
        return
    seen: list[Wall] = []
    half_width = np.ptp(stage.box, axis=0)[: stage.space].max() / 2
    for side in stage.sides:
        rates, wall = _decay_rates(stage, side), side.wall
        if not rates.size or rates.max() * half_width < THIN:
            continue
        if wall is None or not stage.supports(wall) or any(map(wall.same_as, seen)):
            continue
        seen.append(wall)
        thickness = 0.5 / rates.max()
        where = stage.problem.setting.describe(side.survey.points[len(side.survey.points) // 2])
        reason = f"convection or reaction makes a layer {thickness:.1g} of the domain thick at {where}"
        foci = (Focus(functools.partial(_depths, wall, thickness), 1),)
        build = functools.partial(_layer_units, wall, rates)
        family = Family(f"layer {len(seen)}", reason, (Resolution(2, 30),), build, foci)
        yield stage.along(family, wall)
