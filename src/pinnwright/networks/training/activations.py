"""Activation functions with their derivatives in closed form."""

import itertools
import math
import re
from collections.abc import Callable, Iterator

from pinnwright.arrays import Array, load_jax, namespace, special
from pinnwright.errors import ProblemError, quote, suggest

SMOOTH = ("tanh", "sine", "erf", "gelu", "silu")
Activation = str | Callable[[Array], Array]


def relu_power(name: str) -> int | None:
    """The k of `relu3` or `relu^3`, which stand for max(z, 0)^k / k!; None for another activation."""
    match = re.fullmatch(r"relu\^?([1-9]?)", name)
    return int(match[1] or 1) if match else None


def check_activation(name: object, order: int = 0) -> None:
    """Refuse an unknown activation, or one too rough to be trained through derivatives of this order."""
    if callable(name):
        return
    power = relu_power(name) if isinstance(name, str) else None
    if power is None and name not in SMOOTH:
        raise ProblemError(
            f"The activation {quote(name)} is an unknown name.{suggest(str(name), (*SMOOTH, 'relu3'))} "
            f"Choose {', '.join(SMOOTH)}, a power of ReLU such as relu3, or a `jax.numpy` function."
        )
    if power is not None and power <= order:
        raise ProblemError(
            f"The activation {quote(name)} is too rough for derivatives of order {order}: "
            f"their gradient in the weights is not a function. Use relu{order + 1} or a higher power."
        )


def derivatives(name: Activation, z: Array, order: int) -> list[Array]:
    """σ(z), σ'(z) and σ''(z), as far as `order`."""
    if callable(name):
        return list(map(namespace(z).asarray, itertools.islice(_traced(name, z), order + 1)))
    if (power := relu_power(name)) is not None:
        positive = namespace(z).where(z > 0, z, 0.0)
        return [_relu(positive, power - k) for k in range(order + 1)]
    return list(itertools.islice(_smooth(name, z), order + 1))


def _traced(function: Callable[[Array], Array], z: Array) -> Iterator[Array]:
    jax = load_jax()

    def slope_of(own: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda at: jax.jvp(own, (at,), (jax.numpy.ones_like(at),))[1]

    while True:
        yield function(jax.numpy.asarray(z))
        function = slope_of(function)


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
    elif name == "gelu":
        share, density = (
            (1 + special(xp).erf(z / math.sqrt(2))) / 2,
            xp.exp(-z * z / 2) / math.sqrt(2 * math.pi),
        )
        yield z * share
        yield share + z * density
        yield (2 - z * z) * density
    elif name == "silu":
        share = (1 + xp.tanh(z / 2)) / 2
        yield z * share
        yield share * (1 + z * (1 - share))
        yield share * (1 - share) * (2 + z * (1 - 2 * share))
    else:
        value = xp.tanh(z)
        yield value
        slope = 1 - value * value
        yield slope
        yield -2 * slope * value
