"""The best minimum of a fit's misfit, and any other that explains the readings as well.

Searches run on coarse cells, from the given start and from others, and the best ones are finished on fine cells.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.studies.finding import Finding
from pinnwright.studies.goodness import deviance, is_good
from pinnwright.studies.misfits import Misfits
from pinnwright.studies.trials import Spent

# The tolerance of a search with exact slopes until it has settled: with up to two coordinates, and with more.
COARSE = 1e-3, 1e-2
SPANS = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # of the readings in time, which a fit from a poor start takes in turn
FACTORS = (0.01, 0.1, 10.0, 100.0)  # on one constant at a time, for the starts that follow a bad fit
MOST_RESTARTS = 3  # from the best of those
OTHER_STARTS, SPREAD = 8, 10.0  # that follow any fit, each within this factor of it in every constant
# The solves that those may take: this many basis functions in all, but at least and at most so many solves.
OTHER_UNITS, OTHER_SOLVES = 6e4, (4, 120)
SAME = 0.1  # relative: a search that heads for values so near to a minimum is not followed further
# Nor is one that would still be the worse after this many times the gain of its next step.
HOPEFUL = 10.0
# Of the domain's extent: sensors that spread less across a plane hardly tell a place from its image in that plane.
FLAT = 0.05
MOST_IMAGES = 8  # that are tried; each costs a solve or a few
TURNS = np.array([1, -1, 2, -2, 3, -3, 4]) / 8  # by which each angle is turned for other starts
# Of its variation: a solution that changes by more, at so many points, when signs or angles do is another solution.
UNLIKE, SURVEY = 0.01, 200
DISTINCT = 3.0  # times their standard errors: minima that are nearer are one
AS_GOOD = 6.0  # in chi-squared: a minimum that is worse by less cannot be ruled out
CLEARLY_BETTER = 1.0


def minima_of(misfits: Misfits) -> list[Finding]:
    """The best, whether or not it has settled; and then its rivals."""
    trials, tol = misfits.trials, misfits.trials.run.tol
    coarse = COARSE[misfits.problem.setting.dim > 2]
    is_coarse = misfits.is_exact and tol < coarse and misfits.problem.readings and not misfits.functions
    trials.run = replace(trials.run, tol=coarse if is_coarse else tol)
    found = [Finding(misfits, misfits.at(misfits.starts)).search()]
    with contextlib.suppress(Spent):
        if not misfits.functions:
            found += _after_a_bad_fit(found[0])
            found += _from_other_starts(found)
    trials.run = replace(trials.run, tol=tol)
    best = _rivals(found)
    trials.last = best[0].centre.solution if best[0].is_settled else trials.last
    if is_coarse and best[0].is_settled:
        with contextlib.suppress(Spent):
            best = _rivals([Finding(misfits, misfits.at(own.centre.values)).search() for own in best])
    return best


def _rivals(every: list[Finding]) -> list[Finding]:
    """The best, and the distinct ones that are as good. An earlier one is preferred, and so is one that has settled."""
    best, *others = every
    for own in others:
        gain = deviance(best) - deviance(own)
        is_better = gain > CLEARLY_BETTER and own.is_settled >= is_good(best)
        if is_better or (own.is_settled > best.is_settled and gain > -CLEARLY_BETTER):
            best = own
    found = [best]
    for own in filter(_is_isolated, every if _is_isolated(best) else ()):
        # The solver's error counts as noise, and must not favour the one that happens to have less of it.
        bars = np.maximum(own.centre.bars, best.centre.bars)
        ours, theirs = (deviance(replace(one, centre=one.centre._replace(bars=bars))) for one in (best, own))
        if own is not best and theirs < ours + AS_GOOD:
            found += [own] * all(_are_distinct(own, other) for other in found)
    return found


def _is_isolated(own: Finding) -> bool:
    """Say whether a search has ended at a point that the readings determine."""
    return own.is_settled and bool(own.misfits.problem.readings) and not len(own.free)


def _are_distinct(one: Finding, other: Finding) -> bool:
    """Say whether two minima differ, and are not one model that is written in two ways.

    They are that if the solution stays and only signs differ, as a frequency's may. They also are if it stays and an
    angle differs by quarter turns, as when the principal axes of a tensor are exchanged.
    """
    ours, theirs, is_angle = one.centre.values, other.centre.values, one.misfits.is_angle
    errors = DISTINCT * np.add(*(own.standard_errors + own.solver_errors for own in (one, other)))
    differs = np.abs(ours - theirs) > errors
    if not differs.any():
        return False
    quarters = 4 * (ours - theirs) / one.misfits.turns
    if (np.abs(quarters - quarters.round()) > 4 * errors / one.misfits.turns).any():
        return True
    if not (differs & is_angle).any() and (np.abs(np.abs(ours) - np.abs(theirs)) > errors).any():
        return True
    rows = Rows.derivative(one.centre.solution.setting.scatter(SURVEY))
    first, second = (own.centre.solution.field.apply(rows) for own in (one, other))
    error = sum(own.centre.solution.report.error_estimate or 0.0 for own in (one, other))
    allowed = UNLIKE * np.std(first, axis=-1) + error * np.sqrt(np.mean(first**2, axis=-1))
    return not np.all(np.std(first - second, axis=-1) <= allowed)


def _after_a_bad_fit(first: Finding) -> Iterator[Finding]:
    """A fit in time takes more and more of its span. Then come starts that are decades away, as from a plateau."""
    misfits, problem, starts = first.misfits, first.misfits.problem, first.misfits.starts
    if is_good(first):
        return
    if problem.spec.time is not None and problem.readings and (centre := misfits.tried(starts)):
        times = np.concatenate([problem.frame.to_unit(own.points)[:, -1] for own in problem.readings])
        for span in (own for own in SPANS if own * len(times) > 2 * len(starts)):
            is_used = np.append(np.ones(len(problem.extra)), times <= np.quantile(times, span))
            centre = Finding(misfits, centre, is_used).search().centre
        yield (whole := Finding(misfits, centre).search())
        if is_good(whole):
            return
    scaled = itertools.product(np.flatnonzero(~misfits.is_signed(starts)), FACTORS)
    changed = [*(_with(starts, j, factor * starts[j]) for j, factor in scaled), *_turned(misfits, starts)]
    others = [Finding(misfits, trial) for trial in map(misfits.tried, changed) if trial]
    for own in sorted(others, key=deviance)[:MOST_RESTARTS]:
        yield own.search()
        if is_good(own):
            return


def _from_other_starts(known: list[Finding]) -> Iterator[Finding]:
    """Search from the best one's images, and then from other starts for as long as a count of work allows."""
    best, minima = _rivals(known)[0], [own.centre.values for own in known if own.is_settled]
    misfits, values = best.misfits, best.centre.values
    if not _is_isolated(best):
        return

    def searched(start: Array, last: float = np.inf) -> Iterator[Finding]:
        # An image may be near its original, as where the domain is far from the origin.
        near = np.fmin(SAME * np.abs(minima), np.where(start == values, np.nan, np.abs(start - values) / 3))
        near = np.where(misfits.is_angle, DISTINCT * best.standard_errors, near)

        def is_known(aim: Array) -> bool:
            return bool((np.abs(aim - minima) <= near).all(axis=1).any() or misfits.trials.count >= last)

        if not is_known(start) and (trial := misfits.tried(start)):
            own = Finding(misfits, trial).search(lambda own, aim: is_known(aim) or _is_hopeless(own, best))
            if own.is_settled:
                minima.append(own.centre.values)
                yield own

    images = itertools.islice(_mirror_images(best), MOST_IMAGES)
    for start in itertools.chain(images, _other_signs(best), _turned(misfits, values)):
        yield from searched(start)
    units = best.centre.solution.report.method.get("units", OTHER_UNITS)
    last = misfits.trials.count + np.clip(OTHER_UNITS / units, *OTHER_SOLVES) * (1 if misfits.is_exact else 2)
    for start in _swapped_and_scaled(values, misfits.trials.run.seed):
        yield from searched(np.where(misfits.is_angle, values, start), last)


def _chi_squared(best: Finding, misses: Array) -> float:
    return float(np.sum((best.weights * misses) ** 2))


def _is_hopeless(own: Finding, best: Finding) -> bool:
    """Say whether a search would still be the worse after many steps like its next."""
    now = _chi_squared(best, own.centre.misses)
    gain = now - _chi_squared(best, own.centre.misses + own.slopes @ own.step)
    return now - HOPEFUL * gain > _chi_squared(best, best.centre.misses) + AS_GOOD


def _with(values: Array, some: Array, others: Array) -> Array:
    """Return the values with others in some places."""
    found = values.copy()
    found[some] = others
    return found


def _turned(misfits: Misfits, values: Array) -> Iterator[Array]:
    for j, share in itertools.product(np.flatnonzero(misfits.is_angle), TURNS):
        yield _with(values, j, values[j] + share * misfits.turns[j])


def _other_signs(best: Finding) -> Iterator[Array]:
    """Yield the constants with one sign changed, where that alone nearly explains the readings.

    It takes a symmetry that they cannot see: an angle's, that of a plane through the middle of the domain which holds
    every sensor, or that of a measured quantity such as a speed.
    """
    misfits, problem, values = best.misfits, best.misfits.problem, best.centre.values
    low, high = problem.setting.user_box[:, : problem.setting.space_dim]
    middle, extents = (low + high) / 2, high - low
    offsets = (abs(normal @ (on - middle)) / (np.abs(normal) @ extents) for on, normal in _planes(problem))
    is_nonlinear = any(own.node(problem.setting).degree > 1 for own in problem.readings)
    least = _chi_squared(best, best.centre.misses)
    for j in np.flatnonzero(misfits.is_angle | is_nonlinear | (min(offsets, default=1.0) < FLAT)):
        trial = misfits.tried(_with(values, j, -values[j]), False)
        if trial and _chi_squared(best, trial.misses) < HOPEFUL * (least + AS_GOOD):
            yield trial.values


def _swapped_and_scaled(values: Array, seed: int) -> list[Array]:
    """Return the constants with two of like size exchanged, and then with each scaled at random."""
    pairs = itertools.combinations(range(len(values)), 2)
    alike = [[i, j] for i, j in pairs if 1 / SPREAD**2 < values[i] / (values[j] or np.inf) < SPREAD**2]
    swaps = [_with(values, pair, values[pair[::-1]]) for pair in alike]
    exponents = np.random.default_rng(seed).uniform(0.3, 1, (OTHER_STARTS // 2, len(values)))
    exponents *= np.random.default_rng(1).choice([-1, 1], exponents.shape)
    scaled = [values * SPREAD ** (way * own) for own in exponents for way in (1, -1)]
    return swaps[: OTHER_STARTS // 2] + scaled[: 4 * len(values)]


def _mirror_images(best: Finding) -> Iterator[Array]:
    """Yield the constants with some taken as the coordinates of a place, and reflected in a plane of the sensors.

    Sensors that all lie in one plane read the same of a source or a flaw on either side of it, if the rest of the
    problem is symmetric. Two constants may also be the ends of a stretch, whose image keeps their order.
    """
    problem, values = best.misfits.problem, best.centre.values
    low, high = problem.setting.user_box
    for centre, normal in _planes(problem):
        axes = np.flatnonzero(normal)
        images = []
        for some in map(list, itertools.permutations(range(len(values)), len(axes))):
            place = values[some]
            image = place - 2 * normal[axes] * (normal[axes] @ (place - centre[axes]))
            is_inside = all(((low[axes] < own) & (own < high[axes])).all() for own in (place, image))
            if is_inside and (np.abs(image - place) > DISTINCT * best.standard_errors[some]).any():
                images.append((some, image))
        pairs = itertools.combinations(images, 2) if len(axes) == 1 else ()
        for some, image in [*images, *((i + j, np.append(b, a)) for (i, a), (j, b) in pairs)]:
            yield _with(values, some, image)


def _planes(problem: Problem) -> list[tuple[Array, Array]]:
    """Return a point and the unit normal of each plane near which all the sensors lie, first those across an axis."""
    space = 0 if problem.setting.is_ordinary else problem.setting.space_dim
    points = np.vstack([own.points[:, :space] for own in problem.readings])
    extents = np.ptp(problem.setting.user_box[:, :space], axis=0)
    centre, is_flat = points.mean(axis=0), np.ptp(points, axis=0) < FLAT * extents
    normals = list(np.eye(len(centre))[is_flat])
    if 1 < np.count_nonzero(~is_flat) <= 3:
        offsets = (points - centre)[:, ~is_flat]
        normal = np.zeros(len(centre))
        normal[~is_flat] = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0]
        normals += [normal] * bool(np.ptp(points @ normal) < FLAT * np.abs(normal) @ extents)
    return [(centre, normal) for normal in normals]
