"""pinnwright with no option but `tol`. The time is all of it after import: parsing, search, fit, report."""

import contextlib
import tempfile

import numpy as np
from measure import Trace
from nonlinear import readings
from parts import ANSWERS, keys_of

import pinnwright as pw


def run(problem: str, trace: Trace, tol: float, seed: int) -> None:
    keys, build, solve = keys_of(problem), pw.Problem, pw.solve  # names import lazily
    for key in ("exact", "solver"):  # measuring the true error is off the clock for every solver
        keys.pop(key, None)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if "measured" in keys:
            np.savetxt("readings.csv", readings(), delimiter=",", header="x,t,u", comments="")
        trace.start()
        solution = solve(build(**keys), tol=tol, seed=seed)

    def scored(points: np.ndarray) -> np.ndarray:
        if problem in ANSWERS:
            return np.array([answer.value for answer in solution.report.answers.values()])
        return solution(points).reshape(len(points), -1)[:, :2]  # the velocity, of a flow

    trace.record(scored, tol=tol, solved=bool(solution.report.verdict == "solved"))
