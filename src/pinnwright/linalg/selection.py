"""Which columns earn a place in a least-squares fit."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import QRFactor, triangle

PRICE = 7.0  # a column must remove this many rows' worth of the squared residual; chance removes one
RENT = 3.0  # and this many to stay, which is less so that none goes out and comes back in turn
DEPENDENT = 1e-11  # a column with less than this share of its norm outside the span adds only rounding
RESOLVED = 1e-12  # the share of a squared norm below which a Gram matrix has no digits left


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
