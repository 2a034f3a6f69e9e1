"""Narrow peaks in a function of the unknown, whether they are tabulated or built of ramps and steps."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw
from pinnwright.tables import Sheet, Table


@pytest.mark.parametrize(
    "equation",
    [
        "c(u)*u_t = 100",
        "diff(2000*u + 1e5*tanh((u - 50)/0.05), t) = 100",
        "(2000 + 2e6*(tanh((u - 50)/0.01) - tanh((u - 50.05)/0.01)))*u_t = 100",
    ],
)
@pytest.mark.parametrize("tol", [1e-2, 3e-3, 1e-5])
def test_a_lump_of_wax_takes_its_heat_of_melting(equation, tol, tmp_path):
    (tmp_path / "c.csv").write_text("T,c\n0,2000\n49.5,2000\n50,402000\n50.5,2000\n200,2000\n")
    keys = {"time": [0, 3000], "let": {"c": "table('c.csv')"}, "folder": tmp_path}
    answer = pw.solve(pw.Problem(equation, None, ["u = 20 on t == 0"], **keys), tol=tol).ask("u(3000)")
    assert abs(answer.value - 70) <= answer.error < 1


@pytest.mark.parametrize("peak", ["c(u)", "max(0, 1 - abs(u - 50)/0.1)"])
def test_a_narrow_peak_in_a_conductivity_counts_in_the_flux(peak, tmp_path):
    (tmp_path / "c.csv").write_text("T,c\n-1,0\n49.9,0\n50,1\n50.1,0\n201,0\n")
    keys = {"let": {"c": "table('c.csv')"}, "folder": tmp_path}
    problem = pw.Problem(f"div((1 + 3*{peak})*grad(u)) = 0", "box(x=[0, 1])", ["u = 200*x"], **keys)
    with warnings.catch_warnings(action="error"):
        answer = pw.solve(problem, tol=1e-5).ask("u_x(0)")
    assert abs(answer.value - 200.3) <= answer.error < 0.05


def test_a_narrow_peak_in_a_python_function_of_the_unknown_is_found():
    import jax.numpy as jnp

    let = {"c": lambda points: 1 + 100 * jnp.exp(-(((points[:, 0] - 37) / 0.1) ** 2))}
    problem = pw.Problem("c(u)*u_t = 100", None, ["u = 0 on t == 0"], time=[0, 1], let=let)
    answer = pw.solve(problem, tol=1e-5).ask("u(1)")
    assert abs(answer.value - (100 - 10 * np.sqrt(np.pi))) <= answer.error < 1e-2


@pytest.mark.parametrize("equation", ["u_xx = 0", "u_xx = (u - 100*x)^3"])
@pytest.mark.parametrize(
    ("question", "truth"),
    [
        ("maximum(h(u))", 5),
        ("integral(h(u))", 0.005),
        ("maximum(u > 37 and u < 37.05)", 1),
        ("minimum(-x*exp(-((u - 37)/0.01)^2))", -0.3700000068),
    ],
)
def test_a_question_finds_a_narrow_peak_that_the_unknown_picks_out(equation, question, truth, tmp_path):
    (tmp_path / "h.csv").write_text("T,h\n-1,0\n36.9,0\n37,5\n37.1,0\n201,0\n")
    keys = {"let": {"h": "table('h.csv')"}, "folder": tmp_path}
    answer = pw.solve(pw.Problem(equation, "box(x=[0, 1])", ["u = 100*x"], **keys)).ask(question)
    assert abs(answer.value - truth) <= answer.error + 1e-10 < 1e-3


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_a_tables_bounds_hold_its_values_and_close_in_on_them(seed, arity):
    rng = np.random.default_rng(seed)
    axes = [np.cumsum(rng.random(5) + 0.01) for _ in range(arity)]
    rows = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, arity)
    table = Table(Sheet("random", (), np.column_stack([rows, rng.standard_normal(len(rows))])))
    lows, highs = np.sort([rng.uniform(own[0], own[-1], (2, 20)) for own in axes], axis=1).swapaxes(0, 1)
    least, most = table.bounds(lows, highs)
    values = table.evaluate(lows[:, None] + (highs - lows)[:, None] * rng.random((arity, 50, 1)))
    assert (least - 1e-12 <= values).all() and (values <= most + 1e-12).all()
    assert np.ptp(table.bounds(lows, lows + 1e-9), axis=0).max() < 1e-5
