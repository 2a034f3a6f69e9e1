"""pinnwright with no option but `tol`. The time is all of it after import: parsing, search, fit, report."""

from pathlib import Path

from measure import Trace

import pinnwright as pw

PROBLEMS = Path(__file__).parents[1] / "problems"


def run(problem: str, trace: Trace, tol: float, seed: int) -> None:
    trace.start()
    solution = pw.solve(pw.Problem.from_file(PROBLEMS / f"{problem}.toml"), tol=tol, seed=seed)
    trace.record(solution, tol=tol, solved=bool(solution.report.verdict == "solved"))
