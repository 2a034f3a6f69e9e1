"""Random domains about 2 wide, each with a point inside and a side for a flux."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from manufactured.case import Side, Units, end_point, segment

AROUND = 96  # points of the trapezoid rule on a closed curve


class Domain(NamedTuple):
    kind: str
    text: str
    probe: list[float]
    side: Side
    part: str  # a test that selects some of the boundary, but not all
    cornered: bool = True
    let: dict[str, str] = {}


def random_domain(rng: np.random.Generator, units: Units, dim: int, simple: bool = False) -> Domain:
    kinds = {1: [interval], 2: [box, ellipse, polygon, holed, notched, joined], 3: [box, ellipse]}[dim]
    return kinds[rng.integers(min(len(kinds), 2 if simple else len(kinds)))](rng, units, dim)


def _probe(rng: np.random.Generator, dim: int) -> list[float]:
    return rng.uniform(-0.2, 0.2, dim).tolist()


def whole_surface(semi_axes: np.ndarray) -> Side:
    """The surface of an ellipse or ellipsoid about the origin."""
    angles = np.arange(AROUND) * 2 * np.pi / AROUND
    directions, weights = (
        np.column_stack([np.cos(angles), np.sin(angles)]),
        np.full(AROUND, 2 * np.pi / AROUND),
    )
    if len(semi_axes) == 3:
        heights, along = legendre.leggauss(AROUND // 2)
        rings = np.kron(np.sqrt(1 - heights**2)[:, None], directions)
        directions, weights = np.column_stack([rings, np.repeat(heights, AROUND)]), np.kron(along, weights)
    stretch = np.linalg.norm(directions / semi_axes, axis=1)
    normals = directions / semi_axes / stretch[:, None]
    return Side("p < 9", directions * semi_axes, normals, weights * stretch * semi_axes.prod())


def interval(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    return Domain("interval", units.box([-1], [1]), _probe(rng, 1), end_point("p == 1", 1, 1), "p == -1")


def box(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    half = np.append(1, rng.uniform(0.3, 1, dim - 1))
    side = segment("p == 1", [1, -half[1]], [1, half[1]])
    if dim == 3:
        nodes, weights = legendre.leggauss(32)
        points = np.column_stack(
            [np.repeat(side.points, 32, axis=0), np.tile(half[2] * nodes, len(side.points))]
        )
        side = Side(
            side.test,
            points,
            np.tile([1.0, 0, 0], (len(points), 1)),
            np.kron(side.weights, half[2] * weights),
        )
    return Domain(
        "box", units.box(-half, half), _probe(rng, dim), side, str(rng.choice(["p == -1", "abs(p) == 1"]))
    )


def ellipse(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    centre, is_ball = np.zeros(dim), rng.random() < 0.5
    axes = np.ones(dim) if is_ball else np.append(1, rng.uniform(0.4, 1, dim - 1))
    text = units.ball(centre, 1) if is_ball else units.ellipse(centre, axes)
    return Domain(
        "ball" if is_ball else "ellipse", text, _probe(rng, dim), whole_surface(axes), "p < 0", False
    )


def polygon(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    count = rng.integers(4, 8)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count
    vertices = rng.uniform(0.65, 1.1, count)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    edges = [segment("p < 9", a, b) for a, b in zip(vertices, np.roll(vertices, -1, axis=0), strict=True)]
    side = Side("p < 9", *map(np.concatenate, list(zip(*edges, strict=True))[1:]))
    text = units.polygon(vertices[:: rng.choice([-1, 1])])
    return Domain("polygon", text, _probe(rng, 2), side, "normal[0] < 0")


def holed(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    centre, radius = rng.uniform([0.4, -0.4], [0.55, 0.4]), rng.uniform(0.1, 0.3)
    rim = whole_surface(np.full(2, radius))
    side = Side("hole", centre + rim.points, -rim.normals, rim.weights)
    text, let = f"{units.box([-1, -1], [1, 1])} - hole", {"hole": units.ball(centre, radius)}
    return Domain("holed", text, [-0.3, 0.1], side, str(rng.choice(["hole", "p == -1"])), let=let)


def notched(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    text = f"{units.box([-1, -1], [1, 1])} - {units.box(rng.uniform(-0.1, 0.5, 2), [1, 1])}"
    return Domain("notched", text, [-0.4, -0.3], segment("q == -1", [-1, -1], [1, -1]), "p == -1")


def joined(rng: np.random.Generator, units: Units, dim: int) -> Domain:
    """A box with a round head, or with its right corners rounded off."""
    if rng.random() < 0.5:
        text = f"{units.box([-1, -0.5], [0.4, 0.5])} | {units.ball([0.3, 0], rng.uniform(0.6, 0.8))}"
    else:
        text = f"{units.box([-1, -0.5], [1, 0.5])} & {units.ball([-0.3, 0], rng.uniform(1.0, 1.25))}"
    return Domain("joined", text, _probe(rng, 2), segment("p == -1", [-1, 0.5], [-1, -0.5]), "p == -1")
