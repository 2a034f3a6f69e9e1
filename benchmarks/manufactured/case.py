"""A problem with a known solution, written in reference coordinates and placed in a user's units."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

import pinnwright as pw
from manufactured.lines import crossings_of, top_of

Function = Callable[[np.ndarray], np.ndarray]  # of (n, d) reference points, time last

# Slopes of the known solution come from interpolation on a short segment, which every family keeps
# well clear of its singular points and interfaces.
SEGMENT, NODES = 0.05, 16
SLOPE_ROUNDING = 2e-11  # what that leaves of a slope, beside the size of the solution
VALUE_ROUNDING = 2e-14
STEEPEST = 1e3  # slope beside a singularity, and the inverse of the least at a level
SHALLOW = 1e-3  # a solution that varies by less along the line is not asked where it passes a level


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
    """x = origin + length * (p, q, r) turned about z, t = duration * s, and u is `size` times the reference."""

    origin: np.ndarray
    length: float
    duration: float
    size: float
    angle: float = 0.0

    @staticmethod
    def random(rng: np.random.Generator) -> Units:
        """Half are plain; the others run from micrometres to kilometres, up to 1,000 lengths off."""
        if rng.random() < 0.5:
            return Units(np.zeros(3), 1.0, 1.0, 1.0)
        return Units.unusual(rng)

    @staticmethod
    def unusual(rng: np.random.Generator) -> Units:
        length, duration, size = 10 ** rng.uniform([-6, -6, -6], [3, 6, 6])
        origin = length * rng.uniform(-1, 1, 3) * 10 ** rng.uniform(0, 3)
        return Units(origin, float(length), float(duration), float(size))

    def turn(self, dim: int) -> np.ndarray:
        """The matrix whose rows are the directions of p, q and r."""
        cosine, sine = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])[:dim, :dim]

    def point(self, reference: Any) -> list[Any]:
        reference = np.asarray(reference, float)
        dim = reference.shape[-1]
        return (self.origin[:dim] + self.length * reference @ self.turn(dim)).tolist()

    def box(self, low: Any, high: Any) -> str:
        upright = replace(self, angle=0.0)
        sides = zip("xyz", upright.point(low), upright.point(high), strict=False)
        return self._turned(f"box({', '.join(f'{name}=[{a}, {b}]' for name, a, b in sides)})", len(low))

    def ball(self, centre: Any, radius: float) -> str:
        return f"ball({self.point(centre)}, {self.length * radius})"

    def ellipse(self, centre: Any, semi_axes: Any) -> str:
        sizes = (self.length * np.asarray(semi_axes)).tolist()
        return self._turned(f"ellipse({replace(self, angle=0.0).point(centre)}, {sizes})", len(centre))

    def _turned(self, shape: str, dim: int) -> str:
        return f"rotate({shape}, {self.angle}, {self.origin[:dim].tolist()})" if self.angle else shape

    def polygon(self, vertices: Any) -> str:
        return f"polygon({self.point(vertices)})"


@dataclass(frozen=True)
class Draft:
    """Its text may use p, q, r and s, the length L, the duration T and the size U."""

    equation: str | list[str]
    domain: str
    conditions: list[str]
    solution: Function | None  # None if there is none, or more than one
    probe: list[float]  # a point inside, in space
    side: Side | None  # None if slopes jump, so that interpolation cannot find them
    let: dict[str, Any] = field(default_factory=dict)
    timed: bool = False
    bounds: tuple[str, ...] = ("max_error_bound", "l2_error_bound")  # those whose hypotheses hold
    files: dict[str, str] = field(default_factory=dict)  # the text of each
    landmarks: list[list[float]] = field(default_factory=list)  # points at or beside a singularity
    line: tuple[float, float] | None = (0, 0)  # the domain's extent in p at the probe; for a rod, all of it
    above: tuple[float, float] | None = None  # a level, and the area in which the solution is higher
    digits: float = np.inf  # the most that are asked for
    known_to: float = 0.0  # of the solution, if its data's rounding is amplified
    others: dict[str, Function] = field(default_factory=dict)  # the unknowns after u, with their solutions
    guess: str | None = None
    study: dict[str, Any] = field(default_factory=dict)  # `eigen`, or `find` and `measured`
    answers: dict[str, Truth] = field(default_factory=dict)  # in place of the usual questions

    @property
    def can_turn(self) -> bool:
        """Whether it has two or three dimensions, and names no axis, component, file or shape of its own."""
        text = " ".join(map(str, [self.equation, self.domain, *self.conditions, *self.let.values()]))
        is_tied = re.search(r"\b[xyzX]\b(?!=\[)|_[xyz]|normal|@|periodic|cylinder|extrude|repeat", text)
        return len(self.probe) > 1 and not (is_tied or self.others or self.files)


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
    rewriting: str = ""

    @property
    def space_dim(self) -> int:
        return len(self.draft.probe)

    def made_nonlinear(self) -> Case:
        """With a term that changes no digit, but takes the problem along the path of nonlinear ones."""
        first, *others = np.ravel(self.draft.equation).tolist()
        return replace(
            self, draft=replace(self.draft, equation=[f"{first} + 1e-60*u^2/U", *others], bounds=())
        )

    def keys(self) -> dict[str, Any]:
        """The arguments of `pw.Problem`."""
        draft, units = self.draft, self.units
        let: dict[str, Any] = {"L": units.length, "T": units.duration, "U": units.size}
        offsets = [
            f"({axis} - ({origin}))" for axis, origin in zip("xyz", units.origin.tolist(), strict=True)
        ]
        for name, row in zip("pqr", units.turn(self.space_dim).tolist(), strict=False):
            terms = [f"{share}*{offset}" for share, offset in zip(row, offsets, strict=False) if share]
            let[name] = f"({' + '.join(terms)})/L"
        return {
            "equation": draft.equation,
            "unknown": ["u", *draft.others] if draft.others else "u",
            "guess": draft.guess,
            "domain": draft.domain,
            "conditions": draft.conditions,
            "time": [0, units.duration] if draft.timed else None,
            "let": let | ({"s": "t/T"} if draft.timed else {}) | draft.let,
            "ask": {name: truth.question for name, truth in self.truths.items()},
        } | draft.study

    def problem(self) -> pw.Problem:
        with tempfile.TemporaryDirectory() as folder:
            for name, text in self.draft.files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            return pw.Problem(**self.keys(), folder=folder)

    def exact(self, points: np.ndarray) -> np.ndarray:
        """The solution at the user's points, with a last axis if there are several unknowns."""
        space = (points[:, : self.space_dim] - self.units.origin[: self.space_dim]) / self.units.length
        space = space @ self.units.turn(self.space_dim).T
        reference = np.hstack([space, points[:, self.space_dim :] / self.units.duration])
        each = [solution(reference) for solution in (self.draft.solution, *self.draft.others.values())]
        return self.units.size * (np.column_stack(each) if self.draft.others else each[0])

    @cached_property
    def truths(self) -> dict[str, Truth]:
        """Values, a derivative, a flux, a maximum, a first crossing and the extent above a level."""
        if self.draft.solution is None or self.draft.answers:
            return self.draft.answers
        found = {"value": self._value(self.draft.probe, 1.0)}
        found |= {
            f"landmark{i}": self._value(point, STEEPEST) for i, point in enumerate(self.draft.landmarks)
        }
        if self.draft.above:
            level, area = self.draft.above
            known_to = STEEPEST * self._rounding * self.units.length**2
            found["area"] = Truth(self._extent(level), area * self.units.length**2, known_to)
        return found | (self._slope_and_flux() if self.draft.side else {}) | self._along_the_line()

    @property
    def _grain(self) -> float:
        """Of a point that is asked about."""
        return np.spacing(np.abs(self.units.origin).max() / self.units.length) * 10

    @property
    def _rounding(self) -> float:
        return VALUE_ROUNDING + self._grain + self.draft.known_to

    @property
    def _when(self) -> str:
        return f", t={self.moment * self.units.duration}" if self.draft.timed else ""

    def _place(self, point: list[float]) -> str:
        return ", ".join(map(str, self.units.point(point))) + self._when

    def _extent(self, level: float) -> str:
        return f"integral(where(u > {level}*U, 1, 0){self._when})"

    def _value(self, point: list[float], steepness: float) -> Truth:
        (value,) = self._now(np.array([point], float))
        known_to = self.units.size * max(1.0, abs(value)) * (self._rounding + steepness * self._grain)
        return Truth(f"u({self._place(point)})", self.units.size * value, known_to)

    def _along_the_line(self) -> dict[str, Truth]:
        draft, units = self.draft, self.units
        if draft.line is None or (self.space_dim > 1 and draft.line == (0, 0)) or units.angle:
            return {}
        low, high = (-1, 1) if self.space_dim == 1 else draft.line

        def along(p: np.ndarray) -> np.ndarray:
            return self._now(np.column_stack([p, np.tile(draft.probe[1:], (len(p), 1))]))

        others = (
            "".join(f", {n}={v}" for n, v in zip("yz", units.point(draft.probe)[1:], strict=False))
            + self._when
        )
        top, bottom = top_of(along, low, high), -top_of(lambda p: -along(p), low, high)
        known_to = 10 * max(1.0, top, -bottom) * self._rounding
        found = {"top": Truth(f"maximum(u{others})", units.size * top, units.size * known_to)}
        level = bottom + self.moment * 0.98 * (top - bottom)
        if top - bottom > SHALLOW and len(places := crossings_of(along, level, low, high)):
            known_to *= STEEPEST * units.length / (top - bottom)
            found["first"] = Truth(f"reaches(u, {level}*U{others})", units.point([places[0]])[0], known_to)
            if self.space_dim == 1:
                edges = np.array([low, *places, high])
                length = np.diff(edges) @ (along((edges[1:] + edges[:-1]) / 2) > level)
                found["length"] = Truth(self._extent(level), units.length * length, known_to)
        return found

    def _slope_and_flux(self) -> dict[str, Truth]:
        units, side, probe = self.units, self.draft.side, np.array([self.draft.probe], float)
        place, grain = self._place(self.draft.probe), self._grain + 100 * self.draft.known_to
        flux = f"boundary_integral(dn(u), {side.test}{self._when})"
        size = max(1.0, np.abs(self._now(np.concatenate([probe, side.points]))).max())
        slope = self._slopes(probe, units.turn(self.space_dim).T[:1])[0]
        outflow = -side.weights @ self._slopes(side.points, -side.normals)
        area, rounding = units.length ** (self.space_dim - 1), size * (SLOPE_ROUNDING + 10 * grain)
        gradient = units.size / units.length
        return {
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
