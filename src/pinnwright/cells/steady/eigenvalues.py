"""An eigenvalue problem on cells: where the shift goes, the guards against a missed mode, and the eigenvalues' bars."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.estimate import BAR_SAFETY, SLOWEST, Estimate, Fit, extrapolation
from pinnwright.cells.factor import Inverse
from pinnwright.cells.rounds import CellPlan, Context, Round
from pinnwright.cells.steady.arnoldi import RitzPairs, ShiftInvert, balanced_weights, normalised, real_states
from pinnwright.cells.steady.refinement import Refinement, Solver
from pinnwright.cells.steady.result import result_of
from pinnwright.cells.system import System
from pinnwright.cells.terms import Parameters
from pinnwright.contract import MARGIN, Result
from pinnwright.problem.law import DAMPING, EIGENVALUE, at_eigenvalue
from pinnwright.problem.pencil import Pencil
from pinnwright.verification.report import Answer
from pinnwright.verification.stops import REASONS

GUARDS, GUARD_SHARE = 3, 0.3  # further modes, and for each wanted one: they show that none is left out
SOLVED_SHARE = 0.02  # of the goal: how far the iteration goes
ROUGH = 1e-3  # of an eigenvalue's distance from the shift: how far a search for one goes
SIGHTED = 0.01  # the residual under which a mode is one of the problem's, and not a mixture of far ones
PLACES = 12  # to either side of `near`, among which a shift is chosen
SHIFTS = 4  # that one solve may try
CYCLES, LAST_CYCLES = 3, 20  # of the iteration, at a shift that may yet move and at one that stays
BELOW = 0.15  # of the wanted eigenvalues' range: the shift's distance before the first
# A shift is moved if it is this many times nearer to an eigenvalue, or further from it, than it should be.
MISPLACED = 4.0
RUNG = 4.0  # from one shift to the next, in the search for an earlier eigenvalue
OFF_NEAR = 0.0137  # of the spacing and of `near`, which may well be an eigenvalue itself
TILT = 1e-3  # of its imaginary part, in the rank of an eigenvalue, so that a conjugate pair has an order
TOGETHER = 0.1  # modes whose eigenvalues are within this share are judged as a space
SAMPLES = 20_000  # of the cells' points, at which the spectrum's plane-wave bound is read
# Of a mode's error: the least share of its distance from the shift that an eigenvalue's bar is.
ERROR_SHARE = 0.1
# Of an eigenvalue's distance from that of two degrees less. One degree may gain nothing, if the mode is even in a cell.
LEAST_OF_SECOND = 0.01

COMPLEX = "Some of these eigenvalues are complex, or too sensitive to tell. For complex ones, give `near`."
UNSEARCHED = "It ended before the search for lower eigenvalues, so some may be missing."
TWO_SIDED = (
    "The eigenvalues have no limit on either side, so these are the nearest to zero. `near` chooses others."
)
REPEATS = "Modes {} share an eigenvalue, so any combination of them is a mode too."
CUT = (
    "Mode {} cannot be told from one that `count` leaves out, so it may be any combination of the two, and its "
    "values have no error bar. Raise `count`."
)


class ComplexModes(Exception):
    """Some of the eigenvalues near the number that was asked for are complex, though the problem is real."""


class ModeSolver(Solver):
    """The solver of one round's eigenvalue problem, by shifted block Arnoldi iteration."""

    def __init__(self, context: Context, pencil: Pencil, wanted: int):
        self.context, self.pencil, self.wanted = context, pencil, wanted
        self.goal, self.accuracy = MARGIN * context.run.tol, SOLVED_SHARE * context.run.tol
        self._parts = 1 + pencil.is_complex  # the real states of each mode
        self.shift: Any  # complex, if the problem is
        self.shift, self.spacing, self._fed = pencil.bottom()
        self.way = 1.0 if pencil.is_complex else float(np.sign(self.spacing))
        self._aside = np.exp(1j) if pencil.is_complex else 1.0  # the way in which the shift leaves `near`
        if pencil.near is not None:
            self.shift = pencil.near + OFF_NEAR * (self.spacing + OFF_NEAR * pencil.near) * self._aside
        self._home = self.shift
        self._is_fresh = False  # whether the next solve forgets the modes so far

    @property
    def parameters(self) -> Parameters:  # type: ignore[override]
        return at_eigenvalue(self.shift)

    def _noise(self, system: System, count: int) -> Array:
        shape = system.space.shape
        noise = self.context.rng.standard_normal((count * self._parts, *shape)) * (
            1 / np.arange(1, shape[2] + 1)
        )
        return np.array([system.state_of(own) for own in noise])

    def solve(self, system: System, near: Fit | None) -> tuple[Fit, Inverse]:
        """Find the wanted modes on one mesh.

        At least one start is random, so that a mode which coarser cells lacked can appear.
        """
        total, starts = self.wanted + GUARDS + int(GUARD_SHARE * self.wanted), np.zeros((0, system.size))
        parts = self._parts
        if near is not None and not self._is_fresh:
            is_kept = np.arange(len(near.states)) % (len(near.states) // parts) < total - 1
            starts = np.array([system.state_of(own) for own in near.on(system)[is_kept]])
        starts, self._is_fresh = np.vstack([starts, self._noise(system, total - len(starts) // parts)]), False
        for factors in range(1, SHIFTS + 1):
            search = None  # The last factor goes before the next is made.
            shift, search = self.shift, ShiftInvert(system, self.shift, self.pencil.is_complex)
            modes = search.nearest(starts, self.wanted + 1, self.accuracy, CYCLES)
            is_passed = self.pencil.near is None and (self.way * modes.gaps.real < 0).any()
            values, starts = self._values(shift, modes), modes.states
            order = self._order(values)
            has_moved = self._has_moved(values[order], modes.residuals[order])
            if is_passed:  # There may be many more before the shift.
                self.shift = shift - self.way * RUNG * float(np.abs(modes.gaps).max())
            elif modes.residuals[order[: self.wanted]].max() <= self.accuracy and (near or not has_moved):
                break
            if not (has_moved or is_passed) or factors == SHIFTS:
                modes = search.nearest(starts, self.wanted + 1, self.accuracy, LAST_CYCLES)
                break
        assert search is not None
        values = shift + modes.gaps
        order = self._order(values)
        unsolved = float(modes.residuals[order[: self.wanted]].max())
        reach = max(unsolved, self.context.run.tol) * np.abs(modes.gaps[order])
        states = normalised(modes.states[order], system, values[order], reach)
        if near is not None and self.pencil.near is not None and not self.pencil.is_complex:
            some = order[: self.wanted]
            changes = np.abs(values[some, None] - near.eigenvalues).min(axis=1) + reach[: self.wanted]
            if (ROUGH * np.abs(values[some].imag) > changes).any():
                raise ComplexModes
        return Fit(
            system, real_states(states), unsolved, np.tile(values[order], parts), factors
        ), search.inverse

    def _values(self, shift: complex, modes: RitzPairs) -> Array:
        return shift + modes.gaps if self.pencil.is_complex else (shift + modes.gaps).real

    def _order(self, values: Array) -> Array:
        """The wanted ones first, rising; then the others."""
        tilts = TILT * values.imag * self.pencil.is_complex
        rising = self.way * values.real + tilts
        order = np.argsort(
            rising if self.pencil.near is None else self.pencil.distances(values - 1j * np.abs(tilts)),
            kind="stable",
        )
        order[: self.wanted] = order[: self.wanted][np.argsort(rising[order[: self.wanted]], kind="stable")]
        return order

    def _has_moved(self, values: Array, residuals: Array) -> bool:
        """Move the shift to a little before the first eigenvalue, or as far from all of them as it can be.

        In that case it stays so close to `near` that the wanted eigenvalues are among those nearest to it.
        """
        near = self.pencil.near
        if near is None:
            doubt = RUNG * min(residuals[0], 1 / RUNG) * abs(values[0] - self.shift)
            distance = max(BELOW * np.ptp(values[: self.wanted + GUARDS]), doubt)
            best = values[0] - (self.way * distance or self.spacing)
        else:
            known = np.abs(values - self.shift)[residuals < SIGHTED].max(initial=0) - abs(self.shift - near)
            room = (known - np.abs(values[: self.wanted] - near).max()) / 2
            places = near + max(room, 0.0) * np.linspace(-1, 1, PLACES) * self._aside
            clearances = np.abs(places[:, None] - values).min(axis=1)
            is_clearer = clearances.max() > np.abs(values - self.shift).min()
            best = places[clearances.argmax()] if is_clearer else self.shift
        now, ideal = (np.abs(values - shift).min() for shift in (self.shift, best))
        if ideal / MISPLACED < now < MISPLACED * ideal or not ideal > 0:
            return False
        self.shift = best
        return True

    def mixing(self, fit: Fit, other: Fit, on_cells: Array) -> Array:
        """Each mode's projection on the other fit's modes of about the same eigenvalue."""
        weights = np.sqrt(fit.system.on_cells(balanced_weights(fit.system))).ravel()
        ours, theirs = (
            own.reshape(len(own), -1) * weights for own in (fit.on_cells[: self.wanted], on_cells)
        )
        found, values = np.zeros((self.wanted, len(theirs))), other.eigenvalues
        for i, value in enumerate(fit.eigenvalues[: self.wanted]):
            nearest = values[np.abs(values - value).argmin()]
            is_near = np.abs(values - value) <= self._reach(value) + abs(nearest - value)
            found[i, is_near] = np.linalg.lstsq(theirs[is_near].T, ours[i])[0]
        return found

    def predicted(self, fit: Fit, responses: Array) -> tuple[Fit, Array]:
        """A response's part along its own mode is the eigenvalue's error, over its distance from the shift.

        Its parts along modes of about the same eigenvalue are no error of the space that those span.
        """
        weights, values, errors = balanced_weights(fit.system), fit.eigenvalues, responses.copy()
        own = fit.states.reshape(self._parts, -1, len(weights))[:, : self.wanted]
        parts = np.linalg.norm((responses * own) @ weights, axis=0) / (own[0] ** 2 @ weights)
        for i, value in enumerate(values[: self.wanted]):
            near = fit.states[np.abs(values - value) <= self._reach(value)]
            errors[i] -= np.linalg.lstsq((near * weights) @ near.T, near @ (weights * responses[i]))[0] @ near
        gaps = values[: self.wanted] - _shift_of(fit.system)
        return fit._replace(eigenvalue_errors=np.abs(parts * gaps)), errors

    def _reach(self, value: complex) -> float:
        return TOGETHER * max(abs(value), abs(self.spacing))

    def _spare_error(self, found: Estimate) -> float:
        """Return the bar of the first eigenvalue that is not wanted."""
        lower = (own.fit.eigenvalues[self.wanted] for own in found.lower[:1])
        return BAR_SAFETY * max((abs(own - found.fit.eigenvalues[self.wanted]) for own in lower), default=0.0)

    def may_be_overtaken(self, found: Estimate) -> bool:
        """Say whether the next mode is so rough that it may belong among the wanted ones.

        The cells are refined for those alone, and it may live elsewhere, as in the other half of a double well.
        """
        values, error = found.fit.eigenvalues, self._spare_error(found)
        gap, spare = np.abs(values[: self.wanted] - values[self.wanted]).min(), values[self.wanted]
        return bool(error > max(gap, self.context.run.tol * abs(spare - self.shift)))

    def impurities(self, found: Estimate, bars: Array, is_same: Array) -> Array:
        """(wanted, states): a mode may hold a close one by its eigenvalue's bar over their gap.

        Wanted modes that are the same are reported as a space. One that cannot be told from an unwanted one has NaN.
        The error of the first of those counts too, since it may be all of the gap.
        """
        fit, spare = found.fit, self.wanted
        values = fit.eigenvalues[: self.wanted]
        gaps = np.abs(values[:, None] - fit.eigenvalues)
        is_close = gaps <= np.array([self._reach(value) for value in values])[:, None]
        is_close[:, : self.wanted] &= ~is_same
        is_close[:, len(fit.states) // self._parts :] = False  # the same modes, times i
        gaps[:, spare] = np.maximum(gaps[:, spare] - self._spare_error(found), 0.0)
        is_close[:, spare] |= gaps[:, spare] == 0
        shares = np.where(is_close, np.minimum(bars[:, None] / gaps, 1.0), 0.0)
        shares[(shares[:, self.wanted :] >= 0.5).any(axis=1)] = np.nan  # their two bars overlap
        return shares

    def depth(self, fit: Fit) -> float:
        """How far before the first eigenvalue another could lie: in a well, in a wave, or where a side feeds."""
        points = fit.system.space.mesh.inside.points
        least = self.pencil.least(points[:: 1 + len(points) // SAMPLES], self.way)
        return max(0.0, self.way * fit.eigenvalues[0].real - least) + self._fed

    def is_complete(self, found: Estimate) -> bool:
        """Search again from random starts; for the lowest, at shifts down to the least that an eigenvalue can be."""
        fit, system = found.fit, found.lower[0].fit.system
        values = found.lower[0].fit.eigenvalues
        values = values[: len(values) // 2] if self.pencil.is_complex else values.real
        first, usual = values[0], dict(system.parameters)
        shifts = [usual[EIGENVALUE.value] if self.pencil.near is None else self._home]
        if self.pencil.near is None:
            distance, depth = abs(first - shifts[0]), self.depth(fit)
            while distance + self.way * (first - shifts[-1]) < depth:
                distance *= RUNG
                shifts.append(first - self.way * distance)
        for shift in reversed(shifts):
            count = len(values) if shift == shifts[0] else GUARDS
            wanted = self.wanted if shift == shifts[0] else 1
            search = ShiftInvert(system, shift, self.pencil.is_complex)
            modes = search.nearest(self._noise(system, count), wanted, ROUGH, CYCLES)
            every = self._values(shift, modes)
            slack = 3 * (ROUGH + modes.residuals) * np.abs(modes.gaps)
            order = self._order(every)[:wanted]
            if self._is_better(every[order], values[:wanted], slack[order]):
                self.shift, self._is_fresh = shift, True
                return False
        system.parameters = usual
        system.freeze(np.zeros(system.size))
        return True

    def _is_better(self, values: Array, before: Array, slack: Array) -> bool:
        if self.pencil.near is None:
            return bool((self.way * (before - values) > slack).any())
        earlier, now = (np.abs(own - self.pencil.near).max() for own in (before, values))
        return bool(earlier > now + slack.max())


def _shift_of(system: System) -> complex:
    return system.parameters[EIGENVALUE.value] + 1j * system.parameters[DAMPING.value]


def settle_modes(context: Context, plan: CellPlan, pencil: Pencil) -> Result:
    """Solve an eigenvalue problem on cells, refining until it meets the tolerance."""

    def refined(wanted: int, plan: CellPlan) -> tuple[ModeSolver, Round]:
        solver = ModeSolver(context, pencil, wanted)
        return solver, Refinement(context, context.equations, solver).run(plan)

    solver, best = refined(pencil.count, plan)
    if not best.reason and solver.may_be_overtaken(best.estimate):
        with contextlib.suppress(*REASONS):
            solver, best = refined(pencil.count, refined(pencil.count + 1, best.plan)[1].plan)
    found = best.estimate
    values = found.fit.eigenvalues[: pencil.count]
    gaps = np.abs(values - _shift_of(found.fit.system))
    bars = (ERROR_SHARE * found.error + found.floor) * np.maximum(gaps, np.abs(values))
    steps = [np.abs(values[:, None] - lower.fit.eigenvalues) for lower in found.lower]
    steps = [own.min(axis=1) if pencil.is_complex else own.diagonal() for own in steps]
    changes = [share * step for step, share in zip(steps, found.lower_factors, strict=True)]
    # An eigenvalue may converge more slowly than its mode, and does in a Coulomb well.
    if found.is_confirmed:
        factors = SLOWEST if context.problem.laws.has_pole else extrapolation(*steps)
        changes[0] = np.maximum(changes[0], steps[0] * factors)
        changes[1] = np.maximum(changes[1], steps[1] * LEAST_OF_SECOND)
    bars += BAR_SAFETY * np.linalg.norm(
        [found.predicted_factor * found.fit.eigenvalue_errors, *changes], axis=0
    )
    may_be_complex = (np.abs(values.imag) > np.minimum(bars, ROUGH * gaps)).any()
    doubts = [COMPLEX] if may_be_complex and not pencil.is_complex else []
    if best.reason and pencil.near is None and solver.depth(found.fit) > 2 * gaps[0]:
        doubts += [UNSEARCHED] * (best.reason == "interrupt" or not _is_found_complete(solver, found))
    is_same = np.abs(values[:, None] - values) <= np.minimum(bars + bars[:, None], ROUGH * gaps)
    groups = dict.fromkeys(tuple(np.flatnonzero(own).tolist()) for own in is_same)
    shared = "; ".join(", ".join(map(str, group)) for group in groups if len(group) > 1)
    notes = [REPEATS.format(shared)] * bool(shared) + [TWO_SIDED] * pencil.is_two_sided
    impurities = solver.impurities(found, bars, is_same)
    best.estimate = replace(found, impurities=impurities)
    notes += [CUT.format(mode) for mode in np.flatnonzero(np.isnan(impurities).any(axis=1))]
    result = result_of(context, best, doubts)
    eigenvalues = tuple(_reported(value, bar, pencil) for value, bar in zip(values, bars, strict=True))
    return replace(result, notes=(*result.notes, *notes), eigenvalues=eigenvalues)


def _is_found_complete(solver: ModeSolver, found: Estimate) -> bool:
    """Search for a missed mode after a refinement that ended early, if there is time."""
    with contextlib.suppress(*REASONS), clock.until(solver.context.run.cutoff):
        return bool(found.lower) and solver.is_complete(found)
    return False


def _reported(value: complex, bar: float, pencil: Pencil) -> Answer:
    """The user's eigenvalue. A real square that is clearly negative has no root."""
    if pencil.is_complex:
        own = complex(value) ** (1 / pencil.power)
        own = -own if pencil.power == 2 and abs(own + pencil.asked) < abs(own - pencil.asked) else own
        bar = bar if pencil.power == 1 else min(bar / (abs(own) or bar**0.5), bar**0.5)
        return Answer(own.real, float(bar), None, own.imag)
    if pencil.power == 1:
        return Answer(float(value.real), float(bar))
    low, middle, high = np.sqrt(np.maximum(value.real + np.array([-bar, 0, bar]), 0)).tolist()
    return Answer(middle, max(high - middle, middle - low)) if value.real + bar >= 0 else Answer(None, None)
