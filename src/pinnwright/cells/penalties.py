"""The penalty on the jump between a cell and its face, from the cell's linearised coefficients.

With a lifted gradient any positive penalty is stable for diffusion. A drift adds its normal speed, which is upwinding.
An unknown with no derivative in its own law, such as a pressure, is held by the unknowns that it acts on.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.batches import Batch
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Slopes

PENALTY = 0.5  # times the degree squared, over the depth. A larger one only stiffens slender parts
# Times that, under large strain and by dimension. A pressure makes the law soft against a jump that turns the material.
# Less is unstable in squeezed rubber, and more locks it, as it does sooner at the low degrees of a solid.
STRAINED = {2: 16.0, 3: 5.0}
FLOOR = 1e-8  # of an unknown's penalty in its stiffest direction, for a face that nothing else crosses
# Of a drift's speed: a smaller normal part is rounding, and the face then takes next to none, so that a jump stays.
ALONG, LEAST_SPEED = 1e-7, 1e-12
# In unit coordinates. With no speed on either side of a jump, as where a flood meets still water, it would never move.
SLOWEST_WAVE = 0.3
LEAST_STIFFNESS = 1e-14  # of the largest, for a cell in which the stiffness vanishes


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The means of the linearised laws' coefficients over each cell, by law e, unknown j and axis."""

    stiffness: Array  # (cells, e, axis)
    magnitudes: Array  # (e, j): of all the terms, for a function that varies over the whole domain
    drift: Array  # (cells, e, j, axis): the skew part of the first-order terms
    # (cells, e, axis): whether an unknown's own drift is in its source, and not all in its flux.
    outside_flux: Array
    drift_range: Array  # (cells, e, axis): how far an unknown's own drift strays from that mean
    reaction: Array  # (cells, e, j)
    symbols: Array  # (cells, e, 3, axis): the factors on 1, k² and k⁴, for a wave of its own unknown along the axis

    @staticmethod
    def of(space: Space, slopes: Sequence[Slopes]) -> Coefficients:
        """Take them from the slopes of each batch, whose expressions are each law's source and then its flux."""
        parts = [_means(space, batch, own) for batch, own in zip(space.batches, slopes, strict=True)]
        stiffness, magnitudes, *others = (space.by_cell(list(own)) for own in zip(*parts, strict=True))
        stiffness = np.maximum(np.abs(stiffness), LEAST_STIFFNESS * stiffness.max(axis=0))
        return Coefficients(stiffness, np.tensordot(space.shares, magnitudes, 1), *others)

    def with_waves(self, space: Space, shift: float) -> tuple[Coefficients, float]:
        """With each unknown as if carried by the fastest wave in its cell or the next, which gives the flux of Lax and
        Friedrichs; and the speed of the fastest of all. The reaction is taken for `shift` times the capacity."""
        capacities = self.reaction / shift
        waves = np.nan_to_num(np.linalg.pinv(capacities)[:, None] @ np.moveaxis(self.drift, 3, 1))
        own = np.abs(capacities.diagonal(axis1=1, axis2=2))[..., None]
        strays = np.nan_to_num(self.drift_range / own, posinf=0).max(axis=1)
        speeds = np.abs(np.linalg.eigvals(waves)).max(axis=2) + strays
        np.maximum.at(speeds, space.sides, speeds[space.sides[:, ::-1]])
        carried = np.abs(self.drift.diagonal(axis1=1, axis2=2)).swapaxes(1, 2)
        least = SLOWEST_WAVE * np.abs(space.frame.scale)
        ranges = (own * np.maximum(speeds, least)[:, None] - carried).clip(0)
        return replace(self, drift_range=ranges), float(speeds.max())


def _means(space: Space, batch: Batch, slopes: Slopes) -> tuple[Array, ...]:
    count, n, dim, lengths = len(batch.cells), space.unknowns, space.dim, np.abs(space.frame.scale)
    stiffness, drift_range = np.zeros((2, count, n, dim))
    reaction, magnitudes = np.zeros((2, count, n, n))
    symbols, outside_flux = np.zeros((count, n, 3, dim)), np.zeros((count, n, dim), bool)
    drift, speeds = np.zeros((count, n, n, dim)), dict[tuple[int, int, int], list[Array]]()

    def mean(values: Array) -> Array:
        return values[:, 0] if values.shape[1] == 1 else (values * batch.shares).sum(axis=1)

    for (row, (j, axes)), slope in slopes.items():
        e, part = divmod(row, 1 + dim)
        every = (part - 1, *axes) if part else axes
        magnitudes[:, e, j] += mean(np.abs(slope)) / lengths[list(every)].prod()
        if j == e and len(set(every)) <= 1 and len(every) % 2 == 0:
            sign = (-1) ** (len(every) // 2 + bool(part))
            symbols[:, e, len(every) // 2, list(every[:1] or range(dim))] += sign * mean(slope)[:, None]
        if not every:
            reaction[:, e, j] = mean(slope)
        elif len(every) == 1:
            outside_flux[:, e, every[0]] |= (j != e or not part) & slope.any(axis=1)
            speeds.setdefault((e, j, every[0]), []).append(-slope if part else slope)
        elif part and j == e and every == (part - 1,) * 2:
            stiffness[:, e, part - 1] = mean(slope)
    for (e, j, axis), own in speeds.items():
        speed: Array = sum(own)
        drift[:, e, j, axis] = mean(speed)
        if e == j:  # A drift in the flux and one in the source each need their penalty, even if they cancel.
            cancelled = sum(map(np.abs, own)) - np.abs(speed)
            drift_range[:, e, axis] = (np.abs(speed - mean(speed)[:, None]) + cancelled).max(axis=1)
    return stiffness, magnitudes, drift, outside_flux, drift_range, reaction, symbols


class Penalties:
    """The penalties on the jumps between the cells and their faces.

    `orders` are those of the unknowns in their own laws, and `vectors` tells which are components of one vector.
    `is_differentiated`, (unknowns, axes), tells which of their slopes any law holds, and `is_strained` whether they
    are of large strain.
    """

    def __init__(
        self,
        space: Space,
        coefficients: Coefficients,
        orders: Array,
        vectors: Array,
        is_differentiated: Array,
        is_strained: bool,
    ):
        self.margin = STRAINED.get(space.dim, 1.0) if is_strained else 1.0
        self.space, self.coefficients, self.orders = space, coefficients, orders
        self.vectors, self._is_differentiated = vectors, is_differentiated
        cells, stiffness = space.sides.ravel(), coefficients.stiffness
        # With each side's own stiffness, a front would stop for good at the first cell that it has not reached.
        stiffer = stiffness[space.sides].max(axis=1).repeat(2, axis=0)
        is_real = space.areas[:-2] > 0
        self.by_half = np.zeros((len(space.areas), space.unknowns))
        self.by_half[:-2][is_real] = self.across(
            cells[is_real], space.facings[:-2][is_real], stiffer[is_real]
        )
        if (orders == 1).any() and np.ptp(space.mesh.materials):
            self.by_half[:-2][self._upwind_of_jumps()] *= LEAST_SPEED

    def _upwind_of_jumps(self) -> Array:
        """(halves, unknowns). What is conserved and does not diffuse jumps where its speed does. Only the cell
        downwind may then be tied to the face."""
        space, own, faces = self.space, self.coefficients, self.space.mesh.faces
        sides, normals = space.mesh.sides, faces.normals / space.frame.scale
        drift = own.drift.diagonal(axis1=1, axis2=2)[sides[faces.owners]]
        ways = np.sign(np.einsum("nsdj,nd->nsj", drift, normals))
        is_forward, is_back = (
            np.logical_and.reduceat((ways == way).all(axis=1), faces.starts) for way in (1, -1)
        )
        is_crossed = np.logical_or.reduceat(np.abs(faces.normals) > ALONG, faces.starts)[:, None, None]
        is_tied = (own.outside_flux[sides] & is_crossed) | (own.stiffness[sides] > 0)
        is_plain = ~is_tied.any(axis=(1, 3)) & (self.orders == 1)
        is_plain &= space.mesh.is_interface[:, None]
        found = np.stack([is_forward, is_back], axis=1) & is_plain[:, None]
        return found[space.slot_faces].reshape(-1, len(self.orders))

    def steepness(self, cells: Array, facings: Array) -> Array:
        """The penalty for a unit stiffness. `facings` are the outer products of the normals, (n, d, d)."""
        matrices = self.space.matrices
        metric = (matrices.swapaxes(1, 2) @ matrices)[cells]
        return PENALTY * self.space.degree**2 * np.sqrt((metric * facings).sum(axis=(1, 2))) / 2

    def across(self, cells: Array, facings: Array, stiffness: Array | None = None) -> Array:
        """(n, unknowns): the penalties on n surfaces of some cells."""
        own, steepness = self.coefficients, self.steepness(cells, facings)[:, None]
        stiffness = own.stiffness[cells] if stiffness is None else stiffness
        squares = facings.diagonal(axis1=1, axis2=2)
        shares = np.maximum(squares, FLOOR)[..., None]
        found = self.margin * steepness * self._softest((stiffness @ shares)[..., 0], stiffness.max(axis=2))
        if not (own.drift.any() or own.drift_range.any() or self.orders.min() < 2):
            return found
        drift = own.drift[cells]
        sizes = np.linalg.norm(drift, axis=3)
        speeds = np.sqrt(np.abs((drift @ facings[:, None] * drift).sum(axis=3)))
        scale = np.abs(self.space.frame.scale)
        whole = np.linalg.norm(drift / scale, axis=3) * np.sqrt(squares @ scale**2)[:, None, None]
        cancelling = np.sqrt(drift**2 @ squares[:, None, :, None])[..., 0]
        speeds = np.where(speeds > ALONG * cancelling, speeds, 0.0) + LEAST_SPEED * whole
        found += speeds.diagonal(axis1=1, axis2=2) + (own.drift_range[cells] @ np.sqrt(shares))[..., 0]
        reaction = np.abs(own.reaction[cells].diagonal(axis1=1, axis2=2))
        found += (self.orders == 0) * reaction / steepness * (self._is_differentiated @ shares)[..., 0]
        return found + self._coupled(speeds, sizes.diagonal(axis1=1, axis2=2), found)

    def _softest(self, stiffness: Array, largest: Array) -> Array:
        """Each component of a vector takes the least, so that a nearly incompressible solid does not lock."""
        real = np.where(stiffness > 2 * FLOOR * largest, stiffness, np.inf)
        least = np.where(self.vectors, real[:, None], np.inf).min(axis=2)
        return np.minimum(stiffness, least)

    def _coupled(self, speeds: Array, own_speeds: Array, penalties: Array) -> Array:
        """For two unknowns that hold each other's slopes, the penalties' product must match that of those terms."""
        products = speeds * speeds.swapaxes(1, 2) * (1 - np.eye(len(self.orders)))
        over_partner = np.nan_to_num(products / penalties[:, None], posinf=0)
        shared = np.nan_to_num(np.sqrt(products * own_speeds[..., None] / own_speeds[:, None]), posinf=0)
        is_carried, is_stiff = self.orders == 1, self.orders > 1
        return np.where(
            self.orders == 0,
            over_partner.sum(axis=2),
            is_carried * (shared @ is_carried + over_partner @ is_stiff),
        )
