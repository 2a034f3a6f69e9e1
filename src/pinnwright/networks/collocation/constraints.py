"""The weighted constraints that hold at given points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.outline import PROBE
from pinnwright.geometry.panels import Sample, joined
from pinnwright.networks.collocation.points import Collocation, Placement, Points
from pinnwright.problem.conditions import Condition
from pinnwright.problem.forms import Form, magnitude
from pinnwright.problem.problem import Problem
from pinnwright.problem.regions import locate
from pinnwright.problem.rows import Constraint, Field, Kind, Rows
from pinnwright.problem.sides import OUTSIDE, Side, stepped

SLOWEST_WAVE = 1.5  # about pi/2, the wavenumber of the lowest mode of [-1, 1]: rows are scaled by it
NEARNESS = 0.5  # closer than this to a singular place, derivatives count for less
LARGEST_DATA = 1e120
LEAST_SIZE = 0.02  # of the median: where the operator degenerates, rows are not scaled up any further
LEAST_SHARE = 0.5  # of an equal share of the boundary, so that a small hole still counts
STEP = 1e-6  # of the differences that give a normal


class Constrainer:
    """Constraints on a problem, or on one window of its time that starts from the field `before`.

    Weights make the sum of squares a dimensionless norm of the residual, in the unknown's units.
    """

    def __init__(self, collocation: Collocation, before: Field | None = None):
        self.problem = collocation.problem
        self.setting = collocation.setting
        self.frame = collocation.problem.frame
        self.foci, self.boxes, self.before = collocation.foci, collocation.boxes, before
        scale = self.frame.scale[: self.setting.space_dim]
        self._volume = float(np.prod(scale, dtype=np.longdouble).clip(1e-150, 1e150))

    def at(self, points: Points) -> list[Constraint]:
        """The equation, the initial data and the conditions at those of the points that are given."""
        found = []
        for region, placement in enumerate(points.inside):
            found += self._equation(*placement, region)
        for region, placement in enumerate(points.start):
            found += self._initial(*placement, region)
        return found + self._boundary(points.sides) + self._point_conditions()

    def _relief(self, points: Array, power: float) -> Array:
        """The factor on rows with derivatives near singular places: `power` is 1 inside, 1/2 for a flux."""
        relief = np.ones(len(points))
        for focus in self.foci:
            if focus.codimension:
                nearest = focus.lengths(points).min(axis=1) / NEARNESS
                relief = np.minimum(relief, nearest ** min(power, focus.codimension / 2))
        return relief

    def _constraint(
        self, kind: Kind, label: str, terms: tuple[Rows, ...], target: Array, sample: Sample, share: Array
    ) -> list[Constraint]:
        """`share` is each point's share of the norm. Points where the data are not finite are dropped."""
        pace = 2 * (SLOWEST_WAVE if kind == "interior" else 1.0)
        sizes = [magnitude(rows, pace / np.ptp(self.boxes[rows.region], axis=0)) for rows in terms]
        size = np.max(sizes, axis=0)
        usable = np.isfinite(size + target) & (size > 0)
        if not usable.any():
            return []
        size = np.maximum(size, LEAST_SIZE * np.median(size[usable]))
        weight = np.sqrt(share) / size
        if terms[0].order:
            weight = weight * self._relief(sample.points, terms[0].order / 2 if kind != "interior" else 1)
        if (largest := np.abs(target[usable] / size[usable]).max()) > LARGEST_DATA:
            raise ProblemError(
                f"The data in {quote(label)} reach {largest:.0e}, whose square is not finite. Change units."
            )
        measure, normals = sample.measure * self._volume, None
        if self.setting.timed and kind not in ("initial", "velocity"):
            measure = measure * abs(self.frame.scale[-1])
        if sample.normals is not None:
            normals, stretch = self.frame.user_normals(sample.normals)
            measure = measure * stretch
        constraint = Constraint(kind, label, terms, np.array(target), measure, weight, normals)
        return [constraint if usable.all() else constraint[usable]]

    def _equation(self, sample: Sample, share: Array, region: int) -> list[Constraint]:
        if not len(sample.points):
            return []
        form = self.problem.equation.form
        rows, target = form.rows(sample.points, region=region)
        return self._constraint("interior", form.text, (rows,), target, sample, share / len(self.boxes))

    def _initial(self, sample: Sample, share: Array, region: int) -> list[Constraint]:
        found = []
        for condition in self.problem.placed("initial"):
            rows, target = condition.form.rows(sample.points, region=region)
            kind: Kind = "velocity" if rows.order else "initial"
            if self.before is not None:
                rows = Rows.derivative(sample.points, (self.setting.space_dim,) * rows.order, region)
                rows = self.frame.unit_rows(rows)
                target = self.before.apply(rows)
            found += self._constraint(kind, condition.text, (rows,), target, sample, share / len(self.boxes))
        return found

    def _point_conditions(self) -> list[Constraint]:
        found = []
        for condition in self.problem.placed("point"):
            point = np.array([condition.location])
            region = int(np.argmin([body.shape.level(point)[0] for body in self.problem.regions]))
            rows, target = condition.form.rows(point, region=region)
            sample = Sample(point, np.array([1 / self._volume]), None)
            found += self._constraint("point", condition.text, (rows,), target, sample, np.ones(1))
        return found

    def _boundary(self, drawn: Sequence[tuple[Side, Placement]]) -> list[Constraint]:
        """The conditions and interface conditions that hold at points on sides."""
        total = sum(sample.measure.sum() for _, (sample, _) in drawn)
        groups: dict[tuple[int, int, int], list[tuple[Sample, Array]]] = {}
        for side, (sample, share) in drawn:
            share = share * max(sample.measure.sum() / total, LEAST_SHARE / len(drawn))
            beyond = side.neighbours(sample.points, sample.normals)
            which = np.where(beyond == OUTSIDE, side.conditions(sample.points, sample.normals), -1)
            for other, index in set(zip(beyond.tolist(), which.tolist(), strict=True)):
                if other > side.region or index >= 0:
                    chosen = (beyond == other) & (which == index)
                    part = sample.where(chosen), share[chosen]
                    groups.setdefault((side.region, other, index), []).append(part)
        found = []
        for (region, other, index), parts in sorted(groups.items()):
            sample, share = joined([s for s, _ in parts]), np.concatenate([share for _, share in parts])
            condition = self.problem.boundary.conditions[index] if other == OUTSIDE else None
            if condition is None:
                found += self._interface(sample, share, region, other)
            elif condition.place == "periodic":
                found += self._periodic(condition, sample, share, region)
            else:
                found += self._condition(condition.form, sample, share, region)
        return found

    def _known_on_boundary(self, form: Form, sample: Sample, share: Array) -> tuple[Sample, Array]:
        """Noisy boundary data hold only at their own points; each borrows the nearest sample point's normal."""
        if form.samples is None or sample.normals is None:
            return sample, share
        points = self.frame.to_unit(form.samples.points)
        nearest = np.array([np.linalg.norm(sample.points - point, axis=1).argmin() for point in points])
        even = np.full(len(points), 1 / len(points))
        normals = sample.normals[nearest]
        shape, space = self.setting.body.shape, points[:, : normals.shape[1]]
        steps = STEP * np.eye(shape.dim)
        slope = np.column_stack([shape.level(space + step) - shape.level(space - step) for step in steps])
        size = np.linalg.norm(slope, axis=1, keepdims=True)
        is_smooth = size > 0.95 * 2 * STEP  # the level's slope is 1, except at a corner
        normals = np.where(is_smooth, slope / (size + 1e-300), normals)
        return Sample(points, even * sample.measure.sum(), normals), even * share.sum()

    def _condition(self, form: Form, sample: Sample, share: Array, region: int) -> list[Constraint]:
        sample, share = self._known_on_boundary(form, sample, share)
        normals = self.frame.user_normals(sample.normals)[0]
        just_inside = stepped(sample.points, sample.normals, -1e-11 - self.frame.clearance)
        rows, target = form.rows(sample.points, normals, just_inside, region)
        return self._constraint("flux" if rows.order else "value", form.text, (rows,), target, sample, share)

    def _periodic(self, condition: Condition, sample: Sample, share: Array, region: int) -> list[Constraint]:
        axis, equation = int(condition.location[0]), self.problem.equation
        upper = sample.points[:, axis] > 0
        sample, share = sample.where(upper), 2 * share[upper]
        normal = np.eye(1, self.setting.dim, axis)[0]
        mirror = 1 - 2 * normal
        shapes = [body.shape for body in self.problem.regions]
        inward = stepped(sample.points, sample.normals, -PROBE)
        partner = locate(shapes, (inward * mirror)[:, : shapes[0].dim]).clip(0)
        found = []
        for other in np.unique(partner):
            chosen = partner == other
            part = sample.where(chosen)
            values, fluxes = [], []
            for sign, flip, home in ((1.0, 1.0, region), (-1.0, mirror, int(other))):
                points = part.points * flip
                operator = equation.form.user_rows(points, side=inward[chosen] * flip)[0]
                conormal = operator.conormal(np.broadcast_to(normal, points.shape))
                values.append(Rows.derivative(points, region=home).times(sign))
                fluxes.append(self.frame.unit_rows(Rows(points, first=sign * conormal, region=home)))
            for terms in (values, fluxes):
                zero = np.zeros(len(part.points))
                found += self._constraint("periodic", condition.text, tuple(terms), zero, part, share[chosen])
        return found

    def _interface(self, sample: Sample, share: Array, region: int, other: int) -> list[Constraint]:
        points, normals = sample.points, sample.normals
        sides = [stepped(points, normals, step * (PROBE + self.frame.clearance)) for step in (-1, 1)]
        user_normals = self.frame.user_normals(normals)[0]
        (here, known), (there, known_there) = self.problem.equation.interface(points, user_normals, sides)
        values = (Rows.derivative(points, region=region), Rows.derivative(points, region=other).times(-1.0))
        fluxes = (replace(here, region=region), replace(there, region=other).times(-1.0))
        zero, jump = np.zeros(len(points)), known_there - known
        return [
            *self._constraint("interface", "continuity of value", values, zero, sample, share),
            *self._constraint("interface", "continuity of flux", fluxes, jump, sample, share),
        ]


def spread_evenly(
    problem: Problem, count: int, rng: np.random.Generator, window: tuple[float, float] = (0.0, 1.0)
) -> list[Constraint]:
    """The constraints at about `count` points inside, and a matching number on the boundary."""
    collocation = Collocation(problem, window=window)
    return Constrainer(collocation).at(collocation.evenly(count, rng))
