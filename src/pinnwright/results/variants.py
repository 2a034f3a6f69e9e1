"""An expression evaluated on the solution and on its plausible neighbours, whose spread is the error bar."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.evaluation import Program
from pinnwright.problem.rows import ANYWHERE, Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.verification.report import Uncertainty

INWARD = 1e-8  # the step, in unit coordinates, to the side on which data that jump are taken
ANSWER = "answer"  # the leaf that stands for a functional whose value is known


@dataclass(eq=False)
class Variants:
    """Quantities here have one row for each variant of the computation:

        u, the reference v, each v + e_j, and then u again for each nudge.

    A nudge moves one earlier result by its own error (of quadrature, say), up or down, which carries
    that error through whatever arithmetic follows.
    """

    setting: Setting
    solution: Field
    uncertainty: Uncertainty | None
    results: list[Array] = field(default_factory=list)  # of the functionals so far, by variant
    fields: int = 1  # the number of variants that differ in the field

    def __post_init__(self) -> None:
        if self.uncertainty is not None:
            nowhere = Rows.derivative(np.full((1, self.setting.dim), 0.5))
            with np.errstate(all="ignore"):
                self.fields = 2 + len(np.atleast_2d(self.uncertainty.spread.apply(nowhere)))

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

    def _derivative(self, rows: Rows, alone: bool) -> Array:
        own = np.asarray(self.solution.apply(rows))
        if alone or self.uncertainty is None:
            return own[None]
        reference = self.uncertainty.reference
        better = own if reference is None else np.asarray(reference.apply(rows))
        return np.vstack([own, better, better + np.asarray(self.uncertainty.spread.apply(rows))])

    def evaluate(
        self,
        program: Program,
        points: Array,
        normals: Array | None = None,
        region: int = ANYWHERE,
        alone: bool = False,
        shift: float = 0.0,
    ) -> Array:
        """(variants, n), or with `alone` just u's row. Points and normals are in unit coordinates.

        `shift` is added to the unknown's value.
        """
        frame, side = self.setting.frame, None
        user, derivatives = frame.to_user(points), dict[Any, Array]()
        if normals is not None:
            step = np.pad(normals, ((0, 0), (0, points.shape[1] - normals.shape[1])))
            side = frame.to_user(points - (INWARD + 4 * frame.grain) * step)
            normals = frame.user_normals(normals)[0]

        def row(variant: int) -> Array:
            def given(op: str, value: Any) -> Array:
                if op == ANSWER:
                    return self.results[value][variant]
                if op == "normal":
                    return np.asarray(normals)[:, value]
                if value not in derivatives:
                    rows = frame.unit_rows(Rows.derivative(points, value, region))
                    derivatives[value] = self._derivative(rows, alone) + (0 if value else shift)
                return derivatives[value][variant if variant < self.fields else 0]

            return np.broadcast_to(program(user, given, side)[0], len(points))

        count = 1 if alone else len(self)
        nested = any(step[0] == ANSWER for step in program.steps)
        rows = [row(variant) for variant in range(count if nested else min(count, self.fields))]
        return np.array(rows + rows[:1] * (count - len(rows)), dtype=float)

    def at_points(self, program: Program, points: Array, normals: Array | None = None) -> tuple[Array, Array]:
        """The values by variant, and what the pointwise uncertainty adds to their error."""
        values = self.evaluate(program, points, normals)
        shift = 0.0 if self.uncertainty is None else self.uncertainty.pointwise
        if not shift:
            return values, np.zeros(len(points))
        moved = [self.evaluate(program, points, normals, alone=True, shift=s)[0] for s in (shift, -shift)]
        return values, np.abs(moved - values[0]).max(axis=0)
