"""What a slab starts from: the initial data, or the end of the slab before, projected on its own cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lstsq

from pinnwright.arrays import Array
from pinnwright.least_squares.cell import Cell
from pinnwright.least_squares.mosaic import Mosaic
from pinnwright.least_squares.stations import Station
from pinnwright.problem.forms import first_order, zeroth_order
from pinnwright.problem.rows import Rows
from pinnwright.problem.statement import Statement
from pinnwright.slabs.mesh import Mesh

IDLE = 1e-9  # a mix of a cell's functions that is this small at its points takes no part in a projection


@dataclass(frozen=True, eq=False)
class Handed:
    """The value, and for a wave the rate, of k functions: the solution, and then its errors."""

    mosaic: Mosaic  # a bundle of orders × k

    @cached_property
    def on_cells(self) -> dict[Cell, Array]:
        """The same as (orders, k, m), which spares a cell that stays its projection. A checkpoint has none."""
        return {}

    @staticmethod
    def of(mesh: Mesh, functions: Array) -> Handed:
        handed = Handed(mesh.mosaic(functions.reshape(-1, mesh.units)))
        handed.on_cells.update(zip(mesh.cells, mesh.by_cell(functions), strict=True))
        return handed


def handed_to(mesh: Mesh, handed: Handed, orders: int) -> tuple[Array, Array]:
    """(orders, k, units), and (orders, cells): the share of each cell in what the solution loses on the way."""
    new = [station for station in mesh.fresh[0].stations if station.site.cells[0] not in handed.on_cells]
    found, lost = dict(handed.on_cells), np.zeros((orders, len(mesh.cells)))
    if new:
        values = handed.mosaic.apply(Rows.derivative(np.concatenate([site.points for site, _ in new])))
        values = np.nan_to_num(values).reshape(orders, -1, values.shape[-1])
        ends = np.cumsum([len(site.points) for site, _ in new])
        for station, own in zip(new, np.split(values, ends[:-1], axis=-1), strict=True):
            (cell,) = station.site.cells
            found[cell], misses = _projected(station, own)
            lost[:, mesh.numbers[cell]] = misses[:, 0] / np.sqrt(mesh.volume)
    return np.concatenate([found[cell] for cell in mesh.cells], axis=-1), lost


def initial_on(mesh: Mesh, problem: Statement, count: int) -> tuple[Array, Array]:
    """The same for the initial data, which are the first of `count` functions."""
    inside, time = mesh.fresh[0], problem.setting.space_dim
    points = np.pad(np.concatenate([site.points for site, _ in inside.stations]), ((0, 0), (0, 1)))
    conditions = sorted(problem.placed("initial"), key=lambda c: (time,) in c.form.coefficients)
    found, lost = np.zeros((len(conditions), count, mesh.units)), np.zeros((len(conditions), len(mesh.cells)))
    for order, condition in enumerate(conditions):
        rows, target = condition.form.rows(points)
        if order:  # a velocity may be given in terms of the value
            rest = {axes: c for axes, c in rows.terms() if time not in axes}
            target = target - mesh.mosaic(found[0, 0]).apply(Rows.of(points[:, :time], rest, inside.owners))
        values = target / (first_order(rows)[:, time] if order else zeroth_order(rows))
        values = np.nan_to_num(values, posinf=0, neginf=0)
        for i, (station, span) in enumerate(zip(inside.stations, inside.spans, strict=True)):
            found[order, 0, mesh.spans[mesh.cells[i]]], lost[order, i] = _projected(station, values[span])
    return found, lost / np.sqrt(mesh.volume)


def _projected(inside: Station, values: Array) -> tuple[Array, Array]:
    """For (..., points) the coefficients, and the norm of what they miss."""
    matrix = inside.tables[0][:, 0] * np.sqrt(inside.site.weights)[:, None]
    targets = (values * np.sqrt(inside.site.weights)).reshape(-1, len(matrix)).T
    scales = np.linalg.norm(matrix, axis=0) + 1e-300
    found = lstsq(matrix / scales, targets, IDLE, lapack_driver="gelsy", check_finite=False)[0].T / scales
    misses = np.linalg.norm(matrix @ found.T - targets, axis=0)
    return found.reshape(*values.shape[:-1], -1), misses.reshape(values.shape[:-1])
