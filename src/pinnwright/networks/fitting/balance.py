"""Whether a steady fit conserves what its equation conserves, in each material and connected part.

A network may lack the very function that a lost flux would excite, as it does round a good conductor in a
poor one. Its residual and its amplification are then both small while heat goes missing.
"""

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import Program
from pinnwright.networks.fitting.hidden_modes import drift_of
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.verification.evidence import Check
from pinnwright.verification.report import Balance

GROSS = 0.03  # a fit that loses this share of all that flows says nothing of the solution's size
ALLOWED = 10.0  # times the error that is claimed; sampled sums are rough
AT_REST = 1e-9  # a flow this small, over what the solution's size could drive, is rounding
INWARD = 1e-8  # the step, in unit coordinates, to the side on which a coefficient that jumps is taken
MOST_LISTED = 100  # parts in a report, those with the largest flows


class FluxAccounts(NamedTuple):
    """The flows and sources of each part, in the user's units.

    Flows are by diffusion, and all other terms are sources.
    """

    places: Array  # a unit point of each
    source: Array
    inflow: Array
    outflow: Array
    imbalance: Array  # source + inflow - outflow, with the flows that the conditions give
    flowing: Array  # the sum of the sizes of its sources and flows
    lost: float  # the sum of the sizes of all that the equation and each condition lose
    driven: float  # the flow of a unit slope over the domain


def accounts_of(problem: Problem, check: Check) -> FluxAccounts:
    """The imbalance is summed from residuals, and so is known far better than the flows are."""
    field, sign = check.field, problem.equation.sign
    count = len(problem.regions)
    source, inflow, outflow, imbalance, flowing = np.zeros((5, count))
    places, lost, driven = np.zeros((count, problem.setting.dim)), 0.0, 0.0
    for constraint, residual in zip(check.constraints, check.residuals, strict=True):
        measure, rows = constraint.measure, constraint.terms[0]
        if constraint.kind == "interior":
            lower = field.apply(_lower_terms(problem, rows))
            source[rows.region] += sign * measure @ (constraint.target - lower)
            flowing[rows.region] += measure @ (np.abs(constraint.target) + np.abs(lower))
            imbalance[rows.region] -= sign * measure @ residual
            lost += abs(measure @ residual)
            places[rows.region] = rows.points[np.argsort(measure)[-1]]
        elif len(constraint.terms) == 2 and rows.order:
            for side in constraint.terms:
                imbalance[side.region] += sign * measure @ residual / 2
            lost += abs(measure @ residual)
        elif constraint.normals is not None:
            for side, normals in zip(
                constraint.terms, (constraint.normals, -constraint.normals), strict=False
            ):
                conormal = _conormal(problem, side.points, normals)
                along = problem.frame.unit_rows(Rows(side.points, first=conormal, region=side.region))
                leaving = sign * measure * field.apply(along)
                inflow[side.region] -= leaving.clip(None, 0).sum()
                outflow[side.region] += leaving.clip(0).sum()
                driven += measure @ np.abs(conormal / problem.frame.scale).sum(axis=1)
            if rows.order:
                excess = measure @ (residual * _as_flux(problem, constraint, conormal))
                imbalance[rows.region] -= excess
                lost += abs(excess)
    return FluxAccounts(places, source, inflow, outflow, imbalance, flowing + inflow + outflow, lost, driven)


def loses_flux(problem: Problem, check: Check, error: float) -> bool:
    """Whether the flux that is unaccounted for would change the solution by clearly more than `error`.

    It is for a problem of one region, whose imbalance is at most what is `lost`.
    """
    found = accounts_of(problem, check)
    flowing = found.flowing.sum()
    if not flowing > AT_REST * check.size * found.driven:
        return False
    share = found.lost / flowing
    return bool(share > GROSS or share * check.variation > ALLOWED * error)


def balance_of(problem: Problem, check: Check) -> tuple[Balance, ...]:
    found, names = accounts_of(problem, check), problem.setting.names
    return tuple(
        Balance(
            dict(zip(names, problem.frame.to_user(found.places[i]).tolist(), strict=True)),
            float(found.source[i]),
            float(found.inflow[i]),
            float(found.outflow[i]),
            float(found.imbalance[i]),
        )
        for i in np.argsort(-found.flowing)[:MOST_LISTED]
        if np.isfinite(found.flowing[i] + found.imbalance[i])
    )


def _lower_terms(problem: Problem, rows: Rows) -> Rows:
    """What is left of the operator when its second derivatives are written as a divergence."""
    drift = drift_of(problem)
    speeds = Program.of(drift.values())(problem.frame.to_user(rows.points))
    terms = {(axis,): speed / problem.frame.scale[axis] for axis, speed in zip(drift, speeds, strict=True)}
    return Rows.of(rows.points, terms | {(): zeroth_order(rows)}, rows.region)


def _conormal(problem: Problem, points: Array, normals: Array) -> Array:
    scale = problem.frame.scale
    inward = points - INWARD * normals * scale / np.linalg.norm(normals * scale, axis=1)[:, None]
    return np.nan_to_num(problem.equation.form.user_rows(inward)[0].conormal(normals), posinf=0, neginf=0)


def _as_flux(problem: Problem, constraint: Constraint, conormal: Array) -> Array:
    """The factor that turns a condition with a derivative into a flux."""
    normals = np.asarray(constraint.normals)
    slope = (first_order(constraint.terms[0]) * problem.frame.scale * normals).sum(axis=1)
    return np.divide(
        np.abs((conormal * normals).sum(axis=1)), slope, out=np.zeros(len(slope)), where=slope != 0
    )
