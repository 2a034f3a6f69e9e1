"""How many cores the linear algebra takes."""

import contextlib
import functools
import os
from typing import Any

PARALLEL_COLUMNS = 1200  # below this, threads cost more than they save


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def blas_threads(count: int) -> contextlib.AbstractContextManager[Any]:
    return _controller().limit(limits=count, user_api="blas")
