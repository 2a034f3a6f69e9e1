"""Integrals and searches, as the nodes that stand for them until there is a solution."""

from __future__ import annotations

from pinnwright.errors import ProblemError
from pinnwright.geometry.shapes import Shape, is_segment
from pinnwright.language import functions, nodes
from pinnwright.language.functions import Value, scalar
from pinnwright.language.nodes import ONE, TRUE, ZERO, Node, choose, compare, logic, make
from pinnwright.language.vectors import VectorCalculus

QUESTIONS = {  # and the numbers of arguments that each may take
    "integral": (1, 2),
    "mean": (1, 2),
    "boundary_integral": (2,),
    "maximum": (1,),
    "minimum": (1,),
    "reaches": (2,),
}
Place = tuple[tuple[int, float], ...]  # the axes that are fixed, each with its value


def surface_test(value: Value, space: VectorCalculus) -> Node:
    """A test; a shape stands for the surface that comes from it."""
    if not isinstance(value, Shape):
        return functions.test(value)
    whole = compare("==", space.inside(value).args[0])
    if not all(map(is_segment, value.primitives)):
        return whole
    return logic("or", [_on_segment(part.vertices, space) for part in value.primitives])  # type: ignore[attr-defined]


def _on_segment(ends: Value, space: VectorCalculus) -> Node:
    """Return the test for a segment as its line and two ends, so that it has two sides and the boundary is cut where it
    stops.
    """
    (dx, dy), (x, y) = (ends[1] - ends[0]).tolist(), space.position - ends[0]
    along = (x * dx + y * dy) / (dx**2 + dy**2)
    return logic("and", [compare("==", y * dx - x * dy), compare("<=", -along), compare("<=", along - 1)])


def question(name: str, args: list[Value], place: Place, space: VectorCalculus) -> Node:
    """Return the node of an integral or a search."""
    if len(args) not in QUESTIONS[name]:
        hint = f" For a part of the domain, write {name}(where(test, f, 0)), with a value for the rest that cannot win."
        raise ProblemError(f"{name} cannot take {len(args)} arguments.{hint * (QUESTIONS[name] == (1,))}")
    integrand = scalar(args[0])
    if name == "boundary_integral":
        return make(
            "integral", [integrand * space.measure, surface_test(args[1], space)], (name, place, space.dim)
        )
    if name not in ("integral", "mean"):
        return make("search", [integrand - (scalar(args[1]) if args[1:] else 0), TRUE], (name, place))
    part = TRUE if len(args) == 1 else _volume_test(args[1], space)
    if part is TRUE and space.measure is ONE:
        return make("integral", [integrand, TRUE], (name, place, space.dim))
    total, volume = (
        make(
            "integral",
            [choose("where", part, own * space.measure, ZERO), part],
            ("integral", place, space.dim),
        )
        for own in (integrand, ONE)
    )
    return total / volume if name == "mean" else total


def _volume_test(value: Value, space: VectorCalculus) -> Node:
    if not (isinstance(value, Shape) or (isinstance(value, Node) and value.op in nodes.TESTS)):
        raise ProblemError("its second argument is a part of the domain: a shape, or a test such as `x < 1`.")
    return space.inside(value) if isinstance(value, Shape) else value
