"""Notations that are easily read as another problem, each against the value that it means."""

import numpy as np
import pytest

import pinnwright as pw

LINE = "box(x=[0, 1])"
INSULATED = ["dn(u) = 0", "u = 1 on t == 0"]


def check(question, truth, equation, conditions, domain=LINE, tol=1e-4, **keys):
    report = pw.solve(pw.Problem(equation, domain, conditions, ask={"q": question}, **keys), tol=tol).report
    answer = report.answers["q"]
    assert report.verdict == "solved"
    assert abs(answer.value - truth) <= answer.error + 1e-12 and answer.error < 1e-2


@pytest.mark.parametrize(
    ("terms", "more"),
    [
        ("diff({0}, t) + (1 + x)*(1 - {0})*diff({0}, x)", []),
        ("diff({0}^2, t, t) - laplace({0})", ["u_t = diff(e, t) on t == 0"]),
        ("diff({0}, t) - laplace({0} + 0.1*diff({0}^2, t))", []),
    ],
    ids=["a speed that is uniform at u = 1", "the rate of a stored quantity's rate", "a rate in a flux"],
)
def test_a_manufactured_solution(terms, more):
    held = "u = e" if "laplace" in terms else "u = e on x == 0"
    equation, let = f"{terms.format('u')} = {terms.format('e')}", {"e": "0.5 - 0.2*x + 0.1*t*x^2"}
    check("u(0.5, 1)", 0.425, equation, [held, "u = e on t == 0", *more], time=[0, 1], let=let)


@pytest.mark.parametrize("rate", ["(1 + u)*u_t", "diff(u + u^2/2, t)"])
def test_a_capacity_that_holds_an_integral(rate):
    check("u(0.5, 1)", 11 ** (1 / 3) - 1, f"(1 + mean(u))*{rate} = u_xx + 1", INSULATED, time=[0, 1])


@pytest.mark.parametrize("test", ["floor(10*t) == 77", "abs(floor(10*t) - 77) + x/2 < 0.75"])
def test_a_pulse_that_a_floor_picks_out(test):
    check("mean(u, t=10)", 1.1, f"u_t = u_xx + where({test}, 1, 0)", INSULATED, time=[0, 10])


@pytest.mark.parametrize("thin", ["sqrt(x) < 0.05", "1/x > 400"])
def test_a_layer_whose_test_means_nothing_beyond_the_wall(thin):
    equation = f"-u_xx = where({thin} or x > 0.5, 1, 0)"
    check("-u_x(1)", 0.5025, equation, ["u_x(0) = 0", "u(1) = 0"])


@pytest.mark.parametrize(
    ("formula", "value"),
    [("x/integral(x)", 0.5), ("diff(where(x > 0.5, 0.25, x^2), x)", 0.5)],
)
def test_data_at_a_point(formula, value):
    check("u(0.5)", value / 8, "-u_xx + 1e-12*u^2 = g(0.25)", "u = 0", let={"g": formula})


def test_a_value_at_the_wall_within_an_integral():
    check("u(1)", 17 / 18, "u_xx = 1", ["u(0) = 0", "u_x(1) = 2 + mean(u - u(1))"])


@pytest.mark.parametrize(
    ("domain", "condition", "heat"),
    [
        ("cube(2)", "dn(u) = 1 on box(x=[0.3, 0.6], y=[1, 2])", 0.3),
        ("cube(2)", "dn(u) = 1 + 100*inside(box(x=[0.37, 0.372], y=[1, 2])) on y == 1", 1.2),
        ("ball(dim=2)", "dn(u) = 1 on normal[1] < 0", np.pi),
        ("cube(2)", "dn(u) = 1 on y == 1 and log(x - 0.3) < -1", np.exp(-1)),
        ("cube(2)", "dn(u) = 1 on y == 1 and floor(500*x) == 185", 0.002),
        ("cube(2)", "dn(u) = 1 on y/x > 2", 1.5),
    ],
    ids=["a shape on a wall", "a narrow one", "the normal", "a level with no value", "a tread", "a pole"],
)
def test_a_part_of_a_side(domain, condition, heat):
    check("integral(u)", heat, "laplace(u) = u", [condition, "dn(u) = 0 elsewhere"], domain, tol=1e-3)


def test_a_small_wall_that_a_test_in_the_data_picks_out():
    domain = "cube(3) - box(x=[0.02, 2], y=[0.5, 2], z=[-1, 2]) - box(x=[-1, 2], y=[0.5, 2], z=[0.05, 2])"
    check("integral(u)", 1e-3, "laplace(u) = u", "dn(u) = where(y == 1, 1, 0)", domain, tol=1e-2)


def test_a_march_doubts_a_part_that_moves():
    conditions = ["dn(u) = x*t on y == 1 and x < 0.5 + 0.1*t", "dn(u) = 0 elsewhere", "u = 1 on t == 0"]
    problem = pw.Problem("u_t = laplace(u) + 1e-9*u^2", "cube(2)", conditions, time=[0, 1])
    with pytest.warns(pw.AccuracyWarning, match="moves"):
        pw.solve(problem, tol=1e-3)


def test_a_call_moves_no_shape():
    with pytest.raises(pw.ProblemError, match="`move`"):
        pw.Problem("laplace(u) = g(x - 0.2, y)", "cube(2)", "u = 0", let={"g": "1*inside(ball([0, 0], 0.1))"})


def test_a_conjugate_on_a_branch_cut():
    truth = np.conj((-2 + 0j) ** (0.5 + 0.1j)).imag
    check("imag(u(0))", truth, "u_xx = 0", "u = conj((x - 2)^(0.5 + 0.1j))")


def test_a_long_sum_of_vectors():
    check("u(1)", 70, "u_xx = 0", f"u = {' + '.join(['X'] * 70)}")


def test_names_that_the_language_has_too():
    check("prod(0.5) + prod([2, 5])", 16, "u_xx = 0", "u = 3", let={"prod": "2*u"})
    assert pw.Problem("laplace(u) = 0", "move", "u = 0", let={"move": "move(cube(2), [1, 1])"})


def test_the_symmetric_part_of_a_gradient():
    strain = {"U": "[u, x*u]", "shear": "sym(grad(U))[0][1]"}
    check("shear(0.5, 0.25)", (1 + 0.25) / 2, "laplace(u) = 0", "u = y", "cube(2)", let=strain)


@pytest.mark.parametrize(
    ("equations", "conditions", "cause"),
    [
        (["u_t = u_xx", "v = 2"], ["u = 0", "u = v on t == 0"], "takes no initial value"),
        (["u_t = u_xx", "v = 2"], ["u = 0", "u + u_t = 1 on t == 0"], "takes no initial value"),
        (["u_t = u_xx", "v_t = 0"], ["u = 0", "u^3 = x on t == 0", "v = u_x on t == 0"], "outright"),
        (["u_t = u_xx", "v = 2"], ["u_tt = 1", "u = 0 on t == 0"], "order 2 in time"),
    ],
)
def test_conditions_on_what_a_march_does_not_know(equations, conditions, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(equations, LINE, conditions, unknown=["u", "v"], time=np.arange(2))


def test_initial_values_of_unlike_sizes():
    conditions = ["u = 1e9*v on t == 0", "v = 1e-9 on t == 0"]
    check("u(1)", np.exp(-1), ["u_t = -u", "v_t = -v"], conditions, None, unknown=["u", "v"], time=[0, 1])


def test_initial_values_that_clash():
    conditions = ["u + v = 1 on t == 0", "2*u + 2*v = 3 on t == 0"]
    with pytest.raises(pw.ProblemError, match="No initial values"):
        pw.solve(pw.Problem(["u_t = -u", "v_t = -v"], None, conditions, unknown=["u", "v"], time=[0, 1]))


@pytest.mark.parametrize("convection", ["U*grad(U)", "2*U·grad(U)/3"])
def test_a_vector_times_its_gradient_is_ambiguous(convection):
    with pytest.raises(pw.ProblemError, match="ambiguous"):
        pw.Problem(f"laplace(U) = {convection}", "cube(2)", "U = X", unknown=["u", "v"], let={"U": "[u, v]"})


def test_all_that_a_small_heater_on_a_solid_lets_in_is_absorbed():
    heated = "dn(u) = 1 + 100*inside(cylinder([0.4, 1, 0.4], [0.4, 2, 0.4], 0.03))"
    solution = pw.solve(pw.Problem("laplace(u) = u", "cube(dim=3)", [heated]), tol=1e-2)
    found = solution.ask("integral(u)")
    assert solution.report.verdict == "solved" and abs(found.value - 6 - 0.09 * np.pi) <= found.error < 0.1
