"""Values at points in high dimension, corrected by paths where the network's own bars are wide."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace

import numpy as np

from pinnwright import clock
from pinnwright.contract import Run
from pinnwright.errors import quote
from pinnwright.fields.composite import Expansion
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.language.nodes import unknown
from pinnwright.linalg import team
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import Query
from pinnwright.results.questions import answer
from pinnwright.results.solution import Solution
from pinnwright.studies.paths import Sampler, Unsuited
from pinnwright.verification.report import Answer

LEAST_DEPTH = 1e-3  # of a point, in unit coordinates: nearer a wall or the start, steps would be too short
UNASKED_SHARE, UNASKED_SECONDS = 0.01, 5.0  # without `answer_tol`: the bar that is sought, and for how long


def sampled_questions(problem: Problem) -> dict[str, Query]:
    """Those that paths can answer: arithmetic on values of u, in a problem that the formula covers."""
    setting = problem.setting
    if not problem.is_linear_scalar or problem.constants or not setting.is_high or team.size() > 1:
        return {}
    has_seams = problem.contacts or problem.material_switches
    is_plain = not (problem.doubts or problem.statement.noisy_texts or has_seams)
    places = ("boundary", "elsewhere", "initial")
    gives_values = all(c.place in places and c.form.order == 0 and not c.cores for c in problem.conditions)
    # A step could jump over a thin part of any other shape.
    is_convex = isinstance(setting.body.shape, Box | Ellipsoid)
    if not (is_plain and gives_values and is_convex and problem.equation.type != "hyperbolic"):
        return {}
    found = {name: query for name, query in problem.questions.items() if _asks_values(query)}
    return {} if found and problem.features else found  # few paths meet a narrow feature


def _asks_values(query: Query) -> bool:
    setting = query.setting
    if query.known or {(node.op, node.args[0]) for node in query.functionals} != {("at", unknown(()))}:
        return False
    points = np.concatenate([query.point(node) for node in query.functionals])
    is_late = not setting.timed or points[:, -1].min() > LEAST_DEPTH
    return bool(is_late and setting.body.shape.level(points[:, : setting.space_dim]).max() < -LEAST_DEPTH)


def with_paths(solution: Solution, problem: Problem, run: Run) -> Solution:
    """Replace each answer that paths can make sharper. `report.method["paths"]` counts them."""
    report, wanted = solution.report, run.answer_tol or UNASKED_SHARE
    wide = [name for name, own in report.answers.items() if own.share > wanted]
    if not wide or report.verdict == "inconsistent" or solution.is_interrupted:
        return solution
    questions = {name: own for name, own in sampled_questions(problem).items() if name in wide}
    deadline = run.deadline if run.answer_tol else min(run.deadline, team.now() + UNASKED_SECONDS)
    try:
        with np.errstate(all="ignore"):
            found, count = _sampled(solution, problem, questions, wanted, replace(run, deadline=deadline))
    except Unsuited:
        return solution
    better = {name: own for name, own in found.items() if own.share < report.answers[name].share}
    if not better:
        return solution
    note = (
        f"{', '.join(map(quote, better))}: from {count:,} random paths. The bar counts their scatter and their time "
        "step. Plots, and values that you ask for later, come from the less accurate solution as a whole."
    )
    method = report.method | {"paths": {"count": count, "answers": list(better)}}
    report = replace(report, answers=report.answers | better, notes=(*report.notes, note), method=method)
    return replace(solution, report=report)


def _sampled(
    solution: Solution, problem: Problem, questions: dict[str, Query], wanted: float, run: Run
) -> tuple[dict[str, Answer], int]:
    network = solution.field if isinstance(solution.field, Expansion) else None
    rng = np.random.default_rng(run.seed)
    starts = {node: query.point(node) for query in questions.values() for node in query.functionals}
    samplers = {node: Sampler(problem, start, network, rng) for node, start in starts.items()}
    best = dict.fromkeys(samplers, Answer(None, None))
    found = dict.fromkeys(questions, Answer(None, None))
    with contextlib.suppress(clock.OutOfTime, KeyboardInterrupt), clock.until(run.deadline):
        while wide := [questions[name] for name, own in found.items() if own.share > wanted]:
            node = max(
                (own for query in wide for own in query.functionals), key=lambda own: samplers[own].error
            )
            sampler = samplers[node]
            sampler.refine()
            if sampler.error < (best[node].error or math.inf):
                best[node] = Answer(sampler.value, sampler.error)
            found = {name: answer(query, solution.field, None, best) for name, query in questions.items()}
            run.progress(f"{sampler.count} paths: {sampler.value:.6g} ± {sampler.error:.2g}")
    return found, sum(sampler.count for sampler in samplers.values())
