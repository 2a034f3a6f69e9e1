"""The polynomials of a cell: products of Legendre's, up to a total degree, in the coordinates of a box round it.

On a cut cell, a QR factorisation makes them orthonormal.
"""

import functools
import itertools
import math

import numpy as np
from scipy.linalg import lapack

from pinnwright import clock
from pinnwright.arrays import Array, namespace
from pinnwright.cells.batches import grouped, transposed
from pinnwright.cells.mesh import Mesh

TIGHTER = 0.6  # a box that is turned to a cell's own axes is used if it has under this share of the volume
RIDGE = 1e-13  # keeps the basis finite on a cell so thin and bent that some polynomials all but vanish on it


@functools.cache
def exponents(degree: int, dim: int) -> Array:
    """Return the (m, dim) exponents by rising total degree, so that those of a lower degree come first."""
    every = [e for e in itertools.product(range(degree + 1), repeat=dim) if sum(e) <= degree]
    return np.array(sorted(every, key=sum), int).reshape(len(every), dim)


def size_of(degree: int, dim: int) -> int:
    """The number of polynomials up to a total degree."""
    return len(exponents(degree, dim))


def legendre(points: Array, degree: int) -> Array:
    """Return the (..., m) products of Legendre polynomials at (..., d) points.

    Each has a mean square of 1 over the box [-1, 1]^d.
    """
    xp, dim = namespace(points), points.shape[-1]
    if not dim:
        return np.ones((*points.shape[:-1], 1))
    x = xp.stack([points[..., axis] for axis in range(dim)])
    table = [xp.ones_like(x), 3**0.5 * x]
    for n in range(1, degree):
        rising, falling = (4 * (n + 1) ** 2 - 1) ** 0.5 / (n + 1), (4 * n**2 - 1) ** 0.5 / n
        table.append(rising * x * table[n] - rising / falling * table[n - 1])
    index = exponents(degree, dim).tolist()
    if xp is not np:
        return xp.stack([math.prod(table[n][axis] for axis, n in enumerate(own)) for own in index], axis=-1)
    found = np.empty((len(index), *points.shape[:-1]))
    for row, own in zip(found, index, strict=True):  # in place, since these tables are most of a mesh's cost
        np.multiply(table[own[0]][0], table[own[1]][1] if dim > 1 else 1.0, out=row)
        if dim > 2 and own[2]:
            row *= table[own[2]][2]
    return np.moveaxis(found, 0, -1)


@functools.cache
def differentiation(degree: int, dim: int) -> Array:
    """(dim, m, m): the matrices that take a polynomial's coefficients to those of its slopes on that box."""
    index = exponents(degree, dim)
    found = np.zeros((dim, len(index), len(index)))
    for axis in range(dim):
        lower, higher = index[:, None, axis], index[None, :, axis]
        others = np.delete(index, axis, axis=1)
        is_alike = (others[:, None] == others[None]).all(axis=2)
        is_term = is_alike & (lower < higher) & ((higher - lower) % 2 == 1)
        found[axis] = np.where(is_term, np.sqrt((2 * lower + 1) * (2 * higher + 1)), 0.0)
    return found


def boxes_round(points: Array, weights: Array, always_turned: bool = False) -> tuple[Array, Array]:
    """For (g, n, d) points, the centres and the matrices with which y = matrix (x - centre) fills [-1, 1]^d.

    A box may be turned to the points' principal axes, the shortest first, so that a slanted sliver fills it too.
    """
    low, high = points.min(axis=1), points.max(axis=1)
    middle, half = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
    local = (points - middle[:, None]) / half[:, None]
    shares = weights / weights.sum(axis=1, keepdims=True)
    offsets = local - shares[:, None] @ local
    axes = np.linalg.eigh((offsets * shares[..., None]).swapaxes(1, 2) @ offsets)[1]
    if not always_turned:
        is_tighter = np.ptp(local @ axes, axis=1).prod(axis=1) < TIGHTER * 2 ** points.shape[2]
        axes[~is_tighter] = np.eye(points.shape[2])
    turned = local @ axes
    low, high = turned.min(axis=1), turned.max(axis=1)
    centres = middle + half * (axes @ (low + high)[..., None] / 2)[..., 0]
    reach = np.maximum((high - low) / 2, np.finfo(float).eps)
    return centres, axes.swapaxes(1, 2) / reach[..., None] / half[:, None]


def by_degree(series: Array, degree: int, dim: int) -> list[Array]:
    """Return the mean squares of the three highest degrees of orthonormal series, the highest last."""
    ends = [size_of(degree - less, dim) for less in (3, 2, 1, 0)]
    return [(series[..., low:high] ** 2).sum(axis=-1) for low, high in itertools.pairwise(ends)]


def tails(series: Array, degree: int, dim: int, next_share: float) -> Array:
    """The mean square of the highest degree of orthonormal series, which may be small by chance.

    So it takes what the two degrees below lead one to expect, up to a share of the next one's coefficients.
    """
    lowest, below, top = by_degree(series, degree, dim)
    return top + below * np.fmin(next_share**2, below / np.where(lowest > 0, lowest, np.nan))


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
