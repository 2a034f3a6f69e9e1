"""Five parts, each as a problem and as the same thing for NGSolve, and a plate with any number of holes."""

import numpy as np

import pinnwright as pw

ATTACK = 0.1  # the airfoil's angle to the stream
WIRES = [(x, y) for x in (-0.021, -0.009) for y in (-0.006, 0.0, 0.006)]  # outside and inside the left limb
PLIES, CONTRAST = 120, 1e4


def naca_0012(count=200):
    """From the trailing edge over the top, with the thickness law that closes there."""
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    x = (1 + np.cos(angle)) / 2
    half = 0.6 * (0.2969 * x**0.5 - 0.126 * x - 0.3516 * x**2 + 0.2843 * x**3 - 0.1036 * x**4)
    return np.column_stack([x, np.sign(np.sin(angle).round(12)) * half]).round(12)


def scattered(count, seed=0):
    """The centres and the radius of holes on a shaken grid over the unit square."""
    side = int(np.ceil(count**0.5))
    places = (np.indices((side, side)).reshape(2, -1).T + 0.5)[:count]
    return ((places + np.random.default_rng(seed).uniform(-0.15, 0.15, places.shape)) / side).round(
        4
    ), 0.25 / side


def _holed(centres, radius):
    return "box(x=[0, 1], y=[0, 1])" + "".join(f" - ball({centre.tolist()}, {radius})" for centre in centres)


def holes(count):
    conditions = ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere"]
    ask = {"conductance": "boundary_integral(dn(u), x == 1)"}
    return pw.Problem("laplace(u) = 0", _holed(*scattered(count)), conditions, ask=ask, solver={"tol": 1e-5})


def airfoil():
    return pw.Problem(
        "laplace(u) = 0",
        "box(x=[-2, 3], y=[-2, 2]) - wing",
        ["u = 0 on wing", f"u = y*cos({ATTACK}) - x*sin({ATTACK}) elsewhere"],
        let={"wing": f"polygon({naca_0012().tolist()})"},
        ask={"above": "u(0.3, 0.1)", "circulation": "boundary_integral(dn(u), wing)"},
        solver={"tol": 1e-5},
    )


def coil():
    def winding(x):
        return " | ".join(f"ball([{x}, {y}], 0.002)" for at, y in WIRES if at == x)

    return pw.Problem(
        "-div(grad(u)/mu) = 4e-7*pi*where(inside(go), 1e6, where(inside(back), -1e6, 0))",
        "box(x=[-0.05, 0.05], y=[-0.05, 0.05])",
        ["u = 0"],
        let={
            "frame": "box(x=[-0.018, 0.018], y=[-0.018, 0.018]) - box(x=[-0.012, 0.012], y=[-0.012, 0.012])",
            "core": "frame - box(x=[0.01, 0.02], y=[-0.0005, 0.0005])",
            "mu": "where(inside(core), 2000, 1)",
            "go": winding(-0.009),
            "back": winding(-0.021),
        },
        ask={"flux": "u(0.012, 0.008) - u(0.018, 0.008)", "gap": "u_x(0.015, 0)"},
        solver={"tol": 1e-5},
    )


def screened():
    conditions = ["dn(u) = 0 on x == 0 or x == 1 or y == 0 or y == 1", "u = 1 elsewhere"]
    ask = {"charge": "integral(400*u)", "corner": "u(0, 0)"}
    return pw.Problem(
        "laplace(u) = 400*u", _holed(*scattered(30, 1)), conditions, ask=ask, solver={"tol": 1e-5}
    )


def laminate():
    """Its plies lie across the flow, so their resistances add."""
    return pw.Problem(
        "div(k*grad(u)) = 0",
        "box(x=[0, 1], y=[0, 0.2])",
        ["u = x on x == 0 or x == 1", "dn(u) = 0 elsewhere"],
        let={"k": f"where(sin({PLIES}*pi*x) > 0, {CONTRAST}, 1)"},
        ask={"heat": "boundary_integral(k*dn(u), x == 1)", "middle": "u(0.5, 0.1)"},
    )


def bracket():
    return pw.Problem(
        "laplace(u) = 0",
        "(foot | wall | rib) - ball([0.03, 0.01, 0.006], 0.004)",
        ["u = 100 on x == 0", "50*dn(u) + 200*(u - 20) = 0 elsewhere"],
        let={
            "foot": "box(x=[0, 0.04], y=[0, 0.02], z=[0, 0.005])",
            "wall": "box(x=[0, 0.005], y=[0, 0.02], z=[0, 0.03])",
            "rib": "box(x=[0, 0.02], y=[0.008, 0.012], z=[0, 0.015])",
        },
        ask={"toe": "u(0.04, 0.01, 0)", "heat": "boundary_integral(200*(u - 20), x > 0)"},
        solver={"tol": 1e-3},
    )


PARTS = {part.__name__: part for part in (airfoil, coil, screened, laminate, bracket)}
