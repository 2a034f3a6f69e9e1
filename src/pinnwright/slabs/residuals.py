"""What a function on a slab misses of its equations, and random residuals of that size."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.features import SCAN_POINTS
from pinnwright.cells.radau import Span, polynomials
from pinnwright.slabs.stations import Group
from pinnwright.slabs.system import SlabSystem

SAMPLING = 3.0  # the most that chance makes the same residual's square larger at scattered times
MEAN_FACTOR = 10.0  # on a mean that fresh points find missed: what it loses has one sign, and stays lost


class Residuals(NamedTuple):
    """The norms of each cell's weighted rows, at fresh points and times."""

    by_mode: Array  # (cells, modes), with two modes more than were fitted
    means: Array  # (cells,): of their means in space and time, with that factor

    @property
    def in_all(self) -> Array:
        return np.hypot(np.linalg.norm(self.by_mode, axis=1), self.means)

    def share_unfollowed(self, influence: Array) -> float:
        """What is due to data that vary too fast. They put as much in the last fitted mode as in the next."""
        effects = influence[:, None] * self.by_mode
        return float(np.sqrt(2) * np.linalg.norm(effects[:, -2:]) / (np.linalg.norm(effects) or 1.0))


def misses_of(
    groups: Sequence[Group], system: SlabSystem, rates: Array, span: Span, shares: Array
) -> Iterator[Array]:
    """For each group (n, c, times): target less rows, for a function with these (orders, stages, units)."""
    orders, stages, units = rates.shape
    at_times = np.einsum("ts,osu->uto", polynomials(shares, stages), rates).reshape(units, -1)
    for group in groups:
        values = group.values(system.mesh.spans, at_times)
        values = values.reshape(*values.shape[:3], len(shares), orders)
        yield np.stack(
            [
                reading.target - np.einsum("sncod,sndo->nc", reading.terms, values[:, :, :, i])
                for i, reading in enumerate(group.readings(span.times(shares)))
            ],
            axis=-1,
        )


def _scattered_squares(
    group: Group, system: SlabSystem, rates: Array, span: Span, rng: np.random.Generator
) -> Array:
    """(n, c): the mean square of the misses, where each point has times of its own."""
    (orders, stages, units), count = rates.shape, sum(group.counts)
    repeats = 1 + int(SCAN_POINTS * span.length / count)
    shares = rng.permutation((np.arange(repeats * count) + rng.uniform()) / (repeats * count)).reshape(
        repeats, count
    )
    modes = group.values(system.mesh.spans, rates.reshape(-1, units).T)
    modes = modes.reshape(*modes.shape[:3], orders, stages)
    total = 0.0
    for own, reading in zip(shares, group.read(list(span.times(shares))), strict=True):
        values = np.einsum("sndom,nm->sndo", modes, polynomials(own, stages))
        total += (reading.target - np.einsum("sncod,sndo->nc", reading.terms, values)) ** 2
    return total / repeats


def fresh_residuals(system: SlabSystem, span: Span, rates: Array, rng: np.random.Generator) -> Residuals:
    mesh, radau = system.mesh, system.radau
    squares = np.zeros((2, len(mesh.cells), len(radau.fresh)))
    misses = misses_of(mesh.fresh, system, rates, span, radau.fresh)
    for group, weighting, miss in zip(mesh.fresh, system.fresh, misses, strict=True):
        rows = weighting.weight[..., None] * (miss @ radau.from_fresh.T)
        own = np.array([weighting.sums(rows**2).sum(axis=1), (weighting.means(rows) ** 2).sum(axis=1)])
        if group.is_opaque:  # the points share a few times, between which a pulse could pass
            scattered = weighting.weight**2 * _scattered_squares(group, system, rates, span, rng)
            unseen = (weighting.sums(scattered).sum(axis=1) - SAMPLING * own[0].sum(axis=1)).clip(0)
            own[0, :, -1] += unseen
            own[1, :, 0] += unseen
        sides = mesh.cells_of(group).T
        for cells in sides:  # a join's residual is halved between its two sides
            np.add.at(squares.swapaxes(0, 1), cells, own.swapaxes(0, 1) / len(sides) ** 2)
    return Residuals(np.sqrt(squares[0]), MEAN_FACTOR * np.sqrt(squares[1, :, 0]))


def noise_like(system: SlabSystem, measured: Residuals, count: int, rng: np.random.Generator) -> Array:
    """(rows, stages, count): in each mode, every row is about as large as its cell's residual."""
    stages, (residuals, means), found = system.radau.stages, measured, []
    residuals = np.column_stack(
        [residuals[:, : stages - 1], np.linalg.norm(residuals[:, stages - 1 :], axis=1)]
    )
    for group, weighting in zip(system.mesh.fitted, system.fitted, strict=True):
        cells = system.mesh.cells_of(group)
        points, each = weighting.weight.shape
        sizes = weighting.spread(np.linalg.norm(residuals[cells], axis=1))[:, None, :, None]
        rows = sizes * rng.standard_normal((points, each, stages, count), np.float32)
        missed = np.linalg.norm(means[cells], axis=1)[:, None, None]
        rows[:, :, 0] += weighting.along_means(missed * rng.standard_normal((len(cells), each, count)))
        found.append(rows.reshape(-1, stages, count))
    return np.concatenate(found)
