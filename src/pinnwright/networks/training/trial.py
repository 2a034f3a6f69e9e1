"""How a network or a kernel expansion becomes u: its inputs, its size and its boundary ansatz."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.training.ansatzes import Ansatz, Transformed, no_features
from pinnwright.problem.rows import Field, Rows


def embedded(rows: Rows, angles: int) -> Rows:
    """The same functionals for a function of (cos θ, sin θ, the rest), where θ is the first `angles` axes."""
    xp, dimension = namespace(rows.points), rows.points.shape[1]
    theta, rest = rows.points[:, :angles], rows.points[:, angles:]
    cos, sin = xp.cos(theta), xp.sin(theta)
    points = xp.concatenate([cos, sin, rest], axis=1)
    if rows.order == 0:
        return Rows(points, rows.zeroth, region=rows.region)
    source = np.concatenate([np.arange(angles), np.arange(dimension)])  # the axis that each input follows
    slope = xp.concatenate([-sin, cos, xp.ones_like(rest)], axis=1)
    first = 0 * slope if rows.first is None else slope * rows.first[:, source]
    diagonal, mixed = None, {}
    if rows.diagonal is not None:
        first = first - rows.diagonal[:, source] * points * (source < angles)
        diagonal = rows.diagonal[:, source] * slope**2
        mixed = {(i, angles + i): -2 * rows.diagonal[:, i] * sin[:, i] * cos[:, i] for i in range(angles)}
    if rows.mixed is not None:
        for k, (i, j) in enumerate(rows.pairs):
            for a in np.flatnonzero(source == i).tolist():
                for b in np.flatnonzero(source == j).tolist():
                    mixed[min(a, b), max(a, b)] = rows.mixed[:, k] * slope[:, a] * slope[:, b]
    stacked = xp.stack(list(mixed.values()), axis=1) if mixed else None
    return Rows(points, rows.zeroth, first, diagonal, stacked, tuple(mixed), rows.region)


@dataclass(frozen=True, eq=False)
class TrialForm:
    """u(x) = ansatz(magnitude · v)(y) at y = origin + scale · x, for a model v that is still to be fitted."""

    origin: Array
    scale: Array
    magnitude: float = 1.0
    ansatz: Ansatz | None = None
    angles: int = 0  # the leading coordinates of y that v sees as points on circles
    zoom: float = 1.0  # a last factor on all of v's inputs

    @property
    def inputs(self) -> int:
        return len(self.origin) + self.angles

    def transform(self, rows: Rows) -> Transformed:
        rows = rows.stretched(self.origin, self.scale)
        if self.ansatz is None:
            terms, features, offset = Transformed((rows,), no_features(rows), np.zeros(len(rows)))
        else:
            terms, features, offset = self.ansatz.transform(rows)
        if self.angles:
            terms = tuple(embedded(term, self.angles) for term in terms)
        zoom = np.full(self.inputs, self.zoom)
        terms = tuple(term.stretched(0.0, zoom).times(self.magnitude) for term in terms)
        return Transformed(terms, self.magnitude * features, offset)


@dataclass(frozen=True, eq=False)
class TrialField:
    """A trial form with its fitted model and constants."""

    form: TrialForm
    model: Field
    constants: Array
    shift: float = 0.0  # added to u

    def apply(self, rows: Rows) -> Array:
        terms, features, offset = self.form.transform(rows)
        if self.shift and rows.zeroth is not None:
            offset = offset + self.shift * rows.zeroth
        return sum((self.model.apply(term) for term in terms), features @ self.constants + offset)
