"""What is reported of the fits by Newton's method: the one of a steady problem, or one for each slab of time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.adaptive.in_space_time import SINGULAR
from pinnwright.adaptive.newton_steps import Ground
from pinnwright.adaptive.task import STOPS, STRAY, TOO_SHARP, Reason, Round
from pinnwright.contract import Result
from pinnwright.discrete.fields import Unknowns
from pinnwright.errors import quote
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.newton.mesh import pinning_place
from pinnwright.newton.weights import TINY
from pinnwright.problem.rows import Field
from pinnwright.verification.cell_estimate import cell_basis
from pinnwright.verification.evidence import TOO_SMALL, Evidence
from pinnwright.verification.newton_estimate import NewtonEstimate
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.unresolved import unresolved_in_system

OTHERS = "The problem is nonlinear, so other solutions may exist. `guess` chooses where the search starts."
BENT = (
    "Within its error the problem is far from linear, as near a fold, so no solution may lie near this one."
)
BLIND = "The cells are too coarse for the waves that the equation itself feeds."
NEWTON_BASIS = " That is for the problem linearised at the answer, and for each unknown against its own size."


def result_of(
    ground: Ground,
    field: Mosaic,
    spread: Mosaic,
    error: float,
    rounds: Sequence[Round],
    stopped: Reason,
    doubt: str = "",
    reached: float = 1.0,
) -> Result:
    """`field` has a function for each real unknown, and `spread` a bundle of those."""
    estimates: list[NewtonEstimate] = [found for _, found in rounds]
    worst, degrees = max(estimates, key=lambda found: found.error), field.degrees
    assert worst.check is not None
    doubts = [doubt] if doubt else _doubts(ground, rounds, stopped)
    misses = np.max([found.check.misses for found in estimates if found.check], axis=0)
    surveys = [found.fit.cells.survey for found in estimates]
    weights = np.concatenate(
        [own * found.fit.cells.volume for (_, own), found in zip(surveys, estimates, strict=True)]
    )
    basis = cell_basis(worst.cells) + NEWTON_BASIS
    if len(rounds) > 1:
        basis += " Each slab of time adds what those before it pass on."
    evidence = Evidence(
        error=error,
        size=1.0,
        uncertainty=Uncertainty(_by_unknown(spread)),
        checks=[],
        basis=basis,
        stopped=STOPS[stopped],
        doubts=(*doubts, *unresolved_in_system(ground.coupled, field, misses, ground.run.cutoff)),
        follows_seams=True,
        reached=reached,
        largest=estimates[-1].check.largest if reached < 1 and estimates[-1].check else worst.check.largest,
        survey=(np.concatenate([rows.points for rows, _ in surveys]), weights / weights.sum()),
    )
    description = {"units": sum(found.fit.units for found in estimates), "cells": len(degrees)}
    if ground.coupled.time is not None:
        description["slabs"] = len(rounds)
    more = {"degrees": [int(degrees.min()), int(degrees.max())], "device": "cpu"}
    return Result(_by_unknown(field), description | more, tuple(_notes(ground, estimates)), evidence=evidence)


def _by_unknown(bundle: Mosaic) -> Field:
    count = bundle.smooth.shape[-2]
    each = tuple(
        replace(bundle, smooth=bundle.smooth[..., j, :], singular=bundle.singular[..., j, :])
        for j in range(count)
    )
    return Unknowns(each) if count > 1 else each[0]


def _doubts(ground: Ground, rounds: Sequence[Round], stopped: Reason) -> list[str]:
    found = [SINGULAR] if stopped == "singular" else []
    if 0 < max(estimate.fit.own_sizes.max() for _, estimate in rounds) < TINY:
        found.append(TOO_SMALL)
    for plan, estimate in rounds:
        found += [TOO_SHARP.format(quote(text)) for text in plan.unfollowed]
        if estimate.fit.is_bent:
            found.append(BENT)
        if estimate.fit.blind.any():
            found.append(BLIND)
    if len(stray := np.concatenate([estimate.check.cells.stray for _, estimate in rounds])):
        found.append(STRAY.format(ground.problem.setting.describe(stray[0])))
    return list(dict.fromkeys(found))


def _notes(ground: Ground, estimates: Sequence[NewtonEstimate]) -> list[str]:
    problem, setting = ground.coupled, ground.problem.setting
    modes, clashes = ground.judging.modes, ground.judging.clashes
    names = np.array(setting.component_names)
    found = [] if problem.is_linear or problem.time is not None else [OTHERS]
    if len(modes):
        is_level = np.abs(modes[..., 1:]).max() < 1e-9 * np.abs(modes).max()
        free = quote(", ".join(names[(np.abs(modes) > 1e-9 * np.abs(modes).max()).any(axis=(0, 2))]))
        chosen = "with mean zero" if is_level else "with a mean of zero, and no mean turn or tilt"
        if problem.time is not None:
            chosen = f"that is zero at {setting.describe(pinning_place(problem)[:-1])} at all times"
        found.append(
            f"{'Any constant' if is_level else 'A rigid motion'} may be added to {free}. This is the solution {chosen}."
        )
    if len(clashes):
        pressure = quote(", ".join(names[problem.structure.is_multiplier]))
        found.append(
            f"Given values jump at {setting.describe(clashes[0])}, where {pressure} is not square integrable. "
            "It is judged away from such points."
        )
    is_nought = np.all(
        [own.fit.sizes > 10 * np.maximum(own.fit.own_sizes, own.fit.least_sizes) for own in estimates], axis=0
    )
    if is_nought.any() and not is_nought.all():
        found.append(
            f"{quote(', '.join(names[is_nought]))} is zero, and is judged against the terms of its equations."
        )
    return found
