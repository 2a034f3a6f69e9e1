"""Nested dissection: the order in which the unknowns on faces are eliminated (George, Nested dissection of a regular
finite element mesh).

Unknowns come in blocks of one size, called slots, each of which lies between two cells.
"""

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array

LEAF_UNKNOWNS = 120  # a front with fewer costs more in Python's overhead than in arithmetic


class Front(NamedTuple):
    """The slots that are eliminated together, and the later ones that they touch."""

    cells: Array  # those that it gathers. With none, it gathers what the two last open fronts leave
    inner: Array
    outer: Array


def dissected(centres: Array, sides: Array, block: int) -> list[Front]:
    """The fronts, each after its two parts. `sides` are the two cells of each slot, which has `block` unknowns."""
    found: list[Front] = []
    ranks, is_upper = np.zeros(len(centres), int), np.zeros(len(centres), bool)

    def cut(cells: Array, within: Array) -> tuple[Array, Array]:
        """The two parts, across an axis, with the fewest slots between them for their sizes."""
        count, best = len(cells), (np.inf, cells, cells)
        sizes = np.arange(1, count)
        for order in np.argsort(centres[cells], axis=0, kind="stable").T:
            ranks[cells[order]] = np.arange(count)
            ends = ranks[sides[within]]
            opened, closed = (
                np.bincount(own, minlength=count) for own in (ends.min(axis=1), ends.max(axis=1))
            )
            costs = np.cumsum(opened - closed)[:-1] / (sizes * (count - sizes))
            if costs.min() < best[0]:
                size = costs.argmin() + 1
                best = costs.min(), cells[order[:size]], cells[order[size:]]
        return best[1:]

    pending: list[Front | tuple[Array, Array, Array]] = [
        (np.arange(len(centres)), np.arange(len(sides)), np.zeros(0, int))
    ]
    while pending:
        if isinstance(task := pending.pop(), Front):
            found.append(task)
            continue
        cells, within, outer = task
        if len(within) * block <= LEAF_UNKNOWNS or len(cells) == 1:
            found.append(Front(cells, within, outer))
            continue
        lower, upper = cut(cells, within)
        is_upper[upper] = True
        uppers, is_outer_above = is_upper[sides[within]].sum(axis=1), is_upper[sides[outer]].any(axis=1)
        is_upper[upper] = False
        between = within[uppers == 1]
        pending += [
            Front(cells[:0], between, outer),
            (upper, within[uppers == 2], np.append(between, outer[is_outer_above])),
            (lower, within[uppers == 0], np.append(between, outer[~is_outer_above])),
        ]
    return found


def costs_of(fronts: list[Front], block: int) -> tuple[float, float]:
    """The floating-point operations of an LU factorisation, and the numbers that it holds at its peak."""
    inner, outer = (block * np.array([len(own[part]) for own in fronts], float) for part in (1, 2))
    flops = 2 / 3 * ((inner + outer) ** 3 - outer**3).sum()
    held = np.cumsum(inner * (inner + 2 * outer))
    return float(flops), float((held + (inner + outer) ** 2 + 2 * outer**2).max())
