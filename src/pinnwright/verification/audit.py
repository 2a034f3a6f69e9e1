"""Judging a field that came with no evidence of its own, by its distance to an independent fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import Panels, evenly
from pinnwright.linalg.team import now
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.stops import STOPS

SAMPLING = 1.25  # a distance measured on the sample points may read this much low
PLAINLY = 3.0  # times the reference's estimated error, which its true error stays under
AUDIT_POINTS = 8000
# The scan for a narrow flaw takes up to so many more sets of points, and starts none after this share of the time.
SCANS, SCAN_SHARE = 12, 0.01
# Boxes that close in on it, each half as wide as the last; and the points in one.
ZOOMS, ZOOM_POINTS = 12, 200
FIRST_REACH = 8.0  # of the first box, in spacings of the scan: a bump that is further off has no flank to see
RESOLVED = 3.0  # times its largest term: a smaller sum over a box rests on one lucky point


def denser(checks: list[Check], problem: Problem, count: int, seed: int) -> list[Check]:
    """The checks with about `count` more points, spread evenly. Each set stands for its share of the whole."""
    rng, found = np.random.default_rng([seed, count]), []
    for check in checks:
        sets = [
            check.constraints,
            spread_evenly(problem, count // len(checks), rng, check.window),
        ]
        sizes = np.array([sum(map(len, constraints)) for constraints in sets])
        mixed = [
            replace(c, measure=share * c.measure, weight=share**0.5 * c.weight)
            for constraints, share in zip(sets, sizes / sizes.sum(), strict=True)
            for c in constraints
        ]
        found.append(Check(check.window, check.field, mixed))
    return found


def by_values(evidence: Evidence) -> Evidence:
    """Audit a field whose residual cannot be taken. It is compared at the points of the checks."""
    if not evidence.checks:
        return evidence
    inside = [own for check in evidence.checks for own in check.interior]
    points, measure = (
        np.concatenate(each) for each in zip(*((own.points, own.measure) for own in inside), strict=True)
    )
    return replace(evidence, checks=[], survey=(points, measure / measure.sum()))


def _distance_of_unknowns(
    setting: Setting, field: Field, reference: Field, evidence: Evidence
) -> tuple[float, Array]:
    """The worst, each against its own size: on the reference's points, or on many that are spread evenly.

    Also the one of those at which it is largest.
    """
    assert evidence.survey is not None
    even, shares = setting.scatter(AUDIT_POINTS), []
    for points, weights in (evidence.survey, (even, np.full(len(even), 1 / len(even)))):
        theirs, ours = _values(field, points), _values(reference, points)
        misses, sizes = (setting.groups @ (values**2 @ weights) for values in (theirs - ours, ours))
        shares.append(np.sqrt(misses / (sizes + 1e-300)))
    worst = np.nan_to_num((theirs - ours) ** 2 / (sizes[:, None] + 1e-300), nan=np.inf).max(axis=0).argmax()
    return float(np.max(shares)) * evidence.size, even[worst]


def against(setting: Setting, field: Field, reference: Field, evidence: Evidence, advice: str) -> Evidence:
    """The evidence on anyone's field, from that on an independent reference fit."""
    checks, largest = [], ""
    for check in evidence.checks:
        later = check.window[0] > 0  # the field itself does not break there
        constraints = [
            replace(c, target=c.apply(field)) if later and c.kind in ("initial", "velocity") else c
            for c in check.constraints
        ]
        checks.append(Check(check.window, field, constraints))
    if checks:
        square = sum((c.window[1] - c.window[0]) * c.mean_square(field, reference) for c in checks)
        distance = SAMPLING * float(np.sqrt(square))
    else:
        distance, worst = _distance_of_unknowns(setting, field, reference, evidence)
        distance, largest = SAMPLING * distance, f"The error is largest around {setting.describe(worst)}."
    uncertainty = evidence.uncertainty
    if uncertainty is not None and uncertainty.reference is None:
        uncertainty = replace(uncertainty, reference=reference)
    advice = (
        f"The reference fit fell short. {STOPS[evidence.stopped]}" if distance < evidence.error else advice
    )
    return replace(
        evidence,
        distance=distance if np.isfinite(distance) else np.inf,
        uncertainty=uncertainty,
        checks=checks,
        largest=largest,
        balance=(),
        basis=f"The distance to an independent fit, plus that fit's own error. For the latter: {evidence.basis}",
        advice=advice,
    )


def with_narrow_flaws(
    setting: Setting, field: Field, reference: Field, evidence: Evidence, seed: int, seconds: float
) -> Evidence:
    """Return the evidence with a larger distance, if a small part of the domain alone holds more than was measured.

    A scan finds the worst point, which may only be on the flank of a bump. Ever smaller boxes then close in on it, and
    the error is integrated over each.
    """
    if setting.is_high:
        return evidence
    sizes = np.full(1, evidence.size**2)
    if evidence.survey:
        sizes = setting.groups @ (_values(reference, evidence.survey[0]) ** 2 @ evidence.survey[1])

    def squares(points: Array) -> Array:
        misses = np.nan_to_num(_values(field, points) - _values(reference, points))
        return (setting.groups @ misses**2 / (sizes[:, None] + 1e-300)).max(axis=0)

    rng, last = np.random.default_rng(seed), now() + SCAN_SHARE * seconds
    sets = (setting.scatter(AUDIT_POINTS, rng) for i in range(SCANS) if not i or now() < last)
    points, found = (
        np.concatenate(each) for each in zip(*((own, squares(own)) for own in sets), strict=True)
    )
    centre, reach = points[found.argmax()], FIRST_REACH * len(points) ** (-1 / setting.dim)
    volume = sum(Panels.whole(patch).sample(ZOOM_POINTS).measure.sum() for patch in setting.body.interior)
    for radius in reach * 0.5 ** np.arange(ZOOMS):
        near = centre + radius * (2 * evenly(ZOOM_POINTS, setting.dim, rng) - 1)
        if not len(near := near[setting.contains(near)]):
            break
        found = squares(near)
        centre, share = near[found.argmax()], found.sum() / ZOOM_POINTS * (2 * radius) ** setting.dim / volume
        distance = SAMPLING * float(np.sqrt(share)) * evidence.size
        if distance > evidence.distance and found.sum() > RESOLVED * found.max():
            largest = f"The error is largest around {setting.describe(centre)}."
            evidence = replace(evidence, distance=distance, largest=largest)
    return evidence


def _values(field: Field, points: Array) -> Array:
    """Return the (unknowns, points) values of a field."""
    return np.atleast_2d(field.apply(Rows.derivative(points)))


def contradicts(evidence: Evidence, bound: float) -> bool:
    """Whether the field is plainly further from the solution than a bound from its residual says.

    A kink, as every ReLU network has, leaves no trace in a residual that is taken at points.
    """
    return evidence.distance / SAMPLING**2 - PLAINLY * evidence.error > bound
