"""How long the next slab of time is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.cells.radau import Span

SHORTEST = 1e-12  # of unit time
STRETCH = 1.3  # a slab is this much longer, if that takes it to a moment or to a rung of the ladder
AIM = 0.5  # of its goal in time, for the next slab
MOST_GROWING, MOST_SHRINKING = 8.0, 256.0  # from one try to the next
LEAST_ORDER = 0.7  # after a jump in the data, the error over its goal falls like the power 3/4 of the length
HOLD = 1.5  # times the age at which a length was refused: data that repeat would have it refused each time
MOST_HELD = 30  # slabs
EASY = 1e-4  # an excess that ends such a wait
SUDDEN = 0.02  # of the time between two moments: a shorter first slab shows a sudden start
SUDDEN_GROWING = 3.5  # the second slab over that one, whose end is far smoother than its start
OPENING, GRADED = 0.5, 0.9  # of that time: those shares. A slab takes about half of what it is allowed


class Epoch(NamedTuple):
    """The time between two moments at which the data jump or bend."""

    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def on_ladder(self, length: float) -> float:
        """Its own length over a power of two, so that slabs are often equal and share a factorisation."""
        return max(SHORTEST, self.length * 2 ** np.floor(np.log2(STRETCH * length / self.length)))

    def leniency(self, start: float, end: float, opening: float) -> float:
        """The factor on the error of an early slab, which counts for little in the whole mean square.

        The first slab, of length `opening`, has a fixed share of that. Those that grade away from it split one.
        """
        if start > self.start and opening >= SUDDEN * self.length:
            return 1.0
        gradings = np.log(self.length / opening) / np.log(SUDDEN_GROWING)
        brief = (OPENING if start == self.start else GRADED / gradings) * self.length
        return float(np.sqrt(max(1.0, brief / (end - self.start))))


@dataclass(frozen=True)
class Pace:
    """An excess is how many times too large a slab's error in time was."""

    length: float = 1.0  # to try next
    refused: tuple[float, float] | None = None  # the length and the excess of this slab's last try
    opening: float = 1.0  # the length of the first slab of this epoch
    opened_easily: bool = True  # whether that was its first try
    held_until: float = 0.0  # slabs do not grow before this time

    def shortened(self, epoch: Epoch, span: Span, excess: float, stages: int, shortest: float) -> Pace:
        """After a sudden start the excess falls only slowly with the length, which two tries show."""
        order = float(stages)
        if self.refused is not None:
            seen = np.log(self.refused[1] / excess) / np.log(self.refused[0] / span.length)
            order = np.clip(np.nan_to_num(seen), LEAST_ORDER, stages)
        length = epoch.on_ladder(span.length / np.clip(excess ** (1 / order), 2, MOST_SHRINKING))
        held_until = min(
            epoch.end, epoch.start + HOLD * (span.start - epoch.start), span.start + MOST_HELD * length
        )
        return replace(
            self, length=max(shortest, length), refused=(span.length, excess), held_until=held_until
        )

    def after(self, epoch: Epoch, span: Span, excess: float, stages: int, diffuses: bool) -> Pace:
        """For the slab that follows one that was taken."""
        age, pace = span.start - epoch.start, replace(self, refused=None)
        if not age:
            pace = replace(pace, opening=span.length, opened_easily=self.refused is None)
        if age and span.end == epoch.end:  # the next epoch is taken to open as this one did
            return replace(pace, length=pace.opening * (2 if pace.opened_easily else 1))
        factor = (AIM / (excess + 1e-300)) ** (1 / stages)
        if diffuses and pace.opening < SUDDEN * epoch.length:  # it slows down in step with its age
            factor *= 1 + span.length / age if age else SUDDEN_GROWING
        is_held = span.end < self.held_until and excess > EASY
        return replace(
            pace, length=epoch.on_ladder(span.length * np.clip(factor, 1, 1 if is_held else MOST_GROWING))
        )
