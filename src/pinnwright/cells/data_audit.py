"""The audit of the data on a mesh: which cells must be halved, since their Gauss points miss a narrow feature.

Formulas are searched by `problem/interval_search.py`. A table or a Python function has no bound, and is probed where
its rows or a dense scan stand out.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.equations import Equations
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.tree import long_axes
from pinnwright.language.calculus import variations
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.language.ranges import STEEP, range_of
from pinnwright.problem.features import Feature
from pinnwright.problem.interval_search import (
    LOOSEST,
    NEGLIGIBLE,
    OVERESTIMATE,
    halved_box,
    hidden_in,
    outliers,
    sampled_in,
    seen_in,
    sharp_data,
)
from pinnwright.problem.law import Law
from pinnwright.problem.setting import Frame, Setting

DEEP_DIP = 10.0  # the least contrast at which a reciprocal is much narrower than the function itself
# By dimension, in unit coordinates: no narrower cell is halved for a resistance, which may have a cusp.
NARROWEST = {1: 1e-3, 2: 0.03, 3: 0.2}
# A rule is asked for no more digits than its points along a line, less so many. A solid starts at a low degree.
SPARE_POINTS = 2
RING = (1.5, 3.0)  # widths from a scanned peak, at which its flanks are probed


class Unseen(NamedTuple):
    """The cells that must be split before their points see the data, and the formula that asks for it."""

    axes: Array  # (cells, d): along which each cell must be halved
    text: str = ""  # a formula in which something is unseen
    is_capped: bool = False  # whether the search stopped at its limit, with room left for a peak

    @property
    def doubted(self) -> str:
        """Return the text of that formula, if the search has not cleared it."""
        return self.text if self.axes.any() or self.is_capped else ""


class DataAudit:
    """The audit of the formulas in a problem's laws and conditions against the cells' Gauss points.

    `features` gives the peaks of its Python functions.
    """

    def __init__(self, equations: Equations, tol: float, features: Callable[[], Sequence[Feature]]):
        self.frame, self.tol = equations.laws.setting.frame, min(tol, LOOSEST)
        self.negligible = NEGLIGIBLE * self.tol
        self.boundary, laws = equations.border.boundary, equations.laws
        self._inside: dict[Node, str] = {}  # each sharp function, with its formula's text
        self._probes: dict[Node, Array] = {}
        self._resistances: dict[Node, None] = {}
        for law in laws.laws:
            roots = [law.source, *law.flux, *(own.strength for own in law.sheets)]
            contrasts = _conductivities(law, laws.setting)
            dips = [own for own, contrast in contrasts.items() if contrast > DEEP_DIP and sharp_data([own])]
            self._add(law.text, [*roots, *(own**-1 for own in dips if own.op == "+")], features)
            self._resistances |= dict.fromkeys(own**-1 for own in contrasts)
        for contact in laws.problem.contacts:
            steady = [own for own in contact.expressions if own.degree or not own.free >> laws.setting.dim]
            self._add(contact.text, steady, features)
        terms = [leaf.value for leaf in equations.nonlocal_terms]
        inside = [term.integrand for term in terms if term.kind in ("integral", "mean")]
        self._add("a nonlocal term", inside, features)
        along = [term.integrand for term in terms if term.kind == "boundary_integral"]
        self._on_walls = [sharp_data([own.node, *along]) for own in self.boundary.conditions]

    def _add(self, text: str, roots: list[Node], features: Callable[[], Sequence[Feature]]) -> None:
        calls = (own for own in outside_tests(roots) if own.op == "call" and "parameter" not in own.ops)
        self._inside = self._inside | dict.fromkeys(sharp_data(roots), text)
        self._probes = self._probes | {
            own: _probes(own, self.frame, features) for own in calls if not own.degree
        }

    @property
    def has_sharp_data(self) -> bool:
        return bool(self._inside or any(self._on_walls))

    def with_initial(self, roots: Sequence[Node]) -> DataAudit:
        """The audit of some initial data too."""
        found = copy.copy(self)
        found._add("the initial data", list(roots), list)
        return found

    def unseen(self, mesh: Mesh) -> Unseen:
        """Return the axes along which each cell hides a narrow feature of the data."""
        axes, text, is_capped = np.zeros((len(mesh.tiles), mesh.dim), bool), "", False
        for own_text, function, cells, lows, highs in self._boxes(mesh):
            is_used = np.array([function.depends_on(axis) for axis in range(mesh.dim)])
            starts, ends = self.frame.to_user(lows), self.frame.to_user(highs)
            seen, means, change = seen_in(function, starts, ends, is_used, mesh.count)
            is_hidden, has_hit_limit = hidden_in(function, starts, ends, seen, self.negligible, halved_box)
            heights = np.nan_to_num(np.abs(seen), posinf=0).max(axis=0)
            # A quotient's tail counts as much as its peak, since a numerator may grow as fast as it falls.
            scales = heights
            if function.ops & STEEP:
                # A narrow peak acts by its integral, of which a wide box's mean says little.
                volumes = np.where(is_used & (highs > lows), highs - lows, 1.0).prod(axis=1)
                scales = np.minimum(heights.max(), np.nansum(np.abs(means) * volumes) / volumes)
            is_hidden |= change > self.tol * scales
            np.logical_or.at(axes, cells[is_hidden], long_axes(((ends - starts) * is_used)[is_hidden]))
            if has_hit_limit or is_hidden.any():
                text, is_capped = own_text, is_capped or has_hit_limit
        for call, points in self._probes.items():
            if len(points) and len(cells := self._missing(call, points, mesh)):
                axes[cells] |= [call.depends_on(axis) for axis in range(mesh.dim)]
                text = text or "a table or a function"
        for resistance in self._resistances:
            if (unresolved := self._unresolved(resistance, mesh)).any():
                axes[: mesh.boxes] |= unresolved
                text = text or "a conductivity"
        return Unseen(axes, text, is_capped)

    def _unresolved(self, resistance: Node, mesh: Mesh) -> Array:
        """Return the axes along which each whole box is too wide for the reciprocal of a conductivity.

        Polynomials of degree p miss a cell's resistance by about as much as a Gauss rule of p points does. That error
        adds up over the cells and spreads through the domain, while each one's highest degree is far smaller.
        """
        lows, highs = (own[: mesh.boxes] for own in mesh.bounds)
        is_used = np.array([resistance.depends_on(axis) for axis in range(mesh.dim)])
        ends = self.frame.to_user(lows), self.frame.to_user(highs)
        coarse, fine = (np.dot(*sampled_in(resistance, *ends, is_used, mesh.count + own)) for own in (-1, 3))
        allowed = max(self.tol, 10.0 ** (SPARE_POINTS - mesh.count))
        is_missed = np.abs(coarse - fine) > allowed * np.abs(fine)
        is_wide = (highs - lows > NARROWEST[mesh.dim]) & is_used
        return long_axes((ends[1] - ends[0]) * is_wide) & is_wide & is_missed[:, None]

    def _boxes(self, mesh: Mesh) -> Iterator[tuple[str, Node, Array, Array, Array]]:
        """Each sharp function, after its formula's text; the cells in which it counts; and a box for each."""
        cells = np.arange(len(mesh.tiles))
        yield from ((text, function, cells, *mesh.bounds) for function, text in self._inside.items())
        if not any(self._on_walls):
            return
        walls = mesh.walls
        turns = np.diff(walls.normals, axis=0, prepend=np.inf).any(axis=1) & (walls.owners < mesh.boxes)
        is_first = turns | (np.diff(walls.owners, prepend=-1) > 0)
        covered = np.logical_or.reduceat(
            self.boundary.cover(walls.points, walls.normals), np.flatnonzero(is_first), 1
        )
        cells, points = walls.owners[is_first], walls.points[is_first]
        is_flat = (cells < mesh.boxes)[:, None] & (walls.normals[is_first] != 0)
        lows, highs = (np.where(is_flat, points, ends[cells]) for ends in mesh.bounds)
        for condition, functions, own in zip(self.boundary.conditions, self._on_walls, covered, strict=True):
            yield from (
                (condition.text, f, cells[own], lows[own], highs[own]) for f in functions if own.any()
            )

    def _missing(self, call: Node, probes: Array, mesh: Mesh) -> Array:
        """The cells in which a function is, at some probe, far outside what their points have seen."""
        probes = np.where(
            np.isnan(probes), mesh.inner_points[np.arange(len(probes)) % len(mesh.tiles)], probes
        )
        probes = probes[(np.abs(probes) <= 1).all(axis=1)]
        cells = mesh.atlas.locate(probes)[0]
        there = values(call, self.frame.to_user(probes[cells >= 0]))
        cells, samples = cells[cells >= 0], values(call, self.frame.to_user(mesh.inside.points))
        least, most = (own.reduceat(samples, mesh.inside.starts)[cells] for own in (np.fmin, np.fmax))
        allowed = OVERESTIMATE * (most - least) + self.negligible * np.abs(there).max(initial=0)
        return cells[np.maximum(there - most, least - there) > allowed]


def _conductivities(law: Law, setting: Setting) -> dict[Node, float]:
    """Return the contrast of each factor on a slope in the flux that varies in space alone, and keeps its sign.

    A bare coordinate, such as the radius, is left out: its logarithm shows in every degree.
    """
    slopes = (each for flux in law.flux for each in variations(flux).items())
    factors = (factor for partial, own in slopes if partial.axes for factor in own.factors)
    ranges = {
        own: np.ravel(range_of(own, *setting.user_box[:, None]))
        for own in factors
        if own.free
        and own.op != "coordinate"
        and own.ops.isdisjoint({"parameter", "u", "normal", "level"})
        and ("call" not in own.ops or own.sole_axis is not None)
    }
    return {own: max(low / high, high / low) for own, (low, high) in ranges.items() if low * high > 0}


def _probes(call: Node, frame: Frame, features: Callable[[], Sequence[Feature]]) -> Array:
    dim = len(frame.origin)
    found = [np.zeros((0, dim)), *(own.points for own in outliers(call, frame))]
    steps = np.multiply.outer([0.0, *RING], np.vstack([np.eye(dim), -np.eye(dim)])).reshape(-1, dim)
    for feature in features():
        if feature.text == getattr(call.value[0], "name", None):
            found.append(feature.points[0] + feature.width * steps)
    return np.concatenate(found)
