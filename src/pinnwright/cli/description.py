"""How a problem was understood, in words."""

from collections import defaultdict
from typing import Any

import numpy as np

from pinnwright.adaptive.method import explain
from pinnwright.geometry.panels import Panels
from pinnwright.problem.problem import Problem
from pinnwright.problem.sides import OUTSIDE

MOST_SHOWN = 8  # coordinates or terms; a hundred would bury the rest
FIRST_SHOWN = 4  # of more than that
DOMAIN_LENGTH = 200  # characters; a polygon's text may fill pages
LINE_POINTS, SURFACE_POINTS = 50, 2000  # on each side, to measure the share of a condition


def _few(words: list[str]) -> str:
    if len(words) > MOST_SHOWN:
        words = [*words[:FIRST_SHOWN], f"and {len(words) - FIRST_SHOWN} more"]
    return ", ".join(words)


def _shares(problem: Problem) -> dict[str, float]:
    """The share of the boundary's area on which each condition holds; an empty text stands for none."""
    areas, total = defaultdict[str, float](float), 0.0
    for side in problem.sides:
        count = SURFACE_POINTS if side.patch.dim > 1 else LINE_POINTS
        points, measure, normals = Panels.whole(side.patch).sample(count)
        is_outer = side.neighbours(points, normals) == OUTSIDE
        sizes = measure * problem.frame.user_normals(normals)[1] * is_outer
        total += sizes.sum()
        for texts, size in zip(problem.texts_on(side, points, normals), sizes, strict=True):
            for text in texts or ("",):
                areas[text] += size
    return defaultdict(float, {text: area / (total or 1) for text, area in areas.items()})


def _equation_rows(problem: Problem) -> list[tuple[str, str]]:
    statement = problem.statement
    setting, forms = statement.setting, statement.equations
    rows = [("unknowns", f"{setting.spec.unknown}  ({statement.kind})")] if statement.kind else []
    for text in setting.spec.equations:
        partials = {partial for form in forms if form.text == text for partial in form.jacobian}
        ordered = sorted(partials, key=lambda partial: (-len(partial.axes), partial))
        terms = []
        for j, axes in ordered:
            name, subscript = setting.component_names[j], "".join(setting.names[axis] for axis in axes)
            terms.append(f"{name}_{subscript}" if axes else name)
        kind = f"{problem.equation.type}; " if problem.is_linear_scalar else ""
        rows.append(("equation", f"{text}  ({kind}terms in {_few(terms)})"))
    return rows


def _domain_rows(problem: Problem) -> list[tuple[str, str]]:
    setting = problem.setting
    start = np.where(np.arange(setting.dim) < setting.space_dim, -1.0, 0.0)
    ends = np.sort(setting.frame.to_user(np.array([start, np.ones(setting.dim)])), axis=0).T
    ranges = [f"{name} in [{a:.10g}, {b:.10g}]" for name, (a, b) in zip(setting.names, ends, strict=True)]
    rows = [("domain", f"{problem.spec.domain[:DOMAIN_LENGTH] or 'none'}  ({_few(ranges)})")]
    if len(problem.regions) > 1:
        rows.append(("materials", f"{len(problem.regions)} regions"))
    return rows


def _conditions(problem: Problem) -> list[str]:
    """Each with where it holds."""
    shares, lines = _shares(problem), []
    places = {condition.text: condition.place for condition in problem.statement.conditions}
    for text in problem.spec.conditions:
        if places.get(text) == "initial":
            lines.append(f"{text}  (initial data)")
        elif places.get(text) == "point":
            lines.append(f"{text}  (one point)")
        elif text in places:
            lines.append(f"{text}  ({shares[text]:.1%} of the boundary)")
    if shares[""] and not problem.setting.is_ordinary:
        lines.append(f"none is needed on {shares['']:.1%} of the boundary")
    jumps = dict.fromkeys(contact.text for contact in problem.contacts)
    lines += [f"{text}  (on a surface inside)" for text in jumps]
    lines += [f"{text}  (fixes a constant, or the solution's size)" for text in problem.extra]
    return lines


def _sought(name: str, given: Any) -> str:
    if isinstance(given, dict):
        return f"{name}({', '.join(given['of'])}), from {given['start']:g}"
    return f"{name}, from {given:g}"


def describe(problem: Problem) -> list[str]:
    setting, spec = problem.setting, problem.spec
    rows = _equation_rows(problem) + _domain_rows(problem)
    rows += [("condition", line) for line in _conditions(problem)]
    rows += [("find", _sought(name, own)) for name, own in problem.stated.find.items()]
    rows += [("measured", f"{own.quantity}  ({len(own.values)} readings)") for own in problem.readings]
    rows += [("data", f"{name}  ({len(sheet.values)} rows)") for name, sheet in setting.sheets.items()]
    rows += [("question", f"{name} = {text}") for name, text in spec.ask.items()]
    rows += [("solver", f"{key} = {value}") for key, value in spec.solver.items()]
    rows += [("plan", line) for line in explain(problem)]
    rows += [("note", note) for note in (*setting.scope.notes, *problem.notes)]
    rows += [("doubt", doubt) for doubt in problem.doubts]
    lines = [f"{label:10} {' '.join(text.split())}" for label, text in rows]
    return [spec.title, "", *lines] if spec.title else lines
