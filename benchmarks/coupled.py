"""Time, memory and accuracy on nonlinear problems, systems and plates. Each solve has a fresh process.

python benchmarks/coupled.py               # five problems with references
python benchmarks/coupled.py FILE.toml...  # any problems, with no reference

Two references are from NGSolve, on meshes that are graded towards the singularities. That of the plate splits it into
two Poisson problems, and removes the dual singular function between them.
"""

import multiprocessing
import resource
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.fft import dctn, idctn
from scipy.integrate import solve_ivp

import pinnwright as pw

MODES = 24  # of a cosine series, along each axis


def elastic(dim, modulus):
    """In the plane, of a thin sheet."""
    let = {"U": f"[{', '.join('uvw'[:dim])}]", "strain": "(grad(U) + transpose(grad(U)))/2"}
    let["stress"] = f"{modulus}/1.3*(strain + {0.3 / (1 - 0.3 * (dim - 1))}*div(U)*identity)"
    return {"equation": "div(stress) = 0", "unknown": list("uvw"[:dim]), "let": let}


def ell_plate():
    keys = {
        "equation": "210e9*0.01^3/(12*0.91)*laplace(laplace(u)) = 2000",
        "conditions": ["u = 0", "laplace(u) = 0"],
    }
    keys["domain"] = "box(x=[-1, 1], y=[-1, 1]) - box(x=[0, 1], y=[-1, 0])"
    return pw.Problem(**keys, ask={"it": "u(-0.5, 0.5)"}, solver={"tol": 1e-4}), 9.0888e-4, 1e-8


def sheared_block():
    keys = elastic(3, 70e9) | {"domain": "box(x=[0, 0.1], y=[0, 0.1], z=[0, 0.2])"}
    keys["conditions"] = [
        "U = 0 on z == 0",
        "stress @ normal = [1e6, 0, 0] on z == 0.2",
        "stress @ normal = 0 elsewhere",
    ]
    return pw.Problem(**keys, ask={"it": "u(0.05, 0.05, 0.2)"}, solver={"tol": 1e-2}), 5.287e-5, 1e-8


def edge_crack():
    """Half way across a strip. The factor on its stress intensity is from Tada, Paris and Irwin's formula."""
    keys = elastic(2, 1) | {"domain": "box(x=[0, 1], y=[0, 3])"}
    keys["conditions"] = [
        "stress @ normal = [0, 1] on y == 3",
        "[v, u_y] = 0 on y == 0 and x > 0.5",
        "stress @ normal = 0 elsewhere",
    ]
    return pw.Problem(**keys, ask={"it": "v(0.5 - 1e-4, 0)/2/sqrt(1e-4)"}, solver={"tol": 1e-5}), 2.827, 0.015


def turing_spots():
    """Schnakenberg's reaction, against a cosine series."""
    middles = (np.arange(MODES) + 0.5) / MODES
    squares = np.add.outer(*2 * [(np.pi * np.arange(MODES)) ** 2])

    def rates(_, state):
        a, b = state.reshape(2, MODES, MODES)
        spread = [idctn(-squares * dctn(own)) for own in (a, b)]
        return np.ravel([spread[0] + 150 * (0.1 - a + a**2 * b), 10 * spread[1] + 150 * (0.9 - a**2 * b)])

    def reference():
        ripple = 1 + 0.1 * np.outer(np.cos(2 * np.pi * middles), np.cos(np.pi * middles))
        return solve_ivp(rates, (0, 0.3), np.ravel([ripple, 0.9 + 0 * ripple]), "RK23", [0.3], rtol=1e-6).y[
            0, 0
        ]

    problem = pw.Problem(
        ["a_t = laplace(a) + 150*(0.1 - a + a^2*b)", "b_t = 10*laplace(b) + 150*(0.9 - a^2*b)"],
        "box(x=[0, 1], y=[0, 1])",
        ["[a, b] = [1 + 0.1*cos(2*pi*x)*cos(pi*y), 0.9] on t == 0", "dn([a, b]) = 0"],
        unknown=["a", "b"],
        time=[0, 0.3],
        ask={"it": "a(1/48, 1/48, 0.3)"},
        solver={"tol": 1e-2},
    )
    return problem, reference, 1e-4


def vortices():
    """Taylor and Green's, which decay."""
    problem = pw.Problem(
        ["U_t + grad(U) @ U + grad(p) = 0.1*laplace(U)", "div(U) = 0"],
        "box(x=[0, pi], y=[0, pi])",
        ["U = W on t == 0", "U = W"],
        unknown=["u", "v", "p"],
        time=[0, 1],
        let={"U": "[u, v]", "W": "[sin(x)*cos(y), -cos(x)*sin(y)]*exp(-0.2*t)"},
        ask={"it": "u(1, 1, 1)"},
        solver={"tol": 1e-3},
    )
    return problem, np.sin(1) * np.cos(1) * np.exp(-0.2), 0.0


def _from_file(path):
    return pw.Problem.from_file(path), None, 0.0


def _measured(build):
    solve, started = pw.solve, time.perf_counter()  # the first use of a name imports it, which is not timed
    problem, truth, known_to = build()
    report, seconds = solve(problem).report, time.perf_counter() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return report, seconds, gigabytes, truth() if callable(truth) else truth, known_to


def row(name, build):
    """Prints it, and gives its time, and whether it is solved with its answer within the bar."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        report, seconds, gigabytes, truth, known_to = pool.apply(_measured, (build,))
    line, answer = (
        f"{name:20} {report.verdict:10} {seconds:6.2f} s {gigabytes:5.2f} GB",
        report.answers.get("it"),
    )
    print(line if truth is None else f"{line}   {answer}, against {truth:.6g}", flush=True)
    is_solved = report.verdict == "solved"
    return seconds, is_solved and (truth is None or abs(answer.value - truth) <= answer.error + known_to)


def main():
    builds = {Path(name).stem: partial(_from_file, name) for name in sys.argv[1:]}
    builds = builds or {
        own.__name__: own for own in (ell_plate, sheared_block, edge_crack, turing_spots, vortices)
    }
    seconds, passed = zip(*(row(*pair) for pair in builds.items()), strict=True)
    print(f"median {statistics.median(seconds):.2f} s")
    return not all(passed)


if __name__ == "__main__":
    raise SystemExit(main())
