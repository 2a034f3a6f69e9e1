"""How many cores the linear algebra takes."""

import contextlib
import functools
import math
import os
from typing import Any

from pinnwright.linalg import groups

THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
PARALLEL_COLUMNS = 1200  # with fewer, threads cost more than they save


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.cache
def _quota() -> float:
    """A container's share of processor time, in cores."""
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    stated = (groups.numbers(folder, *names) for folder in groups.folders("cpu"))
    return min((own[0] / own[1] for own in stated if len(own) == 2), default=math.inf)


def cores() -> int:
    """As many as the process, its container and its environment allow."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = (os.environ.get(name, "").partition(",")[0].strip() for name in THREAD_LIMITS)
    return max(
        1, int(min(present, _quota(), *(int(text) for text in asked if text.isdecimal() and int(text))))
    )


def blas_threads(count: int) -> contextlib.AbstractContextManager[Any]:
    return _controller().limit(limits=count, user_api="blas")
