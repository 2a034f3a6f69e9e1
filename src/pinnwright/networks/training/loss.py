"""A problem posed as equations on a network or a kernel: what the papers' three methods share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import MEAN_ZERO
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.composite import mean_of
from pinnwright.linalg.memory import gigabytes
from pinnwright.networks.collocation.constraints import Constrainer
from pinnwright.networks.collocation.points import Collocation, Points
from pinnwright.networks.training import sampling
from pinnwright.networks.training.ansatzes import BOUNDARY_KINDS, exact_ansatz, with_powers
from pinnwright.networks.training.objective import LinearResiduals, targets_of
from pinnwright.networks.training.options import check_choice, check_positive, count_or_points
from pinnwright.networks.training.trial import TrialField, TrialForm
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field
from pinnwright.problem.setting import Frame, Setting

MEAN_ACCURACY = 1e-10  # of the mean that fixes a free constant: about the best that these methods reach
MEAN_BUDGET = 5_000  # evaluations a patch for it; a kernel expansion takes a millisecond for each
MOST_COORDINATES = 50_000_000  # points times dimensions: each of a few such arrays then takes 400 MB


@dataclass(frozen=True, kw_only=True)
class Posing:
    """Where the loss is taken, how it is weighted, and how the boundary conditions enter."""

    points: int | Array | None = None  # inside: a count, or an array (n, d) in the user's coordinates
    boundary_points: int | Array | None = None  # the same on the boundary
    sampling: str = "even"  # or "uniform": independent points, as in the papers; or "residual", which move
    rescale: bool = True  # False: the user's own units, with the weights 1/N_f and 1/N_u
    boundary: str = "penalty"  # or "exact", by an ansatz
    boundary_weight: float = 1.0  # γ, on the squared residuals of all conditions
    lifting: Callable[[Array], Array] | None = None  # with "exact": a function that takes the boundary data
    powers: Sequence[float] | None = None  # with "exact" on an interval: of the distances to its ends

    name: ClassVar[str] = "The theory"  # for a refusal

    def __post_init__(self) -> None:
        for name in ("points", "boundary_points"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, count_or_points(name, given))
        check_choice("sampling", self.sampling, ("even", "uniform", "residual"))
        check_choice("boundary", self.boundary, ("penalty", "exact"))
        check_positive("boundary_weight", self.boundary_weight)
        if not isinstance(self.rescale, bool):
            raise ProblemError(f"`rescale` is True or False, not {quote(self.rescale)}.")
        if self.lifting is not None and not (callable(self.lifting) and self.boundary == "exact"):
            raise ProblemError('`lifting` is a function of the points, and goes with boundary="exact".')
        if self.powers is not None and self.boundary != "exact":
            raise ProblemError('`powers` go with boundary="exact".')

    @property
    def is_as_given(self) -> bool:
        """Whether the model takes the user's coordinates, and gives values in the user's units."""
        return False

    @property
    def has_own_points(self) -> bool:
        return isinstance(self.points, np.ndarray) or isinstance(self.boundary_points, np.ndarray)

    def angles(self, problem: Problem) -> int:
        """How many coordinates are a torus's angles, which the model sees as points on circles."""
        return problem.setting.space_dim * (problem.setting.is_torus and not self.is_as_given)

    def pose(self, problem: Problem, default_count: int, rng: np.random.Generator) -> Posed:
        """Draw the points of a problem's loss, and weigh its equations."""
        if not problem.is_linear_scalar:
            raise ProblemError(
                f"{quote(self.name)} is for one real linear equation of order two, and this "
                f"problem is {problem.statement.kind}. Use the default method."
            )
        points = default_count if self.points is None else self.points
        collocation = Collocation(problem)
        constraints = self.constraints(collocation, points, self.boundary_points, rng)
        angles = self.angles(problem)
        frame = (
            centred_frame(problem.setting, angles) if self.rescale and not self.is_as_given else problem.frame
        )
        ansatz = None
        if self.boundary == "exact":
            ansatz = exact_ansatz(problem, constraints, frame, self.lifting)
            if self.powers is not None:
                ansatz = with_powers(ansatz, self.powers)
        form = TrialForm(frame.origin, frame.scale, ansatz=ansatz, angles=angles)
        posed = Posed(self, collocation, form, constraints)
        if not self.rescale:
            return posed
        size = np.hypot.reduce(targets_of(posed.system()))
        return replace(posed, size=float(size), magnitude=1.0 if self.is_as_given else float(size))

    def constraints(
        self,
        collocation: Collocation,
        points: int | Array,
        boundary: int | Array | None,
        rng: np.random.Generator,
    ) -> list[Constraint]:
        problem = collocation.problem
        count = sampling.count_of(points)
        edge = boundary if boundary is not None else boundary_count(count, problem.setting.dim)
        total = count + sampling.count_of(edge)
        if (coordinates := total * problem.setting.dim) > MOST_COORDINATES:
            raise ProblemError(
                f"{total:,} points would not fit in memory: each of several arrays would need "
                f"{gigabytes(8 * coordinates)}, and the limit is {gigabytes(8 * MOST_COORDINATES)}. "
                "Lower `points`."
            )
        even, noisy = self.sampling != "uniform", problem.equation.form.samples is not None
        if noisy and isinstance(points, np.ndarray):
            raise ProblemError("The source is known only at its samples, so `points` cannot be chosen.")
        drawn = collocation.evenly(count, rng) if even or noisy else Points()
        inside = drawn.inside
        if isinstance(points, np.ndarray) or not (even or noisy):
            inside = sampling.inside(collocation, points, rng)
        elif problem.setting.is_torus and not noisy:
            inside = sampling.inside(collocation, sampling.even_on_torus(problem, count, rng), rng)
        if boundary is not None or not even:
            drawn = sampling.conditions(collocation, edge, rng)
        found = Constrainer(collocation).at(drawn._replace(inside=inside))
        if self.angles(problem):  # a function of points on circles is periodic already
            return [c for c in found if c.kind != "periodic"]
        return found

    def described(self, inside: int, on_boundary: int) -> dict[str, Any]:
        """Describe the loss for the report, with the numbers of equations that were posed."""
        return {
            "points": inside,
            "boundary_points": on_boundary,
            "sampling": "given" if isinstance(self.points, np.ndarray) else self.sampling,
            "rescale": self.rescale,
            "boundary": self.boundary,
        }


def with_mean_zero(field: TrialField, setting: Setting) -> TrialField:
    return replace(field, shift=field.shift - mean_of(field, setting, MEAN_ACCURACY, MEAN_BUDGET)[0])


def centred_frame(setting: Setting, angles: int = 0) -> Frame:
    """Return the map from unit coordinates to a model's inputs, which fill [-1, 1], or [-π, π] for the first
    `angles`.
    """
    origin, scale = np.zeros(setting.dim), np.ones(setting.dim)
    scale[:angles] = np.pi
    if setting.timed:
        origin[-1], scale[-1] = -1.0, 2.0
    return Frame(origin, scale)


def boundary_count(inside: int, dimension: int) -> int:
    """Return how many boundary points are as dense as those inside a cube, and no more, as Cheng, Chen and Lin
    assume.
    """
    return min(inside, math.ceil(2 * dimension * inside ** (1 - 1 / dimension)))


@dataclass(frozen=True, eq=False)
class Posed:
    """A problem's loss on its points.

    u is `magnitude` times the model. The residuals are over `size`, so that rescaled, the loss starts at 1.
    """

    options: Posing
    collocation: Collocation
    form: TrialForm
    constraints: list[Constraint]
    magnitude: float = 1.0
    size: float = 1.0

    @property
    def labels(self) -> list[str]:
        """The user's text for each set of equations."""
        return [constraint.label for constraint in self.fitted]

    def redrawn(self, factor: int, rng: np.random.Generator) -> Posed:
        """Return the same loss on so many times as many uniform points."""
        inside = self.options.points or self.count(inside=True)
        edge = self.options.boundary_points or boundary_count(inside, self.collocation.setting.dim)
        options = replace(self.options, sampling="uniform", points=None, boundary_points=None)
        return replace(
            self, constraints=options.constraints(self.collocation, factor * inside, factor * edge, rng)
        )

    @property
    def fitted(self) -> list[Constraint]:
        """The constraints that the ansatz leaves to the loss."""
        return [c for c in self.constraints if self.form.ansatz is None or c.kind not in BOUNDARY_KINDS]

    def count(self, inside: bool) -> int:
        return sum(len(c) for c in self.fitted if (c.kind == "interior") == inside)

    def system(self) -> list[LinearResiduals]:
        """One set of equations for each fitted constraint."""
        system = []
        for constraint in self.fitted:
            inside = constraint.kind == "interior"
            weight = constraint.weight if self.options.rescale else self.count(inside) ** -0.5
            if not inside:
                weight = weight * self.options.boundary_weight**0.5
            system.append(self.equations(constraint, weight))
        return system

    def equations(self, constraint: Constraint, weight: Array | float) -> LinearResiduals:
        weight = weight * (self.magnitude / self.size if self.size else 1.0)
        parts = [self.form.transform(rows.times(weight)) for rows in constraint.terms]
        target = weight * constraint.target - sum(part.offset for part in parts)
        terms = tuple(rows for part in parts for rows in part.terms)
        return LinearResiduals(terms, sum(part.features for part in parts), target / (self.magnitude or 1.0))

    def noisy(self) -> Sequence[bool]:
        """For each fitted constraint, whether its data come from `samples`."""
        return [
            constraint.label in self.collocation.problem.statement.noisy_texts for constraint in self.fitted
        ]

    def field(self, model: Field, constants: Array) -> TrialField:
        """The fitted u. Where a constant is free, it is the one with mean zero, as for every method."""
        field = TrialField(replace(self.form, magnitude=self.magnitude), model, np.asarray(constants))
        if not self.collocation.problem.floats:
            return field
        return with_mean_zero(field, self.collocation.setting)

    def description(self) -> dict[str, Any]:
        return self.options.described(self.count(inside=True), self.count(inside=False))

    def notes(self) -> tuple[str, ...]:
        notes = [MEAN_ZERO] if self.collocation.problem.floats else []
        if any(constraint.kind == "interface" for constraint in self.constraints):
            notes.append(
                "One smooth function spans all the materials, so it cannot follow a kink between them. "
                "The default method can."
            )
        if self.options.lifting is not None:
            notes.append("The solution holds the Python function `lifting`, so it cannot be saved.")
        return tuple(notes)
