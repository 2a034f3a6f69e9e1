"""When the similarity solutions are offered: at the start of diffusion, where the data clash or have a kink."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.geometry.walls import Wall
from pinnwright.language.tests import levels_of
from pinnwright.problem import regions
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import Side, at_time, stepped
from pinnwright.units.family import Family, Knob, SmoothFactor, Stage, Units
from pinnwright.units.similarity import Film, Onsets, Quarter

SPENT = 3.0  # once diffusion has reached this many region widths, sine units need no help
MOST_KINKS = 60


def initial_kinks(problem: Problem) -> list[Wall]:
    """The planes and ellipsoids across which the initial data change formula."""
    space, walls = problem.setting.space_dim, list[Wall]()
    if space > 3:
        return walls
    data = [node for condition in problem.placed("initial") for node in condition.form.expressions]
    for level in levels_of(regions.switches(data))[:MOST_KINKS]:
        if level.depends_on(space):
            continue
        for wall in regions.walls_of(level, problem.frame, space) or []:
            if not any(wall.same_as(other) for other in walls):
                walls.append(wall)
    return walls


def spreading(stage: Stage, points: Array, normals: Array) -> float:
    """The diffusivity, or the square of the wave speed, along the normals, in unit coordinates."""
    rows, normals = stage.operator(points), np.pad(normals, ((0, 0), (0, 1)))
    with np.errstate(all="ignore"):
        found = -(rows.conormal(normals) * normals).sum(axis=1) / stage.problem.equation.leading_in_time(rows)
    found = found[np.isfinite(found)]
    return float(np.median(found)) if found.size else 0.0


def _onset_units(wall: Wall, start: float, diffusivity: float, levels: Sequence[int]) -> Units:
    order, bends = levels[0] - 1, levels[1] if len(levels) > 1 else 0
    terms = np.array([(j, n - j) for n in range(order + 1) for j in range(min(bends, 2 * n) + 1)])
    shells = np.array([terms.sum(axis=1) >= order - (order > 1), terms[:, 0] == bends])
    return Units(Onsets(wall, start, diffusivity, terms), shells[: len(levels)])


def _onset(
    stage: Stage, region: int, name: str, reason: str, wall: Wall, diffusivity: float, image: bool = False
) -> Family:
    def lengths(points: Array) -> Array:
        elapsed = (points[:, -1] - stage.origin).clip(0)
        return np.sqrt(wall.offset(points) ** 2 + 4 * diffusivity * elapsed)[:, None] + floor

    reach = np.sqrt(4 * diffusivity * (stage.window[1] - stage.origin))
    floor = min(1.0, reach) * (3e-3 if stage.space == 1 else 2e-2)
    exact = stage.problem.equation.is_principal and stage.space == 1
    # With curvature or lower-order terms the units form a series in time, which a short window cuts short.
    series = not (stage.problem.equation.is_principal and wall.flat)
    brief = 0
    if series and reach > 0.25 and stage.window[0] == stage.origin:
        brief = 8 if stage.space == 1 else 4
    knobs: tuple[Knob, ...] = (Knob(3 if stage.space == 1 else 1, 14, brief=brief),)
    if not exact:
        knobs += (Knob(0, 12),)
    build = functools.partial(_onset_units, wall, stage.origin, diffusivity)
    family = Family(name, reason, region, knobs, build, () if image else (Focus(lengths, 2),))
    return stage.along(family, wall, in_time=False)


def _film(stage: Stage, side: Side, diffusivity: float, number: int) -> Iterator[Family]:
    """A strong Robin condition acts like a flux at first and like a value later."""
    problem, (points, _, normals) = stage.problem, side.survey
    if side.beyond >= 0 or side.condition < 0 or side.wall is None:
        return
    form = problem.boundary.conditions[side.condition].form
    if form.order == 1 and () in form.coefficients:
        rows = form.rows(stage.in_time(points), problem.frame.user_normals(normals)[0])[0]
        with np.errstate(all="ignore"):
            coefficient = float(
                np.median(zeroth_order(rows) / (first_order(rows)[:, :-1] * normals).sum(axis=1))
            )
        since, until = np.sqrt(4 * diffusivity * (np.array(stage.window) - stage.origin))
        if 1 < coefficient * until < np.inf and since < SPENT:
            basis = Film(side.wall, stage.origin, diffusivity, coefficient)
            family = Family.fixed(
                f"film {number}", "a strong Robin condition at the start", side.region, basis
            )
            yield stage.along(family, side.wall, in_time=False)


def clashes(stage: Stage) -> bool:
    """Whether the initial value fails a boundary condition, or the data have just changed abruptly."""
    problem, space = stage.problem, stage.space
    if stage.origin > 0 or len(problem.regions) > 1:
        return True
    initial = next(c.form for c in problem.placed("initial") if c.form.order == 0)

    def start(points: Array) -> Array:
        rows, target = initial.rows(at_time(points, problem.setting, 0.0))
        return target / zeroth_order(rows)

    size = np.abs(start(stage.inside[0])).max()
    for side in problem.sides:
        points, _, normals = side.survey
        if side.condition >= 0 and (form := problem.boundary.conditions[side.condition].form).order >= 0:
            rows, target = form.rows(
                at_time(points, problem.setting, 0.0), problem.frame.user_normals(normals)[0]
            )
            slopes = (
                np.column_stack([start(points + h) - start(points - h) for h in 1e-6 * np.eye(space)]) / 2e-6
            )
            found = zeroth_order(rows) * start(points) + (first_order(rows)[:, :space] * slopes).sum(axis=1)
            if not (np.abs(found - target) <= 1e-7 * size * magnitude(rows, np.ones(space + 1))).all():
                return True
    return False


def onsets(stage: Stage) -> Iterator[Family]:
    """Beyond one dimension these units are many, so with data that agree they wait until they are missed."""
    families = list(_onsets(stage))
    if stage.space == 1 or not families or initial_kinks(stage.problem) or clashes(stage):
        return iter(families)
    return (family.asleep() for family in families)


def _onsets(stage: Stage) -> Iterator[Family]:
    problem = stage.problem
    if problem.equation.type != "parabolic" or stage.space > 3:
        return
    kinks = initial_kinks(problem) if stage.origin == 0 else []
    for region in stage.regions:
        width = np.ptp(stage.box(region), axis=0)[:-1].max()
        found: list[tuple[Wall, float, str]] = []
        for side in problem.sides:
            if side.region == region and side.wall and stage.supports(side.wall, region):
                points, _, normals = side.survey
                diffusivity, deeper = (
                    spreading(stage, stepped(points, normals, -d), normals) for d in (1e-7, 1e-6)
                )
                if diffusivity > 0.5 * deeper and not any(side.wall.same_as(wall) for wall, _, _ in found):
                    where = problem.setting.describe(points[len(points) // 2])
                    found.append((side.wall, diffusivity, f"the data may clash at the start, around {where}"))
                    yield from _film(stage, side, diffusivity, len(found))
        sides = list(found)
        for wall in kinks:
            offsets = wall.offset(np.concatenate([stage.rims[region], stage.inside[region]]))
            if offsets.min() < -1e-9 < 1e-9 < offsets.max() or not wall.flat:
                points = stage.inside[region]
                for _ in range(1 if wall.flat else 30):
                    slope = wall.slope(points)
                    points = points - slope * (wall.offset(points) / (slope**2).sum(axis=1))[:, None]
                diffusivity = spreading(stage, points, wall.slope(points))
                where = problem.setting.describe(points[0])
                found.append((wall, diffusivity, f"the initial data change formula at {where}"))
        for i, (wall, diffusivity, reason) in enumerate(found):
            if (
                not 0 <= diffusivity * (stage.window[0] - stage.origin) < (SPENT * width) ** 2 / 16
                or diffusivity <= 0
            ):
                continue
            yield _onset(stage, region, f"onset {i + 1}", reason, wall, diffusivity)
            reach = np.sqrt(4 * diffusivity * (stage.window[1] - stage.origin))
            if stage.space != 1 or len(found) >= 8:
                continue
            for j, (mirror, _, _) in enumerate(sides):
                if 1e-9 < (gap := mirror.offset(wall.origin[None])[0]) < 4 * reach:
                    name, echo = f"echo {i + 1}.{j + 1}", replace(mirror, constant=gap)
                    yield _onset(
                        stage, region, name, "its reflection in a wall", echo, diffusivity, image=True
                    )
        if len(sides) > 8:
            continue
        pairs = itertools.combinations(sides, 2)
        for i, ((one, across_one, _), (other, across_other, _)) in enumerate(pairs):
            if (
                one.flat
                and other.flat
                and abs(one.linear @ other.linear) < 1e-9
                and across_one * across_other > 0
            ):
                basis = Quarter((one, other), stage.origin, np.array([across_one, across_other]))
                yield from _right_angle(stage, region, i + 1, basis)


def _right_angle(stage: Stage, region: int, number: int, quarter: Quarter) -> Iterator[Family]:
    """The heat through each wall of a corner, and the products of the two walls' own onsets."""
    reason = "the data may clash in a right angle"
    taken = {axis for wall in quarter.walls for axis in wall.axes}
    edge = stage.lattice(region, [axis for axis in range(stage.space) if axis not in taken])
    yield Family.fixed(f"quarter {number}", reason, region, quarter).times(edge)
    one, other = (
        functools.partial(_onset_units, wall, stage.origin, diffusivity)
        for wall, diffusivity in zip(quarter.walls, quarter.diffusivities, strict=True)
    )
    if stage.space == 2:
        knobs = (Knob(2, 10),)
        yield Family(f"onset pair {number}", reason, region, knobs, one).times(SmoothFactor(knobs, other))
