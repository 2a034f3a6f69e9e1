"""Residuals between a cell's points, where the solution passes a narrow feature of its own equations.

A latent heat or an end stop acts only in a thin range of the unknown, which a fit can step over with no residual at
any of its points. So the search closes in on the zeros and the extremes of each function that switches such a term.
"""

import functools
from collections.abc import Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.mosaic import Mosaic
from pinnwright.errors import ProblemError
from pinnwright.geometry.surfaces import grid
from pinnwright.language.nodes import Node, Partial, walk
from pinnwright.language.ranges import STEEP
from pinnwright.language.tests import levels_of
from pinnwright.newton.mesh import Mesh
from pinnwright.problem.forms import Form, State
from pinnwright.problem.rows import Rows
from pinnwright.tables import Table

MOST_SWITCHES = 40
BEYOND = 0.3  # of a function's spread at a cell's points: how much further it may go between them
GENTLE = 10.0  # a steep function whose argument changes less within a cell is seen by its points
FIRST_RADIUS, ZOOMS = 0.3, 14  # of the cell's half-width; the last radius is 1e-5 of it


def hidden_residuals(mesh: Mesh, coefficients: Sequence[Array], weight: Array) -> Array:
    """For each cell the largest weighted residual that the search meets. `weight` is (points inside, equations)."""
    inside, found = mesh.inside, np.zeros(len(mesh.volumes))
    equations, points = inside.problem.equations, inside.at.points[0]
    if not (switches := _switches(tuple(equations))):
        return found
    field = Mosaic.of(mesh.carved.atlas(), mesh.carved.cells, coefficients)
    starts, state = list[tuple[int, int, int]](), _state(field, equations[0], points, inside.cells[0])
    for i, (switch, least_spread) in enumerate(switches):
        levels = switch.residual(points, None, None, state)
        for span in inside.spans:
            own = levels[span]
            spread = np.ptp(own)
            if spread > least_spread and own.min() - BEYOND * spread <= 0 <= own.max() + BEYOND * spread:
                starts += [(i, way, span.start + int(_scores(own, way).argmax())) for way in (-1, 0, 1)]
    if starts:
        which, ways, firsts = np.array(starts).T
        misses = _closed_in(mesh, field, [switch for switch, _ in switches], which, ways, firsts)
        np.maximum.at(found, inside.cells[0, firsts], np.linalg.norm(weight[firsts] * misses, axis=1))
    return found


@functools.lru_cache(maxsize=4)
def _switches(equations: tuple[Form, ...]) -> list[tuple[Form, float]]:
    """The functions of the solution near whose zeros a term changes, each with the spread that is worth a search."""
    roots = [form.smooth for form in equations]
    found: dict[Node, float] = {node.args[0]: GENTLE for node in walk(roots) if node.op in STEEP}
    found |= dict.fromkeys(levels_of(roots), 0.0)
    for call in walk(roots):
        if call.op == "call" and isinstance(table := call.value[0], Table):
            found |= {
                a - float(bend): 0.0 for i, a in enumerate(call.args) if a.degree for bend in table.bends(i)
            }
    own = [(node, spread) for node, spread in found.items() if node.degree][:MOST_SWITCHES]
    return [(Form(node, "", equations[0].frame), spread) for node, spread in own]


def _scores(levels: Array, ways: Array | int) -> Array:
    """Highest at the least value for a way of -1, at the zero for 0, and at the greatest for 1."""
    return np.nan_to_num(np.where(ways, ways * levels, -np.abs(levels)), nan=-np.inf)


def _state(field: Mosaic, form: Form, points: Array, cells: Array) -> State:
    @functools.cache
    def derivative(axes: tuple[int, ...]) -> Array:
        return field.apply(form.frame.unit_rows(Rows.derivative(points, axes, cells)))

    def state(partial: Partial) -> Array:
        return derivative(partial.axes)[partial.unknown]

    return state


def _closed_in(
    mesh: Mesh, field: Mosaic, switches: list[Form], which: Array, ways: Array, firsts: Array
) -> Array:
    """(searches, equations): the largest residuals on the way, from these of the points inside."""
    equations, centres, cells = (
        mesh.inside.problem.equations,
        mesh.inside.at.points[0, firsts],
        mesh.inside.cells[0, firsts],
    )
    count, dim = centres.shape
    stencil = grid(-np.ones(dim), np.ones(dim), 5 if dim < 3 else 3)
    owners, visited = np.repeat(cells, len(stencil)), []
    for zoom in range(ZOOMS):
        points = centres[:, None] + FIRST_RADIUS / 2**zoom * field.halves[cells, None] * stencil
        is_own = (field.atlas.locate(points.reshape(-1, dim))[0] == owners).reshape(count, -1)
        is_own &= (np.abs(points - field.centres[cells, None]) < field.halves[cells, None]).all(axis=2)
        visited.append(np.where(is_own[..., None], points, centres[:, None]))
        flat, levels = visited[-1].reshape(-1, dim), np.zeros(is_own.shape)
        state = _state(field, equations[0], flat, owners)
        for i in set(which.tolist()):
            levels[which == i] = switches[i].residual(flat, None, None, state).reshape(count, -1)[which == i]
        centres = visited[-1][np.arange(count), _scores(levels, ways[:, None]).argmax(axis=1)]
    flat = np.concatenate(visited, axis=1).reshape(-1, dim)
    state = _state(field, equations[0], flat, np.repeat(cells, ZOOMS * len(stencil)))
    try:
        misses = np.column_stack([form.residual(flat, None, None, state) for form in equations])
    except ProblemError:  # past the end of a table, which the check at fresh points reports
        return np.zeros((count, len(equations)))
    return np.abs(np.nan_to_num(misses, posinf=0, neginf=0)).reshape(count, -1, len(equations)).max(axis=1)
