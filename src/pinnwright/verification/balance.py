"""Whether a network conserves what its equation conserves.

A network may lack the very function that a lost flux would excite, as it does round a good conductor in a
poor one. Its residual and its amplification are then both small while heat goes missing.
"""

import numpy as np

from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.verification.evidence import Check

GROSS = 0.03  # a fit that loses this share of all that flows says nothing of the solution's size
ALLOWED = 10.0  # times the error that is claimed; sampled sums are rough
AT_REST = 1e-9  # a flow this small, over what the solution's size could drive, is rounding


def loses_flux(problem: Problem, check: Check, error: float) -> bool:
    """Whether the flux that is unaccounted for would change a steady solution by clearly more than `error`."""
    lost = flowing = driven = 0.0
    for constraint, residual in zip(check.constraints, check.residuals, strict=True):
        measure, rows = constraint.measure, constraint.terms[0]
        if constraint.kind == "interior":
            lower = Rows(rows.points, zeroth_order(rows), first_order(rows), region=rows.region)
            flowing += measure @ (np.abs(constraint.target) + np.abs(check.field.apply(lower)))
            lost += abs(measure @ residual)
        elif constraint.normals is not None:
            flux, factor, reach = _across(problem, constraint, check.field)
            flowing, driven = flowing + measure @ np.abs(flux), driven + check.size * measure @ reach
            lost += abs(measure @ (factor * residual)) if rows.order else 0.0
    if not flowing > AT_REST * driven:
        return False
    values = np.concatenate([check.field.apply(c.values) for c in check.interior])
    return bool(lost > GROSS * flowing or lost / flowing * values.std() > ALLOWED * error)


def _across(
    problem: Problem, constraint: Constraint, field: Field
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flux by diffusion; what turns the constraint into a flux; and the flux of a unit slope over the domain."""
    frame, rows, normals = problem.frame, constraint.terms[0], np.asarray(constraint.normals)
    inward = (
        rows.points - 1e-8 * normals * frame.scale / np.linalg.norm(normals * frame.scale, axis=1)[:, None]
    )
    conormal = np.nan_to_num(problem.equation.form.user_rows(inward)[0].conormal(normals), posinf=0, neginf=0)
    flux = field.apply(frame.unit_rows(Rows(rows.points, first=conormal, region=rows.region)))
    across, slope = (conormal * normals).sum(axis=1), (first_order(rows) * frame.scale * normals).sum(axis=1)
    factor = np.divide(np.abs(across), slope, out=np.zeros(len(slope)), where=slope != 0)
    return (
        flux,
        factor if constraint.kind == "flux" else np.ones(len(slope)),
        np.abs(conormal / frame.scale).sum(axis=1),
    )
