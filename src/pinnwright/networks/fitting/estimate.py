"""How wrong a fit may be. With exact data, every factor in the error estimate and in the error bars is here.

    error = residual × amplification × alignment + what earlier windows pass on + rounding

The residual is taken on points that the fit never saw. The amplification is the most that a function of
the fit's span exceeds its own residual. The alignment is the share of that worst case which is met.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import quote
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.networks.collocation.constraints import SLOWEST_WAVE
from pinnwright.networks.fitting.hidden_modes import feeds
from pinnwright.networks.fitting.least_squares import Coarser, NetworkFit, null_sources
from pinnwright.networks.fitting.spectrum import least_amplification
from pinnwright.problem.rows import Field
from pinnwright.verification.evidence import Check

UNCHECKED = 1.2  # a fresh residual is about this many times the training one
OVERFIT = 3.0  # one that is this many times larger shows that the fit had too few points
CLEARLY = 4.0  # the fall in the residual that makes one fit the reference for another, and the safety factor
LEAST_ALIGNMENT = 0.02  # the estimate is never under this share of the worst case
CAUTIOUS = 0.125  # and the loop counts on no less, since the bars do not narrow with the alignment
AGREEING = 1.6  # the amplification is believed once it grows by less than this from one fit to the next
NEARLY_SINGULAR = 3e9  # an amplification that rounding alone may be keeping finite
UNSETTLED = 10.0  # the estimate's extra factor when fitting ended before that
STANDARD_ERRORS = 2.0  # of the sampled residual, added to it in high dimension, where its tails are long
# Data that no solution matches set the scale when they are this far above the residual, since the fit may be 0.
DATA_ALONE = 1e3
STANDS_OUT = 1.5  # data that balance leave less than this many times the residual unmatched
CLEAR_IMBALANCE = 300.0  # an imbalance counts when it is this many times the residual that remains without it
BAR_SAFETY = 2.0  # ten random error fields may read half of a question's sensitivity
VALUE_ROUNDING = 1e-15  # relative, of any value
TERM_ROUNDING = 2e-16  # relative, of each term of a value; where coefficients cancel, this is far more
RESIDUAL_ROUNDING = 3e-14  # a relative residual that more units cannot lower


@dataclass(frozen=True, eq=False)
class NetworkEstimate:
    """The estimate of one network's fit. Sizes are root mean squares, in the unknown's units."""

    fit: NetworkFit
    check: Check | None  # None for a fit that is not worth fresh points yet
    size: float
    residual: float  # without the part of the data that no solution can match
    amplification: float
    alignment: float
    settled: bool  # whether another fit agrees on the amplification; if not, a resonance may be hiding
    least_amplification: float = 0.0  # by formulas, in high dimension; infinite if they cannot tell

    @property
    def error(self) -> float:
        """What the loop takes this fit's own residual to cause."""
        alignment = max(self.alignment, CAUTIOUS)
        return alignment * self.amplification * self.residual if self.residual < np.inf else np.inf

    @property
    def may_be_imbalanced(self) -> bool:
        """Whether data that no solution matches stand out from the residual, but not yet clearly."""
        return (
            self.check is not None
            and STANDS_OUT < self.check.norm / (self.residual + 1e-300) <= CLEAR_IMBALANCE
        )

    @property
    def is_overfitted(self) -> bool:
        return self.residual > OVERFIT * self.fit.training

    @property
    def is_at_rounding(self) -> bool:
        return self.residual <= (RESIDUAL_ROUNDING + 10 * self.fit.problem.frame.grain) * self.size


class NetworkRound(NamedTuple):
    plan: Any
    estimate: NetworkEstimate


def estimate(
    fit: NetworkFit, check: Check | None, others: Sequence[NetworkEstimate] = (), settled: float = 0.0
) -> NetworkEstimate:
    """Estimate a fit's error from fresh points.

    `others` are of other fits to the same problem, and `settled` is an amplification already believed.
    """
    others = [other for other in others if other.fit is not fit and other.fit.nulls == fit.nulls]
    size, residual = float(np.linalg.norm(fit.surveyed)), UNCHECKED * fit.training
    if check is not None:
        size = check.size
        residual = max(float(np.linalg.norm(np.concatenate(balanced(fit, check)))), fit.training)
    if fit.unmatched > DATA_ALONE * fit.training:
        size = max(size, fit.unmatched)

    floor = 0.0
    if fit.problem.setting.is_high:
        floor = others[0].least_amplification if others else least_amplification(fit)
        alignment = 1.0 if check is None else _sampling_allowance(check)
    else:
        alignment = _alignment(fit, _nearest(fit, others))
    amplification = max(float(fit.gains[-1]), floor if floor < np.inf else 0.0)

    witnesses = [o for o in others if o.fit.space.size < fit.space.size] if fit.can_resonate else others
    believed = max([settled, *(other.amplification for other in witnesses)])
    is_settled = amplification <= AGREEING * believed
    for other in others:  # a wider fit may have found a more amplified function
        if other.fit.space.size > fit.space.size and other.check is not None and not other.is_overfitted:
            amplification = max(amplification, other.amplification)
    residual = residual if np.isfinite(residual * amplification) else np.inf
    return NetworkEstimate(fit, check, size, residual, amplification, alignment, is_settled, floor)


def balanced(fit: NetworkFit, check: Check) -> list[Array]:
    """The weighted residuals once the part of the data that no solution can match is taken away."""
    parts = zip(check.constraints, check.weighted, strict=True)
    return [residual + c.weight * (fit.excess @ null_sources(fit.nulls, c)) for c, residual in parts]


def alone(found: NetworkEstimate) -> NetworkEstimate:
    """Where there was time for one fit only, that fit without its newest units is its witness.

    It has the same points, so it is no witness where a mode that they miss may be fed.
    """
    fit = found.fit
    if fit.coarser is None or found.is_overfitted or feeds(fit.problem, fit.constraints):
        return found
    is_settled = found.settled or found.amplification <= AGREEING * fit.coarser.gain
    return replace(found, alignment=_alignment(fit, fit.coarser), settled=is_settled)


def _nearest(fit: NetworkFit, others: Sequence[NetworkEstimate]) -> Coarser | None:
    """The other fit with the least residual."""
    other = min((other.fit for other in others), key=lambda other: other.training, default=None)
    if other is None:
        return None
    distance = np.linalg.norm(np.concatenate([other.field.apply(rows) for rows in fit.survey]) - fit.surveyed)
    return Coarser(other.training, other.gains[-1], float(distance))


def _alignment(fit: NetworkFit, worse: Coarser | None) -> float:
    """How much of the worst case a residual really causes, measured on a clearly worse fit.

    The distance to that fit is its error. If the residual has not clearly fallen since, both may lack the
    same thing, and the worst case stands.
    """
    if worse is None or not (worse.training > CLEARLY * fit.training and worse.gain > 0):
        return 1.0
    share = worse.distance / (min(worse.gain, fit.gains[-1]) * worse.training)
    return float(np.clip(np.nan_to_num(CLEARLY * share, nan=1), LEAST_ALIGNMENT, 1))


def _sampling_allowance(check: Check) -> float:
    squares = [part**2 for part in check.weighted]
    total = sum(part.sum() for part in squares)
    if not 0 < total < np.inf:
        return 1.0
    spread = np.sqrt(sum(len(part) * (part / total).var() for part in squares))
    return float(np.sqrt(1 + STANDARD_ERRORS * spread))


class Errors(NamedTuple):
    """The last word on a fit."""

    error: float
    spread: Field  # a bundle of fields, whose effect on a question is its bar
    pointwise: float  # more, for a value at one point


def errors_of(
    found: NetworkEstimate,
    rng: np.random.Generator,
    offset: float = 0.0,
    windows_before: int = 0,
    loosest: float = 0.0,
) -> Errors:
    """Return the fields that carry a fit's error into its answers.

    `offset` is the error of a constant that was added. `loosest` is the largest alignment of any window.
    """
    fit, check = found.fit, found.check
    assert check is not None
    residual = max(found.residual, check.norm) * (1 if found.settled else UNSETTLED)
    error = found.alignment * found.amplification * residual
    # Errors of successive windows may all have one sign: this weight makes random fields add up linearly.
    weight = np.sqrt(2 * windows_before + 1) * found.amplification / fit.gains[-1]
    spread = BAR_SAFETY * residual * weight * fit.unit_errors
    if windows_before:
        error += (
            max(loosest, CAUTIOUS) * check.mean_square(fit.space.field(fit.inherited)) ** 0.5 / BAR_SAFETY
        )
        spread += fit.inherited
    floor = (fit.problem.frame.grain + VALUE_ROUNDING) * check.size + offset
    spread += TERM_ROUNDING * fit.coefficients * rng.standard_normal(spread.shape)
    spread[:, fit.space.starts[:-1]] += floor
    return Errors(error + floor, fit.space.field(spread), _pointwise(found, check))


def _pointwise(found: NetworkEstimate, check: Check) -> float:
    """In high dimension, what a value at one point may be off by: the largest residual anywhere, the core
    of the domain and the middles of its faces included, times the amplification.

    The amplification is of mean squares, and the centre is further from the walls than most points. The
    barrier (R² - |x|²) / (2 trace A) gives the factor by which a residual inside may count more there.
    """
    setting = found.fit.problem.setting
    if setting.dim <= LOW_DIMENSION:
        return 0.0
    kinds: dict[str, float] = {}
    for constraint, residual in zip(check.constraints, check.residuals, strict=True):
        if constraint.kind == "interior":
            barrier = SLOWEST_WAVE**2 / 2 * (constraint.points[:, : setting.space_dim] ** 2).sum(axis=1).max()
            weight = constraint.weight * max(1.0, barrier)
        else:  # a miss in a corner is an error there, however little the fit weighs it
            weight = np.maximum(constraint.weight, np.median(constraint.weight))
        largest = np.abs(weight * residual).max() * len(residual) ** 0.5
        kinds[constraint.kind] = max(kinds.get(constraint.kind, 0.0), largest)
    return float(found.amplification * sum(kinds.values()))


def doubts_of(found: NetworkEstimate) -> tuple[str, ...]:
    if found.amplification > NEARLY_SINGULAR:
        return ("With zero data the problem nearly has a solution of its own, so it may have none or many.",)
    if found.least_amplification < np.inf:
        return ()
    text = quote(found.fit.problem.equation.text)
    return (f"In this many dimensions there is no telling how near {text} is to an eigenvalue.",)


def basis_of(found: NetworkEstimate) -> str:
    """What the estimate rests on, in words."""
    assert found.check is not None
    opening = f"The weighted residual on {sum(map(len, found.check.constraints))} fresh points, times"
    if found.fit.problem.setting.is_high:
        return (
            f"{opening} {found.alignment:.3g} for their sampling error, times {found.amplification:.3g}, the "
            "most that a function of the network's span, or a mode that is fed or trapped, is larger than "
            "its own residual. Sampled, not proved: in this many dimensions points miss anything narrow."
        )
    return (
        f"{opening} {found.amplification:.3g}, the most that any function of the network's span is larger than "
        f"its own residual, times {found.alignment:.2g}, from the distance to an independent fit. "
        "Sampled, not proved."
    )
