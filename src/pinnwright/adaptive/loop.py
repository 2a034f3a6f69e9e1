"""Fit, estimate and refine, until the error is small enough or nothing more can be done."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from pinnwright.adaptive.task import Round, Stop, Watch
from pinnwright.cells.newton import Diverged
from pinnwright.clock import OutOfTime, until
from pinnwright.verification.stops import Reason

REASONS: dict[type[BaseException], Reason] = {
    OutOfTime: "time",
    MemoryError: "memory",
    KeyboardInterrupt: "interrupt",
    FloatingPointError: "rounding",
    Diverged: "diverged",
}
DROPPED = ("too long", "slow")  # a shorter window, or cells, will take the place of such a fit


def reason_of(cause: BaseException) -> Reason:
    return next(reason for kind, reason in REASONS.items() if isinstance(cause, kind))


class Steps(Protocol):
    """The steps for one kind of plan for a network."""

    def measure(self, plan: Any, rounds: Sequence[Round]) -> Any:
        """Fit the plan, and estimate that fit's error. The first fit is made whatever the deadline."""

    def is_done(self, found: Any) -> bool: ...

    def refine(self, rounds: Sequence[Round]) -> Any:
        """The plan to fit next, or a Stop."""

    def best(self, rounds: Sequence[Round]) -> Round:
        """The round to end with short of the goal, checked on fresh points."""


class Outcome(NamedTuple):
    best: Round  # checked on fresh points, unless the plan is to be dropped
    rounds: Sequence[Round]  # those that are still held, the last one last
    fits: int
    stop: Stop


def adapt(steps: Steps, plan: Any, watch: Watch, cutoff: float) -> Outcome:
    """`watch` sees the rounds after each fit. At the `cutoff` a step is given up midway, the first fit too."""
    rounds, fits = list[Round](), 0
    try:
        while not isinstance(plan, Stop):
            with until(cutoff):
                rounds = [*_still_wanted(rounds), Round(plan, steps.measure(plan, rounds))]
            fits += 1
            watch(rounds)
            if steps.is_done(rounds[-1].estimate):
                return Outcome(rounds[-1], rounds, fits, Stop(""))
            with until(cutoff):
                plan = steps.refine(rounds)
    except tuple(REASONS) as cause:
        if not rounds:
            raise
        plan = Stop(reason_of(cause))
    return Outcome(rounds[-1] if plan.reason in DROPPED else steps.best(rounds), rounds, fits, plan)


def _still_wanted(rounds: Sequence[Round]) -> list[Round]:
    """Each fit holds its points, so only the first, the last and the two best stay."""
    wanted = [*rounds[:1], *rounds[-1:], *sorted(rounds, key=lambda kept: kept.estimate.residual)[:2]]
    return [kept for kept in rounds if any(kept is other for other in wanted)]
