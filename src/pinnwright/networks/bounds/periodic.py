"""The maximum principle across periodic sides, for the error less the lift h of its jumps in value.

A lift is the jump j itself, taken at the foot of each point on the sides x = ±1, times x/2. A second axis lifts what
the first leaves. So e - h is periodic exactly, and not only at the sample points.

The jump in flux is one more flux condition: F v is the sum of the two sides' outward fluxes. Let w be periodic, with
F w > 0. At a positive maximum c of v/w there, v - c w has an outward slope ≥ 0 on both sides, so F v ≥ c F w > 0. Thus

    |e| ≤ |h| + G D + K w,

where D and K come from the residuals of e - h, as in `comparison.py`. With no periodic sides, h is zero.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.bounds.defects import Defects, NoBound
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.verification.evidence import Check

STEP = 1e-7  # in unit coordinates, off a side


@dataclass(frozen=True, eq=False)
class Lift:
    """A function with the same jumps in value as `field`, between the ends of some periodic axes."""

    field: Field
    axes: Sequence[int]

    def apply(self, rows: Rows) -> Array:
        total = np.zeros(len(rows))
        for k, axis in enumerate(self.axes):
            total += _lifted_jump(self.field, axis, rows)
            if k:  # periodic sides meet, so the earlier lifts jump here too
                total -= _lifted_jump(Lift(self.field, self.axes[:k]), axis, rows)
        return total


def _lifted_jump(field: Field, axis: int, rows: Rows) -> Array:
    """Apply the rows to the field's jump along one axis, times a profile that runs from -1/2 to 1/2."""
    rows = (Jet.coordinate(rows, axis) * 0.5).product_rows()
    is_across = np.arange(rows.points.shape[1]) == axis
    upper, lower = (field.apply(rows.stretched(end * is_across, 1.0 - is_across)) for end in (1.0, -1.0))
    return upper - lower


class Lifted(NamedTuple):
    """The residuals of e - h, and the size of h."""

    defects: Defects
    largest: float
    rms: float


def lifted(problem: Problem, checks: Sequence[Check]) -> Lifted:
    """Take the lift from the field of each window. What is left of a jump in value is rounding, and counts in D."""
    if problem.periodic_axes:
        _require_whole_seams(problem, [constraint for check in checks for constraint in check.constraints])
    sampled, inside, largest, before = [], [], 0.0, None
    for check in checks:
        lift = Lift(check.field, problem.periodic_axes)
        for constraint, residual in zip(check.constraints, check.residuals, strict=True):
            if not len(constraint):  # a window that was cut short may leave one empty
                continue
            rest = residual - constraint.apply(lift)
            if constraint.kind == "initial" and before is not None:
                rest = rest + constraint.apply(before)
            sampled.append((constraint, rest))
            heights = np.concatenate([lift.apply(Rows.derivative(rows.points)) for rows in constraint.terms])
            largest = np.abs(heights).max(initial=largest)
            if constraint.kind == "interior":
                inside.append(heights)
        before = lift
    defects = Defects.of(problem, sampled)
    return Lifted(defects, float(largest), defects.rms(np.concatenate(inside)))


def _require_whole_seams(problem: Problem, constraints: Sequence[Constraint]) -> None:
    """Rows that vanish or are not finite were dropped, so a missing flux shows in the count."""
    seams = [constraint for constraint in constraints if constraint.kind == "periodic"]
    fluxes = sum(len(constraint) for constraint in seams if constraint.terms[0].order)
    if 2 * fluxes != sum(map(len, seams)):
        raise NoBound("the diffusion vanishes on periodic sides")
    inside = np.concatenate([c.points for c in constraints if c.kind == "interior"])
    for axis, end in itertools.product(problem.periodic_axes, (1 - STEP, STEP - 1)):
        feet = inside[:, : problem.setting.space_dim].copy()
        feet[:, axis] = end
        if (problem.setting.body.shape.level(feet) > STEP).any():
            raise NoBound("the periodic sides do not span the domain, so a jump across them is not lifted")
