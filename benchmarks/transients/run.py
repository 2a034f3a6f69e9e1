"""Time, memory and accuracy on problems in time. Each solve has a fresh process.

python benchmarks/transients/run.py               # five problems with known solutions, and longer spans
python benchmarks/transients/run.py FILE.toml...  # any problems, with no reference
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from histories import HISTORIES, cycles

import pinnwright as pw

POINTS, TIMES = 300, 60


def true_error(solution, exact):
    """The relative L2 error, at times that crowd towards the start."""
    setting, rng = solution.setting, np.random.default_rng(0)
    shares, squares = (np.arange(TIMES) + 0.5) / TIMES, np.zeros(2)
    for share in shares:
        unit = rng.uniform(-1, 1, (POINTS, setting.dim))
        unit[:, -1] = share**3
        points = setting.frame.to_user(unit[setting.contains(unit)])
        right = exact(points[:, :-1], points[0, -1])
        squares += share**2 * np.mean([(solution(points) - right) ** 2, right**2], axis=1)
    return np.sqrt(squares[0] / squares[1])


def _measured(build):
    solve = pw.solve  # the first use of a name imports it, which is not timed
    started, built = time.perf_counter(), build()
    problem, exact = built if isinstance(built, tuple) else (built, None)
    solution = solve(problem)
    seconds, gigabytes = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    )
    error = None if exact is None else true_error(solution, exact)
    return solution.report, problem.setting.space_dim, seconds, gigabytes, error


def row(name, build):
    """Prints it, and gives its dimension of space, its time, and whether it is solved within its estimate."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        report, dim, seconds, gigabytes, error = pool.apply(_measured, (build,))
    steps = report.method.get("slabs", "no")
    line = f"{name:20} {report.verdict:10} {steps:>4} steps {seconds:6.2f} s {gigabytes:5.2f} GB"
    estimate = report.error_estimate or np.inf
    print(line if error is None else f"{line}   error {error:.1e}, estimate {estimate:.1e}", flush=True)
    return dim, seconds, report.verdict == "solved" and (error or 0) <= estimate


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="problem files, names of problems, or `cycles`")
    only, times = parser.parse_args().only, defaultdict(list)
    for path in (Path(name) for name in only if name not in (*HISTORIES, "cycles")):
        dim, seconds, _ = row(path.stem, partial(pw.Problem.from_file, path))
        times[dim].append(seconds)
    for dim, own in sorted(times.items()):
        print(f"median with {dim} of space: {statistics.median(own):.2f} s")
    passed = [row(name, build)[2] for name, build in HISTORIES.items() if name in only or not only]
    if "cycles" in only or not only:
        few, many = (row(f"{count} cycles", partial(cycles, count))[1] for count in (3, 30))
        print(f"    ten times the span takes {many / few:.1f} times as long")
    return not all(passed)


if __name__ == "__main__":
    raise SystemExit(main())
