"""Checks on the options of networks, kernels and methods."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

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
