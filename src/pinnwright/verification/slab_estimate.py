"""How wrong a fit on a slab may be. Every factor in its estimate and in its error bars is here.

    error = the root sum of squares of that of its cells, that in time, and what it inherits

The first is as in a steady fit, with what the projection at the slab's start lost. The one in time is read off
the jump there. Errors are handed on as random fields of the right size, which the equation
itself then damps or amplifies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.slabs.field import Slab
from pinnwright.slabs.fit import ERROR_FIELDS, SlabFit, size_of
from pinnwright.slabs.mesh import Mesh
from pinnwright.verification.carrying import outruns_slab
from pinnwright.verification.cell_estimate import BAR_SAFETY, CellEstimate, cell_estimate
from pinnwright.verification.estimate import VALUE_ROUNDING

LEAST_ALIGNMENT = 0.1  # more than for a steady fit, since most slabs take theirs from an earlier one
LEAST_BAR = 2.0  # of the worst case: twice a steady fit's, since there are half as many random fields
INHERITED_BAR = 7.0  # of an inherited error, which has an alignment in it: about LEAST_BAR of its worst case
TIME_SAFETY = 1.5  # the jump gives the error in time to within this, where it is not too large
TIME_BAR = 1.0  # of the jump: just after a sudden start the error at a point is nearly that


@dataclass(frozen=True)
class Legacy:
    """What the slabs so far have shown."""

    alignment: float = 1.0  # the last that was measured
    newest: float = 0.0  # the size of the error that the last slab added
    older: float = 0.0  # and of those before it
    # For waves, the sum of their errors: cells damp short waves that the equation keeps.
    undamped: float = 0.0


@dataclass(frozen=True, eq=False)
class SlabEstimate:
    """Sizes are root mean squares over the slab."""

    fit: SlabFit
    cells: CellEstimate  # what was lost at the start counts in its shares
    in_time: float
    at_end: float  # in time, at the slab's end, where it is far smaller
    inherited: float
    lasting: float  # the share of the last slab's own error that is left at this one's end
    growth: float  # the same for the older errors, of which only what lasts or grows is left
    is_outrun: bool  # whether a drift turns some mode faster than the slab follows

    @property
    def size(self) -> float:
        return self.cells.size

    @property
    def residual(self) -> float:
        return self.cells.worst

    @property
    def own(self) -> float:
        return float(np.hypot(self.cells.error, self.in_time)) + self.fit.unsolved

    @property
    def error(self) -> float:
        return float(np.hypot(self.own, self.inherited))


def _as_values(fit: SlabFit, sizes: Array) -> Array:
    """From (orders, ...): a wave's rate counts for what it adds to the value before it turns."""
    return np.linalg.norm(np.moveaxis(sizes, 0, -1) / fit.rate ** np.arange(len(sizes)), axis=-1)


def _next_mode(fit: SlabFit) -> Array:
    """The first mode that is missing, going by two before it. It stands in where the jump is zero by chance."""
    lower, upper = fit.mesh.norms(fit.solution.modes[[-4, -2]])
    return fit.solution.modes[-2] * min(1.0, upper / (lower or 1.0))


def _is_outrun(fit: SlabFit) -> bool:
    places = np.array([[*cell.witness, fit.span.start + fit.span.length / 2] for cell in fit.mesh.cells])
    return outruns_slab(fit.mesh.fitted[0].problem, places, fit.span.length)


def _off_at_end(fit: SlabFit, may_decay: bool) -> Array:
    """(orders, units): about the error in time at the slab's end.

    Start a second function from the solution's jump. For what varies slowly the error is about that one's own
    jump, and for what decays within the slab it is that one's end. Each overstates the other kind.
    """
    ends, jumps = fit.from_jump.ends, fit.from_jump.jumps
    has_decayed = may_decay and fit.mesh.norms(ends[0]) < fit.mesh.norms(jumps[0])
    return TIME_SAFETY * (ends if has_decayed else jumps)


def slab_estimate(fit: SlabFit, others: Sequence[SlabEstimate], legacy: Legacy) -> SlabEstimate:
    """`others` are of other fits to the same slab, oldest first."""
    mesh = fit.mesh
    cells = cell_estimate(fit.in_space, None, [other.cells for other in others])
    alignment = legacy.alignment if cells.reference is None else max(cells.alignment, LEAST_ALIGNMENT)
    shares = np.hypot(cells.shares, _as_values(fit, fit.lost) / alignment)
    is_outrun = _is_outrun(fit)
    lasts = 1.0 if is_outrun else np.linalg.norm(fit.radau.lift)  # of the jump, in a mean over the slab
    in_time = max(mesh.norms(fit.solution.jumps[0]) * lasts, mesh.norms(_next_mode(fit)))
    inherited = size_of(mesh, fit.older.modes) + size_of(mesh, fit.newest.modes)
    return SlabEstimate(
        fit,
        replace(cells, shares=shares, alignment=alignment),
        TIME_SAFETY * float(in_time),
        float(_as_values(fit, mesh.norms(fit.from_jump.jumps))),
        max(inherited, legacy.undamped),
        size_of(mesh, fit.newest.ends[0]) / legacy.newest if legacy.newest else 1.0,
        size_of(mesh, fit.older.ends[0]) / legacy.older if legacy.older else 1.0,
        is_outrun,
    )


def _added(mesh: Mesh, one: Array, other: Array) -> float:
    """The factor on the sum of two sets of error fields that makes it as large as if they had one sign."""
    return (size_of(mesh, one) + size_of(mesh, other)) / (size_of(mesh, one + other) or 1.0)


def handed_on(found: SlabEstimate, legacy: Legacy, carries_waves: bool) -> tuple[Array, Legacy]:
    """(orders, COLUMNS, units) for the next slab.

    A slab's own error joins the older ones only a slab later, when what decays at once has gone.
    """
    fit, mesh, alignment = found.fit, found.fit.mesh, found.cells.alignment
    older = (fit.older.ends + fit.newest.ends) * _added(mesh, fit.older.ends[0], fit.newest.ends[0])
    in_time = _off_at_end(fit, may_decay=not (carries_waves or found.is_outrun))
    newest = alignment * fit.from_noise.ends + fit.from_loss.ends + in_time[:, None]
    own = max(size_of(mesh, newest[0]), float(np.linalg.norm(_as_values(fit, fit.lost))))
    undamped = legacy.undamped + own if carries_waves else 0.0
    ends = np.concatenate([fit.solution.ends[:, None], older, newest], axis=1)
    return ends, Legacy(alignment, size_of(mesh, newest[0]), size_of(mesh, older[0]), undamped)


def slab_spread(found: SlabEstimate) -> Slab:
    """The bundle for the error bars: random fields for the errors in space, and three for those in time."""
    fit, count = found.fit, ERROR_FIELDS + 3
    modes, inherited = len(fit.solution.modes), fit.older.modes + fit.newest.modes
    inherited *= found.inherited / (size_of(fit.mesh, inherited) or 1.0)
    in_space = INHERITED_BAR * (inherited + fit.from_loss.modes)
    in_space += max(BAR_SAFETY * found.cells.alignment, LEAST_BAR) * fit.from_noise.modes
    floor = fit.unsolved + (fit.mesh.carved.terrain.problem.frame.grain + VALUE_ROUNDING) * found.size
    mosaic = fit.mesh.mosaic(np.vstack([*in_space.swapaxes(0, 1), fit.solution.jumps[0], _next_mode(fit)]))

    profiles = np.zeros((count, ERROR_FIELDS * modes + 2, modes))
    profiles[:ERROR_FIELDS, :-2] = (
        np.eye(ERROR_FIELDS * modes).reshape(-1, ERROR_FIELDS, modes).swapaxes(0, 1)
    )
    profiles[:ERROR_FIELDS] /= np.sqrt(ERROR_FIELDS)
    profiles[-3, -2, 0], profiles[-2, -2] = TIME_BAR, TIME_BAR * fit.radau.lift
    profiles[-1, -1, 0] = BAR_SAFETY
    floors = floor * (np.arange(profiles.shape[1]) % modes == 0)
    return Slab(fit.span.start, fit.span.end, mosaic.plus(floors), np.sqrt(count) * profiles)


def slab_basis(alignment: float) -> str:
    """What the estimate rests on, in words."""
    return (
        "In each cell of each slab of time, the residual of the equation, the conditions and the joins on fresh "
        f"points, times the most that it can do to the solution; in all, times up to {alignment:.2g}, from the "
        "distance to coarser fits. Each slab adds its error in time, and what those before it pass on. "
        "Sampled, not proved."
    )
