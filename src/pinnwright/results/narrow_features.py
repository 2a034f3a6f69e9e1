"""Where a field or a formula is so narrow that a rule or a survey would step over it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.patches import LOW_DIMENSION, Patch
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node, coordinate, make, occurrences, substitute, walk
from pinnwright.language.ranges import STEEP
from pinnwright.networks.units.bases import Radial
from pinnwright.networks.units.characteristics import Kinks
from pinnwright.networks.units.layers import Layers
from pinnwright.networks.units.sparse import Profile
from pinnwright.problem import seams
from pinnwright.problem.features import peaks_of_functions
from pinnwright.problem.interval_search import (
    HIGH_POWER,
    MOST_AXES,
    OPAQUE,
    WITNESS_TOL,
    may_be_sharp,
    resolving_boxes,
)
from pinnwright.problem.setting import Setting
from pinnwright.results.asked import Asked
from pinnwright.results.variants import ANSWER, Function, Variants

SEEN = 6.0  # a Gauss rule sees a feature in a panel that reaches this many of its widths from the centre
GROWTH = 0.45  # and further by this share of its own distance from the feature
MOST_PANELS = {1: 400, 2: 250, 3: 60}  # by dimension; the cost of a panel grows tenfold with each
# Past that count, only the panels round a peak are halved: those that come within a factor of the least offset, and
# across which the offset changes by a share of that. If more than so many along each axis do, the feature is long.
NEARLY_LEAST, NOT_FAR, ROUND_A_PEAK = 1.1, 0.1, 4
MOST_BETWEEN = 600  # boxes between the seams of one test, each of which a search surveys
SMALLEST_PANEL = 1e-10  # of the cube; the points of a smaller one are mostly rounding
SURVEY, SCAN = 1000, 40_001  # points that find the range of a part of the solution, and values within it
NARROW = 0.05  # of that range: any rule sees a wider peak
RIPPLE = 1e-9  # of a scan's largest step: a smaller one is rounding
MOST_PEAKS = 8  # of one function; a noisy table has many, and any rule sees that it is rough


def _parts(variants: Variants) -> Iterator[object]:
    """Yield all that a network is made of, its families of units among them. Cells have none."""
    pending: list[object] = [] if variants.is_on_cells else [variants.layout]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, tuple):
            pending += part
        elif dataclasses.is_dataclass(part):
            pending += (getattr(part, own.name) for own in dataclasses.fields(part))


def _from_centre(axes: Array, centre: Array, widths: Array) -> Function:
    return lambda points: np.linalg.norm((points[:, axes] - centre) / widths, axis=1)


def _from_wall(layers: Layers) -> Function:
    return lambda points: layers.wall.offset(points) * np.abs(layers.rates).max()


def _from_formula(node: Node, variants: Variants) -> Function:
    """Return the offset of a steep function or a high power. A Gaussian's argument is a squared offset."""
    program, frame = Program.of(node.args), variants.setting.frame

    def offset(points: Array) -> Array:
        if "u" in node.ops:
            argument = variants.evaluate(program, points, alone=True)[0]
        else:
            argument, *exponent = program(frame.to_user(points))
            argument = exponent[0] * np.log(np.abs(argument) + 1e-300) if node.op == "^" else argument
        return 2 * np.sign(argument) * np.sqrt(np.abs(argument))

    return offset


def feature_offsets(asked: Asked) -> list[Function]:
    """Return the offset, in its own widths, from each of a network's peaks and layers and each of the expression's."""
    expression, variants, setting, found = asked.expression, asked.variants, asked.setting, []
    for part in _parts(variants):
        if isinstance(part, Layers):
            found.append(_from_wall(part))
        elif isinstance(part, Radial) and part.powers is None:
            finest = int(np.argmin(part.widths.prod(axis=1)))
            found.append(_from_centre(part.axes, part.centres[finest], part.widths[finest]))
    for node in filter(_is_data, walk([expression])):
        if node.op in STEEP or node.exponent > HIGH_POWER:
            found.append(_from_formula(node, variants))
    for peak in peaks_of_functions([expression], "equation", setting):
        found.append(_from_centre(np.arange(setting.dim), peak.points[0], peak.width))
    return found


def radial_centres(variants: Variants) -> Array:
    """Return the centre of each distance that a network in high dimension has units of, with 0 on unused axes."""
    rounds = (part for part in _parts(variants) if isinstance(part, Profile) and part.square.any())
    return np.unique([-own.linear / (2 * own.square + (own.square == 0)) for own in rounds], axis=0)


def offsets_of_integrand(asked: Asked) -> list[Function]:
    """Return those too from the steep functions of the solution, and the peaks in its tables or Python functions."""
    variants, every = asked.variants, list(walk([asked.expression]))
    steep = (own for own in every if own.op in STEEP and "u" in own.ops and "normal" not in own.ops)
    peaks = peaks_in_solution((own for own in every if own.op == "call"), variants)
    of_solution = [*(_from_formula(own, variants) for own in steep), *map(variants.function, peaks)]
    return feature_offsets(asked) + of_solution


def narrow_boxes(expression: Node, setting: Setting) -> Array:
    """Return (n, 2, d) unit boxes that cover the narrow features of the expression's own data, each in a few points."""
    found = [np.zeros((0, 2, setting.dim))]
    for node in filter(_is_data, outside_tests([expression])):
        is_kink = node.op == "join" and node.ops.isdisjoint(OPAQUE)
        if (is_kink or may_be_sharp(node)) and node.free.bit_count() <= MOST_AXES:
            *ends, _ = resolving_boxes(node, setting.frame, setting.unit_box, WITNESS_TOL)
            found.append(np.stack(ends, axis=1))
    for peak in peaks_of_functions([expression], "equation", setting):
        found.append((peak.points + peak.width * np.array([[-1], [1]])).clip(*setting.unit_box)[None])
    for choice in occurrences("where", [expression]):
        if _is_data(choice.args[0]) and setting.dim <= LOW_DIMENSION:
            found.append(_between_seams(choice.args[0], setting))
    return np.concatenate(found)


def _between_seams(test: Node, setting: Setting) -> Array:
    """Return the smallest of the boxes into which the extents of a test's seams part the domain."""
    extents = (own for seam in seams.of_test(test, setting.frame) for own in seam.extents)
    ends = np.vstack([setting.unit_box, *extents]).clip(*setting.unit_box)
    most = round(MOST_BETWEEN ** (1 / setting.dim))
    spans = [sorted(itertools.pairwise(np.unique(own)), key=np.ptp)[:most] for own in ends.T]
    return np.array(list(itertools.product(*spans))).swapaxes(1, 2)


def _is_data(node: Node) -> bool:
    return bool(node.free) and node.ops.isdisjoint({"u", "normal", ANSWER})


def peaks_in_solution(functions: Iterable[Node], variants: Variants) -> list[Node]:
    """Return the offset, in its own widths, from each narrow peak or dip of some functions of one part of the solution.

    Each function is scanned over the values that this part takes.
    """
    found = list[Node]()
    for function in (own for own in functions if own.degree and own.ops.isdisjoint({"normal", ANSWER})):
        is_called = function.op == "call" and len(function.args) == 1
        argument, *others = function.args if is_called else occurrences("u", [function])
        if others or substitute(function, {argument: make("parameter")}).free:
            continue
        taken = variants.function(argument)(variants.setting.scatter(SURVEY))
        places = np.linspace(np.fmin.reduce(taken), np.fmax.reduce(taken), SCAN)
        if places[0] < places[-1]:
            heights = values(substitute(function, {argument: coordinate(0)}), places[:, None])
            spacing = places[1] - places[0]
            found += [(argument - places[i]) / (spacing * width) for i, width in _narrow_peaks(heights)]
    return found


def _narrow_peaks(heights: Array) -> list[tuple[int, int]]:
    """Return the index and the width, in samples, of the most prominent narrow peaks and dips."""
    steps = np.nan_to_num(np.diff(heights))
    moving = np.flatnonzero(np.abs(steps) > RIPPLE * np.abs(steps).max())
    is_turn = np.diff(np.sign(steps[moving])) != 0
    turns = np.concatenate([[0], (moving[:-1] + 1 + moving[1:])[is_turn] // 2, [len(steps)]])
    rises = np.abs(np.diff(heights[turns]))
    prominences, found = np.minimum(rises[:-1], rises[1:]), []
    for i in np.argsort(-prominences)[:MOST_PEAKS]:
        before, top, after = turns[i : i + 3]
        width = np.count_nonzero(np.abs(heights[before:after] - heights[top]) <= prominences[i] / 2)
        if 0 < width < NARROW * SCAN:
            found.append((int(top), int(width)))
    return found


def kinks_at(variants: Variants, time: float) -> list[Node]:
    """Expressions that are zero at each kink that a network carries along a string, at a unit time."""
    frame, kinks = variants.setting.frame, (part for part in _parts(variants) if isinstance(part, Kinks))
    places = [(-own.biases - own.weights[:, 1] * time) / own.weights[:, 0] for own in kinks]
    distinct = np.unique(np.concatenate([np.zeros(0), *places]).round(14))
    return [coordinate(0) - (frame.origin[0] + frame.scale[0] * x) for x in distinct[np.abs(distinct) < 1]]


def graded_panels(patch: Patch, features: list[Function], most: int = 0) -> Panels:
    """Return boxes of a patch's cube that shrink toward each feature."""
    panels, dim = Panels.whole(patch), patch.dim
    if not features or dim not in MOST_PANELS:
        return panels
    middles = 0.5 + 0.5 * np.vstack([np.zeros(dim), np.eye(dim), -np.eye(dim)])
    stencil = np.vstack([middles, list(itertools.product((0, 1), repeat=dim))])
    while True:
        probes = panels.low[:, None] + panels.size[:, None] * stencil
        points = patch.place(probes.reshape(-1, dim)).points
        offsets = np.reshape([own(points) for own in features], (len(features), len(panels), -1))
        change = np.abs(offsets[..., 1 : len(middles)] - offsets[..., :1])
        change = change.reshape(len(features), len(panels), 2, dim).max(axis=2)
        change *= panels.size > SMALLEST_PANEL
        least = np.abs(offsets).min(axis=2)
        is_nearest = least <= NEARLY_LEAST * least.min(axis=1, keepdims=True) + SEEN
        at_peaks = (is_nearest[..., None] & (change > SEEN + NOT_FAR * least[..., None])).any(axis=0)
        axes = at_peaks | (change > SEEN + GROWTH * np.abs(offsets[..., :1])).any(axis=0)
        if (2 ** axes.sum(axis=1)).sum() > (most or MOST_PANELS[dim]):
            axes = at_peaks & (at_peaks.any(axis=1).sum() <= ROUND_A_PEAK**dim)
        if not axes.any():
            return panels
        panels = panels.split(axes)
