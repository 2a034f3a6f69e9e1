"""`delta` in an equation or a condition, as terms that the solver has already.

A sheet across which the equation diffuses is exactly a jump in flux. An impulse over a volume is a jump of the state,
made in a step so short that nothing else acts. Any other source is spread over a tiny *core*, by a kernel whose low
moments vanish, so that from a few radii away it cannot be told from a point or an instant.
"""

from __future__ import annotations

import math
from typing import NamedTuple, NoReturn

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.constructors import cylinder
from pinnwright.geometry.shapes import Ellipsoid, Shape
from pinnwright.language import nodes
from pinnwright.language.calculus import MAY_JUMP, coefficient_of, derivative, expanded
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import ONE, ZERO, Node, choose, compare, coordinate
from pinnwright.problem.inner import InnerSurface
from pinnwright.problem.setting import Setting

# The radii of cores, over half the domain.
RADIUS = 1e-5  # each halving costs a few cells
DEAR_RADIUS = 1e-4  # with three coordinates or more, where cells are dear
BENDING_RADIUS = 1e-2  # above order two: a fourth derivative loses digits on a small core
RELEASE = {1: 1e-3, 2: 1e-2, 3: 3e-2}  # the width of a release, by the dimension of space
WIDEST = 0.03  # of the domain along its shortest axis
# Of the span: the core of an impulse. On a surface a shorter one would need very thin cells.
INSTANT = 2.0**-20
# The step that makes a jump is this share of the span, or so many roundings of the time if that is more.
JUMP, JUMP_ROUNDINGS = 2.0**-36, 4e3
# Of the span: so near to an impulse, the tests in its strength keep the truth that they have at it.
AROUND = 1e-3
ON_EDGE = 1e-3  # of a test's level an instant later: a smaller one is zero but for rounding
THIN = 1e-6  # of the domain: a sheet's strength fades over this, and so is zero on any other join
CLEAR = 4.5  # radii from the boundary, at which a release has fallen to 3e-8


class Core(NamedTuple):
    """The tiny region over which a delta is spread, in the user's coordinates.

    An impulse starts at its centre, and its radius has the sign of time's direction.
    """

    axes: tuple[int, ...]
    centre: tuple[float, ...]
    radii: tuple[float, ...]
    is_release: bool = False  # at a point and an instant. Its kernel is smooth, and its radii are widths


class Spread(NamedTuple):
    node: Node
    cores: list[Core]


def jump_length(setting: Setting) -> float:
    """Return the unit length of the step that makes a jump. As a power of two, it adds to a time with no rounding."""
    return float(np.clip(2 ** np.ceil(np.log2(JUMP_ROUNDINGS * setting.frame.grain)), JUMP, INSTANT))


def spread(node: Node, text: str, setting: Setting, place: str = "equation") -> Spread:
    """Replace each delta by a jump or a kernel. `place` is "equation", "boundary" or "initial"."""
    if "dirac" not in node.ops:
        return Spread(node, [])
    reader = _DeltaReader(expanded(node), text, setting, place)
    if setting.space_dim > 3 or setting.space.on_sphere:
        reader.refuse("`delta` needs a domain of up to three dimensions that is not a sphere's surface.")
    return Spread(reader.replaced(node, ()), reader.cores)


class _DeltaReader:
    def __init__(self, node: Node, text: str, setting: Setting, place: str):
        self.text, self.setting, self.place, self.cores = text, setting, place, list[Core]()
        self.time = setting.time_axis
        self.space = [axis for axis in range(setting.dim) if axis != self.time]
        self.order = nodes.order_of([node])
        derivatives = [leaf.value.axes for leaf in nodes.occurrences("u", [node])]
        self.diffuses = {axis for axes in derivatives for axis in self.space if axes.count(axis) > 1}

    def refuse(self, cause: str) -> NoReturn:
        raise ProblemError(f"In {quote(self.text)}: {cause}")

    def replaced(self, node: Node, levels: tuple[Node, ...]) -> Node:
        """The node times the deltas of some levels, with one more delta taken out of it at each step."""
        first = next(iter(nodes.occurrences("dirac", [node])), None)
        if first is None:
            return self._term(node, levels) if levels and node is not ZERO else node
        strength, rest = coefficient_of(first, node)
        if strength is None:
            self.refuse(
                "`delta` may only multiply a term. It has no square, and is the argument of no function."
            )
        return self.replaced(rest, levels) + self.replaced(strength, (*levels, first.args[0]))

    def _term(self, strength: Node, levels: tuple[Node, ...]) -> Node:
        in_space = [level for level in levels if any(map(level.depends_on, self.space))]
        if len(levels) - len(in_space) > 1:
            self.refuse("it multiplies two impulses.")
        for level in levels:
            if level not in in_space:
                strength = self._impulses(strength, level, self.place == "equation" and not in_space)
        if not in_space:
            return strength
        (first, *others) = in_space
        across = {axis for axis in self.space if first.depends_on(axis)}
        radial = self.setting.axis_of_revolution
        is_on_axis = radial is not None and first is coordinate(radial)
        if self.place == "equation" and not others and across <= self.diffuses and not is_on_axis:
            return self._sheet(strength, first)
        return self._kernel(strength, in_space, self.place == "initial" or len(in_space) < len(levels))

    def _zero_of(self, level: Node) -> tuple[int, float, float]:
        """Its one axis, where it vanishes, and the size of its slope."""
        axis = level.sole_axis
        is_smooth = axis is not None and level.ops.isdisjoint({*MAY_JUMP, "perturbation"})
        slope = derivative(level, axis or 0) if is_smooth else ZERO
        if axis is None or slope is ZERO or not slope.is_number:
            self.refuse(
                "here each `delta` takes one coordinate less a number, as in delta(x - 1)*delta(y - 2). For a source "
                "that moves or is curved, write a narrow Gaussian."
            )
        return axis, -nodes.substitute(level, {coordinate(axis): ZERO}).value / slope.value, abs(slope.value)

    def _starts(self, level: Node) -> tuple[Node, list[float], float]:
        """Return a level that runs straight on for a moment after each zero, the times of those zeros, and its slope.

        The level that is given may start again and again, as `t % 8` does.
        """
        floors, frame = nodes.occurrences("floor", [level]), self.setting.frame
        if len(floors) != 1:
            axis, zero, _ = self._zero_of(level)
            return level, [zero], derivative(level, axis).value
        (floor,), starts, slopes, is_late = floors, [], set[float](), False
        beside = INSTANT * frame.scale[-1] * np.array([[-1.0], [1.0]]).repeat(self.setting.dim, axis=1)
        for step in nodes.treads_of(floor):
            axis, zero, _ = self._zero_of(own := nodes.substitute(level, {floor: nodes.number(step)}))
            before, after = values(floor, zero + beside) == step
            is_in_span = self.setting.first_time <= (zero - frame.origin[axis]) / frame.scale[axis] < 1
            if is_in_span and (before or after):
                starts.append(zero)
                slopes.add(derivative(own, axis).value)
                is_late |= not after
        if len(slopes) > 1:
            self.refuse("the argument of a `delta` that repeats must have one slope, as `t % 8` has.")
        if is_late:  # The zeros end their steps, which must last a little longer.
            time = coordinate(self.setting.dim - 1)
            delayed = nodes.substitute(floor, {time: time - 2 * beside[1, 0]})
            treads = floor.value[0] - 1, floor.value[1]
            level = nodes.substitute(level, {floor: nodes.floor(delayed.args[0], treads)})
        return level, starts, slopes.pop() if slopes else 1.0

    def _at_its_moments(self, strength: Node, starts: list[float]) -> Node:
        """Decide each test whose edge is an impulse's moment as it is at that moment, and not just after it."""
        time, span = self.setting.dim - 1, abs(self.setting.frame.scale[-1])
        tests = [own for own in nodes.holding(set(nodes.COMPARISONS), [strength]) if own.sole_axis == time]
        tests = [own for own in tests if own.op in nodes.COMPARISONS and not own.ops & {"call", "nonlocal"}]
        reach, found = min(AROUND * span, np.diff(np.sort(starts)).min(initial=np.inf) / 3), strength
        for start in starts if tests else ():
            moments = np.outer([start, start + INSTANT * span], np.ones(self.setting.dim))
            sizes = {own: np.abs(values(own.args[0], moments)) for own in tests}
            if edges := [own for own, (at, after) in sizes.items() if at < ON_EDGE * after]:
                truths = {own: compare(own.op, ZERO) for own in edges}
                is_near = [compare("<", (coordinate(time) - start) * way - reach) for way in (1, -1)]
                decided = nodes.substitute(strength, truths)
                found = choose("where", nodes.logic("and", is_near), decided, found)
        return found

    def _impulses(self, strength: Node, level: Node, is_a_jump: bool) -> Node:
        """Return a strength times the kernel of the impulses at a level's zeros.

        Each starts at its moment, so that one at the first time counts in full.
        """
        if self.place == "initial":
            self.refuse("initial data hold no impulse. Put it in the equation.")
        frame, first = self.setting.frame, self.setting.first_time
        (level, starts, slope), core = self._starts(level), INSTANT * frame.scale[-1] * (1 - first)
        self.cores += [Core((self.setting.dim - 1,), (start,), (core,)) for start in starts]
        length = jump_length(self.setting) * frame.scale[-1] if is_a_jump else core
        share = level / (slope * length)
        has_begun = nodes.TRUE if starts == [frame.user_time(first)] else compare("<", -share)
        during = nodes.logic("and", [has_begun, compare("<", share - 1)])
        # The integral of either is 1. The second has no first moment about the start.
        profile = ONE if is_a_jump else share * -6 + 4
        kernel = choose("where", during, profile / abs(length * slope), ZERO)
        return self._at_its_moments(strength, starts) * kernel

    def _sheet(self, strength: Node, level: Node) -> Node:
        """delta(φ) is the jump of a step along grad(φ), over the square of that.

        Where fluxes are kept, it stays as a `sheet` node, which the cells integrate over their faces.
        """
        if self.setting.space.keeps_fluxes:
            return strength * nodes.make("sheet", [level])
        if not len(InnerSurface(compare("==", level), self.setting).survey[0]):
            self._refuse_its_place()
        slopes = {axis: derivative(level, axis) for axis in self.space if level.depends_on(axis)}
        square = nodes.add(slope**2 for slope in slopes.values())
        width = THIN * np.abs(self.setting.frame.scale[list(slopes)]).max()
        nearness = nodes.function("exp", -((level**2 / square / width**2) ** 2))
        factors = strength.factors
        step = choose("where", compare("<", level), ZERO, nodes.multiply(f for f in factors if f.degree))
        known = nodes.multiply(f for f in factors if not f.degree) * nearness / square
        return nodes.add(known * slope * nodes.make("delta", [step], axis) for axis, slope in slopes.items())

    def _refuse_its_place(self) -> NoReturn:
        self.refuse(
            "a `delta` lies outside the domain, on its boundary, or at a corner. A source on a side belongs in that "
            "side's condition, as in `k*dn(u) = Q*delta(x - 1) on y == 0`, with one factor fewer."
        )

    def _kernel(self, strength: Node, levels: list[Node], is_release: bool) -> Node:
        setting, scale = self.setting, self.setting.frame.scale
        axes, centre, slopes = zip(*sorted(map(self._zero_of, levels)), strict=True)
        directions = len(self.space) - 1 if self.place == "boundary" else len(self.space)
        if len(set(axes)) < len(axes) or len(axes) > directions:
            self.refuse(
                "it has too many factors of `delta`: at most one for each direction in which it is narrow."
            )
        if is_release:
            share = RELEASE[len(self.space)]
        elif self.order > 2:
            share = BENDING_RADIUS
        else:
            share = DEAR_RADIUS if setting.dim > 2 else RADIUS
        radius = float(min(share * scale[list(axes)].max(), WIDEST * scale[list(axes)].min()))
        core = Core(axes, centre, (radius,) * len(axes), is_release)
        self.cores.append(core)
        on_axis = (setting.axis_of_revolution, 0.0) in zip(axes, centre, strict=True)
        self._check_place(core, on_axis)

        strength = strength / (math.prod(slopes) * radius ** len(axes))
        dim = len(axes)
        if on_axis:
            strength = strength * self._round_the_axis(strength, core)
            dim += 1
        offsets = (coordinate(axis) - at for axis, at in zip(axes, centre, strict=True))
        square = nodes.add((offset / radius) ** 2 for offset in offsets)
        if is_release:
            return strength * (-square + 1 + dim / 2) * nodes.function("exp", -square) / math.pi ** (dim / 2)
        a, b, c = _profile(dim)
        return choose("where", self._within(core), strength * ((square * c + b) * square + a), ZERO)

    def _round_the_axis(self, strength: Node, core: Core) -> Node:
        """A core on the axis is a ball or a disc of the solid. delta(r)/(2*pi*r) has a unit strength."""
        radial = self.setting.axis_of_revolution
        assert radial is not None
        radius = core.radii[core.axes.index(radial)]
        points = self.setting.frame.to_user(self.setting.scatter(7)[:1]).repeat(2, axis=0)
        for impulse in (other for other in self.cores if other.axes == (self.time,)):
            points[:, -1] = impulse.centre[0] + impulse.radii[0] / 3
        points[:, list(core.axes)], points[:, radial] = core.centre, (radius / 2, radius)
        weighted = strength if self.place == "equation" else strength * self.setting.space.measure
        near, far = np.abs(values(weighted, points, lambda *_: 1.0))
        if near < 0.9 * far:  # a ring's strength halves with its radius, and that of a source over r stays
            name = self.setting.names[radial]
            self.refuse(
                f"a ring of radius zero gives nothing. For a source Q on the axis, write Q*delta({name})/(2*pi*{name})."
            )
        return self.setting.space.measure / radius

    def _check_place(self, core: Core, on_axis: bool) -> None:
        frame, axes = self.setting.frame, list(core.axes)
        centre = (core.centre - frame.origin[axes]) / frame.scale[axes]
        steps = CLEAR * np.diag(core.radii / frame.scale[axes])
        # The last term keeps the points off any edge that two shapes share.
        around = centre + np.vstack([steps, -steps]) + steps.diagonal() / 100
        if on_axis:
            radial = axes.index(self.setting.axis_of_revolution or 0)
            around[:, radial] = -1 + steps[radial, radial]
        is_inside = self.setting.body.shape.level(around) < 0 if axes == self.space else np.abs(around) < 1
        if not is_inside.all():
            self._refuse_its_place()

    def _within(self, core: Core) -> Node:
        """As a shape where it is round, since its seams are then known exactly."""
        if len(core.axes) == 1:
            offset = coordinate(core.axes[0]) - core.centre[0]
            return nodes.logic("and", [compare("<", side - core.radii[0]) for side in (offset, -offset)])
        shape: Shape = Ellipsoid(np.array(core.centre), np.array(core.radii))
        if len(core.axes) < len(self.space):
            ends = self.setting.frame.to_user(np.array([[-2.0] * 3, [2.0] * 3]))
            ends[:, list(core.axes)] = core.centre
            shape = cylinder(ends[0], ends[1], core.radii[0])
        return self.setting.space.inside(shape)


def _profile(dim: int) -> Array:
    """a, b and c, for which a + b ρ² + c ρ⁴ has the integral 1 over the unit ball, and 0 against ρ and ρ².

    The first matters where the source lies on an interface.
    """
    area = 2 * math.pi ** (dim / 2) / math.gamma(dim / 2)
    moments = area / (dim + np.arange(3)[:, None] + 2 * np.arange(3))
    return np.linalg.solve(moments, [1.0, 0.0, 0.0])
