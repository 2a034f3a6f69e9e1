"""Where a problem lives: its names, its domain, and the unit coordinates in which it is solved."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnwright.arrays import Array, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.body import Body
from pinnwright.geometry.drawn import Drawn
from pinnwright.geometry.panels import Panels, joined
from pinnwright.geometry.patches import LOW_DIMENSION
from pinnwright.geometry.shapes import Box, Primitive, Shape, Sphere, is_closed, is_segment, names_of
from pinnwright.geometry.solids import Prism, Turned
from pinnwright.language.evaluation import values
from pinnwright.language.functions import Value, constant, scalar
from pinnwright.language.nodes import Node, coordinate
from pinnwright.language.scope import Scope
from pinnwright.language.vectors import Revolved, VectorCalculus
from pinnwright.problem.rows import Rows
from pinnwright.problem.spec import Spec
from pinnwright.tables import Reader, Request, Sheet

ON_BOUNDARY = 1e-9  # in unit coordinates, how far out a point still counts as inside
LEAST_SCATTER = 7  # points; a mask may leave fewer, and more are then drawn
SNUG = 1.9  # of a width of 2: a domain that fills less of its shapes' bounds gets a closer frame


@dataclass(frozen=True, eq=False)
class Frame:
    """user = origin + scale * unit. In unit coordinates the domain fills [-1, 1] on each axis, and time,
    which comes last, runs from 0 at the initial data to 1."""

    origin: Array
    scale: Array

    def to_user(self, points: Array) -> Array:
        dim = points.shape[-1]
        return self.origin[:dim] + self.scale[:dim] * points

    def to_unit(self, points: Array) -> Array:
        dim = points.shape[-1]
        return (points - self.origin[:dim]) / self.scale[:dim]

    def user_time(self, time: float) -> float:
        return self.origin[-1] + self.scale[-1] * time

    def unit_coordinates(self) -> list[Node]:
        """Return the unit coordinates as formulas in the user's."""
        return [(coordinate(axis) - self.origin[axis]) / self.scale[axis] for axis in range(len(self.origin))]

    def without_time(self) -> Frame:
        return Frame(self.origin[:-1], self.scale[:-1])

    def unit_shape(self, shape: Shape) -> Shape:
        return shape.in_frame(self.origin[: shape.dim], self.scale[: shape.dim])

    def unit_rows(self, rows: Rows) -> Rows:
        """Rows whose points are in unit coordinates already, with their derivatives converted too."""
        return replace(rows.stretched(0.0, 1 / self.scale), points=rows.points)

    def user_normals(self, normals: Array) -> tuple[Array, Array]:
        """The unit normals in the user's coordinates, and the user's area per unit of area here."""
        scale = self.scale[: normals.shape[1]]
        stretch = np.linalg.norm(normals / scale, axis=1)
        return normals / scale / stretch[:, None], stretch

    @cached_property
    def grain(self) -> float:
        """The rounding of the user's coordinates, in unit coordinates."""
        return float(np.max(np.spacing(np.abs(self.origin) + np.abs(self.scale)) / np.abs(self.scale)))

    @property
    def clearance(self) -> float:
        """A step that this rounding cannot undo, even in a formula that meets it a few times."""
        return 4 * self.grain


@dataclass(frozen=True, eq=False)
class Setting:
    """All that questions and plots need of a problem. A saved solution has this and no more."""

    spec: Spec
    scope: Scope
    sheets: dict[str, Sheet]  # the data files read so far
    domain: Shape  # in the user's coordinates
    body: Body  # in unit coordinates
    frame: Frame

    @staticmethod
    def of(
        spec: Spec,
        read: Reader,
        frame: Frame | None = None,
        body: Body | None = None,
        keeps_fluxes: bool = False,
    ) -> Setting:
        """Read the names, the domain and the span of a problem. Its `frame`, and its `body` in that, may be known."""
        sheets: dict[str, Sheet] = {}

        def remembered(request: Request) -> Sheet:
            if request.key not in sheets:
                sheets[request.key] = read(request)
            return sheets[request.key]

        scope = Scope(spec.let, spec.unknowns, remembered, spec.is_complex)
        scope.perturbed, scope.smoothing = spec.perturbed, spec.smoothing
        if spec.eigen:
            scope.eigenvalue, scope.modes = spec.eigen["value"], spec.eigen["count"]
        domain = scope.converted(spec.domain or "box(t=[{!r}, {!r}])".format(*_span(spec, scope)), _shape)
        names = names_of(domain) or tuple("xyz"[i] if i < 3 else f"x{i}" for i in range(domain.dim))
        if spec.time is not None and spec.domain and "t" in names:
            raise ProblemError("The domain has a coordinate `t`, and `time` adds one. Keep only `time`.")
        if frame is None:
            frame, body = _fitted_frame(domain, spec, scope)
        setting = Setting(spec, scope, sheets, domain, body or Body(frame.unit_shape(domain)), frame)
        example = frame.to_user(setting.scatter(LEAST_SCATTER)[:LEAST_SCATTER])
        box = setting.user_box
        space = replace(_calculus(spec, domain, names, box), keeps_fluxes=keeps_fluxes)
        scope.place((*names, "t") if setting.timed else names, space, example, box)
        return setting

    def backwards(self) -> Setting:
        """Return the setting of a problem that starts from the last time."""
        origin, scale = self.frame.origin.copy(), self.frame.scale.copy()
        if self.timed:  # with no domain, the origin is the middle of the span
            origin[-1] += scale[-1]
        scale[-1] = -scale[-1]
        return replace(self, frame=Frame(origin, scale))

    @property
    def names(self) -> tuple[str, ...]:
        return self.scope.names

    @property
    def space(self) -> VectorCalculus:
        return self.scope.require_space()

    @property
    def axis_of_revolution(self) -> int | None:
        """The coordinate that is zero on it, if the domain reaches it."""
        space = self.space
        if not isinstance(space, Revolved):
            return None
        zero = self.frame.to_unit(np.zeros(self.dim))[space.radial]
        return space.radial if zero > -1 - ON_BOUNDARY else None

    def most_measure(self, kind: str) -> float:
        """Return the most that a kind of functional multiplies a mean by: the box's volume, or its faces' area."""
        sides = 2 * self.frame.scale[: self.space_dim]
        measures = {"integral": sides.prod(), "boundary_integral": 2 * (sides.prod() / sides).sum()}
        return float(measures.get(kind, 1.0))

    @property
    def user_box(self) -> Array:
        """The low and the high corner of the domain and the span, in the user's coordinates."""
        return np.sort(self.frame.to_user(self.unit_box), axis=0)

    @property
    def space_dim(self) -> int:
        return self.body.dim

    @property
    def timed(self) -> bool:
        """Whether time is a coordinate besides those of the domain."""
        return self.spec.time is not None and not self.is_ordinary

    @property
    def is_ordinary(self) -> bool:
        """Whether it has no domain. Time is then the one coordinate, and runs from -1 to 1 as space does."""
        return not self.spec.domain

    @property
    def time_axis(self) -> int | None:
        return None if self.spec.time is None else self.dim - 1

    @property
    def first_time(self) -> float:
        """The unit time of the initial data."""
        return -1.0 if self.is_ordinary else 0.0

    @property
    def unit_box(self) -> Array:
        """(2, d): the lowest and highest corners round the domain and its span of time."""
        box = np.array([np.full(self.dim, -1.0), np.ones(self.dim)])
        box[0, self.space_dim :] = 0.0
        return box

    @property
    def faceting(self) -> float:
        """The relative error that may come of the curves and facets that stand for drawn parts."""
        return max((sheet.faceting for sheet in self.sheets.values()), default=0.0)

    @property
    def is_drawn(self) -> bool:
        """Whether some part of the domain comes from a file."""
        return any(isinstance(part, Drawn) for part in self.plain_parts)

    @property
    def plain_parts(self) -> list[Primitive]:
        """Return the parts of the domain, as they were before any was turned or extruded."""
        return list(map(_innermost, self.domain.primitives))

    @property
    def is_torus(self) -> bool:
        return isinstance(self.domain, Box) and self.domain.periodic

    @property
    def parts(self) -> int:
        """The real unknowns that one of the user's is made of."""
        return 2 if self.scope.is_complex else 1

    @property
    def count(self) -> int:
        """Return the number of real unknowns.

        Those of an eigenvalue problem are each mode's, one mode after another.
        """
        return len(self.spec.unknowns) * self.parts * self.scope.modes

    @property
    def groups(self) -> Array:
        """(count, count): whether two real unknowns are components of one vector, or parts of one complex number."""
        together = np.kron(np.eye(len(self.spec.unknowns)), np.ones((self.parts, self.parts))) > 0
        for vector in self.scope.vectors:
            together[np.ix_(vector, vector)] = True
        return together

    @property
    def component_names(self) -> list[str]:
        modes = [f"_{mode}" for mode in range(self.scope.modes)] if self.spec.eigen else [""]
        suffixes = ("_real", "_imag") if self.scope.is_complex else ("",)
        return [name + mode + suffix for mode in modes for name in self.spec.unknowns for suffix in suffixes]

    @property
    def dim(self) -> int:
        return self.space_dim + 1 if self.timed else self.space_dim

    @property
    def is_high(self) -> bool:
        """Whether there are too many coordinates for a lattice. On a sphere the last follows from the others."""
        independent = self.dim - 1 if isinstance(self.domain, Sphere) else self.dim
        return independent > LOW_DIMENSION

    def padded(self, normals: Array) -> Array:
        """Vectors in space, with a zero for time if there is one."""
        return np.pad(normals, ((0, 0), (0, self.dim - normals.shape[1])))

    def density(self, points: Array) -> Array:
        """The true volume that each unit point stands for, up to a factor."""
        return values(self.space.measure, self.frame.to_user(points))

    def scatter(self, count: int, rng: np.random.Generator | None = None) -> Array:
        """About `count` points inside, in unit coordinates."""
        inside = self.body.interior
        cells = [Panels.whole(patch.during(0, 1) if self.timed else patch) for patch in inside]
        while True:
            points = joined([part.sample(count / len(inside), rng=rng) for part in cells]).points
            if len(points) >= LEAST_SCATTER:
                return points
            count *= 4

    def wrapped(self, points: Array) -> Array:
        """Unit points with a torus's angles brought into range."""
        if not self.is_torus:
            return points
        is_angle = np.arange(self.dim) < self.space_dim
        return namespace(points).where(is_angle & (abs(points) > 1), (points + 1) % 2 - 1, points)

    def contains(self, points: Array) -> Array:
        """Whether points in unit coordinates lie in the domain or on its boundary."""
        tolerance = ON_BOUNDARY + 2 * self.frame.grain
        inside = self.body.contains(points[:, : self.space_dim], tolerance)
        return inside & (abs(points[:, -1] - 0.5) <= 0.5 + tolerance) if self.timed else inside

    def describe(self, point: Array) -> str:
        """A point given in unit coordinates, as the user would write it."""
        user = self.frame.to_user(np.round(point, 6))
        digits = 4 + np.log10(1 + np.abs(self.frame.origin / self.frame.scale)).astype(int)
        shown = [f"{n} = {v + 0:.{d}g}" for n, v, d in zip(self.names, user, digits, strict=False)]
        return ", ".join(shown if len(shown) <= 6 else [*shown[:4], "..."])


def _calculus(spec: Spec, domain: Shape, names: tuple[str, ...], box: Array) -> VectorCalculus:
    if spec.axisymmetric is None:
        return VectorCalculus(domain.dim, isinstance(domain, Sphere))
    if spec.axisymmetric not in names or domain.dim > 2 or is_closed(domain) or not spec.domain:
        raise ProblemError(
            "`axisymmetric` names the radius among the domain's one or two coordinates, as in box(r=[0, 1], z=[0, 2]) "
            f'with axisymmetric = "r". Here it is {quote(spec.axisymmetric)}, and they are {quote(", ".join(names))}.'
        )
    radial = names.index(spec.axisymmetric)
    low, high = box[:, radial]
    if low < -ON_BOUNDARY * high:
        raise ProblemError(
            f"The domain reaches {spec.axisymmetric} = {low:g}, and a radius is not negative. Keep the half with "
            f"{spec.axisymmetric} >= 0, by `&` with a box."
        )
    return Revolved(domain.dim, radial=radial)


def _shape(value: Value) -> Shape:
    if not isinstance(value, Shape):
        raise ProblemError("the domain is a shape, such as box(x=[0, 1], y=[0, 1]) or ball([0, 0], 1).")
    return value


def _innermost(part: Primitive) -> Primitive:
    if isinstance(part, Prism | Turned):
        return _innermost(part.base if isinstance(part, Prism) else part.part)
    return part


def _fitted_frame(domain: Shape, spec: Spec, scope: Scope) -> tuple[Frame, Body | None]:
    """Return the frame that the domain fills, and its body there if that had to be taken apart."""
    (low, high), body = domain.bounds, None
    if all(map(is_segment, domain.primitives)):
        high = low
    if np.all(low < high) and len(domain.primitives) > 1:
        rough = Frame((low + high) / 2, (high - low) / 2)
        body = Body(rough.unit_shape(domain))
        if not body.interior:
            high = low
        elif np.min(body.bounds[1] - body.bounds[0]) < SNUG:
            (low, high), body = map(rough.to_user, body.bounds), None
    if not np.all(low < high):
        or_thin = ", or too thin for samples to find" if domain.dim > 2 else ""
        raise ProblemError(
            f"The domain {quote(spec.domain)} is empty{or_thin}. Check the shapes' sizes and order."
        )
    origin, scale = (low + high) / 2, (high - low) / 2
    if spec.time is None or not spec.domain:
        return Frame(origin, scale), body
    start, end = _span(spec, scope)
    return Frame(np.append(origin, start), np.append(scale, end - start)), body


def _span(spec: Spec, scope: Scope) -> tuple[float, float]:
    assert spec.time is not None
    start, end = (scope.converted(str(moment), lambda value: constant(scalar(value))) for moment in spec.time)
    if not 1e-13 * abs(start) + 1e-100 < end - start < 1e100:
        raise ProblemError(
            f"The time span [{start:g}, {end:g}] is empty or too long. It runs from low to high."
        )
    return start, end
