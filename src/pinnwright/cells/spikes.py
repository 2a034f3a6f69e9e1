"""The guard against a spike in a nonlinear term, which an unknown may pass between two points or two stages.

The search of `problem/interval_search.py` runs along the segment from the least to the most of each unknown.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.data_audit import Unseen
from pinnwright.cells.system import System
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.radau import polynomials
from pinnwright.cells.transient.steps import Step
from pinnwright.geometry.gauss import interval_rule
from pinnwright.language import nodes
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.interval_search import (
    NEGLIGIBLE,
    halved_segment,
    hidden_in,
    may_spike,
)
from pinnwright.problem.law import TIME

BEYOND = 0.1  # of an unknown's range at a cell's points: it may go this much further at the cell's sides
CHORDS = 4  # for each stage of a step
FINER = 4  # times as many points as a cell has along a line, for the check of a term in the unknowns


def spiking(lines: Lines, evolution: Evolution) -> list[Node]:
    """The terms of the equations that may have a spike. A velocity is read from its own unknown."""
    return list(filter(may_spike, _terms(lines, evolution)))


def _terms(lines: Lines, evolution: Evolution) -> list[Node]:
    velocities = {rate: nodes.unknown((), evolution.count + i) for i, rate in enumerate(evolution.velocities)}
    return outside_tests([nodes.substitute(own, velocities) for own in lines.roots])


def switching(lines: Lines, evolution: Evolution) -> list[Node]:
    """The terms that may switch on and off again between two stages, as a diode does at the crest of its supply.

    Time is their last unknown. In space only the data can make every place do that at once.
    """
    count, found = len(evolution.numbers), []
    for term in _terms(lines, evolution):
        own = nodes.substitute(term, {TIME: nodes.unknown((), count)})
        is_known = all(leaf.value.unknown < count for leaf in nodes.occurrences("u", [term]))
        if term.degree and is_known and (own is not term or evolution.problem.setting.is_ordinary):
            found += [own] * may_spike(nodes.choose("where", *own.args) if own.op == "join" else own)
    return found


def passes_a_spike(functions: Sequence[Node], lines: Lines, step: Step, tol: float) -> bool:
    """Whether at some point an unknown passes through a spike of those terms between the stages."""
    if not functions:
        return False
    places, unknowns = lines.samples(np.vstack([step.start, step.start + step.increments]))
    for function in functions:
        own, path, seen = _along(function, places, unknowns)
        for unknown in np.moveaxis(path[..., places.shape[1] :], 2, 0):
            first, last = (
                path[pick, np.arange(len(places))] for pick in (unknown.argmin(0), unknown.argmax(0))
            )
            if hidden_in(own, first, last, seen, NEGLIGIBLE * tol, halved_segment)[0].any():
                return True
    return False


def misses_a_switch(functions: Sequence[Node], lines: Lines, step: Step, count: int, tol: float) -> bool:
    """Whether one of those terms, in `count` unknowns and time, goes far beyond what the stages saw of it.

    The search runs along short chords of the step's polynomial.
    """
    if not functions:
        return False
    stages, modes = len(step.increments), step.modes()
    shares = np.concatenate([step.scheme.nodes, np.linspace(0, 1, CHORDS * stages + 1)])
    places, unknowns = lines.samples(polynomials(shares, len(modes)) @ modes)
    times = np.maximum(step.span.times(shares), step.span.start + step.span.end - step.span.latest)
    unknowns = np.dstack([unknowns[..., :count], np.broadcast_to(times[:, None], unknowns.shape[:2])])
    for function in functions:
        own, _, seen = _along(function, places, unknowns[: stages + 1])
        chords = _along(function, places, unknowns[stages:])[1]
        first, last = (ends.reshape(-1, chords.shape[2]) for ends in (chords[:-1], chords[1:]))
        least, most = (np.tile(end, len(chords) - 1) for end in seen)
        if hidden_in(own, first, last, (least, most), tol, halved_segment)[0].any():
            return True
    return False


def _along(function: Node, places: Array, unknowns: Array) -> tuple[Node, Array, tuple[Array, Array]]:
    """Return a term as a function of coordinates alone, their (states, places, ...) values, and its range by place."""
    (count, points, _), dim, leaves = unknowns.shape, places.shape[1], nodes.occurrences("u", [function])
    own = nodes.substitute(function, {leaf: nodes.coordinate(dim + i) for i, leaf in enumerate(leaves)})
    moving = unknowns[..., [leaf.value.unknown for leaf in leaves]]
    path = np.concatenate([np.broadcast_to(places, (count, points, dim)), moving], axis=2)
    samples = values(own, path.reshape(count * points, -1)).reshape(count, points)
    return own, path, (np.fmin.reduce(samples), np.fmax.reduce(samples))


def unseen_in_unknowns(system: System, state: Array, tol: float) -> Unseen:
    """The cells across which an unknown passes a spike in some term, that neither they nor their neighbours see."""
    space, equations = system.space, system.equations
    axes, text = np.zeros((len(space.volumes), space.dim), bool), ""
    inside = [(law.text, [law.source, *law.flux], False) for law in equations.laws.at_rest.laws]
    for own_text, roots, is_on_wall in inside + [
        (c.text, [c.node], True) for c in equations.border.boundary.conditions
    ]:
        order = int(not is_on_wall and equations.orders.max() <= 2)
        for function in (own for own in outside_tests(roots) if may_spike(own, order)):
            if len(cells := _spiked(system, state, function, is_on_wall, NEGLIGIBLE * tol)):
                axes[cells], text = True, own_text
    return Unseen(axes, text)


def _spiked(system: System, state: Array, function: Node, is_on_wall: bool, negligible: float) -> Array:
    """Return the cells in which an unknown passes a spike of one function.

    The search runs along the segment between the least and the most of each unknown in each cell.
    """
    space, leaves = system.space, nodes.occurrences("u", [function])
    function = nodes.substitute(
        function, {leaf: nodes.coordinate(space.dim + i) for i, leaf in enumerate(leaves)}
    )
    on_cells, on_faces, _ = system.parts(state)
    cells, ends, (least, most) = [], [], np.full((2, len(space.volumes)), np.nan)
    for batch, terms in zip(space.batches, system.batches, strict=True):
        if not (where := batch.wall if is_on_wall else batch):
            continue
        some = batch.cells[batch.wall.rows] if is_on_wall and batch.wall else batch.cells
        if is_on_wall:
            own = [(where.values @ on_cells[some, leaf.value.unknown, :, None])[..., 0] for leaf in leaves]
        else:
            own = list(map(terms.local(on_cells, on_faces).jets, [leaf.value for leaf in leaves]))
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
    is_hidden = hidden_in(function, first - reach, last + reach, seen, negligible, halved_segment)[0]
    if function.op != "where":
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
