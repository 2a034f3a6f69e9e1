"""The results as Markdown tables and as a plot of error against time."""

import math
from pathlib import Path

from cases import CASES
from matplotlib.figure import Figure
from measure import FEM_TARGET, best_error, seconds_to
from roster import FINITE_ELEMENTS, OURS, PINNS, SOLVERS, Solver

Results = dict[tuple[str, str], dict]  # by package and problem
PANELS_ACROSS = 3


def tables(results: Results) -> str:
    pinn_rows, fem_rows = [], []
    for problem in CASES:
        ours = results.get((OURS.package, problem))
        for solver in (*PINNS, *FINITE_ELEMENTS):
            result = results.get((solver.package, problem))
            if result is None:
                continue
            if solver in PINNS:
                target = best_error(result["trace"])
                # The ratio uses the moment when the peer first had that error, not the end of its run.
                row = [problem, solver.name, f"{result['seconds']:g}", f"{target:.1e}"]
                pinn_rows.append(row + _comparison(result, ours, target))
            else:
                fem_rows.append([problem, solver.name, *_comparison(result, ours, FEM_TARGET)])
    compared = ["Peer, s", "pinnwright, s", "Peer / pinnwright"]
    versions = {f"{_solver(package).name} {result['version']}" for (package, _), result in results.items()}
    machines = {result["machine"] for result in results.values()}
    return "\n\n".join(
        [
            "## Time to the least error that each PINN library reaches",
            _table(["Problem", "Peer", "Allowed, s", "Error", *compared], pinn_rows),
            f"## Time to an error of {FEM_TARGET:.0e}, against finite elements",
            _table(["Problem", "Peer", *compared], fem_rows),
            f"Relative L2 errors, one core each. {'; '.join(sorted(machines))}.",
            f"{', '.join(sorted(versions))}.\n",
        ]
    )


def _solver(package: str) -> Solver:
    return next(solver for solver in SOLVERS if solver.package == package)


def _comparison(peer: dict, ours: dict | None, target: float) -> list[str]:
    cells, times = [], []
    for result in (peer, ours):
        seconds = result and seconds_to(result["trace"], target)
        times.append(seconds)
        if result is None:
            cells.append("not run")
        else:
            cells.append(f"{seconds:.3g}" if seconds else f"stops at {best_error(result['trace']):.0e}")
    return [*cells, f"{float(f'{times[0] / times[1]:.2g}'):,g}" if all(times) else ""]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def plot(results: Results, path: Path) -> None:
    """A panel for each problem, with the least error that each solver has by each time."""
    problems = [name for name in CASES if any(problem == name for _, problem in results)]
    across, down = min(len(problems), PANELS_ACROSS), math.ceil(len(problems) / PANELS_ACROSS)
    figure = Figure(figsize=(max(4 * across, 7), 3 * down + 0.5), layout="constrained")
    lines = {}
    for position, problem in enumerate(problems, 1):
        axes = figure.add_subplot(down, across, position, title=problem, xscale="log", yscale="log")
        for colour, solver in enumerate(SOLVERS):
            if result := results.get((solver.package, problem)):
                front = []
                for seconds, error in sorted((entry["seconds"], entry["error"]) for entry in result["trace"]):
                    if not front or error < front[-1][1]:
                        front.append((seconds, error))
                marker = "" if solver in PINNS else "."  # a dot is a whole solve
                (lines[solver.name],) = axes.plot(*zip(*front, strict=True), f"C{colour}{marker}-")
        axes.grid(alpha=0.3)
    figure.supxlabel("seconds on one core")
    figure.supylabel("relative L2 error")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(path, dpi=110)
