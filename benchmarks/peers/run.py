"""Run pinnwright and its peers on the same problems, each job on one core, and compare them.

Needs the packages in requirements.txt. Writes results.md, results.png and a JSON file for each job.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import queue
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import report
from cases import CASES
from measure import FEM_TARGET, REPEATS, SHORT_SECONDS, best_error
from nonlinear import NONLINEAR
from parts import ANSWERS, GROUPS, tol_of
from roster import (
    FINITE_ELEMENTS,
    ON_TWO_CORES,
    OURS,
    PINNS,
    SAME_NETWORK,
    SAME_NETWORK_SHARE,
    SOLVERS,
    Solver,
)

HERE = Path(__file__).resolve().parent
TEST_POINTS = 2_000  # a relative L2 error to a few per cent
TOLERANCES = [10.0**-digits for digits in range(1, 11)]
PATIENCE_SECONDS = 600  # beyond a job's own allowance, after which it counts as hung
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
ENVIRONMENT = {"DDE_BACKEND": "pytorch", "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


class Bench:
    def __init__(self, out: Path, scratch: Path, seconds: float, cores: list[int]) -> None:
        self.out, self.scratch, self.seconds = out, scratch, seconds
        self.results: report.Results = {}
        self.free_cores: queue.SimpleQueue[int] = queue.SimpleQueue()
        for core in cores:
            self.free_cores.put(core)
        for name, case in (CASES | NONLINEAR).items():
            points = case.interior(TEST_POINTS, np.random.default_rng(12345))  # a seed that no solver gets
            exact = case.column(case.exact) if name in CASES else case.exact
            np.savez(scratch / name, points=points, exact=exact(points).ravel(), scale=1)
        for name, answers in ANSWERS.items():
            # A solid's answers have unlike units, so each counts against its own size.
            np.savez(
                scratch / name, points=[], exact=answers, scale=answers if name in GROUPS["solids"] else 1
            )

    def path(self, solver: Solver, problem: str) -> Path:
        return self.out / f"{solver.package}.{problem}.json"

    def measure(self, solver: Solver, problem: str) -> bool:
        """Run one solver on one problem and store the result; say whether that worked."""
        core = self.free_cores.get()
        try:
            if solver is OURS:
                trace = self._ladder(problem, core)
            elif solver is SAME_NETWORK:
                trace = self._job(solver, problem, [core], seconds=SAME_NETWORK_SHARE * self.seconds, seed=0)
            else:
                options = {"seconds": self.seconds, "seed": 0} if solver in PINNS else {}
                trace = self._job(solver, problem, [core], **options)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            output = (error.stderr or b"").decode(errors="replace")
            print(f"{solver.name} failed on {problem} ({type(error).__name__}):\n{output}", file=sys.stderr)
            return False
        finally:
            self.free_cores.put(core)
        version = importlib.metadata.version((OURS if solver is SAME_NETWORK else solver).package)
        result = {"version": version, "machine": machine(), "seconds": self.seconds, "trace": trace}
        self.results[solver.package, problem] = result
        self.path(solver, problem).write_text(json.dumps(result, indent=1))
        print(f"{solver.name} on {problem}: {best_error(trace):.1e}", file=sys.stderr)
        return True

    def on_two_cores(self, cores: list[int]) -> None:
        """Add our median times on one core and on two, taken in turns."""
        result, tol = self.results[OURS.package, ON_TWO_CORES], tol_of(ON_TWO_CORES)
        times = [
            [
                self._job(OURS, ON_TWO_CORES, cores[:count], tol=tol, seed=seed)[0]["seconds"]
                for count in (1, 2)
            ]
            for seed in range(REPEATS)
        ]
        result["by_cores"] = np.median(times, axis=0).tolist()
        self.path(OURS, ON_TWO_CORES).write_text(json.dumps(result, indent=1))

    def _job(self, solver: Solver, problem: str, cores: list[int], **options: float) -> list[dict]:
        result = self.scratch / f"{cores[0]}.json"
        job = {
            "module": solver.module,
            "problem": problem,
            "cores": cores,
            "options": options,
            "test_points": str(self.scratch / f"{problem}.npz"),
            "result": str(result),
        }
        subprocess.run(
            [sys.executable, HERE / "job.py", json.dumps(job)],
            env=os.environ | ENVIRONMENT | dict.fromkeys(THREAD_LIMITS, str(len(cores))),
            capture_output=True,
            check=True,
            timeout=self.seconds + PATIENCE_SECONDS,
        )
        return json.loads(result.read_text())

    def _ladder(self, problem: str, core: int) -> list[dict]:
        """Our solves at tighter and tighter tolerances, until past every peer or no longer solved. A part has one."""
        peers = [self.results.get((solver.package, problem)) for solver in PINNS]
        targets = [best_error(result["trace"]) for result in peers if result]
        targets += [FEM_TARGET for solver in FINITE_ELEMENTS if problem in solver.problems]
        trace = []
        tolerances = [tol_of(problem)] if problem in ANSWERS else TOLERANCES
        for tol in tolerances:
            runs = self._job(OURS, problem, [core], tol=tol, seed=0)
            if runs[0]["seconds"] < SHORT_SECONDS:
                for seed in range(1, REPEATS):
                    runs += self._job(OURS, problem, [core], tol=tol, seed=seed)
            median = {key: statistics.median_low(run[key] for run in runs) for key in runs[0]}
            trace.append(median | {"runs": runs})
            if not median["solved"] or median["error"] <= min(targets, default=0):
                break
        return trace


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()}, Python {platform.python_version()}"


def parse_arguments() -> argparse.Namespace:
    names = [*(solver.package for solver in SOLVERS), *OURS.problems]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=[], choices=names, metavar="NAME", help=f"from: {', '.join(names)}")
    add("--reuse", action="store_true", help="take stored results for what --only leaves out, or for all")
    add("--seconds", type=float, default=60, help="training time of each PINN (default: 60)")
    add("--jobs", type=int, default=2, help="jobs at once, one on each core (default: 2)")
    add("--out", type=Path, default=HERE.parents[1] / "build" / "bench", help="default: build/bench")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    only = set(arguments.only)
    packages = only - set(OURS.problems) or {solver.package for solver in SOLVERS}
    problems = only & set(OURS.problems) or set(OURS.problems)
    available = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores = sorted(available)[: max(arguments.jobs, 1)]
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(cores)) as pool:
        bench = Bench(arguments.out, Path(scratch), arguments.seconds, cores)
        jobs = []
        for solver in SOLVERS:
            for problem in solver.problems:
                chosen = solver.package in packages and problem in problems
                stored = bench.path(solver, problem)
                if arguments.reuse and stored.exists() and not (only and chosen):
                    bench.results[solver.package, problem] = json.loads(stored.read_text())
                elif chosen:
                    jobs.append((solver, problem))
        # The peers go first: their errors say how far our ladder of tolerances must go.
        worked = list(pool.map(lambda job: bench.measure(*job), [job for job in jobs if job[0] is not OURS]))
        worked += pool.map(lambda job: bench.measure(*job), [job for job in jobs if job[0] is OURS])
        if len(cores) > 1 and (OURS, ON_TWO_CORES) in jobs and all(worked):
            bench.on_two_cores(cores)
    if bench.results:
        tables = report.tables(bench.results)
        (arguments.out / "results.md").write_text(tables)
        report.plot(bench.results, arguments.out / "results.png")
        print(tables)
    return 0 if all(worked) else 1


if __name__ == "__main__":
    sys.exit(main())
