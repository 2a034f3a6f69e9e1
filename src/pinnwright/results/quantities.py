"""What a picture, a file or a call shows of a solution: the unknowns, any expressions, or the residual."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pinnwright.arrays import Array, own_jax_settings
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.sources import of_field
from pinnwright.files.shown import Shown, all_columns, unknowns_of
from pinnwright.files.storage import Contents
from pinnwright.geometry.panels import evenly
from pinnwright.language.calculus import with_unknowns
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import Node
from pinnwright.language.syntax import is_name
from pinnwright.problem.equation import read_equations
from pinnwright.problem.forms import Form
from pinnwright.problem.linearised import as_formula
from pinnwright.problem.queries import Expression
from pinnwright.problem.setting import Setting
from pinnwright.results.questions import known_of, prepared
from pinnwright.results.variants import Variants

BLOCK_NUMBERS = 2**16  # coordinates taken at a time, which bounds the memory for any field
INWARD = 1e-5  # a step from the boundary, in unit coordinates
ON_BOUNDARY = INWARD / 100
DIRECTIONS = 32  # of that step, enough for one to enter a sharp corner
VAST = 10.0  # no bounded value falls by this factor over that step

Texts = str | Sequence[str] | Mapping[str, str] | None


def shown_of(solution: Contents, text: str, name: str = "") -> Shown:
    """Return an expression of a solution as the quantity that a picture or a file shows."""
    expression = Expression(text, solution.setting)
    variants = Variants(solution.setting, solution.field, None)
    with np.errstate(all="ignore"):
        parts, _ = prepared(expression, variants, known_of(solution.report.eigenvalues))
        programs = [Program.of([part]) for part in parts]

    def exactly_at(points: Array) -> Array:
        return np.column_stack([variants.evaluate(program, points, alone=True)[0] for program in programs])

    def at(points: Array) -> Array:
        """Right on a corner or an axis a slope may be 0/0 or vast, and is then taken just inside."""
        with np.errstate(all="ignore"):
            found, (rim, inside) = exactly_at(points), _just_inside(solution.setting, points)
            if len(rim):
                near = exactly_at(inside)
                is_sound = np.abs(found[rim]) <= VAST * np.abs(near).max(axis=1, keepdims=True)
                found[rim] = np.where(is_sound, found[rim], near)
        return found

    return Shown(name or text, at, expression.shape, expression.is_complex)


def _just_inside(setting: Setting, points: Array) -> tuple[Array, Array]:
    """Which of some unit points lie on the boundary, and a point inside beside each of those."""
    level, space = setting.body.shape.level, setting.space_dim
    if space > 3:
        return np.zeros(0, int), points[:0]
    rim = np.flatnonzero(level(points[:, :space]) > -ON_BOUNDARY)
    steps = np.zeros((DIRECTIONS, setting.dim))
    steps[:, :space] = INWARD * (2 * evenly(DIRECTIONS, space) - 1)
    depths = np.array([level((points[rim] + step)[:, :space]) for step in steps])
    is_found = depths.min(axis=0) < 0
    return rim[is_found], (points[rim] + steps[depths.argmin(axis=0)])[is_found]


def named(texts: Texts) -> dict[str, str]:
    """Each expression by its name, which is its own text if it has no other."""
    texts = [texts] if isinstance(texts, str) else texts or ()
    if not isinstance(texts, Mapping | list | tuple) or not all(isinstance(name, str) for name in texts):
        raise ProblemError(
            f"Give an expression as text, a list of them, or a dict of them by name, not {quote(texts)}."
        )
    return dict(texts) if isinstance(texts, Mapping) else {text: text for text in texts}


def check_columns(setting: Setting, texts: Mapping[str, str]) -> None:
    """Refuse columns that a file's header, which holds only names, cannot have."""
    taken = {*setting.names, *setting.component_names}
    for name, text in texts.items():
        if not is_name(name):
            raise ProblemError(
                f"{quote(name)} needs a name of letters, digits and `_`, as in `flux=-k*grad(T)`."
            )
        expression = Expression(text, setting)
        labels = {name, *Shown(name, np.copy, expression.shape, expression.is_complex).labels(setting)}
        if twice := labels & taken:
            raise ProblemError(
                f"The column {quote(min(twice))} is there already. Give {quote(text)} another name."
            )
        taken |= labels


def vectors_of(setting: Setting) -> list[str]:
    """The names under [let] of vectors whose components are unknowns."""
    if setting.count <= 1 or setting.space_dim <= 1:
        return []
    found = []
    for name, text in setting.spec.let.items():
        with contextlib.suppress(ProblemError):
            value = np.asarray(setting.scope.build(name) if isinstance(text, str) else text)
            is_vector = value.shape == (setting.space_dim,)
            if is_vector and all(own.op == "u" and not own.value.axes for own in value):
                found.append(name)
    return found


@own_jax_settings()
def values_at(setting: Setting, shown: Sequence[Shown], points: Array) -> tuple[Array, int]:
    """Return all the columns at (n, d) NumPy points, with NaN outside the domain; and the number of points outside."""
    values, outside = np.full((len(points), sum(len(own.labels(setting)) for own in shown)), np.nan), 0
    block = max(256, BLOCK_NUMBERS // setting.dim)
    for start in range(0, len(points), block):
        with np.errstate(all="ignore"):
            unit = setting.wrapped(setting.frame.to_unit(points[start : start + block]))
            inside = np.flatnonzero(setting.contains(unit))
        outside += len(unit) - len(inside)
        if len(inside):
            values[start + inside] = all_columns(shown, unit[inside])
    return values, outside


def quantities_of(
    solution: Contents, kind: str, options: dict[str, Any], as_streamlines: bool
) -> list[Shown]:
    """One for each panel. The options `of` and `unknown` are used up."""
    texts, unknown = named(options.pop("of", None)), options.pop("unknown", None)
    if kind == "residual":
        return _residuals(solution)
    if kind == "error":
        return _errors(solution)
    found = []
    for name, text in texts.items():
        own = shown_of(solution, text, name)
        if as_streamlines and own.is_vector(solution.setting):
            found.append(own)
        else:
            found += [own.column(*column) for column in enumerate(own.labels(solution.setting))]
    return found or _unknowns(solution, unknown)


def eigenvalue_labels(solution: Contents) -> list[str]:
    name = solution.setting.scope.eigenvalue
    return [
        f"{name} = {own.value or 0:.5g}" + ("" if own.imag is None else f"{own.imag:+.5g}j")
        for own in solution.report.eigenvalues
    ]


def _unknowns(solution: Contents, unknown: str | None) -> list[Shown]:
    setting = solution.setting
    if unknown is not None and unknown not in (*setting.component_names, *setting.spec.unknowns):
        raise ProblemError(
            f"`unknown` is one of {quote(', '.join(setting.component_names))}, not {quote(unknown)}."
        )
    parts = 2 if setting.scope.is_complex else 1
    owners = np.tile(np.repeat(setting.spec.unknowns, parts), setting.scope.modes)
    eigenvalues = [f", {own}" for own in eigenvalue_labels(solution)]
    labels = np.repeat(eigenvalues, parts * len(setting.spec.unknowns)).tolist() or [""] * len(owners)
    return [
        own._replace(name=own.name + label)
        for own, owner, label in zip(unknowns_of(setting, solution.field), owners, labels, strict=True)
        if unknown in (None, own.name, owner)
    ]


def _errors(solution: Contents) -> list[Shown]:
    reference = solution.uncertainty and solution.uncertainty.reference
    if not reference:
        raise ProblemError(
            "The plot `error` is of a trained or audited model, against the fit that it was judged by."
        )

    def difference(own: Shown, better: Shown) -> Shown:
        return Shown(f"error in {own.name}", lambda points: own.at(points) - better.at(points))

    return list(map(difference, *(unknowns_of(solution.setting, own) for own in (solution.field, reference))))


def _residuals(solution: Contents) -> list[Shown]:
    setting = solution.setting
    source = of_field(solution.field, setting.frame, setting.frame)
    state = [as_formula(source, setting.frame, j) for j in range(setting.count)]
    measure = setting.space.measure
    forms = [Form(own.node / measure, text, setting.frame) for text, own in read_equations(setting)]
    if any("nonlocal" in form.node.ops for form in forms):
        raise ProblemError(
            "The residual of an equation with an integral or a value at a point cannot be drawn."
        )
    labels = [f"equation {i + 1}" for i in range(len(forms))] if len(forms) > 1 else ["the equation"]
    return [
        Shown(f"log₁₀ |residual of {label}|", partial(_digits, form, state))
        for form, label in zip(forms, labels, strict=True)
    ]


def _digits(form: Form, state: list[Node], points: Array) -> Array:
    size = np.abs(values(with_unknowns(form.smooth, state), form.frame.to_user(points)))
    typical, high = np.nanquantile(size, [0.5, 0.999]) + 1e-300
    # Zeros and singular points would swamp the scale.
    return np.log10(size.clip(0.03 * typical, high))[:, None]
