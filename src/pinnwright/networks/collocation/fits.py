"""What one least-squares fit leaves behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Collocation, Density
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field, Rows


class Constant:
    def apply(self, rows: Rows) -> Array:
        return np.zeros(len(rows)) + (0.0 if rows.zeroth is None else rows.zeroth)


class Coarser(NamedTuple):
    """Another fit to the same problem, as a witness of what a residual causes."""

    training: float
    gain: float  # its largest
    distance: float  # in root mean square


@dataclass(frozen=True, eq=False)
class NetworkFit:
    """Each of the `nulls`, v, adds an unknown α to the equation, Lu + αv = f, and the row <u, v> = 0.

    That problem has one solution, and its α is zero exactly if the data are compatible.
    """

    space: NetworkSpace
    collocation: Collocation
    densities: Sequence[Density]
    constraints: list[Constraint]
    coefficients: Array  # (m,)
    training: float  # the norm of the weighted residual at the fitted points
    gains: Array  # the sizes of functions whose residuals are orthonormal, rising
    unit_errors: Array  # (k, m): the errors that random residuals cause, with a variance of 1 in each row
    inherited: Array  # (k, m): what the errors of the window before have become
    survey: list[Rows]  # values at points spread evenly, scaled so that their norm is a root mean square
    surveyed: Array  # the fit there
    nulls: tuple[Field, ...]  # known solutions of the homogeneous problem
    excess: Array  # their α
    unmatched: float  # the norm of the part of those sources that no function of the space can match
    near_nulls: list[Field]  # further functions of size 1 whose residual here is rounding
    importance: Array  # for each group of columns that was asked about, what leaving it out would cost
    coarser: Coarser | None  # this fit without its newest units, if that was asked for
    description: dict[str, Any]  # for the report
    seconds: float

    @cached_property
    def field(self) -> Field:
        return self.space.field(self.coefficients)

    @property
    def units(self) -> int:
        return self.space.size

    @property
    def problem(self) -> Problem:
        return self.collocation.problem


def null_sources(nulls: Sequence[Field], constraint: Constraint) -> Array:
    """The columns of the unknowns α, as (nulls, n)."""
    if constraint.kind != "interior":
        return np.zeros((len(nulls), len(constraint)))
    return np.reshape([null.apply(constraint.values) for null in nulls], (-1, len(constraint)))
