"""The slopes that a wall's conditions make zero, and which its fluxes therefore leave out.

An unknown that is held at a constant has no slope along the wall. So a plane of symmetry that is typed as [u, v_x] = 0
has no shear, and a symmetric matrix. And dn(u) = 0 lets nothing through under a nonlinear flux, which no fixed multiple
of that condition cancels.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.terms import ByPartial, Jets
from pinnwright.language.nodes import ZERO, Node, Partial, occurrences, substitute


@lru_cache
def held_level(condition: Node) -> int | None:
    """Return the unknown that a condition holds at a constant, if there is one."""
    leaves = occurrences("u", [condition])
    if len(leaves) != 1 or condition.degree != 1 or not condition.ops.isdisjoint({"normal", "perturbation"}):
        return None
    j, axes = leaves[0].value
    return None if j < 0 or axes or substitute(condition, {leaves[0]: ZERO}).free else j


@lru_cache
def held_flat(condition: Node) -> int | None:
    """Return the unknown of a condition that is a plain sum of its slopes, if it is one."""
    leaves = occurrences("u", [condition])
    kinds = {(leaf.value.unknown, len(leaf.value.axes)) for leaf in leaves}
    if len(kinds) != 1 or condition.degree != 1:
        return None
    ((j, order),) = kinds
    is_homogeneous = substitute(condition, dict.fromkeys(leaves, ZERO)) is ZERO
    return j if j >= 0 and order == 1 and is_homogeneous else None


class KnownSlopes:
    """The projections of the unknowns' gradients, at the points of some walls, on their parts that may be nonzero."""

    def __init__(self, normals: Array):
        self._normals, self._projections = normals, dict[int, Array]()

    def add(self, j: int, is_level: Array, is_flat: Array) -> None:
        """Say where unknown j has no slope along the wall, and where it has none across it."""
        if is_level.any() or is_flat.any():
            across = self._normals[..., None] * self._normals[:, :, None]
            identity, places = np.eye(across.shape[-1]), [is_level[..., None, None], is_flat[..., None, None]]
            self._projections[j] = np.select(places, [across, identity - across], identity)

    def jets(self, jets: Jets) -> Jets:
        """Return the jets without the slopes that are known to be zero."""

        def projected(partial: Partial) -> Array:
            j, axes = partial
            if len(axes) != 1 or j not in self._projections:
                return jets(partial)
            factors = np.moveaxis(self._projections[j][:, :, axes[0]], 2, 0)
            return sum(own * jets(Partial(j, (axis,))) for axis, own in enumerate(factors))

        return projected

    def chained(self, slopes: ByPartial) -> ByPartial:
        """Return the derivatives of a term by the jets, from those by the projected jets."""
        found = dict(slopes)
        for j, projection in self._projections.items():
            partials = [Partial(j, (axis,)) for axis in range(projection.shape[-1])]
            if given := [own for own in partials if own in slopes]:
                found |= {
                    own: sum(slopes[other] * projection[:, :, other.axes, own.axes] for other in given)
                    for own in partials
                }
        return found
