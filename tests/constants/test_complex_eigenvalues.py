"""Complex and unsymmetric eigenvalue problems, against closed forms and a published value."""

import numpy as np
import pytest

import pinnwright as pw


def check(problem, truths, tol=1e-7):
    solution = pw.solve(problem, tol=tol)
    assert solution.report.verdict == "solved"
    for found, truth in zip(solution.report.eigenvalues, truths, strict=True):
        assert abs(complex(found.value, found.imag) - truth) <= found.error + 1e-8 < 1e-4 * (1 + abs(truth))
    return solution


def test_an_absorbing_well_and_its_saved_modes(tmp_path):
    eigen = {"value": "E", "count": 3, "near": 0}
    problem = pw.Problem("-u_xx + 1j*x^2*u = E*u", "box(x=[-12, 12])", ["u = 0"], eigen=eigen)
    check(problem, 1j**0.5 * np.array([1, 3, 5])).save(tmp_path / "modes.pinn")
    solution = pw.load(tmp_path / "modes.pinn")
    assert solution(1.0)[0] / solution(0.0)[0] == pytest.approx(np.exp(-(1j**0.5) / 2), rel=1e-6)
    ratio = solution.ask("imag(u(2, mode=1)/u(1, mode=1))")
    assert abs(ratio.value - (2 * np.exp(-1.5 * 1j**0.5)).imag) <= ratio.error < 1e-4
    assert solution.ask("mean(abs(u)^2)").value == pytest.approx(1)
    assert solution.ask("imag(E[1])").value == pytest.approx(3 / 2**0.5)


def test_the_unstable_mode_of_plane_poiseuille_flow():
    """Orszag, Accurate solution of the Orr-Sommerfeld stability equation."""
    problem = pw.Problem(
        "(u_xxxx - 2*u_xx + u)/(1j*10000) = (1 - x^2 - c)*(u_xx - u) + 2*u",
        "box(x=[-1, 1])",
        ["u = 0", "u_x = 0"],
        eigen={"value": "c", "near": "0.24 + 0.01j"},
    )
    check(problem, [0.23752649 + 0.00373967j], tol=1e-6)


def test_a_real_problem_may_have_a_complex_pair():
    equations = ["-u_xx + 3*v = E*u", "-v_xx - 3*u = E*v"]
    eigen = {"value": "E", "count": 2, "near": 0}
    problem = pw.Problem(equations, "box(x=[0, pi])", ["u = 0", "v = 0"], unknown=["u", "v"], eigen=eigen)
    check(problem, [1 - 3j, 1 + 3j])


def test_a_repeated_eigenvalue_of_a_lossy_drum():
    eigen = {"value": "w", "count": 3, "near": 1}
    problem = pw.Problem(
        "laplace(u) + w^2*(1 + 0.2j)*u = 0", "box(x=[0, pi], y=[0, pi])", ["u = 0"], eigen=eigen
    )
    solution = check(problem, np.sqrt(np.array([2, 5, 5]) / (1 + 0.2j)), tol=1e-6)
    assert "Modes 1, 2 share" in " ".join(solution.report.notes)


def test_a_hermitian_problem_has_real_eigenvalues():
    eigen = {"value": "E", "count": 3, "near": 0}
    problem = pw.Problem(
        "-u_xx + 0.6j*u_x + 0.09*u = E*u", "box(x=[0, 2*pi])", ["periodic in x"], eigen=eigen
    )
    check(problem, [0.09, 0.49, 1.69])


@pytest.mark.parametrize(
    ("equation", "near", "cause"),
    [
        ("-u_xx + 1j*u = E*u", None, "near"),
        ("-u_xx + 1j*conj(u) = E*u", 0, "conj"),
        ("-u_xx = E*u", "2jj", "near"),
    ],
)
def test_what_is_refused(equation, near, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(equation, "box(x=[0, 1])", ["u = 0"], eigen={"value": "E", "near": near})
