"""The two ways to a better design in high dimension: selecting more sparse units, and moving waves or products."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.linalg.team import agreed
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Density
from pinnwright.networks.fitting.estimate import NetworkEstimate
from pinnwright.networks.fitting.least_squares import constraints_at
from pinnwright.networks.fitting.screening import Pursuit, weighted_blocks
from pinnwright.networks.fitting.seeding import more_products, more_waves
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.fitting.variable_projection import CONJUGATE_STEPS, DENSE_WEIGHTS, Projection
from pinnwright.networks.units.design import Design
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.first_terms import first_design, modes_of
from pinnwright.networks.units.moving import Separable, Waves

LEAST_POINTS = 500  # inside, and again on the boundary: fewer say too little of a residual with long tails
POINTS_PER_UNIT = 2.5  # likewise; random points need more than the lattices' even ones
POINTS_PER_AXIS = 12  # on the boundary: six for each face of a box, so that hardly any goes unseen
ALIKE_POINTS = 1000  # or this many and one a face, if one formula holds on them all
POINTS_PER_BOUNDARY_POINT = 2.5  # in all, at most about: there are no more inside, and some are at the start
MOST_ENTRIES = 25e6  # coordinates in one sample, or entries of one Jacobian: 200 MB
MOST_TERMS, MOST_WAVES, MOST_FACTOR_WEIGHTS = 2500, 200, 1500  # past these one round takes a minute
LEAST_SHORTLIST = 150
MOST_HIGHER_MODES = 300  # a shortlist has room for one term an axis, and two more an axis up to this many
LEAST_GROWTH = 10  # a round is not worth its fit if it could add less than one unit in this many
SCREENED_PER_UNIT = 6  # candidates whose values a shortlist takes, about
MOST_COUNTED_WEIGHTS = 3 * DENSE_WEIGHTS  # moving weights count as unknowns, levelling off at this many
STEPS = 40  # of Levenberg-Marquardt in a round; the next round goes on with more units
MOVING_SHARE = 0.6  # of the time left, for one round of moving; its result must still be fitted
TEMPER = 10.0  # in medians: data beyond this are held down while a first product finds its way
VALUE_COST = 300.0  # a unit's value at a point, in the operations of a matrix product

Kind = type[Waves] | type[Separable]


class Proposal(NamedTuple):
    design: Design | None = None  # None if it would be too large
    work: float = 0.0  # operations that it took to find


def space_of(stage: Stage, design: Design) -> NetworkSpace:
    modes, moving = modes_of(stage), design.moving
    if isinstance(moving, Separable):  # it may come from another window of time
        moving = replace(moving, modes=modes)
    shared = () if moving is None else (moving,)
    return NetworkSpace((stage.body.shape,), ((*design.bases(modes, design.terms), *shared),))


def densities_for(task: Task, unknowns: float, oversampling: float = 1.0) -> list[Density]:
    problem, dim = task.problem, task.problem.setting.dim
    least = max(LEAST_POINTS, POINTS_PER_UNIT * unknowns)
    most = max(least, MOST_ENTRIES / dim / 2)
    on_faces = POINTS_PER_AXIS * dim
    if len(problem.boundary.conditions) == 1 and not problem.data_switches:
        on_faces = min(on_faces, ALIKE_POINTS + 2 * dim)
    inside = min(oversampling * least, most)
    on_boundary = min(oversampling * max(least, on_faces), most)
    if not problem.sides:  # the inside gets the boundary's share too
        inside *= 2
    return [Density(inside, np.ones(dim), boundary=on_boundary)]


def fitting_cost(points: int, units: int, dim: int) -> float:
    """The operations of sampling, filling and factorising a matrix."""
    return points * (2.0 * units**2 + VALUE_COST * (units + 2 * dim))


def by_selecting(
    task: Task, design: Design, found: NetworkEstimate, oversampling: float, enough: float
) -> Proposal:
    """The design with more sparse units. `found` is of its fit, and `enough` is the residual to stop at."""
    size, dim, modes = found.fit.space.size, task.problem.setting.dim, modes_of(task.stage)
    wanted = max(LEAST_SHORTLIST, 2 * size, dim + min(2 * dim, MOST_HIGHER_MODES))
    count = min(wanted, MOST_TERMS - size)
    if count < size // LEAST_GROWTH:
        return Proposal()
    pursuit = Pursuit(found, design, modes)
    candidates = pursuit.shortlist(count)
    unknowns = size + len(candidates)
    densities = densities_for(task, unknowns, max(1.0, oversampling * size / unknowns))
    constraints = constraints_at(task, densities)
    better = pursuit.reselected(first_design(task.stage), candidates, constraints, enough, task.run.deadline)
    screening = VALUE_COST * found.fit.description["points"] * SCREENED_PER_UNIT * size
    return Proposal(better, fitting_cost(sum(map(len, constraints)), unknowns, dim) + screening)


def by_moving(task: Task, design: Design, found: NetworkEstimate, kind: Kind, enough: float) -> Proposal:
    """The design with more moving units of this kind, and all of them moved."""
    moving = _seeded(task, design, found, kind)
    fixed, weights = space_of(task.stage, replace(design, moving=None)), moving.weights.size
    densities = densities_for(task, fixed.size + weights / (1 + weights / MOST_COUNTED_WEIGHTS))
    # The columns of the Jacobian that are held, and the operations of one step for each equation.
    if kind is Waves and weights > DENSE_WEIGHTS:
        width, step_cost = 2 * moving.size, 8.0 * CONJUGATE_STEPS * weights
    else:
        width, step_cost = weights, weights * (weights + 4 * fixed.size + VALUE_COST)
    step_cost += VALUE_COST * (4 * moving.size + task.problem.setting.dim)
    entries = POINTS_PER_BOUNDARY_POINT * densities[0].boundary * width
    if len(moving.weights) > MOST_WAVES or width > MOST_FACTOR_WEIGHTS or entries > MOST_ENTRIES:
        return Proposal()

    constraints = constraints_at(task, densities)
    matrix = np.vstack(list(weighted_blocks(fixed, constraints, found.fit.nulls)))
    held, target = matrix[:, :-1], matrix[:, -1]
    passes = [(held, np.ones(len(target)))]
    if design.moving is None and kind is Separable:
        # A first product finds its way alone, since the other units would take the slope that leads it,
        # and with the largest data held down, since it would settle on their few points.
        passes.insert(0, (held[:, fixed.size :], _tempering(target)))
    deadline = task.run.deadline - (1 - MOVING_SHARE) * task.run.seconds_left
    ends, work = np.cumsum([len(c) for c in constraints])[:-1], 0.0
    for columns, scale in passes:
        parts = zip(constraints, np.split(scale, ends), strict=True)
        groups = [[rows.times(c.weight * part) for rows in c.terms] for c, part in parts]
        projection = Projection(moving, groups, scale[:, None] * columns, scale * target)  # type: ignore[type-var]
        moving, steps = projection.minimise(STEPS, enough, deadline)
        work += (steps + 1) * len(matrix) * step_cost
    return Proposal(replace(design, moving=moving.moved(agreed(moving.weights))), work)


def _seeded(task: Task, design: Design, found: NetworkEstimate, kind: Kind) -> Waves | Separable:
    old, modes = design.moving, modes_of(task.stage)
    if kind is Waves:
        return more_waves(task.stage, modes, old if isinstance(old, Waves) else None, task.rng)
    residual = found.residual / (found.size + 1e-300)
    return more_products(modes, old if isinstance(old, Separable) else None, residual, task.rng)


def _tempering(target: Array) -> Array:
    """A factor on each equation, which keeps its target under `TEMPER` times the median one."""
    typical = np.median(np.abs(target[target != 0])) if target.any() else 1.0
    return 1 / (1 + np.abs(target) / (TEMPER * typical))
