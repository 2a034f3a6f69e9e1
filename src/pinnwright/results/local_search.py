"""Searches for the highest point of a function on a cube.

One climb finds the top of a hill. With many hills, as an oscillation has over many periods, a few climbs from a coarse
survey would end on the wrong ones, or step from one to another and never settle, so a grid resolves them first.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array

POPULATION = 48  # points of one generation, for each dimension
ELITE = 8  # the highest of those, whose steps are mixed to make the next generation's
WIDENING = 1.7  # on the mixed steps, or they would shrink before they reach the top
FEWEST_GENERATIONS, MOST_GENERATIONS = 5, 70
SAFETY = 4.0  # the top may lie above the highest point by so many times the range of the elite
HOPELESS = 30.0  # times its doubt: a climb that is this far below the record is given up
HEIGHT_ROUNDING = 1e-14  # of a height
INWARD = np.geomspace(1e-7, 0.1, 14)  # steps from a face of the cube, at which a higher point is looked for

Height = Callable[[Array], Array]  # on the cube; -inf outside the domain
ON_LINE = (2**8, 2**11, 2**14, 2**17)  # points on a line along an axis, until a mean slope has twice ON_SLOPE
ON_SLOPE = 4  # points from a top to the next valley, which resolve a slope
SHORT = 0.1  # the quantile of the slopes' lengths that counts, since a frequency may change
LEAST_ON_AXIS = 12  # points of the grid, which show one broad hill
MOST_ON_GRID = 200_000  # some thousand periods on a rod
MOST_CLIMBED, CLIMBED_IF_LATE = 300, 20  # hills; so many climbs cost about as much as the largest grid
SAMPLE = 10  # the highest tops, whose range tells how much higher a hill that was left out may be


def climb(height: Height, starts: Array, spacing: Array, enough: float, record: float) -> tuple[Array, Array]:
    """From each of (n, d) starts, a top and the doubt in its height. The first steps are about `spacing` long.

    It is an evolution strategy, which unlike a gradient follows kinks and the edges of a masked patch.
    A climb stops when its top is known to within `enough`, or is clearly below another hill's `record`.
    """
    (count, dim), rng = starts.shape, np.random.default_rng(0)
    tops, doubts = starts.copy(), np.zeros(count)
    if not dim:
        return tops, doubts
    climbing, steps = np.arange(count), np.tile(np.sqrt(dim) * np.diag(spacing), (count, 1, 1))
    for generation in range(1, MOST_GENERATIONS + 1):
        mixtures = rng.normal(size=(POPULATION * dim, steps.shape[1])) / np.sqrt(steps.shape[1])
        best = tops[climbing, None]
        cube = np.concatenate([best, best + WIDENING * mixtures @ steps], axis=1).clip(0, 1)
        heights = height(cube.reshape(-1, dim)).reshape(len(climbing), -1)
        elite = np.arange(len(climbing))[:, None], np.argsort(-heights, kind="stable")[:, : ELITE * dim]
        cube, heights = cube[elite], heights[elite]
        highest, lowest = heights[:, 0], np.where(heights > -np.inf, heights, np.inf).min(axis=1)
        doubt = SAFETY * (highest - lowest)
        tops[climbing], doubts[climbing], steps = cube[:, 0], doubt, cube - best
        record = max(record, highest.max())
        if generation >= FEWEST_GENERATIONS:
            is_unsure = doubt > np.maximum(enough, HEIGHT_ROUNDING * np.abs(highest))
            goes_on = is_unsure & (highest + HOPELESS * doubt >= record)
            climbing, steps = climbing[goes_on], steps[goes_on]
        if not len(climbing):
            break
    return tops, doubts


def summit(height: Height, start: Array, spacing: Array, enough: float, record: float) -> tuple[Array, float]:
    """One climb. It may end on a face of its cube, where many of its steps land, though the top is just inside."""
    (top,), (doubt,) = climb(height, start[None], spacing, enough, record)
    inward = np.select([top == 0, top == 1], [1.0, -1.0])
    if not inward.any():
        return top, doubt
    steps = np.multiply.outer(INWARD, np.vstack([inward, np.diag(inward)])).reshape(-1, len(top))
    heights = height(np.vstack([top, top + steps]))
    if not heights.max() > heights[0] + enough:
        return top, doubt
    step = steps[heights.argmax() - 1]
    spacing = np.full(len(top), np.abs(step).max() / 2)
    (top,), (doubt,) = climb(height, (top + step)[None], spacing, enough, record)
    return top, doubt


def ascend(height: Height, start: Array) -> tuple[Array, float]:
    """L-BFGS-B on finite differences, for high dimension. A second run tells how far the first fell short."""
    from scipy.optimize import minimize

    dim, size = len(start), abs(height(start[None])[0]) or 1.0
    stencil = 1e-6 * np.vstack([np.zeros(dim), np.eye(dim), -np.eye(dim)])

    def depth(point: Array) -> tuple[float, Array]:
        cube = (point + stencil).clip(0, 1)
        depths = np.minimum(-height(cube) / size, 1e6)
        widths = np.diagonal(cube[1 : dim + 1] - cube[dim + 1 :])
        return depths[0], (depths[1 : dim + 1] - depths[dim + 1 :]) / widths

    options = {"maxfun": 150, "ftol": 1e-15, "gtol": 1e-9}
    first = minimize(depth, start, jac=True, bounds=[(0, 1)] * dim, options=options)
    second = minimize(depth, first.x, jac=True, bounds=[(0, 1)] * dim, options=options)
    return second.x, size * (10 * abs(first.fun - second.fun) + 1e-10)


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
