"""Orthonormal polynomials on cut cells: a QR factorisation of the Legendre polynomials of a box round each cell."""

import numpy as np
from scipy.linalg import lapack

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.basis import boxes_round, legendre, size_of
from pinnwright.cells.batches import grouped, transposed
from pinnwright.cells.mesh import Mesh

RIDGE = 1e-13  # keeps the basis finite on a cell so thin and bent that some polynomials all but vanish on it


class CutBases:
    """The bases of cut cells, which are kept for as long as the cells last. A cell has one box at every degree."""

    def __init__(self) -> None:
        self._boxes: dict[tuple[bytes, int], tuple[Array, Array]] = {}
        # By the rule and the degree, and then by the cell's name.
        self._triangles: dict[tuple[int, int], dict[tuple[bytes, int], Array]] = {}

    def of(self, mesh: Mesh, degree: int) -> tuple[Array, Array, Array]:
        """The boxes' centres and matrices; and (cells, 2, m, m): from Legendre series to orthonormal ones, and back."""
        known, size = self._triangles.get((mesh.count, degree), {}), size_of(degree, mesh.dim)
        new = mesh.boxes + np.flatnonzero([name not in known for name in mesh.names])
        for cells in grouped(new, mesh.inside.counts, lambda own: size * own):
            clock.check()
            points, weights, _ = mesh.inside.padded(cells)
            names = [mesh.names[i] for i in cells - mesh.boxes]
            boxes = map(self._boxes.setdefault, names, zip(*boxes_round(points, weights), strict=True))
            centres, matrices = map(np.array, zip(*boxes, strict=True))
            rows = np.empty((len(cells), size, points.shape[1] + size))
            table = legendre((points - centres[:, None]) @ transposed(matrices), degree)
            roots = np.sqrt(weights / weights.sum(axis=1, keepdims=True))
            np.multiply(transposed(table), roots[:, None], out=rows[..., size:])
            rows[..., :size] = RIDGE * np.eye(size)
            triangles = np.triu([lapack.dgeqrf(own.T, overwrite_a=True)[0][:size] for own in rows])
            triangles *= np.sign(triangles.diagonal(axis1=1, axis2=2))[..., None]
            triangles[:, 0, 0] = 1.0  # so that the first polynomial is exactly 1
            inverses = [lapack.dtrtri(own)[0] for own in triangles]
            known.update(zip(names, np.stack([triangles, inverses], axis=1), strict=True))
        self._triangles[mesh.count, degree] = {name: known[name] for name in mesh.names}
        return (
            np.reshape([self._boxes[name][0] for name in mesh.names], (-1, mesh.dim)),
            np.reshape([self._boxes[name][1] for name in mesh.names], (-1, mesh.dim, mesh.dim)),
            np.reshape([known[name] for name in mesh.names], (-1, 2, size, size)),
        )
