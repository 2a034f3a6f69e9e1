"""Conditions on the walls of a batch of cells.

A condition with no derivative gives the *step* δ from the cell's value to the wall's, which is lifted and penalised as
a jump is. Any other condition replaces the flux through the wall: the multiple of it that cancels the normal derivative
is taken away. One that no flux can take, as that of a second derivative, steps an unknown that is still free.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.batches import Batch, transposed
from pinnwright.cells.penalties import Penalties
from pinnwright.cells.space import Space
from pinnwright.cells.terms import ByPartial, Jets, Parameters, Terms
from pinnwright.language.nodes import ZERO, Node, Partial, occurrences, substitute
from pinnwright.problem.conditions import Boundary
from pinnwright.problem.law import SPACING
from pinnwright.problem.unilateral import PARTED

INWARD = 1e-9  # the step, in unit coordinates, to the side on which data that jump are taken
WITHIN = 1e-3  # and at most this share of the way to the cell's middle
OFF_AXIS = 1e-15  # a flux is taken this far in, since it may be 0/0 on an axis
DEPENDENT = 1e-12  # conditions whose scaled rows are nearer than the root of this are one
CANCELLED = 1e-9  # what is left of a term that another cancels, over its size
WALL_ROUNDING = 1e-13  # of the largest slope: a smaller one is zero
UNLIKE = 1e-3  # of the stiffness: a condition that differs from the flux by more is another one

VALUE, EVERY = Partial(0, ()), slice(None)


def pseudoinverse(matrices: Array, scales: Array = 1.0) -> Array:
    """Return the pseudoinverses of (..., rows, unknowns) matrices, whose rows may repeat or vanish, with a scale for
    each unknown.
    """
    scaled = matrices / scales
    lengths = np.linalg.norm(scaled, axis=-1, keepdims=True)
    lengths[lengths == 0] = np.inf
    rows = scaled / lengths
    gram, identity = rows @ transposed(rows), np.eye(matrices.shape[-2])
    if (gram * (1 - identity)).any():
        rows = np.linalg.solve(gram + DEPENDENT * identity, rows)
    return transposed(rows / lengths / scales)


def _picked(jets: Jets, index: tuple[Array, ...]) -> Jets:
    """Return the jets at some points of the walls, as if of one cell."""
    return lambda partial: jets(partial)[..., index[0], index[1]][..., None, :]


def _stepped(jets: Jets, steps: Array) -> Jets:
    """Return the jets with the values that the walls hold."""
    return lambda own: jets(own) if own.axes or own.unknown < 0 else jets(own) + steps[..., own.unknown]


@lru_cache
def _held_level(condition: Node) -> int | None:
    """Return the unknown that a condition holds at a constant, if there is one."""
    leaves = occurrences("u", [condition])
    if len(leaves) != 1 or condition.degree != 1 or not condition.ops.isdisjoint({"normal", "perturbation"}):
        return None
    j, axes = leaves[0].value
    return None if j < 0 or axes or substitute(condition, {leaves[0]: ZERO}).free else j


@lru_cache
def _held_flat(condition: Node) -> int | None:
    """Return the unknown of a condition that is a plain sum of its slopes, if it is one."""
    leaves = occurrences("u", [condition])
    kinds = {(leaf.value.unknown, len(leaf.value.axes)) for leaf in leaves}
    if len(kinds) != 1 or condition.degree != 1:
        return None
    ((j, order),) = kinds
    is_homogeneous = substitute(condition, dict.fromkeys(leaves, ZERO)) is ZERO
    return j if j >= 0 and order == 1 and is_homogeneous else None


class WallTerms:
    """The terms that the boundary conditions add to a batch of cells.

    Arrays are (cells with walls, points, ...), after the axis of stages if the state has one. The conditions at a point
    are numbered from zero.
    """

    def __init__(
        self,
        space: Space,
        batch: Batch,
        boundary: Boundary,
        conditions: Sequence[Terms | None],
        fluxes: Terms,
    ):
        """`conditions` has the terms of each of the boundary's, and None for a periodic one."""
        assert batch.wall is not None
        self.space, self.batch, self.wall, self._fluxes = space, batch, batch.wall, fluxes
        points, normals, dim = self.wall.points, self.wall.unit_normals, space.dim
        self.cells, self.shape = batch.cells[self.wall.rows], points.shape[:2]
        depths = np.abs(
            ((points - space.mesh.inner_points[self.cells, None]) * normals).sum(axis=2, keepdims=True)
        )
        side = points - (np.minimum(INWARD, WITHIN * depths) + space.frame.clearance) * normals
        self._flux_data = fluxes.data(points - (OFF_AXIS + space.frame.grain) * normals, None, side)
        covered = boundary.cover(points.reshape(-1, dim), normals.reshape(-1, dim)).reshape(-1, *self.shape)
        # No flux crosses a bare axis. One that is nonlinear in u/r would be huge there, unless u were exactly zero.
        self._covered, self._flux_normals = covered, self.wall.normals
        if fluxes.is_quasilinear:
            places = (own.reshape(-1, dim) for own in (points, points - INWARD * normals))
            here, within = (boundary.setting.density(own).reshape(self.shape) for own in places)
            self._flux_normals = self.wall.normals * ((here > within / 2) | covered.any(axis=0))[..., None]
        numbers = np.cumsum(covered, axis=0) - 1
        self.count = max(1, int(numbers.max(initial=0)) + 1)
        self._active, self.has_steps = [], False  # until it is frozen
        self._is_nonlinear = any(
            own.node.degree > 1 for own in boundary.conditions if own.place != "periodic"
        )
        # Where each unknown is held at a constant, and where it has a condition on its slopes alone that they vanish.
        self._is_level, self._is_flat = np.zeros((2, space.unknowns, *self.shape), bool)
        for condition, terms, own, number in zip(
            boundary.conditions, conditions, covered, numbers, strict=True
        ):
            if terms and own.any():
                if (j := _held_level(condition.node)) is not None and dim > 1:
                    self._is_level[j] |= own
                if (j := _held_flat(condition.node)) is not None and fluxes.is_quasilinear:
                    self._is_flat[j] |= own
                # Its data are taken only where it holds, since a table may end there.
                data = terms.data(points[own][None], self.wall.normals[own][None], side[own][None])
                index = (*np.nonzero(own), number[own])
                given = {SPACING.value: space.spacings[self.cells[index[0]]], PARTED.value: 0.0}
                self._active.append((terms, data, index, given))

    @cached_property
    def rigid_tests(self) -> Array:
        """(cells, parts × (1 + d), points): the weights that give a flux's force and moments on each part of a wall.

        A part is where the same conditions hold.
        """
        kinds = np.unique(self._covered.reshape(len(self._covered), -1), axis=1, return_inverse=True)[1]
        kinds, cells = kinds.reshape(self.shape), np.arange(len(self.cells))[:, None]
        is_present = np.zeros((len(cells), kinds.max() + 1), bool)
        is_present[cells, kinds] = True
        parts = np.cumsum(is_present, axis=1)[cells, kinds] - 1
        weights = (parts[..., None] == np.arange(parts.max() + 1)) * self.wall.weights[..., None]
        linear = self.wall.values[:, :, None, : 1 + self.space.dim]
        return transposed((weights[..., None] * linear).reshape(*self.shape, -1))

    def jets(self, series: Jets) -> Jets:
        """The values on the walls of polynomials that are given by their (g, size) coefficients."""
        known: ByPartial = {}

        def jets(partial: Partial) -> Array:
            if partial not in known:
                own = series(partial)[..., self.wall.rows, :]
                known[partial] = (self.wall.values[..., : own.shape[-1]] @ own[..., None])[..., 0]
            return known[partial]

        return jets

    def conditions(self, jets: Jets, parameters: Parameters) -> Array:
        found = np.zeros((*jets(VALUE).shape, self.count), jets(VALUE).dtype)
        for terms, data, index, given in self._active:
            (own,) = terms.values(data, _picked(jets, index), {**given, **parameters})
            found[..., *index] = own[..., 0, :]
        return found

    def condition_slopes(self, jets: Jets, parameters: Parameters) -> ByPartial:
        found: ByPartial = {}
        for terms, data, index, given in self._active:
            slopes = terms.slopes(data, _picked(jets, index), {**given, **parameters})
            for (_, partial), slope in slopes.items():
                found.setdefault(partial, np.zeros((*self.shape, self.count)))[index] = slope[0]
        return found

    def outflows(self, jets: Jets, parameters: Parameters) -> Array:
        """The normal part of each law's flux."""
        found = np.zeros((*jets(VALUE).shape, self.space.unknowns), jets(VALUE).dtype)
        for row, flux in enumerate(self._fluxes.values(self._flux_data, jets, parameters)):
            e, axis = divmod(row, self.space.dim)
            found[..., e] += np.where(np.isfinite(flux), flux, 0.0) * self._flux_normals[..., axis]
        return found

    def outflow_slopes(self, jets: Jets, parameters: Parameters) -> ByPartial:
        found: ByPartial = {}
        for (row, partial), slope in self._fluxes.slopes(self._flux_data, jets, parameters).items():
            e, axis = divmod(row, self.space.dim)
            own = found.setdefault(partial, np.zeros((*self.shape, self.space.unknowns)))
            own[..., e] += slope.real * self._flux_normals[..., axis]
        return found

    def outflow_matrices(self, jets: Jets, parameters: Parameters, order: int) -> Array:
        """Return the (..., laws, unknowns) slopes of the outflows by the unknowns' normal derivatives of one order."""
        return self.along_normal(self.outflow_slopes(jets, parameters), order, self.space.unknowns)

    def has_tangential_flux(self, jets: Jets, parameters: Parameters) -> bool:
        """Whether the flux through a wall holds slopes along that wall, as a traction does."""
        slopes = self.outflow_slopes(jets, parameters)
        whole = sum((own**2).sum() for (_, axes), own in slopes.items() if len(axes) == 1)
        return bool((self.along_normal(slopes, 1, self.space.unknowns) ** 2).sum() < (1 - UNLIKE) * whole)

    def along_normal(self, slopes: ByPartial, order: int, rows: int) -> Array:
        """(..., rows, unknowns): the coefficients of the normal derivatives of one order."""
        found = np.zeros((*self.shape, rows, self.space.unknowns))
        for (j, axes), slope in slopes.items():
            if len(axes) == order:
                found[..., j] += slope * self.wall.normals[..., list(axes)].prod(axis=2, keepdims=True)
        return found

    def freeze(self, jets: Jets, parameters: Parameters, penalties: Penalties, sizes: Array) -> None:
        """Decide from the linearisation at a state what each condition does. `sizes` are its unknowns'."""
        n, orders = self.space.unknowns, penalties.orders
        normals = self.wall.normals.reshape(-1, self.space.dim)
        where = self.cells.repeat(self.shape[1]), normals[:, None] * normals[..., None]
        self.penalties = penalties.across(*where).reshape(*self.shape, n)
        self.steepness = penalties.steepness(*where).reshape(self.shape)
        parameters = {**parameters, PARTED.value: 1.0}
        self.slopes = slopes = self.condition_slopes(jets, parameters)
        has_derivative, self.is_bending = np.zeros((2, *self.shape, self.count), bool)
        for (j, axes), slope in slopes.items():
            has_derivative |= bool(axes) & (slope != 0)
            self.is_bending |= (orders[j] > 2) & (slope != 0)
        has_derivative &= ~self.is_bending

        def scales(matrices: Array) -> Array:
            found = (penalties.vectors * np.abs(matrices).max(axis=(0, 1, 2))).max(axis=1)
            return np.where(found > 0, found, 1.0)

        held = self.along_normal(slopes, 0, self.count) * ~(has_derivative | self.is_bending)[..., None]
        typical = np.abs(held)
        if self._is_nonlinear and n > 1:
            # The slope of h u = 0 by h is next to nothing, so that u is stepped.
            moved = self.along_normal(self.condition_slopes(_stepped(jets, sizes), parameters), 0, self.count)
            typical = np.fmax(typical, np.abs(moved) * held.any(axis=3, keepdims=True))
        # From the conditions to the steps, but for a sign.
        self.stepping = pseudoinverse(held, scales(typical))
        self.held = self.stepping @ held  # from a test function's value to its step, likewise
        self.stiffness = self.outflow_matrices(jets, parameters, 1)
        free = np.eye(n) - self.held
        natural = self.along_normal(slopes, 1, self.count) * has_derivative[..., None]
        on_free = natural @ free
        on_free[np.abs(on_free) < CANCELLED * np.abs(natural)] = 0
        self.multiples = transposed(free) @ self.stiffness @ free @ pseudoinverse(on_free, scales(on_free))
        is_left = has_derivative & ~self.multiples.any(axis=2)
        self.unmet_area = 0.0
        if is_left.any():
            self._step_free_unknowns(is_left, self.steepness[..., None], orders)
        self.has_steps = bool(self.stepping.any())
        self._projections = self._slope_projections(orders)
        is_plain = not (self.is_bending.any() or is_left.any())  # so that steps come of the values alone
        self._takes_steps = self.has_steps and is_plain and not (self.held == np.eye(n)).all()

    def _slope_projections(self, orders: Array) -> dict[int, Array]:
        """Return for some unknowns the projections of their gradients on the parts that the conditions leave nonzero.

        An unknown that is held at a constant has no slope along the wall. So a plane of symmetry that is typed as
        [u, v_x] = 0 has no shear, and a symmetric matrix. And dn(u) = 0 lets nothing through under a nonlinear flux,
        which no fixed multiple of that condition cancels.
        """
        found, normals, identity = {}, self.wall.normals, np.eye(self.space.dim)
        for j in np.flatnonzero((self._is_level | self._is_flat).any(axis=(1, 2)) & (orders == 2)).tolist():
            own = {key: slope for key, slope in self.slopes.items() if key.unknown == j and key.axes}
            squares = (self.along_normal(own, 1, self.count) ** 2).sum(axis=(2, 3))
            is_normal = squares > (1 - CANCELLED) * sum((slope**2).sum(axis=2) for slope in own.values())
            places = self._is_level[j] & self.multiples.any(axis=(2, 3)), self._is_flat[j] & is_normal
            if np.any(places):
                across = normals[..., None] * normals[:, :, None]
                found[j] = np.select(
                    [own[..., None, None] for own in places], [across, identity - across], identity
                )
        return found

    def take_stiffer_side(self, jets: Jets, parameters: Parameters) -> None:
        """Give each wall the stiffness of its stiffer side, as a face has.

        With the cell's own stiffness, a wet wall would never wet a dry soil.
        """
        on_wall = _stepped(jets, self.steps(jets, parameters))
        stiffness = self.outflow_matrices(on_wall, parameters, 1)
        gained = (np.abs(stiffness) - np.abs(self.stiffness)).diagonal(axis1=2, axis2=3)
        self.penalties = self.penalties + gained.clip(0) * self.steepness[..., None]

    def _step_free_unknowns(self, is_left: Array, steepness: Array, orders: Array) -> None:
        sizes = sum(np.abs(slope) * steepness ** len(axes) for (_, axes), slope in self.slopes.items())
        for number in range(self.count):
            is_free = (
                (self.held.diagonal(axis1=2, axis2=3) < 0.5) & ~self.multiples.any(axis=3) & (orders == 2)
            )
            self.unmet_area += float(self.wall.weights[is_left[..., number] & ~is_free.any(axis=2)].sum())
            at = np.nonzero(is_left[..., number] & is_free.any(axis=2))
            j = is_free.argmax(axis=2)[at]
            self.stepping[(*at, j, number)] = 1 / np.asarray(sizes)[(*at, number)]
            self.held[(*at, j, j)] = 1.0

    def is_div_curl(self, jets: Jets, parameters: Parameters, vectors: Array) -> Array:
        """Where a vector is held in part, and the condition on the rest is not on its flux, as div(E) = 0 is not."""
        held = self.held.diagonal(axis1=2, axis2=3) @ vectors
        is_in_part = ((held > 0.5) & (held < vectors.sum(axis=0) - 0.5)).any(axis=2)
        left = sum(
            np.abs(own) for (_, axes), own in self.flux_slopes(jets, parameters, False).items() if axes
        )
        return is_in_part & (left > UNLIKE * np.abs(self.stiffness).max(axis=(2, 3))[..., None]).any(axis=2)

    def steps(self, jets: Jets, parameters: Parameters) -> Array:
        if not self.has_steps:
            return np.zeros((*self.shape, self.space.unknowns))
        return -(self.stepping @ self.conditions(jets, parameters)[..., None])[..., 0]

    def lifted(self, steps: Array, some: Array | slice = EVERY) -> Array:
        """(cells, columns, d, q): the part of the gradient that (cells, points, columns) steps give, in some cells."""
        wall, size = self.wall, self.space.gradient_size
        weighted = wall.normals[some] * (wall.weights / self.space.volumes[self.cells, None])[some, :, None]
        tests = (weighted[..., None] * wall.values[some, :, None, :size]).reshape(*weighted.shape[:2], -1)
        return (transposed(steps) @ tests).reshape(*steps.shape[:-2], -1, self.space.dim, size)

    def lifted_matrices(self, matrices: Array, some: Array) -> Array:
        """Return the (cells, unknowns, d, q, unknowns, m) lifts of some cells' step matrices."""
        count, points, n, _ = matrices.shape
        lifted = self.lifted(matrices.reshape(count, points, -1), some)
        return lifted.reshape(count, n, n, -1, *lifted.shape[2:]).transpose(0, 1, 4, 5, 2, 3)

    def _projected(self, jets: Jets, steps: Array) -> Jets:
        """Return the jets with the values that the walls hold, and without the slopes that are known to be zero.

        With a cell's own velocity in the flux of its mass, a pressure would do work on a wall that is at rest.
        """
        jets = _stepped(jets, steps) if self._takes_steps else jets

        def projected(partial: Partial) -> Array:
            j, axes = partial
            if len(axes) != 1 or j not in self._projections:
                return jets(partial)
            factors = np.moveaxis(self._projections[j][:, :, axes[0]], 2, 0)
            return sum(own * jets(Partial(j, (axis,))) for axis, own in enumerate(factors))

        return projected

    def _projected_slopes(self, slopes: ByPartial) -> ByPartial:
        """Return the slopes by the jets, from those by the projected ones."""
        found, values = dict(slopes), [own for own in slopes if not own.axes]
        for held in (own for own in self.slopes if not own.axes and values) if self._takes_steps else ():
            steps = -self.stepping @ self.slopes[held][..., None]
            found[held] = found.get(held, 0.0) + sum(slopes[own] * steps[:, :, own.unknown] for own in values)
        for j, projection in self._projections.items():
            partials = [Partial(j, (axis,)) for axis in range(self.space.dim)]
            given = {other.axes: found[other] for other in partials if other in found}
            for own in partials if given else ():
                found[own] = sum(slope * projection[:, :, axes, own.axes] for axes, slope in given.items())
        return found

    def numerical_outflows(self, jets: Jets, parameters: Parameters, steps: Array, projected: Array) -> Array:
        """The normal flux that is conserved. `projected` has the (g, laws, d, q) coefficients of the cells' fluxes."""
        jets = self._projected(jets, steps)
        wall, found = self.wall, self.outflows(jets, parameters)
        if self.has_steps:
            size = projected.shape[-1]
            own = projected[..., wall.rows, :, :, :].reshape(*found.shape[:-2], -1, size)
            inner = (wall.values[..., :size] @ transposed(own)).reshape(*found.shape, self.space.dim)
            held = (inner @ wall.normals[..., None])[..., 0] + self.penalties * steps
            found += (transposed(self.held) @ (held - found)[..., None])[..., 0]
        if self.multiples.any():
            found -= (self.multiples @ self.conditions(jets, parameters)[..., None])[..., 0]
        return found

    def moments(self, values: Array) -> Array:
        """(cells, columns, m): the integrals of (cells, points, columns) values times each polynomial."""
        return transposed(values * self.wall.weights[..., None]) @ self.wall.values

    def step_matrices(self, some: Array | slice = EVERY) -> tuple[Array, Array]:
        """The steps of trial and of test functions in some cells, (cells, points, unknowns, unknowns·m)."""
        values, rows = self.wall.values[some], self.wall.rows[some]
        test = -self.held[some, ..., None] * values[:, :, None, None]
        trial = np.zeros(test.shape)
        for (j, axes), slope in self.slopes.items():
            if (factor := self.stepping[some] @ slope[some, ..., None]).any():
                table = values @ self.batch.derivative(axes)[rows] if axes else values
                trial[:, :, :, j] -= factor * table[:, :, None]
        return trial.reshape(*test.shape[:3], -1), test.reshape(*test.shape[:3], -1)

    def flux_slopes(self, jets: Jets, parameters: Parameters, is_projected: bool = True) -> ByPartial:
        """The derivatives of what is not lifted of the wall's term: multiple × condition, less the free flux."""
        free, found = transposed(np.eye(self.space.unknowns) - self.held), {}
        jets = self._projected(jets, self.steps(jets, parameters)) if is_projected else jets
        outflows, conditions = self.outflow_slopes(jets, parameters), self.condition_slopes(jets, parameters)
        if is_projected:
            outflows, conditions = map(self._projected_slopes, (outflows, conditions))
        largest = max((np.abs(own).max() for own in outflows.values()), default=0.0)
        for partial in outflows | conditions:
            own = np.zeros((*self.shape, self.space.unknowns, 1))
            if partial in outflows:
                own -= free @ outflows[partial][..., None]
            if partial in conditions:
                own += self.multiples @ conditions[partial][..., None]
            is_cancelled = (
                partial.axes and partial in outflows and np.abs(own).max() < WALL_ROUNDING * largest
            )
            if own.any() and not is_cancelled:
                found[partial] = own[..., 0]
        return found
