"""A problem in time as balance laws in space alone, which hold the time as a parameter and the rates of the unknowns.

Rates are by unit time. An unknown of a higher order in time brings an auxiliary one for each lower derivative.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language import nodes
from pinnwright.language.calculus import coefficient_of, expanded, linear_parts, variations, with_unknowns
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, Partial
from pinnwright.language.nonlocal_terms import with_integrands
from pinnwright.language.perturbations import STEP, Directions, stepped
from pinnwright.problem.balance_law import BalanceLaws, with_auxiliary
from pinnwright.problem.conditions import with_rims
from pinnwright.problem.degenerate import with_signed_roots
from pinnwright.problem.free_modes import equilibrated
from pinnwright.problem.law import TIME, Stored, rate_of
from pinnwright.problem.section import frozen
from pinnwright.problem.starts import SURVEY
from pinnwright.problem.statement import Statement

INITIAL_STEPS = 30  # of Newton's method, on initial conditions that do not give each value outright
MOVING = "The part of {} moves, and the steps hold it still. Put its test in the data, with `where`."
MET = 1e-6  # of its terms: an initial condition that is missed by more has not been solved


class Evolution:
    """A problem in time, as balance laws in space with rates.

    `equations` have deferred derivatives. `start` is a formula for each unknown, and `general` one near it.
    """

    def __init__(
        self,
        problem: Statement,
        equations: Sequence[tuple[str, Node]],
        start: Sequence[Node],
        general: Sequence[Node],
    ):
        self.problem, self.frame, self.time = problem, problem.frame, problem.setting.dim - 1
        self.start, self._general = ([self.at_first(node) for node in own] for own in (start, general))
        self.count, orders = problem.setting.count, problem.structure.time_orders.tolist()
        self.is_stored = problem.structure.time_orders > 0
        self.numbers = {(j, 0): j for j in range(self.count)}  # of the unknown for each derivative in time
        lower = [(j, order) for j in range(self.count) for order in range(1, orders[j])]
        self.numbers |= {key: self.count + i for i, key in enumerate(lower)}
        self.velocities = [rate_of(self.numbers[j, order - 1]) for j, order in lower]
        self.formulas = [  # in the user's own terms, with the strengths of sheets apart
            (text, expanded(own)) for text, node in equations for own in linear_parts(node, "sheet").values()
        ]
        self.formulas += [("a nonlocal term", term.integrand) for term in problem.nonlocal_terms]
        self.equations = [(text, self.in_space(node)) for text, node in equations]
        self.positive = list[Node]()  # with no space, the bases of roots, which must not be negative
        for i, (text, node) in enumerate(self.equations) if problem.setting.is_ordinary else ():
            node, bases = with_signed_roots(node, is_ordinary=True)
            self.equations[i], self.positive = (text, node), self.positive + bases
        self._marked = [(text, self.in_space(self._with_stored(node))) for text, node in equations]
        for text, node in self.equations:
            if any("parameter" in sheet.ops for sheet in nodes.occurrences("sheet", [node])):
                raise ProblemError(f"In {quote(text)}: a `delta` moves. Write it as a narrow Gaussian.")
        self._laws: dict[tuple[Node, ...], BalanceLaws] = {}
        if len(problem.initial_formulas) < len(problem.initial):
            self._refuse_unmet()

    def at_first(self, node: Node) -> Node:
        return frozen(node, self.frame, self.problem.setting.first_time)

    def _with_stored(self, node: Node) -> Node:
        """Put a `stored` leaf for each term that is the rate of a nonlinear function of the unknowns and the place.

        Such a leaf has no derivatives, so it may stand neither in a flux nor beside an unknown.
        """
        for part in nodes.occurrences("derivative", [node]):
            (quantity,), time = part.args, nodes.coordinate(self.time)
            is_plain = quantity.ops.isdisjoint({"derivative", "sheet", "nonlocal"})
            is_of_state = is_plain and not nodes.order_of([quantity]) and time not in nodes.walk([quantity])
            if part.value == self.time and quantity.degree == nodes.NONLINEAR and is_of_state:
                factor = coefficient_of(part, node)[0]
                if factor and not factor.degree:
                    stored = Stored(quantity / float(self.frame.scale[-1]), self.in_space(part))
                    node = nodes.substitute(node, {part: nodes.make("stored", value=stored)})
        return node

    def in_space(self, node: Node) -> Node:
        """Put the parameter TIME in place of the coordinate, and rates in place of the derivatives along it."""
        node = with_integrands(node, self.in_space)
        in_time = (part for part in nodes.occurrences("derivative", [node]) if part.value == self.time)
        node = nodes.substitute(node, {part: expanded(part) for part in in_time})
        scale = float(self.frame.scale[-1])
        changes = {nodes.coordinate(self.time): TIME * scale + float(self.frame.origin[-1])}
        for leaf in nodes.occurrences("u", [node]):
            j, axes = leaf.value
            if order := axes.count(self.time):
                changes[leaf] = rate_of(self.numbers[j, order - 1], axes[:-order]) / scale**order
        return nodes.substitute(node, changes)

    def laws_at(self, time: float) -> BalanceLaws:
        """Return the laws, with the conditions on the parts of the boundary that they have at a unit time."""
        problem = self.problem
        conditions = [own for own in problem.conditions if own.place != "initial"]
        tests = tuple(frozen(own.test, self.frame, time) for own in conditions)
        if tests not in self._laws:
            frame = self.frame.without_time()
            conditions = [
                replace(own, node=self.in_space(own.form.smooth), test=test, frame=frame)
                for own, test in zip(conditions, tests, strict=True)
            ]
            section, spec = problem.with_conditions(conditions), replace(problem.setting.spec, time=None)
            section.setting = replace(problem.setting, spec=spec, frame=frame)
            laws = BalanceLaws.of(section, self._marked, self._general, self.velocities)
            moving = dict.fromkeys(own.text for own in problem.conditions if own.moves(self.time))
            laws = replace(laws, doubts=(*laws.doubts, *(MOVING.format(quote(text)) for text in moving)))
            self._laws[tests] = laws.viscous() if laws.may_form_shocks else laws
        return self._laws[tests]

    @cached_property
    def initial_nodes(self) -> list[Node]:
        """The initial conditions, in the unknowns of the laws. A slope in space is taken from the start's formula."""
        found = []
        for condition in self.problem.initial:
            node, changes = with_rims(condition.form.smooth, self.problem.setting), {}
            for leaf in nodes.occurrences("u", [node]):
                j, axes = leaf.value
                if axes.count(self.time) < len(axes):
                    changes[leaf] = with_unknowns(leaf, self.start)
                elif axes:
                    own = nodes.unknown((), self.numbers[j, len(axes)])
                    changes[leaf] = own / float(self.frame.scale[-1]) ** len(axes)
            found.append(self.at_first(nodes.substitute(node, changes)))
        return found

    def initial_values(self, points: Array, auxiliary: Sequence[Node] = ()) -> Array:
        """(unknowns, n), at points in the user's space. Those of an unknown with no rate are only a guess."""
        formulas = [*self.start, *[nodes.ZERO] * len(self.velocities)]
        formulas = with_auxiliary(formulas, auxiliary[len(self.velocities) :])
        found = _finite(Program.of(formulas).table(points, lambda *_: 0.0))
        is_linear = all(node.degree < nodes.NONLINEAR for node in self.initial_nodes)
        for _ in range(1 if is_linear else INITIAL_STEPS):
            misses, slopes = map(_finite, self._linearised(points, found))
            if misses.any():
                found[: len(self.numbers)] -= _solved(slopes, misses)
        return found

    def initial_tangents(self, points: Array, directions: Directions) -> Array:
        """(directions, unknowns, n): their derivatives."""
        found, stacked = self.initial_values(points), directions.stacked(1)
        misses = Program.of(map(stepped, self.initial_nodes))(
            points, lambda op, value: stacked.step(*value) if op == "step" else found[value.unknown]
        )
        changes = [np.broadcast_to(np.imag(own) / STEP, (len(directions), len(points))) for own in misses]
        return -_solved(_finite(self._linearised(points, found)[1]), np.stack(changes, axis=1))

    @cached_property
    def _initial_program(self) -> Program:
        partials = [Partial(j, ()) for j in range(len(self.numbers))]
        slopes = (own.get(p, nodes.ZERO) for own in map(variations, self.initial_nodes) for p in partials)
        return Program.of([*self.initial_nodes, *slopes])

    def _linearised(self, points: Array, state: Array) -> tuple[Array, Array]:
        """Return the initial conditions' (conditions, n) misses at a state, and (n, conditions, unknowns) slopes."""
        found = self._initial_program.table(points, lambda _, partial: state[partial.unknown])
        misses, slopes = np.split(found, [len(self.initial_nodes)])
        return misses, slopes.T.reshape(len(points), len(misses), -1)

    def _refuse_unmet(self) -> None:
        """Refuse initial conditions that clash, or for which Newton's method finds no values."""
        points = self.frame.to_user(self.problem.setting.scatter(SURVEY))
        state = self.initial_values(points)
        misses, slopes = self._linearised(points, state)
        sizes = np.einsum("ncj,jn->cn", np.abs(_finite(slopes)), np.abs(state)).max(axis=1, keepdims=True)
        is_met = np.abs(misses) <= MET * sizes
        for i in np.flatnonzero((~is_met).sum(axis=1) > 1):  # Data may be infinite at one point.
            raise ProblemError(
                f"No initial values were found that meet {quote(self.problem.initial[i].text)} with the others. Give "
                "each one outright, as in `u = 1`."
            )


def _solved(matrices: Array, sides: Array) -> Array:
    """Return the (..., unknowns, n) least-squares solutions of n systems, for (..., conditions, n) right sides."""
    matrices, rows, columns = equilibrated(matrices)
    inverses = columns.swapaxes(1, 2) * np.linalg.pinv(matrices) * rows.swapaxes(1, 2)
    return np.einsum("njc,...cn->...jn", inverses, sides)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, posinf=0, neginf=0)
