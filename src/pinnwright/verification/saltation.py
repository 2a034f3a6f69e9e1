"""How errors grow where a test on the unknowns makes their rates jump, in ordinary equations of first order.

An error is a delay in reaching the test, and so is multiplied by the rate after it over the rate before. That ratio
is an eigenvalue of the saltation matrix. The linearised equations lack it, since no point lies on the test.
"""

from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import order_of
from pinnwright.language.tests import levels_of
from pinnwright.newton.fit import NewtonFit
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.forms import Form, State
from pinnwright.problem.rows import Rows

HALVINGS = 30  # of the way through a cell: the two sides of a test then differ in nothing else
# Of a level's mean rate in its cell: a smaller jump comes only from where the two sides were read.
CONTINUOUS = 1e-3
STEP = 1e-7  # in unit time, for the rate of a test's level


def gains_by_slab(problem: Coupled, slabs: Sequence[NewtonFit]) -> Array:
    """For each slab, the most that the tests so far have multiplied any error by."""
    gains = np.ones(len(slabs))
    if not problem.setting.is_ordinary or (problem.structure.time_orders != 1).any():
        return gains
    roots = [form.smooth for form in problem.equations]
    levels = [
        Form(node, "", problem.frame) for node in levels_of(roots) if node.degree and not order_of([node])
    ]
    if not levels:
        return gains
    path = _path(slabs)
    ratios = np.prod([_ratios(problem, level, path) for level in levels], axis=0)
    owners = np.repeat(np.arange(len(slabs)), [len(fit.cells.carved.cells) for fit in slabs])
    gain = 1.0
    for slab, ratio in zip(owners.tolist(), ratios.tolist(), strict=True):
        before, gain = gain, max(1.0, gain * ratio)
        gains[slab] = max(gains[slab], before, gain)
    return gains


def _path(slabs: Sequence[NewtonFit]) -> Array:
    """(1 + cells, 1 + unknowns): the unit time and the unknowns, at the start and at the end of each cell."""
    parts = list[Array]()
    for fit in slabs:
        cells = fit.cells.carved.cells
        times, numbers = [cell.tile.high for cell in cells], list(range(len(cells)))
        if not parts:
            times, numbers = [cells[0].tile.low, *times], [0, *numbers]
        values = fit.cells.field.apply(Rows.derivative(np.array(times), region=np.array(numbers)))
        parts.append(np.column_stack([times, values.T]))
    return np.concatenate(parts)


def _ratios(problem: Coupled, level: Form, path: Array) -> Array:
    """For each cell: the level's rate just after it passes zero, over that just before; 1 if it does not."""
    signs, found = _value(level, path) > 0, np.ones(len(path) - 1)
    crossed = np.flatnonzero(signs[:-1] != signs[1:])
    if not len(crossed):
        return found
    before, after = path[crossed], path[crossed + 1]
    mean = (_value(level, after) - _value(level, before)) / (after - before)[:, 0]
    for _ in range(HALVINGS):
        middle = (before + after) / 2
        side = (_value(level, middle) * np.where(signs[crossed], -1, 1))[:, None]  # at 0 it may be either
        before, after = np.where(side < 0, middle, before), np.where(side > 0, middle, after)
    old, new = _rate(problem, level, before), _rate(problem, level, after)
    has_jumped = (np.abs(new - old) > CONTINUOUS * np.abs(mean)) & (old != 0)  # an error at rest is no delay
    found[crossed[has_jumped]] = np.abs(new[has_jumped] / old[has_jumped])
    return found


def _at_rest(places: Array) -> State:
    """The unknowns of some rows of a path, with no rates."""
    return lambda partial: places[:, 1 + partial.unknown] * (not partial.axes)


def _value(form: Form, places: Array) -> Array:
    return form.residual(places[:, :1], None, None, _at_rest(places))


def _rate(problem: Coupled, level: Form, places: Array) -> Array:
    """Of a level in unit time, as the equations move it."""
    capacities = np.zeros((len(places), problem.setting.count, problem.setting.count))
    for row, form in enumerate(problem.equations):
        for unknown, axes, coefficient in form.linearised(places[:, :1], state=_at_rest(places))[0]:
            capacities[:, row, unknown] += coefficient * bool(axes)
    forces = -np.column_stack([_value(form, places) for form in problem.equations])
    rates = (np.linalg.pinv(np.nan_to_num(capacities)) @ forces[..., None])[..., 0] * problem.frame.scale[0]
    step = STEP * np.column_stack([np.ones(len(places)), rates])
    return (_value(level, places + step) - _value(level, places)) / STEP
