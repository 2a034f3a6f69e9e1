"""One problem at several values of a number."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pinnwright import limits
from pinnwright.contract import Method
from pinnwright.errors import AccuracyWarning, ProblemError, printable, quote
from pinnwright.options import Progress, check_problem, run_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.spec import number
from pinnwright.results.solution import Solution
from pinnwright.solving import solve_after
from pinnwright.studies.trials import labelled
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
        pairs = zip(self.values, self.reports, strict=True)
        return {"name": self.name, "rows": [{"value": value} | own.to_dict() for value, own in pairs]}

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
    rows, last = list[tuple[Any, ...]](), None
    with contextlib.suppress(KeyboardInterrupt):
        for i, value in enumerate(wanted):
            try:
                changed = problem.changed({name: value})
            except ProblemError as error:  # a bad value is only reported, where a bad option is refused
                rows.append((value, Report("inaccurate", str(error), None, tol or 0.0), None))
                continue
            run = run_of(changed, tol, max_seconds, seed, device, answer_tol, progress)
            run = labelled(run, f"{name} = {value:.6g} ({i + 1} of {len(wanted)})")
            solution = solve_after(last, changed, method, run)
            rows.append((value, solution.report, solution))
            last = last if solution.report.error_estimate is None else solution
            if solution.is_interrupted:
                break
    found = Sweep(name, *([row[column] for row in rows] for column in range(3)))
    if failed := len(wanted) - sum(report.verdict == "solved" for report in found.reports):
        warnings.warn(f"{failed} of {len(wanted)} values are not solved.", AccuracyWarning, stacklevel=2)
    return found
