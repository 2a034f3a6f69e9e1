"""A picture of which condition holds where."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pinnwright.errors import ProblemError
from pinnwright.geometry.panels import Panels
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import OUTSIDE, at_time
from pinnwright.results.drawing import SLENDER, plain
from pinnwright.results.scenes import Scene

BARE, INTERFACE = "no condition is needed", "interface"
MOST_IN_LEGEND = 12


def conditions_figure(problem: Problem) -> Figure:
    """Draw the boundary, with a colour for each condition."""
    setting, dim, frame = problem.setting, problem.setting.space_dim, problem.frame
    if dim > 3 or setting.is_ordinary or not problem.sides:
        raise ProblemError("Conditions are drawn on a boundary in up to three dimensions. Leave out --plot.")
    figure, stated = (
        Figure((9, 5) if dim == 3 else (6, 2 if dim == 1 else 5), layout="constrained"),
        problem.statement,
    )
    texts = dict.fromkeys(condition.text for condition in stated.boundary.conditions)
    colours = {text: f"C{i % 10}" for i, text in enumerate(texts)} | {BARE: "0.75", INTERFACE: "0.2"}
    drawn = (_on_solid if dim == 3 else _on_sides)(problem, figure, colours)
    keys = [Line2D([], [], color=colours[i], lw=3, label=plain(i)) for i in colours if i in drawn]
    for condition in stated.placed("point") if dim < 3 else ():
        place = [*frame.to_user(np.array(condition.location)), 0][:2]
        keys += figure.axes[0].plot(*place, "k*", markersize=10, label=plain(condition.text))
    figure.suptitle(plain(problem.spec.title), fontsize="medium")
    figure.legend(handles=keys[:MOST_IN_LEGEND], loc="outside lower center", frameon=False)
    return figure


def _coloured(labels: list[str], colours: dict[str, str]) -> set[str]:
    """Several conditions together get a colour of their own."""
    for label in dict.fromkeys(labels):
        colours.setdefault(label, f"C{(len(colours) - 2) % 10}")
    return set(labels)


def _on_solid(problem: Problem, figure: Figure, colours: dict[str, str]) -> set[str]:
    """Draw a solid from two opposite sides. Returns the labels that were drawn."""
    front = Scene.of(problem.setting, {}, keeps_backs=True)
    points = at_time(front.shell.middles, problem.setting)
    labels = [
        "; ".join(own) or BARE for own in problem.texts_on(problem.sides[0], points, front.shell.normals)
    ]
    drawn = _coloured(labels, colours)
    for ax, scene in zip(
        figure.subplots(1, 2), (front, replace(front, axes=front.axes * [[-1], [1], [-1]])), strict=True
    ):
        scene.paint(ax, to_rgba_array([colours[label] for label in labels]))
    return drawn


def _on_sides(problem: Problem, figure: Figure, colours: dict[str, str]) -> set[str]:
    setting, dim, frame, ax = problem.setting, problem.setting.space_dim, problem.frame, figure.add_subplot()
    drawn, dots = set(), list[Any]()
    for side in problem.sides:
        if dim == 2:
            points, _, normals = side.patch.place(np.linspace(0, 1, 2 if side.patch.flat else 100)[:, None])
        else:
            points, _, normals = Panels.whole(side.patch).sample(1)
        which = ["; ".join(own) or BARE for own in problem.texts_on(side, points, normals)]
        which = np.where(side.neighbours(points, normals) == OUTSIDE, which, INTERFACE).tolist()
        drawn |= _coloured(which, colours)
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
    ax.autoscale_view()
    if dim > 1 and frame.scale[:dim].max() < SLENDER * frame.scale[:dim].min():
        ax.set_aspect("equal")
    ax.set(**{f"{axis}label": name for axis, name in zip("xy", setting.names[:dim], strict=False)})
    return drawn
