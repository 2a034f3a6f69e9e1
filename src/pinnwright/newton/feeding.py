"""Modes that the equations or a wall feed. Cells that are too coarse for one damp it, with no residual to show that."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.newton.mesh import Group, Mesh
from pinnwright.newton.relations import Forms, Linearised

RESOLVED = 2.5  # times a cell's wavenumber: the shortest wave that its polynomials show
HARMLESS_GROWTH = 2.0  # e-foldings in the whole span


def fed_wavenumbers(mesh: Mesh, inside: Linearised) -> Array:
    """(points, d): the wavenumber that a cell needs on each axis, for the waves that a term with no derivative feeds.

    Such a wave may be resonant, or grow from nothing, and no residual would show that the fit lacks it.
    """
    group, problem = mesh.inside, mesh.inside.problem
    derivatives, structure, scale = group.relation.derivatives, problem.structure, problem.frame.scale
    found = np.zeros(group.at.points[0].shape)
    for j, home in enumerate(structure.homes.tolist()):
        own = inside.coefficients[0, :, home, j] / np.array(
            [scale[list(axes)].prod() for axes in derivatives]
        )
        orders = [
            int(structure.time_orders[j] if axis == problem.time else structure.space_orders[j])
            for axis in range(len(scale))
        ]
        leading = [
            own[:, derivatives.index((a,) * n)] if n and (a,) * n in derivatives else 0 * own[:, 0]
            for a, n in enumerate(orders)
        ]
        if problem.time is None:
            feed = own[:, 0] * np.sign(sum(leading)) * {2: 1, 4: -1}.get(orders[0], 0)
        else:
            feed = -own[:, 0] * np.sign(leading[-1])
            feed *= feed > HARMLESS_GROWTH ** orders[-1] * np.abs(leading[-1])
        for axis, (order, coefficient) in enumerate(zip(orders, leading, strict=True)):
            if not order:
                continue
            size = np.where(coefficient, np.abs(coefficient), np.inf)
            rates = (feed.clip(0) / size) ** (1 / order)
            if order == 4 and problem.time is None and (axis, axis) in derivatives:
                # A compression feeds waves too: k⁴ - 2 half k² = feed / size.
                half = own[:, derivatives.index((axis, axis))] * np.sign(coefficient) / size / 2
                rates = np.sqrt((half + np.sqrt((half**2 + feed / size).clip(0))).clip(0))
                rates[half**2 + feed / size < 0] = 0
            found[:, axis] = np.fmax(found[:, axis], rates / (1 if axis == problem.time else RESOLVED))
    return found


def fed_steepness(group: Group, coefficients: Array) -> Array:
    """(points,): the rate, in unit coordinates, at which a mode that a wall's condition feeds falls off inward.

    It is positive where the condition lets in more as its unknown rises, as a boiling curve does.
    """
    if not isinstance(group.relation, Forms) or group.at.normals is None:
        return np.zeros(sum(group.counts))
    own, rates = coefficients[0], group.at.normals / group.problem.frame.scale
    outward = np.zeros(own.shape[:-1])
    for k, axes in enumerate(group.relation.derivatives):
        if len(axes) == 1:
            outward += own[..., k] * rates[:, axes[0], None, None]
    return (-own[..., 0] / np.where(outward, outward, np.inf)).max(axis=(1, 2))


def is_fed_at_a_wall(mesh: Mesh, linear: Sequence[Linearised]) -> bool:
    """Whether any such mode falls off within the width of its cell."""
    widths = np.array([2 * cell.half for cell in mesh.carved.cells])
    for group, (coefficients, _) in zip(mesh.groups, linear, strict=True):
        if group.at.normals is not None:
            depths = (widths[group.cells[0]] * np.abs(group.at.normals)).sum(axis=1)
            if (fed_steepness(group, coefficients) * depths > 1).any():
                return True
    return False


def blind_axes(mesh: Mesh, fed: Array, wavenumbers: Array) -> Array:
    """(cells, d): along which axes most of a cell is too coarse for the wavenumbers that are `fed` at its points."""
    group = mesh.inside
    is_blind = fed > wavenumbers[group.cells[0]]
    return 2 * group.sums(is_blind * group.weights[:, None]) > mesh.volumes[:, None]
