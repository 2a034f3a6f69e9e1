"""Plates of revolution, whose equation also has the solution r² log r of a plate that rests on its centre.

The deflections are those of Timoshenko and Woinowsky-Krieger, Theory of Plates and Shells.
"""

import numpy as np
import pytest
from checking import holds
from scipy.optimize import brentq
from scipy.special import iv, jv

import pinnwright as pw

RADIUS, CLAMPED = "box(r=[0, 1])", ["u = 0 on r == 1", "u_r = 0 on r == 1"]
WRITTEN_OUT = "u_rrrr + 2*u_rrr/r - u_rr/r^2 + u_r/r^3 = 1"


@pytest.mark.parametrize(
    ("equation", "conditions", "axisymmetric", "centre"),
    [
        ("laplace(laplace(u)) = 1", CLAMPED, "r", 1 / 64),
        ("laplace(laplace(u)) = 1", ["u = 0", "u_rr + 0.3*u_r/r = 0"], "r", 5.3 / 1.3 / 64),
        ("laplace(laplace(u)) = delta(r)/(2*pi*r)", CLAMPED, "r", 1 / (16 * np.pi)),
        (WRITTEN_OUT, CLAMPED, "r", 1 / 64),
        (WRITTEN_OUT, [*CLAMPED, "u_r = 0 on r == 0"], None, 1 / 64),
        ("u_rrrr + 4*u_rrr/r = 1", [*CLAMPED, "u_r = 0 on r == 0"], None, 1 / 120),
    ],
)
def test_the_centre_of_a_round_plate_sinks(equation, conditions, axisymmetric, centre):
    solution = pw.solve(pw.Problem(equation, RADIUS, conditions, axisymmetric=axisymmetric), tol=1e-6)
    assert solution.report.verdict == "solved" and holds(solution.ask("u(0)"), centre, 1e-2)


def test_a_clamped_round_plate_vibrates():
    root = brentq(lambda k: jv(0, k) * iv(1, k) + jv(1, k) * iv(0, k), 2, 4)
    problem = pw.Problem(
        "laplace(laplace(u)) = lam*u", RADIUS, CLAMPED, axisymmetric="r", eigen={"value": "lam"}
    )
    assert holds(pw.solve(problem, tol=1e-6).report.eigenvalues[0], root**4, 1e-5)


def test_a_condition_with_no_value_on_the_axis_is_named():
    problem = pw.Problem(WRITTEN_OUT, RADIUS, [*CLAMPED, "u_r = 0 on r == 0", "u_rrr = 0 on r == 0"])
    with pytest.warns(pw.AccuracyWarning, match="on an axis"):
        pw.solve(problem)
