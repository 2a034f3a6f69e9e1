"""The first tiles, and how tiles are split: in halves, toward one side, or geometrically toward a corner."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.atlas import MOST_SURFACES
from pinnwright.cells.tree import Tree, long_axes
from pinnwright.geometry.surfaces import Quadric
from pinnwright.geometry.triangles import Triangles
from pinnwright.problem.junctions import STRONG, find_junctions
from pinnwright.problem.partition import Partition
from pinnwright.problem.seams import Seam

# By dimension, of the tiles that the geometry alone may need. One that is cut costs milliseconds.
MOST_TILES = {1: 20_000, 2: 20_000, 3: 4000}
NARROWEST = 1e-9  # of a tile: its points must differ by far more than their rounding
SIMPLE = 3  # seams in a tile; with more it is split
SIMPLE_SIZE = 1e-4  # unless it is this small, as it becomes where more than that meet
RADII = 5.0  # the most that a tile spans of a ball that it meets
# An ellipse so many times longer than wide has tips. A tile there spans so many of their radii of curvature.
SLENDER, TIP_RADII = 3.0, 4.0
TURN = 1.2  # the most that a contour's unit normal changes within a tile
OFF_CENTRE = 0.2  # a split this near a side, over the width, would make a sliver
OFF_CUSP = 0.08  # the same for one beside the plane of a cusp
AT_SIDE = 0.02  # the same for a split through a gap
NARROW_GAP = 0.05  # of a tile: one that is narrower is closed in on by halving
SHARES = np.linspace(0.3, 0.7, 161)  # of the width, where a split among curves may go
CENTRAL = 0.02  # what a step from the middle costs it, against as much more clearance
# Of a tile over the next toward a corner; the polynomials of the others still converge quickly.
GRADING = 0.25
# The power that is assumed at a rough corner of a system, as at a crack; and of a plate, as on a supported L.
CRACK_POWER, PLATE_POWER = 0.5, 1 / 3
# The power by which a solid is graded toward a vertex. Fichera's is 0.45, and a third dimension is worth a half more.
VERTEX_POWER = 0.95
LEEWAY = 0.4  # of its distance from the nearer side: how far a cut may move to line up with others
REENTRANT = 0.999  # a power that is under 1 by more than its rounding

Cut = tuple[int, float]


class TooIntricate(Exception):
    """The geometry alone needs more tiles than the limit."""


class Corners(NamedTuple):
    """The places at which the solution may be singular.

    In the plane they are corners. In space they are edges along the axes, and the vertices at which strong ones meet.
    """

    ends: Array  # (k, 2, d)
    powers: Array  # (k,): the least power of the distance that it may hold there
    is_strong: Array  # whether its slope is known to be unbounded, as at a re-entrant corner
    is_reentrant: Array = None  # the same, however weakly

    @staticmethod
    def of(partition: Partition, highest_order: int) -> Corners:
        junctions = find_junctions(partition)
        ends = np.reshape([own.ends for own in junctions], (-1, 2, len(partition.low)))
        powers = np.array(
            [min(own.exponents.min(initial=4.0), CRACK_POWER if own.jump else 4.0) for own in junctions]
        )
        is_strong, is_reentrant = powers < STRONG, powers < REENTRANT
        if not partition.problem.lends_powers:
            powers = np.minimum(powers, PLATE_POWER if highest_order > 2 else CRACK_POWER)
        points, counts = np.unique(ends[is_strong].reshape(-1, ends.shape[2]), axis=0, return_counts=True)
        vertices = points[(counts > 1) & (ends.shape[2] == 3), None].repeat(2, axis=1)
        is_strong, is_reentrant = (np.pad(own, (0, len(vertices))) for own in (is_strong, is_reentrant))
        powers = np.append(powers, np.full(len(vertices), VERTEX_POWER))
        return Corners(np.vstack([ends, vertices]), powers, is_strong, is_reentrant)

    def touching(self, lows: Array, highs: Array, margin: float) -> tuple[Array, Array]:
        """The pairs of a box and a corner that lies in it or on it. An edge must run along some of it."""
        boxes, corners = [np.zeros(0, int)], [np.zeros(0, int)]
        for i, (low, high) in enumerate(self.ends):
            slack = np.where(low == high, margin, -margin)
            boxes.append(np.flatnonzero(((lows - slack <= high) & (low <= highs + slack)).all(axis=1)))
            corners.append(np.full(len(boxes[-1]), i))
        return np.concatenate(boxes), np.concatenate(corners)


def first_tree(partition: Partition, corners: Corners, tree: Tree | None = None) -> Tree:
    """Return the coarsest tiles that have no plane along the axes, no corner and no whole hole inside.

    They are split from those of `tree`, if it is given. Raises TooIntricate.
    """
    tree = tree or Tree.of_box(partition.low, partition.high)
    return _split_by(
        partial(_first_cut, partition, corners), tree, tree.tiles, MOST_TILES[len(partition.low)]
    )


def _split_by(
    rule: Callable[[Array, Array], Cut | None], tree: Tree, pending: Array, most: float = np.inf
) -> Tree:
    """Split some tiles, and then their parts, for as long as a rule finds a cut across their boxes."""
    while len(pending):
        clock.check()
        cuts = {tile: rule(tree.lows[tile], tree.highs[tile]) for tile in pending.tolist()}
        tiles = np.array([tile for tile, cut in cuts.items() if cut], int)
        axes, positions = np.reshape([cut for cut in cuts.values() if cut], (-1, 2)).T
        pending = len(tree.lows) + np.arange(2 * len(tiles))
        tree = tree.split(tiles, axes.astype(int), positions)
        if len(tree.tiles) > most:
            raise TooIntricate
    return tree


def _first_cut(partition: Partition, corners: Corners, low: Array, high: Array) -> Cut | None:
    if cut := _at_plane(partition, low, high):
        return cut
    seams = partition.crossing(low, high)
    cut = (
        _at_corner(partition, low, high, corners)
        or _among_curves(partition, low, high, seams)
        or _at_a_tip(partition, low, high, seams)
        or _across_a_gap(low, high, seams)
    )
    for axis in partition.periodic:  # so that no cell is joined to itself
        if not cut and high[axis] - low[axis] == 2:
            cut = axis, halving(low, high, seams, axis)
    if not cut and len(seams) > MOST_SURFACES:
        raise TooIntricate
    return cut and (cut[0], _off_cusps(partition, low, high, *cut))


def _off_cusps(partition: Partition, low: Array, high: Array, axis: int, place: float) -> float:
    """Return the place of a cut, moved toward the middle of its box if it would leave a cusp."""
    margin = OFF_CUSP * (high - low)[axis]
    if not partition.grazes(low, high, axis, place, margin):
        return place
    return place + 2 * margin * (1 if 2 * place < (low + high)[axis] else -1)


def halving(low: Array, high: Array, seams: Sequence[Seam], axis: int) -> float:
    """A place near the middle that passes through as few seams as it can, and as far from the others."""
    width = (high - low)[axis]
    if not seams:
        return low[axis] + width / 2
    starts, ends = (np.concatenate([seam.extents for seam in seams])[..., axis].T - low[axis]) / width
    gaps = np.maximum(starts - SHARES[:, None], SHARES[:, None] - ends)
    clearance = np.abs(gaps).min(axis=1).clip(0, 0.1) - CENTRAL * np.abs(SHARES - 0.5)
    return low[axis] + width * SHARES[np.argmax(clearance - (gaps < 0).sum(axis=1))]


def _at_plane(partition: Partition, low: Array, high: Array) -> Cut | None:
    """The plane along the axes that spans most of a box, and of those the most central. None leaves a cusp."""
    best: tuple[float, Cut | None] = (-np.inf, None)
    width = high - low
    for seam in partition.crossing(low, high, only_planes=True):
        if (axis := seam.axis) is not None and not partition.grazes(
            low, high, axis, seam.extents[0, 0, axis], partition.touch
        ):
            spans = np.diff(seam.extents.clip(low, high), axis=1)[:, 0] / width
            spans[:, axis] = 1
            position = seam.extents[0, 0, axis]
            off_centre = abs((position - low[axis]) / width[axis] - 0.5)
            best = max(best, (min(1, spans.prod(axis=1).sum()) - off_centre / 2, (axis, position)))
    return best[1]


def _at_corner(partition: Partition, low: Array, high: Array, corners: Corners) -> Cut | None:
    """A corner may lie on a tile's side, but not inside it."""
    points = corners.ends[:, 0]
    inner = points[((low + partition.touch < points) & (points < high - partition.touch)).all(axis=1)]
    if len(low) != 2 or not len(inner):
        return None
    axis = int(np.argmax((high - low) * partition.stretch))
    places, margin = np.unique(inner[:, axis]), OFF_CENTRE * (high - low)[axis]
    place = places[len(places) // 2]
    if len(places) > 2:  # a crowd of them is closed in on, and not sliced into long strips
        place = np.clip(place, low[axis] + margin, high[axis] - margin)
    return axis, place


def _among_curves(partition: Partition, low: Array, high: Array, seams: Sequence[Seam]) -> Cut | None:
    """Polynomials cannot go all round a hole, and a rule cannot follow many surfaces or much of a turn."""
    width = high - low
    balls = [s.surface.ellipse for s in seams if isinstance(s.surface, Quadric) and s.surface.ellipse]
    centres = {tuple(centre.round(9)) for centre, _ in balls if ((low < centre) & (centre < high)).all()}
    too_wide = np.full(len(width), len(seams) > SIMPLE or len(centres) > 1) & (width > SIMPLE_SIZE)
    for _, radii in balls:
        too_wide |= (width > RADII * radii) & (width > 10 * NARROWEST)
    for seam in seams:
        if seam.zeros is not None:
            slopes = seam.surface.slopes(seam.zeros[((low < seam.zeros) & (seam.zeros < high)).all(axis=1)])
            normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
            if len(normals) and np.ptp(normals, axis=0).max() > TURN:
                too_wide |= width > SIMPLE_SIZE
    if too_wide.any():
        axis = int(np.argmax(too_wide * width * partition.stretch))
        return axis, halving(low, high, seams, axis)
    for centre, radii in balls:
        margin = OFF_CENTRE * np.minimum(radii, width)
        if (around := (low + margin < centre) & (centre < high - margin) & np.isfinite(radii)).any():
            axis = int(np.argmax(around * width * partition.stretch))
            return axis, centre[axis]
    return None


def _at_a_tip(partition: Partition, low: Array, high: Array, seams: Sequence[Seam]) -> Cut | None:
    """Close in on the tip of a slender ellipse, whose steep slopes all degrees would else miss alike."""
    stretch, quadrics = (
        partition.stretch,
        (seam.surface for seam in seams if isinstance(seam.surface, Quadric)),
    )
    for conic in quadrics if len(low) == partition.space == 2 else ():
        values, vectors = np.linalg.eigh(conic.square / np.outer(stretch, stretch))
        values, lengths = np.abs(values) * (values[0] * values[1] > 0), (high - low) * stretch
        if not 0 < SLENDER**2 * values.min() < values.max() or (high - low).max() < SIMPLE_SIZE:
            continue
        centre = conic.origin - np.linalg.solve(conic.square, conic.linear) / 2
        long, short = np.sqrt(np.abs(conic.values(centre[None])) / np.sort(values))
        tips = centre + np.outer([-long, long], vectors[:, values.argmin()] / stretch)
        is_within = ((low - partition.touch <= tips) & (tips <= high + partition.touch)).all(axis=1)
        if is_within.any() and lengths.max() > TIP_RADII * short**2 / long:
            return int(lengths.argmax()), halving(low, high, seams, int(lengths.argmax()))
    return None


def _across_a_gap(low: Array, high: Array, seams: Sequence[Seam]) -> Cut | None:
    """No cell may reach across a hole or a slot among triangles, since its polynomial would join the two sides."""
    for seam in seams:
        if isinstance(seam.surface, Triangles) and (ends := seam.surface.gap_in(low, high)) is not None:
            shares, width = (ends.mean(axis=0) - low) / (high - low), high - low
            is_central = np.abs(shares - 0.5) < 0.5 - AT_SIDE
            steps = np.abs(ends[1] - ends[0])
            if (
                is_central[axis := int(steps.argmax())]
                and steps[axis] > NARROW_GAP * width[steps > steps[axis] / 10].max()
            ):
                return axis, low[axis] + shares[axis] * width[axis]
            axis = int(np.argmax(width * (steps > steps.max() / 10)))
            if width[axis] > SIMPLE_SIZE:
                return axis, (low + high)[axis] / 2
            raise TooIntricate
    return None


def narrowest(partition: Partition) -> float:
    """The width under which a tile is not split."""
    return 4 * NARROWEST + 1e3 * partition.problem.frame.grain


def _aligned(partition: Partition, lows: Array, highs: Array, places: Array) -> Array:
    """Move the (tiles, d) places of some cuts in a solid, to where their neighbours' cuts are likely to be.

    That is a plane of the geometry if one is near, and else the simplest binary fraction of the way between two such.
    Cuts that do not line up leave many small faces, and a front costs the cube of their number. In the plane that
    is too little to matter.
    """
    found, reaches = places.copy(), LEEWAY * np.minimum(places - lows, highs - places)
    for axis in range(places.shape[1]) if places.shape[1] == 3 else ():
        ends = partition.low[axis], partition.high[axis]
        given = [seam.extents[0, 0, axis] for seam in partition.seams if seam.axis == axis]
        planes = np.unique(np.clip([*ends, *given], *ends))
        after = np.searchsorted(planes, places[:, axis]).clip(1, len(planes) - 1)
        start, length = planes[after - 1], planes[after] - planes[after - 1]
        shares, reach = (places[:, axis] - start) / length, reaches[:, axis] / length
        # At most one multiple of this step is within reach, and at least one of its half.
        step = np.minimum(2.0 ** np.ceil(np.log2(2 * reach)), 1.0)
        coarse, fine = (np.round(shares / own) * own for own in (step, step / 2))
        shares = np.where(np.abs(coarse - shares) <= reach, coarse, fine)
        found[:, axis] = np.where(shares == 1, planes[after], start + shares * length)
    return found


def split_tiles(tree: Tree, partition: Partition, tiles: Array, shares: Array) -> Tree:
    """Each tile is cut at about a share of its width, along every axis on which that is not NaN."""
    shares = np.where(tree.widths[tiles] > narrowest(partition), shares, np.nan)
    lows, highs = tree.lows[tiles], tree.highs[tiles]
    places = _aligned(partition, lows, highs, lows + shares * (highs - lows))
    if not len(partition.cusps):
        return tree.split_at(tiles, places)
    for i, axis in np.argwhere(np.isfinite(places)).tolist():
        places[i, axis] = _off_cusps(partition, lows[i], highs[i], axis, places[i, axis])
    finer = tree.split_at(tiles, places)
    return _split_by(partial(_at_plane, partition), finer, finer.tiles[finer.tiles >= len(tree.lows)])


def split_at_vertices(tree: Tree, partition: Partition, corners: Corners, tiles: Array) -> Tree:
    """Split some tiles of a solid until the ends of the strong edges that touch them are corners of theirs.

    A tile that runs on past the end of an edge would else be graded into needles, with that vertex inside them.
    """
    ends, touch = corners.ends[corners.is_strong].reshape(-1, len(partition.low)), partition.touch

    def cut(low: Array, high: Array) -> Cut | None:
        points = ends[((low - touch < ends) & (ends < high + touch)).all(axis=1)]
        depths = np.minimum(points - low, high - points)
        if not (depths > narrowest(partition)).any():
            return None
        point, axis = np.unravel_index(np.argmax(depths), depths.shape)
        return int(axis), points[point, axis]

    return _split_by(cut, tree, tiles)


def graded(
    tree: Tree, partition: Partition, tiles: Array, ends: Array, sizes: Array, is_strong: Array
) -> Tree:
    """Split those of some tiles that touch a corner or an edge, until they are within its size across it.

    Only a strong corner is cut through. At another, a wall may be tangent to that cut, which would leave a cusp.
    """
    corners = Corners(ends, sizes, is_strong)
    while len(tiles):
        boxes, own = corners.touching(tree.lows[tiles], tree.highs[tiles], partition.touch)
        point, low, high = ends[own, 0], tree.lows[tiles[boxes]], tree.highs[tiles[boxes]]
        lengths = (high - low) * partition.stretch * (point == ends[own, 1])
        is_long = (lengths > sizes[own, None]) & (high - low > narrowest(partition))
        is_long &= long_axes(lengths)
        is_within = (low + partition.touch < point) & (point < high - partition.touch)
        beside = point.clip(low, high) * (1 - GRADING) + GRADING * np.where(2 * point < low + high, high, low)
        beside = np.where(is_within, beside, _aligned(partition, low, high, beside))
        places = np.where(is_long, np.where(is_within & is_strong[own, None], point, beside), np.nan)
        first, last = np.full((2, len(tiles), len(partition.low)), np.nan)
        np.fmin.at(first, boxes, places)
        np.fmax.at(last, boxes, places)
        lows, highs = tree.lows[tiles], tree.highs[tiles]
        middles = _aligned(partition, lows, highs, (lows + highs) / 2)
        count, tree = len(tree.lows), tree.split_at(tiles, np.where(first < last, middles, first))
        tiles = tree.tiles[tree.tiles >= count]
    return tree
