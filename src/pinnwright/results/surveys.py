"""The points at which a search first looks: all over a patch, or over each cell."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import OnCells
from pinnwright.cells.transient.slabs import Slabs
from pinnwright.geometry.panels import evenly, warped
from pinnwright.geometry.patches import LOW_DIMENSION, Patch, Placed
from pinnwright.geometry.slices import volume_rule
from pinnwright.geometry.surfaces import grid
from pinnwright.problem.setting import Setting
from pinnwright.results.asked import Asked
from pinnwright.results.narrow_features import graded_panels
from pinnwright.results.variants import Function, tiles_of

SURVEY = {0: 1, 1: 400, 2: 2500}  # points on a patch, by its dimension
SURVEY_OF_A_SOLID = 6000
SPACING = 0.03  # about that of those points, in the patch's cube
IN_PANEL = 8  # more points along each axis of a panel that is graded towards a narrow feature
ON_TILE = 1e-12
ON_BOUNDARY = 1e-14
NOTHING_SELECTED = "the search selects nothing. Check its coordinates against the domain."

Surveyed = tuple[Array, Array]  # a box, and points in it


def is_inside(setting: Setting, points: Array) -> Array:
    """Say which points are inside in space, with no more tolerance than rounding needs: a search would make use of
    any.
    """
    return setting.body.shape.level(points[:, : setting.space_dim]) <= ON_BOUNDARY + setting.frame.grain


def section(asked: Asked, box: Array = None) -> Patch:
    """A box, or else the domain's, with some coordinates fixed, masked where it is outside the domain."""
    setting, fixed, free = asked.setting, asked.fixed, np.flatnonzero(asked.is_free)
    low, high = (setting.unit_box if box is None else box)[:, free]

    def place(cube: Array) -> Placed:
        points = np.empty((len(cube), setting.dim))
        points[:, list(fixed)] = list(fixed.values())
        points[:, free] = low + (high - low) * cube
        points = setting.wrapped(points)
        return Placed(points, (is_inside(setting, points) & setting.contains(points)).astype(float))

    return Patch(len(free), place, smooth=False)


def survey(patch: Patch, features: list[Function]) -> tuple[Array, Array]:
    """Points of the patch's cube, crowded at its ends and at narrow features, and their spacing."""
    cube = evenly(SURVEY.get(patch.dim, SURVEY_OF_A_SOLID), patch.dim)
    if patch.dim <= LOW_DIMENSION:
        cube = warped(cube)
    spacing, panels = np.full(cube.shape, SPACING), graded_panels(patch, features)
    if len(panels) == 1:
        return cube, spacing
    within = evenly(IN_PANEL**patch.dim, patch.dim)
    crowd = (panels.low[:, None] + panels.size[:, None] * within).reshape(-1, patch.dim)
    crowd_spacing = np.repeat(panels.size / IN_PANEL, len(within), axis=0)
    return np.vstack([cube, crowd]), np.vstack([spacing, crowd_spacing])


def survey_of_cells(asked: Asked) -> tuple[Array, Array, list[Array]]:
    """Points, the number of each one's box, and the boxes. A network has none."""
    field, setting, fixed, found = asked.variants.layout, asked.setting, asked.fixed, []
    if isinstance(field, OnCells):
        found = list(_survey_of_tiles(field, fixed))
    elif isinstance(field, Slabs):
        found = list(_survey_of_slabs(field, fixed, setting.space_dim))
    points = np.concatenate([np.zeros((0, setting.dim)), *(own for _, own in found)])
    return points, np.repeat(np.arange(len(found)), [len(own) for _, own in found]), [box for box, _ in found]


def _survey_of_tiles(field: OnCells, fixed: dict[int, float], spacing: int = 1) -> Iterator[Surveyed]:
    """Each tile that holds the fixed coordinates, as its box and points all over it, `spacing` degrees apart."""
    atlas, axes, places = field.atlas, list(fixed), np.array(list(fixed.values()))
    for tile, degree in tiles_of(field).items():
        box = np.array([atlas.lows[tile], atlas.highs[tile]])
        low, high = box.copy()
        if ((low[axes] - ON_TILE <= places) & (places <= high[axes] + ON_TILE)).all():
            low[axes] = high[axes] = places
            own = [grid(low, high, degree // spacing + 2)]
            if atlas.surfaces_of(tile) and (high > low).any():
                # A thin part may lie between the points of a grid.
                own.append(volume_rule(low, high, atlas.surfaces_of(tile), degree // 2 // spacing + 1).points)
            yield box, np.concatenate(own)


def _survey_of_slabs(field: Slabs, fixed: dict[int, float], time: int) -> Iterator[Surveyed]:
    """Yield each tile of each slab, as its box and points all over it.

    A search over both takes fewer points, and leaves more to the climb.
    """
    in_space = {axis: place for axis, place in fixed.items() if axis != time}
    spacing = 1 if time in fixed or len(in_space) == time else 2
    slabs = [field.at(fixed[time])] if time in fixed else field.slabs
    for slab in filter(None, slabs):
        count = 2 * slab.profiles.shape[-1] // spacing**2 + 1
        times = [fixed[time]] if time in fixed else np.linspace(slab.start, slab.end, count)
        # Cells that move are surveyed anew at each time.
        for some in np.array_split(times, len(times) if slab.motion else 1):
            for box, points in _survey_of_tiles(slab.cells_at(some[0]), in_space, spacing):
                both = np.column_stack([np.tile(points, (len(some), 1)), np.repeat(some, len(points))])
                yield np.column_stack([box, [slab.start, slab.end]]), both
