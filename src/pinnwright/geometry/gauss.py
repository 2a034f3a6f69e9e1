"""Gauss's rules on the unit interval and the unit cube."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array

CROWDED_SURPLUS = 1.5  # a crowded rule is this much longer, since it is thinner in the middle


class Rule(NamedTuple):
    points: Array
    weights: Array


@functools.cache
def interval_rule(count: int, crowded: bool) -> Rule:
    """Return a Gauss rule on [0, 1]. Crowding by x = sin²(θ) makes a square root at either end smooth."""
    if not crowded:
        nodes, weights = np.polynomial.legendre.leggauss(count)
        return Rule((nodes + 1) / 2, weights / 2)
    nodes, weights = np.polynomial.legendre.leggauss(math.ceil(count * CROWDED_SURPLUS))
    angle = np.pi * (nodes + 1) / 4
    return Rule(np.sin(angle) ** 2, np.pi / 4 * weights * np.sin(2 * angle))


@functools.cache
def cube_rule(has_width: tuple[bool, ...], count: int, crowded: bool = False) -> Rule:
    """The product of those rules, with the one point 0 on each axis that has no width."""
    lines = [interval_rule(count, crowded) if wide else Rule(np.zeros(1), np.ones(1)) for wide in has_width]
    points = np.array(list(itertools.product(*(line.points for line in lines))))
    weights = np.array(list(itertools.product(*(line.weights for line in lines))))
    return Rule(points, weights.prod(axis=1))


def composite_rule(
    edges: Array, shares: Array, least: float, count: int, crowded: bool = False
) -> tuple[Array, Array, Array]:
    """Return a rule on each piece, longer than `least`, between the rising (lines, k) edges of some lines.

    The result is each point's line, its place along that, and its weight times the line's own share.
    """
    (nodes, weights), lengths = interval_rule(count, crowded), np.diff(edges, axis=1)
    line, piece = np.nonzero(lengths > least)
    starts, lengths = edges[line, piece, None], lengths[line, piece, None]
    places, weights = starts + lengths * nodes, shares[line, None] * lengths * weights
    return np.repeat(line, len(nodes)), places.ravel(), weights.ravel()
