"""Slender parts, fillets, planes of symmetry and bonded materials, against closed forms and NGSolve's elements."""

import numpy as np
import pytest
from checking import holds, solved_on

import pinnwright as pw

HOOKE = {"e": "(grad(U) + transpose(grad(U)))/2", "s": "E/(1 + nu)*(e + nu/(1 - 2*nu)*div(U)*identity)"}
STEEL = HOOKE | {"E": 210e9, "nu": 0.3}
PLANE = {"unknown": ["u", "v"], "let": STEEL | {"U": "[u, v]"}}
SOLID = {"unknown": ["u", "v", "w"], "let": STEEL | {"U": "[u, v, w]"}}
CLAMPED = ["U = 0 on x == 0", "s @ normal = 0 elsewhere"]
BEAM = "box(x=[0, 1], y=[0, 0.02], z=[0, 0.04])"


@pytest.mark.parametrize("tol", [1e-3, 3e-4])
def test_a_clamp_stiffens_the_end_of_a_slender_beam(tol):
    beam = solved_on("cells", "div(s) = [0, 0, 7850*9.81]", BEAM, CLAMPED, tol=tol, **SOLID)
    assert holds(beam.ask("w(1, 0.01, 0.02)"), -3.43585e-4, 3 * tol)  # by NGSolve at orders 3 and 4
    reaction = beam.ask("boundary_integral((s @ normal)[2], x == 0)").value
    assert reaction == pytest.approx(7850 * 9.81 * 0.02 * 0.04, rel=1e-8)


def test_it_does_so_in_time_too():
    strip, load = "box(x=[0, 1], y=[0, 0.02])", "[0, 1e5]"
    at_rest = solved_on("cells", f"div(s) = {load}", strip, CLAMPED, tol=1e-7, **PLANE).ask("v(1, 0)").value
    conditions = [*CLAMPED, "U = 0 on t == 0"]
    crept = solved_on(
        "slabs", f"2e6*U_t = div(s) - {load}", strip, conditions, time=[0, 1], tol=1e-3, **PLANE
    )
    assert holds(crept.ask("v(1, 0, 1)"), at_rest, 3e-3)


@pytest.mark.parametrize(("tol", "within"), [(1e-2, 0.5), (1e-6, 0.01)])
def test_the_peak_stress_in_a_fillet(tol, within):
    bar = "box(x=[0, 15], y=[40, 60]) | box(x=[0, 10], y=[40, 80])"
    conditions = ["[v, u_y] = 0 on y == 40", "[u, v_x] = 0 on x == 0", "s @ normal = [0, 100] on y == 80"]
    part = solved_on(
        "cells",
        "div(s) = 0",
        f"{bar} | (box(x=[10, 12], y=[60, 62]) - ball([12, 62], 2))",
        [*conditions, "s @ normal = 0 elsewhere"],
        ask={"peak": "maximum(trace(s))"},
        tol=tol,
        **PLANE,
    )
    assert holds(part.report.answers["peak"], 229.9211, within)  # by NGSolve at orders 6 and 7


def test_the_stress_at_a_clamp_that_is_shaken_has_no_peak():
    """It grows as r^-0.29 toward the corners (Williams, Stress singularities resulting from various boundary
    conditions in angular corners of plates in extension), however little the first cells show of that.
    """
    load, rest = "s @ normal = [0, 0.01*(1 - cos(t))] on x == 4", ["U = 0 on t == 0", "U_t = 0 on t == 0"]
    text = "U_tt = div(s)", "box(x=[0, 4], y=[0, 1])", [load, *CLAMPED, *rest]
    keys = PLANE | {"let": PLANE["let"] | {"E": 10}, "time": [0, 8], "ask": {"peak": "maximum(s[0][0])"}}
    with pytest.warns(pw.AccuracyWarning, match="no certain digit"):
        report = pw.solve(pw.Problem(*text, **keys), tol=0.1).report
    assert report.error_estimate < 0.1 and report.answers["peak"].share > 1


def test_two_bonded_tubes_with_a_divergence_in_the_stress():
    def rows(modulus, nu, r):
        return np.array([r, 1 / r]), modulus / (1 + nu) * np.array([1 / (1 - 2 * nu), -1 / r**2])

    (u_bore, bore), (u_in, inner) = (rows(210e9, 0.3, r) for r in (0.1, 0.12))
    (u_out, outer), (_, rim) = (rows(70e9, 0.33, r) for r in (0.12, 0.2))
    matrix = [[*bore, 0, 0], [*u_in, *-u_out], [*inner, *-outer], [0, 0, *rim]]
    let = HOOKE | {"U": "[u, w]", "E": "where(r < 0.12, 210e9, 70e9)", "nu": "where(r < 0.12, 0.3, 0.33)"}
    tubes = solved_on(
        "cells",
        "div(s) = 0",
        "box(r=[0.1, 0.2], z=[0, 0.05])",
        ["s @ normal = -1e8*normal on r == 0.1", "s @ normal = 0 on r == 0.2", "[w, u_z] = 0 elsewhere"],
        unknown=["u", "w"],
        let=let,
        axisymmetric="r",
        tol=1e-4,
    )
    assert holds(tubes.ask("u(0.1, 0.02)"), u_bore @ np.linalg.solve(matrix, [-1e8, 0, 0, 0])[:2], 1e-3)


@pytest.mark.parametrize(
    "shear", ["cross(normal, s @ normal)", "s @ normal - dot(normal, s @ normal)*normal"]
)
def test_rollers_on_a_slanted_face(shear):
    ring = "(ball([0, 0], 0.2) - ball([0, 0], 0.1)) & polygon([[0, 0], [1, 0], [1, tan(pi/6)]])"
    loads = ["s @ normal = -1e8*normal on x^2 + y^2 == 0.01", "s @ normal = 0 on x^2 + y^2 == 0.04"]
    rollers = ["dot(U, normal) = 0 elsewhere", f"{shear} = 0 elsewhere"]
    sector = solved_on(
        "cells", "div(s) = 0", f"extrude({ring}, z=[0, 0.05])", loads + rollers, tol=1e-2, **SOLID
    )
    assert holds(sector.ask("u(0.1, 0, 0.02)"), 1e8 / 3 * 1.3 / 210e9 * (0.04 + 0.4), 0.03)


def test_a_small_rubber_bar_in_metres_is_not_refused():
    let = {
        "U": "[u, v, w]",
        "F": "identity + grad(U)",
        "G": "transpose(inv(F))",
        "s": "1e6*(F - G) + 5e7*log(det(F))*G",
    }
    bar = "box(x=[0, 0.05], y=[0, 0.01], z=[0, 0.01])"
    conditions = ["s @ normal = [1e3, 0, 0] on x == 0.05", *CLAMPED]
    ask = {"stretch": "u(0.05, 0.005, 0.005)"}
    problem = pw.Problem("div(s) = 0", bar, conditions, unknown=["u", "v", "w"], let=let, ask=ask)
    assert pw.solve(problem, tol=1e-2).report.answers["stretch"].value == pytest.approx(
        1e3 * 0.05 / 3e6, rel=0.1
    )


@pytest.mark.parametrize("length", [5, 20])
def test_the_stress_at_a_clamped_corner_is_infinite_at_any_tolerance(length):
    pulled = [*CLAMPED, f"s @ normal = [1, -1] on x == {length}"]
    beam = solved_on("cells", "div(s) = 0", f"box(x=[0, {length}], y=[0, 1])", pulled, tol=1e-2, **PLANE)
    assert beam.ask("maximum(s[0][0])").error is None
    assert holds(beam.ask("boundary_integral(s[0][0], x == 0)"), 1, 0.1)


def test_a_pin_in_a_lug_takes_the_whole_load_and_its_moment():
    keys = SOLID | {"let": SOLID["let"] | {"pin": "cylinder([0, 0, -1], [0, 0, 9], 6)"}}
    shape = "(box(x=[0, 80], y=[-15, 15], z=[0, 8]) | cylinder([0, 0, 0], [0, 0, 8], 15)) - pin"
    conditions = ["U = 0 on pin", "s @ normal = [0, -1, 0] on x == 80", CLAMPED[1]]
    lug = solved_on("cells", "div(s) = 0", shape, conditions, tol=1e-2, **keys)
    for load, right in ("(s @ normal)[1]", 240), ("cross(X, s @ normal)[2]", 240 * 80):
        assert holds(lug.ask(f"boundary_integral({load}, pin)"), right, 0.003)


def test_the_stress_at_a_small_cavity_has_digits_without_a_finer_solid():
    planes = ["[u, v_x, w_x] = 0 on x == 0", "[v, u_y, w_y] = 0 on y == 0", "[w, u_z, v_z] = 0 on z == 0"]
    conditions = [*planes, "s @ normal = [1, 0, 0] on x == 1", CLAMPED[1]]
    keys = SOLID | {"let": SOLID["let"] | {"along": "s[0][0]"}, "ask": {"peak": "along(0, 0.04, 0)"}}
    block = solved_on(
        "cells", "div(s) = 0", "cube(dim=3) - ball([0, 0, 0], 0.04)", conditions, tol=1e-3, **keys
    )
    assert holds(
        block.report.answers["peak"], (27 - 15 * 0.3) / (14 - 10 * 0.3), 0.1
    )  # by Southwell and Gough
    assert block.report.method["degrees"] == [4, 4]
