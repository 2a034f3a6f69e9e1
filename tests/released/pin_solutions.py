"""Save solutions that every later version must still open, and record what each one gives.

Run it with the released version installed, as `python pin_solutions.py format2`. Files and records that
exist are left as they are: they are the evidence of what that version wrote.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import pinnwright as pw
from pinnwright import theory

ROD, SQUARE = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"
START = {"time": [0, 0.1]}
TINY = pw.Network(width=4)
POINTS = 24  # enough that some fall in the cells that have singular functions


def rod(*conditions):
    return pw.Problem("-u_xx + u = exp(x)", ROD, conditions or ["u = 0"])


def exactly(problem):
    return problem, pw.GaussNewton(TINY, steps=30, boundary="exact")


def by_kernel(kernel):
    return rod(), pw.KernelFlow(kernel, points=12)


def case(*text, tol=3e-2, **keys):
    return {"problem": pw.Problem(*text, **keys), "tol": tol}


def format1(folder):
    """Each name's arguments of `solve`. Together they hold every class of the format."""
    (folder / "g.csv").write_text("x,g\n0,0\n0.4,1\n1,0.5\n")
    wavy = {"s": "y - g(x)", "g": "table('line.csv')", "k": "where(y < 0.5 + 0.1*sin(3*x), 1, 4)"}
    (folder / "line.csv").write_text("x,g\n-1,0.2\n2,0.7\n")
    x = np.linspace(0, 1, 60)
    noisy = np.column_stack([x, 2 + 0.05 * np.random.default_rng(0).standard_normal(60)])
    np.savetxt(folder / "noisy.csv", noisy, delimiter=",", header="x,f", comments="")
    string = ["u = min(x, (1 - x)/2) on t == 0", "u_t = 0 on t == 0", "u = 0"]
    network = theory.network_of(pw.solve(rod(), pw.GaussNewton(TINY, steps=3), tol=0.1))
    problems = {
        "table": (pw.Problem("-u_xx = g(x)", ROD, ["u = 0"], let={"g": "table('g.csv')"}, folder=folder),),
        "noisy": (pw.Problem("-u_xx = samples('noisy.csv')", ROD, ["u = 0"], folder=folder),),
        "implicit": (pw.Problem("div(k*grad(u)) = 0", SQUARE, ["u = s"], let=wavy, folder=folder),),
        "polygon": (
            pw.Problem(
                "div(k*grad(u)) = 0",
                SQUARE,
                ["u = x"],
                let={"k": "where(inside(polygon([[-1, -1], [2, 2], [-1, 2]])), 2, 1)"},
            ),
        ),
        "layer": (pw.Problem("-1e-3*u_xx + u_x = 1", ROD, ["u = 0"]),),
        "peak": (pw.Problem("-laplace(u) = exp(-1e3*((x - 0.3)^2 + y^2))", "ball([0, 0], 1)", ["u = 0"]),),
        "cube": (pw.Problem("-laplace(u) = 1", "cube(dim=3)", ["u = 0"]),),
        "film": (pw.Problem("u_t = u_xx", ROD, ["u = 1 on t == 0", "dn(u) + 200*u = 0"], **START),),
        "quarter": (pw.Problem("u_t = laplace(u)", SQUARE, ["u = 1 on t == 0", "u = 0"], time=[0, 0.01]),),
        "string": (pw.Problem("u_tt = u_xx", ROD, string, time=[0, 1]),),
        "sphere": (pw.Problem("-laplace(u) + u = exp(z)", "sphere(dim=2)"),),
        "radial": (pw.Problem("laplace(u) = 9*u", "ball(dim=6)", ["u = 1"]),),
        "ridge": (pw.Problem("laplace(u) = -20/9*sin(sum(X)/3)", "cube(dim=20)", ["u = sin(sum(X)/3)"]),),
        "product": (pw.Problem("-laplace(u) = prod(sin(pi*X))", "cube(dim=6)", ["u = 0"]),),
        "dirichlet": exactly(rod("u = x")),
        "mixed": exactly(rod("u_x(0) = 1", "u(1) = 2")),
        "neumann": exactly(rod("u_x = x")),
        "region": exactly(pw.Problem("-laplace(u) = 1", "ball([0, 0], 1)", ["u = 2"])),
        "torus": (pw.Problem("-u_xx + u = cos(x)", "torus(dim=1)"), pw.GaussNewton(TINY, steps=30)),
        "matern": by_kernel(pw.MaternKernel()),
        "tangent": by_kernel(pw.TangentKernel()),
        "two_layer": by_kernel(theory.TwoLayerKernel(1.0, 0.5)),
        "empirical": by_kernel(theory.EmpiricalKernel(network)),
    }
    tols = dict.fromkeys(("ridge", "product", "string"), 1e-4)
    return {
        name: dict(zip(("problem", "method"), arguments, strict=False), tol=tols.get(name, 3e-2))
        for name, arguments in problems.items()
    }


def format2(folder):
    """A jump, a slit or a nonlinear term puts a problem on cells, however loose its tolerance."""
    slit = f"{SQUARE} - segment([0, 0.5], [0.5, 0.5])"
    ell = f"{SQUARE} - box(x=[0.5, 1], y=[0.5, 1])"
    block = "box(x=[0, 1], y=[0, 1], z=[0, 1])"
    pin = "box(x=[-2, 2], y=[-2, 2], z=[0, 0.5]) | cylinder([0, 0, 0.5], [0, 0, 1.5], 0.7)"
    gable = "extrude(polygon([[0, 0], [1, 0], [0, 1]]), z=[0, 1])"
    tilted = "rotate(ellipse([0, 0], [1, 0.7]), 0.5, [0.2, 0])"
    cold = ["u = 0 on t == 0", "u = 0"]
    mild = "-laplace(u) + u^2/10 = 1"
    sensors = np.linspace(0.1, 0.9, 9)
    noise = 1e-3 * np.random.default_rng(0).standard_normal(9)
    rows = np.column_stack([sensors, sensors * (1 - sensors) * (1 + sensors / 3) + noise])
    np.savetxt(folder / "probe.csv", rows, delimiter=",", header="x,u", comments="")
    (folder / "line.csv").write_text("x,g\n-1,0.2\n2,0.7\n")
    (folder / "laws.csv").write_text("u,k,c\n-1,1,5\n0.1,1.2,6\n2,2,7\n")
    return {
        # Cells, and their singular functions
        "jump": case("-u_xx = exp(x)", ROD, ["u = 0", "jump(u) = 0.5*dn(u) on x == 0.4"], tol=1e-4),
        "slit": case("-laplace(u) = 1", slit, ["u = 0"], ask={"top": "maximum(u)"}),
        "hole": case(mild, f"{SQUARE} - ball([0.4, 0.5], 0.05)", ["u = 0"]),
        "bore": case(mild, f"{block} - cylinder([0, 0, 0], [0, 0, 1], 0.2)", ["u = x"], tol=0.3),
        "edge": case(mild, f"{block} - box(x=[0.5, 1], y=[0.5, 1], z=[0, 1])", ["u = 0"], tol=0.3),
        "rim": case("laplace(u) = 0", pin, ["u = 1 on z == 0", "dn(u) + u = 0 elsewhere"], tol=1e-2),
        "cavity": case(mild, f"{block} - ball([0, 0, 0.5], 0.1)", ["u = x"], tol=0.3),
        # Cut cells
        "quadric": case(
            "div(k*grad(u)) = 0",
            SQUARE,
            ["u = x", "jump(u) = 0.1*k*dn(u) on core"],
            let={"core": "ellipse([0.5, 0.5], [0.35, 0.2])", "k": "where(inside(core), 5, 1)"},
        ),
        "contour": case(
            "div(k*grad(u)) = u^2",
            SQUARE,
            ["u = x"],
            let={"g": "table('line.csv')", "k": "where(y < g(x) + 0.1*sin(3*x), 1, 4)"},
            folder=folder,
        ),
        # Shapes, which a file holds where they bound a network's material
        "prism": case(
            "div(k*grad(u)) = 0", gable, ["u = x + y^2"], let={"k": "where(z < 0.5, 1, 2)"}, tol=0.3
        ),
        "turned": case(
            "div(k*grad(u)) = 0", "ball([0, 0], 2)", ["u = x"], let={"k": f"where(inside({tilted}), 2, 1)"}
        ),
        # Time
        "slabs": case("u_t = laplace(u) + t", slit, cold, time=[0, 0.1], tol=0.1),
        "spacetime": case("u_t = u_xx + t", ROD, [*cold, "jump(u) = dn(u) on x == 0.4"], **START),
        "burgers": case("u_t + u*u_x = 0.1*u_xx", ROD, ["u = sin(pi*x) on t == 0", "u = 0"], time=[0, 0.5]),
        "reaction": case(
            "u_t = laplace(u) + 1 - u^2", SQUARE, ["u = 0 on t == 0", "dn(u) + u = 0"], time=[0, 0.1], tol=0.3
        ),
        "odes": case(
            ["a_t = b", "b_t = -sin(a)"],
            conditions=["a = 1 on t == 0", "b = 0 on t == 0"],
            unknown=["a", "b"],
            time=[0, 5],
            tol=1e-4,
        ),
        "blowup": case("u_t = u^2", conditions=["u = 1 on t == 0"], time=[0, 1.5]),
        # Nonlinear equations and systems
        "bratu": case("u_xx + 2*exp(u) = 0", ROD, ["u = 0"], guess="3*sin(pi*x)", tol=1e-4),
        "law": case(
            "-div(k(u)*grad(u)) = 4", ROD, ["u = 0"], let={"k": "table('laws.csv', 'u', 'k')"}, folder=folder
        ),
        "stokes": case(
            ["-laplace(U) + grad(p) = [y, 0]", "div(U) = 0"],
            SQUARE,
            ["U = [0, 0]"],
            unknown=["u", "v", "p"],
            let={"U": "[u, v]"},
            tol=0.1,
        ),
        "complex": case("u_xx + (4 + 3j)*u = 0", ROD, ["u = 1 on x == 0", "u_x = 2j*u on x == 1"], tol=1e-4),
        "plate": case("laplace(laplace(w)) = 1", ell, ["w = 0", "dn(w) = 0"], unknown="w", tol=0.3),
        # Constants
        "modes": case("-u_xx + 10*x*u = E*u", ROD, ["u = 0"], eigen={"value": "E", "count": 3}),
        "drum": case(
            "-laplace(u) = E*u", "box(x=[0, 1], y=[0, 0.7])", ["u = 0"], eigen={"value": "E", "count": 2}
        ),
        "find": case(
            "-u_xx = a + b*x",
            ROD,
            ["u = 0"],
            find={"a": 1, "b": 1},
            measured={"quantity": "u", "file": "probe.csv", "noise": 1e-3},
            folder=folder,
            tol=1e-4,
        ),
        "length": case(
            "-u_xx = 1 + u^2", "box(x=[0, L])", ["u = 0", "integral(u) = 0.1"], find={"L": 1}, tol=1e-3
        ),
        # Vocabulary
        "axisymmetric": case(
            mild, "box(r=[0, 1], z=[0, 1])", ["u = 0 on r == 1", "dn(u) + u = 0 elsewhere"], axisymmetric="r"
        ),
        "delta": case("-laplace(u) = delta(x - 0.4)*delta(y - 0.5)", SQUARE, ["u = 0"], tol=0.1),
        "impulse": case("u_t = u_xx - u^2 + sin(pi*x)*delta(t - 0.02)", ROD, cold, **START),
        # High dimensions
        "cubic": case("-laplace(u) + u^3 = 10", "ball(dim=5)", ["u = 0"]),
        "ridge": case(
            "-laplace(u) = -laplace(g)", "cube(dim=6)", ["u = g"], let={"g": "1/(1 + (sum(X) - 3)^2/4)"}
        ),
        "oblique": case(
            "-laplace(u) = -laplace(g)",
            "cube(dim=6)",
            ["u = g"],
            let={"g": "tanh(sum(X) - 3)*exp((sum(X[0::2]) - sum(X[1::2]))/2)"},
        ),
        # Newton's method has nowhere to start
        "unfitted": case("-u_xx = sqrt(u - 5)", ROD, ["u = 0"], ask={"top": "maximum(u)"}),
        "unfitted_system": case(
            ["u_xx = v", "v_xx = sqrt(u - 5)"], ROD, ["u = 0", "v = 0"], unknown=["u", "v"]
        ),
    }


CASES = {"format1": format1, "format2": format2}


def questions_at(solution, point):
    """A value, two derivatives and an integral: of the first and last unknowns, and in the last mode."""
    unknowns, coordinates = solution.setting.spec.unknowns, solution.coordinates
    modes = len(solution.report.eigenvalues)
    mode = f", mode={modes - 1}" if modes else ""
    at = ", ".join(map(repr, point)) + mode
    first, last = coordinates[0], coordinates[-1]
    when = f", t={point[-1]!r}" if last == "t" and len(point) > 1 else ""
    for u in dict.fromkeys([unknowns[0], unknowns[-1]]):
        yield from (f"{u}{axes}({at})" for axes in ("", f"_{first}", f"_{last}", f"_{first}{first}"))
    yield f"mean({unknowns[0]}{when}{mode})"


def record(solution):
    """Values at scattered points, with null for NaN. An answer is [value, bar], then any imaginary part."""
    setting = solution.setting
    scattered = setting.frame.to_user(setting.scatter(10 * POINTS))
    points = scattered[:: len(scattered) // POINTS][:POINTS]
    values = solution(points)
    parts = {"values": values.real} | ({"imag": values.imag} if np.iscomplexobj(values) else {})
    answers = {
        question: solution.ask(question) for question in questions_at(solution, points[POINTS // 3].tolist())
    }
    return {
        "points": points.tolist(),
        **{key: np.where(np.isnan(part), None, part).tolist() for key, part in parts.items()},
        "answers": {
            question: [answer.value, answer.error, *([] if answer.imag is None else [answer.imag])]
            for question, answer in answers.items()
        },
        "report": solution.report.to_dict(),
    }


def main(name):
    warnings.simplefilter("ignore", pw.AccuracyWarning)
    target = Path(__file__).parent / name
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for stem, arguments in CASES[name](Path(scratch)).items():
            if not (target / f"{stem}.npz").exists():
                pw.solve(**arguments).save(target / f"{stem}.npz")
    for path in sorted(target.glob("*.npz")):
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(record(pw.load(path)), allow_nan=False) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
