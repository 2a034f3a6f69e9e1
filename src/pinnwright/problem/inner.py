"""Surfaces inside the domain, as a test such as `x == 1` or a shape picks them out."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.implicit import Implicit
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.slits import on_slit, slits_of
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import holds, levels_of
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.setting import Setting

STARTS, STEPS = 2000, 50  # of Newton's method, which looks for points of a formula's surface
ON_FACE = 200  # points on each face of a shape
ASIDE = 1e-8  # a step that lands clearly on one side


class InnerSurface:
    """A surface inside the domain, on which a jump or an integral is taken.

    Its normal points out of a shape, or toward the larger coordinate, or else to where the left side is larger.
    """

    def __init__(self, test: Node, setting: Setting):
        self.test, self.setting = test, setting
        self.levels = levels_of([test])
        self.equalities = [node.args[0] for node in nodes.occurrences("==", [test])]
        self._program = Program.of(self.levels)

    @property
    def switches(self) -> list[Node]:
        """Tests that are constant on each side of it, and on each part of it."""
        return [nodes.compare("<", level) for level in self.levels]

    @property
    def is_empty(self) -> bool:
        """Whether the test picks out no surface inside a flat domain of up to three dimensions."""
        is_plain = self.setting.space_dim <= 3 and not self.setting.space.on_sphere and self.equalities
        return not (is_plain and len(self.survey[0]))

    def between(self, behind: Array, ahead: Array, normals: Array) -> Array:
        """For pairs of unit points: 1 where it passes between them and faces as the normal does, -1 where it faces the
        other way, and else 0."""
        ends = (self._program(self.setting.frame.to_user(points)) for points in (behind, ahead))
        signs, facing = {}, np.zeros(len(normals))
        for level, here, there in zip(self.levels, *ends, strict=True):
            is_crossed = ((here < 0) != (there < 0)) & (level in self.equalities)
            signs[level] = np.where(is_crossed, 0, np.where(here < 0, -1, 1))
            axis = None if level.op == "level" else level.sole_axis
            way = normals[:, axis] if axis is not None and is_crossed.any() else there - here
            facing = np.where(is_crossed, np.sign(way), facing)
        return facing * holds(self.test, signs)

    def facing(self, points: Array, normals: Array) -> Array:
        """The same for points on a surface, if the domain lies on both its sides."""
        step = np.zeros_like(points)
        step[:, : normals.shape[1]] = (ASIDE + self.setting.frame.clearance) * normals
        shape, space = self.setting.body.shape, self.setting.space_dim
        is_inner = np.maximum(*(shape.level((points + way * step)[:, :space]) for way in (-1, 1))) < 0
        is_inner &= ~on_slit(shape, slits_of(shape), points)
        return self.between(points - step, points + step, normals) * is_inner

    @cached_property
    def survey(self) -> tuple[Array, Array]:
        """Unit points on it, and their normals in space; none if it misses the inside of the domain."""
        with np.errstate(all="ignore"):
            points, normals = map(np.concatenate, zip(*map(self._sampled, self.equalities), strict=True))
            facing = self.facing(points, normals)
        is_on = np.abs(facing) == 1
        return points[is_on], normals[is_on] * facing[is_on, None]

    def _sampled(self, level: Node) -> tuple[Array, Array]:
        setting, frame, space = self.setting, self.setting.frame, self.setting.space_dim
        starts = evenly(STARTS, setting.dim)
        starts[:, :space] = 2 * starts[:, :space] - 1
        if level.op == "level":
            points, _, normals = Body(frame.unit_shape(level.value)).on_boundary(ON_FACE)
            times = np.resize(starts[:, space:], (len(points), setting.dim - space))
            return np.column_stack([points, times]), normals
        if not level.ops.isdisjoint({"level", "normal"}):
            return starts[:0], starts[:0, :space]
        slopes = [derivative(level, axis) if axis < space else nodes.ZERO for axis in range(setting.dim)]
        implicit = Implicit(Program.of([level, *slopes]), frame.origin, frame.scale)
        points = implicit.project(starts, STEPS)
        normals = implicit.value_and_gradient(points)[1][:, :space]
        return points, normals / np.linalg.norm(normals, axis=1, keepdims=True)
