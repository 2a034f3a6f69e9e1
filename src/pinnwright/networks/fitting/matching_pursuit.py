"""Which sparse units to add: a shortlist by correlation with the residual, then orthogonal least squares."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.linalg.least_squares import backward, forward, triangle
from pinnwright.linalg.team import agreed
from pinnwright.linalg.threads import PARALLEL_COLUMNS, blas_threads, cores
from pinnwright.networks.collocation.assembly import NetworkSpace, blocks
from pinnwright.networks.fitting.estimate import NetworkEstimate, balanced
from pinnwright.networks.fitting.least_squares import null_sources
from pinnwright.networks.units.design import NO_PROFILE, OBLIQUE, Design, Term, with_degree, with_power
from pinnwright.networks.units.sparse import Modes, derivatives
from pinnwright.problem.rows import Constraint, Field, Rows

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

Scores = dict[Term, float]  # how like the residual each is, or how large in a fit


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


def _envelope(sizes: Scores) -> Term:
    """Return the power of a profile that multiplies most of the fit's functions of coordinates, by their coefficients.

    It is the constant unless the solution has a common factor, as one that vanishes on a sphere has.
    """
    weights = defaultdict[Term, float](float)
    for (profile, power, factors), size in sizes.items():
        weights[profile, power, ()] += size * bool(factors)
    return max(weights, key=weights.__getitem__)


def _best(scores: Scores, count: float) -> list[Term]:
    return sorted(scores, key=lambda term: -scores[term])[: int(count)]


def _singles(envelope: Term, dim: int, degree: int) -> set[Term]:
    """Return the envelope times each function of one coordinate, up to this degree."""
    return {with_degree(envelope, axis, k + 1) for axis in range(dim) for k in range(degree)}


def weighted_blocks(
    space: NetworkSpace, constraints: list[Constraint], nulls: Sequence[Field]
) -> Iterator[Array]:
    """The least-squares matrix, with a column for each unit, one for each null function, and the target."""
    return blocks(space, constraints, lambda c: np.vstack([null_sources(nulls, c), c.target]), len(nulls) + 1)


@dataclass(frozen=True, eq=False)
class Pursuit:
    """The search for terms to add to a design. `found` is of that design's fit."""

    found: NetworkEstimate
    design: Design
    modes: Modes

    def shortlist(self, count: int) -> list[Term]:
        """Up to about `count` new terms that look like the residual, sorted.

        Each kind has its own quota. What is new in a higher degree of a known term is a small part of its norm,
        so by correlation alone it would lose to the best of thousands of unrelated terms.
        """
        pairs = zip(self.design.terms, self.found.fit.coefficients, strict=False)
        sizes = {term: abs(coefficient) for term, coefficient in pairs if term[0] != OBLIQUE}
        products = {term: size for term, size in sizes.items() if not _alone(term)}
        parents = [*filter(_alone, sizes), *_best(products, max(PARENTS, count // 2))]
        envelope = _envelope(sizes)
        scores = self._scores(self._nearby(list(sizes), parents, envelope))
        chosen = [term for term in scores if not _degrees(term)]  # the few powers of a profile
        for alone, usual, share in QUOTAS:
            kind = {term: score for term, score in scores.items() if _kind(term, envelope) == (alone, usual)}
            chosen += _best(kind, share * count)
        scores |= self._with_new_axis(parents, envelope, OFFSPRING_PER_PLACE * count)
        taken = {*sizes, *chosen}
        rest = {term: score for term, score in scores.items() if score > 0 and term not in taken}
        chosen += _best(rest, max(count - len(chosen), LEAST_SHARE_OF_REST * count))
        return sorted({*chosen, *self._oblique(count)})

    def reselected(
        self,
        first: Design,
        candidates: list[Term],
        constraints: list[Constraint],
        enough: float,
        deadline: float,
    ) -> Design:
        """The design with those of the sorted candidates that lower the residual of these constraints, and
        without the terms that they make idle. Those of the `first` design always stay."""
        fit, terms = self.found.fit, self.design.terms
        bases = (*fit.space.bases[0], *self.design.bases(self.modes, candidates))
        stack = weighted_blocks(NetworkSpace(fit.space.shapes, (bases,)), constraints, fit.nulls)
        # The columns that the fit has come first, with its null functions. Then the candidates, and last the target.
        held, end = fit.space.size + len(fit.nulls), fit.space.size + len(candidates)
        order = np.r_[: fit.space.size, end : end + len(fit.nulls), fit.space.size : end, -1]
        labels = [
            *terms,
            *[None] * (held - len(terms)),
            *candidates,
        ]  # None for a moving unit or a null function
        with blas_threads(cores() if len(labels) >= PARALLEL_COLUMNS else 1):
            upper = triangle((block.T[order].T for block in stack), deadline)

        rows, staying = sum(map(len, constraints)), {None, *first.terms}
        columns = np.array([*range(held), *(held + i for i in forward(upper, held, rows, enough))])
        is_optional = np.array([labels[i] not in staying for i in columns])
        chosen = np.zeros(len(labels))
        chosen[backward(upper, columns, is_optional, rows)] = 1
        kept = sorted(label for label, used in zip(labels, agreed(chosen), strict=True) if used and label)
        return replace(self.design, terms=tuple(kept))

    def _residuals(self, width: int) -> Iterator[tuple[Rows, Array]]:
        """The weighted rows at fresh points and the residuals there, in blocks."""
        block, check = max(LEAST_BLOCK, BLOCK_ENTRIES // width), self.found.check
        assert check is not None
        for constraint, residual in zip(check.constraints, balanced(self.found.fit, check), strict=True):
            for rows, start in itertools.product(constraint.terms, range(0, len(constraint), block)):
                part = slice(start, start + block)
                yield rows[part].times(constraint.weight[part]), residual[part]

    def _applied(self, terms: list[Term]) -> Callable[[Rows], Array]:
        bases = self.design.bases(self.modes, terms)
        return lambda rows: np.concatenate([basis.apply(rows) for basis in bases])

    def _scores(self, terms: list[Term]) -> Scores:
        """Return the correlation of each of some sorted terms with the residual."""
        if not terms:
            return {}
        applied, match, square = self._applied(terms), np.zeros(len(terms)), np.full(len(terms), 1e-300)
        for rows, residual in self._residuals(len(terms)):
            columns = applied(rows)
            match += columns @ residual
            square += np.einsum("ij,ij->i", columns, columns)
        return dict(zip(terms, np.abs(match) / np.sqrt(square), strict=True))

    def _nearby(self, terms: list[Term], parents: list[Term], envelope: Term) -> list[Term]:
        """The parents' relatives, and on each axis the degrees that any axis has reached: the new ones, sorted."""
        setting = self.found.fit.problem.setting
        time_axis = setting.space_dim if setting.timed else None
        related = {new for term in parents for new in _relatives(term, len(self.design.profiles), time_axis)}
        alike = (_degrees(term) for term in terms if term[:2] == envelope[:2])
        reached = max((max(degrees.values()) for degrees in alike if len(degrees) == 1), default=0)
        related |= _singles(envelope, setting.dim, min(reached + REACH, MOST_DEGREE))
        return sorted(related.difference(terms))

    def _with_new_axis(self, parents: list[Term], envelope: Term, count: int) -> Scores:
        """The best `count` products of a parent with a first mode on an axis that it lacks."""
        dim = len(self.modes.half)
        # Every coordinate is a parent, chosen or not: x y shows in the residual when x and y do not.
        singles = _singles(envelope, dim, FIRST_MODES if dim <= PARENTS or self.modes.periodic.any() else 1)
        parents = sorted(singles.union(term for term in parents if len(_degrees(term)) < MOST_FACTORS))
        table = self._offspring(parents)
        for i, parent in enumerate(parents):
            table[i, :, list(_degrees(parent))] = 0
        best = np.transpose(np.unravel_index(np.argsort(-table, axis=None)[:count], table.shape))
        return {with_degree(parents[i], axis, k + 1): table[i, k, axis] for i, k, axis in best.tolist()}

    def _offspring(self, terms: list[Term]) -> Array:
        """The correlation of each term T times each axis's first modes g, as (terms, modes, d).

        L(Tg) is g LT + T (Lg - cg) where T does not depend on g's axis, so one matrix product gives them all.
        """
        applied, axes = self._applied(terms), np.arange(len(self.modes.half))
        match = np.zeros((len(terms), FIRST_MODES * len(axes)), np.float32)
        square, unit = np.zeros_like(match), self.found.residual + 1e-300
        for rows, residual in self._residuals(max(len(terms), len(axes)) // 2):
            tables = [table[1:] for table in self.modes.tables(rows.points, axes, FIRST_MODES, rows.order)]
            pairs = [(applied(rows), tables[0])]
            if rows.order:
                pairs.append((applied(Rows.derivative(rows.points)), derivatives(rows, axes, tables)))
            for parents, factors in pairs:
                parents, factors = (
                    parents.astype(np.float32),
                    factors.reshape(-1, len(rows)).astype(np.float32),
                )
                match += (parents * (residual / unit).astype(np.float32)) @ factors.T
                square += np.outer((parents**2).mean(axis=1), (factors**2).sum(axis=1))
        return (np.abs(match) * (unit / np.sqrt(square.astype(float) + 1e-60))).reshape(
            len(terms), FIRST_MODES, -1
        )

    def _oblique(self, count: int) -> list[Term]:
        """Products in the design's directions: the known ones with a degree more, and again, until they are enough."""
        if self.design.directions is None:
            return []
        known = {(OBLIQUE, 0, ()), *(term for term in self.design.terms if term[0] == OBLIQUE)}
        near, axes = set(known), range(len(self.design.directions.half))
        for _ in range(MOST_DEGREE):
            for term, axis in itertools.product(list(near), axes):
                if (degree := _degrees(term).get(axis, 0)) < MOST_DEGREE:
                    near.add(with_degree(term, axis, degree + 1))
            if len(near) - len(known) >= count:
                break
        return _best(self._scores(sorted(near - known)), count)
