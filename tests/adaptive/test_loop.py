"""The three steps of the default method, one at a time."""

from dataclasses import replace

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.contract import Run
from pinnwright.language.evaluation import values
from pinnwright.networks.fitting.estimate import NetworkRound, errors_of, estimate
from pinnwright.networks.fitting.growth import grown
from pinnwright.networks.fitting.hidden_modes import turning_conditions
from pinnwright.networks.fitting.least_squares import check_of, fit
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.loop import adapt, first_plan
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.fitting.windows import OUTGROWN, march
from pinnwright.networks.units.family import Stage
from pinnwright.problem.rows import Rows
from pinnwright.verification.evidence import Check

POLE = 1.25  # of the solution, on [-1, 1]: polynomials then gain a factor 2 with each degree
RUNGE = pw.Problem(
    "u_xx = diff(g, x, x)", "box(x=[-1, 1])", ["u = g"], let={"g": f"1/({POLE} - x)"}, exact="g"
)
LINE = np.linspace(-1, 1, 401)[:, None]


def task_of(problem, tol=1e-9, deadline=np.inf):
    return Task(Stage(problem, tol), Run(tol, 0, deadline), np.random.default_rng(0), tol)


def sines(count):
    return Levels(((("sines", 0), (count,)),))


def measured(task, count, others=()):
    fitted = fit(task, sines(count).layout(task))
    return estimate(fitted, check_of(task, fitted), others)


def true_error(fitted):
    return np.sqrt(
        np.mean((fitted.field.apply(Rows.derivative(LINE)) - values(fitted.problem.exact[0], LINE)) ** 2)
    )


def test_the_fit_converges_at_the_rate_that_the_pole_allows():
    """Bernstein: n frequencies do as well as the degree 2n, so each gains a factor 4, less a power of n."""
    task, counts = task_of(RUNGE), np.arange(6, 13)
    errors = [true_error(fit(task, sines(count).layout(task))) for count in counts]
    assert 2.8 < np.exp(-np.polyfit(counts, np.log(errors), 1)[0]) < 4.5


@pytest.mark.parametrize("count", [5, 8, 11])
def test_the_estimate_is_above_the_error_and_near_it(count):
    task = task_of(RUNGE)
    found = measured(task, count, [measured(task, count - 2)])
    assert found.settled and 1 <= found.error / true_error(found.fit) < 300


def test_one_fit_alone_is_not_believed():
    task = task_of(RUNGE)
    found = measured(task, 8)
    assert not found.settled and errors_of(found, task.rng).error > 9 * found.error


def test_the_amplification_is_the_inverse_distance_to_the_spectrum():
    def amplification(gap):
        problem = pw.Problem(f"u_xx + (pi^2/4 - {gap})*u = 1", "box(x=[-1, 1])", ["u = 0"])
        return measured(task_of(problem), 8).amplification

    assert amplification(1e-5) / amplification(1e-3) == pytest.approx(100, rel=0.05)


def test_refining_raises_the_axis_that_needs_it():
    problem = pw.Problem(
        "laplace(u) = laplace(g)", "box(x=[-1, 1], y=[-1, 1])", ["u = g"], let={"g": "y/(1.3 - x)"}
    )
    task = task_of(problem)
    along, across = adapt(task, Levels()).rounds[-1].plan.of(task.families[0])
    assert along > 1.5 * across


def test_refining_stops_when_there_is_no_time_for_another_fit():
    task = task_of(RUNGE, deadline=-np.inf)
    assert grown(task, [NetworkRound(sines(5), measured(task, 5))]) == "time"


def test_the_loop_ends_within_its_goal():
    outcome = adapt(task_of(RUNGE, 1e-7), Levels())
    assert not outcome.stopped and true_error(outcome.best.estimate.fit) < 1e-7 * outcome.best.estimate.size


def test_bars_hold_the_rounding_of_coefficients_that_cancel():
    task = task_of(RUNGE)
    found = measured(task, 12)
    exact = replace(found, residual=0.0, check=Check((0, 1), found.fit.field, []), settled=True)
    exact.check.__dict__.update(size=0.0)
    spread = errors_of(exact, task.rng).spread.apply(Rows.derivative(LINE)).std()
    assert 0.1 < spread / (np.finfo(float).eps * np.linalg.norm(found.fit.coefficients)) < 2


@pytest.mark.parametrize(("reaction", "most"), [(0.0, 30.0), (-4.0, np.inf)])
def test_a_lone_fit_is_judged_by_itself_without_its_newest_units(reaction, most):
    """But not where a term feeds a mode, which it would lack either way."""
    exact = "exp(x)*sin(2*y)"
    equation = f"-laplace(u) + {reaction}*u = {3 + reaction}*{exact}"
    problem = pw.Problem(equation, "box(x=[0, 1], y=[0, 1])", f"u = {exact}")
    task = Task(Stage(problem, 1e-12), Run(1e-12, 0, deadline=-np.inf), np.random.default_rng(0), 1e-12)
    (_, found), _, fits, _ = adapt(task, first_plan(task))
    points = np.random.default_rng(1).random((2000, 2))
    fitted = found.fit.field.apply(Rows.derivative(problem.frame.to_unit(points)))
    error = np.sqrt(np.mean((fitted - np.exp(points[:, 0]) * np.sin(2 * points[:, 1])) ** 2))
    assert fits == 1 and found.settled == (reaction == 0)
    assert error < errors_of(found, task.rng).error < most * error


@pytest.mark.parametrize(("exchange", "is_settled"), [(1.0, True), (-1.0, False)])
def test_a_lone_fit_in_time_is_judged_unless_a_wall_feeds(exchange, is_settled):
    conditions = ["u = g on t == 0", f"dn(u) + {exchange}*u = dn(g) + {exchange}*g"]
    let = {"g": "exp(-2*t)*cos(x)*cos(y)"}
    problem = pw.Problem("u_t = laplace(u)", "box(x=[0, 1], y=[0, 1])", conditions, time=[0, 0.1], let=let)
    task = Task(Stage(problem, 1e-12), Run(1e-12, 0, deadline=-np.inf), np.random.default_rng(0), 1e-12)
    (_, found), _, fits, _ = adapt(task, first_plan(task))
    assert fits == 1 and found.settled == is_settled


def test_windows_that_time_made_too_long_for_a_growing_mode_raise_a_doubt():
    problem = pw.Problem(
        "u_t = u_xx + 30*u", "box(x=[0, 1])", ["u = 0", "u = sin(2*pi*x) on t == 0"], time=[0, 1]
    )
    result = march(task_of(problem, 1e-6, deadline=-np.inf))
    assert OUTGROWN in result.evidence.doubts


@pytest.mark.parametrize("equation", ["laplace(u) = 0", "laplace(u) = where(y > 0.1, 1e-9, 0)"])
def test_a_derivative_that_turns_into_the_domain_is_never_solved(equation):
    """Any multiple of exp(-x) cos(y) may be added."""
    with pytest.warns(pw.AccuracyWarning):
        report = pw.solve(pw.Problem(equation, "ball(dim=2)", ["u_x + u = y"]), tol=0.03).report
    assert report.verdict == "not_unique" or "turns through" in report.message


def test_a_grazing_derivative_on_two_opposite_walls_does_not_turn():
    conditions = ["u = g on x == 0 or x == 1", "5*u_x + u_y = 5*diff(g, x) + diff(g, y) elsewhere"]
    problem = pw.Problem("laplace(u) = 0", "box(x=[0, 1], y=[0, 1])", conditions, let={"g": "exp(x)*cos(y)"})
    assert not any(turning_conditions(problem))


@pytest.mark.parametrize("imbalance", [0.0, 0.1])
def test_noisy_samples_between_insulated_ends_give_mean_zero_or_a_doubt(imbalance, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    source = np.pi**2 * np.cos(np.pi * x) + imbalance + 0.01 * rng.standard_normal(len(x))
    np.savetxt(tmp_path / "f.csv", np.column_stack([x, source]), delimiter=",", header="x,f", comments="")
    problem = pw.Problem("-u_xx = samples('f.csv')", "box(x=[0, 1])", ["dn(u) = 0"], folder=tmp_path)
    if imbalance:
        with pytest.warns(pw.AccuracyWarning, match="fail to balance"):
            pw.solve(problem, tol=0.01)
    else:
        end = pw.solve(problem, tol=0.01).ask("u(0)")
        assert abs(end.value - 1) <= end.error < 1e-3
