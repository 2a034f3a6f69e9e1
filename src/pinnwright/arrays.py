"""One set of formulas for NumPy and JAX: the array passed in chooses the library."""

import functools
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or a JAX array or tracer


@functools.cache
def load_jax() -> ModuleType:
    """JAX with float64 switched on. It takes about a second to start, so small solves never call this."""
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def is_jax(array: object) -> bool:
    return not isinstance(array, np.ndarray | np.generic) and type(array).__module__.startswith("jax")


def namespace(*arrays: object) -> ModuleType:
    """`jax.numpy` if any argument belongs to JAX, else `numpy`."""
    return load_jax().numpy if any(map(is_jax, arrays)) else np


def special(xp: ModuleType) -> ModuleType:
    """The special functions (erf, erfc) that go with a namespace."""
    if xp is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special
