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
# Of its variation: a solution that changes by more, at so many points, when some signs do is another solution.
UNLIKE, SURVEY = 0.05, 200
DISTINCT = 3.0  # times their standard errors: minima that are nearer are one
AS_GOOD = 6.0  # in chi-squared: a minimum that is worse by less cannot be ruled out
CLEARLY_BETTER = 1.0


def minima_of(misfits: Misfits) -> list[Finding]:
    """The best, whether or not it has settled; and then its rivals."""
    trials, tol = misfits.trials, misfits.trials.run.tol
    coarse = COARSE[misfits.problem.setting.dim > 2]
    is_coarse = (
        misfits.is_exact and tol < coarse and bool(misfits.problem.readings) and not misfits.sought.functions
    )
    trials.run = replace(trials.run, tol=coarse if is_coarse else tol)
    found = [Finding(misfits, misfits.at(misfits.sought.starts)).search()]
    with contextlib.suppress(Spent):
        found += _after_a_bad_fit(found[0])
        if misfits.problem.readings:
            found += _from_other_starts(found)
    trials.run = replace(trials.run, tol=tol)
    best = _rivals(found)
    if is_coarse and best[0].is_settled:
        with contextlib.suppress(Spent):
            best = _rivals([Finding(misfits, misfits.at(own.centre.values)).search() for own in best])
    return best


def _rivals(every: list[Finding]) -> list[Finding]:
    """The best, and the distinct ones that are as good. An earlier one is preferred, and so is one that has settled."""
    best, *others = every
    for own in others:
        gain = deviance(best) - deviance(own)
        if (gain > CLEARLY_BETTER and own.is_settled >= is_good(best)) or (
            own.is_settled > best.is_settled and gain > -CLEARLY_BETTER
        ):
            best = own
    found = [best]
    for own in every if best.is_settled and best.misfits.problem.readings and not len(best.free) else ():
        is_sound = own.is_settled and not len(own.free) and deviance(own) < deviance(best) + AS_GOOD
        if is_sound and all(_are_distinct(own, other) for other in found):
            found.append(own)
    return found


def _are_distinct(one: Finding, other: Finding) -> bool:
    """Say whether two minima differ. They do not if only signs do and the solution stays, as with a frequency."""
    count = len(one.misfits.sought.constants)
    ours, theirs = one.centre.values[:count], other.centre.values[:count]
    errors = DISTINCT * np.add(*(own.standard_errors + own.solver_errors for own in (one, other)))[:count]
    if (np.abs(ours - theirs) <= errors).all():
        return False
    if (np.abs(np.abs(ours) - np.abs(theirs)) > errors).any():
        return True
    rows = Rows.derivative(one.centre.solution.setting.scatter(SURVEY))
    first, second = (own.centre.solution.field.apply(rows) for own in (one, other))
    return not np.all(np.std(first - second, axis=-1) <= UNLIKE * np.std(first, axis=-1))


def _after_a_bad_fit(first: Finding) -> Iterator[Finding]:
    """A fit in time takes more and more of its span. Then come starts that are decades away, as from a plateau."""
    misfits, starts = first.misfits, first.misfits.sought.starts
    if is_good(first) or misfits.sought.functions:
        return
    if (
        misfits.problem.spec.time is not None
        and misfits.problem.readings
        and (centre := misfits.tried(starts))
    ):
        times = np.concatenate(
            [misfits.problem.frame.to_unit(own.points)[:, -1] for own in misfits.problem.readings]
        )
        for span in (own for own in SPANS if own * len(times) > 2 * len(starts)):
            is_used = np.append(np.ones(len(misfits.problem.extra)), times <= np.quantile(times, span))
            centre = Finding(misfits, centre, is_used).search().centre
        yield (whole := Finding(misfits, centre).search())
        if is_good(whole):
            return
    changed = (
        np.where(np.arange(len(starts)) == j, factor * starts, starts)
        for j, factor in itertools.product(np.flatnonzero(starts), FACTORS)
    )
    others = [Finding(misfits, trial) for trial in map(misfits.tried, changed) if trial]
    for own in sorted(others, key=deviance)[:MOST_RESTARTS]:
        yield own.search()
        if is_good(own):
            return


def _from_other_starts(known: list[Finding]) -> Iterator[Finding]:
    """Search from the best one's mirror images, and then from other starts for as long as a count of work allows."""
    best, minima = _rivals(known)[0], [own.centre.values for own in known if own.is_settled]
    misfits, values = best.misfits, best.centre.values
    if not best.is_settled or len(best.free) or misfits.sought.functions:
        return

    def searched(start: Array, last: float) -> Iterator[Finding]:
        # An image may be near its original, as where the domain is far from the origin.
        near = np.fmin(SAME * np.abs(minima), np.where(start == values, np.nan, np.abs(start - values) / 3))

        def is_known(aim: Array) -> bool:
            return bool((np.abs(aim - minima) <= near).all(axis=1).any() or misfits.trials.count >= last)

        if not is_known(start) and (trial := misfits.tried(start)):
            own = Finding(misfits, trial).search(lambda own, aim: is_known(aim) or _is_hopeless(own, best))
            if own.is_settled:
                minima.append(own.centre.values)
                yield own

    for start in itertools.islice(_mirror_images(best), MOST_IMAGES):
        yield from searched(start, np.inf)
    units = best.centre.solution.report.method.get("units", OTHER_UNITS)
    last = misfits.trials.count + np.clip(OTHER_UNITS / units, *OTHER_SOLVES) * (1 if misfits.is_exact else 2)
    for start in _swapped_and_scaled(values, misfits.trials.run.seed):
        yield from searched(start, last)


def _is_hopeless(own: Finding, best: Finding) -> bool:
    """Say whether a search would still be the worse after many steps like its next."""
    least, now, next_one = (
        np.sum((best.weights * misses) ** 2)
        for misses in (best.centre.misses, own.centre.misses, own.centre.misses + own.slopes @ own.step)
    )
    return bool(now - HOPEFUL * (now - next_one) > least + AS_GOOD)


def _swapped_and_scaled(values: Array, seed: int) -> list[Array]:
    """Return the constants with two of like size exchanged, and then with each scaled at random."""
    pairs = itertools.combinations(range(len(values)), 2)
    swaps = [
        values[[{i: j, j: i}.get(k, k) for k in range(len(values))]]
        for i, j in pairs
        if 1 / SPREAD**2 < values[i] / (values[j] or np.inf) < SPREAD**2
    ]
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
    if problem.setting.is_ordinary:
        return
    space = problem.setting.space_dim
    low, high = problem.setting.user_box[:, :space]
    for centre, normal in _planes(np.vstack([own.points[:, :space] for own in problem.readings]), high - low):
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
            start = values.copy()
            start[some] = image
            yield start


def _planes(points: Array, extents: Array) -> list[tuple[Array, Array]]:
    """Return a point and the unit normal of each plane near which some points all lie, first those across an axis."""
    centre, is_flat = points.mean(axis=0), np.ptp(points, axis=0) < FLAT * extents
    normals = list(np.eye(len(centre))[is_flat])
    if 1 < np.count_nonzero(~is_flat) <= 3:
        offsets = (points - centre)[:, ~is_flat]
        normal = np.zeros(len(centre))
        normal[~is_flat] = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, 0]
        normals += [normal] * bool(np.ptp(points @ normal) < FLAT * np.abs(normal) @ extents)
    return [(centre, normal) for normal in normals]
