"""A problem as balance laws, with one law for each unknown. This is the form that the cells solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinnwright.language import nodes
from pinnwright.language.calculus import (
    with_unknowns,
)
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ONE, Node
from pinnwright.problem.conditions import Condition
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.equation import read_equations
from pinnwright.problem.fluxes import Splitter
from pinnwright.problem.law import LOAD, Law, Sheet
from pinnwright.problem.matching import Survey
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.tables import Table


@dataclass(frozen=True, eq=False)
class BalanceLaws:
    """The law of each unknown, the auxiliary ones last, and the conditions in terms of those unknowns."""

    problem: Coupled
    laws: tuple[Law, ...]
    orders: tuple[int, ...]  # of each unknown in its own law
    auxiliary: tuple[Node, ...]  # the definition of each auxiliary unknown
    conditions: tuple[Condition, ...]
    reductions: dict[Node, Node]  # the high derivatives that are those of auxiliary unknowns
    doubts: tuple[str, ...] = ()

    @staticmethod
    def of(
        problem: Coupled,
        equations: Sequence[tuple[str, Node]],
        state: Sequence[Node],
        velocities: Sequence[Node] = (),
    ) -> BalanceLaws:
        """`equations` have deferred derivatives, and `state` is one at which no coefficient is zero by chance.

        `velocities` are the rates that are auxiliary unknowns, which come first among those.
        """
        splitter = Splitter(problem, velocities)
        laws = [law.mapped(continued) for law in splitter.split_all(equations)]
        state = [*state]
        for definition in splitter.auxiliary:
            state.append(with_unknowns(definition, state))
        survey = Survey(problem, laws, state)
        matched = survey.matching(splitter.owners)
        orders = tuple(max(0, survey.order(e, j)) for j, e in enumerate(matched))
        laws = [
            laws[e].mapped(nodes.number(sign).__mul__)
            for e, sign in zip(matched, survey.signs(matched, splitter.signs), strict=True)
        ]
        conditions = tuple(
            replace(own, node=continued(splitter.reduced(own.form.smooth))) for own in problem.conditions
        )
        return BalanceLaws(
            problem,
            tuple(laws),
            orders,
            tuple(splitter.auxiliary),
            conditions,
            splitter.reductions,
            tuple(splitter.doubts),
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

    @property
    def has_drift(self) -> bool:
        """Whether a first derivative carries an unknown, or couples one that has no second derivatives."""
        return any(
            len(axes) == 1 and (j == e or min(self.orders[e], self.orders[j]) < 2)
            for e, law in enumerate(self.laws)
            for j, axes, _ in law.slopes()
        )

    @property
    def has_pole(self) -> bool:
        """Whether the data divide by a function of the coordinates."""
        powers = nodes.occurrences("^", self.roots)
        return any(
            own.free and not own.degree and own.args[1].is_number and own.args[1].value < 0 for own in powers
        )

    def placed(self, *places: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.place in places]

    def eased(self, start: Sequence[Node]) -> BalanceLaws:
        """The laws that `start` solves where the parameter LOAD is 0, and that are these where it is 1.

        A source that depends on the unknowns, as a reaction does, is scaled whole.
        """
        start = [*start]
        for definition in self.auxiliary:
            start.append(with_unknowns(definition, start))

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
                tuple(Sheet(strength * LOAD, level) for strength, level in law.sheets),
            )
            for law, order in zip(self.laws, self.orders, strict=True)
        ]
        conditions = (replace(own, node=eased(own.node)) for own in self.conditions)
        return replace(self, laws=tuple(laws), conditions=tuple(conditions))


def equations_with_fluxes(spec: Spec, setting: Setting) -> list[tuple[str, Node]]:
    """The text and the node of each real equation, read so that the derivatives of fluxes are deferred."""
    deferring = Setting.of(
        spec, setting.scope.read, None if setting.is_ordinary else setting.frame, keeps_fluxes=True
    )
    deferring = replace(deferring, frame=setting.frame)  # which may run backwards
    return [(text, own.node) for text, own in read_equations(deferring)]


def tables_in(roots: Sequence[Node]) -> list[Node]:
    """The calls of tables on grids whose arguments hold an unknown."""
    calls = (node for node in nodes.occurrences("call", roots) if node.degree)
    return [node for node in calls if isinstance(node.value[0], Table) and not node.value[0].is_scattered]


def continued(root: Node) -> Node:
    """With each such table continued along its last slope, since Newton's steps and singular corners may leave it."""
    changes: dict[Node, Node] = {}
    for call in tables_in([root]):
        table, arguments = call.value[0], [nodes.substitute(own, changes) for own in call.args]
        within = [
            ALGEBRA["max"](nodes.number(low), ALGEBRA["min"](own, nodes.number(high))) if own.degree else own
            for own, (low, high) in zip(arguments, table.ranges, strict=False)
        ]
        beyond = (
            nodes.make("call", within, (table, (i,))) * (own - within[i]) for i, own in enumerate(arguments)
        )
        changes[call] = nodes.make("call", within, call.value) + nodes.add(() if call.value[1] else beyond)
    return nodes.substitute(root, changes)
