"""The tops of a function that has several hills, as an oscillation has over many periods.

A few climbs from a coarse survey would end on the wrong hills, or step from one to another and never settle.
"""

from __future__ import annotations

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.results.local_search import SAFETY, Height, climb

ON_LINE = (2**8, 2**11, 2**14, 2**17)  # points on a line along an axis, until a mean slope has twice ON_SLOPE
ON_SLOPE = 4  # points from a top to the next valley, which resolve a slope
SHORT = 0.1  # the quantile of the slopes' lengths that counts, since a frequency may change
LEAST_ON_AXIS = 12  # points of the grid, which show one broad hill
MOST_ON_GRID = 200_000  # some thousand periods on a rod
MOST_CLIMBED, CLIMBED_IF_LATE = 300, 20  # hills; so many climbs cost about as much as the largest grid
SAMPLE = 10  # the highest tops, whose range tells how much higher a hill that was left out may be


def other_tops(height: Height, top: Array, noise: float, enough: float) -> tuple[Array, Array, float] | None:
    """The top of each hill that may be the highest, and the doubt in its height, which should be within `enough`.

    Last comes how much higher still a hill may be, if there were too many to climb. It is None if no line
    along an axis through the known `top` meets another hill that is higher than the `noise`.
    """
    slopes = [_slopes_along(height, top, axis, noise) for axis in range(len(top))]
    if not any(map(len, slopes)):
        return None
    counts = _resolving(slopes)
    axes = np.meshgrid(*(np.linspace(0, 1, count) for count in counts), indexing="ij")
    cube = np.column_stack([own.ravel() for own in axes])
    hills = _highest_hills(height(cube).reshape(counts))
    most = CLIMBED_IF_LATE if clock.is_late() else MOST_CLIMBED
    if not len(hills):  # the domain is too thin for the grid
        return None
    tops, doubts = climb(height, cube[hills[:most]], 0.5 / counts, enough, -np.inf)
    if len(hills) <= most:
        return tops, doubts, 0.0
    return tops, doubts, SAFETY * float(np.ptp(np.sort(height(tops))[-SAMPLE:]))


def _slopes_along(height: Height, through: Array, axis: int, noise: float) -> Array:
    """The length of each rise and fall along a line but the first and the last; none if it has one hill."""
    rng = np.random.default_rng(0)
    for count in ON_LINE:
        cube = np.tile(through, (count, 1))
        cube[:, axis] = (np.arange(count) + rng.random(count)) / count  # uneven, so that no period is aliased
        heights = height(cube)
        places, heights = cube[np.isfinite(heights), axis], heights[np.isfinite(heights)]
        if not len(heights):
            return places
        is_rising = np.diff(heights) > 0
        turns = np.array([0, *(1 + np.flatnonzero(is_rising[1:] != is_rising[:-1])), len(heights) - 1])
        is_high = np.abs(np.diff(heights[turns])) > noise
        if 2 * ON_SLOPE * is_high.sum() <= count:
            break
    is_jump = np.diff(turns) == 1
    return np.diff(places[turns])[is_high & ~is_jump][1:-1]


def _resolving(slopes: list[Array]) -> Array:
    """The points along each axis of a grid that resolves slopes of these lengths, as far as it may."""
    shortest = np.array([np.quantile(lengths, SHORT) if len(lengths) else 1.0 for lengths in slopes])
    counts = np.maximum(ON_SLOPE / shortest, LEAST_ON_AXIS)
    while counts.prod() > MOST_ON_GRID:
        counts[counts.argmax()] *= 0.9
    return np.ceil(counts).astype(int)


def _highest_hills(heights: Array) -> Array:
    """The flat indices of a grid's local maxima whose tops may be above all its points, highest first.

    A top is taken to rise above its point by no more than the lowest neighbour lies below.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    is_inside = heights > -np.inf
    lowest = minimum_filter(np.where(is_inside, heights, np.inf), size=3, mode="nearest")
    is_hill = is_inside & (heights == maximum_filter(heights, size=3, mode="nearest"))
    hills = np.flatnonzero(is_hill & (2 * heights - lowest >= heights.max()))
    return hills[np.argsort(-heights.ravel()[hills])]
