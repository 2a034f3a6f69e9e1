"""How much each row counts, for any system in any units.

A row over its own size is a relative error in its cell. As for one linear equation, the sum of squares is then
made an energy: it is multiplied by how stiff the cell's equations are, against those of the whole domain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Axes, Linearised
from pinnwright.problem.coupled import Coupled

# A smaller unknown counts as zero, as in the far tail of a pulse. Not far below, its square would underflow.
TINY = 1e-100
SLOWEST = np.pi  # over the width of all the cells: the wavenumber of the smoothest function
LEAST_SIZE = 0.3  # of a row, over its mean on its site, for where coefficients pass through zero
LEAST_ACROSS = 1e-4  # the share of the stiffness that counts across a face along which everything is carried
LEAST_STIFFNESS = 1e-14  # of a cell, over the domain's
LEAST_AMPLITUDE = 1e-3  # of an unknown, over what the other terms of its equations could drive
FLAT = 1e-4  # of its length: a site that is no thicker has no moment across it


def _powers(rates: Array, derivatives: Sequence[Axes]) -> Array:
    """(n, derivatives): the size of each, for a function that varies at these (n, d) rates."""
    return np.column_stack([rates[:, list(axes)].prod(axis=1) for axes in derivatives])


def smoothest(mesh: Mesh, derivatives: Sequence[Axes]) -> Array:
    """The size of each derivative of the smoothest function on the cells."""
    return _powers(SLOWEST / mesh.width[None] / np.abs(mesh.inside.problem.frame.scale), derivatives)[0]


class Weighting(NamedTuple):
    weight: Array  # (points, rows)
    # (k, points, rows): on each site orthonormal or zero; they sum weighted rows to their moments
    means: Array


@dataclass(frozen=True, eq=False)
class Gauge:
    """The sizes of things on each cell."""

    problem: Coupled
    wavenumbers: Array  # (cells, d), in unit coordinates
    derivatives: Sequence[Axes]  # of the equations
    amplitudes: Array  # (cells, unknowns)
    terms: Array  # (cells, equations, derivatives): their coefficients with the amplitudes, over the domain's size
    driven: Array  # (unknowns,): what the other terms of its equations could make of each

    crossings: Array  # (cells,): how often its finest detail is carried across it within its time

    @staticmethod
    def of(mesh: Mesh, inside: Linearised, sizes: Array) -> Gauge:
        """`sizes` are the unknowns' root mean squares, as far as they are known."""
        group, problem, cells = mesh.inside, mesh.inside.problem, mesh.carved.cells
        derivatives, scale = group.relation.derivatives, np.abs(problem.frame.scale)
        shares = mesh.volumes / mesh.volumes.sum()
        typical = group.sums(np.abs(inside.coefficients[0]) * group.weights[:, None, None, None])
        typical /= mesh.volumes[:, None, None, None]
        wavenumbers = np.array([cell.wavenumbers for cell in cells])
        smooth = smoothest(mesh, derivatives)

        overall = np.tensordot(shares, typical, 1) @ smooth
        mean_data = (group.weights @ np.abs(inside.target))[:, None] / mesh.volumes.sum()
        others = (overall * sizes) @ ~problem.setting.groups + mean_data
        driven = np.where((overall > 0) & (others > 0), others / (overall + 1e-300), np.inf).min(axis=0)
        driven = np.where((driven > TINY) & (driven < np.inf), driven, 0.0)
        amplitudes = np.where(sizes > TINY, np.maximum(sizes, LEAST_AMPLITUDE * driven), driven)
        amplitudes = np.tile(np.where(amplitudes > TINY, amplitudes, 1.0), (len(cells), 1))

        local = np.einsum("cejk,ck->cej", typical, _powers(wavenumbers / scale, derivatives))
        is_multiplier = problem.structure.is_multiplier
        for j in np.flatnonzero(is_multiplier):  # a pressure is as large as balances the other terms
            own = problem.structure.in_space[:, j] >= 0
            rest = np.einsum("cej,cj->c", local[:, own], amplitudes * ~is_multiplier)
            amplitudes[:, j] = np.where(rest > 0, rest, 1.0) / (local[:, own, j].sum(axis=1) + 1e-300)
        terms = np.einsum("cejk,cj->cek", typical, amplitudes)
        terms /= np.exp(shares @ np.log(terms @ smooth + 1e-280))[:, None]
        finest = (
            typical * amplitudes[:, None, :, None] * _powers(wavenumbers / scale, derivatives)[:, None, None]
        )
        return Gauge(
            problem,
            wavenumbers,
            derivatives,
            amplitudes,
            terms,
            driven,
            _crossings(problem, derivatives, finest),
        )

    def stiffness(self, cells: Array, normals: Array = None) -> Array:
        """(n, unknowns): inside cells, or across faces with these normals."""
        scale, homes = np.abs(self.problem.frame.scale), self.problem.structure.homes
        whole = np.einsum("cek,ck->ce", self.terms, _powers(self.wavenumbers / scale, self.derivatives))
        whole = np.maximum(whole, LEAST_STIFFNESS)[cells]
        if normals is None:
            return whole[:, homes]
        rate = np.linalg.norm(normals * self.wavenumbers[cells], axis=1, keepdims=True)
        across = np.einsum(
            "pek,pk->pe",
            self.terms[cells, :, 1:],
            _powers(np.abs(normals) * rate / scale, self.derivatives[1:]),
        )
        return (np.sqrt(whole * np.maximum(across, LEAST_ACROSS * whole)) / rate)[:, homes]

    def weighting(self, group: Group, rows: Linearised) -> Weighting:
        relation = group.relation
        powers = _powers(self.wavenumbers / np.abs(self.problem.frame.scale), relation.derivatives)
        amounts = (self.amplitudes[:, :, None] * powers[:, None])[group.cells]
        sizes = np.einsum("spruk,spuk->spr", np.abs(rows.coefficients), amounts)
        stiffness = np.array(
            [self.stiffness(cells, group.at.normals)[:, relation.leaders] for cells in group.cells]
        )
        if len(sizes) == 2:
            sizes, stiffness = (
                np.where(relation.is_flux, both.max(0), both.min(0))[None] for both in (sizes, stiffness)
            )
        measure = group.weights[:, None] * group.holds
        typical = group.spread(group.sums(measure * sizes[0]) / (group.sums(measure) + 1e-300))
        size = np.maximum(sizes[0], LEAST_SIZE * typical)
        weight = np.sqrt(measure * stiffness[0]) / np.where(size > 0, size, np.inf)
        mean = np.where(weight > 0, measure / (weight + 1e-300), 0.0)
        mean /= group.spread(np.maximum.reduceat(mean, group.firsts)) + 1e-300
        points = group.at.points[0][:, self.problem.space_axes if self.problem.bends else []]
        offsets = points - group.spread(points[group.firsts])
        offsets /= (
            group.spread(np.maximum.reduceat(np.abs(offsets).max(axis=1, initial=0), group.firsts))[:, None]
            + 1e-300
        )
        return Weighting(weight, _orthonormal(group, [mean, *(mean * offsets.T[..., None])]))


def _crossings(problem: Coupled, derivatives: Sequence[Axes], sizes: Array) -> Array:
    """From the (cells, equations, unknowns, derivatives) sizes of the terms. It is 0 where the detail diffuses sooner.

    An even derivative in space damps, unless it is of another unknown that evolves, or the equation is a wave's.
    """
    in_time = np.array([problem.time in axes for axes in derivatives])
    orders = np.array([len(axes) for axes in derivatives]) * ~in_time
    rates, time_orders = (sizes * in_time).sum(axis=3), problem.structure.time_orders
    is_diffusing = ((rates > 0) & (time_orders == 1)) | (time_orders == 0)
    damps = is_diffusing[..., None] & (orders > 0) & (orders % 2 == 0)
    carries = ~damps & (orders > 0) & (time_orders[:, None] > 0)
    damping, carrying, following = (
        (sizes * damps).sum(axis=(2, 3)),
        (sizes * carries).sum(axis=(2, 3)),
        rates.sum(axis=2),
    )
    return (carrying * (carrying > damping) / np.where(following > 0, following, np.inf)).max(axis=1)


def _orthonormal(group: Group, vectors: Sequence[Array]) -> Array:
    """On each site. One that adds next to nothing there, as an offset across a flat side, becomes zero."""
    found, least = list[Array](), FLAT * np.sqrt(group.sums(vectors[0] ** 2))
    for vector in vectors:
        for other in 2 * found:  # twice, against rounding
            vector = vector - other * group.spread(group.sums(other * vector))
        norms = np.sqrt(group.sums(vector**2))
        found.append(vector / group.spread(np.where(norms > least, norms, np.inf)))
    return np.array(found)
