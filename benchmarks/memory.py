"""Time and peak memory of one least-squares fit, as the points grow and the units stay the same.

    python benchmarks/memory.py [--points 100000 1000000] [--units 1000] [--path numpy|jax|gpu]

Each size runs in a process of its own. `jax` is the path that a GPU takes, run on the CPU.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import pinnwright as pw
from pinnwright.arrays import load_jax
from pinnwright.linalg.devices import Devices, choose
from pinnwright.linalg.least_squares import QRFactor, triangle
from pinnwright.linalg.sharded import sharded_triangle
from pinnwright.networks.collocation.assembly import NetworkSpace, blocks, sharded_blocks
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.networks.units.bases import Lattice
from pinnwright.results.questions import relative_error

PROBLEM = {
    "equation": "laplace(u) = laplace(exp(sin(3*x*y)))",
    "domain": "box(x=[0, 1], y=[0, 1])",
    "conditions": ["u = exp(sin(3*x*y))"],
    "exact": "exp(sin(3*x*y))",
}
RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def fit(points, units, path):
    problem, started = pw.Problem(**PROBLEM), time.process_time()
    lattices = (Lattice.covering(-np.ones(2), np.ones(2), [n, n]) for n in range(1, units))
    model = NetworkSpace(
        (problem.regions[0].shape,), ((next(one for one in lattices if one.size >= units),),)
    )
    constraints = spread_evenly(problem, points, np.random.default_rng(0))
    system, began = (model, constraints, lambda constraint: constraint.target[None], 1), time.perf_counter()
    if path == "numpy":
        upper = triangle(blocks(*system))
    else:
        devices = choose("gpu", 0) if path == "gpu" else Devices(tuple(load_jax().devices("cpu")))
        upper = sharded_triangle(devices, sharded_blocks(devices, *system))
    factor = QRFactor.of(upper, model.size)
    field = model.field(factor.solve(factor.projected)[:, 0])
    wall, processor = time.perf_counter() - began, time.process_time() - started
    error = relative_error(problem.setting, field, problem.exact)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 1e9
    rows = sum(map(len, constraints))
    return f"| {path} | {rows:,} | {model.size:,} | {wall:.1f} | {processor:.1f} | {peak:.2f} | {error:.0e} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--units", type=int, default=1_000)
    parser.add_argument("--path", choices=["numpy", "jax", "gpu"], default="numpy")
    options = parser.parse_args()
    print("| Path | Points | Units | Wall s | Processor s | Peak GB | Error |\n" + "|---" * 7 + "|")
    for points in options.points:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(fit, points, options.units, options.path).result(), flush=True)


if __name__ == "__main__":
    main()
