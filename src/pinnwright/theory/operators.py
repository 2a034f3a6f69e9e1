"""From a problem and its solution to the operator and the network that the theory speaks of."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pinnwright.arrays import Array, own_jax_settings
from pinnwright.errors import ProblemError
from pinnwright.networks.training.loss import Posing
from pinnwright.networks.training.networks import Perceptron
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows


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
