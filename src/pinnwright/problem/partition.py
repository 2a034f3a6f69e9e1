"""What cells need to know of a problem's domain: its seams, and what lies between them."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.slits import TOUCH, on_slit, slits_of
from pinnwright.geometry.surfaces import Quadric, Surface, grid, placed
from pinnwright.geometry.triangles import Triangles
from pinnwright.language.evaluation import Program
from pinnwright.problem import seams
from pinnwright.problem.conditions import NEAR
from pinnwright.problem.forms import dense
from pinnwright.problem.inner import ASIDE
from pinnwright.problem.layout import Layout
from pinnwright.problem.seams import Seam
from pinnwright.problem.sides import OUTSIDE
from pinnwright.problem.space_time import characteristics

GRAZING = 0.01  # of a surface's size: a plane that passes nearer to its top leaves a sliver too
LENGTH = 0.5  # of the radius of curvature: further from the tip, a cusp is blunt
SHALLOW = 0.95  # the least cosine between a plane and a triangle that leaves a cusp on it
PROBES = 4  # along each side of a cusp, at which the materials are read


class Partition:
    """The seams that part a domain into materials and its boundary into conditions."""

    def __init__(self, problem: Layout):
        """If the statement has time, that is a coordinate too."""
        self.problem, self.shape, frame = problem, problem.setting.body.shape, problem.frame
        self.touch, self.periodic = TOUCH + frame.clearance, problem.periodic_axes
        timed, self.space = problem.setting.timed, problem.setting.space_dim
        self.low, self.high = (np.append(ends, [time] * timed) for time, ends in enumerate(self.shape.bounds))
        self.low[self.periodic], self.high[self.periodic] = -1, 1
        self.slits = slits_of(self.shape)

        tests = problem.material_switches
        self._tests = Program.of(tests)
        # Each test has a random key, and the sum of the keys of those that hold identifies a material.
        self._keys = np.random.default_rng(0).integers(1, 2**40, len(tests))
        seams_of = cache(lambda test: seams.of_test(test, frame))  # A test may be in several formulas.
        in_volume = tests + problem.initial_switches if timed else tests
        self.marks, inside, on_boundary = (
            [seam for test in own for seam in seams_of(test)]
            for own in (problem.data_switches, in_volume, problem.boundary_switches)
        )
        walls = [seams.lasting(seam) if timed else seam for seam in seams.of_shape(self.shape)]
        self._characteristics = characteristics(problem) if timed else []
        exact = seams.merged(walls + inside + self._characteristics, self.touch)
        self.seams = seams.merged(map(self._reaching_in, on_boundary), NEAR + self.touch, into=exact)
        self._extents = np.concatenate([seam.extents for seam in self.seams])
        self._owners = np.repeat(np.arange(len(self.seams)), [len(seam.extents) for seam in self.seams])

    def _reaching_in(self, seam: Seam) -> Seam:
        """Draw a seam a little into the domain wherever it only stands on a wall from outside, as a heater's sides do.

        It would otherwise cut no tile, and so no wall.
        """
        extents = seam.extents.copy()
        middles = extents.clip(self.low, self.high).mean(axis=1)
        for axis, end in itertools.product(set(range(self.space)) - {seam.axis}, (0, 1)):
            step = NEAR * (2 * end - 1)
            ends = [placed(middles, axis, extents[:, end, axis] + way * step) for way in (-1, 1)]
            within, beyond = (self.shape.level(own[:, : self.space]) for own in ends)
            extents[(within > 0) & (beyond < 0), end, axis] += step
        return seam._replace(extents=extents)

    def materials(self, points: Array) -> Array:
        """For each point OUTSIDE, or a number that is the same wherever the equation's tests are."""
        found, inside = np.full(len(points), OUTSIDE), self.shape.level(points[:, : self.space]) < 0
        found[inside] = self.tests_at(points[inside])
        return found

    def tests_at(self, points: Array) -> Array:
        """Return the number of the material, for points that are known to be inside."""
        truths = self._tests(self.problem.frame.to_user(points))
        return sum(map(operator.mul, self._keys, truths), np.zeros(len(points), int))

    def is_characteristic(self, normals: Array) -> bool:
        """Whether a facet lies on one, across which the solution may jump. Where they are, nothing else is oblique."""
        return bool(self._characteristics and normals[0].all())

    def on_slit(self, points: Array) -> Array:
        return on_slit(self.shape, self.slits, points)

    def is_crack(self, behind: Array, ahead: Array) -> Array:
        """Whether a contact resistance lies between two points that are close together."""
        found = (crack.between(behind, ahead, ahead - behind) for crack in self.problem.cracks)
        return np.any([np.zeros(len(behind)), *found], axis=0)

    def crossing(self, low: Array, high: Array, only_planes: bool = False) -> list[Seam]:
        """The seams that pass through the inside of a box, each with the extents that do."""
        extents = self._extents
        within = ((extents[:, 0] < high - self.touch) & (extents[:, 1] > low + self.touch)).all(axis=1)
        found = []
        for owner in sorted(set(self._owners[within].tolist())):
            if (seam := self.seams[owner]).axis is None and only_planes:
                continue
            # An enclosed seam counts, however small it is.
            is_enclosed = (low < seam.extents[:, 0]).all() and (seam.extents[:, 1] < high).all()
            if seam.axis is not None or is_enclosed or seam.surface.crosses(low, high):
                found.append(seam._replace(extents=extents[within & (self._owners == owner)]))
        return found

    def surfaces(self, low: Array, high: Array) -> tuple[Surface, ...]:
        """Return the surfaces of the seams, and planes that tell apart what lies either side of a conic."""
        found = self.crossing(low, high)
        dividers = (own for seam in found for own in _dividers(seam, low, high))
        return (*(seam.surface for seam in found), *dividers)

    @cached_property
    def cusps(self) -> Array:
        return _cusps(self.seams, self.materials) if self.space > 1 else np.zeros((0, 2, len(self.low)))

    def grazes(self, low: Array, high: Array, axis: int, place: float, margin: float) -> bool:
        """Say whether a cut across a box would pass within a margin of a cusp's plane, and through that cusp."""
        starts, ends = self.cusps.swapaxes(0, 1)
        is_met = (starts < high - self.touch) & (ends > low + self.touch)
        is_met[:, axis] &= (starts[:, axis] == ends[:, axis]) & (np.abs(starts[:, axis] - place) < margin)
        return bool(is_met.all(axis=1).any())

    @cached_property
    def stretch(self) -> Array:
        """The factor on each axis that makes diffusion about the same in every direction."""
        matrix, _, _ = dense(self.problem.equation.form.rows(self.problem.setting.scatter(100))[0])
        diffusion = np.median(np.nan_to_num(np.abs(np.diagonal(matrix, axis1=1, axis2=2))), axis=0)
        is_regular = ((diffusion > 0) & (diffusion < np.inf)).all()
        return diffusion**-0.5 if is_regular else np.abs(self.problem.frame.scale)


def _dividers(seam: Seam, low: Array, high: Array) -> Sequence[Surface]:
    """On each side of those of an arc, a line along the axis that is most across it meets its conic only once."""
    surface = seam.surface
    if not seam.is_arc:
        return surface.dividers(low, high) if isinstance(surface, Quadric) else []
    axes = set(np.abs(surface.slopes(seam.extents.mean(axis=1))).argmax(axis=1).tolist())
    return [plane for plane in map(surface.turning, sorted(axes)) if plane.crosses(low, high)]


def _cusps(seams: Sequence[Seam], materials: Callable[[Array], Array]) -> Array:
    """Find where a plane along the axes runs on into a material and grazes a curved surface, as at a fillet.

    Tiles that ended on such a plane would leave a cusp of that material as a cell. Its polynomials are next to
    arbitrary at its tip, where the largest stress is. So tiles pass through the plane there, which then cuts them as
    any surface does. The result is the (k, 2, d) corners of boxes, each in its plane and with no width across it.
    """
    dim = seams[0].extents.shape[2]
    planes = [np.array([own.extents[0, 0, axis] for own in seams if own.axis == axis]) for axis in range(dim)]
    found = [np.zeros((0, 2, dim))]
    for seam in seams:
        if isinstance(surface := seam.surface, Triangles):
            found += [_under_triangles(surface, axis, own[0, 0, axis]) for axis, own in surface.flats]
        elif isinstance(surface, Quadric) and not surface.is_flat:
            found += _under_quadric(surface, seam.extents, planes)
    boxes = np.concatenate(found)
    shares = grid(np.zeros(dim), np.ones(dim), PROBES + 2)
    shares = shares[((shares > 0) & (shares < 1)).all(axis=1)]
    points = boxes[:, :1] + np.diff(boxes, axis=1) * shares
    steps = ASIDE * (boxes[:, :1] == boxes[:, 1:])
    sides = np.array([points - steps, points + steps])
    behind, ahead = materials(sides.reshape(-1, dim)).reshape(sides.shape[:-1])
    return boxes[((behind == ahead) & (behind != OUTSIDE)).any(axis=1)]


def _under_quadric(surface: Quadric, extents: Array, planes: list[Array]) -> Iterator[Array]:
    low, high = extents[:, 0].min(axis=0).clip(-1), extents[:, 1].max(axis=0).clip(None, 1)
    for axis in surface.axes:
        margin, others = GRAZING * (high - low)[axis], np.arange(len(low)) != axis
        places = planes[axis][np.abs(planes[axis]) < 1 - margin]
        for place in places[np.abs(places[:, None] - [low[axis], high[axis]]).min(axis=1) < margin]:
            top, square = np.where(others, (low + high) / 2, place), surface.square[np.ix_(others, others)]
            top[others] -= np.linalg.lstsq(2 * square, surface.slopes(top[None])[0, others])[0]
            slope = abs(surface.slopes(top[None])[0, axis])
            if square.any() and abs(surface.values(top[None])[0]) < margin * slope:
                reach = LENGTH * slope / (2 * np.abs(surface.square.diagonal()))
                box = np.where(others, np.clip([top - reach, top + reach], low, high), place)
                yield box[None][: int((box[0] < box[1])[others].all())]


def _under_triangles(surface: Triangles, axis: int, place: float) -> Array:
    corners = surface.corners[np.abs(surface.normals[:, axis]) > SHALLOW]
    heights = np.abs(corners[..., axis] - place)
    corners = corners[(heights.min(axis=1) < ASIDE) & (heights.max(axis=1) > ASIDE)]
    boxes = np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)
    boxes[..., axis] = place
    return boxes
