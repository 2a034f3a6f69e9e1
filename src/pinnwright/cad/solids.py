"""An STL, OBJ, PLY or STEP file as a closed surface of triangles that face outward: nine numbers each."""

from __future__ import annotations

import io
import re
from pathlib import Path

import numpy as np

from pinnwright import limits
from pinnwright.arrays import Array
from pinnwright.cad.reading import aligned, joined, library, place, reading, size_note
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.triangles import Triangles
from pinnwright.tables import Sheet
from pinnwright.tables.files import read_bytes

MESHES, STEPS = ("stl", "obj", "ply"), ("step", "stp")
# Each unit has its length in metres.
UNITS = {"MILLI": (1e-3, "millimetres"), "CENTI": (1e-2, "centimetres"), "MICRO": (1e-6, "micrometres")}
UNITS |= {"": (1.0, "metres"), "INCH": (0.0254, "inches"), "FOOT": (0.3048, "feet")}
SINGLE = 2e-7  # of the largest coordinate: the rounding of single precision, in which these files are written
GAP = 1e-5  # of the size: the ends of open edges that are nearer are one
# Facets that turn by an angle θ shrink a radius by θ²/12. A stiffness in torsion changes by four times as much.
FACETING = 4 / 12
FACETING_SHARE = 0.25  # of the tolerance
ROUGHEST, FINEST = 1e-2, 5e-5  # tolerances; at the last a ball has as many triangles as the limit
BESIDE = 1e-8  # of the size: a step off a triangle that lands clearly on one side


def read_solid(path: Path, tol: float) -> Sheet:
    """A STEP file is triangulated finely enough for the tolerance."""
    data, name, suffix = read_bytes(path, limits.PART_FILE_BYTES), quote(path.name), path.suffix[1:].lower()
    if suffix not in MESHES + STEPS:
        raise ProblemError(f"A solid is read from .stl, .obj, .ply, .step or .stp, not from {name}.")
    if suffix == "stl":
        is_binary = len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
        _check_count((len(data) - 84) // 50 if is_binary else data.count(b"endfacet"), name)
    unit, faceting = "", 0.0
    with reading(path, f"in the format {suffix.upper()}"):
        if suffix in STEPS:
            metres, unit = UNITS[_unit_of(data, name)]
            aim = FACETING_SHARE * float(np.clip(tol, FINEST, ROUGHEST))
            surface, faceting = _faceted(data, metres, aim, name)
        else:
            surface, _ = _outward(*_welded(_triangles(data, suffix), name), name)
    note = size_note(path, np.array(surface.bounds), unit)
    return Sheet(path.name, (), surface.corners.reshape(-1, 9), faceting, (note,))


def _faceted(data: bytes, metres: float, aim: float, name: str) -> tuple[Triangles, float]:
    """Triangulate a STEP file, and return the error that its facets may cause as well.

    A circle's chords turn by half the deflection that is asked for, and those of a free form by more, so that one is
    triangulated again.
    """
    deflection = 2 * np.sqrt(aim / FACETING)
    for _ in range(2):
        options = {"tol_linear": deflection / 4, "tol_angular": deflection, "tol_relative": True}
        corners = _triangles(library("cascadio").to_glb_bytes(data, **options), "glb") / metres
        surface, turns = _outward(*_welded(_rounded(corners), name), name)
        turns = turns[(turns > deflection / 100) & (turns < 2 * deflection)]
        faceting = FACETING * float(np.mean(turns**2)) if len(turns) else 0.0
        if faceting < 1.5 * aim or len(corners) * faceting / aim > limits.TRIANGLES:
            break
        deflection *= np.sqrt(aim / faceting)
    return surface, faceting


def _check_count(count: int, name: str) -> None:
    if count > limits.TRIANGLES:
        raise ProblemError(
            f"{name} makes {count:,} triangles, over the limit of {limits.TRIANGLES:,}. Export it more coarsely, or "
            "for a STEP file loosen `tol`."
        )


def _with_absolute_numbers(data: bytes) -> bytes:
    """Resolve the negative numbers of an OBJ file, which count back from the last vertex before their own line.

    trimesh counts them from the last of the whole file.
    """
    count, lines = 0, data.splitlines()
    for i, line in enumerate(lines):
        kind, *corners = line.partition(b"#")[0].split() or [b""]
        count += kind == b"v"
        if kind == b"f":
            numbers = (int(own.partition(b"/")[0]) for own in corners)
            lines[i] = b"f " + b" ".join(b"%d" % (own + (count + 1) * (own < 0)) for own in numbers)
    return b"\n".join(lines)


def _triangles(data: bytes, kind: str) -> Array:
    if kind == "obj" and re.search(rb"^\s*f\s[^\n#]*-", data, re.MULTILINE):
        data = _with_absolute_numbers(data)
    scene = library("trimesh").load_scene(
        io.BytesIO(data), file_type=kind, process=False, skip_materials=True
    )
    corners = [own.triangles for own in scene.dump() if hasattr(own, "triangles")]
    return np.concatenate([np.zeros((0, 3, 3)), *corners])


def _unit_of(data: bytes, name: str) -> str:
    """Return a STEP file's unit of length.

    A unit such as the inch is defined by way of a metric one, which the file then holds too.
    """
    entities = re.findall(rb"=\s*\([^;]*LENGTH_UNIT[^;]*;", data.upper())
    named = (re.search(rb"CONVERSION_BASED_UNIT\s*\(\s*'(\w+)'", own) for own in entities)
    metric = (re.search(rb"SI_UNIT\s*\(\s*(?:\.(\w+)\.|\$)", own) for own in entities)
    units = [(own[1] or b"").decode().removesuffix("METRE") for own in (*named, *metric) if own]
    if not units or units[0] not in UNITS:
        raise ProblemError(
            f"{name} is damaged, or is not a STEP file: it names no unit of length that is known."
        )
    return units[0]


def _rounded(corners: Array) -> Array:
    """Round to the seven digits that single precision holds, so that a face at x = 60 is exactly there."""
    return corners.round(6 - int(np.floor(np.log10(np.abs(corners).max(initial=1e-30)))))


def _welded(corners: Array, name: str) -> tuple[Array, Array]:
    """The distinct vertices, and each distinct triangle's three."""
    _check_count(len(corners), name)
    if not (len(corners) and np.isfinite(corners).all()):
        raise ProblemError(f"{name} is empty or damaged: it holds no triangles with finite coordinates.")
    values, numbers = np.unique(corners, return_inverse=True)
    if (values == values.astype(np.float32)).all():  # Each becomes the shortest decimal that rounds to it.
        values = values.astype(np.float32).astype(str).astype(float)
    points = aligned(values[numbers].reshape(-1, 3), SINGLE * np.abs(values).max())
    _, first, faces = np.unique((points + 0.0).view("V24"), return_index=True, return_inverse=True)
    vertices, faces = points[first], _distinct(faces.reshape(-1, 3))
    if len(loose := np.unique(_open_edges(faces))):
        numbers = np.arange(len(vertices))
        numbers[loose] = loose[joined(vertices[loose], GAP * np.ptp(vertices, axis=0).max())]
        faces = _distinct(numbers[faces])
    return vertices, faces


def _distinct(faces: Array) -> Array:
    """A triangle that is repeated counts once. Two that face each other lie between two bodies, and count twice."""
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    faces = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return faces[np.unique(np.ascontiguousarray(faces).view(f"V{3 * faces.itemsize}"), return_index=True)[1]]


def _edges(faces: Array) -> tuple[Array, Array, Array]:
    """The two ends of each distinct edge; and for each side of each triangle, its edge and which way it runs."""
    starts, ends, count = faces.ravel(), np.roll(faces, -1, axis=1).ravel(), faces.max(initial=0) + 1
    keys = np.minimum(starts, ends) * count + np.maximum(starts, ends)
    keys, numbers = np.unique(keys, return_inverse=True)
    return np.column_stack(np.divmod(keys, count)), numbers, np.sign(ends - starts)


def _open_edges(faces: Array) -> Array:
    """The ends of the edges that an odd number of triangles share."""
    ends, numbers, _ = _edges(faces)
    return ends[np.bincount(numbers) % 2 == 1]


def _outward(vertices: Array, faces: Array, name: str) -> tuple[Triangles, Array]:
    """Turn each triangle to face outward.

    Inside is where a ray crosses an odd number. Also the angle by which the surface turns at each edge.
    """
    if len(loose := _open_edges(faces)):
        raise ProblemError(
            f"The surface in {name} is not closed: {len(loose)} edges are open, one near "
            f"{place(vertices[loose[0]].mean(axis=0))}. Mend it, or export it again as a solid."
        )
    size, corners = np.ptp(vertices, axis=0).max(), vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    heights = np.linalg.norm(normals, axis=1) / longest
    has_area, is_wide = heights > 1e-13 * size, heights > 100 * SINGLE * size
    normals[has_area] /= np.linalg.norm(normals[has_area], axis=1, keepdims=True)
    if not is_wide.any():
        raise ProblemError(f"The surface in {name} encloses nothing.")
    whole, middles = Triangles(corners[has_area]), corners.mean(axis=1)
    behind, ahead = (whole.values(middles + way * BESIDE * size * normals) < 0 for way in (-1, 1))
    ways = 1.0 * behind - ahead
    ends, numbers, directions = _edges(faces)
    wrong = ends[np.bincount(numbers, np.repeat(ways, 3) * directions) != 0]  # run along more one way
    beside_slivers = ends[numbers.reshape(-1, 3)[~is_wide]]  # whose sides cannot be told
    if len(wrong := wrong[~np.isin(wrong, beside_slivers).all(axis=1)]):
        raise ProblemError(
            f"The surface in {name} crosses or touches itself near {place(vertices[wrong[0]].mean(axis=0))}, "
            "as it does where two bodies overlap. Unite them first, or give each a file and join those with `|`. "
            "A concave face of an OBJ or PLY file does so too, unless it is exported as triangles."
        )
    if not (kept := has_area & (ways != 0)).any():
        raise ProblemError(f"The surface in {name} encloses nothing.")
    sums = np.column_stack([np.bincount(numbers, np.repeat(own * ways, 3)) for own in normals.T])
    turns = 2 * np.arccos((np.linalg.norm(sums, axis=1) / 2).clip(0, 1))
    return Triangles(np.where(ways[:, None, None] > 0, corners, corners[:, ::-1])[kept]), turns
