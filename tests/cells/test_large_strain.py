"""Neo-Hookean solids, against closed forms and NGSolve's mixed elements of order four."""

import pytest
from checking import holds, solved_on
from scipy.integrate import quad

import pinnwright as pw

FREE = "P @ normal = 0 elsewhere"
COOK = "polygon([[0, 0], [48, 44], [48, 60], [0, 44]])"


def rubber(stress, **let):
    let |= {"U": "[u, v]", "F": "identity + grad(U)", "J": "det(F)", "G": "transpose(inv(F))", "P": stress}
    return {"unknown": ["u", "v"], "let": let}


@pytest.mark.parametrize(("lame", "thinning", "force"), [(2, 1.029450, 10.97979), (200, 1.766437, 12.81002)])
def test_a_strip_is_stretched_by_half_between_grips(lame, thinning, force):
    grips = ["U = 0 on x == 0", "U = [15, 0] on x == 30", FREE]
    law = rubber(f"F - G + {lame}*log(J)*G")
    strip = solved_on("cells", "div(P) = 0", "box(x=[0, 30], y=[0, 10])", grips, tol=1e-4, **law)
    assert holds(strip.ask("v(15, 0)"), thinning, 0.01)
    assert holds(strip.ask("boundary_integral(P[0][0], x == 30)"), force, 0.01)


def test_cooks_membrane_is_squeezed_at_its_clamped_corner():
    loads = ["U = 0 on x == 0", "P @ normal = [0, 0.078] on x == 48", FREE]
    membrane = solved_on("cells", "div(P) = 0", COOK, loads, tol=1e-3, **rubber("F - G + 2*log(J)*G"))
    assert holds(membrane.ask("v(48, 60)"), 8.4384, 0.01)
    assert holds(membrane.ask("boundary_integral((P @ normal)[1], x == 0)"), -16 * 0.078, 0.005)


def test_a_balloon_swells_as_an_incompressible_one_does():
    inner, outer = 1.15, (1 + (1.15**3 - 1) / 1.2**3) ** (1 / 3)  # stretches
    pressure = quad(lambda stretch: 2 * (stretch - stretch**-5) / (stretch**3 - 1), outer, inner)[0]
    law = rubber("J^(-2/3)*(F - sum(F*F)/3*G) + 1000*(J - 1)*J*G", bore="ball([0, 0], 10)")
    conditions = ["[v, u_y] = 0 on y == 0", f"P @ normal = -{pressure}*J*G @ normal on bore", FREE]
    shape = "(ball([0, 0], 12) - bore) & box(x=[0, 12], y=[0, 12])"
    balloon = solved_on("cells", "div(P) = 0", shape, conditions, tol=1e-4, axisymmetric="x", **law)
    assert balloon.ask("u(10, 0)").value == pytest.approx(1.5, rel=3e-3)


def test_a_bar_cannot_be_pushed_through_itself():
    conditions = ["[u, v_x] = 0 on x == 0", "[u + 1.5, v_x] = 0 on x == 1", "[v, u_y] = 0 elsewhere"]
    problem = pw.Problem("div(P) = 0", "box(x=[0, 1], y=[0, 1])", conditions, **rubber("F - G + log(J)*G"))
    with pytest.warns(pw.AccuracyWarning):
        assert pw.solve(problem, tol=1e-2, max_seconds=2).report.verdict == "inaccurate"


def test_a_law_in_greens_strain_is_one_of_large_strain_too():
    """The clamp's moment balances that of the load, where the load has gone."""
    law = rubber("F @ (2*E + 1.5*trace(E)*identity)", E="(transpose(F) @ F - identity)/2")
    loads = ["U = 0 on x == 0", "P @ normal = [0, 0.02] on x == 48", FREE]
    membrane = solved_on("cells", "div(P) = 0", COOK, loads, tol=2e-3, **law)
    lever = membrane.ask("boundary_integral(0.02*(x + u), x == 48)").value
    assert holds(membrane.ask("boundary_integral(y*(P @ normal)[0], x == 0)"), lever, 0.01)


def test_a_force_grows_with_the_stiffness():
    grips = ["U = 0 on x == 0", "U = [15, 0] on x == 30", FREE]
    ask = {"slope": "sensitivity(boundary_integral(P[0][0], x == 30), mu)"}
    law = rubber("mu*(F - G + 2*log(J)*G)", mu=3)
    strip = solved_on("cells", "div(P) = 0", "box(x=[0, 30], y=[0, 10])", grips, tol=1e-3, ask=ask, **law)
    assert holds(strip.report.answers["slope"], 10.97979, 0.01)
