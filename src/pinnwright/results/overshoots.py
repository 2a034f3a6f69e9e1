"""The extreme of a value over a span with a sudden moment, after which the first steps overshoot.

A polynomial in time cannot follow a jump in held values, and overshoots it by a tenth however short the step is
(Gibbs's phenomenon). But the layer that a jump starts is self-similar, so it takes the same values a few steps later,
where they are resolved. The search then leaves those first steps out, and the extreme's drift counts as error.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.language.nodes import Node, order_of
from pinnwright.results.extrema import extreme
from pinnwright.results.variants import Variants

RESTART = 0.25  # of the step before: a shorter one may follow a sudden moment
FIRST_STEPS = 5  # that overshoot. Each is about twice as long as the last, and has a tenth of its error
LATER_STEPS = 2  # over which the drift is measured, which reach about four times as far from the moment
DRIFT_SAFETY = 2.0  # Like the root of the time, an extreme drifts as much before those steps as during them.
# Times its bar: an overshoot is no higher, and its bar is at least so many times a resolved one.
UNRESOLVED = 3.0
MOST_MOMENTS = 4  # that are left out, each at the cost of another search


def extreme_past_overshoots(
    expression: Node, sign: float, fixed: dict[int, float], variants: Variants
) -> tuple[Array, float, Array]:
    """Return what `extreme` does, but with no top that is only an overshoot."""
    field, axis = variants.layout, variants.setting.dim - 1
    found = extreme(expression, sign, fixed, variants)
    if not isinstance(field, Slabs) or axis in fixed or order_of([expression]):
        return found

    def at(time: float) -> tuple[float, float]:
        peaks, error, _ = extreme(expression, sign, fixed | {axis: time}, variants)
        return sign * peaks[0], error + variants.bar(peaks)

    skipped, drift = list[tuple[float, float]](), 0.0
    while steps := _first_steps(field, variants.setting.frame.to_unit(found[2])[-1]):
        (start, end, later), (peaks, error, place) = steps, found
        if (start, end) in skipped:  # The top is at their end, but for rounding.
            break
        height, bar, (settled, own_bar) = sign * peaks[0], error + variants.bar(peaks), at(end)
        if not 0 < height - settled < UNRESOLVED * bar < np.inf:
            break
        change = DRIFT_SAFETY * abs(at(later)[0] - settled)
        # A thin layer in the state before may have faded by then.
        is_similar = UNRESOLVED * (own_bar + change) < bar and at(start)[0] <= settled + own_bar + change
        if not is_similar or len(skipped) == MOST_MOMENTS:
            return peaks, error + height - settled + drift, place
        skipped, drift = [*skipped, (start, end)], max(drift, own_bar + change)
        found = extreme(expression, sign, fixed, variants, skipped)
    return found[0], found[1] + drift, found[2]


def _first_steps(field: Slabs, time: float) -> tuple[float, float, float] | None:
    """Return the start and the end of the first steps that hold a time, and a later time; or None if none do."""
    starts = np.array([slab.start for slab in field.slabs])
    lengths = field.ends - starts
    for first in np.flatnonzero(lengths < RESTART * np.append(np.inf, lengths[:-1]))[::-1].tolist():
        last = first + FIRST_STEPS - 1
        if last + LATER_STEPS < len(starts) and starts[first] <= time < field.ends[last]:
            return starts[first], field.ends[last], field.ends[last + LATER_STEPS]
    return None
