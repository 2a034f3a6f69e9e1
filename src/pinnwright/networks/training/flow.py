"""The kernel gradient flow in closed form, at any time, from one eigendecomposition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.linalg.devices import Devices
from pinnwright.linalg.sharded import eigh_on
from pinnwright.networks.training.equations import LinearResiduals, points_of, targets_of
from pinnwright.networks.training.kernels import Kernel, KernelExpansion
from pinnwright.networks.training.kernels.expansion import block_matrix

# Eigenvalues under this fraction of the largest are noise.
EIGENVALUE_ROUNDING = 2 * float(np.finfo(float).eps)
FOLDS = 5
TIMES_PER_DECADE = 4  # a mode takes about a decade of time to be fitted, so finer steps change little
LEAST_HELD_OUT = 2 * FOLDS  # a smaller set of equations, such as a fixed point, is never left out
NO_FOLD = -1


def gram(kernel: Kernel, left: Sequence[LinearResiduals], right: Sequence[LinearResiduals]) -> Array:
    """The kernel under each pair of equations. Trained constants add their own kernel of finite rank."""

    def block(a: LinearResiduals, b: LinearResiduals) -> Array:
        return sum((kernel.matrix(x, y) for x in a.terms for y in b.terms), a.features @ b.features.T)

    return block_matrix(block, left, right)


@dataclass(frozen=True, eq=False)
class GramModes:
    """The flow dα/dt = −2 (Gα − y) from zero, in the eigenvectors of the Gram matrix G."""

    values: Array  # ascending
    vectors: Array
    target: Array  # y, in that basis

    @staticmethod
    def of(matrix: Array, target: Array, devices: Devices | None = None) -> GramModes:
        if devices is None:
            values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
        else:
            values, vectors = eigh_on(devices, matrix)
        return GramModes(values, vectors, vectors.T @ target)

    @property
    def resolved(self) -> Array:
        """The modes above rounding, whose size the negative eigenvalues show. The others never move."""
        return self.values > max(EIGENVALUE_ROUNDING * self.values[-1], -self.values[0], 0.0)

    def coefficients(self, times: Array) -> Array:
        """α at each time, which may be infinite: (n, times)."""
        kept = self.resolved
        rates = self.values[kept, None]
        return self.vectors[:, kept] @ (-np.expm1(-2 * rates * times) / rates * self.target[kept, None])

    def losses(self, times: Array) -> Array:
        kept = self.resolved
        moving = self.target[kept] ** 2 @ np.exp(-4 * self.values[kept, None] * times)
        return moving + (self.target[~kept] ** 2).sum()

    def times(self) -> Array:
        """Times from before the fastest mode has moved until the slowest has settled."""
        decades = -math.log10(EIGENVALUE_ROUNDING) + 2
        return np.logspace(-1, decades - 1, round(decades * TIMES_PER_DECADE)) / (self.values[-1] or 1.0)


@dataclass(frozen=True, eq=False)
class Flow:
    """Cheng, Chen and Lin's (13): the gradient flow of the sum of squared residuals, started from zero."""

    kernel: Kernel
    system: Sequence[LinearResiduals]
    matrix: Array
    modes: GramModes
    devices: Devices | None = None

    @staticmethod
    def of(kernel: Kernel, system: Sequence[LinearResiduals], devices: Devices | None = None) -> Flow:
        kernel = kernel.prepared(points_of(system))
        return Flow.from_gram(kernel, system, gram(kernel, system, system), devices)

    @staticmethod
    def from_gram(
        kernel: Kernel, system: Sequence[LinearResiduals], matrix: Array, devices: Devices | None = None
    ) -> Flow:
        if not np.isfinite(matrix).all():
            raise ProblemError(
                "The kernel or its derivatives are not finite at the points. It needs two derivatives in "
                "each argument, also where they coincide, and deep powers of ReLU overflow."
            )
        modes = GramModes.of(matrix, targets_of(system), devices)
        return Flow(kernel, system, matrix, modes, devices)

    @property
    def stable_learning_rate(self) -> float:
        """Gradient descent on an infinitely wide network diverges above this rate."""
        return float(1 / self.modes.values[-1])

    def at(self, time: float) -> tuple[KernelExpansion, Array]:
        """The model and the trained constants at this time."""
        ends = np.cumsum([len(part) for part in self.system])[:-1]
        shares = list(zip(self.system, np.split(self.modes.coefficients(time)[:, 0], ends), strict=True))
        model = KernelExpansion.of(self.kernel, [(rows, a) for part, a in shares for rows in part.terms])
        return model, sum(part.features.T @ a for part, a in shares)

    def test_losses(self, system: Sequence[LinearResiduals], times: Array) -> Array:
        """The loss on other equations, at each time."""
        predicted = gram(self.kernel, system, self.system) @ self.modes.coefficients(times)
        return ((predicted - targets_of(system)[:, None]) ** 2).sum(axis=0)

    def cross_validated_time(self, rng: np.random.Generator) -> float:
        """The time at which flows fitted to all folds but one have the least loss on the fold left out."""
        fold = np.concatenate([_folds(len(equations), rng) for equations in self.system])
        target, times, always = targets_of(self.system), self.modes.times(), fold == NO_FOLD
        # The equations kept are weighted up to stand for those left out, so that time means the same.
        boost = np.where(always, 1.0, math.sqrt(FOLDS / (FOLDS - 1)))
        scores = np.zeros(len(times))
        for index in range(FOLDS):
            kept = fold != index
            up = boost[kept, None]
            matrix = up * self.matrix[np.ix_(kept, kept)] * up.T
            modes = GramModes.of(matrix, up[:, 0] * target[kept], self.devices)
            misses = self.matrix[:, kept] @ (up * modes.coefficients(times)) - target[:, None]
            shares = np.where(always, 1 / FOLDS, ~kept)  # so that, over the folds, each equation counts once
            scores += shares @ misses**2
        return float(times[np.argmin(scores)])


def _folds(count: int, rng: np.random.Generator) -> Array:
    """For each equation of a set, the fold that leaves it out."""
    if count < LEAST_HELD_OUT:
        return np.full(count, NO_FOLD)
    return rng.permutation(count) % FOLDS
