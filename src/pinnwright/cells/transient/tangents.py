"""The derivatives of a march along some directions of its data. They take its steps, with its factors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.cells.transient.context import LOWER, MarchContext
from pinnwright.cells.transient.motion import Motion
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Step
from pinnwright.cells.transient.records import Recorder
from pinnwright.cells.transient.remeshing import moved
from pinnwright.cells.transient.slabs import Slab, Slabs, in_time_alone
from pinnwright.cells.transient.start import first_tangents
from pinnwright.cells.transient.steps import Track
from pinnwright.contract import Tangents
from pinnwright.fields.composite import together
from pinnwright.language.perturbations import Directions
from pinnwright.problem.rows import Field


class MarchedTangents:
    """The tangents of the solution, and of its companions if they are to have bars."""

    def __init__(self, context: MarchContext, directions: Directions):
        self.context, self.directions, self.is_lost = context, directions, False
        self._states: list[Array] = []
        # By step, the solution and its tangents: (1 + directions, modes, unknowns), on cells or with no space.
        self._pieces: list[list[Array]] = [[] for _ in LOWER[: None if directions.has_bars else 1]]

    def move(self, tracks: Sequence[Track], lines: Sequence[OnSpace]) -> None:
        each = zip(self._states, tracks, lines, strict=False)
        self._states = [moved(own, track.lines, new) for own, track, new in each]  # type: ignore[arg-type]

    def follow(self, tracks: list[Track], steps: list[Step], recorder: Recorder, aim: float) -> None:
        """Take the steps that are about to be kept."""
        for i, (track, step, pieces) in enumerate(zip(tracks, steps, self._pieces, strict=False)):
            if i == len(self._states):
                self._states.append(first_tangents(self.context, track.lines, self.directions))
            if self.is_lost or not (own := track.tangent_step(step, self._states[i], self.directions, aim)):
                self.is_lost = True
                return
            self._states[i] = own.end.reshape(len(self.directions), -1)
            lines, modes = track.lines, [recorder.modes(track, each) for each in (step, own)]
            both = np.concatenate(modes, axis=1).swapaxes(0, 2)
            pieces.append(lines.system.space.field(both) if isinstance(lines, OnSpace) else both[0, ..., 0])

    def finished(self, ends: Array, motions: Sequence[Motion | None]) -> Tangents | None:
        """Return the tangents as fields. `ends` are those of all the steps, after the first one's start."""
        count = self.context.problem.setting.count

        def sums(pieces: list[Array]) -> Callable[[Array], Field]:
            return lambda weights: together(
                tuple(_sum(pieces[: len(ends) - 1], ends, motions, j, weights) for j in range(count))
            )

        return None if self.is_lost else Tangents(tuple(map(sums, self._pieces)))


def _sum(
    pieces: list[Array], ends: Array, motions: Sequence[Motion | None], unknown: int, weights: Array
) -> Field:
    if not isinstance(pieces[0], Polynomials):
        return in_time_alone(ends, np.tensordot(weights, np.stack(pieces, axis=1)[..., unknown], 1))
    modes = pieces[0].coefficients.shape[1]
    profiles = np.eye(weights[..., 0].size * modes).reshape(-1, *weights.shape[:-1], modes)

    def flattened(own: Polynomials) -> Polynomials:
        series = own.coefficients.reshape(-1, *own.coefficients.shape[-2:])
        none = np.zeros((len(series), *own.wall_gradients.shape[-3:]))
        return replace(own, coefficients=series, wall_gradients=none)

    functions = (flattened(own[:, :, unknown].combined(weights)) for own in pieces)
    return Slabs(tuple(map(Slab, ends, ends[1:], functions, repeat(np.moveaxis(profiles, 0, -2)), motions)))
