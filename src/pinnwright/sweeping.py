"""One problem at several values of a number."""

from __future__ import annotations

import csv
import io
import itertools
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pinnwright import limits
from pinnwright.contract import Method
from pinnwright.errors import AccuracyWarning, ProblemError, printable, quote
from pinnwright.options import Progress, check_problem, shown_by
from pinnwright.problem.problem import Problem
from pinnwright.problem.spec import number
from pinnwright.results.solution import Solution
from pinnwright.solving import solve_after
from pinnwright.verification.report import Answer, Report


@dataclass(frozen=True, eq=False)
class Sweep:
    """A value that made no problem has no solution, and its report says why."""

    name: str
    values: list[float]
    reports: list[Report]
    solutions: list[Solution | None]

    @property
    def answers(self) -> dict[str, list[Answer]]:
        """For each question, one at each value."""
        names = dict.fromkeys(name for report in self.reports for name in report.answers)
        return {name: [own.answers.get(name, Answer(None, None)) for own in self.reports] for name in names}

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"value": value} | own.to_dict() for value, own in zip(self.values, self.reports, strict=True)
        ]
        return {"name": self.name, "rows": rows}

    def to_csv(self) -> str:
        """A question's name that a spreadsheet would run is written with a `'` before it."""
        columns: list[list[Any]] = [[self.name, *self.values]]
        for question, answers in self.answers.items():
            name = printable(question if question[:1].isalnum() else f"'{question}")
            columns.append([name, *(answer.value for answer in answers)])
            columns.append([f"{name}_error", *(answer.error for answer in answers)])
            if any(answer.imag is not None for answer in answers):
                columns.append([f"{name}_imag", *(answer.imag for answer in answers)])
        columns.append(["verdict", *(report.verdict for report in self.reports)])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
        return text.getvalue()

    def __str__(self) -> str:
        columns = [[self.name, *(f"{value:.10g}" for value in self.values)]]
        for name, answers in self.answers.items():
            columns.append([printable(name), *("-" if a.value is None else str(a) for a in answers)])
        columns.append(["verdict", *(report.verdict for report in self.reports)])
        widths = [max(map(len, column)) for column in columns]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
        for value, report in zip(self.values, self.reports, strict=True):
            if report.verdict != "solved":
                lines += ["", printable(f"{self.name} = {value:.10g}: {report.message}")]
        return "\n".join(lines)

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Each answer with its bar, against the value. Returns the axes, one for each question."""
        from pinnwright.results.charts import sweep_chart

        return sweep_chart(self.name, self.values, self.answers, ax, options)


def sweep(
    problem: Problem,
    name: str,
    values: Iterable[float],
    method: Method | str | None = None,
    *,
    tol: float | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    progress: Progress = None,
    answer_tol: float | None = None,
) -> Sweep:
    """Solve with each value in turn as the [let] `name`, each time from the solution and the cells before.

    `max_seconds` is for each value. After Ctrl-C the values that were finished are returned.
    """
    check_problem(problem)
    problem.check_names([name])
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ProblemError(f"A sweep takes a list of numbers, not {quote(values)}.")
    wanted = [number(name, value) for value in itertools.islice(values, limits.SWEEP_VALUES + 1)]
    if not 0 < len(wanted) <= limits.SWEEP_VALUES:
        raise ProblemError(f"A sweep takes from 1 value to the limit of {limits.SWEEP_VALUES}.")
    found, last = Sweep(name, [], [], []), None
    options = {
        "tol": tol,
        "max_seconds": max_seconds,
        "seed": seed,
        "device": device,
        "answer_tol": answer_tol,
    }
    for i, value in enumerate(wanted):
        label = f"{name} = {value:.6g} ({i + 1} of {len(wanted)})"
        try:
            show = partial(_labelled, shown_by(progress), label)
            solution, report = _one(problem, {name: value}, method, options, show, last)
        except KeyboardInterrupt:
            break
        found.values.append(value)
        found.reports.append(report)
        found.solutions.append(solution)
        if report.error_estimate is not None:
            last = solution
        if solution and solution.is_interrupted:
            break
    if failed := len(wanted) - sum(report.verdict == "solved" for report in found.reports):
        warnings.warn(f"{failed} of {len(wanted)} values are not solved.", AccuracyWarning, stacklevel=2)
    return found


def _labelled(progress: Callable[[str], None], label: str, line: str) -> None:
    progress(f"{label}: {line}")


def _one(
    problem: Problem,
    let: dict[str, float],
    method: Any,
    options: dict[str, Any],
    progress: Any,
    last: Solution | None,
) -> tuple[Solution | None, Report]:
    """Bad options are refused, where a bad value is only reported."""
    try:
        changed = problem.changed(let)
    except ProblemError as error:
        return None, Report("inaccurate", str(error), None, options["tol"] or 0.0)
    solution = solve_after(last, changed, method, options, progress)
    return solution, solution.report
