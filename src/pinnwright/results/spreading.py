"""What an answer may owe to a point source or an impulse being spread over its core."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import evenly
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.cores import cores_of, is_impulse
from pinnwright.problem.deltas import Core
from pinnwright.problem.queries import Query
from pinnwright.results.variants import Variants

SAMPLES, REACH = 100, 2.0  # points about a core, and how many radii they span
NOTICEABLE = 0.01  # of a quantity's size. If a core decides more of it, it may well be infinite


def spreading_error(
    query: Query, node: Node, inner: Node, variants: Variants, value: float, place: Array | None
) -> float:
    """For one functional of an `inner` expression. `place` is the user's point of a maximum or a minimum."""
    setting, total = query.setting, 0.0
    fixed = query.fixed(node) if place is None else dict(enumerate(setting.frame.to_unit(place)))
    for core in cores_of(setting) if inner.degree and np.isfinite(value) else ():
        axes, in_time = list(core.axes), is_impulse(core, setting)
        unit = core._replace(
            centre=(core.centre - setting.frame.origin[axes]) / setting.frame.scale[axes],
            radii=core.radii / setting.frame.scale[axes],
        )
        if node.op == "integral" and not in_time:
            total += _in_an_integral(unit, node, inner, fixed, variants)
        elif fixed.keys() >= set(axes):
            offsets = (np.array([fixed[axis] for axis in axes]) - unit.centre) / unit.radii
            if not (in_time and offsets[0] <= 0):
                change = np.ptp(_about(unit, inner, fixed, variants)) if len(fixed) == setting.dim else 0.0
                total += _at_a_distance(float(np.linalg.norm(offsets)), change, abs(value), in_time)
    return total


def _at_a_distance(radii: float, change: float, size: float, in_time: bool) -> float:
    """`change` is the quantity's across the core. A kernel errs by its third moment, or in time its second."""
    if radii > REACH:
        return (change + size) / radii ** (2 if in_time else 3)
    return change if 0 < change < NOTICEABLE * size else np.inf


def _in_an_integral(
    core: Core, node: Node, inner: Node, fixed: dict[int, float], variants: Variants
) -> float:
    """All that the core adds to one over a volume. A surface that passes through it has only its own bar."""
    if node.value[0] == "boundary_integral":
        return 0.0
    setting = variants.setting
    share = float(np.prod(REACH * np.array(core.radii)))
    near = share * np.abs(_about(core, inner, fixed, variants)).max()
    typical = np.abs(_about(Core((), (), ()), inner, fixed, variants)).mean()
    if near > NOTICEABLE * typical > 0:
        return np.inf
    return near * (1.0 if node.value[0] == "mean" else np.prod(2 * setting.frame.scale[: setting.space_dim]))


def _about(core: Core, inner: Node, fixed: dict[int, float], variants: Variants) -> Array:
    """The finite values at points about a core in unit coordinates, whose other coordinates are fixed or scattered."""
    setting = variants.setting
    points = setting.scatter(SAMPLES)
    points[:, list(fixed)] = list(fixed.values())
    if core.axes:
        points[:, list(core.axes)] = core.centre + REACH * np.array(core.radii) * (
            2 * evenly(len(points), len(core.axes)) - 1
        )
    points = points[setting.contains(points)]
    normals = np.ones((len(points), setting.space_dim)) if "normal" in inner.ops else None
    found = (
        variants.evaluate(Program.of([inner]), points, normals, alone=True)[0] if len(points) else np.zeros(1)
    )
    return np.append(found[np.isfinite(found)], [] if np.isfinite(found).any() else [0.0])
