"""One view drawn on one set of Matplotlib axes, and the layout of those axes in a figure."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import AutoLocator, MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from pinnwright.arrays import Array
from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.errors import ProblemError, printable
from pinnwright.fields.composite import components
from pinnwright.files.meshes import mesh
from pinnwright.files.shown import Shown
from pinnwright.files.storage import Contents
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import at_time
from pinnwright.results.views import View, sizes, walls_of

BANDS = 20
PEAKED = 3.0  # the whole range of the values, over that of nearly all of them
NEARLY_ALL = (0.002, 0.998)  # the quantiles between which those lie
BOTH_SIGNS = 0.3  # with the lesser sign this large beside the other, the scale is centred on zero
SLENDER = 10  # a domain longer than this for its width is stretched, or nothing could be seen in it
STRETCHED = 4  # to this
RESOLUTION = 61  # points along each axis of a displaced shape
VISIBLE = 0.1  # of the domain's size: the largest displacement, as it is drawn
MAGNIFIED = "displacements drawn {:g} times their size"
MOST_IN_A_ROW = 3
MOST_QUANTITIES = 12  # more are drawn by name, with `unknown=`
FLAT = 0.45  # height over width, under which panels are stacked


def plain(text: str, width: int = 60) -> str:
    """The user's text, wrapped, in a form that Matplotlib does not read as mathematics."""
    return textwrap.fill(printable(" ".join(text.split())), width, max_lines=3).replace("$", r"\$")


def colour_scale(values: Array, options: dict[str, Any]) -> dict[str, Any]:
    """Options for `contourf` that several panels can share. Both signs get a diverging scale."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if finite.size:
        nearly_all = np.quantile(finite, NEARLY_ALL)
        if high - low > PEAKED * np.ptp(nearly_all) > 0:  # a flux at a corner would swamp the scale
            low, high = nearly_all
            options = {"extend": "both"} | options
    signed = min(-low, high) > BOTH_SIGNS * max(-low, high)
    if signed:
        low, high = -max(-low, high), max(-low, high)
    slack = 1e-4 * (high - low)  # rounding at a boundary value should not open a band of its own
    low, high = options.get("vmin", low + slack), options.get("vmax", high - slack)
    levels = options.get("levels", BANDS)
    if high - low <= 1e-10 * abs(high):
        levels = options.get("levels", [low - (1e-3 * abs(low) or 1), high + (1e-3 * abs(high) or 1)])
    if np.ndim(levels) == 0:
        levels = MaxNLocator(levels, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    colours = {} if "colors" in options else {"cmap": "RdBu_r" if signed else "viridis"}
    return colours | options | {"levels": levels}


def draw_line(ax: Axes, view: View, values: Array, name: str, options: dict[str, Any]) -> None:
    ax.plot(view.ticks[0], values, **options)
    ax.set(xlabel=view.labels[0], ylabel=plain(name, 40))
    ax.margins(x=0)
    ax.grid(alpha=0.25)


def draw_map(ax: Axes, view: View, values: Array, scale: dict[str, Any]) -> Any:
    """A filled contour, carried past the boundary and cut back to it so that the edge is crisp."""
    if np.isnan(values).any():
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True)
        values = values[tuple(nearest)]
    if "extend" not in scale:
        low, high = scale["levels"][0], scale["levels"][-1]
        values = values.clip(low + 1e-6 * (high - low), high - 1e-6 * (high - low))
    filled = ax.contourf(*view.ticks, values, **scale)
    draw_domain(ax, view, [filled])
    return filled


def draw_domain(ax: Axes, view: View, artists: list[Any]) -> None:
    """Draw the domain's outline, to which the artists are cut back, the borders of its materials, and the axes round
    it.
    """
    if view.borders:
        artists = [*artists, ax.add_collection(LineCollection(view.borders, colors="black", linewidths=0.7))]
    if view.outline:
        # Fans from any one point to all the lines wind once round each point inside, and cancel elsewhere.
        fans = Path(np.vstack([np.vstack([line, view.outline[0][:1]]) for line in view.outline]))
        for artist in artists:
            artist.set_clip_path(fans, ax.transData)
        walls = LineCollection(view.outline, colors="black", linewidths=0.9, capstyle="round", zorder=3)
        ax.add_collection(walls).set_clip_box(TransformedBbox(Bbox.unit().padded(0.01), ax.transAxes))
        walls.set_in_layout(False)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_position(("outward", 6))
    (left, right), (bottom, top) = ((ticks.min(), ticks.max()) for ticks in view.ticks)
    labels, ratio = list(view.labels), aspect(view)
    if ratio is not None:
        ax.set_aspect(stretch := ratio * (right - left) / (top - bottom))
        if abs(np.log(stretch)) > 0.01:
            labels[1 if stretch > 1 else 0] += " (stretched)"
    ax.set(xlabel=labels[0], ylabel=labels[1], xlim=(left, right), ylim=(bottom, top))


def draw_streamlines(ax: Axes, view: View, vector: Shown) -> None:
    """Draw the streamlines of a vector's components in the plane of the view."""
    even = replace(view, crowding=0.0)
    across, up = np.ma.masked_invalid(even.sample(vector.at)[list(view.free)])
    x, y = (np.linspace(own[0], own[-1], len(own)) for own in even.ticks)
    density = 1.1 * np.clip(np.sqrt(aspect(view) or 1.0) ** np.array([-1, 1]), 0.6, 1.6)
    ax.streamplot(x, y, across, up, density=tuple(density), color="white", linewidth=0.6, arrowsize=0.7)


def add_colour_bar(filled: Any, axes: list[Any], name: str) -> Any:
    """Add a colour bar with no more labels than its height has room for."""
    bar = axes[0].figure.colorbar(filled, ax=axes, label=plain(name, 30))
    bar.locator = AutoLocator()
    return bar


def aspect(view: View) -> float | None:
    """Height over width, where a map has lengths on both axes."""
    if len(view.ticks) < 2 or not view.in_space:
        return None
    ratio = float(np.ptp(view.ticks[1]) / np.ptp(view.ticks[0]))
    return ratio if 1 / SLENDER <= ratio <= SLENDER else float(np.clip(ratio, 1 / STRETCHED, STRETCHED))


def magnification(setting: Setting, moves: Array) -> float:
    """Return a round factor that makes some displacements plain to see."""
    size = 2 * setting.frame.scale[: setting.space_dim].max()
    return float(f"{VISIBLE * size / (np.linalg.norm(moves, axis=-1).max() or 1.0):.1g}")


def draw_deformed(ax: Any, view: View, vector: Shown, options: dict[str, Any]) -> str:
    """Returns the caption. The option `magnify` is the factor on the displacement."""
    setting = view.setting
    nodes, cells = mesh(setting, RESOLUTION)
    moves = np.nan_to_num(vector.at(at_time(nodes, setting, view.anchor[-1])))
    magnify = options.pop("magnify", None) or magnification(setting, moves)
    triangles = cells[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)
    moved = setting.frame.to_user(nodes) + magnify * moves
    style = {"shading": "gouraud", "rasterized": True} | options
    filled = ax.tripcolor(*moved.T, triangles, sizes(moves.T), **style)
    for wall in walls_of(setting):
        ax.plot(*wall.T, color="grey", linewidth=0.9, linestyle="--")
    ax.set(xlabel=view.labels[0], ylabel=view.labels[1], aspect="equal")
    add_colour_bar(filled, [ax], f"|{vector.name}|")
    return MAGNIFIED.format(magnify)


def draw_cells(ax: Any, view: View, solution: Contents, options: dict[str, Any]) -> str:
    """Returns the caption. Each tile that the view cuts has the colour of its polynomials' degree."""
    field, frame = components(solution.field)[0], solution.setting.frame
    if isinstance(field, Slabs) and max(view.free) < solution.setting.space_dim:
        time = min(view.anchor[-1], field.ends[-1])
        field = (field.at(time) or field.slabs[-1]).cells_at(time)
    if not isinstance(field, OnCells):
        raise ProblemError(
            "This solution has no cells to draw: it is one network, or the view runs along its time."
        )
    lows, highs = field.atlas.lows[field.atlas.tiles], field.atlas.highs[field.atlas.tiles]
    degrees = field.degrees[field.atlas.cells]
    held = [axis for axis in range(lows.shape[1]) if axis not in view.free]
    is_cut = ((lows[:, held] <= view.anchor[held]) & (view.anchor[held] <= highs[:, held])).all(axis=1)
    low, high = (frame.to_user(ends[is_cut])[:, list(view.free)].T for ends in (lows, highs))
    if len(view.free) == 1:
        ax.bar(low[0], degrees[is_cut], high[0] - low[0], **{"align": "edge", "edgecolor": "white"} | options)
        ax.set(xlabel=view.labels[0], ylabel="degree")
    else:
        corners = np.transpose([low, (high[0], low[1]), high, (low[0], high[1])], (2, 0, 1))
        style: dict[str, Any] = {"cmap": "YlGnBu", "edgecolor": "dimgrey", "linewidth": 0.3} | options
        tiles = ax.add_collection(PolyCollection(list(corners), array=degrees[is_cut], **style))
        tiles.set_clim(degrees.min() - 1, degrees.max() + 2)
        draw_domain(ax, view, [tiles])
        add_colour_bar(tiles, [ax], "degree").locator = MaxNLocator(4, integer=True)
    return f"{len(field.degrees):,} cells"


def subplots(ax: Any, rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    """Return the axes that were given, or else a grid of them on the figure that was, or on a new one of pyplot."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure()
    if not isinstance(ax, Figure):
        return ax
    ax.set_size_inches(size)
    ax.set_layout_engine(options.pop("layout", "constrained"))
    return ax.subplots(rows, columns, **options)


def panels(ax: Any, count: int, ratio: float | None, groups: int = 1) -> Array:
    """Return up to (groups, count) axes, from those given or on a new figure, laid out for the shape that they show.

    New ones stand side by side, unless they are long and flat.
    """
    if not (ax is None or isinstance(ax, Figure)):
        groups = min(groups, max(1, np.size(ax) // count))
        return np.ravel(ax)[: groups * count].reshape(groups, -1)
    groups = min(groups, MOST_QUANTITIES)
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
    axes = subplots(ax, rows, columns, size, layout="compressed", squeeze=False)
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
