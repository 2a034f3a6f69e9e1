"""The probe: a problem's own operator, with a source that excites every mode and no other data.

A problem's data may excite an amplified mode so slightly that a fit which lacks the mode still has a small
residual. No fit to the probe converges without it.
"""

import copy
from dataclasses import replace

import numpy as np

from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.forms import Form, dense
from pinnwright.problem.problem import Problem

WAVES = 6  # plane waves in the source; a mode is nearly orthogonal to all of them only by a rare chance
SURVEY = 200  # points at which the operator's own wavelength is read


def probe_of(problem: Problem, rng: np.random.Generator) -> Problem:
    """Return the problem with a source that excites every mode.

    It keeps the problem's materials, corners and features, so that a plan for one suits the other.
    """
    probe, form = copy.copy(problem), problem.equation.form
    vars(probe).update(corners=problem.corners, features=problem.features, sides=problem.sides)
    probe.equation = copy.copy(problem.equation)
    probe.equation.form = Form(_operator(form) - _source(problem, rng), form.text, problem.frame)
    # A value at a point picks one of many solutions. A general source leaves none to pick from.
    kept = [condition for condition in problem.conditions if condition.place != "point"]
    probe.conditions = [replace(condition, node=_operator(condition.form)) for condition in kept]
    probe.boundary = Boundary(probe.conditions, problem.setting)
    probe.statement = problem.statement.with_conditions(probe.conditions)
    probe.statement.equations = [probe.equation.form]
    return probe


def _operator(form: Form) -> Node:
    return nodes.add(coefficient * nodes.unknown(axes) for axes, coefficient in form.coefficients.items())


def _source(problem: Problem, rng: np.random.Generator) -> Node:
    """A constant, which excites the slowest modes, and waves as short as those that the operator carries."""
    dim = problem.setting.dim
    matrix, _, reaction = dense(problem.equation.form.rows(problem.setting.scatter(SURVEY))[0])
    diffusion = np.abs(np.diagonal(matrix, axis1=1, axis2=2))
    feed = np.maximum(-problem.equation.sign * reaction, 0)
    with np.errstate(all="ignore"):
        own = np.median(np.nan_to_num(np.sqrt(feed[:, None] / diffusion), posinf=0), axis=0)
    directions = rng.standard_normal((WAVES, dim))
    frequencies = np.maximum(own, np.pi / 2) * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    periodic = problem.periodic_axes
    frequencies[:, periodic] = np.pi * np.round(frequencies[:, periodic] / np.pi)

    unit = problem.frame.unit_coordinates()
    phases = [nodes.add(x * w for x, w in zip(unit, row, strict=True)) for row in frequencies.tolist()]
    waves = nodes.add(nodes.function("cos", phase + rng.uniform(0, 2 * np.pi)) for phase in phases)
    return (waves / WAVES**0.5 + 1) * float(np.nanmedian(diffusion.sum(axis=1)) or 1.0)
