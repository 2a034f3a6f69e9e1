"""Why a solve ended short of its tolerance, and what to try then."""

from typing import Literal

from pinnwright.clock import OutOfTime
from pinnwright.errors import Diverged

Reason = Literal[
    "",
    "time",
    "interrupt",
    "noise",
    "core",
    "stall",
    "rounding",
    "size",
    "slow",
    "cells",
    "memory",
    "too long",
    "singular",
    "diverged",
    "enough",
    "lost",
    "negative",
    "shock",
]
STOPS: dict[Reason, str] = {
    "time": "The time ran out, or too little was left for a finer solve. Raise `max_seconds`, or loosen `tol`.",
    "interrupt": "The solve was interrupted, and this is the best fit so far.",
    "stall": "More basis functions stopped helping. Loosen `tol`, or smooth the data or the shape there.",
    "rounding": "The residual is as small as rounding, or the faceting of a part, allows. Loosen `tol`.",
    "size": "The network reached its limit in basis functions. Loosen `tol`.",
    "slow": "One network gained too slowly, and cells did no better in the time. Raise `max_seconds`, or loosen `tol`.",
    "cells": "The cells reached their limit in number. Loosen `tol`.",
    "memory": "A finer fit would not fit in this machine's memory. Loosen `tol`.",
    "diverged": "Newton's method failed beyond that. The solution may end or blow up there, or need a `guess`.",
    "singular": "Change a coefficient, or fix a value on each part.",
    "lost": "Beyond that, errors have grown until no digit is left, as they do in chaos or near a blow-up.",
    "negative": "Beyond that an unknown or the base of a root is negative, where the equation has no meaning.",
    "shock": "A sharper shock would take more steps than there is time for. Raise `max_seconds`, or loosen `tol`.",
    "enough": "More digits would take more work. To ask for them, give `tol`.",
    "noise": "The noise in the samples limits the accuracy. Measure at more points, or loosen `tol`.",
    "core": "Part of the error comes from spreading a point source or an impulse over a small core. Loosen `tol`.",
    "": "",
}
REASONS: dict[type[BaseException], Reason] = {
    OutOfTime: "time",
    MemoryError: "memory",
    KeyboardInterrupt: "interrupt",
    FloatingPointError: "rounding",
    Diverged: "diverged",
}


def reason_of(cause: BaseException) -> Reason:
    return next(reason for kind, reason in REASONS.items() if isinstance(cause, kind))
