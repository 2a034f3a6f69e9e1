"""Time and memory of whole solves, each in a fresh process, and the fit's rate beside a matrix product.

    python benchmarks/speed.py [FILE ...]

With no files it takes the shipped examples. Run it on a quiet machine.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-c", "import sys; from pinnwright.cli import main; sys.exit(main())"]
REPEATS = 3
WIDE = 35  # frequencies along each axis, which make about 4,000 units

RATE = f"""
import time
import numpy as np
import pinnwright as pw
from pinnwright.contract import Run
from pinnwright.networks.fitting.least_squares import fit
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.units.family import Stage
from pinnwright.networks.fitting.levels import Levels

matrix = np.random.default_rng(0).random((3000, 3000))
product = []
for _ in range(2):
    start = time.perf_counter()
    matrix @ matrix
    product.append(2 * 3000**3 / (time.perf_counter() - start))
problem = pw.Problem("-laplace(u) = exp(x)", "ball([0, 0], 1)", ["u = 0"])
task = Task(Stage(problem, 1e-8), Run(1e-8, 0, np.inf, device="cpu"), np.random.default_rng(0), 1e-8)
start = time.perf_counter()
fitted = fit(task, Levels(((("sines", 0), ({WIDE}, {WIDE})),)).layout(task))
seconds, m, n = time.perf_counter() - start, fitted.space.size, fitted.description["points"]
print(m, seconds, 2 * m * m * n / seconds / max(product), max(product) / 1e9)
"""


def run(command, cores=None):
    """The output, wall seconds and peak megabytes of a process."""
    start = time.perf_counter()
    pin = None if cores is None else lambda: os.sched_setaffinity(0, cores)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=pin)
    output = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return output, time.perf_counter() - start, usage.ru_maxrss / 1024


def median_seconds(command):
    return statistics.median(run(command)[1] for _ in range(REPEATS))


def solves(files):
    print(f"{'problem':22} {'verdict':13} {'in solve':>9} {'command':>8} {'MB':>5}")
    inside = []
    for file in files:
        output, seconds, memory = run([*COMMAND, "solve", str(file), "--json"])
        report = json.loads(output)
        inside.append(report["seconds"])
        print(f"{file.stem:22} {report['verdict']:13} {report['seconds']:9.2f} {seconds:8.2f} {memory:5.0f}")
    print(f"median {statistics.median(inside):.2f} s in solve, slowest {max(inside):.2f} s")


def start_up():
    holed = median_seconds([*COMMAND, "solve", str(ROOT / "benchmarks/peers/problems/holed.toml")])
    print(f"--help {median_seconds([*COMMAND, '--help']):.2f} s, the whole command on holed {holed:.2f} s")
    for modules in ("numpy, scipy.linalg", "numpy, scipy.linalg, sympy"):
        if not subprocess.run([sys.executable, "-c", f"import {modules}"], capture_output=True).returncode:
            print(f"import {modules}: {median_seconds([sys.executable, '-c', f'import {modules}']):.2f} s")


def wide_fit():
    """QR of n points and a ridge on m units takes 2nm² operations; assembly counts in the time only."""
    available = sorted(os.sched_getaffinity(0))
    for cores in (available[:1], available[:2]):
        units, seconds, share, rate = map(float, run([sys.executable, "-c", RATE], cores)[0].split())
        print(
            f"{units:.0f} units on {len(cores)} core(s): {seconds:.2f} s, {share:.0%} of {rate:.0f} GFlop/s"
        )


if __name__ == "__main__":
    solves([Path(name) for name in sys.argv[1:]] or sorted((ROOT / "src/pinnwright/examples").glob("*.toml")))
    start_up()
    wide_fit()
