"""The least-squares matrix built on JAX devices, each of which keeps its own rows."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.linalg.devices import Devices
from pinnwright.linalg.least_squares import block_rows
from pinnwright.networks.collocation.assembly import Tail
from pinnwright.networks.collocation.space import NetworkSpace
from pinnwright.networks.collocation.tracing import arrays_of
from pinnwright.problem.rows import Constraint, Rows

Piece = tuple[list[dict[str, Array]], Array]  # the arrays of each term, and the further columns: (n, k)


def _by_form(constraints: Sequence[Constraint]) -> list[list[Constraint]]:
    """Group constraints by the parts of their rows.

    Constraints whose rows have the same parts share one compilation.
    """
    groups: dict[tuple[Any, ...], list[Constraint]] = {}
    for constraint in filter(len, constraints):
        form = tuple((rows.region, rows.pairs, *arrays_of(rows)) for rows in constraint.terms)
        groups.setdefault(form, []).append(constraint)
    return list(groups.values())


def _pieces(group: list[Constraint], tail: Tail, length: int) -> Iterator[Piece]:
    """The group's weighted equations, `length` at a time. The last piece is filled up with 0 = 0."""

    def piece(part: Constraint) -> Piece:
        return [arrays_of(rows.times(part.weight)) for rows in part.terms], (tail(part) * part.weight).T

    starts = np.cumsum([0, *map(len, group)])
    for low in range(0, starts[-1], length):
        parts = [
            constraint[max(low - start, 0) : low + length - start]
            for constraint, start in zip(group, starts, strict=False)
            if low - len(constraint) < start < low + length
        ]
        if spare := length - sum(map(len, parts)):
            parts.append(replace(parts[-1][np.zeros(spare, int)], weight=np.zeros(spare)))
        yield load_jax().tree.map(lambda *arrays: np.concatenate(arrays), *map(piece, parts))


def _matrix(space: NetworkSpace, templates: tuple[Rows, ...], piece: Piece) -> Array:
    xp, (terms, further) = load_jax().numpy, piece
    total = xp.zeros((space.size, len(further)))
    for template, arrays in zip(templates, terms, strict=True):
        rows = replace(template, **arrays)
        units = [xp.broadcast_to(b.apply(rows), (b.size, len(rows))) for b in space.bases[rows.region]]
        start = int(space.starts[rows.region])
        total = total.at[start : start + sum(map(len, units))].add(xp.concatenate(units))
    return xp.hstack([total.T, further])


def sharded_blocks(
    devices: Devices, space: NetworkSpace, constraints: Sequence[Constraint], tail: Tail, extra: int
) -> Iterator[Array]:
    """What `blocks` gives, with the rows of each block shared out among the devices."""
    most = block_rows(space.size + extra)
    for group in _by_form(constraints):
        share = math.ceil(sum(map(len, group)) / len(devices))
        length = len(devices) * math.ceil(share / math.ceil(share / most))
        build = devices.each(functools.partial(_matrix, space, group[0].terms))
        for piece in _pieces(group, tail, length):
            yield build(devices.sharded(piece))
