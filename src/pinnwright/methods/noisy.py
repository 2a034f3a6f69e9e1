"""The default method on noisy samples: the width is chosen so as not to fit the noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pinnwright.methods.contract import Fit
from pinnwright.methods.course import Course
from pinnwright.methods.families import Stage
from pinnwright.methods.plan import Plan
from pinnwright.methods.trial import SKETCH, Trial
from pinnwright.problem.collocation import Collocation
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint
from pinnwright.verification.evidence import Evidence
from pinnwright.verification.report import Uncertainty

EXACT_WEIGHT = 300.0  # how much more the conditions that have no noise count
CONFIDENCE = 2.5  # standard deviations of the noise's effect: often one mode carries nearly all of it
PATIENCE = 4  # sizes in a row that may score worse before the search ends


def _noisy_texts(problem: Problem) -> set[str]:
    forms = [problem.equation.form, *(c.form for c in problem.conditions if c.place != "periodic")]
    return {form.text for form in forms if form.samples is not None}


def is_noisy(problem: Problem) -> bool:
    return bool(_noisy_texts(problem))


class _Weighted(Collocation):
    def sample(self, *arguments: object) -> list[Constraint]:  # type: ignore[override]
        noisy = _noisy_texts(self.problem)
        constraints = super().sample(*arguments)  # type: ignore[arg-type]
        return [c if c.label in noisy else replace(c, weight=EXACT_WEIGHT * c.weight) for c in constraints]


def _noise(trial: Trial, noisy: set[str]) -> tuple[float, float, int]:
    """The noise in one weighted row, the generalised cross-validation score, and the noisy rows.

    The degrees of freedom that the noisy rows see are the trace of the hat matrix over them.
    """
    rows = [c for c in trial.constraints if c.label in noisy]
    count = sum(map(len, rows))
    bundle = trial.model.field(trial.sketch)
    freedom = sum(np.sum((c.weight * c.apply(bundle)) ** 2) for c in rows) / SKETCH
    spare = max(count - freedom, 1e-3)
    return trial.training / spare**0.5, count * (trial.training / spare) ** 2, int(spare)


def fit_noisy(course: Course) -> Fit:
    problem, noisy = course.problem, _noisy_texts(course.problem)
    growth = course.growth(Stage(problem, course.run.tol), lambda size: 0.0)
    growth.setup = replace(growth.setup, collocation=_Weighted(problem))
    growth.families = [
        family
        for family in growth.families
        if family.smooth or problem.equation.form.samples is None or family.name.startswith("corner")
    ]
    smooth = [family for family in growth.families if family.smooth]
    fits: list[tuple[float, float, Trial]] = []
    for level in range(1, 200):
        levels = {(f.name, f.region): (level + level**2 // 20,) * len(f.knobs) for f in smooth}
        trial = growth.fit(Plan(levels), np.inf)
        noise, score, spare = _noise(trial, noisy)
        if spare < 8 and len(fits) > 1:
            break
        fits.append((score, noise, trial))
        best = int(np.argmin([fit[0] for fit in fits]))
        if len(fits) > 1 and (
            len(fits) > best + PATIENCE
            or trial.model.size > 2000
            or course.run.seconds_left < 4 * trial.seconds
        ):
            break
    _, _, trial = fits[best]
    _, noise, richer = fits[min(best + 2, len(fits) - 1)]
    check = trial.check
    spread = richer.model.field(CONFIDENCE * 1.3 * noise * richer.sketch)
    error = (
        CONFIDENCE * noise * float(np.linalg.norm(richer.response))
        + check.mean_square(trial.field, richer.field) ** 0.5
    )
    doubts = (
        ()
        if richer is not trial or richer.error < 1e-6 * richer.size
        else ("The samples are too few to resolve the data. Measure at more points.",)
    )
    evidence = Evidence(
        error=error,
        size=check.size,
        uncertainty=Uncertainty(spread, richer.field if richer is not trial else None),
        checks=[check],
        basis=f"The distance to a wider fit, plus {CONFIDENCE} standard deviations of what the noise, as "
        "measured by the residual, does to that fit. It assumes independent noise of one size.",
        stopped="The noise in the samples limits the accuracy. Measure at more points, or loosen `tol`.",
        doubts=(*course.doubts, *doubts),
    )
    return Fit(trial.field, course.description(growth, trial), (), course.history, evidence)
