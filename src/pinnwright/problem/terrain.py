"""What cells need to know of a steady problem's domain: its seams, and what lies between them."""

from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Polygon, Shape
from pinnwright.geometry.surfaces import Surface
from pinnwright.language.evaluation import Program
from pinnwright.problem import regions, seams
from pinnwright.problem.conditions import NEAR
from pinnwright.problem.forms import dense
from pinnwright.problem.seams import Seam
from pinnwright.problem.statement import Statement

OUTSIDE = -1
TOUCH = 1e-10  # surfaces that are closer than this, in unit coordinates, are one


def slits_of(shape: Shape) -> Array:
    """(k, 2, 2): the ends of each stretch that a polygon's outline passes along twice."""
    found = [np.zeros((0, 2))]
    for part in shape.primitives:
        if isinstance(part, Polygon):
            start = part.vertices @ [1, 1j]
            side = np.roll(start, -1) - start
            # The ends of side j, in the coordinates in which side i runs from 0 to 1.
            near, far = ((ends - start[:, None]) / side[:, None] for ends in (start + side, start))
            in_line = np.maximum(abs(near.imag), abs(far.imag)) * abs(side[:, None]) < TOUCH
            first, last = near.real.clip(0, 1), far.real.clip(0, 1)
            i, j = np.nonzero(in_line & (last > first + 1e-9))
            found.append(start[i, None] + side[i, None] * np.column_stack([first[i, j], last[i, j]]))
    ends = np.concatenate(found)
    return np.stack([ends.real, ends.imag], axis=-1)


def on_slit(shape: Shape, slits: Array, points: Array) -> Array:
    """Whether each point lies on a slit that no other part of the shape covers."""
    if not len(slits):
        return np.zeros(len(points), bool)
    start, side = slits[:, 0] @ [1, 1j], (slits[:, 1] - slits[:, 0]) @ [1, 1j]
    along = ((points @ [1, 1j])[:, None] - start) / side
    found = ((abs(along.imag * side) < TOUCH) & (abs(along.real - 0.5) < 0.5)).any(axis=1)
    found[found] = shape.level(points[found]) > -TOUCH
    return found


class Terrain:
    def __init__(self, problem: Statement):
        self.problem, self.shape, frame = problem, problem.setting.body.shape, problem.frame
        self.touch = TOUCH + 4 * frame.grain
        self.periodic = sorted({int(condition.location[0]) for condition in problem.placed("periodic")})
        self.low, self.high = map(np.array, self.shape.bounds)
        self.low[self.periodic], self.high[self.periodic] = -1, 1
        self.slits = slits_of(self.shape)

        tests = regions.switches([problem.equation.node])
        self._tests = Program.of(tests)
        self._keys = np.random.default_rng(0).integers(
            1, 2**40, len(tests)
        )  # sums of these tell patterns apart
        of_materials = [seam for test in tests for seam in seams.of_test(test, frame)]
        of_conditions = [seam for test in problem.boundary_switches for seam in seams.of_test(test, frame)]
        self.marks = [seam for test in problem.data_switches for seam in seams.of_test(test, frame)]
        exact = seams.merged([*seams.of_shape(self.shape), *of_materials], self.touch)
        self.seams = seams.merged(of_conditions, NEAR + self.touch, into=exact)
        self._extents = np.concatenate([seam.extents for seam in self.seams])
        self._owners = np.repeat(np.arange(len(self.seams)), [len(seam.extents) for seam in self.seams])

    def materials(self, points: Array) -> Array:
        """For each point OUTSIDE, or a number that is the same wherever the equation's tests are."""
        found, inside = np.full(len(points), OUTSIDE), self.shape.level(points) < 0
        found[inside] = self.tests_at(points[inside])
        return found

    def tests_at(self, points: Array) -> Array:
        """That number, for points that are known to be inside."""
        truths = self._tests(self.problem.frame.to_user(points))
        return sum(
            (key * truth for key, truth in zip(self._keys, truths, strict=True)), np.zeros(len(points), int)
        )

    def on_slit(self, points: Array) -> Array:
        return on_slit(self.shape, self.slits, points)

    def crossing(self, low: Array, high: Array) -> list[Seam]:
        """The seams that pass through the inside of a box, each with the extents that do."""
        extents = self._extents
        within = ((extents[:, 0] < high - self.touch) & (extents[:, 1] > low + self.touch)).all(axis=1)
        found = []
        for owner in sorted(set(self._owners[within].tolist())):
            seam = self.seams[owner]
            if seam.axis is not None or seam.surface.crosses(low, high):
                found.append(seam._replace(extents=extents[within & (self._owners == owner)]))
        return found

    def surfaces(self, low: Array, high: Array) -> tuple[Surface, ...]:
        return tuple(seam.surface for seam in self.crossing(low, high))

    @cached_property
    def stretch(self) -> Array:
        """The factor on each axis that makes diffusion about the same in every direction."""
        matrix = dense(self.problem.equation.form.rows(self.problem.setting.scatter(100))[0])[0]
        diffusion = np.nanmedian(np.abs(np.diagonal(matrix, axis1=1, axis2=2)), axis=0)
        return diffusion**-0.5 if diffusion.all() else np.abs(self.problem.frame.scale)
