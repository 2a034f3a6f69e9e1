"""The residuals on fresh points, sorted by the part that each plays in an inequality."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.networks.collocation.tracing import arrays_of
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows

GRAZING = 1e-9  # a derivative whose outward part is a smaller share than this runs along the boundary


class NoBound(Exception):
    """A hypothesis fails. The message says which, as a clause."""


class Bound(NamedTuple):
    """What an inequality gives, before any safety factor, and that inequality in words."""

    size: float
    words: str


@dataclass(frozen=True, eq=False)
class Part:
    """Rows in unit coordinates, and the size of the error's image under each.

    On the boundary, `normals` times `measure` is the outward element of area that goes with unit
    coordinates, on the scale of the measure inside. Across periodic sides, the jump in flux is the sum of
    `rows` and of the `opposite` ones.
    """

    rows: Rows
    residual: Array  # (n,), not negative
    measure: Array  # (n,)
    normals: Array | None = None  # (n, d), with 0 for time
    opposite: Rows | None = None

    def __len__(self) -> int:
        return len(self.residual)

    def __getitem__(self, chosen: Array) -> Part:
        normals = None if self.normals is None else self.normals[chosen]
        opposite = None if self.opposite is None else self.opposite[chosen]
        return Part(self.rows[chosen], self.residual[chosen], self.measure[chosen], normals, opposite)

    @property
    def terms(self) -> tuple[Rows, ...]:
        return (self.rows,) if self.opposite is None else (self.rows, self.opposite)

    @property
    def points(self) -> Array:
        return self.rows.points

    @property
    def largest(self) -> float:
        return float(self.residual.max(initial=0.0))

    @property
    def rms(self) -> float:
        return float(np.sqrt(self.measure @ self.residual**2 / self.measure.sum()))

    def over(self, divisor: Array) -> Part:
        return replace(self, rows=self.rows.times(1 / divisor), residual=self.residual / np.abs(divisor))


@dataclass(frozen=True, eq=False)
class Defects:
    """The error e has L e = r `inside`, B e = s on the `flux` sides and e = s on the `value` sides.

    L is -A : hessian + b · grad + q with A positive, and B's derivative points outward. Each window of
    time adds a jump in e to `starts`, and for a wave a jump in its rate in unit time to `velocities`.
    """

    inside: Part
    flux: Part
    value: Part
    starts: list[Part]
    velocities: list[Part]

    @staticmethod
    def of(problem: Problem, sampled: Sequence[tuple[Constraint, Array]]) -> Defects:
        """Sort the constraints with their residuals. Any jump in value across periodic sides must be lifted first."""
        parts: dict[str, list[Part]] = {
            kind: [] for kind in ("interior", "flux", "value", "initial", "velocity")
        }
        for constraint, residual in sampled:
            for kind, part in _sorted(problem, constraint, residual):
                parts[kind].append(part)
        inside, flux, value = (_joined(parts[k], problem.setting.dim) for k in ("interior", "flux", "value"))
        return Defects(inside, flux, value, parts["initial"], parts["velocity"])

    @property
    def volume(self) -> float:
        return float(self.inside.measure.sum())

    @property
    def given(self) -> float:
        """Return D, the largest error that is given: in values or at the start, and then each jump between windows."""
        by_time: dict[float, float] = {}
        for start in filter(len, self.starts):
            time = float(start.points[0, -1])
            by_time[time] = max(by_time.get(time, 0.0), start.largest)
        return max(self.value.largest, by_time.pop(0.0, 0.0)) + sum(by_time.values())

    def rms(self, values: Array) -> float:
        """The root mean square of values at the points inside."""
        return float(np.sqrt(self.inside.measure @ values**2 / self.volume))


def _sorted(problem: Problem, constraint: Constraint, residual: Array) -> list[tuple[str, Part]]:
    kind, rows, scale = constraint.kind, constraint.terms[0], problem.frame.scale
    if kind == "point":  # where a comparison function exists, the other conditions already fix the solution
        return []
    if not np.isfinite(residual).all():
        raise NoBound(f"the residual of {quote(constraint.label)} is not finite")
    part = Part(rows, np.abs(residual), constraint.measure)
    if kind == "interior":
        return [(kind, replace(part, rows=rows.times(problem.equation.sign)))]
    if kind == "initial":
        return [(kind, part.over(zeroth_order(rows)))]
    if kind == "velocity":
        if zeroth_order(rows).any() or first_order(rows)[:, :-1].any():
            raise NoBound(f"{quote(constraint.label)} mixes the velocity with other terms")
        return [(kind, part.over(first_order(rows)[:, -1]))]
    normals = np.zeros_like(rows.points)
    normals[:, : problem.setting.space_dim] = constraint.normals * scale[: problem.setting.space_dim]
    part = replace(part, normals=normals)
    if kind == "periodic" and rows.order:
        return [("flux", _across_seam(problem, constraint, part))]
    is_flux = first_order(rows).any(axis=1)
    value, flux = part[~is_flux], part[is_flux]
    value, flux = value.over(zeroth_order(value.rows)), flux.over(_orientation(problem, constraint, flux))
    return [(name, found) for name, found in (("value", value), ("flux", flux)) if len(found)]


def _across_seam(problem: Problem, constraint: Constraint, part: Part) -> Part:
    """Return the jump in flux, signed so that each side's derivative points out of that side."""
    rows, opposite = constraint.terms
    sign = _orientation(problem, constraint, part)
    if (sign == _orientation(problem, constraint, replace(part, rows=opposite))).any():
        raise NoBound(f"the fluxes in {quote(constraint.label)} do not point out of their own sides")
    return replace(part, rows=rows.times(sign), opposite=opposite.times(sign))


def _orientation(problem: Problem, constraint: Constraint, flux: Part) -> Array:
    """The sign that makes each row's derivative point outward, and forward in time."""
    first, space = first_order(flux.rows), problem.setting.space_dim
    outward = (first * flux.normals).sum(axis=1)
    size = np.linalg.norm(first[:, :space], axis=1) * np.linalg.norm(np.asarray(flux.normals), axis=1)
    if (np.abs(outward) <= GRAZING * size).any() or (first[:, space:] * outward[:, None] < 0).any():
        raise NoBound(f"the derivative in {quote(constraint.label)} does not point out of the domain")
    return np.sign(outward)


def _joined(parts: list[Part], dim: int) -> Part:
    if not parts:
        nowhere, nothing = np.zeros((0, dim)), np.zeros(0)
        return Part(Rows(nowhere, nothing, nowhere), nothing, nothing, nowhere)
    if len(parts) == 1:
        return parts[0]
    normals = opposite = None
    if parts[0].normals is not None:
        normals = np.concatenate([np.asarray(part.normals) for part in parts])
    if any(part.opposite is not None for part in parts):
        opposite = _stacked([part.opposite or Rows(part.points) for part in parts])
    residual = np.concatenate([part.residual for part in parts])
    measure = np.concatenate([part.measure for part in parts])
    return Part(_stacked([part.rows for part in parts]), residual, measure, normals, opposite)


def _stacked(sets: list[Rows]) -> Rows:
    """Join sets of rows that have the same mixed pairs. A term that only some have is zero in the others."""
    arrays = [arrays_of(rows) for rows in sets]
    shapes = {name: array.shape[1:] for own in arrays for name, array in own.items()}
    joined: dict[str, Array] = {
        name: np.concatenate([own.get(name, np.zeros((len(own["points"]), *shape))) for own in arrays])
        for name, shape in shapes.items()
    }
    return replace(sets[0], **joined)
