"""When the similarity solutions are offered: at the start of diffusion, where the data clash or have a kink."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.points import Focus
from pinnwright.geometry.walls import Wall
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.sides import Side, stepped
from pinnwright.units.family import Family, Resolution, SmoothFactor, Stage, Units
from pinnwright.units.initial_data import clashes, initial_kinks
from pinnwright.units.similarity import Film, Onsets, Quarter

SPENT = 3.0  # once diffusion has reached this many region widths, sine units need no help
MANY_WALLS = 8  # with more, pairs of them would give too many families
ECHO = 4  # reaches of diffusion, within which a wall reflects an onset
FAR_REACH = 0.25  # past this reach, a shorter window does better than a long series in time


class Source(NamedTuple):
    """A wall from which diffusion starts."""

    wall: Wall
    diffusivity: float  # across it
    reason: str


def spreading(stage: Stage, points: Array, normals: Array) -> float:
    """The diffusivity, or the square of the wave speed, along the normals, in unit coordinates."""
    rows, normals = stage.operator(points), np.pad(normals, ((0, 0), (0, 1)))
    with np.errstate(all="ignore"):
        found = -(rows.conormal(normals) * normals).sum(axis=1) / stage.problem.equation.leading_in_time(rows)
    found = found[np.isfinite(found)]
    return float(np.median(found)) if found.size else 0.0


def _reach(stage: Stage, diffusivity: float, time: float) -> float:
    """How far diffusion has got by a time."""
    return np.sqrt(4 * diffusivity * (time - stage.origin))


def _onset_units(wall: Wall, start: float, diffusivity: float, levels: Sequence[int]) -> Units:
    order = levels[0] - 1
    bends = levels[1] if len(levels) > 1 else 0
    terms = np.array([(j, n - j) for n in range(order + 1) for j in range(min(bends, 2 * n) + 1)])
    first_new = order - 1 if order > 1 else order  # two orders, since the data may need only every other
    newest = np.array([terms.sum(axis=1) >= first_new, terms[:, 0] == bends])
    return Units(Onsets(wall, start, diffusivity, terms), newest[: len(levels)])


def _onset(stage: Stage, region: int, name: str, source: Source, is_image: bool = False) -> Family:
    wall, diffusivity, reason = source
    on_a_line, is_principal = stage.space == 1, stage.problem.equation.is_principal
    reach = _reach(stage, diffusivity, stage.window[1])
    floor = min(1.0, reach) * (3e-3 if on_a_line else 2e-2)

    def lengths(points: Array) -> Array:
        elapsed = (points[:, -1] - stage.origin).clip(0)
        return np.sqrt(wall.offset(points) ** 2 + 4 * diffusivity * elapsed)[:, None] + floor

    # With curvature or lower-order terms the units form a series in time, which a short window cuts short.
    is_series = not (is_principal and wall.flat)
    brief = 0
    if is_series and reach > FAR_REACH and stage.window[0] == stage.origin:
        brief = 8 if on_a_line else 4
    resolutions: tuple[Resolution, ...] = (Resolution(3 if on_a_line else 1, 14, brief=brief),)
    if not (is_principal and on_a_line):
        resolutions += (Resolution(0, 12),)
    build = functools.partial(_onset_units, wall, stage.origin, diffusivity)
    family = Family(name, reason, region, resolutions, build, () if is_image else (Focus(lengths, 2),))
    return stage.along(family, wall, in_time=False)


def _film(stage: Stage, side: Side, diffusivity: float, number: int) -> Iterator[Family]:
    """A strong Robin condition acts like a flux at first and like a value later."""
    if side.beyond >= 0 or side.condition < 0 or side.wall is None:
        return
    form = stage.problem.boundary.conditions[side.condition].form
    if form.order != 1 or () not in form.coefficients:
        return
    points, _, normals = side.survey
    rows = form.rows(stage.in_time(points), stage.problem.frame.user_normals(normals)[0])[0]
    with np.errstate(all="ignore"):
        on_slope = (first_order(rows)[:, :-1] * normals).sum(axis=1)
        coefficient = float(np.median(zeroth_order(rows) / on_slope))
    since, until = (_reach(stage, diffusivity, time) for time in stage.window)
    if 1 < coefficient * until < np.inf and since < SPENT:
        basis = Film(side.wall, stage.origin, diffusivity, coefficient)
        family = Family.fixed(f"film {number}", "a strong Robin condition at the start", side.region, basis)
        yield stage.along(family, side.wall, in_time=False)


def onsets(stage: Stage) -> Iterator[Family]:
    """Beyond one dimension these units are many, so with data that agree they wait until they are missed."""
    if stage.problem.equation.type != "parabolic" or stage.space > 3:
        return
    kinks = initial_kinks(stage.problem) if stage.origin == 0 else []
    families = [family for region in stage.regions for family in _in_region(stage, region, kinks)]
    can_wait = stage.space > 1 and families and not (kinks or clashes(stage))
    for family in families:
        yield family.asleep() if can_wait else family


def _in_region(stage: Stage, region: int, kinks: list[Wall]) -> Iterator[Family]:
    sides: list[Source] = []
    for side in stage.problem.sides:
        source = _source_at_side(stage, side) if side.region == region else None
        if source and not any(source.wall.same_as(other.wall) for other in sides):
            sides.append(source)
            yield from _film(stage, side, source.diffusivity, len(sides))
    sources = sides + [source for wall in kinks if (source := _source_at_kink(stage, region, wall))]
    width = np.ptp(stage.box(region), axis=0)[:-1].max()
    for number, source in enumerate(sources, 1):
        if source.diffusivity > 0 and _reach(stage, source.diffusivity, stage.window[0]) < SPENT * width / 2:
            yield _onset(stage, region, f"onset {number}", source)
            if stage.space == 1 and len(sources) < MANY_WALLS:
                yield from _echoes(stage, region, number, source, sides)
    if len(sides) > MANY_WALLS:
        return
    for number, (one, other) in enumerate(itertools.combinations(sides, 2), 1):
        is_square = one.wall.flat and other.wall.flat and abs(one.wall.linear @ other.wall.linear) < 1e-9
        if is_square and one.diffusivity * other.diffusivity > 0:
            diffusivities = np.array([one.diffusivity, other.diffusivity])
            quarter = Quarter((one.wall, other.wall), stage.origin, diffusivities)
            yield from _right_angle(stage, region, number, quarter)


def _source_at_side(stage: Stage, side: Side) -> Source | None:
    """None if the region lies on both sides of its wall, or if diffusion dies away there."""
    if side.wall is None or not stage.supports(side.wall, side.region):
        return None
    points, _, normals = side.survey
    diffusivity = spreading(stage, stepped(points, normals, -1e-7), normals)
    deeper = spreading(stage, stepped(points, normals, -1e-6), normals)
    if diffusivity <= deeper / 2:
        return None
    where = stage.problem.setting.describe(points[len(points) // 2])
    return Source(side.wall, diffusivity, f"the data may clash at the start, around {where}")


def _source_at_kink(stage: Stage, region: int, wall: Wall) -> Source | None:
    """None for a plane that misses the region."""
    points = stage.inside[region]
    offsets = wall.offset(np.concatenate([stage.rims[region], points]))
    if wall.flat and not (offsets.min() < -1e-9 and offsets.max() > 1e-9):
        return None
    for _ in range(1 if wall.flat else 30):  # Newton's steps onto the wall
        slope = wall.slope(points)
        points = points - slope * (wall.offset(points) / (slope**2).sum(axis=1))[:, None]
    reason = f"the initial data change formula at {stage.problem.setting.describe(points[0])}"
    return Source(wall, spreading(stage, points, wall.slope(points)), reason)


def _echoes(stage: Stage, region: int, number: int, source: Source, sides: list[Source]) -> Iterator[Family]:
    """On a line, the images of an onset in the ends that it reaches."""
    reach = _reach(stage, source.diffusivity, stage.window[1])
    for j, side in enumerate(sides, 1):
        gap = side.wall.offset(source.wall.origin[None])[0]
        if 1e-9 < gap < ECHO * reach:
            image = Source(replace(side.wall, constant=gap), source.diffusivity, "its reflection in a wall")
            yield _onset(stage, region, f"echo {number}.{j}", image, is_image=True)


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
        resolutions = (Resolution(2, 10),)
        yield Family(f"onset pair {number}", reason, region, resolutions, one).times(
            SmoothFactor(resolutions, other)
        )
