"""Growing the network in high dimension, where the residual must choose the units one by one.

Three lines of search share the work: sparse units alone, waves whose frequencies move, and products whose
factors move. Each round goes to the line that has had least work, allowing for how well it is doing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.adaptive.fit import constraints_at
from pinnwright.adaptive.projection import CONJUGATE_STEPS, DENSE_WEIGHTS, Projection
from pinnwright.adaptive.screening import reselected, shortlist
from pinnwright.adaptive.seeding import more_products, more_waves
from pinnwright.adaptive.task import Layout, Round, Stop, Task
from pinnwright.discrete.assembly import blocks
from pinnwright.discrete.fits import null_sources
from pinnwright.discrete.points import Density
from pinnwright.discrete.space import Space
from pinnwright.linalg.team import agreed, now
from pinnwright.problem.rows import Basis
from pinnwright.units.design import Design
from pinnwright.units.family import Stage
from pinnwright.units.first_terms import first_design, modes_of
from pinnwright.units.moving import Separable, Waves
from pinnwright.units.oblique import Oblique
from pinnwright.units.sparse import Sparse
from pinnwright.verification.estimate import OVERFIT, Estimate

LEAST_POINTS = 500  # inside, and again on the boundary: fewer say too little of a residual with long tails
POINTS_PER_UNIT = 2.5  # likewise; random points need more than the lattices' even ones
POINTS_PER_AXIS = 12  # on the boundary: six for each face of a box, so that hardly any goes unseen
ALIKE_POINTS = 1000  # or this many and one a face, if one formula holds on them all
MOST_ENTRIES = 25e6  # coordinates in one sample, or entries of one Jacobian: 200 MB
MOST_TERMS, MOST_WAVES, MOST_FACTOR_WEIGHTS = 2500, 200, 1500  # past these one round takes a minute
LEAST_SHORTLIST = 150
STEPS = 40  # of Levenberg-Marquardt in a round; the next round goes on with more units
GOOD_GAIN = 3.0  # a round that lowers the residual this much is followed by one of its own kind
LEAST_GAIN = 1.25  # a line ends after `PATIENCE` rounds that do not gain this much between them
PATIENCE = 3
MOST_OVERSAMPLING = 8.0  # points double when a round gains nothing, since weak terms hide in the noise
FAIR_TRY = 0.2  # of the time allowed; after it, a search whose pace cannot reach the tolerance ends
LEAST_TRY = 8.0  # seconds: every line has had a few rounds by then
HOPE = 3.0  # the pace may yet improve by this factor
MOST_HANDICAP = 12.0  # a line that is far behind still gets one part in this many of the work
HEAD_START = 1e9  # operations, a tenth of a second's worth, that sparse units get before any others move
PRODUCT_AXES = 15  # with more, products wait longer: their first round costs the square of the dimension
MOVING_SHARE = 0.6  # of the time left, for one round of moving; its result must still be fitted
TEMPER = 10.0  # in medians: data beyond this are held down while a first product finds its way
VALUE_COST = 300.0  # a unit's value at a point, in the operations of a matrix product
AIM = 0.4  # selecting and moving go on to this share of the residual that would just do


@dataclass(frozen=True, eq=False)
class Line:
    kind: type[Waves] | type[Separable] | None  # of the units that it moves
    design: Design
    found: Estimate | None  # of the fit to that design, once there is one
    work: float
    moves: bool  # whether its next round moves units, rather than adds sparse ones
    oversampling: float = 1.0
    stalls: int = 0
    mark: float = np.inf  # the residual when it last gained
    seconds: float = 0.0  # of its last round
    leads: bool = False  # whether that round gained well
    proven: bool = False  # whether moving has ever gained

    def claim(self, best: Estimate) -> float:
        """The line with the least has the next round."""
        if self.leads and self.found is best:
            return 0.0
        behind = np.inf if self.found is None else self.found.residual / (best.residual + 1e-300)
        return self.work * min(np.sqrt(behind), MOST_HANDICAP)


@dataclass(frozen=True, eq=False)
class Search:
    """A plan in high dimension: the units themselves, and the lines of search. The first line proposed them."""

    design: Design
    lines: tuple[Line, ...] = ()
    progress: tuple[tuple[float, float], ...] = ()  # when each round began, and the best error over the goal

    def restarted(self) -> Search:
        return Search(self.design)

    def layout(self, task: Task) -> Layout:
        space = space_of(task.stage, self.design)
        names = [_name(basis) for bases in space.bases for basis in bases]
        return Layout(
            space, names, _densities(task, space.size, self.lines[0].oversampling if self.lines else 1.0)
        )


def space_of(stage: Stage, design: Design) -> Space:
    modes, moving = modes_of(stage), design.moving
    if isinstance(moving, Separable):  # it may come from another window of time
        moving = replace(moving, modes=modes)
    bases = tuple(
        (*design.bases(modes, terms), *([] if moving is None else [moving])) for terms in design.terms
    )
    return Space(tuple(body.shape for body in stage.problem.regions), bases)


def _densities(task: Task, unknowns: float, oversampling: float) -> list[Density]:
    problem = task.problem
    dim, regions = problem.setting.dim, len(problem.regions)
    inside = max(LEAST_POINTS, POINTS_PER_UNIT * unknowns / regions)
    on_faces = POINTS_PER_AXIS * dim
    if len(problem.boundary.conditions) == 1 and not problem.data_switches:
        on_faces = min(on_faces, ALIKE_POINTS + 2 * dim)
    counts = oversampling * np.array([inside, max(inside, on_faces)])
    counts = np.minimum(counts, max(inside, MOST_ENTRIES / dim / 2))
    if not problem.sides:
        counts[0] *= 2
    return [Density(counts[0], np.ones(dim), 1.0, counts[1])] * regions


def searched(task: Task, rounds: Sequence[Round]) -> Search | Stop:
    plan, found = rounds[-1]
    best = min((other for _, other in rounds), key=lambda other: other.residual)
    lines = [_judged(plan, found), *plan.lines[1:]] if plan.lines else _first_lines(task, plan.design, found)
    progress = (*plan.progress, (now(), best.error / (task.goal(best.size) + 1e-300)))
    if len(progress) > 2 and agreed(task.is_at_rounding(best)):
        return Stop("rounding")
    stop = Stop("stall")
    while lines := [line for line in lines if line.stalls < PATIENCE]:
        if agreed(_is_hopeless(progress, task.run.deadline)):
            break
        line = lines.pop(int(agreed(np.argmin([line.claim(best) for line in lines]))))
        if task.run.seconds_left < 1.5 * line.seconds:
            stop = Stop("time")
            continue
        design, work = _proposal(task, line)
        line = replace(line, work=line.work + work, leads=False)
        if design is not None:
            return Search(design, (line, *lines), progress)
        lines.append(replace(line, moves=not line.moves, stalls=line.stalls + 1))
    return stop


def _first_lines(task: Task, design: Design, found: Estimate) -> list[Line]:
    """The design may be that of the window before, or of a checkpoint. Other lines start from the first."""
    kind, first = None if design.moving is None else type(design.moving), first_design(task.stage)
    lines = [Line(kind, design, found, 0.0, kind is not None)]
    waits = {None: 1.0, Waves: 1.0, Separable: max(1.0, task.problem.setting.dim / PRODUCT_AXES) ** 2}
    at_first = found if kind is None and design.terms == first.terms else None
    for other, wait in waits.items():
        if other is not kind and len(task.problem.regions) == 1:
            lines.append(Line(other, first, at_first, wait * HEAD_START, True))
    return lines


def _proposal(task: Task, line: Line) -> tuple[Design | None, float]:
    """The design that the line wants fitted next, if it can offer one, and the work of finding it."""
    before = line.found
    if before is None or agreed(before.error <= task.goal(before.size)):  # it only needs a second opinion
        return line.design, 0.0
    enough = AIM * task.goal(before.size) / (before.alignment * before.amplification)
    if line.moves and line.kind is not None:
        return _moved(task, line, before, enough)
    return _selected(task, line, before, enough)


def _judged(plan: Search, found: Estimate) -> Line:
    """The line that proposed the plan, now that its fit is known."""
    line, fit = plan.lines[0], found.fit
    work = line.work + _cost(fit.description["points"], fit.space.size, fit.problem.setting.dim)
    line = replace(line, work=work, seconds=now() - plan.progress[-1][0])
    if line.found is None:
        return replace(line, found=found)
    residual, training, earlier = agreed((found.residual, fit.training, line.found.residual))
    mark = earlier if line.mark == np.inf else line.mark
    moved = line.moves and line.kind is not None
    gained, leads = residual < mark / LEAST_GAIN, residual < earlier / GOOD_GAIN
    line = replace(line, leads=leads, proven=line.proven or (moved and gained))
    stalls = 0 if gained else line.stalls + 1
    line = replace(line, stalls=stalls, mark=residual if gained else mark)
    if residual > OVERFIT * training or not (gained or moved):
        line = replace(line, oversampling=min(2 * line.oversampling, MOST_OVERSAMPLING))
    if not leads and line.proven:  # until then, adding sparse units would only repeat another line
        line = replace(line, moves=not line.moves)
    return replace(line, design=plan.design, found=found) if residual < OVERFIT * earlier else line


def _selected(task: Task, line: Line, found: Estimate, enough: float) -> tuple[Design | None, float]:
    """The line's design with more sparse units."""
    size, dim, modes = found.fit.space.size, task.problem.setting.dim, modes_of(task.stage)
    count = min(max(LEAST_SHORTLIST, 2 * size, min(3 * dim, dim + 300)), MOST_TERMS - size)
    if count < size // 10:
        return None, 0.0
    candidates = shortlist(found, line.design, modes, count)
    unknowns = size + len(candidates)
    constraints = constraints_at(
        task, _densities(task, unknowns, max(1.0, line.oversampling * size / unknowns))
    )
    work = (
        _cost(sum(map(len, constraints)), unknowns, dim)
        + VALUE_COST * found.fit.description["points"] * 6 * size
    )
    known = found.fit, line.design, first_design(task.stage), modes
    return reselected(*known, candidates, constraints, enough, task.run.deadline), work


def _moved(task: Task, line: Line, found: Estimate, enough: float) -> tuple[Design | None, float]:
    """The line's design with more moving units, and all of them moved."""
    old, dim, modes = line.design.moving, task.problem.setting.dim, modes_of(task.stage)
    start: Waves | Separable
    if line.kind is Waves:
        start = more_waves(task.stage, modes, old if isinstance(old, Waves) else None, task.rng)
    else:
        residual = found.residual / (found.size + 1e-300)
        start = more_products(modes, old if isinstance(old, Separable) else None, residual, task.rng)
    design = replace(line.design, moving=None)
    fixed, weights = space_of(task.stage, design), start.weights.size
    densities = _densities(task, fixed.size + weights / (1 + weights / (3 * DENSE_WEIGHTS)), 1.0)
    factored = isinstance(start, Waves) and weights > DENSE_WEIGHTS
    points, width = 2.5 * densities[0].boundary, 2 * start.size if factored else weights
    if len(start.weights) > MOST_WAVES or width > MOST_FACTOR_WEIGHTS or points * width > MOST_ENTRIES:
        return None, 0.0
    constraints, nulls = constraints_at(task, densities), found.fit.nulls
    stack = blocks(
        fixed, constraints, lambda c: np.vstack([null_sources(nulls, c), c.target]), len(nulls) + 1
    )
    matrix = np.vstack(list(stack))
    each = 8 * CONJUGATE_STEPS * weights if factored else weights * (weights + 4 * fixed.size + VALUE_COST)
    deadline = task.run.deadline - (1 - MOVING_SHARE) * task.run.seconds_left
    held, target, ends = matrix[:, :-1], matrix[:, -1], np.cumsum([len(c) for c in constraints])[:-1]
    passes, work = [(held, np.ones(len(target)))], 0.0
    if old is None and line.kind is Separable:
        # A first product finds its way alone, since the other units would take the slope that leads it,
        # and with the largest data held down, since it would settle on their few points.
        typical = np.median(np.abs(target[target != 0])) if target.any() else 1.0
        passes.insert(0, (held[:, fixed.size :], 1 / (1 + np.abs(target) / (TEMPER * typical))))
    for columns, scale in passes:
        parts = zip(constraints, np.split(scale, ends), strict=True)
        groups = [[rows.times(c.weight * part) for rows in c.terms] for c, part in parts]
        projection = Projection(start, groups, scale[:, None] * columns, scale * target)  # type: ignore[type-var]
        start, steps = projection.minimise(STEPS, enough, deadline)
        work += (steps + 1) * len(matrix) * (each + VALUE_COST * (4 * start.size + dim))
    return replace(design, moving=start.moved(agreed(start.weights))), work


def _is_hopeless(progress: Sequence[tuple[float, float]], deadline: float) -> bool:
    """Whether the error, falling as a power of the time as it has lately, would end far off."""
    began, excess = progress[0][0], progress[-1][1]
    spent, allowed = progress[-1][0] - began, deadline - began
    if spent < max(FAIR_TRY * allowed, LEAST_TRY) or not 1 < excess < np.inf or len(progress) < 4 * PATIENCE:
        return False
    earlier = min(then for seconds, then in progress if seconds - began <= spent / 4)
    return bool(
        np.log(excess) > HOPE * np.log(max(earlier / excess, 1)) * np.log(allowed / spent) / np.log(4)
    )


def _name(basis: Basis) -> str:
    if isinstance(basis, Oblique):
        return "oblique products"
    if isinstance(basis, Sparse):
        return "sparse products" if basis.profile is None else "radial products"
    return "moving waves" if isinstance(basis, Waves) else "moving products"


def _cost(points: int, units: int, dim: int) -> float:
    """The operations of sampling, filling and factorising a matrix."""
    return points * (2.0 * units**2 + VALUE_COST * (units + 2 * dim))
