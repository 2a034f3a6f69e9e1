"""pinnwright with no option but `tol`. The time is all of it after import: parsing, search, fit, report."""

import tomllib
from pathlib import Path

from measure import Trace

import pinnwright as pw

PROBLEMS = Path(__file__).parents[1] / "problems"


def run(problem: str, trace: Trace, tol: float, seed: int) -> None:
    text, build, solve = (
        (PROBLEMS / f"{problem}.toml").read_text(),
        pw.Problem,
        pw.solve,
    )  # names import lazily
    trace.start()
    keys = tomllib.loads(text)
    del keys["exact"]  # measuring the true error is off the clock for every solver
    solution = solve(build(**keys), tol=tol, seed=seed)
    trace.record(solution, tol=tol, solved=bool(solution.report.verdict == "solved"))
