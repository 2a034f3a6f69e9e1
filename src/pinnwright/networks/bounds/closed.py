"""Cheng, Chen and Lin's Lemma 3.9 on a ring or a sphere, where the eigenvalues of the Laplacian give its constant.

For a times the Laplacian, Poincaré's inequality gives ‖e - mean‖ ≤ ‖r‖/(a λ), where the least eigenvalue λ is the
dimension. The mean's error is integrated. If a point fixes the constant, that error is at most the miss there plus
1.48 ‖r‖/a, the root of Σ 1/λ² over the ring's modes, which also covers spheres up to dimension three. Jumps at a ring's
ends add 0.53 times themselves.
"""

import numpy as np

from pinnwright.fields.composite import mean_of
from pinnwright.geometry.shapes import Box, Sphere
from pinnwright.language.syntax import parse
from pinnwright.networks.bounds.defects import Bound, NoBound
from pinnwright.problem.forms import Form, dense, differences
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.verification.evidence import Check

SURVEY = 200  # points at which the operator is compared with the Laplacian
SAME_OPERATOR = 1e-12  # relative: what rounding leaves of their difference
# With the mean taken away, max |e| ≤ (Σ 1/λ²)^½ ‖Δe‖ over all other modes: (2 ζ(4))^½ on a ring, and less on the
# spheres of dimension two and three. A ring's jump in value or in slope adds at most ζ(2)/π times itself.
PEAK, SEAM, MOST_FOR_PEAK = 1.48, 0.53, 3
MEAN_ACCURACY, MEAN_BUDGET = 1e-13, 5_000


def is_ring_or_sphere(problem: Problem) -> bool:
    """Say whether the domain is closed and has a free constant, which rules out a comparison function."""
    domain = problem.setting.domain
    is_ring = isinstance(domain, Box) and domain.periodic and domain.dim == 1
    return problem.constant_is_free and len(problem.regions) == 1 and (is_ring or isinstance(domain, Sphere))


def closed_bound(problem: Problem, field: Field, check: Check) -> Bound:
    """Bound the root mean square of the error."""
    setting, diffusion = problem.setting, _diffusion(problem)
    is_sphere = isinstance(setting.domain, Sphere)
    dim = setting.dim - 1 if is_sphere else setting.dim  # it is also the least eigenvalue above zero
    inside = check.interior
    points, measure = (np.concatenate([getattr(c, name) for c in inside]) for name in ("points", "measure"))
    rows, source = problem.equation.form.rows(points)
    misses = np.asarray(field.apply(rows)) - source
    residual = float(np.sqrt(measure @ misses**2 / measure.sum())) / diffusion
    seam = 0.0 if is_sphere else SEAM * _jumps(problem, field)
    if problem.floats:
        constant, words = _mean(problem, field), "the mean's error"
    elif dim <= MOST_FOR_PEAK:
        constant = _miss_at_point(problem, field) + PEAK * residual + seam
        words = f"the point's miss + {PEAK} ‖r‖/a"
    else:
        raise NoBound("on a sphere of this many dimensions a value at a point does not control the mean")
    basis = f"Poincaré's inequality: ‖e‖ ≤ ‖r‖/(a λ) + {words} + the jumps at a ring's ends, "
    return Bound(residual / dim + seam + constant, f"{basis}with λ = {dim} and a = {diffusion:.3g}.")


def _diffusion(problem: Problem) -> float:
    setting, points = problem.setting, problem.setting.scatter(SURVEY)
    (node,) = differences(parse(f"laplace({problem.spec.unknown}) = 0"), setting.scope)
    own, plain = (
        np.concatenate([np.ravel(part) for part in dense(form.rows(points)[0])])
        for form in (problem.equation.form, Form(node, "laplace", problem.frame))
    )
    factor = own @ plain / (plain @ plain)
    if not np.abs(own - factor * plain).max() < SAME_OPERATOR * np.abs(own).max():
        raise NoBound("a constant is free, and the operator is not a multiple of the Laplacian")
    return abs(float(factor))


def _jumps(problem: Problem, field: Field) -> float:
    ends = np.array([[-1.0], [1.0]])
    both = (problem.frame.unit_rows(Rows.derivative(ends, axes)) for axes in ((), (0,)))
    return float(sum(np.ptp(np.asarray(field.apply(rows))) for rows in both))


def _miss_at_point(problem: Problem, field: Field) -> float:
    condition = problem.placed("point")[0]
    rows, value = condition.form.rows(np.array([condition.location]))
    if rows.order or rows.zeroth is None:
        raise NoBound("the condition at a point holds a derivative")
    return abs(float(((np.asarray(field.apply(rows)) - value) / rows.zeroth)[0]))


def _mean(problem: Problem, field: Field) -> float:
    if problem.setting.is_high:
        raise NoBound(
            "in this many dimensions the mean, which fixes the free constant, is not known well enough"
        )
    mean, error = mean_of(field, problem.setting, MEAN_ACCURACY, MEAN_BUDGET)
    return abs(mean) + error
