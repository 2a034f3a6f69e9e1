"""The clock and the error measure that every solver shares."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

FEM_TARGET = 1e-8  # the error at which the finite-element codes are compared
REPEATS = 3  # a short run is the median of this many
SHORT_SECONDS = 5.0  # a longer run varies little beside the ratios of interest, and is made once

Solution = Callable[[np.ndarray], np.ndarray]


class Trace:
    """Relative L2 errors, on test points or of answers, against time. The clock stands still while one is measured."""

    def __init__(self, test_points: Path) -> None:
        with np.load(test_points) as data:
            self.points, self.exact, self.scale = data["points"], data["exact"], data["scale"]
        self.entries: list[dict] = []
        self.start()

    def start(self) -> None:
        self._origin = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._origin

    def record(self, solution: Solution, seconds: float | None = None, **details: object) -> float:
        elapsed = self.seconds
        misses = np.ravel(solution(self.points)) - self.exact
        error = float(np.linalg.norm(misses / self.scale) / np.linalg.norm(self.exact / self.scale))
        error = error if np.isfinite(error) else float("inf")
        self.entries.append({"seconds": elapsed if seconds is None else seconds, "error": error, **details})
        self._origin = time.perf_counter() - elapsed
        return error

    def refine(
        self, solve: Callable[..., Solution], resolutions: Iterable[dict], target: float = FEM_TARGET
    ) -> None:
        """Time a whole solve at each resolution, until one reaches the target or is slower than one that has.

        The repeats share a process, so first-call costs drop out, which favours the finite elements.
        """
        for resolution in resolutions:
            times = []
            while len(times) < REPEATS and sum(times) < SHORT_SECONDS:
                self.start()
                solution = solve(**resolution)
                times.append(self.seconds)
            seconds = statistics.median(times)
            self.record(solution, seconds, **resolution)
            if seconds >= (seconds_to(self.entries, target) or SHORT_SECONDS):
                return


def seconds_to(entries: list[dict], error: float) -> float | None:
    """The least time in which that error was reached, if it was."""
    return min((entry["seconds"] for entry in entries if entry["error"] <= error), default=None)


def best_error(entries: list[dict]) -> float:
    return min(entry["error"] for entry in entries)
