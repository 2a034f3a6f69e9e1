"""Unknown functions, sensors whose place is given by `at`, and slopes from tangents."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pinnwright as pw

SENSORS = np.linspace(0.02, 0.98, 40)
ROD = {"domain": "box(x=[0, 1])", "conditions": "u = 0"}


def measured(values, noise, **keys):
    noisy = values + noise * np.random.default_rng(0).standard_normal(len(values))
    return {"quantity": "u", "points": SENSORS, "values": noisy, "noise": noise} | keys


def test_a_source_is_recovered_within_its_band(tmp_path):
    problem = pw.Problem(
        "-u_xx = q",
        **ROD,
        find={"q": {"of": ["x"], "start": 0}},
        measured=measured(np.sin(2 * np.pi * SENSORS), 1e-3),
    )
    solution = pw.solve(problem)
    assert solution.report.verdict == "solved"
    solution.save(tmp_path / "source.npz")
    for own in (solution, pw.load(tmp_path / "source.npz")):
        for x in (0.2, 0.45, 0.7):
            found = own.ask(f"q(x={x})")
            assert abs(found.value - 4 * np.pi**2 * np.sin(2 * np.pi * x)) <= found.error < 2
    plt.switch_backend("agg")
    assert np.ravel(solution.plot("functions"))[0].collections
    plt.close("all")


def test_a_positive_conductivity_is_recovered_and_its_band_widens_where_nothing_flows():
    problem = pw.Problem(
        "-div(k*grad(u)) = exp(x)*(1 + 2*x)",
        **ROD,
        find={"k": {"of": ["x"], "start": 3, "positive": True}},
        measured=[
            measured(SENSORS * (1 - SENSORS), 1e-4),
            {"quantity": "k", "points": [0.0], "values": [1.0], "noise": 1e-3},
        ],
    )
    solution = pw.solve(problem)
    assert solution.report.verdict == "solved"
    found = {x: solution.ask(f"k(x={x})") for x in (0.1, 0.5, 0.8)}
    assert all(abs(own.value - np.exp(x)) <= own.error < 0.1 for x, own in found.items())
    assert found[0.5].error > found[0.1].error


def cooling(folder, header, **keys):
    times = np.linspace(0.02, 0.3, 15)
    columns = {"t": times, "x": 0 * times + 0.5, "u": np.exp(-0.7 * np.pi**2 * times)}
    rows = np.column_stack([columns[name] for name in header.split(",")])
    np.savetxt(folder / "log.csv", rows, delimiter=",", header=header, comments="")
    return pw.Problem(
        "u_t = D*u_xx",
        "box(x=[0, 1])",
        ["u = 0", "u = sin(pi*x) on t == 0"],
        time=[0, 0.3],
        find={"D": 0.1},
        measured={"quantity": "u", "file": "log.csv", "noise": 1e-3} | keys,
        folder=folder,
    )


def test_a_sensors_place_is_given_by_at(tmp_path):
    found = pw.solve(cooling(tmp_path, "t,u", at={"x": 0.5})).ask("D")
    assert abs(found.value - 0.7) <= found.error < 2e-3


def test_a_coordinate_given_twice_is_refused(tmp_path):
    with pytest.raises(pw.ProblemError, match="`at`"):
        cooling(tmp_path, "x,t,u", at={"x": 0.5})


@pytest.mark.parametrize(
    ("sought", "cause"),
    [({"of": ["t"], "start": 1}, "coordinate"), ({"of": ["x"], "start": 0, "positive": True}, "positive")],
)
def test_a_function_that_cannot_be_is_refused(sought, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem("-u_xx = q", **ROD, find={"q": sought}, measured=measured(SENSORS, 1e-3))


def test_a_constant_whose_value_is_zero_is_found():
    problem = pw.Problem(
        "-u_xx + c*u_x = 2",
        **ROD,
        find={"c": 1},
        ask={"drift": "c"},
        measured=measured(SENSORS * (1 - SENSORS), 1e-3),
    )
    solution = pw.solve(problem)
    assert solution.report.verdict == "solved"
    assert abs(solution.ask("c").value) <= solution.ask("c").error < 0.05


def test_a_sensitivity_has_a_bar_near_the_tolerance():
    problem = pw.Problem("-u_xx + k^2*u = 1", **ROD, let={"k": 2}, ask={"slope": "sensitivity(u(0.5), k)"})
    found = pw.solve(problem, tol=1e-7).report.answers["slope"]
    truth = -(1 - 1 / np.cosh(1)) / 4 + np.tanh(1) / np.cosh(1) / 8
    assert abs(found.value - truth) <= found.error < 1e-5 * abs(truth)


def test_a_band_says_nothing_where_no_reading_depends_on_the_function():
    """No heat flows beyond the middle, so these are the readings of any conductivity that is 1 before it."""
    problem = pw.Problem(
        "-div(k*grad(u)) = where(x < 0.5, 1, 0)",
        "box(x=[0, 1])",
        ["u = 0 on x == 0", "dn(u) = 0 on x == 1"],
        find={"k": {"of": ["x"], "start": 2, "positive": True}},
        measured=measured((0.25 - np.maximum(0.5 - SENSORS, 0) ** 2) / 2, 1e-4),
    )
    solution = pw.solve(problem, tol=1e-5)
    seen, unseen = solution.ask("k(x=0.2)"), solution.ask("k(x=0.8)")
    assert abs(seen.value - 1) <= seen.error < 0.005 and unseen.error > unseen.value
