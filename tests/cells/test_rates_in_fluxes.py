"""Equations whose fluxes hold a rate, as those of a soil, a dielectric or a viscous solid do."""

import numpy as np
import pytest
from checking import holds, solved_on

ROD, AT_REST = "box(x=[0, 1])", "u = 0 on t == 0"


@pytest.mark.parametrize("wall", ["u = x*t", "u_t = x", "u = x"])
def test_a_rod_follows_its_end_at_once(wall):
    solution = solved_on("slabs", "u_t - u_xxt = 0", ROD, [AT_REST, wall], time=[0, 1], tol=1e-6)
    assert holds(solution.ask("u(0.5, 1)"), np.sinh(0.5) / np.sinh(1), 1e-5)


def test_two_leaky_layers_share_a_rising_voltage():
    """It is linear in each layer, and its value a between them obeys 4a' + 2a = t + 3."""
    equation = "div(grad(u) + where(x < 0.5, 1, 3)*grad(u_t)) = 0"
    solution = solved_on("slabs", equation, ROD, [AT_REST, "u = x*t"], time=[0, 1], tol=1e-4)
    assert holds(solution.ask("u(0.5, 0.1)"), 0.55 - 0.5 * np.exp(-0.05), 1e-3)


def test_a_soil_takes_a_sudden_load_on_its_water_and_then_drains():
    """The pressure is Terzaghi's series."""
    equations = ["diff(u_x - p, x) = 0", "u_xt = p_xx"]
    conditions = [
        AT_REST,
        "u = 0 on x == 0",
        "dn(p) = 0 on x == 0",
        "u_x - p = -1 on x == 1",
        "p = 0 on x == 1",
    ]
    solution = solved_on("slabs", equations, ROD, conditions, time=[0, 1], unknown=["u", "p"], tol=1e-4)
    waves = np.pi * (np.arange(20) + 0.5)
    assert holds(solution.ask("p(0, 0.1)"), np.sum(2 * np.sin(waves) / waves * np.exp(-0.1 * waves**2)), 1e-3)


def test_a_sealed_soil_keeps_its_volume_while_the_cells_change_under_a_footing():
    """Its water then bears the mean load for good."""
    equations = ["div(stress) = 0", "diff(div(U), t) = laplace(p)/100"]
    conditions = [
        "U = 0 on t == 0",
        "[u_y, v] = 0 on y == -5",
        "[u, v_x] = 0 on x == 0 or x == 10",
        "dn(p) = 0",
    ]
    conditions += ["stress @ normal = [0, -(x < 1)] on y == 0"]
    let = {"U": "[u, v]", "stress": "(grad(U) + transpose(grad(U)))/2 - p*identity"}
    keys = {"time": [0, 100], "unknown": ["u", "v", "p"], "let": let}
    solution = solved_on("slabs", equations, "box(x=[0, 10], y=[-5, 0])", conditions, tol=1e-2, **keys)
    assert solution.ask("mean(p, t=100)").value == pytest.approx(0.1, rel=5e-5)
