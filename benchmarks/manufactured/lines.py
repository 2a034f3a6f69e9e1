"""The truth about a known function along a line: its top, and where it passes a level."""

from collections.abc import Callable

import numpy as np

SAMPLES, CLOSER, ZOOMS = 4001, 33, 10  # each zoom gains a factor 16 or more

Function = Callable[[np.ndarray], np.ndarray]


def top_of(function: Function, low: float, high: float) -> float:
    """The three best samples are each followed up, since two hills may be nearly as high."""
    places = np.linspace(low, high, SAMPLES)
    values, step = function(places), places[1] - places[0]
    padded = np.pad(values, 1, constant_values=-np.inf)
    hills = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    tops = []
    for place in places[hills[np.argsort(-values[hills])[:3]]]:
        for zoom in range(ZOOMS):
            near = (place + step / 16**zoom * np.linspace(-1, 1, CLOSER)).clip(low, high)
            place = near[(heights := function(near)).argmax()]
        tops.append(heights.max())
    return float(max(tops))


def crossings_of(function: Function, level: float, low: float, high: float) -> np.ndarray:
    places = np.linspace(low, high, SAMPLES)
    is_above = function(places) > level
    first = np.flatnonzero(np.diff(is_above))
    before, after = places[first], places[first + 1]
    for _ in range(45 if len(first) else 0):
        middle = (before + after) / 2
        is_same = (function(middle) > level) == is_above[first]
        before, after = np.where(is_same, middle, before), np.where(is_same, after, middle)
    return after
