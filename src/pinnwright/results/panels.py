"""The axes of a new figure, laid out for the shape that they show, and its headline."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.files.storage import Contents
from pinnwright.results.charts import NewFigure
from pinnwright.results.drawing import plain

MOST_IN_A_ROW = 3
MOST_QUANTITIES = 12  # more are drawn by name, with `unknown=`
FLAT = 0.45  # height over width, under which panels are stacked


def panels(new_figure: NewFigure, count: int, ratio: float | None, groups: int = 1) -> Array:
    """(groups, count) axes. They stand side by side, unless they are long and flat."""
    is_flat = (ratio or 1) <= FLAT
    is_stacked = is_flat and count > 1
    if is_stacked:
        rows, columns = count, groups
    elif count > 1:
        rows, columns = groups, count
    else:
        columns = _columns(groups, is_flat)
        rows = groups // columns
    if columns > 1:
        width = 3.0
    elif rows == 1 and not is_flat:
        width = 4.6
    else:
        width = 6.5
    shape = ratio or (0.72 if rows == 1 else 0.4)  # where the axes have no common unit
    height = width * float(np.clip(shape, 0.12 if is_stacked else 0.25, 1.15))
    bars = columns if count == 1 or is_stacked else 1
    size = (columns * (min(width, height / shape) + 0.5) + 1.3 * bars, rows * (height + 0.55) + 0.5)
    axes = new_figure(figsize=size, layout="compressed").subplots(rows, columns, squeeze=False)
    return axes.T if is_stacked else axes.reshape(groups, count)


def _columns(panels: int, is_flat: bool) -> int:
    """A few panels stand in one line, and more fill two rows or more."""
    if panels <= MOST_IN_A_ROW:
        return 1 if is_flat else panels
    choices = (2, 1) if is_flat else (4, 3, 2, 1)
    return next(count for count in choices if panels % count == 0 and 2 * count <= panels)


def headline(solution: Contents, caption: str = "") -> str:
    report = solution.report
    warning = "" if report.verdict == "solved" else f"({report.verdict})"
    return "\n".join(filter(None, [plain(report.title), warning, caption]))
