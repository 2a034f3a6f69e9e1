"""An expression evaluated on the solution and on its plausible neighbours, whose spread is the error bar."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import OnCells, Polynomials
from pinnwright.cells.transient.slabs import PAST_THE_END, Slabs
from pinnwright.fields.composite import Materials, Windows, components
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.shapes import Shape
from pinnwright.language.calculus import variations
from pinnwright.language.comparisons import has_kinks
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node, order_of
from pinnwright.problem.rows import ANYWHERE, Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.verification.report import Uncertainty

INWARD = 1e-8  # the step, in unit coordinates, to the side on which data that jump are taken
OFF_SURFACE = 1e-11  # the least such step in a cell, some of which are very small
ANSWER = "answer"  # the leaf that stands for a functional whose value is known
# Of an error: the step along which a nonlinear flux through a wall is linearised. The whole error of a slope at a
# corner would turn a solid inside out, though the force on the wall hardly feels it.
TANGENT = 1e-3
SURVEY = 200  # points that tell a usual size

Function = Callable[[Array], Array]  # from (n, d) unit points to (n,) values


def material_shapes(field: Field) -> tuple[Shape, ...]:
    """The regions of a field that has several, else none."""
    while isinstance(field, Windows):
        field = field.fields[0]
    return field.shapes if isinstance(field, Materials) and len(field.shapes) > 1 else ()


def _sides(shapes: tuple[Shape, ...], points: Array) -> tuple[Array, Array]:
    """For each point a region that it lies in or touches, and a point just inside that region."""
    dim, sides = shapes[0].dim, points.copy()
    regions, pending = np.zeros(len(points), int), np.arange(len(points))
    for step in np.vstack([np.zeros(dim), INWARD * (2 * evenly(32, dim) - 1)]):
        sides[pending, :dim] = points[pending, :dim] + step
        levels = np.array([shape.level(sides[pending, :dim]) for shape in shapes])
        regions[pending] = levels.argmin(axis=0)
        pending = pending[levels.min(axis=0) > -0.01 * INWARD]
        if not len(pending):
            break
    return regions, sides


def _by_material(field: Field, rows: Rows) -> Array:
    """Apply rows that each name a material of their own."""
    regions = np.unique(rows.region).tolist()
    parts = [field.apply(replace(rows[rows.region == own], region=own)) for own in regions]
    return np.concatenate(parts, axis=-1)[..., np.argsort(np.argsort(rows.region, kind="stable"))]


def tiles_of(field: OnCells) -> dict[int, int]:
    """Return each tile that holds a cell, with the degree there."""
    return dict(zip(field.atlas.tiles.tolist(), field.degrees[field.atlas.cells].tolist(), strict=True))


@lru_cache(maxsize=8)
def _is_nonlinear_in_slopes(program: Program) -> bool:
    """Say whether an expression is a smooth and nonlinear one in the slopes, as a traction under large strain is."""
    roots = program.roots()
    slopes = (slope for (_, axes), slope in variations(roots[0]).items() if axes)
    return order_of(slopes) > 0 and not has_kinks(roots)


@dataclass(eq=False)
class Variants:
    """The solution, and the variants of it that its errors give.

    Quantities here have one row for each variant of the computation:

        u, the reference v, each v + e_j, and then u again for each nudge.

    A nudge moves one earlier result by its own error (of quadrature, say), up or down, which carries
    that error through whatever arithmetic follows.
    """

    setting: Setting
    solution: Field
    uncertainty: Uncertainty | None
    results: list[Array] = field(default_factory=list)  # of the functionals so far, by variant
    fields: int = 1  # the number of variants that differ in the field
    is_on_walls: bool = False  # whether slopes are those that give the conserved flux through a wall
    is_lost: bool = False  # whether some result rests on a value that cannot be told from zero

    def __post_init__(self) -> None:
        if self.uncertainty is not None:
            nowhere = Rows.derivative(np.full((1, self.setting.dim), 0.5))
            with np.errstate(all="ignore"):
                self.fields = 2 + len(np.atleast_2d(components(self.uncertainty.spread)[0].apply(nowhere)))

    @property
    def layout(self) -> Field:
        """The first unknown, whose cells or regions all the others share."""
        return components(self.solution)[0]

    @property
    def is_on_cells(self) -> bool:
        return isinstance(self.layout, OnCells | Slabs)

    def cells_at(self, time: float) -> OnCells | None:
        """Return the first unknown on cells, or None for a network. A march has cells in space at each unit time."""
        slab = self.layout.at(time) if isinstance(self.layout, Slabs) else None
        field = slab.cells_at(time) if slab else self.layout
        return field if isinstance(field, OnCells) else None

    def has_reached(self, time: float) -> bool:
        """Whether the solve came as far as a unit time."""
        field = self.layout
        if isinstance(field, OnCells) and self.setting.spec.time is not None:
            return bool(time <= field.atlas.highs[field.atlas.tiles, -1].max() + PAST_THE_END)
        return not isinstance(field, Slabs) or field.at(time) is not None

    def __len__(self) -> int:
        return self.fields + 2 * len(self.results)

    def record(self, values: Array, error: float) -> None:
        """Keep a functional's values, by variant, with the error of computing them."""
        self.results = [np.append(earlier, [earlier[0]] * 2) for earlier in self.results]
        self.results.append(np.append(values, [values[0] + error, values[0] - error]))

    def bar(self, values: Array) -> Array:
        """The error bar of a quantity given by variant."""
        nudges = np.abs(values[self.fields :] - values[0]).reshape(-1, 2, *values.shape[1:])
        total = nudges.max(axis=1).sum(axis=0)
        if self.fields > 2:
            total = total + np.hypot.reduce(values[2 : self.fields] - values[1]) / np.sqrt(self.fields - 2)
        return abs(total) + abs(values[0] - values[min(1, self.fields - 1)])

    def _derivative(self, rows: Rows, unknown: int, alone: bool) -> Array:
        def of(field: Field) -> Array:
            own = components(field)[unknown]
            if isinstance(own, Polynomials | Slabs):
                own = own.on_walls if self.is_on_walls else own
            is_elsewhere = isinstance(own, OnCells) and own.atlas is not getattr(self.layout, "atlas", None)
            if is_elsewhere and field is not self.solution:  # Its cells have other numbers.
                return own.apply(replace(rows, region=ANYWHERE))
            if isinstance(rows.region, np.ndarray) and not self.is_on_cells:
                return _by_material(own, rows)
            return np.asarray(own.apply(rows))

        own = of(self.solution)
        if alone or self.uncertainty is None:
            return own[None]
        reference = self.uncertainty.reference
        better = own if reference is None else of(reference)
        return np.vstack([own, better, better + of(self.uncertainty.spread)])

    def evaluate(
        self,
        program: Program,
        points: Array,
        normals: Array | None = None,
        region: Array = ANYWHERE,
        alone: bool = False,
        shift: float = 0.0,
    ) -> Array:
        """(variants, n), or with `alone` just u's row. Points and normals are in unit coordinates.

        `shift` is added to the unknown's value.
        """
        frame, side = self.setting.frame, None
        if normals is not None:
            step = np.pad(normals, ((0, 0), (0, points.shape[1] - normals.shape[1])))
            side = points - (INWARD + frame.clearance) * step
            normals = frame.user_normals(normals)[0]
        # On an interface, a coefficient and the slope that it multiplies must come from the same side.
        is_placed = isinstance(region, np.ndarray) or region != ANYWHERE
        if not is_placed and isinstance(self.layout, OnCells | Slabs):
            region, side = self.layout.locate(points if side is None else side, OFF_SURFACE)
        elif not is_placed and (shapes := material_shapes(self.layout)) and len(points):
            region, side = _sides(shapes, points if side is None else side)
        user, side = frame.to_user(points), None if side is None else frame.to_user(side)
        derivatives = dict[Any, Array]()
        nested = any(step[0] == ANSWER for step in program.steps)
        is_linearised = self.is_on_walls and not (alone or nested) and _is_nonlinear_in_slopes(program)

        def row(variant: int) -> Array:
            def given(op: str, value: Any) -> Array:
                if op == ANSWER:
                    return self.results[value][variant]
                if op == "normal":
                    return np.asarray(normals)[:, value]
                if value not in derivatives:
                    rows = frame.unit_rows(Rows.derivative(points, value.axes, region))
                    found = self._derivative(rows, value.unknown, alone)
                    if is_linearised and self.uncertainty:
                        found[2:] = found[1] + TANGENT * (found[2:] - found[1])
                    derivatives[value] = found if value.axes else found + shift
                return derivatives[value][variant if variant < self.fields else 0]

            return np.broadcast_to(program(user, given, side)[0], len(points))

        count = 1 if alone else len(self)
        rows = [row(variant) for variant in range(count if nested else min(count, self.fields))]
        if is_linearised:
            rows[2 : self.fields] = [rows[1] + (row - rows[1]) / TANGENT for row in rows[2 : self.fields]]
        return np.array(rows + rows[:1] * (count - len(rows)), dtype=float)

    def function(self, expression: Node, region: Array = ANYWHERE) -> Function:
        """Return an expression's values on the solution alone, as a function of unit points."""
        program = Program.of([expression])
        return lambda points: self.evaluate(program, points, None, region, alone=True)[0]

    def at_points(self, program: Program, points: Array, normals: Array | None = None) -> tuple[Array, Array]:
        """The values by variant, and the error that only a value at a point has."""
        values = self.evaluate(program, points, normals)
        shift = 0.0 if self.uncertainty is None else self.uncertainty.pointwise
        trials = [(points, shift), (points, -shift)] if shift else []
        if self.setting.is_ordinary or any(op == "u" and partial.axes for op, _, partial in program.steps):
            # Within the point's rounding, an unbounded derivative changes by its whole size. So may a fast start.
            trials.append((points + np.spacing(2.0) * np.sqrt(np.arange(1, 1 + points.shape[1])), 0.0))
        moved = [self.evaluate(program, at, normals, alone=True, shift=by)[0] for at, by in trials]
        return values, np.fmax.reduce(np.abs([values[0], *moved] - values[0]))

    def usual_size(self, program: Program, time: float | None = None) -> float:
        """Return an expression's median size, at one unit time if given, or zero if that is within its error."""
        points = self.setting.scatter(SURVEY)
        if time is not None:
            points[:, -1] = time
        values = self.evaluate(program, points)
        size = float(np.median(np.abs(values[0])))
        # The error fields that come of other degrees tell that. The random ones may be far larger in a slender cell.
        errors = np.median(np.abs(values[2 : self.fields] - values[1:2]), axis=1)
        return size if len(errors) and size > np.quantile(errors, 0.5, method="lower") else 0.0

    def with_bars(self, program: Program, points: Array) -> tuple[Array, Array]:
        """The solution's values at points, and their whole bars."""
        values, pointwise = self.at_points(program, points)
        return values[0], self.bar(values) + pointwise
