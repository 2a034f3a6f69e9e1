"""Activation functions with their derivatives in closed form."""

import math
import re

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
    xp = namespace(z)
    if (power := relu_power(name)) is not None:
        positive = xp.where(z > 0, z, 0.0)
        return [
            positive**k / math.factorial(k) if k > 0 else xp.where(z > 0, float(k == 0), 0.0)
            for k in range(power, power - order - 1, -1)
        ]
    if name == "erf":
        value = special(xp).erf(z)
    elif name == "sine":
        value = xp.sin(z)
    else:
        value = xp.tanh(z)
    if order == 0:
        return [value]
    if name == "sine":
        return [value, xp.cos(z), -value][: order + 1]
    slope = 2 / math.sqrt(math.pi) * xp.exp(-z * z) if name == "erf" else 1 - value * value
    return [value, slope, -2 * slope * (z if name == "erf" else value)][: order + 1]
