"""Pictures of a solution: which views to show, and the figures that hold them."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.storage import Contents
from pinnwright.geometry.shapes import Sphere
from pinnwright.problem.equation import Equation
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Setting
from pinnwright.results.drawing import aspect, colour_scale, draw_line, draw_map, plain
from pinnwright.results.views import View

KINDS = ("solution", "snapshots", "residual", "history")
STILLS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SNAPSHOTS = {1: (0, 0.05, 0.15, 0.3, 0.6, 1), 2: (0, 0.15, 0.4, 1)}  # unit times, for lines and for maps
DOTS_PER_INCH = 130
FRAMES, MOST_FRAMES = 40, 1000

NewFigure = Callable[..., Figure]


def _check_kind(setting: Setting, kind: str) -> None:
    if kind not in KINDS:
        raise ProblemError(f"The plot {quote(kind)} is an unknown name.{suggest(str(kind), KINDS)}")
    if kind == "snapshots" and not setting.timed:
        raise ProblemError("Snapshots and animations need a problem with `time`.")


def check_picture(setting: Setting, path: PathLike, kind: str) -> None:
    _check_kind(setting, kind)
    suffix_of(path, (*STILLS, ".gif") if setting.timed and kind in KINDS[:2] else STILLS)


def _views(setting: Setting, options: dict[str, Any], at_a_moment: bool) -> list[View]:
    """The views that show the coordinates which the options leave free. Those options are used up."""
    frame, time, on_sphere = setting.frame, setting.space_dim, isinstance(setting.domain, Sphere)
    anchor, free = (np.arange(setting.dim) == time).astype(float), list(range(setting.dim))
    for name in [name for name in options if name in setting.scope.axes]:
        axis, value = setting.scope.axes[name], options.pop(name)
        if not isinstance(value, numbers.Real) or axis not in free:
            raise ProblemError(f"In a plot, {quote(name)} is fixed once, at a number, not {quote(value)}.")
        anchor[axis] = (value - frame.origin[axis]) / frame.scale[axis]
        free.remove(axis)
    most = 2 + on_sphere
    if time in free and (at_a_moment or len(free) > most):
        free.remove(time)
    if not free or (on_sphere and sum(axis < time for axis in free) == 1):
        raise ProblemError("The plot selects nothing: leave a coordinate free to draw along.")
    planes = itertools.combinations(free, most) if len(free) == 3 else [tuple(free[:most])]
    views = []
    for plane in planes:
        view = View(setting, plane, anchor)
        if view.is_empty and len(free) > most:  # the middle of the domain's box need not be in the domain
            inside = min(setting.scatter(200), key=lambda point: np.abs(point[free]).max())
            view = replace(view, anchor=np.where(np.isin(range(setting.dim), free), inside, anchor))
        views += [] if view.is_empty else [view]
    if not views:
        raise ProblemError("The plot selects nothing: its fixed coordinates are outside the domain.")
    return views


def _at_time(view: View, time: float) -> View:
    return replace(view, anchor=np.append(view.anchor[:-1], time))


def _quantity(solution: Contents, kind: str) -> tuple[Callable[[Array], Array], str]:
    """The function of unit points to draw, and its name."""
    if kind != "residual":
        return lambda points: solution.field.apply(Rows.derivative(points)), solution.setting.spec.unknown
    form = Equation(solution.setting).form

    def digits(points: Array) -> Array:
        rows, target = form.rows(points)
        size = np.abs(np.asarray(solution.field.apply(rows)) - target)
        typical, high = np.nanquantile(size, [0.5, 0.999]) + 1e-300
        return np.log10(size.clip(0.03 * typical, high))  # zeros and singular points would swamp the scale

    return digits, "log₁₀ |residual of the equation|"


def _panels(new_figure: NewFigure, count: int, ratio: float | None) -> list[Any]:
    width = 4.6 if count == 1 else 3.0
    height = width * min(max(ratio or 0.72, 0.3), 1.15)
    size = (count * (min(width, height / (ratio or 0.72)) + 0.5) + 1.3, height + 1.0)
    return list(new_figure(figsize=size, layout="compressed").subplots(1, count, squeeze=False)[0])


def _headline(solution: Contents) -> str:
    report = solution.report
    return plain(report.title) + ("" if report.verdict == "solved" else f"\n({report.verdict})")


def _pyplot_figure(**options: Any) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(**options)


def plot(
    solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure = _pyplot_figure
) -> Any:
    _check_kind(solution.setting, kind)
    if kind == "history":
        return _history(solution, ax, options, new_figure)
    options = dict(options)
    colorbar = options.pop("colorbar", True)
    views = _views(solution.setting, options, kind == "snapshots")
    is_line = len(views[0].labels) == 1
    if kind == "snapshots":
        views = [_at_time(views[0], time) for time in SNAPSHOTS[len(views[0].labels)]]
    axes = _panels(new_figure, 1 if is_line else len(views), aspect(views[0])) if ax is None else np.ravel(ax)
    views = views if is_line else views[: len(axes)]
    function, name = _quantity(solution, kind)
    samples = [view.sample(function) for view in views]
    if is_line:
        for view, values in zip(views, samples, strict=True):
            draw_line(
                axes[0], view, values, name, ({"label": view.caption} if len(views) > 1 else {}) | options
            )
        if len(views) > 1:
            axes[0].legend()
    else:
        scale = colour_scale(np.array(samples), ({"cmap": "magma"} if kind == "residual" else {}) | options)
        maps = [draw_map(*panel, scale) for panel in zip(axes, views, samples, strict=False)]
        if colorbar:
            axes[0].figure.colorbar(maps[0], ax=list(axes), label=name)
    if len(axes) == 1:
        caption = views[0].caption if len(views) == 1 else ""
        axes[0].set_title(f"{_headline(solution)}\n{caption}".strip(), fontsize="medium")
        return axes[0]
    for panel, view in zip(axes, views, strict=False):
        panel.set_title(view.caption, fontsize="medium")
    if ax is None:
        axes[0].figure.suptitle(_headline(solution))
    return np.array(axes)


def _history(solution: Contents, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    """Errors and losses against time. Columns of whole numbers count units or steps, and are left out."""
    ax = _panels(new_figure, 1, None)[0] if ax is None else ax
    columns = {name: np.array(column, float) for name, column in solution.history.items()}
    seconds = columns.pop("seconds", ())
    for name, column in columns.items():
        if (column[np.isfinite(column)] % 1).any():
            style = {"label": plain(name), "marker": "o" if len(column) < 40 else "", "markersize": 4}
            ax.plot(seconds, column, **style | options)
    ax.axhline(solution.report.tol, color="grey", linestyle="--", label="tol")
    ax.set(xlabel="seconds", yscale="log")
    ax.set_title(_headline(solution), fontsize="medium")
    ax.legend()
    return ax


def save_figure(figure: Figure, path: PathLike) -> None:
    suffix_of(path, STILLS)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=DOTS_PER_INCH, bbox_inches="tight")


def save_picture(solution: Contents, path: PathLike, kind: str = "solution") -> None:
    """Draw to a file, without pyplot and so without a window."""
    check_picture(solution.setting, path, kind)
    if suffix_of(path, (*STILLS, ".gif")) == ".gif":
        animate(solution, path, FRAMES, {})
    else:
        save_figure(np.ravel(plot(solution, kind, None, {}, Figure))[0].figure, path)


def animate(solution: Contents, path: PathLike, frames: int, options: dict[str, Any]) -> None:
    from matplotlib.animation import PillowWriter

    _check_kind(solution.setting, "snapshots")
    suffix_of(path, (".gif",))
    if not (isinstance(frames, int) and 2 <= frames <= MOST_FRAMES):
        raise ProblemError(f"`frames` is a whole number from 2 to the limit of {MOST_FRAMES}.")
    first = _views(solution.setting, options := dict(options), at_a_moment=True)[0]
    views = [_at_time(first, time) for time in np.linspace(0, 1, frames)]
    function, name = _quantity(solution, "solution")
    samples = np.array([view.sample(function) for view in views])
    (ax,), scale = _panels(Figure, 1, aspect(first)), colour_scale(samples, options)
    writer, is_line = PillowWriter(fps=12), len(first.labels) == 1
    with replacing(path) as scratch, writer.saving(ax.figure, scratch, dpi=80):
        for view, values in zip(views, samples, strict=True):
            ax.clear()
            ax.set_title(f"{_headline(solution)}\n{view.caption}".strip(), fontsize="medium")
            if is_line:
                draw_line(ax, first, values, name, options)
                ax.update_datalim([(first.ticks[0][0], bound(samples)) for bound in (np.nanmin, np.nanmax)])
                ax.autoscale_view()
            else:
                filled = draw_map(ax, first, values, scale)
                if view is views[0]:
                    ax.figure.colorbar(filled, ax=ax, label=name)
            writer.grab_frame()
            ax.figure.set_layout_engine("none")  # or the frames would shake
