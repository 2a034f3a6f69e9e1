"""Growing the network in high dimension, where the residual must choose the units one by one.

Three lines of search share the work: sparse units alone, waves whose frequencies move, and products whose
factors move. Each round goes to the line that has had least work, allowing for how well it is doing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.linalg.team import agreed, now
from pinnwright.networks.collocation.assembly import NetworkSpace
from pinnwright.networks.collocation.points import Density
from pinnwright.networks.fitting.estimate import OVERFIT, NetworkEstimate, NetworkRound
from pinnwright.networks.fitting.least_squares import constraints_at
from pinnwright.networks.fitting.matching_pursuit import Pursuit, weighted_blocks
from pinnwright.networks.fitting.task import FitLayout, Task
from pinnwright.networks.fitting.variable_projection import CONJUGATE_STEPS, DENSE_WEIGHTS, Projection
from pinnwright.networks.units.design import Design, first_design, modes_of
from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.moving import Separable, Waves, more_products, more_waves
from pinnwright.networks.units.sparse import Oblique, Sparse
from pinnwright.problem.rows import Basis
from pinnwright.verification.stops import Reason

GOOD_GAIN = 3.0  # a round that lowers the residual this much is followed by one of its own kind
LEAST_GAIN = 1.25  # a line ends after `PATIENCE` rounds that do not gain this much between them
PATIENCE = 3
MOST_OVERSAMPLING = 8.0  # points double when a round gains nothing, since weak terms hide in the noise
FAIR_TRY = 0.2  # of the time allowed; after it, a search whose pace cannot reach the tolerance ends
LEAST_TRY = 8.0  # seconds: every line has had a few rounds by then
LEAST_ROUNDS = 4 * PATIENCE  # likewise
LATELY = 4  # the pace is that since the time spent was so many times less
HOPE = 3.0  # it may yet improve by this factor
SLOWING = 1.5  # a line's next round is expected to take this many times as long as its last
MOST_HANDICAP = 12.0  # a line that is far behind still gets one part in this many of the work
HEAD_START = 1e9  # operations, a tenth of a second's worth, that sparse units get before any others move
PRODUCT_AXES = 15  # with more, products wait longer: their first round costs the square of the dimension
AIM = 0.4  # selecting and moving go on to this share of the residual that would just do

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


@dataclass(frozen=True, eq=False)
class Line:
    """One line of the search: its design, its last fit, and how well it is doing."""

    kind: Kind | None  # of the units that it moves
    design: Design
    found: NetworkEstimate | None  # of the fit to that design, once there is one
    work: float
    moves: bool  # whether its next round moves units, rather than adds sparse ones
    oversampling: float = 1.0
    stalls: int = 0
    mark: float = np.inf  # the residual when it last gained
    seconds: float = 0.0  # of its last round
    leads: bool = False  # whether that round gained well
    proven: bool = False  # whether moving has ever gained

    @property
    def moved_kind(self) -> Kind | None:
        """Return the kind of the units which its next round moves, if it moves any."""
        return self.kind if self.moves else None

    def claim(self, best: NetworkEstimate) -> float:
        """The line with the least has the next round."""
        if self.leads and self.found is best:
            return 0.0
        behind = np.inf if self.found is None else self.found.residual / (best.residual + 1e-300)
        return self.work * min(np.sqrt(behind), MOST_HANDICAP)


class Milestone(NamedTuple):
    began: float  # when a round did
    excess: float  # the best error by then, over the goal


@dataclass(frozen=True, eq=False)
class Search:
    """A plan in high dimension: the units themselves, and the lines of search. The first line proposed them."""

    design: Design
    lines: tuple[Line, ...] = ()
    progress: tuple[Milestone, ...] = ()

    def restarted(self) -> Search:
        return Search(self.design)

    def layout(self, task: Task) -> FitLayout:
        space = _space_of(task.stage, self.design)
        names = [_name(basis) for basis in space.bases[0]]
        oversampling = self.lines[0].oversampling if self.lines else 1.0
        return FitLayout(space, names, _densities_for(task, space.size, oversampling))


def searched(task: Task, rounds: Sequence[NetworkRound]) -> Search | Reason:
    """Return the next design to fit, or the reason to stop."""
    plan, found = rounds[-1]
    best = min((other for _, other in rounds), key=lambda other: other.residual)
    lines = [_judged(plan, found), *plan.lines[1:]] if plan.lines else _first_lines(task, plan.design, found)
    progress = (*plan.progress, Milestone(now(), best.error / (task.goal(best.size) + 1e-300)))
    if len(progress) > 2 and agreed(best.is_at_rounding):
        return "rounding"
    stop: Reason = "stall"
    while lines := [line for line in lines if line.stalls < PATIENCE]:
        if agreed(_is_hopeless(progress, task.run.deadline)):
            break
        line = lines.pop(int(agreed(np.argmin([line.claim(best) for line in lines]))))
        if task.run.seconds_left < SLOWING * line.seconds:
            stop = "time"
            continue
        design, work = _proposal(task, line)
        line = replace(line, work=line.work + work, leads=False)
        if design is not None:
            return Search(design, (line, *lines), progress)
        lines.append(replace(line, moves=not line.moves, stalls=line.stalls + 1))
    return stop


def _first_lines(task: Task, design: Design, found: NetworkEstimate) -> list[Line]:
    """The design may be that of the window before, or of a checkpoint. Other lines start from the first."""
    kind = None if design.moving is None else type(design.moving)
    lines = [Line(kind, design, found, work=0.0, moves=kind is not None)]
    first = first_design(task.stage)
    at_first = found if kind is None and design.terms == first.terms else None
    waits = {None: 1.0, Waves: 1.0, Separable: max(1.0, task.problem.setting.dim / PRODUCT_AXES) ** 2}
    for other, wait in waits.items():
        if other is not kind:
            lines.append(Line(other, first, at_first, work=wait * HEAD_START, moves=True))
    return lines


def _proposal(task: Task, line: Line) -> Proposal:
    """The design that the line wants fitted next."""
    found = line.found
    if found is None or agreed(found.error <= task.goal(found.size)):  # it only needs a second opinion
        return Proposal(line.design)
    enough = AIM * task.goal(found.size) / (found.alignment * found.amplification)
    if line.moved_kind is not None:
        return _by_moving(task, line.design, found, line.moved_kind, enough)
    return _by_selecting(task, line.design, found, line.oversampling, enough)


def _judged(plan: Search, found: NetworkEstimate) -> Line:
    """The line that proposed the plan, now that its fit is known."""
    line, fit = plan.lines[0], found.fit
    work = line.work + _fitting_cost(fit.description["points"], fit.space.size, fit.problem.setting.dim)
    line = replace(line, work=work, seconds=now() - plan.progress[-1].began)
    if line.found is None:
        return replace(line, found=found)
    residual, training, earlier = agreed((found.residual, fit.training, line.found.residual))
    mark = earlier if line.mark == np.inf else line.mark
    moved, gained = line.moved_kind is not None, residual < mark / LEAST_GAIN
    if gained:
        line = replace(line, stalls=0, mark=residual, proven=line.proven or moved)
    else:
        line = replace(line, stalls=line.stalls + 1, mark=mark)
    if residual > OVERFIT * training or not (gained or moved):
        line = replace(line, oversampling=min(2 * line.oversampling, MOST_OVERSAMPLING))
    line = replace(line, leads=residual < earlier / GOOD_GAIN)
    if not line.leads and line.proven:  # until then, adding sparse units would only repeat another line
        line = replace(line, moves=not line.moves)
    return replace(line, design=plan.design, found=found) if residual < OVERFIT * earlier else line


def _is_hopeless(progress: Sequence[Milestone], deadline: float) -> bool:
    """Whether the error, falling as a power of the time as it has lately, would end far off."""
    began, last = progress[0].began, progress[-1]
    spent, allowed = last.began - began, deadline - began
    has_tried = spent >= max(FAIR_TRY * allowed, LEAST_TRY) and len(progress) >= LEAST_ROUNDS
    if not has_tried or not 1 < last.excess < np.inf:
        return False
    earlier = min(then.excess for then in progress if then.began - began <= spent / LATELY)
    power = np.log(max(earlier / last.excess, 1)) / np.log(LATELY)
    return bool(np.log(last.excess) > HOPE * power * np.log(allowed / spent))


def _name(basis: Basis) -> str:
    if isinstance(basis, Sparse):
        return "sparse products" if basis.profile is None else "radial products"
    return {Oblique: "oblique products", Waves: "moving waves", Separable: "moving products"}[type(basis)]


class Proposal(NamedTuple):
    design: Design | None = None  # None if it would be too large
    work: float = 0.0  # operations that it took to find


def _space_of(stage: Stage, design: Design) -> NetworkSpace:
    modes, moving = modes_of(stage), design.moving
    if isinstance(moving, Separable):  # it may come from another window of time
        moving = replace(moving, modes=modes)
    shared = () if moving is None else (moving,)
    return NetworkSpace((stage.body.shape,), ((*design.bases(modes, design.terms), *shared),))


def _densities_for(task: Task, unknowns: float, oversampling: float = 1.0) -> list[Density]:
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


def _fitting_cost(points: int, units: int, dim: int) -> float:
    """The operations of sampling, filling and factorising a matrix."""
    return points * (2.0 * units**2 + VALUE_COST * (units + 2 * dim))


def _by_selecting(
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
    densities = _densities_for(task, unknowns, max(1.0, oversampling * size / unknowns))
    constraints = constraints_at(task, densities)
    better = pursuit.reselected(first_design(task.stage), candidates, constraints, enough, task.run.deadline)
    screening = VALUE_COST * found.fit.description["points"] * SCREENED_PER_UNIT * size
    return Proposal(better, _fitting_cost(sum(map(len, constraints)), unknowns, dim) + screening)


def _by_moving(task: Task, design: Design, found: NetworkEstimate, kind: Kind, enough: float) -> Proposal:
    """The design with more moving units of this kind, and all of them moved."""
    moving = _seeded(task, design, found, kind)
    fixed, weights = _space_of(task.stage, replace(design, moving=None)), moving.weights.size
    densities = _densities_for(task, fixed.size + weights / (1 + weights / MOST_COUNTED_WEIGHTS))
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
