"""Unknown constants, and what fixes them: conditions beyond those that the equations need, or measurements."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.language.calculus import smooth_part
from pinnwright.language.complexes import is_complex
from pinnwright.language.functions import constant, pointwise, scalar
from pinnwright.language.nodes import Node
from pinnwright.language.nonlocal_terms import with_leaves
from pinnwright.problem.mentions import names_used, pieces_of
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec
from pinnwright.tables import Reader, Request

INTEGRALS = {"integral", "mean", "boundary_integral"}
# The name of a constant that stands for the size of a solution which an integral fixes.
LEVEL = "pinned_level"
NOT_MEASURABLE = (
    "The measured quantity {} must be a real expression of the unknowns at a point, such as `{}`. The readings give "
    "the points."
)
COMPLEX_CONDITION = (
    "{} is complex, and an extra condition fixes one real constant. Give its `real` and `imag` parts as two "
    "conditions, and seek a complex constant as `a + 1j*b`."
)
PIN_STRIDE = 37  # through the points in order of depth, so that two pinned values are not at the same place


@dataclass(frozen=True, eq=False)
class Readings:
    """The readings of one quantity."""

    quantity: str
    points: Array  # (n, d), the user's
    values: Array
    noise: float | None  # the standard deviation
    fitted: Array = None  # the solution's values, once there is one

    def node(self, setting: Setting) -> Node:
        found = smooth_part(setting.scope.converted(self.quantity, lambda value: scalar(pointwise(value))))
        if is_complex(found) or not found.ops.isdisjoint({"at", "integral", "search", "normal"}):
            raise ProblemError(NOT_MEASURABLE.format(quote(self.quantity), setting.spec.unknowns[0]))
        return found


def _as_question(text: str) -> str | None:
    """The left side less the right, if it is an equation with no part."""
    parts = pieces_of(text)
    if len(parts) != 1 or not parts[0].is_equation:
        return None
    return "({}) - ({})".format(*(side.text for side in parts[0].parts))


def forward(stated: Spec, read: Reader) -> tuple[Spec, dict[str, float], dict[str, str]]:
    """The problem with each constant at its start; those starts; and for each extra condition, how it is missed."""
    may_integrate = any(name in text for name in INTEGRALS for text in (*stated.conditions, str(stated.let)))
    if not (stated.find or may_integrate):
        return replace(stated, measured=()), {}, {}
    starts = {name: own for name, own in stated.find.items() if not isinstance(own, dict)}
    functions = {
        name: " + 0*".join([repr(own["start"]), *own["of"]])
        for name, own in stated.find.items()
        if name not in starts
    }
    spec = replace(stated, let=stated.let | starts | functions, find={}, measured=())
    if functions:
        _check_coordinates(stated, Setting.of(spec, read))
    plain = [text for text in spec.conditions if _as_question(text)]
    extra = [text for text in plain if names_used(spec, [text]) & INTEGRALS]
    wanted = 0 if stated.measured else len(stated.find)
    if extra:
        setting = Setting.of(spec, read)
        extra = [text for text in extra if not any(with_leaves(own).degree for own in _sides(setting, text))]
        if len(extra) > wanted:  # one that holds a value at a point then holds there
            extra = [text for text in extra if not _is_at_a_point(setting, text)]
    if len(extra) != wanted:
        setting = Setting.of(spec, read)
        at_points = [text for text in plain if text not in extra and _is_at_a_point(setting, text)]
        extra += at_points[::-1][: max(0, wanted - len(extra))]
        if len(extra) < wanted:
            raise ProblemError(
                f"[find] has {wanted} constant(s) and only {len(extra)} extra condition(s) to fix them. Add one such "
                f"as `integral({spec.unknowns[0]}) = 1` or a value at a point, or add [[measured]]."
            )
        spec, starts = _pinned(spec, setting, starts, extra[wanted:])
    conditions = list(spec.conditions)
    for text in extra:
        conditions.remove(text)
    spec = replace(spec, conditions=tuple(conditions))
    _refuse_idle(spec, stated, extra)
    return spec, starts, {text: str(_as_question(text)) for text in extra}


def _check_coordinates(stated: Spec, setting: Setting) -> None:
    for name, own in stated.find.items():
        for coordinate in own["of"] if isinstance(own, dict) else ():
            if coordinate not in setting.names:
                raise ProblemError(
                    f"{quote(name)} is to be a function of {quote(coordinate)}, and the coordinates are "
                    f"{quote(', '.join(setting.names))}."
                )


def _sides(setting: Setting, text: str) -> list[Node]:
    sides = (np.ravel(setting.scope.build(side)) for side in pieces_of(text)[0].parts)
    return [own for side in sides for own in side if isinstance(own, Node)]


def _is_at_a_point(setting: Setting, text: str) -> bool:
    return any("at" in side.ops for side in _sides(setting, text))


def _pinned(
    spec: Spec, setting: Setting, starts: dict[str, float], texts: list[str]
) -> tuple[Spec, dict[str, float]]:
    """An integral that fixes no constant fixes the size or the level of a solution. A value inside stands for that."""
    if texts and setting.spec.time is not None:
        raise ProblemError(f"In time, {quote(texts[0])} can only fix a constant. Name one under [find].")
    if texts and spec.eigen:
        raise ProblemError(
            f"[eigen] cannot take {quote(texts[0])}. Each mode is scaled to a mean square of 1."
        )
    inside = setting.scatter(200)
    deepest = inside[np.argsort(setting.body.shape.level(inside[:, : setting.space_dim]), kind="stable")]
    for i, text in enumerate(texts):
        unknown = next((name for name in spec.unknowns if name in names_used(spec, [text])), None)
        if unknown is None:
            raise ProblemError(f"{quote(text)} says nothing about {quote(spec.unknown)}.")
        point = setting.frame.to_user(deepest[i * PIN_STRIDE % len(inside)])
        place = ", ".join(map(repr, point.tolist()))
        name = f"{LEVEL}{i}"
        pin = f"{unknown}({place}) = {name}"
        spec = replace(spec, let=spec.let | {name: 1.0}, conditions=(*spec.conditions, pin))
        starts = starts | {name: 1.0}
    return spec, starts


def _refuse_idle(spec: Spec, stated: Spec, extra: list[str]) -> None:
    ends = [end for end in spec.time or () if isinstance(end, str)]
    quantities = [measured["quantity"] for measured in stated.measured]
    texts = [*spec.equations, *spec.conditions, *extra, *quantities, *ends, spec.domain or "0"]
    used = names_used(spec, texts)
    for name in stated.find:
        if name not in used:
            kind = "function" if isinstance(stated.find[name], dict) else "constant"
            raise ProblemError(
                f"Nothing uses the {kind} {quote(name)} of [find]. Put it in a formula, or remove it."
            )


def request_for(measured: Mapping[str, Any]) -> Request:
    """The request of a [[measured]] that names its `columns`."""
    keywords = {key: measured.get(key, "") for key in ("time_unit", "dates")}
    return Request.of(measured["file"], measured["columns"], **keywords)


def read_readings(measured: Mapping[str, Any], setting: Setting, find: Mapping[str, Any]) -> Readings:
    """Read one entry of [[measured]]."""
    functions = {name for name, own in find.items() if isinstance(own, dict)}
    at = measured.get("at", {})
    fixed = {name: setting.scope.converted(str(own), constant) for name, own in at.items()}
    for name in fixed.keys() - set(setting.names):
        raise ProblemError(
            f"`at` gives {quote(name)}, and the coordinates are {quote(', '.join(setting.names))}."
        )
    names = [name for name in setting.names if name not in fixed]
    given, values, source = (_from_file if "file" in measured else _as_given)(measured, setting, names)
    columns = fixed | dict(zip(names, given.T, strict=True))
    points = np.column_stack([np.broadcast_to(columns[name], len(values)) for name in setting.names])
    unit = setting.wrapped(setting.frame.to_unit(points))
    if len(outside := np.flatnonzero(~setting.contains(unit))):
        raise ProblemError(
            f"Reading {outside[0] + 1} of {source}, at {setting.describe(unit[outside[0]])}, is outside the domain."
        )
    readings = Readings(measured["quantity"], points, values, measured.get("noise"))
    if not (readings.node(setting).degree or names_used(setting.spec, [readings.quantity]) & functions):
        raise ProblemError(NOT_MEASURABLE.format(quote(readings.quantity), setting.spec.unknowns[0]))
    return readings


def _from_file(measured: Mapping[str, Any], setting: Setting, names: list[str]) -> tuple[Array, Array, str]:
    """The columns of the coordinates that `at` does not give, the readings, and what to call them in a message."""
    source, fixed, columns = quote(measured["file"]), measured.get("at", {}), measured.get("columns")
    for name in fixed:
        if name in columns[:-1] if columns else _has_column(measured["file"], name, setting):
            raise ProblemError(f"{quote(name)} is given both by `at` and by a column of {source}. Keep one.")
    if columns and len(columns) != len(names) + 1:
        example = ", ".join(f'"{name}"' for name in (*names, measured["quantity"]))
        raise ProblemError(
            f"`columns` has {len(columns)} name(s), and needs {len(names) + 1}: one for each coordinate"
            f"{' that `at` does not give' * bool(fixed)} and then the reading, each in its own quotes, as in "
            f"{quote(f'columns = [{example}]')}."
        )
    request = Request.at(measured["file"], names, setting.spec.unknowns, measured["quantity"])
    table = setting.scope.data.sheet(request_for(measured) if columns else request).values
    return table[:, :-1], table[:, -1], source


def _has_column(file: str, name: str, setting: Setting) -> bool:
    request = Request(file, ((name,),), time_unit="", unknowns=setting.spec.unknowns)
    with contextlib.suppress(ProblemError):
        return bool(setting.scope.read(request))
    return False


def _as_given(measured: Mapping[str, Any], setting: Setting, names: list[str]) -> tuple[Array, Array, str]:
    values = np.array(measured["values"])
    points = np.array(measured["points"]) if "points" in measured else np.zeros((len(values), 0))
    points = points[:, None] if points.ndim == 1 else points
    if values.ndim != 1 or points.shape != (len(values), len(names)):
        raise ProblemError(
            f"The measured `points` have shape {points.shape} and the `values` {values.shape}. Give one value for "
            f"each row of {quote(', '.join(names))}{', which are what `at` does not give' * ('at' in measured)}."
        )
    return points, values, "`points`"
