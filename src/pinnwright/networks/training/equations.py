"""Weighted linear equations on a model, whose squared residuals sum to the loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.networks.collocation.tracing import arrays_of
from pinnwright.problem.rows import Field, Rows


class Residuals(Protocol):
    """Residuals that an optimiser can differentiate: of linear equations, or of any form."""

    @property
    def constants(self) -> int: ...

    @property
    def arrays(self) -> Any: ...

    def __len__(self) -> int: ...

    def __getitem__(self, chosen: Array | slice) -> Residuals: ...

    def times(self, factor: Array | float) -> Residuals: ...

    def filled(self, arrays: Any) -> Residuals: ...

    def residual(self, model: Any, constants: Array | None = None) -> Array: ...


@dataclass(frozen=True, eq=False)
class LinearResiduals:
    """n equations Σ terms(model) + features @ constants = target, with their weights multiplied in."""

    terms: tuple[Rows, ...]
    features: Array  # (n, constants)
    target: Array  # (n,)

    @staticmethod
    def mean_square(rows: Rows, target: Array | float, weight: float = 1.0) -> LinearResiduals:
        """Equations that add weight · mean((rows(model) − target)²) to the loss, as in both papers."""
        root = np.sqrt(weight / len(rows))
        return LinearResiduals(
            (rows.times(root),), np.zeros((len(rows), 0)), root * np.full(len(rows), target)
        )

    def __len__(self) -> int:
        return len(self.target)

    @property
    def constants(self) -> int:
        return self.features.shape[1]

    @property
    def arrays(self) -> Any:
        """Each with one entry an equation."""
        return [arrays_of(rows) for rows in self.terms], self.features, self.target

    def filled(self, arrays: Any) -> LinearResiduals:
        terms = tuple(replace(rows, **parts) for rows, parts in zip(self.terms, arrays[0], strict=True))
        return LinearResiduals(terms, arrays[1], arrays[2])

    def __getitem__(self, chosen: Array | slice) -> LinearResiduals:
        terms = tuple(rows[chosen] for rows in self.terms)
        return LinearResiduals(terms, self.features[chosen], self.target[chosen])

    def times(self, factor: Array | float) -> LinearResiduals:
        terms = tuple(rows.times(factor) for rows in self.terms)
        return LinearResiduals(terms, np.reshape(factor, (-1, 1)) * self.features, factor * self.target)

    def residual(self, model: Field, constants: Array | None = None) -> Array:
        known = -self.target if constants is None else self.features @ constants - self.target
        return sum((model.apply(rows) for rows in self.terms), known)


def targets_of(system: Sequence[LinearResiduals]) -> Array:
    return np.concatenate([equations.target for equations in system])


def points_of(system: Sequence[LinearResiduals]) -> Array:
    """Every point at which the system reads the model."""
    return np.concatenate([rows.points for equations in system for rows in equations.terms])


def residuals(system: Sequence[Residuals], model: Any, constants: Array | None = None) -> Array:
    parts = [equations.residual(model, constants) for equations in system]
    return namespace(*parts).concatenate(parts)


def loss(system: Sequence[Residuals], model: Any, constants: Array | None = None) -> float:
    return float((residuals(system, model, constants) ** 2).sum())
