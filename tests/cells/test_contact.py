"""Obstacles and walls that are touched over a small part, against closed forms."""

import numpy as np
import pytest
from checking import holds, solved_on
from scipy.optimize import brentq

LINE, PEG = "box(x=[0, 1])", {"peg": "1e-3 - (x - 0.37)^2/0.01"}


def test_a_peg_lifts_a_string_though_no_first_point_feels_it():
    string = solved_on("cells", "min(-u_xx, u - peg) = 0", LINE, "u = 0", let=PEG, tol=1e-6)
    touching = np.sqrt(0.37**2 - 1e-5)  # where the line from the left end is tangent to the peg
    assert holds(string.ask("u(0.37)"), 1e-3, 1e-5)
    assert holds(string.ask("u(0.2)"), 0.2 * 200 * (0.37 - touching), 1e-4)


def test_a_sagging_cable_comes_to_rest_on_a_peg():
    text = "u_t = u_xx - 0.08 + 1e7*max(peg - 0.006 - u, 0)", LINE, ["u = 0", "u = 0 on t == 0"]
    cable = solved_on("slabs", *text, let=PEG, time=[0, 3], tol=1e-3)
    assert cable.ask("u(0.37, 3)").value == pytest.approx(-0.005, rel=3e-3)  # It is -0.0093 with no peg.


def test_a_ball_pokes_a_membrane():
    text = "min(-laplace(u), u - 1e-3 + (x^2 + y^2)/0.01) = 0", "ball([0, 0], 0.5)", "u = 0"
    rim = brentq(lambda r: 1e-3 - 100 * r**2 - 200 * r**2 * np.log(0.5 / r), 1e-6, 0.01)
    assert holds(solved_on("cells", *text, tol=1e-3).ask("u(0.1, 0)"), 200 * rim**2 * np.log(5), 0.01)


@pytest.mark.parametrize(
    "contact", ["min(dn(u), u) = 0", "0 = 2*max(-dn(u), -1e3*u)", "min(u + 1, dn(u) + 1) = 1"]
)
def test_signorinis_condition(contact):
    exact = "((x - 0.13)^2 + y^2)^0.75*cos(1.5*atan2(y, x - 0.13))"
    conditions = [f"{contact} on y == 0", f"u = {exact} elsewhere"]
    solution = solved_on(
        "cells", "laplace(u) = 0", "box(x=[-1, 1], y=[0, 1])", conditions, exact=exact, tol=1e-4
    )
    assert holds(solution.ask("u(0.63, 0)"), 0.5**1.5, 1e-3)


def test_a_round_wall_is_touched_between_its_points():
    """The solution is nowhere under the obstacle, whose top on the wall is 1e-4, and nowhere over that top."""
    contact = "min(dn(u), u - 1e-4 + (x - 0.6)^2 + (y - 0.8)^2) = 0"
    solution = solved_on("cells", "-laplace(u) + u = 0", "ball([0, 0], 1)", contact, tol=1e-3)
    assert holds(solution.ask("u(0.6, 0.8)"), 1e-4, 0.02)


def test_hertzs_ball_on_a_block_ten_times_its_radius():
    """Hertz's pressure is for a half-space. The block's held sides add a tenth of a percent."""
    let = {
        "U": "[u, w]",
        "e": "(grad(U) + transpose(grad(U)))/2",
        "s": "2e5/1.3*(e + 0.75*trace(e)*identity)",
    }
    conditions = [
        "U = 0 on z == -100 or r == 100",
        "(s @ normal)[0] = 0 on z == 0",
        "min(-(s @ normal)[1], r^2/20 - 0.01 - w) = 0 on z == 0",
    ]
    text = "div(s) = 0", "box(r=[0, 100], z=[-100, 0])", conditions
    block = solved_on(
        "cells", *text, unknown=["u", "w"], let=let | {"p": "-s[1][1]"}, axisymmetric="r", tol=1e-4
    )
    assert holds(block.ask("w(0, 0)"), -0.01, 1e-3)
    assert block.ask("p(0, 0)").value == pytest.approx(2 / np.pi * 2e5 / 0.91 * np.sqrt(0.01 / 10), rel=3e-3)


def test_a_free_beam_lifts_off_its_bed():
    """The part that stays down has the length π/β, and sinks by coth(π/2) times as much as a beam that is tied down
    (Weitsman, On foundations that react in compression only).
    """
    text = "2e6*w_xxxx + 1e7*max(w, 0) = 1e5*delta(x)", "box(x=[-4, 4])", ["w_xx = 0", "w_xxx = 0"]
    beta = (1e7 / 8e6) ** 0.25
    assert holds(
        solved_on("cells", *text, unknown="w", tol=1e-6).ask("w(0)"), beta / 200 / np.tanh(np.pi / 2), 1e-5
    )
