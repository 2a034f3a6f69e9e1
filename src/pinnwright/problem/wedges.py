"""The powers r^λ of a system or a plate at a corner of the plane, where its highest terms are isotropic.

Each unknown of such a solution is a sum of ζ^λ, ζ^(λ-1) conj(ζ) and their mirror images (Williams, "Stress
singularities resulting from various boundary conditions in angular corners of plates in extension"). So λ is
where some such sum meets the highest terms of the equations, and of the conditions on both sides.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import Node
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.forms import Form
from pinnwright.problem.sectors import STEP

SPAN, SPACING = 3.1, 0.04  # of the real parts that are tried, above the least with finite energy
IMAGINARY_PARTS = 0.2 * np.arange(9)
HALVINGS = 34  # of the spacing, round each least miss
STEEPEST = 2.0  # beside a root the miss is less than this, halved as often as the spacing was
ROOT = 1e-7  # a smaller imaginary part is none
WHOLE = 0.03  # an exponent this near a whole number adds next to nothing to the polynomials
INSIDE = (np.arange(6) + 0.5) / 6  # shares of the angle, at which the equations are taken
TURN = np.array([1, 1j])

# An angle, and for each term its unknown, axes and coefficient.
Row = tuple[float, tuple[tuple[int, tuple[int, ...], float], ...]]


def mixed_powers(a: Array, b: Array, log: Array, turn: Array, axes: tuple[int, ...]) -> Array:
    """A derivative of ζ^a conj(ζ)^b, where ζ = turn·x has the logarithm `log`."""
    weights: list[Array] = [1.0]  # by how many times ζ is differentiated, and not its conjugate
    for axis in axes:
        step = turn[..., axis]
        weights = [
            one * step + other * step.conj() for one, other in zip([0, *weights], [*weights, 0], strict=True)
        ]

    def falling(power: Array, count: int) -> Array:
        return functools.reduce(np.multiply, (power - i for i in range(count)), 1.0)

    rates = (
        weight * falling(a, m) * falling(b, len(axes) - m) * np.exp(-m * log - (len(axes) - m) * log.conj())
        for m, weight in enumerate(weights)
    )
    return np.exp(a * log + b * log.conj()) * sum(rates)


def wedge_exponents(problem: Coupled, state: Sequence[Node], point: Array, sides: Array) -> Array:
    """Complex, one of each conjugate pair. The material lies anticlockwise from the first of the unit `sides`."""
    orders, frame = problem.structure.space_orders, problem.frame
    if problem.time is not None or orders.min() != orders.max() or orders[0] % 2:
        return np.zeros(0)
    radial = problem.setting.axis_of_revolution
    if radial is not None and abs(frame.to_user(point)[radial]) < STEP * frame.scale[radial]:
        return np.zeros(0)  # on the axis it is a cone, and its terms in 1/r are as high as any
    first, last = np.angle(sides * frame.scale @ TURN)
    last = first + ((last - first) % (2 * np.pi) or 2 * np.pi)

    def row(form: Form, angle: float, normal: Array = None) -> Row:
        heading = np.array([np.cos(angle), np.sin(angle)])
        place = point[None] + STEP * heading * frame.scale.min() / frame.scale
        terms = form.linearised(place, normal, None, form.state_of(state, place))[0]
        values = [(j, axes, float(np.ravel(c)[0])) for j, axes, c in terms if np.any(c)]
        order = max((len(axes) for _, axes, _ in values), default=0)
        return float(angle), tuple(term for term in values if len(term[1]) == order)

    rows = [row(form, first + share * (last - first)) for form in problem.equations for share in INSIDE]
    for side, angle, way in zip(sides, (first, last), (1, -1), strict=True):
        normal = way * side[None, ::-1] * [1, -1]
        holds = problem.boundary.cover(point[None] + STEP * side, normal)[:, 0]
        if not holds.any():  # nothing would then single out an exponent
            return np.zeros(0)
        for condition in itertools.compress(problem.boundary.conditions, holds):
            if condition.place == "periodic":
                return np.zeros(0)
            rows.append(row(condition.form, angle, frame.user_normals(normal)[0]))
    if not np.isfinite([c for _, terms in rows for _, _, c in terms]).all():
        return np.zeros(0)
    misses = functools.partial(_misses, rows, len(orders), first + INSIDE * (last - first))
    return _roots(misses, orders[0] // 2 - 1)


def _misses(rows: Sequence[Row], count: int, angles: Array, exponents: Array) -> Array:
    """For each exponent, the least that the rows can be for a function of size 1."""
    lam, zero = exponents[:, None], 0 * exponents[:, None]
    a, b = np.hstack([lam, lam - 1, zero, zero + 1]), np.hstack([zero, zero + 1, lam, lam - 1])
    matrix, sizes = np.zeros((len(lam), len(rows), count, 4), complex), np.zeros((len(rows), count))
    for i, (angle, terms) in enumerate(rows):
        for j, axes, coefficient in terms:
            matrix[:, i, j] += coefficient * mixed_powers(a, b, np.array(1j * angle), TURN, axes)
            sizes[i, j] += abs(coefficient)
    matrix /= sizes.sum(axis=1)[:, None, None] + 1e-300
    values = mixed_powers(a[:, None], b[:, None], 1j * angles[:, None], TURN, ())
    norms = np.einsum("eak,ij->eaijk", values, np.eye(count)).reshape(len(lam), -1, 4 * count)
    basis = np.linalg.qr(np.concatenate([matrix.reshape(len(lam), len(rows), -1), norms], axis=1))[0]
    return np.linalg.svd(basis[:, : len(rows)], compute_uv=False)[:, -1]


def _roots(misses: Callable[[Array], Array], least: float) -> Array:
    grid = least + np.arange(0.7 * SPACING, SPAN, SPACING)[:, None] + 1j * IMAGINARY_PARTS
    table = np.pad(misses(grid.ravel()).reshape(grid.shape), 1, constant_values=np.inf)
    least_around = np.lib.stride_tricks.sliding_window_view(table, (3, 3)).min(axis=(2, 3))
    found = grid[least_around == table[1:-1, 1:-1]]
    # Two real roots may hide behind one least miss off the axis.
    line = table[:, 1]
    found = np.union1d(found, grid[(line[1:-1] <= line[:-2]) & (line[1:-1] <= line[2:]), 0])
    moves = np.add.outer(SPACING * np.array([0, -1, 1]), IMAGINARY_PARTS[1] * np.array([0, -1j, 1j])).ravel()
    for halving in range(1, HALVINGS):
        tried = found[:, None] + moves / 2**halving
        each = misses(tried.ravel()).reshape(tried.shape)
        found, left = tried[np.arange(len(found)), each.argmin(axis=1)], each.min(axis=1)
        is_open = (left < STEEPEST / 2**halving) & (np.abs(found - found.real.round()) > WHOLE)
        found = found[is_open]
        if not len(found):
            return found
    found = found.real + 1j * np.where(np.abs(found.imag) > ROOT, np.abs(found.imag), 0)
    found = found[found.real > least]
    return found[np.unique(found.round(5), return_index=True)[1]]
