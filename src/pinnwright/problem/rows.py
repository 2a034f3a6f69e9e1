"""Everything is a constraint: linear statements about u and its derivatives at points."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from pinnwright.arrays import Array, namespace

ANYWHERE = -1

Kind = Literal["interior", "value", "flux", "initial", "velocity", "periodic", "interface", "jump", "point"]


@dataclass(frozen=True, eq=False)
class Rows:
    """n linear functionals, A : hessian(u) + b · grad(u) + c u, each at its own point.

    A is held as its diagonal and a list of mixed terms, so no n × d × d array exists. A part that is
    absent is None, and one that is the same in every row may have length 1 instead of n.
    """

    points: Array  # (n, d)
    zeroth: Array | None = None  # (n,): c
    first: Array | None = None  # (n, d): b
    diagonal: Array | None = None  # (n, d): the coefficients of u_ii
    mixed: Array | None = None  # (n, k): the coefficients of u_ij, that is 2 A_ij, for each of `pairs`
    pairs: tuple[tuple[int, int], ...] = ()  # k pairs i < j
    region: Array = ANYWHERE  # the material whose side of an interface is meant, or for each point its cell
    # The axes of derivatives of a higher order, which only cells have.
    higher: tuple[tuple[int, ...], ...] = ()
    highest: Array | None = None  # (n, k): their coefficients

    @staticmethod
    def of(points: Array, coefficients: Mapping[tuple[int, ...], Array], region: Array = ANYWHERE) -> Rows:
        """Build rows from the coefficient, a number or (n,), of the derivative along each sorted tuple of axes."""
        assert all(len(axes) <= 2 for axes in coefficients), "rows stop at order two"

        def columns(keys: Iterable[tuple[int, ...]]) -> Array | None:
            entries = [coefficients.get(key) for key in keys]
            present = [(i, entry) for i, entry in enumerate(entries) if entry is not None]
            if not present:
                return None
            table = np.zeros((max(np.size(entry) for _, entry in present), len(entries)))
            for i, entry in present:
                table[:, i] = entry
            return table

        every = range(points.shape[1])
        pairs = tuple((axes[0], axes[1]) for axes in coefficients if len(set(axes)) == 2)
        zeroth = np.atleast_1d(coefficients[()]) if () in coefficients else None
        first, diagonal = columns((i,) for i in every), columns((i, i) for i in every)
        return Rows(points, zeroth, first, diagonal, columns(pairs), pairs, region)

    @staticmethod
    def derivative(points: Array, axes: tuple[int, ...] = (), region: Array = ANYWHERE) -> Rows:
        """The value of u, or its derivative along some axes."""
        if len(axes) > 2:
            return Rows(points, region=region, higher=(axes,), highest=np.ones((1, 1)))
        if not axes:
            return Rows(points, zeroth=np.ones(1), region=region)
        unit = np.eye(1, points.shape[1], axes[0])
        if len(axes) == 1:
            return Rows(points, first=unit, region=region)
        if axes[0] == axes[1]:
            return Rows(points, diagonal=unit, region=region)
        return Rows(points, mixed=np.ones((1, 1)), pairs=((min(axes), max(axes)),), region=region)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def order(self) -> int:
        if self.diagonal is not None or self.pairs:
            return 2
        return 0 if self.first is None else 1

    def _parts(self) -> Iterator[tuple[str, Array]]:
        for name in ("zeroth", "first", "diagonal", "mixed", "highest"):
            if (part := getattr(self, name)) is not None:
                yield name, part

    def terms(self) -> Iterator[tuple[tuple[int, ...], Array]]:
        """The axes of each derivative, and its coefficient."""
        if self.zeroth is not None:
            yield (), self.zeroth
        for order, part in ((1, self.first), (2, self.diagonal)):
            if part is not None:
                yield from (((axis,) * order, column) for axis, column in enumerate(part.T))
        if self.mixed is not None:
            yield from zip(self.pairs, self.mixed.T, strict=True)
        if self.highest is not None:
            yield from zip(self.higher, self.highest.T, strict=True)

    def __getitem__(self, chosen: Array | slice) -> Rows:
        parts = {name: part[chosen] for name, part in self._parts() if len(part) == len(self)}
        region = self.region[chosen] if isinstance(self.region, np.ndarray) else self.region
        return replace(self, points=self.points[chosen], region=region, **parts)

    def times(self, factor: Array | float) -> Rows:
        """Each row multiplied by a number, or by its own entry of an (n,) array."""
        factor = namespace(factor).atleast_1d(factor)
        parts = {name: part * (factor if part.ndim == 1 else factor[:, None]) for name, part in self._parts()}
        return replace(self, **parts)

    def stretched(self, origin: Array, scale: Array) -> Rows:
        """The same functionals for a function of y = origin + scale * x, where these are for x."""
        pair_scale = np.array([scale[i] * scale[j] for i, j in self.pairs])
        factors = {"zeroth": 1.0, "first": scale, "diagonal": scale**2, "mixed": pair_scale}
        factors["highest"] = np.array([scale[list(axes)].prod() for axes in self.higher])
        parts = {name: part * factors[name] for name, part in self._parts()}
        return replace(self, points=origin + scale * self.points, **parts)

    def quadratic(self, weights: Array) -> Array:
        """wᵀAw for each of m vectors w, given as (m, d). The result is (m, n), or (m, 1)."""
        total = 0.0 if self.diagonal is None else weights**2 @ self.diagonal.T
        if self.mixed is not None:
            i, j = np.array(self.pairs).T
            total = total + (weights[:, i] * weights[:, j]) @ self.mixed.T
        return total

    def conormal(self, vectors: Array) -> Array:
        """A v, for one vector v per row given as (n, d)."""
        total = vectors * (0.0 if self.diagonal is None else self.diagonal)
        if self.mixed is not None:
            i, j = np.array(self.pairs).T
            axis = np.eye(vectors.shape[-1])
            half = self.mixed / 2
            total = total + (half * vectors[..., j]) @ axis[i] + (half * vectors[..., i]) @ axis[j]
        return total


class Field(Protocol):
    """A function whose derivatives are known."""

    def apply(self, rows: Rows) -> Array:
        """The rows applied to the function: (n,). A bundle of k functions gives (k, n)."""


class Basis(Protocol):
    """m functions whose derivatives are known."""

    @property
    def size(self) -> int: ...

    def apply(self, rows: Rows) -> Array:
        """The rows applied to each function: (m, n), whose transpose is the layout LAPACK wants."""


@dataclass(frozen=True, eq=False)
class Constraint:
    """n equations: the sum of `terms` applied to u equals `target`, in the user's units.

    Periodic and interface conditions have two terms, one for each side; the others have one.
    """

    kind: Kind
    label: str  # the user's text
    terms: tuple[Rows, ...]
    target: Array  # (n,)
    measure: Array  # (n,): the volume, area or count that each point stands for, in the user's units
    weight: Array  # (n,): times the residual, it gives the least-squares rows, in the unknown's units
    normals: Array | None = None  # (n, space dimensions): outward, in the user's coordinates

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, chosen: Array | slice) -> Constraint:
        return replace(
            self,
            terms=tuple(rows[chosen] for rows in self.terms),
            target=self.target[chosen],
            measure=self.measure[chosen],
            weight=self.weight[chosen],
            normals=None if self.normals is None else self.normals[chosen],
        )

    @property
    def points(self) -> Array:
        return self.terms[0].points

    @property
    def values(self) -> Rows:
        """The unknown itself at the points."""
        return Rows.derivative(self.points, region=self.terms[0].region)

    def apply(self, model: Field | Basis) -> Array:
        first, *others = (model.apply(rows) for rows in self.terms)
        return sum(others, first)

    def residual(self, field: Field) -> Array:
        return self.apply(field) - self.target


# A known function of each unknown, (..., unknowns, n): a derivative in the user's units, at unit points. The last
# argument is None, or points beside those, within the cell that each is meant for.
Source = Callable[[tuple[int, ...], Array, Array], Array]
