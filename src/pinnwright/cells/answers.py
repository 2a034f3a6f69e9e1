"""The asked answers as loads, whose adjoint solutions steer the refinement.

Those are the values at points, the peaks of slopes, and the integrals over the domain or over walls. A flux through a
wall is conserved, and so is right long before the solution is. Only the quadrature of the sources steers for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.estimate import Fit
from pinnwright.cells.functionals import Functional
from pinnwright.cells.system import System
from pinnwright.cells.terms import Terms
from pinnwright.language import nodes
from pinnwright.language.nodes import Node
from pinnwright.problem.conditions import Selection
from pinnwright.problem.queries import FUNCTIONALS, KNOWN, Query

MOST = 12  # functionals that steer; each costs a solve in every round
SMALL = 0.01  # of its typical size: a smaller answer is steered as if it were this large


def functionals_of(questions: Iterable[Query]) -> list[Functional]:
    found = {node: own for query in questions for node, own in _steering(query)}
    return list(found.values())[:MOST]


def _steering(query: Query) -> Iterator[tuple[Node, Functional]]:
    frame = query.setting.frame
    for node in query.functionals:
        inner = node.args[0]
        if not inner.degree or not inner.ops.isdisjoint({*FUNCTIONALS, *KNOWN}) or node in query.inner:
            continue
        if node.op == "at" and "normal" not in inner.ops:
            yield node, Functional(Terms([inner], frame), point=query.point(node)[0])
        elif (
            node.op == "search"
            and node.value[0] != "reaches"
            and nodes.order_of([inner])
            and not query.fixed(node)
        ):
            yield node, Functional(Terms([inner], frame), way=1 if node.value[0] == "maximum" else -1)
        elif node.op == "integral" and node.value[0] != "boundary_integral":
            yield node, Functional(Terms([inner], frame))
        elif node.op == "integral" and not nodes.order_of([inner]):
            yield node, Functional(Terms([inner], frame), part=Selection(node.args[1], query.setting))


def asks_for_a_flux(questions: Iterable[Query]) -> bool:
    integrals = (node for query in questions for node in query.functionals if node.op == "integral")
    return any(node.value[0] == "boundary_integral" and nodes.order_of([node]) for node in integrals)


def source_errors(fit: Fit, lower: Fit) -> Array:
    """(cells,): how much a lower degree's coarser rule changes each one's sources, as a share of all that flows."""
    sources, flows = [], 0.0
    for system, (state,) in (own[:2] for own in (fit, lower)):
        residuals = list(system.local_residuals(state))
        sources.append(system.space.by_cell([own.sources for own in residuals]))
        for batch, own in zip(system.space.batches, residuals, strict=True):
            flows += np.tensordot(batch.wall.weights, np.abs(own.outflows), 2) / 2 if batch.wall else 0.0
    return np.nan_to_num(np.abs(sources[0] - sources[1]) / (np.abs(sources[0]).sum(axis=0) + flows)).max(
        axis=1
    )


def scales_of(system: System, state: Array, loads: Array, sizes: Array) -> Array:
    """The size of each answer: the change in it if the solution were doubled, but at least a share of a typical one."""
    on_cells = system.on_cells(loads)[:, :, : len(sizes)]
    return np.maximum(np.abs(loads @ state), SMALL * np.abs(on_cells[..., 0]).sum(axis=1) @ sizes)
