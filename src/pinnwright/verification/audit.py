"""Judging a field that came with no evidence of its own, by its distance to an independent fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import components
from pinnwright.geometry.panels import Panels, evenly
from pinnwright.linalg.team import now
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.foreign import Sampled
from pinnwright.verification.stops import STOPS

SAMPLING = 1.25  # a distance measured on the sample points may read this much low
PLAINLY = 3.0  # times the reference's estimated error, which its true error stays under
AUDIT_POINTS = 8000
# The scan for a narrow flaw takes up to so many more sets of points, and starts none after this share of the time.
SCANS, SCAN_SHARE = 12, 0.01
# Boxes that close in on it, each half as wide as the last; and the points in one.
ZOOMS, ZOOM_POINTS = 12, 200
FIRST_REACH = 8.0  # of the first box, in spacings of the scan: a bump that is further off has no flank to see
LEAST_SIZE = 1e-150  # that a solution which is zero is given, so that a distance from it still counts
LARGEST = "The error is largest around {}."
RESOLVED = 3.0  # times its largest term: a smaller sum over a box rests on one lucky point


def for_a_stranger(problem: Problem, field: Field, evidence: Evidence, seed: int) -> Evidence:
    """Return a reference's evidence with the points at which a model is judged, whose flaws may be of any width.

    Each check gets more points, spread evenly, and each set stands for its share of the whole.
    """
    if isinstance(components(field)[0], Sampled):  # it has no residual
        return replace(evidence, checks=[], survey=evidence.sample)
    rng, found = np.random.default_rng([seed, AUDIT_POINTS]), []
    for check in evidence.checks:
        more = spread_evenly(problem, AUDIT_POINTS // len(evidence.checks), rng, check.window)
        total, mixed = sum(map(len, [*check.constraints, *more])), []
        for constraints in (check.constraints, more):
            share = sum(map(len, constraints)) / total
            for own in constraints:
                mixed.append(replace(own, measure=share * own.measure, weight=share**0.5 * own.weight))
        found.append(replace(check, constraints=mixed))
    return replace(evidence, checks=found)


def against(setting: Setting, field: Field, reference: Field, evidence: Evidence, advice: str) -> Evidence:
    """The evidence on anyone's field, from that on an independent reference fit."""
    checks, largest = [_check_of(field, check) for check in evidence.checks], ""
    if checks:
        distance = np.sqrt(sum(np.ptp(own.window) * own.mean_square(field, reference) for own in checks))
    else:  # the worst unknown counts, on the reference's points or on many that are spread evenly
        even, shares = setting.scatter(AUDIT_POINTS), []
        for points, weights in (evidence.sample, (even, np.full(len(even), 1 / len(even)))):
            squares = _squares(setting, field, reference, points, _sizes(setting, reference, points, weights))
            shares.append(squares @ weights)
        distance = np.sqrt(np.max(shares)) * max(evidence.size, LEAST_SIZE)
        largest = LARGEST.format(setting.describe(even[squares.max(axis=0).argmax()]))
    distance = SAMPLING * float(distance) if np.isfinite(distance) else np.inf
    if evidence.uncertainty is not None and evidence.uncertainty.reference is None:
        evidence = replace(evidence, uncertainty=replace(evidence.uncertainty, reference=reference))
    if distance < evidence.error:
        advice = f"The reference fit fell short. {STOPS[evidence.stopped]}"
    basis = f"The distance to an independent fit, plus that fit's own error. For the latter: {evidence.basis}"
    evidence = replace(evidence, distance=distance, checks=checks, balance=())
    return replace(evidence, largest=largest, basis=basis, advice=advice)


def _check_of(field: Field, check: Check) -> Check:
    """Return the check of another field, which does not break where a later window starts."""
    joins = ("initial", "velocity") if check.window[0] > 0 else ()
    constraints = [replace(c, target=c.apply(field)) if c.kind in joins else c for c in check.constraints]
    return Check(check.window, field, constraints)


def _sizes(setting: Setting, field: Field, points: Array, weights: Array) -> Array:
    """Return the mean square of each unknown, or of the vector that it is a component of."""
    return setting.groups @ (np.atleast_2d(field.apply(Rows.derivative(points))) ** 2 @ weights)


def _squares(setting: Setting, field: Field, reference: Field, points: Array, sizes: Array) -> Array:
    """Return the (unknowns, points) squares of the differences of two fields, over those sizes."""
    rows = Rows.derivative(points)
    misses = np.atleast_2d(field.apply(rows) - reference.apply(rows))
    return setting.groups @ misses**2 / (sizes[:, None] + LEAST_SIZE**2)


def with_narrow_flaws(
    setting: Setting, field: Field, reference: Field, evidence: Evidence, seed: int, seconds: float
) -> Evidence:
    """Return the evidence with a larger distance, if a small part of the domain alone holds more than was measured.

    A scan finds the worst point, which may only be on the flank of a bump. Ever smaller boxes then close in on it, and
    the error is integrated over each.
    """
    if setting.is_high:
        return evidence
    sizes = _sizes(setting, reference, *evidence.survey) if evidence.survey else np.full(1, evidence.size**2)

    def squares(points: Array) -> Array:
        return np.nan_to_num(_squares(setting, field, reference, points, sizes)).max(axis=0)

    rng, last = np.random.default_rng(seed), now() + SCAN_SHARE * seconds
    sets = (setting.scatter(AUDIT_POINTS, rng) for i in range(SCANS) if not i or now() < last)
    points, found = map(np.concatenate, zip(*((own, squares(own)) for own in sets), strict=True))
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
            evidence = replace(evidence, distance=distance, largest=LARGEST.format(setting.describe(centre)))
    return evidence


def contradicts(evidence: Evidence, bound: float) -> bool:
    """Whether the field is plainly further from the solution than a bound from its residual says.

    A kink, as every ReLU network has, leaves no trace in a residual that is taken at points.
    """
    return evidence.distance / SAMPLING**2 - PLAINLY * evidence.error > bound
