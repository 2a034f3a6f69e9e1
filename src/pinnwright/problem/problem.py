"""The problem as users give it: a statement that has been checked, with its questions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.shapes import Shape
from pinnwright.language.functions import scalar
from pinnwright.language.nodes import Node
from pinnwright.problem import checks
from pinnwright.problem.corners import Corner, find_corners
from pinnwright.problem.features import Feature, find_features
from pinnwright.problem.queries import Query
from pinnwright.problem.spec import KEYS, Spec, read_file, refuse_unknown_keys
from pinnwright.problem.statement import Statement


class Problem(Statement):
    """A linear second-order equation with its domain and conditions. The arguments are the file's keys.

    Bad input raises `ProblemError`. Data files are looked for in `folder`.
    """

    def __init__(
        self,
        equation: str,
        domain: str | Shape | None = None,
        conditions: Sequence[str] | str = (),
        *,
        unknown: str = "u",
        time: Sequence[float | str] | None = None,
        let: Mapping[str, Any] | None = None,
        ask: Mapping[str, str] | None = None,
        solver: Mapping[str, Any] | None = None,
        title: str = "",
        exact: str | None = None,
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
        )
        super().__init__(spec, folder)
        self.exact = (
            None if self.spec.exact is None else self.setting.scope.converted(self.spec.exact, _known)
        )
        checks.check(self)
        for name, definition in self.spec.let.items():  # a slip in a name that nothing uses yet
            if isinstance(definition, str):
                self.setting.scope.build(name)
        self.questions = {name: Query(text, self.setting) for name, text in self.spec.ask.items()}
        self.reading_seconds = perf_counter() - started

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
        return f"Problem({self.spec.equation!r}, {self.spec.domain!r}, {list(self.spec.conditions)!r})"

    @cached_property
    def corners(self) -> list[Corner]:
        return find_corners(self)

    @cached_property
    def features(self) -> list[Feature]:
        return find_features(self, self.corners)


def _known(value: Any) -> Node:
    if scalar(value).degree or "normal" in scalar(value).ops:
        raise ProblemError("`exact` is a formula in the coordinates.")
    return scalar(value)
