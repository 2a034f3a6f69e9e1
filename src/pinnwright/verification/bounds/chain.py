"""The product and chain rules, as changes to rows. For few dimensions."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.forms import dense
from pinnwright.problem.rows import Rows


class Jet(NamedTuple):
    """A function at n points."""

    value: Array  # (n,)
    slope: Array  # (n, d)
    bend: Array  # (n, d, d)

    @staticmethod
    def linear(points: Array, slope: Array, constant: float) -> Jet:
        bend = np.zeros((*points.shape, len(slope)))
        return Jet(points @ slope + constant, np.broadcast_to(slope, points.shape), bend)

    def power(self, exponent: float) -> Jet:
        first, second = exponent * self.value ** (exponent - 1), exponent * (exponent - 1)
        outer = self.slope[:, :, None] * self.slope[:, None]
        bend = (
            first[:, None, None] * self.bend + (second * self.value ** (exponent - 2))[:, None, None] * outer
        )
        return Jet(self.value**exponent, first[:, None] * self.slope, bend)


class Mapped(NamedTuple):
    """A map at n points. The axis after the first is that of the image."""

    points: Array  # (n, d)
    jacobian: Array  # (n, d, d)
    bend: Array | None = None  # (n, d, d, d), or None if the map is affine


def of_product(rows: Rows, g: Jet) -> Rows:
    """Rows that give, applied to f, what these give applied to g f."""
    matrix, first, zeroth = dense(rows)
    return _packed(
        rows,
        g.value[:, None, None] * matrix,
        g.value[:, None] * first + 2 * np.einsum("nij,nj->ni", matrix, g.slope),
        g.value * zeroth + (first * g.slope).sum(axis=1) + (matrix * g.bend).sum(axis=(1, 2)),
    )


def of_composition(rows: Rows, image: Mapped) -> Rows:
    """Rows that give, applied to f, what these give applied to f after the map."""
    matrix, first, zeroth = dense(rows)
    first = np.einsum("nki,ni->nk", image.jacobian, first)
    if image.bend is not None:
        first = first + np.einsum("nkij,nij->nk", image.bend, matrix)
    matrix = image.jacobian @ matrix @ image.jacobian.transpose(0, 2, 1)
    return _packed(replace(rows, points=image.points), matrix, first, zeroth)


def _packed(like: Rows, matrix: Array, first: Array, zeroth: Array) -> Rows:
    """Parts that vanish are left out, so that no field is asked for derivatives that do not count."""
    pairs = tuple(
        (i, j) for i, j in itertools.combinations(range(first.shape[1]), 2) if matrix[:, i, j].any()
    )
    mixed = np.column_stack([2 * matrix[:, i, j] for i, j in pairs]) if pairs else None
    diagonal = np.einsum("nii->ni", matrix).copy() if matrix.any() else None
    slopes = first if first.any() or matrix.any() else None
    return Rows(like.points, zeroth, slopes, diagonal, mixed, pairs, like.region)
