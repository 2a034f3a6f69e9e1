"""The gradient flow of a finite network, integrated with steps that its stiffness does not limit."""

from collections.abc import Callable, Iterator

import numpy as np

from pinnwright.arrays import Array

TOLERANCE = 3e-3  # a step's error in the residual, relative to the residual; well under a plotted line
# Of the time to the next output. A ReLU unit can slide along its kink, where no step meets the tolerance;
# a floor ten times lower moved the risk by 1%.
SHORTEST = 1e-2


def gradient_flow(
    residual: Callable[[Array], Array], jacobian: Callable[[Array], Array], start: Array, times: Array
) -> Iterator[Array]:
    """The solution of dθ/dt = −grad |residual(θ)|² at each of the rising `times`, for few residuals.

    A step follows the linearised network's flow exactly. Its length is halved until two half steps
    agree with it.
    """

    def stepper(x: Array) -> Callable[[float], Array]:
        left, singular, right = np.linalg.svd(jacobian(x), full_matrices=False)
        singular = np.maximum(singular, np.finfo(float).eps * singular[0])
        share = left.T @ residual(x) / singular
        return lambda h: x + (np.expm1(-2 * singular**2 * h) * share) @ right

    x, now, length = start, 0.0, np.inf
    for end in times:
        shortest = SHORTEST * (end - now)
        while now < end:
            step, length = stepper(x), min(length, end - now)
            while True:
                moved = stepper(step(length / 2))(length / 2)
                after = residual(moved)
                error = np.linalg.norm(after - residual(step(length)))
                if error <= TOLERANCE * np.linalg.norm(after) or length <= shortest:
                    break
                length /= 2
            x = moved
            now = end if length >= end - now else now + length
            length *= 2
        yield x
