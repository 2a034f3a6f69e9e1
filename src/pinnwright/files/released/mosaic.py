"""A function that is made of one piece for each cell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, is_jax, load_jax, namespace
from pinnwright.cells.atlas import NOWHERE, Atlas
from pinnwright.cells.field import OnCells
from pinnwright.files.released.legendre import Terms, exponents, legendre_rows
from pinnwright.files.released.rims import Bent, unbent
from pinnwright.files.released.singular import AT_POINT, TINY, ComplexSeries
from pinnwright.problem.rows import Rows

BLOCK_ENTRIES = 2**16  # so many values at a time stay in the cache
LEAST_RUN = 12  # points in a row that must share a cell, on average, for a product of matrices to pay


@dataclass(frozen=True, eq=False)
class Mosaic(OnCells):
    """A field on the least-squares cells of format 2.

    Coefficients are listed one cell, or one source, after another. A bundle of k functions has k rows.
    """

    atlas: Atlas
    centres: Array  # (cells, d)
    halves: Array
    degrees: Array
    smooth: Array  # of the polynomials
    series: tuple[ComplexSeries, ...]
    counts: Array  # (cells,): of sources
    kinds: Array  # (sources,): the index of each one's series
    points: Array  # (sources, d)
    turns: Array
    alongs: Array
    singular: Array  # complex: the function has the real part of the sum

    @cached_property
    def _smooth_starts(self) -> Array:
        return np.cumsum([0, *(len(exponents(p, self.centres.shape[1])) for p in self.degrees.tolist())])

    @cached_property
    def _source_starts(self) -> Array:
        return np.append(0, np.cumsum(self.counts))

    @cached_property
    def _singular_starts(self) -> Array:
        return np.cumsum([0, *(len(self.series[kind].powers) for kind in self.kinds.tolist())])

    def apply(self, rows: Rows) -> Array:
        """Apply the rows, which gives NaN at a point that no cell holds.

        `rows.region` may be an array, of the cell meant at each point.
        """
        if is_jax(rows.points):
            assert not rows.order, "under JAX, derivatives come from differentiating the value"
            return rows.zeroth * self._compiled(rows.points)
        cells = self.cells_of(rows)
        terms = {axes: np.broadcast_to(c, len(rows)) for axes, c in rows.terms() if c.any()}
        found = np.zeros((*self.smooth.shape[:-1], len(rows)))
        if terms:
            with np.errstate(all="ignore"):
                self._add_to(found, rows.points, terms, cells.clip(0))
        found[..., cells == NOWHERE] = np.nan
        return found

    def _add_to(self, found: Array, points: Array, terms: Terms, cells: Array) -> None:
        def blocks(among: Array, keys: Array, size: int) -> Iterator[tuple[int, Array, Terms]]:
            """The points in runs that have one key, with their terms."""
            order = np.argsort(keys, kind="stable")
            for run in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
                if not len(run):
                    continue
                for part in np.array_split(run, 1 + len(run) * size // BLOCK_ENTRIES):
                    yield int(keys[part[0]]), among[part], {axes: c[among[part]] for axes, c in terms.items()}

        for degree, own, some in blocks(
            np.arange(len(cells)), self.degrees[cells], self.smooth.shape[-1] // len(self.degrees)
        ):
            (values,) = legendre_rows(
                points[own], self.centres[cells[own]], self.halves[cells[own]], degree, [some]
            )
            found[..., own] += _combined(self.smooth, self._smooth_starts[cells[own]], values)
        for slot in range(self.counts.max()):
            sources, among = self._source_starts[cells] + slot, np.flatnonzero(self.counts[cells] > slot)
            for kind, own, some in blocks(
                among, self.kinds[sources[among]], 2 * self.singular.shape[-1] // len(self.kinds)
            ):
                at = sources[own]
                (values,) = self.series[kind].apply(
                    points[own] - self.points[at], self.turns[at], self.alongs[at], [some]
                )
                found[..., own] += _combined(self.singular, self._singular_starts[at], values).real

    @cached_property
    def _compiled(self) -> Callable[[Array], Array]:
        return load_jax().jit(self._traced)

    def _traced(self, points: Array) -> Array:
        """The values under JAX, with every cell's functions padded to one length."""
        xp = namespace(points)

        def padded(starts: Array, owners: Array) -> tuple[Array, Array]:
            index = xp.asarray(starts)[owners] + np.arange(np.diff(starts).max())[:, None]
            is_own = index < xp.asarray(starts)[owners + 1]
            return index * is_own, is_own

        held = self.traced_cells(points)
        cells = xp.maximum(held, 0)
        centres, halves = xp.asarray(self.centres)[cells], xp.asarray(self.halves)[cells]
        (values,) = legendre_rows(points, centres, halves, int(self.degrees.max()), [{(): np.ones(1)}])
        index, is_own = padded(self._smooth_starts, cells)
        found = (xp.asarray(self.smooth)[index] * is_own * values).sum(axis=0)
        for sources, has_source in zip(*padded(self._source_starts, cells), strict=True):
            index, is_own = padded(self._singular_starts, sources)
            powers = xp.asarray(np.concatenate([self.series[kind].powers for kind in self.kinds]))[index]
            a, b, k, alpha, beta, n = xp.moveaxis(powers * (is_own & has_source)[..., None], -1, 0)
            k, n = k.real, n.real
            offsets, turns = points - xp.asarray(self.points)[sources], xp.asarray(self.turns)[sources]
            if any(isinstance(series, Bent) for series in self.series):
                metrics = np.array([getattr(series, "metric", np.zeros(3)) for series in self.series])[
                    self.kinds
                ]
                offsets = unbent(offsets, xp.asarray(metrics)[sources], xp.asarray(self.alongs)[sources])
            is_there = (abs(offsets) * (turns != 0)).sum(axis=1) < AT_POINT
            log = xp.log(xp.where(is_there, TINY, (offsets * turns).sum(axis=1)))
            z = (offsets * xp.asarray(self.alongs)[sources]).sum(axis=1)
            lengthwise = xp.stack([z**power for power in range(int(self.degrees.max()) + 1)])
            values = xp.exp(a * log + b * log.conj()) * xp.take_along_axis(lengthwise, k.astype(int), axis=0)
            values *= (alpha + beta == 0) + alpha * log + beta * log.conj()
            values *= xp.where(n > 0, xp.exp(2 * log.real) + z**2, 1) ** (-n / 2)
            found += (xp.asarray(self.singular)[index] * (is_own & has_source) * values).real.sum(axis=0)
        return xp.where(held == NOWHERE, np.nan, found)


def _combined(coefficients: Array, starts: Array, values: Array) -> Array:
    """For each of n points, its column of the (m, n) values times the m coefficients from its start."""
    edges = np.flatnonzero(np.diff(starts, prepend=-1, append=-1)).tolist()
    if LEAST_RUN * len(edges) > len(starts):
        return np.einsum(
            "...mn,mn->...n", coefficients[..., starts + np.arange(len(values))[:, None]], values
        )
    runs = zip(edges, edges[1:], strict=False)
    return np.concatenate(
        [coefficients[..., starts[i] : starts[i] + len(values)] @ values[:, i:j] for i, j in runs], axis=-1
    )
