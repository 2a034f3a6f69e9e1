"""The discrete functions of a mesh: a polynomial on each cell and on each face, and the tables that they need.

A cell has polynomials of total degree p, orthonormal in the mean over it. A flat face has those of degree p - 1, or of
degree p where a drift crosses it, and they fill one *slot*. A curved face takes three slots, to hold the traces of
all its cells' polynomials. A face across which the solution may jump has its own slots for each side.

The gradient of such a function is lifted: G = grad(u) + the polynomial whose moments are those of the jumps, λ - u,
on the faces, times their normals (Di Pietro and Droniou, The Hybrid High-Order Method for Polytopal Meshes).

Cells are held in batches of padded arrays. Sizes, normals and derivatives are in the user's units.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.atlas import NOWHERE
from pinnwright.cells.basis import CutBases, boxes_round, differentiation, exponents, legendre, size_of
from pinnwright.cells.batches import Batch, BatchWalls, grouped, transposed
from pinnwright.cells.dissection import costs_of, dissected
from pinnwright.cells.field import Polynomials
from pinnwright.cells.mesh import Mesh
from pinnwright.geometry.gauss import cube_rule
from pinnwright.problem.setting import Frame

CURVED_SLOTS = 3  # a quadric's traces of degree p are under three times as many as a plane's of degree p - 1
CHUNK_ENTRIES = 2e7  # of the cells' matrices that are held at once


@functools.cache
def box_table(degree: int, dim: int, count: int) -> Array:
    """(points, m): the polynomials at the Gauss points of any box."""
    points = cube_rule((True,) * dim, count).points if dim else np.zeros((1, 0))
    return np.ascontiguousarray(legendre(2 * points - 1, degree))


class _Halves(NamedTuple):
    """The tables of each side of each slot. On a flat face, the lift is the transposed trace times a vector."""

    traces: Array
    spreads: Array  # those vectors: the outward normal, times the face's area over the cell's volume
    bent: dict[int, Array]  # the (d, k, q) lifts on curved faces
    areas: Array
    facings: Array
    order: Array  # all the halves, by their cells


class Space:
    """The polynomials on the cells and faces of a mesh.

    `unknowns` sizes the batches. `is_parted` tells the faces that have slots for each side.
    """

    def __init__(
        self,
        mesh: Mesh,
        frame: Frame,
        degree: int,
        is_full: bool,
        unknowns: int,
        is_parted: Array,
        bases: CutBases,
    ):
        self.mesh, self.frame, self.degree, self.unknowns = mesh, frame, degree, unknowns
        self.dim, self.is_parted, self._cut_bases = mesh.dim, is_parted, bases
        self.face_degree = degree if is_full else degree - 1
        self.cell_size = size_of(degree, self.dim)  # m
        self.gradient_size = size_of(self.face_degree, self.dim)  # q
        self.slot_size = size_of(self.face_degree, self.dim - 1)  # k
        self.jacobian = float(frame.scale.prod())
        self.volumes = mesh.inside.sums(mesh.inside.weights) * self.jacobian
        self.shares = self.volumes / self.volumes.sum()

        self.pieces = np.where(mesh.is_curved, CURVED_SLOTS, 1)  # the slots of one side of each face
        counts = self.pieces * (1 + is_parted)
        self.first_slots = np.cumsum(counts) - counts
        self.slot_faces = np.repeat(np.arange(len(counts)), counts)
        self.sides = mesh.sides[self.slot_faces]
        self.fronts = dissected(mesh.inner_points, self.sides, unknowns * self.slot_size)
        self.slot_counts = np.bincount(self.sides.ravel(), minlength=len(mesh.tiles))
        self.shape = len(self.volumes), unknowns, self.cell_size  # of the cells' part of a state
        self._slots_shape = len(self.sides) + 1, unknowns, self.slot_size
        self.size = int(np.prod(self.shape))  # the number of basis functions on cells
        self.state_size = self.size + int(np.prod(self._slots_shape))  # but for any border

    def parts(self, state: Array) -> tuple[Array, Array, Array]:
        """Views of the cells', the slots' and the border's parts of a state, or of each of a stack of them."""
        leading, first, second = state.shape[:-1], self.size, self.state_size
        return (
            state[..., :first].reshape(*leading, *self.shape),
            state[..., first:second].reshape(*leading, *self._slots_shape),
            state[..., second:],
        )

    def by_slot(self, values: Array) -> Array:
        """Return (..., unknowns, h·k) values on a cell's slots as (..., h, unknowns, k)."""
        return values.reshape(*values.shape[:-1], -1, self.slot_size).swapaxes(-3, -2)

    @cached_property
    def costs(self) -> tuple[float, float]:
        """Estimate the floating-point operations of an assembly and a factorisation, and their bytes at the peak."""
        flops, held = costs_of(self.fronts, self.unknowns * self.slot_size)
        own, on_faces = self.unknowns * self.cell_size, self.unknowns * self.slot_size * self.slot_counts
        cut_points = self.mesh.inside.counts[self.mesh.boxes :].sum() + self.mesh.walls.counts.sum()
        tables = self.cell_size * (2 * cut_points + (self.dim + 1) * on_faces.sum() / self.unknowns)
        entries = held + tables + (own * (own + 2 * on_faces)).sum() + min(CHUNK_ENTRIES, (on_faces**2).sum())
        return flops + 2 * float(((own + on_faces) ** 2.0).sum()) * 3 * own, 8 * float(entries)

    @property
    def batches(self) -> list[Batch]:
        """Return the batches in the order in which the fronts need their cells, a chunk at a time."""
        return self._tables[0]

    @cached_property
    def _tables(self) -> tuple[list[Batch], Array, Array]:
        mesh, order = self.mesh, np.concatenate([front.cells for front in self.fronts])
        extents = np.column_stack([self.slot_counts, mesh.inside.counts, mesh.walls.counts]).astype(float)

        def matrix_entries(slots: Array) -> Array:
            return (self.unknowns * (self.cell_size + self.slot_size * slots)) ** 2

        def cost(own: Array) -> Array:
            return matrix_entries(own[:, 0]) + self.cell_size * (own[:, 1] + self.unknowns * own[:, 2])

        chunks = np.cumsum(matrix_entries(extents[order, 0])) // CHUNK_ENTRIES
        keys = 2 * chunks + (order >= mesh.boxes)
        groups = (own for key in np.unique(keys) for own in grouped(order[keys == key], extents, cost))
        halves = self._halves()
        return [self._batch(own, halves) for own in groups], halves.areas, halves.facings

    @cached_property
    def _bases(self) -> tuple[Array, Array, Array, Array]:
        """Each cell's box, as a centre and a matrix; and each cut cell's matrices to Legendre series and back."""
        mesh = self.mesh
        lows, widths = mesh.tree.lows[mesh.tiles], mesh.tree.widths[mesh.tiles]
        centres, matrices = lows + widths / 2, np.eye(self.dim) * (2 / widths)[:, None]
        centres[mesh.boxes :], matrices[mesh.boxes :], triangles = self._cut_bases.of(mesh, self.degree)
        return centres, matrices, triangles[:, 1], triangles[:, 0]

    @cached_property
    def matrices(self) -> Array:
        """(cells, d, d): from a step in the user's coordinates to one in a cell's box, which is 2 wide."""
        return self._bases[1] / self.frame.scale

    @cached_property
    def spacings(self) -> Array:
        """Return the shortest length that each cell's polynomials can follow."""
        return 4 / np.linalg.norm(self.matrices, axis=2).max(axis=1) / self.degree**2

    def table(self, cells: Array, points: Array) -> Array:
        """(g, n, m): the polynomials of g cells, each at its own unit points."""
        centres, matrices, series, _ = self._bases
        found = legendre((points - centres[cells, None]) @ transposed(matrices[cells]), self.degree)
        is_cut = cells >= self.mesh.boxes
        if is_cut.all():
            return found @ series[cells - self.mesh.boxes]
        found = np.ascontiguousarray(found)
        found[is_cut] = found[is_cut] @ series[cells[is_cut] - self.mesh.boxes]
        return found

    def slopes(self, cells: Array) -> Array:
        """(g, d, m, m): from coefficients to those of the derivatives."""
        found = np.tensordot(self.matrices[cells], differentiation(self.degree, self.dim), (1, 0))
        is_cut = cells >= self.mesh.boxes
        series, back = (own[cells[is_cut] - self.mesh.boxes, None] for own in self._bases[2:])
        found[is_cut] = back @ found[is_cut] @ series
        return found

    def on_surface(self, weights: Array, unit_normals: Array) -> tuple[Array, Array]:
        """The user's weights and normals, from those in unit coordinates."""
        normals, stretch = self.frame.user_normals(unit_normals.reshape(-1, self.dim))
        return weights * stretch.reshape(weights.shape) * self.jacobian, normals.reshape(unit_normals.shape)

    def face_table(self, faces: Array) -> tuple[Array, Array, Array, Array]:
        """The points, weights and normals of faces that are alike, and their orthonormal functions at those points."""
        mesh, degree = self.mesh, self.face_degree
        points, weights, normals = mesh.faces.padded(faces)
        weights, normals = self.on_surface(weights, normals)
        if faces[0] < mesh.box_faces or self.dim == 1:
            return points, weights, normals, box_table(degree, self.dim - 1, mesh.count)[None]
        centres, matrices = boxes_round(points, weights, always_turned=True)
        local = (points - centres[:, None]) @ transposed(matrices)
        if mesh.is_curved[faces[0]]:  # on a quadric, the square of the height is a sum of the other terms
            table = legendre(local, self.degree)[..., exponents(self.degree, self.dim)[:, 0] < 2]
        else:
            table = legendre(local[..., 1:], degree)
        roots = np.sqrt(weights / weights.sum(axis=1, keepdims=True))[..., None]
        basis = np.linalg.qr(table * roots)[0]
        basis *= np.sign(basis[:, :1, :1])
        basis = np.divide(basis, roots, out=np.zeros_like(basis), where=roots > 0)
        missing = self.pieces[faces[0]] * self.slot_size - basis.shape[2]
        return points, weights, normals, np.pad(basis, ((0, 0), (0, 0), (0, missing)))

    def alike_faces(self, faces: Array) -> Iterator[Array]:
        """Return some faces in groups that `face_table` can take together."""
        kinds = (faces >= self.mesh.box_faces) * (1 + self.mesh.is_curved[faces])
        for kind in np.unique(kinds):
            yield from grouped(faces[kinds == kind], self.mesh.faces.counts, lambda own: self.cell_size * own)

    def slots_of(self, faces: Array, side: int) -> Array:
        """(f, pieces): the slots on one side of faces that are alike."""
        pieces = self.pieces[faces[0]]
        return (self.first_slots[faces] + side * pieces * self.is_parted[faces])[:, None] + np.arange(pieces)

    def _halves(self) -> _Halves:
        """Build the tables of each side of each slot. The batches keep what they need of them."""
        mesh, dim, count = self.mesh, self.dim, 2 * len(self.sides) + 2
        size, q = self.slot_size, self.gradient_size
        traces, spreads = np.zeros((count, size, self.cell_size)), np.zeros((count, dim))
        bent: dict[int, Array] = {}
        areas, facings = np.zeros(count), np.zeros((count, dim, dim))
        for faces in self.alike_faces(np.arange(len(mesh.sides))):
            clock.check()
            points, weights, normals, basis = self.face_table(faces)
            area = weights.sum(axis=1)
            tests = transposed(basis * (weights / area[:, None])[..., None])
            facing = transposed(normals * weights[..., None]) @ normals / area[:, None, None]
            for side, way in enumerate((1, -1)):
                cells, halves = mesh.sides[faces, side], 2 * self.slots_of(faces, side) + side
                table = self.table(cells, points + side * mesh.shifts[faces, None])
                trace = tests @ table
                trace[:, :, 0] = np.eye(1, trace.shape[1])  # rounding must not give a constant any jump
                traces[halves] = trace.reshape(*halves.shape, size, -1)
                areas[halves], facings[halves] = area[:, None], facing[:, None]
                scales = way * area / self.volumes[cells]
                if mesh.is_curved[faces[0]]:
                    lift = tests[:, None] @ (transposed(normals)[..., None] * table[:, None, :, :q])
                    lift = (lift * scales[:, None, None, None]).reshape(len(faces), dim, -1, size, q)
                    by_slot = lift.swapaxes(1, 2).reshape(-1, dim, size, q)
                    bent |= zip(halves.ravel().tolist(), by_slot, strict=True)
                else:
                    spreads[halves[:, 0]] = normals[:, 0] * scales[:, None]
        return _Halves(traces, spreads, bent, areas, facings, np.argsort(self.sides.ravel(), kind="stable"))

    @property
    def areas(self) -> Array:
        """Return the area of each side of each slot.

        It is zero for the slot of a parted face's other side, and for padding.
        """
        return self._tables[1]

    @property
    def facings(self) -> Array:
        """Return the mean outer product of the normals, on each side of each slot."""
        return self._tables[2]

    def _batch(self, cells: Array, tables: _Halves) -> Batch:
        """Build the tables of a batch of cells."""
        clock.check()
        mesh, count = self.mesh, len(cells)
        points, weights, _ = mesh.inside.padded(cells)
        is_boxes = cells[0] < mesh.boxes
        values = box_table(self.degree, self.dim, mesh.count) if is_boxes else self.table(cells, points)
        order, starts = tables.order, np.cumsum(self.slot_counts) - self.slot_counts
        steps = np.arange(self.slot_counts[cells].max())
        is_own = steps < self.slot_counts[cells, None]
        halves = np.where(is_own, np.append(order, 0)[starts[cells, None] + steps * is_own], len(order))
        traces, size = tables.traces[halves], self.gradient_size
        lifts = tables.spreads[halves].transpose(0, 2, 1)[..., None, None] * traces[:, None, :, :, :size]
        for row, column in np.argwhere(np.isin(halves, list(tables.bent))).tolist():
            lifts[row, :, column] = tables.bent[halves[row, column]]
        wall = None
        if len(rows := np.flatnonzero(mesh.walls.counts[cells])):
            on_wall, sizes, unit_normals = mesh.walls.padded(cells[rows])
            sizes, normals = self.on_surface(sizes, unit_normals)
            wall = BatchWalls(rows, on_wall, unit_normals, normals, sizes, self.table(cells[rows], on_wall))
        return Batch(
            cells,
            points,
            weights / weights.sum(axis=1, keepdims=True),
            values,
            self.slopes(cells),
            halves,
            traces.reshape(count, -1, self.cell_size),
            transposed(lifts.reshape(count, self.dim, -1, size)),
            wall,
        )

    def in_legendre(self, coefficients: Array) -> Array:
        """(cells, ..., m) coefficients, as those of the Legendre series on each cell's box."""
        found, boxes = coefficients.copy(), self.mesh.boxes
        cut = coefficients.reshape(len(found), -1, self.cell_size)[boxes:]
        found[boxes:] = (cut @ transposed(self._bases[2])).reshape(found[boxes:].shape)
        return found

    def field(self, coefficients: Array, gradients: Array | None = None) -> Polynomials:
        """The bundle with (cells, ..., m) coefficients. `gradients`, (cells, ..., d, m), are for the walls."""
        centres, matrices, *_ = self._bases
        walled = np.flatnonzero(self.mesh.walls.counts if gradients is not None else [])
        if gradients is None:
            on_walls = np.zeros((0, *coefficients.shape[1:-1], self.dim, self.cell_size))
        else:
            on_walls = self.in_legendre(gradients)[walled] * self.frame.scale[:, None]
        series = np.moveaxis(self.in_legendre(coefficients), 0, -2)
        return Polynomials(
            self.mesh.atlas, centres, matrices, self.degree, series, walled, np.moveaxis(on_walls, 0, -3)
        )

    def projected(self, function: Callable[[Array], Array]) -> Array:
        """(cells, ..., m): the coefficients of a function from (n, d) unit points to (..., n) values."""
        found = []
        for batch in self.batches:
            values = function(batch.points.reshape(-1, self.dim))
            moments = batch.moments(values.reshape(-1, *batch.shares.shape).swapaxes(0, 1))
            found.append(moments.reshape(len(moments), *values.shape[:-1], self.cell_size))
        return self.by_cell(found)

    def transferred(self, other: Space, coefficients: Array) -> Array:
        """The projection of (cells, ..., m) coefficients of another space, whose cells hold these."""
        holders = other.mesh.atlas.locate(self.mesh.inner_points)[0]
        size = min(self.cell_size, other.cell_size)
        flat = coefficients.reshape(len(coefficients), -1, other.cell_size)
        found = np.zeros((len(holders), flat.shape[1], self.cell_size))
        found[..., :size] = other.in_legendre(flat * (np.arange(other.cell_size) < size))[holders, :, :size]
        found[self.mesh.boxes :] = found[self.mesh.boxes :] @ transposed(self._bases[3])
        is_same = (self._bases[0] == other._bases[0][holders]).all(axis=1)
        is_same &= (self._bases[1] == other._bases[1][holders]).all(axis=(1, 2))
        for batch in self.batches:
            if len(rows := np.flatnonzero(~is_same[batch.cells])):
                own = holders[batch.cells[rows]]
                values = flat[own] @ transposed(other.table(own.clip(0), batch.points[rows]))
                tests = batch.values[rows] if batch.values.ndim == 3 else batch.values
                found[batch.cells[rows]] = (values * batch.shares[rows, None]) @ tests
        found[holders == NOWHERE] = 0
        return found.reshape(len(holders), *coefficients.shape[1:-1], self.cell_size)

    def by_cell(self, parts: list[Array]) -> Array:
        """One array in the order of the cells, from one for each batch."""
        found = np.empty((len(self.mesh.tiles), *parts[0].shape[1:]), parts[0].dtype)
        for batch, part in zip(self.batches, parts, strict=True):
            found[batch.cells] = part
        return found

    @cached_property
    def places(self) -> Array:
        """(cells, 2): each one's batch, and its row there."""
        pairs = [[(i, row) for row in range(len(batch.cells))] for i, batch in enumerate(self.batches)]
        return self.by_cell(list(map(np.array, pairs)))
