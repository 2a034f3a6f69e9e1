"""The adjoint operator and its boundary conditions."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Sphere
from pinnwright.language.calculus import derivative
from pinnwright.language.nodes import CHOICES, Node, add, unknown
from pinnwright.networks.bounds.defects import NoBound, Part
from pinnwright.problem.conditions import BARE
from pinnwright.problem.forms import Form, first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.problem.sides import at_time

PARALLEL = 1e-9  # relative: what rounding leaves of the angle between a derivative and the conormal


@dataclass(frozen=True, eq=False)
class Adjoint:
    """L = -div(A grad) + c · grad + q and L* = -div(A grad) - div(c ·) + q, with time as a coordinate."""

    forward: Form
    backward: Form

    @staticmethod
    def of(problem: Problem, weight: Node | float = 1.0) -> Adjoint:
        """Return the adjoint of the problem's operator times `weight`."""
        equation = problem.equation
        if isinstance(problem.setting.domain, Sphere):
            raise NoBound("the adjoint here is that of flat space, not of a sphere")
        if problem.periodic_axes:
            raise NoBound("the adjoint here has no periodic sides")
        terms = {axes: c * weight * equation.sign for axes, c in equation.form.coefficients.items()}
        if any(axes and not c.ops.isdisjoint({"call", "floor", *CHOICES}) for axes, c in terms.items()):
            raise NoBound("the adjoint needs coefficients that are smooth formulas")
        for side in problem.sides:
            points, _, normals = side.survey
            if (side.conditions(at_time(points, problem.setting), normals) == BARE).any():
                raise NoBound("the adjoint has no known condition on a bare side")
        forward = add(c * unknown(axes) for axes, c in terms.items())
        backward = add(
            functools.reduce(derivative, axes, c * unknown()) * (-1) ** len(axes) for axes, c in terms.items()
        )
        return Adjoint(*(Form(node, equation.text, problem.frame) for node in (forward, backward)))

    def operator(self, points: Array) -> Rows:
        return _finite(self.forward.rows(points)[0])

    def rows(self, points: Array) -> Rows:
        return _finite(self.backward.rows(points)[0])

    def drift(self, points: Array) -> Array:
        """c, as (n, d)."""
        return (first_order(self.operator(points)) - first_order(self.rows(points))) / 2

    def conormal(self, part: Part) -> Array:
        """A n on a part of the boundary, as (n, d)."""
        return -self.operator(part.points).conormal(part.normals)

    def on_flux_sides(self, flux: Part) -> tuple[Rows, Array]:
        """Where B = β (A n · grad + α): the rows of B* = A n · grad + α + c · n, and β."""
        if not len(flux):
            return flux.rows, np.ones(0)
        conormal, first = self.conormal(flux), first_order(flux.rows)
        across = (conormal * flux.normals).sum(axis=1)
        if not (across > 0).all():
            raise NoBound("the diffusion vanishes on a side with a flux condition")
        beta = (first * flux.normals).sum(axis=1) / across
        if (
            np.abs(first - beta[:, None] * conormal).max(axis=1) > PARALLEL * np.abs(first).max(axis=1)
        ).any():
            raise NoBound("a condition's derivative is not along the conormal")
        zeroth = zeroth_order(flux.rows) / beta + (self.drift(flux.points) * flux.normals).sum(axis=1)
        return Rows(flux.points, zeroth, conormal), beta


def _finite(rows: Rows) -> Rows:
    parts = (rows.zeroth, rows.first, rows.diagonal, rows.mixed)
    if not all(np.isfinite(part).all() for part in parts if part is not None):
        raise NoBound("a coefficient or its derivative is not finite")
    return rows
