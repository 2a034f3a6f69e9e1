"""Local searches for the highest point of a function on a cube."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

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
