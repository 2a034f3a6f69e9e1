"""Directions along which the data of a problem in high dimension bend, as f(a·x) does along a."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.networks.units.family import Stage

TRIPLES = 8  # of points, at which gradients are compared
STEP = 1e-4  # of central differences, in unit coordinates
MOST_AXES = 100  # the differences cost the square of the dimension
DOMINANT = 0.9  # the share of the bending that one direction must have
OBLIQUE = 0.9  # a direction with a larger component is an axis, which has units of its own
NOISE = 1e-6  # of the gradients


def ridges(stage: Stage) -> list[Array]:
    """Unit vectors in unit coordinates of space, at most one for each formula."""
    problem, found = stage.problem, list[Array]()
    if stage.space > MOST_AXES or len(stage.body.inside) < 2 * TRIPLES:
        return found
    forms = [problem.equation.form, *(c.form for c in problem.conditions if c.place != "periodic")]
    for target in dict.fromkeys(form.target for form in forms):
        if target.is_number or not target.ops.isdisjoint({"normal", "call"}):
            continue
        direction = _ridge(stage, target)
        if direction is not None and all(abs(direction @ other) < OBLIQUE for other in found):
            found.append(direction)
    return found


def _ridge(stage: Stage, target: Node) -> Array | None:
    """Second differences of the gradient are blind to quadratics, and all point along a ridge."""
    one, other = np.split(stage.body.inside[: 2 * TRIPLES], 2)
    steps = STEP * np.vstack([np.eye(stage.space), -np.eye(stage.space)])
    points = (np.stack([one, other, (one + other) / 2])[:, :, None] + steps).reshape(-1, stage.space)
    if stage.problem.setting.timed:
        points = np.column_stack([points, np.full(len(points), stage.window[0])])
    found = values(target, stage.problem.frame.to_user(points)).reshape(3, TRIPLES, -1)
    ahead, behind = np.split(found, 2, axis=2)
    gradients = ahead - behind
    if not np.isfinite(gradients).all():
        return None
    _, sizes, directions = np.linalg.svd(gradients[0] + gradients[1] - 2 * gradients[2], full_matrices=False)
    is_dominant = sizes[0] > max(DOMINANT * np.linalg.norm(sizes), NOISE * np.linalg.norm(gradients))
    return directions[0] if is_dominant and np.abs(directions[0]).max() < OBLIQUE else None
