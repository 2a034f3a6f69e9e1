"""A quantity that can be evaluated, drawn and exported."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import columns_at, components
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Setting


class Shown(NamedTuple):
    """A named quantity that a picture or a file shows."""

    name: str
    # From n unit points to (n, columns): each component, or its two parts if it is complex.
    at: Callable[[Array], Array]
    shape: tuple[int, ...] = ()
    is_complex: bool = False

    def labels(self, setting: Setting) -> list[str]:
        """Return the labels of its columns. Components are named after the axes if there is one for each."""
        axes = list(setting.names[: setting.space_dim])
        if setting.spec.axisymmetric:
            axes.append("hoop")
        each = [
            axes[:size] if size in (setting.space_dim, len(axes)) else map(str, range(size))
            for size in self.shape
        ]
        parts = [["real", "imag"]] if self.is_complex else []
        return ["_".join([self.name, *suffixes]) for suffixes in itertools.product(*each, *parts)]

    def column(self, index: int, name: str) -> Shown:
        return Shown(name, lambda points: self.at(points)[:, [index]])

    def is_vector(self, setting: Setting) -> bool:
        return self.shape == (setting.space_dim,) and setting.space_dim > 1 and not self.is_complex


def unknowns_of(setting: Setting, field: Field) -> list[Shown]:
    """One for each real unknown."""
    named = zip(setting.component_names, components(field), strict=True)
    return [Shown(name, partial(columns_at, own)) for name, own in named]


def all_columns(shown: Sequence[Shown], points: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.hstack([own.at(points) for own in shown])
