"""The options of a solve, checked and turned into a `Run`."""

import math
import numbers
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pinnwright.arrays import own_jax_settings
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


@own_jax_settings()
def run_of(
    problem: Problem,
    tol: float | None,
    max_seconds: float | None,
    seed: int | None,
    device: str | None = None,
    answer_tol: float | None = None,
    progress: Progress = None,
) -> Run:
    """An option that is None comes from the problem's [solver] table, or else from `DEFAULTS`."""
    given = {"tol": tol, "answer_tol": answer_tol, "max_seconds": max_seconds, "seed": seed, "device": device}
    given = {key: value for key, value in given.items() if value is not None}
    check_problem(problem)
    began, stated = time.perf_counter(), problem.spec.solver | given
    found: dict[str, Any] = DEFAULTS | stated
    _check_options(problem, found)
    if progress and not (progress is True or callable(progress)):
        raise ProblemError(f"`progress` is True, or a function of a line of text, not {quote(progress)}.")
    write = progress if callable(progress) else partial(print, file=sys.stderr, flush=True)
    allowed = found["max_seconds"] - min(problem.reading_seconds, READING_SHARE * found["max_seconds"])
    deadline = team.agreed(began + allowed)
    return Run(
        tol=float(found["tol"]),
        seed=int(found["seed"]),
        deadline=deadline,
        progress=lambda line: write(f"{time.perf_counter() - began:.1f} s, {line}") if progress else None,
        is_watched=bool(progress),
        device=found["device"],
        cutoff=FIT_GRACE.cutoff(deadline, allowed),
        answer_tol=found["answer_tol"] and float(found["answer_tol"]),
        has_tol="tol" in stated,
        enough=None if stated.keys() & {"tol", "answer_tol"} else ENOUGH,
    )


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ProblemError(f"A Problem is needed, not {quote(problem)}. For a file, use Problem.from_file.")


def _check_options(problem: Problem, options: dict[str, Any]) -> None:
    for key, most in (("tol", 1), ("answer_tol", 1), ("max_seconds", math.inf)):
        value, wanted = options[key], f"`{key}` is a number above 0" + " and up to 1" * (most == 1)
        if isinstance(value, str):
            raise ProblemError(f"""{wanted}, not {quote(f'"{value}"')}. Write it without quotes.""")
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if value is not None and not (is_number and 0 < float(value) <= most):
            raise ProblemError(f"{wanted}, not {quote(value)}.")
    if options["answer_tol"] and not (problem.questions or problem.stated.find or problem.pencil):
        raise ProblemError(
            "`answer_tol` is for the answers under [ask], and there are none. Ask one, or give `tol`."
        )
    if not isinstance(options["seed"], numbers.Integral) or options["seed"] < 0:
        raise ProblemError(f"`seed` is a whole number from 0 up, not {quote(options['seed'])}.")
    if options["device"] not in ("auto", "cpu", "gpu"):
        raise ProblemError(f"`device` is auto, cpu or gpu, not {quote(options['device'])}.")
