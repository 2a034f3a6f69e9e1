"""Constraints at the papers' points: independent uniform ones, or the user's own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import Sample, evenly
from pinnwright.geometry.patches import Patch
from pinnwright.networks.collocation.points import Collocation, Placement, Points
from pinnwright.problem.problem import Problem
from pinnwright.problem.regions import locate
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import Side

LEAST_CANDIDATES = 256  # a patch, so that the largest density among them is close to the true one
SURVEY = 4_000  # boundary points among which the user's own find their side
ON_BOUNDARY = 1e-6  # in unit coordinates: points typed with seven digits count
NUDGE = 1e-6  # for a normal by central differences, which is then good to 1e-10


def count_of(points: int | Array) -> int:
    return len(points) if isinstance(points, np.ndarray) else points


def _equal(points: Array, normals: Array | None, each: float) -> Sample:
    """Points that each stand for the same measure."""
    return Sample(points, np.full(len(points), each), normals)


def _measure(samples: Sequence[Sample]) -> float:
    return sum(sample.measure.sum() for sample in samples)


def uniform(patches: Sequence[Patch], count: int, rng: np.random.Generator) -> list[Sample]:
    """`count` independent uniform points on the patches together, by rejection; an end is taken once."""
    if all(patch.dim == 0 for patch in patches):
        return [Sample(*patch.place(np.zeros((1, 0)))) for patch in patches]
    tries = max(LEAST_CANDIDATES, 2 * count // len(patches))
    while True:
        placed = [patch.place(rng.random((tries, patch.dim))) for patch in patches]
        density = np.array([part.density for part in placed])
        accepted = np.flatnonzero(rng.random(density.shape) * density.max() < density)
        if len(accepted) >= count:
            break
        tries *= 2
    owner, index = np.divmod(rng.permutation(accepted)[:count], tries)
    each, samples = density.sum() / tries / count, []
    for i, (points, _, normals) in enumerate(placed):
        chosen = index[owner == i]
        samples.append(_equal(points[chosen], None if normals is None else normals[chosen], each))
    return samples


def even_on_torus(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Evenly spread points in the user's coordinates. The usual ones crowd to ends, and a torus has none."""
    cube = np.column_stack(
        [(np.arange(count) + rng.random()) / count, evenly(count, problem.setting.dim - 1, rng)]
    )
    is_angle = np.arange(problem.setting.dim) < problem.setting.space_dim
    return problem.frame.to_user(np.where(is_angle, 2 * cube - 1, cube))


def unit_points(name: str, given: Array, setting: Setting) -> Array:
    dim = setting.dim
    points = given[:, None] if given.ndim == 1 and dim == 1 else given
    if points.ndim != 2 or points.shape[1] != dim:
        raise ProblemError(f"`{name}` has the shape {given.shape}, and needs {dim} coordinates in each row.")
    return setting.wrapped(setting.frame.to_unit(points))


def points_inside(given: Array, setting: Setting) -> Array:
    """The user's own `points`, in unit coordinates."""
    unit = unit_points("points", given, setting)
    if not (within := setting.contains(unit)).all():
        raise ProblemError(f"In `points`, {setting.describe(unit[~within][0])} is outside the domain.")
    return unit


def inside(collocation: Collocation, points: int | Array, rng: np.random.Generator) -> list[Placement]:
    """Points for the equation: so many uniform ones or these, given in the user's coordinates."""
    problem = collocation.problem
    patches = [cells.patch for region in collocation.inside_panels for cells in region]
    drawn = uniform(patches, LEAST_CANDIDATES if isinstance(points, np.ndarray) else points, rng)
    unit = np.concatenate([sample.points for sample in drawn])
    if isinstance(points, np.ndarray):
        unit = points_inside(points, problem.setting)
    each = _measure(drawn) / len(unit)
    region = np.zeros(len(unit), dtype=int)
    if len(problem.regions) > 1:
        shapes = [body.shape for body in problem.regions]
        region = locate(shapes, unit[:, : problem.setting.space_dim]).clip(0)
    return [Placement.of(_equal(unit[region == i], None, each)) for i in range(len(problem.regions))]


def _own_boundary(
    collocation: Collocation, given: Array, rng: np.random.Generator
) -> list[tuple[Side, Sample]]:
    """Each of the user's points goes to the side of the nearest point of a survey."""
    from scipy.spatial import KDTree

    setting = collocation.setting
    points, shape = unit_points("boundary_points", given, setting), setting.body.shape
    space = points[:, : setting.space_dim]
    if (off := abs(shape.level(space)) > ON_BOUNDARY).any():
        raise ProblemError(
            f"In `boundary_points`, {setting.describe(points[off][0])} is not on the boundary."
        )
    survey = uniform([cells.patch for _, cells in collocation.side_panels], SURVEY, rng)
    owners = np.repeat(np.arange(len(survey)), [len(sample.points) for sample in survey])
    nearest = KDTree(np.concatenate([sample.points for sample in survey])).query(points)[1]
    normals = np.concatenate([np.asarray(sample.normals) for sample in survey])[nearest]
    slope = np.column_stack(
        [shape.level(space + e) - shape.level(space - e) for e in NUDGE * np.eye(shape.dim)]
    )
    slope /= np.linalg.norm(slope, axis=1, keepdims=True) + 1e-300
    each, drawn = _measure(survey) / len(points), []
    for index, (side, _) in enumerate(collocation.side_panels):
        chosen = owners[nearest] == index
        outward = normals if side.patch.flat else slope
        drawn.append((side, _equal(points[chosen], outward[chosen], each)))
    return drawn


def conditions(collocation: Collocation, points: int | Array, rng: np.random.Generator) -> Points:
    """Points for the conditions: so many uniform ones on the boundary, or these. Initial data get as many."""
    start, sides = [], []
    if collocation.setting.timed:
        for cells in collocation.start_panels:
            drawn = uniform([part.patch for part in cells], count_of(points), rng)
            together = np.concatenate([sample.points for sample in drawn])
            start.append(Placement.of(_equal(together, None, _measure(drawn) / len(together))))
    if collocation.side_panels and isinstance(points, np.ndarray):
        sides = _own_boundary(collocation, points, rng)
    elif collocation.side_panels:
        drawn = uniform([cells.patch for _, cells in collocation.side_panels], points, rng)
        sides = [(side, sample) for (side, _), sample in zip(collocation.side_panels, drawn, strict=True)]
    return Points((), start, [(side, Placement.of(sample)) for side, sample in sides if len(sample.points)])
