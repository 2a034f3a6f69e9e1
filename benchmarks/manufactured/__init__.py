"""Seeded random problems with known solutions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from manufactured import (
    coupled,
    demanding,
    layered,
    modes,
    narrow,
    parts,
    series,
    smooth,
    studies,
    transients,
)
from manufactured.case import Case, Units

__all__ = ["FAMILIES", "REWRITINGS", "Case", "draw", "rewritings_of"]

# Each family, and how often it is drawn.
FAMILIES = {
    "smooth": (smooth.steady, 20),
    "heat": (smooth.heat, 5),
    "wave": (smooth.wave, 3),
    "torsion": (series.torsion, 3),
    "sector": (series.sector, 3),
    "hot_side": (series.hot_side, 2),
    "split_disc": (series.split_disc, 2),
    "quench": (series.quench, 3),
    "kink": (series.kink, 2),
    "string": (series.string, 2),
    "wall": (layered.wall, 2),
    "laminate": (layered.laminate, 3),
    "strata": (layered.strata, 2),
    "inclusion": (layered.inclusion, 2),
    "cooling_layers": (layered.cooling_layers, 2),
    "spiked_table": (narrow.spiked_table, 4),
    "bumps": (narrow.bumps, 5),
    "heaters": (narrow.heaters, 3),
    "resonant": (modes.resonant, 4),
    "trap": (modes.trap, 2),
    "growing": (modes.growing, 4),
    "ill_posed": (modes.ill_posed, 8),
    "perforated": (parts.perforated, 2),
    "buried_chip": (parts.buried_chip, 3),
    "chequered": (parts.chequered, 2),
    "pulse": (transients.pulse, 3),
    "logged": (transients.logged, 3),
    "carried": (transients.carried, 2),
    "quenched_plate": (transients.quenched_plate, 2),
    "bratu": (coupled.bratu, 3),
    "hot_conductor": (coupled.hot_conductor, 3),
    "front": (coupled.front, 3),
    "oscillators": (coupled.oscillators, 2),
    "consolidation": (coupled.consolidation, 2),
    "cantilever": (coupled.cantilever, 3),
    "notch": (coupled.notch, 2),
    "wake": (coupled.wake, 2),
    "loaded_plate": (coupled.loaded_plate, 2),
    "runaway": (coupled.runaway, 2),
    "angle_bar": (demanding.angle_bar, 2),
    "bead": (demanding.bead, 2),
    "saturating": (demanding.saturating, 3),
    "switch": (demanding.switch, 3),
    "contact": (demanding.contact, 3),
    "doses": (demanding.doses, 3),
    "drum": (studies.drum, 3),
    "fitted_fin": (studies.fitted_fin, 3),
}
# The tightest tolerance, by the number of coordinates: a run has seconds, not minutes.
DIGITS = {1: 10, 2: 10, 3: 8}
REWRITINGS = "nonlinear", "units", "rotation"
STARVED_SECONDS = (0.002, 0.3)  # from before the first fit ends to about the median solve


def draw(seed: int, family: str | None = None, rewriting: str = "") -> Case:
    """The problem with this seed, as drawn or in one of the `REWRITINGS`. Every third is starved of time."""
    rng = np.random.default_rng(seed)
    shares = np.array([share for _, share in FAMILIES.values()])
    drawn = str(rng.choice(list(FAMILIES), p=shares / shares.sum()))
    units, other = Units.random(rng), np.random.default_rng([seed, 2])
    if rewriting == "units":
        units = Units.unusual(other)
    if rewriting == "rotation":
        units = replace(units, angle=other.uniform(0, 2 * np.pi))
    draft = FAMILIES[family or drawn][0](rng, units)
    tol = 10 ** -rng.uniform(2, min(draft.digits, DIGITS[len(draft.probe) + draft.timed]))
    seconds = float(np.exp(rng.uniform(*np.log(STARVED_SECONDS)))) if seed % 3 == 2 else None
    case = Case(seed, family or drawn, draft, units, rng.uniform(0.3, 1), tol, seconds, rewriting)
    return case.made_nonlinear() if rewriting == "nonlinear" else case


def rewritings_of(case: Case) -> list[str]:
    """The ways of writing a problem that it admits, which all leave its answers as they are."""
    admits = {"nonlinear": "eigen" not in case.draft.study, "units": True, "rotation": case.draft.can_turn}
    return [rewriting for rewriting in REWRITINGS if admits[rewriting]]
