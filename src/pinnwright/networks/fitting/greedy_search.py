"""Growing the network in high dimension, where the residual must choose the units one by one.

Three lines of search share the work: sparse units alone, waves whose frequencies move, and products whose
factors move. Each round goes to the line that has had least work, allowing for how well it is doing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pinnwright.linalg.team import agreed, now
from pinnwright.networks.fitting.estimate import OVERFIT, NetworkEstimate
from pinnwright.networks.fitting.proposals import (
    Kind,
    Proposal,
    by_moving,
    by_selecting,
    densities_for,
    fitting_cost,
    space_of,
)
from pinnwright.networks.fitting.task import FitLayout, NetworkRound, Stop, Task
from pinnwright.networks.units.design import Design
from pinnwright.networks.units.first_terms import first_design
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.oblique import Oblique
from pinnwright.networks.units.sparse import Sparse
from pinnwright.problem.rows import Basis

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
        space = space_of(task.stage, self.design)
        names = [_name(basis) for basis in space.bases[0]]
        oversampling = self.lines[0].oversampling if self.lines else 1.0
        return FitLayout(space, names, densities_for(task, space.size, oversampling))


def searched(task: Task, rounds: Sequence[NetworkRound]) -> Search | Stop:
    """Return the next design to fit, or the reason to stop."""
    plan, found = rounds[-1]
    best = min((other for _, other in rounds), key=lambda other: other.residual)
    lines = [_judged(plan, found), *plan.lines[1:]] if plan.lines else _first_lines(task, plan.design, found)
    progress = (*plan.progress, Milestone(now(), best.error / (task.goal(best.size) + 1e-300)))
    if len(progress) > 2 and agreed(task.is_at_rounding(best)):
        return Stop("rounding")
    stop = Stop("stall")
    while lines := [line for line in lines if line.stalls < PATIENCE]:
        if agreed(_is_hopeless(progress, task.run.deadline)):
            break
        line = lines.pop(int(agreed(np.argmin([line.claim(best) for line in lines]))))
        if task.run.seconds_left < SLOWING * line.seconds:
            stop = Stop("time")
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
        return by_moving(task, line.design, found, line.moved_kind, enough)
    return by_selecting(task, line.design, found, line.oversampling, enough)


def _judged(plan: Search, found: NetworkEstimate) -> Line:
    """The line that proposed the plan, now that its fit is known."""
    line, fit = plan.lines[0], found.fit
    work = line.work + fitting_cost(fit.description["points"], fit.space.size, fit.problem.setting.dim)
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
    if isinstance(basis, Oblique):
        return "oblique products"
    if isinstance(basis, Sparse):
        return "sparse products" if basis.profile is None else "radial products"
    return "moving waves" if isinstance(basis, Waves) else "moving products"
