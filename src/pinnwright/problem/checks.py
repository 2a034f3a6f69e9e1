"""What is refused before solving, and what is noted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.outline import PROBE
from pinnwright.geometry.panels import Panels, evenly
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, Partial, walk
from pinnwright.language.sources import PythonFunction
from pinnwright.problem.conditions import NEAR, Boundary, Condition
from pinnwright.problem.constants import names_used
from pinnwright.problem.equation import is_stepwise, refuse_high_order
from pinnwright.problem.forms import Form, NotPlain, first_order, magnitude, smooth_part
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import OUTSIDE, at_time, stepped
from pinnwright.problem.statement import Statement

INSIDE_POINTS = 600
SURFACE_POINTS = 4 * limits.DIMENSION  # two for each face of the largest box


def check(problem: Statement) -> None:
    setting, equation = problem.setting, problem.equation
    inside = setting.scatter(INSIDE_POINTS if setting.dim < 20 else 50)
    require_finite(problem, equation.form, inside)
    for condition in problem.conditions:
        is_in_space = condition.place != "initial" and not any(
            setting.space_dim in axes for _, axes in condition.form.jacobian
        )
        most = equation.form.order if is_in_space else 1
        refuse_high_order(condition.node, condition.text, setting, most, "This condition")
        if condition.place != "periodic" and condition.form.order < 0:
            raise ProblemError(f"{quote(condition.text)} says nothing about {quote(problem.spec.unknown)}.")
    if equation.type == "degenerate":
        problem.notes.append(
            "The operator is not elliptic: its diffusion vanishes in some direction. If a coordinate is "
            "time, call it `t` and add `time = [start, end]`."
        )
    if setting.timed:
        _initial_data(problem, inside)
    _cover(problem)
    _jumps(problem)
    note_a_plain_radius(setting, [equation.form], problem.notes)


def note_a_plain_radius(setting: Setting, equations: Sequence[Form], notes: list[str]) -> None:
    """Where a coordinate is called r, and the Laplacian or divergence is that of a flat slab."""
    if "r" not in setting.names or setting.spec.axisymmetric or setting.space_dim > 2:
        return
    is_flat = all(
        is_stepwise(slope) or slope.degree for form in equations for slope in form.jacobian.values()
    )
    if is_flat and names_used(setting.spec, setting.spec.equations) & {"div", "laplace"}:
        notes.append(
            "`r` is taken as a straight coordinate, as across a flat slab. For a pipe, a wire or any other solid of "
            'revolution, add `axisymmetric = "r"`.'
        )


def require_finite(problem: Statement, form: Form, points: Array, normals: Array | None = None) -> None:
    """Refuse data that are undefined at several sample points: an isolated point is never drawn twice."""
    rows, target = form.user_rows(points, normals)
    bad = ~np.isfinite(target + magnitude(rows, np.ones(points.shape[1])))
    if bad.sum() < min(2, max(1, len(points))):
        return
    where = problem.frame.to_user(points[bad][:1])

    def undefined(node: Node) -> bool:
        return not node.degree and "normal" not in node.ops and not np.isfinite(values(node, where)[0])

    parts = (problem.setting.scope.culprit(node, undefined) for node in form.expressions)
    part = next(filter(None, parts), form.text)
    place = problem.setting.describe(points[bad][0])
    raise ProblemError(
        f"In {quote(form.text)}: {quote(part)} is not finite around {place}. "
        "Change the domain, or guard it with where(test, a, b)."
    )


def _initial_data(problem: Statement, inside: Array) -> None:
    name, time = problem.spec.unknown, problem.setting.space_dim
    start = f"on t == {problem.frame.origin[-1]:g}"
    initial = problem.placed("initial")
    if len({condition.location for condition in initial}) > 1:
        raise ProblemError("There are conditions at both the first and the last time. Keep those at one.")
    velocities = [condition for condition in initial if (time,) in condition.form.coefficients]
    wanted = [("value", [c for c in initial if c not in velocities], 1, name)]
    wanted.append(("velocity", velocities, problem.equation.time_order - 1, f"{name}_t"))
    for word, found, count, symbol in wanted:
        if len(found) < count:
            raise ProblemError(
                f"The initial {word} is missing: there is no condition such as `{symbol} = 0 {start}`."
            )
        if len(found) > count:
            raise ProblemError(
                f"The equation takes {count} initial {word}, so {quote(found[-1].text)} is one too many."
            )
    for condition in initial:
        if condition not in velocities and set(condition.form.coefficients) != {()}:
            raise ProblemError(f"In {quote(condition.text)}: an initial value is not allowed derivatives.")
        require_finite(problem, condition.form, inside * (np.arange(time + 1) < time))


def _close_survey(patch: Patch) -> tuple[Array, Array]:
    """Many points and their normals, with some on each face where one patch holds all of a box's."""
    if patch.dim <= LOW_DIMENSION:
        sample = Panels.whole(patch).sample(SURFACE_POINTS)
        return sample.points, sample.normals
    cube = evenly(SURFACE_POINTS, patch.dim)
    cube[:, 0] = (np.arange(SURFACE_POINTS) + 0.5) / SURFACE_POINTS
    points, density, normals = patch.place(cube)
    assert normals is not None
    return points[density > 0], normals[density > 0]


def _outer_sides(problem: Statement) -> Iterator[tuple[Array, Array, Array]]:
    """For each side: points, normals, and the two for where to ask which conditions cover each."""
    setting = problem.setting
    edges = np.array([0, *problem.moments, 1])
    times = np.union1d((edges[1:] + edges[:-1]) / 2, np.linspace(0.0137, 0.9871, 8))
    for side in problem.sides:
        closely = side.patch.dim > 1 and len(problem.boundary.conditions) > 1
        points, normals = _close_survey(side.patch) if closely else (side.survey.points, side.survey.normals)
        if setting.timed:
            index = np.arange(max(len(points), len(times))) % len(points)
            points, normals = at_time(points[index], setting, np.resize(times, len(index))), normals[index]
        outer = side.neighbours(points, normals) == OUTSIDE
        if outer.any():
            points, normals = points[outer], normals[outer]
            yield points, normals, np.hstack(side.witnesses(points, normals))


def outer_boundary(problem: Statement, boundary: Boundary) -> tuple[Array, Array, Array]:
    """Points all over it, their normals, and (conditions, n): where each of those of `boundary` holds."""
    if not (parts := list(zip(*_outer_sides(problem), strict=True))):
        return np.zeros((0, 1)), np.zeros((0, 1)), np.zeros((len(boundary.conditions), 0), bool)
    points, normals, witnesses = map(np.concatenate, parts)
    asked, again = np.unique(witnesses, axis=0, return_inverse=True)
    return points, normals, boundary.cover(*np.split(asked, [problem.setting.dim], axis=1))[:, again]


def refuse_unmatched_faces(setting: Setting, periodic: Condition, points: Array) -> None:
    opposite = points[:, : setting.space_dim] * np.where(
        np.arange(setting.space_dim) == periodic.location[0], -1, 1
    )
    if not setting.body.contains(opposite, NEAR).all():
        raise ProblemError(f"In {quote(periodic.text)}: the two opposite faces do not match.")


def refuse_empty_part(setting: Setting, condition: Condition, holds: Array) -> None:
    """`holds` has an entry for each point of the boundary. `elsewhere` may be left with none of them."""
    if not holds.any() and not (condition.place == "elsewhere" and len(holds)):
        raise ProblemError(
            f"{quote(condition.text)} selects nothing: no part of the boundary of "
            f"{quote(setting.spec.domain)} passes its test. Check the test against the domain. Inside it, "
            "cut a slit with `- segment(a, b)`, or write a condition with `jump`."
        )


def _cover(problem: Statement) -> None:
    conditions, setting = problem.boundary.conditions, problem.setting
    points, normals, covered = outer_boundary(problem, problem.boundary)
    for condition, chosen in zip(conditions, covered, strict=True):
        refuse_empty_part(setting, condition, chosen)
    if (twice := np.flatnonzero(covered.sum(axis=0) > 1)).size:
        first, second = (conditions[i].text for i in np.flatnonzero(covered[:, twice[0]])[:2])
        raise ProblemError(
            f"The boundary around {setting.describe(points[twice[len(twice) // 2]])} has two conditions: "
            f"{quote(first)} and {quote(second)}. Narrow one with `on`, or end it with `elsewhere`."
        )
    bare = np.flatnonzero(~covered.any(axis=0))
    if bare.size and (needy := bare[_needs_condition(problem, points[bare], normals[bare])]).size:
        if setting.dim == 1 and problem.placed("point"):  # which then count in place of those at the ends
            raise NotPlain
        place, name = setting.describe(points[needy[len(needy) // 2]]), problem.spec.unknown
        raise ProblemError(
            f"There is no condition on the boundary around {place}. "
            f"Add one, such as `{name} = 0 elsewhere` or `dn({name}) = 0 elsewhere`."
        )
    for condition, chosen in zip(conditions, covered, strict=True):
        if condition.place == "periodic":
            refuse_unmatched_faces(setting, condition, points[chosen])
        elif chosen.any():
            _on_its_part(problem, condition, points[chosen], normals[chosen])


def _on_its_part(problem: Statement, condition: Condition, points: Array, normals: Array) -> None:
    setting, user_normals = problem.setting, problem.frame.user_normals(normals)[0]
    require_finite(problem, condition.form, points, user_normals)
    rows = condition.form.rows(points, user_normals)[0]
    silent = np.flatnonzero(magnitude(rows, np.ones(setting.dim)) == 0)
    if silent.size:
        silent = silent[_needs_condition(problem, points[silent], normals[silent])]
    if silent.size >= min(2, setting.dim):  # at a single point of a side it does no harm
        raise ProblemError(
            f"There is no condition on the boundary around {setting.describe(points[silent[0]])}, "
            f"since the terms of {quote(condition.text)} vanish there. Give that part its own."
        )
    if setting.timed and problem.equation.form.order == 1:
        rows = problem.equation.form.rows(points)[0].times(problem.equation.sign)
        outflow = (first_order(rows)[:, : setting.space_dim] * normals).sum(axis=1)
        if outflow.max() > 1e-9 * np.abs(first_order(rows)).max():
            problem.notes.append(
                f"{quote(condition.text)} holds at an outflow, around "
                f"{setting.describe(points[outflow.argmax()])}, where the equation already decides the "
                "value. Unless the two agree there is no solution, so leave that side bare."
            )


def _needs_condition(problem: Statement, points: Array, normals: Array) -> Array:
    """False on an axis such as r = 0, where diffusion vanishes, and at an outflow with no diffusion."""
    equation = problem.equation
    padded = np.pad(normals, ((0, 0), (0, problem.setting.timed)))

    def inward(depth: float) -> tuple[Array, Array, Array]:
        rows = equation.form.rows(stepped(points, normals, -depth))[0].times(equation.sign)
        across = -(rows.conormal(padded) * padded).sum(axis=1)
        return across, (first_order(rows) * padded).sum(axis=1), magnitude(rows, np.ones(padded.shape[1]))

    depth = 1e-6
    across, outflow, size = inward(depth)
    deeper = inward(10 * depth)
    axis = (across > 0) & (depth * outflow >= 0.999 * across)
    vanishing = (across <= 0.11 * deeper[0]) | (across <= 1e-14 * size)
    inflow = (outflow < -1e-12 * size) & (np.abs(outflow) > 0.11 * np.abs(deeper[1]))
    return ~(axis | (vanishing & ~inflow))


def across_jumps(problem: Statement, below: Array, above: Array) -> tuple[list[str], list[str]]:
    """Doubts and notes about what jumps between pairs of the user's points, just either side of interfaces."""
    equation, setting, doubts, notes = problem.equation, problem.setting, [], []

    def stand_in(_: str, partial: Partial) -> float:
        """An arbitrary value for each derivative of the unknown."""
        return 1.0 + 0.37 * len(partial.axes) + 0.11 * sum(partial.axes)

    def jumps(node: Node) -> bool:
        program = Program.of([smooth_part(node)])
        one, other = (program(below, stand_in, side)[0] + 0 * below[:, 0] for side in (below, above))
        size = np.abs(program(problem.frame.to_user(setting.scatter(50)), stand_in)[0])
        return bool((np.abs(one - other) > 1e-6 * np.nanmedian(size)).any())

    if len(below) and any(map(jumps, equation.must_not_jump)):
        doubts.append(
            "An expression that jumps is differentiated twice, or in time. Only a jump inside one "
            "divergence, as in div(k*grad(u)), has an interface condition here."
        )
    second = [
        c
        for axes, c in equation.form.coefficients.items()
        if len(axes) == 2 and max(axes) < setting.space_dim
    ]
    if len(below) and not any(flux.order > 0 for _, _, flux in equation.fluxes) and any(map(jumps, second)):
        name = problem.spec.unknown
        notes.append(
            f"A coefficient that jumps stands outside the divergence, as in k*laplace({name}), so the slope "
            f"is continuous and the flux is not. For two materials, div(k*grad({name})) was probably meant."
        )
    return doubts, notes


def _jumps(problem: Statement) -> None:
    doubts, notes = across_jumps(problem, *_across_switches(problem))
    problem.doubts += doubts
    problem.notes += notes
    if problem.setting.space_dim > 1 and problem.store_starts_apart:
        problem.doubts.append(
            "A condition with a derivative in time starts from another value than the domain beside it. "
            "That is only solved with one dimension of space."
        )
    sources = {n.value[0] for n in walk([problem.equation.node]) if n.op == "call" and n.value[1]}
    for source in sources:
        if isinstance(source, PythonFunction) and _function_jumps(source, problem):
            problem.doubts.append(
                f"The function {quote(source.name)} jumps and is differentiated. Write it as text with "
                "where(test, a, b), so that the interface can be found."
            )


def _across_switches(problem: Statement) -> tuple[Array, Array]:
    """Pairs of the user's points, just either side of the interfaces and of the moments of change."""
    setting = problem.setting
    pairs = [np.zeros((2, 0, setting.dim))]
    if len(problem.regions) > 1:
        for side in problem.sides:
            points, _, normals = side.survey
            inner = side.neighbours(points, normals) != OUTSIDE
            both = [at_time(stepped(points, normals, step)[inner], setting) for step in (-PROBE, PROBE)]
            pairs.append(np.array(both))
    space = setting.scatter(20)[:, :-1] if problem.moments else None
    for moment in problem.moments:
        pairs.append(np.array([at_time(space, setting, moment + step) for step in (-1e-12, 1e-12)]))
    below, above = problem.frame.to_user(np.concatenate(pairs, axis=1))
    return below, above


def _function_jumps(source: PythonFunction, problem: Statement) -> bool:
    """Halve many chords towards their less straight half: only a jump stays as they shrink."""
    points = problem.frame.to_user(problem.setting.scatter(4000))
    low, high = points[:-1], points[1:]

    def at(where: Array) -> Array:
        inside = problem.setting.contains(problem.frame.to_unit(where))
        return np.where(inside, source.evaluate(list(where.T), ()), np.nan)

    size = np.nanmax(np.abs(at(points)))
    for _ in range(30):
        stops = [low + (high - low) * share for share in np.linspace(0, 1, 5)]
        a, b, c, d, e = map(at, stops)
        left = (np.abs(a - 2 * b + c) > np.abs(c - 2 * d + e))[:, None]
        low, high = np.where(left, low, stops[2]), np.where(left, stops[2], high)
    return bool((np.abs(at(low) - at(high)) > 1e-6 * size).any())
