"""Growing the network in high dimension, where the residual must choose the units one by one.

Three lines of search share the work: sparse units alone, waves whose frequencies move, and products whose
factors move. Each round goes to the line that has had least work, allowing for how well it is doing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.errors import quote
from pinnwright.fitting.assembly import Model, blocks
from pinnwright.fitting.least_squares import OutOfTime
from pinnwright.fitting.projection import CONJUGATE_STEPS, DENSE_WEIGHTS, Projection
from pinnwright.fitting.team import agreed, now
from pinnwright.methods import seeding
from pinnwright.methods.families.sparse import first_design, modes_of
from pinnwright.methods.growth import OVERFIT, ROUNDING, STEADY, Growth
from pinnwright.methods.plan import Plan
from pinnwright.methods.screening import reselected, shortlist
from pinnwright.methods.sensitivity import feeds, least_amplification
from pinnwright.methods.trial import Trial
from pinnwright.models.design import Design
from pinnwright.models.moving import Separable, Waves
from pinnwright.models.sparse import Sparse
from pinnwright.problem.collocation import Density
from pinnwright.problem.rows import Basis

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
STANDARD_ERRORS = 2.0  # of the sampled residual, added to it


@dataclass(eq=False)
class _Line:
    kind: type[Waves] | type[Separable] | None  # of the units that it moves
    design: Design
    trial: Trial
    work: float
    moves: bool  # whether its next round moves units, rather than adds sparse ones
    oversampling: float = 1.0
    stalls: int = 0
    mark: float = np.inf  # the residual when it last gained
    seconds: float = 0.0  # of its last round
    leads: bool = False  # whether that round gained well
    proven: bool = False  # whether moving has ever gained

    def claim(self, best: Trial) -> float:
        """The line with the least has the next round."""
        if self.leads and self.trial is best:
            return 0.0
        return self.work * min(np.sqrt(self.trial.residual / (best.residual + 1e-300)), MOST_HANDICAP)


@dataclass(eq=False)
class Pursuit(Growth):
    """`doubt` is told why the error cannot be estimated, if it cannot."""

    doubt: Callable[[str], object] = lambda reason: None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.modes, self.first = modes_of(self.stage), first_design(self.stage)
        self._seen: list[tuple[int, float]] = []  # each fit's size and amplification
        self._floor: float | None = None

    def _model(self, design: Design) -> Model:
        moving = () if design.moving is None else (design.moving,)
        bases = tuple((*design.bases(self.modes, terms), *moving) for terms in design.terms)
        return Model(tuple(body.shape for body in self.stage.problem.regions), bases)

    def _densities(self, unknowns: float, oversampling: float) -> list[Density]:
        dim, regions = self.stage.problem.setting.dim, len(self.stage.regions)
        inside = max(LEAST_POINTS, POINTS_PER_UNIT * unknowns / regions)
        on_faces, boundary = POINTS_PER_AXIS * dim, self.stage.problem.boundary
        if len(boundary.conditions) == 1 and not self.stage.problem.data_switches:
            on_faces = min(on_faces, ALIKE_POINTS + 2 * dim)
        counts = oversampling * np.array([inside, max(inside, on_faces)])
        counts = np.minimum(counts, max(inside, MOST_ENTRIES / dim / 2))
        if not self.stage.problem.sides:
            counts[0] *= 2
        return [Density(counts[0], np.ones(dim), 1.0, counts[1])] * regions

    def fit(self, plan: Plan, deadline: float) -> Trial:
        if plan.design is None:
            return super().fit(plan, deadline)
        model = self._model(plan.design)
        densities = self._densities(model.size, plan.oversampling)
        trial = Trial(self.setup, model, densities, [], deadline, self.run.device)
        if self._floor is None:
            self._floor = least_amplification(trial)
            if self._floor == np.inf or (self.can_resonate(trial) and not feeds(trial)):
                text = quote(self.stage.problem.equation.form.text)
                self.doubt(
                    f"In this many dimensions there is no telling how near {text} is to an eigenvalue."
                )
                self._floor = 0.0
        if self._floor > trial.amplification:
            trial.sketch *= self._floor / trial.amplification
            trial.amplification = self._floor
        trial.alignment = _allowance(trial)
        self.names[trial] = [_name(basis) for bases in model.bases for basis in bases]
        self._seen.append((model.size, trial.amplification))
        self.trials.append((plan, trial))
        self.record(trial)
        return trial

    def is_steady(self, trial: Trial) -> bool:
        """Whether another fit agrees on the amplification, and no better one has found it larger."""
        others = [found for _, found in self._seen if found != trial.amplification or found == self._floor]
        return trial.amplification <= STEADY * max([*others, self.settled])

    def _is_done(self, trial: Trial) -> bool:
        return bool(agreed(trial.error <= self.goal(trial.size) and self.is_steady(trial)))

    def grow(self, plan: Plan) -> tuple[Plan, Trial]:
        design = plan.design or self.first
        if isinstance(design.moving, Separable):
            design = replace(design, moving=replace(design.moving, modes=self.modes))
        trial = self.fit(Plan(design=design), np.inf)
        kind = None if design.moving is None else type(design.moving)
        lines = [_Line(kind, design, trial, 0.0, kind is not None)]
        waits = {None: 1.0, Waves: 1.0, Separable: max(1.0, len(self.modes.half) / PRODUCT_AXES) ** 2}
        for other, wait in waits.items() if len(self.stage.regions) == 1 else ():
            lines += [_Line(other, self.first, trial, wait * HEAD_START, True)] * (other is not kind)
        try:
            self.stopped = self._pursue(lines)
        except OutOfTime:
            self.stopped = "time"
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        return self.best if self.stopped else self.trials[-1]

    def _pursue(self, lines: list[_Line]) -> str:
        """Rounds until the last fit is good enough, or the reason for ending short of that."""
        reason, floor, began = "stall", 10 * (ROUNDING + self.stage.problem.frame.grain), now()
        progress: list[tuple[float, float]] = []  # seconds, and the best error over the one wanted
        while not self._is_done(self.trials[-1][1]):
            best, started = self.best[1], now()
            progress.append((started - began, best.error / (self.goal(best.size) + 1e-300)))
            if len(progress) > 2 and agreed(best.residual <= floor * best.size):
                return "rounding"
            if not lines or agreed(_is_hopeless(progress, self.run.deadline - began)):
                return reason
            line = lines[int(agreed(np.argmin([line.claim(best) for line in lines])))]
            if started + 1.5 * line.seconds > self.run.deadline:
                reason, line.stalls = "time", PATIENCE
            else:
                self._round(line)
                line.seconds = now() - started
            lines = [line for line in lines if line.stalls < PATIENCE]
            # Each fit holds its points, so only those that may yet be wanted stay.
            wanted = [self.best[1], self.trials[0][1], self.trials[-1][1], *(line.trial for line in lines)]
            self.trials[:] = [pair for pair in self.trials if pair[1] in wanted]
            self.names = {trial: self.names[trial] for _, trial in self.trials}
        return ""

    def _round(self, line: _Line) -> None:
        if line.design is self.first and self.trials[0][0].design is not self.first and line.mark == np.inf:
            line.trial = self.fit(Plan(design=self.first), self.run.deadline)  # the run began further on
        before, moves = line.trial, line.moves and line.kind is not None
        enough = AIM * self.goal(before.size) / (before.alignment * before.amplification)
        design: Design | None = line.design  # if it is good enough, it only needs a second opinion
        if agreed(before.error > self.goal(before.size)):
            design = self._moved(line, enough) if moves else self._selected(line, enough)
        line.leads = False
        if design is None:
            line.moves, line.stalls = not line.moves, line.stalls + 1
            return
        trial = self.fit(Plan(oversampling=line.oversampling, design=design), self.run.deadline)
        line.work += _cost(trial.points, trial.model.size, len(self.modes.half))
        residual, training, earlier = agreed((trial.residual, trial.training, before.residual))
        line.mark = earlier if line.mark == np.inf else line.mark
        gained, line.leads = residual < line.mark / LEAST_GAIN, residual < earlier / GOOD_GAIN
        line.stalls, line.mark = (0, residual) if gained else (line.stalls + 1, line.mark)
        if residual > OVERFIT * training or not (gained or moves):
            line.oversampling = min(2 * line.oversampling, MOST_OVERSAMPLING)
        line.proven = line.proven or (moves and gained)
        if not line.leads and line.proven:  # until then, adding sparse units would only repeat another line
            line.moves = not line.moves
        if residual < OVERFIT * earlier:
            line.design, line.trial = design, trial

    def _selected(self, line: _Line, enough: float) -> Design | None:
        """The line's design with more sparse units."""
        size, dim = line.trial.model.size, len(self.modes.half)
        count = min(max(LEAST_SHORTLIST, 2 * size, min(3 * dim, dim + 300)), MOST_TERMS - size)
        if count < size // 10:
            return None
        candidates = shortlist(line.trial, line.design, self.modes, count)
        unknowns = size + len(candidates)
        densities = self._densities(unknowns, max(1.0, line.oversampling * size / unknowns))
        constraints = self.setup.collocation.sample(densities, self.setup.rng)
        line.work += _cost(sum(map(len, constraints)), unknowns, dim)
        line.work += VALUE_COST * line.trial.points * 6 * size
        known = line.trial, line.design, self.first, self.modes
        return reselected(*known, candidates, constraints, enough, self.run.deadline)

    def _moved(self, line: _Line, enough: float) -> Design | None:
        """The line's design with more moving units, and all of them moved."""
        rng, trial, old = self.setup.rng, line.trial, line.design.moving
        start: Waves | Separable
        if line.kind is Waves:
            start = seeding.more_waves(self.stage, self.modes, old if isinstance(old, Waves) else None, rng)
        else:
            residual = trial.residual / (trial.size + 1e-300)
            start = seeding.more_products(
                self.modes, old if isinstance(old, Separable) else None, residual, rng
            )
        design = replace(line.design, moving=None)
        fixed, weights, dim = self._model(design), start.weights.size, len(self.modes.half)
        densities = self._densities(fixed.size + weights / (1 + weights / (3 * DENSE_WEIGHTS)), 1.0)
        points, factored = 2.5 * densities[0].boundary, isinstance(start, Waves) and weights > DENSE_WEIGHTS
        width = 2 * start.size if factored else weights
        if len(start.weights) > MOST_WAVES or width > MOST_FACTOR_WEIGHTS or points * width > MOST_ENTRIES:
            return None
        constraints, nulls = self.setup.collocation.sample(densities, rng), len(self.setup.nulls)
        stack = blocks(fixed, constraints, lambda c: np.vstack([trial._sources(c), c.target]), nulls + 1)
        matrix = np.vstack(list(stack))
        each = (
            8 * CONJUGATE_STEPS * weights if factored else weights * (weights + 4 * fixed.size + VALUE_COST)
        )
        deadline = self.run.deadline - (1 - MOVING_SHARE) * self.run.seconds_left
        held, target, ends = matrix[:, :-1], matrix[:, -1], np.cumsum([len(c) for c in constraints])[:-1]
        passes = [(held, np.ones(len(target)))]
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
            line.work += (steps + 1) * len(matrix) * (each + VALUE_COST * (4 * start.size + dim))
        return replace(design, moving=start.moved(agreed(start.weights)))


def _is_hopeless(progress: list[tuple[float, float]], allowed: float) -> bool:
    """Whether the error, falling as a power of the time as it has lately, would end far off."""
    spent, excess = progress[-1]
    if spent < max(FAIR_TRY * allowed, LEAST_TRY) or not 1 < excess < np.inf or len(progress) < 4 * PATIENCE:
        return False
    earlier = min(then for seconds, then in progress if seconds <= spent / 4 or seconds == progress[0][0])
    return bool(
        np.log(excess) > HOPE * np.log(max(earlier / excess, 1)) * np.log(allowed / spent) / np.log(4)
    )


def _name(basis: Basis) -> str:
    if isinstance(basis, Sparse):
        return "sparse products" if basis.profile is None else "radial products"
    return "moving waves" if isinstance(basis, Waves) else "moving products"


def _cost(points: int, units: int, dim: int) -> float:
    """The operations of sampling, filling and factorising a matrix."""
    return points * (2.0 * units**2 + VALUE_COST * (units + 2 * dim))


def _allowance(trial: Trial) -> float:
    """The factor that covers the sampling error of the fresh residual, whose tails may be long."""
    squares = [part**2 for part in trial.check.weighted]
    total = sum(part.sum() for part in squares)
    if not 0 < total < np.inf:
        return 1.0
    spread = np.sqrt(sum(len(part) * (part / total).var() for part in squares))
    return float(np.sqrt(1 + STANDARD_ERRORS * spread))
