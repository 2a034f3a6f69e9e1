"""What may be added to any solution of a coupled problem: the level of a pressure, or a rigid motion."""

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.calculus import coefficients_of, smooth_part, variations
from pinnwright.language.nodes import Node
from pinnwright.problem.degenerate import continued, tables_in
from pinnwright.problem.forms import Form
from pinnwright.problem.sides import Walls
from pinnwright.problem.starts import places_of
from pinnwright.problem.statement import Statement

FREE = 1e-10  # of the largest singular value; rounding leaves less, and a weak spring more
MOST_POINTS = 300  # of one form; far fewer tell a linear function
ANY_RATE = 1.2345678  # in unit time, at which a mode is taken to grow. No equation has it by chance
SCALINGS = 4  # of rows and then columns; each scaling of the one unsettles the other less


def free_modes(problem: Statement, state: list[Node], walls: Walls | None = None) -> Array:
    """(k, unknowns, 1 + d): functions a + b·x of the unit coordinates, that no form feels at a general `state`.

    In time, such a mode may be added with any factor at each moment. Only its part in the unknowns with no rate is
    given, since the others then follow from their start.
    """
    count, axes, scale = problem.setting.count, list(problem.space_axes), problem.frame.scale
    rows = []
    initial = [condition.form for condition in problem.initial]
    places = [at for at in places_of(problem, walls) if at.form not in initial]
    places += [at._replace(form=at.form.spread_out) for at in places if at.form.spread_out is not at.form]
    for form, points, normals in places:
        some = slice(None, None, 1 + len(points) // MOST_POINTS)
        points, normals = points[some], None if normals is None else normals[some]
        row = np.zeros((len(points), count, 1 + len(axes)))
        if tables_in([form.node]):  # The state may be past the end of one.
            form = Form(continued(form.node), form.text, form.frame)
        for (j, along), coefficient in form.slopes(points, normals, state).items():
            coefficient = np.nan_to_num(coefficient, posinf=0, neginf=0)
            in_space = [axis for axis in along if axis != problem.time]
            coefficient = coefficient * (ANY_RATE / scale[-1]) ** (len(along) - len(in_space))
            if not in_space:
                row[:, j] += coefficient[:, None] * np.column_stack([np.ones(len(points)), points[:, axes]])
            elif len(in_space) == 1:
                row[:, j, 1 + in_space[0]] += coefficient / scale[in_space[0]]
        rows.append(row.reshape(len(points), -1))
    on_sheets = (delta.args[0] for form in problem.equations for delta in coefficients_of("delta", form.node))
    felt = {j for flux in on_sheets for j, axes in variations(smooth_part(flux)) if not axes}
    felt |= {j for term in problem.nonlocal_terms for j, axes in variations(term.integrand) if not axes}
    for j in felt.union(*(contact.levels_felt for contact in problem.contacts)):
        rows.append(np.kron(np.eye(count)[j], np.eye(1 + len(axes))))
    for condition in problem.placed("periodic"):
        rows.append(np.kron(np.eye(count), np.eye(1 + len(axes))[1 + condition.axis]))
    modes = _null_space(np.concatenate(rows)).reshape(-1, count, 1 + len(axes))
    sizes = np.abs(modes).max(axis=(1, 2))
    modes[:, problem.structure.time_orders > 0] = 0
    return modes[np.abs(modes).max(axis=(1, 2)) > FREE * sizes]


def equilibrated(matrices: Array) -> tuple[Array, Array, Array]:
    """Scale the rows and the columns of some matrices alike, since each has its own units. Return those factors too."""
    factors: list[Array] = [1.0, 1.0]
    for axis in (-1, -2) * SCALINGS:
        sizes = np.abs(matrices).max(axis=axis, keepdims=True)
        sizes[sizes < np.finfo(float).tiny] = 1.0
        matrices, factors[axis] = matrices / sizes, factors[axis] / sizes
    return matrices, factors[-1], factors[-2]


def _null_space(matrix: Array) -> Array:
    matrix, _, (columns,) = equilibrated(matrix)
    tall = np.pad(matrix, ((0, len(columns)), (0, 0)))  # so that every direction has a singular value
    _, singular, directions = np.linalg.svd(tall, full_matrices=False)
    return directions[singular <= FREE * singular[0]] * columns
