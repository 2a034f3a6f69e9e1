"""Tests in boundary data whose edge lies along a wall, as that of `u = where(y == 1, 1, 0)` does on a unit square.

Data are evaluated a hair inside the wall, so that a material's coefficient takes its value in the domain. There such a
test would have the wrong truth on the whole wall. So it is rewritten to look across the wall, as a part does.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.body import Body
from pinnwright.geometry.panels import Panels, Sample, evenly
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import COMPARISONS, Node
from pinnwright.problem.equation import read_equations
from pinnwright.problem.setting import Setting

NEAR = 2e-7  # in unit coordinates: `x == 0.7071068` still finds a side at the square root of a half
ON_WALL = 1e-14  # in unit coordinates: the rounding of a point of the boundary
LEAST_POINTS = 24  # of a patch, however little of it is left
POINTS_PER_AXIS = 24  # of a patch's survey, which leaves a dozen on each face of a box


def sample_of(patch: Patch, count: int) -> Sample:
    """Return `count` points of a patch, less those that are masked out, but never only a few."""
    while len((sample := Panels.whole(patch).sample(count)).points) < min(count, LEAST_POINTS):
        count *= 4
    return sample


def survey_of(patch: Patch, count: int) -> tuple[Array, Array]:
    """Return points and their normals, with some on each face where one patch holds all of a box's."""
    if patch.dim <= LOW_DIMENSION:
        points, _, normals = sample_of(patch, count)
        return points, normals
    cube = evenly(count, patch.dim)
    cube[:, 0] = (np.arange(count) + 0.5) / count
    points, density, normals = patch.place(cube)
    assert normals is not None
    return points[density > 0], normals[density > 0]


def true_on_walls(data: Node, setting: Setting) -> Node:
    """Return the data, with each such test holding on its wall just as it is written.

    An inequality that describes a material keeps the truth that it has inside.
    """
    if tests := _tests_in(data, setting):
        of_materials = _material_tests(data, setting)
        tests = [test for test in tests if test.op == "==" or test not in of_materials]
    if not (tests and setting.body.boundary):
        return data
    surveys = [survey_of(patch, POINTS_PER_AXIS * setting.space_dim) for patch in setting.body.boundary]
    for level in nodes.occurrences("level", tests):  # A small shape may touch a wall between those points.
        points, _, normals = Body(setting.frame.unit_shape(level.value)).on_boundary(POINTS_PER_AXIS)
        is_on_wall = np.abs(setting.body.shape.level(points)) < NEAR
        surveys.append((points[is_on_wall], normals[is_on_wall]))
    points, normals = map(np.concatenate, zip(*surveys, strict=True))
    points = np.pad(points, [(0, 0), (0, setting.dim - setting.space_dim)], constant_values=0.5)
    facing, changes = setting.frame.user_normals(normals)[0], {}
    for test in tests:
        behind, ahead = _either_side(test.args[0], setting)
        crossed = nodes.compare("<", behind * ahead)
        program = Program.of([crossed, test.args[0], ahead - behind])
        is_crossed, levels, rises = program(setting.frame.to_user(points), lambda _, axis: facing[:, axis])
        if np.count_nonzero(is_crossed) < min(2, setting.space_dim):  # one point of a side may be chance
            continue
        rounding = np.abs(rises) * (ON_WALL + setting.frame.clearance) / NEAR
        sign = np.median((np.sign(levels) * (np.abs(levels) > rounding))[is_crossed])
        if test.op == "==":
            changes[test] = crossed
        elif COMPARISONS[test.op](sign, 0):
            changes[test] = nodes.logic("or", [test, crossed])
        else:
            changes[test] = nodes.logic("and", [test, nodes.logic("not", [crossed])])
    return nodes.substitute(data, changes)


def true_on_surfaces(data: Node, setting: Setting) -> Node:
    """Return the data of a surface inside the domain, with each test for equality looking across that surface."""
    equalities = [test for test in _tests_in(data, setting) if test.op == "=="]
    sides = [_either_side(test.args[0], setting) for test in equalities]
    crossings = [nodes.compare("<", behind * ahead) for behind, ahead in sides]
    return nodes.substitute(data, dict(zip(equalities, crossings, strict=True)))


def _material_tests(data: Node, setting: Setting) -> set[Node]:
    """Return the nodes of the equations, and the tests that choose between two conductivities in the data.

    A conductivity multiplies a slope, and is never zero. A test that any other choice makes picks out a part.
    """
    fluxes = [product for product in nodes.occurrences("*", [data]) if nodes.order_of([product]) > 0]
    factors = [factor for flux in fluxes for factor in flux.args if not factor.degree]
    choices = [own for own in nodes.occurrences("where", factors) if nodes.ZERO not in own.args]
    parts = {own.args[0] for own in nodes.occurrences("where", [data]) if own not in choices}
    of_equations = nodes.walk(own.node for _, own in read_equations(setting))
    return {*nodes.walk(own.args[0] for own in choices if own.args[0] not in parts), *of_equations}


def _tests_in(data: Node, setting: Setting) -> list[Node]:
    """Return the comparisons of the space coordinates by which the data choose a formula."""
    choices = [choice.args[0] for choice in nodes.occurrences("where", [data])]
    return [
        test
        for test in nodes.walk(choices)
        if test.op in COMPARISONS
        and test.ops.isdisjoint({"u", "normal", "parameter", "nonlocal", "perturbation", "answer"})
        and any(map(test.depends_on, range(setting.space_dim)))
    ]


def _either_side(level: Node, setting: Setting) -> list[Node]:
    """Return a function of the coordinates a short step against the normal, and a short step along it."""
    lengths = ((NEAR + setting.frame.clearance) * setting.frame.scale).tolist()
    steps = {nodes.coordinate(i): normal * lengths[i] for i, normal in enumerate(setting.space.normal)}
    return [nodes.substitute(level, {x: x + step * way for x, step in steps.items()}) for way in (-1.0, 1.0)]
