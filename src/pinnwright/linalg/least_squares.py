"""Linear least squares by QR, and the selection of the columns that earn a place in it.

The factor takes one block of rows at a time, so memory does not grow with their number.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.linalg.team import now

RIDGE = 2e-15  # relative to each column's norm: just above the rounding of the units' values
# Work that is done without a look at the clock, and its time on a slow core.
STEP_FLOPS, STEP_SECONDS = 1e10, 0.5
BLOCK_BYTES = 120e6

PRICE = 7.0  # a column must remove this many rows' worth of the squared residual; chance removes one
RENT = 3.0  # and this many to stay, which is less so that none goes out and comes back in turn
DEPENDENT = 1e-11  # a column with less than this share of its norm outside the span adds only rounding
RESOLVED = 1e-12  # the share of a squared norm below which a Gram matrix has no digits left


def keep_to(deadline: float) -> None:
    clock.check()
    if now() > deadline:
        raise clock.OutOfTime


def block_rows(columns: int) -> int:
    return max(columns, int(BLOCK_BYTES / 8 / columns))


def _panel(columns: int) -> int:
    """The panel width of `dgeqrt`, as measured fastest."""
    return min(columns, 32 if columns < 700 else 64)


def stacked(upper: Array, below: Array, triangular: int = 0) -> Array:
    """R of a square upper triangle on top of more rows, the last `triangular` of which are a triangle too.

    Either array is overwritten if it is in Fortran's order.
    """
    if not below.size:
        return upper
    columns = below.shape[1]
    panel = min(columns, 16 if columns < 350 else 32 if columns < 2000 else 64)  # as measured fastest
    return lapack.dtpqrt(triangular, panel, upper, below, overwrite_a=True, overwrite_b=True)[0]


def triangle(blocks: Iterable[Array], deadline: float = np.inf, upper: Array | None = None) -> Array:
    """R in the QR factorisation of the blocks stacked, under the triangle `upper` if there is one.

    Each block is (rows, columns) and is overwritten.
    """
    for block in blocks:
        keep_to(deadline)
        columns = block.shape[1]
        steps = 2.0 * len(block) * columns**2 / STEP_FLOPS
        left = min(deadline - now(), clock.seconds_to_cutoff()) if steps > 2 else np.inf
        if steps * STEP_SECONDS > left:  # in parts, so that it can be given up
            parts = map(np.asfortranarray, np.array_split(block, int(steps)))
            upper = triangle(
                parts, deadline, np.zeros((columns, columns), order="F") if upper is None else upper
            )
        elif upper is None:
            found = lapack.dgeqrt(min(_panel(columns), len(block)), block, overwrite_a=True)[0]
            upper = np.zeros((columns, columns), order="F")
            upper.T[:, : len(found)] = np.tril(found[:columns].T)
        else:
            upper = stacked(upper, block)
    assert upper is not None
    return upper


@dataclass(frozen=True, eq=False)
class QRFactor:
    """The factorised problem min |A x - B| for k right-hand sides, with a small ridge."""

    upper: Array  # (m, m): R
    projected: Array  # (m, k): QᵀB
    leftover: Array  # (k,): the norm of each residual

    @staticmethod
    def of(upper: Array, unknowns: int, ridge: float = RIDGE) -> QRFactor:
        """Build the factor from the triangle of [A B]. The ridge goes in last, when the columns' norms are known."""
        norms = np.sqrt(np.einsum("ij,ij->j", upper, upper))
        damping = np.zeros_like(upper, order="F")
        damping[range(unknowns), range(unknowns)] = np.where(norms > 1e-120, ridge * norms, 1)[:unknowns]
        upper = stacked(upper, damping, triangular=len(upper))
        del damping
        leftover = np.linalg.norm(upper[unknowns:, unknowns:], axis=0)
        return QRFactor(
            np.asfortranarray(upper[:unknowns, :unknowns]), upper[:unknowns, unknowns:].copy(), leftover
        )

    def solve(self, right: Array, transposed: bool = False) -> Array:
        """R⁻¹ or R⁻ᵀ times an (m, k) array."""
        return lapack.dtrtrs(self.upper, right, trans=int(transposed))[0]

    def lost_without(self, columns: Array) -> Array:
        """(m, k): the directions of `projected` that the other columns cannot match."""
        picks = np.zeros((len(self.upper), len(columns)), order="F")
        picks[columns, np.arange(len(columns))] = 1
        return self.solve(picks, transposed=True)

    def importance(self, groups: Sequence[Array]) -> Array:
        """For each group of columns, the residual that leaving it out would add, in quadrature."""
        ends = np.cumsum([len(group) for group in groups])
        spans = np.split(self.lost_without(np.concatenate(groups)), ends[:-1], axis=1)
        found = np.zeros(len(groups))
        for i, span in enumerate(spans):
            if count := span.shape[1]:
                both = np.asfortranarray(np.column_stack([span, self.projected[:, 0]]))
                found[i] = np.linalg.norm(
                    lapack.dgeqrt(_panel(count), both, overwrite_a=True)[0][:count, count]
                )
        return found


def forward(upper: Array, held: int, rows: int, enough: float = 0.0) -> list[int]:
    """The candidates to add, best first, from the triangle R of [held columns, candidates, target].

    Each step takes the column that lowers the residual most once all the others are refitted. The path
    goes on past useless steps, since some columns help only together, and is cut where it has paid best
    or where the residual is down to `enough`.
    """
    trailing = upper[held:, held:]
    gram = trailing.T @ trailing
    count = len(gram) - 1
    spare, match, left = gram.diagonal()[:count].copy(), gram[:count, count].copy(), gram[count, count]
    floor = np.maximum(RESOLVED * spare, DEPENDENT**2 * (upper[:, held:-1] ** 2).sum(axis=0)) + 1e-300
    least, free = max(enough**2, RESOLVED * left, 1e-300), max(rows - held, count + 1)
    factor, path, scores = np.zeros((count, count + 1)), list[int](), [np.log(max(left, least))]
    while len(path) < count and left > least:
        gains = np.where(spare > floor, match**2 / np.maximum(spare, floor), 0.0)
        best, k = int(gains.argmax()), len(path)
        if not gains[best] > 0:
            break
        factor[k] = (gram[best] - factor[:k, best] @ factor[:k]) / np.sqrt(spare[best])
        spare -= factor[k, :count] ** 2
        match -= factor[k, :count] * factor[k, count]
        spare[best], left = 0.0, left - gains[best]
        path.append(best)
        scores.append(np.log(max(left, least / 2)) + PRICE * len(path) / free)
    return path[: int(np.argmin(scores))]


def backward(upper: Array, columns: Array, optional: Array, rows: int) -> Array:
    """These columns of the triangle of [A, target], less those `optional` ones that others have replaced."""
    factor = QRFactor.of(triangle([np.asfortranarray(upper[:, [*columns, -1]])]), len(columns))
    # Leaving a column out adds the square of the target's part along that column's row of the inverse.
    duals = np.asfortranarray(factor.solve(np.eye(len(columns))[:, optional], transposed=True))
    rent, places = RENT * factor.leftover[0] ** 2 / max(rows - len(columns), 1), np.flatnonzero(optional)
    kept = np.ones(len(columns), bool)
    for _ in places:
        squares = np.einsum("ij,ij->j", duals, duals) + 1e-300
        losses = np.where(kept[places], (factor.projected[:, 0] @ duals) ** 2 / squares, np.inf)
        if not losses[least := int(losses.argmin())] < rent:
            break
        kept[places[least]] = False
        gone = duals[:, least] / np.sqrt(squares[least])
        duals = blas.dger(-1.0, gone, gone @ duals, a=duals, overwrite_a=True)
    return columns[kept]
