"""What a picture shows: the unknowns, any expressions, or the residual."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.fields.sources import of_field
from pinnwright.files.shown import Shown, unknowns_of
from pinnwright.files.storage import Contents
from pinnwright.language.calculus import with_unknowns
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem.equation import read_equations
from pinnwright.problem.forms import Form
from pinnwright.problem.linearised import as_formula
from pinnwright.results.sampling import named, shown_of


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
    forms = [
        Form(own.node / setting.space.measure, text, setting.frame) for text, own in read_equations(setting)
    ]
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
