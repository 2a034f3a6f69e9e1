"""Every root of a function on [0, 1], by scans that evaluate many places at once."""

from collections.abc import Callable

import numpy as np

from pinnwright.arrays import Array

TOUCHING = 1e-10  # distances below this, in a domain of size 2, count as zero
SCAN = np.linspace(0, 1, 65)
SAMPLES_PER_TURN = 8  # with fewer, a scan may be stepping over whole waves
MOST_SAMPLES = 20_000
STRETCH = 1e-4  # A function that only touches zero is well clear of it again after this step.
ROOT_SCANS = 8  # each narrows a bracket 64 times, so these reach rounding
DIP_SCANS = 5  # near its bottom a dip is flat, so half the digits will do


def _scanned(function: Callable[[Array], Array], hints: Array) -> tuple[Array, Array]:
    """Places in [0, 1], enough to show each of the function's turns, and its values there."""
    places = SCAN
    while True:
        s = np.union1d(places, hints)
        s = s[np.diff(s, prepend=-1) > 1e-14]  # two hints that differ by rounding would hide a dip
        values = function(s)
        steps = np.diff(values)
        turns = np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > TOUCHING])))
        if turns * SAMPLES_PER_TURN < len(places) or len(places) > MOST_SAMPLES:
            return s, values
        places = np.linspace(0, 1, 4 * len(places) + 1)


def _dips(values: Array) -> Array:
    """The samples beside which a function may come back to zero, the two ends among them."""
    size = np.abs(values)
    around, signs = np.pad(size, 1, "reflect"), np.pad(np.sign(values), 1, "reflect")
    rise = np.maximum(around[:-2], around[2:]) - size
    bends = np.diff(size, 2)[[0, -1]]
    rise[[0, -1]] = bends  # an end has one neighbour, which may be just as low
    is_lowest = size <= np.minimum(around[:-2], around[2:])
    return np.flatnonzero(is_lowest & (size > TOUCHING) & (size < rise) & (signs[:-2] * signs[2:] > 0))


def _bottom(function: Callable[[Array], Array], sign: float, low: float, high: float) -> float:
    """Where sign × function is least between two places."""
    for _ in range(DIP_SCANS):
        fine = low + (high - low) * SCAN
        best = int(np.argmin(sign * function(fine)).clip(1, len(fine) - 2))
        low, high = fine[best - 1], fine[best + 1]
    return fine[best]


def _crossing(
    function: Callable[[Array], Array], sign: float, low: float, high: float, zero: float = 0.0
) -> float:
    """Where the function loses the sign that it has at `low`. Values up to `zero` have none."""
    for _ in range(ROOT_SCANS):
        fine = low + (high - low) * SCAN
        past = max(1, int(np.argmax(sign * function(fine) <= zero)))
        low, high = fine[past - 1], fine[past]
    return high


def roots(function: Callable[[Array], Array], hints: Array = (), with_stretches: bool = False) -> list[float]:
    """Where in (0, 1) a function changes sign. Pairs of roots between two samples are sought too.

    `with_stretches` adds the ends of each stretch on which it is zero, as where a shape only rests on a curve.
    """
    s, values = _scanned(function, hints)
    around = np.pad(s, 1, "edge")
    bottoms = [_bottom(function, np.sign(values[i]), around[i], around[i + 2]) for i in _dips(values)]
    more = np.append(bottoms, s[np.abs(values) <= TOUCHING]) if with_stretches else bottoms
    if 0 < len(more) < len(s):
        s = np.union1d(s, np.add.outer(more, [-STRETCH, 0, STRETCH] if with_stretches else 0).clip(0, 1))
        values = function(s)
    sign = np.where(np.abs(values) > TOUCHING, np.sign(values), 0)
    found = []
    for first, after in np.flatnonzero(np.diff(sign == 0, prepend=False, append=False)).reshape(-1, 2):
        sizes = np.abs(values[first:after])  # of a run of samples at which it is zero
        if with_stretches and len(sizes) > 1:
            ends = [(first - 1, first)] * bool(first) + [(after, after - 1)] * bool(after < len(s))
            found += [_crossing(function, sign[off], s[off], s[on], sizes.max()) for off, on in ends]
        elif first > 0 and after < len(s) and sign[first - 1] != sign[after]:
            found.append(s[first + sizes.argmin()])
    for i in np.flatnonzero(sign[:-1] * sign[1:] < 0):  # A stretch may lie between the two samples.
        found.append(_crossing(function, sign[i], s[i], s[i + 1]))
        found += [_crossing(function, sign[i + 1], s[i + 1], s[i])] if with_stretches else []
    return found
