"""Shapes that are cut, drawn out, turned and repeated, and solids of revolution."""

import numpy as np
import pytest
from expecting import SQUARE, expect
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import jn_zeros

import pinnwright as pw
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.slices import volume_rule
from pinnwright.geometry.surfaces import Quadric
from pinnwright.problem.seams import of_shape

PI, CAN, ROUND = np.pi, "box(r=[0, 1], z=[-1, 1])", {"axisymmetric": "r"}
TRIANGLE = pw.polygon([[0, 0], [1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        (pw.rotate(pw.ellipse([1, 2], [2, 1]), 0.5, [1, 1]), 2 * PI),
        (pw.rotate(pw.box(a=[0, 2], b=[0, 1]), 1), 2),
        (
            pw.cube(2) - pw.repeat(pw.repeat(pw.ball([0.25, 0.25], 0.1), [0.5, 0], 2), [0, 0.5], 2),
            1 - 0.04 * PI,
        ),
        (pw.cylinder([0, 0, 0], [1, 1, -1], 0.5), PI * 3**0.5 / 4),
        (pw.extrude(TRIANGLE, x=[0, 2]), 1),
        (pw.move(pw.rotate(pw.cube(3), 0.4, axis=[1, 1, 0]), [5, 0, 0]), 1),
    ],
)
def test_a_shape_keeps_its_volume_and_its_harmonic_functions(shape, volume, tmp_path):
    expect({"integral(1)": volume, "mean((u - x0*x1)^2)": 0}, "laplace(u) = 0", shape, "u = x0*x1").save(
        tmp_path / "u.npz"
    )
    assert pw.load(tmp_path / "u.npz").ask("integral(1)").value == pytest.approx(volume)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.floats(-3, 3),
    st.lists(st.floats(0.1, 1), min_size=3, max_size=3),
    st.sampled_from([TRIANGLE, pw.ball([1, 0], 2)]),
)
def test_faces_seams_and_levels_agree(angle, axis, base):
    shape = pw.rotate(pw.extrude(base, z=[0, 1]), angle, [1, 2, 3], axis).in_frame(
        np.ones(3), np.array([1, 2, 5.0])
    )
    for face in shape.faces():
        points, _, normals = Panels.whole(face).sample(20)
        assert (shape.level(points - 1e-7 * normals) < 0).all() and (
            shape.level(points + 1e-7 * normals) > 0
        ).all()
        assert (shape.bounds[0] - 1e-12 <= points).all() and (points <= shape.bounds[1] + 1e-12).all()
        assert min(np.abs(seam.surface.values(points)).max() for seam in of_shape(shape)) < 1e-12


def test_a_rule_is_exact_on_a_disc_cut_through_its_centre():
    circle = Quadric(np.zeros(2), np.eye(2), np.zeros(2), -1.0)
    with np.errstate(invalid="ignore"):  # a line that misses the circle has NaN for its roots
        points, weights = volume_rule(np.zeros(2), np.full(2, 2.5), [circle], 9)
    assert weights[circle.values(points) < 0].sum() == pytest.approx(PI / 4, rel=1e-12)


def test_a_sheet_pile():
    conditions = ["u = 5 on y == 0 and x < 0", "u = 0 on y == 0 and x > 0", "dn(u) = 0 elsewhere"]
    truths = {
        "boundary_integral(dn(u), y == 0 and x < 0)": 2.5,
        "boundary_integral(1, pile)": 10,
    }  # half of the depth
    let = {"pile": "segment([0, 0], [0, -5])"}
    expect(truths, "laplace(u) = 0", "box(x=[-120, 120], y=[-10, 0]) - pile", conditions, tol=1e-5, let=let)


@pytest.mark.parametrize(
    ("domain", "cause"),
    [
        (f"repeat({SQUARE}, [2, 0], 5000)", "limit"),
        (f"repeat({SQUARE}, [2, 0], 2.5)", "whole number"),
        (f"repeat({SQUARE}, [0, 0], 2)", "step"),
        (f"rotate({SQUARE}, 45)", "radians"),
        ("segment([0, 0], [1, 1])", "empty"),
        (f"extrude({SQUARE} - segment([0, 0], [0.5, 0.5]), z=[0, 1])", "slit"),
    ],
)
def test_refusals(domain, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem("laplace(u) = 1", domain, "u = 0")


def test_a_ball_by_its_section():
    truths = {"u(0, 0)": 1 / 6, "mean(u)": 1 / 15, "boundary_integral(dn(u))": -4 * PI / 3}
    expect(truths, "-laplace(u) = 1", f"{CAN} & ball([0, 0], 1)", "u = 0", **ROUND)


def test_free_levels_and_modes_are_those_of_the_solid():
    conditions = ["dn(u) = 0.5 on r == 1", "dn(u) = 0 elsewhere"]
    expect({"u(0, 0.5)": -0.125}, "laplace(u) = 1", CAN, conditions, **ROUND)
    truths = {"lam[0]": jn_zeros(0, 1)[0] ** 2 + PI**2 / 4, "mean(u^2)": 1}
    expect(truths, "-laplace(u) = lam*u", CAN, "u = 0", eigen={"value": "lam"}, **ROUND)


def test_vectors_of_revolution():
    flow = ["grad(U) @ U + grad(p) = laplace(U)", "div(U) = 0"]
    keys = {"unknown": ["u", "w", "p"], "let": {"U": "[u, w]"}, **ROUND}
    expect({"w(0, 0)": 1, "p(0, -1)": 4}, flow, CAN, "U = [0, 1 - r^2]", **keys)
    expect(
        {"u(0.5, 0)": 3 / 64}, "curl(curl(u)) = r", CAN, ["u = 0 on r == 1", "dn(u) = 0 elsewhere"], **ROUND
    )


def test_lames_hoop_stress():
    let = {
        "E": "(grad([u, w]) + transpose(grad([u, w])))/2",
        "S": "2*E + trace(E)*identity",
        "hoop": "S[2][2]",
    }
    conditions = ["S @ normal = -normal on r == 1", "S @ normal = 0 on r == 2", "[w, u_z] = 0 elsewhere"]
    tube = "box(r=[1, 2], z=[0, 1])"
    expect({"hoop(1, 0.5)": 5 / 3}, "div(S) = 0", tube, conditions, unknown=["u", "w"], let=let, **ROUND)


def test_the_hoop_stress_on_the_axis_is_its_limit():
    """The displacement is the gradient of the harmonic function e^z J0(r), so the hoop strain there is -e^z/2."""
    let = {
        "E": "(grad([u, w]) + transpose(grad([u, w])))/2",
        "S": "2*E + trace(E)*identity",
        "hoop": "S[2][2]",
        "unbounded": "w/r",
        "J0": "1 - r^2/4 + r^4/64 - r^6/2304 + r^8/147456 - r^10/14745600",
    }
    truths = {
        "hoop(0, 0.5)": -np.exp(0.5),
        "maximum(hoop^2, r=0)": np.exp(2),
        "maximum(hoop^2)": np.exp(2),
        "reaches(hoop, -2, r=0)": np.log(2),
    }
    given = ["[u, w] = grad(exp(z)*J0)"]
    solution = expect(truths, "div(S) = 0", CAN, given, unknown=["u", "w"], let=let, **ROUND)
    assert solution.ask("unbounded(0, 0.5)").error is None


def test_a_radius_that_is_taken_as_straight_has_a_note():
    assert "axisymmetric" in pw.Problem("laplace(u) = 1", CAN, "u = 0").notes[0]
    assert not pw.Problem("div(r*grad(u)) = r", "box(r=[1, 2])", "u = 0").notes
    with pytest.raises(pw.ProblemError, match="not negative"):
        pw.Problem("laplace(u) = 1", CAN, "u = 0", axisymmetric="z")
