"""Which inequality applies, the bound that it gives, and the words that say what it rests on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.bounds.closed import closed_bound, is_ring_or_sphere
from pinnwright.networks.bounds.comparison import balance, find_comparison, fitted_to_residual
from pinnwright.networks.bounds.defects import NoBound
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


class _Share(NamedTuple):
    """The part of the mean-square bound that one kind of residual causes."""

    size: float
    formula: str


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
        if is_ring_or_sphere(problem):
            return _on_closed(problem, field, checks)
        _require_plain(problem)
        with np.errstate(over="ignore", invalid="ignore"):
            if problem.equation.type == "hyperbolic":
                found = _for_waves(problem, field, checks)
            else:
                found = _by_comparison(problem, field, checks)
        if not all(np.isfinite(size) for size in (found.max_error, found.l2_error) if size is not None):
            raise NoBound("the residuals are too large to add up")
    except (NoBound, np.linalg.LinAlgError) as reason:
        words = _none(
            reason if isinstance(reason, NoBound) else "the fit of a comparison function broke down"
        )
        return _stated(None, words, None, words)
    return found


def _stated(largest: float | None, its_basis: str, rms: float | None, rms_basis: str) -> Bounds:
    return Bounds(largest, rms, {"max_error_bound": its_basis, "l2_error_bound": rms_basis})


def _none(reason: NoBound | str) -> str:
    return f"No bound: {reason}."


def _sampled(what: str, checks: Sequence[Check]) -> str:
    count = sum(len(constraint) for check in checks for constraint in check.constraints)
    return f"{what} were sampled at {count} points, not proved; the safety factor is {SAFETY:g}."


def _lift(size: float) -> str:
    return f"The lift of the jumps in value across periodic sides adds {size:.3g}. " if size else ""


def _require_plain(problem: Problem) -> None:
    time = problem.setting.space_dim
    if len(problem.regions) > 1:
        raise NoBound("no inequality here covers several materials or parts")
    if problem.constant_is_free:
        raise NoBound("the equation and the boundary leave a constant free, so there is no maximum principle")
    if any(len(set(axes)) == 2 and time in axes for axes in problem.equation.form.coefficients):
        raise NoBound("the equation has a mixed derivative in space and time")


def _rounding(problem: Problem, field: Field, check: Check) -> float:
    points = np.concatenate([c.points for c in check.interior])
    values = field.apply(Rows.derivative(points[:: 1 + len(points) // ROUNDING_POINTS]))
    return ROUNDINGS * float(
        np.finfo(float).eps * np.abs(values).max() + problem.frame.grain * np.ptp(values)
    )


def _rounding_where_steep(problem: Problem, field: Field, check: Check) -> float:
    """In time, what rounding a position does where the points crowd most, as they do at a clash in the data."""
    if not problem.setting.timed:
        return 0.0
    points = np.concatenate([c.points[np.argsort(c.measure)[:ROUNDING_POINTS]] for c in check.interior])
    slopes = [field.apply(Rows.derivative(points, (axis,))) for axis in range(problem.setting.space_dim)]
    return problem.frame.grain * float(np.abs(slopes).max())


def _on_closed(problem: Problem, field: Field, checks: Sequence[Check]) -> Bounds:
    size, words = closed_bound(problem, field, checks[0])
    rms = SAFETY * size + _rounding(problem, field, checks[0])
    return _stated(
        None,
        _none("a constant is free, so there is no maximum principle"),
        rms,
        words + _sampled("The residuals", checks),
    )


def _for_waves(problem: Problem, field: Field, checks: Sequence[Check]) -> Bounds:
    no_maximum = _none("a wave equation has no maximum principle")
    if problem.setting.dim > LOW_DIMENSION:
        raise NoBound(f"for a wave the boundary residual's maximum is needed, and {_TOO_MANY}")
    try:
        wave = wave_bound(problem, checks)
    except NoBound as reason:
        return _stated(None, no_maximum, None, _none(reason))
    words = (
        "Energy inequality: ‖e(t)‖ ≤ C (‖jumps in e‖ + the variation of the boundary residual's lift "
        f"+ R (‖jumps in e_t‖ + ∫‖r/m‖ dt)), with C = {np.sqrt(wave.contrast):.3g} and "
        f"R = {wave.reach * abs(problem.frame.scale[-1]):.3g}. "
    )
    sampled = _sampled("The norms, the maxima on the boundary and the coefficients' signs", checks)
    return _stated(
        None, no_maximum, SAFETY * wave.error + _rounding(problem, field, checks[0]), words + sampled
    )


def _by_comparison(problem: Problem, field: Field, checks: Sequence[Check]) -> Bounds:
    if problem.periodic_axes and problem.setting.dim > LOW_DIMENSION:
        raise NoBound(f"across periodic sides maxima are needed, and {_TOO_MANY}")
    defects, lift, lift_rms = lifted(problem, checks)
    inside, flux = defects.inside, defects.flux
    rim, share = defects.value.points, balance(inside, flux)
    w = find_comparison(problem.setting, inside.rows, flux.terms, rim, share, periodic=problem.periodic_axes)
    growth = 1 + w.for_unit_values(inside, flux) * w.top
    rounding, integrals = _rounding(problem, field, checks[0]), MeanSquare(problem, defects, growth)
    if problem.setting.dim > LOW_DIMENSION:
        try:
            sources = min(
                _Share(integrals.from_sources(w), _SOURCES), _Share(integrals.by_coercivity(), "‖r‖/λ")
            )
            parts = [sources, _Share(integrals.from_given(), _GIVEN)]
        except NoBound as reason:
            return _stated(None, _none(_TOO_MANY), None, _none(reason))
        return _stated(None, _none(_TOO_MANY), *_in_mean_square(parts, rounding, checks))

    given = defects.given
    close = fitted_to_residual(problem, defects, w) if w.height(inside, flux) > growth * given else w
    height = close.height(inside, flux)
    plain = _Share(height / close.top * defects.rms(close.values), "K ‖w‖"), _Share(growth * given, "G D")
    rms = _in_mean_square(_sharpened(integrals, {w, close}, *plain), rounding, checks, lift_rms)
    if any(corner.jump for corner in problem.corners):
        return _stated(None, _none(_JUMP), *rms)
    words = (
        (
            f"Maximum principle: |error| ≤ G D + K max w, where D = {given:.3g} is the largest residual in "
            f"given values, G = {growth:.3g}, w is {close.name}, with L w > 0 inside and B w > 0 on flux sides, "
            f"and K max w = {height:.3g} with K = max(|r|/L w, |s|/B w). "
        )
        + _lift(lift)
        + _sampled("The maxima and the signs", checks)
    )
    steep = _rounding_where_steep(problem, field, checks[0])
    return _stated(SAFETY * (lift + growth * given + height + steep) + rounding, words, *rms)


def _sharpened(
    integrals: MeanSquare, functions: set[Comparison], sources: _Share, given: _Share
) -> list[_Share]:
    """The shares of the sources and of the given values, each by its integral form if that is smaller."""

    def least(plain: _Share, other: _Share, by_integral: Callable[[], float], formula: str) -> _Share:
        if plain.size <= MINOR * other.size:
            return plain
        try:
            return min(plain, _Share(by_integral(), formula))
        except NoBound:
            return plain

    sources = least(sources, given, lambda: min(map(integrals.from_sources, functions)), _SOURCES)
    return [sources, least(given, sources, integrals.from_given, _GIVEN)]


def _in_mean_square(
    parts: list[_Share], rounding: float, checks: Sequence[Check], lift: float = 0.0
) -> tuple[float, str]:
    sources, given = parts
    words = (
        (
            "Comparison with w, and with z for the adjoint: the residuals inside and in fluxes cause at most "
            f"{sources.formula} = {sources.size:.3g}, and those in given values "
            f"{given.formula} = {given.size:.3g}. "
        )
        + _lift(lift)
        + _sampled("The integrals, the maxima and the signs", checks)
    )
    return SAFETY * (lift + sources.size + given.size) + rounding, words
