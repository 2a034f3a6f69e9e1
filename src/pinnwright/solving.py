"""`solve` and `verify`: a method fits, the evidence is judged, and the questions are answered."""

from __future__ import annotations

import importlib
import math
import numbers
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pinnwright.adaptive.method import Adaptive
from pinnwright.contract import Method, Result, Run
from pinnwright.errors import AccuracyWarning, ProblemError, quote, suggest
from pinnwright.linalg.team import agreed, now
from pinnwright.linalg.threads import blas_threads
from pinnwright.problem.problem import Problem
from pinnwright.results.questions import answer, relative_error
from pinnwright.results.solution import Solution
from pinnwright.running import fit_with
from pinnwright.verification.audit import against, contradicts, denser
from pinnwright.verification.bounds import bounds
from pinnwright.verification.coverage import unseen_parts
from pinnwright.verification.extremes import unseen_peaks
from pinnwright.verification.foreign import foreign_field
from pinnwright.verification.report import Report
from pinnwright.verification.verdict import judge, with_answers

DEFAULTS: dict[str, Any] = {"tol": 1e-6, "max_seconds": 60.0, "seed": 0, "device": "auto"}
METHODS = {  # imported when asked for, since most start JAX
    "adaptive": ("adaptive.method", "Adaptive"),
    "gauss-newton": ("training.gauss_newton", "GaussNewton"),
    "gradient-descent": ("training.gradient_descent", "GradientDescent"),
    "kernel-flow": ("training.kernel_flow", "KernelFlow"),
}
REFERENCE_SHARE = 0.25  # of the time allowed, for the fit that another method is judged against
AUDIT_POINTS = 8000
SMALLEST_SOLUTION = 1e-120
REFERENCE_GAIN = 0.05  # that fit's tolerance over the one asked for


def solve(
    problem: Problem,
    method: Method | str | None = None,
    *,
    tol: float | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    progress: Callable[[str], None] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Solution:
    """Solve to a relative L2 error of `tol`. Arguments left out come from the problem's `[solver]` table.

    With `checkpoint`, the fit's state is kept in that file, and the fit resumes from it if it exists.
    A verdict other than `solved` warns with `AccuracyWarning`; the solution is returned all the same.
    """
    started = now()
    run = _run(problem, started, progress, tol=tol, max_seconds=max_seconds, seed=seed, device=device)
    chosen = _method(problem, method)
    share = 1.0 if isinstance(chosen, Adaptive) else 1 - REFERENCE_SHARE
    fit = fit_with(
        chosen, problem, replace(run, deadline=started + share * (run.deadline - started)), checkpoint
    )
    advice = "Give the method more steps, points or width, loosen `tol`, or use the default method."
    return _concluded(problem, fit, chosen.name, run, started, advice)


def verify(
    problem: Problem,
    function: Callable[..., Any],
    *,
    tol: float | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
) -> Report:
    """The report on anyone's approximate solution.

    `function` takes one point, time last, in the user's units. It returns the value, in which case JAX
    must be able to differentiate it, or the value, the gradient and the Hessian.
    """
    started = now()
    run = _run(problem, started, None, tol=tol, max_seconds=max_seconds, seed=seed, device=None)
    fit = Result(foreign_field(function, problem.setting), {})
    return _concluded(
        problem, fit, "verify", run, started, "Train it further, with more points there."
    ).report


def _run(problem: Problem, started: float, progress: Callable[[str], None] | None, **given: Any) -> Run:
    if not isinstance(problem, Problem):
        raise ProblemError(f"A Problem is needed, not {quote(problem)}. For a file, use Problem.from_file.")
    found = DEFAULTS | problem.spec.solver | {key: value for key, value in given.items() if value is not None}
    for key, top in (("tol", 1), ("max_seconds", math.inf)):
        value = found[key]
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) <= top:
            raise ProblemError(
                f"`{key}` is a number above 0{' and up to 1' * (top == 1)}, not {quote(value)}."
            )
    if not isinstance(found["seed"], numbers.Integral) or found["seed"] < 0:
        raise ProblemError(f"`seed` is a whole number from 0 up, not {quote(found['seed'])}.")
    if found["device"] not in ("auto", "cpu", "gpu"):
        raise ProblemError(f"`device` is auto, cpu or gpu, not {quote(found['device'])}.")
    deadline = agreed(started + found["max_seconds"])
    return Run(
        float(found["tol"]), int(found["seed"]), deadline, progress or (lambda line: None), found["device"]
    )


def _method(problem: Problem, method: Method | str | None) -> Method:
    if method is not None and not isinstance(method, str):
        if isinstance(method, type) or not hasattr(method, "fit"):
            raise ProblemError(f"A method is an object such as Adaptive(), or its name, not {quote(method)}.")
        return method
    name = str(method or problem.spec.solver.get("method", "adaptive"))
    if name not in METHODS:
        hint = suggest(name, METHODS) or f" The methods are {', '.join(METHODS)}."
        raise ProblemError(f"The method has the unknown name {quote(name)}.{hint}")
    module, title = METHODS[name]
    kind = getattr(importlib.import_module(f"pinnwright.{module}"), title)
    options = {key: value for key, value in problem.spec.solver.items() if key not in (*DEFAULTS, "method")}
    if name != "adaptive":
        return kind.from_options(options if problem.spec.solver.get("method", name) == name else {})
    if options and method is None:
        raise ProblemError(
            f"The default method chooses its own size, so {quote(next(iter(options)))} is not allowed. "
            "Remove it, or name another `method`."
        )
    return kind()


def _concluded(problem: Problem, fit: Result, name: str, run: Run, started: float, advice: str) -> Solution:
    evidence = fit.evidence
    if evidence is None:
        seconds = max(run.seconds_left, REFERENCE_SHARE * (run.deadline - started))
        stricter = max(min(REFERENCE_GAIN * run.tol, 1e-4), 1e-12)
        own = replace(run, tol=stricter, deadline=now() + seconds, device=run.device.replace("gpu", "auto"))
        reference = Adaptive().fit(problem, own)
        assert reference.evidence is not None
        evidence = reference.evidence
        if name == "verify":  # nothing is known of how narrow a stranger's flaws may be
            evidence = replace(evidence, checks=denser(evidence.checks, problem, AUDIT_POINTS, run.seed))
        evidence = against(fit.field, reference.field, evidence, advice)
    with blas_threads(1):
        notes = [*problem.setting.scope.notes, *problem.notes]
        unseen = unseen_parts(problem, evidence.checks) + unseen_peaks(problem, fit.field, evidence.checks)
        evidence = replace(evidence, doubts=tuple(dict.fromkeys(evidence.doubts + unseen)))
        if problem.unresolved and not evidence.follows_seams:
            if "delta" in problem.equation.node.ops:  # an interface condition is missing
                evidence = replace(evidence, doubts=(problem.unresolved, *evidence.doubts))
            else:
                notes.append(problem.unresolved)
        if evidence.size < SMALLEST_SOLUTION and any(
            c.target.any() for k in evidence.checks for c in k.constraints
        ):
            doubt = "The solution is too small, or its data are, for their squares to be taken. Change units."
            evidence = replace(evidence, doubts=evidence.doubts + (doubt,) * (evidence.singularity is None))
        report = judge(problem, evidence, run.tol)
        trusted = not (problem.doubts or evidence.doubts or evidence.singularity)
        if trusted and not problem.noisy_texts and not evidence.follows_seams:
            found = bounds(problem, fit.field, evidence.checks)
            report = replace(report, max_error_bound=found.max_error, l2_error_bound=found.l2_error)
            reasons = found.basis
            if contradicts(
                evidence, min(b for b in (found.max_error, found.l2_error, math.inf) if b is not None)
            ):
                report = replace(report, max_error_bound=None, l2_error_bound=None)
                why = "None. The function is further off than its residual allows, so it is not smooth."
                reasons = dict.fromkeys(reasons, why)
        else:
            why = (
                "The data are noisy."
                if problem.noisy_texts
                else "No inequality here covers the joins of cells."
            )
            why = why if trusted else "The residual does not control the error here."
            reasons = dict.fromkeys(("max_error_bound", "l2_error_bound"), f"None. {why}")
        uncertainty = evidence.uncertainty if trusted and evidence.error <= 0.5 * evidence.size else None
        answers = {key: answer(query, fit.field, uncertainty) for key, query in problem.questions.items()}
        report = replace(
            with_answers(report, answers),
            basis=report.basis | reasons,
            true_error=None
            if problem.exact is None
            else relative_error(problem.setting, fit.field, problem.exact),
            method={"name": name, **fit.description},
            notes=(*notes, *(() if report.verdict == "inconsistent" else fit.notes)),
            title=problem.spec.title,
        )
    report = replace(report, seconds=now() - started)
    if report.verdict != "solved":
        warnings.warn(f"{report.verdict}: {report.message}", AccuracyWarning, stacklevel=3)
    return Solution(problem.setting, fit.field, uncertainty, report, fit.history, problem)
