"""One set of formulas for NumPy and JAX: the array passed in chooses the library."""

import contextlib
import functools
import importlib.util
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or a JAX array or tracer


class _Settings(contextlib.ExitStack):
    are_made = False


_settings: ContextVar[_Settings | None] = ContextVar("settings", default=None)


@contextlib.contextmanager
def own_jax_settings() -> Iterator[None]:
    """Run our own work under our own settings of JAX.

    If that needs JAX it gets float64 on the CPU, and the user's settings then return.
    """
    with _Settings() as settings:
        token = _settings.set(_settings.get() or settings)
        try:
            yield
        finally:
            _settings.reset(token)


@functools.cache
def has_plugin() -> bool:
    """Whether JAX has any accelerator's support installed. It is found out without starting JAX."""
    return importlib.util.find_spec("jax_plugins") is not None


def load_jax() -> ModuleType:
    """JAX in float64. It takes about a second to start, so small solves never call this."""
    import jax

    settings = _settings.get()
    if settings is None:  # an inner part was called on its own, and must still be right
        if not jax.config.read("jax_enable_x64"):
            jax.config.update("jax_enable_x64", True)
    elif not settings.are_made:
        settings.are_made = True
        settings.enter_context(jax.enable_x64(True))
        if has_plugin():  # left alone, JAX would put every small computation on the GPU
            with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may have ruled out the CPU
                settings.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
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
