"""Flows that start from rest: in a round pipe, under a lid, by buoyancy, or in a basin."""

import numpy as np
from checking import holds, solved_on
from scipy.special import j1, jn_zeros

FLOW = {"unknown": ["u", "v", "p"], "let": {"U": "[u, v]"}}
STOKES = ["U_t + grad(p) = laplace(U)", "div(U) = 0"]


def test_a_long_round_pipe_whose_ends_have_given_pressures():
    conditions = ["U = 0 on t == 0", "U = 0 on r == 1", "[p, v] = [40, 0] on z == 0", "[p, v] = 0 on z == 10"]
    pipe = "box(z=[0, 10], r=[0, 1])"
    flow = solved_on("slabs", STOKES, pipe, conditions, axisymmetric="r", time=[0, 0.2], tol=1e-3, **FLOW)
    roots = jn_zeros(0, 20)
    assert holds(
        flow.ask("u(5, 0, 0.2)"), 1 - np.sum(8 / (roots**3 * j1(roots)) * np.exp(-0.2 * roots**2)), 0.01
    )


def test_plug_flow_becomes_poiseuilles_in_a_long_round_pipe():
    equations = ["250*grad(U) @ U + grad(p) = laplace(U)", "div(U) = 0"]
    conditions = ["U = [1, 0] on z == 0", "dn(U) = p*normal on z == 200", "U = 0 elsewhere"]
    flow = solved_on(
        "cells", equations, "box(z=[0, 200], r=[0, 1])", conditions, axisymmetric="r", tol=1e-2, **FLOW
    )
    assert holds(flow.ask("u(200, 0)"), 2, 0.1)


def test_an_inflow_that_starts_at_once():
    conditions = [
        "U = 0 on t == 0",
        "U = [1 - y^2, 0] on x == 0",
        "dn(U) = p*normal on x == 3",
        "U = 0 elsewhere",
    ]
    flow = solved_on("slabs", STOKES, "box(x=[0, 3], y=[-1, 1])", conditions, time=[0, 2], tol=1e-2, **FLOW)
    assert holds(flow.ask("p(1, 0, 2)"), 4, 0.02)


def test_a_cavity_whose_lid_starts_at_once():
    equations = ["10*(U_t + grad(U) @ U) + grad(p) = laplace(U)", "div(U) = 0"]
    conditions = ["U = 0 on t == 0", "U = [1, 0] on y == 1", "U = 0 elsewhere"]
    flow = solved_on("slabs", equations, "box(x=[0, 1], y=[0, 1])", conditions, time=[0, 3], tol=0.05, **FLOW)
    assert holds(flow.ask("u(0.5, 0.5, 3)"), -0.2052, 0.3)  # as in Stokes' flow, to these digits


def test_a_heated_cavity_at_rest_takes_long_steps():
    equations = [
        "U_t + grad(U) @ U + grad(p) = 0.71*laplace(U) + [0, 7100*T]",
        "div(U) = 0",
        "T_t + dot(U, grad(T)) = laplace(T)",
    ]
    walls = ["U = 0", "T = 0.5 - x on x == 0 or x == 1", "dn(T) = 0 on y == 0 or y == 1"]
    flow = solved_on(
        "slabs",
        equations,
        "box(x=[0, 1], y=[0, 1])",
        ["U = 0 on t == 0", "T = 0.5 - x on t == 0", *walls],
        unknown=["u", "v", "p", "T"],
        let={"U": "[u, v]"},
        time=[0, 20],
        tol=0.03,
    )
    assert holds(
        flow.ask("boundary_integral(dn(T), x == 0, t=20)"), 2.2448, 0.3
    )  # Hortmann, Perić and Scheuerer
    assert flow.report.method["slabs"] < 150


def test_a_wall_that_holds_the_discharge_at_zero_holds_the_velocity():
    """A slosh of 1% is nearly linear, and has its lowest level at the first wall after half a period."""
    equations = ["h_t + diff(h*u, x) = 0", "u_t + u*u_x + h_x = 0"]
    conditions = ["h*u = 0", "u = 0 on t == 0", "h = 1 + 0.01*cos(pi*x) on t == 0"]
    slosh = solved_on(
        "slabs", equations, "box(x=[0, 1])", conditions, unknown=["h", "u"], time=[0, 1], tol=1e-3
    )
    assert abs(slosh.ask("h(0, 1)").value - 0.99) < 2e-4
