"""A signal keeps what is finished, and solves leave the process's threads as they found them."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import pinnwright as pw
from pinnwright import sweeping
from pinnwright.cli import main

ROD = """
equation = "-k*u_xx = 2"
domain = "box(x=[0, 1])"
conditions = ["u = 0"]
let = {k = 1}
ask = {middle = "u(0.5)"}
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_sweep_that_is_stopped_keeps_its_rows(stop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rod.toml").write_text(ROD)
    solve_after = sweeping.solve_after

    def stopped_at_the_third(last, problem, *others):
        if float(problem.spec.let["k"]) == 4:
            signal.raise_signal(stop)
        return solve_after(last, problem, *others)

    monkeypatch.setattr(sweeping, "solve_after", stopped_at_the_third)
    assert main(["solve", "rod.toml", "--sweep", "k=1,2,4,8", "--export", "rows.csv"]) != 0
    rows = np.genfromtxt("rows.csv", delimiter=",", names=True)
    assert rows["middle"] == pytest.approx([1 / 4, 1 / 8])


def blas_threads():
    return {own["filepath"]: own["num_threads"] for own in threadpoolctl.threadpool_info()}


def test_solves_that_overlap_leave_the_threads_as_they_were():
    def solve(waves):
        return pw.solve(pw.Problem(f"-laplace(u) = sin({waves}*x)", "ball(dim=2)", "u = 0"), tol=1e-4)

    solve(1)  # which loads the libraries
    before = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        assert all(own.report.verdict == "solved" for own in pool.map(solve, range(2, 8)))
    assert blas_threads() == before


def test_a_users_limit_on_threads_holds_during_a_solve():
    problem, seen = pw.Problem("u_xx = 2", "box(x=[0, 1])", "u = 0"), []
    pw.solve(problem, pw.KernelFlow(points=20), tol=0.1)
    with threadpoolctl.threadpool_limits(1):
        pw.solve(
            problem,
            pw.KernelFlow(points=20),
            tol=0.1,
            progress=lambda _: seen.extend(blas_threads().values()),
        )
    assert set(seen) == {1}


def test_a_second_export_is_refused_before_anything_is_solved(capsys):
    with pytest.raises(SystemExit):
        main(["solve", "rod.toml", "--export", "a.csv", "--export", "a.vtk"])
    assert "--export may be given only once" in capsys.readouterr().err
