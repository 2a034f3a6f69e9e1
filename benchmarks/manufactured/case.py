"""A problem with a known solution, written in reference coordinates and placed in a user's units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

Function = Callable[[np.ndarray], np.ndarray]  # of (n, d) reference points, time last

# Slopes of the known solution come from interpolation on a short segment, which every family keeps
# well clear of its singular points and interfaces.
SEGMENT, NODES = 0.05, 16
SLOPE_ROUNDING = 2e-11  # what that leaves of a slope, beside the size of the solution
VALUE_ROUNDING = 2e-14


class Side(NamedTuple):
    """A part of the boundary: its test, and a quadrature rule on it in reference coordinates."""

    test: str
    points: np.ndarray
    normals: np.ndarray
    weights: np.ndarray


def segment(test: str, start: list[float], end: list[float]) -> Side:
    """A straight side that has the domain on its left."""
    nodes, weights = legendre.leggauss(48)
    along = np.subtract(end, start)
    length = np.linalg.norm(along)
    normals = np.tile([along[1], -along[0]] / length, (len(nodes), 1))
    return Side(test, start + (nodes[:, None] + 1) / 2 * along, normals, weights * length / 2)


def end_point(test: str, position: float, normal: float) -> Side:
    return Side(test, np.array([[position]]), np.array([[normal]]), np.ones(1))


@dataclass(frozen=True)
class Units:
    """x = origin + length * (p, q, r), t = duration * s, and u is `size` times the reference solution."""

    origin: np.ndarray
    length: float
    duration: float
    size: float

    @staticmethod
    def random(rng: np.random.Generator) -> Units:
        """Half are plain; the others run from micrometres to kilometres, up to 1,000 lengths off."""
        if rng.random() < 0.5:
            return Units(np.zeros(3), 1.0, 1.0, 1.0)
        length, duration, size = 10 ** rng.uniform([-6, -6, -6], [3, 6, 6])
        origin = length * rng.uniform(-1, 1, 3) * 10 ** rng.uniform(0, 3)
        return Units(origin, float(length), float(duration), float(size))

    def point(self, reference: Any) -> list[Any]:
        reference = np.asarray(reference, float)
        return (self.origin[: reference.shape[-1]] + self.length * reference).tolist()

    def box(self, low: Any, high: Any) -> str:
        sides = zip("xyz", self.point(low), self.point(high), strict=False)
        return f"box({', '.join(f'{name}=[{a}, {b}]' for name, a, b in sides)})"

    def ball(self, centre: Any, radius: float) -> str:
        return f"ball({self.point(centre)}, {self.length * radius})"

    def ellipse(self, centre: Any, semi_axes: Any) -> str:
        return f"ellipse({self.point(centre)}, {(self.length * np.asarray(semi_axes)).tolist()})"

    def polygon(self, vertices: Any) -> str:
        return f"polygon({self.point(vertices)})"


@dataclass(frozen=True)
class Draft:
    """Its text may use p, q, r and s, the length L, the duration T and the size U."""

    equation: str
    domain: str
    conditions: list[str]
    solution: Function
    probe: list[float]  # a point inside, in space
    side: Side
    let: dict[str, Any] = field(default_factory=dict)
    timed: bool = False
    bounds: tuple[str, ...] = ("max_error_bound", "l2_error_bound")  # those whose hypotheses hold


class Truth(NamedTuple):
    question: str
    value: float
    known_to: float


@dataclass(frozen=True)
class Case:
    seed: int
    family: str
    draft: Draft
    units: Units
    moment: float  # the reference time of its questions
    tol: float
    seconds: float | None  # a time limit that starves it, if it has one

    @property
    def space_dim(self) -> int:
        return len(self.draft.probe)

    def keys(self) -> dict[str, Any]:
        """The arguments of `pw.Problem`."""
        draft, units = self.draft, self.units
        let: dict[str, Any] = {"L": units.length, "T": units.duration, "U": units.size}
        for name, axis, origin in zip("pqr", "xyz"[: self.space_dim], units.origin.tolist(), strict=False):
            let[name] = f"({axis} - ({origin}))/L"
        return {
            "equation": draft.equation,
            "domain": draft.domain,
            "conditions": draft.conditions,
            "time": [0, units.duration] if draft.timed else None,
            "let": let | ({"s": "t/T"} if draft.timed else {}) | draft.let,
            "ask": {name: truth.question for name, truth in self.truths().items()},
        }

    def exact(self, points: np.ndarray) -> np.ndarray:
        """The solution at the user's points."""
        space = (points[:, : self.space_dim] - self.units.origin[: self.space_dim]) / self.units.length
        reference = np.hstack([space, points[:, self.space_dim :] / self.units.duration])
        return self.units.size * self.draft.solution(reference)

    def truths(self) -> dict[str, Truth]:
        """A value, a derivative and a flux."""
        units, side, probe = self.units, self.draft.side, np.array([self.draft.probe], float)
        when = [self.moment * units.duration] if self.draft.timed else []
        place = ", ".join(map(str, units.point(probe[0]) + when))
        flux = f"boundary_integral(dn(u), {side.test}{''.join(f', t={t}' for t in when)})"
        values = self._now(np.concatenate([probe, side.points]))
        size = max(1.0, np.abs(values).max())
        grain = np.spacing(np.abs(units.origin).max() / units.length) * 10  # of the point asked about
        slope = self._slopes(probe, np.eye(1, self.space_dim))[0]
        outflow = -side.weights @ self._slopes(side.points, -side.normals)
        area, rounding = units.length ** (self.space_dim - 1), size * (SLOPE_ROUNDING + 10 * grain)
        gradient = units.size / units.length
        return {
            "value": Truth(
                f"u({place})", units.size * values[0], units.size * size * (VALUE_ROUNDING + grain)
            ),
            "derivative": Truth(f"u_x({place})", gradient * slope, gradient * rounding),
            "flux": Truth(flux, gradient * area * outflow, gradient * area * side.weights.sum() * rounding),
        }

    def _now(self, space: np.ndarray) -> np.ndarray:
        return self.draft.solution(
            np.hstack([space, np.full((len(space), int(self.draft.timed)), self.moment)])
        )

    def _slopes(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        nodes = chebyshev.chebpts2(NODES)
        along = np.array([self._now(points + SEGMENT * (node + 1) / 2 * directions) for node in nodes])
        series = chebyshev.chebfit(nodes, along - along[0], NODES - 1)
        return chebyshev.chebval(-1.0, chebyshev.chebder(series)) * 2 / SEGMENT
