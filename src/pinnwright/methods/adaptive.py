"""The default method: a two-layer network that grows until its error is within the tolerance."""

from __future__ import annotations

from dataclasses import dataclass

from pinnwright.fitting.assembly import blas_threads
from pinnwright.methods.contract import Fit, Run
from pinnwright.methods.course import Course
from pinnwright.methods.families import Stage, offer
from pinnwright.methods.marching import first_window, march
from pinnwright.methods.noisy import fit_noisy, is_noisy
from pinnwright.methods.steady import settle
from pinnwright.problem.problem import Problem


@dataclass(frozen=True)
class Adaptive:
    """Chooses its units, points and windows of time by itself; `tol` is its only knob."""

    name = "adaptive"

    def fit(self, problem: Problem, run: Run) -> Fit:
        course = Course(problem, run)
        with blas_threads(1):  # large factorisations take all the cores back
            if is_noisy(problem):
                return fit_noisy(course)
            return march(course) if problem.setting.timed else settle(course)


def explain(problem: Problem) -> list[str]:
    """The families of units that the default method starts with, and the reason for each."""
    window = (0.0, first_window(problem) if problem.setting.timed else 1.0)
    lines = []
    for family in offer(Stage(problem, 1e-6, window)):
        region = f" in region {family.region + 1}" if len(problem.regions) > 1 else ""
        asleep = "" if family.knobs[0].start else " (only if fitting stalls)"
        lines.append(f"{family.name}{region}: {family.reason}{asleep}")
    return lines
