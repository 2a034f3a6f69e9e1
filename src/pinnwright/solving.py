"""`solve` and `verify`: a method fits, the evidence is judged, and the questions are answered."""

from __future__ import annotations

import contextlib
import importlib
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pinnwright import clock
from pinnwright.adaptive.method import Adaptive
from pinnwright.arrays import own_jax_settings
from pinnwright.cells.steady.eigenvalues import ComplexModes
from pinnwright.concluding import concluded, preview, unfitted, with_questions
from pinnwright.contract import Method, Result, Run, error_of
from pinnwright.errors import AccuracyWarning, Diverged, ProblemError, quote, suggest
from pinnwright.fields.sources import of_field
from pinnwright.files.output import PathLike
from pinnwright.language.nodes import Node
from pinnwright.linalg.team import now
from pinnwright.linalg.threads import blas_threads
from pinnwright.options import DEFAULTS, LAST_GRACE, Progress, run_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Source
from pinnwright.results.solution import Solution
from pinnwright.running import fit_with
from pinnwright.studies.answering import with_answers_within
from pinnwright.studies.digits import above_the_noise, is_noisy, with_digits
from pinnwright.studies.point_values import with_paths
from pinnwright.studies.sensitivities import by_differences, exact_names, with_tangents
from pinnwright.studies.trials import Trials, following
from pinnwright.verification.audit import against, for_a_stranger, with_narrow_flaws
from pinnwright.verification.foreign import field_of
from pinnwright.verification.report import Answer, Report

METHODS = {  # imported when asked for, since most start JAX
    "adaptive": ("adaptive.method", "Adaptive"),
    "gauss-newton": ("networks.training.gauss_newton", "GaussNewton"),
    "gradient-descent": ("networks.training.gradient_descent", "GradientDescent"),
    "kernel-flow": ("networks.training.kernel_flow", "KernelFlow"),
}
REFERENCE_SHARE = 0.25  # of the time allowed, for the fit that another method is judged against
SOLVES_PER_NAME = 4  # what the four solves of a sensitivity cost, at most
REFERENCE_GAIN = 0.05  # the reference fit's tolerance over the one asked for
LOOSEST_REFERENCE, TIGHTEST_REFERENCE = 1e-4, 1e-12  # the limits of that tolerance
FREE_CONSTANT = (
    " But first subtract its mean: a constant is free here, and the solution with mean zero is meant."
)
SHARP_LAW = "a law that jumps with an unknown"
NO_TIME = "The time ran out before a first fit was made, so there are no values. Raise `max_seconds`."
NO_REFERENCE = "Newton's method found no solution to judge this one by, so its error cannot be told."
NO_START = (
    "Newton's method failed from its start, even for the least part of the load, so there are no values. "
    "Give a `guess` at which every formula has a value."
)
NO_VALUE = (
    "A formula has no value at some point, so there are no values. A condition may divide by the radius on an axis, "
    "where none is needed."
)
NO_FIRST_STEP = (
    "Even the shortest first step failed, so there are no values. At the initial data a formula may have no value, or "
    "the rate of an unknown may be infinite. Start a little way from that state."
)


def solve(
    problem: Problem,
    method: Method | str | None = None,
    *,
    tol: float | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    progress: Progress = None,
    checkpoint: PathLike | None = None,
    start: Solution | None = None,
    answer_tol: float | None = None,
) -> Solution:
    """Solve to a relative L2 error of `tol`. Arguments left out come from the problem's `[solver]` table.

    With `answer_tol`, each answer's bar must be within that share of its value; and `tol` holds only if it is given.
    `progress` is a function that takes a line of text, or True to print those lines.
    With `checkpoint`, the fit's state is kept in that file, and the fit resumes from it if it exists.
    `start` is the solution of a nearby problem, from which Newton's method or a trainer starts in place of `guess`.
    A verdict other than `solved` warns with `AccuracyWarning`; the solution is returned all the same.
    """
    run = run_of(problem, tol, max_seconds, seed, device, answer_tol, progress)
    return _announced(solve_after(None, problem, method, run, checkpoint, start))


@own_jax_settings()
def solve_after(
    last: Solution | None,
    problem: Problem,
    method: Method | str | None,
    run: Run,
    checkpoint: PathLike | None = None,
    start: Solution | None = None,
) -> Solution:
    """Solve with no warning. `last` is the solution at another value of a number."""
    started = now()
    chosen, problem = _method(problem, method), problem.faceted_for(run.enough or run.answer_tol or run.tol)
    is_adaptive = isinstance(chosen, Adaptive)
    if start is not None:
        run = replace(run, start=_source(start, problem), start_field=start.field)
    if (problem.pencil or problem.contacts or problem.sharp_tests) and not is_adaptive:
        what = "[eigen]" if problem.pencil else "`jump`" if problem.contacts else SHARP_LAW
        raise ProblemError(f"The method {quote(chosen.name)} cannot take {what}. Use the default method.")
    if checkpoint is not None and (problem.is_fitted or problem.sensitivities):
        raise ProblemError(
            "A checkpoint holds one fit, and constants and sensitivities take several. Leave it out."
        )
    once, run = partial(_studied, chosen, checkpoint), following(run, problem, last)
    may_repeat = is_adaptive and checkpoint is None and not is_noisy(problem)
    first = partial(above_the_noise, once) if may_repeat else once
    with clock.holding_interrupts() if is_adaptive else contextlib.nullcontext() as interrupt:
        if run.answer_tol is None:
            solution = with_paths(first(problem, run), problem, run)
            solution = with_digits(once if may_repeat else None, problem, solution, run)
        else:
            solution = with_answers_within(first, problem, run)
    return _timed(_stopped_by(interrupt, solution), started)


def _studied(method: Method, checkpoint: PathLike | None, problem: Problem, run: Run) -> Solution:
    """One solve, or as many as its constants and sensitivities take."""
    once, is_adaptive = partial(_solved, method, checkpoint), isinstance(method, Adaptive)
    if not (problem.is_fitted or problem.sensitivities):
        return once(problem, run)
    cutoff = LAST_GRACE.cutoff(run.deadline, run.seconds_left)
    exact = exact_names(problem) if is_adaptive and not problem.is_fitted else []
    names = {leaf.value[1] for leaf in problem.sensitivities} - set(exact)
    own = replace(run, deadline=now() + run.seconds_left / (1 + SOLVES_PER_NAME * len(names)))
    if problem.is_fitted:
        from pinnwright.studies.constants import with_constants  # SciPy's statistics are slow to import

        solution, found = with_constants(problem, once, own, is_adaptive), dict[Node, Answer]()
    else:
        solution, found = with_tangents(problem, exact, once, own)
    if not solution.is_interrupted:
        trials = Trials(partial(_studied, method, None), run, solution, count=1)
        found |= by_differences(problem, [own for own in problem.sensitivities if own not in found], trials)
        solution = replace(solution, stopped="interrupt") if trials.is_interrupted else solution
    return with_questions(solution, problem.spec.ask, found, cutoff)


def _solved(method: Method, checkpoint: PathLike | None, problem: Problem, run: Run) -> Solution:
    allowed = run.seconds_left
    spared = 0.0 if isinstance(method, Adaptive) else REFERENCE_SHARE * allowed
    own = replace(run, deadline=run.deadline - spared)
    own = replace(own, preview=partial(preview, problem)) if run.is_watched else own
    try:
        fit = fit_with(method, problem, own, checkpoint)
    except clock.OutOfTime:
        return unfitted(problem, method.name, run.tol, NO_TIME)
    except Diverged:
        cause = NO_VALUE if problem.statement.is_linear else NO_START
        return unfitted(problem, method.name, run.tol, NO_FIRST_STEP if problem.spec.time else cause)
    except ComplexModes:
        eigen = dict(problem.spec.eigen or {})
        eigen["near"] = f"{eigen['near']!r}+0j"
        return _solved(method, None, problem.changed({}, eigen=eigen), run)
    advice = "Give the method more steps, points or width, loosen `tol`, or use the default method."
    fit = replace(fit, description={"name": method.name} | fit.description)
    return _concluded(problem, fit, run, allowed, advice)


class Audit(Report):
    """The report on a model that was audited, which can also draw it."""

    def __init__(self, solution: Solution):
        super().__init__(**vars(solution.report))
        self._solution = solution

    def plot(self, kind: str = "error", **options: Any) -> Any:
        """Where the model is wrong. Other kinds, and the options, are those of `Solution.plot`."""
        return self._solution.plot(kind, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        """The model itself stays behind."""
        return Report.from_dict, (self.to_dict(),)


def verify(
    problem: Problem,
    function: Callable[..., Any],
    *,
    batched: bool = False,
    tol: float | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
) -> Audit:
    """The report on anyone's approximate solution.

    `function` takes one point, time last, in the user's units. It returns the value, in which case JAX
    must be able to differentiate it, or the value, the gradient and the Hessian. With several unknowns
    each of those has a first axis for them. If `batched`, it takes (n, d) points and returns values only.
    A `torch.nn.Module` is taken in that way.
    """
    started, run = now(), run_of(problem, tol, max_seconds, seed)
    if problem.is_fitted or problem.sensitivities or problem.pencil:
        raise ProblemError("`verify` cannot take [find], [eigen], an integral condition or a sensitivity.")
    if problem.sharp_tests:
        raise ProblemError(f"`verify` cannot take {SHARP_LAW}. Write the step as a steep `tanh`.")
    advice = "Train it further, with more points there." + FREE_CONSTANT * problem.floats
    with own_jax_settings():
        fit = Result(field_of(function, problem.setting, batched), {"name": "verify"})
        solution = _concluded(problem, fit, run, run.deadline - started, advice)
        solution = with_digits(None, problem, solution, run)
    return Audit(_announced(_timed(solution, started)))


def _source(start: Solution, problem: Problem) -> Source:
    if not isinstance(start, Solution):
        raise ProblemError(f"`start` is a Solution, not {quote(start)}. For a formula, use the key `guess`.")
    theirs, ours = (
        f"{', '.join(s.component_names)} of {', '.join(s.names)}" for s in (start.setting, problem.setting)
    )
    if (start.setting.count, start.setting.dim) != (problem.setting.count, problem.setting.dim):
        raise ProblemError(f"`start` holds {quote(theirs)}, and this problem needs {quote(ours)}.")
    return of_field(start.field, start.setting.frame, problem.frame)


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
        are_its_own = problem.spec.solver.get("method", name) == name  # and not those of a method it replaces
        return kind.from_options(options if are_its_own else {})
    if options and method is None:
        raise ProblemError(
            f"The default method chooses its own size, so {quote(next(iter(options)))} is not allowed. "
            "Remove it, or name another `method`."
        )
    return kind()


def _concluded(problem: Problem, fit: Result, run: Run, allowed: float, advice: str) -> Solution:
    """Return the solution of a fit. One with no evidence of its own is judged by its distance to a better one."""
    evidence, cutoff, name = fit.evidence, LAST_GRACE.cutoff(run.deadline, allowed), fit.description["name"]
    if evidence is None:
        reference = _reference(problem, fit, run, max(run.seconds_left, REFERENCE_SHARE * allowed))
        if reference is None or (evidence := reference.evidence) is None:
            return unfitted(problem, name, run.tol, NO_REFERENCE, fit.field)
        cutoff, pair = max(cutoff, LAST_GRACE.cutoff(now(), 0.0)), (fit.field, reference.field)
        if name == "verify":
            evidence = for_a_stranger(problem, fit.field, evidence, run.seed)
        evidence = against(problem.setting, *pair, evidence, advice)
        if name == "verify":
            evidence = with_narrow_flaws(problem.setting, *pair, evidence, run.seed, run.seconds_left)
    with blas_threads(1), clock.holding_interrupts() as interrupt:
        solution = concluded(problem, fit, evidence, run, cutoff)
    return _stopped_by(interrupt, solution)


def _reference(problem: Problem, fit: Result, run: Run, seconds: float) -> Result | None:
    """A better fit by the default method, to judge another's by. None if Newton's method finds none."""
    stricter = max(min(REFERENCE_GAIN * run.tol, LOOSEST_REFERENCE), TIGHTEST_REFERENCE)
    device = "auto" if run.device == "gpu" else run.device
    own = Run(stricter, run.seed, now() + seconds, run.progress, device=device)
    # Of several solutions, the nearest judges. Failing that start, the problem's own is tried.
    nearest = run.start if problem.statement.is_linear else of_field(fit.field, problem.frame, problem.frame)
    found = None
    for start in [nearest, None] if nearest else [None]:
        with contextlib.suppress(Diverged):
            found = Adaptive().fit(problem, replace(own, start=start))
            if error_of(found) < math.inf:
                break
    return found


def _stopped_by(interrupt: threading.Event | None, solution: Solution) -> Solution:
    return replace(solution, stopped="interrupt") if interrupt and interrupt.is_set() else solution


def _timed(solution: Solution, started: float) -> Solution:
    return replace(solution, report=replace(solution.report, seconds=now() - started))


def _announced(solution: Solution) -> Solution:
    if (report := solution.report).verdict != "solved":
        warnings.warn(f"{report.verdict}: {report.message}", AccuracyWarning, stacklevel=3)
    return solution
