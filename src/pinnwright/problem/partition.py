"""What cells need to know of a problem's domain: its seams, and what lies between them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.slits import TOUCH, on_slit, slits_of
from pinnwright.geometry.surfaces import Quadric, Surface
from pinnwright.language.evaluation import Program
from pinnwright.problem import seams
from pinnwright.problem.conditions import NEAR
from pinnwright.problem.cusps import find_cusps
from pinnwright.problem.forms import dense
from pinnwright.problem.layout import Layout
from pinnwright.problem.seams import Seam
from pinnwright.problem.sides import OUTSIDE
from pinnwright.problem.space_time import characteristics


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
        self.marks = seams.of_tests(problem.data_switches, frame)
        walls = [seams.lasting(seam) if timed else seam for seam in seams.of_shape(self.shape)]
        self._characteristics = characteristics(problem) if timed else []
        others = (
            seams.of_tests(tests + problem.initial_switches if timed else tests, frame)
            + self._characteristics
        )
        exact = seams.merged(walls + others, self.touch)
        self.seams = seams.merged(
            seams.of_tests(problem.boundary_switches, frame), NEAR + self.touch, into=exact
        )
        self._extents = np.concatenate([seam.extents for seam in self.seams])
        self._owners = np.repeat(np.arange(len(self.seams)), [len(seam.extents) for seam in self.seams])

    def materials(self, points: Array) -> Array:
        """For each point OUTSIDE, or a number that is the same wherever the equation's tests are."""
        found, inside = np.full(len(points), OUTSIDE), self.shape.level(points[:, : self.space]) < 0
        found[inside] = self.tests_at(points[inside])
        return found

    def tests_at(self, points: Array) -> Array:
        """Return the number of the material, for points that are known to be inside."""
        truths = self._tests(self.problem.frame.to_user(points))
        return sum(
            (key * truth for key, truth in zip(self._keys, truths, strict=True)), np.zeros(len(points), int)
        )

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
        return (
            *(seam.surface for seam in found),
            *(own for seam in found for own in _dividers(seam, low, high)),
        )

    @cached_property
    def cusps(self) -> Array:
        return find_cusps(self.seams, self.materials) if self.space > 1 else np.zeros((0, 2, len(self.low)))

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
