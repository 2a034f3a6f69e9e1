"""The default method on a problem with no time, and the diagnosis of one that is singular."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.fitting.assembly import blocks
from pinnwright.fitting.least_squares import Factor, triangle
from pinnwright.geometry.cells import Cells
from pinnwright.geometry.patches import LOW_DIMENSION, Placed
from pinnwright.geometry.quadrature import integrate
from pinnwright.methods.contract import Fit
from pinnwright.methods.course import BAR_SAFETY, STOPS, UNSTEADY, Course, basis_of_estimate
from pinnwright.methods.families import Stage
from pinnwright.methods.growth import Growth
from pinnwright.methods.plan import Plan
from pinnwright.methods.resuming import kept_plan
from pinnwright.methods.trial import Trial
from pinnwright.models.means import exact_means
from pinnwright.problem.constraints import SLOWEST_WAVE
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.verification.evidence import Check, Evidence, Singularity
from pinnwright.verification.report import Uncertainty

MARGIN = 0.9  # aim a little under the tolerance, since the solution's size is itself sampled
CLEAR = 300.0  # an imbalance counts when it is this many times the residual that remains without it


def settle(course: Course) -> Fit:
    problem, tol = course.problem, course.run.tol
    growth = course.growth(Stage(problem, tol), lambda size: MARGIN * tol * size)
    _, trial = growth.grow(kept_plan(growth, Plan()))
    residual = max(trial.check.norm, trial.training) * (1 if growth.is_steady(trial) else UNSTEADY)
    error = trial.alignment * trial.amplification * residual
    coefficients, notes, offset = trial.coefficients.copy(), [], 0.0
    if problem.constant_is_free and not trial.setup.anchored:
        mean, offset = _mean(trial, tol)
        coefficients[trial.model.starts[:-1]] -= mean
        notes.append("Any constant may be added to the solution. This is the one with mean zero.")
    field = trial.model.field(coefficients)
    check = Check((0.0, 1.0), field, trial.check.constraints) if notes else trial.check
    size = check.size
    floor = (problem.frame.grain + 1e-15) * size + offset
    sketch = BAR_SAFETY * residual * trial.sketch
    sketch[:, trial.model.starts[:-1]] += floor
    uncertainty = Uncertainty(trial.model.field(sketch), pointwise=largest_error(trial))
    evidence = Evidence(
        error=error + floor,
        size=size,
        uncertainty=uncertainty,
        checks=[check],
        basis=basis_of_estimate(trial),
        stopped=STOPS[growth.stopped],
        doubts=tuple(course.doubts),
        singularity=_singularity(growth, trial, tol),
        amplification=trial.amplification,
    )
    return Fit(field, course.description(growth, trial), tuple(notes), course.history, evidence)


def largest_error(trial: Trial) -> float:
    """In high dimension, what a value at one point may be off by: the largest residual anywhere, the core
    of the domain and the middles of its faces included, times the amplification.

    The amplification is of mean squares, and the centre is further from the walls than most points. The
    barrier (R² - |x|²) / (2 trace A) gives the factor by which a residual inside may count more there.
    """
    if trial.setup.collocation.setting.dim <= LOW_DIMENSION:
        return 0.0
    kinds: dict[str, float] = {}
    space = trial.setup.collocation.setting.space_dim
    for constraint, residual in zip(trial.check.constraints, trial.check.residuals, strict=True):
        if constraint.kind == "interior":
            barrier = SLOWEST_WAVE**2 / 2 * (constraint.points[:, :space] ** 2).sum(axis=1).max()
            weight = constraint.weight * max(1.0, barrier)
        else:  # a miss in a corner is an error there, however little the fit weighs it
            weight = np.maximum(constraint.weight, np.median(constraint.weight))
        largest = np.abs(weight * residual).max() * len(residual) ** 0.5
        kinds[constraint.kind] = max(kinds.get(constraint.kind, 0.0), largest)
    return float(trial.amplification * sum(kinds.values()))


def _mean(trial: Trial, tol: float) -> tuple[float, float]:
    """The mean of the fit over the domain, and the error of that mean."""
    means = [exact_means(basis, trial.model.shapes[0]) for bases in trial.model.bases for basis in bases]
    if len(trial.model.bases) == 1 and all(part is not None for part in means):
        terms = trial.coefficients * np.concatenate([part for part in means if part is not None])
        return float(terms.sum()), 1e-14 * float(np.abs(terms).sum())
    total, error = np.zeros(2), 0.0
    for region, body in enumerate(trial.setup.collocation.problem.regions):

        def values(placed: Placed, region: int = region) -> np.ndarray:
            found = trial.field.apply(Rows.derivative(placed.points, region=region))
            return np.array([found, np.ones(len(found))])

        sums, more = integrate(values, [Cells.whole(patch) for patch in body.interior], max(1e-14, tol / 100))
        total, error = total + sums, error + more
    return total[0] / total[1], error / total[1]


def _singularity(growth: Growth, trial: Trial, tol: float) -> Singularity | None:
    """No solution exists if a source along a null function must be taken away, and then one does."""
    problem, nulls = growth.stage.problem, trial.setup.nulls
    if not nulls:
        return None
    only_constant = problem.constant_is_free and len(nulls) == 1
    data = np.sqrt(sum(np.sum((c.weight * c.target) ** 2) for c in trial.check.constraints))
    unmatched = trial.check.norm
    if (
        unmatched > CLEAR * trial.residual
        and unmatched > max(1e-10 + 100 * problem.frame.grain, 0.1 * tol) * data
    ):
        return Singularity("inconsistent", only_constant, float(trial.excess[0]), _loss_floor(trial))
    resolved = unmatched <= max(tol, 1e-6) * data
    return Singularity("not_unique", False) if resolved and not only_constant else None


def _loss_floor(trial: Trial) -> float:
    """The least mean squared residual inside, plus that on the boundary, in the user's units.

    On a torus the joined faces are no boundary, and hold exactly.
    """
    collocation = trial.setup.collocation
    constraints = collocation.sample(
        [replace(d, inside=4 * d.inside + 400) for d in trial.densities], trial.setup.rng
    )
    exact = (
        {"interface", "periodic"} if getattr(collocation.setting.domain, "periodic", False) else {"interface"}
    )

    def part(constraint: Constraint) -> str:
        return constraint.kind if constraint.kind in ("interior", "point", *exact) else "boundary"

    totals = {
        name: sum(c.measure.sum() for c in constraints if part(c) == name) for name in map(part, constraints)
    }
    plain = [replace(c, weight=np.sqrt(c.measure / totals[part(c)])) for c in constraints]
    ratio = np.median(plain[0].weight / constraints[0].weight)
    plain = [
        replace(c, weight=1e4 * ratio * c.weight) if part(c) in exact else p
        for c, p in zip(constraints, plain, strict=True)
    ]
    size = trial.model.size
    factor = Factor.of(triangle(blocks(trial.model, plain, lambda c: c.target[None], 1)), size, ridge=1e-10)
    return float(factor.leftover[0] ** 2)
