"""The training of an infinitely wide network, or any kernel's gradient flow, from one eigendecomposition."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from pinnwright.arrays import Array
from pinnwright.contract import Result, Run
from pinnwright.errors import ProblemError, quote
from pinnwright.linalg.devices import Devices, choose, describe
from pinnwright.linalg.memory import gigabytes, require
from pinnwright.linalg.sharded import eigh_on
from pinnwright.linalg.team import now
from pinnwright.networks.training.kernels import (
    FunctionKernel,
    Kernel,
    KernelExpansion,
    MaternKernel,
    TangentKernel,
    TwoLayerKernel,
)
from pinnwright.networks.training.kernels.expansion import block_matrix
from pinnwright.networks.training.loss import Posed, Posing
from pinnwright.networks.training.objective import LinearResiduals, points_of, targets_of, thinned
from pinnwright.networks.training.options import check_positive, split_options
from pinnwright.problem.problem import Problem

# Eigenvalues under this fraction of the largest are noise.
EIGENVALUE_ROUNDING = 2 * float(np.finfo(float).eps)
FOLDS = 5
TIMES_PER_DECADE = 4  # a mode takes about a decade of time to be fitted, so finer steps change little
LEAST_HELD_OUT = 2 * FOLDS  # a smaller set of equations, such as a fixed point, is never left out
NO_FOLD = -1

CROSS_VALIDATED = "cross-validated"
NAMED_KERNELS = (TangentKernel, TwoLayerKernel, MaternKernel)  # those that a few options describe
POINTS = {1: 100, 2: 400, 3: 500}  # by dimension; every later evaluation costs in proportion
POINTS_ABOVE = 800
# The tangent kernel gets rougher away from the origin. With its inputs shrunk to this root-mean-square
# length, the error fell on each of nine problems in 2 to 100 dimensions, on some a hundredfold.
RADIUS = 0.6
MOST_EQUATIONS = 8_000  # the Gram matrix and its eigenvectors then take about 3 GB
BYTES_PER_ENTRY = 48  # of the Gram matrix: itself, its eigenvectors, a fold's copies and LAPACK's workspace
WORK_PER_CUBE = 10  # operations in an eigendecomposition, over the cube of its size
# A flow cannot be cut short. So flows on a third, a ninth, ... of the equations come first: they add an
# eighth to the time, say whether the next will fit in, and leave something to return.
GROWTH = 3
FIRST_EQUATIONS = 250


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
        matrix = gram(kernel, system, system)
        if not np.isfinite(matrix).all():
            raise ProblemError(
                "The kernel or its derivatives are not finite at the points. It needs two derivatives in "
                "each argument, also where they coincide, and deep powers of ReLU overflow."
            )
        return Flow(kernel, system, matrix, GramModes.of(matrix, targets_of(system), devices), devices)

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


def as_kernel(kernel: Any) -> Kernel:
    if isinstance(kernel, type) or not (isinstance(kernel, Kernel) or callable(kernel)):
        raise ProblemError(
            f"`kernel` is one such as TangentKernel(), or a function k(x, y), not {quote(kernel)}."
        )
    return kernel if isinstance(kernel, Kernel) else FunctionKernel(kernel)


def _exponent(stopping_time: str) -> float:
    match = re.fullmatch(r"N\s*(?:\^|\*\*)\s*(\d?\.\d+|\d)", stopping_time.strip())
    if match is None:
        raise ProblemError(
            f'`stopping_time` is a number, inf, a power such as "N^0.3", or "{CROSS_VALIDATED}", '
            f"not {quote(stopping_time)}."
        )
    return float(match[1])


def _zoomed(posed: Posed) -> Posed:
    radius = math.sqrt((points_of(posed.system()) ** 2).sum(axis=1).mean())
    return replace(posed, form=replace(posed.form, zoom=RADIUS / max(radius, RADIUS)))


def _devices(equations: int, run: Run) -> Devices | None:
    """Where to follow a flow. One that would not fit is refused."""
    needed = BYTES_PER_ENTRY * equations**2
    if equations > MOST_EQUATIONS:
        raise ProblemError(
            f"{equations:,} constraints are over the kernel flow's limit of {MOST_EQUATIONS:,}, "
            f"and would need {gigabytes(needed)}. Lower `points`, or use another method."
        )
    require(needed, f"The kernel flow on {equations:,} constraints", "Lower `points`.")
    devices = choose(run.device, WORK_PER_CUBE * equations**3)
    return devices if devices and devices.local.platform != "cpu" else None  # processes cannot share the work


@dataclass(frozen=True)
class KernelFlow(Posing):
    """Follow the gradient flow of the loss in the space of `kernel`, from zero until `stopping_time`.

    `kernel` may also be a function k(x, y) of two points. `stopping_time` is a number, which may be
    infinite; a power of the sample size such as "N^0.3"; or "cross-validated".
    """

    kernel: Any = TangentKernel()
    _: KW_ONLY
    stopping_time: float | str = CROSS_VALIDATED

    name: ClassVar[str] = "kernel-flow"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling == "residual":
            raise ProblemError(
                'A kernel flow is in closed form, so its points cannot move. Choose sampling="even".'
            )
        object.__setattr__(self, "kernel", as_kernel(self.kernel))
        if isinstance(self.stopping_time, str):
            if self.stopping_time != CROSS_VALIDATED:
                _exponent(self.stopping_time)
        elif self.stopping_time != math.inf:
            check_positive("stopping_time", self.stopping_time, zero=True)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> KernelFlow:
        """Build the method from the keys of a problem's [solver] table."""
        model, own = split_options(cls.name, options, ("depth", "activation"), ("points", "stopping_time"))
        return cls(TangentKernel(**model), **own)

    def _time(self, flow: Flow, posed: Posed, rng: np.random.Generator) -> float:
        if not isinstance(self.stopping_time, str):
            return float(self.stopping_time)
        if self.stopping_time == CROSS_VALIDATED:
            return flow.cross_validated_time(rng)
        # N is the smaller sample. The ends of an interval or a fixed point are no sample (Remark 5.11).
        inside, edge = posed.count(inside=True), posed.count(inside=False)
        sample = min(inside, edge) if edge >= LEAST_HELD_OUT else inside
        return float(sample) ** _exponent(self.stopping_time)

    def fit(self, problem: Problem, run: Run) -> Result:
        """Follow the flow to its stopping time, in closed form."""
        began, rng = now(), np.random.default_rng(run.seed)
        posed = self.pose(problem, POINTS.get(problem.setting.dim, POINTS_ABOVE), rng)
        if self.rescale and isinstance(self.kernel, TangentKernel):
            posed = _zoomed(posed)
        system, notes = posed.system(), posed.notes()
        total = sum(map(len, system))
        devices = _devices(total, run)
        coarsest = max(0, math.ceil(math.log(total / FIRST_EQUATIONS, GROWTH)))
        history: dict[str, list[float]] = {"seconds": [], "constraints": [], "loss": []}
        latest, cost, is_interrupted = None, 0.0, False
        try:
            for level in range(coarsest, -1, -1):
                if latest is not None and GROWTH**2 * cost > run.seconds_left:
                    break
                started, counts = now(), (max(LEAST_HELD_OUT, len(own) // GROWTH**level) for own in system)
                part = [
                    thinned(own, n, rng) if n < len(own) else own
                    for own, n in zip(system, counts, strict=True)
                ]
                run.progress(f"the flow on {sum(map(len, part)):,} of {total:,} constraints")
                flow = Flow.of(self.kernel, part, devices)
                latest = flow, self._time(flow, posed, rng)
                cost = now() - started
                entry = now() - began, len(flow.matrix), flow.modes.losses(latest[1])[0]
                for column, value in zip(history.values(), entry, strict=True):
                    column.append(float(value))
        except KeyboardInterrupt:
            if latest is None:
                raise
            is_interrupted = True
        assert latest is not None
        flow, moment = latest
        if len(flow.matrix) < total:
            notes += (f"Time ran out, or was cut short, at {len(flow.matrix):,} of {total:,} constraints.",)
        if isinstance(self.kernel, FunctionKernel):
            notes += ("The solution holds your kernel function, so it cannot be saved.",)
        is_named = isinstance(self.kernel, NAMED_KERNELS)
        description = {
            "kernel": repr(self.kernel) if is_named else type(self.kernel).__name__,
            "stopping_time": moment if moment < math.inf else "inf",
            "device": describe(devices)["device"],
        }
        return Result(
            posed.field(*flow.at(moment)),
            description | posed.description(),
            notes,
            history,
            is_interrupted=is_interrupted,
        )
