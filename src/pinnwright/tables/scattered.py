"""Linear interpolation between scattered points, on their Delaunay triangulation."""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote

# Rows by number of arguments. The count of simplices grows so fast that each takes a few seconds.
MOST_ROWS = {2: 250_000, 3: 50_000, 4: 5_000, 5: 1_000, 6: 250}
INWARD = 4e-9  # a point just outside the hull moves this part of the way to the centre: 1e-9 of the extent


class Scattered:
    """A table whose rows are scattered, which is linear on the simplices between them."""

    def __init__(self, points: np.ndarray, values: np.ndarray, source: str) -> None:
        from scipy.spatial import Delaunay, QhullError

        count, arity = points.shape
        if count > MOST_ROWS[arity]:
            raise ProblemError(
                f"{quote(source)} has too many scattered rows: {count:,}, and the limit for {arity} "
                f"arguments is {MOST_ROWS[arity]:,}. Keep fewer rows, or give the values on a full grid."
            )
        # Axes are in the user's units, and unscaled they would give slivers for triangles.
        self.centre, self.extent = points.mean(axis=0), np.ptp(points, axis=0)
        self.values, self.source = values, source
        try:
            self.mesh = Delaunay((points - self.centre) / self.extent)
        except (QhullError, ValueError):
            raise ProblemError(
                f"The points of {quote(source)} lie on a line or a plane, so they do not define a function "
                f"of {arity} arguments. Add points, or keep only the arguments and then one value column."
            ) from None

    def evaluate(self, args: Sequence[Array], derivative: tuple[int, ...]) -> np.ndarray:
        try:
            points = np.stack([np.asarray(x).ravel() for x in args], axis=1)
        except TypeError:  # what JAX raises for a tracer
            raise ProblemError(
                f"The scattered table {quote(self.source)} cannot be traced by JAX. Give it on a full grid."
            ) from None
        known = ~np.isnan(points).any(axis=1)
        scaled = np.where(known[:, None], (points - self.centre) / self.extent, 0.0)
        simplex = self._locate(scaled, points)
        corners = self.values[self.mesh.simplices[simplex]]
        transform = self.mesh.transform[simplex]  # barycentric coordinates are T (p - r); r is the last row
        gradient = np.einsum("ni,nij->nj", corners[:, :-1] - corners[:, -1:], transform[:, :-1])
        if not derivative:
            result = corners[:, -1] + np.einsum("nj,nj->n", gradient, scaled - transform[:, -1])
        elif len(derivative) == 1:
            result = gradient[:, derivative[0]] / self.extent[derivative[0]]
        else:
            result = np.zeros(len(points))
        return np.where(known, result, np.nan).reshape(args[0].shape)

    def kinks(self, i: int, most: int) -> np.ndarray:
        """None: the slope changes across slanted faces, not at values of one argument."""
        return np.empty(0)

    def _locate(self, scaled: np.ndarray, points: np.ndarray) -> np.ndarray:
        simplex = self.mesh.find_simplex(scaled)
        missed = simplex < 0
        simplex[missed] = self.mesh.find_simplex(scaled[missed] * (1 - INWARD))
        if (simplex < 0).any():
            point = ", ".join(f"{x:.12g}" for x in points[np.argmin(simplex)])
            covered = _spans(self.mesh.points * self.extent + self.centre)
            raise ProblemError(
                f"({point}) is outside the convex hull of the points of {quote(self.source)}. The table's "
                f"range is {covered} and the range asked is {_spans(points)}, but its points do not fill "
                "that. Add rows around the edge of the domain, corners included."
            )
        return simplex


def _spans(points: np.ndarray) -> str:
    return " x ".join(f"[{np.nanmin(column):.6g}, {np.nanmax(column):.6g}]" for column in points.T)
