"""Giving up a piece of work when its time is over, or on Ctrl-C, however deep it has gone.

The few routines that all long work passes through call `check`. Outside `until`, nothing is given up.
"""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

SIGNALS = signal.SIGINT, signal.SIGTERM


class OutOfTime(Exception):
    pass


class _Limit(NamedTuple):
    cutoff: float
    hurry: float


_limit: ContextVar[_Limit | None] = ContextVar("limit", default=None)
_held: ContextVar[threading.Event | None] = ContextVar("held", default=None)
_counter: ContextVar[Callable[[str], None] | None] = ContextVar("counter", default=None)
Item = TypeVar("Item")


@contextmanager
def until(cutoff: float, hurry: float = math.inf) -> Iterator[None]:
    """Give up the work inside at a time, on `time.perf_counter`.

    From `hurry` on, work that can end early with less does so.
    """
    token = _limit.set(_Limit(cutoff, hurry))
    try:
        yield
    finally:
        _limit.reset(token)


def check() -> None:
    if (limit := _limit.get()) is None:
        return
    if (held := _held.get()) is not None and held.is_set():
        if threading.current_thread() is threading.main_thread():  # every worker must see it first
            held.clear()
        raise KeyboardInterrupt
    if time.perf_counter() > limit.cutoff:
        raise OutOfTime


@contextmanager
def counting(show: Callable[[str], None] | None, label: str) -> Iterator[None]:
    """Let loops over `counted` items show how far they have come."""
    started = time.perf_counter()
    token = _counter.set(
        show and (lambda part: show(f"{time.perf_counter() - started:.1f} s, {label}, {part}"))
    )
    try:
        yield
    finally:
        _counter.reset(token)


def counted(items: Sequence[Item], name: str) -> Iterator[Item]:
    for number, item in enumerate(items, 1):
        if show := _counter.get():
            show(f"{name} {number} of {len(items)}")
        yield item


def seconds_to_cutoff() -> float:
    return math.inf if (limit := _limit.get()) is None else limit.cutoff - time.perf_counter()


def is_late() -> bool:
    return (limit := _limit.get()) is not None and time.perf_counter() > limit.hurry


@contextmanager
def holding_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C waits for work that may be given up, so that it costs no finished fit. A second does not wait.

    So does SIGTERM, if it has the handler of Ctrl-C. The event tells whether either came.
    """
    held, has_come = threading.Event(), threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    signals = [own for own in SIGNALS if is_main and signal.getsignal(own) is signal.default_int_handler]

    def hold(*_: object) -> None:
        if held.is_set():
            held.clear()
            raise KeyboardInterrupt
        held.set()
        has_come.set()

    token = _held.set(held if signals else _held.get())
    for own in signals:
        signal.signal(own, hold)
    try:
        yield has_come
    finally:
        for own in signals:
            signal.signal(own, signal.default_int_handler)
        _held.reset(token)
