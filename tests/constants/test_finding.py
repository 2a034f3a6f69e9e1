"""Unknown constants and sensitivities, against closed forms fitted by SciPy."""

import pickle
import re

import numpy as np
import pytest
from scipy.optimize import curve_fit

import pinnwright as pw

ROD = "box(x=[0, 1])"
PLACES = np.linspace(0.05, 1, 20)
NOISE = 0.01 * np.random.default_rng(0).standard_normal(20)


def fin(x, h, base):
    return base * np.cosh(np.sqrt(h) * (1 - x)) / np.cosh(np.sqrt(h))


def fin_problem(values, noise=0.01, equation="u_xx = h*u", find=None, **keys):
    measured = {"quantity": "u", "points": PLACES, "values": values, "noise": noise}
    conditions = ["u = base on x == 0", "u_x = 0 on x == 1"]
    return pw.Problem(
        equation, ROD, conditions, find=find or {"h": 300, "base": 0.05}, measured=measured, **keys
    )


@pytest.fixture(scope="module")
def fitted():
    return pw.solve(fin_problem(fin(PLACES, 4, 2) + NOISE, ask={"loss": "integral(h*u)"}), max_seconds=300)


def test_a_fit_is_the_least_squares_one_with_its_covariance(fitted):
    best, covariance = curve_fit(fin, PLACES, fin(PLACES, 4, 2) + NOISE, [4, 2], np.full(20, 0.01), True)
    errors, found = np.sqrt(covariance.diagonal()), fitted.report.constants
    assert fitted.report.verdict == "solved"
    assert [own.value for own in found.values.values()] == pytest.approx(best, abs=0.02 * errors.min())
    assert [own.error for own in found.values.values()] == pytest.approx(2 * errors, rel=0.03)
    assert found.correlations[0][1] == pytest.approx(covariance[0, 1] / errors.prod(), abs=0.01)

    base, root = best[1], np.sqrt(best[0])
    slopes = np.array([base / 2 * (np.tanh(root) / root + np.cosh(root) ** -2), root * np.tanh(root)])
    assert fitted.report.answers["loss"].error == pytest.approx(
        2 * np.sqrt(slopes @ covariance @ slopes), rel=0.03
    )


def test_later_questions_keep_the_constants_errors_when_saved_or_pickled(fitted, tmp_path):
    fitted.save(tmp_path / "fit.npz")
    for copy in (pw.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fitted))):  # noqa: S301
        assert copy.ask("integral(h*u)") == fitted.report.answers["loss"]
        assert copy.report.constants == fitted.report.constants
        above, below = copy.plot("readings")
        assert below.lines[0].get_ydata() == pytest.approx(above.lines[0].get_ydata() - fitted(PLACES))


def test_a_problem_pickles_with_its_data_files(tmp_path):
    (tmp_path / "probe.csv").write_text("x,u\n0.5,1\n")
    measured = [{"quantity": "u", "file": "probe.csv", "noise": 0.1}]
    packed = pickle.dumps(
        pw.Problem("-u_xx = q", ROD, "u = 0", find={"q": 0}, measured=measured, folder=tmp_path)
    )
    (tmp_path / "probe.csv").unlink()
    found = pw.solve(pickle.loads(packed)).report.constants.values["q"]  # noqa: S301
    assert (found.value, found.error) == pytest.approx((8, 1.6), rel=1e-3)


def test_noise_that_is_not_stated_is_estimated():
    report = pw.solve(fin_problem(fin(PLACES, 4, 2) + NOISE, None), max_seconds=300).report
    assert report.constants.noise == pytest.approx([NOISE.std()], rel=0.15)


def test_a_wrong_model_is_not_solved():
    with pytest.warns(pw.AccuracyWarning, match="times the stated noise"):
        pw.solve(
            fin_problem(fin(PLACES, 4, 2) + 0.1 * np.sin(9 * PLACES), find={"h": 3, "base": 1}),
            max_seconds=300,
        )


def test_readings_that_fix_only_a_product_name_it():
    problem = fin_problem(
        fin(PLACES, 4, 2) + NOISE, equation="u_xx = a*b*u", find={"a": 1, "b": 9, "base": 1}
    )
    with pytest.warns(pw.AccuracyWarning, match=r"not_unique.*determine `a, b`.*`a\*b` = [34]\.\d"):
        assert pw.solve(problem, max_seconds=300).report.constants.values["a"].error is None


@pytest.mark.parametrize(
    ("conditions", "find", "question", "truth"),
    [
        (["u = 0", "integral(u) = 1"], {"q": 1}, "q", 12),
        (["u = 0", "u(0.5) = -1"], {"q": 1}, "q", -8),
        (["u(0) = 0", "u(1) = 0", "u_x(0) = 3"], {"q": 1e-3}, "q", 6),
    ],
)
def test_an_extra_condition_fixes_a_constant(conditions, find, question, truth):
    answer = pw.solve(
        pw.Problem("-u_xx = q", ROD, conditions, find=find, ask={"it": question})
    ).report.answers["it"]
    assert abs(answer.value - truth) <= answer.error < 1e-6


def test_a_condition_that_no_value_meets_is_named():
    with pytest.warns(pw.AccuracyWarning, match=r"inaccurate: `integral\(u\) = -1` could not be met"):
        pw.solve(
            pw.Problem("-u_xx = q^2", ROD, ["u = 0", "integral(u) = -1"], find={"q": 1}), max_seconds=300
        )


def test_a_constant_may_shape_the_domain():
    conditions, find = ["u = 0", "integral(u) = 18"], {"L": 1}
    found = pw.solve(pw.Problem("-u_xx = 1", "box(x=[0, L])", conditions, find=find)).report.constants.values[
        "L"
    ]
    assert abs(found.value - 6) <= found.error < 1e-5


def test_an_integral_fixes_the_size_of_a_density():
    solution = pw.solve(pw.Problem("diff(u + u_x, x) = 0", ROD, ["u + u_x = 0", "integral(u) = 1"]))
    assert solution.report.verdict == "solved"
    assert solution(0.0) == pytest.approx(1 / (1 - np.exp(-1)))


def test_a_sensitivity_is_a_derivative_by_a_number():
    ask = {"share": "h*sensitivity(u(1), h)/u(1)"}
    problem = pw.Problem("u_xx = h*u", ROD, ["u(0) = 1", "u_x(1) = 0"], let={"h": 4}, ask=ask)
    lines = []
    answer = pw.solve(problem, progress=lines.append).report.answers["share"]
    assert abs(answer.value + np.tanh(2)) <= answer.error < 1e-4
    assert lines and not any("h = " in line for line in lines)


READINGS = {"quantity": "u", "points": [0.3, 0.6], "values": [1, 2]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"find": {"q": 1, "idle": 1}, "measured": READINGS}, "Nothing uses the constant `idle`"),
        ({"find": {"q": 1, "a": 1, "b": 1}, "measured": READINGS, "conditions": "u = a*b"}, "fewer readings"),
        ({"measured": READINGS | {"points": [0.3, 2]}}, "Reading 2 .* outside the domain"),
        ({"measured": READINGS | {"noise": 0}}, "must be positive"),
        ({"measured": READINGS | {"values": [1]}}, "one value for each row"),
        ({"measured": READINGS | {"quantity": "x"}}, "expression of the unknowns"),
        ({}, "only 0 extra condition"),
        ({"find": None, "let": {"q": 1}, "measured": READINGS}, "needs constants"),
        ({"find": None, "let": {"q": "x"}, "ask": {"a": "sensitivity(u(0.5), q)"}}, "to a number in"),
        ({"let": {"q": 1}}, "also under"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keys, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(**{"equation": "-u_xx = q", "domain": ROD, "conditions": "u = 0", "find": {"q": 1}} | keys)


def test_a_loose_tolerance_does_not_spoil_the_slopes():
    let = {"front": "1 - tanh((x - t)/(2*nu))"}
    conditions = ["u = front on t == 0", "u = front", f"u(0.6, 0.5) = {1 - np.tanh(0.5)}"]
    problem = pw.Problem(
        "u_t + u*u_x = nu*u_xx", "box(x=[-1, 1])", conditions, time=[0, 0.5], let=let, find={"nu": 0.3}
    )
    report = pw.solve(problem, tol=0.1).report
    found = report.constants.values["nu"]
    assert report.tol == 0.1 and abs(found.value - 0.1) <= found.error


def test_a_dead_time_is_found_though_another_start_lies_beyond_the_span():
    times = np.linspace(0.3, 9.9, 25)
    values = 2 * -np.expm1(-np.maximum(times - 2.2, 0) / 1.5)
    measured = {"quantity": "u", "points": times[:, None].tolist(), "values": values.tolist(), "noise": 0.02}
    text = "1.5*u_t + u = where(t > d, 2, 0)", None, ["u = 0 on t == 0"]
    report = pw.solve(pw.Problem(*text, time=[0, 10], find={"d": 2}, measured=measured)).report
    found = report.constants.values["d"]
    assert report.verdict == "solved" and abs(found.value - 2.2) < found.error < 0.1


@pytest.mark.parametrize("middle", [0, 10.5])
def test_a_sensor_in_the_middle_of_a_rod_cannot_tell_on_which_side_a_source_is(middle):
    """The rod is 2 long, and a unit source at a distance d from its middle gives (1 - d)/2 there."""
    measured = {"quantity": "u", "points": np.full(20, middle), "values": 0.4 + NOISE / 10, "noise": 0.001}
    domain = f"box(x=[{middle - 1}, {middle + 1}])"
    problem = pw.Problem("-u_xx = delta(x - a)", domain, "u = 0", find={"a": middle + 0.3}, measured=measured)
    with pytest.warns(pw.AccuracyWarning, match="not_unique") as caught:
        pw.solve(problem, tol=1e-4, max_seconds=300)
    places = sorted(float(own) for own in re.findall(r"a = (-?[\d.]+\d)", str(caught[0].message)))
    assert places == pytest.approx([middle - 0.2, middle + 0.2], abs=0.002)


def test_a_constant_that_is_squared_has_no_mirror_image():
    measured = {"quantity": "u", "points": np.zeros(20), "values": 2 + NOISE, "noise": 0.01}
    problem = pw.Problem("-k^2*u_xx = 1", "box(x=[-1, 1])", "u = 0", find={"k": 0.2}, measured=measured)
    report = pw.solve(problem, tol=1e-4, max_seconds=300).report
    assert report.verdict == "solved" and report.constants.values["k"].value == pytest.approx(0.5, abs=0.002)


def rivals_named(problem, name):
    with pytest.warns(pw.AccuracyWarning, match="not_unique") as caught:
        pw.solve(problem, tol=1e-3, max_seconds=300)
    return sorted(float(own) for own in re.findall(rf"{name} = (-?[\d.]+\d)", str(caught[0].message)))


def test_a_sensor_in_the_middle_of_a_rod_cannot_tell_which_way_a_drift_runs():
    measured = {
        "quantity": "u",
        "points": np.zeros(20),
        "values": np.tanh(1) / 2 + NOISE / 10,
        "noise": 0.001,
    }
    problem = pw.Problem("-u_xx + c*u_x = 1", "box(x=[-1, 1])", "u = 0", find={"c": 1}, measured=measured)
    assert rivals_named(problem, "c") == pytest.approx([-2, 2], abs=0.02)


def tilted(points, start):
    """The solution is x cos(a) + y sin(a), and the readings are those at 130 degrees."""
    values = points @ [np.cos(np.radians(130)), np.sin(np.radians(130))] + NOISE / 10
    measured = {"quantity": "u", "points": points, "values": values, "noise": 0.001}
    held, let = "u = x*cos(r) + y*sin(r)", {"r": "a*pi/180"}
    square = "box(x=[-1, 2], y=[-1, 1])"
    return pw.Problem("laplace(u) = 0", square, held, let=let, find={"a": start}, measured=measured)


@pytest.mark.parametrize(
    ("line", "rivals"), [([1, 0], [130, 230]), ([0, 1], [50, 130]), ([1, 1], [130, 320])]
)
def test_sensors_on_a_line_cannot_tell_an_angle_from_its_reflection(line, rivals):
    found = rivals_named(tilted(np.outer(PLACES, line), 100), "a")
    assert sorted(np.mod(found, 360)) == pytest.approx(rivals, abs=0.5)


def test_an_angle_is_found_from_the_wrong_side_and_a_whole_turn_is_no_rival():
    report = pw.solve(tilted(np.column_stack([PLACES, PLACES[::-1]]), -40), max_seconds=300).report
    found = report.constants.values["a"]
    assert report.verdict == "solved" and abs(found.value % 360 - 130) <= found.error < 0.2
