"""The units of a network in high dimension, listed one by one, since no lattice could hold them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.oblique import Oblique, ObliqueModes
from pinnwright.networks.units.sparse import Modes, Profile, Sparse

Factors = tuple[tuple[int, int], ...]  # (axis, degree) pairs, in order of axis
Term = tuple[int, int, Factors]  # a profile's number, the degree in it, and the factors

NO_PROFILE = -1
OBLIQUE = 100  # in place of a profile's number, and above any: the factors are along the design's directions
CONSTANT: Term = (NO_PROFILE, 0, ())


def with_degree(term: Term, axis: int, degree: int) -> Term:
    """The term with its degree along one axis set; 0 takes that factor away."""
    factors = [pair for pair in term[2] if pair[0] != axis]
    if degree > 0:
        factors.append((axis, degree))
    return term[0], term[1], tuple(sorted(factors))


def with_power(term: Term, profile: int, power: int) -> Term:
    return profile if power else NO_PROFILE, power, term[2]


@dataclass(frozen=True, eq=False)
class Design:
    """The units of a network in high dimension: sparse terms, and any that move."""

    terms: tuple[Term, ...]  # sorted, so that the constant is first
    profiles: tuple[Profile, ...]
    moving: Waves | Separable | None = None
    directions: ObliqueModes | None = None

    def bases(self, modes: Modes, terms: Iterable[Term]) -> tuple[Sparse | Oblique, ...]:
        """One basis for each profile. If the terms are sorted, the units are in their order."""
        groups: dict[int, list[Term]] = {}
        for term in terms:
            groups.setdefault(term[0], []).append(term)
        found: list[Sparse | Oblique] = []
        for profile, own in groups.items():
            slots = max(1, *(len(factors) for _, _, factors in own))
            spare = next((factors[0][0] for _, _, factors in own if factors), 0)
            unused = (spare, 0)  # degree 0, on an axis whose table is needed anyway
            table = np.array([factors + (unused,) * (slots - len(factors)) for _, _, factors in own])
            axes, degrees = table[..., 0], table[..., 1]
            if profile == OBLIQUE and self.directions:
                found.append(Oblique(self.directions, axes, degrees))
            elif profile == NO_PROFILE:
                found.append(Sparse(modes, axes, degrees))
            else:
                powers = np.array([power for _, power, _ in own])
                found.append(Sparse(modes, axes, degrees, self.profiles[profile], powers))
        return tuple(found)
