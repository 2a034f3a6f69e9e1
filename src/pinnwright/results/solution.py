"""The solution: a function that can be evaluated, questioned, drawn and saved."""

from __future__ import annotations

import dataclasses
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pinnwright.arrays import Array, is_jax, own_jax_settings
from pinnwright.contract import Tangents, WarmStart
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.callbacks import behind_jax
from pinnwright.fields.composite import columns_at, components
from pinnwright.files import storage
from pinnwright.files.output import PathLike
from pinnwright.files.shown import Shown, unknowns_of
from pinnwright.problem.problem import Problem
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import Rows
from pinnwright.results import questions
from pinnwright.results.neighbours import widened
from pinnwright.results.quantities import Texts, check_columns, named, shown_of, values_at, vectors_of
from pinnwright.verification.report import Answer
from pinnwright.verification.stops import Reason


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution(storage.Contents):
    """What `solve` and `load` return. Call it on points; `report` says how far to trust it."""

    # These are not saved.
    warm_start: WarmStart | None = None
    tangents: Tangents | None = None
    stopped: Reason = ""
    spectrum: Callable[[], dict[str, Array]] | None = None

    @property
    def parameters(self) -> Any:
        """The weights of a trained network: the tree of a model of your own, or else the weights and biases for each
        unknown.
        """
        models = [getattr(own, "model", None) for own in components(self.field)]
        if not hasattr(models[0], "parameters"):
            raise ProblemError("Only a solution from GaussNewton or GradientDescent has `parameters`.")
        found = [getattr(own, "tree", None) or own.parameters for own in models]  # type: ignore[union-attr]
        return found[0] if len(found) == 1 or hasattr(models[0], "tree") else tuple(found)

    @property
    def is_interrupted(self) -> bool:
        return self.stopped == "interrupt"

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The names of a point's columns, time last."""
        return self.setting.names

    def __call__(self, points: Any, expression: str | None = None) -> Array:
        """The values at points of shape (..., d). Those outside the domain give NaN and a warning.

        Several unknowns have a last axis, in the order in which they were named. Several modes have one before that.
        In one dimension a flat list is a list of points. JAX arrays give JAX arrays, and no warning.

        An `expression` such as "V_S" or "-k*grad(T)" is evaluated in place of the unknowns, with NumPy.
        """
        setting, traced = self.setting, is_jax(points) and expression is None
        xp = importlib.import_module("jax.numpy") if traced else np  # in the precision that the user has set
        try:
            points = xp.asarray(points, dtype=float)
        except (TypeError, ValueError):
            raise ProblemError(f"Points are an array of numbers, not {quote(points)}.") from None
        if setting.dim == 1 and points.ndim < 2 and not (traced and points.shape == (1,)):
            points = points[..., None]
        if points.shape[-1:] != (setting.dim,):
            raise ProblemError(
                f"The points have shape {points.shape}. Give one point in each row, with the {setting.dim} "
                f"column(s) {quote(', '.join(setting.names))}."
            )
        flat = points.reshape(-1, setting.dim)
        last_axes = tuple(count for count in (setting.scope.modes, len(setting.spec.unknowns)) if count > 1)
        is_complex = setting.scope.is_complex
        if traced and flat.dtype != np.float64:
            values = behind_jax(self._derivatives, (setting.count,))(flat)
        elif traced:
            unit = setting.wrapped(setting.frame.to_unit(flat))
            values = xp.where(setting.contains(unit)[:, None], columns_at(self.field, unit), xp.nan)
        elif expression is None:
            values = self._values(unknowns_of(setting, self.field), flat)
        else:
            shown = shown_of(self, expression)
            values = self._values([shown], flat)
            last_axes, is_complex = shown.shape, shown.is_complex
        if is_complex:
            values = values[:, ::2] + 1j * values[:, 1::2]
        return values.reshape(points.shape[:-1] + last_axes)[()]

    def _values(self, shown: list[Shown], points: Array) -> Array:
        values, outside = values_at(self.setting, shown, points)
        if outside:
            warnings.warn(f"{outside} of {len(points)} points are outside the domain: NaN.", stacklevel=3)
        return values

    @own_jax_settings()
    def _derivatives(self, points: Array, axes: tuple[int, ...]) -> Array:
        """(n, real unknowns), in the user's units."""
        frame, unit = self.setting.frame, self.setting.wrapped(self.setting.frame.to_unit(points))
        found = np.atleast_2d(self.field.apply(frame.unit_rows(Rows.derivative(unit, axes)))).T
        return np.where(self.setting.contains(unit)[:, None], found, np.nan)

    @own_jax_settings()
    def ask(self, question: str) -> Answer:
        """The answer to a question in the language of a problem file's [ask] table."""
        query = Query(question, self.setting)
        if any(leaf.op == "sensitivity" for leaf in query.known):
            raise ProblemError(f"In {quote(question)}: a sensitivity takes more solves. Put it under [ask].")
        return answer_of(self, query, {})

    @own_jax_settings()
    def plot(self, kind: str = "solution", *, ax: Any = None, **options: Any) -> Any:
        """Draw the "solution", its "snapshots" in time, its "deformed" shape, its "residual", its "cells", the
        "history" of the fit, its "readings", or the "functions" that were found, with their bands. A trained network
        also has its "error", and the "spectrum" of its kernel.

        `of` is an expression to draw in place of the unknowns, or several; a vector is drawn as streamlines.
        A keyword that names a coordinate fixes it, as in `plot(z=0.5)`, or zooms in, as in `plot(x=[0, 1])`.
        A solid shows its surface, from `view=(elevation, azimuth)` and opened by `cut="y"`; or three "slices".
        The others go to Matplotlib.
        Returns the axes, or an array of them when a new figure has several panels.
        """
        from pinnwright.results.charts import spectrum_chart
        from pinnwright.results.pictures import plot

        if kind == "spectrum":
            return spectrum_chart(self.spectrum, ax, options)
        return plot(self, kind, ax, options)

    @own_jax_settings()
    def animate(self, path: PathLike, *, frames: int = 40, **options: Any) -> None:
        """Write a problem in time as a .gif. Keywords are those of `plot`."""
        from pinnwright.results.pictures import animate

        animate(self, path, frames, options)

    @own_jax_settings()
    def export(self, path: PathLike, resolution: int | None = None, *, show: Texts = None) -> None:
        """Write values on a grid as .csv, .vtk, .vtu or in time .vtk.series, with `resolution` points on each axis.

        `show` adds expressions, by name: {"flux": "-k*grad(T)"}.
        """
        from pinnwright.files.export import export

        check_columns(self.setting, texts := named(show))
        if not str(path).lower().endswith(".csv"):
            texts = {name: name for name in vectors_of(self.setting)} | texts
        shown = [shown_of(self, text, name) for name, text in texts.items()]
        export(self.setting, unknowns_of(self.setting, self.field) + shown, path, resolution)

    def save(self, path: PathLike) -> None:
        """Write one .npz file, complete without the problem file, that `load` reads."""
        storage.write(path, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (storage.packed(self), self.problem)

    def __repr__(self) -> str:
        estimate = "unknown" if self.report.error_estimate is None else f"{self.report.error_estimate:.1e}"
        name = f"{self.setting.spec.unknown}({', '.join(self.coordinates)})"
        return f"<Solution {name}: {self.report.verdict}, error estimate {estimate}>"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def load(path: PathLike) -> Solution:
    """Read a solution that `Solution.save` wrote. No code in the file is ever run."""
    return Solution(**vars(storage.read(path)))


def _unpickled(packed: tuple[Any, ...], problem: Problem | None) -> Solution:
    return dataclasses.replace(Solution(**vars(storage.unpacked(*packed))), problem=problem)


def answer_of(solution: Solution, query: Query, sensitivities: questions.Known) -> Answer:
    known = {**questions.known_of(solution.report.eigenvalues), **sensitivities}
    found = questions.answer(query, solution.field, solution.uncertainty, known)
    return found if solution.neighbours is None else widened(found, query, solution.neighbours, known)
