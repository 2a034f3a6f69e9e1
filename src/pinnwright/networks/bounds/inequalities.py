"""Which inequality applies, the bound that it gives, and the words that say what it rests on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.bounds.closed import closed_bound, is_ring_or_sphere
from pinnwright.networks.bounds.comparison import balance, find_comparison, fitted_to_residual
from pinnwright.networks.bounds.defects import Bound, NoBound
from pinnwright.networks.bounds.mean_square import MeanSquare
from pinnwright.networks.bounds.periodic import lifted
from pinnwright.networks.bounds.supersolutions import Comparison
from pinnwright.networks.bounds.waves import wave_bound
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.verification.evidence import Check

# For what lies between the points. A sine sampled three times a period shows at least half its height.
SAFETY = 2.0
ROUNDINGS = 8  # of the field's value and of a point's coordinates, which no residual need show
MINOR = 0.25  # a share this small beside the other is not worth the cost of its integral form
ROUNDING_POINTS = 32  # enough to tell the size of the field

_TOO_MANY = f"in more than {LOW_DIMENSION} dimensions a sampled maximum says little"
_JUMP = (
    "the boundary values jump, and beside a jump a rounding of its position is an error of its full height"
)
_SOURCES = "(max(w/L*z) (∫ z r²/L w + ∮ z s²/B w))^½"
_GIVEN = "(G ∮ P s²)^½, with the like for initial values,"

Outcome = Bound | NoBound


@dataclass(frozen=True)
class Bounds:
    """The bounds on the error in the unknown's units, or None.

    `basis` gives each one's inequality, or the reason for None.
    """

    max_error: float | None
    l2_error: float | None  # on the root mean square
    basis: dict[str, str]


def bounds(problem: Problem, field: Field, checks: Sequence[Check]) -> Bounds:
    """Bounds on the error of any field, given its residuals on each window of time in order."""
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            largest, rms = _inequalities(problem, field, checks)
        if not all(np.isfinite(own.size) for own in (largest, rms) if isinstance(own, Bound)):
            raise NoBound("the residuals are too large to add up")
    except NoBound as reason:
        largest = rms = reason
    except np.linalg.LinAlgError:
        largest = rms = NoBound("the fit of a comparison function broke down")
    count = sum(len(constraint) for check in checks for constraint in check.constraints)
    sampled = f"Its numbers were sampled at {count} points, not proved; the safety factor is {SAFETY:g}."
    rounding = _rounding(problem, field, checks[0]) if isinstance(rms, Bound) else 0.0

    def stated(found: Outcome) -> tuple[float | None, str]:
        if isinstance(found, NoBound):
            return None, f"No bound: {found}."
        return SAFETY * found.size + rounding, f"{found.words} {sampled}"

    (max_error, max_basis), (l2_error, l2_basis) = stated(largest), stated(rms)
    return Bounds(max_error, l2_error, {"max_error_bound": max_basis, "l2_error_bound": l2_basis})


def _inequalities(problem: Problem, field: Field, checks: Sequence[Check]) -> tuple[Outcome, Outcome]:
    """Bound the largest error and the root mean square. There is never the first without the second."""
    time, is_high = problem.setting.space_dim, problem.setting.dim > LOW_DIMENSION
    if is_ring_or_sphere(problem):
        rms = closed_bound(problem, field, checks[0])
        return NoBound("a constant is free, so there is no maximum principle"), rms
    if len(problem.regions) > 1:
        raise NoBound("no inequality here covers several materials or parts")
    if problem.constant_is_free:
        raise NoBound("the equation and the boundary leave a constant free, so there is no maximum principle")
    if any(len(set(axes)) == 2 and time in axes for axes in problem.equation.form.coefficients):
        raise NoBound("the equation has a mixed derivative in space and time")
    if problem.equation.type != "hyperbolic":
        if is_high and problem.periodic_axes:
            raise NoBound(f"across periodic sides maxima are needed, and {_TOO_MANY}")
        return _by_comparison(problem, checks)
    if is_high:
        raise NoBound(f"for a wave the boundary residual's maximum is needed, and {_TOO_MANY}")
    return NoBound("a wave equation has no maximum principle"), _attempt(lambda: wave_bound(problem, checks))


def _attempt(inequality: Callable[[], Bound]) -> Outcome:
    try:
        return inequality()
    except NoBound as reason:
        return reason


def _by_comparison(problem: Problem, checks: Sequence[Check]) -> tuple[Outcome, Outcome]:
    defects, lift, lift_rms = lifted(problem, checks)
    inside, flux = defects.inside, defects.flux
    rim, share = defects.value.points, balance(inside, flux)
    w = find_comparison(problem.setting, inside.rows, flux.terms, rim, share, periodic=problem.periodic_axes)
    growth = 1 + w.for_unit_values(inside, flux) * w.top
    integrals = MeanSquare(problem, defects, growth)
    if problem.setting.dim > LOW_DIMENSION:
        return NoBound(_TOO_MANY), _attempt(lambda: _by_integrals(integrals, w))

    given = defects.given
    close = fitted_to_residual(problem, defects, w) if w.height(inside, flux) > growth * given else w
    height = close.height(inside, flux)
    sources, values = (
        Bound(height / close.top * defects.rms(close.values), "K ‖w‖"),
        Bound(growth * given, "G D"),
    )
    sources = _sharpened(
        sources, values, lambda: Bound(min(map(integrals.from_sources, {w, close})), _SOURCES)
    )
    values = _sharpened(values, sources, lambda: Bound(integrals.from_given(), _GIVEN))
    rms = _with_lift(_in_mean_square(sources, values), lift_rms)
    if any(corner.jump for corner in problem.corners):
        return NoBound(_JUMP), rms
    words = (
        f"Maximum principle: |error| ≤ G D + K max w, where D = {given:.3g} is the largest residual in "
        f"given values, G = {growth:.3g}, w is {close.name}, with L w > 0 inside and B w > 0 on flux sides, "
        f"and K max w = {height:.3g} with K = max(|r|/L w, |s|/B w)."
    )
    return _with_lift(Bound(growth * given + height, words), lift), rms


def _by_integrals(integrals: MeanSquare, w: Comparison) -> Bound:
    sources = min(Bound(integrals.from_sources(w), _SOURCES), Bound(integrals.by_coercivity(), "‖r‖/λ"))
    return _in_mean_square(sources, Bound(integrals.from_given(), _GIVEN))


def _sharpened(plain: Bound, other: Bound, by_integral: Callable[[], Bound]) -> Bound:
    """Return one part of the mean-square bound, by its integral form if that is smaller and the part matters."""
    if plain.size <= MINOR * other.size:
        return plain
    found = _attempt(by_integral)
    return min(plain, found) if isinstance(found, Bound) else plain


def _in_mean_square(sources: Bound, given: Bound) -> Bound:
    words = (
        "Comparison with w, and with z for the adjoint: the residuals inside and in fluxes cause at most "
        f"{sources.words} = {sources.size:.3g}, and those in given values {given.words} = {given.size:.3g}."
    )
    return Bound(sources.size + given.size, words)


def _with_lift(bound: Bound, lift: float) -> Bound:
    words = f"{bound.words} The lift of the jumps in value across periodic sides adds {lift:.3g}."
    return Bound(bound.size + lift, words) if lift else bound


def _rounding(problem: Problem, field: Field, check: Check) -> float:
    points = np.concatenate([c.points for c in check.interior])
    values = field.apply(Rows.derivative(points[:: 1 + len(points) // ROUNDING_POINTS]))
    return ROUNDINGS * float(
        np.finfo(float).eps * np.abs(values).max() + problem.frame.grain * np.ptp(values)
    )
