"""A problem as the user wrote it: its keys, checked for type."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, cast

import numpy as np

from pinnwright import limits
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.shapes import Shape
from pinnwright.language.perturbations import Perturbed
from pinnwright.language.smoothing import Smoothing
from pinnwright.language.syntax import is_imaginary, is_name, normal_name

SOLVER_KEYS = (
    *("tol", "answer_tol", "max_seconds", "seed", "method", "device"),
    *("width", "depth", "activation", "fourier", "points", "steps", "learning_rate", "stopping_time"),
)
MEASURED_KEYS = ("quantity", "file", "noise", "points", "values", "columns", "time_unit", "dates", "at")
RENAMED = {"equations": "equation", "unknowns": "unknown"}  # fields whose key takes one text or a list
INTERNAL = ("perturbed", "smoothing")  # fields that no key sets


@dataclass(frozen=True)
class Spec:
    """A problem as it was typed.

    Only text and numbers, apart from Python functions in `let`. Shapes are held as their text.
    """

    equations: tuple[str, ...]
    domain: str  # empty for ordinary differential equations
    conditions: tuple[str, ...]
    unknowns: tuple[str, ...]
    time: tuple[Any, ...] | None
    let: dict[str, Any]
    ask: dict[str, str]
    solver: dict[str, Any]
    title: str
    exact: str | None
    guess: str | None = None
    find: dict[str, Any] = field(default_factory=dict)  # each constant's start, or each function's table
    measured: tuple[dict[str, Any], ...] = ()
    eigen: dict[str, Any] | None = None
    axisymmetric: str | None = None  # the name of the radius
    origin: str | None = None  # the moment from which the dates in data files count
    perturbed: dict[str, Perturbed] = field(default_factory=dict)  # the names by which it is differentiated
    smoothing: Smoothing = field(default_factory=dict)  # the tests that are read as smooth steps

    @property
    def equation(self) -> str:
        return "; ".join(self.equations)

    @property
    def unknown(self) -> str:
        return ", ".join(self.unknowns)

    @property
    def is_complex(self) -> bool:
        near = (self.eigen or {}).get("near")
        return isinstance(near, str) or is_imaginary([*self.equations, *self.conditions], self.let)

    @property
    def formulas(self) -> list[str]:
        """Every text in which a name may be used."""
        given = [self.domain, self.exact, self.guess, *(self.time or ())]
        given += [*self.let.values(), *self.ask.values()]
        given += [measured["quantity"] for measured in self.measured]
        return [*self.equations, *self.conditions, *(text for text in given if isinstance(text, str))]

    def as_keys(self) -> dict[str, Any]:
        """What `checked` makes it from."""
        keys = {own.name: getattr(self, own.name) for own in fields(self) if own.name not in INTERNAL}
        for name, key in RENAMED.items():
            first, *others = keys.pop(name)
            keys[key] = [first, *others] if others else first
        return keys | {"domain": self.domain or None}

    @staticmethod
    def checked(**given: Any) -> Spec:
        """Check the types and sizes of a problem's keys."""
        conditions, time = _plain(given.get("conditions")) or (), _plain(given.get("time"))
        if isinstance(conditions, str):
            conditions = [conditions]
        if not isinstance(conditions, list | tuple) or len(conditions) > limits.CONDITIONS:
            raise ProblemError(
                f'`conditions` is a list such as ["u = 0"], up to a limit of {limits.CONDITIONS}.'
            )
        if time is not None and not (isinstance(time, list | tuple) and len(time) == 2):
            raise ProblemError(f"`time` is a start and an end, such as [0, 1], not {quote(time)}.")
        unknowns = tuple(map(normal_name, _texts("unknown", given.get("unknown", "u"))))
        for unknown in unknowns:
            if not is_name(unknown):
                raise ProblemError(
                    f'The unknown is one name, such as u or T, or a list such as ["u", "v"], not {quote(unknown)}.'
                )
        if len(set(unknowns)) < len(unknowns):
            raise ProblemError(f"The unknowns {quote(', '.join(unknowns))} hold one name twice.")
        solver = _table("solver", given.get("solver"))
        refuse_unknown_keys(solver, SOLVER_KEYS, " in [solver]")
        spec = Spec(
            equations=_texts("equation", given.get("equation")),
            domain=_domain(given.get("domain"), has_time=time is not None),
            conditions=_texts("conditions", conditions) if conditions else (),
            unknowns=unknowns,
            time=None if time is None else tuple(_formula("time", end) for end in time),
            let={_name(k): _definition(k, v) for k, v in _table("let", given.get("let")).items()},
            ask={str(k): _question(k, v) for k, v in _table("ask", given.get("ask")).items()},
            solver=solver,
            title=_text("title", given.get("title", "")),
            exact=None if given.get("exact") is None else str(_formula("exact", given["exact"])),
            guess=None if given.get("guess") is None else str(_formula("guess", given["guess"])),
            find={_name(k): _sought(k, v) for k, v in _table("find", given.get("find")).items()},
            measured=_measured(given.get("measured")),
            eigen=None if given.get("eigen") is None else _eigen(_table("eigen", given["eigen"])),
            axisymmetric=None if (radius := given.get("axisymmetric")) is None else _radius(radius),
            origin=None if given.get("origin") is None else str(given["origin"]).strip(),
        )
        _check_constants(spec)
        return spec


# The keys of a problem, which are the fields of a `Spec` in the user's words.
KEYS = tuple(RENAMED.get(own.name, own.name) for own in fields(Spec) if own.name not in INTERNAL)


def number(key: str, value: Any) -> float:
    with contextlib.suppress(ValueError):  # as `--set` gives it
        value = float(value) if isinstance(value, str) else value
    if not isinstance(found := _definition(key, value), float):
        raise ProblemError(f"{quote(key)} takes a number, not {quote(value)}.")
    return found


def _sought(name: str, given: Any) -> float | dict[str, Any]:
    """A constant's start, or the table of an unknown function."""
    if not isinstance(given, Mapping):
        return number(name, given)
    refuse_unknown_keys(given, ("of", "start", "positive"), f" in the function {quote(name)} of [find]")
    if not given.get("of"):
        raise ProblemError(
            f'The function {quote(name)} needs its coordinates, as in {name} = {{ of = ["x"], start = 1 }}. '
            f"For a constant, write {name} = 1."
        )
    is_positive = given.get("positive", False)
    if not isinstance(is_positive, bool):
        raise ProblemError(f"`positive` is true or false, not {quote(is_positive)}.")
    start = number("start", given.get("start", float(is_positive)))
    if is_positive and start <= 0:
        raise ProblemError(f"The function {quote(name)} is `positive`, so its `start` cannot be {start:g}.")
    coordinates = list(dict.fromkeys(map(normal_name, _texts("of", given["of"]))))
    return {"of": coordinates, "start": start, "positive": is_positive}


def _domain(given: Any, has_time: bool) -> str:
    if isinstance(given, str) and not given.strip():
        given = None
    return "" if given is None and has_time else _text("domain", given)


def _radius(given: Any) -> str:
    if not isinstance(given, str):
        raise ProblemError(
            f'`axisymmetric` names the radius, as in axisymmetric = "r", and cannot be {quote(given)}.'
        )
    return normal_name(given.strip())


def _measured(given: Any) -> tuple[dict[str, Any], ...]:
    sets = [given] if isinstance(given, Mapping) else given or ()
    if not isinstance(sets, list | tuple):
        raise ProblemError(f"`measured` is a list of tables, each begun by [[measured]], not {quote(given)}.")
    return tuple(_one_set(_table("measured", own)) for own in sets)


def _one_set(given: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown_keys(given, MEASURED_KEYS, " in [[measured]]")
    found: dict[str, Any] = {"quantity": _text("quantity", given.get("quantity"))}
    if given.get("noise") is not None:
        found["noise"] = number("noise", given["noise"])
        if found["noise"] <= 0:
            raise ProblemError(
                "`noise` is a standard deviation, and must be positive. Leave it out to estimate it."
            )
    if "at" in given:
        found["at"] = {normal_name(str(k)): _formula(k, v) for k, v in _table("at", given["at"]).items()}
    if ("file" in given) == ("points" in given or "values" in given):
        raise ProblemError("[[measured]] takes either a `file`, or `points` and `values`.")
    if "file" in given:
        file = given["file"]
        found |= {key: _text(key, given[key]) for key in ("time_unit", "dates") if key in given}
        if "columns" in given:
            found["columns"] = list(_texts("columns", given["columns"]))
        elif "time_unit" in given or "dates" in given:
            raise ProblemError(
                'In [[measured]], dates need `columns`, as in columns = ["Depth", "Date", "Reading"].'
            )
        return found | {"file": _text("file", str(file) if isinstance(file, Path) else file)}
    for key in ("points", "values") if "points" in given or "at" not in given else ("values",):
        try:
            own: Any = np.ma.asarray(given.get(key))
            is_plain = own.dtype.kind not in "cmM"  # A cast would drop an imaginary part, or a unit of time.
            found[key] = np.array(own.astype(float).filled(np.nan)) if is_plain else np.zeros(0)
        except (TypeError, ValueError):
            found[key] = np.zeros(0)
        if not (found[key].size and found[key].ndim and np.isfinite(found[key]).all()):
            raise ProblemError(
                f"The measured `{key}` are an array of finite numbers, not {quote(given.get(key))}. None may be "
                "complex, masked, a date or a duration."
            )
    return found


def _eigen(given: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown_keys(given, ("value", "count", "near"), " in [eigen]")
    count = number("count", given.get("count", 1))
    if count % 1 or not 1 <= count <= limits.MODES:
        raise ProblemError(f"`count` in [eigen] is a whole number from 1 to the limit of {limits.MODES}.")
    near = {} if given.get("near") is None else {"near": _near(given["near"])}
    return {"value": _name(_text("value", given.get("value"))), "count": int(count)} | near


def _near(given: Any) -> float | str:
    """A complex number is kept as its text."""
    if isinstance(given, complex) or (isinstance(given, str) and "j" in given):
        with contextlib.suppress(ValueError):
            if np.isfinite(own := complex(str(given).replace(" ", ""))):
                return f"{own.real!r}{own.imag:+}j"
    return number("near", given)


def _check_constants(spec: Spec) -> None:
    if spec.eigen and (spec.find or spec.measured or spec.exact):
        raise ProblemError("[eigen] goes with none of [find], [[measured]] and `exact`.")
    if spec.measured and not spec.find:
        raise ProblemError("[[measured]] needs constants to fit. Name them under [find], each with a start.")
    if functions := [name for name, own in spec.find.items() if isinstance(own, dict) and not spec.measured]:
        raise ProblemError(
            f"The function {quote(functions[0])} can only be found from readings. Add [[measured]]."
        )
    if len(spec.find) > limits.CONSTANTS:
        raise ProblemError(f"[find] has {len(spec.find)} constants, over the limit of {limits.CONSTANTS}.")
    for name in [spec.eigen["value"]] if spec.eigen else spec.find:
        if name in spec.let or name in spec.unknowns:
            raise ProblemError(
                f"{quote(name)} is to be found, and is also under [let] or an unknown. Rename one."
            )


def place_of(key: str) -> str:
    """A sentence that says where in a problem file a key belongs, or nothing if it is no key."""
    if key in KEYS:
        return " It belongs above the first [table]."
    return " It belongs under [solver]." if key in SOLVER_KEYS else ""


def refuse_unknown_keys(given: Mapping[str, Any], known: tuple[str, ...], where: str = "") -> None:
    for key in given:
        if key not in known:
            hint = place_of(key) or suggest(str(key), known) or f" The keys are {', '.join(known)}."
            raise ProblemError(f"There is an unknown key {quote(key)}{where}.{hint}")


def _text(key: str, value: Any) -> str:
    if value is None:
        raise ProblemError(f"The key {quote(key)} is missing.")
    if not isinstance(value, str | Shape):
        raise ProblemError(f"{quote(key)} takes text in quotes, not {quote(value)}.")
    return str(value)


def _question(name: str, value: Any) -> str:
    if not isinstance(value, str) and place_of(name):
        raise ProblemError(f"{quote(name)} is under [ask].{place_of(name)}")
    return _text(name, value)


def _texts(key: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return (_text(key, value),)
    if not 0 < len(value) <= limits.CONDITIONS:
        raise ProblemError(f"`{key}` is text in quotes, or a list of 1 to {limits.CONDITIONS} of them.")
    for position, item in enumerate(value, 1):
        if not isinstance(item, str | Shape):
            raise ProblemError(f"`{key}` takes text in quotes, and its item {position} is {quote(item)}.")
    return tuple(map(str, value))


def _table(key: str, value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ProblemError(f"`{key}` is a table of names and values, not {quote(value)}.")
    return dict(value or {})


def _name(key: Any) -> str:
    if not (isinstance(key, str) and is_name(key)):
        raise ProblemError(f"{quote(key)} in [let] is not allowed as a name. Use letters, digits and `_`.")
    return normal_name(key)


def _plain(value: Any) -> Any:
    """NumPy's and JAX's arrays and numbers as Python's."""
    return np.asarray(value).tolist() if hasattr(value, "__array__") and not callable(value) else value


def _formula(key: str, value: Any) -> Any:
    if callable(value):
        raise ProblemError(f"A function is not allowed as `{key}`. Put it in `let`, and give its name.")
    return _definition(key, value)


def _definition(key: str, value: Any, depth: int = 0) -> Any:
    """A number, text or a function. Lists and shapes become their text."""
    value = _plain(value)
    if isinstance(value, str | Shape):
        return str(value)
    if isinstance(value, list | tuple) and depth < 2:
        return f"[{', '.join(str(_definition(key, item, depth + 1)) for item in value)}]"
    if callable(value) and not depth:
        return value
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        hint = " The key belongs above the first [table]." if key in KEYS else ""
        raise ProblemError(f"{quote(key)} is a number, a list or text in quotes, not {quote(value)}.{hint}")
    if not -1e308 < cast(float, value) < 1e308:
        raise ProblemError(f"{quote(key)} is not finite.")
    return float(value)
