"""Whether a steady fit on one material conserves what its equation conserves.

A network may lack the very function that a lost flux would excite, as it does round a good conductor in a
poor one. Its residual and its amplification are then both small while heat goes missing.
"""

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import Program
from pinnwright.networks.fitting.hidden_modes import drift_of, outward_part
from pinnwright.problem.forms import zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.verification.evidence import Check
from pinnwright.verification.report import Balance

GROSS = 0.03  # a fit that loses this share of all that flows says nothing of the solution's size
ALLOWED = 10.0  # times the error that is claimed; sampled sums are rough
AT_REST = 1e-9  # a flow this small, over what the solution's size could drive, is rounding
INWARD = 1e-8  # the step, in unit coordinates, to the side on which a coefficient that jumps is taken
MOST_LISTED = 100  # parts in a report, those with the largest flows


class FluxAccounts(NamedTuple):
    """The flows, which are by diffusion, and the sources, which are all other terms. They are in the user's units."""

    source: float
    inflow: float
    outflow: float
    imbalance: float  # source + inflow - outflow, with the flows that the conditions give
    flowing: float  # the sum of the sizes of the sources and flows
    lost: float  # the sum of the sizes of all that the equation and each condition lose
    driven: float  # the flow of a unit slope over the domain


def accounts_of(problem: Problem, check: Check) -> FluxAccounts:
    """The imbalance is summed from residuals, and so is known far better than the flows are."""
    field, sign = check.field, problem.equation.sign
    source = inflow = outflow = sources = driven = 0.0
    losses = []
    for constraint, residual in zip(check.constraints, check.residuals, strict=True):
        measure, rows = constraint.measure, constraint.terms[0]
        if constraint.kind == "interior":
            lower = field.apply(_lower_terms(problem, rows))
            source += sign * measure @ (constraint.target - lower)
            sources += measure @ (np.abs(constraint.target) + np.abs(lower))
            losses.append(sign * measure @ residual)
        elif constraint.kind == "periodic" and rows.order:
            losses.append(-sign * measure @ residual)
        elif (outward := constraint.normals) is not None:
            for side, normals in zip(constraint.terms, (outward, -outward), strict=False):
                conormal = _conormal(problem, side.points, normals)
                leaving = (
                    sign * measure * field.apply(problem.frame.unit_rows(Rows(side.points, first=conormal)))
                )
                inflow -= leaving.clip(None, 0).sum()
                outflow += leaving.clip(0).sum()
                driven += measure @ np.abs(conormal / problem.frame.scale).sum(axis=1)
            if rows.order:  # This factor turns the condition into a flux.
                slope, across = outward_part(problem, rows, outward), np.abs((conormal * outward).sum(axis=1))
                losses.append(measure @ (residual * across / np.where(slope, slope, np.inf)))
    flowing = sources + inflow + outflow
    return FluxAccounts(source, inflow, outflow, -sum(losses), flowing, sum(map(abs, losses)), driven)


def loses_flux(problem: Problem, check: Check, error: float) -> bool:
    """Whether the flux that is unaccounted for would change the solution by clearly more than `error`."""
    found = accounts_of(problem, check)
    if not found.flowing > AT_REST * check.size * found.driven:
        return False
    share = found.lost / found.flowing
    return bool(share > GROSS or share * check.variation > ALLOWED * error)


def balance_of(problem: Problem, check: Check) -> tuple[Balance, ...]:
    """Return the balance for the report, unless it is not finite."""
    found, inside = accounts_of(problem, check), check.interior[-1]
    point = problem.frame.to_user(inside.points[inside.measure.argmax()])
    place = dict(zip(problem.setting.names, point.tolist(), strict=True))
    return (Balance(place, *map(float, found[:4])),) if np.isfinite(found).all() else ()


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
