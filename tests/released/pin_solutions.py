"""Save solutions that every later version must still open, and record what each one gives.

Run it with the released version installed, as `python pin_solutions.py format1`. Files and records that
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


def rod(*conditions):
    return pw.Problem("-u_xx + u = exp(x)", ROD, conditions or ["u = 0"])


def exactly(problem):
    return problem, pw.GaussNewton(TINY, steps=30, boundary="exact")


def by_kernel(kernel):
    return rod(), pw.KernelFlow(kernel, points=12)


def cases(folder):
    """Each name's problem, and its method if that is not the default. Together they hold every class."""
    (folder / "g.csv").write_text("x,g\n0,0\n0.4,1\n1,0.5\n")
    wavy = {"s": "y - g(x)", "g": "table('line.csv')", "k": "where(y < 0.5 + 0.1*sin(3*x), 1, 4)"}
    (folder / "line.csv").write_text("x,g\n-1,0.2\n2,0.7\n")
    x = np.linspace(0, 1, 60)
    noisy = np.column_stack([x, 2 + 0.05 * np.random.default_rng(0).standard_normal(60)])
    np.savetxt(folder / "noisy.csv", noisy, delimiter=",", header="x,f", comments="")
    string = ["u = min(x, (1 - x)/2) on t == 0", "u_t = 0 on t == 0", "u = 0"]
    network = theory.network_of(pw.solve(rod(), pw.GaussNewton(TINY, steps=3), tol=0.1))
    return {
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


def record(solution):
    """Values at a few points, and the answers to a value, two derivatives and an integral."""
    setting, name = solution.setting, solution.coordinates[0]
    scattered = setting.frame.to_user(setting.scatter(40))
    points = scattered[:: len(scattered) // 4][:4]
    at = ", ".join(map(repr, points[1].tolist()))
    when = f", t={points[1, -1].item()!r}" if setting.timed else ""
    questions = [f"u({at})", f"u_{name}({at})", f"u_{name}{name}({at})", f"mean(u{when})"]
    answers = {question: solution.ask(question) for question in questions}
    return {
        "points": points.tolist(),
        "values": solution(points).tolist(),
        "answers": {question: [answer.value, answer.error] for question, answer in answers.items()},
        "report": solution.report.to_dict(),
    }


def main(target):
    warnings.simplefilter("ignore", pw.AccuracyWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in cases(Path(scratch)).items():
            if not (target / f"{name}.npz").exists():
                tol = 1e-4 if name in ("ridge", "product", "string") else 3e-2
                pw.solve(*arguments, tol=tol).save(target / f"{name}.npz")
    for path in sorted(target.glob("*.npz")):
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(record(pw.load(path))) + "\n")


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1])
