"""Seeded random problems with known solutions."""

from __future__ import annotations

import numpy as np

from manufactured import layered, series, smooth
from manufactured.case import Case, Units

__all__ = ["FAMILIES", "Case", "draw"]

# Each family, and how often it is drawn.
FAMILIES = {
    "smooth": (smooth.steady, 46),
    "heat": (smooth.heat, 9),
    "wave": (smooth.wave, 6),
    "torsion": (series.torsion, 5),
    "sector": (series.sector, 6),
    "hot_side": (series.hot_side, 4),
    "split_disc": (series.split_disc, 3),
    "quench": (series.quench, 4),
    "kink": (series.kink, 3),
    "string": (series.string, 3),
    "wall": (layered.wall, 3),
    "strata": (layered.strata, 3),
    "inclusion": (layered.inclusion, 3),
    "cooling_layers": (layered.cooling_layers, 2),
}
DIGITS = {
    1: 10,
    2: 10,
    3: 8,
}  # the tightest tolerance, by the number of coordinates: a run has seconds, not minutes
STARVED_SECONDS = (0.002, 0.1)  # from before the first fit ends to about the median solve


def draw(seed: int, family: str | None = None) -> Case:
    """The problem with this seed. Every third is starved of time."""
    rng = np.random.default_rng(seed)
    shares = np.array([share for _, share in FAMILIES.values()])
    drawn = str(rng.choice(list(FAMILIES), p=shares / shares.sum()))
    units = Units.random(rng)
    draft = FAMILIES[family or drawn][0](rng, units)
    tol = 10 ** -rng.uniform(2, DIGITS[len(draft.probe) + draft.timed])
    seconds = float(np.exp(rng.uniform(*np.log(STARVED_SECONDS)))) if seed % 3 == 2 else None
    return Case(seed, family or drawn, draft, units, rng.uniform(0.3, 1), tol, seconds)
