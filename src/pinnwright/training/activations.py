"""Activation functions with their derivatives in closed form."""

import itertools
import math
import re
from collections.abc import Iterator

from pinnwright.arrays import Array, namespace, special
from pinnwright.errors import ProblemError, quote, suggest

SMOOTH = ("tanh", "sine", "erf")


def relu_power(name: str) -> int | None:
    """The k of `relu3` or `relu^3`, which stand for max(z, 0)^k / k!; None for another activation."""
    match = re.fullmatch(r"relu\^?([1-9]?)", name)
    return int(match[1] or 1) if match else None


def check_activation(name: object, order: int = 0) -> None:
    """Refuse an unknown activation, or one too rough to be trained through derivatives of this order."""
    power = relu_power(name) if isinstance(name, str) else None
    if power is None and name not in SMOOTH:
        raise ProblemError(
            f"The activation {quote(name)} is an unknown name.{suggest(str(name), (*SMOOTH, 'relu3'))} "
            "Choose tanh, sine, erf, or a power of ReLU such as relu3."
        )
    if power is not None and power <= order:
        raise ProblemError(
            f"The activation {quote(name)} is too rough for derivatives of order {order}: "
            f"their gradient in the weights is not a function. Use relu{order + 1} or a higher power."
        )


def derivatives(name: str, z: Array, order: int) -> list[Array]:
    """σ(z), σ'(z) and σ''(z), as far as `order`."""
    if (power := relu_power(name)) is not None:
        positive = namespace(z).where(z > 0, z, 0.0)
        return [_relu(positive, power - k) for k in range(order + 1)]
    return list(itertools.islice(_smooth(name, z), order + 1))


def _relu(positive: Array, power: int) -> Array:
    """max(z, 0)^k / k!, from max(z, 0). For k = 0 it is the step, and below that zero."""
    if power > 0:
        return positive**power / math.factorial(power)
    return namespace(positive).where(positive > 0, 1.0 if power == 0 else 0.0, 0.0)


def _smooth(name: str, z: Array) -> Iterator[Array]:
    """σ(z), σ'(z) and σ''(z), each computed only when it is asked for."""
    xp = namespace(z)
    if name == "sine":
        value = xp.sin(z)
        yield value
        yield xp.cos(z)
        yield -value
    elif name == "erf":
        yield special(xp).erf(z)
        slope = 2 / math.sqrt(math.pi) * xp.exp(-z * z)
        yield slope
        yield -2 * slope * z
    else:
        value = xp.tanh(z)
        yield value
        slope = 1 - value * value
        yield slope
        yield -2 * slope * value
