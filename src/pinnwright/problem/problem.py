"""The problem as users give it: a statement that has been checked, with its questions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.shapes import Shape
from pinnwright.language.evaluation import ANY_VALUE
from pinnwright.language.nodes import ZERO, Node
from pinnwright.language.smoothing import Smoothing, inequalities_of
from pinnwright.problem import checks
from pinnwright.problem.balance_law import BalanceLaws, equations_with_fluxes
from pinnwright.problem.constants import COMPLEX_CONDITION, forward, read_readings
from pinnwright.problem.corners import Corner, find_corners
from pinnwright.problem.data_files import Files
from pinnwright.problem.directions import find_directions
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.features import Feature, find_features
from pinnwright.problem.gaps import narrow_gaps
from pinnwright.problem.jump_checks import check_jumps, refuse_sharp_tests, sharp_tests
from pinnwright.problem.layout import Layout
from pinnwright.problem.loose_parts import loose_parts
from pinnwright.problem.mentions import refuse_misleading_notation, refuse_misplaced_keys
from pinnwright.problem.pencil import Pencil, at_value
from pinnwright.problem.problem_file import read_file
from pinnwright.problem.queries import Query
from pinnwright.problem.setting import Setting
from pinnwright.problem.sides import Side, at_time
from pinnwright.problem.space_time import in_space_time
from pinnwright.problem.spec import KEYS, Spec, refuse_unknown_keys
from pinnwright.problem.starts import general_state, starts_of
from pinnwright.problem.statement import Statement
from pinnwright.problem.well_posedness import check_cover

NOT_ELLIPTIC = (
    "The operator is not elliptic: its diffusion vanishes in some direction. If a coordinate is time, call it `t` and "
    "add `time = [start, end]`."
)


class Problem(Layout):
    """Equations with their domain and conditions. The arguments are the file's keys.

    Bad input raises `ProblemError`. Data files are looked for in `folder`. With unknown `constants` it is the problem
    at their starts, and has the `readings` or the `extra` conditions that fix them.
    """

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
        find: Mapping[str, Any] | None = None,
        measured: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None,
        eigen: Mapping[str, Any] | None = None,
        axisymmetric: str | None = None,
        origin: str | date | None = None,
        folder: str | os.PathLike[str] = ".",
        **misspelt: Any,
    ):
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
            find=find,
            measured=measured,
            eigen=eigen,
            axisymmetric=axisymmetric,
            origin=origin,
        )
        refuse_misplaced_keys(spec)
        self._read(spec, Files.of(spec, folder))

    def _read(self, stated: Spec, files: Files) -> None:
        started = perf_counter()
        spec, constants, extra = forward(stated, files)
        self._read_statement(spec, files)
        self.stated, self.files, self.constants, self.extra = stated, files, constants, extra
        scope = self.setting.scope
        self.exact = None if spec.exact is None else scope.one_each(spec.exact, "exact")
        for name, definition in self.spec.let.items():  # a slip in a name that nothing uses yet
            if isinstance(definition, str):
                scope.build(name)
        refuse_misleading_notation(self.setting)
        self.questions = {name: Query(text, self.setting) for name, text in self.spec.ask.items()}
        for text, difference in extra.items():
            if Query(difference, self.setting).is_complex:
                raise ProblemError(COMPLEX_CONDITION.format(quote(text)))
        for leaf in self.sensitivities:
            if leaf.value[1] not in stated.let:
                raise ProblemError(
                    f"A sensitivity is to a number in [let], and {quote(leaf.value[1])} is not one."
                )
            Query(leaf.value[0], self.setting)
        self.readings = [read_readings(own, self.setting, stated.find) for own in stated.measured]
        scope.data.keep_notes(files.sheets.values())  # a fit's trials have no [[measured]] of their own
        count = sum(len(own.values) for own in self.readings)
        if 0 < count < len(constants) - len(extra):
            raise ProblemError(
                f"There are fewer readings than constants: {count} against {len(stated.find)}."
            )
        self.reading_seconds = perf_counter() - started

    def _read_statement(self, spec: Spec, files: Files) -> None:
        """Read the equations and conditions, lay them out, and check them. An eigenvalue has any value meanwhile."""
        self.statement = statement = Statement(at_value(spec, ANY_VALUE) if spec.eigen else spec, files)
        checks.check_equations(statement)
        refuse_sharp_tests(statement)
        self.pencil = Pencil(spec, statement, files) if spec.eigen else None
        super().__init__(statement, self._state, statement.is_linear_scalar and not spec.eigen)
        checks.check_data(statement, self.walls)
        checks.refuse_inner_integrals(statement, self.walls)
        self.doubts += narrow_gaps(statement.setting) + loose_parts(statement, self.walls)
        if self.is_linear_scalar:
            self.notes += [NOT_ELLIPTIC] * (self.equation.type == "degenerate")
        else:
            for j in range(statement.setting.count):
                checks.refuse_unstable(statement, j)
        check_jumps(self)
        if not statement.setting.is_ordinary:
            check_cover(self, self.general_state)
        if spec.eigen:
            self.spec, self.setting = spec, Setting.of(spec, files, self.frame, self.setting.body)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, let: Mapping[str, Any] | None = None) -> Problem:
        """Read a problem file. `let` overrides values that the file defines."""
        keys = read_file(Path(path))
        tables = [keys[key] for key in ("let", "find") if isinstance(keys.get(key), dict)]
        _refuse_undefined(let or {}, [name for table in tables for name in table])
        for table in tables:
            table |= {name: value for name, value in (let or {}).items() if name in table}
        return cls(keys.pop("equation", None), **keys, folder=Path(path).parent)

    def check_names(self, names: Iterable[str]) -> None:
        _refuse_undefined(names, self.stated.let)

    def changed(self, let: Mapping[str, float], **keys: Any) -> Problem:
        """Return the problem with other values of some [let] names, and other keys. Data files are not read again."""
        return _rebuilt(replace(self.stated, let=self.stated.let | dict(let), **keys), self.files)

    def forward(self, constants: Mapping[str, Any], **keys: Any) -> Problem:
        """Return the problem with values for its unknown constants, and without what fixes them."""
        return _rebuilt(replace(self.spec, let=self.spec.let | dict(constants), **keys), self.files)

    def smoothed(self, smoothing: Smoothing) -> Problem:
        """Return the problem with smooth steps in place of some tests."""
        return self.forward({}, smoothing=smoothing)

    @cached_property
    def sharp_tests(self) -> list[Node]:
        """Return the inequalities on an unknown at which a flux or a stored quantity jumps."""
        return inequalities_of(sharp_tests(self.statement, range(self.statement.setting.dim)))

    @cached_property
    def stored_tests(self) -> list[Node]:
        """Return those at which a stored quantity does."""
        return inequalities_of(sharp_tests(self.statement, [self.statement.time]))

    def faceted_for(self, tol: float) -> Problem:
        """Return the problem with any STEP file triangulated finely enough for this tolerance."""
        files = self.files.faceted_for(tol)
        return self if files is self.files else _rebuilt(self.stated, files)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.stated, self.files)

    @property
    def is_fitted(self) -> bool:
        """Whether it has constants or functions to be found."""
        return bool(self.constants or self.stated.find)

    @property
    def sensitivities(self) -> list[Node]:
        leaves = (leaf for query in self.questions.values() for leaf in query.known)
        return list(dict.fromkeys(leaf for leaf in leaves if leaf.op == "sensitivity"))

    def __repr__(self) -> str:
        keys = self.spec.as_keys()
        return f"Problem({keys['equation']!r}, {keys['domain']!r}, {list(self.spec.conditions)!r})"

    def texts_on(self, side: Side, points: Array, normals: Array) -> list[tuple[str, ...]]:
        """The conditions that hold at each of some unit points of a side."""
        boundary = self.statement.boundary
        covered = boundary.cover(*side.witnesses(at_time(points, self.setting), normals))
        texts = np.array([condition.text for condition in boundary.conditions], object)
        found = [tuple(dict.fromkeys(texts[own])) for own in covered.T]
        return found if boundary.overlap else [own[:1] for own in found]

    @cached_property
    def starts(self) -> list[list[Node]]:
        """The formulas from which Newton's method may start, the likeliest first."""
        return list(starts_of(self.statement))

    @property
    def _state(self) -> list[Node]:
        """Return the state at which the coefficients are read."""
        return [ZERO] * self.statement.setting.count if self.statement.is_linear else self.starts[0]

    @cached_property
    def general_state(self) -> list[Node]:
        """A formula for each unknown, at which no coefficient is zero by chance."""
        return general_state(self.statement, self._state)

    @cached_property
    def laws(self) -> BalanceLaws:
        if self.pencil:
            return self.pencil.laws(self.spec, self.general_state)
        statement = in_space_time(self.statement) if self.setting.timed else self.statement
        return BalanceLaws.of(statement, equations_with_fluxes(self.spec, self.setting), self.general_state)

    @cached_property
    def evolution(self) -> Evolution:
        statement, start = self.statement, self.starts[0]
        equations = equations_with_fluxes(self.spec, statement.setting)
        return Evolution(statement, equations, start, general_state(statement, start))

    @cached_property
    def corners(self) -> list[Corner]:
        return find_corners(self) if self.is_linear_scalar else []

    @cached_property
    def directions(self) -> Array:
        return find_directions(self)

    @cached_property
    def features(self) -> list[Feature]:
        return find_features(self, lambda: self.corners)

    @cached_property
    def constant_is_free(self) -> bool:
        """Whether adding a constant keeps the equation and the boundary conditions."""
        forms = [self.equation.form, *(c.form for c in self.boundary.conditions)]
        forms += [flux for _, _, flux in self.equation.fluxes]
        is_felt = any(() in form.coefficients for form in forms) or any(c.levels_felt for c in self.contacts)
        return not (self.setting.timed or is_felt) and self.is_linear_scalar

    @property
    def floats(self) -> bool:
        """Whether nothing fixes that constant, so that the solution with mean zero is meant."""
        return self.constant_is_free and not self.placed("point")


def _rebuilt(spec: Spec, files: Files) -> Problem:
    problem = Problem.__new__(Problem)
    problem._read(spec, files)
    return problem


def _refuse_undefined(names: Iterable[str], defined: Iterable[str]) -> None:
    for name in names:
        if name not in defined:
            raise ProblemError(f"Cannot set the unknown name {quote(name)}.{suggest(str(name), defined)}")
