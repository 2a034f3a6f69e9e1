"""Point sources, sheets, impulses and duty cycles, against Green's functions and what they must add up to."""

import numpy as np
import pytest
from expecting import DISC, ROD, SQUARE, expect

import pinnwright as pw

PI = np.pi


@pytest.mark.parametrize(
    ("truths", "equation", "conditions"),
    [
        ({"u(0.3)": 0.21, "maximum(u)": 0.21}, "-u_xx = delta(x - 0.3)", "u = 0"),
        ({"u(0.3)": 0.105}, "-u_xx = delta(2*x - 0.6)", "u = 0"),
        ({"u(0.3)": 0.5 / np.tanh(0.5)}, "u - u_xx = delta(x - 0.3)", "periodic in x"),
        ({"u(0.5)": 0.2}, "-u_xx + 5*u*delta(x - 0.5) = 1", "dn(u) = 0"),
        ({"u(0.5)": 0.5}, "-u_xx + 8*u^2*delta(x - 0.5) = 8", "u = 0"),
        ({"u(0.5)": 1 / 48}, "u_xxxx = delta(x - 0.5)", ["u = 0", "u_xx = 0"]),
        ({"u(0.7)": 1}, "u_x = delta(x - 0.5)", "u(0) = 0"),
    ],
)
def test_a_point_on_a_rod(truths, equation, conditions):
    expect(truths, equation, ROD, conditions)


def test_a_ring():
    expect({"u(0, 0)": np.log(2) / 2}, "-laplace(u) = delta(norm(X) - 0.5)", DISC, "u = 0")


def test_a_point_in_the_plane_has_values_beside_it_and_none_at_it(tmp_path):
    truths = {
        "u(0.5, 0)": np.log(2) / (2 * PI),
        "integral(u)": 0.25,
        "boundary_integral(dn(u), norm(X) == 0.5)": -1,
    }
    expect(truths, "-laplace(u) = delta(x)*delta(y)", DISC, "u = 0").save(tmp_path / "point.npz")
    loaded = pw.load(tmp_path / "point.npz")
    infinite = ["u(0, 0)", "maximum(u)", "integral(norm(grad(u))^2)"]
    assert [loaded.ask(text).error for text in infinite] == [None] * 3


def test_a_point_on_an_interface():
    equation = "-div(where(y > 0, 3, 1)*grad(u)) = delta(x)*delta(y)"
    expect({"u(0.3, 0.4)": np.log(2) / (4 * PI)}, equation, DISC, "u = 0", tol=1e-4)


def test_a_line_in_a_solid_has_its_whole_strength():
    conditions = ["dn(u) = 0 on z == 0 or z == 1", "u = 0 elsewhere"]
    solid, truths = "cylinder([0, 0, 0], [0, 0, 1], 1)", {"u(0.5, 0, 0.3)": np.log(2) / (2 * PI)}
    solution = expect(truths, "-laplace(u) = delta(x)*delta(y)", solid, conditions, tol=1e-3)
    assert solution([0.5, 0, 0.3]) == pytest.approx(np.log(2) / (2 * PI), rel=2e-3)


def test_a_point_on_the_axis():
    half = "box(r=[0, 2], z=[-2, 2]) & ball([0, 0], 1)"
    equation = "-laplace(u) = delta(r)*delta(z)/(2*pi*r)"
    expect({"u(0.5, 0)": 1 / (4 * PI)}, equation, half, "u = 0", tol=1e-3, axisymmetric="r")


def test_impulses():
    equation, conditions = "u_t = u_xx + sin(pi*x)*delta(t - 0.2)", ["u = 0", "u = 0 on t == 0"]
    expect({"u(0.5, 0.3)": np.exp(-0.1 * PI**2), "u(0.5, 0.1)": 0}, equation, ROD, conditions, time=[0, 1])
    at_rest = ["u = 0 on t == 0", "u_t = 0 on t == 0"]
    expect({"u(2)": np.sin(1)}, "u_tt + u = delta(t - 1)", None, at_rest, time=[0, 3])


@pytest.mark.parametrize("strength", [0.5, 9])
def test_nothing_else_acts_during_an_impulse(strength):
    left = 1 / (1 + np.expm1(strength) * np.exp(-0.5))
    equation = f"u_t = u*(1 - u) - {strength}*u*delta(t - 1)"
    expect({"u(1.5)": left}, equation, None, "u = 1 on t == 0", tol=1e-8, time=[0, 2])


@pytest.mark.parametrize(
    ("level", "total"),
    [("t % 1 - 1", 4), ("1 - t % 1", 4), ("t % 1 - 0.25", 4), ("(2*t) % 2", 2), ("t % 0.005", 781)],
)
def test_impulses_that_repeat_add_up(level, total):
    expect({"u(3.9025)": total}, f"u_t = delta({level})", None, "u = 0 on t == 0", time=[0, 3.95])


def test_a_flash_on_a_face():
    parker = 1 + 2 * sum((-1) ** n * np.exp(-0.2 * (n * PI) ** 2) for n in range(1, 9))
    conditions = ["dn(u) = delta(t) on x == 0", "dn(u) = 0 elsewhere", "u = 0 on t == 0"]
    expect({"u(1, 0.2)": parker}, "u_t = u_xx", ROD, conditions, tol=1e-3, time=[0, 1])


def test_a_release():
    conditions, truths = ["u = 0", "u = delta(x) on t == 0"], {"u(0, 0.3)": (1.2 * PI) ** -0.5}
    expect(truths, "u_t = u_xx", "box(x=[-5, 5])", conditions, tol=1e-2, time=[0, 0.5])


@pytest.mark.parametrize(
    ("source", "radius", "cause"),
    [
        ("delta(x)*delta(y - 0.5)", None, "on its boundary"),
        ("delta(x - 2)", None, "outside the domain"),
        ("delta(x - 0.5)^2", None, "no square"),
        ("delta(x - y)*delta(y - 0.5)", None, "one coordinate"),
        ("delta(u)", None, "formula in the coordinates"),
        ("diff(delta(x - 0.5), x)", None, "cannot be differentiated"),
        ("delta(x)*delta(y - 0.5)", "x", "ring of radius zero"),
        ("mod(u, 1)", None, "not the unknown"),
        ("mod(x, 1e-5)", None, "limit"),
    ],
)
def test_refusals(source, radius, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(f"-laplace(u) = {source}", SQUARE, "u = 0", axisymmetric=radius)


def test_a_name_of_the_users_wins():
    let = {"delta": "2*x", "mod": 3, "cylinder": ROD}
    expect({"u(0.5)": 3 / 8}, "-u_xx = delta(0.5)*mod", "cylinder", "u = 0", let=let)


@pytest.mark.parametrize(
    ("total", "domain", "equation"),
    [
        (0.9, ROD, "u_t = u_xx + where(t % 1 < 0.3, 1, 0)"),
        (0.9, ROD, "u_t = u_xx + on_off(t=t + 7.25)"),
        (1.5, ROD, "u_t = u_xx + mod(t, 1)"),
        (0.003, ROD, "u_t = u_xx + where(mod(t + 0.5, 1) < 0.001, 1, 0)"),
        (0.45, SQUARE, "u_t = laplace(u) + x*on_off"),
        (0.9, ROD, "u_t = div((1 + u)*grad(u)) + 2*x*on_off"),
    ],
)
def test_a_duty_cycle_gives_all_its_heat(total, domain, equation):
    keys = {"time": [0, 3], "let": {"on_off": "where(mod(t, 1) < 0.3, 1, 0)"}, "tol": 1e-4}
    expect({"mean(u, t=3)": total}, equation, domain, ["dn(u) = 0", "u = 0 on t == 0"], **keys)


def test_layers_that_repeat():
    expect({"u_x(0.01)": 1 / 0.55}, "div(where(x % 0.05 < 0.025, 1, 10)*grad(u)) = 0", ROD, "u = x")
    expect({"u_x(0.01)": 48 / 25}, "div((1 + floor(4*x))*grad(u)) = 0", ROD, "u = x")


@pytest.mark.parametrize(("dose", "total"), [("t <= 24, 1, 0", 4), ("t > 0, 1, 0", 4), ("t == 0, 2, 1", 6)])
def test_a_dose_is_tested_at_its_own_moment(dose, total):
    problem = pw.Problem(f"u_t = delta(t % 8)*where({dose})", None, "u = 0 on t == 0", time=[0, 36])
    assert pw.solve(problem)(36) == pytest.approx(total, rel=1e-6)
