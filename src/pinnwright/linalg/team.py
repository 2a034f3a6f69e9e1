"""The processes that share one solve, and the clock and numbers that they agree on.

Once `jax.distributed.initialize` has been called, every process must call these functions in the same
order. With one process they cost nothing and never start JAX.
"""

import sys
import time
from typing import Any, TypeVar

import numpy as np

from pinnwright.arrays import Array, load_jax

Tree = TypeVar("Tree")


def size() -> int:
    jax = sys.modules.get("jax")
    return jax.process_count() if jax is not None and jax.distributed.is_initialized() else 1


def is_leader() -> bool:
    return size() == 1 or load_jax().process_index() == 0


def _collectives() -> Any:
    load_jax()
    from jax.experimental import multihost_utils

    return multihost_utils


def agreed(value: Tree) -> Tree:
    """The leader's arrays or numbers, so that no decision hangs on one machine's rounding."""
    if size() == 1:
        return value
    found = _collectives().broadcast_one_to_all(value)
    return load_jax().tree.map(lambda part: np.array(part) if np.ndim(part) else part.item(), found)


def gathered(value: Array) -> Array:
    """Each process's array, stacked along a new first axis."""
    own = np.asarray(value)
    return own[None] if size() == 1 else np.asarray(_collectives().process_allgather(own))


def now() -> float:
    """The leader's `time.perf_counter`. Deadlines, and durations that decide anything, are on it."""
    return agreed(time.perf_counter())
