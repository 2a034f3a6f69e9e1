"""One least-squares fit of the outer layer, and how far its residual says that it can be trusted."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fitting.assembly import PARALLEL_COLUMNS, Model, blas_threads, blocks, cores
from pinnwright.fitting.devices import choose
from pinnwright.fitting.least_squares import Factor, triangle
from pinnwright.fitting.sharded import sharded_triangle
from pinnwright.fitting.team import now
from pinnwright.problem.collocation import Collocation, Density
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.verification.evidence import Check

PROBES = 160  # points at which the size of a function is taken
SKETCH = 10  # random error fields; the spread of a question over them is within a factor 2 of its limit
CLEARLY = 4.0  # the fall in the residual that makes one fit the reference for another, and the safety factor
LEAST_ALIGNMENT = 0.125  # the estimate is never under this share of the worst case
NULL = 3e10  # a function that the operator shrinks this much solves the homogeneous problem, to rounding


@dataclass(frozen=True, eq=False)
class Setup:
    """What stays the same from one fit of a window to the next."""

    collocation: Collocation
    rng: np.random.Generator
    carried: Field | None = None  # the bundle of error fields at the end of the window before
    nulls: tuple[Field, ...] = ()  # known solutions of the homogeneous problem
    anchored: bool = False  # whether a point condition fixes the first of them


class Constant:
    def apply(self, rows: Rows) -> Array:
        return np.zeros(len(rows)) + (0.0 if rows.zeroth is None else rows.zeroth)


def _values(constraint: Constraint) -> Rows:
    return Rows.derivative(constraint.points, region=constraint.terms[0].region)


@dataclass(eq=False)
class Trial:
    """Each null function v adds an unknown α to the equation, Lu + αv = f, and the row <u, v> = 0.

    That problem has one solution, and its α is zero exactly if the data are compatible.
    """

    setup: Setup
    model: Model
    densities: Sequence[Density]
    groups: list[Array] = field(default_factory=list)  # columns whose importance is wanted
    deadline: float = np.inf
    device: str = "auto"

    def __post_init__(self) -> None:
        started, setup, size = now(), self.setup, self.model.size
        self.constraints = setup.collocation.sample(self.densities, setup.rng)
        self.points = sum(map(len, self.constraints))
        unknowns = size + len(setup.nulls)
        extra = len(setup.nulls) + 1 + SKETCH * (setup.carried is not None)
        probes, values = self._probes()
        self.devices = choose(self.device, 2.0 * self.points * size**2)
        with blas_threads(cores() if size >= PARALLEL_COLUMNS else 1):
            pins = np.zeros((len(setup.nulls), size + extra), order="F")
            for pin, null in zip(pins[setup.anchored :], setup.nulls[setup.anchored :], strict=True):
                at = np.concatenate([null.apply(rows) for rows in probes])
                pin[:size] = values @ at / np.linalg.norm(at)
            factor = Factor.of(self._triangle(extra, [pins] * bool(pins.size)), unknowns)
            solution = factor.solve(factor.projected)
            self.response = factor.solve(np.pad(values, ((0, unknowns - size), (0, 0))), transposed=True)
            gains, directions = np.linalg.eigh(np.nan_to_num(self.response.T @ self.response, posinf=1e300))
            loud = self.response @ directions[:, gains > NULL**2][:, ::-1][:, :12]
            noise = setup.rng.standard_normal((unknowns, SKETCH))
            self.sketch, loud = np.split(factor.solve(np.hstack([noise, loud]))[:size].T, [SKETCH])
            self.importance = factor.importance(self.groups) if self.groups else np.zeros(0)
        self.coefficients, self.excess, self.inherited = (
            solution[:size, 0],
            solution[size:, 0],
            solution[:size, 1:].T,
        )
        self.training = float(factor.leftover[0])
        self.amplification = float(np.sqrt(gains[-1]))
        self._probed = probes, self.coefficients @ values
        self.alignment = 1.0
        unmatched = np.linalg.norm(factor.upper[:, size:] @ self.excess)
        # Where no solution exists, the fit to the rest of the data may be zero, and the data set the scale.
        self._least_size = float(unmatched) if unmatched > 1e3 * self.training else 0.0
        self.nulls = [self.model.field(row / np.linalg.norm(row @ values)) for row in loud]
        self.seconds = now() - started

    def _triangle(self, extra: int, pins: list[Array]) -> Array:
        system = self.model, self.constraints, self._tail, extra
        if self.devices is None:
            return triangle(itertools.chain(blocks(*system), pins), self.deadline)
        return triangle(pins, upper=sharded_triangle(self.devices, *system, self.deadline))

    def compare(self, others: Iterable[Trial]) -> None:
        """Measure how much of the worst case a residual really causes, on the last clearly worse fit.

        The distance to that fit is its error. If the residual has not clearly fallen since, both may
        lack the same thing, and the worst case stands.
        """
        worse = min(others, key=lambda other: other.training, default=None)
        if worse is not None and worse.training > CLEARLY * self.training and worse.amplification > 0:
            probes, values = self._probed
            distance = np.linalg.norm(np.concatenate([worse.field.apply(rows) for rows in probes]) - values)
            share = distance / (min(worse.amplification, self.amplification) * worse.training)
            self.alignment = float(np.clip(np.nan_to_num(CLEARLY * share, nan=1), LEAST_ALIGNMENT, 1))

    def _probes(self) -> tuple[list[Rows], Array]:
        """Points spread evenly over the domain, and the units there, scaled so that norms are RMS values."""
        inside = [c for c in self.constraints if c.kind == "interior"]
        ends = np.cumsum(np.concatenate([c.measure for c in inside]))
        chosen = np.searchsorted(ends, (np.arange(PROBES) + 0.5) / PROBES * ends[-1])
        probes, start = [], 0
        for constraint in inside:
            own = chosen[(chosen >= start) & (chosen < start + len(constraint))] - start
            probes += [_values(constraint)[own].times(PROBES**-0.5)] * bool(len(own))
            start += len(constraint)
        values = np.zeros((self.model.size, PROBES))
        for rows, slot in zip(
            probes, np.split(values, np.cumsum([len(p) for p in probes])[:-1], axis=1), strict=True
        ):
            self.model.add_to(slot, rows)
        return probes, values

    def _sources(self, constraint: Constraint) -> Array:
        inside = constraint.kind == "interior"
        found = [
            null.apply(_values(constraint)) if inside else np.zeros(len(constraint))
            for null in self.setup.nulls
        ]
        return np.reshape(found, (-1, len(constraint)))

    def _tail(self, constraint: Constraint) -> Array:
        parts = [self._sources(constraint), constraint.target[None]]
        if self.setup.carried is not None:
            start = constraint.kind in ("initial", "velocity")
            parts.append(
                constraint.apply(self.setup.carried) if start else np.zeros((SKETCH, len(constraint)))
            )
        return np.concatenate(parts)

    @cached_property
    def field(self) -> Field:
        return self.model.field(self.coefficients)

    @cached_property
    def check(self) -> Check:
        """Residuals at points that the fit has not seen, drawn somewhat more densely."""
        denser = [
            replace(d, inside=1.2 * d.inside + 150, per_axis=1.3 * d.per_axis, per_cell=1.3 * d.per_cell)
            for d in self.densities
        ]
        collocation = self.setup.collocation
        return Check(collocation.window, self.field, collocation.sample(denser, self.setup.rng))

    def shrinks(self, function: Field) -> bool:
        """Whether a function of size 1 solves the homogeneous problem at fresh points too."""
        return (
            sum(np.sum((c.weight * c.apply(function)) ** 2) for c in self.check.constraints)
            < (10 / NULL) ** 2
        )

    @property
    def size(self) -> float:
        """The root mean square of the fit."""
        found = self.check.size if self.is_checked else float(np.linalg.norm(self._probed[1]))
        return max(found, self._least_size)

    @property
    def is_checked(self) -> bool:
        return "check" in self.__dict__

    @cached_property
    def balanced(self) -> float:
        """The fresh residual's norm once the part of the data that no solution can match is taken away."""
        parts = zip(self.check.constraints, self.check.weighted, strict=True)
        return float(
            np.sqrt(sum(np.sum((r + c.weight * (self.excess @ self._sources(c))) ** 2) for c, r in parts))
        )

    @property
    def residual(self) -> float:
        """The best knowledge so far of that norm; the training residual is always a little low."""
        found = max(self.balanced, self.training) if self.is_checked else 1.2 * self.training
        return found if np.isfinite(found) and np.isfinite(self.amplification) else np.inf

    @property
    def error(self) -> float:
        return self.alignment * self.amplification * self.residual if self.residual < np.inf else np.inf
