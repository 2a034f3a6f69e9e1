"""The state of an unfinished fit in a file: JSON and arrays, with no pickle, replaced whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright import __version__
from pinnwright.arrays import Array
from pinnwright.cells.rounds import CellPlan
from pinnwright.cells.transient.march import Reached
from pinnwright.cells.transient.records import StepRecord
from pinnwright.cells.tree import Tree
from pinnwright.contract import State
from pinnwright.errors import ProblemError, quote
from pinnwright.files.archive import Decoder, Encoder, read_archive, write_archive
from pinnwright.files.catalogue import SAVED, as_they_are
from pinnwright.files.output import PathLike, check_writable
from pinnwright.linalg import team
from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.networks.fitting.greedy_search import Search
from pinnwright.networks.fitting.levels import Levels
from pinnwright.networks.fitting.windows import Position, Window
from pinnwright.networks.units.design import Design
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.verification.evidence import Check

FORMAT = 7  # a checkpoint lasts for one version only, so this rises whenever a kept class changes
MANIFEST = "checkpoint"
REFUSAL = "Cannot resume from {}: {} Remove it, or name another file."
INTERVAL = 5.0  # seconds between writes, and so about the most work that is lost
WRITING_SHARE = 0.05  # of the time at most; a large state or a slow disk is written to less often
PROBES = 64  # points at which a problem's Python functions are compared
# Between those values on two machines: as a share of each, and of the largest.
ROUNDING, ROUNDING_OF_LARGEST = 1e-10, 1e-14
# The keys on which no fit depends. Any other, even one that is added later, makes it another problem.
INCIDENTAL = ("title", "ask", "exact", "solver", "measured")

KEPT = SAVED | as_they_are(
    *(Rows, Constraint, Check, Design, Levels, Search, Window, Position, CellPlan, Tree),
    *(StepRecord, Reached),
)


def digest(*values: Any) -> str:
    """Return a hash of anything that can be stored."""
    encoder = Encoder()
    found = hashlib.sha256(json.dumps([encoder.encode(values), encoder.objects]).encode())
    for array in encoder.arrays:
        found.update(array.tobytes())
    return found.hexdigest()


@dataclass(frozen=True, eq=False)
class Identity:
    """What a problem's solution depends on. Its title, questions and solver settings are no part of that."""

    text: str
    values: Array  # Python functions have no text, so they are known by the equations that they give

    @staticmethod
    def of(problem: Problem) -> Identity:
        spec, values = problem.spec, [np.zeros(0)]
        let = sorted((name, None if callable(value) else str(value)) for name, value in spec.let.items())
        keys = spec.as_keys() | {"let": let}
        texts = [(key, repr(value)) for key, value in keys.items() if key not in INCIDENTAL]
        if any(map(callable, spec.let.values())) and problem.is_linear_scalar:
            for constraint in spread_evenly(problem, PROBES, np.random.default_rng(0)):
                values.append(constraint.target)
                for rows in constraint.terms:
                    parts = rows.zeroth, rows.first, rows.diagonal, rows.mixed
                    values += [np.ravel(part) for part in parts if part is not None]
        return Identity(digest(texts, sorted(problem.setting.sheets.items())), np.concatenate(values))

    def matches(self, other: Identity) -> bool:
        """Compare two fingerprints to rounding, since a job may resume on another machine."""
        if self.text != other.text or self.values.shape != other.values.shape:
            return False
        noise = ROUNDING_OF_LARGEST * np.abs(self.values).max(initial=0.0)
        return np.allclose(self.values, other.values, rtol=ROUNDING, atol=noise, equal_nan=True)


class Checkpoint:
    """The file from which a solve resumes.

    `state` is what the file held at the start. Of several processes, all read and the leader writes.
    """

    def __init__(self, path: PathLike, identity: Identity, method: str):
        if not isinstance(path, str | os.PathLike):
            raise ProblemError(f"`checkpoint` is the name of a file, not {quote(path)}.")
        self.path, self.identity, self.method = path, identity, method
        check_writable(path)
        self.state: State = {}
        if os.path.exists(path) and os.path.getsize(path):
            self.state = read_archive(path, MANIFEST, self._unpacked, REFUSAL, "a checkpoint")
        self.notes: list[str] = []
        self.offered = False
        self._latest: Callable[[], State] | None = None
        self._due = 0.0

    def offer(self, state: Callable[[], State]) -> None:
        """The newest state. It is built and written only if a write is due, or else by `flush`."""
        self._latest, self.offered = state, True
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        started = time.monotonic()
        state, self._latest = self._latest, None
        if state is None or not team.is_leader():
            return
        try:
            self._write(state())
        except ProblemError as error:  # a full disk must not cost the fit as well
            self.notes.append(f"The checkpoint is not up to date: {error}")
        self._due = started + max(INTERVAL, (time.monotonic() - started) / WRITING_SHARE)

    def _write(self, state: State) -> None:
        encoder = Encoder(KEPT)
        manifest = {
            "format": FORMAT,
            "version": __version__,
            "problem": encoder.encode((self.identity.text, self.identity.values)),
            "method": self.method,
            "state": {name: encoder.encode(value) for name, value in state.items()},
            "objects": encoder.objects,
        }
        write_archive(self.path, MANIFEST, manifest, encoder.arrays)

    def _unpacked(self, manifest: dict[str, Any], arrays: list[Array]) -> State:
        version = manifest.get("version", "0.1.0")  # the first release did not say
        if (manifest["format"], version) != (FORMAT, __version__):
            raise ProblemError(f"it is from pinnwright {quote(version)}, and lasts for one version only.")
        decode = Decoder(manifest["objects"], arrays, KEPT).decode
        if not self.identity.matches(Identity(*decode(manifest["problem"]))):
            raise ProblemError("it is the checkpoint of another problem, or the data have changed.")
        if manifest["method"] != self.method:
            raise ProblemError("it was written by another method, or with other options or another seed.")
        return {name: decode(value) for name, value in manifest["state"].items()}
