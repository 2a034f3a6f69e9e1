"""The corners of a domain in the plane, and its edges in space, whose own powers a network takes as units.

The cells find theirs in `junctions.py`, with those at which materials meet.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Arc, Segment
from pinnwright.geometry.outline import OFF_CENTRE, Joint, joints
from pinnwright.geometry.shapes import Box, Shape
from pinnwright.language.comparisons import levels_of
from pinnwright.problem import regions
from pinnwright.problem.layout import Layout
from pinnwright.problem.sectors import STEP, Sector, boundary_ray, exponents_of, sector_at, values_jump

SHORT_SIDE = 0.3  # in unit coordinates; beside a shorter side, the branch cut is kept short too
# Of the angle outside, where a cut is tried; the middle is preferred.
CUT_SHARES = 0.5, 0.25, 0.75, 0.1, 0.9
CUT_LENGTH = 0.47  # of the room for it, so that it ends about as far from the other wall as from its own
THINNEST = 1e-3  # the angle of a sector, or of what is left of a turn; less is a cusp
MOST_BOXES = 5  # of a solid whose edges get their own powers


@dataclass(frozen=True, eq=False)
class Corner:
    """A corner in the plane, or an edge in its cross-section, with the exponents of the solution there."""

    region: int
    axes: Array  # (2,): the plane in which it is a corner
    point: Array  # (2,)
    turn: Array  # (2,), complex: turn·(x - point) makes the operator the Laplacian, and the cut negative
    cut: float  # how far that branch cut can run outside the region; 0 if there is no room for one
    exponents: Array  # of the solutions r^λ f(θ) that meet the conditions near the corner
    jump: bool  # whether the boundary values jump here
    plain: bool  # whether its sides are straight and have no Robin term, which breeds more logarithms


def _cut(sector: Sector, shape: Shape, depths: Array) -> tuple[Array, float]:
    """The longest straight cut through the outside, at each of the depths along an edge."""
    first, second = sector.directions @ [1, 1j]
    outside = np.angle(first / second) % (2 * np.pi)
    distances = np.geomspace(1e-7, regions.FAR, 90)
    most_room, best = 0.0, 0j
    for share in CUT_SHARES:
        heading = second * np.exp(1j * share * outside)
        path = np.repeat(depths[:, None], len(distances), axis=1)
        path[..., sector.axes] += np.outer(distances, [heading.real, heading.imag])
        blocked = (shape.level(path.reshape(-1, len(sector.point))) < 0).reshape(len(depths), -1).any(axis=0)
        if blocked[0]:
            continue
        room = distances[blocked.argmax()] if blocked.any() else np.inf
        if room > 2 * most_room:
            most_room, best = room, heading
        if room == np.inf:
            break
    along = np.array([best.real, best.imag]) @ sector.plane or 1.0
    return -sector.plane * abs(along) / along, float(CUT_LENGTH * most_room * abs(along))


def _corner(problem: Layout, sector: Sector, depths: Array, reach: float = np.inf) -> Corner:
    """Return a sector's corner. `reach` is how far along its shorter side, in the mapped plane, the next one is."""
    shapes = [body.shape for body in problem.regions]
    region = int(np.argmin([shape.level(sector.point[None])[0] for shape in shapes]))
    turn, cut = _cut(sector, shapes[region], depths)
    if reach < SHORT_SIDE:  # powers that level off past a short side also catch what decays from it
        cut = min(cut, 2 * reach)
    exponents, jump = exponents_of([sector], closed=False), values_jump([sector])
    plain = sector.straight and not any(ray.robin for ray in sector.rays)
    return Corner(region, sector.axes, sector.point[sector.axes], turn, cut, exponents, jump, plain)


def _continues(joint: Joint) -> bool:
    first, second = joint.first, joint.second
    if abs(joint.angle - np.pi) > 1e-6 or type(first) is not type(second):
        return False
    if isinstance(first, Arc) and isinstance(second, Arc):
        return np.allclose(first.centre, second.centre)
    return True


def _in_the_plane(problem: Layout) -> Iterator[Corner]:
    levels = [v for v in levels_of(problem.data_switches) if "normal" not in v.ops]
    switches, axes = [regions.level_function(level, problem.frame, 0.5) for level in levels], np.arange(2)
    for joint in joints(problem.whole.curves):
        rays = []
        for sign, curve in ((1, joint.first), (-1, joint.second)):
            s = np.minimum(STEP / np.linalg.norm(curve.tangent(np.zeros(1)), axis=1), OFF_CENTRE)
            (near,), (normal,) = curve.point(s), sign * curve.normal(s)
            rays.append(boundary_ray(problem, joint.point, near, normal, axes))
        if _continues(joint) and rays[0].label == rays[1].label:  # the data may still change formula here
            around = np.concatenate([[joint.point], joint.first.point(OFF_CENTRE / 100)])
            if not any(abs(at) < 1e-9 < abs(near) for at, near in (f(around) for f in switches)):
                continue
        straight = isinstance(joint.first, Segment) and isinstance(joint.second, Segment)
        sector = sector_at(problem, joint.point, axes, joint.directions, rays, straight)
        if sector and THINNEST < sector.angle < 2 * np.pi - THINNEST:
            ends = np.array([curve.ends[1] for curve in (joint.first, joint.second)])
            reach = np.abs((ends - joint.point) @ sector.plane).min() if abs(joint.angle - np.pi) > 0.5 else 0
            yield _corner(problem, sector, joint.point[None], float(reach) or np.inf)


def _edges(problem: Layout, boxes: list[Box]) -> Iterator[Corner]:
    """The edges of a solid made of boxes, along which it keeps its cross-section near the edge."""
    shape, planes = problem.whole.shape, np.concatenate([box.bounds for box in boxes])
    turns = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1], [1, 0]])
    for pair in itertools.combinations(range(3), 2):
        axes, along = np.array(pair), 3 - sum(pair)
        for position in np.unique(list(itertools.product(planes[:, pair[0]], planes[:, pair[1]])), axis=0):
            depths = np.zeros((16, 3))
            depths[:, axes], depths[:, along] = position, np.linspace(-0.97, 0.96, 16)
            around = np.repeat(depths[:, None], 4, axis=1)
            around[..., axes] += STEP * (turns[:-1] + turns[1:])
            filled = shape.level(around.reshape(-1, 3)).reshape(-1, 4) < 0
            edge = np.flatnonzero(filled.sum(axis=1) % 2 == 1)  # one quadrant of the four is filled, or three
            if not len(edge):
                continue
            middle = edge[len(edge) // 2]
            point, quadrants = depths[middle], filled[middle]
            first = int(np.argmax(quadrants & ~np.roll(quadrants, 1)))
            directions, rays = turns[[first, (first + quadrants.sum()) % 4]], []
            for sign, direction in zip((1, -1), directions, strict=True):
                near, normal = point.copy(), np.zeros(3)
                near[axes], normal[axes] = position + STEP * direction, sign * direction[::-1] * [1, -1]
                rays.append(boundary_ray(problem, point, near, normal, axes))
            if sector := sector_at(problem, point, axes, directions, rays, straight=True):
                yield _corner(problem, sector, depths)


def find_corners(problem: Layout) -> list[Corner]:
    dim = problem.setting.space_dim
    boxes = [own for own in problem.whole.shape.primitives if isinstance(own, Box)]
    if problem.setting.is_torus:
        return []
    if dim == 3 and len(problem.regions) == 1 and 0 < len(boxes) <= MOST_BOXES:
        return list(_edges(problem, boxes))
    return list(_in_the_plane(problem)) if dim == 2 else []
