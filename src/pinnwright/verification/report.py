"""What is said about a solution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pinnwright.arrays import Array
from pinnwright.problem.rows import Field
from pinnwright.problem.setting import Frame
from pinnwright.verification import rendering

MOST_CORRELATIONS = 3  # in the text; JSON has them all

Verdict = Literal["solved", "inaccurate", "inconsistent", "not_unique"]


@dataclass(frozen=True)
class Answer:
    """The right value lies in `value` ± `error`. None means unknown."""

    value: float | None
    error: float | None
    place: dict[str, float] | None = None  # where a maximum or a minimum is taken
    imag: float | None = None  # of a complex answer, whose real part is the value

    @property
    def share(self) -> float:
        """The bar as a share of the value."""
        if self.value is None or self.error is None:
            return math.inf
        return self.error / (math.hypot(self.value, self.imag or 0.0) or 1e-300)

    def __str__(self) -> str:
        real = rendering.answer_text(self.value, self.error, self.place)
        if self.imag is None:
            return real
        return f"({real}) + ({rendering.answer_text(self.imag, self.error, None)})j"


@dataclass(frozen=True)
class Balance:
    """The flows and sources of one connected part of one material, in the units of the equation times a volume."""

    place: dict[str, float]  # a point of it
    source: float  # net, of every term but diffusion
    inflow: float  # by diffusion, through its boundary
    outflow: float
    imbalance: float  # what the fit fails to account for


@dataclass(frozen=True)
class Constants:
    """The constants of [find]. A bar holds two standard errors and the solver's error."""

    values: dict[str, Answer]
    standard_errors: dict[str, float]  # from the readings' noise
    correlations: list[list[float]] | None  # of those errors, in the same order
    misfit: float | None  # the readings' misses over their stated noise, in root mean square: about 1
    noise: list[float]  # of each set of readings, as stated or estimated


@dataclass(frozen=True)
class Report:
    """What a solve found, and how wrong that may be."""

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
    balance: tuple[Balance, ...] = ()  # of a steady problem
    constants: Constants | None = None
    eigenvalues: tuple[Answer, ...] = ()
    answer_tol: float | None = None

    @staticmethod
    def from_dict(given: dict[str, Any]) -> Report:
        def answers(own: dict[str, Any]) -> dict[str, Answer]:
            return {name: Answer(**answer) for name, answer in own.items()}

        constants = given.get("constants")
        parts: dict[str, Any] = {
            "answers": answers(given["answers"]),
            "notes": tuple(given["notes"]),
            "balance": tuple(Balance(**part) for part in given.get("balance", ())),
            "constants": constants and Constants(**constants | {"values": answers(constants["values"])}),
            "eigenvalues": tuple(Answer(**answer) for answer in given.get("eigenvalues", ())),
        }
        return Report(**given | parts)

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON: a number that is not finite becomes None."""
        found = asdict(self)
        constants = found["constants"]["values"].values() if self.constants else ()
        for answer in (*found["answers"].values(), *found["eigenvalues"], *constants):
            if answer["imag"] is None:
                del answer["imag"]
        return rendering.strict(found)

    def __str__(self) -> str:
        return rendering.as_text(self.title, _sections(self))

    def _repr_html_(self) -> str:
        rows = [row for section in _sections(self) for row in section]
        return rendering.as_html(
            self.title, rows + [(f"basis of {name}", text) for name, text in self.basis.items()]
        )


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What gives any question q its error bar. With v the reference, or u itself where there is none:

        |q(u) - q(v)| + the root mean square over j of q(v + e_j) - q(v)

    plus `pointwise` for a value at a point, and the errors of quadrature and rounding.
    """

    spread: Field  # a bundle of fields e_j: the errors that residuals of the measured size can cause
    reference: Field | None = None  # a better fit than u
    pointwise: float = 0.0
    wider: Field | None = None  # where a law jumps: w, solved with wider steps, which adds |q(u) - q(w)|


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Solutions at other values of what was found, which carry its errors into any answer.

    The first is at or beside the values found, and each of the next n is a small step from it. Any others come in
    pairs, at the two ends of each of the first few independent errors.
    """

    names: tuple[str, ...]
    values: Sequence[Sequence[float | str]]  # for each solution, a number or a formula for each name
    frames: tuple[Frame, ...]
    fields: tuple[Field, ...]
    roots: Array  # (n, k): independent errors from the readings' noise, in those steps
    slack: Array  # (n,): the errors from the solver, likewise


def _constants_rows(found: Constants) -> rendering.Section:
    rows, names = [(name, str(answer)) for name, answer in found.values.items()], list(found.values)
    if found.correlations and len(names) > 1:
        pairs = [
            (found.correlations[i][j], f"{names[j]} and {names[i]}")
            for i in range(len(names))
            for j in range(i)
        ]
        strongest = sorted(pairs, key=lambda pair: -abs(pair[0]))[:MOST_CORRELATIONS]
        rows.append(("correlation", "; ".join(f"{value:+.3f} of {pair}" for value, pair in strongest)))
    if found.misfit is not None:
        rows.append(("misfit", f"{found.misfit:.3g} times the stated noise"))
    elif found.noise:
        rows.append(
            ("noise", ", ".join(f"{noise:.3g}" for noise in found.noise) + " (estimated from the misfit)")
        )
    return rows


def _balance_text(parts: tuple[Balance, ...]) -> str:
    """Describe the balance of the part with the largest flows."""
    main, worst = parts[0], max(abs(part.imbalance) for part in parts)
    text = f"source {main.source:.3g}, inflow {main.inflow:.3g}, outflow {main.outflow:.3g}"
    if len(parts) == 1:
        return f"{text}; {worst:.0e} unaccounted for"
    return f"{text} in the busiest of {len(parts)} parts; up to {worst:.0e} unaccounted for in any"


def _sections(report: Report) -> list[rendering.Section]:
    estimate = "unknown" if report.error_estimate is None else f"{report.error_estimate:.1e}"
    sizes = {
        "true error": (report.true_error, "relative L2, against `exact`"),
        "max error bound": (report.max_error_bound, "largest error"),
        "L2 error bound": (report.l2_error_bound, "root mean square"),
        "loss floor": (report.loss_floor, "mean squared residual"),
    }
    asked = "" if report.answer_tol else f"; tol {report.tol:g}"
    accuracy = [("error estimate", f"{estimate} (relative L2{asked})")]
    accuracy += [(name, f"{size:.1e} ({what})") for name, (size, what) in sizes.items() if size is not None]
    if report.balance:
        accuracy.append(("balance", _balance_text(report.balance)))
    run = [("method", rendering.brief(rendering.strict(report.method))), ("seconds", f"{report.seconds:.2f}")]
    sections: list[rendering.Section] = [
        [(report.verdict, report.message)],
        _constants_rows(report.constants) if report.constants else [],
        [(f"eigenvalue {mode}", str(answer)) for mode, answer in enumerate(report.eigenvalues)],
        [(name, str(answer)) for name, answer in report.answers.items()],
        accuracy + run + [("note", note) for note in report.notes],
    ]
    return [section for section in sections if section]
