"""Checks on the options of networks, kernels and methods."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote, suggest


def check_count(name: str, value: object, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        span = "of at least 1" if most == math.inf else f"from 1 to {most:,}"
        raise ProblemError(f"`{name}` must be a whole number {span}, not {quote(value)}.")


def check_positive(name: str, value: object, *, zero: bool = False) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (zero and number == 0)):
        kind = "zero or a positive number" if zero else "a positive number"
        raise ProblemError(f"`{name}` must be {kind}, not {quote(value)}.")


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ProblemError(
            f"`{name}` must be one of {', '.join(choices)}, not {quote(value)}.{suggest(str(value), choices)}"
        )


def count_or_points(name: str, given: Any) -> int | Array:
    if not hasattr(given, "__len__") or isinstance(given, str):
        check_count(name, given)
        return int(given)
    try:
        points = np.array(given, dtype=float)
    except (TypeError, ValueError):
        points = np.zeros(0)
    if not points.size or not points.ndim or not np.isfinite(points).all():
        raise ProblemError(
            f"`{name}` is a count, or an array of finite coordinates with one point in each row."
        )
    return points


def split_options(
    method: str, options: Mapping[str, Any], model: Sequence[str], own: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of [solver] that describe a method's model, and the method's own."""
    for key in options:
        if key not in (*model, *own):
            raise ProblemError(
                f"{quote(key)} is not allowed with {method}, which takes {', '.join([*model, *own])}."
            )
    return {k: v for k, v in options.items() if k in model}, {k: v for k, v in options.items() if k in own}
