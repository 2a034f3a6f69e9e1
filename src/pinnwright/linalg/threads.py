"""How many cores the linear algebra takes."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator
from typing import Any

from pinnwright.linalg import groups

THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
PARALLEL_COLUMNS = 1200  # with fewer, threads cost more than they save

_lock = threading.Lock()
_requests: list[list[int]] = []  # those in force, in any thread, the newest last
_before: list[int] = []  # each library's threads, before the first of them


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@functools.cache
def _quota() -> float:
    """A container's share of processor time, in cores."""
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    stated = (groups.numbers(folder, *names) for folder in groups.folders("cpu"))
    return min((own[0] / own[1] for own in stated if len(own) == 2), default=math.inf)


def cores() -> int:
    """Return as many cores as the process, its container, its environment and its own limit on BLAS allow."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = (os.environ.get(name, "").partition(",")[0].strip() for name in THREAD_LIMITS)
    limits = [int(text) for text in asked if text.isdecimal() and int(text)]
    return max(1, int(min(present, _quota(), *limits, *(_before if _requests else ()))))


@contextlib.contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Never more than there were before the first of any overlapping requests, after the last of which those return."""
    with _lock:
        if not _requests:
            _before[:] = [library.num_threads for library in _libraries()]
        _requests.append(request := [count])
        _apply(count)
    try:
        yield
    finally:
        with _lock:
            _requests[:] = [own for own in _requests if own is not request]
            _apply(_requests[-1][0] if _requests else math.inf)


def _apply(count: float) -> None:
    for library, most in zip(_libraries(), _before, strict=True):
        library.set_num_threads(min(count, most))


def limit_this_thread() -> None:
    """Limit a worker to one core. Some libraries keep a limit for each thread."""
    for library in _libraries():
        library.set_num_threads(1)
