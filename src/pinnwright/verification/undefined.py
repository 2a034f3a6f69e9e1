"""A search for patches on which the data have no value. A fit leaves such points out, or never meets them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import CHOICES, FALSE, ONE, TRUE, Node, logic, walk
from pinnwright.problem import regions
from pinnwright.problem.forms import Form
from pinnwright.problem.problem import Problem
from pinnwright.problem.setting import Setting
from pinnwright.verification.zero_sets import (
    MOST_AXES,
    MOST_LEVELS,
    STARTS,
    either_side,
    onto,
    outline_of,
    outward_normals,
)

# An argument that vanishes on the boundary may be negative by rounding:
# by this share of its size, or this far from its zero.
ROUNDING, DEPTH = 1e-14, 1e-10
NO_VALUE = (
    "{} has no value around {}, where a root, a logarithm or an inverse sine or cosine is out of its range."
)


def undefined_parts(problem: Problem) -> Iterator[str]:
    """A sentence for each equation or condition that has such a patch."""
    statement, setting = problem.statement, problem.setting
    if setting.dim > MOST_AXES:
        return
    places = [("equation", form) for form in statement.equations]
    places += [("initial", own.form) for own in statement.placed("initial")]
    places += [("boundary", own.form) for own in statement.boundary.conditions if own.place != "periodic"]
    for place, form in places:
        with contextlib.suppress(ProblemError):  # the search has left the range of a table
            points = _patch(setting, place, form)
            if place == "boundary" and len(points):
                is_own = [own.form is form for own in statement.boundary.conditions]
                covered = statement.boundary.cover(points, outward_normals(setting, points))
                points = points[covered[is_own].any(axis=0)]
            if len(points):
                yield NO_VALUE.format(quote(form.text), setting.describe(points[0]))


def _is_data(node: Node) -> bool:
    return node.ops.isdisjoint({"u", "normal"})


def _margin(node: Node) -> Node | None:
    """What must not be negative for an operation on data to have a value; None if it always has one."""
    if not (node.args and node.args[0].free and _is_data(node.args[0])):
        return None
    if node.op in ("asin", "acos"):
        return ONE - node.args[0] ** 2
    is_root = node.op == "^" and not (node.args[1].is_number and node.args[1].value.is_integer())
    return node.args[0] if is_root or node.op == "log" else None


def _is_reached(root: Node, part: Node) -> Node:
    """The test that the value of `root` depends on that of its `part`, which a choice may guard."""
    found = {part: TRUE}
    for node in walk([root]):
        if node is part:
            continue
        if node.op not in CHOICES:
            found[node] = logic("or", [found[arg] for arg in node.args])
        elif _is_data(node.args[0]):
            test, yes, no = node.args
            ways = logic("and", [test, found[yes]]), logic("and", [logic("not", [test]), found[no]])
            found[node] = logic("or", ways)
        else:  # a test on the solution may be the guard
            found[node] = FALSE
    return found[root]


def _patch(setting: Setting, place: str, form: Form) -> Array:
    """Unit points at which a form has no value."""
    margins = {node: margin for node in walk([form.smooth]) if (margin := _margin(node))}
    margins = dict(list(margins.items())[:MOST_LEVELS])
    if not margins:
        return np.zeros((0, setting.dim))
    starts, frame = setting.scatter(STARTS), setting.frame
    if place == "initial":
        starts[:, -1] = 0.0
    with np.errstate(all="ignore"):
        if place == "boundary":
            starts = onto(outline_of(setting), starts, setting.space_dim)
        points = either_side(setting, place, list(margins.values()), starts)
        has_none = np.full(len(points), False)
        for node, margin in margins.items():
            level = regions.level_function(margin, frame)
            depth = np.linalg.norm(points - onto(level, points, setting.dim), axis=1)
            is_beyond = (level(points) < -ROUNDING) & (depth > DEPTH + frame.clearance)
            if _is_data(node):  # an exponent that varies may be whole all the same
                is_beyond &= np.isnan(values(node, frame.to_user(points)))
            has_none |= is_beyond & (values(_is_reached(form.smooth, node), frame.to_user(points)) > 0)
    return points[has_none]
