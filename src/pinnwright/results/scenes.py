"""A solid's surface, shaded and coloured, on plain axes. Far triangles are painted first, so no display is needed."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.files.shown import Shown
from pinnwright.geometry.drawn import Solid
from pinnwright.geometry.outline import sidedness
from pinnwright.geometry.patches import Placed
from pinnwright.geometry.shapes import Box, Combination, Shape
from pinnwright.geometry.triangles import vector_areas
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import at_time
from pinnwright.results.drawing import colour_scale, magnification
from pinnwright.results.views import sizes

ACROSS = 60  # triangles along the diagonal of the solid's box
AT_EDGES = 8  # times as many where one face ends on another
ROUND = 32  # along each axis of a curved face, at least
HALVES = np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]])  # of a square
# A triangle's middle, and places just within its corners.
PROBES = np.vstack([np.full(3, 1 / 3), 0.01 + 0.97 * np.eye(3)])
# The direction of the viewer, but for the signs that a part's shape decides.
EYE = np.array([0.62, -0.95, 0.62])
LIGHT = np.array([-0.35, 0.6, 0.72])  # to the right, upward and toward the viewer
SHADOW = 0.6  # the brightness of a face that the light does not reach
# Of half its width: a part that lies so far to one side is seen from the other. It is seldom seen from below.
OFF_CENTRE = np.array([0.08, 0.08, 0.3])
WITHIN = 1e-7  # a step under the surface, at which values are taken
ARROW = 0.13  # of the picture: the length of the arrows that show the axes
AXIS_STYLE = {"ha": "center", "va": "center", "color": "0.35"}
ARROW_STYLE = {"arrowstyle": "<-", "color": "0.35", "shrinkA": 0, "shrinkB": 0}
SURVEY = 2000  # points


class Shell(NamedTuple):
    """The surface of a solid as triangles, in unit coordinates."""

    corners: Array  # (n, 3, 3)
    middles: Array  # (n, 3): on the boundary itself, where a triangle is only a chord
    normals: Array


def _shell_of(shape: Shape, scale: Array) -> Shell:
    """`scale` is the user's length of a unit along each axis."""
    size, parts = 2 * np.linalg.norm(scale) / ACROSS, list[Shell]()
    for place, triangles in _faces(shape):
        # The longest side of each triangle of parameters is halved until it is short, and shorter where the face ends.
        while len(triangles):
            corners = place(triangles.reshape(-1, triangles.shape[2])).points.reshape(-1, 3, 3)
            sides = np.linalg.norm((np.roll(corners, -1, axis=1) - corners) * scale, axis=2)
            is_long = sides.max(axis=1) > size
            if len(short := np.flatnonzero(~is_long)):
                points, density, normals = place((PROBES @ triangles[short]).reshape(-1, triangles.shape[2]))
                ways = (density > 0) * (sidedness(shape, points, normals) if len(shape.primitives) > 1 else 1)
                ways = ways.reshape(-1, len(PROBES))
                is_long[short] = (np.ptp(ways, axis=1) > 0) & (sides[short].max(axis=1) > size / AT_EDGES)
                kept = ~is_long[short] & (ways[:, 0] != 0)
                middles, outward = points[:: len(PROBES)], normals[:: len(PROBES)] * ways[:, :1]
                parts.append(Shell(corners[short[kept]], middles[kept], outward[kept]))
            order = (sides[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
            a, b, c = np.take_along_axis(triangles[is_long], order[..., None], axis=1).swapaxes(0, 1)
            triangles = np.hstack([[a, (a + b) / 2, c], [(a + b) / 2, b, c]]).swapaxes(0, 1)
    return Shell(*map(np.concatenate, zip(*parts, strict=True)))


def _faces(shape: Shape) -> Iterator[tuple[Callable[[Array], Placed], Array]]:
    """Yield each face as a map from its parameters, with (n, 3, parameters) triangles that cover those."""
    for part in shape.primitives:
        if isinstance(part, Solid):  # Its parameters are a point and its normal.
            normals = np.broadcast_to(part.surface.normals[:, None], part.surface.corners.shape)
            both = np.concatenate([part.surface.corners, normals], axis=2)
            yield lambda at: Placed(at[:, :3], np.ones(len(at)), at[:, 3:]), both
            continue
        for face in part.faces():
            count = 1 if face.flat else ROUND
            lowest = np.indices((count, count)).reshape(2, -1).T[:, None, None]
            yield face.place, (lowest + HALVES).reshape(-1, 3, 2) / count


def is_solid(setting: Setting) -> bool:
    return setting.space_dim == 3 and not setting.space.on_sphere


@dataclass(frozen=True, eq=False)
class Scene:
    """The surface of a solid as triangles, and the eye that looks at it."""

    setting: Setting
    shell: Shell  # the triangles that face the viewer
    axes: Array  # (3, 3): right, up and toward the viewer, in the user's space
    time: float = 1.0
    moves: Array = 0.0  # of the triangles' corners, in the user's units

    @staticmethod
    def of(setting: Setting, options: dict[str, Any], keeps_backs: bool = False) -> Scene:
        """Build the scene of a solution. The options `view`, `cut` and the time are used up."""
        frame, shape = setting.frame, setting.body.shape
        eye = _eye(setting, options.pop("view", None))
        for axis, place in _cuts(setting, options.pop("cut", None)).items():
            ends = np.array([np.full(3, -2.0), np.full(3, 2.0)])
            ends[int(eye[axis] > 0), axis] = place
            shape = Combination("&", shape, Box(*ends))
        shell, right = _shell_of(shape, np.abs(frame.scale[:3])), np.cross([1e-9, 0, 1], eye)
        if not len(shell.corners):
            raise ProblemError("The plot selects nothing: the `cut` leaves none of the solid.")
        is_seen = keeps_backs | (shell.normals / frame.scale[:3] @ eye > 0)
        time = 1.0
        if setting.timed and isinstance(options.get("t"), numbers.Real):
            time = (options.pop("t") - frame.origin[-1]) / frame.scale[-1]
        right /= np.linalg.norm(right)
        axes = np.array([right, np.cross(eye, right), eye])
        return Scene(setting, Shell(*(own[is_seen] for own in shell)), axes, time)

    @cached_property
    def seen(self) -> Array:
        """The triangles' corners, along the picture's axes."""
        return (self.setting.frame.to_user(self.shell.corners) + self.moves) @ self.axes.T

    @property
    def aspect(self) -> float:
        width, height, _ = np.ptp(self.seen, axis=(0, 1))
        return float(height / width)

    @property
    def caption(self) -> str:
        return f"t = {self.setting.frame.user_time(self.time):.6g}" if self.setting.timed else ""

    @property
    def points(self) -> Array:
        return at_time(self.shell.middles - WITHIN * self.shell.normals, self.setting, self.time)

    def values(self, quantity: Shown) -> Array:
        """Return a quantity on each triangle. A vector gives its length."""
        with np.errstate(all="ignore"):
            return sizes(quantity.at(self.points).T)

    def deformed(self, vector: Shown, magnify: float | None) -> tuple[Scene, float]:
        """Return the scene moved by a displacement, and the factor on that.

        A corner that lies just off the solid moves as its triangle does.
        """
        corners, numbers = np.unique(self.shell.corners.reshape(-1, 3), axis=0, return_inverse=True)
        moves = vector.at(at_time(corners, self.setting, self.time))[numbers].reshape(-1, 3, 3)
        moves = np.nan_to_num(np.where(np.isfinite(moves), moves, vector.at(self.points)[:, None]))
        magnify = magnify or magnification(self.setting, moves)
        return replace(self, moves=magnify * moves), magnify

    def paint(self, ax: Any, colours: Array) -> None:
        """Draw the triangles, each with one colour as red, green, blue and opacity."""
        normals = self.setting.frame.user_normals(self.shell.normals)[0] @ self.axes.T
        if np.any(self.moves):
            turned = vector_areas(self.seen)
            ways = np.sign((turned * normals).sum(axis=1, keepdims=True))
            normals = ways * turned / (np.linalg.norm(turned, axis=1, keepdims=True) + 1e-300)
        order = np.flatnonzero(normals[:, 2] > 0)
        order = order[np.argsort(self.seen[order, :, 2].mean(axis=1))]
        shaded = colours[order, :3] * (SHADOW + (1 - SHADOW) * (normals[order] @ LIGHT).clip(0, 1))[:, None]
        style: dict[str, Any] = {"linewidth": 0.2, "antialiased": False, "rasterized": True}
        ax.add_collection(PolyCollection(self.seen[order, :, :2], color=shaded, **style))
        low, high = self.seen[..., :2].min(axis=(0, 1)), self.seen[..., :2].max(axis=(0, 1))
        length = ARROW * (high - low).max()
        origin = low + length * (np.abs(self.axes[:2]) * (self.axes[:2] < 0)).max(axis=1) - 0.9 * length
        for name, way in zip(self.setting.names, self.axes[:2].T, strict=False):
            ax.annotate(name, origin, origin + length * way, arrowprops=ARROW_STYLE, **AXIS_STYLE)
        (left, bottom), (right, top) = low - length, high + 0.1 * length
        ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        ax.set_axis_off()


def colours_of(values: Array, options: dict[str, Any]) -> ScalarMappable:
    scale = colour_scale(values, options)
    found = ScalarMappable(Normalize(scale["levels"][0], scale["levels"][-1]), scale.get("cmap"))
    found.set_cmap(found.get_cmap().with_extremes(bad="0.7"))
    return found


def _eye(setting: Setting, view: Any) -> Array:
    """Return the direction from which a solid is seen.

    Unless told, it is on the emptier side of each axis: inside a bracket, or above a board.
    """
    if view is None:
        middle = setting.scatter(SURVEY)[:, :3].mean(axis=0)
        eye = np.where(np.abs(middle) > OFF_CENTRE, -np.sign(middle) * np.abs(EYE), EYE)
        # The eye leans toward a plate's broad side.
        eye *= (setting.frame.scale[:3].max() / setting.frame.scale[:3]).clip(1, 5) ** 0.3
        return eye / np.linalg.norm(eye)
    if np.shape(view) != (2,) or not all(isinstance(own, numbers.Real) for own in view):
        raise ProblemError(
            f"`view` is an elevation and an azimuth in degrees, such as (30, -60), not {quote(view)}."
        )
    up, around = np.radians(view)
    return np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


def _cuts(setting: Setting, cut: Any) -> dict[int, float]:
    """The unit place on each axis at which the side toward the viewer is cut away."""
    frame, names = setting.frame, setting.names[:3]
    if cut is True:
        cut = names[int(frame.scale[:3].argmin())] if np.ptp(frame.scale[:3]) else names[1]
    if isinstance(cut, str) and cut in names:
        return {names.index(cut): 0.0}
    places = cut.items() if isinstance(cut, Mapping) else ()
    if cut and not (places and all(name in names and isinstance(at, numbers.Real) for name, at in places)):
        raise ProblemError(
            f'`cut` is True, a coordinate, or places such as {{"{names[2]}": 0.5}}, not {quote(cut)}.'
        )
    return {(i := names.index(name)): (at - frame.origin[i]) / frame.scale[i] for name, at in places}
