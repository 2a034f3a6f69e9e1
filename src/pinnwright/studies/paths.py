"""Feynman and Kac's formula: the solution at a point, as a mean over random paths that start there.

Write the equation as A : hessian(u) + b · grad(u) + c u = f, with A positive. A path moves by dX = b ds + √(2A) dW
until it meets the boundary or the initial time, where u = g. With D = exp(∫ c ds), u is the mean of D g - ∫ D f ds.
The same formula for the error of a network gives a second mean, and regression finds the mix that varies least.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Ellipsoid
from pinnwright.language.nodes import ZERO
from pinnwright.language.ranges import ranges_of
from pinnwright.problem.conditions import BARE
from pinnwright.problem.forms import dense, first_order, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field, Rows

# The mean overshoot of a random walk past a wall, in standard deviations of a step. Walls are moved in by as much,
# which makes the bias of order h and not √h: Gobet and Menozzi, "Stopped diffusion processes".
OVERSHOOT = 0.5826
COARSENING = 4  # a twin of each path takes steps this much longer, with the same noise, and shows the bias
FIRST_STEPS = 8  # to the nearest wall if they all led there; squared, about as many as a path takes
RESIDUALS_PER_PATH = 2.0  # the network is costly, and its residual is taken at random steps
BATCH_NUMBERS, LEAST_BATCH = 2**17, 1000  # coordinates of the paths that walk together, and paths
PROJECTIONS = 3  # onto the boundary: a path may leave by an edge
FIRST_MOMENT = 1e-9  # in unit time: the boundary's conditions hold only after the start
STANDARD_ERRORS = 3.5  # one bar in two thousand misses by chance alone
UNSEEN = 3.0  # an event that none of n paths met has a chance under this over n
LEAST_CARRIERS = 100  # paths that share the variance: with fewer, a rare event may not have been seen at all


class Unsuited(Exception):
    """The paths met something that the formula does not cover."""


class Walkers:
    """Paths with one length of step. `payoff` ends as u, and `miss` as the network's error."""

    def __init__(self, sampler: Sampler, count: int, step: float):
        self.sampler, self.step = sampler, step
        self.points = np.tile(sampler.start, (count, 1))
        self.is_alive, self.discount = np.full(count, True), np.ones(count)
        self.payoff, self.miss = np.zeros((2, count))

    def advance(self, paths: Array, noise: Array, is_watched: Array) -> None:
        """One step of those `paths` that are alive. The residual is taken where they are watched."""
        own, setting, sampler = self.is_alive[paths], self.sampler.problem.setting, self.sampler
        paths, noise, is_watched = paths[own], noise[own], is_watched[own]
        if not len(paths):
            return
        points, space = self.points[paths], setting.space_dim
        rows, source = sampler.generator(points, self.step)
        rate = zeroth_order(rows)
        if not setting.timed and rate.max() > 0:  # D may then have no variance
            raise Unsuited
        weight = self.discount[paths] * self.step
        self.payoff[paths] -= weight * source
        if sampler.network is not None and is_watched.any():
            residual = source[is_watched] - sampler.network.apply(rows[is_watched])
            self.miss[paths[is_watched]] -= weight[is_watched] * residual / sampler.watched_share
        self.discount[paths] *= np.exp(rate * self.step)
        points += first_order(rows) * self.step
        points[:, :space] += math.sqrt(self.step) * _spread(rows, noise)
        self.points[paths] = points
        at_wall = self._is_at_wall(points, rows)
        self._end(paths[at_wall], sampler.on_boundary)
        if setting.timed:
            self._end(paths[~at_wall & (points[:, -1] < self.step / 2)], sampler.at_start)

    def _is_at_wall(self, points: Array, rows: Rows) -> Array:
        level = self.sampler.level(points)
        if rows.diagonal is None:
            return level > 0
        widest = np.abs(rows.diagonal).max()
        if rows.mixed is not None:
            widest += np.abs(rows.mixed).sum(axis=1).max()
        is_near = level > -OVERSHOOT * np.sqrt(2 * widest * self.step)
        if is_near.any():
            slopes = self.sampler.slopes(points[is_near])
            across = np.abs((rows[is_near].conormal(slopes) * slopes).sum(axis=1))
            level[is_near] += OVERSHOOT * np.sqrt(2 * across * self.step)
        return level > 0

    def _end(self, paths: Array, given: Callable[[Array], tuple[Array, Array]]) -> None:
        if not len(paths):
            return
        points, values = given(self.points[paths])
        self.is_alive[paths] = False
        self.payoff[paths] += self.discount[paths] * values
        if self.sampler.network is not None:
            self.miss[paths] += self.discount[paths] * (
                values - self.sampler.network.apply(Rows.derivative(points))
            )


def _spread(rows: Rows, noise: Array) -> Array:
    """√(2A) times the noise."""
    space = noise.shape[1]
    if rows.diagonal is None:
        return 0 * noise
    if rows.mixed is None:
        return np.sqrt(2 * np.abs(rows.diagonal[:, :space])) * noise
    is_constant = not (np.ptp(rows.diagonal, axis=0).any() or np.ptp(rows.mixed, axis=0).any())
    sizes, axes = np.linalg.eigh(2 * dense(rows[:1] if is_constant else rows)[0][:, :space, :space])
    roots = (axes * np.sqrt(np.abs(sizes))[:, None]) @ axes.transpose(0, 2, 1)
    return noise @ roots[0] if is_constant else np.einsum("nij,nj->ni", roots, noise)


class Sampler:
    """The paths from one unit point that have been walked so far. `network` is twice differentiable, or None."""

    def __init__(self, problem: Problem, start: Array, network: Field | None, rng: np.random.Generator):
        self.problem, self.start, self.network, self.rng = problem, start, network, rng
        self.guess = 0.0 if network is None else float(network.apply(Rows.derivative(start))[0])
        self.value, self.noise, self.bias = math.nan, math.inf, 0.0
        self.batches: list[Array] = []
        self.step = self._first_step()
        self.largest = self._largest_payoff()
        self.watched_share = RESIDUALS_PER_PATH / FIRST_STEPS**2

    @property
    def error(self) -> float:
        return self.noise + self.bias

    @property
    def count(self) -> int:
        return sum(batch.shape[-1] for batch in self.batches)

    def _first_step(self) -> float:
        rows, space = self.generator(self.start, 0.0)[0], self.problem.setting.space_dim
        reach = -float(self.level(self.start)[0])
        diffusion = 2 * np.abs(dense(rows)[0]).sum(axis=-1).max()
        rate = diffusion / reach**2 + np.abs(first_order(rows)[0, :space]).max() / reach
        rate += abs(zeroth_order(rows)[0])
        if not self.problem.setting.timed:
            return 1 / (rate * FIRST_STEPS**2)
        span = float(self.start[0, -1])
        return span / (COARSENING * math.ceil(max(span * rate, 0.5) * FIRST_STEPS**2 / COARSENING))

    def _largest_payoff(self) -> float:
        """By the interval ranges of the data. The source is given a path's usual duration."""
        problem, setting, form = self.problem, self.problem.setting, self.problem.equation.form
        given = [c.form.target / c.form.coefficients[()] for c in problem.conditions]
        if setting.timed:
            inertia = form.coefficients[(setting.space_dim,)] * float(np.sign(problem.frame.scale[-1]))
            source, growth = form.target / inertia, -form.coefficients.get((), ZERO) / inertia
            duration = self.start[0, -1] * abs(problem.frame.scale[-1])
        else:
            source, growth, duration = form.target, ZERO, self.step * FIRST_STEPS**2
        ends = setting.user_box
        ranges = ranges_of([growth, source, *given], ends[:1], ends[1:])
        sizes = np.maximum(ranges.high, -ranges.low)[:, 0]
        largest = (sizes[1] * duration + sizes[2:].max()) * np.exp(max(ranges.high[0, 0], 0) * duration)
        if not np.isfinite(largest):  # a place that no path meets could then hold anything
            raise Unsuited
        return float(largest)

    def refine(self) -> None:
        """Walk more paths; and start again with shorter steps, if the bias is clearly the larger part of the error."""
        if self.bias > 2 * self.noise:
            self.step /= COARSENING
            self.watched_share /= COARSENING
            self.batches = []
        self.batches.append(self._batch())
        payoffs, misses = np.concatenate(self.batches, axis=-1)
        controls = payoffs - self.guess - misses if self.network is not None else 0 * payoffs  # of mean zero
        (_, covariance), (_, variance) = np.cov(payoffs[0], controls[0])
        fine, coarse = payoffs - covariance / (variance + 1e-300) * controls
        if not np.isfinite([fine, coarse]).all():
            raise Unsuited
        squares = ((fine - fine.mean()) / (fine.std() + 1e-300)) ** 2
        is_settled = squares.sum() ** 2 > LEAST_CARRIERS * (squares**2).sum()
        self.value, self.bias = float(fine.mean()), abs(float(np.mean(fine - coarse)))
        spread = STANDARD_ERRORS * fine.std() + 2 * np.std(fine - coarse)
        unseen = UNSEEN * self.largest / len(fine)
        self.noise = float(spread / math.sqrt(len(fine)) + unseen) if is_settled else math.inf

    def _batch(self) -> Array:
        """(payoff and miss, fine and coarse, paths)."""
        space = self.problem.setting.space_dim
        count = max(BATCH_NUMBERS // space, LEAST_BATCH)
        fine, coarse = Walkers(self, count, self.step), Walkers(self, count, COARSENING * self.step)
        while len(paths := np.flatnonzero(fine.is_alive | coarse.is_alive)):
            clock.check()
            noises = self.rng.standard_normal((COARSENING, len(paths), space))
            is_watched = self.rng.random(len(paths)) < self.watched_share
            for noise in noises:
                fine.advance(paths, noise, is_watched)
            coarse.advance(paths, noises.sum(axis=0) / math.sqrt(COARSENING), is_watched)
        return np.array([[fine.payoff, coarse.payoff], [fine.miss, coarse.miss]])

    def generator(self, points: Array, step: float) -> tuple[Rows, Array]:
        """The equation with A positive, and with time running back at the rate of one."""
        equation, factor = self.problem.equation, -self.problem.equation.sign
        if self.problem.setting.timed:
            # A random moment of the step, so that no period in the data is aliased.
            points = np.column_stack([points[:, :-1], points[:, -1] - step * self.rng.random(len(points))])
        rows, source = equation.form.rows(points)
        if self.problem.setting.timed:
            assert rows.first is not None
            factor = -1 / rows.first[:, -1]
        return rows.times(factor), source * factor

    def level(self, points: Array) -> Array:
        return self.problem.setting.body.shape.level(points[:, : self.problem.setting.space_dim])

    def slopes(self, points: Array) -> Array:
        """The outward normal of the nearest wall of a box or an ellipsoid, which is centred on the origin."""
        shape, slopes = self.problem.setting.body.shape, np.zeros_like(points)
        inside = points[:, : shape.dim]
        if isinstance(shape, Ellipsoid):
            slopes[:, : shape.dim] = inside / shape.semi_axes**2
        else:
            nearest = np.arange(len(points)), np.abs(inside).argmax(axis=1)
            slopes[nearest] = inside[nearest]
        return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)

    def on_boundary(self, points: Array) -> tuple[Array, Array]:
        """The nearest points of it, and the values given there."""
        for _ in range(PROJECTIONS):
            slopes = self.slopes(points)
            points = points - self.level(points)[:, None] * slopes
        points[:, -1] = np.clip(points[:, -1], FIRST_MOMENT if self.problem.setting.timed else -1, 1)
        normals, boundary = slopes[:, : self.problem.setting.space_dim], self.problem.boundary
        which, values = boundary.which(points, normals), np.zeros(len(points))
        if (which == BARE).any():
            raise Unsuited
        for index in np.unique(which).tolist():
            own = which == index
            rows, target = boundary.conditions[index].form.rows(
                points[own], self.problem.frame.user_normals(normals[own])[0]
            )
            values[own] = target / zeroth_order(rows)
        return points, values

    def at_start(self, points: Array) -> tuple[Array, Array]:
        points[:, -1] = 0
        rows, target = self.problem.placed("initial")[0].form.rows(points)
        return points, target / zeroth_order(rows)
