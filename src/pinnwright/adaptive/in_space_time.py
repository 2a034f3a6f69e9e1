"""The default method on a problem that one network cannot solve: the same loop, on a tree of cells."""

from collections.abc import Sequence

import numpy as np

from pinnwright.adaptive.loop import adapt
from pinnwright.adaptive.splitting import POLICIES, split_further
from pinnwright.adaptive.task import STOPS, STRAY, TOO_SHARP, Round, Stop, Task, Watch
from pinnwright.adaptive.tiling import Tiling
from pinnwright.contract import MEAN_ZERO, Result
from pinnwright.errors import ProblemError, quote
from pinnwright.least_squares.check import CellCheck, checked
from pinnwright.least_squares.fit import CellFit, solved
from pinnwright.least_squares.system import System
from pinnwright.linalg.memory import capacity
from pinnwright.problem.jump_checks import across_jumps
from pinnwright.verification.cell_estimate import (
    CellEstimate,
    cautious,
    cell_basis,
    cell_errors,
    cell_estimate,
    hidden_growth,
    taught,
    under_growth,
)
from pinnwright.verification.evidence import Check, Evidence
from pinnwright.verification.report import Uncertainty
from pinnwright.verification.trapping import has_fed_growth, has_hidden_growth

# Of the machine's memory, for the factor; the cells' blocks and the fit before take as much again.
MEMORY_SHARE = 0.5
CONCLUDING = 1.2e-5  # seconds for each basis function, kept back for the last check, the bars and the answers

SINGULAR = (
    "With zero data the problem has a solution of its own, to within rounding, so it has no solution or many. "
    "It is at an eigenvalue, or a separate part of the domain has no value fixed."
)


class CellSteps:
    def __init__(self, task: Task, system: System, must_fit: bool):
        self.task, self.system, self.must_fit = task, system, must_fit
        self.worst_cases: list[float] = []
        self._grows = has_fed_growth(task.problem) or has_hidden_growth(task.problem)

    def _estimate(
        self, fit: CellFit, check: CellCheck | None, others: Sequence[CellEstimate]
    ) -> CellEstimate:
        found = cell_estimate(fit, check, others)
        return under_growth(found) if self._grows else found

    def measure(self, plan: Tiling, rounds: Sequence[Round]) -> CellEstimate:
        task, others = self.task, [found for _, found in rounds]
        deadline = task.run.deadline - CONCLUDING * 2 * others[-1].fit.units if rounds else task.run.deadline
        if self.must_fit and not rounds:
            deadline = np.inf
        carved = self.system.update(plan.tiles, deadline)
        fit = solved(self.system, carved, task.rng, deadline, MEMORY_SHARE * capacity())
        lesson = None if rounds else task.run.lesson
        found = taught(self._estimate(fit, None, others), lesson)
        self.worst_cases.append(found.worst)
        if (rounds or lesson) and self.is_done(found):
            return taught(self._estimate(fit, checked(fit, task.problem.features), others), lesson)
        return found

    def is_done(self, found: CellEstimate) -> bool:
        return found.error <= self.task.goal(found.size) and found.settled and not found.fit.is_singular

    def refine(self, rounds: Sequence[Round]) -> Tiling | Stop:
        (plan, found), problem = rounds[-1], self.task.problem
        if found.fit.is_singular:
            return Stop("singular")
        goal, policy = self.task.goal(found.size), POLICIES[problem.setting.dim, problem.carries_waves]
        return split_further(plan, found, goal, policy, self.system.landmarks, self.worst_cases)

    def best(self, rounds: Sequence[Round]) -> Round:
        last = rounds[-1].estimate
        plan, found = min(rounds, key=lambda kept: kept.estimate.worst * hidden_growth(kept.estimate, last))
        check = found.check or checked(found.fit, self.task.problem.features)
        found = self._estimate(found.fit, check, [e for _, e in rounds])
        return Round(plan, cautious(found, last))


def too_large() -> ProblemError:
    return ProblemError("The coarsest cells that follow this geometry do not fit in this machine's memory.")


def settle_in_space_time(
    task: Task, system: System, plan: Tiling, watch: Watch, must_fit: bool
) -> Result | None:
    """None if no fit is small enough for the memory, unless one `must_fit`. Raises OutOfTime."""
    try:
        (_, found), _, _, stop = adapt(CellSteps(task, system, must_fit), plan, watch, task.run.cutoff)
    except MemoryError:
        if must_fit:
            raise too_large() from None
        return None
    fit, problem = found.fit, task.problem
    field = fit.field.plus(-fit.mean(fit.field)) if problem.floats else fit.field
    error, spread, _ = cell_errors(found, task.rng)
    doubts, notes = list[str](), list[str]()
    if problem.unresolved:  # else these were looked for when the problem was read
        doubts, notes = across_jumps(problem, *problem.frame.to_user(found.check.across))
    doubts += [TOO_SHARP.format(quote(text)) for text in plan.unfollowed]
    if stop.reason == "singular":
        doubts.append(SINGULAR)
    if len(stray := found.check.stray):
        doubts.append(STRAY.format(problem.setting.describe(stray[0])))
    evidence = Evidence(
        error=error,
        size=found.size,
        uncertainty=Uncertainty(spread),
        checks=[Check((0.0, 1.0), field, found.check.constraints, fit.parts, found.check.misses)],
        basis=cell_basis(found),
        stopped=STOPS[stop.reason],
        doubts=tuple(doubts),
        follows_seams=True,
    )
    cells = fit.carved.cells
    singular, degrees = sum(cell.singular_size for cell in cells), [cell.tile.degree for cell in cells]
    families = {"polynomials": fit.units - singular}
    if singular:
        families["powers and poles"] = singular
    description = {
        "units": fit.units,
        "points": len(fit.inside[1]),
        "cells": len(cells),
        "degrees": [min(degrees), max(degrees)],
        "families": families,
        "device": "cpu",
    }
    return Result(
        field, description, (*notes, MEAN_ZERO) if problem.floats else tuple(notes), evidence=evidence
    )
