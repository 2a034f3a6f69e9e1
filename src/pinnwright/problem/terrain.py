"""What cells need to know of a problem's domain, in space and time: its seams, and what lies between them."""

from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.slits import TOUCH, on_slit, slits_of
from pinnwright.geometry.surfaces import Quadric, Surface
from pinnwright.language.evaluation import Program
from pinnwright.problem import seams
from pinnwright.problem.characteristics import characteristics
from pinnwright.problem.conditions import NEAR
from pinnwright.problem.forms import dense
from pinnwright.problem.seams import Seam
from pinnwright.problem.sides import OUTSIDE
from pinnwright.problem.statement import Statement


class Terrain:
    def __init__(self, problem: Statement):
        self.problem, self.shape, frame = problem, problem.setting.body.shape, problem.frame
        self.touch = TOUCH + frame.clearance
        self.periodic = problem.periodic_axes
        self.timed, self.space = problem.setting.timed, problem.setting.space_dim
        low, high = self.shape.bounds
        self.low = np.append(low, [0] if self.timed else [])
        self.high = np.append(high, [1] if self.timed else [])
        self.low[self.periodic], self.high[self.periodic] = -1, 1
        self.slits = slits_of(self.shape)

        tests = problem.material_switches
        self._tests = Program.of(tests)
        # Each test has a random key, and the sum of the keys of those that hold identifies a material.
        self._keys = np.random.default_rng(0).integers(1, 2**40, len(tests))
        of_materials = seams.of_tests(tests, frame)
        of_conditions = seams.of_tests(problem.boundary_switches, frame)
        self.marks = seams.of_tests(problem.data_switches, frame)
        walls = [seams.lasting(seam) if self.timed else seam for seam in seams.of_shape(self.shape)]
        starts = seams.of_tests(problem.initial_switches, frame)
        of_conditions += map(seams.at_the_start, starts)
        exact = seams.merged([*walls, *of_materials], self.touch)
        self._characteristics = characteristics(problem, exact, starts)
        exact = seams.merged(self._characteristics, self.touch, into=exact)
        self.seams = seams.merged(of_conditions, NEAR + self.touch, into=exact)
        self._extents = np.concatenate([seam.extents for seam in self.seams])
        self._owners = np.repeat(np.arange(len(self.seams)), [len(seam.extents) for seam in self.seams])

    def starts_afresh(self, time: float) -> bool:
        """Whether this is the first time, or one at which the data change formula."""
        return bool(np.abs(np.array([0.0, *self.problem.moments]) - time).min() < self.touch)

    def diffusivity(self, point: Array) -> float:
        """Along the first axis, in unit coordinates. It is zero where waves travel."""
        if self.problem.carries_waves:
            return 0.0
        matrix, drift, _ = dense(self.problem.equation.form.rows(point[None])[0])
        return float(np.abs(matrix[0, 0, 0] / drift[0, -1]))

    def materials(self, points: Array) -> Array:
        """For each point OUTSIDE, or a number that is the same wherever the equation's tests are."""
        found, inside = np.full(len(points), OUTSIDE), self.shape.level(points[:, : self.space]) < 0
        found[inside] = self.tests_at(points[inside])
        return found

    def tests_at(self, points: Array) -> Array:
        """That number, for points that are known to be inside."""
        truths = self._tests(self.problem.frame.to_user(points))
        return sum(
            (key * truth for key, truth in zip(self._keys, truths, strict=True)), np.zeros(len(points), int)
        )

    def is_characteristic(self, normals: Array) -> bool:
        """Whether a facet lies on one. Where they are followed, nothing else is oblique."""
        return bool(self._characteristics and normals[0].all())

    def on_slit(self, points: Array) -> Array:
        return on_slit(self.shape, self.slits, points)

    def is_crack(self, behind: Array, ahead: Array) -> Array:
        """Whether a contact resistance lies between two points that are close together."""
        found = (crack.between(behind, ahead, ahead - behind) for crack in self.problem.cracks)
        return np.any([np.zeros(len(behind)), *found], axis=0)

    def crossing(self, low: Array, high: Array) -> list[Seam]:
        """The seams that pass through the inside of a box, each with the extents that do."""
        extents = self._extents
        within = ((extents[:, 0] < high - self.touch) & (extents[:, 1] > low + self.touch)).all(axis=1)
        found = []
        for owner in sorted(set(self._owners[within].tolist())):
            seam = self.seams[owner]
            is_enclosed = (low < seam.extents[:, 0]).all() and (
                seam.extents[:, 1] < high
            ).all()  # however small
            if seam.axis is not None or is_enclosed or seam.surface.crosses(low, high):
                found.append(seam._replace(extents=extents[within & (self._owners == owner)]))
        return found

    def surfaces(self, low: Array, high: Array) -> tuple[Surface, ...]:
        """Those of the seams, and planes that tell apart what lies either side of an ellipse."""
        found = [seam.surface for seam in self.crossing(low, high)]
        dividers = [plane for s in found if isinstance(s, Quadric) for plane in s.dividers(low, high)]
        return (*found, *dividers)

    @cached_property
    def stretch(self) -> Array:
        """The factor on each axis that makes diffusion about the same in every direction."""
        matrix, drift, _ = dense(self.problem.equation.form.rows(self.problem.setting.scatter(100))[0])
        diffusion = np.median(np.nan_to_num(np.abs(np.diagonal(matrix, axis1=1, axis2=2))), axis=0)
        if self.timed:  # a time counts as the distance that diffusion covers in it, or else that drift does
            speeds = np.nanmedian(np.abs(drift), axis=0)
            diffusion[-1] = diffusion[-1] or speeds[-1]
            by_drift = diffusion[-1] * np.maximum(speeds / (speeds[-1] or 1), 1) ** 2
            diffusion = np.where(diffusion > 0, diffusion, by_drift)
        is_regular = ((diffusion > 0) & (diffusion < np.inf)).all()
        return diffusion**-0.5 if is_regular else np.abs(self.problem.frame.scale)
