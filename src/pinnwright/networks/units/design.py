"""The units of a network in high dimension, listed one by one, since no lattice could hold them.

A problem starts with functions of one coordinate or one distance.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.shapes import Box, Ellipsoid, Sphere
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node, occurrences
from pinnwright.networks.units.family import Family, Resolution, Stage, Units
from pinnwright.networks.units.moving import Separable, Waves
from pinnwright.networks.units.sparse import (
    LEGENDRE,
    Depth,
    Logarithmic,
    Modes,
    Oblique,
    ObliqueModes,
    Profile,
    Ridge,
    Sparse,
)
from pinnwright.problem.directions import LEAST_AXES

Factors = tuple[tuple[int, int], ...]  # (axis, degree) pairs, in order of axis
Term = tuple[int, int, Factors]  # a profile's number, the degree in it, and the factors

NO_PROFILE = -1
OBLIQUE = 100  # in place of a profile's number, and above any: the factors are along the design's directions
CONSTANT: Term = (NO_PROFILE, 0, ())

# The first units also stand for the slowest modes of the operator, on which the error estimate rests.
WITNESS_AXES = 24  # those of weakest diffusion; modes along the others decay faster
AXIS_DEGREE, RADIAL_DEGREE, TIME_DEGREE = 2, 4, 5
DRIFT_DEGREE = 10  # an inward drift makes the slowest mode flat, with a layer at the wall
LOGARITHM_DEGREE = 20  # three digits of a Gaussian; lower degrees alone hardly lessen its residual
BULK = 2.0  # standard deviations, past which the tails along a direction are squeezed
MOST_CENTRES = 4
NEARBY = 3.0  # in half-widths: a distance from further off is nearly linear, and adds little
BUMP_CORE = 2.0  # e-folds from a Gaussian's top, past which its tail is squeezed
NARROW_BUMP = 8.0  # e-folds from the middle to a corner: plain polynomials follow a wider one
SAME_BUMP = 6  # decimals, to which two that differ only in width agree in their centre and shape
MOST_IN_LADDER = 2500  # units of the family that noisy data use, whose points are few anyway

TRIPLES = 8  # of points, at which gradients are compared
STEP = 1e-4  # of central differences, in unit coordinates
MOST_AXES = 100  # the differences cost the square of the dimension
DOMINANT = 0.9  # the share of the bending that one direction must have
ALONG_AN_AXIS = 0.9  # a direction with a larger component is an axis, which has units of its own
NOISE = 1e-6  # of the gradients


def with_degree(term: Term, axis: int, degree: int) -> Term:
    """The term with its degree along one axis set; 0 takes that factor away."""
    factors = [pair for pair in term[2] if pair[0] != axis]
    if degree > 0:
        factors.append((axis, degree))
    return term[0], term[1], tuple(sorted(factors))


def with_power(term: Term, profile: int, power: int) -> Term:
    return profile if power else NO_PROFILE, power, term[2]


@dataclass(frozen=True, eq=False)
class Design:
    """The units of a network in high dimension: sparse terms, and any that move."""

    terms: tuple[Term, ...]  # sorted, so that the constant is first
    profiles: tuple[Profile, ...]
    moving: Waves | Separable | None = None
    directions: ObliqueModes | None = None

    def bases(self, modes: Modes, terms: Iterable[Term]) -> tuple[Sparse | Oblique, ...]:
        """One basis for each profile. If the terms are sorted, the units are in their order."""
        groups: dict[int, list[Term]] = {}
        for term in terms:
            groups.setdefault(term[0], []).append(term)
        found: list[Sparse | Oblique] = []
        for profile, own in groups.items():
            slots = max(1, *(len(factors) for _, _, factors in own))
            spare = next((factors[0][0] for _, _, factors in own if factors), 0)
            unused = (spare, 0)  # degree 0, on an axis whose table is needed anyway
            table = np.array([factors + (unused,) * (slots - len(factors)) for _, _, factors in own])
            axes, degrees = table[..., 0], table[..., 1]
            if profile == OBLIQUE and self.directions:
                found.append(Oblique(self.directions, axes, degrees))
            elif profile == NO_PROFILE:
                found.append(Sparse(modes, axes, degrees))
            else:
                powers = np.array([power for _, power, _ in own])
                found.append(Sparse(modes, axes, degrees, self.profiles[profile], powers))
        return tuple(found)


@functools.lru_cache(maxsize=1)
def modes_of(stage: Stage) -> Modes:
    problem, dim = stage.problem, stage.problem.setting.dim
    centre, half, parameter = np.zeros(dim), np.ones(dim), np.full(dim, LEGENDRE)
    if problem.setting.timed:
        centre[-1], half[-1] = np.mean(stage.window), np.ptp(stage.window) / 2
    if not isinstance(problem.setting.body.shape, Box):
        # A coordinate of variance v is distributed as for the parameter 1/2v - 1.
        variance = np.mean(stage.body.inside**2)
        parameter[: stage.space] = max(LEGENDRE, 0.5 / variance - 1)
    return Modes(centre, half, parameter, np.isin(np.arange(dim), problem.periodic_axes))


def _distance(stage: Stage, centre: Array, metric: Array, core: float = 0.0) -> Profile:
    """The sum of metric × (x - centre)², with its range on the domain brought to [-1, 1].

    Its polynomials are of a logarithm round a hole, and round a bump, beyond the value `core` of that sum.
    """
    if isinstance(stage.body.shape, Ellipsoid) and not centre.any():
        low, high = 0.0, metric.max()
    else:
        low, high = metric @ (np.abs(centre) - 1).clip(0) ** 2, metric @ (np.abs(centre) + 1) ** 2
        if not isinstance(stage.body.shape, Box):
            high = min(high, 1.1 * (((stage.rim - centre) ** 2) @ metric).max())
    hole = _hole_at(stage, centre, metric)
    low = hole or low
    square, pad = 2 * metric / (high - low), (0, stage.problem.setting.dim - stage.space)
    at_centre = float(-(high + low) / (high - low))
    parts = np.pad(square, pad), np.pad(-2 * square * centre, pad), float(square @ centre**2 + at_centre)
    return Logarithmic(*parts, at_centre - 2 * core / (high - low)) if hole or core else Profile(*parts)


def _hole_at(stage: Stage, centre: Array, metric: Array) -> float:
    """Return the least of that sum on the wall of a round hole with this centre, or zero if there is none."""
    shape = stage.body.shape
    if not shape.level(centre[None])[0] > 0:
        return 0.0
    rounds = (
        own for own in shape.primitives if isinstance(own, Ellipsoid) and np.allclose(own.centre, centre)
    )
    return min((float((metric * own.semi_axes**2).min()) for own in rounds), default=0.0)


def _along(stage: Stage, direction: Array) -> Profile:
    """direction · x, with its range on the domain's box brought to [-1, 1]."""
    reach, bulk = np.abs(direction).sum(), BULK * np.std(stage.body.inside @ direction)
    linear = np.pad(direction / reach, (0, stage.problem.setting.dim - stage.space))
    return Ridge(0 * linear, linear, 0.0, float(reach / bulk))


def _profiles(stage: Stage) -> tuple[Profile, ...]:
    """Distances from the middle of the domain, from the centre of each round part, and from the origin.

    Then come the data's bumps and ridges.
    """
    setting, scale = stage.problem.setting, stage.problem.frame.scale[: stage.space]
    if isinstance(setting.domain, Sphere) or modes_of(stage).periodic.any():
        return ()
    free = stage.problem.constant_is_free  # then the mean must be exact, and few distances have a formula
    if free and isinstance(setting.body.shape, Box):
        return ()
    zero, round_ = np.zeros(stage.space), (scale / scale.max()) ** 2
    wanted = [(zero, np.ones(stage.space)), (zero, round_)]
    shapes = stage.body.shape.primitives
    wanted += [(s.centre, (s.semi_axes.min() / s.semi_axes) ** 2) for s in shapes if isinstance(s, Ellipsoid)]
    wanted.append((setting.frame.to_unit(zero), round_))
    kept: list[tuple[Array, Array]] = []
    for pair in wanted:
        if np.abs(pair[0]).max() <= NEARBY and not any(np.allclose(pair, other) for other in kept):
            kept.append(pair)
    most = 1 if free and len(shapes) == 1 else MOST_CENTRES
    profiles = [_distance(stage, *pair) for pair in kept[:most]]
    if not free:
        if isinstance(setting.body.shape, Ellipsoid):
            profiles[0] = Depth(profiles[0].square, profiles[0].linear, profiles[0].constant)
        profiles += [_distance(stage, *bump, BUMP_CORE) for bump in _bumps(stage)[:MOST_CENTRES]]
        profiles += [_along(stage, direction) for direction in _ridges(stage)]
    return tuple(profiles)


def _directions(stage: Stage) -> ObliqueModes | None:
    """Return the directions of the data, if they have any, and time."""
    problem, dim = stage.problem, stage.problem.setting.dim
    if not len(problem.directions):
        return None
    matrix = np.pad(problem.directions, ((0, 0), (0, dim - stage.space)))
    half = np.abs(matrix).sum(axis=1)
    squeeze = half / (BULK * np.std(stage.body.inside @ matrix[:, : stage.space].T, axis=0))
    centre = 0 * half
    if problem.setting.timed:
        matrix, centre = np.vstack([matrix, np.eye(dim)[-1]]), np.append(centre, np.mean(stage.window))
        half, squeeze = np.append(half, np.ptp(stage.window) / 2), np.append(squeeze, 1.0)
    return ObliqueModes(centre, half, 0 * half, np.zeros(len(half), bool), matrix, squeeze)


def _first_terms(stage: Stage, profiles: Sequence[Profile]) -> tuple[Term, ...]:
    space, on_sphere = stage.space, isinstance(stage.problem.setting.domain, Sphere)
    rows = stage.operator(stage.body.inside)
    drifts = rows.first is not None and rows.first[:, :space].any() and not on_sphere
    diffusion = np.zeros(space) if rows.diagonal is None else np.abs(rows.diagonal[:, :space]).min(axis=0)
    axes = np.argsort(diffusion, kind="stable")[:WITNESS_AXES].tolist()
    degrees = range(1, 1 + (DRIFT_DEGREE if drifts else AXIS_DEGREE))
    singles = [(axis, degree) for axis in axes for degree in degrees]
    if len(axes) == space and profiles:  # the squares add up to the first distance
        singles.remove((axes[-1], 2))
    if on_sphere:
        singles = [(axis, degree) for axis, degree in singles if axis != axes[-1] or degree == 1]
    if stage.problem.setting.timed:
        singles += [(space, degree + 1) for degree in range(TIME_DEGREE)]
    terms: list[Term] = [CONSTANT, *((NO_PROFILE, 0, (single,)) for single in singles)]
    if profiles:
        terms += [(0, k + 1, ()) for k in range(DRIFT_DEGREE if drifts else RADIAL_DEGREE)]
    in_time = [(), *(((space, k + 1),) for k in range(TIME_DEGREE * stage.problem.setting.timed))]
    for number in (i for i, own in enumerate(profiles) if isinstance(own, Logarithmic)):
        terms += [(number, k + 1, factors) for k in range(LOGARITHM_DEGREE) for factors in in_time]
    return tuple(sorted(set(terms)))


@functools.lru_cache(maxsize=1)
def first_design(stage: Stage) -> Design:
    profiles = _profiles(stage)
    terms = _first_terms(stage, profiles)
    has_directions = profiles and not stage.problem.constant_is_free  # their exact means have no formula
    return Design(terms, profiles, directions=_directions(stage) if has_directions else None)


def products(stage: Stage) -> Iterator[Family]:
    """Each level adds a degree along every axis, or the products of the next degree while they are few."""
    modes, dim = modes_of(stage), stage.problem.setting.dim

    def build(levels: Sequence[int]) -> Units:
        chosen = [(axis,) * degree for degree in range(1, levels[0] + 1) for axis in range(dim)]
        highest_product = levels[0] // 2 + 1 if levels[0] > 2 else 1
        for degree in range(2, highest_product + 1):
            every = itertools.combinations_with_replacement(range(dim), degree)
            more = [axes for axes in itertools.islice(every, MOST_IN_LADDER) if axes[0] != axes[-1]]
            if len(chosen) + len(more) + dim >= MOST_IN_LADDER:
                break
            chosen += more
        terms = [CONSTANT, *((NO_PROFILE, 0, tuple(Counter(axes).items())) for axes in chosen)]
        (basis,) = Design((), ()).bases(modes, terms)
        return Units(basis, (basis.degrees.max(axis=1) == levels[0])[None])

    reason = "functions of a few coordinates, or of a distance, chosen by the residual; then moving units"
    yield Family("sparse products", reason, (Resolution(2, 40),), build, smooth=True)


def _bumps(stage: Stage) -> list[tuple[Array, Array]]:
    """Return the centre and the metric of each narrow Gaussian in the data, exp(-sum of metric × (x - centre)²)."""
    problem, found, axes = stage.problem, dict[tuple[float, ...], tuple[Array, Array]](), np.eye(stage.space)
    others = stage.body.inside[:TRIPLES]
    points = np.vstack([np.zeros(stage.space), axes, -axes, others])
    if problem.setting.timed:
        points = np.column_stack([points, np.full(len(points), stage.window[0])])
    for node in occurrences("exp", (own for place in problem.data.values() for own in place)):
        if node.free.bit_count() < LEAST_AXES or not node.ops.isdisjoint({"normal", "call", "u"}):
            continue
        exponents = values(node.args[0], problem.frame.to_user(points))
        ahead, behind, elsewhere = np.split(exponents[1:] - exponents[0], [stage.space, 2 * stage.space])
        metric, slope = -(ahead + behind) / 2, (ahead - behind) / 2
        is_quadratic = np.allclose(elsewhere, others @ slope - others**2 @ metric)
        if is_quadratic and metric.min() >= 0 and metric.sum() > NARROW_BUMP:
            centre = slope / (2 * metric + (metric == 0))
            found.setdefault(tuple(np.round([*centre, *metric / metric.max()], SAME_BUMP)), (centre, metric))
    return list(found.values())


def _ridges(stage: Stage) -> list[Array]:
    """Unit vectors in space along which the data bend, as f(a·x) does along a: at most one for each formula."""
    problem, found = stage.problem, list[Array]()
    if stage.space > MOST_AXES or len(stage.body.inside) < 2 * TRIPLES:
        return found
    forms = [problem.equation.form, *(c.form for c in problem.conditions if c.place != "periodic")]
    for target in dict.fromkeys(form.target for form in forms):
        if target.is_number or not target.ops.isdisjoint({"normal", "call"}):
            continue
        direction = _ridge(stage, target)
        if direction is not None and all(abs(direction @ other) < ALONG_AN_AXIS for other in found):
            found.append(direction)
    return found


def _ridge(stage: Stage, target: Node) -> Array | None:
    """Second differences of the gradient are blind to quadratics, and all point along a ridge."""
    one, other = np.split(stage.body.inside[: 2 * TRIPLES], 2)
    steps = STEP * np.vstack([np.eye(stage.space), -np.eye(stage.space)])
    points = (np.stack([one, other, (one + other) / 2])[:, :, None] + steps).reshape(-1, stage.space)
    if stage.problem.setting.timed:
        points = np.column_stack([points, np.full(len(points), stage.window[0])])
    found = values(target, stage.problem.frame.to_user(points)).reshape(3, TRIPLES, -1)
    ahead, behind = np.split(found, 2, axis=2)
    gradients = ahead - behind
    if not np.isfinite(gradients).all():
        return None
    _, sizes, directions = np.linalg.svd(gradients[0] + gradients[1] - 2 * gradients[2], full_matrices=False)
    is_dominant = sizes[0] > max(DOMINANT * np.linalg.norm(sizes), NOISE * np.linalg.norm(gradients))
    return directions[0] if is_dominant and np.abs(directions[0]).max() < ALONG_AN_AXIS else None
