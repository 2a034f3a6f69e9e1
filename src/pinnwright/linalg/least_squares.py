"""Linear least squares by QR, one block of rows at a time, so memory does not grow with their number."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.linalg.team import now

RIDGE = 2e-15  # relative to each column's norm: just above the rounding of the units' values
# Work that is done without a look at the clock, and its time on a slow core.
STEP_FLOPS, STEP_SECONDS = 1e10, 0.5
BLOCK_BYTES = 120e6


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
