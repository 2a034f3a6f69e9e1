"""From tiles and a span of time to a slab's system. What is unchanged since the last one is kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.carved import Carver
from pinnwright.least_squares.landmarks import Landmarks
from pinnwright.problem.section import Section
from pinnwright.problem.statement import Statement
from pinnwright.problem.terrain import Terrain
from pinnwright.slabs.mesh import Mesh
from pinnwright.cells.radau import Radau, Span
from pinnwright.slabs.stations import Grouper, operator_at
from pinnwright.slabs.system import SlabSystem

FINER = 1  # more points along each line for the check, so that they are not the fitted ones
SAME_LENGTH = 1e-11  # relative; equal slabs differ by rounding


class Stepper:
    def __init__(self, problem: Statement):
        self.problem, self.terrain = problem, Terrain(Section(problem))
        self.landmarks = Landmarks(self.terrain)
        self._fitted, self._fresh = Grouper(problem, 0), Grouper(problem, FINER)
        self._carver = Carver(self.terrain, self.landmarks)
        self._mesh: Mesh | None = None
        self._system: tuple[Any, SlabSystem] | None = None

    def mesh(self, tiles: Sequence[Tile], deadline: float) -> Mesh:
        if self._mesh is None or set(tiles) != set(self._mesh.carved.tiles):
            carved = self._carver.update(tiles, deadline)
            self._mesh = self._system = None  # so that their memory is free before the next are made
            self._mesh = Mesh(
                carved, self._fitted.update(carved, deadline), self._fresh.update(carved, deadline)
            )
        return self._mesh

    def system(self, mesh: Mesh, radau: Radau, span: Span, deadline: float, memory: float) -> SlabSystem:
        middle = span.start + span.length / 2
        key = mesh, radau, operator_at(self.problem, middle)
        last = self._system[1] if self._system and self._system[0] == key else None
        if last and np.isclose(last.length, span.length, rtol=SAME_LENGTH, atol=0):
            return last
        del last  # so that its factors are gone before the next are made
        self._system = None
        self._system = key, SlabSystem(mesh, radau, middle, span.length, deadline, memory)
        return self._system[1]
