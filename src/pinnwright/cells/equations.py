"""The equations of a problem, ready for any mesh.

What is global in them is a border of the matrix: each such condition is a row, and brings one more unknown.

- A condition at a point brings a load at that point, which is zero if the problem has a solution.
- A free mode, such as the level of a pressure or a rigid motion, is held at a mean of zero. It brings a source of
  its own shape, which is the imbalance of the data.
- On an interval whose conditions do not sit two by two at its ends, the values at the ends are unknown, and all the
  conditions are rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.basis import CutBases
from pinnwright.cells.functionals import Functional
from pinnwright.cells.joins import surfaces_of
from pinnwright.cells.terms import Terms
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative, variations
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.nodes import ZERO, Node, Partial
from pinnwright.language.nonlocal_terms import leaves_in
from pinnwright.language.ranges import ranges_of
from pinnwright.problem.balance_law import BalanceLaws
from pinnwright.problem.conditions import Boundary, Condition
from pinnwright.problem.dilatation import by_size, dilatations_in, is_of_large_strain, with_excess
from pinnwright.problem.forms import divisors_in_force
from pinnwright.problem.law import VISCOSITY, parameter

# Of its largest value: how far below zero the polynomials' wiggles may take a diffusivity, ahead of a front.
UNDERSHOOT = 0.5


class Equations:
    """Balance laws with their border, ready for any mesh. `modes` are the free ones, as `free_modes` gives them."""

    def __init__(self, laws: BalanceLaws, modes: Array):
        self.border = _border_of(laws, modes)
        self.laws, frame, dim = self.border.laws, laws.setting.frame, laws.setting.dim
        self.plates = [j for j, order in enumerate(laws.orders) if order > 2]
        # Each plate's slope is an unknown too.
        self.orders = np.array([*laws.orders, *[0] * len(self.plates)])
        self.unknowns = len(self.orders)
        self.is_carried = np.array(self.laws.at_rest.orders) > 0  # by some flux, on cells at rest
        storages = [law.storage for law in laws.laws]
        fluxes = [nodes.substitute(node, {VISCOSITY: ZERO}) for law in self.laws.laws for node in law.flux]
        self.is_strained = is_of_large_strain(fluxes, laws.setting)
        self.dilatations = dilatations = dilatations_in(fluxes) if self.is_strained else []
        self.of_dilatations = Terms(dilatations, frame)
        roots = [with_excess(root, dilatations) for root in self.laws.roots]
        self.inside = Terms(roots, frame, {e * (1 + dim): own for e, own in enumerate(storages)})
        self.storages = Terms(storages, frame) if any(own.degree for own in storages) else None
        # On a wall nothing keeps a dilatation positive, but a traction's condition cancels the flux there.
        self.fluxes = Terms([by_size(node, dilatations) for node in fluxes], frame)
        conditions = self.border.boundary.conditions
        self.conditions = [
            None if own.place == "periodic" else Terms([by_size(own.node, dilatations)], frame)
            for own in conditions
        ]
        self.surfaces = surfaces_of(self.laws)
        self.is_full = laws.has_drift or bool(self.plates)
        self.vectors = np.eye(self.unknowns, dtype=bool)
        self.vectors[: laws.setting.count, : laws.setting.count] = laws.setting.groups
        self.is_differentiated = np.zeros((self.unknowns, dim))
        for _, (j, axes) in self.inside.keys:
            self.is_differentiated[j, list(axes)] = 1.0
        self.is_lifted, self.may_form_shocks = self.orders <= 2, laws.is_viscous
        self.bases = CutBases()
        capacities = {(e, j): law.capacity(j) for e, law in enumerate(laws.laws) for j in range(laws.count)}
        self.stored = [key for key, own in capacities.items() if own is not None]
        self.capacities = Terms([own for own in capacities.values() if own is not None], frame)
        elsewhere = [node for law in laws.laws for node in (*law.flux, *(own.strength for own in law.sheets))]
        leaves = nodes.occurrences("u", elsewhere + [own.node for own in laws.conditions])
        leaves += [leaf for leaf in nodes.occurrences("u", laws.roots) if leaf.value.axes]
        self.has_rates_on_faces = any(leaf.value.unknown < 0 for leaf in leaves)
        leaves = leaves_in(laws.roots + elsewhere + [own.node for own in laws.conditions])
        self.nonlocal_terms = {leaf: Functional.of(leaf.value, laws.setting) for leaf in leaves}
        divisors, diffusivities = divisors_in_force(laws.roots), laws.diffusivities
        self.divisors = Terms(divisors + diffusivities, frame)
        self.undershoots = [0.0] * len(divisors) + [UNDERSHOOT] * len(diffusivities)
        self.shortfalls = [self._shortfall(*own) for own in laws.positive]

    @cached_property
    def given_drifts(self) -> dict[int, tuple[list[Node], list[Node]]]:
        """Return for each law of order two whose drift varies with the place alone its speeds, and their rises."""
        found, laws, axes = {}, self.laws, range(self.laws.setting.dim)
        for e in np.flatnonzero(np.array(laws.orders) == 2).tolist() if laws.has_drift else ():
            slopes = variations(laws.laws[e].source)
            of_source = [slopes.get(Partial(e, (axis,)), ZERO) for axis in axes]
            of_flux = [variations(flux).get(Partial(e, ()), ZERO) for flux in laws.laws[e].flux]
            parts, box = [*of_source, *of_flux], laws.setting.user_box[:, None]
            is_given = not any(own.degree or own.ops & {"parameter", "nonlocal"} for own in parts)
            if is_given and any(own.free for own in parts) and np.isfinite(ranges_of(parts, *box)).all():
                rises = [derivative(of_source[axis] + of_flux[axis], axis) for axis in axes]
                found[e] = [of_source[axis] - of_flux[axis] for axis in axes], rises
        return found

    def _shortfall(self, base: Node, condition: Condition | None) -> tuple[int, Functional]:
        """Return the unknown of something that must not be negative, and the integral of its negative part squared."""
        unknown = nodes.occurrences("u", [base])[0].value.unknown
        return unknown, self.integral([ALGEBRA["min"](base, nodes.ZERO) ** 2], condition)

    def integral(self, roots: Sequence[Node], condition: Condition | None) -> Functional:
        """Return the integral of some expressions over the walls on which a condition holds, or else over the cells."""
        boundary = self.laws.problem.boundary
        is_own = [own is condition for own in boundary.conditions]

        def part(points: Array, normals: Array) -> Array:
            return boundary.cover(points, normals)[is_own].any(axis=0)

        return Functional(Terms(roots, self.laws.setting.frame), part=part if condition else None)


class Border(NamedTuple):
    """The rows and columns that border the matrix: one for each condition at a point, and one for each free mode.

    Its unknowns are the parameters 0, 1, ...: the values at the ends, the modes' sources, and then the loads.
    """

    laws: BalanceLaws  # in which those of the ends and of the modes stand
    boundary: Boundary  # what is left for the walls
    ends: int
    modes: Array  # (k, unknowns, 1 + d): functions a + b·x of the unit coordinates
    points: list[Functional]  # the conditions at points, the last `loads` of which bring a load
    loads: int

    @property
    def size(self) -> int:
        return self.ends + len(self.modes) + self.loads


def _border_of(laws: BalanceLaws, modes: Array) -> Border:
    """Return the border of some balance laws."""
    setting, problem = laws.setting, laws.problem
    inner = [
        Functional(Terms([own.node], setting.frame), np.array(own.location), normal=np.zeros(setting.dim))
        for own in laws.placed("point")
    ]
    boundary = Boundary(list(laws.conditions), setting, problem.boundary.overlap)
    ends: list[Condition] = []
    is_dispersive = any(len(own.value.axes) == 1 for own in laws.reductions)
    is_carried = problem.time is not None and (is_dispersive or not laws.reductions)  # The walls take these.
    if setting.dim == 1 and not (laws.placed("periodic") or is_carried):
        ends, at_ends = _unknown_ends(laws, boundary, len(inner))
        if ends:
            boundary, inner = Boundary(ends, setting), at_ends + inner
    unit = [nodes.ONE, *setting.frame.unit_coordinates()]
    changed = list(laws.laws)
    for i, mode in enumerate(modes):
        for j, shape in enumerate(mode):
            source = nodes.add(x * float(factor) for x, factor in zip(unit, shape, strict=True))
            source *= parameter(len(ends) + i) * setting.space.measure
            changed[j] = changed[j]._replace(source=changed[j].source + source)
    laws = replace(laws, laws=tuple(changed))
    return Border(laws, boundary, len(ends), modes, inner, len(inner) - len(ends))


def _unknown_ends(
    laws: BalanceLaws, boundary: Boundary, inner: int
) -> tuple[list[Condition], list[Functional]]:
    """Conditions that give each value at an end as a parameter, and the ends' own; none if walls can take those.

    In time the parameters are the slopes, which the ends' own conditions then hold. The fluxes that they set do no
    work on a clamp or a free end, so a beam keeps its energy, and none of its modes grows.
    """
    frame, orders = laws.setting.frame, np.array(laws.orders)
    points = np.concatenate(laws.setting.body.intervals)
    normals = np.resize([-1.0, 1.0], (len(points), 1))
    covered = boundary.cover(points, normals)
    own = [(boundary.conditions[i].node, end) for i, end in np.argwhere(covered).tolist()]
    is_wanted = (orders == 2) | ((orders == 1) & (normals < 0))  # by end and unknown
    given, held = covered.sum(axis=0), {nodes.order_of([node]) for node, _ in own}
    # The slope at a clamp is no flux of the moment.
    is_plain = held == {1} or (held <= {0, 1} and not laws.reductions)
    if is_plain and 1 not in orders and (given == is_wanted.sum(axis=1)).all():
        return [], []
    for end in np.flatnonzero(given == 0).tolist():  # an axis, or a side where diffusion vanishes, takes none
        if is_wanted.sum() > len(own) + inner:
            is_wanted[end] = False
    if is_wanted.sum() > len(own) + inner:
        return [], []
    ends = []
    for i, (end, j) in enumerate(np.argwhere(is_wanted).tolist()):
        test = nodes.compare("==", nodes.coordinate(0) - frame.to_user(points[end]).item())
        is_slope = laws.problem.time is not None and orders[j] == 2
        leaf = nodes.unknown((0,) if is_slope else (), j)
        ends.append(Condition("", "boundary", leaf - parameter(i), frame, test))
        changes = {leaf: parameter(i)} if is_slope else {}
        own = [(nodes.substitute(node, changes) if at == end else node, at) for node, at in own]
    return ends, [Functional(Terms([node], frame), points[end], normal=normals[end]) for node, end in own]
