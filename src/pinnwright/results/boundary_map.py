"""A picture of which condition holds where."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import OUTSIDE, Side, at_time
from pinnwright.results.drawing import SLENDER, plain
from pinnwright.results.scenes import Scene

BARE, INTERFACE = "no condition is needed", "interface"
OTHERS = {BARE: "0.75", INTERFACE: "0.2"}  # their colours
MOST_IN_LEGEND = 12

Colours = Callable[[Side, Array, Array], list[str]]  # at some points of a side, with their normals


def conditions_figure(problem: Problem) -> Figure:
    """Draw the boundary, with a colour for each condition."""
    setting, dim, frame = problem.setting, problem.setting.space_dim, problem.frame
    if dim > 3 or setting.is_ordinary or not problem.sides:
        raise ProblemError("Conditions are drawn on a boundary in up to three dimensions. Leave out --plot.")
    figure = Figure({1: (6, 2), 2: (6, 5), 3: (9, 5)}[dim], layout="constrained")
    texts = dict.fromkeys(condition.text for condition in problem.statement.boundary.conditions)
    colours = {text: f"C{i % 10}" for i, text in enumerate(texts)} | OTHERS
    drawn = set[str]()

    def colours_on(side: Side, points: Array, normals: Array) -> list[str]:
        """Several conditions together get a colour of their own."""
        labels = ["; ".join(own) or BARE for own in problem.texts_on(side, points, normals)]
        if dim < 3:
            labels = np.where(side.neighbours(points, normals) == OUTSIDE, labels, INTERFACE).tolist()
        drawn.update(labels)
        return [colours.setdefault(own, f"C{(len(colours) - 2) % 10}") for own in labels]

    (_on_solid if dim == 3 else _on_sides)(problem, figure, colours_on)
    keys = [Line2D([], [], color=colours[i], lw=3, label=plain(i)) for i in colours if i in drawn]
    for condition in problem.statement.placed("point") if dim < 3 else ():
        place = [*frame.to_user(np.array(condition.location)), 0][:2]
        keys += figure.axes[0].plot(*place, "k*", markersize=10, label=plain(condition.text))
    figure.suptitle(plain(problem.spec.title), fontsize="medium")
    figure.legend(handles=keys[:MOST_IN_LEGEND], loc="outside lower center", frameon=False)
    return figure


def _on_solid(problem: Problem, figure: Figure, colours_on: Colours) -> None:
    """Draw a solid from two opposite sides."""
    front = Scene.of(problem.setting, {}, keeps_backs=True)
    back = replace(front, axes=front.axes * [[-1], [1], [-1]])
    colours = colours_on(problem.sides[0], at_time(front.shell.middles, problem.setting), front.shell.normals)
    for ax, scene in zip(figure.subplots(1, 2), (front, back), strict=True):
        scene.paint(ax, to_rgba_array(colours))


def _on_sides(problem: Problem, figure: Figure, colours_on: Colours) -> None:
    setting, dim, frame, ax = problem.setting, problem.setting.space_dim, problem.frame, figure.add_subplot()
    for side in problem.sides:
        along = np.linspace(0, 1, 2 if side.patch.flat else 100)[:, None]
        points, _, normals = side.patch.place(along[:, : dim - 1])
        user, colour = frame.to_user(points), colours_on(side, points, normals)[0]
        if dim == 2:
            width = 1 if colour == OTHERS[INTERFACE] else 3
            ax.add_collection(LineCollection([user], colors=colour, lw=width, capstyle="round"))
        else:
            ax.scatter(user[0, 0], 0, c=colour, s=90)
    if dim == 1:
        for ends in setting.body.intervals:
            ax.plot(frame.to_user(ends), [0, 0], color="0.6", zorder=0)
        ax.set_yticks([])
    ax.autoscale_view()
    if dim > 1 and frame.scale[:dim].max() < SLENDER * frame.scale[:dim].min():
        ax.set_aspect("equal")
    ax.set(**{f"{axis}label": name for axis, name in zip("xy", setting.names[:dim], strict=False)})
