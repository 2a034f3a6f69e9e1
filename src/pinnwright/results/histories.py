"""Searches through time of an integral, such as the time at which a mean first has some value.

Each sample is a whole integral. So a few are taken in each step, and Brent's methods then close in.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.fields.composite import Windows
from pinnwright.results.crossings import arrival
from pinnwright.results.variants import Variants

IN_STEP, IN_WINDOW = 3, 60  # samples: no step spans a whole swing, but a network's window spans several
HILLS = 3  # the highest, which are climbed
HILL_SAFETY = 10.0  # times the range of three samples: how far a top between them may rise
CLOSE = 1e-9  # of the time between two samples: how far a search goes
# The most from one try to the next, in the search for a time at which the level is clearly passed.
WIDER = 300.0

History = Callable[[float, bool], tuple[float, float]]
"""Gives the value at a unit time, and its bar if that is asked for."""


def _times(variants: Variants) -> Array:
    field, first = variants.layout, variants.setting.first_time
    if isinstance(field, Slabs):
        ends, count = np.array([first, *(slab.end for slab in field.slabs)]), IN_STEP
    else:
        ends, count = np.array([first, *(field.breaks if isinstance(field, Windows) else ()), 1.0]), IN_WINDOW
    return np.unique(np.linspace(ends[:-1], ends[1:], count + 1))


def _top(history: History, sign: float, times: Array, index: int) -> tuple[float, float]:
    """Return the height and the time of the top beside one sample."""
    from scipy.optimize import minimize_scalar  # slow to import, and seldom needed

    low, high = times[max(index - 1, 0)], times[min(index + 1, len(times) - 1)]
    found = minimize_scalar(
        lambda time: -sign * history(time, False)[0],
        bounds=(low, high),
        options={"xatol": CLOSE**0.5 * (high - low)},
    )
    return max((-found.fun, found.x), (sign * history(times[index], False)[0], times[index]))


def highest(history: History, sign: float, variants: Variants) -> tuple[float, float]:
    """Return the maximum (sign 1) or the minimum (-1), and its bar."""
    times = _times(variants)
    heights = np.nan_to_num([sign * history(time, False)[0] for time in times], nan=-np.inf)
    padded = np.pad(heights, 1, constant_values=-np.inf)
    hills = np.flatnonzero((heights >= padded[:-2]) & (heights >= padded[2:]))
    tops = sorted(_top(history, sign, times, i) for i in hills[np.argsort(-heights[hills])][:HILLS])
    height, bars = tops[-1][0], [history(own, True)[1] for _, own in tops]
    return sign * height, float(np.max(np.array(tops)[:, 0] + bars - height))


def first_zero(history: History, variants: Variants, first: float) -> tuple[float, float]:
    """Return the first unit time from `first` on at which a history is zero, and its error; NaN if there is none."""
    from scipy.optimize import brentq

    times, values = _times(variants), list[float]()
    times = times[times >= first]
    for i, time in enumerate(times.tolist()):
        values.append(history(time, False)[0])
        sign, start = -np.sign(values[0]), times[max(i - 1, 0)]
        # It may have touched the level between two samples.
        if i > 1 and sign * values[-3] < sign * values[-2] > sign * values[-1]:
            rise = HILL_SAFETY * np.ptp(values[-3:])
            if sign * values[-2] + rise + history(times[i - 1], True)[1] < 0:
                continue
            height, top = _top(history, sign, times, i - 1)
            if height >= 0:
                start, time, values[-1] = times[i - 2], top, sign * height
            elif height + history(top, True)[1] + rise * CLOSE**0.5 >= 0:  # A kink's top is known no better.
                return top, np.inf
        if sign * values[-1] >= 0:
            step = CLOSE * (time - start)
            zero = brentq(lambda at: history(at, False)[0], start, time, xtol=step) if i else time
            before, after = (_unclear(history, zero, end, step) for end in times[[0, -1]])
            if i and after == times[-1] - zero:
                places, gaps = np.append(times[:i], zero), np.abs([*values[:i], 0.0])
                return arrival(lambda at: abs(history(at, False)[0]), places, gaps, history(zero, True)[1])
            return zero, max(before, after)
    return np.nan, np.nan


def _unclear(history: History, zero: float, end: float, least: float) -> float:
    """Return how far from its zero, toward an end of the span, a history stays within its bar."""
    bar, whole = history(zero, True)[1], abs(end - zero)
    distance = max(least, CLOSE * whole)
    while distance < whole and abs(value := history(zero + np.sign(end - zero) * distance, False)[0]) <= bar:
        distance *= np.clip(1.1 * bar / (abs(value) or bar), 1.1, WIDER)
    return float(min(distance, whole)) if np.isfinite(bar) else np.inf
