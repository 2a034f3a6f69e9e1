"""One step of Radau IIA collocation, by simplified Newton iteration (Hairer and Wanner, Solving Ordinary Differential
Equations II).

The stages' increments Z solve F(t, u + Z, D Z / h) = 0, where D differentiates at the nodes. In D's eigenvectors the
iteration falls apart into one solve with K + (λ/h) M for each eigenvalue λ, and one serves for a conjugate pair. The
factors are kept for as long as they contract.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from pinnwright import clock
from pinnwright.arrays import Array
from pinnwright.cells.factor import Singular
from pinnwright.cells.lines import Lines, Solve
from pinnwright.cells.newton import Diverged
from pinnwright.cells.radau import Span, modes_from_nodes, polynomials, radau_nodes
from pinnwright.errors import ProblemError
from pinnwright.language import nodes
from pinnwright.language.calculus import variations
from pinnwright.problem.law import TIME

MOST_ITERATIONS, FEW_ITERATIONS = 20, 5  # after more than a few, the Jacobian is renewed for the next step
PATIENCE, TOO_SLOW = 4, 0.5  # it fails if so many iterations leave more than this share of the correction
RUNAWAY = 30.0  # or if that is this many times the least so far
NEAR_LENGTH = 1.3  # factors serve for a step that is up to this many times longer or shorter
SAME_LENGTH = 1.0001  # likewise for a linear problem, which then needs one iteration
KEPT_LENGTHS, SMALL = (
    4,
    5000,
)  # other lengths whose factors are kept, for a state with fewer entries than this
ROUNDING = 1e-10  # a smaller correction that does not contract is rounding
GUESS_DEGREE = 3  # of the polynomial that carries a step on into the next; a higher one magnifies noise


class Scheme(NamedTuple):
    nodes: Array
    derivative: Array  # D
    shifts: Array  # its eigenvalues, one of each pair
    parting: Array  # from the stages to those eigenvectors' parts
    joining: Array  # and back, by the real part
    to_modes: Array  # from the increments to the Legendre coefficients of the collocation polynomial


@cache
def scheme_of(stages: int) -> Scheme:
    times = radau_nodes(stages)
    to_modes = np.linalg.inv(polynomials(np.append(0.0, times), stages + 1))[:, 1:]
    derivative = polynomials(times, stages + 1, order=1) @ to_modes
    values, vectors = np.linalg.eig(derivative)
    kept = values.imag >= 0
    joining = vectors[:, kept] * np.where(values[kept].imag > 0, 2, 1)
    return Scheme(times, derivative, values[kept] + 0j, np.linalg.inv(vectors)[kept], joining, to_modes)


class Step(NamedTuple):
    span: Span
    start: Array
    increments: Array  # (stages, size)
    iterations: int

    @property
    def scheme(self) -> Scheme:
        return scheme_of(len(self.increments))

    @property
    def end(self) -> Array:
        return self.start + self.increments[-1]

    @property
    def rates(self) -> Array:
        return self.scheme.derivative @ self.increments / self.span.length

    def modes(self) -> Array:
        """(stages + 1, size): the Legendre coefficients in time, of the polynomial through the start and the stages."""
        found = self.scheme.to_modes @ self.increments
        found[0] += self.start
        return found

    def inner_modes(self) -> Array:
        """The same through the stages alone, which suits an unknown that has no rate and so may jump."""
        found = np.zeros((len(self.increments) + 1, len(self.start)))
        found[:-1] = modes_from_nodes(len(self.increments)) @ (self.start + self.increments)
        return found

    def unseen_start(self, rate: Array) -> Array:
        """What may be missed before the first stage, if the state had another rate at the start."""
        own = polynomials(np.zeros(1), len(self.increments) + 1, order=1)[0] @ self.modes()
        return self.scheme.nodes[0] * (own - self.span.length * rate)

    def ahead(self) -> Array:
        """The state at the end, and the next few coefficients of its Taylor series in unit time."""
        modes, length = self.inner_modes()[: GUESS_DEGREE + 1], self.span.length
        orders = range(1, len(modes))
        slopes = (
            polynomials(np.ones(1), len(modes), k)[0] / length**k / np.prod(range(1, k + 1)) for k in orders
        )
        return np.array([self.end, *(own @ modes for own in slopes)])


class Track:
    """One solution on its way through time. `series` is its state, and a few terms of its Taylor series."""

    def __init__(self, lines: Lines, stages: int, series: Array):
        self.lines, self.scheme, self.series = lines, scheme_of(stages), series
        slopes = [slope for root in lines.roots for slope in variations(root).values()]
        self._is_constant = not any(own.degree for own in slopes) and TIME not in set(nodes.walk(slopes))
        self._solves: dict[float, list[Solve]] = {}  # by the length of the step that they are for
        self._mismatch = 0.0  # of the length that was last asked for
        self._is_stale = True
        self.rate: Array = None  # at the end of the last step, if it carries on smoothly
        self.may_switch = any(
            (node.op in nodes.CHOICES and node.args[0].degree) or node.op == "call"
            for node in nodes.walk(lines.roots)
        )
        self.linearisations = 0

    def step(self, span: Span, sizes: Array, goal: float) -> Step:
        """To a correction of `goal` times the `sizes` of the user's unknowns. Raises Diverged."""
        powers = (span.length * self.scheme.nodes[:, None]) ** np.arange(1, len(self.series))
        guess = powers @ self.series[1:]
        attempts = (
            [(guess, False)] * (not self._is_stale)
            + [(guess, True)]
            + [(0 * guess, True)] * bool(guess.any())
        )
        for increments, renews in attempts:
            try:
                solves = self._prepare(Step(span, self.series[0], increments, 0), renews)
                return self._iterated(solves, span, increments.copy(), sizes, goal)
            except (Diverged, Singular):
                self._is_stale = True
            except ProblemError:  # the state has left the range of a table
                if self._is_constant:
                    raise
                self._is_stale = True
        raise Diverged

    def _prepare(self, guess: Step, renews: bool) -> list[Solve]:
        """The solves for a step. Those of a few lengths are kept, where they are small and stay exact."""
        span, middle = guess.span, len(self.scheme.nodes) // 2
        if renews:
            self._solves, self._is_stale, self.linearisations = {}, False, self.linearisations + 1
            state, time = guess.start + guess.increments[middle], span.times(self.scheme.nodes[middle])
            self.lines.linearise(state, guess.rates[middle], float(time), 1 / span.length)
        reach = SAME_LENGTH if self._is_constant else NEAR_LENGTH
        length = next((own for own in self._solves if 1 / reach < span.length / own < reach), None)
        if length is None:
            kept = KEPT_LENGTHS * (self._is_constant and self.lines.size < SMALL)
            self._solves = dict(list(self._solves.items())[max(0, len(self._solves) - kept) :])
            length = span.length
            self._solves[length] = [
                self.lines.inverse(shift / length) for shift in self.scheme.shifts.tolist()
            ]
        self._mismatch = abs(span.length / length - 1)
        return self._solves[length]

    def _iterated(
        self, solves: list[Solve], span: Span, increments: Array, sizes: Array, goal: float
    ) -> Step:
        """Anderson's acceleration makes up for a Jacobian that is wrong at a few points, as at a front."""
        scheme, lines, start = self.scheme, self.lines, self.series[0]
        times, lengths = span.times(scheme.nodes), list[float]()
        plain, measured = (
            list[Array](),
            list[Array](),
        )  # the iterates without it, and their scaled corrections
        for iterations in range(1, MOST_ITERATIONS + 1):
            clock.check()
            rates = scheme.derivative @ increments / span.length
            loads = scheme.parting @ lines.residuals(start + increments, rates, times)
            each = zip(solves, loads, scheme.shifts.imag > 0, strict=True)
            change = (
                scheme.joining @ [solve(own if is_pair else own.real) for solve, own, is_pair in each]
            ).real
            plain.append(increments - change)
            if iterations == 1:
                squares = np.maximum(sizes**2, lines.squares(lines.on_cells(start + plain[0][-1])))
                squares = np.where(squares > 0, squares, 1.0)
            lengths.append(length := float(np.sqrt(np.max(lines.squares(lines.on_cells(change)) / squares))))
            if not np.isfinite(length + change.sum()):
                break
            contraction = length / lengths[-2] if iterations > 1 else 0.0
            is_exact = self._is_constant and (ROUNDING + self._mismatch) * length < goal
            left = length * (min(1.0, 2 * contraction) if iterations == 2 else 1.0)
            if is_exact or left <= goal or (contraction > TOO_SLOW and length < ROUNDING):
                self._is_stale = iterations > FEW_ITERATIONS and not self._is_constant
                return Step(span, start, plain[-1], iterations)
            if length > RUNAWAY * min(lengths) or (
                iterations > PATIENCE and length > TOO_SLOW * lengths[-1 - PATIENCE]
            ):
                break
            weights = np.sqrt(lines.shares[:, None] / squares)[..., None]
            measured.append((lines.on_cells(change)[:, :, : len(sizes)] * weights).ravel())
            mixing = np.linalg.lstsq(np.diff(measured, axis=0).T, measured[-1], rcond=ROUNDING)[0]
            increments = plain[-1] - np.tensordot(mixing, np.diff(plain, axis=0), 1)
        raise Diverged
