"""Round edges, where a bore or a rod along an axis meets a plane across it, and their singular functions.

They are those of a straight edge, of coordinates that are bent so that the rim becomes that edge.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.files.released.legendre import Terms
from pinnwright.files.released.singular import ComplexSeries


def _radius_for(metric: Array, along: Array) -> Array:
    """From the centre to the place on the rim whose tangent goes with `along`. Zero for a metric of zeros."""
    xp = namespace(metric, along)
    direction = xp.cross(along, 1.0 * (metric == 0)) * (metric > 0)
    return direction / xp.sqrt((metric * direction**2).sum(axis=-1, keepdims=True) + 1e-300)


def unbent(offsets: Array, metric: Array, along: Array) -> Array:
    """Offsets from a rim's centre, as offsets from a straight edge. A metric of zeros leaves them as they are."""
    radius = _radius_for(metric, along)
    distance = namespace(offsets).sqrt((metric * offsets**2).sum(axis=-1) + (metric == 0).all(axis=-1))
    return offsets + radius * (distance - 1 - (metric * radius * offsets).sum(axis=-1))[..., None]


@dataclass(frozen=True, eq=False)
class Bent(ComplexSeries):
    """Functions that are bent about the rim on which metric · offsets² is 1."""

    metric: Array  # (3,): zero along the axis

    def apply(self, offsets: Array, turn: Array, along: Array, each: Sequence[Terms]) -> list[Array]:
        radius = np.broadcast_to(_radius_for(self.metric, along), offsets.shape)
        distance = np.sqrt(offsets**2 @ self.metric)[:, None]
        slope = self.metric * offsets / distance
        jacobian = np.eye(3) + radius[:, :, None] * (slope - self.metric * radius)[:, None]

        def chained(terms: Terms) -> Terms:
            found: dict[tuple[int, ...], Array] = {}
            for axes, c in terms.items():
                for new in itertools.product(range(3), repeat=len(axes)):
                    key = tuple(sorted(new))
                    found[key] = found.get(key, 0) + c * jacobian[:, list(new), list(axes)].prod(axis=1)
                if len(axes) == 2:
                    i, j = axes
                    bend = (self.metric[i] * (i == j) - slope[:, i] * slope[:, j]) / distance[:, 0]
                    found |= {(k,): found.get((k,), 0) + c * bend * radius[:, k] for k in range(3)}
            return found

        return super().apply(unbent(offsets, self.metric, along), turn, along, list(map(chained, each)))
