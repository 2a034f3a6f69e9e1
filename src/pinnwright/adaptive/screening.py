"""Which sparse units to add: a shortlist by correlation with the residual, then exact selection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.discrete.assembly import blocks
from pinnwright.discrete.fits import Fit, null_sources
from pinnwright.discrete.space import Space
from pinnwright.linalg.least_squares import triangle
from pinnwright.linalg.selection import backward, forward
from pinnwright.linalg.team import agreed
from pinnwright.problem.rows import Basis, Constraint, Rows
from pinnwright.units.design import CONSTANT, NO_PROFILE, OBLIQUE, Design, Term, with_degree, with_power
from pinnwright.units.sparse import Modes, derivatives
from pinnwright.verification.estimate import Estimate, balanced

REACH = 4  # degrees tried beyond the last, for a function of one variable: symmetry may skip every other
FIRST_MODES = 2  # likewise for a new axis: one odd function and one even
MOST_DEGREE = 60
MOST_FACTORS = 8  # a unit costs one pass over its values for each
PARENTS = 200  # of the units that have several factors, those of largest coefficient have offspring
# Shares of the shortlist, by whether a term has one variable and whether it has no profile.
QUOTAS = ((True, True, 0.4), (False, True, 0.4), (False, False, 0.2))
BLOCK_ENTRIES = 2**19

Candidate = tuple[int, Term]  # with its region


def _alone(term: Term) -> bool:
    return len(term[2]) + (term[1] > 0) <= 1


def _relatives(term: Term, profiles: int, timed_axis: int | None) -> Iterator[Term]:
    """The terms that differ from this one in a single degree, without a new axis of space."""
    steps = range(-2, 1 + (REACH if _alone(term) else 2))
    for axis, degree in term[2]:
        yield from (with_degree(term, axis, degree + k) for k in steps if 0 <= degree + k <= MOST_DEGREE)
    for profile in range(profiles) if term[0] == NO_PROFILE else (term[0],):
        yield from (with_power(term, profile, term[1] + k) for k in steps if 0 <= term[1] + k <= MOST_DEGREE)
    if timed_axis is not None and all(axis != timed_axis for axis, _ in term[2]):
        yield from (with_degree(term, timed_axis, degree) for degree in (1, 2))


def _residuals(found: Estimate, region: int, width: int) -> Iterator[tuple[Rows, Array]]:
    """The weighted rows of one region at fresh points and the residuals there, in blocks."""
    block = max(256, BLOCK_ENTRIES // width)
    assert found.check is not None
    for constraint, residual in zip(found.check.constraints, balanced(found.fit, found.check), strict=True):
        for rows in (rows for rows in constraint.terms if rows.region == region):
            for start in range(0, len(rows), block):
                part = slice(start, start + block)
                yield rows[part].times(constraint.weight[part]), residual[part]


def _applied(bases: Sequence[Basis], rows: Rows) -> Array:
    return np.concatenate([basis.apply(rows) for basis in bases])


def _correlations(found: Estimate, region: int, bases: Sequence[Basis]) -> Array:
    size = sum(basis.size for basis in bases)
    match, square = np.zeros(size), np.full(size, 1e-300)
    for rows, residual in _residuals(found, region, size):
        columns = _applied(bases, rows)
        match += columns @ residual
        square += np.einsum("ij,ij->i", columns, columns)
    return np.abs(match) / np.sqrt(square)


def _offspring(found: Estimate, region: int, modes: Modes, bases: Sequence[Basis], degrees: int) -> Array:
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


def _best(scores: dict[Term, float], count: float) -> list[Term]:
    return sorted(scores, key=lambda term: -scores[term])[: int(count)]


def _oblique(found: Estimate, region: int, design: Design, modes: Modes, count: int) -> list[Term]:
    """Products in the design's directions: the known ones with a degree more, and again, until they are enough."""
    if design.directions is None:
        return []
    known = {(OBLIQUE, 0, ()), *(term for term in design.terms[region] if term[0] == OBLIQUE)}
    near, axes = set(known), range(len(design.directions.half))
    for _ in range(MOST_DEGREE):
        raised = ((term, axis, dict(term[2]).get(axis, 0) + 1) for term in near for axis in axes)
        near |= {with_degree(*own) for own in raised if own[2] <= MOST_DEGREE}
        if len(near) - len(known) >= count:
            break
    new = sorted(near - known)
    return _best(dict(zip(new, _correlations(found, region, design.bases(modes, new)), strict=True)), count)


def shortlist(found: Estimate, design: Design, modes: Modes, count: int) -> list[Candidate]:
    """Up to about `count` new terms that look like the residual, sorted.

    Each kind has its own quota. What is new in a higher degree of a known term is a small part of its norm,
    so by correlation alone it would lose to the best of thousands of unrelated terms.
    """
    setting, listed = found.fit.problem.setting, set[Candidate]()
    timed_axis, quota = setting.space_dim if setting.timed else None, count / len(design.terms)
    for region, every in enumerate(design.terms):
        terms = [term for term in every if term[0] != OBLIQUE]
        known, start = set(terms), found.fit.space.starts[region]
        order = np.argsort(-np.abs(found.fit.coefficients[start : start + len(terms)]), kind="stable")
        parents = [term for term in terms if _alone(term)]
        parents += [terms[i] for i in order if not _alone(terms[i])][: max(PARENTS, count // 2)]
        related = {new for term in parents for new in _relatives(term, len(design.profiles), timed_axis)}
        top = min(max(term[2][0][1] for term in terms if len(term[2]) == 1) + REACH, MOST_DEGREE)
        related |= {with_degree(CONSTANT, axis, k + 1) for axis in range(setting.dim) for k in range(top)}
        near = sorted(related - known)
        values = _correlations(found, region, design.bases(modes, near)) if near else []
        scores = dict(zip(near, values, strict=True))
        chosen = [term for term in near if not term[2]]
        for alone, plain, share in QUOTAS:
            kind = {t: s for t, s in scores.items() if (_alone(t), t[0] == NO_PROFILE) == (alone, plain)}
            chosen += _best(kind, share * quota)
        # Every coordinate is a parent, chosen or not: x y shows in the residual when x and y do not.
        first = range(1, 3 if setting.dim <= PARENTS or modes.periodic.any() else 2)
        singles = {with_degree(CONSTANT, axis, degree) for axis in range(setting.dim) for degree in first}
        parents = sorted({term for term in parents if len(term[2]) < MOST_FACTORS} | singles)
        table = _offspring(found, region, modes, design.bases(modes, parents), FIRST_MODES)
        for i, (_, _, factors) in enumerate(parents):
            table[i, :, [axis for axis, _ in factors]] = 0
        best = np.argsort(-table, axis=None)[: 4 * count]
        for i, k, axis in np.transpose(np.unravel_index(best, table.shape)).tolist():
            scores[with_degree(parents[i], axis, k + 1)] = table[i, k, axis]
        taken = known.union(chosen)
        rest = {term: score for term, score in scores.items() if score > 0 and term not in taken}
        chosen += _best(rest, max(quota - len(chosen), 0.3 * quota))
        chosen += _oblique(found, region, design, modes, int(quota))
        listed |= {(region, term) for term in chosen}
    return sorted(listed)


def reselected(
    fit: Fit,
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
    regions, nulls = range(len(design.terms)), len(fit.nulls)
    bases, labels, is_new = [], list[Candidate | None](), list[bool]()
    for region, old in enumerate(fit.space.bases):
        new = [term for r, term in candidates if r == region]
        moving = [None] * (0 if design.moving is None else design.moving.size)
        bases.append((*old, *design.bases(modes, new)))
        labels += [*((region, term) for term in design.terms[region]), *moving, *((region, t) for t in new)]
        is_new += [False] * (len(labels) - len(is_new) - len(new)) + [True] * len(new)
    order = np.argsort([*is_new, *[False] * nulls, True], kind="stable")
    labels = [labels[i] if i < len(labels) else None for i in order[:-1]]
    space, held = Space(fit.space.shapes, tuple(bases)), fit.space.size + nulls
    stack = blocks(space, constraints, lambda c: np.vstack([null_sources(fit.nulls, c), c.target]), nulls + 1)
    upper, rows = triangle((block.T[order].T for block in stack), deadline), sum(map(len, constraints))
    columns = np.array([*range(held), *(held + i for i in forward(upper, held, rows, enough))])
    staying = {None, *((region, term) for region in regions for term in first.terms[region])}
    chosen = np.zeros(len(labels))
    chosen[backward(upper, columns, np.array([labels[i] not in staying for i in columns]), rows)] = 1
    kept = sorted(label for label, used in zip(labels, agreed(chosen), strict=True) if used and label)
    return replace(design, terms=tuple(tuple(term for r, term in kept if r == region) for region in regions))
