"""The options of a solve, checked and turned into a `Run`."""

import math
import numbers
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pinnwright.contract import Run
from pinnwright.errors import ProblemError, quote
from pinnwright.linalg import team
from pinnwright.problem.problem import Problem

Progress = Callable[[str], None] | bool | None

DEFAULTS: dict[str, Any] = {"tol": 1e-6, "answer_tol": None, "max_seconds": 60.0, "seed": 0, "device": "auto"}
ENOUGH = 1e-3  # with no `tol`, the default is the aim, and this much is solved
READING_SHARE = 0.9  # of the time allowed: the most that reading the problem is charged


class Grace(NamedTuple):
    """How far past the limit of time work may go: a share of the time allowed, and seconds."""

    share: float
    seconds: float

    def cutoff(self, deadline: float, allowed: float) -> float:
        """Return the time at which a step is given up.

        Processes that share a solve must all take the same steps, and so give up nothing midway.
        """
        return deadline + self.share * allowed + self.seconds if team.size() == 1 else math.inf


# Both leave a margin under 1.2 times the limit plus 2 s.
FIT_GRACE = Grace(0.08, 0.8)  # for a fit that nothing can replace
LAST_GRACE = Grace(0.17, 1.25)  # for the answers and the bounds


def run_of(problem: Problem, started: float, progress: Progress, **given: Any) -> Run:
    """An option that is None comes from the problem's [solver] table, or else from `DEFAULTS`."""
    check_problem(problem)
    began = time.perf_counter()
    stated = problem.spec.solver | {key: value for key, value in given.items() if value is not None}
    found = DEFAULTS | stated
    _check_number("tol", found["tol"], most=1)
    _check_number("answer_tol", found["answer_tol"], most=1)
    _check_number("max_seconds", found["max_seconds"])
    if found["answer_tol"] and not (problem.questions or problem.stated.find or problem.pencil):
        raise ProblemError(
            "`answer_tol` is for the answers under [ask], and there are none. Ask one, or give `tol`."
        )
    if not isinstance(found["seed"], numbers.Integral) or found["seed"] < 0:
        raise ProblemError(f"`seed` is a whole number from 0 up, not {quote(found['seed'])}.")
    if found["device"] not in ("auto", "cpu", "gpu"):
        raise ProblemError(f"`device` is auto, cpu or gpu, not {quote(found['device'])}.")
    allowed = found["max_seconds"] - min(problem.reading_seconds, READING_SHARE * found["max_seconds"])
    deadline = team.agreed(started + allowed)
    show = shown_by(progress)
    return Run(
        tol=float(found["tol"]),
        seed=int(found["seed"]),
        deadline=deadline,
        progress=lambda line: show(f"{time.perf_counter() - began:.1f} s, {line}"),
        is_watched=bool(progress),
        device=found["device"],
        cutoff=FIT_GRACE.cutoff(deadline, allowed),
        answer_tol=None if found["answer_tol"] is None else float(found["answer_tol"]),
        enough=None if stated.keys() & {"tol", "answer_tol"} else ENOUGH,
    )


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ProblemError(f"A Problem is needed, not {quote(problem)}. For a file, use Problem.from_file.")


def _check_number(key: str, value: Any, most: float = math.inf) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is None or (is_number and 0 < float(value) <= most):
        return
    wanted = "a number above 0" if most == math.inf else f"a number above 0 and up to {most}"
    hint = ""
    if isinstance(value, str):
        value, hint = f'"{value}"', " Write it without quotes."
    raise ProblemError(f"`{key}` is {wanted}, not {quote(value)}.{hint}")


def shown_by(progress: Progress) -> Callable[[str], None]:
    if progress is True:
        return partial(print, file=sys.stderr, flush=True)
    if progress and not callable(progress):
        raise ProblemError(
            f"`progress` is True, or a function that takes a line of text, not {quote(progress)}."
        )
    return progress or (lambda line: None)
