"""Points on either side of the zeros of an expression. Newton's method finds a closed set however small it is."""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.outline import Level
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Sphere
from pinnwright.language.nodes import Node
from pinnwright.problem import regions
from pinnwright.problem.setting import Setting

STEP = 2e-8  # how far from an edge its two sides are looked at, in unit coordinates
STARTS = 24  # of Newton's method, among the given points and again where a formula may hide a zero
# On the boundary the first steps may cross to another face. The others keep to it, or a shallow cap is never reached.
NEWTON_STEPS, FREE_STEPS, LEAST_ANGLE = 30, 8, 1e-4
ON_SURFACE = 1e-12
MOST_AXES = 200  # a step costs their square
MOST_LEVELS = 24  # more come from tables, whose pieces are continuous


def _with_slope(level: Level, points: Array, axes: int) -> tuple[Array, Array]:
    shifts = STEP * np.eye(axes, points.shape[1])
    values = level(np.concatenate([points, *(points + shifts[:, None])])).reshape(axes + 1, -1)
    with np.errstate(invalid="ignore"):  # at a pole
        return values[0], (values[1:] - values[0]).T / STEP


def onto(level: Level, points: Array, axes: int, along: Level | None = None) -> Array:
    """One Newton step towards a zero set, in the first `axes` coordinates, and perhaps `along` another set."""
    value, slope = _with_slope(level, points, axes)
    if along is not None:
        normal = _with_slope(along, points, axes)[1]
        tangential = slope - normal * (slope * normal).sum(axis=1, keepdims=True)
        is_oblique = np.linalg.norm(tangential, axis=1) > LEAST_ANGLE * np.linalg.norm(slope, axis=1)
        slope = np.where(is_oblique[:, None], tangential, slope)
    with np.errstate(all="ignore"):
        step = np.nan_to_num(slope * (value / (slope**2).sum(axis=1))[:, None], posinf=0, neginf=0)
    return points - np.pad(step.clip(-2, 2), ((0, 0), (0, points.shape[1] - axes)))


def outline_of(setting: Setting) -> Level:
    """Return a function that is zero on the boundary, or on a sphere itself, and negative within."""
    space = setting.space_dim
    if isinstance(setting.domain, Sphere):
        return lambda points: np.linalg.norm(points[:, :space], axis=1) - 1
    return lambda points: setting.body.shape.level(points[:, :space])


def outward_normals(setting: Setting, points: Array) -> Array:
    """Return the outward normals at unit points of the boundary."""
    outline, steps = outline_of(setting), 5 * STEP * np.eye(setting.space_dim, setting.dim)
    slopes = np.column_stack([outline(points + step) - outline(points - step) for step in steps])
    return slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)


def either_side(setting: Setting, place: str, levels: Sequence[Node], among: Array) -> Array:
    """Unit points of the domain, its boundary or its start, just either side of each zero set and of their crossings.

    `place` is "equation", "boundary" or "initial". The search starts from some of the points `among`.
    """
    outline, space, rng = outline_of(setting), setting.space_dim, np.random.default_rng(0)
    axes = space if place == "initial" else setting.dim
    is_on_surface = place == "boundary" or isinstance(setting.domain, Sphere)

    def kept_in_place(points: Array) -> Array:
        if is_on_surface:
            return onto(outline, points, space)
        return points.clip(2 * STEP - 1, 1 - 2 * STEP)  # in many dimensions nearly every step leaves the box

    starts = _starts(setting, levels, among)
    found, crossing = [], starts
    for node in levels:
        level, points = regions.level_function(node, setting.frame), np.concatenate([starts, crossing])
        for step in range(NEWTON_STEPS):
            along = outline if is_on_surface and step >= FREE_STEPS else None
            points, before = kept_in_place(onto(level, points, axes, along)), points
            if np.abs(points - before).max() < STEP / 10:
                break
        crossing = points[len(starts) :]
        points = np.tile(points, (4, 1))
        points[:, :axes] += 5 * STEP * rng.uniform(-1, 1, (len(points), axes))
        found.append(kept_in_place(kept_in_place(points)))
    points = np.concatenate(found)
    inside = np.abs(outline(points)) < ON_SURFACE if is_on_surface else outline(points) < -STEP
    if setting.timed and place != "initial":
        inside &= np.abs(points[:, -1] - 0.5) < 0.5
    return points[inside & setting.contains(points)]


def _starts(setting: Setting, levels: Sequence[Node], among: Array) -> Array:
    found = [among[:: max(1, len(among) // STARTS)]]
    if setting.dim > LOW_DIMENSION + 1:
        return found[0]
    for level in levels:
        hidden = regions.hidden_zeros(level, setting.frame)
        hidden = hidden[:: max(1, len(hidden) // STARTS)]
        is_used = [level.depends_on(axis) for axis in range(setting.dim)]
        found.append(np.where(is_used, hidden, np.resize(found[0], hidden.shape)))
    return np.concatenate(found)
