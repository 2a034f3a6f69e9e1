"""The default method on an eigenvalue problem: the same loop, with cells that serve all the wanted modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.adaptive.halving import halved
from pinnwright.adaptive.loop import adapt
from pinnwright.adaptive.mode_results import result_of_modes
from pinnwright.adaptive.newton_steps import CONCLUDING, FIRM_RIDGE, Ground
from pinnwright.adaptive.splitting import split_further
from pinnwright.adaptive.task import MARGIN, Round, Stop, Watch
from pinnwright.adaptive.tiling import Tiling, tiling_of_degree
from pinnwright.arrays import Array
from pinnwright.cells.carved import Carved, Carver
from pinnwright.cells.check import FINER
from pinnwright.cells.fit import fit_of
from pinnwright.cells.mosaic import Mosaic
from pinnwright.cells.system import Factoriser
from pinnwright.clock import until
from pinnwright.contract import Result
from pinnwright.newton.jacobian import Jacobian
from pinnwright.newton.mesh import Mesher
from pinnwright.newton.modes import Inverse, Masses, Modes, by_cell, nearest_modes, squared_residuals
from pinnwright.newton.sources import of_mosaic
from pinnwright.problem.pencil import Pencil
from pinnwright.verification.cell_estimate import CLEARLY, CellEstimate
from pinnwright.verification.mode_estimate import ROUGH, Spectrum, aligned

GUARDS, GUARD_SHARE = 3, 0.3  # further modes, and for each wanted one: they show that none is left out
SOLVED_SHARE = 0.01  # of the error: how far the iteration goes
BELOW = 0.15  # of the wanted eigenvalues' range: the shift's distance before the first
# A shift is moved if it is this many times nearer to an eigenvalue, or further from it, than it should be.
MISPLACED = 4.0
SEARCH_EVERY = 3  # rounds, and at the end, for an earlier eigenvalue
RUNG = 4.0  # from one shift to the next, in the search for an earlier eigenvalue
OFF_NEAR = 0.0137  # of the spacing and of `near`, which may well be an eigenvalue itself


class ModeSteps:
    def __init__(self, ground: Ground, pencil: Pencil):
        self.ground, self.pencil, self.goal = ground, pencil, MARGIN * ground.run.tol
        self.worst_cases: list[float] = []
        self._carver = Carver(ground.terrain, ground.landmarks)
        shift, self.spacing, self._fed = pencil.bottom()
        self._move_to(
            shift if pencil.near is None else pencil.near + OFF_NEAR * (self.spacing + OFF_NEAR * pencil.near)
        )

    def _move_to(self, shift: float) -> None:
        problem, self._masses = self.pencil.shifted(shift)
        self._shift = shift
        self._mesher = Mesher(problem, self.ground.judging.modes)
        self._factoriser = Factoriser()

    def _place_shift(self, last: Spectrum) -> None:
        """A little before the first eigenvalue, or in the middle of a wide gap beside `near`."""
        values, near = np.sort(last.every.real), self.pencil.near
        if near is None:
            reach = np.sign(self.spacing) * BELOW * np.ptp(last.every.real[: len(last.values) + GUARDS])
            best = last.values[0].real - (reach or self.spacing)
        else:
            middles, widths = (values[1:] + values[:-1]) / 2, np.diff(values)
            best = middles[np.argmax(widths / (np.abs(middles - near) + widths.mean()) ** 2)]
            if not values[0] < near < values[-1]:
                best = near + (near - values[np.abs(values - near).argmin()])
        now, ideal = (np.abs(values - shift).min() for shift in (self._shift, best))
        if not ideal / MISPLACED < now < MISPLACED * ideal and ideal > 0:
            self._move_to(float(best))

    def measure(self, plan: Tiling, rounds: Sequence[Round]) -> Spectrum:
        ground, others = self.ground, [found for _, found in rounds]
        deadline = np.inf
        if others:
            deadline = ground.run.deadline - CONCLUDING * others[-1].fit.units * len(others[-1].values)
            self._place_shift(others[-1])
        carved = self._carver.update(plan.tiles, deadline)
        inverse = self._inverse(self._mesher, self._masses, carved, self._factoriser, deadline)
        count = self.pencil.count
        total = count + GUARDS + int(GUARD_SHARE * count)
        blocks = [
            inverse.of_source(of_mosaic(o.bundle, ground.problem.frame), len(o.every)) for o in others[-1:]
        ]
        # At least one start is random, so that a mode which the last fit lacked can appear.
        blocks.append(inverse.of_noise(max(1, total - sum(map(len, blocks))), ground.rng))
        accuracy = SOLVED_SHARE * max(
            self.goal / 10, min(ROUGH, ROUGH * others[-1].error) if others else ROUGH / SOLVED_SHARE
        )
        modes = nearest_modes(inverse, np.concatenate(blocks), count + 1, accuracy, deadline)
        found = self._judged(inverse, Modes(*(own[:total] for own in modes)), others)
        if self.is_done(found):  # modes that start converged end the iteration before a random start can grow
            fresh = nearest_modes(inverse, inverse.of_noise(total, ground.rng), count + 1, ROUGH, deadline)
            both = inverse.vectors(np.concatenate([modes.coefficients[:total], fresh.coefficients]))
            modes = nearest_modes(inverse, both, count + 1, accuracy, deadline)
            found = self._judged(inverse, Modes(*(own[:total] for own in modes)), others)
        self.worst_cases.append(found.residual)
        is_due = self.pencil.near is None and (
            self.is_done(found) or len(self.worst_cases) % SEARCH_EVERY == 2
        )
        if is_due and (earlier := self._earlier(inverse, found, deadline)) is not None:
            self._move_to(earlier + BELOW * (earlier - found.values[0].real))
            self.worst_cases.clear()
            return self.measure(plan, [])
        return self._checked(found) if self.is_done(found) else found

    def _inverse(
        self, mesher: Mesher, masses: Masses, carved: Carved, factoriser: Factoriser, deadline: float
    ) -> Inverse:
        mesh, sizes = mesher.update(carved, deadline), np.ones(mesher.problem.setting.count)
        jets = [None] * len(mesh.groups)
        return Inverse(
            Jacobian(mesh, jets, sizes, factoriser, deadline, self.ground.memory, FIRM_RIDGE), masses
        )

    def _depth(self, inverse: Inverse, first: float) -> float:
        """How far before the first eigenvalue another could lie: in a well, in a wave, or where a side feeds."""
        way = np.sign(self.spacing)
        return max(0.0, way * (first - self._shift) - inverse.lowest(way)) + self._fed

    def _earlier(self, inverse: Inverse, found: Spectrum, deadline: float) -> float | None:
        """An eigenvalue far before the first that was found, as a deep and narrow well has."""
        way, first = np.sign(self.spacing), found.values[0].real
        distance, depth = abs(first - self._shift), self._depth(inverse, first)
        searched = 2 * distance if way * (first - self._shift) > 0 else 0.0  # how far before the first
        while searched < depth:
            distance *= RUNG
            searched = 2 * distance
            problem, masses = self.pencil.shifted(shift := first - way * distance)
            own = self._inverse(
                Mesher(problem, self.ground.judging.modes), masses, found.fit.carved, Factoriser(), deadline
            )
            (gap, *_), _, (unsolved, *_) = nearest_modes(
                own, own.of_noise(GUARDS, self.ground.rng), 1, ROUGH, deadline
            )
            if way * (first - shift - gap.real) > (CLEARLY * (ROUGH + found.error) + unsolved) * abs(gap):
                return float(shift + gap.real)
        return None

    def _judged(self, inverse: Inverse, modes: Modes, others: Sequence[Spectrum]) -> Spectrum:
        mesh, jacobian, near, count = inverse.mesh, inverse.jacobian, self.pencil.near, self.pencil.count
        every = self._shift + modes.gaps
        rising = np.sign(self.spacing) * every.real
        order = np.argsort(rising if near is None else self.pencil.distances(every), kind="stable")
        order[:count] = order[:count][np.argsort(rising[order[:count]], kind="stable")]
        every, coefficients = every[order], modes.coefficients[order]
        unsolved = modes.unsolved[order[:count]].max()
        coefficients = _tidied(
            inverse, coefficients, every, max(unsolved, self.goal) * np.abs(every - self._shift)
        )
        values, wanted = every[:count], coefficients[:count]
        squares = squared_residuals(mesh, jacobian.gauge, self._masses, values.real - self._shift, wanted)

        rows = jacobian.rows_measuring(np.tile(1.0 * inverse.is_counted, (len(mesh.volumes), 1)))
        residuals = np.sqrt(squares.max(axis=0))
        fit = fit_of(rows, jacobian.factor, jacobian.solved, mesh.carved, self.ground.rng, residuals)
        cells = [own.reshape(-1, own.shape[-1]) for own in by_cell(mesh, wanted)]
        factors = np.tile(1.0 * inverse.is_counted[:, None], (len(wanted), len(cells)))
        sizes = [
            np.linalg.norm(factors[:, :1] * own @ mass.T, axis=0) / np.sqrt(len(wanted))
            for own, mass in zip(cells, mesh.masses, strict=True)
        ]
        estimate = CellEstimate(
            replace(fit, coefficients=cells, modes=sizes, factors=factors),
            None,
            fit.influence * residuals,
            1.0,
            False,
        )

        blind = inverse.blind_axes(values.real.min() - self._shift) | inverse.blind_axes(
            values.real.max() - self._shift
        )
        found = Spectrum(
            estimate,
            values,
            self._shift,
            every,
            coefficients,
            Mosaic.of(fit.atlas, mesh.carved.cells, by_cell(mesh, coefficients)),
            np.sqrt(squares @ fit.influence**2) / (estimate.worst or 1.0),
            float(unsolved),
            blind | (len(every) <= count),
            self._mesher,
            jacobian.gauge,
            self._masses,
            self._depth(inverse, values[0].real) > 2 * abs(values[0].real - self._shift),
        )
        return aligned(found, others)

    def _checked(self, found: Spectrum) -> Spectrum:
        """With the residuals of finer rules than were fitted."""
        mesh = found.mesher.finer_by(FINER).update(found.fit.carved)
        wanted = found.coefficients[: len(found.values)]
        squares = squared_residuals(mesh, found.gauge, found.masses, found.values.real - found.shift, wanted)
        shares = np.maximum(found.cells.shares, found.fit.influence * np.sqrt(squares.max(axis=0)))
        return replace(found, cells=replace(found.cells, shares=shares))

    def is_done(self, found: Spectrum) -> bool:
        return found.error <= self.goal and found.cells.settled and not found.blind.any()

    def refine(self, rounds: Sequence[Round]) -> Tiling | Stop:
        plan, found = rounds[-1]
        if found.blind.any():
            return halved(plan, found.fit, found.blind)
        if len(rounds) > 1 and _stays_complex(found, rounds[-2].estimate):
            return Stop("")
        if len(rounds) > 2 and all(own.unsolved > max(own.cells.worst, self.goal) for _, own in rounds[-2:]):
            return Stop("spread")
        goal = self.goal * found.cells.error / (found.error or 1.0)
        return split_further(
            plan, found.cells, goal, self.ground.policy, self.ground.landmarks, self.worst_cases
        )

    def best(self, rounds: Sequence[Round]) -> Round:
        plan, found = min(rounds, key=lambda kept: (kept.estimate.blind.any(), kept.estimate.residual))
        return Round(plan, self._checked(found))


def _stays_complex(found: Spectrum, before: Spectrum) -> bool:
    now, then = (np.abs(own.values.imag).max() for own in (found, before))
    return bool(now > ROUGH * np.abs(found.values - found.shift).max() and abs(now - then) < ROUGH * now)


def _tidied(inverse: Inverse, coefficients: Array, values: Array, reach: Array) -> Array:
    """Those of one eigenvalue orthogonal, and each with its largest part positive."""
    found, vectors = coefficients.copy(), inverse.vectors(coefficients)
    for k in range(len(found)):
        same = np.flatnonzero(np.abs(values[:k] - values[k]) <= reach[k])
        parts = inverse.products(vectors[k : k + 1], vectors[same])[0]
        found[k] = found[k] - np.tensordot(parts, found[same], 1)
        vectors[k] = vectors[k] - parts @ vectors[same]
        heights = vectors[k, : inverse.measured]
        factor = np.sign(heights[np.abs(heights).argmax()]) / np.linalg.norm(heights)
        found[k], vectors[k] = factor * found[k], factor * vectors[k]
    return found


def settle_modes(ground: Ground, pencil: Pencil, watch: Watch) -> Result:
    features, run = ground.features, ground.run
    with until(run.cutoff):
        plan = tiling_of_degree(ground.terrain, ground.landmarks, features, ground.first_degree)
    (plan, found), _, _, stop = adapt(ModeSteps(ground, pencil), plan, watch, run.cutoff)
    return result_of_modes(ground, pencil, plan, found, stop)
