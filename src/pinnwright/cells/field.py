"""A function that is a polynomial on each cell."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, is_jax, load_jax, namespace
from pinnwright.cells.atlas import NOWHERE, Atlas
from pinnwright.cells.basis import differentiation, legendre
from pinnwright.problem.rows import Rows

BLOCK_ENTRIES = 2**17  # so many values at a time stay in the cache


class OnCells:
    """A field with one piece for each cell. `rows.region` may be an array, of the cell meant at each point."""

    atlas: Atlas
    degrees: Array  # (cells,)

    def apply(self, rows: Rows) -> Array:
        raise NotImplementedError

    def locate(self, points: Array, least_step: float = 0.0) -> tuple[Array, Array]:
        return self.atlas.locate(points, least_step)

    def cells_of(self, rows: Rows) -> Array:
        return rows.region if isinstance(rows.region, np.ndarray) else self.atlas.locate(rows.points)[0]

    def traced_cells(self, points: Array) -> Array:
        """The cells of points under JAX. The search has no derivative, and is left to NumPy."""
        jax = load_jax()

        def locate(where: Array) -> Array:
            flat = np.asarray(where).reshape(-1, where.shape[-1])
            return self.atlas.locate(flat)[0].reshape(where.shape[:-1]).astype(np.int32)

        shape = jax.ShapeDtypeStruct(points.shape[:-1], np.int32)
        return jax.pure_callback(locate, shape, jax.lax.stop_gradient(points), vmap_method="expand_dims")


@dataclass(frozen=True, eq=False)
class Polynomials(OnCells):
    """Legendre series in y = matrix (x - centre), for unit points x. A bundle of functions has leading axes."""

    atlas: Atlas
    centres: Array  # (cells, d)
    matrices: Array  # (cells, d, d)
    degree: int
    coefficients: Array  # (..., cells, m)
    # The cells that have a wall, and on each a series for the gradient that gives the conserved flux through it.
    walled: Array  # (w,), sorted
    wall_gradients: Array  # (..., w, d, m)
    corners: Array = ()  # (k, 2, d): the ends of the corners and edges at which a slope is known to be unbounded
    is_on_walls: bool = False  # whether slopes are taken from those series

    @cached_property
    def degrees(self) -> Array:  # type: ignore[override]
        return np.full(len(self.centres), self.degree)

    @cached_property
    def on_walls(self) -> Polynomials:
        """Return the same function for integrals over the boundary, whose fluxes then balance the sources exactly."""
        return replace(self, is_on_walls=True)

    def __getitem__(self, index: tuple[int | slice, ...] | int | slice) -> Polynomials:
        """Some functions of a bundle."""
        return replace(self, coefficients=self.coefficients[index], wall_gradients=self.wall_gradients[index])

    def combined(self, weights: Array) -> Polynomials:
        """Weighted sums along a bundle's first axis."""
        sums = (np.tensordot(weights, own, 1) for own in (self.coefficients, self.wall_gradients))
        return replace(self, coefficients=next(sums), wall_gradients=next(sums))

    @cached_property
    def _series(self) -> dict[tuple[int, ...], Array]:
        return {(): self.coefficients}

    def series(self, axes: tuple[int, ...]) -> Array:
        """The coefficients of a derivative."""
        if axes not in self._series:
            lower, slopes = self.series(axes[1:]), differentiation(self.degree, self.centres.shape[1])
            found: Array = sum(
                lower @ own.T * self.matrices[:, i, axes[0], None] for i, own in enumerate(slopes)
            )
            if self.is_on_walls and len(axes) == 1:
                found[..., self.walled, :] = self.wall_gradients[..., axes[0], :]
            self._series[axes] = found
        return self._series[axes]

    def apply(self, rows: Rows) -> Array:
        """Apply the rows, which gives NaN at a point that no cell holds."""
        if is_jax(rows.points):
            assert not rows.order, "under JAX, derivatives come from differentiating the value"
            return rows.zeroth * self._compiled(rows.points)
        cells, shape = self.cells_of(rows), self.coefficients.shape
        terms = [(self.series(axes), np.broadcast_to(c, len(rows))) for axes, c in rows.terms() if c.any()]
        found = np.zeros((*shape[:-2], len(rows)))
        block = max(1, BLOCK_ENTRIES // shape[-1])
        for start in range(0, len(rows), block):
            clock.check()
            some = slice(start, start + block)
            own = cells[some].clip(0)
            table = self._table(rows.points[some], own)
            for series, factor in terms:
                found[..., some] += factor[some] * np.einsum("...nm,nm->...n", series[..., own, :], table)
        found[..., cells == NOWHERE] = np.nan
        return found

    def _table(self, points: Array, cells: Array) -> Array:
        xp = namespace(points)
        offsets = points - xp.asarray(self.centres)[cells]
        table = legendre(xp.einsum("nij,nj->ni", xp.asarray(self.matrices)[cells], offsets), self.degree)
        return np.ascontiguousarray(table) if xp is np else table

    @cached_property
    def _compiled(self) -> Callable[[Array], Array]:
        return load_jax().jit(self._traced)

    def _traced(self, points: Array) -> Array:
        xp, held = namespace(points), self.traced_cells(points)
        cells = xp.maximum(held, 0)
        found = (xp.asarray(self.coefficients)[cells] * self._table(points, cells)).sum(axis=-1)
        return xp.where(held == NOWHERE, np.nan, found)
