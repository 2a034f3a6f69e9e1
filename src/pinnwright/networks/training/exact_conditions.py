"""The ansatz that meets a problem's boundary conditions exactly, where there is one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.networks.training.ansatzes import (
    Ansatz,
    DirichletInterval,
    DirichletRegion,
    MixedInterval,
    NeumannInterval,
)
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint
from pinnwright.problem.setting import Frame

BOUNDARY_KINDS = ("value", "flux", "periodic")
AGREEMENT = 1e-10  # between a lifting and the data, relative to the larger of them and the lifting inside
REMEDY = 'Leave `boundary` at "penalty".'


def _interval(boundary: Sequence[Constraint], frame: Frame) -> Ansatz:
    ends = set()
    for constraint in boundary:
        rows = constraint.terms[0].stretched(frame.origin, frame.scale)
        if constraint.kind == "periodic" or (rows.order and rows.zeroth is not None and rows.zeroth.any()):
            raise ProblemError(f"No ansatz meets {quote(constraint.label)} exactly. {REMEDY}")
        data = constraint.target / (rows.zeroth if rows.first is None else rows.first[:, 0])
        for x, value in zip(rows.points[:, 0], data, strict=True):
            ends.add((float(x), rows.order, float(value)))
    if len(ends) != 2:
        raise ProblemError(f"An exact ansatz on an interval needs one condition at each end. {REMEDY}")
    (a, left_order, left), (b, right_order, right) = sorted(ends)
    if left_order and right_order:
        return NeumannInterval(a, b, left, right)
    if left_order:
        return MixedInterval(a, b, slope=left, value=right)
    if right_order:
        return MixedInterval(b, a, slope=right, value=left)
    return DirichletInterval(a, b, left, right)


def with_powers(ansatz: Ansatz, powers: Sequence[float]) -> Ansatz:
    """Return the form with other powers at its ends.

    Two for ends that are alike, left first. One for a mixed pair, at the end whose slope is given.
    """
    given = np.ravel(powers).tolist()
    if all(isinstance(power, int | float) for power in given):
        if isinstance(ansatz, MixedInterval) and len(given) == 1:
            return replace(ansatz, power=float(given[0]))
        if isinstance(ansatz, DirichletInterval | NeumannInterval) and len(given) == 2:
            return replace(ansatz, powers=(float(given[0]), float(given[1])))
    raise ProblemError(
        "`powers` are for an interval: two numbers if its ends are alike, and one for a mixed pair."
    )


def exact_ansatz(
    problem: Problem,
    constraints: Sequence[Constraint],
    frame: Frame,
    lifting: Callable[[Array], Array] | None,
) -> Ansatz:
    """The ansatz in the coordinates that `frame` gives. `lifting` takes points in the user's."""
    setting, domain = problem.setting, problem.setting.domain
    boundary = [constraint for constraint in constraints if constraint.kind in BOUNDARY_KINDS]
    if not isinstance(domain, Box | Ellipsoid) or not boundary:
        raise ProblemError(f"Exact conditions need an interval, a box, a ball or an ellipse. {REMEDY}")
    if setting.dim == 1 and lifting is None:
        return _interval(boundary, frame)
    for constraint in boundary:
        if constraint.kind != "value":
            raise ProblemError(
                f"Only values of u can be met exactly here, not {quote(constraint.label)}. {REMEDY}"
            )
    data = np.concatenate([c.target / c.terms[0].zeroth for c in boundary])
    centre, radii = frame.origin[: setting.space_dim], frame.scale[: setting.space_dim]
    is_round = isinstance(domain, Ellipsoid)
    if lifting is None:
        if np.ptp(data) > AGREEMENT * abs(data).max():
            raise ProblemError(
                "The boundary data vary, so exact conditions need a `lifting` that takes them."
            )
        return DirichletRegion(is_round, centre, radii, float(data[0]))

    def lifted(points: Array) -> Array:
        return lifting(problem.frame.to_user(frame.to_unit(points)))

    edge = np.concatenate([c.points for c in boundary])
    points = frame.to_user(np.concatenate([edge, setting.scatter(50)]))
    try:
        values = np.asarray(load_jax().jit(lifted)(points)).reshape(len(points))
    except Exception as error:
        raise ProblemError(
            f"`lifting` must map points (n, d) to n values, and be written with jax.numpy: {quote(error)}"
        ) from error
    misses = abs(values[: len(edge)] - data)
    if not misses.max() <= AGREEMENT * max(abs(data).max(), abs(values).max()):
        where = setting.describe(edge[np.argmax(misses)])
        raise ProblemError(f"`lifting` misses the boundary data by {misses.max():.3g} at {where}.")
    return DirichletRegion(is_round, centre, radii, lambda points: lifted(points).ravel())
