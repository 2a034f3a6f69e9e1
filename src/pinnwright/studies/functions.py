"""Unknown functions: the series that stands for each, and how smooth it is taken to be.

A function is its start plus a series of cosines on a box that is larger than the domain, so that the series' zero
slopes lie outside it (Solin and Särkkä, Hilbert space methods for reduced-rank Gaussian process regression). A
positive function is its start times the exponential of that series.

The series is a Gaussian process of Matérn's kind, with a height and a length along each coordinate. Those, and any
noise that is not stated, maximise the marginal likelihood of the linearised problem (MacKay, Bayesian interpolation).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.problem.problem import Problem
from pinnwright.problem.setting import Setting

MARGIN = 0.25  # of the domain's extent, on each side
# By the number of a function's coordinates: the least and the most terms. Between these it has one for each reading.
TERMS = {1: (32, 96), 2: (80, 160), 3: (120, 200), 4: (150, 200)}
SMOOTHNESS = 2.5  # Matérn's ν: twice differentiable
LENGTHS = (0.02, 2.0)  # the least and the most, over the extent of the series' box
FIRST_LENGTHS = (0.05, 0.2, 0.8)
FIRST_HEIGHTS = (0.01, 0.1, 1.0, 10.0, 100.0)  # times a rough guess
EVALUATIONS = 60  # of the likelihood, for each number that it is maximised over
# In twice the logarithm of the likelihood. A band is that of the tallest process that the readings allow by so much.
ALLOWED, TALLER, MOST_TALLER = 2.0, 1.3, 60
BUMP_WIDTH = 3.5  # times the inverse of the series' largest wavenumber: a narrower Gaussian would ring
NOTICED = 2.0  # standard deviations of the readings
UNSEEN = 0.1  # of a function's size: where so tall a bump is not noticed, the readings say nothing of it


class CosineSeries(NamedTuple):
    """One unknown function. Its first term is constant."""

    name: str
    coordinates: tuple[str, ...]
    start: float
    is_positive: bool
    half_waves: Array  # (terms, coordinates): across the larger box
    wavenumbers: Array
    origins: Array
    entries: slice  # of its coefficients, among all the values that are sought

    def text(self, values: Array) -> str:
        # These terms keep it a function even while it is constant.
        terms = [f"0*{name}" for name in self.coordinates]
        for factor, wavenumbers in zip(values[self.entries].tolist(), self.wavenumbers.tolist(), strict=True):
            each = zip(wavenumbers, self.coordinates, self.origins.tolist(), strict=True)
            cosines = (f"*cos({k!r}*({name} - {origin!r}))" for k, name, origin in each if k)
            terms += [repr(factor) + "".join(cosines)] * bool(factor)
        series = " + ".join(terms)
        return f"{self.start!r}*exp({series})" if self.is_positive else f"{self.start!r} + {series}"

    def unseen_bumps(self, values: Array, slopes: Array, setting: Setting) -> Array:
        """Return the (values, k) changes that add a Gaussian bump where no reading depends on the function.

        The prior would carry the smoothness of what is seen into those places. Each bump is as tall as goes unnoticed,
        up to the function's own size. `slopes` are those of the readings over their noise.
        """
        points = setting.frame.to_user(setting.scatter(len(self.half_waves)))
        centres = points[:, None, [setting.scope.axes[name] for name in self.coordinates]]
        terms = np.cos(self.wavenumbers * (centres - self.origins)).prod(axis=2)
        squares = (self.half_waves**2).sum(axis=1)
        spectrum = np.exp(-(BUMP_WIDTH**2) * squares / squares.max() / 2)
        spectrum *= 2.0 ** np.count_nonzero(self.half_waves, axis=1)  # a cosine's mean square is a half
        bumps = np.zeros((len(values), len(points)))
        bumps[self.entries] = (terms * spectrum).T / (terms**2 @ spectrum)
        size = 1.0 if self.is_positive else np.abs(self.start + terms @ values[self.entries]).max()
        heights = NOTICED / (np.linalg.norm(slopes @ bumps, axis=0) + 1e-300)
        return (bumps * np.minimum(heights, size))[:, heights > UNSEEN * size]


def series_of(problem: Problem) -> Iterator[CosineSeries]:
    """Yield the problem's unknown functions, whose coefficients follow its constants."""
    scope, first = problem.setting.scope, len(problem.constants)
    for name, given in problem.stated.find.items():
        if not isinstance(given, dict):
            continue
        dim, (low, high) = len(given["of"]), scope.box[:, [scope.axes[own] for own in given["of"]]]
        count = int(np.clip(sum(len(own.values) for own in problem.readings), *TERMS[min(dim, max(TERMS))]))
        lattice = np.array(list(itertools.product(range(int(2 * count ** (1 / dim))), repeat=dim)))
        lowest = lattice[np.argsort((lattice**2).sum(axis=1), kind="stable")[:count]]
        waves = lowest, np.pi * lowest / ((1 + 2 * MARGIN) * (high - low)), low - MARGIN * (high - low)
        entries = slice(first, first := first + count)
        yield CosineSeries(name, tuple(given["of"]), given["start"], given["positive"], *waves, entries)


class Block(NamedTuple):
    """One set of readings, linearised: slopes × values = targets, to within the noise."""

    slopes: Array
    targets: Array
    noise: float  # as it is stated, or else the least that it may be
    is_stated: bool


class Prior(NamedTuple):
    # For each value, the inverse of its standard deviation; zero for a constant and a mean level.
    precisions: Array
    loosest: Array  # the same for the bands
    noises: list[float]
    logarithms: Array  # of each function's height and lengths, and then of each noise over its least


def likeliest_prior(series: Sequence[CosineSeries], blocks: Sequence[Block], before: Prior | None) -> Prior:
    """Return the Matérn prior whose height and lengths make the readings likeliest."""
    reduced = [np.linalg.qr(np.column_stack(own[:2]), mode="r") for own in blocks]
    counts, floors = np.array([(len(own.targets), own.noise) for own in blocks]).T
    is_free = np.array([not own.is_stated for own in blocks])
    *of_heights, of_noises = np.cumsum([0, *(1 + len(own.coordinates) for own in series)])  # the places

    def noises_of(logarithms: Array) -> Array:
        found = floors.copy()
        found[is_free] *= np.exp(logarithms[of_noises:].clip(0))
        return found

    def deviance(logarithms: Array) -> float:
        """Twice the negative logarithm of the marginal likelihood, but for a constant."""
        clock.check()
        precisions, noises = _precisions(series, logarithms), noises_of(logarithms)
        rows = np.vstack([*map(np.divide, reduced, noises), np.diag(np.append(precisions, 0))])
        *diagonal, misfit = np.abs(np.diagonal(np.linalg.qr(rows, mode="r"))) + 1e-300
        volume = np.log(diagonal).sum() - np.log(precisions[precisions > 0]).sum() + counts @ np.log(noises)
        return float(misfit**2 + 2 * volume)

    tried = list(_first_guesses(series, blocks))
    start = min([*tried, before.logarithms] if before else tried, key=deviance)
    simplex = np.vstack([start, start + 0.7 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02, "maxfev": EVALUATIONS * len(start)}
    best = optimize.minimize(deviance, start, method="Nelder-Mead", options=options)
    tallest = best.x.copy()
    for step in np.log(TALLER) * np.eye(len(start))[of_heights]:
        taller = (i for i in range(MOST_TALLER) if deviance(best.x + (i + 1) * step) > best.fun + ALLOWED)
        tallest += next(taller, MOST_TALLER) * step
    noises = noises_of(best.x).tolist()
    return Prior(_precisions(series, best.x), _precisions(series, tallest), noises, best.x)


def _precisions(series: Sequence[CosineSeries], logarithms: Array) -> Array:
    found, rest = np.zeros(series[-1].entries.stop), iter(logarithms.clip(-300, 300))
    for own in series:
        height, *lengths = np.exp(list(itertools.islice(rest, 1 + len(own.coordinates))))
        squares = ((np.pi * own.half_waves[1:] * np.clip(lengths, *LENGTHS)) ** 2).sum(axis=1)
        spectrum = (2 * SMOOTHNESS + squares) ** -(SMOOTHNESS + len(lengths) / 2)
        found[own.entries][1:] = np.sqrt(spectrum.sum() / spectrum) / height
    return found


def _first_guesses(series: Sequence[CosineSeries], blocks: Sequence[Block]) -> Iterator[Array]:
    """Heights about those at which each function's longest waves would explain the readings."""
    effects = np.linalg.norm(np.vstack([own.slopes / own.noise for own in blocks]), axis=0)
    size = np.linalg.norm(np.concatenate([own.targets / own.noise for own in blocks])) or 1.0
    spreads = np.array([own.targets.std() / own.noise for own in blocks if not own.is_stated])
    shares = (0.0, 0.01) if len(spreads) else (0.0,)  # of the readings' spread, as their noise
    for length, height, share in itertools.product(FIRST_LENGTHS, FIRST_HEIGHTS, shares):
        guess = []
        for own in series:
            guess += [height * size / (effects[own.entries].max() or 1.0), *[length] * len(own.coordinates)]
        yield np.log([*guess, *np.maximum(1, share * spreads)])
