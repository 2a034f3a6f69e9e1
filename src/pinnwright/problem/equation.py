"""Reading the equations; and the operator of a linear one, its type, and what it demands across a jump."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Sphere
from pinnwright.language import nodes
from pinnwright.language.calculus import coefficients_of, smooth_part
from pinnwright.language.comparisons import is_stepwise, levels_of, picks_a_surface
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, occurrences, walk
from pinnwright.language.nonlocal_terms import Nonlocal, leaves_in, with_leaves
from pinnwright.language.syntax import parse
from pinnwright.problem.deltas import Spread, spread
from pinnwright.problem.forms import Form, dense, differences, first_order, zeroth_order
from pinnwright.problem.rows import Rows
from pinnwright.problem.setting import Setting

Type = Literal["elliptic", "degenerate", "parabolic", "hyperbolic"]
# Of the dense matrices whose eigenvalues give the type; in high dimension few points fit.
MOST_ENTRIES = 10**6
NO_DIFFUSION = 1e-12  # an eigenvalue of a matrix with a unit diagonal that is only rounding


def read_equations(setting: Setting) -> list[tuple[str, Spread]]:
    """Each real component, with its text. In a solid of revolution it is the balance of a whole ring."""
    found = []
    for text in setting.spec.equations:
        for node in differences(parse(text), setting.scope):
            if "jump" in node.ops:
                raise ProblemError(
                    f"In {quote(text)}: `jump` is allowed only in a condition, as in `jump(u) = 1 on x == 0`."
                )
            if "normal" in (node := checked_leaves(node, text, setting)).ops:
                raise ProblemError(f"In {quote(text)}: `dn` and `normal` are not allowed in the equation.")
            found.append((text, spread(node * setting.space.measure, text, setting)))
    return found


def no_derivative(setting: Setting) -> ProblemError:
    return ProblemError(
        f"{quote(setting.spec.equation)} has no derivative of the unknown {quote(setting.spec.unknown)}. "
        "If the unknown has another name, set the key `unknown`."
    )


class Equation:
    """One linear equation of order at most two. `node` is its left side less its right."""

    def __init__(self, setting: Setting, node: Node):
        self.setting, self.text, self.node = setting, setting.spec.equation, node
        self.form = Form(node, self.text, setting.frame)
        if self.form.order < 1:
            raise no_derivative(setting)
        time = setting.space_dim
        self.time_order = max(axes.count(time) for axes in self.form.coefficients)
        if self.time_order and (time,) * self.time_order not in self.form.coefficients:
            name = setting.spec.unknown
            raise ProblemError(
                f"In {quote(self.text)}: a mixed derivative in space and time is not allowed without "
                f"{name}_t or {name}_tt, since initial data would not determine a solution."
            )

    @cached_property
    def _survey(self) -> Rows:
        rows = self.form.rows(self.setting.scatter(200 if self.setting.dim < 20 else 20))[0]
        total = rows.quadratic(np.ones((1, self.setting.dim)))
        return rows[np.isfinite(np.broadcast_to(total, (1, len(rows)))[0])]

    @cached_property
    def diffusion(self) -> Array:
        """(n, d): the eigenvalues of A's space part at sample points, A's diagonal scaled to 1 in size."""
        rows, dim = self._survey, self.setting.space_dim
        if not rows.pairs:
            return np.sign(np.zeros((1, dim)) if rows.diagonal is None else rows.diagonal[:, :dim])
        matrix = dense(rows[: max(1, MOST_ENTRIES // dim**2)])[0][:, :dim, :dim]
        if self.setting.space.on_sphere:
            return np.sign(np.trace(matrix, axis1=1, axis2=2))[:, None]
        size = np.sqrt(np.abs(np.diagonal(matrix, axis1=1, axis2=2)))
        size = np.where(size > 0, size, np.sqrt(np.abs(matrix).max(axis=(1, 2)))[:, None] + 1e-150)
        values = np.linalg.eigvalsh(matrix / size[:, None] / size[:, :, None])
        return np.where(np.abs(values) > NO_DIFFUSION, values, 0)

    def leading_in_time(self, rows: Rows) -> Array:
        """The coefficient of the highest derivative in time."""
        part = rows.diagonal if self.time_order == 2 else rows.first
        return np.broadcast_to(np.asarray(part)[:, -1], len(rows))

    @cached_property
    def sign(self) -> float:
        """The factor that writes the operator as -A : hessian(u) + ..., or u_t + ..., with A positive."""
        if self.time_order:
            return float(np.sign(np.nanmedian(self.leading_in_time(self._survey))))
        return -float(np.sign(self.diffusion.sum())) or 1.0

    @cached_property
    def growth(self) -> float:
        """The fastest rate, in unit time, at which the lower terms make a solution grow."""
        leading = self.leading_in_time(self._survey)
        rate = float(np.nanmax(-zeroth_order(self._survey) / leading, initial=0.0)) ** (1 / self.time_order)
        return rate + self.antidamping

    @cached_property
    def antidamping(self) -> float:
        """The same for damping of the wrong sign, which feeds waves of every length."""
        if self.time_order < 2:
            return 0.0
        rates = -first_order(self._survey)[:, -1] / self.leading_in_time(self._survey)
        return float(np.nanmax(rates, initial=0.0)) / 2

    @cached_property
    def type(self) -> Type:
        positive = -self.sign * self.diffusion
        if self.setting.timed:
            return self._type_in_time(positive)
        if positive.min() < 0:
            raise ProblemError(
                f"{quote(self.text)} is not elliptic: its second-order terms differ in sign, so conditions "
                "on the boundary do not determine a solution. For a wave equation, call the time `t` and add "
                "`time = [start, end]`."
            )
        return "elliptic" if positive.min() > 0 else "degenerate"

    def _type_in_time(self, positive: Array) -> Type:
        if not self.time_order:
            raise ProblemError(f"{quote(self.text)} has no derivative in time. Remove the key `time`.")
        if (self.sign * self.leading_in_time(self._survey) < 0).any():
            raise ProblemError(f"In {quote(self.text)}, the time derivative's coefficient changes sign.")
        if positive.min() < 0 and self.time_order == 1:
            raise ProblemError(
                f"{quote(self.text)} is heat run backwards from the time at which its data are given, which "
                "has no stable solution. Check the sign of the diffusion, or give data at the other end."
            )
        if positive.min() < 0:
            raise ProblemError(
                f"{quote(self.text)} is not a wave equation: its second derivatives in time and space have "
                "the same sign, so initial data give no stable solution. Check the signs."
            )
        return "parabolic" if self.time_order == 1 else "hyperbolic"

    @cached_property
    def is_principal(self) -> bool:
        """Whether the operator has second derivatives only, with coefficients that are constant in pieces."""
        in_space = {a: c for a, c in self.form.coefficients.items() if self.setting.space_dim not in a}
        return all(len(axes) == 2 and is_stepwise(c) for axes, c in in_space.items())

    @cached_property
    def fluxes(self) -> list[tuple[int, Program, Form]]:
        """Each term coefficient × d(flux)/d(axis) whose flux may jump: (axis, coefficient, flux)."""
        return [
            (delta.value, Program.of([smooth_part(c)]), Form(delta.args[0], self.text, self.setting.frame))
            for delta, c in self.deltas.items()
        ]

    @property
    def has_flux(self) -> bool:
        """Whether a coefficient that may jump stands inside a divergence, as in div(k*grad(u))."""
        return any(flux.order > 0 for _, _, flux in self.fluxes)

    @cached_property
    def deltas(self) -> dict[Node, Node]:
        """Each jump of a flux, with its coefficient."""
        found, space = coefficients_of("delta", self.node), self.setting.space_dim
        return {delta: c for delta, c in found.items() if not c.degree and delta.value < space}

    @cached_property
    def must_not_jump(self) -> list[Node]:
        """Expressions that are differentiated in a way that no interface condition here accounts for."""
        deltas = occurrences("delta", [self.node])
        inner = set(walk(delta.args[0] for delta in deltas))
        return list(dict.fromkeys(d.args[0] for d in deltas if d in inner or d not in self.deltas))

    def interface(self, points: Array, normals: Array, sides: list[Array]) -> list[tuple[Rows, Array]]:
        """The normal flux, as rows and a known part, on each side of an interface. The two are equal.

        It is what integrating the equation across the interface leaves: the jump of each divergence's
        flux, and for second derivatives outside any divergence, the jump of the normal slope.
        """
        frame = self.setting.frame
        normals = self.setting.padded(normals)
        operators = [self.form.user_rows(points, side=side)[0] for side in sides]
        rest = [(rows.conormal(normals) * normals).sum(axis=1) for rows in operators]
        first = [np.zeros_like(points) for _ in sides]
        zeroth, known = np.zeros((2, 2, len(points)))
        for axis, coefficient, flux in self.fluxes:
            users = frame.to_user(points)
            factors = [coefficient(users, None, frame.to_user(side))[0] * normals[:, axis] for side in sides]
            mean = (factors[0] + factors[1]) / 2
            for i, side in enumerate(sides):
                rows, target = flux.user_rows(points, side=side)
                rest[i] = rest[i] - factors[i] * (first_order(rows) * normals).sum(axis=1)
                first[i] += mean[:, None] * first_order(rows)
                zeroth[i] += 0 if rows.zeroth is None else mean * rows.zeroth
                known[i] -= mean * target
        slope = (rest[0] + rest[1])[:, None] / 2 * normals
        levels = [own if own.any() else None for own in zeroth]
        both = [frame.unit_rows(Rows(points, levels[i], first[i] + slope)) for i in range(2)]
        return list(zip(both, known, strict=True))


def checked_leaves(root: Node, text: str, setting: Setting) -> Node:
    """Return the expression with a leaf for each integral and each value at a point, or refuse one."""
    if "search" in root.ops:
        raise ProblemError(
            f"In {quote(text)}: `maximum`, `minimum` and `reaches` are allowed only in a question."
        )
    found = with_leaves(root)
    for leaf in leaves_in([found]):
        if cause := _fault(leaf.value, setting):
            raise ProblemError(f"In {quote(text)}: {cause}")
    return found


def _fault(term: Nonlocal, setting: Setting) -> str:
    what, dim = "a value at a point" if term.kind == "at" else "an integral", setting.space_dim
    fixed, inner = dict(term.place), term.integrand
    if setting.is_ordinary or dim in fixed:
        return f"{what} is taken at the present moment. Delays and memories are not allowed."
    if dim > 3 or isinstance(setting.domain, Sphere):
        return f"{what} is allowed here with up to three coordinates of space, and not on a sphere."
    if any(len(own.value.axes) > 1 or dim in own.value.axes for own in nodes.occurrences("u", [inner])):
        return f"{what} may hold the unknowns and their slopes in space, but no other derivative."
    if inner.ops & {"dirac", "jump"} or ("normal" in inner.ops and term.kind != "boundary_integral"):
        return f"`delta`, `jump` and `normal` are not allowed in {what}."
    tests = [own.args[0] for own in nodes.occurrences("where", [inner])]
    is_moving = (own.degree or (own.depends_on(dim) and own.free != 1 << dim) for own in levels_of(tests))
    if term.part.degree or term.part.depends_on(dim) or (term.kind != "at" and any(is_moving)):
        return "the part of an integral must stay where it is. For an edge that moves, weigh with a steep `tanh`."
    if term.kind != "boundary_integral" and picks_a_surface(term.part):
        return (
            "a surface has no volume. Integrate over it with `boundary_integral(f, part)`, and divide by "
            "`boundary_integral(1, part)` for a mean."
        )
    if len(fixed) != dim * (term.kind == "at"):
        return (
            f"{what} needs {'every' if term.kind == 'at' else 'no'} coordinate of space. To join opposite sides, "
            "write `periodic in x`."
        )
    point = setting.frame.to_unit(np.array([list(fixed.values())]))
    if fixed and not setting.contains(setting.wrapped(setting.padded(point)))[0]:
        return "the point is outside the domain."
    return ""
