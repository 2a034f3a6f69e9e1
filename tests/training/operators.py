"""Random operators, and the truth about them from full Hessians."""

import numpy as np

from pinnwright.arrays import load_jax
from pinnwright.networks.training.objective import LinearResiduals
from pinnwright.problem.rows import Rows

jax = load_jax()
jnp = jax.numpy


def random_rows(rng, count, dimension, order=2):
    pairs = tuple((i, j) for i in range(dimension) for j in range(i + 1, dimension)) if order == 2 else ()
    return Rows(
        rng.uniform(-0.9, 0.9, (count, dimension)),
        rng.standard_normal(count),
        rng.standard_normal((count, dimension)) if order else None,
        rng.standard_normal((count, dimension)) if order == 2 else None,
        rng.standard_normal((count, len(pairs))) if pairs else None,
        pairs,
    )


def by_hessian(field, rows):
    """Second-order rows applied by differentiating the field's values."""

    def value(x):
        return field.apply(Rows.derivative(x[None]))[0]

    def parts(x):
        return value(x), jax.grad(value)(x), jax.hessian(value)(x)

    u, gradient, hessian = map(np.asarray, jax.jit(jax.vmap(parts))(rows.points))
    total = rows.zeroth * u + (rows.first * gradient).sum(1) + np.einsum("ni,nii->n", rows.diagonal, hessian)
    return total + sum(rows.mixed[:, k] * hessian[:, i, j] for k, (i, j) in enumerate(rows.pairs))


def on_line(points, derivatives=0):
    return Rows.derivative(np.array(points, dtype=float).reshape(-1, 1), (0,) * derivatives)


def interval_equations():
    """Cheng, Chen and Lin's (362) to (365)."""
    inside = on_line(np.linspace(-0.8, 0.8, 9), 2)
    return [LinearResiduals.mean_square(on_line([-1, 1]), 0.0), LinearResiduals.mean_square(inside, 2.0)]
