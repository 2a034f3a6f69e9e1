"""A picture of which condition holds where."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import Panels
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import OUTSIDE
from pinnwright.results.drawing import SLENDER, plain

BARE, INTERFACE = "no condition is needed", "interface"
DOTS = 1500  # on each face of a solid
MOST_IN_LEGEND = 12


def conditions_figure(problem: Problem) -> Figure:
    setting, dim, frame = problem.setting, problem.setting.space_dim, problem.frame
    if dim > 3 or setting.is_ordinary or not problem.layout.sides:
        raise ProblemError("Conditions are drawn on a boundary in up to three dimensions. Leave out --plot.")
    figure = Figure((6, 2 if dim == 1 else 5), layout="constrained")
    ax: Any = figure.add_subplot(projection="3d" if dim == 3 else None)
    stated = problem.coupled or problem
    texts = dict.fromkeys(condition.text for condition in stated.boundary.conditions)
    colours = {text: f"C{i % 10}" for i, text in enumerate(texts)} | {BARE: "0.75", INTERFACE: "0.2"}
    drawn, dots = set(), list[Any]()
    for side in problem.layout.sides:
        if dim == 2:
            points, _, normals = side.patch.place(np.linspace(0, 1, 2 if side.patch.flat else 100)[:, None])
        else:
            points, _, normals = Panels.whole(side.patch).sample(DOTS)
        which = ["; ".join(own) or BARE for own in problem.texts_on(side, points, normals)]
        which = np.where(side.neighbours(points, normals) == OUTSIDE, which, INTERFACE).tolist()
        drawn |= set(which)
        for label in which:  # several conditions together have a colour of their own
            colours.setdefault(label, f"C{(len(colours) - 2) % 10}")
        user = frame.to_user(points)
        if dim == 2:
            width = 1 if which[0] == INTERFACE else 3
            ax.add_collection(LineCollection([user], colors=colours[which[0]], lw=width, capstyle="round"))
        else:
            dots += zip(user, (colours[i] for i in which), strict=True)
    if dim == 1:
        for ends in setting.body.intervals:
            ax.plot(frame.to_user(ends), [0, 0], color="0.6", zorder=0)
        ax.scatter([point[0] for point, _ in dots], [0] * len(dots), c=[colour for _, colour in dots], s=90)
        ax.set_yticks([])
    elif dim == 3:
        ax.scatter(*np.transpose([point for point, _ in dots]), c=[colour for _, colour in dots], s=5)
    keys = [Line2D([], [], color=colours[i], lw=3, label=plain(i)) for i in colours if i in drawn]
    for condition in stated.placed("point"):
        place = [*frame.to_user(np.array(condition.location)), 0][: max(dim, 2)]
        keys += ax.plot(*place, "k*", markersize=10, label=plain(condition.text))
    ax.autoscale_view()
    if dim > 1 and frame.scale[:dim].max() < SLENDER * frame.scale[:dim].min():
        ax.set_aspect("equal")
    ax.set(**{f"{axis}label": name for axis, name in zip("xyz", setting.names[:dim], strict=False)})
    ax.set_title(plain(problem.spec.title), fontsize="medium")
    figure.legend(handles=keys[:MOST_IN_LEGEND], loc="outside lower center", frameon=False)
    return figure
