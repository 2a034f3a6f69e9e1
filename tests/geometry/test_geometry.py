"""Shapes against closed forms, and against the divergence theorem where there is none."""

from math import acos, gamma, pi, sqrt

import numpy as np
import pytest
from scipy.special import ellipe

import pinnwright as pw
from pinnwright.geometry.body import Body
from pinnwright.geometry.outline import joints
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.quadrature import integrate


def rectangle(left, right, bottom, top):
    return pw.box(x=[left, right], y=[bottom, top])


def total(patches, function=lambda points, normals: 1.0):
    def integrand(placed):
        return np.broadcast_to(function(placed.points, placed.normals), (1, len(placed.points)))

    values, error = integrate(integrand, [Panels.whole(patch) for patch in patches])
    return values[0], error


def corner_angles(shape):
    return sorted(j.angle for j in joints(Body(shape).curves) if abs(j.angle - pi) > 1e-6)


SQUARE, DISC = rectangle(-1, 1, -1, 1), pw.ball([0, 0], 1)
QUADRANT = rectangle(0, 1, 0, 1)
LEFT, RIGHT = pw.ball([-0.5, 0], 1), pw.ball([0.5, 0], 1)
LENS = 2 * pi / 3 - sqrt(3) / 2
CUT = acos(0.999999)  # half the angle of a very thin cap

# The shape, its area, its perimeter and its number of corners.
PLANE = {
    "square": (SQUARE, 4, 8, 4),
    "disc": (DISC, pi, 2 * pi, 0),
    "ellipse": (pw.ellipse([0.1, 0], [1, 0.25]), pi / 4, 4 * ellipe(15 / 16), 0),
    "triangle": (pw.polygon([[0, 0], [0.8, 0], [0, 0.6]]), 0.24, 2.4, 3),
    "clockwise": (pw.polygon([[0, 0], [0, 0.6], [0.8, 0]]), 0.24, 2.4, 3),
    "vertex on a side": (pw.polygon([[0, 0], [0.4, 0], [0.8, 0], [0, 0.6], [0, 0]]), 0.24, 2.4, 3),
    "annulus": (DISC - pw.ball([0.2, 0.1], 0.5), 0.75 * pi, 3 * pi, 0),
    "lens": (LEFT & RIGHT, LENS, 4 * pi / 3, 2),
    "two discs": (LEFT | RIGHT, 2 * pi - LENS, 8 * pi / 3, 2),
    "crescent": (LEFT - RIGHT, pi - LENS, 2 * pi, 2),
    "quarter disc": (DISC & QUADRANT, pi / 4, 2 + pi / 2, 3),
    "three quarters": (DISC - QUADRANT, 3 * pi / 4, 2 + 3 * pi / 2, 3),
    "L": (SQUARE - QUADRANT, 3, 8, 6),
    "notch": (SQUARE - rectangle(-0.25, 0.25, 0, 1), 3.5, 10, 8),
    "shared edge": (rectangle(-1, 0, -1, 1) | rectangle(0, 1, -1, 1), 4, 8, 4),
    "partly shared edge": (rectangle(-1, 0, -1, 1) | rectangle(0, 1, -0.5, 0.5), 3, 8, 8),
    "overlapping edges": (rectangle(-1, 0.5, -1, 1) | rectangle(0, 1, -1, 1), 4, 8, 4),
    "neighbour taken away": (QUADRANT - rectangle(-1, 0, 0, 1), 1, 4, 4),
    "shared diagonal": (SQUARE - pw.polygon([[-1, -1], [1, -1], [1, 1]]), 2, 4 + sqrt(8), 3),
    "with itself": (DISC | DISC, pi, 2 * pi, 0),
    "hole filled again": ((SQUARE - pw.ball([0, 0], 0.5)) | pw.ball([0, 0], 0.5), 4, 8, 4),
    "stadium": (rectangle(-0.5, 0.5, -1, 1) | LEFT | RIGHT, 2 + pi, 2 + 2 * pi, 0),
    "inscribed disc": (SQUARE - DISC, 4 - pi, 8 + 2 * pi, 12),
    "tangent inside": (DISC - pw.ball([0.3, 0.4], 0.5), 0.75 * pi, 3 * pi, 2),
    "tangent outside": (pw.ball([-0.3, -0.4], 0.5) | pw.ball([0.3, 0.4], 0.5), pi / 2, 2 * pi, 0),
    "touching corners": (QUADRANT | rectangle(-1, 0, -1, 0), 2, 8, 8),
    "tiny hole": (SQUARE - pw.ball([0.3, 0.2], 1e-4), 4 - pi * 1e-8, 8 + 2e-4 * pi, 4),
    "tiny bite": (SQUARE - pw.ball([0.3, 1], 1e-4), 4 - pi * 5e-9, 8 + 1e-4 * (pi - 2), 6),
    "thin cap off": (
        DISC - rectangle(-1, 1, 0.999999, 2),
        pi - CUT + np.sin(2 * CUT) / 2,
        2 * (pi - CUT + np.sin(CUT)),
        2,
    ),
}


@pytest.mark.parametrize("name", PLANE)
def test_area_and_perimeter(name):
    shape, area, perimeter, _ = PLANE[name]
    body = Body(shape)
    assert total(body.interior)[0] == pytest.approx(area, abs=1e-12)
    assert total(body.boundary)[0] == pytest.approx(perimeter, abs=1e-12)
    assert total(body.boundary, lambda p, n: (p * n).sum(axis=1))[0] == pytest.approx(2 * area, abs=1e-12)


@pytest.mark.parametrize("name", [name for name in PLANE if name not in ("inscribed disc", "tangent inside")])
def test_corner_count(name):
    assert len(corner_angles(PLANE[name][0])) == PLANE[name][3]


@pytest.mark.parametrize(
    ("name", "degrees"),
    [("L", [90] * 5 + [270]), ("lens", [120] * 2), ("two discs", [240] * 2), ("crescent", [60] * 2)],
)
def test_corner_angles(name, degrees):
    assert np.degrees(corner_angles(PLANE[name][0])) == pytest.approx(degrees, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "powers", "moment"),
    [
        ("quarter disc", (1, 0), 1 / 3),
        ("quarter disc", (1, 1), 1 / 8),
        ("quarter disc", (2, 2), pi / 96),
        ("L", (1, 1), -1 / 4),
        ("L", (4, 2), 1 / 5),
        ("inscribed disc", (2, 0), 4 / 3 - pi / 4),
        ("annulus", (1, 0), -0.2 * pi / 4),
    ],
)
def test_moments(name, powers, moment):
    value, error = total(Body(PLANE[name][0]).interior, lambda p, _: (p**powers).prod(axis=1))
    assert abs(value - moment) <= error + 1e-15 < 1e-11


def random_shape(rng, on_grid):
    """On a coarse grid, edges coincide and circles touch."""

    def draw(low, high, count):
        numbers = rng.uniform(low, high, count)
        return np.round(4 * numbers) / 4 if on_grid else numbers

    centre, size = draw(-0.5, 0.5, 2), draw(0.2, 0.8, 2)
    kinds = [
        pw.ball(centre, size[0]),
        pw.ellipse(centre, size),
        rectangle(*np.column_stack([centre - size, centre + size]).ravel()),
        pw.polygon(centre + size * [[-1, -1], [1, 0], [0, 1]]),
    ]
    return kinds[rng.integers(len(kinds))]


def area_of(shape):
    patches = Body(shape).interior
    return total(patches)[0] if patches else 0.0


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_random_booleans(seed, on_grid):
    rng = np.random.default_rng(seed)
    a, b, c = (random_shape(rng, on_grid) for _ in range(3))
    assert area_of(a | b) + area_of(a & b) == pytest.approx(area_of(a) + area_of(b), abs=1e-11)
    assert area_of((a | b) - c) + area_of((a | b) & c) == pytest.approx(area_of(a | b), abs=1e-11)

    def outflow(points, normals):
        x, y = points.T
        return np.exp(x) * np.cos(y) * normals[:, 0] + x**2 * y**3 * normals[:, 1]

    def divergence(points, _):
        x, y = points.T
        return np.exp(x) * np.cos(y) + 3 * x**2 * y**2

    body = Body((a - b) | c)
    assert total(body.boundary, outflow)[0] == pytest.approx(total(body.interior, divergence)[0], abs=1e-11)


def test_an_edge_is_cut_where_a_wider_box_crosses_it():
    for height in np.random.default_rng(0).uniform(0.1, 0.4, 20):
        body = Body(rectangle(-0.19, 0.93, -0.87, 0.45) - rectangle(-0.33, 1.16, height, 0.57))
        assert total(body.boundary)[0] == pytest.approx(2 * (1.12 + height + 0.87), abs=1e-12)


def test_an_edge_shared_with_what_is_taken_away_is_outside():
    points = np.array([[1, 0.5], [0.5, 1], [1, 1], [0, 0.5], [0, 0], [1, 0], [-1, -1], [-0.5, 0.5]])
    assert Body(SQUARE - QUADRANT).contains(points, 1e-9).tolist() == [False] * 3 + [True] * 5


def test_intervals():
    body = Body((pw.box(x=[-1, 0]) | pw.box(x=[0, 1])) - pw.ball([0.25], 0.25))
    assert np.ravel(body.intervals).tolist() == [-1, 0, 0.5, 1]
    assert total(body.boundary, lambda p, n: (p * n)[:, 0])[0] == pytest.approx(1.5)


CUBE, BALL = pw.cube(3, [-1, 1]), pw.ball(dim=3)
LOWER, UPPER = (pw.box(x=[-1, 1], y=[-1, 1], z=z) for z in ([-1, 0], [0, 1]))

# The shape, its volume, its surface, and the relative size that the bars may have.
SOLID = {
    "cube": (CUBE, 8, 24, 1e-11),
    "ball": (BALL, 4 * pi / 3, 4 * pi, 1e-10),
    "cavity": (CUBE - pw.ball([0.1, 0, 0], 0.5), 8 - pi / 6, 24 + pi, 0.02),
    "corner off": (CUBE - pw.cube(3), 7, 24, 0.02),
    "half ball": (BALL & UPPER, 2 * pi / 3, 3 * pi, 0.02),
    "shared face": (LOWER | UPPER, 8, 24, 0.02),
    "two balls": (pw.ball([-0.5, 0, 0], 1) | pw.ball([0.5, 0, 0], 1), 9 * pi / 4, 6 * pi, 0.02),
    "thin cap": (BALL & pw.box(x=[-1, 1], y=[-1, 1], z=[0.92, 2]), pi * 0.08**2 * 2.92 / 3, pi * 0.3136, 0.1),
    "ball in 7": (pw.ball(dim=7), pi**3.5 / gamma(4.5), 7 * pi**3.5 / gamma(4.5), 1e-11),
    "cube in 7": (pw.cube(7, [-1, 1]), 2**7, 14 * 2**6, 1e-11),
}


@pytest.mark.parametrize("name", SOLID)
def test_volume_and_surface_lie_within_their_bars(name):
    shape, volume, surface, width = SOLID[name]
    body = Body(shape)
    for (value, error), truth in [(total(body.interior), volume), (total(body.boundary), surface)]:
        assert abs(value - truth) <= error + 1e-14 * truth <= width * truth
    value, error = total(body.boundary, lambda p, n: (p * n).sum(axis=1) / shape.dim)
    assert abs(value - volume) <= error + 1e-14 * volume


def test_the_bar_survives_a_volume_whose_square_underflows():
    dim = 260
    volume = pi ** (dim / 2) / gamma(dim / 2 + 1)
    value, error = total(Body(pw.ball(dim=dim)).interior, lambda p, _: (p**2).sum(axis=1))
    assert abs(value - volume * dim / (dim + 2)) <= error < 1e-4 * volume


@pytest.mark.parametrize("name", ["crescent", "shared diagonal", "stadium", "ellipse"])
def test_a_shape_object_and_its_text_are_the_same_domain(name):
    shape = PLANE[name][0]
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    read = pw.Problem("laplace(u) = 1", shape, ["u = 0"]).setting.domain
    assert np.array_equal(read.level(points), shape.level(points))


def test_boxes_that_only_touch_or_nest_are_outlined_with_no_search_for_crossings(monkeypatch):
    monkeypatch.delattr("pinnwright.geometry.outline.roots")
    fins = pw.repeat(rectangle(0.1, 0.2, 0, 1), [0.3, 0], 3)
    body = Body((rectangle(0, 1, -1, 0) | fins) & rectangle(-2, 2, -2, 2))
    assert sum(np.linalg.norm(np.subtract(*curve.ends)) for curve in body.curves) == pytest.approx(10)
