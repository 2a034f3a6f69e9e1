"""Each method on the GPU and on this machine's CPU, in under eight minutes.

    python benchmarks/devices.py [NAME ...] [--devices gpu cpu]

A row gives the seconds of a whole solve, compilation included, and its true error. Training takes a fixed number of
steps, so that the times compare. A job that its limit cuts short is compared by its error instead.
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import pinnwright as pw

PEERS = Path(__file__).resolve().parent / "peers"
sys.path.append(str(PEERS))

from nonlinear import NONLINEAR  # noqa: E402

TEST_POINTS = 2_000
UNREACHED = 1e-12  # a tolerance that stops no training early


def from_file(name):
    return pw.Problem.from_file(PEERS / "problems" / f"{name}.toml")


def two_body(dim=100):
    """The problem of Shi, Hu, Lin and Kawaguchi, *Stochastic Taylor Derivative Estimator*."""
    let = {
        "c": str(np.random.default_rng(0).normal(size=dim - 1).tolist()),
        "g": "(1 - sum(X^2))*sum(c*sin(X[:-1] + cos(X[1:]) + X[1:]*cos(X[:-1])))",
    }
    return pw.Problem("laplace(u) = laplace(g)", f"ball(dim={dim})", "u = 0", let=let, exact="g")


# Each job's problem, method, tolerance and limit in seconds. Twice the limits add up to under eight minutes.
JOBS = {
    "two_body": lambda: (two_body(), pw.Adaptive(), 1e-3, 60),
    "smooth3d": lambda: (from_file("smooth3d"), pw.Adaptive(), 1e-10, 15),
    "burgers": lambda: (
        from_file("burgers"),
        pw.GaussNewton(pw.Network([32] * 3), sampling="residual"),
        1e-6,
        60,
    ),
    "large": lambda: (from_file("poisson2d"), pw.GaussNewton(pw.Network([120] * 3), steps=8), UNREACHED, 30),
    "descent": lambda: (
        from_file("poisson2d"),
        pw.GradientDescent(pw.Network([64] * 3), steps=200),
        UNREACHED,
        25,
    ),
    "kernel": lambda: (from_file("poisson2d"), pw.KernelFlow(points=1500), UNREACHED, 20),
}


def measured(name, device):
    """Returns the seconds, the error, the verdict and where the fit was made."""
    warnings.simplefilter("ignore", pw.AccuracyWarning)
    problem, method, tol, limit = JOBS[name]()
    started = time.perf_counter()
    solution = pw.solve(problem, method, tol=tol, max_seconds=limit, device=device)
    seconds, error = time.perf_counter() - started, solution.report.true_error
    if name in NONLINEAR:
        points = NONLINEAR[name].interior(TEST_POINTS, np.random.default_rng(0))
        exact = NONLINEAR[name].exact(points).ravel()
        error = np.linalg.norm(solution(points) - exact) / np.linalg.norm(exact)
    return seconds, error, solution.report.verdict, solution.report.method.get("device", "cpu")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--devices", nargs="+", default=["gpu", "cpu"], choices=["gpu", "cpu"])
    options = parser.parse_args()
    for name in options.names or JOBS:
        times = {}
        for device in options.devices:
            with multiprocessing.get_context("spawn").Pool(
                1
            ) as pool:  # so that nothing is compiled beforehand
                times[device], error, verdict, used = pool.apply(measured, (name, device))
            print(f"{name:10} {used:5} {times[device]:6.1f} s   error {error:.1e}   {verdict}", flush=True)
        if len(times) == 2:
            print(f"{name:10} The CPU takes {times['cpu'] / times['gpu']:.1f} times as long.", flush=True)


if __name__ == "__main__":
    main()
