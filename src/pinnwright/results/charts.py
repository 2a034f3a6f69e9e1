"""Pictures of numbers with bars: readings against their fit, and a sweep's answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnwright.errors import ProblemError
from pinnwright.problem.constants import Readings
from pinnwright.problem.setting import Setting
from pinnwright.results.drawing import plain
from pinnwright.verification.report import Answer

NewFigure = Callable[..., Figure]
MOST_CURVES = 8  # sensors, each with a line of its own
DECADES = 50.0  # a sweep whose values span this factor has a logarithmic axis


def pyplot_figure(**options: Any) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(**options)


def readings_chart(
    setting: Setting, every: Sequence[Readings], ax: Any, options: dict[str, Any], new_figure: NewFigure
) -> Any:
    """Above, the readings and the fit, along the coordinate with most values. Below, their differences."""
    if not every:
        raise ProblemError("The plot `readings` needs a problem with [[measured]].")
    if ax is None:
        figure = new_figure(figsize=(1 + 4.5 * len(every), 4.8), layout="constrained")
        ax = figure.subplots(2, len(every), sharex="col", height_ratios=[2.5, 1], squeeze=False)
    if np.size(ax) != 2 * len(every):
        raise ProblemError(
            f"The plot `readings` takes {2 * len(every)} axes: two rows, with a column for each set."
        )
    for readings, (above, below) in zip(every, np.reshape(ax, (2, -1)).T, strict=True):
        axis = int(np.argmax([len(np.unique(column)) for column in readings.points.T]))
        along, misses = readings.points[:, axis], readings.values - readings.fitted
        sensors = np.unique(np.delete(readings.points, axis, axis=1), axis=0, return_inverse=True)[1].ravel()
        above.plot(
            along, readings.values, **{"ls": "", "marker": ".", "color": "0.4", "label": "readings"} | options
        )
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


def sweep_chart(
    name: str,
    values: Sequence[float],
    answers: Mapping[str, Sequence[Answer]],
    ax: Any,
    options: dict[str, Any],
    new_figure: NewFigure = pyplot_figure,
) -> Any:
    if not answers:
        raise ProblemError(
            "A sweep's plot shows the answers, and there are none. Add a question under [ask]."
        )
    if ax is None:
        ax = new_figure(figsize=(5.5, 0.8 + 2 * len(answers)), layout="constrained").subplots(
            len(answers), sharex=True
        )
    order = np.argsort(values)
    for panel, (label, own) in zip(np.ravel(ax), answers.items(), strict=False):
        found, bars = np.array([(answer.value, answer.error) for answer in own], float)[order].T
        panel.errorbar(np.sort(values), found, bars, **{"marker": "o", "markersize": 4} | options)
        panel.set(
            ylabel=plain(label, 24), xscale="log" if 0 < DECADES * min(values) <= max(values) else "linear"
        )
        panel.grid(alpha=0.25)
    np.ravel(ax)[-1].set(xlabel=name)
    return ax
