"""The default method on a problem with no time, and the diagnosis of one that is singular."""

import contextlib
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np

from pinnwright.clock import OutOfTime, until
from pinnwright.contract import MEAN_ZERO, Result
from pinnwright.fields.composite import mean_of
from pinnwright.linalg.least_squares import QRFactor, triangle
from pinnwright.linalg.team import now
from pinnwright.networks.collocation.assembly import blocks
from pinnwright.networks.fitting.estimate import (
    CLEAR_IMBALANCE,
    STANDS_OUT,
    NetworkEstimate,
    basis_of,
    doubts_of,
    errors_of,
)
from pinnwright.networks.fitting.hidden_modes import feeds
from pinnwright.networks.fitting.least_squares import NetworkFit, constraints_at
from pinnwright.networks.fitting.loop import adapt, best_of
from pinnwright.networks.fitting.task import Outgrown, Plan, Task, unfollowed
from pinnwright.networks.units.means import exact_means
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check, Evidence, Singularity
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.stops import Reason

ROUNDED_DATA = 1e-6  # data typed to seven digits balance this well; a looser `tol` excuses no more
LEAST_IMBALANCE = 1e-10  # of the data; a smaller one is rounding
JOINS_WEIGHT = 1e4  # on rows that hold exactly when the loss floor is taken
FLOOR_SECONDS = 0.5  # that the loss floor has however late it is


def settle(task: Task, plan: Plan) -> Result:
    """Solve a steady problem on one network.

    If the task `can_hand_over` to cells, it raises Outgrown where the network gains too slowly.
    """
    best, rounds, _, stopped = adapt(task, plan)
    if stopped != "slow":
        return _result(task, best.estimate, stopped)

    def concluded() -> Result:
        return _result(task, best_of(task, rounds).estimate, stopped)

    if best.estimate.fit.nulls:  # it may show that no solution exists
        return concluded()
    raise Outgrown(concluded, min(found.error / (found.size or 1.0) for _, found in rounds))


def _result(task: Task, found: NetworkEstimate, stopped: Reason) -> Result:
    fit, problem, check = found.fit, task.problem, found.check
    assert check is not None
    singularity = _singularity(task, found, check)
    field, offset = levelled(fit, max(task.run.tol, min(1, found.error / (found.size or 1.0))))
    if problem.floats:
        check = replace(check, field=field)
    error, spread, pointwise = errors_of(found, task.rng, offset)
    evidence = Evidence(
        error=error,
        size=check.size,
        uncertainty=Uncertainty(spread, pointwise=pointwise),
        checks=[check],
        basis=basis_of(found),
        stopped=stopped,
        doubts=(*unfollowed(task), *doubts_of(found)),
        singularity=singularity,
        amplification=found.amplification,
        is_fed=feeds(problem, check.constraints),
    )
    return Result(field, fit.description, (MEAN_ZERO,) * problem.floats, evidence=evidence)


def levelled(fit: NetworkFit, accuracy: float) -> tuple[Field, float]:
    """Return a fit of this relative accuracy, less its mean if nothing fixes that, and the error of that mean."""
    problem, space = fit.problem, fit.space
    if not problem.floats:
        return fit.field, 0.0
    bases, shape = list(chain(*space.bases)), problem.setting.body.shape
    means = [own for basis in bases if (own := exact_means(basis, shape)) is not None]
    if len(means) < len(bases) or problem.spec.axisymmetric:
        mean, error = mean_of(fit.field, problem.setting, max(1e-14, accuracy / 100))
    else:
        terms = fit.coefficients * np.concatenate(means)
        mean, error = float(terms.sum()), 1e-14 * float(np.abs(terms).sum())
    coefficients = fit.coefficients.copy()
    coefficients[space.starts[:-1]] -= mean
    return space.field(coefficients), error


def _singularity(task: Task, found: NetworkEstimate, check: Check) -> Singularity | None:
    """Return the evidence that the problem has no solution or many, if there is any.

    No solution exists if a source along a null function must be taken away, and then one does.
    """
    fit, tol = found.fit, task.run.tol
    if not fit.nulls:
        return None
    only_constant = task.problem.constant_is_free and len(fit.nulls) == 1
    data = np.sqrt(sum(np.sum((c.weight * c.target) ** 2) for c in check.constraints))
    least = max(LEAST_IMBALANCE + 100 * task.problem.frame.grain, 0.1 * min(tol, ROUNDED_DATA))
    is_unmatched = fit.unmatched > STANDS_OUT * found.residual  # else one exists without that source too
    if is_unmatched and check.norm > max(CLEAR_IMBALANCE * found.residual, least * data):
        return Singularity("inconsistent", only_constant, float(fit.excess[0]), _floor_in_time(task, fit))
    resolved = check.norm <= max(tol, ROUNDED_DATA) * data
    return Singularity("not_unique", False) if resolved and not only_constant else None


def _floor_in_time(task: Task, fit: NetworkFit) -> float | None:
    """Measure the floor of the loss, if there is time. It costs four fits, and the verdict stands without it."""
    with contextlib.suppress(OutOfTime), until(max(task.run.cutoff, now() + FLOOR_SECONDS)):
        return _loss_floor(task, fit)
    return None


def _loss_floor(task: Task, fit: NetworkFit) -> float:
    """The least mean squared residual inside, plus that on the boundary, in the user's units.

    On a torus the joined faces are no boundary, and hold exactly.
    """
    constraints = constraints_at(task, [replace(d, inside=4 * d.inside + 400) for d in fit.densities])
    exact = ["periodic"] * task.problem.setting.is_torus
    parts = [c.kind if c.kind in ("interior", "point", *exact) else "boundary" for c in constraints]
    totals = Counter[str]()
    for part, constraint in zip(parts, constraints, strict=True):
        totals[part] += constraint.measure.sum()
    joins = JOINS_WEIGHT * np.median(
        np.sqrt(constraints[0].measure / totals["interior"]) / constraints[0].weight
    )
    plain = [
        replace(c, weight=joins * c.weight if part in exact else np.sqrt(c.measure / totals[part]))
        for part, c in zip(parts, constraints, strict=True)
    ]
    size = fit.space.size
    factor = QRFactor.of(triangle(blocks(fit.space, plain, lambda c: c.target[None], 1)), size, ridge=1e-10)
    return float(factor.leftover[0] ** 2)
