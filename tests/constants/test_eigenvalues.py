"""Eigenvalues and modes against closed forms and published values."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh_tridiagonal
from scipy.optimize import brentq
from unknowns import spectrum

import pinnwright as pw

SQUARE, ROD, MEMBRANE = "box(x=[0, 1], y=[0, 1])", "box(x=[0, 1])", "-laplace(u) = lambda*u"
CANTILEVER = ["u(0) = 0", "u_x(0) = 0", "u_xx(1) = 0", "u_xxx(1) = 0"]


def modes(equation, domain, conditions, count, near=None, tol=1e-5, **keys):
    eigen = {"value": "lambda", "count": count, "near": near}
    return pw.solve(pw.Problem(equation, domain, conditions, eigen=eigen, **keys), tol=tol, max_seconds=300)


def assert_eigenvalues(solution, truths):
    assert solution.report.verdict == "solved", solution.report.message
    for found, truth in zip(solution.report.eigenvalues, truths, strict=True):
        assert abs(found.value - truth) <= found.error + 1e-10 * abs(truth)
        assert found.error < 0.01 * np.abs(truths).max()


@pytest.mark.parametrize("seed", range(3))
def test_random_drums(seed):
    assert spectrum(seed, count=8)[0]


@pytest.mark.parametrize(
    ("statement", "truths"),
    [
        ((MEMBRANE, SQUARE, "dn(u) = 0"), np.pi**2 * np.array([0, 1, 1, 2])),
        (("u_xx = lambda*u", ROD, "u = 0"), -(np.pi**2) * np.array([1, 4])),
        (("-u_xx - 2/x*u = lambda*u", "box(x=[0, 80])", "u = 0"), [-1, -1 / 4]),
        (("-u_xx + 10*u_x = lambda*u", ROD, "u = 0"), 25 + np.pi**2 * np.array([1, 4])),
        ((MEMBRANE, "box(x=[0, 3])", ["u = 0 on x == 0", "dn(u) = 20*u on x == 3"]), [-400]),
        ((MEMBRANE, "box(x=[0, 3])", ["u = 0 on x == 0", "dn(u) = 3000*u on x == 3"]), [-9e6]),
        (("laplace(u) = 0", "ball([0, 0], 1)", "dn(u) = lambda*u"), [0, 1, 1, 2]),
        (("u_xxxx = lambda^2*u", ROD, CANTILEVER), np.array([1.87510406871196, 4.69409113297418]) ** 2),
        (("laplace(laplace(u)) = lambda*u", SQUARE, ["u = 0", "dn(u) = 0"]), [1294.9339796]),
        (("-u_xx = lambda*u + 2e4/cosh(100*x)^2*u", "box(x=[-3, 7])", "u = 0"), [-1e4]),
    ],
)
def test_the_lowest_eigenvalues(statement, truths):
    assert_eigenvalues(modes(*statement, len(truths)), truths)


def test_those_near_a_value_which_is_one_itself():
    assert_eigenvalues(modes(MEMBRANE, SQUARE, "u = 0", 3, near=50 * np.pi**2), [50 * np.pi**2] * 3)


def test_an_elastic_square_has_lames_mode():
    let = {"U": "[u, v]", "stress": "grad(U) + transpose(grad(U)) + 0.8*div(U)*identity"}
    found = modes(
        "div(stress) + lambda*U = 0",
        SQUARE,
        "stress @ normal = 0",
        1,
        19.7,
        1e-4,
        unknown=["u", "v"],
        let=let,
    )
    assert_eigenvalues(found, [2 * np.pi**2])


def test_modes_can_be_asked_about_drawn_and_saved(tmp_path):
    modes(MEMBRANE, ROD, "u = 0", 3).save(tmp_path / "modes.npz")
    solution = pw.load(tmp_path / "modes.npz")
    assert np.abs(solution([0.2])[0]) == pytest.approx(
        np.sqrt(2) * np.sin(0.2 * np.pi * np.arange(1, 4)), abs=1e-5
    )
    for question, truth in {
        "mean(u_x^2, mode=2)/lambda[2]": 1,
        "integral(u*u(mode=1))": 0,
        "u(0.5, mode=2)^2": 2,
    }.items():
        answer = solution.ask(question)
        assert abs(answer.value - truth) <= answer.error < 1e-3
    assert [ax.get_ylabel() for ax in solution.plot()][1] == "u_1, lambda = 39.478"


def test_complex_eigenvalues_are_not_passed_off_as_real():
    with pytest.warns(pw.AccuracyWarning, match="complex"):
        modes("-u_xx + u_x = lambda*u", "box(x=[0, 2*pi])", "periodic in x", 3)


@pytest.mark.parametrize(
    ("equation", "condition", "cause"),
    [
        ("-u_xx = lambda*u^3", "u = 0", "linear and homogeneous.*is nonlinear"),
        ("-u_xx = lambda*u", "u = 1", "`u = 1` has a term without the unknown"),
        ("-u_xx = u", "u = 0", "Nothing uses the eigenvalue"),
        ("-u_xx + lambda*u/2 + lambda^2*u = 0", "u = 0", "add an unknown v with the equation v = lambda"),
        ("-u_xx = lambda^2*u + where(abs(x - 0.3) < 0.002, lambda, 0)*u", "u = 0", "in no other way"),
        ("-u_xx = sin(lambda)*u", "u = 0", "or its square must multiply"),
    ],
)
def test_what_is_no_eigenvalue_problem_is_refused(equation, condition, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(equation, ROD, condition, eigen={"value": "lambda"})


ROD, PINNED, WAVES = "box(x=[0, 1])", ["u = 0", "laplace(u) = 0"], np.pi * np.arange(1, 200)


@pytest.mark.parametrize(
    ("equation", "domain", "conditions", "truth"),
    [
        # Greenhill's column, which buckles under its own weight at (3j/2)², with j the first zero of J of order -1/3.
        (
            "u_xxxx + P*diff((1 - x)*u_x, x) = 0",
            ROD,
            ["u = 0 on x == 0", "u_x = 0 on x == 0", "u_xx = 0 on x == 1", "u_xxx = 0 on x == 1"],
            (1.5 * 1.866350858873895) ** 2,
        ),
        ("u_xxxx + P*u_xx + 1e8*u = 0", ROD, PINNED, (WAVES**2 + 1e8 / WAVES**2).min()),
        ("u_xxxx + 2e4*u_xx = P*u", ROD, PINNED, (WAVES**4 - 2e4 * WAVES**2).min()),
        ("laplace(laplace(u)) + P*u_xx = 0", "box(x=[0, 10], y=[0, 1])", PINNED, 4 * np.pi**2),
    ],
)
def test_the_lowest_buckling_load_is_found_however_many_waves_it_has(equation, domain, conditions, truth):
    problem = pw.Problem(equation, domain, conditions, eigen={"value": "P", "count": 1})
    assert pw.solve(problem, tol=1e-3).report.eigenvalues[0].value == pytest.approx(truth, rel=1e-4)


def test_loads_of_both_signs_are_listed_from_zero():
    """A square plate in shear, whose handbook factor is 9.32."""
    problem = pw.Problem(
        "laplace(laplace(u)) = 2*P*u_xy", "box(x=[0, 1], y=[0, 1])", PINNED, eigen={"value": "P", "count": 2}
    )
    report = pw.solve(problem, tol=1e-3).report
    assert sorted(own.value / np.pi**2 for own in report.eigenvalues) == pytest.approx(
        [-9.32, 9.32], abs=0.01
    )
    assert "nearest to zero" in report.notes[0]


def test_an_eigenvalue_that_divides_is_refused():
    with pytest.raises(pw.ProblemError, match="must multiply"):
        pw.Problem("-u_xx + u = 2*u/k", ROD, "u = 0", eigen={"value": "k", "count": 1})


def test_near_is_measured_in_the_frequency_and_not_its_square():
    eigen = {"value": "f", "count": 3, "near": 210}
    problem = pw.Problem("u_xx + (2*pi*f/343)^2*u = 0", "box(x=[0, 1.715])", "dn(u) = 0", eigen=eigen)
    assert [own.value for own in pw.solve(problem).report.eigenvalues] == pytest.approx([100, 200, 300])


def test_a_well_that_couples_two_unknowns_is_found():
    """Their difference sees Pöschl and Teller's well."""
    problem = pw.Problem(
        ["-u_xx + V*v = E*u", "-v_xx + V*u = E*v"],
        "box(x=[-100, 100])",
        ["u = 0", "v = 0"],
        unknown=["u", "v"],
        let={"V": "2/cosh(x - 37)^2"},
        eigen={"value": "E", "count": 1},
    )
    assert pw.solve(problem).report.eigenvalues[0].value == pytest.approx(-1)


def test_a_clamped_column_buckles_within_its_bar():
    """Its mode gains nothing from the ninth degree to the tenth."""
    assert_eigenvalues(modes("u_xxxx + lambda*u_xx = 0", ROD, ["u = 0", "u_x = 0"], 1), [4 * np.pi**2])


def test_a_constant_mode_with_the_eigenvalue_one_is_found():
    assert_eigenvalues(modes("-u_xx + u = lambda*u", ROD, "dn(u) = 0", 2), [1, 1 + np.pi**2])


def test_a_damped_string_takes_an_unknown_for_its_velocity():
    equations = ["-u_xx + v/2 + lambda*v = 0", "v = lambda*u"]
    (found,) = modes(equations, ROD, "u = 0", 1, "3j", unknown=["u", "v"]).report.eigenvalues
    assert abs(complex(found.value, found.imag) + 0.25 - 1j * (np.pi**2 - 1 / 16) ** 0.5) < found.error < 1e-4


def test_legendres_equation_needs_no_conditions():
    assert_eigenvalues(modes("-diff((1 - x^2)*u_x, x) = lambda*u", "box(x=[-1, 1])", [], 3), [0, 2, 6])


@pytest.mark.parametrize("tilt", [0.01, -0.01])
def test_the_ground_state_of_a_tilted_double_well_lies_in_the_deeper_half(tilt):
    x, step = np.linspace(-6, 6.5, 50_001, retstep=True)
    diagonal = 2 / step**2 + (x**2 - 9) ** 2 + tilt * x
    (right,) = eigvalsh_tridiagonal(diagonal, np.full(len(x) - 1, -1 / step**2), "i", (0, 0))
    text = f"-u_xx + ((x^2 - 9)^2 + {tilt}*x)*u = lam*u", "box(x=[-6, 6.5])", ["u = 0"]
    solution = pw.solve(pw.Problem(*text, eigen={"value": "lam", "count": 1}), tol=1e-5)
    (found,), share = solution.report.eigenvalues, solution.ask("integral(u^2, x > 0)/integral(u^2)")
    assert abs(found.value - right) < 1e-5 and found.error < 1e-3
    assert abs(share.value - (tilt < 0)) < 1e-6 and share.error < 1e-3


@pytest.mark.parametrize(("depth", "tol"), [(5, 1e-3), (9, 1e-6)])
def test_the_mode_of_a_level_double_well_is_never_said_to_lie_in_one_half(depth, tol):
    text = f"-u_xx + (x^2 - {depth})^2*u = lam*u", "box(x=[-6, 6.5])", ["u = 0"]
    solution = pw.solve(pw.Problem(*text, eigen={"value": "lam", "count": 1}), tol=tol)
    assert solution.ask("integral(u^2, x > 0)/integral(u^2)").error is None
    assert any("Raise `count`" in note for note in solution.report.notes)


def test_a_free_crystal_whose_volts_are_a_billion_times_its_metres():
    """Between shorted faces, the odd modes have tan(x) = x/k² and the even ones x = π (Tiersten, Thickness vibrations
    of piezoelectric plates), where x is half the phase across the plate.
    """
    stiffness, coupling, permittivity = 1.15e11, 15.1, 5.62e-9
    stress, charge = f"{stiffness}*u_x + {coupling}*V_x", f"{coupling}*u_x - {permittivity}*V_x"
    equations = [f"diff({stress}, x) + 7500*lambda^2*u = 0", f"diff({charge}, x) = 0"]
    solution = modes(equations, "box(x=[0, 1e-3])", [f"{stress} = 0", "V = 0"], 3, unknown=["u", "V"])
    stiffened = stiffness + coupling**2 / permittivity
    odd = brentq(lambda x: np.tan(x) * (1 - stiffness / stiffened) - x, 0.1, 1.57)
    assert_eigenvalues(solution, 2e3 * np.sqrt(stiffened / 7500) * np.array([0, odd, np.pi]))


def test_the_bound_state_of_a_well_that_is_a_hundred_thousandth_of_its_box():
    solution = modes("-u_xx - where(abs(x) < 0.05, 50, 0)*u = lambda*u", "box(x=[-5000, 5000])", "u = 0", 1)
    inside = brentq(lambda k: k * np.tan(0.05 * k) - np.sqrt(50 - k**2), 1, 7)
    assert_eigenvalues(solution, [inside**2 - 50])
