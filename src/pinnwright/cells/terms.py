"""Expressions in the unknowns, and their derivatives by those, on the padded points of a batch.

The parts that hold no unknown are evaluated once, and kept. One that is constant on each cell is kept as one number
for each, so that a coefficient made of such parts needs no quadrature.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, Partial
from pinnwright.language.perturbations import stepped, unperturbed
from pinnwright.problem.law import MOTION, SHIFT, parameter
from pinnwright.problem.setting import Frame

ByPartial = dict[Partial, Array]
Jets = Callable[[Partial], Array]  # the unknowns' values and derivatives at some points
Parameters = Mapping[Any, Array]
Slopes = dict[tuple[int, Partial], Array]  # by the expression, and by what it is differentiated
DIRECTIONS = "directions"  # the key of the parameters under which a complex step is asked for
BESIDE = 1e-7  # of the way to the next point: where data that have no value at a point are taken instead


def data_in(roots: Sequence[Node]) -> list[Node]:
    """The largest parts of some expressions that vary from point to point, but hold no unknown or parameter."""
    found, seen, pending = [], set(), list(roots)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if node.degree or not node.ops.isdisjoint({"parameter", "step", "motion"}):
                pending += node.args
            elif node.free or "normal" in node.ops:
                found.append(node)
    return found


def _with_parameters(root: Node) -> Node:
    """The value of each nonlocal leaf is given, under the leaf itself."""
    leaves = nodes.occurrences("nonlocal", [root]) if "nonlocal" in root.ops else []
    return nodes.substitute(root, {leaf: parameter(leaf) for leaf in leaves}) if leaves else root


class Terms:
    """Some expressions of the unknowns, with their data taken apart so that those are evaluated only once."""

    def __init__(self, roots: Sequence[Node], frame: Frame, stored: Mapping[int, Node] | None = None):
        """The slopes of some roots also hold those of the rate of a `stored` quantity, which their values lack."""
        roots = [_with_parameters(root) for root in roots]
        slopes: list[tuple[tuple[int, Partial], Node]] = []
        for i, quantity in (stored or {}).items():
            slopes += [((i, partial), slope * SHIFT) for partial, slope in variations(quantity).items()]
        for i, root in enumerate(roots):
            for (j, axes), slope in variations(root).items():
                slopes.append(((i, Partial(max(j, ~j), axes)), slope * SHIFT if j < 0 else slope))
        varied = [stepped(root) for root in roots] if any("perturbation" in own.ops for own in roots) else []
        roots, slopes = list(map(unperturbed, roots)), [(key, unperturbed(own)) for key, own in slopes]
        self.keys, by_key = [key for key, _ in slopes], [own for _, own in slopes]
        # Whether a factor of some slope changes with the unknowns.
        self.is_quasilinear = any(own.degree for (_, by), own in slopes if by.axes)
        data = data_in([*roots, *by_key, *varied])
        leaves = {node: nodes.make("data", value=i) for i, node in enumerate(data)}
        self.frame, self.count, self._data = frame, len(roots), Program.of(data)
        self._values, self._slopes, self._varied = (
            Program.of(nodes.substitute(node, leaves) for node in own) for own in (roots, by_key, varied)
        )

    def data(self, points: Array, normals: Array | None = None, side: Array | None = None) -> list[Array]:
        """Evaluate the data at (g, n, d) unit points, as (g, n) or (g, 1) arrays.

        Tests are decided at the points `side`.
        """
        found = self._data_at(points, normals, side)
        if not all(np.isfinite(own).all() for own in found):  # as sin(x)/x has none at a cell's very middle
            moved = self._data_at(points + BESIDE * (np.roll(points, 1, axis=1) - points), normals, side)
            found = [np.where(np.isfinite(own), own, other) for own, other in zip(found, moved, strict=True)]
        return [own[:, :1] if (own == own[:, :1]).all() else own for own in found]

    def _data_at(self, points: Array, normals: Array | None, side: Array | None) -> list[Array]:
        def flat(where: Array) -> Array:
            return self.frame.to_user(where.reshape(-1, where.shape[-1]))

        def normal(_: str, axis: int) -> Array:
            return np.asarray(normals)[..., axis].ravel()

        found = self._data(flat(points), normal, None if side is None else flat(side))
        return [np.broadcast_to(own, points[..., 0].size).reshape(points.shape[:-1]) for own in found]

    def _run(
        self, program: Program, data: Sequence[Array], jets: Jets, parameters: Parameters
    ) -> list[Array]:
        def given(op: str, value: Any) -> Array:
            if op == "data":
                return data[value]
            if op == "step":
                return parameters[DIRECTIONS].step(*value)
            if op == "motion":
                return getattr(parameters[MOTION], value[0])(*value[1])
            return jets(value) if op == "u" else np.float64(1) * parameters[value]

        return [np.atleast_2d(own) for own in program(np.zeros((1, 1)), given)]

    def values(self, data: Sequence[Array], jets: Jets, parameters: Parameters) -> list[Array]:
        is_varied = DIRECTIONS in parameters and self._varied.outputs
        return self._run(self._varied if is_varied else self._values, data, jets, parameters)

    def slopes(self, data: Sequence[Array], jets: Jets, parameters: Parameters) -> Slopes:
        """Return the derivatives by the unknowns that are not zero.

        One that is not finite, as at the tip of a cone, counts as zero, beside that by the rate.
        """
        found: Slopes = {}
        for key, own in zip(self.keys, self._run(self._slopes, data, jets, parameters), strict=True):
            if (own := np.where(np.isfinite(own), own, 0.0)).any():
                found[key] = found[key] + own if key in found else own
        return found
