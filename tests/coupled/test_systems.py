"""Systems, complex unknowns and plates against classical solutions."""

import numpy as np
import pytest
from test_nonlinear import AMPLE, assert_answers

import pinnwright as pw

SQUARE = "box(x=[0, 1], y=[0, 1])"
ELL = "box(x=[-1, 1], y=[-1, 1]) - box(x=[0, 1], y=[-1, 0])"


def elastic(domain, conditions, modulus=1, dim=2, **keys):
    """In the plane, of a thin sheet."""
    let = {"U": f"[{', '.join('uvw'[:dim])}]", "E": modulus, "strain": "(grad(U) + transpose(grad(U)))/2"}
    let["stress"] = f"E/1.3*(strain + {0.3 / (1 - 0.3 * (dim - 1))}*div(U)*identity({dim}))"
    return pw.Problem("div(stress) = 0", domain, conditions, unknown=list("uvw"[:dim]), let=let, **keys)


def test_a_simply_supported_ell_is_not_two_membranes(tmp_path):
    """Solving Poisson's equation twice gives 0.01445. The truth is from finite elements with the dual singularity."""
    problem = pw.Problem(
        "laplace(laplace(u)) = 1", ELL, ["u = 0", "laplace(u) = 0"], ask={"arm": "u(-0.5, 0.5)"}
    )
    solution = pw.solve(problem, tol=1e-4, **AMPLE)
    assert_answers(solution, arm=0.0087392)
    solution.save(tmp_path / "plate.npz")
    assert pw.load(tmp_path / "plate.npz").ask("u_xxy(-0.1, 0.1)") == solution.ask("u_xxy(-0.1, 0.1)")


def test_a_plate_with_a_free_edge():
    """Timoshenko and Woinowsky-Krieger, "Theory of plates and shells", table 42."""
    supported = ["u = 0 on x == 0 or x == 1 or y == 0", "u_xx = 0 on x == 0 or x == 1", "u_yy = 0 on y == 0"]
    free = ["u_yy + 0.3*u_xx = 0 on y == 1", "u_yyy + 1.7*u_xxy = 0 on y == 1"]
    solution = pw.solve(pw.Problem("laplace(laplace(u)) = 1", SQUARE, supported + free), tol=1e-5, **AMPLE)
    assert solution([0.5, 1]) == pytest.approx(0.01286, abs=1e-5)


def test_a_beam_whose_stiffness_jumps():
    conditions = ["u = 0 on x == 0", "u_x = 0 on x == 0", "u_xx = 0 on x == 2", "u_xxx = -1 on x == 2"]
    equation = "diff(where(x < 1, 5, 1)*u_xx, x, x) = 0"
    assert_answers(
        pw.solve(pw.Problem(equation, "box(x=[0, 2])", conditions, ask={"tip": "u(2)"})), tip=7 / 15 + 1 / 3
    )


def test_a_sheared_solid_carries_its_load_to_the_floor():
    """Cells that did not conserve moments and tractions gave half of this, which is from finite elements."""
    conditions = [
        "U = 0 on z == 0",
        "stress @ normal = [1e6, 0, 0] on z == 0.2",
        "stress @ normal = 0 elsewhere",
    ]
    problem = elastic("box(x=[0, 0.1], y=[0, 0.1], z=[0, 0.2])", conditions, 70e9, dim=3)
    solution = pw.solve(problem, tol=0.005, **AMPLE)
    assert solution.report.verdict == "solved"
    assert solution([0.05, 0.05, 0.2])[0] == pytest.approx(5.287e-5, rel=0.01)


def test_two_rings_under_pressure_float_freely():
    def rows(r, modulus):
        """Lamé's displacement and radial stress."""
        return np.array([[r, 1 / r], [modulus / 0.7, -modulus / 1.3 / r**2]])

    matrix = np.zeros((4, 4))
    matrix[0, :2], matrix[3, 2:] = rows(2, 3)[1], rows(5, 1)[1]
    matrix[1:3] = np.hstack([rows(3, 3), -rows(3, 1)])
    bore = 2 * rows(2, 3)[0] @ np.linalg.solve(matrix, [-1, 0, 0, 0])[:2]
    conditions = ["stress @ normal = -normal on x^2 + y^2 < 9", "stress @ normal = 0 elsewhere"]
    rings, ask = "ball([0, 0], 5) - ball([0, 0], 2)", {"bore": "u(2, 0) - u(-2, 0)"}
    solution = pw.solve(elastic(rings, conditions, "where(x^2 + y^2 < 9, 3, 1)", ask=ask), tol=1e-4, **AMPLE)
    assert_answers(solution, bore=bore)
    assert "rigid motion" in " ".join(solution.report.notes)


def test_a_channel_in_si_units_has_each_unknown_on_its_own_scale():
    problem = pw.Problem(
        ["1000*grad(U) @ U + grad(p) = 1e-3*laplace(U)", "div(U) = 0"],
        "box(x=[0, 1e-3], y=[0, 1e-4])",
        ["U = [4e5*y*(1e-4 - y), 0]"],
        unknown=["u", "v", "p"],
        let={"U": "[u, v]"},
        ask={"inlet": "p(0, 5e-5)"},
    )
    assert_answers(pw.solve(problem), inlet=0.4)


def test_an_unknown_with_no_rate_needs_no_initial_value():
    conditions = ["u = sin(x) on t == 0", "v = 0"]
    problem = pw.Problem(
        ["u_t = v", "v_xx = u"],
        "box(x=[0, pi])",
        conditions,
        unknown=["u", "v"],
        time=[0, 1],
        ask={"last": "v(1, 1)"},
    )
    assert_answers(pw.solve(problem), last=-np.sin(1) / np.e)


def test_a_complex_wave_leaves_through_its_end():
    conditions = ["u = 1 on x == 0", "u_x = 5j*u on x == 1"]
    solution = pw.solve(pw.Problem("u_xx + 25*u = 0", "box(x=[0, 1])", conditions, ask={"end": "u(1)"}))
    assert solution([0.2, 0.6]) == pytest.approx(np.exp([1j, 3j]))
    end = solution.report.to_dict()["answers"]["end"]
    assert (end["value"], end["imag"]) == pytest.approx((np.cos(5), np.sin(5)))


PAIR = {
    "equation": ["laplace(u) = v", "laplace(v) = u"],
    "domain": SQUARE,
    "conditions": ["u = 0", "v = 1"],
    "unknown": ["u", "v"],
}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"equation": "laplace(u) = v"}, "differ in number"),
        ({"equation": ["laplace(u) = 1", "u_x = u"]}, "No equation holds the unknown `v`"),
        ({"conditions": "[u, v] = [1, 2, 3]"}, "lengths differ"),
        ({"conditions": "u = 0"}, "too few conditions"),
        ({"conditions": ["u = 0", "v = 1", "dn(v) = 0 on x == 0"]}, "too many conditions"),
        (
            {
                "equation": ["u_t = laplace(u)", "v_t = laplace(v)"],
                "time": [0, 1],
                "conditions": ["u = 0", "v = 0", "u = 0 on t == 0"],
            },
            "initial value of `v` is missing",
        ),
        ({"equation": ["u_xxxxx + u_yy = v", "laplace(v) = u"]}, "order 5"),
        ({"domain": "cube(dim=4, side=[0, 1])"}, "up to 3 coordinates"),
        ({"guess": [1, 2, 3]}, "guess"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(**PAIR | change)


def test_an_elastic_solid_of_revolution_needs_no_condition_on_its_axis():
    let = {"U": "[u, v]", "S": "((grad(U) + transpose(grad(U)))/2 + 0.75*div(U)*identity)/1.3"}
    conditions = ["[v, u_z] = 0 on z == 0", "S @ normal = [0, 1] on z == 1", "S @ normal = 0 elsewhere"]
    problem = pw.Problem(
        "div(S) = 0", "box(r=[0, 1], z=[0, 1])", conditions, unknown=["u", "v"], axisymmetric="r", let=let
    )
    assert pw.solve(problem)([[1.0, 1.0]])[0] == pytest.approx([-0.3, 1.0], rel=1e-6)


def test_the_bars_hold_right_beside_a_tiny_hole():
    """A plane wave on a thin rigid rod, whose dipole doubles the wave's slope there, as in Rayleigh's limit."""
    problem = pw.Problem(
        "laplace(p) + 100*p = 0",
        "ball([0, 0], 1) - rod",
        ["dn(p) = 0 on rod", "dn(p) - 10j*p = 10j*(normal[0] - 1)*exp(10j*x) elsewhere"],
        unknown="p",
        let={"rod": "ball([0, 0], 2e-4)"},
    )
    solution = pw.solve(problem, tol=1e-4)
    truths = {
        "imag(p(2e-4, 0))": 4e-3,
        "boundary_integral(imag(p)*normal[0], rod)": -np.pi * 2e-4 * 4e-3,
        "imag(p_x(2e-4, 0))": 0.0,  # on a join of cells
    }
    for question, truth in truths.items():
        answer = solution.ask(question)
        assert abs(answer.value - truth) < answer.error
