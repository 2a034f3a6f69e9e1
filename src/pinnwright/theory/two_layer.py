"""Luo and Yang's quantities for a ReLU³ network and an operator at sample points, and how a problem gives those two."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, own_jax_settings
from pinnwright.errors import ProblemError
from pinnwright.networks.training.kernels import EmpiricalKernel, TwoLayerKernel
from pinnwright.networks.training.loss import Posing
from pinnwright.networks.training.networks import Perceptron
from pinnwright.networks.training.options import check_count, check_positive
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows

SINGULAR = 1e-13  # of the largest eigenvalue; the kernel's own rounding is not far below


def laplacian(points: Array) -> Rows:
    return Rows(points, diagonal=np.ones((1, points.shape[1])))


@own_jax_settings()
def operator_at(
    problem: Problem,
    points: int | Array,
    *,
    boundary: str = "penalty",
    seed: int = 0,
    lifting: Callable[[Array], Array] | None = None,
    powers: Sequence[float] | None = None,
) -> Rows:
    """The equation's operator in the user's units, at these points or at so many uniform ones.

    With boundary="exact" it is the transformed operator of Luo and Yang's section 2.3.
    """
    options = Posing(
        points=points, sampling="uniform", rescale=False, boundary=boundary, lifting=lifting, powers=powers
    )
    posed = options.pose(problem, 1, np.random.default_rng(seed))
    inside = [posed.equations(c, 1.0) for c in posed.constraints if c.kind == "interior"]
    if len(inside) != 1 or any(rows.order or np.any(rows.zeroth) for rows in inside[0].terms[1:]):
        raise ProblemError(
            "The theory needs one operator at each point: one material, and no term in u itself under the "
            "mixed ansatz, which reads the network at the far end too."
        )
    return inside[0].terms[0]


def network_of(solution: Any) -> Perceptron:
    """The trained network in a solution from `GaussNewton` or `GradientDescent`.

    It is the paper's φ when the method had rescale=False; otherwise it sees scaled inputs and data, and warns.
    """
    network = getattr(getattr(solution, "field", None), "model", None)
    if not isinstance(network, Perceptron):
        raise ProblemError("Only a solution from GaussNewton or GradientDescent holds a trained network.")
    if solution.field.form.magnitude != 1:
        warnings.warn(
            "This network was trained on scaled inputs and data, so its norms are not those of the solution. "
            "For the paper's network, train with rescale=False.",
            stacklevel=2,
        )
    return network


def _units(network: Perceptron) -> tuple[Array, Array]:
    if network.activation != "relu3" or len(network.biases) != 1:
        raise ProblemError("Luo and Yang's quantities are for their network: relu3, depth 1, no outer bias.")
    return network.units()


def _check_cube(operator: Rows) -> None:
    if abs(operator.points).max() > 1 + 1e-12:
        raise ProblemError("Luo and Yang's bounds need every coordinate to be at most 1 in size.")


def path_norm(network: Perceptron) -> float:
    """Σ |a| ‖w‖₁³ (Definition 2.2)."""
    _units(network)
    return float(network.path_norm())


def operator_bound(operator: Rows) -> float:
    """M of Assumption 3.1, sampled at the rows' points: the largest entry of A, b or c, and at least 1."""
    _check_cube(operator)
    sizes = [
        abs(part).max() for part in (operator.zeroth, operator.first, operator.diagonal) if part is not None
    ]
    if operator.mixed is not None:
        sizes.append(abs(operator.mixed).max() / 2)  # each is twice an entry of A
    return float(max([1.0, *sizes]))


def unit_responses(inner: Array, operator: Rows) -> Array:
    """The operator applied to each unit σ(w · (x, 1)): (units, n)."""
    return Perceptron.two_layer(np.ones(len(inner)), inner).hidden(operator)


def gram_matrices(network: Perceptron, operator: Rows) -> tuple[Array, Array]:
    """G^(a) and G^(w) of a finite network. Its residuals e obey de/dt = −(N / n) (G^(a) + G^(w)) e."""
    outer, inner = _units(network)
    features = EmpiricalKernel(Perceptron.two_layer(outer, inner)).features(operator)
    first = inner[:, :-1].size  # the weights are listed as w, a, then the biases
    in_outer = np.s_[first : first + len(outer)]
    a, w = features[:, in_outer], np.delete(features, in_outer, axis=1)
    return a @ a.T / len(outer), w @ w.T / len(outer)


def limit_gram_matrices(operator: Rows, bias: bool = True) -> tuple[Array, Array]:
    """K^(a) and K^(w). At initialisation G^(a) tends to the first, and G^(w) to γ² times the second."""
    a = TwoLayerKernel(outer=1, inner=0, bias=bias).prepared(operator.points)
    w = TwoLayerKernel(outer=0, inner=1, bias=bias).prepared(operator.points)
    return a.matrix(operator, operator), w.matrix(operator, operator)


def smallest_eigenvalue(operator: Rows, bias: bool = True) -> float:
    """λ_S, the least eigenvalue of K^(a). Assumption 4.1, that it is positive, is checked."""
    values = np.linalg.eigvalsh(limit_gram_matrices(operator, bias)[0])
    if not values[0] > SINGULAR * values[-1]:
        raise ProblemError(
            "Assumption 4.1 fails: K^(a) is singular to rounding. Points coincide or are too many, or, "
            "without a bias, lie on one ray from the origin, as all do in one dimension."
        )
    return float(values[0])


def rademacher_estimate(
    path_norm: float, operator: Rows, rng: np.random.Generator, *, draws: int = 200, units: int = 2_000
) -> float:
    """A Monte Carlo estimate, from below, of the complexity that Lemma 5.2 bounds.

    The supremum over networks is reached by a single unit with ‖w‖₁ = 1. It is sought among the corners
    of that set and `units` random points of it, which crowd towards the corners.
    """
    _check_cube(operator)
    check_positive("path_norm", path_norm, zero=True)
    check_count("draws", draws)
    size = operator.points.shape[1] + 1
    inner = rng.dirichlet(np.full(size, 1 / size), units) * rng.choice([-1, 1], (units, size))
    responses = unit_responses(np.concatenate([inner, np.eye(size), -np.eye(size)]), operator)
    sums = responses @ rng.choice([-1.0, 1.0], (len(operator), draws))
    return float(path_norm * abs(sums).max(axis=0).mean() / len(operator))


@dataclass(frozen=True, eq=False)
class BarronRepresentation:
    """u = E a σ(w · (x, 1)) with (a, w) drawn from finitely many atoms, and f = Lu (Definition 2.1)."""

    outer: Array  # (atoms,)
    inner: Array  # (atoms, d + 1)
    probabilities: Array | None = None  # equal by default

    def __post_init__(self) -> None:
        if np.ndim(self.inner) != 2 or np.shape(self.outer) != np.shape(self.inner)[:1]:
            raise ProblemError("Give the outer weights as (atoms,) and the inner ones as (atoms, d + 1).")
        shares = self._shares
        if shares.shape != np.shape(self.outer) or shares.min() < 0 or not np.isclose(shares.sum(), 1):
            raise ProblemError("Give one probability for each atom: none negative, and summing to 1.")

    @property
    def _shares(self) -> Array:
        count = len(self.outer)
        return np.full(count, 1 / count) if self.probabilities is None else np.asarray(self.probabilities)

    @property
    def norm(self) -> float:
        """(E a² ‖w‖₁⁶)^½. The Barron norm of f is the least of these over all its representations."""
        return float(np.sqrt(self._shares @ (np.square(self.outer) * np.abs(self.inner).sum(axis=1) ** 6)))

    def apply(self, rows: Rows) -> Array:
        return Perceptron.two_layer(self._shares * self.outer, np.asarray(self.inner)).apply(rows)

    def sample(self, width: int, rng: np.random.Generator) -> Perceptron:
        """The network of Proposition 5.1. Its risk meets the bound in the mean over draws, not in each."""
        check_count("width", width)
        chosen = rng.choice(len(self.outer), width, p=self._shares)
        return Perceptron.two_layer(np.asarray(self.outer)[chosen] / width, np.asarray(self.inner)[chosen])
