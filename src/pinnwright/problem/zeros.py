"""The points at which a formula changes sign, however thin the part of the domain that they bound."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.geometry.implicit import REACH, Implicit
from pinnwright.geometry.panels import evenly
from pinnwright.geometry.surfaces import placed
from pinnwright.language.evaluation import Program
from pinnwright.language.nodes import Node
from pinnwright.problem.regions import FAR, hidden_zeros
from pinnwright.problem.setting import Frame

STARTS = 1500  # of Newton's method, which finds a zero set however small, and of bisection, which finds jumps
LINE_STARTS = 8001  # the same for a formula in one coordinate, which may have many stripes
BESIDE = np.geomspace(1e-12, 1e-5, 8)  # steps from a zero: from inside the thinnest layer to past rounding
SUM_ROUNDING = 4 * np.finfo(float).eps  # of a sum, relative to its terms, each a few operations deep
NEWTON_STEPS = 60  # at a double zero each only halves the distance, and rounding takes about 50 halvings
HALVINGS = 54  # of a chord across the domain, down to rounding


def sign_changes(level: Node, implicit: Implicit, frame: Frame, used: list[int]) -> Array:
    """Points near the domain at which a formula passes or jumps across zero. It depends on the axes `used`."""
    dim, program = len(frame.origin), Program.of([level])
    starts = 2 * evenly(STARTS, dim) - 1
    if len(used) == 1:
        starts = placed(np.zeros((LINE_STARTS, dim)), used[0], np.linspace(-1, 1, LINE_STARTS))
    starts = np.concatenate([starts, hidden_zeros(level, frame)])
    reach = 1 if "call" in level.ops else REACH  # a table may end with the domain
    points = starts
    for _ in range(NEWTON_STEPS):
        value, slope = implicit.value_and_gradient(points)
        step = np.nan_to_num(slope * (value / (slope**2).sum(axis=1))[:, None], nan=FAR)
        points = (points - step).clip(-reach, reach)
    reached = points[(np.abs(step).max(axis=1) < 1e-14 + frame.clearance) | (value == 0)]

    def at(where: Array) -> Array:
        return np.broadcast_to(program(frame.to_user(where))[0], len(where))

    if len(used) == 1:  # a narrow stripe may end in a jump just beside the zero that it starts at
        step = 100 * (1e-12 + frame.grain) * np.eye(dim)[used[0]]
        starts = np.concatenate([starts, reached - step, reached + step]).clip(-reach, reach)
        starts = starts[np.unique(starts[:, used[0]], return_index=True)[1]]
    value = at(starts)
    chords = np.flatnonzero(value[:-1] * np.sign(value[1:]) < 0)
    a, b, sign = starts[chords], starts[chords + 1], np.sign(value[chords])
    for _ in range(HALVINGS):
        same = (np.sign(at((a + b) / 2)) == sign)[:, None]
        a, b = np.where(same, (a + b) / 2, a), np.where(same, b, (a + b) / 2)
    passed = reached[~_only_touches(level, reached, frame, used, reach)]
    return np.unique(np.concatenate([passed, a]), axis=0)


def _only_touches(level: Node, zeros: Array, frame: Frame, used: list[int], reach: float) -> Array:
    """Whether a formula has one sign all round each zero, as a square has. Such a zero separates nothing."""
    dim = zeros.shape[1]
    steps = np.multiply.outer(np.append(-BESIDE[::-1], BESIDE), np.eye(dim)[used])
    beside = (zeros[:, None, None] + steps).clip(-reach, reach)
    points = frame.to_user(beside.reshape(-1, dim))
    program = Program.of(level.terms)
    terms = np.array([np.broadcast_to(term, len(points)) for term in program(points)])
    total = terms.sum(axis=0)
    signs = np.where(np.abs(total) < SUM_ROUNDING * np.abs(terms).sum(axis=0), 0, np.sign(total))
    signs = signs.reshape(beside.shape[:-1])  # by zero, step and axis
    changes_sign = (signs > 0).any(axis=(1, 2)) & (signs < 0).any(axis=(1, 2))
    returns = (signs[:, 0] * signs[:, -1] > 0).any(axis=1)  # and does not stay zero, as a table may
    return returns & ~changes_sign
