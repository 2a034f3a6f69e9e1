"""The maximum principle across periodic sides, for the error less the lift h of its jumps in value.

A lift is the jump j itself, taken at the foot of each point on the sides x = ±1, times x/2. A second axis lifts what
the first leaves. So e - h is periodic exactly, and not only at the sample points.

The jump in flux is one more flux condition: F v is the sum of the two sides' outward fluxes. Let w be periodic, with
F w > 0. At a positive maximum c of v/w there, v - c w has an outward slope ≥ 0 on both sides, so F v ≥ c F w > 0. Thus

    |e| ≤ |h| + G D + K w,

where D and K come from the residuals of e - h. The two bounds are the maximum and the root mean square of that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.networks.bounds.defects import GRAZING, Checked, Defects, NoBound, paired
from pinnwright.networks.bounds.wrapped import Demand, find_wrapped, least_multiple
from pinnwright.networks.collocation.constraints import SLOWEST_WAVE
from pinnwright.networks.units.jets import Jet, composed_rows
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field, Rows

STEP = 1e-7  # in unit coordinates, off a side


@dataclass(frozen=True)
class Period:
    """The two ends of a periodic axis, at -1 and 1."""

    axis: int

    def lift(self, field: Field, rows: Rows) -> Array:
        """The rows applied to the lift, whose profile runs from -1/2 to 1/2."""
        rows = (Jet.coordinate(rows, self.axis) * 0.5).product_rows()

        def at(end: float) -> Array:
            image = [Jet.coordinate(rows, axis) for axis in range(rows.points.shape[1])]
            image[self.axis] = Jet(rows, end, {})
            return field.apply(composed_rows(image))

        return at(1.0) - at(-1.0)


@dataclass(frozen=True, eq=False)
class Lift:
    """A function with the same jumps in value as `field`."""

    field: Field
    seams: Sequence[Period]

    def apply(self, rows: Rows) -> Array:
        total = np.zeros(len(rows))
        for k, seam in enumerate(self.seams):
            total += seam.lift(self.field, rows)
            if k:  # periodic sides meet, so the earlier lifts jump here too
                total -= seam.lift(Lift(self.field, self.seams[:k]), rows)
        return total


def _period(problem: Problem, axis: int, inside: list[Rows]) -> Period:
    feet = np.concatenate([rows.points[:, : problem.setting.space_dim] for rows in inside])
    for end in (1 - STEP, STEP - 1):
        feet[:, axis] = end
        if (problem.setting.body.shape.level(feet) > STEP).any():
            raise NoBound("the periodic sides do not span the domain, so a jump across them is not lifted")
    return Period(axis)


class Norms(NamedTuple):
    largest: float
    rms: float


@dataclass(frozen=True)
class PeriodicBound:
    """|e| ≤ |h| + G D + K w."""

    lift: Norms  # of h
    sources: Norms  # of K w
    growth: float  # G
    given: float  # D
    degree: int  # of w


def periodic_bound(problem: Problem, checks: Sequence[Checked]) -> PeriodicBound:
    """Bound the error on a domain with periodic axes."""
    constraints = [constraint for constraint, _ in _counted(checks)]
    _require_fluxes(constraints)
    inside_rows = [c.terms[0] for c in constraints if c.kind == "interior"]
    seams = [_period(problem, axis, inside_rows) for axis in problem.periodic_axes]
    lifted = list(_less_lifts(checks, seams))
    demands, given = _sorted(problem, [(constraint, residual) for constraint, residual, _ in lifted])
    everywhere = np.concatenate([rows.points for constraint in constraints for rows in constraint.terms])
    w, degree = find_wrapped(problem, demands, everywhere)
    factor = least_multiple(w, [demand.residual for demand in demands])
    growth = 1 + w.top * least_multiple(w, [-sum(map(zeroth_order, demand.terms)) for demand in demands])
    inside = [(constraint, h) for constraint, _, h in lifted if constraint.kind == "interior"]
    measure = np.concatenate([constraint.measure for constraint, _ in inside])

    def rms(values: list[Array]) -> float:
        return float(np.sqrt(np.average(np.concatenate(values) ** 2, weights=measure)))

    return PeriodicBound(
        Norms(max(float(h.max()) for _, _, h in lifted), rms([h for _, h in inside])),
        Norms(factor * w.top, factor * rms([w.function.apply(Rows.derivative(c.points)) for c, _ in inside])),
        growth,
        given,
        degree,
    )


def _counted(checks: Sequence[Checked]) -> list[tuple[Constraint, Array]]:
    """A window cut short may leave a constraint empty, and a point value adds nothing to the others."""
    return [(c, residual) for c, residual in paired(checks) if len(c) and c.kind != "point"]


def _require_fluxes(constraints: Sequence[Constraint]) -> None:
    """Rows that vanish or are not finite were dropped, so a missing flux shows in the count."""
    seams = [constraint for constraint in constraints if constraint.kind == "periodic"]
    fluxes = sum(len(constraint) for constraint in seams if constraint.terms[0].order)
    values = sum(len(constraint) for constraint in seams if not constraint.terms[0].order)
    if fluxes != values:
        raise NoBound("the diffusion vanishes on periodic sides")


def _less_lifts(
    checks: Sequence[Checked], seams: Sequence[Period]
) -> Iterator[tuple[Constraint, Array, Array]]:
    """Each constraint, the residual of the field less its lift, and the size of the lift at the points."""
    before = None
    for check in checks:
        lift = Lift(check.field, seams)
        for constraint, residual in _counted([check]):
            rest = residual - constraint.apply(lift)
            if constraint.kind == "initial" and before is not None:
                rest = rest + constraint.apply(before)
            if not np.isfinite(rest).all():
                raise NoBound(f"the residual of {quote(constraint.label)} is not finite")
            sizes = [lift.apply(Rows.derivative(rows.points, (), rows.region)) for rows in constraint.terms]
            yield constraint, rest, np.abs(sizes).max(axis=0)
        before = lift


def _sorted(problem: Problem, sampled: list[tuple[Constraint, Array]]) -> tuple[list[Demand], float]:
    """What K w must reach, and D. What is left of a jump in value is rounding, and counts in D."""
    demands, rates = [], np.ones(problem.setting.dim)
    value = leftover = 0.0
    starts: dict[float, float] = {}  # by the time
    for constraint, residual in sampled:
        if constraint.kind == "periodic" and constraint.terms[0].order:
            terms = _outward(problem, constraint)
            size = np.min([magnitude(rows, rates) for rows in terms], axis=0)
            demands.append(Demand(terms, np.abs(residual), size))
        elif constraint.kind == "periodic":
            leftover = max(leftover, float(np.abs(residual).max()))
        else:
            defects = Defects.of(problem, [(constraint, residual)])
            if len(inside := defects.inside):
                size = magnitude(inside.rows, SLOWEST_WAVE * rates)
                demands.append(Demand((inside.rows,), inside.residual, size, inside.measure))
            if len(flux := defects.flux):
                demands.append(Demand((flux.rows,), flux.residual, magnitude(flux.rows, rates)))
            value = max(value, defects.value.largest)
            for start in defects.starts:
                time = float(start.points[0, -1])
                starts[time] = max(starts.get(time, 0.0), start.largest)
    first, *later = [starts[time] for time in sorted(starts)] or [0.0]
    return demands, max(value, first) + sum(later) + leftover


def _outward(problem: Problem, flux: Constraint) -> tuple[Rows, ...]:
    """The two terms of a jump in flux, signed so that each derivative points out of its own side."""
    space = problem.setting.space_dim
    normals = flux.normals * problem.frame.scale[:space]
    signs = []
    for rows, direction in zip(flux.terms, (1, -1), strict=True):
        first = first_order(rows)
        outward = direction * (first[:, :space] * normals).sum(axis=1)
        clear = np.abs(outward) > GRAZING * np.linalg.norm(first, axis=1) * np.linalg.norm(normals, axis=1)
        has_time = first[:, space:].any(axis=1)
        signs.append(np.where(clear & ~has_time, np.sign(outward), 0.0))
    if (signs[0] * signs[1] <= 0).any():
        raise NoBound(f"the fluxes in {quote(flux.label)} do not point out of their own sides")
    return tuple(rows.times(signs[0]) for rows in flux.terms)
