"""Seams: the surfaces that bound a shape, and those on which a test in the data may change its value.

A seam may go further than the change does. That costs cells and never accuracy, since what lies on each
side of it is asked of the shape and the tests themselves.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.geometry.conics import Conic
from pinnwright.geometry.drawn import Loops, Solid
from pinnwright.geometry.implicit import REACH, Implicit
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.shapes import Ellipsoid, Polygon, Shape
from pinnwright.geometry.slits import slits_of
from pinnwright.geometry.solids import Prism, Turned
from pinnwright.geometry.surfaces import Contour, Quadric, Surface, grid, placed
from pinnwright.geometry.triangles import Triangles
from pinnwright.language import nodes
from pinnwright.language.calculus import derivative
from pinnwright.language.comparisons import is_stepwise, levels_of
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import CHOICES, Node
from pinnwright.problem.regions import FAR, hidden_zeros, implicit_of
from pinnwright.problem.setting import Frame

ON_PLANE = 5  # zeros that must share a plane for it to count
MOST_BRANCHES = 64  # of one formula with abs, max or where in it
SAME_PLACE = 1e-11  # in unit coordinates: two zeros that are nearer differ by rounding
ACROSS_JOINT = 1e-8  # half the length of such a line, which makes a tile end there
PROBES = 12  # points, whose distances tell surfaces apart; a quadric in space has ten coefficients
MOST_BLOCKS = 200_000  # in the grid on which a test is read to trim its planes
STARTS = 1500  # of Newton's method, which finds a zero set however small, and of bisection, which finds jumps
LINE_STARTS = 8001  # the same for a formula in one coordinate, which may have many stripes
BESIDE = np.geomspace(1e-12, 1e-5, 8)  # steps from a zero: from inside the thinnest layer to past rounding
SUM_ROUNDING = 4 * np.finfo(float).eps  # of a sum, relative to its terms, each a few operations deep
NEWTON_STEPS = 60  # at a double zero each only halves the distance, and rounding takes about 50 halvings
HALVINGS = 54  # of a chord across the domain, down to rounding


class Seam(NamedTuple):
    """A surface on which the shape, a material or a condition changes, and the box to which that is confined."""

    surface: Surface
    extents: Array  # (k, 2, d): the lowest and highest corners of boxes, outside which it changes nothing
    zeros: Array = None  # points on a contour
    is_arc: bool = False  # whether it is a part of a conic, whose other parts bound nothing

    @property
    def axis(self) -> int | None:
        """Return the axis of a plane on which one coordinate is fixed."""
        surface = self.surface
        if isinstance(surface, Quadric) and surface.is_flat and len(surface.axes) == 1:
            return surface.axes[0]
        return None


def _plane(point: Array, normal: Array, low: Array = -FAR, high: Array = FAR) -> Seam:
    normal = np.where(np.abs(normal) > 1e-13 * np.abs(normal).max(), normal, 0) / np.linalg.norm(normal)
    extents = np.array([[np.full(len(point), end, float) for end in (low, high)]])
    if np.count_nonzero(normal) > 1:
        return Seam(Quadric.plane(point, normal), extents)
    axis = int(np.argmax(np.abs(normal)))
    extents[..., axis] = point[axis]
    return Seam(Quadric.across(axis, point[axis], len(point)), extents)


def segment(a: Array, b: Array) -> Seam:
    """Return the seam between two points of the plane."""
    return _plane(a, (b - a)[::-1] * [1, -1], np.minimum(a, b), np.maximum(a, b))


def of_shape(shape: Shape) -> Iterator[Seam]:
    """Return the seams of a shape's primitives."""
    for part in shape.primitives:
        if isinstance(part, Polygon):
            yield from map(segment, part.vertices, np.roll(part.vertices, -1, axis=0))
            for ends in slits_of(part):  # A face is a wall or is not, so it must end where a slit does.
                yield from (_across(point, ends[1] - ends[0]) for point in ends)
        elif isinstance(part, Ellipsoid) and part.dim > 1:
            radius = part.semi_axes.min()
            square = np.diag(radius / 2 / part.semi_axes**2)
            yield Seam(Quadric(part.centre, square, 0 * part.centre, -radius / 2), np.array([part.bounds]))
        elif isinstance(part, Loops):
            yield from _of_loops(part)
        elif isinstance(part, Solid):
            yield Seam(part.surface, np.array([part.bounds]))
            for axis, extents in part.surface.flats:
                yield Seam(Quadric.across(axis, extents[0, 0, axis], 3), extents)
        elif isinstance(part, Prism):
            yield from (lasting(seam, part.low, part.high) for seam in of_shape(part.base))
            yield from (_plane(corner, np.eye(3)[2], *part.bounds) for corner in part.bounds)
        elif isinstance(part, Turned):
            yield from (_turned(seam, part) for seam in of_shape(part.part))
        else:
            for corner, normal in itertools.product(part.bounds, np.eye(part.dim)):
                yield _plane(corner, normal, *part.bounds)


def _of_loops(part: Loops) -> Iterator[Seam]:
    """Where two curves touch, a short line across them parts the two cusps between, of which only one is inside."""
    for curve in part.curves():
        if isinstance(curve, Conic):
            yield Seam(curve.quadric, np.sort(curve.ends, axis=0)[None], is_arc=True)
        else:
            yield segment(*curve.ends)
    yield from map(_across, *part.smooth_joints)


def _across(point: Array, tangent: Array) -> Seam:
    """Return a very short line across a curve, which makes a tile end at that point."""
    return _plane(point, np.eye(2)[np.abs(tangent).argmax()], point - ACROSS_JOINT, point + ACROSS_JOINT)


def _turned(seam: Seam, part: Turned) -> Seam:
    surface, back = seam.surface, part.inverse
    assert isinstance(surface, Quadric)
    corners = part.shift + grid(seam.extents[0, 0], seam.extents[0, 1], 2) @ part.matrix.T
    low = np.maximum(corners.min(axis=0), part.bounds[0])
    high = np.minimum(corners.max(axis=0), part.bounds[1])
    origin, linear = part.shift + part.matrix @ surface.origin, surface.linear @ back
    if surface.is_flat:
        return _plane(origin, linear, low, high)
    turned = Quadric(origin, back.T @ surface.square @ back, linear, surface.constant)
    return Seam(turned, np.array([[low, high]]), is_arc=seam.is_arc)


def lasting(seam: Seam, first: float = -FAR, last: float = FAR) -> Seam:
    """A shape's seam drawn out along one more axis: unless told, for all times."""
    surface, span = seam.surface, np.broadcast_to([[first], [last]], (len(seam.extents), 2, 1))
    if isinstance(surface, Quadric):
        origin, square, linear = (
            np.pad(own, (0, 1)) for own in (surface.origin, surface.square, surface.linear)
        )
        surface = Quadric(origin, square, linear, surface.constant)
    return Seam(surface, np.concatenate([seam.extents, span], axis=2), is_arc=seam.is_arc)


def of_tests(tests: Iterable[Node], frame: Frame) -> list[Seam]:
    return [seam for test in tests for seam in of_test(test, frame)]


def of_test(test: Node, frame: Frame) -> list[Seam]:
    """Return the seams at which a test changes. A test for equality picks out whole surfaces, and has none."""
    # Where a formula only bends, as abs and max do, its sign does not change.
    bends = {node.args[0] for node in nodes.occurrences("join", [test])} - {test}
    levels = dict.fromkeys(n.args[0] for n in nodes.walk([test]) if n.op in ("<", "<=") and n not in bends)
    levels |= dict.fromkeys(step.args[0] for node in nodes.walk([test]) for step in nodes.steps_of(node))
    branches = dict.fromkeys(b for level in levels if "normal" not in level.ops for b in _branches(level))
    with np.errstate(all="ignore"):
        found = [seam for level in branches for seam in _of_level(level, frame)]
    if len(found) > 1 and test.ops.isdisjoint({"normal", "==", "level"}):
        with contextlib.suppress(ProblemError):  # a table that ends with the domain
            return _trimmed(found, test, frame)
    return found


def _branches(level: Node) -> Iterator[Node]:
    """Smooth formulas that vanish wherever this one does."""
    pending, repeats = [level], "floor" in level.ops
    most_cases = 4 * MOST_BRANCHES + (3 * limits.STEPS if repeats else 0)
    for _ in range(most_cases):
        if not pending:
            return
        level = pending.pop()
        if level.op == "*":
            pending += level.args
        elif is_stepwise(level):
            continue
        elif stair := next((node for node in nodes.walk([level]) if nodes.steps_of(node)), None):
            pending += [nodes.substitute(level, {stair: nodes.number(n)}) for n in nodes.treads_of(stair)]
        elif choice := next((node for node in nodes.walk([level]) if node.op in CHOICES), None):
            pending += [nodes.substitute(level, {choice: branch}) for branch in choice.args[1:]]
        else:
            yield level
    if repeats:
        raise ProblemError(
            "A test on `mod` or `floor` has too many cases to follow. Join simpler tests with `and`."
        )


def _of_level(level: Node, frame: Frame) -> list[Seam]:
    dim = len(frame.origin)
    if level.op == "level":
        walls = of_shape(frame.unit_shape(level.value))
        return [lasting(wall) if level.value.dim < dim else wall for wall in walls]
    implicit = implicit_of(level, frame, dim)
    if all(derivative(level, axis).is_number for axis in range(dim)):
        (value,), (slope,) = implicit.value_and_gradient(np.zeros((1, dim)))
        return [_plane(-value * slope / (slope @ slope), slope)] if slope.any() else []
    used = [axis for axis in range(dim) if level.depends_on(axis)]
    try:
        zeros = _sign_changes(level, implicit, frame, used)
    except ProblemError:  # a table that ends with the domain; a cell of two materials is then a doubt
        return []
    if len(used) == 1:
        places = np.unique(zeros[:, used[0]])
        normal = np.eye(dim)[used[0]]
        return [_plane(x * normal, normal) for x in places[np.diff(places, prepend=-np.inf) > SAME_PLACE]]
    planes, zeros = _peeled(zeros, implicit, frame.grain)
    if len(zeros) < 4 * ON_PLANE:
        return planes
    everywhere = np.array([[np.full(dim, -FAR), np.full(dim, FAR)]])
    if (quadric := _quadric_through(zeros, used, frame.grain)) is None:
        return [*planes, Seam(Contour(implicit), everywhere, zeros)]
    if quadric.ellipse is None:
        return [*planes, Seam(quadric, everywhere, zeros)]
    centre, radii = quadric.ellipse
    return [*planes, Seam(quadric, np.array([[centre - radii, centre + radii]]).clip(-FAR, FAR))]


def _peeled(zeros: Array, implicit: Implicit, grain: float) -> tuple[list[Seam], Array]:
    """The planes that hold many of the zeros, and the zeros that are left."""
    planes: list[Seam] = []
    if len(zeros) < ON_PLANE:
        return planes, zeros
    size = np.ptp(zeros, axis=0).max()
    tolerance = 1e-13 * size + 2e-15 + 4 * grain
    slopes = np.nan_to_num(implicit.value_and_gradient(zeros[:: 1 + len(zeros) // 12])[1])
    for normal in [*np.eye(zeros.shape[1]), *(s / np.linalg.norm(s) for s in slopes if s.any())]:
        offsets = zeros @ normal
        order: Array = np.argsort(offsets)
        left = np.ones(len(zeros), bool)
        for group in np.split(order, 1 + np.flatnonzero(np.diff(offsets[order]) > tolerance)):
            # Zeros that merely lie close together on a curved surface also share a plane.
            if len(group) >= ON_PLANE and np.ptp(zeros[group], axis=0).max() > 0.01 * size:
                planes.append(_plane(zeros[group[len(group) // 2]], normal))
                left[group] = False
        zeros = zeros[left]
    return planes, zeros


def _quadric_through(zeros: Array, used: list[int], grain: float) -> Quadric | None:
    origin, size, dim = zeros.mean(axis=0), np.ptp(zeros[:, used], axis=0), zeros.shape[1]
    if not size.all():
        return None
    y, (i, j) = (zeros - origin)[:, used] / size, np.triu_indices(len(used))
    monomials = np.column_stack([y[:, i] * y[:, j], y, np.ones(len(y))])
    found = np.linalg.svd(monomials, full_matrices=False)[2][-1]
    found[np.abs(found) < 1e-13] = 0
    square, linear, axes = np.zeros((dim, dim)), np.zeros(dim), np.array(used)
    square[axes[i], axes[j]] = found[: len(i)] / size[i] / size[j] / 2
    linear[axes] = found[len(i) : -1] / size
    quadric = Quadric(origin, square + square.T, linear, float(found[-1]))
    distances = np.abs(quadric.values(zeros)) / np.linalg.norm(quadric.slopes(zeros), axis=1)
    return quadric if distances.max() < 1e-12 + 10 * grain else None


def _trimmed(seams: list[Seam], test: Node, frame: Frame) -> list[Seam]:
    """If all are planes along the axes, they cut space into blocks, and matter only between unlike ones."""
    dim = len(frame.origin)
    if any(seam.axis is None for seam in seams):
        return seams
    places = [[s.extents[0, 0, axis] for s in seams if s.axis == axis] for axis in range(dim)]
    edges = [np.unique(np.clip([-REACH, REACH, *own], -REACH, REACH)) for own in places]
    if math.prod(map(len, edges)) > MOST_BLOCKS:
        return seams
    middles = np.stack(np.meshgrid(*map(_middles, edges), indexing="ij"), axis=-1)
    truth, *levels = Program.of([test, *levels_of([test])]).table(frame.to_user(middles.reshape(-1, dim)))
    # A root may have no value before the first time, which says nothing of the block's other end.
    if np.isnan(levels).any():
        return seams
    truth = truth.reshape(middles.shape[:-1])
    found = []
    for axis in range(dim):
        changes: Array = np.argwhere(np.diff(truth, axis=axis))
        extents = np.stack([edges[a][changes[:, a, None] + [0, 1]] for a in range(dim)], axis=-1)
        extents[:, 0, axis] = extents[:, 1, axis]
        for place in np.unique(extents[:, 0, axis]):
            found.append(Seam(Quadric.across(axis, place, dim), extents[extents[:, 0, axis] == place]))
    return found


def _middles(edges: Array) -> Array:
    """Return the middle of each interval between some edges, or of any part of it that lies in [-1, 1]."""
    inner = edges.clip(-1, 1)
    return np.where(np.diff(inner) > SAME_PLACE, inner[1:] + inner[:-1], edges[1:] + edges[:-1]) / 2


def merged(seams: Iterable[Seam], tolerance: float, into: Iterable[Seam] = ()) -> list[Seam]:
    """The seams with those that lie on one surface made one, which is the earliest. They follow `into`."""
    found, seams = list(into), list(seams)
    if not seams:
        return found
    dim = seams[0].extents.shape[-1]
    probes = 2 * evenly(PROBES, dim) - 1
    marks = np.full((len(found) + len(seams), PROBES), np.inf)
    for i, seam in enumerate(found):
        marks[i] = _distances(seam.surface, probes)
    for seam in seams:
        mark = _distances(seam.surface, probes)
        misses = np.abs(marks[: len(found)] - mark).max(axis=1)
        if not (misses < tolerance).any():
            marks[len(found)] = mark
            found.append(seam)
            continue
        i = int(np.nanargmin(misses))
        twin, extents = found[i], seam.extents.copy()
        if twin.axis is not None:
            extents[..., twin.axis] = twin.extents[0, 0, twin.axis]
        found[i] = twin._replace(extents=np.concatenate([twin.extents, extents]))
    return found


def _distances(surface: Surface, points: Array) -> Array:
    """The same for any multiple of a surface's function."""
    # Triangles tell no distance from afar, so their corners stand for them.
    if isinstance(surface, Triangles):
        some = np.linspace(0, surface.corners.size - 1, len(points)).astype(int)
        return -FAR - surface.corners.ravel()[some]
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(surface.values(points)) / np.linalg.norm(surface.slopes(points), axis=1))


def _sign_changes(level: Node, implicit: Implicit, frame: Frame, used: list[int]) -> Array:
    """Points near the domain at which a formula passes or jumps across zero, however thin the part that they bound.

    It depends on the axes `used`.
    """
    dim, program = len(frame.origin), Program.of([level])
    starts = 2 * evenly(STARTS, dim) - 1
    if len(used) == 1:
        starts = placed(np.zeros((LINE_STARTS, dim)), used[0], np.linspace(-1, 1, LINE_STARTS))
    starts = np.concatenate([starts, hidden_zeros(level, frame)])
    reach = 1 if "call" in level.ops else REACH  # a table may end with the domain
    points = starts
    for _ in range(NEWTON_STEPS):
        value, slope = implicit.value_and_gradient(points)
        step = np.nan_to_num(slope * (value / (slope**2).sum(axis=1))[:, None], nan=FAR)
        points = (points - step).clip(-reach, reach)
    reached = points[(np.abs(step).max(axis=1) < 1e-14 + frame.clearance) | (value == 0)]

    def at(where: Array) -> Array:
        return np.broadcast_to(program(frame.to_user(where))[0], len(where))

    if len(used) == 1:  # a narrow stripe may end in a jump just beside the zero that it starts at
        step = 100 * (1e-12 + frame.grain) * np.eye(dim)[used[0]]
        starts = np.concatenate([starts, reached - step, reached + step]).clip(-reach, reach)
        starts = starts[np.unique(starts[:, used[0]], return_index=True)[1]]
    value = at(starts)
    chords = np.flatnonzero(value[:-1] * np.sign(value[1:]) < 0)
    a, b, sign = starts[chords], starts[chords + 1], np.sign(value[chords])
    for _ in range(HALVINGS):
        same = (np.sign(at((a + b) / 2)) == sign)[:, None]
        a, b = np.where(same, (a + b) / 2, a), np.where(same, b, (a + b) / 2)
    passed = reached[~_only_touches(level, reached, frame, used, reach)]
    return np.unique(np.concatenate([passed, a]), axis=0)


def _only_touches(level: Node, zeros: Array, frame: Frame, used: list[int], reach: float) -> Array:
    """Whether a formula has one sign all round each zero, as a square has. Such a zero separates nothing."""
    dim = zeros.shape[1]
    steps = np.multiply.outer(np.append(-BESIDE[::-1], BESIDE), np.eye(dim)[used])
    beside = (zeros[:, None, None] + steps).clip(-reach, reach)
    terms = Program.of(level.terms).table(frame.to_user(beside.reshape(-1, dim)))
    total = terms.sum(axis=0)
    signs = np.where(np.abs(total) < SUM_ROUNDING * np.abs(terms).sum(axis=0), 0, np.sign(total))
    signs = signs.reshape(beside.shape[:-1])  # by zero, step and axis
    changes_sign = (signs > 0).any(axis=(1, 2)) & (signs < 0).any(axis=(1, 2))
    returns = (signs[:, 0] * signs[:, -1] > 0).any(axis=1)  # and does not stay zero, as a table may
    return returns & ~changes_sign
