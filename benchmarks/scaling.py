"""How the cost of a step grows with the dimension and with the number of points.

    python benchmarks/scaling.py

Prints CPU seconds on one thread, and the peak memory that the step allocates, as a Markdown table.
"""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np

import pinnwright as pw
from pinnwright.linalg.least_squares import triangle
from pinnwright.linalg.levenberg import FIRST_DAMPING
from pinnwright.linalg.threads import blas_threads
from pinnwright.networks.collocation.assembly import NetworkSpace, blocks
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.networks.fitting.variable_projection import Projection
from pinnwright.networks.units.design import NO_PROFILE, first_design, modes_of
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.moving import Waves

SIZES = ((10, 2000), (100, 2000), (1000, 2000), (100, 20_000))  # dimensions, and points inside
PAIRS, WAVES = 300, 100  # so many waves take the factored Jacobian in every dimension here


def measured(step: Callable[[], object]) -> str:
    """Tracing slows a step, so it is timed in a run of its own."""
    started = time.process_time()
    step()
    seconds = time.process_time() - started
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


def row(dim: int, count: int) -> list[str]:
    rng, started = np.random.default_rng(0), time.process_time()
    problem = pw.Problem("laplace(u) = 0", domain=f"cube(dim={dim})", conditions=["u = sum(X[0::2]*X[1::2])"])
    reading = f"{time.process_time() - started:.2f} s"
    stage = Stage(problem, 1e-6)
    constraints, design = spread_evenly(problem, count, rng), first_design(stage)
    pairs = [
        zip(np.sort(rng.choice(dim, 2, False)), rng.integers(1, 5, 2), strict=True) for _ in range(PAIRS)
    ]
    terms = [*((NO_PROFILE, 0, tuple(pair)) for pair in pairs), (0, 1, ()), (0, 2, ())]
    model = NetworkSpace((problem.setting.body.shape,), (design.bases(modes_of(stage), terms),))
    waves = Waves(rng.standard_normal((WAVES, dim)) / np.sqrt(dim))
    groups = [[rows.times(c.weight) for rows in c.terms] for c in constraints]
    target = np.concatenate([c.weight * c.target for c in constraints])

    def fit() -> None:
        triangle(blocks(model, constraints, lambda c: c.target[None], 1))

    def move() -> None:
        projection, weights = (
            Projection(waves, groups, np.empty((len(target), 0)), target),
            waves.weights.ravel(),
        )
        projection.linearise(weights)(projection.residual(weights), FIRST_DAMPING)

    steps = (lambda: spread_evenly(problem, count, rng), fit, move)
    return [f"{dim:,}", f"{len(target):,}", reading, *map(measured, steps)]


def main() -> None:
    print(
        f"| d | Points | Read and check | Draw points | Fit {PAIRS + 2} sparse units | Move {WAVES} waves |"
    )
    print("|---" * 6 + "|")
    with blas_threads(1):
        for size in SIZES:
            print("| " + " | ".join(row(*size)) + " |", flush=True)


if __name__ == "__main__":
    main()
