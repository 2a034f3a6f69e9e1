"""Small changes of some named numbers and functions, along which a solution is differentiated.

A *perturbation* is a leaf that is added to such a name. It is zero, but it keeps the name's place in every formula.
Derivatives by it are taken with a complex step, f'(x) = Im f(x + ih)/h, which has no cancellation (Squire and Trapp,
Using complex variables to estimate derivatives of real functions).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.nodes import ZERO, Node

STEP = 1e-60  # h. Its square is nothing beside any number that a problem may hold


class Perturbed(NamedTuple):
    """How a name is perturbed."""

    coordinates: tuple[str, ...] = ()
    is_relative: bool = False


def perturbation(name: str, coordinates: Sequence[Node]) -> Node:
    return nodes.make("perturbation", coordinates, (name, ()))


def unperturbed(root: Node) -> Node:
    return nodes.rewritten(root, "perturbation", lambda _: ZERO)


def stepped(root: Node) -> Node:
    """Put a `step` in place of each perturbation. A program is given its value by `Directions.step`."""
    return nodes.rewritten(root, "perturbation", lambda leaf: nodes.make("step", leaf.args, leaf.value))


@dataclass(frozen=True, eq=False)
class Directions:
    """Direction k changes one name by the product of cos(wavenumber × (coordinate - origin)) over its coordinates."""

    names: Array  # (k,)
    wavenumbers: Array  # (k, coordinates), with zeros past a name's own
    origins: Array
    finest: Array  # (d,): the largest wavenumber along each of the problem's axes
    has_bars: bool = False  # whether the derivatives are wanted at the lower degrees too

    @staticmethod
    def of_numbers(names: Sequence[str], dim: int, has_bars: bool = False) -> Directions:
        none = np.zeros((len(names), 0))
        return Directions(np.array(names), none, none, np.zeros(dim), has_bars)

    def __len__(self) -> int:
        return len(self.names)

    def picked(self, which: Array | int) -> Directions:
        """Return some of the directions, along the leading axes that `which` has."""
        return replace(
            self, names=self.names[which], wavenumbers=self.wavenumbers[which], origins=self.origins[which]
        )

    def stacked(self, axes: int) -> Directions:
        """All of them, ahead of so many other axes."""
        return self.picked(np.arange(len(self)).reshape(-1, *[1] * axes))

    def step(self, value: tuple[str, tuple[int, ...]], coordinates: Sequence[Array]) -> Array:
        """ih times the change of a name, or of its derivative by some of its coordinates."""
        name, taken = value
        found = 1j * STEP * (self.names == name)
        for i, own in enumerate(coordinates):
            wavenumbers, order = self.wavenumbers[..., i], taken.count(i)
            phase = wavenumbers * (own - self.origins[..., i]) + order * np.pi / 2
            found = found * wavenumbers**order * np.cos(phase)
        return found
