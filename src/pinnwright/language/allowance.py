"""The work that expanding expressions may take, so that a short text cannot run for hours."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pinnwright import limits
from pinnwright.errors import ProblemError

OPERAND = 0.125  # the work of handling a term or a factor, where that of making an operation is 1


class Allowance:
    """The operations that reading may spend, shared by all the texts of one problem.

    Each later text, such as a question, gets at least a tenth.
    """

    def __init__(self) -> None:
        self.left: float = limits.EXPRESSION_STEPS

    @contextmanager
    def in_force(self) -> Iterator[None]:
        self.left = max(self.left, limits.EXPRESSION_STEPS / 10)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def spend(steps: float) -> None:
    """Charge work to the allowance in force, if there is one."""
    if (allowance := _current.get()) is not None:
        allowance.left -= steps
        if allowance.left < 0:
            raise ProblemError(f"it expands past the limit of {limits.EXPRESSION_STEPS} operations.")
