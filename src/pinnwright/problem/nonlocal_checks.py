"""What is refused of integrals and of values at points, in an equation or a condition."""

from __future__ import annotations

import numpy as np

from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.shapes import Sphere
from pinnwright.language import nodes
from pinnwright.language.comparisons import levels_of, picks_a_surface
from pinnwright.language.nodes import Node
from pinnwright.language.nonlocal_terms import Nonlocal, leaves_in, with_leaves
from pinnwright.problem.setting import Setting


def checked_leaves(root: Node, text: str, setting: Setting) -> Node:
    """The expression with a leaf for each."""
    if "search" in root.ops:
        raise ProblemError(
            f"In {quote(text)}: `maximum`, `minimum` and `reaches` are allowed only in a question."
        )
    found = with_leaves(root)
    for leaf in leaves_in([found]):
        if cause := _fault(leaf.value, setting):
            raise ProblemError(f"In {quote(text)}: {cause}")
    return found


def _fault(term: Nonlocal, setting: Setting) -> str:
    what, dim = "a value at a point" if term.kind == "at" else "an integral", setting.space_dim
    fixed, inner = dict(term.place), term.integrand
    if setting.is_ordinary or dim in fixed:
        return f"{what} is taken at the present moment. Delays and memories are not allowed."
    if dim > 3 or isinstance(setting.domain, Sphere):
        return f"{what} is allowed here with up to three coordinates of space, and not on a sphere."
    if any(len(own.value.axes) > 1 or dim in own.value.axes for own in nodes.occurrences("u", [inner])):
        return f"{what} may hold the unknowns and their slopes in space, but no other derivative."
    if not inner.ops.isdisjoint({"dirac", "jump"}) or (
        "normal" in inner.ops and term.kind != "boundary_integral"
    ):
        return f"`delta`, `jump` and `normal` are not allowed in {what}."
    tests = [own.args[0] for own in nodes.occurrences("where", [inner])]
    is_moving = (own.degree or (own.depends_on(dim) and own.free != 1 << dim) for own in levels_of(tests))
    if term.part.degree or term.part.depends_on(dim) or (term.kind != "at" and any(is_moving)):
        return "the part of an integral must stay where it is. For an edge that moves, weigh with a steep `tanh`."
    if term.kind != "boundary_integral" and picks_a_surface(term.part):
        return (
            "a surface has no volume. Integrate over it with `boundary_integral(f, part)`, and divide by "
            "`boundary_integral(1, part)` for a mean."
        )
    if len(fixed) != dim * (term.kind == "at"):
        return (
            f"{what} needs {'every' if term.kind == 'at' else 'no'} coordinate of space. To join opposite sides, "
            "write `periodic in x`."
        )
    if fixed and not setting.contains(_unit_point(term, setting))[0]:
        return "the point is outside the domain."
    return ""


def _unit_point(term: Nonlocal, setting: Setting) -> np.ndarray:
    return setting.wrapped(setting.padded(setting.frame.to_unit(np.array([[own for _, own in term.place]]))))
