"""The eigenvalues of a kernel on spheres and tori, under the uniform probability measure."""

import numpy as np
import scipy.special

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError
from pinnwright.networks.training.kernels import Kernel
from pinnwright.networks.training.options import check_count
from pinnwright.problem.rows import Rows

SPHERE_NODES = 400  # beyond the degree asked for; enough for the slow decay of a ReLU kernel
TORUS_NODES = 48  # an axis, beyond twice the degree; the tanh kernel's modes are under 1e-12 by then
MOST_TORUS_POINTS = 4_000_000
INVARIANCE = 1e-8  # relative; far above the kernels' own errors


def _profile(kernel: Kernel, points: Array, moved: Array, symmetry: str) -> Array:
    """K(first point, each point), which must be the same after the isometry that gives `moved`."""
    kernel = kernel.prepared(points)
    values, again = (kernel.matrix(Rows.derivative(x), Rows.derivative(x[:1]))[:, 0] for x in (points, moved))
    if not np.allclose(values[: len(again)], again, rtol=0, atol=INVARIANCE * abs(values).max()):
        raise ProblemError(
            f"The kernel changes under {symmetry}, so the harmonics are not its eigenfunctions."
        )
    return values


def sphere_spectrum(kernel: Kernel, dimension: int, degree: int) -> Array:
    """The eigenvalue on the spherical harmonics of each degree up to `degree`, by the Funk-Hecke formula.

    On the ring, `dimension` = 1, this means K = Σ λ_|k| exp(ikθ) over all integers k.
    """
    check_count("dimension", dimension)
    check_count("degree", degree)
    a = dimension / 2 - 1
    cos, weights = scipy.special.roots_jacobi(degree + SPHERE_NODES, a, a)
    points = np.zeros((len(cos) + 1, dimension + 1))
    points[:, 0] = np.append(1.0, cos)
    points[:, 1] = np.sqrt(1 - points[:, 0] ** 2)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((dimension + 1,) * 2))[0]
    values = _profile(kernel, points, points @ rotation, "rotations")[1:]
    k = np.arange(degree + 1)[:, None]
    zonal = scipy.special.eval_jacobi(k, a, a, cos) / scipy.special.eval_jacobi(k, a, a, 1.0)
    return zonal @ (weights * values) / weights.sum()


def torus_spectrum(kernel: Kernel, dimension: int, degree: int) -> Array:
    """The eigenvalue on exp(i k·θ), indexed by k from 0 to `degree` along each of `dimension` axes.

    The kernel sees the torus as (cos θ, sin θ). Modes that share |k|² need not share an eigenvalue.
    """
    check_count("dimension", dimension)
    check_count("degree", degree)
    side = 2 * degree + TORUS_NODES
    if side**dimension > MOST_TORUS_POINTS:
        raise ProblemError(
            f"A grid of {side}^{dimension} points is too large: lower `dimension` or `degree`."
        )
    angles = 2 * np.pi / side * np.indices((side,) * dimension).reshape(dimension, -1).T
    shifted = angles[: side * side] + np.random.default_rng(0).uniform(0, 2 * np.pi, dimension)
    points, moved = (np.concatenate([np.cos(a), np.sin(a)], axis=1) for a in (angles, shifted))
    values = _profile(kernel, points, moved, "shifts of the angles").reshape((side,) * dimension)
    return np.fft.fftn(values, norm="forward").real[(slice(degree + 1),) * dimension]
