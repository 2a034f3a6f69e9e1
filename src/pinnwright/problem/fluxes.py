"""Splits equations into fluxes and sources.

Whatever was typed inside `div` or `diff` is flux, so its normal part is continuous wherever two cells meet. A bare
second derivative c u_ij gives the flux c u_j and the source c_i u_j.

An equation that cannot be split gets an auxiliary unknown w for its highest terms, which can. That is so of one that is
nonlinear in its second derivatives, of an obstacle, and of a coefficient that jumps outside a divergence. On an
interval, auxiliary unknowns also bring orders three and four down to two.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pinnwright.errors import quote
from pinnwright.language import nodes
from pinnwright.language.calculus import (
    MAY_JUMP,
    coefficient_of,
    derivative,
    expanded,
    linear_parts,
    variations,
)
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ONE, ZERO, Node, Partial
from pinnwright.problem.law import PACE, SPACING, Law, SheetSource
from pinnwright.problem.statement import Statement

NOT_SMOOTH = MAY_JUMP | {"call"}  # a table or a Python function may have no derivative
NEAR_AXIS = 1e-9  # of the radius: where the strength of a pole on the axis is read
UNSPLIT = (
    "In {}, a flux that jumps is not under one plain divergence, so nothing says what is continuous across the "
    "jump. Write it as in div(k*grad(u))."
)


class _Term(NamedTuple):
    """coefficient × d(flux)/d(axis)."""

    coefficient: Node
    flux: Node
    axis: int

    @property
    def node(self) -> Node:
        return self.coefficient * nodes.make("derivative", [self.flux], self.axis)


class _Parts(NamedTuple):
    """An equation as derivatives of fluxes, sheets, and the rest."""

    text: str
    terms: list[_Term]
    rest: Node
    sheets: tuple[SheetSource, ...] = ()

    def over(self, divisor: Node) -> _Parts:
        terms = [term._replace(coefficient=_over(term.coefficient, divisor)) for term in self.terms]
        sheets = tuple(SheetSource(_over(strength, divisor), level) for strength, level in self.sheets)
        return _Parts(self.text, terms, _over(self.rest, divisor), sheets)


class Splitter:
    """Turns equations into laws, and keeps the auxiliary unknowns that this takes."""

    def __init__(self, problem: Statement, velocities: Sequence[Node]):
        self.setting, self.orders = problem.setting, problem.structure.space_orders
        self.dim, self.multipliers = self.setting.dim, np.flatnonzero(problem.structure.is_multiplier)
        self.auxiliary: list[Node] = []
        self.owners: dict[int, int] = {}  # for some laws, the unknown that they must be matched to
        self.reductions: dict[Node, Node] = {}
        self.doubts: list[str] = []
        self.signs: dict[int, int] = {}  # for some unknowns, another whose law's sign theirs must take
        self._laws: list[Law] = []
        self._is_timed, self._repeats = problem.time is not None, problem.repeats
        for rate in velocities:
            unknown = self._new_unknown(rate)
            self._add_pointwise("", unknown, (unknown - rate) * self._measure)

    def split_all(self, equations: Sequence[tuple[str, Node]]) -> list[Law]:
        if self.dim == 1:
            equations = self._without_dispersion(equations) if self._is_timed else equations
            equations = self._of_order_two([(text, self._with_laplacians(node)) for text, node in equations])
        for text, node in equations:
            parts = linear_parts(node, "sheet")
            rest = parts.pop(ONE)
            sheets = [SheetSource(self.reduced(expanded(c)), sheet.args[0]) for sheet, c in parts.items()]
            self._split(text, rest, tuple(sheets))
        return self._laws

    def reduced(self, node: Node) -> Node:
        return nodes.substitute(node, self.reductions)

    def _lowered(self, node: Node) -> Node:
        """Reduce only the second and higher derivatives."""
        higher = {leaf: own for leaf, own in self.reductions.items() if len(leaf.value.axes) > 1}
        return nodes.substitute(node, higher)

    def _new_unknown(self, definition: Node) -> Node:
        self.auxiliary.append(expanded(definition))
        return nodes.unknown((), self.setting.count + len(self.auxiliary) - 1)

    def _without_dispersion(self, equations: Sequence[tuple[str, Node]]) -> list[tuple[str, Node]]:
        """u_t + c u_xxx becomes u_t + c w_x, with c (u_x - q) = 0 for w and c (w - q_x) = 0 for q.

        That system is symmetric, so each penalty takes energy away (Chen, Cockburn and Dong, Superconvergent HDG
        methods for linear, stationary, third-order equations in one-space dimension).
        """
        for text, node in equations:
            for (j, axes), factor in variations(expanded(node)).items():
                is_dispersive = len(axes) == 3 and j >= 0 and self.orders[j] == 3
                if is_dispersive and nodes.unknown(axes, j) not in self.reductions:
                    slope, bend = (nodes.unknown((0,) * order, j) for order in (1, 2))
                    q, w = self._new_unknown(slope), self._new_unknown(bend)
                    for unknown, own in ((q, w - derivative(q, 0)), (w, slope - q)):
                        self.signs[unknown.value.unknown] = j
                        self._add_pointwise(text, unknown, own * factor)
                    self.reductions |= {slope: q, bend: w, derivative(bend, 0): derivative(w, 0)}
        return [
            (text, self._lowered(expanded(node)) if self.reductions else node) for text, node in equations
        ]

    def _with_laplacians(self, node: Node) -> Node:
        """Write u_rrrr by Δ(Δu) in an equation that holds the Δ² of a disc or a ball, multiplied out."""
        radius, slopes = nodes.coordinate(0), variations(expanded(node))
        if any(map(_is_moment, nodes.occurrences("derivative", [node]))) or not self._starts_at_zero:
            return node
        for (j, axes), fourth in slopes.items():
            ratio = slopes.get(Partial(j, axes[1:]), ZERO) / fourth
            if len(axes) < 4 or ratio.degree or not ratio.ops.isdisjoint({"parameter", "perturbation"}):
                continue
            near = NEAR_AXIS * self.setting.frame.scale
            if (power := np.round(values(ratio * radius / 2, near[None])[0], 3)) in (1, 2):
                nested, highest = nodes.unknown((), j), nodes.unknown(axes, j)
                for weight in (ONE, radius**power) * 2:
                    slope = nodes.make("derivative", [weight * nested], 0)
                    nested = slope / weight
                return nodes.substitute(
                    expanded(node), {highest: nested - nodes.substitute(expanded(nested), {highest: ZERO})}
                )
        return node

    def _of_order_two(self, equations: Sequence[tuple[str, Node]]) -> list[tuple[str, Node]]:
        """Bring the equations of an interval down to order two, by an unknown for each differentiated u_xx.

        A typed moment is the unknown instead if it may jump, or has a pole. So a round plate's is its Laplacian, whose
        own law then excludes the solution r² log r of a plate that rests on a point.
        """
        moments, found = dict[Node, Node](), list[tuple[str, Node]]()
        for text, node in equations:
            for outer in nodes.occurrences("derivative", [node]):
                if _is_moment(outer) and outer not in moments:
                    unknown = self._new_unknown(moment := outer.args[0])
                    moments[outer] = derivative(unknown, 0)
                    found.append((text, self._reduce(unknown, moment)))
        equations = [(text, nodes.substitute(node, moments)) for text, node in equations]
        smooth = [self.reduced(expanded(node)) for _, node in equations]
        for j in sorted({leaf.value.unknown for leaf in _leaves(smooth) if len(leaf.value.axes) > 2}):
            bend = nodes.unknown((0, 0), j)
            found.append((equations[0][0], self._reduce(self._new_unknown(bend), bend)))
        return [(text, self._lowered(_with_inner_expanded(node))) for text, node in equations] + found

    def _reduce(self, unknown: Node, moment: Node) -> Node:
        """The equation of a moment's unknown. If it can be solved for u_xx, that gives u's higher derivatives too."""
        bend, *others = (leaf for leaf in _leaves([expanded(moment)]) if len(leaf.value.axes) == 2)
        stiffness, rest = coefficient_of(bend, expanded(moment))
        if others or stiffness is None or bend in self.reductions:
            return unknown - moment
        found = curvature = (unknown - rest) / stiffness
        for more in range(3):
            self.reductions[nodes.unknown((0,) * (2 + more), bend.value.unknown)] = found
            found = self.reduced(expanded(derivative(found, 0)))
        equation = (unknown - moment) / stiffness if "derivative" in moment.ops else curvature - bend
        return equation * self._measure

    def _split(self, text: str, node: Node, sheets: tuple[SheetSource, ...]) -> None:
        if nodes.order_of([expanded(node)]) > 2:
            self._doubt_jumps(text, node, ())
            self._add(_Parts(text, [], expanded(node), sheets))
            return
        parts = _Parts(text, *self._without_stray_slopes(*self._terms(_with_inner_expanded(node))), sheets)
        if (factor := self._outer_factor(parts.terms)) and self._are_plain(parts.over(factor).terms):
            parts = parts.over(factor)
        if nodes.order_of([parts.rest]) < 2 and self._are_plain(parts.terms):
            self._add(parts)
        elif not (self._split_factor(parts) or self._split_obstacle(text, node, sheets)):
            self._split_laplacian(text, node, sheets)

    def _are_plain(self, terms: Sequence[_Term]) -> bool:
        """Whether each coefficient can be taken inside its derivative, at the price of a term of first order."""
        return all(_is_smooth(own) and self._repeats(own, axis) for own, _, axis in terms)

    def _without_stray_slopes(self, terms: list[_Term], rest: Node) -> tuple[list[_Term], Node]:
        """Beside a plain divergence, a first derivative whose coefficient jumps is a source, as in a hoop stress."""
        plain = [term for term in terms if self._are_plain([term])]
        others = [term for term in terms if term not in plain]
        if not nodes.order_of(term.flux for term in plain) or not all(_is_smooth(own.flux) for own in others):
            return terms, rest
        return plain, rest + expanded(nodes.add(term.node for term in others))

    def _outer_factor(self, terms: Sequence[_Term]) -> Node | None:
        """The smooth data before a typed divergence, as in diff(r*u_r, r)/r. Dividing by them keeps the symmetry."""
        typed = [term.coefficient for term in terms if term.flux.op != "u" and nodes.order_of([term.flux])]
        if not typed or not _is_smooth(typed[0]) or typed[0].degree or "parameter" in typed[0].ops:
            return None
        is_shared = all(_over(own, typed[0]).is_number for own in typed)
        return typed[0] if is_shared and typed[0].free and _over(typed[0], self._measure).free else None

    def _terms(self, node: Node) -> tuple[list[_Term], Node]:
        """The derivatives of fluxes, and the second derivatives, in which a node is linear; and what is left."""
        terms = []
        for part in nodes.occurrences("derivative", [node]):
            flux = part.args[0]
            coefficient, rest = coefficient_of(part, node)
            is_weak = nodes.order_of([flux]) > 0 or not flux.ops.isdisjoint(MAY_JUMP)
            if coefficient is not None and (is_weak or not coefficient.degree):
                terms.append(_Term(expanded(coefficient), flux, part.value))
                node = rest
            else:
                node = nodes.substitute(node, {part: expanded(part)})
        for leaf in _leaves([node]):
            j, axes = leaf.value
            coefficient, rest = coefficient_of(leaf, node) if len(axes) == 2 else (None, node)
            if coefficient is not None:
                node = rest
                for axis, other in dict.fromkeys([axes, axes[::-1]]):
                    share = coefficient / len(set(axes))
                    terms.append(_Term(share, nodes.unknown((other,), j), axis))
        return terms, node

    def _add(self, parts: _Parts) -> None:
        flux, source = [ZERO] * self.dim, parts.rest
        for coefficient, own, axis in parts.terms:
            flux[axis] -= coefficient * own
            source -= derivative(coefficient, axis) * own
        self._laws.append(Law(parts.text, tuple(flux), source, parts.sheets))

    def _add_pointwise(self, text: str, unknown: Node, node: Node) -> None:
        """The law of an auxiliary unknown, which has no flux."""
        self.owners[len(self._laws)] = unknown.value.unknown
        self._add(_Parts(text, [], node))

    def _split_factor(self, parts: _Parts) -> bool:
        """c div(F) + rest becomes c w + rest, with w = div(F), if one factor c is all that stands in the way."""
        text, terms, rest, _ = parts
        if not terms or nodes.order_of([rest]) > 1:
            return False
        factor = _over(max(terms, key=lambda term: nodes.order_of([term.flux])).coefficient, self._measure)
        shares = parts.over(factor)
        if nodes.order_of([factor]) > 1 or not self._are_plain(shares.terms):
            return False
        if not factor.degree and any(leaf.value.unknown in self.multipliers for leaf in _leaves([rest])):
            self._add(shares)  # A pressure is only stable in the law of the velocity that it holds.
            return True
        unknown = self._new_unknown(nodes.add(term.node for term in shares.terms) / self._measure)
        self._add(shares._replace(rest=-unknown * self._measure))
        self._add_pointwise(text, unknown, factor * unknown * self._measure + rest)
        return True

    def _split_obstacle(self, text: str, node: Node, sheets: tuple[SheetSource, ...]) -> bool:
        """min(a, b) becomes min(w, b), with w = a, if all the second derivatives are in a."""
        branches = [own for own in _branches([node]) if nodes.order_of([expanded(own)]) == 2]
        if not branches or sheets:
            return False
        next_unknown = nodes.unknown((), self.setting.count + len(self.auxiliary))
        rest = expanded(_with_branch(node, branches[0], next_unknown * self._compliance(node, branches[0])))
        if nodes.order_of([rest]) > 1:
            return False
        unknown = self._new_unknown(branches[0])
        self._add_pointwise(text, unknown, rest)
        self._split(text, (branches[0] - unknown) * self._measure, ())
        return True

    def _compliance(self, node: Node, branch: Node) -> Node:
        """A positive factor that makes a branch of min(a, b) = 0 as large as the other.

        That is for a cell's shortest wave, over one step in time. It leaves the solution as it is. Without it Newton's
        method takes ten times the steps, or fails (Burman, Hansbo, Larson and Stenberg, Galerkin least squares finite
        element method for the obstacle problem).
        """
        joins = (own for own in (node, *node.args) if own.op == "join")
        choices = [own for own in joins if _over(node, self._measure * own).is_number]
        if not choices:
            return ONE
        slopes = variations(expanded(branch))
        second = [slope for (j, axes), slope in slopes.items() if j >= 0 and len(axes) == 2 > len(set(axes))]
        rates = [slope for (j, axes), slope in slopes.items() if j < 0 and not (axes or slope.degree)]
        others = [own for own in _branches(choices) if own.op != "join"]
        first = [slope for own in others if own is not branch for slope in variations(expanded(own)).values()]
        if not (first and second) or first[0].degree or second[0].degree:
            return SPACING**2
        sizes = [(own**2) ** 0.5 for own in (first[0], second[0], *rates[:1])]
        return sizes[0] / (sizes[1] / SPACING**2 + nodes.add(sizes[2:]) * PACE)

    def _split_laplacian(self, text: str, node: Node, sheets: tuple[SheetSource, ...]) -> None:
        """Each unknown's Hessian is taken within the cells, but for its trace w, which also feels their joins."""
        self._doubt_jumps(text, node, sheets)
        node = expanded(node)
        bent = [leaf.value.unknown for leaf in _leaves([node]) if len(leaf.value.axes) == 2]
        j = max(bent, key=bent.count)
        diagonal = [nodes.unknown((axis, axis), j) for axis in range(self.dim)]
        unknown = self._new_unknown(trace := nodes.add(diagonal))
        self._add(_Parts(text, self._terms(trace)[0], -unknown))
        changes = {leaf: leaf + (unknown - trace) / self.dim for leaf in diagonal}
        self._add_pointwise(text, unknown, nodes.substitute(node, changes))

    def _doubt_jumps(self, text: str, node: Node, sheets: tuple[SheetSource, ...]) -> None:
        """Add a doubt for an equation whose fluxes are about to be expanded, which loses their jumps."""
        fluxes = [part.args[0] for part in nodes.occurrences("derivative", [node])]
        if sheets or not all(flux.ops.isdisjoint(MAY_JUMP) for flux in fluxes):
            self.doubts.append(UNSPLIT.format(quote(text)))

    @property
    def _starts_at_zero(self) -> bool:
        frame = self.setting.frame
        return bool(abs(frame.origin[0] - frame.scale[0]) < NEAR_AXIS * frame.scale[0])

    @property
    def _measure(self) -> Node:
        return self.setting.space.measure


def _is_moment(outer: Node) -> bool:
    """Whether a deferred derivative is of something of order two that may jump, or that has a pole."""
    moment = outer.args[0]
    may_jump = "derivative" not in moment.ops and not moment.ops.isdisjoint(MAY_JUMP)
    return nodes.order_of([expanded(moment)]) == 2 and (may_jump or has_pole([moment]))


def has_pole(roots: Sequence[Node]) -> bool:
    """Whether some expression divides by a function of the coordinates."""
    return any(own.free and not own.degree and own.exponent < 0 for own in nodes.occurrences("^", roots))


def _leaves(roots: Sequence[Node]) -> list[Node]:
    return nodes.occurrences("u", roots)


def _branches(roots: Sequence[Node]) -> list[Node]:
    """The arguments of each `min` and `max`."""
    return [branch for choice in nodes.occurrences("join", roots) for branch in choice.args[1:]]


def _over(node: Node, divisor: Node) -> Node:
    """A quotient, with the factors that the two share cancelled."""
    factors = list(node.factors)
    for own in divisor.factors:
        if own in factors:
            factors.remove(own)
        else:
            factors.append(own.args[0] ** -own.args[1] if own.op == "^" else own**-1)
    return nodes.multiply(factors)


def _is_smooth(coefficient: Node) -> bool:
    return nodes.order_of([coefficient]) == 0 and coefficient.ops.isdisjoint(NOT_SMOOTH)


def _with_inner_expanded(node: Node) -> Node:
    """Expand all the derivatives but the outermost."""
    return nodes.rewritten(node, "derivative", lambda part: nodes.rebuilt(part, [expanded(part.args[0])]))


def _with_branch(root: Node, branch: Node, new: Node) -> Node:
    """Put another node in place of one argument of a `min` or a `max`, in its test too."""
    changes = {branch: new}
    for choice in nodes.occurrences("join", [root]):
        test, yes, no = choice.args
        sign = 1 if test.args[0] is yes - no else -1
        yes, no = (nodes.substitute(own, changes) for own in (yes, no))
        if (yes, no) != choice.args[1:]:
            changes[choice] = nodes.choose("join", nodes.compare("<", (yes - no) * sign), yes, no)
    return nodes.substitute(root, changes)
