"""Which sparse units to add: a shortlist by correlation with the residual, then exact selection."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import triangle
from pinnwright.linalg.selection import backward, forward
from pinnwright.linalg.team import agreed
from pinnwright.linalg.threads import PARALLEL_COLUMNS, blas_threads, cores
from pinnwright.networks.collocation.assembly import blocks
from pinnwright.networks.collocation.fits import NetworkFit, null_sources
from pinnwright.networks.collocation.space import NetworkSpace
from pinnwright.networks.fitting.estimate import NetworkEstimate, balanced
from pinnwright.networks.units.design import (
    NO_PROFILE,
    OBLIQUE,
    Design,
    Term,
    with_degree,
    with_power,
)
from pinnwright.networks.units.sparse import Modes, derivatives
from pinnwright.problem.rows import Basis, Constraint, Field, Rows
from pinnwright.problem.setting import Setting

NEAR = 2  # degrees tried on each side of a term's own: symmetry may skip every other
REACH = 4  # and above it, for a function of one variable
FIRST_MODES = 2  # those tried for a new axis: one odd function and one even
MOST_DEGREE = 60
MOST_FACTORS = 8  # a unit costs one pass over its values for each
PARENTS = 200  # of the units that have several factors, those of largest coefficient have offspring
# Shares of the shortlist, by whether a term has one variable and whether it has the fit's envelope.
QUOTAS = ((True, True, 0.4), (False, True, 0.4), (False, False, 0.2))
LEAST_SHARE_OF_REST = 0.3  # for the best of all other terms, which may have a new axis
OFFSPRING_PER_PLACE = 4  # so many are scored for each place on the shortlist, since some repeat or are known
BLOCK_ENTRIES, LEAST_BLOCK = 2**19, 256  # values, and rows, that are screened at once

Candidate = tuple[int, Term]  # with its region
Scores = dict[Term, float]  # how like the residual each is


def _alone(term: Term) -> bool:
    """Whether it is a function of one variable: one coordinate, or one profile."""
    _, power, factors = term
    return not factors if power > 0 else len(factors) <= 1


def _kind(term: Term, envelope: Term) -> tuple[bool, bool]:
    """Return whether a term has one variable but for the envelope, and whether it has that envelope."""
    is_usual = term[:2] == envelope[:2]
    return len(term[2]) <= 1 if is_usual else _alone(term), is_usual


def _degrees(term: Term) -> dict[int, int]:
    """Return a term's degree along each of its axes."""
    _, _, factors = term
    return dict(factors)


def _profile(term: Term) -> int:
    profile, _, _ = term
    return profile


def _relatives(term: Term, profiles: int, time_axis: int | None) -> Iterator[Term]:
    """The terms that differ from this one in a single degree, without a new axis of space."""
    own_profile, power, factors = term
    reach = REACH if _alone(term) else NEAR

    def near(degree: int) -> range:
        return range(max(degree - NEAR, 0), min(degree + reach, MOST_DEGREE) + 1)

    for axis, degree in factors:
        yield from (with_degree(term, axis, other) for other in near(degree))
    for profile in range(profiles) if own_profile == NO_PROFILE else [own_profile]:
        yield from (with_power(term, profile, other) for other in near(power))
    if time_axis is not None and time_axis not in _degrees(term):
        yield from (with_degree(term, time_axis, k + 1) for k in range(FIRST_MODES))


def _residuals(found: NetworkEstimate, region: int, width: int) -> Iterator[tuple[Rows, Array]]:
    """The weighted rows of one region at fresh points and the residuals there, in blocks."""
    block = max(LEAST_BLOCK, BLOCK_ENTRIES // width)
    assert found.check is not None
    for constraint, residual in zip(found.check.constraints, balanced(found.fit, found.check), strict=True):
        for rows in (rows for rows in constraint.terms if rows.region == region):
            for start in range(0, len(rows), block):
                part = slice(start, start + block)
                yield rows[part].times(constraint.weight[part]), residual[part]


def _applied(bases: Sequence[Basis], rows: Rows) -> Array:
    return np.concatenate([basis.apply(rows) for basis in bases])


def _correlations(found: NetworkEstimate, region: int, bases: Sequence[Basis]) -> Array:
    size = sum(basis.size for basis in bases)
    match, square = np.zeros(size), np.full(size, 1e-300)
    for rows, residual in _residuals(found, region, size):
        columns = _applied(bases, rows)
        match += columns @ residual
        square += np.einsum("ij,ij->i", columns, columns)
    return np.abs(match) / np.sqrt(square)


def _offspring(
    found: NetworkEstimate, region: int, modes: Modes, bases: Sequence[Basis], degrees: int
) -> Array:
    """The correlation of each parent T times each axis's first modes g, as (parents, degrees, d).

    L(Tg) is g LT + T (Lg - cg) where T does not depend on g's axis, so one matrix product gives them all.
    """
    axes, size = np.arange(len(modes.half)), sum(basis.size for basis in bases)
    match = np.zeros((size, degrees * len(axes)), np.float32)
    square, unit = np.zeros_like(match), found.residual + 1e-300
    for rows, residual in _residuals(found, region, max(size, len(axes)) // 2):
        tables = [table[1:] for table in modes.tables(rows.points, axes, degrees, rows.order)]
        pairs = [(_applied(bases, rows), tables[0])]
        if rows.order:
            pairs.append((_applied(bases, Rows.derivative(rows.points)), derivatives(rows, axes, tables)))
        for parents, factors in pairs:
            parents, factors = parents.astype(np.float32), factors.reshape(-1, len(rows)).astype(np.float32)
            match += (parents * (residual / unit).astype(np.float32)) @ factors.T
            square += np.outer((parents**2).mean(axis=1), (factors**2).sum(axis=1))
    return (np.abs(match) * (unit / np.sqrt(square.astype(float) + 1e-60))).reshape(size, degrees, -1)


def _best(scores: Scores, count: float) -> list[Term]:
    return sorted(scores, key=lambda term: -scores[term])[: int(count)]


def _oblique(found: NetworkEstimate, region: int, design: Design, modes: Modes, count: int) -> list[Term]:
    """Products in the design's directions: the known ones with a degree more, and again, until they are enough."""
    if design.directions is None:
        return []
    known = {(OBLIQUE, 0, ()), *(term for term in design.terms[region] if _profile(term) == OBLIQUE)}
    near, axes = set(known), range(len(design.directions.half))
    for _ in range(MOST_DEGREE):
        for term, axis in itertools.product(list(near), axes):
            if (degree := _degrees(term).get(axis, 0)) < MOST_DEGREE:
                near.add(with_degree(term, axis, degree + 1))
        if len(near) - len(known) >= count:
            break
    return _best(_scores(found, region, design, modes, sorted(near - known)), count)


def _scores(found: NetworkEstimate, region: int, design: Design, modes: Modes, terms: list[Term]) -> Scores:
    """Return how like the residual each of some sorted terms is."""
    if not terms:
        return {}
    return dict(zip(terms, _correlations(found, region, design.bases(modes, terms)), strict=True))


def _parents(fit: NetworkFit, region: int, terms: list[Term], most_products: int) -> list[Term]:
    """Every term of one variable, and of the others those with the largest coefficients."""
    start = fit.space.starts[region]
    order = np.argsort(-np.abs(fit.coefficients[start : start + len(terms)]), kind="stable")
    products = [terms[i] for i in order if not _alone(terms[i])]
    return [*filter(_alone, terms), *products[:most_products]]


def _envelope(fit: NetworkFit, region: int, terms: list[Term]) -> Term:
    """Return the power of a profile that multiplies most of the fit's functions of coordinates, by their coefficients.

    It is the constant unless the solution has a common factor, as one that vanishes on a sphere has.
    """
    weights: Counter[Term] = Counter()
    for (profile, power, factors), coefficient in zip(
        terms, fit.coefficients[fit.space.starts[region] :], strict=False
    ):
        weights[profile, power, ()] += abs(coefficient) * bool(factors)
    return max(weights, key=weights.__getitem__)


def _singles(envelope: Term, dim: int, degree: int) -> set[Term]:
    """Return the envelope times each function of one coordinate, up to this degree."""
    return {with_degree(envelope, axis, k + 1) for axis in range(dim) for k in range(degree)}


def _nearby(
    setting: Setting, terms: list[Term], parents: list[Term], envelope: Term, profiles: int
) -> list[Term]:
    """The parents' relatives, and on each axis the degrees that any axis has reached: those that are new, sorted."""
    time_axis = setting.space_dim if setting.timed else None
    related = {new for term in parents for new in _relatives(term, profiles, time_axis)}
    alike = (_degrees(term) for term in terms if term[:2] == envelope[:2])
    reached = max((max(degrees.values()) for degrees in alike if len(degrees) == 1), default=0)
    related |= _singles(envelope, setting.dim, min(reached + REACH, MOST_DEGREE))
    return sorted(related.difference(terms))


def _with_new_axis(
    found: NetworkEstimate,
    region: int,
    design: Design,
    modes: Modes,
    parents: list[Term],
    envelope: Term,
    count: int,
) -> Scores:
    """The best `count` products of a parent with a first mode on an axis that it lacks."""
    dim = found.fit.problem.setting.dim
    # Every coordinate is a parent, chosen or not: x y shows in the residual when x and y do not.
    singles = _singles(envelope, dim, FIRST_MODES if dim <= PARENTS or modes.periodic.any() else 1)
    parents = sorted(singles.union(term for term in parents if len(_degrees(term)) < MOST_FACTORS))
    table = _offspring(found, region, modes, design.bases(modes, parents), FIRST_MODES)
    for i, parent in enumerate(parents):
        table[i, :, list(_degrees(parent))] = 0
    best = np.unravel_index(np.argsort(-table, axis=None)[:count], table.shape)
    return {
        with_degree(parents[i], axis, k + 1): table[i, k, axis] for i, k, axis in np.transpose(best).tolist()
    }


def shortlist(found: NetworkEstimate, design: Design, modes: Modes, count: int) -> list[Candidate]:
    """Up to about `count` new terms that look like the residual, sorted.

    Each kind has its own quota. What is new in a higher degree of a known term is a small part of its norm,
    so by correlation alone it would lose to the best of thousands of unrelated terms.
    """
    listed, quota = set[Candidate](), count / len(design.terms)
    for region, every in enumerate(design.terms):
        terms = [term for term in every if _profile(term) != OBLIQUE]
        parents = _parents(found.fit, region, terms, max(PARENTS, count // 2))
        envelope = _envelope(found.fit, region, terms)
        near = _nearby(found.fit.problem.setting, terms, parents, envelope, len(design.profiles))
        scores = _scores(found, region, design, modes, near)
        chosen = [term for term in near if not _degrees(term)]  # the few powers of a profile
        for alone, usual, share in QUOTAS:
            kind = [term for term in near if _kind(term, envelope) == (alone, usual)]
            chosen += _best({term: scores[term] for term in kind}, share * quota)
        scores |= _with_new_axis(found, region, design, modes, parents, envelope, OFFSPRING_PER_PLACE * count)
        taken = {*terms, *chosen}
        rest = {term: score for term, score in scores.items() if score > 0 and term not in taken}
        chosen += _best(rest, max(quota - len(chosen), LEAST_SHARE_OF_REST * quota))
        chosen += _oblique(found, region, design, modes, int(quota))
        listed |= {(region, term) for term in chosen}
    return sorted(listed)


def weighted_blocks(
    space: NetworkSpace, constraints: list[Constraint], nulls: Sequence[Field]
) -> Iterator[Array]:
    """The least-squares matrix, with a column for each unit, one for each null function, and the target."""
    return blocks(space, constraints, lambda c: np.vstack([null_sources(nulls, c), c.target]), len(nulls) + 1)


def reselected(
    fit: NetworkFit,
    design: Design,
    first: Design,
    modes: Modes,
    candidates: list[Candidate],
    constraints: list[Constraint],
    enough: float,
    deadline: float,
) -> Design:
    """The design with those of the sorted candidates that lower the residual of these constraints, and
    without the terms that they make idle. Those of the `first` design always stay."""
    bases = []
    labels: list[Candidate | None] = []  # of each column; None for a moving unit or a null function
    for region, old in enumerate(fit.space.bases):
        new = [term for own, term in candidates if own == region]
        bases.append((*old, *design.bases(modes, new)))
        labels += [(region, term) for term in design.terms[region]]
        if design.moving is not None:
            labels += [None] * design.moving.size
        labels += [(region, term) for term in new]
    labels += [None] * len(fit.nulls)

    # The columns that the fit has come first, then the candidates, and the target stays last.
    offered = set(candidates)
    order = np.argsort([label in offered for label in labels], kind="stable")
    labels, with_target = [labels[i] for i in order], np.append(order, len(order))
    stack = weighted_blocks(NetworkSpace(fit.space.shapes, tuple(bases)), constraints, fit.nulls)
    with blas_threads(cores() if len(labels) >= PARALLEL_COLUMNS else 1):
        upper = triangle((block.T[with_target].T for block in stack), deadline)

    rows, held = sum(map(len, constraints)), fit.space.size + len(fit.nulls)
    columns = np.array([*range(held), *(held + i for i in forward(upper, held, rows, enough))])
    staying = {None, *((region, term) for region, terms in enumerate(first.terms) for term in terms)}
    is_optional = np.array([labels[i] not in staying for i in columns])
    chosen = np.zeros(len(labels))
    chosen[backward(upper, columns, is_optional, rows)] = 1
    kept = sorted(label for label, used in zip(labels, agreed(chosen), strict=True) if used and label)
    terms = (tuple(term for own, term in kept if own == region) for region in range(len(bases)))
    return replace(design, terms=tuple(terms))
