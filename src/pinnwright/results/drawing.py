"""One view drawn on one set of Matplotlib axes."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import AutoLocator, MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from pinnwright.arrays import Array
from pinnwright.errors import printable
from pinnwright.files.shown import Shown
from pinnwright.results.views import View

BANDS = 20
PEAKED = 3.0  # the whole range of the values, over that of nearly all of them
NEARLY_ALL = (0.002, 0.998)  # the quantiles between which those lie
BOTH_SIGNS = 0.3  # with the lesser sign this large beside the other, the scale is centred on zero
SLENDER = 10  # a domain longer than this for its width is stretched, or nothing could be seen in it
STRETCHED = 4  # to this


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
        edge = Path.make_compound_path(*(Path(np.vstack([o, o[:1]]), closed=True) for o in view.outline))
        patch = ax.add_patch(PathPatch(edge, facecolor="none", edgecolor="black", linewidth=0.9, zorder=3))
        patch.set_clip_box(TransformedBbox(Bbox.unit().padded(0.01), ax.transAxes))
        patch.set_in_layout(False)
        for artist in artists:
            artist.set_clip_path(patch)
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


def sizes(samples: Array) -> Array:
    """A number as it is, and a vector's length."""
    return samples[0] if len(samples) == 1 else np.linalg.norm(samples, axis=0)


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
