"""A problem in time, as a film."""

import numbers
from typing import Any

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from pinnwright.arrays import Array
from pinnwright.clock import counted
from pinnwright.errors import ProblemError
from pinnwright.files.output import PathLike, replacing, suffix_of
from pinnwright.files.storage import Contents
from pinnwright.results.drawing import add_colour_bar, aspect, colour_scale, draw_line, draw_map, sizes
from pinnwright.results.panels import MOST_QUANTITIES, headline, panels
from pinnwright.results.quantities import quantities_of
from pinnwright.results.views import View, at_moment, views_of

MOST_FRAMES = 1000
NEEDS_TIME = "Snapshots and animations need a problem with a `domain` and `time`."


def animate(solution: Contents, path: PathLike, frames: int, options: dict[str, Any]) -> None:
    """A vector is shown by its size."""
    if not solution.setting.timed:
        raise ProblemError(NEEDS_TIME)
    suffix_of(path, (".gif",))
    if not (isinstance(frames, numbers.Integral) and 2 <= frames <= MOST_FRAMES):
        raise ProblemError(f"`frames` is a whole number from 2 to the limit of {MOST_FRAMES}.")
    options = dict(options)
    first = views_of(solution.setting, options, at_a_moment=True)[0]
    quantities = quantities_of(solution, "solution", options, len(first.labels) == 2)[:MOST_QUANTITIES]
    views = [at_moment(first, time) for time in np.linspace(0, 1, frames)]
    films = [
        np.array([sizes(view.sample(quantity.at)) for view in counted(views, "moment")])
        for quantity in quantities
    ]
    axes, writer = panels(Figure, 1, aspect(first), len(quantities))[:, 0], PillowWriter(fps=12)
    with replacing(path) as scratch, writer.saving(axes[0].figure, scratch, dpi=80):
        for frame, view in enumerate(counted(views, "frame")):
            for ax, film, quantity in zip(axes, films, quantities, strict=True):
                _draw_frame(ax, first, film, frame, quantity.name, options)
            axes[0].set_title(headline(solution, view.caption), fontsize="medium")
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
            add_colour_bar(filled, [ax], name)
