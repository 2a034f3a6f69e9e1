"""A problem as balance laws, with one law for each unknown. This is the form that the cells solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pinnwright.language import nodes
from pinnwright.language.antiderivative import antiderivative
from pinnwright.language.calculus import MARK, coefficient_of, derivative, variations, with_unknowns
from pinnwright.language.nodes import ONE, ZERO, Node, Partial
from pinnwright.problem import degenerate
from pinnwright.problem.conditions import Condition
from pinnwright.problem.equation import read_equations
from pinnwright.problem.fluxes import Splitter, has_pole
from pinnwright.problem.law import (
    LOAD,
    TIME,
    VISCOSITY,
    Law,
    SheetSource,
    of_motion,
    with_storage,
    without_stored,
)
from pinnwright.problem.matching import Matcher
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.problem.statement import Statement
from pinnwright.problem.unilateral import with_contact


@dataclass(frozen=True, eq=False)
class BalanceLaws:
    """The law of each unknown, the auxiliary ones last, and the conditions in terms of those unknowns."""

    problem: Statement
    laws: tuple[Law, ...]
    orders: tuple[int, ...]  # of each unknown in its own law
    auxiliary: tuple[Node, ...]  # the definition of each auxiliary unknown
    conditions: tuple[Condition, ...]
    reductions: dict[Node, Node]  # the high derivatives that are those of auxiliary unknowns
    doubts: tuple[str, ...] = ()
    # The unknowns and the bases of roots that must not be negative; each with its condition, or None in a law.
    positive: tuple[tuple[Node, Condition | None], ...] = ()
    is_viscous: bool = False
    unmoved: BalanceLaws | None = None  # the same laws on cells at rest, if these are for cells that move

    @staticmethod
    def of(
        problem: Statement,
        equations: Sequence[tuple[str, Node]],
        state: Sequence[Node],
        velocities: Sequence[Node] = (),
    ) -> BalanceLaws:
        """Split equations into balance laws.

        `equations` have deferred derivatives, and `state` is one at which no coefficient is zero by chance.
        `velocities` are the rates that are auxiliary unknowns, which come first among those.
        """
        splitter = Splitter(problem, velocities)
        laws = [with_storage(law, degenerate.continued) for law in splitter.split_all(equations)]
        auxiliary = list(map(without_stored, splitter.auxiliary))
        matcher = Matcher(problem, laws, with_auxiliary(state, auxiliary))
        matched = matcher.matching(splitter.owners)
        orders = tuple(max(0, matcher.order(e, j)) for j, e in enumerate(matched))
        signs = map(nodes.number, matcher.signs(matched, splitter.signs))
        laws = [laws[e].mapped(sign.__mul__) for e, sign in zip(matched, signs, strict=True)]
        positive = list[tuple[Node, Condition | None]]()

        def with_roots(node: Node, condition: Condition | None = None) -> Node:
            node, bases = degenerate.with_signed_roots(node)
            positive.extend((base, condition) for base in bases)
            return node

        laws = [law.mapped(with_roots) for law in laws]
        for j in range(problem.setting.count):
            before, laws = laws, degenerate.continued_below_zero(laws, j, matcher.sampled)
            positive += [(nodes.unknown((), j), None)] * (laws != before)
            if laws[j].capacity(j):
                laws[j] = laws[j]._replace(flux=tuple(map(degenerate.without_flux_at_rest, laws[j].flux)))
        # The end of an interval is one point, at which a contact simply switches.
        takes_contacts, conditions = problem.setting.dim > 1 and max(orders) <= 2, list[Condition]()
        for own in problem.conditions:
            node = with_roots(degenerate.continued(splitter.reduced(own.form.smooth)), own)
            conditions.append(
                replace(own, node=with_contact(node) if takes_contacts and own.is_on_walls else node)
            )
        multipliers = [j for j, own in enumerate(problem.structure.is_multiplier) if own]
        conditions += [own for j in multipliers for own in _where_held(j, laws[j], orders, conditions)]
        return BalanceLaws(
            problem,
            tuple(laws),
            orders,
            tuple(auxiliary),
            tuple(conditions),
            splitter.reductions,
            tuple(splitter.doubts),
            tuple(dict.fromkeys(positive)),
        )

    @property
    def setting(self) -> Setting:
        return self.problem.setting

    @property
    def count(self) -> int:
        return len(self.laws)

    @property
    def roots(self) -> list[Node]:
        """Each law's source, and then its flux along each axis."""
        return [node for law in self.laws for node in (law.source, *law.flux)]

    @property
    def is_linear(self) -> bool:
        return self.problem.is_linear

    @cached_property
    def has_drift(self) -> bool:
        """Whether a first derivative carries an unknown, or couples one that has no second derivatives."""
        return any(
            len(axes) == 1 and (j == e or min(self.orders[e], self.orders[j]) < 2)
            for e, law in enumerate(self.laws)
            for j, axes, _ in law.slopes()
        )

    @cached_property
    def is_advected(self) -> bool:
        """Whether it has a drift other than the one that linearising a diffusivity k(u) gives."""
        return self.has_drift and any(
            len(axes) == 1
            and not (j == e and self.orders[e] == 2 and nodes.unknown(axes, j) in set(nodes.walk([slope])))
            for e, law in enumerate(self.laws)
            for j, axes, slope in law.slopes()
        )

    @property
    def has_pole(self) -> bool:
        """Whether the data divide by a function of the coordinates."""
        return has_pole(self.roots)

    @property
    def diffusivities(self) -> list[Node]:
        """Return those that depend on the unknown, and not on its slopes, if there is only one law."""
        if self.count > 1:
            return []
        found = (variations(flux).get(Partial(0, (axis,))) for axis, flux in enumerate(self.laws[0].flux))
        return list(dict.fromkeys(own for own in found if own and own.degree and not nodes.order_of([own])))

    @property
    def may_form_shocks(self) -> bool:
        """Whether some stored unknown does not diffuse, and is carried at a speed that depends on the unknowns."""
        return not self.problem.structure.is_multiplier.any() and any(
            len(axes) == 1 and slope.degree for e in self._carried for _, axes, slope in self.laws[e].slopes()
        )

    @property
    def has_products(self) -> bool:
        """Whether a source multiplies a slope by an unknown, as in u*u_x. That has no meaning across a jump."""
        slopes = (each for law in self.laws for each in variations(law.source).items())
        return any(len(axes) == 1 and slope.degree for (_, axes), slope in slopes)

    @property
    def _carried(self) -> list[int]:
        """The unknowns that are stored, and whose laws and themselves have only first derivatives in space."""
        typed = enumerate(self.problem.structure.space_orders.tolist())
        return [
            e
            for e, order in typed
            if self.laws[e].capacity(e)
            and order == max(len(axes) for _, axes, _ in self.laws[e].slopes()) == 1
        ]

    def viscous(self) -> BalanceLaws:
        """What those laws store also diffuses, by the parameter VISCOSITY. As it vanishes, the right shocks remain."""
        laws = [_conservative(self.laws[0])] if self.count == 1 else list(self.laws)
        for e in self._carried:
            capacities = [laws[e].capacity(j) or ZERO for j in range(self.count)]
            flux = (
                own + VISCOSITY * nodes.add(c * nodes.unknown((axis,), j) for j, c in enumerate(capacities))
                for axis, own in enumerate(laws[e].flux)
            )
            laws[e] = laws[e]._replace(flux=tuple(flux))
        return replace(self, laws=tuple(laws), is_viscous=True)

    def moving(self) -> BalanceLaws:
        """Return the laws of an interval in a coordinate ξ that moves at a velocity w.

        With J = ∂x/∂ξ, the law S_t - F_x + source = 0 becomes (J S)_t - (F + w S)_ξ + J source = 0. Each slope is
        that by ξ over J, and each rate loses w times the slope. A test on the place stays, since seams do not move.
        """
        origin, scale = (float(own[0]) for own in (self.setting.frame.origin, self.setting.frame.scale))
        unit = (nodes.coordinate(0) - origin) / scale
        velocity, stretch = of_motion("velocity", unit) * scale, of_motion("stretch", unit, TIME)

        def moved(root: Node) -> Node:
            changes = {nodes.coordinate(0): of_motion("position", unit, TIME) * scale + origin}
            for node in nodes.walk([root]):
                if (node.op in nodes.TESTS or node.op == "floor") and not node.degree:
                    changes[node] = node
                elif node.op == "u" and node.value.unknown < 0:
                    changes[node] = node - velocity * nodes.unknown((0,), ~node.value.unknown) / stretch
                elif node.op == "u":
                    changes[node] = node / stretch ** len(node.value.axes)
            return nodes.substitute(root, changes)

        laws = [
            Law(text, (flux + velocity * storage,), stretch * source, (), stretch * storage)
            for text, (flux,), source, _, storage in (law.mapped(moved) for law in self.laws)
        ]
        conditions = (replace(own, node=moved(own.node)) for own in self.conditions)
        return replace(self, laws=tuple(laws), conditions=tuple(conditions), unmoved=self)

    @property
    def at_rest(self) -> BalanceLaws:
        return self.unmoved or self

    def placed(self, *places: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.place in places]

    def eased(self, start: Sequence[Node]) -> BalanceLaws:
        """The laws that `start` solves where the parameter LOAD is 0, and that are these where it is 1.

        A source that depends on the unknowns, as a reaction does, is scaled whole.
        """
        start = with_auxiliary(start, self.auxiliary)

        def eased(node: Node) -> Node:
            return node - with_unknowns(node, start) * (ONE - LOAD)

        def eased_source(source: Node, order: int) -> Node:
            if order < 2:
                return eased(source)
            slopes = (leaf for leaf in nodes.occurrences("u", [source]) if leaf.value.axes)
            fixed = nodes.substitute(source, {leaf: with_unknowns(leaf, start) for leaf in slopes})
            return source - fixed * (ONE - LOAD)

        laws = [
            Law(
                law.text,
                tuple(map(eased, law.flux)),
                eased_source(law.source, order),
                tuple(SheetSource(strength * LOAD, level) for strength, level in law.sheets),
            )
            for law, order in zip(self.laws, self.orders, strict=True)
        ]
        conditions = (replace(own, node=eased(own.node)) for own in self.conditions)
        return replace(self, laws=tuple(laws), conditions=tuple(conditions))


def with_auxiliary(state: Sequence[Node], definitions: Sequence[Node]) -> list[Node]:
    """Return a formula for each unknown, followed by those that they give the auxiliary ones."""
    found = list(state)
    for definition in definitions:
        found.append(with_unknowns(definition, found))
    return found


def _where_held(j: int, law: Law, orders: Sequence[int], conditions: Sequence[Condition]) -> list[Condition]:
    """Return a pressure's law as a condition on each wall that holds that pressure.

    The normal velocity has no other there. Its viscous flux would be left free, and could feed any motion.
    """
    node = law.source - nodes.add(derivative(flux, axis) for axis, flux in enumerate(law.flux))
    if not any(orders[k] == 2 and len(axes) == 1 for k, axes in variations(node)):
        return []
    on_walls = (own for own in conditions if own.is_on_walls)
    return [replace(own, node=node) for own in on_walls if list(variations(own.node)) == [Partial(j, ())]]


def _conservative(law: Law) -> Law:
    """Write c(u) u_x in one unknown as the derivative of a flux, which then holds across a jump."""
    for axis in range(len(law.flux)):
        speed, rest = coefficient_of(nodes.unknown((axis,)), law.source)
        is_uniform = speed and speed.degree and not nodes.substitute(speed, {nodes.unknown(): MARK}).free
        if speed and is_uniform and (flux := antiderivative(speed, nodes.unknown())):
            fluxes = (*law.flux[:axis], law.flux[axis] - flux, *law.flux[axis + 1 :])
            law = law._replace(flux=fluxes, source=rest)
    return law


def equations_with_fluxes(spec: Spec, setting: Setting) -> list[tuple[str, Node]]:
    """The text and the node of each real equation, read so that the derivatives of fluxes are deferred."""
    deferring = Setting.of(spec, setting.scope.read, setting.frame, setting.body, keeps_fluxes=True)
    return [(text, own.node) for text, own in read_equations(deferring)]
