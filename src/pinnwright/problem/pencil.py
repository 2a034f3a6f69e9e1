"""An eigenvalue problem, A u = μ B u. The user's eigenvalue is μ or, as a frequency is, its root."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.calculus import coefficients_of
from pinnwright.language.evaluation import ANY_VALUE, Program
from pinnwright.language.nodes import ZERO, Node
from pinnwright.problem.balance_law import BalanceLaws, equations_with_fluxes
from pinnwright.problem.forms import Form
from pinnwright.problem.law import DAMPING, EIGENVALUE, HUGE
from pinnwright.problem.mentions import names_used
from pinnwright.problem.spec import Spec
from pinnwright.problem.starts import places_of
from pinnwright.problem.statement import MOST_ORDER, Statement
from pinnwright.tables import Reader

WAVENUMBERS = np.geomspace(1, 1e4, 33)  # over half the domain, of the plane waves that bound the spectrum
SAME = 1e-9  # relative: coefficients that differ by less are equal but for rounding
FED = 8.0  # a side with dn(u) = a·u has a mode at -a², and a corner of 40° one at this many times that


def at_value(spec: Spec, value: float) -> Spec:
    """The plain problem in which the eigenvalue is this number."""
    assert spec.eigen is not None
    own = f"{value!r} + 0j" if spec.is_complex else value
    return replace(spec, let=spec.let | {spec.eigen["value"]: own}, eigen=None, ask={})


def _times_i(node: Node) -> Node:
    """A linear form of the real and imaginary parts of some unknowns, at i times those unknowns."""

    def turned(leaf: Node) -> Node:
        j, axes = leaf.value
        return nodes.unknown(axes, j ^ 1) * (1 if j % 2 else -1)

    return nodes.rewritten(node, "u", turned)


def _difference(one: Form, other: Form) -> Node:
    """Subtract two linear forms term by term, so that the coefficients which they share leave no rounding."""
    keys = one.jacobian | other.jacobian
    terms = ((key, one.jacobian.get(key, ZERO), other.jacobian.get(key, ZERO)) for key in keys)
    return nodes.add((a - b) * nodes.unknown(axes, j) for (j, axes), a, b in terms if a is not b)


class Pencil:
    """An eigenvalue problem, as the pencil A - μB."""

    def __init__(self, spec: Spec, problem: Statement, read: Reader):
        """`problem` is at any eigenvalue."""
        assert spec.eigen is not None
        self.problem, self.name = problem, quote(spec.eigen["value"])
        self.count: int = spec.eigen["count"]
        self.is_complex = problem.setting.scope.is_complex
        self._refuse_unsuited(spec)
        if spec.eigen["value"] in names_used(spec, [contact.text for contact in problem.contacts]):
            raise self._not_linear()
        zero, once, twice = (self._forms_at(spec, value, read) for value in (0.0, HUGE, 2 * HUGE))
        self.power = self._power(zero, once, twice)
        near = spec.eigen.get("near")
        self.asked: Any = complex(near) if self.is_complex and near is not None else near
        self.near: Any = self.asked and self.asked**self.power
        self._parts = {  # those of A and of B in each of the problem's forms
            form: (a, Form(_difference(a, b) * HUGE**-self.power, a.text, a.frame))
            for form, a, b in zip(problem.forms, zero, once, strict=True)
        }
        self._refuse_lower_powers(spec, read)
        self.is_two_sided = self.near is None and self._has_both_signs()
        if self.is_two_sided:
            self.near = 0.0

    def _has_both_signs(self) -> bool:
        """Whether the eigenvalues run off both ways, as the loads of a plate in shear do, so that none is lowest."""
        if self.problem.setting.count > 1:
            return False
        for form, points, normals in places_of(self.problem):
            directions = directions_of(self.problem.setting.dim) if normals is None else [normals]
            signs = set[float]()
            for direction in directions:
                a, b = (_highest(own, points, normals, direction) for own in self._parts[form])
                signs.update(np.sign(_telling([a * b])).tolist())
            if len(signs) == 2:
                return True
        return False

    def _refuse_unsuited(self, spec: Spec) -> None:
        problem = self.problem
        if spec.time is not None or not problem.suits_cells:
            raise ProblemError(
                "[eigen] is for equations with no `time`, in a domain of up to three dimensions."
            )
        if self.is_complex and "near" not in (spec.eigen or ()):
            raise ProblemError(
                'Complex eigenvalues have no lowest. Give [eigen] a number `near`, such as 0 or "2-1j".'
            )
        if problem.nonlocal_terms:
            raise ProblemError("[eigen] cannot take an integral, or a value at another place.")
        if self.is_complex and not all(map(self._is_analytic, problem.forms[::2], problem.forms[1::2])):
            raise ProblemError("[eigen] cannot take `conj`, `real` or `imag` of an unknown.")
        for contact in problem.contacts:
            if not contact.is_linear or contact.outer.target is not ZERO or contact.levels_felt:
                contact.refuse("with [eigen], a jump may only be tied to a flux, as at a contact resistance.")
        if problem.has_delta:
            raise ProblemError("[eigen] cannot take `delta`. Write a narrow well or barrier with `where`.")
        for form in problem.forms:
            if not form.is_linear or form.target is not ZERO:
                cause = "has a term without the unknown" if form.is_linear else "is nonlinear"
                raise ProblemError(
                    f"[eigen] needs equations and conditions that are linear and homogeneous, and {quote(form.text)} "
                    f"{cause}."
                )

    def _is_analytic(self, real: Form, imaginary: Form) -> bool:
        """Whether the two parts of an equation turn into each other when the unknowns are multiplied by i."""
        points = self.problem.frame.to_user(self.problem.setting.scatter(20))
        program = Program.of([_times_i(imaginary.smooth), real.smooth])
        one, other = program(points, lambda _, leaf: np.cos(1.0 + hash(leaf) % 1000))
        return not (np.abs(one - other) > SAME**0.5 * (np.abs(one) + np.abs(other))).any()

    def _forms_at(self, spec: Spec, value: float, read: Reader) -> list[Form]:
        """Return the forms at one eigenvalue, as the problem lists them and with its tables."""
        try:
            return Statement(at_value(spec, value), read).forms
        except ProblemError:
            raise self._not_linear() from None

    def _not_linear(self) -> ProblemError:
        return ProblemError(
            f"The eigenvalue {self.name} or its square must multiply terms that have no flux or highest derivative, "
            "and must appear in no other way. For both, as under damping, add an unknown v with the equation "
            f"v = {self.name.strip('`')}*u."
        )

    def _power(self, zero: list[Form], once: list[Form], twice: list[Form]) -> int:
        """Return the power of the eigenvalue in the forms, from how their coefficients change as it doubles."""
        places, changes = {place.form: place for place in places_of(self.problem)}, []
        for form, *forms in zip(self.problem.forms, zero, once, twice, strict=True):
            if form in places:
                for order, (a, b, c) in _coefficients(forms, *places[form][1:]):
                    changes.append(np.array([b - a, c - a]))
                    if changes[-1].any() and order >= self.problem.structure.space_orders.max():
                        raise self._not_linear()
            if len(coefficients_of("delta", forms[0].node)) != len(coefficients_of("delta", forms[1].node)):
                raise self._not_linear()
        first, second = np.concatenate(changes, axis=1)
        if not first.any():
            raise ProblemError(
                f"Nothing uses the eigenvalue {self.name}. Write it as in -laplace(u) = lambda*u."
            )
        for power in (1, 2):
            if np.isfinite(first).all() and np.allclose(second, 2**power * first, rtol=SAME, atol=0):
                return power
        raise self._not_linear()

    def _refuse_lower_powers(self, spec: Spec, read: Reader) -> None:
        """Compare the pencil with the forms at a value of the eigenvalues' own size. A huge one drowns λ beside λ²."""
        value = ANY_VALUE * abs(self.bottom()[1]) ** (1 / self.power)
        typed = dict(zip(self.problem.forms, self._forms_at(spec, value, read), strict=True))
        for form, points, normals in places_of(self.problem):
            for _, terms in _coefficients([typed[form], *self._parts[form]], points, normals):
                factors = np.array([1.0, -1.0, value**self.power])
                if (np.abs(factors @ terms) > SAME * np.abs(factors) @ np.abs(terms)).any():
                    raise self._not_linear()

    def distances(self, values: Array) -> Array:
        """Return the distances of these μ from `near`, as the user's eigenvalues."""
        assert self.near is not None
        if self.power == 1:
            return np.abs(values - self.near)
        roots, root = np.sqrt(values + 0j), np.sqrt(self.near)
        return np.minimum(np.abs(roots - root), np.abs(roots + root))

    def laws(self, spec: Spec, state: Sequence[Node]) -> BalanceLaws:
        """Return the balance laws of A - μB, with μ as the parameter EIGENVALUE."""

        def scaled(node: Node) -> Node:
            return node * EIGENVALUE + _times_i(node) * DAMPING if self.is_complex else node * EIGENVALUE

        shifted = {form: a.node - scaled(b.node) for form, (a, b) in self._parts.items()}
        conditions = [replace(own, node=shifted.get(own.form, own.node)) for own in self.problem.conditions]
        problem = self.problem.with_conditions(conditions)
        problem.equations = [Form(shifted[own], own.text, own.frame) for own in problem.equations]
        zero, huge = (equations_with_fluxes(at_value(spec, value), problem.setting) for value in (0.0, HUGE))
        equations = [
            (text, a + scaled((b - a) * HUGE**-self.power))
            for (text, a), (_, b) in zip(zero, huge, strict=True)
        ]
        return replace(BalanceLaws.of(problem, equations, state), problem=self.problem)

    def least(self, points: Array, way: float) -> float:
        """The least eigenvalue, times `way`, of any plane wave under the coefficients at one of some unit points.

        Of a system, only the terms with no derivative are read.
        """
        setting = self.problem.setting
        waves = np.zeros((1, setting.dim))
        if setting.count == 1:
            sizes = WAVENUMBERS / setting.frame.scale.max()
            waves = np.vstack([waves, *np.multiply.outer(sizes, directions_of(setting.dim))])
        parts = zip(*(self._parts[form] for form in self.problem.equations), strict=True)
        terms = [[form.linearised(points)[0] for form in own] for own in parts]
        found = np.inf
        for wave in waves:
            symbols = np.zeros((2, len(points), setting.count, setting.count))
            for symbol, own in zip(symbols, terms, strict=True):
                for e, (j, axes, coefficient) in ((e, term) for e, row in enumerate(own) for term in row):
                    symbol[:, e, j] += coefficient * (1j * wave[list(axes)]).prod().real
            a, b = symbols[:, np.isfinite(symbols).all(axis=(0, 2, 3))]
            ratios = [(a / b).diagonal(axis1=1, axis2=2)[b.diagonal(axis1=1, axis2=2) != 0]]
            is_regular = np.linalg.det(b / np.abs(b).max(initial=1e-300)) != 0 if setting.count > 1 else False
            if np.any(is_regular):
                ratios.append(np.linalg.eigvals(np.linalg.solve(b[is_regular], a[is_regular])).real.ravel())
            found = min(found, (way * np.concatenate(ratios)).min(initial=np.inf))
        return float(found)

    def bottom(self) -> tuple[float, float, float]:
        """A shift that no eigenvalue is likely to lie before; their likely spacing, negative if they fall; and how far
        a condition such as dn(u) = a·u, with a > 0, may lower one."""
        problem, order = self.problem, int(self.problem.structure.space_orders.max())
        potentials, inside, on_sides, feeds = [np.zeros(1)], [], [], [np.zeros(1)]
        for form, points, normals in places_of(problem):
            a, b = (_by_order(own, points, normals, problem.frame.scale.max()) for own in self._parts[form])
            highest = max(np.flatnonzero(b[::2].any(axis=1)), default=0)
            with np.errstate(all="ignore"):
                if form in problem.equations:
                    inside.append((-1) ** (order // 2 - highest) * a[order] / b[2 * highest])
                    potentials.append(a[0] / b[0])
                else:
                    on_sides.append(a[1] / b[0])
                    feeds.append(-a[0] / a[1])
        spacings = next((own for own in map(_telling, (inside, on_sides)) if len(own)), np.ones(1))
        spacing = float(np.median(spacings))
        well = _telling(potentials) * np.sign(spacing)
        fed = float(FED * _telling(feeds).max(initial=0) ** 2 * np.abs(spacings).max())
        return float(np.sign(spacing) * (well.min(initial=0) - fed) - spacing), spacing, fed


def directions_of(dim: int) -> Array:
    """Unit vectors along the axes, and between each two of them."""
    axes = np.eye(dim)
    between = [(a + way * b) / 2**0.5 for a, b in itertools.combinations(axes, 2) for way in (1, -1)]
    return np.array([*axes, *between])


def _coefficients(forms: Sequence[Form], points: Array, normals: Array) -> Iterator[tuple[int, Array]]:
    """Yield the order of each derivative with its (forms, n) coefficients, and then the same when spread out."""
    for each in (forms, [own.spread_out for own in forms]):
        terms, absent = [own.slopes(points, normals) for own in each], np.zeros(len(points))
        for key in {key for own in terms for key in own}:
            yield len(key.axes), np.array([own.get(key, absent) for own in terms])


def _highest(form: Form, points: Array, normals: Array, direction: Array) -> Array:
    """At each point, the coefficient of a form's highest derivative along a direction."""
    terms = [term for term in form.linearised(points, normals)[0] if np.any(term.coefficient)]
    order = max((len(axes) for _, axes, _ in terms), default=0)
    parts = [c * direction[..., list(axes)].prod(axis=-1) for _, axes, c in terms if len(axes) == order]
    found = np.broadcast_to(sum(parts), len(points))
    return np.where(np.abs(found) > SAME * sum(map(np.abs, parts)), found, 0.0)


def _telling(ratios: list[Array]) -> Array:
    """Return the entries that are finite and not zero, in one array."""
    found = np.concatenate([np.zeros(0), *ratios])
    return found[np.isfinite(found) & (found != 0)]


def _by_order(form: Form, points: Array, normals: Array, length: float) -> Array:
    """(order, n): the coefficients of each order for a function that varies over this length; on a side, across it."""
    found = np.zeros((MOST_ORDER + 1, len(points)))
    for _, axes, coefficient in form.linearised(points, normals)[0]:
        share = float(len(set(axes)) <= 1) if normals is None else normals[:, list(axes)].prod(axis=1)
        found[len(axes)] += coefficient * share / length ** len(axes)
    return found
