"""A problem posed as equations on a network or a kernel: what the papers' three methods share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.contract import MEAN_ZERO
from pinnwright.discrete.constraints import Constrainer
from pinnwright.discrete.fields import mean_of
from pinnwright.discrete.points import Collocation, Points
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Box
from pinnwright.linalg.memory import gigabytes
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field
from pinnwright.problem.setting import Frame
from pinnwright.training import sampling
from pinnwright.training.equations import Equations
from pinnwright.training.exact_conditions import BOUNDARY_KINDS, exact_ansatz, with_powers
from pinnwright.training.options import check_choice, check_count, check_positive
from pinnwright.training.trial import TrialField, TrialForm

MEAN_ACCURACY = 1e-10  # of the mean that fixes a free constant: about the best that these methods reach
MEAN_BUDGET = 5_000  # evaluations a patch for it; a kernel expansion takes a millisecond for each
MOST_COORDINATES = 50_000_000  # points times dimensions: each of a few such arrays then takes 400 MB


@dataclass(frozen=True, kw_only=True)
class Posing:
    """Where the loss is taken, how it is weighted, and how the boundary conditions enter."""

    points: int | Array | None = None  # inside: a count, or an array (n, d) in the user's coordinates
    boundary_points: int | Array | None = None  # the same on the boundary
    sampling: str = "even"  # or "uniform": independent points, as in the papers
    rescale: bool = True  # False: the user's own units, with the weights 1/N_f and 1/N_u
    boundary: str = "penalty"  # or "exact", by an ansatz
    boundary_weight: float = 1.0  # γ, on the squared residuals of all conditions
    lifting: Callable[[Array], Array] | None = None  # with "exact": a function that takes the boundary data
    powers: Sequence[float] | None = None  # with "exact" on an interval: of the distances to its ends

    def __post_init__(self) -> None:
        for name in ("points", "boundary_points"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, _count_or_points(name, given))
        check_choice("sampling", self.sampling, ("even", "uniform"))
        check_choice("boundary", self.boundary, ("penalty", "exact"))
        check_positive("boundary_weight", self.boundary_weight)
        if not isinstance(self.rescale, bool):
            raise ProblemError(f"`rescale` is True or False, not {quote(self.rescale)}.")
        if self.lifting is not None and not (callable(self.lifting) and self.boundary == "exact"):
            raise ProblemError('`lifting` is a function of the points, and goes with boundary="exact".')
        if self.powers is not None and self.boundary != "exact":
            raise ProblemError('`powers` go with boundary="exact".')

    def pose(self, problem: Problem, default_count: int, rng: np.random.Generator) -> Posed:
        if problem.coupled:
            raise ProblemError(
                f"{quote(getattr(self, 'name', 'The theory'))} is for one real linear equation of order two, and this "
                f"problem is {problem.coupled.kind}. Use the default method."
            )
        points = default_count if self.points is None else self.points
        collocation = Collocation(problem)
        constraints = self.constraints(collocation, points, self.boundary_points, rng)
        frame, angles = problem.frame, angles_of(problem)
        if self.rescale:  # every input fills [-1, 1], but for angles
            is_time = np.arange(problem.setting.dim) >= problem.setting.space_dim
            is_angle = np.arange(problem.setting.dim) < angles
            frame = Frame(-1.0 * is_time, np.where(is_angle, np.pi, 1.0 + is_time))
        ansatz = exact_ansatz(problem, constraints, frame, self.lifting) if self.boundary == "exact" else None
        ansatz = ansatz if self.powers is None else with_powers(ansatz, self.powers)
        posed = Posed(
            self, collocation, TrialForm(frame.origin, frame.scale, 1.0, ansatz, angles), constraints
        )
        if not self.rescale:
            return posed
        size = np.hypot.reduce(np.concatenate([equations.target for equations in posed.system()]))
        return replace(posed, magnitude=float(size))

    def constraints(
        self,
        collocation: Collocation,
        points: int | Array,
        boundary: int | Array | None,
        rng: np.random.Generator,
    ) -> list[Constraint]:
        problem = collocation.problem
        count = len(points) if isinstance(points, np.ndarray) else points
        edge = boundary if boundary is not None else boundary_count(count, problem.setting.dim)
        total = count + (len(edge) if isinstance(edge, np.ndarray) else edge)
        if (coordinates := total * problem.setting.dim) > MOST_COORDINATES:
            raise ProblemError(
                f"{total:,} points would not fit in memory: each of several arrays would need "
                f"{gigabytes(8 * coordinates)}, and the limit is {gigabytes(8 * MOST_COORDINATES)}. "
                "Lower `points`."
            )
        even, noisy = self.sampling == "even", problem.equation.form.samples is not None
        if noisy and isinstance(points, np.ndarray):
            raise ProblemError("The source is known only at its samples, so `points` cannot be chosen.")
        drawn = collocation.evenly(count, rng) if even or noisy else Points()
        inside = drawn.inside
        if isinstance(points, np.ndarray) or not (even or noisy):
            inside = sampling.inside(collocation, points, rng)
        elif angles_of(problem) and not noisy:
            inside = sampling.inside(collocation, sampling.even_on_torus(problem, count, rng), rng)
        if boundary is not None or not even:
            drawn = sampling.conditions(collocation, edge, rng)
        found = Constrainer(collocation).at(drawn._replace(inside=inside))
        return [c for c in found if not (c.kind == "periodic" and angles_of(problem))]


def split_options(
    method: str, options: Mapping[str, Any], model: Sequence[str], own: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of [solver] that describe a method's model, and the method's own."""
    for key in options:
        if key not in (*model, *own):
            raise ProblemError(
                f"{quote(key)} is not allowed with {method}, which takes {', '.join([*model, *own])}."
            )
    return {k: v for k, v in options.items() if k in model}, {k: v for k, v in options.items() if k in own}


def angles_of(problem: Problem) -> int:
    """How many coordinates are a torus's angles, which the models see as points on circles."""
    domain = problem.setting.domain
    return domain.dim if isinstance(domain, Box) and domain.periodic else 0


def boundary_count(inside: int, dimension: int) -> int:
    """As dense as the points inside a cube, and no more than those, as Cheng, Chen and Lin assume."""
    return min(inside, math.ceil(2 * dimension * inside ** (1 - 1 / dimension)))


def _count_or_points(name: str, given: Any) -> int | Array:
    if not hasattr(given, "__len__") or isinstance(given, str):
        check_count(name, given)
        return int(given)
    try:
        points = np.array(given, dtype=float)
    except (TypeError, ValueError):
        points = np.zeros(0)
    if not points.size or not points.ndim or not np.isfinite(points).all():
        raise ProblemError(
            f"`{name}` is a count, or an array of finite coordinates with one point in each row."
        )
    return points


@dataclass(frozen=True, eq=False)
class Posed:
    """The model is fitted to the data over `magnitude`, so that rescaled, its loss starts at 1."""

    options: Posing
    collocation: Collocation
    form: TrialForm
    constraints: list[Constraint]
    magnitude: float = 1.0

    @property
    def fitted(self) -> list[Constraint]:
        """The constraints that the ansatz leaves to the loss."""
        return [c for c in self.constraints if self.form.ansatz is None or c.kind not in BOUNDARY_KINDS]

    def count(self, inside: bool) -> int:
        return sum(len(c) for c in self.fitted if (c.kind == "interior") == inside)

    def system(self) -> list[Equations]:
        """One set of equations for each fitted constraint."""
        system = []
        for constraint in self.fitted:
            inside = constraint.kind == "interior"
            weight = constraint.weight if self.options.rescale else self.count(inside) ** -0.5
            system.append(
                self.equations(constraint, weight * (1 if inside else self.options.boundary_weight**0.5))
            )
        return system

    def equations(self, constraint: Constraint, weight: Array | float) -> Equations:
        parts = [self.form.transform(rows.times(weight)) for rows in constraint.terms]
        target = weight * constraint.target - sum(part.offset for part in parts)
        terms = tuple(rows for part in parts for rows in part.terms)
        return Equations(terms, sum(part.features for part in parts), target / (self.magnitude or 1.0))

    def noisy(self) -> Sequence[bool]:
        """For each fitted constraint, whether its data come from `samples`."""
        return [constraint.label in self.collocation.problem.noisy_texts for constraint in self.fitted]

    def field(self, model: Field, constants: Array) -> TrialField:
        """The fitted u. Where a constant is free, it is the one with mean zero, as for every method."""
        field = TrialField(replace(self.form, magnitude=self.magnitude), model, np.asarray(constants))
        if not self.collocation.problem.floats:
            return field
        cells = [part for region in self.collocation.inside_cells for part in region]
        return replace(field, shift=-mean_of(field, cells, MEAN_ACCURACY, MEAN_BUDGET)[0])

    def description(self) -> dict[str, Any]:
        return {
            "points": self.count(inside=True),
            "boundary_points": self.count(inside=False),
            "sampling": "given" if isinstance(self.options.points, np.ndarray) else self.options.sampling,
            "rescale": self.options.rescale,
            "boundary": self.options.boundary,
        }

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
