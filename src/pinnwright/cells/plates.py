"""Equations of order four in the plane or in space, by a hybrid interior penalty method.

The equation is tested as it was typed. A face holds the value λ, and the normal slope γ as an unknown of its own. With
a the coefficient of the fourth normal derivative, each side of a face adds

    ∮ a (γ' Δu - λ' ∂Δu) + a (Δv s₁ - ∂Δv s₀) + σ₀ (λ' - v) s₀ + σ₁ (γ' - ∂v) s₁,    s₀ = λ - u,  s₁ = γ - ∂u,

where ∂ is the outward derivative and primes mark test functions. On a wall each condition gives one of the two steps:
a value or a slope directly, and a shear or a moment through the penalty.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import BatchTerms, Local
from pinnwright.cells.batches import transposed
from pinnwright.cells.space import Space
from pinnwright.cells.terms import Slopes
from pinnwright.cells.walls import CANCELLED, WallTerms

# σ₁ is this many times a cell's trace constant, and σ₀ that constant cubed. Free sides were unstable with half of it.
SLOPE_PENALTY = 4.0
BENDING_SHARE = 0.03  # of σ₀, which bounds that energy; measured on clamped and supported squares


def normal_derivatives(values: Array, slopes: Array, normals: Array) -> list[Array]:
    """The (g, n, m) tables of v, ∂v, Δv and ∂Δv, from that of the values and the cells' (g, d, m, m) slopes."""
    slope = sum(normals[..., i, None] * (values @ slopes[:, i]) for i in range(normals.shape[2]))
    laplacian = (slopes @ slopes).sum(axis=1)
    return [values, slope, values @ laplacian, slope @ laplacian]


class Plate:
    """The terms on faces and walls of one unknown of order four, whose normal slope is the unknown `slope`."""

    def __init__(self, space: Space, unknown: int, slope: int):
        self.space, self.unknown, self.slope = space, unknown, slope
        mesh, size = space.mesh, space.slot_size
        self._traces = np.zeros((4, len(space.areas), size, space.cell_size))
        self._normals = np.zeros((len(space.areas), space.dim))
        squares = np.zeros(len(mesh.tiles))
        for faces in space.alike_faces(np.arange(len(mesh.sides))):
            points, weights, normals, basis = space.face_table(faces)
            tests = transposed(basis * (weights / weights.sum(axis=1, keepdims=True))[..., None])
            for side, way in enumerate((1, -1)):
                cells, halves = mesh.sides[faces, side], 2 * space.slots_of(faces, side) + side
                values = space.table(cells, points + side * mesh.shifts[faces, None])
                for order, table in enumerate(normal_derivatives(values, space.slopes(cells), way * normals)):
                    self._traces[order, halves] = (tests @ table).reshape(*halves.shape, size, -1)
                self._normals[halves] = normals[:, None, normals.shape[1] // 2]
                np.add.at(squares, cells, (weights * (values**2).sum(axis=2)).sum(axis=1))
        for batch in space.batches:
            if wall := batch.wall:
                squares[batch.cells[wall.rows]] += (wall.weights * (wall.values**2).sum(axis=2)).sum(axis=1)
        # The most that a polynomial's square on a side exceeds its square inside: about p²/h, on a square of side h.
        self._steepness = 3 * squares / (2 * space.dim * size * space.volumes)

    def freeze(self, batches: Sequence[BatchTerms], slopes: Sequence[Slopes]) -> None:
        """Take the coefficients from the linearisation at a state. The walls must be frozen already."""
        space, self._highest = self.space, dict[tuple[int, ...], Array]()
        for terms, own in zip(batches, slopes, strict=True):
            for (row, (j, axes)), slope in own.items():
                if (row, j, len(axes)) == (self.unknown * (1 + space.dim), self.unknown, 4):
                    means = (slope * terms.batch.shares).sum(axis=1)
                    self._highest.setdefault(axes, np.zeros(len(space.volumes)))[terms.batch.cells] = means
        sides = np.pad(space.sides, ((0, 1), (0, 0))).repeat(2, axis=0)
        self._on_faces = np.mean([self._rigidity(cells, self._normals) for cells in sides.T], axis=0)
        self._wall_tests = {terms: self._frozen_wall(terms.walls) for terms in batches if terms.walls}

    def _rigidity(self, cells: Array, normals: Array) -> Array:
        parts = (
            means[cells] * normals[..., list(axes)].prod(axis=-1) for axes, means in self._highest.items()
        )
        return sum(parts, np.zeros(normals.shape[:-1]))

    def _frozen_wall(self, walls: WallTerms) -> tuple[Array, Array]:
        """Let each condition give its step, and return the test functions' factors on the two steps."""
        wall, steepness = walls.wall, self._steepness[walls.cells, None]
        rigidity = self._rigidity(walls.cells[:, None], wall.normals)
        penalties = rigidity * steepness**3, SLOPE_PENALTY * rigidity * steepness
        leading = [
            walls.along_normal(walls.slopes, order, walls.count)[..., self.unknown] for order in range(4)
        ]
        sizes = np.array([np.abs(own) * steepness[..., None] ** order for order, own in enumerate(leading)])
        is_felt = sizes > CANCELLED * sizes.max(axis=0)
        orders = np.where(is_felt.any(axis=0), 3 - is_felt[::-1].argmax(axis=0), -1)
        factors: tuple[Array, ...] = 1.0, 1.0, rigidity / penalties[1], -rigidity / penalties[0]
        for order, number in itertools.product(range(4), range(walls.count)):
            is_taken = walls.stepping[..., [self.unknown, self.slope], :].any(axis=3)
            step = np.where(is_taken[..., int(order in (1, 2))], order not in (1, 2), order in (1, 2))
            at = np.nonzero(orders[..., number] == order)
            factor = np.asarray(factors[order] / leading[order][..., number])[at]
            walls.stepping[(*at, np.where(step, self.slope, self.unknown)[at], number)] = factor
        walls.has_steps = True
        tables = normal_derivatives(wall.values, walls.batch.slopes[wall.rows], wall.normals)
        rigidity, weights = rigidity[..., None], wall.weights[..., None]
        return (
            transposed(weights * (-rigidity * tables[3] - penalties[0][..., None] * tables[0])),
            transposed(weights * (rigidity * tables[2] - penalties[1][..., None] * tables[1])),
        )

    def _on_slots(self, terms: BatchTerms) -> tuple[Array, ...]:
        """The traces of four orders, each times its coefficient; each slot's way; and the two penalties."""
        halves, size = terms.batch.halves, self.space.slot_size

        def by_column(values: Array) -> Array:
            return values.repeat(size, axis=1)[..., None]

        traces = self._traces[:, halves].reshape(4, len(halves), -1, self.space.cell_size)
        rigidity = by_column(self._on_faces[halves] * self.space.areas[halves])
        steepness = self._steepness[terms.batch.cells, None, None]
        penalties = rigidity * steepness**3, SLOPE_PENALTY * rigidity * steepness
        return (
            traces[0],
            traces[1],
            rigidity * traces[2],
            rigidity * traces[3],
            by_column(1 - 2 * (halves % 2)),
            *penalties,
        )

    def _applied(
        self, terms: BatchTerms, own: Array, values: Array, slopes: Array
    ) -> tuple[Array, Array, Array]:
        """The rows of the cells, of the values and of the slopes, for columns of those three coefficients."""
        value, slope, moment, shear, ways, penalty, slope_penalty = self._on_slots(terms)
        steps = values - value @ own, ways * slopes - slope @ own
        on_cells = transposed(-shear - penalty * value) @ steps[0]
        on_cells += transposed(moment - slope_penalty * slope) @ steps[1]
        return on_cells, penalty * steps[0] - shear @ own, ways * (moment @ own + slope_penalty * steps[1])

    def add_residual(self, terms: BatchTerms, local: Local, on_cells: Array, on_slots: Array) -> None:
        pair = [self.unknown, self.slope]
        own, *on_faces = self._applied(
            terms, local.coefficients[:, pair[0], :, None], *(local.on_slots[:, j, :, None] for j in pair)
        )
        on_cells[:, self.unknown] += own[..., 0]
        on_cells[:, self.slope] = local.coefficients[:, self.slope]
        on_slots[:, pair] = np.stack(on_faces, axis=1)[..., 0]
        if terms.walls:
            for tests, j in zip(self._wall_tests[terms], pair, strict=True):
                on_cells[terms.walls.wall.rows, self.unknown] += (tests @ local.steps[..., j, None])[..., 0]

    def add_jacobian(self, terms: BatchTerms, matrices: Array) -> None:
        """Add the interior penalty terms to the cells' Jacobians."""
        m, length, pair = self.space.cell_size, matrices.shape[2], [self.unknown, self.slope]
        columns = np.split(np.eye(2 * length - m), [m, length])
        places = [(self.unknown, slice(0, m)), (self.unknown, slice(m, None)), (self.slope, slice(m, None))]
        matrices[:, pair, m:] = 0
        matrices[:, self.slope, :m, self.slope, :m] = np.eye(m)
        for (e, rows), applied in zip(places, self._applied(terms, *columns), strict=True):
            for (j, own), part in zip(places, np.split(applied, [m, length], axis=2), strict=True):
                matrices[:, e, rows, j, own] += part
        if terms.walls:
            rows, steps = terms.walls.wall.rows, terms.walls.step_matrices()[0]
            for tests, j in zip(self._wall_tests[terms], pair, strict=True):
                products = tests @ steps[:, :, j]
                matrices[rows, self.unknown, :m, :, :m] += products.reshape(len(rows), m, -1, m)

    def penalties(self) -> Array:
        """(cells,): the penalty of a membrane whose highest degree has as much energy as the plate's has."""
        rigidity = sum(means for axes, means in self._highest.items() if len(set(axes)) == 1)
        return BENDING_SHARE * np.abs(rigidity) / self.space.dim * self._steepness**3
