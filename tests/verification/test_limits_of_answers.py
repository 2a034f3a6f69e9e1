"""Answers that lie at a limit: a level that is only approached or just reached, and a peak at a weak point source."""

import numpy as np
import pytest

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

ROD, SQUARE = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"


def answer_of(question, *text, tol, **keys):
    report = pw.solve(pw.Problem(*text, ask={"it": question}, **keys), tol=tol, max_seconds=200).report
    assert report.error_estimate <= tol
    assert (report.verdict == "solved") == (report.answers["it"].error is not None)
    return report.answers["it"]


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize(("rate", "span"), [("u", 50), ("u/(u + 0.01)", 3)])
def test_a_decay_has_no_time_at_which_it_is_zero(rate, span, tol):
    found = answer_of("reaches(u, 0)", f"u_t = -{rate}", None, ["u = 1 on t == 0"], time=[0, span], tol=tol)
    assert found.error is None


@pytest.mark.parametrize("question", ["reaches(u, 1, x=0.5)", "reaches(mean(u), 1)"])
def test_a_rod_never_has_the_temperature_of_its_ends(question):
    assert (
        answer_of(question, "u_t = u_xx", ROD, ["u = 1", "u = 0 on t == 0"], time=[0, 5], tol=1e-2).error
        is None
    )


@pytest.mark.parametrize(
    ("text", "keys", "truth", "within"),
    [
        (["u_t = -sqrt(max(u, 0))", None, ["u = 1 on t == 0"]], {"time": [0, 3]}, 2, 0.01),
        (["min(8 - u_xx, u) = 0", ROD, ["u = 1 - x"]], {}, 0.5, 1e-3),
        (
            ["u_xx = 50*sqrt(max(u, 0))", ROD, ["u = 1 on x == 0", "u_x = 0 on x == 1"]],
            {},
            np.sqrt(12 / 50),
            0.03,
        ),
    ],
    ids=["tank", "obstacle", "dead core"],
)
def test_a_level_that_is_reached_and_kept_has_a_narrow_bar(text, keys, truth, within):
    found = answer_of("reaches(u, 0)", *text, tol=1e-6, **keys)
    assert abs(found.value - truth) <= found.error < within


def test_an_extreme_that_takes_in_a_weak_well_has_no_bar():
    problem = pw.Problem("laplace(u) = 0.01*delta(x - 0.7)*delta(y - 0.2)", SQUARE, ["u = 10*x"])
    solution = pw.solve(problem, tol=1e-4)
    assert solution.ask("minimum(u)").error is None and solution.ask("minimum(u, x=0.7)").error is None
    for question, truth in [
        ("maximum(u)", 10),
        ("minimum(u, y=0.6)", 0),
        ("minimum(where(x < 0.6, u, 5))", 0),
    ]:
        found = solution.ask(question)
        assert abs(found.value - truth) <= found.error < 0.01


def test_a_faint_source_shows_beside_a_strong_smooth_one():
    problem = pw.Problem("-laplace(u) = 20 + 1e-8*delta(x - 0.3)*delta(y - 0.4)", SQUARE, ["u = 10*x"])
    solution = pw.solve(problem, tol=1e-4)
    assert solution.ask("maximum(u)").error is None and solution.ask("minimum(u)").error < 0.01


def test_a_weak_source_on_a_wall_counts_too():
    conditions = ["dn(u) = 0.01*delta(x - 0.3) on y == 0", "u = 10*x elsewhere"]
    assert answer_of("maximum(u)", "laplace(u) = 0", SQUARE, conditions, tol=1e-6).error is None


def oscillation(question, tol):
    """The solution is exp(-t/10) (cos wt + sin(wt)/(10 w)) with w² = 0.99. Its least value is -0.729248."""
    return answer_of(
        question,
        "u_tt + 0.2*u_t + u = 0",
        None,
        ["u = 1 on t == 0", "u_t = 0 on t == 0"],
        time=[0, 100],
        tol=tol,
    )


def test_a_level_that_is_missed_by_less_than_the_tolerance_is_not_reached():
    assert oscillation("reaches(u, -0.7293)", 1e-2).value is None


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize("touching", ["abs(u)", "u^2"])
def test_the_first_touch_of_a_level_is_found(touching, tol):
    found, rate = oscillation(f"reaches({touching}, 0)", tol), np.sqrt(0.99)
    assert abs(found.value - (np.pi - np.arctan(10 * rate)) / rate) <= found.error < 1e-4
