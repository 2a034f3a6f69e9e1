"""One linear equation with the seams, corners and narrow features of a coupled problem, to lay its cells out on."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.calculus import with_unknowns
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem import regions
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.contacts import contact_switches
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.equation import Equation
from pinnwright.problem.features import Feature, find_features
from pinnwright.problem.forms import Form, deltas_of, smooth_part
from pinnwright.problem.statement import Statement

TRACE = 1e-30  # of a term with no derivative, which earns a corner the corrections to its powers


class StandIn(Statement):
    """For one unknown, the problem linearised at a `state`, whose corners have the same powers. Else diffusion."""

    def __init__(self, problem: Coupled, state: Sequence[Node]):
        self.coupled, self.setting, self.spec = problem, problem.setting, problem.setting.spec
        self.state, self.contacts = state, problem.contacts
        self.notes, self.doubts, self.unresolved, self.lends_powers = [], [], "", False
        self.equation = Equation(self.setting, _diffusion(problem, state))
        self.conditions = [replace(condition, node=nodes.unknown()) for condition in problem.conditions]
        if problem.is_scalar and self.setting.space_dim > 1:
            with contextlib.suppress(ProblemError):
                equation = Equation(
                    self.setting, linearised_node(problem.equations[0], state) + nodes.unknown() * TRACE
                )
                if (equation.diffusion * equation.sign < 0).all():
                    self.equation, self.lends_powers = equation, True
                    self.conditions = [
                        replace(c, node=linearised_node(c.form, state)) for c in problem.conditions
                    ]
        self.boundary = Boundary(self.conditions, self.frame)

    @cached_property
    def regions(self) -> list:  # type: ignore[override]
        return [replace(self.setting.body, cuts=self._cuts())]

    @property
    def data(self) -> dict[str, list[Node]]:
        problem = self.coupled
        return {
            "equation": [form.smooth for form in problem.equations] + self._integrands(on_boundary=False),
            "initial": [] if self.setting.is_ordinary else [c.form.smooth for c in problem.initial],
            "boundary": [condition.form.smooth for condition in problem.boundary.conditions]
            + self._integrands(on_boundary=True),
        }

    def _integrands(self, on_boundary: bool) -> list[Node]:
        """Those of the nonlocal terms. On the boundary they vanish outside their parts, whose edges are then seams."""
        return [
            nodes.choose("where", term.part, term.integrand, nodes.ZERO) if on_boundary else term.integrand
            for term in self.coupled.nonlocal_terms
            if (term.kind == "boundary_integral") == on_boundary and term.kind != "at"
        ]

    @cached_property
    def material_switches(self) -> list[Node]:
        of_sheets = regions.switches(
            [*(form.node for form in self.coupled.equations), *self._integrands(on_boundary=False)]
        )
        return list(dict.fromkeys(_on_data(of_sheets) + contact_switches(self.contacts)))

    @cached_property
    def initial_switches(self) -> list[Node]:
        return _on_data(regions.switches(self.data["initial"]))

    @cached_property
    def data_switches(self) -> list[Node]:
        return _on_data(regions.switches(self.data["boundary"]))

    @cached_property
    def features(self) -> list[Feature]:
        return find_features(self, corners=list)

    @property
    def has_store(self) -> bool:
        return False

    @property
    def floats(self) -> bool:
        return False


def _on_data(tests: list[Node]) -> list[Node]:
    return [test for test in tests if not test.degree]


def linearised_node(form: Form, state: Sequence[Node]) -> Node:
    """A form in one unknown, to first order about a state. Of that only the derivatives that matter appear."""
    at_state = {}
    for partial in form.partials:
        leaf = nodes.unknown(partial.axes)
        at_state[leaf] = with_unknowns(leaf, state) if partial in form.nonlinear_partials else nodes.ZERO
    terms = [nodes.substitute(form.smooth, at_state)]
    for (_, axes), coefficient in form.jacobian.items():
        leaf = nodes.unknown(axes)
        terms.append(nodes.substitute(coefficient, at_state) * (leaf - at_state[leaf]))
    for delta, coefficient in deltas_of(form.node).items():
        flux = linearised_node(Form(delta.args[0], form.text, form.frame), state)
        terms.append(
            with_unknowns(smooth_part(coefficient), state) * nodes.make("delta", [flux], delta.value)
        )
    return nodes.add(terms)


def _diffusion(problem: Coupled, state: Sequence[Node]) -> Node:
    """In time, as fast as the fastest unknown diffuses, or else as fast as crosses the domain in the span."""
    setting = problem.setting
    laplacian = nodes.add(nodes.unknown((axis, axis)) for axis in range(setting.space_dim))
    if not setting.timed:
        return laplacian
    points, scale = problem.frame.to_user(setting.scatter(50)), problem.frame.scale
    rates = []
    for j, home in enumerate(problem.structure.homes.tolist()):
        jacobian = problem.equations[home].jacobian
        diffusion = jacobian.get(nodes.Partial(j, (0, 0)))
        capacity = jacobian.get(nodes.Partial(j, (setting.space_dim,)))
        if diffusion is not None and capacity is not None:
            rates.append(np.median(np.abs(values(with_unknowns(diffusion / capacity, state), points))))
    rate = max((rate for rate in rates if 0 < rate < np.inf), default=scale[0] ** 2 / abs(scale[-1]))
    return nodes.unknown((setting.space_dim,)) - laplacian * float(rate)
