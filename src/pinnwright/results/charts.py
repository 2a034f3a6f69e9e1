"""Pictures of numbers: a fit's history, its readings, the functions found, a spectrum and a sweep's answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright.errors import ProblemError
from pinnwright.files.storage import Contents
from pinnwright.language.evaluation import values
from pinnwright.problem.setting import Setting
from pinnwright.results.drawing import headline, panels, plain, subplots
from pinnwright.results.neighbours import settings_of, spread_of
from pinnwright.verification.report import Answer, Neighbours

MOST_CURVES = 8  # sensors, each with a line of its own
ON_LINE, ON_MAP = 400, 80  # points along each axis
DECADES = 50.0  # a sweep whose values span this factor has a logarithmic axis


def history_chart(solution: Contents, ax: Any, options: dict[str, Any]) -> Any:
    """Draw errors and losses against time. Columns of whole numbers count units or steps, and are left out."""
    ax = panels(ax, 1, None)[0, 0]
    columns = {name: np.array(column, float) for name, column in solution.history.items()}
    seconds = columns.pop("seconds", ())
    for name, column in columns.items():
        if (column[np.isfinite(column)] % 1).any():
            style = {"label": plain(name, 40), "marker": "o" if len(column) < 40 else "", "markersize": 4}
            ax.plot(seconds, column, **style | options)
    ax.axhline(solution.report.tol, color="grey", linestyle="--", label="tol")
    ax.set(xlabel="seconds", yscale="log")
    ax.set_title(headline(solution), fontsize="medium")
    ax.legend()
    return ax


def readings_chart(solution: Contents, ax: Any, options: dict[str, Any]) -> Any:
    """Draw a fit against its readings.

    Above, the readings and the fit, along the coordinate with most values. Below, their differences.
    """
    setting, every = solution.setting, solution.readings
    if not every:
        raise ProblemError("The plot `readings` needs a problem with [[measured]].")
    ax = subplots(ax, 2, len(every), (1 + 4.5 * len(every), 4.8), sharex="col", height_ratios=[2.5, 1])
    if np.size(ax) != 2 * len(every):
        raise ProblemError(
            f"The plot `readings` takes {2 * len(every)} axes: two rows, with a column for each set."
        )
    for readings, (above, below) in zip(every, np.reshape(ax, (2, -1)).T, strict=True):
        axis = int(np.argmax([len(np.unique(column)) for column in readings.points.T]))
        along, misses = readings.points[:, axis], readings.values - readings.fitted
        sensors = np.unique(np.delete(readings.points, axis, axis=1), axis=0, return_inverse=True)[1].ravel()
        style = {"ls": "", "marker": ".", "color": "0.4", "label": "readings"} | options
        above.plot(along, readings.values, **style)
        if sensors.max() < MOST_CURVES:
            for sensor in range(sensors.max() + 1):
                own = np.flatnonzero(sensors == sensor)[np.argsort(along[sensors == sensor])]
                above.plot(along[own], readings.fitted[own], "C3", label="_" if sensor else "fit")
        else:
            above.plot(along, readings.fitted, "C3+", label="fit")
        above.set(ylabel=plain(readings.quantity))
        above.legend()
        below.axhspan(*np.array([-1, 1]) * (readings.noise or misses.std()), color="0.9")
        below.plot(along, misses, ".", color="0.4")
        below.set(xlabel=setting.names[axis], ylabel="reading − fit")
    return np.squeeze(ax)


def _functions_found(setting: Setting, neighbours: Neighbours) -> dict[str, list[int]]:
    """Return the functions that were found, each with the axes along which it varies."""
    found = {}
    for name in neighbours.names:
        if isinstance(setting.spec.let.get(name), str):
            node = setting.scope.lookup(name)
            found[name] = [axis for axis in range(setting.dim) if node.depends_on(axis)]
    return {name: axes for name, axes in found.items() if axes}


def functions_chart(solution: Contents, ax: Any, options: dict[str, Any]) -> Any:
    """Each function that was found: a line within its band, or a map beside a map of its bar.

    Any coordinate of it past the first two is held in the middle of its range.
    """
    setting, neighbours = solution.setting, solution.neighbours
    found = _functions_found(setting, neighbours) if neighbours else {}
    if not (found and neighbours):
        raise ProblemError(
            "The plot `functions` needs an unknown function under [find], which readings have fixed."
        )
    count = sum(min(2, len(axes)) for axes in found.values())
    ax = subplots(ax, 1, count, (1 + 4.2 * count, 3.8))
    if np.size(ax) != count:
        raise ProblemError(f"The plot `functions` takes {count} axes.")
    unused, (low, high) = iter(np.ravel(ax)), setting.unit_box
    for name, axes in found.items():
        count = ON_LINE if len(axes) == 1 else ON_MAP
        grid = np.meshgrid(*np.linspace(low, high, count).T[axes[:2]])
        points = np.tile((low + high) / 2, (grid[0].size, 1))
        points[:, axes[:2]] = np.column_stack([own.ravel() for own in grid])
        user = setting.frame.to_user(points)
        centre = values(setting.scope.lookup(name), user)
        each = np.array([values(own.scope.lookup(name), user) for own in settings_of(neighbours, setting)])
        bars, labels = spread_of(neighbours, each, centre), [setting.names[axis] for axis in axes]
        if len(axes) == 1:
            panel, along = next(unused), user[:, axes[0]]
            (line,) = panel.plot(along, centre, **options)
            panel.fill_between(along, centre - bars, centre + bars, color=line.get_color(), alpha=0.25, lw=0)
            panel.set(xlabel=labels[0], ylabel=plain(name))
            continue
        is_inside = setting.contains(points) | (setting.space_dim > len(set(axes[:2]) - {setting.space_dim}))
        for own, title in ((centre, name), (bars, f"the bar of {name}")):
            maps = np.reshape([*user[:, axes[:2]].T, np.where(is_inside, own, np.nan)], (3, count, count))
            filled = (panel := next(unused)).pcolormesh(*maps, **{"shading": "gouraud"} | options)
            panel.figure.colorbar(filled, label=plain(title))
            panel.set(xlabel=labels[0], ylabel=labels[1])
    return ax


def spectrum_chart(spectrum: Callable[[], dict[str, Any]] | None, ax: Any, options: dict[str, Any]) -> Any:
    """Draw the spectrum of a trained network's tangent kernel."""
    if spectrum is None:
        raise ProblemError(
            "The plot `spectrum` needs a network that was just trained, by GaussNewton or GradientDescent."
        )
    ax = panels(ax, 1, None)[0, 0]
    for name, own in spectrum().items():
        style = {"label": plain(name, 40), "marker": "." * (len(own) < 20)}
        ax.loglog(1 + np.arange(len(own)), own, **style | options)
    ax.set(xlabel="rank", ylabel="eigenvalue of the kernel")
    ax.legend()
    return ax


def sweep_chart(
    name: str,
    values: Sequence[float],
    answers: Mapping[str, Sequence[Answer]],
    ax: Any,
    options: dict[str, Any],
) -> Any:
    """Draw each answer of a sweep against the swept value."""
    if not answers:
        raise ProblemError(
            "A sweep's plot shows the answers, and there are none. Add a question under [ask]."
        )
    ax = subplots(ax, len(answers), 1, (5.5, 0.8 + 2 * len(answers)), sharex=True)
    order, scale = np.argsort(values), "log" if 0 < DECADES * min(values) <= max(values) else "linear"
    for panel, (label, own) in zip(np.ravel(ax), answers.items(), strict=False):
        found, bars = np.array([(answer.value, answer.error) for answer in own], float)[order].T
        panel.errorbar(np.sort(values), found, bars, **{"marker": "o", "markersize": 4} | options)
        panel.set(ylabel=plain(label, 24), xscale=scale)
        panel.grid(alpha=0.25)
    np.ravel(ax)[-1].set(xlabel=name)
    return ax
