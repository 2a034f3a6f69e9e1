"""Pictures of a solution: which views to show, and the figures that hold them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.shown import Shown
from pinnwright.files.storage import Contents
from pinnwright.problem.setting import Setting
from pinnwright.results.animation import NEEDS_TIME, animate
from pinnwright.results.charts import NewFigure, functions_chart, pyplot_figure, readings_chart, sweep_chart
from pinnwright.results.domain_pictures import MAGNIFIED, draw_cells, draw_deformed
from pinnwright.results.drawing import (
    add_colour_bar,
    aspect,
    colour_scale,
    draw_line,
    draw_map,
    draw_streamlines,
    plain,
    sizes,
)
from pinnwright.results.panels import MOST_QUANTITIES, headline, panels
from pinnwright.results.plot_kinds import KINDS
from pinnwright.results.quantities import eigenvalue_labels, quantities_of
from pinnwright.results.sampling import Texts, named, shown_of, vectors_of
from pinnwright.results.scenes import Scene, colours_of, is_solid
from pinnwright.results.views import View, at_moment, views_of
from pinnwright.verification.report import Answer

STILLS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SNAPSHOTS = {1: (0, 0.05, 0.15, 0.3, 0.6, 1), 2: (0, 0.15, 0.4, 1)}  # unit times, for lines and for maps
DOTS_PER_INCH = 130
FRAMES = 40


def check_kind(setting: Setting, kind: str) -> None:
    if kind not in KINDS:
        raise ProblemError(f"The plot {quote(kind)} is an unknown name.{suggest(str(kind), KINDS)}")
    if kind == "residual" and setting.spec.eigen:
        raise ProblemError("The residual of a mode is not drawn. The report says how large it is.")
    if kind == "snapshots" and not setting.timed:
        raise ProblemError(NEEDS_TIME)
    if kind == "deformed" and (setting.space_dim not in (2, 3) or setting.space.on_sphere):
        raise ProblemError("A deformed shape is drawn in the plane, or of a solid.")


def check_picture(setting: Setting, path: PathLike, kind: str) -> None:
    check_kind(setting, kind)
    suffix_of(path, (*STILLS, ".gif") if setting.timed and kind in ("solution", "snapshots") else STILLS)


def plot(
    solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure = pyplot_figure
) -> Any:
    """Draw one kind of picture of a solution."""
    check_kind(solution.setting, kind)
    if kind not in ("solution", "slices", "snapshots", "deformed"):
        options = {key: value for key, value in options.items() if key != "of"}
    if kind == "readings":
        return readings_chart(solution.setting, solution.readings, ax, options, new_figure)
    if kind == "functions":
        return functions_chart(solution, ax, options, new_figure)
    if kind == "history":
        return _history(solution, ax, options, new_figure)
    options = dict(options)
    is_whole = options.keys().isdisjoint(solution.setting.names[:3])
    if is_solid(solution.setting) and (
        kind == "deformed" or (kind in ("solution", "snapshots", "error") and is_whole)
    ):
        return _solid(solution, kind, ax, options, new_figure)
    if kind in ("deformed", "cells"):
        return _portrait(solution, kind, ax, options, new_figure)
    return _values(solution, kind, ax, options, new_figure)


def _values(solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    """A group of panels for each quantity, with its views as lines in one panel or as a map in each."""
    colorbar = options.pop("colorbar", True)
    views = views_of(solution.setting, options, at_a_moment=kind == "snapshots")
    is_line = len(views[0].labels) == 1
    is_flat = not is_line and (views[0].in_space and not solution.setting.space.on_sphere)
    quantities = quantities_of(solution, kind, options, as_streamlines=is_flat)
    if kind == "snapshots":
        views = [at_moment(views[0], time) for time in SNAPSHOTS[len(views[0].labels)]]
    if ax is None:
        quantities = quantities[:MOST_QUANTITIES]
        groups = panels(new_figure, 1 if is_line else len(views), aspect(views[0]), len(quantities))
    else:
        given = np.ravel(ax)
        quantities = quantities[: len(given)]
        groups = given[: len(given) - len(given) % len(quantities)].reshape(len(quantities), -1)
    views = views if is_line else views[: groups.shape[1]]
    for quantity, axes in zip(quantities, groups, strict=True):
        if is_line:
            _draw_lines(axes[0], views, quantity, options)
        else:
            style = {"cmap": "magma"} if kind == "residual" else {}
            _draw_maps(axes, views, quantity, style | options, colorbar)
    captions = [""] if is_line and len(views) > 1 else [view.caption for view in views]
    if groups.size == 1:
        groups[0, 0].set_title(headline(solution, captions[0]), fontsize="medium")
        return groups[0, 0]
    for axes in groups:
        for panel, caption in zip(axes, captions, strict=False):
            panel.set_title(caption, fontsize="medium")
    if ax is None:
        groups[0, 0].figure.suptitle(headline(solution))
    return groups.squeeze()


def _solid(solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    """A panel for each quantity, moment or mode."""
    setting, colorbar, magnify = solution.setting, options.pop("colorbar", True), options.pop("magnify", None)
    scene = Scene.of(setting, options, keeps_backs=kind == "deformed")
    scenes = [replace(scene, time=time) for time in SNAPSHOTS[2]] if kind == "snapshots" else [scene]
    has_modes = bool(setting.spec.eigen and vectors_of(setting)) and not options.keys() & {"of", "unknown"}
    if kind == "deformed" or has_modes:
        quantities = _displacements(solution, options)
    else:
        quantities = quantities_of(solution, kind, options, as_streamlines=True)
    quantities = quantities[: MOST_QUANTITIES if ax is None else max(1, np.size(ax) // len(scenes))]
    groups = (
        panels(new_figure, len(scenes), scene.aspect, len(quantities))
        if ax is None
        else np.reshape(ax, (len(quantities), -1))
    )
    for mode, (quantity, axes) in enumerate(zip(quantities, groups, strict=True)):
        each = [own.values(quantity) for own in scenes]
        colours = colours_of(np.array(each), options)
        for panel, own, values in zip(axes, scenes, each, strict=False):
            captions = [own.caption, *eigenvalue_labels(solution)[mode : mode + has_modes]]
            if kind == "deformed" or has_modes:
                own, factor = own.deformed(quantity, magnify)
                captions += [MAGNIFIED.format(factor)] * (not has_modes)
            own.paint(panel, colours.to_rgba(values))
            caption = ", ".join(filter(None, captions))
            panel.set_title(headline(solution, caption) if groups.size == 1 else caption, fontsize="medium")
        if colorbar:
            add_colour_bar(colours, list(axes), f"|{quantity.name}|" if quantity.shape else quantity.name)
    if groups.size > 1 and ax is None:
        groups[0, 0].figure.suptitle(headline(solution))
    return groups[0, 0] if groups.size == 1 else groups.squeeze()


def _displacements(solution: Contents, options: dict[str, Any]) -> list[Shown]:
    """The vector that the option `of` names, or else the first of the unknowns; of each mode, if there are some."""
    setting, given = solution.setting, options.pop("of", None)
    texts = named(given or vectors_of(setting)[:1])
    modes = (
        [f"({mode=})" for mode in range(setting.scope.modes)] if setting.spec.eigen and not given else [""]
    )
    found = [
        shown_of(solution, text + mode, name) for name, text in list(texts.items())[:1] for mode in modes
    ]
    if not (found and found[0].is_vector(setting)):
        raise ProblemError(
            'A deformed shape needs a displacement with a component for each axis, as in plot("deformed", of="[u, v]").'
        )
    return found


def _draw_lines(ax: Any, views: list[View], quantity: Shown, options: dict[str, Any]) -> None:
    for view in views:
        label = {"label": view.caption} if len(views) > 1 else {}
        draw_line(ax, view, view.sample(quantity.at)[0], quantity.name, label | options)
    if len(views) > 1:
        ax.legend()


def _draw_maps(
    axes: Array, views: list[View], quantity: Shown, options: dict[str, Any], colorbar: bool
) -> None:
    samples = [sizes(view.sample(quantity.at)) for view in views]
    scale = colour_scale(np.array(samples), options)
    maps = [draw_map(*panel, scale) for panel in zip(axes, views, samples, strict=False)]
    if quantity.shape:
        for panel, view in zip(axes, views, strict=False):
            draw_streamlines(panel, view, quantity)
    if colorbar:
        add_colour_bar(maps[0], list(axes), f"|{quantity.name}|" if quantity.shape else quantity.name)


def _portrait(solution: Contents, kind: str, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    setting = solution.setting
    view = views_of(setting, options, at_a_moment=setting.space_dim > 1)[0]
    vectors = _displacements(solution, options) if kind == "deformed" else []
    if vectors and view.free != (0, 1):
        raise ProblemError("A deformed shape is drawn whole. Leave both coordinates free.")
    ax = panels(new_figure, 1, aspect(view))[0, 0] if ax is None else ax
    if kind == "deformed":
        caption = draw_deformed(ax, view, vectors[0], options)
    else:
        caption = draw_cells(ax, view, solution, options)
    ax.set_title(headline(solution, ", ".join(filter(None, [view.caption, caption]))), fontsize="medium")
    return ax


def _history(solution: Contents, ax: Any, options: dict[str, Any], new_figure: NewFigure) -> Any:
    """Errors and losses against time. Columns of whole numbers count units or steps, and are left out."""
    ax = panels(new_figure, 1, None)[0, 0] if ax is None else ax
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


def save_figure(figure: Figure, path: PathLike) -> None:
    suffix_of(path, STILLS)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=DOTS_PER_INCH, bbox_inches="tight")


def save_picture(
    solution: Contents, path: PathLike, kind: str = "solution", of: Texts = None, cut: str | None = None
) -> None:
    """Draw to a file, without pyplot and so without a window."""
    check_picture(solution.setting, path, kind)
    if suffix_of(path, (*STILLS, ".gif")) == ".gif":
        animate(solution, path, FRAMES, {"of": of})
    else:
        options = {key: own for key, own in {"of": of, "cut": cut}.items() if own}
        save_figure(np.ravel(plot(solution, kind, None, options, Figure))[0].figure, path)


def save_sweep(name: str, values: list[float], answers: dict[str, list[Answer]], path: PathLike) -> None:
    save_figure(np.ravel(sweep_chart(name, values, answers, None, {}, Figure))[0].figure, path)
