"""How a problem was understood, in words."""

import numpy as np

from pinnwright.adaptive.method import explain
from pinnwright.geometry.panels import Panels
from pinnwright.problem.conditions import Condition
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import OUTSIDE, at_time

MOST_SHOWN = 8  # coordinates or terms; a hundred would bury the rest


def _few(words: list[str]) -> str:
    shown = words if len(words) <= MOST_SHOWN else [*words[:4], f"and {len(words) - 4} more"]
    return ", ".join(shown)


def _shares(problem: Problem) -> dict[Condition | None, float]:
    """The share of the boundary's area on which each condition holds; None stands for no condition."""
    conditions = [*problem.boundary.conditions, None]
    areas = np.zeros(len(conditions))
    for side in problem.sides:
        points, measure, normals = Panels.whole(side.patch).sample(2000 if side.patch.dim > 1 else 50)
        area = (
            measure * problem.frame.user_normals(normals)[1] * (side.neighbours(points, normals) == OUTSIDE)
        )
        np.add.at(areas, side.conditions(at_time(points, problem.setting), normals), area)
    return dict(zip(conditions, areas / (areas.sum() or 1), strict=True))


def describe(problem: Problem) -> list[str]:
    setting, spec, shares = problem.setting, problem.spec, _shares(problem)
    start = np.where(np.arange(setting.dim) < setting.space_dim, -1.0, 0.0)
    ends = np.sort(setting.frame.to_user(np.array([start, np.ones(setting.dim)])), axis=0).T
    ranges = [f"{name} in [{a:.10g}, {b:.10g}]" for name, (a, b) in zip(setting.names, ends, strict=True)]
    terms = [
        spec.unknown + "_" * bool(axes) + "".join(setting.names[axis] for axis in axes)
        for axes in sorted(problem.equation.form.coefficients, key=lambda axes: (-len(axes), axes))
    ]
    rows = [
        ("equation", f"{spec.equation}  ({problem.equation.type}; terms in {_few(terms)})"),
        ("domain", f"{spec.domain[:200]}  ({_few(ranges)})"),
    ]
    if len(problem.regions) > 1:
        rows.append(("materials", f"{len(problem.regions)} regions"))
    for condition in (c for c in problem.conditions if c.text in spec.conditions):  # a torus adds its own
        where = {"initial": "initial data", "point": "one point"}.get(condition.place)
        rows.append(
            ("condition", f"{condition.text}  ({where or f'{shares[condition]:.1%} of the boundary'})")
        )
    if shares[None]:
        rows.append(("condition", f"none is needed on {shares[None]:.1%} of the boundary"))
    rows += [("data", f"{name}  ({len(sheet.values)} rows)") for name, sheet in setting.sheets.items()]
    rows += [("question", f"{name} = {text}") for name, text in spec.ask.items()]
    rows += [("solver", f"{key} = {value}") for key, value in spec.solver.items()]
    rows += [("plan", line) for line in explain(problem)]
    rows += [("note", note) for note in problem.notes] + [("doubt", doubt) for doubt in problem.doubts]
    lines = [f"{label:10} {' '.join(text.split())}" for label, text in rows]
    return [spec.title, "", *lines] if spec.title else lines
