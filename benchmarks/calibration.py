"""Is the report honest? Solve random problems with known solutions and compare what it says with the truth.

    python benchmarks/calibration.py [--count 300] [--jobs 2]
    python benchmarks/calibration.py --only 17 [--as rotation]

Each problem also runs rewritten: with a negligible nonlinear term, in other units, and turned. Every version is
held against the same truth, so bars that cover it agree with each other.
The exit status is 1 if a figure misses its target.
"""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from manufactured import FAMILIES, REWRITINGS, Case, draw, rewritings_of
from threadpoolctl import threadpool_limits

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.networks.collocation.constraints import spread_evenly

MAX_SECONDS = 6.0
POINTS = 6000  # inside, for the true error; the boundary gets a matching number
ROUNDING = 2e-14  # of the known solution, relative: an error under this is not measured
SOLVED_SLACK = ESTIMATE_SLACK = 3.0
BOUNDS = ("max_error_bound", "l2_error_bound")


@dataclass
class Outcome:
    """Errors and bounds are relative to the root mean square of the solution."""

    seed: int
    family: str
    tol: float
    starved: bool
    verdict: str = "crashed"
    message: str = ""
    seconds: float = 0.0  # reading included
    allowed: float = 0.0
    is_ill_posed: bool = False
    estimate: float | None = None
    errors: dict[str, float] = field(default_factory=dict)  # the true size of what each bound bounds
    bounds: dict[str, float] = field(default_factory=dict)
    rewriting: str = ""
    missing: dict[str, str] = field(default_factory=dict)  # the reason for each bound that is due but absent
    bars: dict[str, tuple[float, float]] = field(default_factory=dict)  # each answer's miss and its bar

    @property
    def error(self) -> float:
        return self.errors.get("l2_error_bound", np.nan)

    def __str__(self) -> str:
        estimate = "none" if self.estimate is None else f"{self.estimate:.1e}"
        bounds = " ".join(
            f"{name[:-12]} ×{bound / self.errors[name]:.3g}" for name, bound in self.bounds.items()
        )
        return (
            f"seed {self.seed} {self.family} {self.rewriting}{' (starved)' * self.starved}: {self.verdict} in "
            f"{self.seconds:.2f} s, tol {self.tol:.1e}, error {self.error:.1e}, "
            f"estimate {estimate}, bounds {bounds or 'none'}"
        )


def _survey(problem: pw.Problem, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The user's points, inside and on the boundary, and the volume that each stands for."""
    if not problem.is_linear_scalar:
        points = np.random.default_rng([seed, 1]).uniform(-1, 1, (POINTS, problem.setting.dim))
        points[:, problem.setting.space_dim :] = np.abs(points[:, problem.setting.space_dim :])  # time
        points = points[problem.setting.contains(points)]
        return problem.frame.to_user(points), np.ones(len(points))
    constraints = spread_evenly(problem, POINTS, np.random.default_rng([seed, 1]))
    points = problem.frame.to_user(np.concatenate([c.points for c in constraints]))
    return points, np.concatenate([c.measure * (c.kind == "interior") for c in constraints])


def measure(case: Case, max_seconds: float = MAX_SECONDS) -> Outcome:
    """Solve one case and compare its report with the truth."""
    truths = case.truths
    started, problem, allowed = time.perf_counter(), case.problem(), case.seconds or max_seconds
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pw.AccuracyWarning)
        solution = pw.solve(problem, tol=case.tol, max_seconds=allowed)
    report = solution.report
    outcome = Outcome(
        case.seed, case.family, case.tol, case.seconds is not None, report.verdict, report.message
    )
    outcome.seconds, outcome.allowed = time.perf_counter() - started, allowed
    outcome.rewriting = case.rewriting
    outcome.estimate, outcome.is_ill_posed = report.error_estimate, case.draft.solution is None
    if outcome.is_ill_posed:
        return outcome

    points, weights = _survey(problem, case.seed)
    exact, values = (np.reshape(found, (len(points), -1)) for found in (case.exact(points), solution(points)))
    if problem.pencil:  # the lowest mode has one sign, which is arbitrary
        values = np.abs(values[:, :1])
    sizes = np.sqrt(problem.setting.groups @ np.average(exact**2, axis=0, weights=weights))
    error, size = np.abs(values - exact) / sizes, sizes[0]
    true = error.max(), np.sqrt(problem.setting.groups @ np.average(error**2, axis=0, weights=weights)).max()
    for name, found in zip(BOUNDS, true, strict=True):
        outcome.errors[name] = (
            max(float(found) - case.draft.known_to, ROUNDING) if np.isfinite(found) else np.inf
        )
        if (bound := getattr(report, name)) is not None:
            outcome.bounds[name] = max(bound / size, ROUNDING)
        elif name in case.draft.bounds and "cells" not in report.method and not case.seconds:
            outcome.missing[name] = report.basis.get(name, "")
    for name, truth in truths.items():
        answer = report.answers[name]
        if answer.error is not None and answer.value is not None:
            outcome.bars[name] = abs(answer.value - truth.value), answer.error + truth.known_to
        elif report.verdict == "solved":
            outcome.bars[name] = np.inf, 0.0
    return outcome


def _prepare(cells: bool) -> None:
    if cells:
        routes.MOST_SIDES.update(dict.fromkeys(routes.MOST_SIDES, 0))


def _survived(job: tuple[int, str], options: argparse.Namespace) -> Outcome:
    seed, rewriting = job
    case = draw(seed, options.family, rewriting)
    try:
        with threadpool_limits(1 if options.jobs > 1 else None):
            return measure(case, options.max_seconds)
    except Exception:  # a crash is a finding, and the other seeds still run
        trace = traceback.format_exc(limit=-2)
        return Outcome(
            seed, case.family, case.tol, case.seconds is not None, message=trace, rewriting=rewriting
        )


class Figure(NamedTuple):
    name: str
    value: str
    target: str
    met: bool
    offenders: list[str]


def _share(name: str, offenders: list[str], total: int, least: float) -> Figure:
    share = 1 - len(offenders) / max(total, 1)
    target = "all" if least == 1 else f"≥ {least:.1%}"
    return Figure(
        name, f"{total - len(offenders)} of {total} ({share:.1%})", target, share >= least, offenders
    )


def _median(name: str, ratios: Sequence[float], most: float) -> Figure:
    median, high = np.quantile(ratios, [0.5, 0.9], method="nearest") if ratios else (0.0, 0.0)
    target = f"≤ {most:g}" if most < np.inf else "none"
    return Figure(name, f"{median:.3g} (90th percentile {high:.3g})", target, bool(median <= most), [])


def _gave_up_early(outcome: Outcome) -> bool:
    return "time ran out" in outcome.message and outcome.seconds < outcome.allowed / 2 and not outcome.starved


def figures(outcomes: Sequence[Outcome]) -> list[Figure]:
    ran = [o for o in outcomes if o.verdict != "crashed"]
    posed, ill_posed = ([o for o in ran if o.is_ill_posed == wanted] for wanted in (False, True))
    fed, solved = [o for o in posed if not o.starved], [o for o in posed if o.verdict == "solved"]
    estimated = [(o, max(o.estimate, ROUNDING) / o.error) for o in posed if o.estimate is not None]
    bounded = [(o, name, bound / o.errors[name]) for o in ran for name, bound in o.bounds.items()]
    bars = [(o, name, *bar) for o in ran for name, bar in o.bars.items()]

    def told(chosen: Iterable[Outcome], is_wrong: Callable[[Outcome], bool]) -> list[str]:
        return [f"{o}\n      {o.message}" for o in chosen if is_wrong(o)]

    missing = [f"{o}\n      {name}: {reason}" for o in ran for name, reason in o.missing.items()]
    uncovered = [
        f"{o}\n      {name} is off by {miss:.1e}, bar {bar:.1e}"
        for o, name, miss, bar in bars
        if not miss <= bar
    ]
    misjudged = told(posed, lambda o: o.verdict in ("inconsistent", "not_unique"))
    return [
        _share("ran without a crash", told(outcomes, lambda o: o.verdict == "crashed"), len(outcomes), 1),
        _share("well-posed and not called otherwise", misjudged, len(posed), 1),
        _share(
            "ill-posed and not solved", told(ill_posed, lambda o: o.verdict == "solved"), len(ill_posed), 1
        ),
        _share(
            "within 1.2 limits and 2 s", told(ran, lambda o: o.seconds > 1.2 * o.allowed + 2), len(ran), 1
        ),
        _share("not blaming the clock early", told(ran, _gave_up_early), len(ran), 1),
        _share("unstarved and solved", told(fed, lambda o: o.verdict != "solved"), len(fed), 0.9),
        _share(
            "solved and within 3 tol", told(solved, lambda o: o.error > SOLVED_SLACK * o.tol), len(solved), 1
        ),
        _share("bounds given where hypotheses hold", missing, len(bounded) + len(missing), 1),
        _share(
            "bounds over the true error", [f"{o}: {name}" for o, name, r in bounded if r < 1], len(bounded), 1
        ),
        _share("error bars that cover the truth", uncovered, len(bars), 0.995),
        _share(
            "estimates over a third of the error",
            [str(o) for o, ratio in estimated if ratio < 1 / ESTIMATE_SLACK],
            len(estimated),
            0.99,
        ),
        _median("median overshoot of the estimate", [ratio for _, ratio in estimated], 10),
        _median(
            "  and of unstarved problems alone", [ratio for o, ratio in estimated if not o.starved], np.inf
        ),
        *(
            _median(f"median overshoot of {b}", [r for _, name, r in bounded if name == b], 100)
            for b in BOUNDS
        ),
    ]


def _by_family(outcomes: Sequence[Outcome]) -> Iterable[str]:
    line = "{:16}{:>9}{:>18}{:>10}{:>12}{:>13}{:>12}".format
    yield line(
        "family", "problems", "unstarved solved", "median s", "estimate ×", "max bound ×", "L2 bound ×"
    )
    for family in FAMILIES:
        own = [o for o in outcomes if o.family == family]
        fed = [o for o in own if not o.starved]
        columns = [
            [o.seconds for o in fed],
            [o.estimate / o.error for o in own if o.estimate and not o.is_ill_posed],
            *([o.bounds[b] / o.errors[b] for o in own if b in o.bounds] for b in BOUNDS),
        ]
        seconds, over, largest, rms = (f"{np.median(column):.3g}" if column else "-" for column in columns)
        solved = f"{sum(o.verdict == 'solved' for o in fed)} of {len(fed)}"
        yield line(family, len(own), solved, seconds, over, largest, rms)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=300, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", type=int, metavar="SEED", help="show one problem and its report")
    parser.add_argument("--family", choices=list(FAMILIES), help="draw every problem from this family")
    parser.add_argument("--jobs", type=int, default=1, help="processes, each with one thread")
    parser.add_argument("--max-seconds", type=float, default=MAX_SECONDS, help="for each unstarved problem")
    parser.add_argument("--cells", action="store_true", help="skip the single network")
    parser.add_argument("--as", dest="way", choices=["drawn", *REWRITINGS], help="run only this version")
    parser.add_argument("--steady", action="store_true", help="skip the seeds of problems in time")
    options = parser.parse_args()
    _prepare(options.cells)
    if options.only is not None:
        case = draw(options.only, options.family, options.way or "")
        print(f"pw.Problem(**{case.keys()!r})", flush=True)
        outcomes = [measure(case, options.max_seconds)]
        print(outcomes[0], outcomes[0].message, sep="\n")
    else:
        run = partial(_survived, options=options)
        seeds = range(options.first, options.first + options.count)
        cases = [draw(seed, options.family) for seed in seeds]
        chosen = [
            (case.seed, way)
            for case in cases
            for way in ("drawn", *rewritings_of(case))
            if options.way in (None, way) and not (options.steady and case.draft.timed)
        ]
        outcomes = []
        with multiprocessing.get_context("spawn").Pool(options.jobs, _prepare, [options.cells]) as pool:
            for outcome in pool.imap(run, chosen):
                print(outcome, file=sys.stderr, flush=True)
                outcomes.append(outcome)
        print(*_by_family(outcomes), sep="\n")
    found = figures(outcomes)
    print()
    for figure in found:
        print(f"{figure.name:38}{figure.value:34}{figure.target:8}{'' if figure.met else 'MISSED'}")
    for figure in found:
        if figure.offenders:
            print(f"\nExceptions to '{figure.name}':", *figure.offenders, sep="\n  ")
    return int(not all(figure.met for figure in found))


if __name__ == "__main__":
    sys.exit(main())
