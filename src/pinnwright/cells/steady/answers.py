"""The asked answers as loads, whose adjoint solutions steer the refinement.

Those are the values at points, the peaks of slopes, and the integrals over the domain or over walls. A flux through a
wall is conserved, and so is right long before the solution is. Only the quadrature of the sources steers for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import tails
from pinnwright.cells.estimate import BAR_NEXT_SHARE, SAFETY, Fit
from pinnwright.cells.factor import Inverse
from pinnwright.cells.fluxes import flows_of
from pinnwright.cells.functionals import Functional
from pinnwright.cells.rounds import Round
from pinnwright.cells.system import System
from pinnwright.cells.terms import Terms
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Selection
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import FUNCTIONALS, KNOWN, Query

MOST = 12  # functionals that steer; each costs a solve in every round
SMALL = 0.01  # of its typical size: a smaller answer is steered as if it were this large
ANSWER_GOAL = 3.0  # times the tolerance: the error at which an answer stops steering, over its size
# A peak may be infinite, so it counts as no further from its goal than this, or than the solution is.
PEAK_EXCESS = 3.0
WIDE = 0.05  # of the largest stress that is asked: a larger error from its own cell leaves hardly a digit


def functionals_of(problem: Problem) -> list[Functional]:
    questions = () if problem.pencil or problem.setting.timed else problem.questions.values()
    found = {node: own for query in questions for node, own in _steering(query)}
    return list(found.values())[:MOST]


def _steering(query: Query) -> Iterator[tuple[Node, Functional]]:
    frame = query.setting.frame
    for node in query.functionals:
        inner, has_slopes = node.args[0], nodes.order_of([node.args[0]]) > 0
        if not inner.degree or not inner.ops.isdisjoint({*FUNCTIONALS, *KNOWN}) or node in query.inner:
            continue
        if node.op == "at" and "normal" not in inner.ops:
            yield node, Functional(Terms([inner], frame), point=query.point(node)[0])
        elif node.op == "search" and node.value[0] != "reaches" and has_slopes and not query.fixed(node):
            yield node, Functional(Terms([inner], frame), way=1 if node.value[0] == "maximum" else -1)
        elif node.op == "integral" and node.value[0] != "boundary_integral":
            yield node, Functional(Terms([inner], frame))
        elif node.op == "integral" and not has_slopes:
            yield node, Functional(Terms([inner], frame), part=Selection(node.args[1], query.setting))


def asks_for_a_flux(questions: Iterable[Query]) -> bool:
    integrals = (node for query in questions for node in query.functionals if node.op == "integral")
    return any(node.value[0] == "boundary_integral" and nodes.order_of([node]) for node in integrals)


def source_errors(fit: Fit, lower: Fit) -> Array:
    """(cells,): how much a lower degree's coarser rule changes each one's sources, as a share of all that flows."""
    (fine, first, _), (coarse, second, _) = (flows_of(own.system, own.states[0]) for own in (fit, lower))
    return np.nan_to_num(np.abs(fine - coarse) / (np.abs(fine).sum(axis=0) + (first + second) / 2)).max(
        axis=1
    )


def answer_errors(
    functionals: list[Functional], own: Round, inverse: Inverse, goal: float
) -> tuple[Array, Array]:
    """Return the (answers, cells) errors over their goals, for those answers that miss them; and the coarse cells.

    An answer's size is the change in it if the solution were doubled, but at least a share of a typical one.
    """
    found, system, (state,) = own.estimate, own.estimate.fit.system, own.estimate.fit.states
    at, (sizes,) = (system.on_cells(state), system.parameters_of(state)), found.sizes
    placed = (each.at_its_top(system.batches, *at) for each in functionals)
    loads = np.array([system.slopes_of(each.on(system.batches), state) for each in placed])
    typical = np.abs(system.on_cells(loads)[:, :, : len(sizes), 0]).sum(axis=1) @ sizes
    goals = ANSWER_GOAL * goal * np.maximum(np.abs(loads @ state), SMALL * typical)
    changes = found.predicted_factor * np.abs(loads @ found.predicted[0])
    excess = np.nan_to_num(SAFETY * changes / goals, posinf=0)
    is_peak = np.array([each.way != 0 for each in functionals])
    excess[is_peak] = excess[is_peak].clip(0, max(PEAK_EXCESS, found.error / goal))
    is_stress = [each.point is not None and any(by.axes for _, by in each.terms.keys) for each in functionals]
    coarse = _coarse_cells(system, state, loads[is_peak])
    coarse[own.indicators.singular[0]] = False  # A peak at a corner only grows.
    coarse |= _coarse_cells(system, state, loads[is_stress])
    if not (excess > 1).any():
        return np.zeros((0, 1)), coarse
    adjoints = inverse(loads[excess > 1], transpose=True)
    return excess[excess > 1, None] * own.indicators.shares(adjoints), coarse


def _coarse_cells(system: System, state: Array, loads: Array) -> Array:
    """Return the cells of a solid whose own highest degree makes a wide bar for a stress in them.

    The adjoint does not show that, and a tighter tolerance would refine all the solid to mend one cell.
    """
    space = system.space
    local = tails(system.on_cells(state), space.degree, space.dim, BAR_NEXT_SHARE)
    bars = np.sqrt(((system.on_cells(loads) ** 2).mean(axis=3) * local).sum(axis=2))
    return (bars > WIDE * np.abs(loads @ state).max(initial=0.0)).any(axis=0) & (space.dim == 3)
