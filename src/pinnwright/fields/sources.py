"""Functions that Newton's method can start from."""

import functools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.fields.composite import components
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.rows import Field, Rows, Source
from pinnwright.problem.setting import Frame


def of_formulas(formulas: Sequence[Node], frame: Frame) -> Source:
    def source(axes: tuple[int, ...], points: Array, inner: Array) -> Array:
        program = Program.of(functools.reduce(derivative, axes, node) for node in formulas)
        found = program(frame.to_user(points), None, None if inner is None else frame.to_user(inner))
        return np.array([np.broadcast_to(own, len(points)) for own in found])

    return source


def of_field(field: Field, own: Frame, frame: Frame) -> Source:
    """Return a solution in the frame `own` as a source for a problem in `frame`. Where it has no value it is zero."""

    def source(axes: tuple[int, ...], points: Array, inner: Array) -> Array:
        rows = own.unit_rows(Rows.derivative(own.to_unit(frame.to_user(points)), axes))
        return np.nan_to_num(np.array([part.apply(rows) for part in components(field)]))

    return source
