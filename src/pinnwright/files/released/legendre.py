"""Products of Legendre polynomials up to a total degree: the smooth functions of a cell."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array, namespace
from pinnwright.cells.basis import exponents

Terms = Mapping[tuple[int, ...], Array]  # the coefficient of the derivative along each tuple of axes


@functools.cache
def _differentiation(degree: int) -> Array:
    """P_n' is the sum of (2k + 1) P_k over k = n - 1, n - 3, ..."""
    n, k = np.indices((degree + 1, degree + 1))
    return np.where((k < n) & ((n - k) % 2 == 1), 2.0 * k + 1, 0)


def legendre_rows(
    points: Array, centre: Array, half: Array, degree: int, each: Sequence[Terms]
) -> list[Array]:
    """(m, n) for each set of terms, on the box with this centre and these half-widths, one or one a point."""
    clock.check()
    xp, x = namespace(points), ((points - centre) / half).T.copy()
    table = [xp.ones_like(x), x]
    for n in range(1, degree):
        table.append((2 * n + 1) / (n + 1) * x * table[n] - n / (n + 1) * table[n - 1])
    orders, index = [xp.stack(table, axis=1)], exponents(degree, len(x))
    rates = xp.atleast_2d(1 / half).T[:, None]
    for _ in range(max((len(axes) for terms in each for axes in terms), default=0)):
        orders.append(_differentiation(degree) @ orders[-1] * rates)

    def applied(axes: tuple[int, ...], coefficient: Array) -> Array:
        found = (orders[axes.count(0)][0] * coefficient).take(index[:, 0], axis=0)
        for axis in range(1, len(x)):
            found *= orders[axes.count(axis)][axis].take(index[:, axis], axis=0)
        return found

    return [functools.reduce(operator.iadd, itertools.starmap(applied, terms.items())) for terms in each]
