"""Pictures of a solution: which views to show, and the figures that hold them."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from pinnwright.arrays import Array
from pinnwright.clock import counted
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.shown import Shown
from pinnwright.files.storage import Contents
from pinnwright.problem.setting import Setting
from pinnwright.results import drawing
from pinnwright.results.charts import functions_chart, history_chart, readings_chart
from pinnwright.results.drawing import MOST_QUANTITIES, headline, panels
from pinnwright.results.plot_kinds import KINDS
from pinnwright.results.quantities import Texts, eigenvalue_labels, named, quantities_of, shown_of, vectors_of
from pinnwright.results.scenes import Scene, colours_of, is_solid
from pinnwright.results.views import views_of

STILLS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
SNAPSHOTS = {1: (0, 0.05, 0.15, 0.3, 0.6, 1), 2: (0, 0.15, 0.4, 1)}  # unit times, for lines and for maps
DOTS_PER_INCH = 130
FRAMES = 40
CHARTS = {"history": history_chart, "readings": readings_chart, "functions": functions_chart}
MOST_FRAMES = 1000


def check_kind(setting: Setting, kind: str) -> None:
    if kind not in KINDS:
        raise ProblemError(f"The plot {quote(kind)} is an unknown name.{suggest(str(kind), KINDS)}")
    if kind == "residual" and setting.spec.eigen:
        raise ProblemError("The residual of a mode is not drawn. The report says how large it is.")
    if kind == "snapshots" and not setting.timed:
        raise ProblemError("Snapshots and animations need a problem with a `domain` and `time`.")
    if kind == "deformed" and (setting.space_dim not in (2, 3) or setting.space.on_sphere):
        raise ProblemError("A deformed shape is drawn in the plane, or of a solid.")


def check_picture(setting: Setting, path: PathLike, kind: str) -> None:
    check_kind(setting, kind)
    suffix_of(path, (*STILLS, ".gif") if setting.timed and kind in ("solution", "snapshots") else STILLS)


def plot(solution: Contents, kind: str, ax: Any, options: dict[str, Any]) -> Any:
    """Draw one kind of picture of a solution. `ax` is some axes, an empty figure, or None for a new one."""
    setting, options = solution.setting, dict(options)
    check_kind(setting, kind)
    if kind not in ("solution", "slices", "snapshots", "deformed"):
        options.pop("of", None)
    if kind in CHARTS:
        return CHARTS[kind](solution, ax, options)
    is_whole = kind in ("solution", "snapshots", "error") and options.keys().isdisjoint(setting.names[:3])
    if is_solid(setting) and (kind == "deformed" or is_whole):
        draw = _solid
    else:
        draw = _domain if kind in ("deformed", "cells") else _values
    groups, captions = draw(solution, kind, ax, options)
    if groups.size == 1:
        groups[0, 0].set_title(headline(solution, captions[0]), fontsize="medium")
        return groups[0, 0]
    for panel, caption in zip(groups.ravel(), captions, strict=True):
        panel.set_title(caption, fontsize="medium")
    if ax is None or isinstance(ax, Figure):
        groups[0, 0].figure.suptitle(headline(solution))
    return groups.squeeze()


def _values(solution: Contents, kind: str, ax: Any, options: dict[str, Any]) -> tuple[Array, list[str]]:
    """Draw the views of each quantity as lines in one panel, or as a map in each. Return the panels and captions."""
    colorbar = options.pop("colorbar", True)
    views = views_of(solution.setting, options, at_a_moment=kind == "snapshots")
    is_line = len(views[0].labels) == 1
    is_flat = not is_line and (views[0].in_space and not solution.setting.space.on_sphere)
    quantities = quantities_of(solution, kind, options, as_streamlines=is_flat)
    if kind == "snapshots":
        views = [views[0].at_moment(time) for time in SNAPSHOTS[len(views[0].labels)]]
    groups = panels(ax, 1 if is_line else len(views), drawing.aspect(views[0]), len(quantities))
    views = views if is_line else views[: groups.shape[1]]
    options = {"cmap": "magma"} | options if kind == "residual" and not is_line else options
    for quantity, axes in zip(quantities, groups, strict=False):
        each = [view.values(quantity) for view in views]
        if is_line:
            for view, values in zip(views, each, strict=True):
                label = {"label": view.caption} if len(views) > 1 else {}
                drawing.draw_line(axes[0], view, values, quantity.name, label | options)
            if len(views) > 1:
                axes[0].legend()
            continue
        scale = drawing.colour_scale(np.array(each), options)
        for panel, view, values in zip(axes, views, each, strict=True):
            filled = drawing.draw_map(panel, view, values, scale)
            if quantity.shape:
                drawing.draw_streamlines(panel, view, quantity)
        if colorbar:
            drawing.add_colour_bar(filled, list(axes), _label(quantity))
    captions = [""] if is_line and len(views) > 1 else [view.caption for view in views]
    return groups, captions * len(groups)


def _label(quantity: Shown) -> str:
    return f"|{quantity.name}|" if quantity.shape else quantity.name


def _solid(solution: Contents, kind: str, ax: Any, options: dict[str, Any]) -> tuple[Array, list[str]]:
    """Draw a solid's surface for each quantity, moment or mode. Return the panels and their captions."""
    setting, colorbar, magnify = solution.setting, options.pop("colorbar", True), options.pop("magnify", None)
    scene = Scene.of(setting, options, keeps_backs=kind == "deformed")
    scenes = [replace(scene, time=time) for time in SNAPSHOTS[2]] if kind == "snapshots" else [scene]
    has_modes = bool(setting.spec.eigen and vectors_of(setting)) and not options.keys() & {"of", "unknown"}
    if is_moved := kind == "deformed" or has_modes:
        quantities = _displacements(solution, options)
    else:
        quantities = quantities_of(solution, kind, options, as_streamlines=True)
    groups, captions = panels(ax, len(scenes), scene.aspect, len(quantities)), []
    for mode, (quantity, axes) in enumerate(zip(quantities, groups, strict=False)):
        each = [own.values(quantity) for own in scenes]
        colours = colours_of(np.array(each), options)
        for panel, own, values in zip(axes, scenes, each, strict=False):
            remark = ""
            if is_moved:
                own, factor = own.deformed(quantity, magnify)
                remark = eigenvalue_labels(solution)[mode] if has_modes else drawing.MAGNIFIED.format(factor)
            own.paint(panel, colours.to_rgba(values))
            captions.append(", ".join(filter(None, [own.caption, remark])))
        if colorbar:
            drawing.add_colour_bar(colours, list(axes), _label(quantity))
    return groups, captions


def _domain(solution: Contents, kind: str, ax: Any, options: dict[str, Any]) -> tuple[Array, list[str]]:
    """Draw a plane domain deformed, or its cells. Return the panel and its caption."""
    view = views_of(solution.setting, options, at_a_moment=solution.setting.space_dim > 1)[0]
    vectors = _displacements(solution, options) if kind == "deformed" else []
    if vectors and view.free != (0, 1):
        raise ProblemError("A deformed shape is drawn whole. Leave both coordinates free.")
    groups = panels(ax, 1, drawing.aspect(view))
    if vectors:
        remark = drawing.draw_deformed(groups[0, 0], view, vectors[0], options)
    else:
        remark = drawing.draw_cells(groups[0, 0], view, solution, options)
    return groups, [", ".join(filter(None, [view.caption, remark]))]


def _displacements(solution: Contents, options: dict[str, Any]) -> list[Shown]:
    """The vector that the option `of` names, or else the first of the unknowns; of each mode, if there are some."""
    setting, given = solution.setting, options.pop("of", None)
    texts = named(given or vectors_of(setting)[:1])
    has_modes = setting.spec.eigen and not given
    modes = [f"({mode=})" for mode in range(setting.scope.modes)] if has_modes else [""]
    found = [shown_of(solution, texts[name] + mode, name) for name in list(texts)[:1] for mode in modes]
    if not (found and found[0].is_vector(setting)):
        raise ProblemError(
            'A deformed shape needs a displacement with a component for each axis, as in plot("deformed", of="[u, v]").'
        )
    return found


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
        plot(solution, kind, figure := Figure(), options)
        save_figure(figure, path)


def animate(solution: Contents, path: PathLike, frames: int, options: dict[str, Any]) -> None:
    """Write a problem in time as a film. A vector is shown by its size."""
    check_kind(solution.setting, "snapshots")
    suffix_of(path, (".gif",))
    if not (isinstance(frames, numbers.Integral) and 2 <= frames <= MOST_FRAMES):
        raise ProblemError(f"`frames` is a whole number from 2 to the limit of {MOST_FRAMES}.")
    options = dict(options)
    first = views_of(solution.setting, options, at_a_moment=True)[0]
    quantities = quantities_of(solution, "solution", options, len(first.labels) == 2)[:MOST_QUANTITIES]
    views = [first.at_moment(time) for time in np.linspace(0, 1, frames)]
    films = [np.array([view.values(own) for view in counted(views, "moment")]) for own in quantities]
    axes, writer = panels(Figure(), 1, drawing.aspect(first), len(quantities))[:, 0], PillowWriter(fps=12)
    with replacing(path) as scratch, writer.saving(axes[0].figure, scratch, dpi=80):
        for frame, view in enumerate(counted(views, "frame")):
            for ax, film, quantity in zip(axes, films, quantities, strict=True):
                ax.clear()
                if len(first.labels) == 1:
                    drawing.draw_line(ax, first, film[frame], quantity.name, options)
                    ax.update_datalim([(first.ticks[0][0], bound(film)) for bound in (np.nanmin, np.nanmax)])
                    ax.autoscale_view()
                    continue
                filled = drawing.draw_map(ax, first, film[frame], drawing.colour_scale(film, options))
                if frame == 0:
                    drawing.add_colour_bar(filled, [ax], quantity.name)
            axes[0].set_title(headline(solution, view.caption), fontsize="medium")
            writer.grab_frame()
            axes[0].figure.set_layout_engine("none")  # or the frames would shake
