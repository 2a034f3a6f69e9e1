"""Forms of u that meet the boundary conditions whatever the network is (Luo and Yang, 2.2 and 2.3).

Each form is affine in the network, so rows applied to u turn into other rows applied to the network:
the transformed operator. Fitting sees only those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Box, Ellipsoid
from pinnwright.networks.collocation.tracing import apply_to_function
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.problem.setting import Frame

BOUNDARY_KINDS = ("value", "flux", "periodic")
AGREEMENT = 1e-10  # between a lifting and the data, relative to the larger of them and the lifting inside
REMEDY = 'Leave `boundary` at "penalty".'


class Transformed(NamedTuple):
    """rows(u) = Σ terms(network) + features @ constants + offset, where the constants are trained too."""

    terms: tuple[Rows, ...]
    features: Array  # (n, constants)
    offset: Array  # (n,)


class Ansatz(Protocol):
    def transform(self, rows: Rows) -> Transformed: ...


def _power(rows: Rows, end: float, sign: int, power: float) -> Jet:
    """(sign · (x − end))^power. Derivatives that the rows do not use are left out: they may blow up."""
    jet = (Jet.coordinate(rows, 0) - end) * sign
    distance = abs(jet.value) if power % 1 else jet.value  # a point may lie outside by rounding
    slope = curvature = 0.0
    if rows.order > 0:
        slope = power * distance ** (power - 1)
    if rows.order == 2 and power != 1:
        curvature = power * (power - 1) * distance ** (power - 2)
    return jet.chain(distance**power, slope, curvature)


def _product(factors: list[Jet]) -> Jet:
    """By halves, since each multiplication costs as much as the axes of both factors."""
    half = len(factors) // 2
    return _product(factors[:half]) * _product(factors[half:]) if half else factors[0]


def _constant(rows: Rows, value: float) -> Array:
    """The rows applied to a constant."""
    return np.full(len(rows), value) * (0.0 if rows.zeroth is None else rows.zeroth)


def _parabola(rows: Rows, origin: float, value: float, slope: float, curvature: float = 0.0) -> Array:
    s = Jet.coordinate(rows, 0) - origin
    return (s * (s * (curvature / 2) + slope) + value).applied


def no_features(rows: Rows) -> Array:
    return np.zeros((len(rows), 0))


def _check_powers(kind: str, least: int, *powers: float) -> None:
    if not all(least < power <= least + 1 for power in powers):
        raise ProblemError(f"The {kind} ansatz needs a power above {least} and at most {least + 1}.")


@dataclass(frozen=True)
class DirichletInterval:
    """u(a) = left and u(b) = right: u = (x − a)^p (b − x)^q v + the line through the data."""

    a: float
    b: float
    left: float
    right: float
    powers: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        _check_powers("Dirichlet", 0, *self.powers)

    def transform(self, rows: Rows) -> Transformed:
        h = _power(rows, self.a, 1, self.powers[0]) * _power(rows, self.b, -1, self.powers[1])
        line = _parabola(rows, self.a, self.left, (self.right - self.left) / (self.b - self.a))
        return Transformed((h.product_rows(),), no_features(rows), line)


@dataclass(frozen=True)
class MixedInterval:
    """u'(a) = slope and u(b) = value, with a on either side of b.

    u = |x − a|^p v(x) − |b − a|^p v(b) + value + slope · (x − b).
    """

    a: float
    b: float
    slope: float
    value: float
    power: float = 2.0

    def __post_init__(self) -> None:
        _check_powers("mixed", 1, self.power)

    def transform(self, rows: Rows) -> Transformed:
        h = _power(rows, self.a, 1 if self.b > self.a else -1, self.power)
        end = Rows(0 * rows.points + self.b, zeroth=_constant(rows, -(abs(self.b - self.a) ** self.power)))
        line = _parabola(rows, self.b, self.value, self.slope)
        return Transformed((h.product_rows(), end), no_features(rows), line)


@dataclass(frozen=True)
class NeumannInterval:
    """u'(a) = left and u'(b) = right, with two trained constants.

    u = exp(p (x − a) / (a − b)) (x − a)^p ((b − x)^q v + c₂) + c₁ + the parabola with those slopes.
    """

    a: float
    b: float
    left: float
    right: float
    powers: tuple[float, float] = (2.0, 2.0)

    def __post_init__(self) -> None:
        _check_powers("Neumann", 1, *self.powers)

    def transform(self, rows: Rows) -> Transformed:
        xp, (p, q) = namespace(rows.points), self.powers
        rate = p / (self.a - self.b)
        decay = xp.exp(rate * (rows.points[:, 0] - self.a))
        exponential = Jet.coordinate(rows, 0).chain(decay, rate * decay, rate**2 * decay)
        level = exponential * _power(rows, self.a, 1, p)
        h = level * _power(rows, self.b, -1, q)
        curvature = (self.right - self.left) / (self.b - self.a)
        parabola = _parabola(rows, self.a, self.left * self.a, self.left, curvature)
        features = xp.stack([_constant(rows, 1.0), level.applied], axis=1)
        return Transformed((h.product_rows(),), features, parabola)


@dataclass(frozen=True, eq=False)
class DirichletRegion:
    """The form of a solution that meets Dirichlet data exactly.

    u = lifting on the boundary of a box or a ball: u = h v + lifting, where h vanishes there. With s = (x − centre) /
    radii, h is Π (1 − s²) on a box and 1 − |s|² on a ball or an ellipse. Coordinates beyond those of `centre`, such as
    time, are left free.
    """

    round: bool
    centre: Array
    radii: Array
    lifting: float | Callable[[Array], Array] = 0.0  # a constant, or a JAX function of points (n, d)

    def vanishing(self, rows: Rows) -> Jet:
        """h, as these rows need it."""
        parts = enumerate(zip(self.centre, self.radii, strict=True))
        scaled = [(Jet.coordinate(rows, axis) - centre) * (1 / radius) for axis, (centre, radius) in parts]
        falls = [s * s * -1.0 for s in scaled]
        if self.round:
            return sum(falls[1:], falls[0] + 1)
        return _product([fall + 1 for fall in falls])

    def transform(self, rows: Rows) -> Transformed:
        if callable(self.lifting):
            offset = namespace(rows.points).asarray(apply_to_function(self.lifting, rows))
        else:
            offset = _constant(rows, self.lifting)
        return Transformed((self.vanishing(rows).product_rows(),), no_features(rows), offset)


def _interval(boundary: Sequence[Constraint], frame: Frame) -> Ansatz:
    ends = set()
    for constraint in boundary:
        rows = constraint.terms[0].stretched(frame.origin, frame.scale)
        if constraint.kind == "periodic" or (rows.order and rows.zeroth is not None and rows.zeroth.any()):
            raise ProblemError(f"No ansatz meets {quote(constraint.label)} exactly. {REMEDY}")
        data = constraint.target / (rows.zeroth if rows.first is None else rows.first[:, 0])
        for x, value in zip(rows.points[:, 0], data, strict=True):
            ends.add((float(x), rows.order, float(value)))
    if len(ends) != 2:
        raise ProblemError(f"An exact ansatz on an interval needs one condition at each end. {REMEDY}")
    (a, left_order, left), (b, right_order, right) = sorted(ends)
    if left_order and right_order:
        return NeumannInterval(a, b, left, right)
    if left_order:
        return MixedInterval(a, b, slope=left, value=right)
    if right_order:
        return MixedInterval(b, a, slope=right, value=left)
    return DirichletInterval(a, b, left, right)


def with_powers(ansatz: Ansatz, powers: Sequence[float]) -> Ansatz:
    """Return the form with other powers at its ends.

    Two for ends that are alike, left first. One for a mixed pair, at the end whose slope is given.
    """
    given = np.ravel(powers).tolist()
    if all(isinstance(power, int | float) for power in given):
        if isinstance(ansatz, MixedInterval) and len(given) == 1:
            return replace(ansatz, power=float(given[0]))
        if isinstance(ansatz, DirichletInterval | NeumannInterval) and len(given) == 2:
            return replace(ansatz, powers=(float(given[0]), float(given[1])))
    raise ProblemError(
        "`powers` are for an interval: two numbers if its ends are alike, and one for a mixed pair."
    )


def exact_ansatz(
    problem: Problem,
    constraints: Sequence[Constraint],
    frame: Frame,
    lifting: Callable[[Array], Array] | None,
) -> Ansatz:
    """The ansatz in the coordinates that `frame` gives. `lifting` takes points in the user's."""
    setting, domain = problem.setting, problem.setting.domain
    boundary = [constraint for constraint in constraints if constraint.kind in BOUNDARY_KINDS]
    if not isinstance(domain, Box | Ellipsoid) or not boundary:
        raise ProblemError(f"Exact conditions need an interval, a box, a ball or an ellipse. {REMEDY}")
    if setting.dim == 1 and lifting is None:
        return _interval(boundary, frame)
    for constraint in boundary:
        if constraint.kind != "value":
            raise ProblemError(
                f"Only values of u can be met exactly here, not {quote(constraint.label)}. {REMEDY}"
            )
    data = np.concatenate([c.target / c.terms[0].zeroth for c in boundary])
    centre, radii = frame.origin[: setting.space_dim], frame.scale[: setting.space_dim]
    is_round = isinstance(domain, Ellipsoid)
    if lifting is None:
        if np.ptp(data) > AGREEMENT * abs(data).max():
            raise ProblemError(
                "The boundary data vary, so exact conditions need a `lifting` that takes them."
            )
        return DirichletRegion(is_round, centre, radii, float(data[0]))

    def lifted(points: Array) -> Array:
        return lifting(problem.frame.to_user(frame.to_unit(points)))

    edge = np.concatenate([c.points for c in boundary])
    points = frame.to_user(np.concatenate([edge, setting.scatter(50)]))
    try:
        values = np.asarray(load_jax().jit(lifted)(points)).reshape(len(points))
    except Exception as error:
        raise ProblemError(
            f"`lifting` must map points (n, d) to n values, and be written with jax.numpy: {quote(error)}"
        ) from error
    misses = abs(values[: len(edge)] - data)
    if not misses.max() <= AGREEMENT * max(abs(data).max(), abs(values).max()):
        where = setting.describe(edge[np.argmax(misses)])
        raise ProblemError(f"`lifting` misses the boundary data by {misses.max():.3g} at {where}.")
    return DirichletRegion(is_round, centre, radii, lambda points: lifted(points).ravel())
