"""The corners of whole regions in the plane, and their edges in space."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.curves import Arc, Segment
from pinnwright.geometry.outline import OFF_CENTRE, Joint, joints
from pinnwright.geometry.shapes import Box, Shape
from pinnwright.language.comparisons import levels_of
from pinnwright.problem import regions
from pinnwright.problem.layout import Layout
from pinnwright.problem.sectors import (
    ROUNDING_OFFSET,
    STEP,
    Ray,
    Sector,
    boundary_ray,
    exponents_of,
    sector_at,
    values_jump,
)
from pinnwright.problem.sides import OUTSIDE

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


def _ray(problem: Layout, vertex: Array, point: Array, normal: Array, axes: Array) -> Ray:
    shapes = [body.shape for body in problem.regions]
    beyond = regions.locate(shapes, (point + 1e-9 * normal)[None])[0] if len(shapes) > 1 else OUTSIDE
    if beyond != OUTSIDE:
        return Ray.without_condition(int(beyond))
    return boundary_ray(problem, vertex, point, normal, axes)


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
    cut = float(CUT_LENGTH * most_room * abs(along))
    if sector.reach < SHORT_SIDE:  # powers that level off past a short side also catch what decays from it
        cut = min(cut, 2 * sector.reach)
    return -sector.plane * abs(along) / along, cut


def _corners(problem: Layout, sectors: list[Sector], depths: Array) -> list[Corner]:
    """The corners of the sectors that share one vertex."""
    chain = [next((s for s in sectors if not s.rays[0].is_interface), sectors[0])]
    while chain[-1].rays[1].is_interface and (rest := [s for s in sectors if s not in chain]):
        chain.append(max(rest, key=lambda sector: sector.directions[0] @ chain[-1].directions[1]))
    ends = (chain[0].rays[0], chain[-1].rays[1])
    exponents, jump = exponents_of(chain, closed=ends[0].is_interface), values_jump(chain)
    plain = all(s.straight for s in chain) and not any(ray.robin for ray in ends)
    found = []
    for sector in chain:
        turn, cut = _cut(sector, problem.regions[sector.region].shape, depths)
        found.append(
            Corner(sector.region, sector.axes, sector.point[sector.axes], turn, cut, exponents, jump, plain)
        )
    others = [sector for sector in sectors if sector not in chain]
    return found + (_corners(problem, others, depths) if others else [])


def _continues(joint: Joint) -> bool:
    first, second = joint.first, joint.second
    if abs(joint.angle - np.pi) > 1e-6 or type(first) is not type(second):
        return False
    if isinstance(first, Arc) and isinstance(second, Arc):
        return np.allclose(first.centre, second.centre)
    return True


def _in_the_plane(problem: Layout) -> list[Corner]:
    levels = [v for v in levels_of(problem.data_switches) if "normal" not in v.ops]
    switches = [regions.level_function(level, problem.frame, 0.5) for level in levels]
    vertices: dict[tuple[float, ...], list[tuple[Sector, bool]]] = {}
    for region, body in enumerate(problem.regions):
        for joint in joints(body.curves):
            rays = []
            for sign, curve in ((1, joint.first), (-1, joint.second)):
                s = np.minimum(STEP / np.linalg.norm(curve.tangent(np.zeros(1)), axis=1), OFF_CENTRE)
                rays.append(
                    _ray(problem, joint.point, curve.point(s)[0], sign * curve.normal(s)[0], np.arange(2))
                )
            smooth = _continues(joint) and rays[0].label == rays[1].label
            if smooth and not rays[0].is_interface:  # the data may still change formula here
                around = np.concatenate([[joint.point], joint.first.point(OFF_CENTRE / 100)])
                smooth = not any(abs(at) < 1e-9 < abs(near) for at, near in (f(around) for f in switches))
            straight = isinstance(joint.first, Segment) and isinstance(joint.second, Segment)
            sector = sector_at(problem, region, joint.point, np.arange(2), joint.directions, rays, straight)
            if sector and THINNEST < sector.angle < 2 * np.pi - THINNEST:
                if abs(joint.angle - np.pi) > 0.5:
                    ends = np.array([curve.ends[1] for curve in (joint.first, joint.second)])
                    reach = float(np.abs((ends - joint.point) @ sector.plane).min())
                    sector = replace(sector, reach=reach or np.inf)
                vertex = tuple(np.round(joint.point + ROUNDING_OFFSET, 7))
                vertices.setdefault(vertex, []).append((sector, smooth))
    found = []
    for group in vertices.values():
        sectors, are_smooth = zip(*group, strict=True)
        if not all(are_smooth):
            found += _corners(problem, list(sectors), sectors[0].point[None])
    return found


def _edges(problem: Layout) -> list[Corner]:
    """The edges of a solid made of boxes, along which it keeps its cross-section near the edge."""
    shape, found = problem.regions[0].shape, []
    planes: Array = np.concatenate(
        [np.array(p.bounds) for p in shape.primitives if isinstance(p, Box)] or [np.zeros((0, 3))]
    )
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
                rays.append(_ray(problem, point, near, normal, axes))
            if sector := sector_at(problem, 0, point, axes, directions, rays, True):
                found += _corners(problem, [sector], depths)
    return found


def find_corners(problem: Layout) -> list[Corner]:
    if problem.setting.is_torus:
        return []
    if problem.setting.space_dim == 2:
        return _in_the_plane(problem)
    boxes = sum(isinstance(part, Box) for part in problem.regions[0].shape.primitives)
    if problem.setting.space_dim == 3 and len(problem.regions) == 1 and 0 < boxes <= MOST_BOXES:
        return _edges(problem)
    return []
