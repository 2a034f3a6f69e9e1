"""Integrals over patches: adaptive Gauss rules where they converge, quasi-Monte Carlo elsewhere."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.geometry.gauss import cube_rule
from pinnwright.geometry.panels import Panels, numbered
from pinnwright.geometry.patches import Placed

ORDERS = {0: (1, 1), 1: (12, 8), 2: (12, 8), 3: (10, 7)}  # by dimension: Gauss nodes, and those of the check
BUDGET = 150_000  # evaluations for one patch
FINEST = 1e-7  # no panel this small is split
FINEST_AT_END = 2e-5  # the warp squares this; any smaller and a node would round onto a singular corner
DIVERGING = 0.08  # on the last panel the two rules differ by 0.12 for 1/r, and by 0.02 for r^-0.75
NOTICEABLE = 1e-3  # of the integral's size: a smaller difference there is no sign of divergence
SLOWEST = 0.99  # the ratio of one round's gain to the last that stands for any slower fall, as of a logarithm
SLIGHT = 1e-5  # of the integral: a round that gains less is resolving a layer, and no strong singularity
TAIL_SAFETY = 1.5  # the ratio is still settling when the rounds end
FEW_PANELS = 16  # on a curve, fewer are split twice more, since a call costs more than its points
REPLICATES = 8  # independent scrambles, whose spread gives the error
QMC_POINTS = 2**12
QMC_SHARE, QMC_MOST = 0.25, 64  # a mask that keeps less than this share has more points, up to so many times
QMC_IN_A_PANEL = 16  # at least
STUDENT = 5.4  # Student's t for 7 degrees of freedom at 99.9%

Integrand = Callable[[Placed], Array]  # (k, n): the first of the k functions drives the refinement


def integrate(
    integrand: Integrand, pieces: list[Panels], accuracy: float = 1e-13, budget: int = BUDGET
) -> tuple[Array, float]:
    """The k integrals, and the error of the first. `accuracy` is relative to the integral of its size."""
    results = [
        _gauss(integrand, panels, accuracy, budget)
        if panels.patch.smooth and panels.patch.dim in ORDERS
        else _quasi_monte_carlo(integrand, panels)
        for panels in pieces
    ]
    return sum(value for value, _ in results), float(sum(error for _, error in results))


def tail_of(estimates: list[float]) -> float:
    """Return what further rounds of bisection may add to the estimates of an integral that has not settled.

    At a strong singularity two rules err alike, but the rounds' gains form a geometric series, whose rest this is.
    """
    gains = np.diff(estimates[-4:])
    is_series = len(gains) == 3 and (gains[1:] * gains[:-1] > 0).all()
    if not is_series or abs(gains[-1]) < SLIGHT * abs(estimates[-1]):
        return 0.0
    ratio = min(SLOWEST, *(gains[1:] / gains[:-1]))
    return float(TAIL_SAFETY * abs(gains[-1]) * ratio / (1 - ratio))


def _weighted(integrand: Integrand, placed: Placed) -> Array:
    kept = placed.density > 0
    values = integrand(Placed(*(None if part is None else part[kept] for part in placed)))
    full = np.zeros((len(values), len(kept)))
    full[:, kept] = values * placed.density[kept]
    return full


def _gauss(integrand: Integrand, panels: Panels, accuracy: float, budget: int) -> tuple[Array, float]:
    dim = panels.patch.dim
    order, check_order = ORDERS[dim]
    nodes, weights = cube_rule((True,) * dim, order)
    check_nodes, check_weights = cube_rule((True,) * dim, check_order)
    nodes = np.concatenate([nodes, check_nodes])
    total, error, size, spent = 0.0, 0.0, 0.0, (1 - len(panels)) * len(nodes)  # The given panels are free.
    estimates, is_cut_short = list[float](), False
    while len(panels):
        cube = (panels.low[:, None] + panels.size[:, None] * nodes).reshape(len(panels) * len(nodes), dim)
        values = _weighted(integrand, panels.place(cube)).reshape(-1, len(panels), len(nodes))
        values *= panels.size.prod(axis=1)[:, None]
        main, check = np.split(values, [len(weights)], axis=2)
        sums = main @ weights
        errors = np.abs(sums[0] - check[0] @ check_weights)
        size = size or float((np.abs(main[0]) @ weights).sum())
        spent += len(cube)
        at_end = (panels.low == 0) | (panels.low + panels.size == 1)
        can_split = panels.size > np.where(at_end, FINEST_AT_END, FINEST)
        is_last = (at_end & ~can_split).any(axis=1)
        if (is_last & (errors > DIVERGING * np.abs(sums[0])) & (errors > NOTICEABLE * size)).any():
            error = np.inf
        is_unsure = errors > accuracy * size / 4
        more = is_unsure & can_split.all(axis=1)
        cost_of_split = 2**dim * len(nodes)
        affordable = 0 if clock.is_late() else max(0, budget - spent) // 2 // cost_of_split
        more[np.argsort(-errors)[affordable:]] = False
        if not is_cut_short:  # later rounds halve only some of the panels, and so gain less
            estimates.append((total + sums.sum(axis=1))[0])
            is_cut_short = bool((is_unsure & ~more).any())
        total, error = total + sums[:, ~more].sum(axis=1), error + errors[~more].sum()
        panels = panels[more].split(np.ones((more.sum(), dim), bool))
        if dim == 1 and len(panels) < FEW_PANELS:
            for _ in range(2):
                panels = panels.split(panels.size > FINEST_AT_END)
    return total, 2 * error + 4e-16 * size + is_cut_short * tail_of(estimates)


def _quasi_monte_carlo(integrand: Integrand, panels: Panels) -> tuple[Array, float]:
    from scipy.stats import qmc

    volume = panels.size.prod(axis=1)
    share = np.mean(panels.place(np.random.default_rng(0).random((QMC_POINTS, panels.patch.dim))).density > 0)
    most = 1 if clock.is_late() or panels.patch.dim > 3 else QMC_MOST
    more = np.clip(QMC_SHARE / (share + 1e-9), 1, most)
    counts = 2 ** np.ceil(np.log2(np.maximum(more * QMC_POINTS * volume, QMC_IN_A_PANEL))).astype(int)
    panel, rank = numbered(counts)
    estimates = []
    for seed in range(REPLICATES):
        within = qmc.Sobol(panels.patch.dim, rng=seed).random(counts.max())[rank]
        within += 2.0**-31  # the points are cut to 30 bits, a bias that no spread would show
        placed = panels.place(panels.low[panel] + panels.size[panel] * within)
        estimates.append(_weighted(integrand, placed) @ (volume / counts)[panel])
    found = np.array(estimates)
    size = np.abs(found[:, 0]).max() or 1.0  # in high dimension a volume's square is out of range
    spread = size * (found[:, 0] / size).std(ddof=1) / np.sqrt(REPLICATES)
    return found.mean(axis=0), float(STUDENT * spread + 1e-14 * abs(found[0, 0]))
