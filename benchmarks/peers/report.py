"""The results as Markdown tables and as a plot of error against time."""

import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure
from measure import FEM_TARGET, best_error, seconds_to
from parts import ANSWERS, GROUPS, tol_of
from roster import FINITE_ELEMENTS, ON_TWO_CORES, OURS, PINNS, SAME_NETWORK, SOLVERS, Solver

Results = dict[tuple[str, str], dict]  # by package and problem
PANELS_ACROSS = 3


def tables(results: Results) -> str:
    pinn_rows, fem_rows, part_rows, ratios = [], [], [], {}
    for problem in OURS.problems:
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
            elif problem in ANSWERS and ours:
                (own,), seconds = ours["trace"], seconds_to(result["trace"], tol_of(problem)) or math.nan
                ratio, verdict = own["seconds"] / seconds, "solved" if own["solved"] else "inaccurate"
                times = [f"{seconds:.3g}", f"{own['seconds']:.3g}", verdict, f"{own['error']:.0e}"]
                part_rows.append([problem, f"{tol_of(problem):.0e}", *times, f"{ratio:.3g}"])
                ratios[problem] = ratio
            elif problem not in ANSWERS:
                fem_rows.append([problem, solver.name, *_comparison(result, ours, FEM_TARGET)])
    compared = ["Peer, s", "pinnwright, s", "Peer / pinnwright"]
    versions = {f"{_solver(package).name} {result['version']}" for (package, _), result in results.items()}
    machines = {result["machine"] for result in results.values()}
    return "\n\n".join(
        [
            "## Time to the least error that each PINN library reaches",
            _table(["Problem", "Peer", "Allowed, s", "Error", *compared], pinn_rows),
            "## Gauss-Newton on ScimBa's network",
            _table(["Problem", "ScimBa's error", "Our error", "Our time, s"], list(_same_network(results))),
            f"## Time to an error of {FEM_TARGET:.0e}, against finite elements",
            _table(["Problem", "Peer", *compared], fem_rows),
            "## Time to each problem's own tolerance, against NGSolve",
            _table(
                [
                    "Problem",
                    "`tol`",
                    "NGSolve, s",
                    "pinnwright, s",
                    "Verdict",
                    "Error",
                    "pinnwright / NGSolve",
                ],
                part_rows,
            ),
            *_summaries(ratios, results.get((OURS.package, ON_TWO_CORES), {}).get("by_cores")),
            f"Relative L2 errors, one core each. {'; '.join(sorted(machines))}.",
            f"{', '.join(sorted(versions))}.\n",
        ]
    )


def _same_network(results: Results) -> Iterator[list[str]]:
    for problem in SAME_NETWORK.problems:
        ours, peer = (results.get((package, problem)) for package in (SAME_NETWORK.package, "scimba"))
        if ours and peer:
            (own,) = ours["trace"]
            yield [
                problem,
                f"{best_error(peer['trace']):.1e}",
                f"{own['error']:.1e}",
                f"{own['seconds']:.1f}",
            ]


def _summaries(ratios: dict[str, float], by_cores: list[float] | None) -> Iterator[str]:
    for group, problems in GROUPS.items():
        if set(problems) <= set(ratios):
            mean = statistics.geometric_mean(ratios[problem] for problem in problems)
            yield f"The geometric mean for the {group} is {mean:.3g}."
    if by_cores:
        one, two = by_cores
        yield f"`{ON_TWO_CORES}` takes {one:.3g} s on one core and {two:.3g} s on two: {one / two:.2f} times as fast."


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
    problems = [name for name in OURS.problems if any(problem == name for _, problem in results)]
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
