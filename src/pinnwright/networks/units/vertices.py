"""The potential and the solid angles of an octant, for the vertices of a box."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.geometry.shapes import Box
from pinnwright.networks.units.family import Family, Stage, monomials
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class Octant:
    """What the vertex of a box does to a solution.

    The first unit, the sum over rotations of yz atanh(x/r) - x² atan(yz / xr) / 2, is zero on the faces and
    has a constant Laplacian. With `angles`, the three atan(yz / xr) follow: each is harmonic, π/2 on one
    face and zero on the others.
    """

    vertex: Array  # (3,)
    scale: Array  # (3,): signed, so that scale × (x - vertex) is positive inside and isotropic
    angles: bool

    axes = (0, 1, 2)

    @property
    def size(self) -> int:
        return 4 if self.angles else 1

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points)

        def log(w: Jet) -> Jet:
            return w.chain(xp.log(w.value), 1 / w.value, -(w.value**-2))

        x, y, z = ((Jet.coordinate(rows, i) - self.vertex[i]) * self.scale[i] + 1e-30 for i in self.axes)
        radius, potential, angles = (x * x + y * y + z * z) ** 0.5, 0.0, []
        for across, one, other in ((x, y, z), (y, z, x), (z, x, y)):
            angle = log(across * radius + one * other * 1j)
            inverse_tanh = log(radius + across) - log(one * one + other * other) * 0.5
            potential = potential + (one * other * inverse_tanh).applied
            potential = potential - (across * across * angle).applied.imag / 2
            angles.append(angle.applied.imag)
        return xp.stack([potential, *angles][: self.size])


def vertices(stage: Stage) -> Iterator[Family]:
    """The vertices of a box, where the singularities of three edges meet."""
    problem = stage.problem
    if (
        stage.space != 3
        or len(problem.regions) > 1
        or not isinstance(stage.body.shape, Box)
        or not problem.corners
    ):
        return
    for i, vertex in enumerate(np.array(list(itertools.product((-1.0, 1.0), repeat=3)))):
        diagonal = stage.operator(0.999 * vertex[None]).diagonal
        if diagonal is None or not (size := np.abs(diagonal[0, :3])).all():
            continue
        jump = any(c.jump and np.allclose(vertex[c.axes], c.point) for c in problem.corners)
        basis = Octant(vertex, -vertex * np.sqrt(size.max() / size), jump)
        reason = f"at {problem.setting.describe(vertex)}"
        if jump:
            reason += "; the boundary values jump"
        family = Family.fixed(f"vertex {i + 1}", reason, basis)
        if jump:
            family = family.times(monomials(np.arange(3), vertex))
        elif problem.setting.timed:
            family = family.asleep()
        yield family.times(stage.across([0, 1, 2]))
