"""What a fit looks for, as one vector: the constants, and then the coefficients of each unknown function.

A function is its start plus a series of cosines on a box that is larger than the domain, so that the series' zero
slopes lie outside it (Solin and Särkkä, Hilbert space methods for reduced-rank Gaussian process regression). A
positive function is its start times the exponential of that series.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.perturbations import Directions, Perturbed
from pinnwright.problem.problem import Problem

MARGIN = 0.25  # of the domain's extent, on each side
# By the number of a function's coordinates: the least and the most terms. Between these it has one for each reading.
TERMS = {1: (32, 96), 2: (80, 160), 3: (120, 200), 4: (150, 200)}


@dataclass(frozen=True, eq=False)
class CosineSeries:
    """One unknown function. Its first term is constant."""

    name: str
    coordinates: tuple[str, ...]
    start: float
    is_positive: bool
    half_waves: Array  # (terms, coordinates): across the larger box
    origins: Array
    extents: Array

    @staticmethod
    def of(name: str, given: dict[str, Any], problem: Problem) -> CosineSeries:
        scope, dim = problem.setting.scope, len(given["of"])
        low, high = scope.box[:, [scope.axes[own] for own in given["of"]]]
        count = int(np.clip(sum(len(own.values) for own in problem.readings), *TERMS[min(dim, max(TERMS))]))
        lattice = np.array(list(itertools.product(range(int(2 * count ** (1 / dim))), repeat=dim)))
        lowest = lattice[np.argsort((lattice**2).sum(axis=1), kind="stable")[:count]]
        ends = low - MARGIN * (high - low), (1 + 2 * MARGIN) * (high - low)
        return CosineSeries(name, tuple(given["of"]), given["start"], given["positive"], lowest, *ends)

    @property
    def wavenumbers(self) -> Array:
        return np.pi * self.half_waves / self.extents

    def text(self, coefficients: Array) -> str:
        # These terms keep it a function even while it is constant.
        terms = [f"0*{name}" for name in self.coordinates]
        for coefficient, wavenumbers in zip(coefficients.tolist(), self.wavenumbers.tolist(), strict=True):
            each = zip(wavenumbers, self.coordinates, self.origins.tolist(), strict=True)
            factors = (f"*cos({k!r}*({name} - {origin!r}))" for k, name, origin in each if k)
            terms += [repr(coefficient) + "".join(factors)] * bool(coefficient)
        series = " + ".join(terms)
        return f"{self.start!r}*exp({series})" if self.is_positive else f"{self.start!r} + {series}"


class Sought:
    """The unknown constants and functions of a problem, as one vector."""

    def __init__(self, problem: Problem):
        self.problem, self.constants = problem, list(problem.constants)
        tables = {name: own for name, own in problem.stated.find.items() if isinstance(own, dict)}
        self.functions = [CosineSeries.of(name, own, problem) for name, own in tables.items()]
        ends = len(self.constants) + np.cumsum([0, *(len(own.half_waves) for own in self.functions)])
        self.slices = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]  # of each function
        self.starts = np.append(list(problem.constants.values()), np.zeros(ends[-1] - ends[0]))

    def let(self, values: Array) -> dict[str, Any]:
        found: dict[str, Any] = dict(zip(self.constants, values.tolist(), strict=False))
        return found | {
            own.name: own.text(values[some]) for own, some in zip(self.functions, self.slices, strict=True)
        }

    @property
    def perturbed(self) -> dict[str, Perturbed]:
        found = dict.fromkeys(self.constants, Perturbed())
        return found | {own.name: Perturbed(own.coordinates, own.is_positive) for own in self.functions}

    @property
    def directions(self) -> Directions:
        """One for each entry of the vector."""
        setting, names = self.problem.setting, [*self.constants]
        wavenumbers, origins = np.zeros((2, len(self.starts), setting.dim))
        finest = np.zeros(setting.dim)
        for own, some in zip(self.functions, self.slices, strict=True):
            names += [own.name] * len(own.half_waves)
            wavenumbers[some, : len(own.origins)], origins[some, : len(own.origins)] = (
                own.wavenumbers,
                own.origins,
            )
            np.maximum.at(
                finest, [setting.scope.axes[name] for name in own.coordinates], own.wavenumbers.max(axis=0)
            )
        return Directions(np.array(names), wavenumbers, origins, finest)
