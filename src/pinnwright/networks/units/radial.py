"""Gaussians and powers of the distance from a point."""

from dataclasses import dataclass

from pinnwright.arrays import Array, namespace
from pinnwright.networks.units.jets import Jet
from pinnwright.problem.rows import Rows

UNDERFLOW = 200.0  # exp(-this) is nothing, and products of it stay clear of slow subnormal numbers


def decaying(argument: Jet) -> Jet:
    """exp(-argument)."""
    xp = namespace(argument.value)
    value = xp.exp(-xp.clip(argument.value, -50, UNDERFLOW))
    return argument.chain(value, -value, value)


@dataclass(frozen=True, eq=False)
class Radial:
    """Functions of q = |(x - centre)/widths|²: the Gaussian exp(-q), or q^power if powers are given."""

    axes: Array  # (k,)
    centres: Array  # (m, k)
    widths: Array  # (m, k)
    powers: Array | None = None  # (m,)

    @property
    def size(self) -> int:
        return len(self.centres)

    def apply(self, rows: Rows) -> Array:
        value, gradient, second = 1e-100, {}, 0.0  # a power has no derivative at the centre itself
        for i, axis in enumerate(self.axes):
            rate = self.widths[:, i : i + 1] ** -2.0
            offset = rows.points[:, axis] - self.centres[:, i : i + 1]
            slope = rate * offset
            value = value + slope * offset
            if rows.order:
                gradient[int(axis)] = 2 * slope
            if rows.diagonal is not None:
                second = second + 2 * rate * rows.diagonal[:, axis]
        q = Jet(rows, value, gradient, second)
        return (decaying(q) if self.powers is None else q ** self.powers[:, None]).applied
