"""What was measured about a fit, on points that it never saw."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.rows import Constraint, Field
from pinnwright.verification.report import Balance, Uncertainty
from pinnwright.verification.stops import Reason

MOST_ERROR = 0.5  # of the field's size; with more, the solution may be far smaller than the field
TOO_SMALL = "The solution is too small, or its data are, for their squares to be taken. Change units."


@dataclass(frozen=True, eq=False)
class Check:
    """A field's residuals on fresh constraints, during one window of time."""

    window: tuple[float, float]
    field: Field
    constraints: list[Constraint]

    @functools.cached_property
    def residuals(self) -> list[Array]:
        with np.errstate(all="ignore"):
            return [constraint.residual(self.field) for constraint in self.constraints]

    @functools.cached_property
    def weighted(self) -> list[Array]:
        return [c.weight * r for c, r in zip(self.constraints, self.residuals, strict=True)]

    @property
    def norm(self) -> float:
        return float(np.sqrt(sum(part @ part for part in self.weighted)))

    @property
    def interior(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.kind == "interior"]

    def mean_square(self, field: Field, less: Field | None = None) -> float:
        """The mean over the window of the square of a field, or of the difference of two."""
        total = volume = 0.0
        for constraint in self.interior:
            rows = constraint.values
            values = field.apply(rows) - (0.0 if less is None else less.apply(rows))
            total, volume = total + np.mean(values**2 @ constraint.measure), volume + constraint.measure.sum()
        return float(total / volume)

    @functools.cached_property
    def values(self) -> tuple[Array, Array]:
        """Return the values of the field inside, and each one's share of the volume."""
        values = np.concatenate([self.field.apply(constraint.values) for constraint in self.interior])
        measure = np.concatenate([constraint.measure for constraint in self.interior])
        return values, measure / measure.sum()

    @functools.cached_property
    def size(self) -> float:
        """The root mean square of the field."""
        values, shares = self.values
        return float(np.sqrt(values**2 @ shares))

    @property
    def variation(self) -> float:
        """The root mean square of the field less its mean."""
        values, shares = self.values
        return float(np.sqrt((values - values @ shares) ** 2 @ shares))

    def until(self, end: float) -> Check:
        """The same check on a window that ends sooner."""
        if end >= self.window[1]:
            return self
        return Check((self.window[0], end), self.field, [c[c.points[:, -1] <= end] for c in self.constraints])

    def worst(self) -> tuple[float, Constraint, Array]:
        """The largest term of the norm, its constraint, and the point at which that is missed by most.

        The point is chosen without the weights, which would favour a large cell beside the real trouble.
        """
        i = int(np.argmax([np.nan_to_num(part @ part, nan=np.inf) for part in self.weighted]))
        j = int(np.argmax(np.where(self.constraints[i].weight > 0, np.abs(self.residuals[i]), 0.0)))
        return float(self.weighted[i] @ self.weighted[i]), self.constraints[i], self.constraints[i].points[j]


@dataclass(frozen=True)
class Singularity:
    """The homogeneous problem has a solution, and what follows for these data."""

    verdict: Literal["inconsistent", "not_unique"]
    constant: bool  # whether that solution is the constant
    imbalance: float = 0.0  # the uniform source, in the user's units, that would have to be taken away
    loss_floor: float | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a method knows of its own error, from which the verdict is reached."""

    error: float  # root mean square, in the unknown's units; infinite if nothing can be said
    size: float  # the root mean square of the field
    uncertainty: Uncertainty | None
    checks: list[Check]
    basis: str  # how the error was estimated
    stopped: Reason = ""  # why fitting ended short of the tolerance
    advice: str = ""  # what to try, if not what that reason suggests
    doubts: tuple[str, ...] = ()
    singularity: Singularity | None = None
    amplification: float = 0.0
    is_fed: bool = False  # whether a reaction or a Robin term has the sign that allows a resonance
    distance: float = 0.0  # from the field judged to the fit that `error` and `size` are of, if they differ
    follows_seams: bool = False  # whether it is of cells, which lie on either side of every test in the data
    reached: float = 1.0  # the share of the span of time that was solved; the sizes are of that part
    # Steady cells and coupled problems have these in place of checks. A coupled problem's sizes are relative.
    largest: str = ""  # a sentence on where the residual is largest
    survey: tuple[Array, Array] | None = None  # unit points, and their shares of the volume
    balance: tuple[Balance, ...] = ()  # where the method keeps its own accounts

    @property
    def sample(self) -> tuple[Array, Array]:
        """The points and shares of the survey, or else those of the checks."""
        if self.survey is not None:
            return self.survey
        inside = [own for check in self.checks for own in check.interior]
        measure = np.concatenate([own.measure for own in inside])
        return np.concatenate([own.points for own in inside]), measure / measure.sum()

    @property
    def is_near(self) -> bool:
        """Whether the error is small enough for the field to show the solution's size."""
        return self.error <= MOST_ERROR * self.size

    @property
    def relative_error(self) -> float | None:
        """Return the error against the smallest size that the true solution can have."""
        total = self.error + self.distance
        if self.doubts or not self.is_near or not total < np.inf or total > self.size == 0:
            return None
        return total / (self.size - self.error) if total else 0.0
