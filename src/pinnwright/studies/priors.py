"""How smooth each unknown function is taken to be, and how noisy the readings are, as the readings themselves say.

Each function is a Gaussian process of Matérn's kind, with a height and a length along each coordinate. Those, and any
noise that is not stated, maximise the marginal likelihood of the linearised problem (MacKay, Bayesian interpolation).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.studies.sought import Sought

SMOOTHNESS = 2.5  # Matérn's ν: twice differentiable
LENGTHS = (0.02, 2.0)  # the least and the most, over the extent of the series' box
# The heights are multiples of a rough guess.
FIRST_LENGTHS, FIRST_HEIGHTS = (
    (0.05, 0.2, 0.8),
    (0.01, 0.1, 1.0, 10.0, 100.0),
)
EVALUATIONS = 60  # of the likelihood, for each number that it is maximised over
# In twice the logarithm of the likelihood. A band is that of the tallest process that the readings allow by so much,
# since the likeliest one may be flat, and would then claim to know what no reading sees.
ALLOWED, TALLER, MOST_TALLER = 2.0, 1.3, 60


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


def likeliest_prior(sought: Sought, blocks: Sequence[Block], before: Prior | None) -> Prior:
    """Return the Matérn prior whose height and lengths make the readings likeliest."""
    reduced = [np.linalg.qr(np.column_stack(own[:2]), mode="r") for own in blocks]
    counts, floors = np.array([(len(own.targets), own.noise) for own in blocks]).T
    is_free = np.array([not own.is_stated for own in blocks])
    # The places of the heights, and one more.
    heights = np.cumsum([0, *(1 + len(own.coordinates) for own in sought.functions)])

    def noises_of(logarithms: Array) -> Array:
        found = floors.copy()
        found[is_free] *= np.exp(logarithms[heights[-1] :].clip(0))
        return found

    def deviance(logarithms: Array) -> float:
        """Twice the negative logarithm of the marginal likelihood, but for a constant."""
        clock.check()
        precisions, noises = _precisions(sought, logarithms), noises_of(logarithms)
        rows = [own / noise for own, noise in zip(reduced, noises, strict=True)] + [
            np.diag(np.append(precisions, 0))
        ]
        *diagonal, misfit = np.abs(np.diagonal(np.linalg.qr(np.vstack(rows), mode="r"))) + 1e-300
        return float(
            misfit**2
            + 2
            * (np.log(diagonal).sum() - np.log(precisions[precisions > 0]).sum() + counts @ np.log(noises))
        )

    tried = list(_first_guesses(sought, blocks, floors, is_free))
    start = min([*tried, before.logarithms] if before else tried, key=deviance)
    simplex = np.vstack([start, start + 0.7 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02, "maxfev": EVALUATIONS * len(start)}
    best = optimize.minimize(deviance, start, method="Nelder-Mead", options=options)
    tallest = best.x.copy()
    for place in heights[:-1]:
        step = np.log(TALLER) * (np.arange(len(start)) == place)
        taller = (i for i in range(MOST_TALLER) if deviance(best.x + (i + 1) * step) > best.fun + ALLOWED)
        tallest += next(taller, MOST_TALLER) * step
    return Prior(
        _precisions(sought, best.x), _precisions(sought, tallest), noises_of(best.x).tolist(), best.x
    )


def _precisions(sought: Sought, logarithms: Array) -> Array:
    found, rest = np.zeros(len(sought.starts)), iter(logarithms.clip(-300, 300))
    for own, some in zip(sought.functions, sought.slices, strict=True):
        height, *lengths = np.exp(list(itertools.islice(rest, 1 + len(own.coordinates))))
        squares = ((np.pi * own.half_waves[1:] * np.clip(lengths, *LENGTHS)) ** 2).sum(axis=1)
        spectrum = (2 * SMOOTHNESS + squares) ** -(SMOOTHNESS + len(lengths) / 2)
        found[some][1:] = np.sqrt(spectrum.sum() / spectrum) / height
    return found


def _first_guesses(sought: Sought, blocks: Sequence[Block], floors: Array, is_free: Array) -> list[Array]:
    """Heights about those at which each function's longest waves would explain the readings."""
    slopes = np.vstack([own.slopes / own.noise for own in blocks])
    size = np.linalg.norm(np.concatenate([own.targets / own.noise for own in blocks])) or 1.0
    rough = [size / (np.linalg.norm(slopes[:, some], axis=0).max() or 1.0) for some in sought.slices]
    spreads = np.array([own.targets.std() for own in blocks])
    found = []
    for length, height, share in itertools.product(
        FIRST_LENGTHS, FIRST_HEIGHTS, (0.0, 0.01)[: 1 + is_free.any()]
    ):
        own = [
            [height * size, *[length] * len(f.coordinates)]
            for f, size in zip(sought.functions, rough, strict=True)
        ]
        found.append(np.log(np.concatenate([*own, np.maximum(1, share * spreads / floors)[is_free]])))
    return found
