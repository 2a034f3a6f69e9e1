"""One problem at several values."""

import csv
import json

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.cli import main

TEXT = """
equation = "u_xx = u/k"
domain = "box(x=[0, 1])"
conditions = ["u(0) = 1", "u_x(1) = 0"]
let = {k = 1}
ask = {"=tip" = "u(1)"}
"""


def test_a_value_that_fails_loses_no_other(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fin.toml").write_text(TEXT)
    assert (
        main(
            [
                "solve",
                "fin.toml",
                "--sweep",
                "k=1,0,0.25",
                "--json",
                "--export",
                "out.csv",
                "--plot",
                "out.png",
            ]
        )
        == 1
    )
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["verdict"] for row in rows] == ["solved", "inaccurate", "solved"]
    header, *table = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["k", "'=tip", "'=tip_error", "verdict"]
    assert [float(table[i][1]) for i in (0, 2)] == pytest.approx(1 / np.cosh([1, 2]))
    assert (tmp_path / "out.png").stat().st_size > 1000
    assert (
        main(["solve", "fin.toml", "--sweep", "h=1,2"]) == main(["solve", "fin.toml", "--sweep", "k=a"]) == 2
    )


def test_questions_with_clashing_names_lose_no_column():
    ask = {"k": "u(0.5)", "k_error": "u(0.25)"}
    problem = pw.Problem("u_xx = k", "box(x=[0, 1])", "u = 0", let={"k": 1}, ask=ask)
    header, row = csv.reader(pw.sweep(problem, "k", [2]).to_csv().splitlines())
    assert header == ["k", "k", "k_error", "k_error", "k_error_error", "verdict"]
    assert [float(cell) for cell in row[:-1]] == pytest.approx([2, -1 / 4, 0, -3 / 16, 0], abs=1e-9)


def test_a_sweep_follows_its_branch_and_reuses_its_cells():
    problem = pw.Problem(
        "u_xx + k*exp(u) = 0",
        "box(x=[0, 1])",
        "u = 0",
        let={"k": 2},
        guess="3*sin(pi*x)",
        ask={"top": "u(0.5)"},
    )
    angles = np.array([2.1, 2.0, 1.9, 1.5, 1.25])
    found = pw.sweep(problem, "k", 8 * angles**2 / np.cosh(angles) ** 2)
    for answer, truth in zip(found.answers["top"], 2 * np.log(np.cosh(angles)), strict=True):
        assert abs(answer.value - truth) <= answer.error
    assert found.reports[1].method["fits"] == 1
    assert str(found).count("solved") == 5


def test_a_sweep_that_moves_a_narrow_source_follows_it():
    let, ask = {"a": 0.2, "f": "exp(-((x - a)/1e-4)^2)/1e-4/sqrt(pi)"}, {"end": "u_x(0)"}
    found = pw.sweep(
        pw.Problem("-u_xx = f + 1e-9*u^2", "box(x=[0, 1])", "u = 0", let=let, ask=ask), "a", [0.2, 0.37, 0.8]
    )
    assert [answer.value for answer in found.answers["end"]] == pytest.approx([0.8, 0.63, 0.2], rel=1e-5)


def test_a_sweep_in_time():
    """Burgers' travelling front, whose width is the viscosity."""
    let = {"nu": 0.1, "front": "1 - tanh((x - t)/(2*nu))"}
    conditions, ask = ["u = front on t == 0", "u = front"], {"late": "u(0.6, 0.5)"}
    problem = pw.Problem(
        "u_t + u*u_x = nu*u_xx", "box(x=[-1, 1])", conditions, time=[0, 0.5], let=let, ask=ask
    )
    viscosities = np.array([0.1, 0.101, 0.04, 0.5])
    found = pw.sweep(problem, "nu", viscosities, tol=1e-5)
    for answer, truth in zip(found.answers["late"], 1 - np.tanh(0.05 / viscosities), strict=True):
        assert abs(answer.value - truth) <= answer.error


def test_a_sweep_in_time_takes_each_branch_from_its_own_start():
    problem = pw.Problem(
        "u*u_t = 1", None, "u = s on t == 0", time=[0, 2], let={"s": -1}, ask={"end": "u(2)"}
    )
    found = pw.sweep(problem, "s", [-1, 0.001])
    assert [answer.value for answer in found.answers["end"]] == pytest.approx([-(5**0.5), (4 + 1e-6) ** 0.5])


def test_a_start_on_another_branch_yields_to_the_initial_data():
    problem = pw.Problem("u*u_t = 1", None, "u = s on t == 0", time=[0, 2], let={"s": -1})
    assert pw.solve(problem.changed({"s": 0.5}), start=pw.solve(problem))(2.0) == pytest.approx(4.25**0.5)


@pytest.mark.parametrize(
    ("equation", "start", "end", "value", "truth"),
    [
        ("u_t = cos(2*pi*k*t)", "0", 2, 50, 0.04),  # a step of 1% is a whole period
        ("u_t = u - u^3", "k", 10, 0, np.exp(10)),  # it is far from linear within any usual step
        ("u_t = k*u^2", "1", 1, 0.99, 1e4),  # the first step crosses a blow-up
        ("u_t = exp(-((t - k)/0.02)^2)", "0", 50.01, 50, -np.exp(-0.25)),
    ],
)
def test_a_sensitivity_finds_its_own_step(equation, start, end, value, truth):
    ask = {"slope": f"sensitivity(u({end}), k)"}
    problem = pw.Problem(equation, None, f"u = {start} on t == 0", time=[0, end], let={"k": value}, ask=ask)
    found = pw.solve(problem).report.answers["slope"]
    assert abs(found.value - truth) <= found.error < 0.01 * abs(truth)


@pytest.mark.parametrize(
    ("problem", "keys", "question", "right"),
    [
        (("u_t = where(u < 0.5, 1, 2)", None, "u = s/10 on t == 0"), {"time": [0, 1]}, "u(1)", 0.2),
        (("u_t = delta(t - s/2) - u", None, "u = 0 on t == 0"), {"time": [0, 1]}, "u(1)", np.exp(-0.5) / 2),
        (("u_xx = 1j*s", "box(x=[0, 1])", "u = 0"), {}, "u(0.5)", -0.125j),
        (
            ("u_t + s*u_x = 0", "box(x=[0, 1])", ["u = 0 on t == 0", "u = 1 on x == 0"]),
            {"time": [0, 0.6]},
            "reaches(u, 0.5, x=0.4)",
            -0.4,
        ),
    ],
    ids=["a switch", "an impulse", "a complex value", "a front"],
)
def test_a_sensitivity_that_no_plain_tangent_gives(problem, keys, question, right):
    ask = {"slope": f"sensitivity({question}, s)"}
    found = pw.solve(pw.Problem(*problem, let={"s": 1}, ask=ask, **keys), tol=1e-5).report.answers["slope"]
    assert abs(complex(found.value, found.imag or 0) - right) < found.error < 0.02
