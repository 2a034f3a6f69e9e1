"""Where moving units start, and how their number grows from one round to the next."""

from __future__ import annotations

import numpy as np

from pinnwright.networks.units.family import Stage
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.sparse import Modes
from pinnwright.problem.features import wavenumbers

FIRST_WAVES = 3
SLOW_WAVE = 1.0  # the length of a new frequency: about a radian across the bulk of the domain
JITTER = 0.3  # how far a new unit starts from the one that it is copied from
HARMONICS = (0.4, 1.8)  # the range of a copied wave's frequency, over the old one's
FLATTENING = (0.3, 0.8)  # the range of a copied product's variation, over the old one's
FIRST_DEGREE, MORE_DEGREES, MOST_DEGREE = 5, 4, 33
BULGE = 0.15  # a first product bends a little on every axis, or it would be the constant again
BULGING_AXES = 10  # with more it bends less on each, so that the bends together stay as large


def more_waves(stage: Stage, modes: Modes, waves: Waves | None, rng: np.random.Generator) -> Waves:
    """At first slow random waves, and one as fast on each axis as the data are. Then twice as many:
    half of the new ones random, and half along the old ones, where a ridge needs its harmonics."""
    dim = len(modes.half)
    old = np.zeros((0, dim)) if waves is None else waves.weights
    count = max(FIRST_WAVES, len(old))
    new = SLOW_WAVE * rng.standard_normal((count, dim)) / np.sqrt(dim) / modes.half
    if len(old):
        copied = old[rng.permutation(len(old))[: count // 2]]
        factors = rng.uniform(*HARMONICS, (len(copied), 1))
        new[: len(copied)] = copied * factors + JITTER**2 * new[: len(copied)]
    elif (fast := wavenumbers(stage.problem, stage.in_time(stage.body.inside))).any():
        new[0] += fast - (1 - JITTER**2) * new[0]
    return Waves(np.vstack([old, new]))


def more_products(
    modes: Modes, products: Separable | None, relative_residual: float, rng: np.random.Generator
) -> Separable:
    """A higher degree if the last ones still matter at this residual; otherwise half as many units again."""
    dim = len(modes.half)
    if products is None:
        weights = np.zeros((1, dim, FIRST_DEGREE + 1))
        weights[..., 0] = 1
        weights[..., 2] = -BULGE * min(1.0, np.sqrt(BULGING_AXES / dim))
        return Separable(modes, weights)
    weights = products.weights / np.linalg.norm(products.weights, axis=2, keepdims=True)
    tail = np.linalg.norm(weights[..., -2:], axis=(1, 2)).min()
    # The equation sees a mode of degree k about k² times larger than its values are.
    if tail * weights.shape[2] ** 2 > relative_residual and weights.shape[2] <= MOST_DEGREE:
        return Separable(modes, np.pad(weights, ((0, 0), (0, 0), (0, MORE_DEGREES))))
    copied = weights[rng.permutation(len(weights))[: (len(weights) + 1) // 2]]
    copied[..., 1:] *= rng.uniform(*FLATTENING, (len(copied), 1, 1))
    copied[..., :3] += JITTER / np.sqrt(dim) * rng.standard_normal(copied[..., :3].shape)
    return Separable(modes, np.concatenate([weights, copied]))
