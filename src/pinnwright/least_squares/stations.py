"""Sites with their cells' functions at their points, taken together as one long list of points."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.least_squares.carving import Site


class Station(NamedTuple):
    site: Site
    tables: Sequence[Array]  # for each of its cells (points, derivatives, functions)


@dataclass(frozen=True, eq=False)
class Stations:
    stations: Sequence[Station]

    @cached_property
    def counts(self) -> list[int]:
        return [len(site.points) for site, _ in self.stations]

    @cached_property
    def spans(self) -> list[slice]:
        ends = itertools.accumulate(self.counts, initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @cached_property
    def firsts(self) -> Array:
        return np.array([span.start for span in self.spans])

    @cached_property
    def owners(self) -> Array:
        """The number of each point's station."""
        return self.spread(np.arange(len(self.stations)))

    def sums(self, values: Array) -> Array:
        """From (points, ...) to (stations, ...)."""
        return np.add.reduceat(values, self.firsts)

    def spread(self, values: Array) -> Array:
        """From (stations, ...) to (points, ...)."""
        return np.repeat(values, self.counts, axis=0)
