"""Pictures of a solution: which views to show, and the figures that hold them."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pinnwright.arrays import Array
from pinnwright.discrete.fields import components
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.storage import Contents
from pinnwright.geometry.shapes import Sphere
from pinnwright.language.calculus import with_unknowns
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.language.syntax import parse
from pinnwright.newton.sources import of_field
from pinnwright.problem.forms import Form, differences
from pinnwright.problem.linearised import as_formula
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.results.charts import NewFigure, pyplot_figure, readings_chart, sweep_chart
from pinnwright.results.drawing import aspect, colour_scale, draw_line, draw_map, plain
from pinnwright.results.views import View
from pinnwright.verification.report import Answer

KINDS = ("solution", "snapshots", "residual", "history", "readings")
STILLS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SNAPSHOTS = {1: (0, 0.05, 0.15, 0.3, 0.6, 1), 2: (0, 0.15, 0.4, 1)}  # unit times, for lines and for maps
DOTS_PER_INCH = 130
FRAMES, MOST_FRAMES = 40, 1000

MOST_IN_A_ROW, MOST_QUANTITIES = 3, 12  # more are drawn by name, with `unknown=`
FLAT = 0.45  # height over width, under which panels are stacked


class Quantity(NamedTuple):
    at: Callable[[Array], Array]  # of unit points
    name: str


def _check_kind(setting: Setting, kind: str) -> None:
    if kind not in KINDS:
        raise ProblemError(f"The plot {quote(kind)} is an unknown name.{suggest(str(kind), KINDS)}")
    if kind == "residual" and setting.spec.eigen:
        raise ProblemError("The residual of a mode is not drawn. The report says how large it is.")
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


def _quantities(solution: Contents, kind: str, unknown: str | None) -> list[Quantity]:
    """One for each unknown, or for each equation's residual."""
    setting, fields = solution.setting, components(solution.field)
    if kind == "residual":
        source = of_field(solution.field, setting.frame, setting.frame)
        state = [as_formula(source, setting.frame, j) for j in range(setting.count)]
        forms = [
            Form(node, text, setting.frame)
            for text in setting.spec.equations
            for node in differences(parse(text), setting.scope)
        ]
        labels = [f"equation {i + 1}" for i in range(len(forms))] if len(forms) > 1 else ["the equation"]
        return [
            Quantity(partial(_digits, form, state), f"log₁₀ |residual of {label}|")
            for form, label in zip(forms, labels, strict=True)
        ]
    names = setting.component_names
    if unknown is not None and unknown not in (*names, *setting.spec.unknowns):
        raise ProblemError(f"`unknown` is one of {quote(', '.join(names))}, not {quote(unknown)}.")
    owners = np.tile(np.repeat(setting.spec.unknowns, 1 + setting.scope.is_complex), setting.scope.modes)
    eigenvalues = [
        f", {setting.scope.eigenvalue} = {own.value or 0:.5g}" for own in solution.report.eigenvalues
    ]
    labels = np.repeat(eigenvalues, len(setting.spec.unknowns)).tolist() or [""] * len(names)
    return [
        Quantity(partial(_values, field), name + label)
        for field, name, owner, label in zip(fields, names, owners, labels, strict=True)
        if unknown in (None, name, owner)
    ]


def _values(field: Field, points: Array) -> Array:
    return field.apply(Rows.derivative(points))


def _digits(form: Form, state: list[Node], points: Array) -> Array:
    size = np.abs(values(with_unknowns(form.smooth, state), form.frame.to_user(points)))
    typical, high = np.nanquantile(size, [0.5, 0.999]) + 1e-300
    return np.log10(size.clip(0.03 * typical, high))  # zeros and singular points would swamp the scale


def _panels(new_figure: NewFigure, count: int, ratio: float | None, groups: int = 1) -> Array:
    """(groups, count) axes. Groups of one panel stand side by side, unless they are long and flat."""
    is_row = count == 1 and groups <= MOST_IN_A_ROW and (ratio or 1) > FLAT
    rows, columns = (1, groups) if is_row else (groups, count)
    if count == 1 and groups > MOST_IN_A_ROW:
        columns = next(
            n for n in (4, 3, 2, 1) if not groups % n and n <= groups / 2 and (n < 3 or (ratio or 1) > FLAT)
        )
        rows = groups // columns
    width = 3.0 if columns > 1 else 4.6 if groups == 1 else 6.5
    shape = 0.72 if rows == 1 else 0.4  # where the axes have no common unit
    height = width * min(max(ratio or shape, 0.3), 1.15)
    bars = columns if count == 1 else 1
    size = (columns * (min(width, height / (ratio or shape)) + 0.5) + 1.3 * bars, rows * (height + 0.3) + 0.7)
    return (
        new_figure(figsize=size, layout="compressed")
        .subplots(rows, columns, squeeze=False)
        .reshape(groups, count)
    )


def _headline(solution: Contents) -> str:
    report = solution.report
    return plain(report.title) + ("" if report.verdict == "solved" else f"\n({report.verdict})")


def plot(
    solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure = pyplot_figure
) -> Any:
    _check_kind(solution.setting, kind)
    if kind == "readings":
        return readings_chart(solution.setting, solution.readings, ax, options, new_figure)
    if kind == "history":
        return _history(solution, ax, options, new_figure)
    options = dict(options)
    colorbar, quantities = (
        options.pop("colorbar", True),
        _quantities(solution, kind, options.pop("unknown", None)),
    )
    views = _views(solution.setting, options, kind == "snapshots")
    is_line = len(views[0].labels) == 1
    if kind == "snapshots":
        views = [_at_time(views[0], time) for time in SNAPSHOTS[len(views[0].labels)]]
    if ax is None:
        quantities = quantities[:MOST_QUANTITIES]
        groups = _panels(new_figure, 1 if is_line else len(views), aspect(views[0]), len(quantities))
    else:
        given = np.ravel(ax)
        quantities = quantities[: len(given)]
        groups = given[: len(given) - len(given) % len(quantities)].reshape(len(quantities), -1)
    views = views if is_line else views[: groups.shape[1]]
    for quantity, axes in zip(quantities, groups, strict=True):
        if is_line:
            _draw_lines(axes[0], views, quantity, options)
        else:
            _draw_maps(
                axes, views, quantity, ({"cmap": "magma"} if kind == "residual" else {}) | options, colorbar
            )
    captions = [""] if is_line and len(views) > 1 else [view.caption for view in views]
    if groups.size == 1:
        groups[0, 0].set_title(f"{_headline(solution)}\n{captions[0]}".strip(), fontsize="medium")
        return groups[0, 0]
    for axes in groups:
        for panel, caption in zip(axes, captions, strict=False):
            panel.set_title(caption, fontsize="medium")
    if ax is None:
        groups[0, 0].figure.suptitle(_headline(solution))
    return groups.squeeze()


def _draw_lines(ax: Any, views: list[View], quantity: Quantity, options: dict[str, Any]) -> None:
    for view in views:
        label = {"label": view.caption} if len(views) > 1 else {}
        draw_line(ax, view, view.sample(quantity.at), quantity.name, label | options)
    if len(views) > 1:
        ax.legend()


def _draw_maps(
    axes: Array, views: list[View], quantity: Quantity, options: dict[str, Any], colorbar: bool
) -> None:
    samples = [view.sample(quantity.at) for view in views]
    scale = colour_scale(np.array(samples), options)
    maps = [draw_map(*panel, scale) for panel in zip(axes, views, samples, strict=False)]
    if colorbar:
        axes[0].figure.colorbar(maps[0], ax=list(axes), label=quantity.name)


def _history(solution: Contents, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    """Errors and losses against time. Columns of whole numbers count units or steps, and are left out."""
    ax = _panels(new_figure, 1, None)[0, 0] if ax is None else ax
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


def save_sweep(name: str, values: list[float], answers: dict[str, list[Answer]], path: PathLike) -> None:
    save_figure(np.ravel(sweep_chart(name, values, answers, None, {}, Figure))[0].figure, path)


def animate(solution: Contents, path: PathLike, frames: int, options: dict[str, Any]) -> None:
    from matplotlib.animation import PillowWriter

    _check_kind(solution.setting, "snapshots")
    suffix_of(path, (".gif",))
    if not (isinstance(frames, int) and 2 <= frames <= MOST_FRAMES):
        raise ProblemError(f"`frames` is a whole number from 2 to the limit of {MOST_FRAMES}.")
    options = dict(options)
    quantities = _quantities(solution, "solution", options.pop("unknown", None))[:MOST_QUANTITIES]
    first = _views(solution.setting, options, at_a_moment=True)[0]
    views = [_at_time(first, time) for time in np.linspace(0, 1, frames)]
    films = [np.array([view.sample(quantity.at) for view in views]) for quantity in quantities]
    axes, writer = _panels(Figure, 1, aspect(first), len(quantities))[:, 0], PillowWriter(fps=12)
    with replacing(path) as scratch, writer.saving(axes[0].figure, scratch, dpi=80):
        for frame, view in enumerate(views):
            for ax, film, quantity in zip(axes, films, quantities, strict=True):
                _draw_frame(ax, first, film, frame, quantity.name, options)
            axes[0].set_title(f"{_headline(solution)}\n{view.caption}".strip(), fontsize="medium")
            writer.grab_frame()
            axes[0].figure.set_layout_engine("none")  # or the frames would shake


def _draw_frame(ax: Any, view: View, film: Array, frame: int, name: str, options: dict[str, Any]) -> None:
    ax.clear()
    if len(view.labels) == 1:
        draw_line(ax, view, film[frame], name, options)
        ax.update_datalim([(view.ticks[0][0], bound(film)) for bound in (np.nanmin, np.nanmax)])
        ax.autoscale_view()
    else:
        filled = draw_map(ax, view, film[frame], colour_scale(film, options))
        if frame == 0:
            ax.figure.colorbar(filled, ax=ax, label=name)
