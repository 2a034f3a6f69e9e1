"""From the last fit of the modes to their fields, eigenvalues, bars and doubts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.adaptive.newton_steps import Ground
from pinnwright.adaptive.task import STOPS, TOO_SHARP, Stop
from pinnwright.adaptive.tiling import Tiling
from pinnwright.cells.mosaic import Mosaic
from pinnwright.contract import Result
from pinnwright.discrete.fields import Unknowns
from pinnwright.errors import quote
from pinnwright.problem.pencil import Pencil
from pinnwright.verification.cell_estimate import BAR_SAFETY
from pinnwright.verification.estimate import UNSETTLED, VALUE_ROUNDING
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.mode_estimate import ROUGH, Spectrum
from pinnwright.verification.report import Answer, Uncertainty

BASIS = (
    "The worst mode's residual on fresh points of each cell, times what it can cause, times {:.2g} from the distance "
    "to a coarser fit. Modes whose eigenvalues are within a tenth are judged together, as a space."
)
COMPLEX = "Some of these eigenvalues are complex, or too sensitive to tell. Only real ones are found."
BLIND = "The cells are too coarse for the waves of the highest mode, so some may be missing."
UNSEARCHED = "It ended before the search for lower eigenvalues, so some may be missing."
TWO_SIDED = (
    "The eigenvalues have no limit on either side, so these are the nearest to zero. `near` chooses others."
)
REPEATS = "Modes {} share an eigenvalue, so any combination of them is a mode too."


def result_of_modes(ground: Ground, pencil: Pencil, plan: Tiling, found: Spectrum, stop: Stop) -> Result:
    fit, count, unknowns = found.fit, len(found.values), found.coefficients.shape[1]
    floor = ground.problem.frame.grain + VALUE_ROUNDING
    doubt = 1.0 if found.cells.settled else UNSETTLED
    worst = (
        doubt
        * (max(BAR_SAFETY * found.cells.alignment, 1.0) * found.shares * found.residual + found.unsolved)
        + floor
    )
    bars = worst * np.abs(found.values - found.shift)
    is_complex = (
        np.abs(found.values.imag) > np.minimum(bars, ROUGH * np.abs(found.values - found.shift))
    ).any()
    doubts = [TOO_SHARP.format(quote(text)) for text in plan.unfollowed]
    if found.blind.any():
        doubts.append(BLIND)
    elif is_complex:
        doubts.append(COMPLEX)
    if stop.reason and pencil.near is None and found.has_well:
        doubts.append(UNSEARCHED)

    factors = found.crowding * worst / (np.linalg.norm(fit.influence * fit.residuals) or 1.0)
    errors = [own.reshape(len(own), unknowns, -1) for own in fit.errors]
    fields = [
        Mosaic.of(fit.atlas, fit.carved.cells, [own[i] for own in fit.coefficients])
        for i in range(count * unknowns)
    ]
    each = [Mosaic.of(fit.atlas, fit.carved.cells, [own[:, j] for own in errors]) for j in range(unknowns)]
    spreads = [
        replace(own, smooth=f * own.smooth, singular=f * own.singular).plus(floor)
        for f in factors
        for own in each
    ]
    evidence = Evidence(
        error=doubt * found.error + floor,
        size=1.0,
        uncertainty=Uncertainty(Unknowns(tuple(spreads)) if len(spreads) > 1 else spreads[0]),
        checks=[],
        basis=BASIS.format(found.cells.alignment),
        stopped=STOPS[stop.reason],
        doubts=tuple(doubts),
        follows_seams=True,
    )
    groups = dict.fromkeys(tuple(np.flatnonzero(own[:count]).tolist()) for own in found.repeats)
    shared = "; ".join(", ".join(map(str, group)) for group in groups if len(group) > 1)
    notes = [REPEATS.format(shared)] if shared else []
    if pencil.is_two_sided:
        notes.append(TWO_SIDED)
    degrees = fields[0].degrees
    return Result(
        Unknowns(tuple(fields)) if len(fields) > 1 else fields[0],
        {
            "units": fit.units,
            "cells": len(degrees),
            "degrees": [int(degrees.min()), int(degrees.max())],
            "device": "cpu",
        },
        tuple(notes),
        evidence=evidence,
        eigenvalues=tuple(
            _reported(value, bar, pencil.power) for value, bar in zip(found.values.real, bars, strict=True)
        ),
    )


def _reported(value: float, bar: float, power: int) -> Answer:
    """The user's eigenvalue. A square that is clearly negative has no root."""
    if power == 1:
        return Answer(float(value), float(bar))
    low, middle, high = np.sqrt(np.maximum([value - bar, value, value + bar], 0)).tolist()
    return Answer(middle, max(high - middle, middle - low)) if value + bar >= 0 else Answer(None, None)
