"""Cheng, Chen and Lin's population quantities on a problem.

All are in the user's units, with the domain and its boundary each given measure 1, as in their (7).
The integrals are quadratures over about `points` points.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, own_jax_settings
from pinnwright.errors import AccuracyWarning, ProblemError, quote
from pinnwright.networks.collocation.tracing import apply_to_function
from pinnwright.networks.training.kernel_flow import MOST_EQUATIONS, TIMES_PER_DECADE, Flow, as_kernel, gram
from pinnwright.networks.training.loss import Posed, Posing
from pinnwright.networks.training.objective import LinearResiduals, points_of
from pinnwright.networks.training.options import check_count
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows

# A loss has not settled if, over the last decades of time, it falls below this share of what it was.
STILL_FALLING = 0.99
LAST_DECADES = 3
NEGLIGIBLE = 1e-6  # of the first loss: nobody takes it for a floor
FINER = 3  # times as many points judge a flow as drive it


def _population(problem: Problem, points: int, seed: int) -> tuple[Posed, list[Array]]:
    """Constraints at quadrature points, and the square roots of their weights."""
    check_count("points", points)
    posed = Posing(rescale=False).pose(problem, points, np.random.default_rng(seed))
    if any(posed.noisy()):
        raise ProblemError("A population loss needs the data everywhere, and `samples` gives them at points.")
    totals = {
        inside: sum(c.measure.sum() for c in posed.fitted if (c.kind == "interior") == inside)
        for inside in (False, True)
    }
    return posed, [np.sqrt(c.measure / totals[c.kind == "interior"]) for c in posed.fitted]


def _system(problem: Problem, points: int, seed: int) -> tuple[Posed, list[LinearResiduals]]:
    posed, weights = _population(problem, points, seed)
    return posed, [posed.equations(*pair) for pair in zip(posed.fitted, weights, strict=True)]


@own_jax_settings()
def pinn_distance(
    problem: Problem,
    first: Callable[[Array], Array],
    second: Callable[[Array], Array],
    *,
    points: int = 2_000,
) -> float:
    """(14): the root of the loss that the difference of two functions has when the data are zero.

    Each is a `Solution`, or a function from points (n, d) to n values that is written with `jax.numpy`.
    """
    posed, weights = _population(problem, points, 0)
    frame, total = problem.frame, 0.0

    def difference(x: Array) -> Array:
        return first(x) - second(x)

    for constraint, weight in zip(posed.fitted, weights, strict=True):
        terms = (rows.stretched(frame.origin, frame.scale) for rows in constraint.terms)
        try:
            total += float(((weight * sum(apply_to_function(difference, rows) for rows in terms)) ** 2).sum())
        except TypeError as error:
            raise ProblemError(
                f"Both functions must be ones that JAX can differentiate: {quote(error)}"
            ) from error
    return total**0.5


@dataclass(frozen=True, eq=False)
class PopulationFlow:
    """(21): the kernel flow of the population loss. It is good for times at which `points` resolves it."""

    problem: Problem
    posed: Posed
    flow: Flow
    check: list[LinearResiduals]

    @own_jax_settings()
    def loss(self, times: Array) -> Array:
        """L(v_t) at each time, by a finer quadrature than the one that drives the flow."""
        return self.flow.test_losses(self.check, _times(times))

    @own_jax_settings()
    def values(self, time: float, points: Array) -> Array:
        """v_t at points (n, d)."""
        unit = self.problem.frame.to_unit(np.reshape(points, (-1, self.problem.setting.dim)))
        return self.posed.field(*self.flow.at(_times(time)[0])).apply(Rows.derivative(unit))


def _times(times: Array) -> Array:
    times = np.atleast_1d(np.asarray(times, dtype=float))
    if not (times >= 0).all():
        raise ProblemError("The flow starts at time 0, so its times cannot be negative.")
    return times


@own_jax_settings()
def population_flow(problem: Problem, kernel: Any, *, points: int = 300) -> PopulationFlow:
    """The flow that training tends to as the width and then the sample grow."""
    check_count("points", points, MOST_EQUATIONS // 2)
    posed, system = _system(problem, points, 0)
    flow = Flow.of(as_kernel(kernel), system)
    _, check = _system(problem, FINER * points, 1)
    return PopulationFlow(problem, posed, flow, check)


@own_jax_settings()
def sampling_gap(
    problem: Problem,
    kernel: Any,
    times: Array,
    *,
    points: int,
    boundary_points: int | None = None,
    seed: int = 0,
) -> Array:
    """Lemma 4.1's |L(û_t) - L(v_t)| at each time, for the flow û on one uniform sample."""
    population = population_flow(problem, kernel)
    options = Posing(points=points, boundary_points=boundary_points, sampling="uniform", rescale=False)
    flow = Flow.of(as_kernel(kernel), options.pose(problem, points, np.random.default_rng(seed)).system())
    return np.abs(flow.test_losses(population.check, _times(times)) - population.loss(times))


def sampling_rate(time: float, points: int, boundary_points: int) -> float:
    """The order of that gap up to a time, by (22). The lemma gives no constant."""
    check_count("points", points)
    check_count("boundary_points", boundary_points)
    return float(
        _times(time)[0] ** 1.5 * sum(np.sqrt(np.log(count) / count) for count in (points, boundary_points))
    )


@dataclass(frozen=True, eq=False)
class KernelMatrix:
    """The kernel under each pair of equations, with no weights. Each row has the text of its equation or condition."""

    matrix: Array
    labels: Array
    points: Array  # the user's

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype, copy=copy)

    @property
    def blocks(self) -> dict[tuple[str, str], Array]:
        texts = dict.fromkeys(self.labels.tolist())
        return {(a, b): self.matrix[np.ix_(self.labels == a, self.labels == b)] for a in texts for b in texts}

    @property
    def eigenvalues(self) -> Array:
        """Return the eigenvalues, largest first."""
        return np.linalg.eigvalsh(self.matrix)[::-1]


@own_jax_settings()
def kernel_matrix(
    problem: Problem,
    kernel: Any,
    points: int | Array,
    boundary_points: int | Array | None = None,
    *,
    seed: int = 0,
) -> KernelMatrix:
    """The physics-informed kernel matrix at these points, or so many uniform ones. The equation's rows come first."""
    options = Posing(points=points, boundary_points=boundary_points, sampling="uniform", rescale=False)
    posed = options.pose(problem, 1, np.random.default_rng(seed))
    system = [posed.equations(constraint, 1.0) for constraint in posed.fitted]
    check_count("points", sum(map(len, system)), MOST_EQUATIONS)
    places = problem.frame.to_user(np.concatenate([constraint.points for constraint in posed.fitted]))
    matrix = gram(as_kernel(kernel).prepared(points_of(system)), system, system)
    return KernelMatrix(np.asarray(matrix), np.repeat(posed.labels, list(map(len, system))), places)


def loss_floor(problem: Problem, kernel: Any, *, points: int = 300) -> float:
    """The least population loss along the flow: an estimate, from above, of the infimum in Lemma 4.2.

    The flow is consistent exactly when that infimum is zero (Theorem 3.7), and the figure then falls as `points`
    grows, as far as float64 can follow. It cannot follow data that vary much faster than the kernel: their modes
    are lost in rounding, and look like a floor. A warning says when the loss was still falling at that limit.
    """
    found = population_flow(problem, kernel, points=points)
    losses = found.loss(np.append(0.0, found.flow.modes.times()))
    least = int(losses.argmin())
    earlier = losses[max(least - LAST_DECADES * TIMES_PER_DECADE, 0)]
    if NEGLIGIBLE * losses[0] < losses[least] < STILL_FALLING * earlier:
        warnings.warn(
            f"The loss of {losses[least]:.3g} is no floor: it was still falling when the points, or the digits of "
            "float64, ran out. Try more `points`, or a rougher kernel.",
            AccuracyWarning,
            stacklevel=2,
        )
    return float(losses[least])
