"""What of a solution may be unbounded, and where. It is read from the texts, so that a saved solution knows it too."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.body import Body
from pinnwright.geometry.curves import Curve
from pinnwright.geometry.roots import TOUCHING
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.language.comparisons import levels_of
from pinnwright.language.nodes import Node, Partial, occurrences
from pinnwright.problem import regions
from pinnwright.problem.conditions import Boundary, Condition, read_conditions
from pinnwright.problem.queries import equations_of
from pinnwright.problem.sectors import DRIFTS
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import at_time

# Of a wall's length, from a corner: where two tangent walls can be told apart, and two places that are all but at it.
ALONG_WALL = np.array([1e-2, 1e-7, 1e-9])
SAME_CORNER = 1e-7  # in unit coordinates
BEND = 0.05  # the angle by which so short a chord may be off a curved wall's direction


class Jump(NamedTuple):
    """A corner of a plane boundary at which the held value of an unknown jumps."""

    corner: Array  # in unit coordinates, as the others are
    points: Array  # (2, 3, d): on each of its walls, at the distances ALONG_WALL
    normals: Array
    unknown: int
    step: float  # from the first wall to the second, which is anticlockwise


@functools.lru_cache(maxsize=4)
def _partials(setting: Setting) -> set[Partial]:
    """Return the derivatives in the equations, or none if those use a Python function that was not saved."""
    with contextlib.suppress(ProblemError):
        return {leaf.value for leaf in occurrences("u", equations_of(setting))}
    return set()


def rough_leaves(expression: Node, setting: Setting) -> list[Node]:
    """Return the derivatives and the pressures in an expression.

    A pressure is an unknown that has no second derivative in space, where others have. It is as rough as their slopes.
    """
    pressures, space = set[int](), setting.space_dim
    if len(setting.spec.unknowns) > 1 and space > 1:
        smooth = {j for j, axes in _partials(setting) if len(axes) - axes.count(space) > 1}
        pressures = {j for j, _ in _partials(setting)} - smooth if smooth else set()
    leaves = occurrences("u", [expression])
    return [own for own in leaves if own.value.axes or own.value.unknown % len(setting.groups) in pressures]


@functools.lru_cache(maxsize=4)
def _conditions(setting: Setting) -> list[Condition]:
    """Return those of a plane domain, or none if they use a Python function that was not saved."""
    with contextlib.suppress(ProblemError):
        return read_conditions(setting) if setting.space_dim == 2 else []
    return []


@functools.lru_cache(maxsize=4)
def _cut_body(setting: Setting) -> Body:
    """Return the domain, whose boundary in the plane is cut wherever a condition or its data change."""
    conditions = [own for own in _conditions(setting) if own.is_on_walls]
    levels = levels_of([own.test for own in conditions] + regions.switches(own.node for own in conditions))
    in_space = [level for level in levels if "normal" not in level.ops and not level.depends_on(2)]
    return setting.body.cut_by([regions.level_function(level, setting.frame) for level in in_space])


def changes_of_condition(setting: Setting) -> Array:
    """Return the points of a plane boundary at which its walls, their conditions or their data change."""
    return np.unique(np.reshape([wall.ends for wall in _cut_body(setting).curves], (-1, 2)), axis=0)


def _walls(setting: Setting) -> list[Curve]:
    """Return the pieces of a plane boundary, which also end where a round part touches one."""
    body, marks = _cut_body(setting), []
    for part in (own for own in body.shape.primitives if isinstance(own, Ellipsoid)):
        nearest = np.concatenate([wall.point(wall.nearest(part.centre[None])) for wall in body.curves])
        marks += list(nearest[np.abs(part.level(nearest)) < TOUCHING])
    return replace(body, marks=np.array(marks)).curves if marks else body.curves


def _held_unknown(condition: Condition) -> int | None:
    """Return the unknown whose value a condition gives exactly, if there is one."""
    form = condition.form
    is_exact = form.is_linear and form.samples is None and "nonlocal" not in condition.node.ops
    return form.partials[0].unknown if is_exact and len(form.jacobian) == 1 and not form.order else None


@functools.lru_cache(maxsize=4)
def jumps_of(setting: Setting, time: float) -> list[Jump]:
    """Return the jumps at a unit time, of unknowns that diffuse along both axes. Their slopes grow as 1/r there."""
    if any(own.place == "inner" for own in _conditions(setting)):  # The solution itself may jump there.
        return []
    boundary = Boundary(_conditions(setting), setting, overlap=setting.count > 1)
    held = [(i, own, j) for i, own in enumerate(boundary.conditions) if (j := _held_unknown(own)) is not None]
    targets = [own.form.target for _, own, _ in held]
    if not (len(set(targets)) > 1 or regions.switches(targets)) or not (walls := _walls(setting)):
        return []
    shares = np.append(ALONG_WALL, 1 - ALONG_WALL)
    points: Array = at_time(np.concatenate([wall.point(shares) for wall in walls]), setting, time)
    normals: Array = np.concatenate([wall.normal(shares) for wall in walls])
    covered = boundary.cover(points[::3], normals[::3]).repeat(3, axis=1)
    given: Array = np.full((setting.count, len(points)), np.nan)
    for i, condition, j in held:
        own = covered[i]
        (term,), target = condition.form.linearised(points[own], setting.frame.user_normals(normals[own])[0])
        given[j, own] = target / term.coefficient
    found = []
    points, normals, given = (own.reshape(len(walls), 2, 3, -1) for own in (points, normals, given.T))
    for pair in _meeting(points[..., 0] + 1j * points[..., 1]):
        _, near, nearest = given[pair, [0, 1]].swapaxes(0, 1)
        corner, steps = walls[pair[0]].ends[0], nearest[1] - nearest[0]
        for j in np.flatnonzero(np.abs(steps) > DRIFTS * np.abs(near - nearest).sum(axis=0)).tolist():
            if {Partial(j, (0, 0)), Partial(j, (1, 1))} <= _partials(setting):
                found.append(Jump(corner, points[pair, [0, 1]], normals[pair, [0, 1]], j, steps[j]))
    return found


def _meeting(places: Array) -> Iterator[list[int]]:
    """Pair each wall with that which ends where it starts, and lies next anticlockwise, across the domain.

    `places` are (walls, 2, 3) complex points from each wall's two ends. The faces of a slit have the same chord.
    """
    chords = places[..., 0] - places[..., -1]
    for i, start in enumerate(places[:, 0, -1]):
        if len(arriving := np.flatnonzero(np.abs(places[:, 1, -1] - start) < SAME_CORNER)):
            ratios = chords[arriving, 1] / chords[i, 0]
            angles = (np.angle(ratios) + BEND) % (2 * np.pi) + 2 * np.pi * (np.abs(ratios - 1) < SAME_CORNER)
            yield [i, int(arriving[angles.argmin()])]
