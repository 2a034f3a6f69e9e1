"""A nonlinear problem or a system, posed as residuals of one network for each unknown."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.composite import together
from pinnwright.fields.sources import of_formulas
from pinnwright.geometry.panels import joined
from pinnwright.geometry.patches import Patch
from pinnwright.language import nodes
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node
from pinnwright.networks.training.loss import Posing, boundary_count, centred_frame, with_mean_zero
from pinnwright.networks.training.networks import Committee
from pinnwright.networks.training.objective import DATUM, FormResiduals
from pinnwright.networks.training.sampling import points_inside, uniform
from pinnwright.networks.training.trial import TrialField, TrialForm
from pinnwright.problem.forms import Form
from pinnwright.problem.free_modes import free_modes
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Field
from pinnwright.problem.starts import general_state
from pinnwright.problem.statement import Statement

WAVENUMBER = 2.0  # of the lowest modes in unit coordinates, by which terms of different orders are compared
MODE_ROUNDING = 1e-9  # of a free mode's largest entry: a smaller constant in it is none


class FormPoints(NamedTuple):
    """A form, and the unit points at which it holds. A periodic one has the same value at the `opposite` ones."""

    form: Form
    points: Array
    normals: Array = None  # the user's
    opposite: Array = None

    def normal(self, op: str, axis: int) -> Array:
        return self.normals[:, axis]


def _draw(
    options: Posing, problem: Statement, default_count: int, rng: np.random.Generator
) -> list[FormPoints]:
    """The equations come first."""
    setting = problem.setting

    def drawn(patches: Sequence[Patch], count: int) -> tuple[Array, Array]:
        if setting.timed:
            patches = [patch.during(0, 1) for patch in patches]
        points, _, normals = joined(uniform(patches, count, rng))
        return points, normals

    if isinstance(options.points, np.ndarray):
        inside = points_inside(options.points, setting)
    else:
        inside, _ = drawn(setting.body.interior, options.points or default_count)
    edge = int(options.boundary_points or boundary_count(len(inside), setting.dim))
    found = [FormPoints(form, inside) for form in problem.equations]
    found += [
        FormPoints(condition.form, np.array([condition.location])) for condition in problem.placed("point")
    ]
    start, _ = drawn(setting.body.interior, 1 if setting.is_ordinary else edge)
    start[:, -1] = -1.0 if setting.is_ordinary else 0.0
    found += [FormPoints(condition.form, start) for condition in problem.initial]
    if not problem.boundary.conditions:
        return found
    points, normals = drawn(setting.body.boundary, edge)
    covered = problem.boundary.cover(points, normals)
    for condition, own in zip(problem.boundary.conditions, covered, strict=True):
        if condition.place == "periodic":
            found += _periodic(problem, int(condition.location[0]), points[own], condition.text)
        elif own.any():
            found.append(FormPoints(condition.form, points[own], problem.frame.user_normals(normals[own])[0]))
    return found


def _periodic(problem: Statement, axis: int, points: Array, text: str) -> list[FormPoints]:
    """One for each derivative along the axis that is below an unknown's order."""
    opposite = points.copy()
    opposite[:, axis] *= -1
    return [
        FormPoints(
            Form(nodes.unknown((axis,) * degree, unknown), text, problem.frame), points, opposite=opposite
        )
        for unknown, order in enumerate(problem.structure.space_orders.tolist())
        for degree in range(order)
    ]


class PosedSystem:
    """Each unknown is its start's mean plus its likely size times a network. Rescaled, each form counts alike."""

    size = 1.0

    def __init__(self, options: Posing, problem: Problem, count: int, rng: np.random.Generator):
        self.options, self.problem, self.rng = options, problem.statement, rng
        _refuse_unsuited(options, self.problem)
        self.parts = _draw(options, self.problem, count, rng)
        self.start = problem.starts[0]
        self.state = general_state(self.problem, self.start)
        self.responses = np.array([self._response(part) for part in self.parts])  # (parts, unknowns)
        inputs = (
            centred_frame(problem.setting) if options.rescale and not options.is_as_given else problem.frame
        )
        self.form = TrialForm(inputs.origin, inputs.scale)
        self.shifts, self.sizes = np.zeros(problem.setting.count), np.ones(problem.setting.count)
        if options.rescale:
            starts = of_formulas(self.start, problem.frame)((), self.parts[0].points, None)
            self.shifts = starts.mean(axis=1)
            self.sizes = self._likely_sizes(starts.std(axis=1))

    @property
    def labels(self) -> list[str]:
        """The user's text for each set of equations."""
        return [part.form.text for part in self.parts]

    def noisy(self) -> list[bool]:
        return []

    def redrawn(self, factor: int, rng: np.random.Generator) -> PosedSystem:
        """Return the same residuals on so many times as many points, with the same weight on each form."""
        found, inside = copy.copy(self), self.count(inside=True)
        edge = self.options.boundary_points or boundary_count(inside, self.problem.setting.dim)
        options = replace(self.options, points=factor * inside, boundary_points=factor * edge)
        found.parts = _draw(options, self.problem, 0, rng)
        if found.labels != self.labels:  # a tiny part of the boundary was hit by only one of the two draws
            found.responses = np.array([self._response(part) for part in found.parts])
        return found

    def _response(self, part: FormPoints) -> Array:
        """How much a form changes when each unknown varies smoothly by 1."""
        found, scale = np.zeros(self.problem.setting.count), np.abs(self.problem.frame.scale)
        state = part.form.state_of(self.state, part.points)
        terms, _ = part.form.linearised(part.points, part.normals, None, state)
        for unknown, axes, coefficient in terms:
            found[unknown] += _rms(coefficient) * (WAVENUMBER / scale[list(axes)]).prod()
        return found

    def _likely_sizes(self, variations: Array) -> Array:
        """What it takes to mend each form's miss at a level state; failing that, to balance the other unknowns."""
        level, sizes = [nodes.number(float(shift)) for shift in self.shifts], variations
        is_multiplier = self.problem.structure.is_multiplier
        for part, response in zip(self.parts, self.responses, strict=True):
            if part.opposite is not None:
                continue
            miss = part.form.residual(part.points, part.normals, None, part.form.state_of(level, part.points))
            # It is mended by the unknown of highest order, and by a pressure only if there is no other.
            j = max(part.form.jacobian, key=lambda p: (not is_multiplier[p.unknown], len(p.axes))).unknown
            sizes[j] = np.fmax(sizes[j], _rms(miss) / (response[j] or np.inf))
        for _ in sizes:  # a size may have to pass through every other unknown
            sizes = (sizes * self.problem.setting.groups).max(axis=1)
            for j in np.flatnonzero(sizes == 0).tolist():
                home = self.responses[self.problem.structure.homes[j]]
                sizes[j] = home @ sizes / (home[j] or np.inf)
        return np.where(sizes > 0, sizes, 1.0)

    def system(self) -> list[FormResiduals]:
        found = []
        for part, response in zip(self.parts, self.responses, strict=True):
            data = _data_in(part.form.smooth)
            leaves = {node: nodes.make(DATUM, value=i) for i, node in enumerate(data)}
            user = self.problem.frame.to_user(part.points)
            arrays = {
                "points": [part.points] + ([] if part.opposite is None else [part.opposite]),
                "data": [values(node, user, part.normal) for node in data],
                "weight": np.full(len(user), self._weight(part, response)),
            }
            program = Program.of([nodes.substitute(part.form.smooth, leaves)])
            found.append(FormResiduals(self.trial_fields, self.problem.frame, program, arrays))
        return found

    def _weight(self, part: FormPoints, response: Array) -> float:
        is_inside = part.form in self.problem.equations
        share = 1.0 if is_inside else self.options.boundary_weight
        if self.options.rescale:
            return np.sqrt(share / len(part.points)) / (response @ self.sizes or 1.0)
        return np.sqrt(share / self.count(is_inside))

    def trial_fields(self, model: Committee) -> list[TrialField]:
        if self.options.is_as_given:
            return [TrialField(self.form, member, np.zeros(0)) for member in model.members]
        return [
            TrialField(replace(self.form, magnitude=float(size)), member, np.zeros(0), float(shift))
            for member, size, shift in zip(model.members, self.sizes, self.shifts, strict=True)
        ]

    def field(self, model: Committee, constants: Array) -> Field:
        """Where an unknown's level is free, it is the one with mean zero, as for every method."""
        fields, setting = self.trial_fields(model), self.problem.setting
        for j in self._free_levels():
            fields[j] = with_mean_zero(fields[j], setting)
        return together(tuple(fields))

    def _free_levels(self) -> list[int]:
        """The unknowns to which a constant may be added."""
        if self.problem.time is not None:
            return []
        modes = np.abs(free_modes(self.problem, self.state))
        levels = modes[..., 0].max(axis=0, initial=0)
        return np.flatnonzero(levels > MODE_ROUNDING * modes.max(initial=0)).tolist()

    def count(self, inside: bool) -> int:
        if inside:
            return len(self.parts[0].points)
        return sum(len(part.points) for part in self.parts[len(self.problem.equations) :])

    def description(self) -> dict[str, Any]:
        options = (
            self.options if self.options.sampling == "residual" else replace(self.options, sampling="uniform")
        )
        return options.described(self.count(inside=True), self.count(inside=False))

    def notes(self) -> tuple[str, ...]:
        return ()


def _refuse_unsuited(options: Posing, problem: Statement) -> None:
    calls = (node for node in nodes.walk(form.smooth for form in problem.forms) if node.op == "call")
    has_jump = any("delta" in form.node.ops for form in problem.forms)
    has_own_points = isinstance(options.boundary_points, np.ndarray)
    lacking = {
        "an integral or a value at another place": bool(problem.nonlocal_terms),
        "a table or a Python function of an unknown": any(node.degree for node in calls),
        "a system or a nonlinear equation with a flux that jumps": has_jump,
        'a system or a nonlinear equation with boundary="exact"': options.boundary == "exact",
        "a system or a nonlinear equation with `boundary_points` of your own": has_own_points,
    }
    for what, is_present in lacking.items():
        if is_present:
            raise ProblemError(
                f"The method {quote(options.name)} cannot take {what}. Use the default method."
            )


def _rms(values: Array) -> float:
    return np.sqrt(np.mean(np.square(values)))


def _data_in(root: Node) -> list[Node]:
    """Its largest parts that hold no unknown, other than numbers."""
    parts = (arg for node in nodes.walk([root]) if "u" in node.ops for arg in node.args)
    return [part for part in dict.fromkeys(parts) if "u" not in part.ops and not part.is_number]
