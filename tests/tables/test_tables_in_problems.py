"""What a problem makes of a table's header and of its rows."""

import numpy as np
import pytest

import pinnwright as pw

SQUARE, ROD = "box(x=[0, 1], y=[0, 1])", "box(x=[0, 1])"


def solved(folder, text, *problem, **keys):
    (folder / "g.csv").write_text(text, encoding="utf-8")
    solution = pw.solve(pw.Problem(*problem, let={"g": "table('g.csv')"}, folder=folder, **keys))
    assert solution.report.verdict == "solved"
    return solution


@pytest.mark.parametrize("header", ["x,y,g", "y,x,g", "g,x,y", "y,g,x", "Y,X,G", "G,Y,X"])
def test_columns_are_bound_by_name(header, tmp_path):
    corners = [{"x": x, "y": y, "g": x + 10 * y} for x in (0, 1) for y in (0, 1)]
    rows = [",".join(str(corner[name]) for name in header.lower().split(",")) for corner in corners]
    solution = solved(tmp_path, "\n".join([header, *rows]), "laplace(u) = 0", SQUARE, ["u = g(x, y)"])
    assert solution.ask("u(0.25, 0.75)").value == pytest.approx(7.75)
    assert solution.ask("g(0.25, 0.75)").value == pytest.approx(7.75)
    assert any("by their names" in note for note in solution.report.notes) == (header != "x,y,g")


@pytest.mark.parametrize(
    "text", ["t,T\n0,0\n1,2", "T,t\n0,0\n2,1", "time,T\n0,0\n1,2", "x,t\n0,0\n1,2", "0,0\n1,2"]
)
def test_the_value_is_not_mistaken_for_an_argument(text, tmp_path):
    conditions = ["u = 0 on t == 0", "u = g(t)"]
    assert solved(tmp_path, text, "u_t = u_xx + 2", ROD, conditions, time=[0, 1]).ask(
        "u(0.5, 0.25)"
    ).value == pytest.approx(0.5)


def fitted(folder, text, **measured):
    (folder / "log.csv").write_text(text)
    keys = {"unknown": "T", "time": [0, 1], "find": {"q": 1}, "folder": folder}
    measured |= {"quantity": "T", "file": "log.csv"}
    return pw.Problem("T_t = T_xx + q", ROD, ["T = 0 on t == 0", "dn(T) = 0"], measured=measured, **keys)


@pytest.mark.parametrize("header", ["x,time,T", "x,Time (s),T"])
def test_a_temperature_is_not_taken_for_the_time(header, tmp_path):
    text = f"{header}\n0,0,0\n1,0,0\n0,1,0.5\n1,1,0.5\n"
    assert fitted(tmp_path, text).readings[0].values.tolist() == [0, 0, 0.5, 0.5]
    conditions = ["u = 0 on t == 0", "u = g(x, t)"]
    solution = solved(tmp_path, text, "u_t = u_xx + 0.5", ROD, conditions, time=[0, 1])
    assert solution.ask("u(0.5, 1)").value == pytest.approx(0.5)


@pytest.mark.parametrize("columns", ["x, t, T", ["x", "T"], ["x", "t", "T", "U"]])
def test_measured_columns_that_differ_in_number(columns, tmp_path):
    with pytest.raises(pw.ProblemError, match=r'has \d name.*needs 3.*columns = \["x", "t", "T"\]'):
        fitted(tmp_path, "x,t,T,U\n0,1,2,3\n", columns=columns)


def test_one_raised_row_among_a_thousand_is_not_lost(tmp_path):
    x = np.linspace(0, 1, 1001)
    source = np.pi**2 * np.sin(np.pi * x) + 40 * (np.arange(len(x)) == 300)
    text = "\n".join(f"{a:.3f},{b:.10g}" for a, b in zip(x, source, strict=True))
    answer = solved(tmp_path, text, "-u_xx = g(x)", ROD, ["u = 0"]).ask("u(0.5)")
    fine = np.linspace(0, 1, 200_001)
    right = np.trapezoid(np.interp(fine, x, source) * np.minimum(fine, 1 - fine) / 2, fine)
    assert abs(answer.value - right) <= answer.error < 1e-5


def test_a_table_in_a_condition_counts_only_on_its_own_walls(tmp_path):
    """The cooled wall has a third of the held value, and the table ends at 1.5."""
    table, cooled = "u,h\n0,2\n1.5,2", ["dn(u) + g(u)*u = 0 on x == 1", "dn(u) = 0 elsewhere"]
    solution = solved(tmp_path, table, "laplace(u) = 0", SQUARE, ["u = 3 on x == 0", *cooled])
    assert solution.ask("u(1, 0.5)").value == pytest.approx(1)
    with pytest.raises(pw.ProblemError, match="g.csv"):
        solved(tmp_path, table, "laplace(u) = 0", SQUARE, ["u = 6 on x == 0", *cooled])
