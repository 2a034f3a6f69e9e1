"""The figures in docs/performance.md: the papers' three methods with their defaults, and the exact kernel's cost.

Run as `taskset -c 0 python benchmarks/papers.py`. Times are CPU seconds of the fit, compilation included.
"""

import resource
import time

import numpy as np

import pinnwright as pw
from pinnwright.contract import Run
from pinnwright.problem.rows import Rows

SQUARE = "box(x=[0, 1], y=[0, 1])"
WAVE_CONDITIONS = ["u = sin(pi*x) + 0.5*sin(4*pi*x) on t == 0", "u_t = 0 on t == 0", "u = 0"]


def quintic(*angles):
    r = np.array(angles) / np.pi
    return np.pi**2 * (r**5 / 20 - r**3 / 6 + 7 * r / 60).sum(axis=0)


PROBLEMS = {
    "Poisson on the square": (
        pw.Problem("-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)", SQUARE, ["u = 0"]),
        lambda x, y: np.sin(np.pi * x) * np.sin(np.pi * y),
    ),
    "Heat in a rod": (
        pw.Problem("u_t = u_xx", "box(x=[0, pi])", ["u = sin(x) on t == 0", "u = 0"], time=[0, 1]),
        lambda x, t: np.sin(x) * np.exp(-t),
    ),
    "String with two modes": (
        pw.Problem("u_tt = 4*u_xx", "box(x=[0, 1])", WAVE_CONDITIONS, time=[0, 1]),
        lambda x, t: sum(a * np.sin(k * x) * np.cos(2 * k * t) for a, k in ((1, np.pi), (0.5, 4 * np.pi))),
    ),
    "Poisson on the 3-torus": (
        pw.Problem("laplace(u) = sum((X/pi)^3 - X/pi)", "torus(dim=3)", ["u(X=-pi) = 0"]),
        quintic,
    ),
}


def measure(method, problem, exact):
    """The relative L2 error at 2,000 uniform points, and the CPU seconds."""
    began = time.process_time()
    fit = method.fit(problem, Run(tol=1e-6, seed=0, deadline=np.inf))
    seconds = time.process_time() - began
    low, high = np.full(problem.setting.dim, -1.0), np.ones(problem.setting.dim)
    low[problem.setting.space_dim :] = 0
    points = np.random.default_rng(0).uniform(low, high, (2_000, len(low)))
    truth = exact(*problem.frame.to_user(points).T)
    error = np.linalg.norm(fit.field.apply(Rows.derivative(points)) - truth) / np.linalg.norm(truth)
    return f"{error:.0e} in {seconds:.1f} s"


def main():
    large = pw.KernelFlow(points=1_800, boundary_points=200)  # first, so that the peak of memory is its own
    found = measure(large, *PROBLEMS["Poisson on the square"])
    print(f"2,000 constraints: {found}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB\n")
    methods = pw.GaussNewton(), pw.GradientDescent(), pw.KernelFlow()
    print("| Problem | " + " | ".join(f"`{method.name}`" for method in methods) + " |\n|---|---|---|---|")
    for name, case in PROBLEMS.items():
        print(f"| {name} | " + " | ".join(measure(method, *case) for method in methods) + " |", flush=True)


if __name__ == "__main__":
    main()
