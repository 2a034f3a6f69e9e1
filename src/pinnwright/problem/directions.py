"""The few oblique directions a·x, b·x, ... that the formulas of a problem in high dimension are written in."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import Node, walk
from pinnwright.problem.layout import Layout

MOST_DIRECTIONS = 6  # with more, their products are too many to search
LEAST_AXES = 3  # of a direction: sparse products follow a sum of fewer
NEW = 1e-6  # the part of a direction outside the span of those before it


def find_directions(problem: Layout) -> Array:
    """(k, space): unit vectors in unit coordinates. There are none unless time and they are at least two."""
    setting, found = problem.setting, list[Array]()
    if setting.is_high:
        formulas = [node for place in problem.data.values() for node in place]
        found = _independent(formulas, problem.frame.scale[: setting.space_dim])
    least = 1 if setting.timed else 2
    are_few = least <= len(found) <= MOST_DIRECTIONS
    return np.reshape(found if are_few else [], (-1, setting.space_dim))


def _independent(formulas: list[Node], scale: Array) -> list[Array]:
    """Unit vectors of the linear parts of sums. Old sums go first: a derivative makes new ones in their span."""
    slopes: dict[Node, Array] = {}  # of the nodes that are linear
    found: list[Array] = []
    span = np.zeros((0, len(scale)))
    for node in sorted(walk(formulas), key=lambda node: node.serial):
        varying = [arg for arg in node.args if arg.free]
        linear = [slopes[arg] for arg in varying if arg in slopes]
        if node.op == "coordinate":
            slopes[node] = np.eye(1, len(scale), node.value)[0] * scale
        elif node.op == "*" and len(linear) == len(varying) == 1:
            slopes[node] = linear[0] * np.prod([arg.value for arg in node.args if arg.is_number])
        elif node.op == "+" and linear:
            slope = np.sum(linear, axis=0)
            if len(linear) == len(varying):
                slopes[node] = slope
            rest = slope - span.T @ (span @ slope)
            if np.count_nonzero(slope) >= LEAST_AXES and np.linalg.norm(rest) > NEW * np.linalg.norm(slope):
                found.append(slope / np.linalg.norm(slope))
                span = np.vstack([span, rest / np.linalg.norm(rest)])
        if len(found) > MOST_DIRECTIONS:
            break
    return found
