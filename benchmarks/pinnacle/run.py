"""The 22 problems of Hao and others, *PINNacle: A Comprehensive Benchmark of Physics-Informed Neural Networks for
Solving PDEs*, each solved on one core with no option but `tol` and the time limit.

    python benchmarks/pinnacle/run.py [NAME ...] [--tol 1e-3] [--max-seconds 120] [--jobs 2]

The error is relative, in the mean square, of the first unknown. A reference is a closed form, or is computed at two
resolutions by spectral.py or elements.py; the latter needs the peers' environment. They are kept in
build/pinnacle. The exit status is 1 if a result is `solved` with an error over the tolerance.
"""

import argparse
import importlib
import multiprocessing
import os
import time
import tomllib
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import spectral

import pinnwright as pw

HERE = Path(__file__).resolve().parent
KEPT = HERE.parents[1] / "build" / "pinnacle"

TEST_POINTS = 4_000  # a relative error to a few per cent
FINENESSES = 1, 2
READINGS, NOISE = 2_500, 0.1  # of the inverse problems, as published
EDGE_READINGS, EDGE_NOISE = 80, 1e-3  # these stand for a conductivity that is given on the boundary
# The box that holds each domain with no closed form, and the module that has its reference.
BOXES = {
    "burgers1d": ("spectral", [-1, 1]),
    "poisson_holes": ("elements", [-0.5, 0.5], [-0.5, 0.5]),
    "poisson_screened": ("elements", [-1, 1], [-1, 1]),
    "poisson3d": ("elements", [0, 1], [0, 1], [0, 1]),
    "poisson_blocks": ("elements", [-10, 10], [-10, 10]),
    "heat_varying": ("elements", [0, 1], [0, 1]),
    "heat_exchanger": ("elements", [-8, 8], [-12, 12]),
    "heat_long": ("spectral", [0, 1], [0, 1]),
    "cavity": ("elements", [0, 1], [0, 1]),
    "step": ("elements", [0, 4], [0, 2]),
    "channel": ("elements", [0, 2], [0, 1]),
    "wave_varying": ("spectral", [-1, 1], [-1, 1]),
    "gray_scott": ("spectral", [-1, 1], [-1, 1]),
    "kuramoto": ("spectral", [0, 2 * np.pi]),
}


def reference(name, keys):
    """Returns the test points, the values there, and their relative change from the coarser resolution."""
    kept = KEPT / f"{name}.npz"
    if not kept.exists():
        module, *sides = BOXES[name]
        rng = np.random.default_rng(0)
        points = rng.uniform(*np.transpose(sides), (TEST_POINTS, len(sides)))
        if "time" in keys:
            points = np.c_[
                points, keys["time"][1] * rng.integers(1, spectral.STAGES + 1, TEST_POINTS) / spectral.STAGES
            ]
        solve = getattr(importlib.import_module(module), name)
        coarse, fine = (solve(points, fineness) for fineness in FINENESSES)
        inside = np.isfinite(coarse + fine)
        KEPT.mkdir(parents=True, exist_ok=True)
        np.savez(
            kept, points=points[inside], values=fine[inside], change=distance(coarse[inside], fine[inside])
        )
    with np.load(kept) as stored:
        return stored["points"], stored["values"], float(stored["change"])


def distance(values, right):
    return np.linalg.norm(values - right) / np.linalg.norm(right)


def readings(keys):
    """Returns made-up readings of an inverse problem's solution, and of its conductivity on the boundary."""
    rng, low = np.random.default_rng(0), -1 if "time" in keys else 0
    points, edge = rng.uniform(low, 1, (READINGS, 2)), rng.uniform(low, 1, (EDGE_READINGS, 2))
    edge[np.arange(EDGE_READINGS), rng.integers(2, size=EDGE_READINGS)] = rng.choice([low, 1], EDGE_READINGS)
    values = np.sin(np.pi * points).prod(axis=1)
    if "time" in keys:
        points, edge = np.c_[points, rng.uniform(0, 1, READINGS)], np.c_[edge, np.ones(EDGE_READINGS)]
        values, on_edge = values * np.exp(-points[:, 2]), np.full(EDGE_READINGS, 2.0)
    else:
        on_edge = 1 / (1 + (edge**2 + (edge - 1) ** 2).sum(axis=1))
    return [
        {"quantity": "u", "points": points, "values": rng.normal(values, NOISE), "noise": NOISE},
        {"quantity": "a", "points": edge, "values": rng.normal(on_edge, EDGE_NOISE), "noise": EDGE_NOISE},
    ]


def measured(name, tol, max_seconds):
    """Returns a row of the table, and whether the verdict is honest."""
    warnings.simplefilter("ignore")  # of inaccurate results, and of points that have no value
    keys = tomllib.loads((HERE / "problems" / f"{name}.toml").read_text())
    if "find" in keys:
        keys["measured"] = readings(keys)
    started = time.perf_counter()
    problem = pw.Problem(**keys)
    solution = pw.solve(problem, tol=tol, max_seconds=max_seconds)
    seconds, report = time.perf_counter() - started, solution.report
    error, change = report.true_error, 0.0
    if name in BOXES:
        points, right, change = reference(name, keys)
        values = solution(points).reshape(len(points), -1)[:, 0]
        is_meant = problem.setting.contains(problem.frame.to_unit(points))  # a mesh bulges into the holes
        if report.error_estimate is None:  # it has values only up to some time
            is_meant &= np.isfinite(values)
        error = distance(values[is_meant], right[is_meant])
    figures = [f"{value:.0e}" if value else "" for value in (report.error_estimate, error, change)]
    remark = "" if report.verdict == "solved" else report.message
    if "find" in keys:
        at_end = ", t=1" * ("time" in keys)
        miss = solution.ask(f"sqrt(mean((a - true_a)^2{at_end})/mean(true_a^2{at_end}))").value
        remark += f" The conductivity is off by {miss:.1%}."
    cells = [
        keys["title"].partition(":")[0],
        name,
        report.verdict,
        f"{seconds:.1f}",
        *figures,
        remark.strip(),
    ]
    return f"| {' | '.join(cells)} |", report.verdict != "solved" or (error or 0) <= tol + change


def main():
    names = sorted(path.stem for path in (HERE / "problems").glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)}")
    parser.add_argument("--tol", type=float, default=1e-3)
    parser.add_argument("--max-seconds", type=float, default=120)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    print("| Problem | File | Verdict | Seconds | Estimate | Error | Reference's change | |")
    job, are_honest = partial(measured, tol=options.tol, max_seconds=options.max_seconds), []
    with multiprocessing.get_context("spawn").Pool(options.jobs, maxtasksperchild=1) as pool:
        for row, is_honest in pool.imap_unordered(job, options.names or names):
            print(row, flush=True)
            are_honest.append(is_honest)
    return not all(are_honest)


if __name__ == "__main__":
    raise SystemExit(main())
