"""The guard against a spike in a nonlinear term, which an unknown may pass between two points.

The search of `problem/interval_search.py` runs along the segment from the least to the most of each unknown.
"""

from __future__ import annotations

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.data_audit import Unseen
from pinnwright.cells.small_contacts import unseen_contacts
from pinnwright.cells.system import System
from pinnwright.geometry.gauss import interval_rule
from pinnwright.language import nodes
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node, Partial
from pinnwright.problem.interval_search import (
    LOOSEST,
    NEGLIGIBLE,
    halved_segment,
    hidden_in,
    may_be_bump,
    spikes_in,
)

BEYOND = 0.1  # of an unknown's range at a cell's points: it may go this much further at the cell's sides
FINER = 4  # times as many points as a cell has along a line, for the check of a term in the unknowns


def unseen_in_unknowns(system: System, state: Array, tol: float, error: float = np.inf) -> Unseen:
    """Return the cells in which an unknown throws a switch or passes a spike of some term, and no point sees that.

    `error` is that of the state, if it is known. A switch counts unless that, or else `tol`, could undo it.
    """
    equations, (axes, text, _) = system.equations, unseen_contacts(system, state, min(tol, error))
    # A dilatation counts as an unknown, since a segment between two rotations would leave its range.
    leaves = {own: nodes.unknown((), equations.unknowns + i) for i, own in enumerate(equations.dilatations)}
    inside = [
        (law.text, [nodes.substitute(root, leaves) for root in (law.source, *law.flux)], False)
        for law in equations.laws.at_rest.laws
    ]
    for own_text, roots, is_on_wall in inside + [
        (c.text, [c.node], True) for c in equations.border.boundary.conditions
    ]:
        order = int(not is_on_wall and equations.orders.max() <= 2)
        for function in spikes_in(roots, order):
            if len(cells := _spiked(system, state, function, is_on_wall, NEGLIGIBLE * min(tol, LOOSEST))):
                axes[cells], text = True, own_text
    return Unseen(axes, text)


def _spiked(system: System, state: Array, function: Node, is_on_wall: bool, negligible: float) -> Array:
    """Return the cells in which an unknown passes a spike of one function.

    The search runs along the segment between the least and the most of each unknown in each cell.
    """
    space, leaves, is_bump = system.space, nodes.occurrences("u", [function]), may_be_bump(function)
    function = nodes.substitute(
        function, {leaf: nodes.coordinate(space.dim + i) for i, leaf in enumerate(leaves)}
    )
    on_cells = system.on_cells(state)
    cells, ends, (least, most) = [], [], np.full((2, len(space.volumes)), np.nan)
    for terms, local in system.felt(state):
        batch = terms.batch
        if not (where := batch.wall if is_on_wall else batch):
            continue
        some = batch.cells[batch.wall.rows] if is_on_wall and batch.wall else batch.cells
        if is_on_wall:
            own = [(where.values @ on_cells[some, leaf.value.unknown, :, None])[..., 0] for leaf in leaves]
        else:
            dilatations = {
                Partial(space.unknowns + i, ()): own for i, own in enumerate(terms.dilatations(local))
            }
            own = [
                dilatations[leaf.value] if leaf.value in dilatations else local.jets(leaf.value)
                for leaf in leaves
            ]
        places = np.dstack([space.frame.to_user(where.points), *own])
        samples = values(function, places.reshape(-1, places.shape[2])).reshape(places.shape[:2])
        least[some], most[some] = np.fmin.reduce(samples, axis=1), np.fmax.reduce(samples, axis=1)
        for unknown in np.moveaxis(places[..., space.dim :], 2, 0):
            rows = np.arange(len(some))
            ends.append(
                np.stack([places[rows, unknown.argmin(axis=1)], places[rows, unknown.argmax(axis=1)]])
            )
            cells.append(some)
    if not cells:
        return np.zeros(0, int)
    every, (first, last), sides = np.concatenate(cells), np.concatenate(ends, axis=1), space.mesh.sides
    np.fmin.at(least, sides, least[sides[:, ::-1]])
    np.fmax.at(most, sides, most[sides[:, ::-1]])
    reach, seen = BEYOND * (last - first), (least[every], most[every])
    if is_bump:  # It may also be a plain ramp, which starts just beyond the unknown's range.
        beyond = [values(function, own) for own in (first - reach, last + reach)]
        seen = np.fmin.reduce([seen[0], *beyond]), np.fmax.reduce([seen[1], *beyond])
    is_hidden = hidden_in(function, first - reach, last + reach, seen, negligible, halved_segment)[0]
    if not (is_bump or function.op == "where" or "call" in function.ops):  # Any two rules differ at a kink.
        sizes = space.volumes[every] ** (1 - is_on_wall / space.dim)
        is_hidden |= _is_hurried(function, first, last, space.mesh.count, sizes, negligible / NEGLIGIBLE)
    return every[is_hidden]


def _is_hurried(function: Node, first: Array, last: Array, count: int, sizes: Array, tol: float) -> Array:
    """Whether a finer rule along each segment finds another mean. A point on a spike's flank can hold a false fit."""
    found = []
    for own in (count, FINER * count):
        steps, weights = interval_rule(own, False)
        points = first[:, None] + (last - first)[:, None] * steps[:, None]
        samples = values(function, points.reshape(-1, first.shape[1])).reshape(len(first), -1)
        found.append(np.nan_to_num(samples, posinf=0, neginf=0) @ weights)
    return sizes * np.abs(found[1] - found[0]) > tol * sizes @ np.abs(found[1])
