"""Pictures of the domain itself: displaced by a vector, or as the cells that it was solved on."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.errors import ProblemError
from pinnwright.fields.composite import components
from pinnwright.files.meshes import mesh
from pinnwright.files.shown import Shown
from pinnwright.files.storage import Contents
from pinnwright.problem.sides import at_time
from pinnwright.results.drawing import add_colour_bar, draw_domain
from pinnwright.results.views import View, loops

RESOLUTION = 61  # points along each axis of a displaced shape
VISIBLE = 0.1  # of the domain's size: the largest displacement, as it is drawn
MAGNIFIED = "displacements drawn {:g} times their size"


def draw_deformed(ax: Any, view: View, vector: Shown, options: dict[str, Any]) -> str:
    """Returns the caption. The option `magnify` is the factor on the displacement."""
    setting = view.setting
    nodes, cells = mesh(setting, RESOLUTION)
    moves = np.nan_to_num(vector.at(at_time(nodes, setting, view.anchor[-1])))
    lengths = np.linalg.norm(moves, axis=1)
    fitting = VISIBLE * 2 * setting.frame.scale[:2].max() / (lengths.max() or 1.0)
    magnify = options.pop("magnify", None) or float(f"{fitting:.1g}")
    triangles = cells[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)
    moved = setting.frame.to_user(nodes) + magnify * moves
    filled = ax.tripcolor(
        *moved.T, triangles, lengths, **{"shading": "gouraud", "rasterized": True} | options
    )
    for loop in loops(setting.body.curves):
        ax.plot(*setting.frame.to_user(loop).T, color="grey", linewidth=0.9, linestyle="--")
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
        corners = np.array([(low[0], low[1]), (high[0], low[1]), (high[0], high[1]), (low[0], high[1])])
        style: dict[str, Any] = {"cmap": "YlGnBu", "edgecolor": "dimgrey", "linewidth": 0.3} | options
        tiles = ax.add_collection(
            PolyCollection(list(corners.transpose(2, 0, 1)), array=degrees[is_cut], **style)
        )
        tiles.set_clim(degrees.min() - 1, degrees.max() + 2)
        draw_domain(ax, view, [tiles])
        add_colour_bar(tiles, [ax], "degree").locator = MaxNLocator(4, integer=True)
    return f"{len(field.degrees):,} cells"
