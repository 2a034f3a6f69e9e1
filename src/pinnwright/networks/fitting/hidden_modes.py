"""Whether a problem may have an amplified mode that only its probe would show."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative, smooth_part
from pinnwright.language.evaluation import Program
from pinnwright.networks.bounds.comparison import find_comparison
from pinnwright.networks.bounds.defects import Defects, NoBound
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.layout import Layout
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows

GENTLE = 2.0  # the Péclet number over half the domain up to which a drift holds nothing in for long
HARMLESS_GROWTH = 1.5  # e-foldings in the whole span, which the estimate's margin covers
SURVEY = 100  # points
TANGENT = 1e-9  # a sine that is zero but for rounding
GRAZING = 0.3  # the sine of its angle; the survey of a wall comes this near to where a derivative is tangent
SAME_WALL = 0.5  # the cosine between two normals, above which no sharp corner need lie between them


def is_plain_diffusion(problem: Problem) -> bool:
    """Whether the formulas alone show that no mode hides, so that no points need be drawn."""
    operator = problem.equation.form.coefficients
    conditions = [condition.form.coefficients for condition in problem.boundary.conditions]
    return () not in operator and not drift_of(problem) and all(set(own) <= {()} for own in conditions)


def may_hide_a_mode(problem: Problem, constraints: Sequence[Constraint]) -> bool:
    """It may if a term feeds the solution, a drift is strong or a flux is oblique, unless a comparison
    function shows that the maximum principle holds all the same."""
    if feeds(problem, constraints):
        return bool(problem.periodic_axes) or not _has_comparison(problem, constraints)
    is_skew = _peclet(problem, constraints) > GENTLE or is_oblique(problem)
    return is_skew and not _has_comparison(problem, constraints)


def feeds(problem: Problem, constraints: Sequence[Constraint]) -> bool:
    """Whether a reaction or Robin term has the sign that breaks the maximum principle."""
    robin = (
        outward_part(problem, c.terms[0], c.normals) * zeroth_order(c.terms[0]) for c in _fluxes(constraints)
    )
    return feeds_inside(problem, constraints) or any((own < 0).any() for own in robin)


def feeds_inside(problem: Problem, constraints: Sequence[Constraint]) -> bool:
    inside = (c.terms[0] for c in constraints if c.kind == "interior")
    return any((problem.equation.sign * zeroth_order(rows) < 0).any() for rows in inside)


def has_hidden_growth(problem: Problem) -> bool:
    """Whether a Robin term, or damping of the wrong sign, makes a mode grow by more than the estimate's margin."""
    return problem.setting.timed and _hidden_growth_rate(problem) > HARMLESS_GROWTH


def _hidden_growth_rate(problem: Problem) -> float:
    """About the fastest rate, in unit time, at which a Robin term or damping of the wrong sign makes a mode
    grow. Unlike those that a reaction feeds, it may be far narrower than the solution."""
    equation, fastest = problem.equation, 0.0
    if all(len(condition.form.coefficients) < 2 for condition in problem.boundary.conditions):
        return equation.antidamping
    for constraint in _fluxes(spread_evenly(problem, SURVEY, np.random.default_rng(0))):
        rows, normals = constraint.terms[0], problem.setting.padded(constraint.normals)
        operator, scale = equation.form.user_rows(rows.points)[0], problem.frame.scale
        with np.errstate(all="ignore"):
            steepness = (-zeroth_order(rows) / outward_part(problem, rows, constraint.normals)).clip(0)
            spread = np.abs(
                (operator.conormal(normals) * normals).sum(axis=1) / equation.leading_in_time(operator)
            )
            rates = spread * steepness * (steepness + np.sum(1 / scale[:-1]))
        fastest = max(fastest, np.nanmax(np.nan_to_num(rates, posinf=0), initial=0.0))
    return equation.antidamping + float(fastest ** (1 / equation.time_order) * abs(problem.frame.scale[-1]))


def is_oblique(problem: Problem) -> bool:
    """Whether the derivative in a condition somewhere runs nearly along the boundary."""
    return any(len(sines) for _, sines, _ in _grazing(problem))


def turning_conditions(problem: Problem) -> Iterator[str]:
    """Yield the conditions whose derivative turns from out of the domain to into it, as u_x does round a circle.

    Such a problem has more conditions than it can meet, or too few.
    """
    for text, sines, normals in _grazing(problem):
        if (normals[sines > TANGENT] @ normals[sines < -TANGENT].T > SAME_WALL).any():
            yield text


def _grazing(problem: Problem) -> Iterator[tuple[str, Array, Array]]:
    """Yield each condition on a derivative, the sines of its small angles with the boundary, and the normals there."""
    points, unit_normals, covered = problem.walls
    for condition, own in zip(problem.boundary.conditions, covered, strict=True):
        if condition.place != "periodic" and condition.form.order and own.any():
            normals = problem.frame.user_normals(unit_normals[own])[0]
            rows = condition.form.rows(points[own], normals)[0]
            outward = outward_part(problem, rows, normals)
            size = np.linalg.norm(first_order(rows) * problem.frame.scale, axis=1)
            is_small = np.abs(outward) < GRAZING * size
            yield condition.text, outward[is_small] / size[is_small], normals[is_small]


def outward_part(problem: Problem, rows: Rows, normals: Array) -> Array:
    """Return the coefficient of the outward derivative in a condition's rows, in the user's units."""
    return (first_order(rows) * problem.frame.scale * problem.setting.padded(normals)).sum(axis=1)


def _fluxes(constraints: Sequence[Constraint]) -> list[Constraint]:
    return [c for c in constraints if c.kind == "flux" and c.normals is not None]


def drift_of(problem: Layout) -> dict[int, nodes.Node]:
    """Return by axis the terms of first order that are left when the rest is written as a divergence."""
    found = dict.fromkeys(range(problem.setting.dim), nodes.ZERO)
    for axes, coefficient in problem.equation.form.coefficients.items():
        if len(axes) == 1:
            found[axes[0]] += coefficient
        elif len(axes) == 2:
            for axis, other in (axes, axes[::-1]):
                found[axis] -= smooth_part(derivative(coefficient, other)) / 2
    return {axis: node for axis, node in found.items() if node is not nodes.ZERO}


def _peclet(problem: Problem, constraints: Sequence[Constraint]) -> float:
    drift, largest = drift_of(problem), 0.0
    if not drift:
        return 0.0
    program = Program.of(drift.values())
    for rows in (c.terms[0] for c in constraints if c.kind == "interior"):
        if rows.diagonal is None:  # pure transport, which follows its characteristics out
            continue
        for axis, speed in zip(drift, program(problem.frame.to_user(rows.points)), strict=True):
            diffusion = np.abs(rows.diagonal[:, axis] * problem.frame.scale[axis])
            ratio = np.abs(speed) / np.where(diffusion > 0, diffusion, np.inf)
            largest = max(largest, np.nanmax(ratio))
    return largest


def _has_comparison(problem: Problem, constraints: Sequence[Constraint]) -> bool:
    if any(condition.form.order > 1 for condition in problem.conditions):
        return False
    plain = [(c, np.zeros(len(c))) for c in constraints if c.kind != "periodic"]
    with contextlib.suppress(NoBound, np.linalg.LinAlgError), np.errstate(all="ignore"):
        defects = Defects.of(problem, plain)
        find_comparison(problem.setting, defects.inside.rows, defects.flux.terms, defects.value.points)
        return True
    return False
