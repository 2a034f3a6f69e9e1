"""What is said about a solution."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pinnwright.problem.rows import Field
from pinnwright.storable import storable
from pinnwright.verification import rendering

Verdict = Literal["solved", "inaccurate", "inconsistent", "not_unique"]


@dataclass(frozen=True)
class Answer:
    """The right value lies in `value` ± `error`. None means unknown."""

    value: float | None
    error: float | None
    place: dict[str, float] | None = None  # where a maximum or a minimum is taken

    def __str__(self) -> str:
        return rendering.answer_text(self.value, self.error, self.place)


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    message: str
    error_estimate: float | None  # relative L2 error
    tol: float
    max_error_bound: float | None = None
    l2_error_bound: float | None = None  # on the root-mean-square error
    basis: dict[str, str] = field(default_factory=dict)  # for the estimate and each bound, what it rests on
    loss_floor: float | None = None
    true_error: float | None = None  # against the problem's `exact`
    answers: dict[str, Answer] = field(default_factory=dict)
    method: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    title: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON: a number that is not finite becomes None."""
        return rendering.strict(asdict(self))

    def __str__(self) -> str:
        return rendering.as_text(self)

    def _repr_html_(self) -> str:
        return rendering.as_html(self)


@storable("uncertainty")
@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What gives any question q its error bar. With v the reference, or u itself where there is none:

        |q(u) - q(v)| + the root mean square over j of q(v + e_j) - q(v)

    plus `pointwise` for a value at a point, and the errors of quadrature and rounding.
    """

    spread: Field  # a bundle of fields e_j: the errors that residuals of the measured size can cause
    reference: Field | None = None  # a better fit than u
    pointwise: float = 0.0
