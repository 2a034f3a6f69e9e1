"""The problem as users give it: a statement that has been checked, with its questions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.shapes import Shape
from pinnwright.problem import checks, coupled_checks
from pinnwright.problem.corners import Corner, find_corners
from pinnwright.problem.coupled import Coupled
from pinnwright.problem.features import Feature, find_features
from pinnwright.problem.forms import NotPlain
from pinnwright.problem.queries import Query
from pinnwright.problem.sides import Side, at_time
from pinnwright.problem.spec import KEYS, Spec, read_file, refuse_unknown_keys
from pinnwright.problem.stand_in import StandIn
from pinnwright.problem.starts import general_state, starts_of
from pinnwright.problem.statement import Statement


class Problem(Statement):
    """Equations with their domain and conditions. The arguments are the file's keys.

    Bad input raises `ProblemError`. Data files are looked for in `folder`. One real linear equation of order two is
    a statement itself. Anything else is held in `coupled`, with its `starts` and its `stand_in`.
    """

    coupled: Coupled | None = None

    def __init__(
        self,
        equation: str | Sequence[str],
        domain: str | Shape | None = None,
        conditions: Sequence[str] | str = (),
        *,
        unknown: str | Sequence[str] = "u",
        time: Sequence[float | str] | None = None,
        let: Mapping[str, Any] | None = None,
        ask: Mapping[str, str] | None = None,
        solver: Mapping[str, Any] | None = None,
        title: str = "",
        exact: str | Sequence[str] | None = None,
        guess: str | float | Sequence[str | float] | None = None,
        folder: str | os.PathLike[str] = ".",
        **misspelt: Any,
    ):
        started = perf_counter()
        refuse_unknown_keys(misspelt, KEYS)
        spec = Spec.checked(
            equation=equation,
            domain=domain,
            conditions=conditions,
            unknown=unknown,
            time=time,
            let=let,
            ask=ask,
            solver=solver,
            title=title,
            exact=exact,
            guess=guess,
        )
        try:
            self._read_plain(spec, folder)
        except NotPlain:
            vars(self).clear()
            self._read_coupled(spec, folder)
        scope = self.setting.scope
        self.exact = (
            None if spec.exact is None else scope.converted(spec.exact, lambda v: scope.one_each(v, "exact"))
        )
        for name, definition in self.spec.let.items():  # a slip in a name that nothing uses yet
            if isinstance(definition, str):
                self.setting.scope.build(name)
        self.questions = {name: Query(text, self.setting) for name, text in self.spec.ask.items()}
        self.reading_seconds = perf_counter() - started

    def _read_plain(self, spec: Spec, folder: str | os.PathLike[str]) -> None:
        if len(spec.equations) + len(spec.unknowns) > 2 or not spec.domain:
            raise NotPlain
        super().__init__(spec, folder)
        checks.check(self)

    def _read_coupled(self, spec: Spec, folder: str | os.PathLike[str]) -> None:
        self.coupled = coupled = Coupled(spec, folder)
        self.spec, self.setting, self.notes, self.doubts = (
            spec,
            coupled.setting,
            coupled.notes,
            coupled.doubts,
        )
        coupled_checks.check_equations(coupled)
        self.starts = list(starts_of(coupled))
        coupled_checks.check_data(coupled, self.starts)
        self.stand_in = StandIn(coupled, self.starts[0])
        if not self.setting.is_ordinary:
            coupled_checks.check_cover(coupled, self.stand_in, general_state(coupled, self.starts[0]))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, let: Mapping[str, Any] | None = None) -> Problem:
        """Read a problem file. `let` overrides values that the file defines."""
        keys = read_file(Path(path))
        defined = keys.get("let", {})
        for name, value in (let or {}).items() if isinstance(defined, dict) else ():
            if name not in defined:
                raise ProblemError(f"Cannot set the unknown name {quote(name)}.{suggest(name, defined)}")
            defined[name] = value
        return cls(keys.pop("equation", None), **keys, folder=Path(path).parent)

    def __repr__(self) -> str:
        keys = self.spec.as_keys()
        return f"Problem({keys['equation']!r}, {keys['domain']!r}, {list(self.spec.conditions)!r})"

    @property
    def layout(self) -> Statement:
        """The statement that has its sides and materials."""
        return self.stand_in if self.coupled else self

    def texts_on(self, side: Side, points: Array, normals: Array) -> list[tuple[str, ...]]:
        """The conditions that hold at each of some unit points of a side."""
        boundary = (self.coupled or self).boundary
        covered = boundary.cover(*side.witnesses(at_time(points, self.setting), normals))
        texts = np.array([condition.text for condition in boundary.conditions], object)
        return [tuple(dict.fromkeys(texts[own]))[: None if self.coupled else 1] for own in covered.T]

    @cached_property
    def corners(self) -> list[Corner]:
        return find_corners(self)

    @cached_property
    def features(self) -> list[Feature]:
        return find_features(self, self.corners)
