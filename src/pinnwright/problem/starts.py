"""Where Newton's method starts, as a formula for each unknown, when nobody says."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.forms import Form, State
from pinnwright.problem.sides import Walls, at_time
from pinnwright.problem.statement import Statement

SURVEY = 24  # points on each patch of the boundary, and inside
NUDGE = 0.01  # of a start, which keeps a general state within the range of a table or a root
SIZES = np.geomspace(1e-15, 1e15, 181)  # among which a level is looked for; a factor 1.5 apart


class Places(NamedTuple):
    """Where a form holds."""

    form: Form
    points: Array
    normals: Array = None  # the user's


def places_of(problem: Statement, walls: Walls | None = None, count: int = SURVEY) -> list[Places]:
    """About `count` points for each equation, and some for each condition, but for the periodic ones.

    A condition on a small part may get none, unless a layout's own `walls` are given.
    """
    setting, inside = problem.setting, problem.setting.scatter(count)
    found = [Places(form, inside) for form in problem.equations]
    found += [Places(c.form, np.array([c.location])) for c in problem.placed("point")]
    start = inside.copy()
    start[:, -1] = setting.first_time
    found += [Places(condition.form, start) for condition in problem.initial]
    if problem.boundary.conditions:
        points, normals, covered = walls or _some_walls(problem)
        for condition, own in zip(problem.boundary.conditions, covered, strict=True):
            if condition.place != "periodic" and own.any():
                found.append(Places(condition.form, points[own], problem.frame.user_normals(normals[own])[0]))
    return found


def _some_walls(problem: Statement) -> Walls:
    setting = problem.setting
    points, _, normals = setting.body.on_boundary(SURVEY)
    points = at_time(points, setting, np.resize(np.linspace(0.03, 0.97, 7), len(points)))
    return Walls(points, normals, problem.boundary.cover(points, normals))


def starts_of(problem: Statement) -> Iterator[list[Node]]:
    """The likeliest first. In time, the initial data. The last has a slope and a bend, for an equation that
    degenerates on a constant."""
    if problem.guess is not None:
        yield _with_initial_data(problem, problem.guess)
        return
    levels = _levels(problem)
    yield _with_initial_data(problem, list(map(nodes.number, levels)))
    if problem.time is None:
        yield [_generic_shape(problem, j) * (abs(level) or 1.0) + level for j, level in enumerate(levels)]


def general_state(problem: Statement, start: list[Node]) -> list[Node]:
    """Return a state that is near a start, but has no term zero by chance.

    What starts from zero may be a displacement, so it is small against the domain too.
    """
    points = problem.frame.to_user(problem.setting.scatter(SURVEY))
    sizes = [float(np.nan_to_num(np.abs(values(node, points)), posinf=0).mean()) for node in start]
    least = min(1.0, float(np.abs(problem.frame.scale).min())) if len(start) > 1 else 1.0
    return [node + _generic_shape(problem, j) * (NUDGE * (sizes[j] or least)) for j, node in enumerate(start)]


def _generic_shape(problem: Statement, j: int) -> Node:
    """A function between 0.2 and 1.2, with no symmetry, and another for each j."""
    unit, dim = problem.frame.unit_coordinates(), problem.setting.dim
    phase = nodes.add(x * (0.5 + 0.3 * np.sin(1 + axis + 2 * j)) for axis, x in enumerate(unit)) / dim
    return nodes.function("cos", phase + 0.3) - nodes.add(x**2 for x in unit) * (0.2 / dim) + 0.1


def _with_initial_data(problem: Statement, others: list[Node]) -> list[Node]:
    """Each unknown's initial value at all times, where a condition gives it outright."""
    time, given = nodes.coordinate(problem.setting.dim - 1), problem.initial_formulas
    at_first = {time: nodes.number(problem.frame.user_time(problem.setting.first_time))}
    return [nodes.substitute(given[j], at_first) if j in given else own for j, own in enumerate(others)]


def _levels(problem: Statement) -> list[float]:
    """For each unknown a constant that on average meets its given values, or another condition, or its equation."""
    places, levels = places_of(problem), [0.0] * problem.setting.count
    for j in range(len(levels)):
        own = [at for at in places[len(problem.equations) :] if Partial(j, ()) in at.form.jacobian]
        given = [at for at in own if len(at.form.jacobian) == 1]
        inside = [at for at in places[: len(problem.equations)] if Partial(j, ()) in at.form.jacobian]
        has_nonlinear_flux = not given and not all(at.form.is_linear for at in own)
        is_steady_scalar = problem.is_scalar and problem.time is None
        if has_nonlinear_flux and is_steady_scalar and (level := _balancing_level(problem, places)):
            return [level]
        for some in (given, own, [at for at in inside if not at.form.is_linear]):
            roots = [(root, len(at.points)) for at in some if (root := _root(at, j, levels)) is not None]
            if roots:
                found, counts = zip(*roots, strict=True)
                levels[j] = float(np.average(found, weights=counts))
                break
    return levels


def _at_levels(at: Places, j: int, levels: list[float], trials: Array) -> tuple[Array, Array, None, State]:
    """The arguments of a form at its points, once for each constant that is tried for one unknown."""

    def state(partial: Partial) -> Array:
        level = np.repeat(trials, len(at.points)) if partial.unknown == j else levels[partial.unknown]
        return np.float64(0) if partial.axes else level

    normals = None if at.normals is None else np.tile(at.normals, (len(trials), 1))
    return np.tile(at.points, (len(trials), 1)), normals, None, state


def _balancing_level(problem: Statement, places: list[Places]) -> float | None:
    """About the constant at which the boundary gives off all that is put in, where no value is given.

    A body that only radiates has no other hint of its temperature, and at zero nothing would hold it.
    """
    sides = [at for at in places[1:] if at.normals is not None]

    def slopes(at: Places, trials: Array) -> Array:
        """(trials, points): the outward slope that a condition asks for, or the Laplacian that the equation does."""
        where = _at_levels(at, 0, [0.0], trials)
        terms = at.form.linearised(*where)[0]
        if at.normals is None:
            diagonal = (c for _, axes, c in terms if len(axes) == 2 and axes[0] == axes[1])
            leading = sum(diagonal) / problem.setting.dim
        else:
            leading = sum(c * where[1][:, axes[0]] for _, axes, c in terms if len(axes) == 1)
        return -(at.form.residual(*where) / leading).reshape(len(trials), -1)

    def imbalance(trials: Array) -> Array:
        outward = np.hstack([slopes(at, trials) for at in sides]).mean(axis=1)
        return outward - problem.frame.scale.min() * slopes(places[0], trials).mean(axis=1)

    return _nearest_root(imbalance, is_linear=False) if sides else None


def _root(at: Places, j: int, levels: list[float]) -> float | None:
    """The constant at which a form's mean vanishes."""

    def means(trials: Array) -> Array:
        return at.form.residual(*_at_levels(at, j, levels, trials)).reshape(len(trials), -1).mean(axis=1)

    return _nearest_root(means, at.form.is_linear)


@np.errstate(all="ignore")
def _nearest_root(means: Callable[[Array], Array], is_linear: bool) -> float | None:
    """The nearest to zero, and positive if one is."""
    try:
        if is_linear:
            first, second = means(np.array([0.0, 1.0]))
            has_root = np.isfinite(first + second) and first != second
            return float(first / (first - second)) if has_root else None
        for trials in (np.append(0, SIZES), np.append(0, -SIZES)):
            signs = np.sign(means(trials))
            if signs[0] == 0:
                return 0.0
            # A root such as (T - 293)^1.25 vanishes where its values begin.
            begins = np.isnan(signs[:-1]) & np.isfinite(signs[1:]) & (trials[:-1] > 0)
            changes = np.append(np.flatnonzero(signs[:-1] * signs[1:] <= 0), np.flatnonzero(begins))
            if len(changes):
                finer = np.linspace(trials[changes[0]], trials[changes[0] + 1], 50)
                return float(finer[np.nanargmin(np.abs(means(finer)))])
    except ProblemError:  # a table that ends before the trials do
        return None
    return None
