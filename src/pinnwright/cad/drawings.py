"""A DXF file as the conics that bound a plane shape: seven numbers each, the three control points and the weight."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.cad.reading import aligned, joined, library, place, reading, size_note
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.conics import points_of
from pinnwright.geometry.drawn import Loops
from pinnwright.tables import Sheet
from pinnwright.tables.files import read_bytes

CURVES = ("LINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE")
POLYLINES = ("LWPOLYLINE", "POLYLINE")
GAP = 1e-5  # of the drawing's size: ends that are nearer are one, as they are when written to a few decimals
END_ROUNDING = 1e-7  # the same for one coordinate of any two ends
FOLLOWED = 1e-8  # of its size: how far the conics may stray from a spline
SPLINE_ERROR = 10 * FOLLOWED  # what that may do to a solution
TURN = np.pi / 4  # the most that one conic turns, so that its nearest point is quickly found
MOST_ENTITIES = 200_000  # of any kind, once blocks are expanded
CHORDS = 4  # that stand for a conic, in the search for crossings
BESIDE = 1e-7  # of the drawing's size: a step off a curve that lands clearly on one side


def read_drawing(path: Path, layer: str) -> Sheet:
    """Read the closed loops of a DXF file. `layer` is in lower case, or empty for all that are shown."""
    data, name = read_bytes(path, limits.PART_FILE_BYTES), quote(path.name)
    ezdxf, recover = library("ezdxf"), library("ezdxf.recover")
    with reading(path, "a DXF file"):
        is_binary = data.startswith(b"AutoCAD Binary DXF")
        document = ezdxf.readfile(path) if is_binary else recover.read(io.BytesIO(data))[0]
        every = list(_entities(document.modelspace(), "0", iter(range(MOST_ENTITIES))))
        hidden = {own.dxf.name.casefold() for own in document.layers if own.is_off() or own.is_frozen()}
        names = {own for own, _ in every}
        wanted = {
            own for own in names if (own.casefold() == layer if layer else own.casefold() not in hidden)
        }
        layers, chosen = quote(", ".join(sorted(names))), [entity for own, entity in every if own in wanted]
        if not chosen:
            others = f" The layers that have some are {layers}." * bool(every)
            raise ProblemError(
                f"{name} has no lines or curves{f' on a layer {quote(layer)}' * bool(layer)}.{others}"
            )
        rows = list(islice((row for entity in chosen for row in _conics(entity)), limits.DRAWN_CURVES + 1))
        if len(rows) > limits.DRAWN_CURVES:
            raise ProblemError(f"{name} has more curves than the limit of {limits.DRAWN_CURVES:,}.")
        unit = ezdxf.units.unit_name(document.units).lower() if document.units else ""
    hint = f" Its layers are {layers}; `layer` picks one." * (not layer and len(names) > 1)
    loops = _closed(np.reshape(rows, (-1, 7)), name, hint)
    values = np.column_stack([loops.controls.reshape(-1, 6), loops.weights])
    faceting = SPLINE_ERROR * any(entity.dxftype() == "SPLINE" for entity in chosen)
    return Sheet(path.name, (), values, faceting, (size_note(path, np.array(loops.bounds), unit),))


def _entities(entities: Iterable[Any], outer: str, allowance: Iterator[int]) -> Iterator[tuple[str, Any]]:
    """The curves, each after its layer. One on layer 0 of a block takes that of the block's reference."""
    for entity in entities:
        if next(allowance, None) is None:
            raise ProblemError(f"The drawing has more entities than the limit of {MOST_ENTITIES:,}.")
        kind = entity.dxftype()
        layer = entity.dxf.get("layer", "0") if entity.dxf.is_supported("layer") else "0"
        layer = outer if layer == "0" else layer
        if kind == "INSERT" and entity.mcount > 1:
            yield from _entities(entity.multi_insert(), layer, allowance)
        elif kind == "INSERT" or kind in POLYLINES:
            yield from _entities(entity.virtual_entities(), layer, allowance)
        elif kind in CURVES:
            yield layer, entity


def _conics(entity: Any) -> Iterator[Array]:
    kind = entity.dxftype()
    if kind == "LINE":
        yield _straight(*np.array([entity.dxf.start, entity.dxf.end])[:, :2])
    elif kind == "SPLINE":
        spline = entity.construction_tool()
        knots = np.unique(spline.knots()[spline.degree : len(spline.knots()) - spline.degree])
        size = np.ptp(spline.control_points, axis=0).max()
        for start, end in pairwise(knots.tolist()):
            yield from _followed(spline, start, end, size)
    else:
        tools = library("ezdxf.math").ConstructionEllipse
        if kind == "ELLIPSE":
            own = entity.construction_tool()
        else:
            angles = (entity.dxf.start_angle, entity.dxf.end_angle) if kind == "ARC" else (0, 360)
            own = tools.from_arc(entity.dxf.center, abs(entity.dxf.radius), entity.dxf.extrusion, *angles)
        centre, major, minor = np.array([own.center, own.major_axis, own.minor_axis])[:, :2]
        yield from _elliptic(centre, major, minor, own.start_param, own.param_span)


def _straight(start: Array, end: Array) -> Array:
    return np.array([*start, *(start + end) / 2, *end, 1.0])


def _elliptic(centre: Array, major: Array, minor: Array, start: float, sweep: float) -> Iterator[Array]:
    count = int(np.ceil(sweep / TURN - 1e-9))
    angles, weight = start + sweep * np.linspace(0, 1, 2 * count + 1), np.cos(sweep / max(2 * count, 1))
    offsets = np.outer(np.cos(angles), major) + np.outer(np.sin(angles), minor)
    offsets[1::2] /= weight
    for i in range(count):
        yield np.append(centre + offsets[2 * i : 2 * i + 3], weight)


def _followed(spline: Any, start: float, end: float, size: float) -> Iterator[Array]:
    """Yield conics that touch a stretch of a spline at their ends, and pass through it in the middle."""
    inset = 1e-12 * (end - start)  # At a knot the tangent may jump.
    jets = np.array(list(spline.derivatives(np.linspace(start + inset, end - inset, 7), 1)))
    points, tangents = (jets[..., :2] @ [1, 1j]).T
    chord = points[-1] - points[0]
    along = (points - points[0]) / (chord or 1e-300)
    ends = np.column_stack([points.real, points.imag])[[0, -1]]
    if np.abs(along.imag * chord).max() <= FOLLOWED * size:
        yield _straight(*ends)
        return
    leaving, arriving = np.angle(tangents[0] / chord), np.angle(chord / tangents[-1])
    if leaving * arriving > 0 and abs(leaving + arriving) <= TURN:
        apex = np.exp(1j * leaving) * np.sin(arriving) / np.sin(leaving + arriving)
        middle = along.imag / apex.imag  # the points' shares of the apex, and then of the two ends
        last = along.real - middle * apex.real
        products = (1 - middle - last) * last
        if middle[3] > 0 < products[3]:
            weight = middle[3] / (2 * np.sqrt(products[3]))
            misses = (middle - 2 * weight * np.sqrt(products.clip(0)))[1:-1] * apex.imag * chord
            if np.abs(misses).max() <= FOLLOWED * size:
                corner = points[0] + apex * chord
                yield np.array([*ends[0], corner.real, corner.imag, *ends[1], weight])
                return
    yield from _followed(spline, start, (start + end) / 2, size)
    yield from _followed(spline, (start + end) / 2, end, size)


def _closed(rows: Array, name: str, hint: str) -> Loops:
    """Return the curves with gaps closed and doubled ones taken once, each turned so that the inside is on its left."""
    if not np.isfinite(rows).all() or not len(rows):
        raise ProblemError(
            f"{name} is damaged: its curves have no length, or their coordinates are not finite."
        )
    is_straight = (rows[:, 2:4] == (rows[:, :2] + rows[:, 4:6]) / 2).all(axis=1)
    rows, is_straight = (own[np.argsort(~is_straight, kind="stable")] for own in (rows, is_straight))
    controls, weights = rows[:, :6].reshape(-1, 3, 2), rows[:, 6]
    size, ends = np.ptp(controls, axis=(0, 1)).max(), controls[:, ::2].reshape(-1, 2)
    numbers = joined(ends, GAP * size)
    middles = joined(points_of(controls, weights, np.full(len(rows), 0.5))[0], GAP * size)
    moves = (aligned(ends[numbers], END_ROUNDING * size) - ends).reshape(-1, 2, 2)
    controls = controls + np.stack([moves[:, 0], moves.mean(axis=1), moves[:, 1]], axis=1)
    controls[:, ::2] = aligned(controls[:, ::2].reshape(-1, 2), 1e-14 * np.abs(ends).max()).reshape(-1, 2, 2)
    controls[is_straight, 1] = controls[is_straight, ::2].mean(axis=1)
    numbers = np.sort(numbers.reshape(-1, 2), axis=1)
    kept = np.sort(np.unique(np.column_stack([numbers, middles]), axis=0, return_index=True)[1])
    kept = kept[numbers[kept, 0] != numbers[kept, 1]]
    degrees = np.bincount(numbers[kept].ravel(), minlength=1)
    if not len(kept):
        raise ProblemError(f"{name} encloses nothing: its curves have no length.")
    if len(odd := np.flatnonzero(degrees % 2)):
        worst = odd[degrees[odd].argmin()]
        what = "a curve ends at" if degrees[worst] == 1 else f"{degrees[worst]} curves meet at"
        raise ProblemError(f"The outline in {name} is not closed: {what} {place(ends[worst])}.{hint}")
    controls, weights = controls[kept], weights[kept]
    _refuse_crossings(controls, weights, name, hint)
    points, tangents = points_of(controls, weights, np.full(len(kept), 0.41))
    steps = BESIDE * size * tangents[:, ::-1] * [-1, 1] / np.linalg.norm(tangents, axis=1, keepdims=True)
    left, right = (Loops(controls, weights).level(points + way * steps) < 0 for way in (1, -1))
    if (left == right).any():
        raise ProblemError(
            f"Curves in {name} lie partly on one another near {place(points[(left == right).argmax()])}.{hint}"
        )
    return Loops(np.where(left[:, None, None], controls, controls[:, ::-1]), weights)


def _refuse_crossings(controls: Array, weights: Array, name: str, hint: str) -> None:
    """Refuse two curves whose chords cross at an angle, anywhere but at the curves' ends."""
    shares = np.linspace(0, 1, CHORDS + 1)[:, None].repeat(len(weights), axis=1)
    stops = np.transpose([points_of(controls, weights, s)[0] @ [1, 1j] for s in shares])
    starts, steps = stops[:, :-1], np.diff(stops, axis=1)
    low, high = controls.min(axis=1), controls.max(axis=1)
    one, other = np.nonzero(np.triu(((low[:, None] <= high) & (low <= high[:, None])).all(axis=2), 1))
    a, da, b, db = starts[one, :, None], steps[one, :, None], starts[other, None], steps[other, None]
    with np.errstate(all="ignore"):
        s, t = ((own.conj() * (b - a)).imag / (db.conj() * da).imag for own in (db, da))
    crosses = np.abs((db.conj() * da).imag) > GAP * np.abs(da * db)
    for share, chord in (s, np.arange(CHORDS)[:, None]), (t, np.arange(CHORDS)):
        crosses &= (abs(share - 0.5) <= 0.5) & (abs(chord + share - CHORDS / 2) < CHORDS / 2 - GAP)
    if crosses.any():
        point = (a + np.where(crosses, s, 0) * da)[crosses][0]
        raise ProblemError(f"Curves in {name} cross near {place(np.array([point.real, point.imag]))}.{hint}")
