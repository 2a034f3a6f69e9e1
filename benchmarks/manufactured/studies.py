"""Eigenvalues, and constants that are fitted to readings."""

from __future__ import annotations

import numpy as np
from scipy.optimize import least_squares
from scipy.special import j0, j1, jn_zeros

from manufactured.case import Draft, Truth, Units

MOST_MODES = 12
ROUNDING = 1e-11  # of an eigenvalue, in coordinates that may be a thousand lengths from the origin


# Of the noise: a search stops about this near the best fit, and the estimate is for where it stops.
SETTLED = 0.01


def drum(rng: np.random.Generator, units: Units) -> Draft:
    """A rectangle or a disc. The known solution is the lowest mode, whose mean square is 1."""
    count, breadth = int(rng.integers(1, MOST_MODES)), rng.uniform(0.3, 1)
    if rng.random() < 0.5:
        squares = (np.pi / 2 * np.arange(1, MOST_MODES)) ** 2
        domain, spectrum = (
            units.box([-1, -breadth], [1, breadth]),
            np.add.outer(squares, squares / breadth**2),
        )

        def lowest(points: np.ndarray) -> np.ndarray:
            return 2 * np.cos(np.pi / 2 * points / [1, breadth]).prod(axis=1) / units.size
    else:
        zeros = np.array([jn_zeros(abs(order), 3) for order in range(-5, 6)])
        domain, spectrum = units.ball([0, 0], 1), zeros**2

        def lowest(points: np.ndarray) -> np.ndarray:
            return j0(zeros.min() * np.linalg.norm(points, axis=1)) / j1(zeros.min()) / units.size

    values = np.sort(spectrum, axis=None)[:count]
    return Draft(
        "-L^2*laplace(u) = lambda*u",
        domain,
        ["u = 0"],
        lowest,
        [0.1, 0.1],
        None,
        bounds=(),
        digits=6,
        study={"eigen": {"value": "lambda", "count": count}},
        answers={f"mode{i}": Truth(f"lambda[{i}]", own, ROUNDING * own) for i, own in enumerate(values)},
    )


def fitted_fin(rng: np.random.Generator, units: Units) -> Draft:
    """Its loss and its base's temperature, from starts up to 30 times off. The truth is the closed form's best fit."""

    def closed(constants: np.ndarray, p: np.ndarray) -> np.ndarray:
        rate = np.sqrt(constants[0])
        return constants[1] * np.cosh(rate * (1 - p)) / np.cosh(2 * rate)

    drawn, places, noise = 10 ** rng.uniform(-0.5, 1, 2), rng.uniform(-1, 1, 25), 10 ** rng.uniform(-4, -2)
    readings = rng.normal(closed(drawn, places), noise * drawn[1])
    best = least_squares(
        lambda own: closed(own, places) - readings, drawn, xtol=1e-15, ftol=1e-15, gtol=1e-15
    ).x
    measured = {"quantity": "u", "points": units.point(places[:, None]), "values": units.size * readings}
    starts = best * 30 ** rng.uniform(-1, 1, 2)
    return Draft(
        "L^2*u_xx = loss*u",
        units.box([-1], [1]),
        ["u = base*U on p == -1", "dn(u) = 0 on p == 1"],
        lambda points: closed(best, points[:, 0]),
        [0.3],
        None,
        bounds=(),
        digits=5,
        known_to=SETTLED * noise,
        study={"find": {"loss": starts[0], "base": starts[1]}, "measured": measured},
        answers={"found_loss": Truth("loss", best[0], 0.0), "found_base": Truth("base", best[1], 0.0)},
    )
