"""Whether equations of the first order in time carry waves that they hardly damp, as Schrödinger's does."""

import numpy as np
from scipy.linalg import eigvals

from pinnwright.problem.problem import Problem

POINTS = 8  # at which the coefficients are frozen
WAVENUMBER = 100.0  # in unit coordinates: about the shortest wave that a few dozen cells follow
LIGHT_DAMPING = 0.2  # of its frequency: a wave that decays more slowly outlasts many steps


def has_short_waves(problem: Problem) -> bool:
    """Say whether a short plane wave exp(i k·x + λt) of the linearised equations turns much faster than it decays."""
    setting, points = problem.setting, problem.setting.scatter(POINTS)
    factors = np.append(1j * WAVENUMBER / setting.frame.scale[:-1], 1.0)
    # The symbols of the terms without a rate, and then of those with one.
    symbols = np.zeros((len(points), 2, setting.count, setting.count), complex)
    for e, form in enumerate(problem.statement.equations):
        slopes = form.slopes(points, about=problem.general_state)
        for (j, axes), coefficient in slopes.items():
            if j == e and len(axes) == 1 and axes[0] < setting.space_dim and (j, axes * 2) in slopes:
                continue  # Beside diffusion, this may be only the slope of a rough diffusivity.
            symbols[:, axes.count(setting.space_dim), e, j] += coefficient * factors[list(axes)].prod()
    symbols = np.nan_to_num(symbols / np.abs(symbols).max(axis=(1, 3), keepdims=True))
    exponents = np.concatenate([eigvals(-stiffness, mass) for stiffness, mass in symbols])
    exponents = exponents[np.isfinite(exponents)] * setting.frame.scale[-1]
    return bool((LIGHT_DAMPING * np.abs(exponents.imag) > 1 + np.abs(exponents.real)).any())
