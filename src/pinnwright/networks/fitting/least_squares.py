"""One least-squares fit of the outer layer, and its residuals on fresh points."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.linalg.devices import choose, describe
from pinnwright.linalg.least_squares import QRFactor, triangle
from pinnwright.linalg.sharded import sharded_triangle
from pinnwright.linalg.team import now
from pinnwright.linalg.threads import PARALLEL_COLUMNS, blas_threads, cores
from pinnwright.networks.collocation.assembly import NetworkSpace, blocks, sharded_blocks
from pinnwright.networks.collocation.constraints import Constrainer
from pinnwright.networks.collocation.points import Collocation, Density
from pinnwright.networks.fitting.hidden_modes import feeds
from pinnwright.networks.fitting.task import FitLayout, Task
from pinnwright.problem.forms import zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Field, Rows
from pinnwright.verification.evidence import Check

SURVEY = 160  # points at which the size of a function is taken
ERROR_FIELDS = 10  # the spread of a question over so many random ones is within a factor 2 of its limit
NULL = 3e10  # a function whose residual is this many times smaller than itself solves the homogeneous problem
MOST_NULLS = 12
EXACT_WEIGHT = 300.0  # how much more a condition counts than one whose data are noisy


class Constant:
    """The function 1."""

    def apply(self, rows: Rows) -> Array:
        return zeroth_order(rows)


CONSTANT_FUNCTION = Constant()


class Coarser(NamedTuple):
    """Another fit to the same problem, as a witness of what a residual causes."""

    training: float
    gain: float  # its largest
    distance: float  # in root mean square


@dataclass(frozen=True, eq=False)
class NetworkFit:
    """Each of the `nulls`, v, adds an unknown α to the equation, Lu + αv = f, and the row <u, v> = 0.

    That problem has one solution, and its α is zero exactly if the data are compatible.
    """

    space: NetworkSpace
    collocation: Collocation
    densities: Sequence[Density]
    constraints: list[Constraint]
    coefficients: Array  # (m,)
    training: float  # the norm of the weighted residual at the fitted points
    gains: Array  # the sizes of functions whose residuals are orthonormal, rising
    unit_errors: Array  # (k, m): the errors that random residuals cause, with a variance of 1 in each row
    inherited: Array  # (k, m): what the errors of the window before have become
    survey: list[Rows]  # values at points spread evenly, scaled so that their norm is a root mean square
    surveyed: Array  # the fit there
    nulls: tuple[Field, ...]  # known solutions of the homogeneous problem
    excess: Array  # their α
    unmatched: float  # the norm of the part of those sources that no function of the space can match
    near_nulls: list[Field]  # further functions of size 1 whose residual here is rounding
    importance: Array  # for each group of columns that was asked about, what leaving it out would cost
    coarser: Coarser | None  # this fit without its newest units, if that was asked for
    description: dict[str, Any]  # for the report
    seconds: float

    @property
    def can_resonate(self) -> bool:
        return not self.problem.setting.timed and feeds(self.problem, self.constraints)

    @cached_property
    def field(self) -> Field:
        return self.space.field(self.coefficients)

    @property
    def problem(self) -> Problem:
        return self.collocation.problem


def null_sources(nulls: Sequence[Field], constraint: Constraint) -> Array:
    """The columns of the unknowns α, as (nulls, n)."""
    if constraint.kind != "interior":
        return np.zeros((len(nulls), len(constraint)))
    return np.reshape([null.apply(constraint.values) for null in nulls], (-1, len(constraint)))


def constraints_at(task: Task, densities: Sequence[Density]) -> list[Constraint]:
    """The constraints at fresh points."""
    found = Constrainer(task.collocation, task.before).at(task.collocation.draw(densities, task.rng))
    if noisy := task.problem.statement.noisy_texts:
        return [c if c.label in noisy else replace(c, weight=EXACT_WEIGHT * c.weight) for c in found]
    return found


def fit(task: Task, layout: FitLayout, is_first: bool = True) -> NetworkFit:
    """Fit a network's outer layer by least squares.

    The first fit is made whatever the deadline, and may have to stand alone.
    """
    deadline = np.inf if is_first else task.run.deadline
    started, space, size = now(), layout.space, layout.space.size
    nulls = (CONSTANT_FUNCTION, *layout.nulls) if task.problem.constant_is_free else layout.nulls
    constraints = constraints_at(task, layout.densities)
    survey, values = _survey(space, constraints)
    points, unknowns = sum(map(len, constraints)), size + len(nulls)
    devices = choose(task.run.device, 2.0 * points * size**2)

    def further_columns(constraint: Constraint) -> Array:
        """The sources along null functions, the target, and the errors that the window starts with."""
        parts = [null_sources(nulls, constraint), constraint.target[None]]
        if task.carried is not None and constraint.kind in ("initial", "velocity"):
            parts.append(constraint.apply(task.carried))
        elif task.carried is not None:
            parts.append(np.zeros((ERROR_FIELDS, len(constraint))))
        return np.concatenate(parts)

    extra = len(nulls) + 1 + (0 if task.carried is None else ERROR_FIELDS)
    anchored = task.problem.constant_is_free and bool(task.problem.placed("point"))
    pins = [_pin(null, survey, values, extra) for null in nulls[anchored:]]
    with blas_threads(cores() if size >= PARALLEL_COLUMNS else 1):
        system = space, constraints, further_columns, extra
        if devices is None:
            upper = triangle(itertools.chain(blocks(*system), pins), deadline)
        else:
            upper = sharded_triangle(devices, sharded_blocks(devices, *system), deadline)
            upper = triangle(pins, upper=upper)
        factor = QRFactor.of(upper, unknowns)
        solution = factor.solve(factor.projected)
        response = factor.solve(np.pad(values, ((0, len(nulls)), (0, 0))), transposed=True)
        gains, near_nulls = _gains(factor, response)
        has_coarser = is_first and layout.newest is not None
        coarser = _without(layout.newest, factor, response) if has_coarser else None
        unit_errors = factor.solve(task.rng.standard_normal((unknowns, ERROR_FIELDS)))
        importance = factor.importance(layout.groups) if layout.groups else np.zeros(0)
    coefficients, excess = solution[:size, 0], solution[size:, 0]
    families: Counter[str] = Counter()
    for name, basis in zip(layout.names, sum(space.bases, ()), strict=True):
        families[name] += basis.size
    return NetworkFit(
        space=space,
        collocation=task.collocation,
        densities=layout.densities,
        constraints=constraints,
        coefficients=coefficients,
        training=float(factor.leftover[0]),
        gains=gains,
        unit_errors=unit_errors[:size].T,
        inherited=solution[:size, 1:].T,
        survey=survey,
        surveyed=coefficients @ values,
        nulls=nulls,
        excess=excess,
        unmatched=float(np.linalg.norm(factor.upper[size:, size:] @ excess)),
        near_nulls=[space.field(row / np.linalg.norm(row @ values)) for row in near_nulls[:size].T],
        importance=importance,
        coarser=coarser,
        description={"units": size, "points": points, "families": dict(families), **describe(devices)},
        seconds=now() - started,
    )


def check_of(task: Task, fitted: NetworkFit) -> Check:
    """The residuals at points that the fit has not seen, drawn somewhat more densely."""
    denser = [
        replace(d, inside=1.2 * d.inside + 150, per_axis=1.3 * d.per_axis, per_panel=1.3 * d.per_panel)
        for d in fitted.densities
    ]
    return Check(task.stage.window, fitted.field, constraints_at(task, denser))


def _survey(space: NetworkSpace, constraints: list[Constraint]) -> tuple[list[Rows], Array]:
    """Points spread evenly over the domain, and the units there, scaled so that norms are root mean squares."""
    inside = [c for c in constraints if c.kind == "interior"]
    ends = np.cumsum(np.concatenate([c.measure for c in inside]))
    chosen = np.searchsorted(ends, (np.arange(SURVEY) + 0.5) / SURVEY * ends[-1])
    survey, values = [], []
    for constraint in inside:
        own, share = chosen[(chosen >= 0) & (chosen < len(constraint))], 1 / SURVEY
        if not len(own):  # a part too small for a point of its own may still hold a free mode
            own, share = constraint.measure.argmax(keepdims=True), constraint.measure.sum() / ends[-1]
        survey.append(constraint.values[own].times(share**0.5))
        values.append(np.zeros((space.size, len(own))))
        space.add_to(values[-1], survey[-1])
        chosen = chosen - len(constraint)
    return survey, np.hstack(values)


def _pin(null: Field, survey: list[Rows], values: Array, extra: int) -> Array:
    """The row <u, v> = 0."""
    at = np.concatenate([null.apply(rows) for rows in survey])
    return np.pad(values @ at / np.linalg.norm(at), (0, extra))[None]


def _without(columns: Array, factor: QRFactor, response: Array) -> Coarser:
    """`response` is the transpose of the map from residuals to surveyed values."""
    lost = np.linalg.qr(factor.lost_without(columns))[0]
    unmatched, effects = lost.T @ factor.projected[:, 0], lost.T @ response
    rest = response - lost @ effects
    gain = np.linalg.eigvalsh(np.nan_to_num(rest.T @ rest, posinf=1e300))[-1].clip(0) ** 0.5
    training = np.hypot(factor.leftover[0], np.linalg.norm(unmatched))
    return Coarser(float(training), float(gain), float(np.linalg.norm(unmatched @ effects)))


def _gains(factor: QRFactor, response: Array) -> tuple[Array, Array]:
    """The singular values of the map from residuals to functions, and the functions that it makes huge."""
    squares, directions = np.linalg.eigh(np.nan_to_num(response.T @ response, posinf=1e300))
    huge = directions[:, squares > NULL**2][:, ::-1][:, :MOST_NULLS]
    return np.sqrt(squares.clip(0)), factor.solve(response @ huge) if huge.size else huge[:1]
