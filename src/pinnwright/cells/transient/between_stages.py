"""The guards against what a nonlinear term does between the stages of a step, where no solution feels it.

An unknown may pass through a spike or a pole of the term, or the term may switch on and off again. The search is that
of `problem/interval_search.py`, at some places in each cell.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.small_contacts import is_thrown_unseen
from pinnwright.cells.switches import switches_of
from pinnwright.cells.transient.lines import Lines
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import Step, polynomials
from pinnwright.cells.transient.steps import Track
from pinnwright.language import nodes
from pinnwright.language.comparisons import outside_tests
from pinnwright.language.evaluation import values
from pinnwright.language.nodes import Node
from pinnwright.problem.degenerate import continued
from pinnwright.problem.evolution import Evolution
from pinnwright.problem.forms import divisors_of
from pinnwright.problem.interval_search import (
    NEGLIGIBLE,
    halved_segment,
    hidden_in,
    is_of_unknowns,
    may_spike,
    spikes_in,
)
from pinnwright.problem.law import TIME

CHORDS = 4  # for each stage, along which a step's polynomial is followed
# A quotient has a pole if it is so many times larger after so many bisections toward its divisor's zero.
UNBOUNDED, BISECTIONS = 30.0, 24


class AbruptTerms(NamedTuple):
    """The terms that need a guard, in so many `unknowns` with their velocities.

    In a switch, the `data` count as further unknowns: the time, and each table or Python function of it.
    """

    unknowns: int
    data: list[Node]
    spikes: list[Node]
    switches: list[Node]  # which may switch on and off, as a diode does at the crest of its supply
    poles: list[tuple[Node, Node]]  # each divisor, with a product that holds it
    constrained: Array  # the unknowns that have no rate

    @staticmethod
    def of(lines: Lines, evolution: Evolution) -> AbruptTerms:
        """Find the terms. In space, only the data can make one switch at every place at once."""
        count, is_ordinary = len(evolution.numbers), evolution.problem.setting.is_ordinary
        velocities = {
            own: nodes.unknown((), evolution.count + i) for i, own in enumerate(evolution.velocities)
        }
        roots = [nodes.substitute(own, velocities | lines.further_unknowns) for own in lines.roots]
        roots = list(map(continued, roots)) if is_ordinary else roots  # as the laws on cells are
        terms, spikes, switches = outside_tests(roots), spikes_in(roots), list[Node]()
        inside = nodes.occurrences("call", [node for _, node in evolution.equations])
        calls = (
            own
            for own in nodes.occurrences("call", terms)
            if not own.degree and (own in inside or not own.free)
        )
        data = [TIME, *(own for own in calls if nodes.occurrences("parameter", [own]) == [TIME])]
        as_unknowns = {own: nodes.unknown((), count + i) for i, own in enumerate(data)}
        for term in terms:
            own = nodes.substitute(term, as_unknowns)
            is_known = all(leaf.value.unknown < count for leaf in nodes.occurrences("u", [term]))
            if term.degree and is_known and (is_ordinary or own is not term):
                switches += [own] * may_spike(nodes.choose("where", *own.args) if own.op == "join" else own)
        poles = []
        for quotient in (own for own in terms if own.op == "^" and may_spike(own)):
            products = [own.args for own in terms if own.op == "*" and quotient in own.args]
            for product in products or [(quotient,)]:
                factors = filter(is_of_unknowns, product)
                poles += [(divisor, nodes.multiply(factors)) for divisor in divisors_of([quotient])[-1:]]
        read = max((leaf.value.unknown for leaf in nodes.occurrences("u", switches)), default=0)
        constrained = np.flatnonzero(~evolution.is_stored)
        return AbruptTerms(count, data[: max(0, 1 + read - count)], spikes, switches, poles, constrained)

    def are_missed(self, lines: Lines, step: Step, tol: float) -> bool:
        """Whether a step passes over something that one of them does."""
        if len(self.constrained) and (self.switches or self.spikes):
            step = self._from_its_own_start(lines, step)
        if self.switches and self._misses_a_switch(lines, step, tol):
            return True
        if not self.spikes:
            return False
        places, unknowns = lines.samples(np.vstack([step.start, step.start + step.increments]))
        spikes = (own for own in self.spikes if own not in self.switches)
        return any(_passes_a_spike(own, places, unknowns, tol) for own in spikes) or any(
            _passes_a_pole(*own, places, unknowns) for own in self.poles
        )

    def _from_its_own_start(self, lines: Lines, step: Step) -> Step:
        """Return a step in which each unknown with no rate starts where its stages lead back to.

        Its value before the step is only a guess, or one from before a jump in the data.
        """
        modes, shift = step.inner_modes(), np.zeros(lines.size)
        jumps = polynomials(np.zeros(1), len(modes))[0] @ modes - step.start
        lines.on_cells(shift)[:, self.constrained] = lines.on_cells(jumps)[:, self.constrained]
        return step._replace(start=step.start + shift, increments=step.increments - shift)

    def _misses_a_switch(self, lines: Lines, step: Step, tol: float) -> bool:
        """Whether a term goes far beyond what the stages saw of it, along short chords of the step's polynomial."""
        stages, modes, span = len(step.increments), step.modes(), step.span
        shares = np.concatenate([step.scheme.nodes, np.linspace(0, 1, CHORDS * stages + 1)])
        places, unknowns = lines.samples(polynomials(shares, len(modes)) @ modes)
        times = np.maximum(span.times(shares), span.start + span.end - span.latest)
        where, when = np.tile(places, (len(times), 1)), times.repeat(len(places))
        data = (values(own, where, lambda *_: when).reshape(unknowns.shape[:2]) for own in self.data)
        unknowns = np.dstack([unknowns[..., : self.unknowns], *data])
        for term in self.switches:
            (function,), path = _in_coordinates([term], places, unknowns)
            first, last = (ends.reshape(-1, path.shape[2]) for ends in (path[stages:-1], path[stages + 1 :]))
            least, most = np.tile(_range(function, path[: stages + 1]), CHORDS * stages)
            if hidden_in(function, first, last, (least, most), tol, halved_segment)[0].any():
                return True
        return False


def is_briefly_thrown(track: Track, step: Step, tol: float) -> bool:
    """Say whether the unknowns on cells throw a switch only between the stages of a step.

    Where the state may leap at the start, the step's polynomial is that through the stages alone.
    """
    if not (isinstance(lines := track.lines, OnSpace) and switches_of(lines.system.equations)):
        return False
    modes = step.inner_modes() if track.rate is None else step.modes()
    span, stages = step.span, step.scheme.nodes
    shares = np.concatenate([[0.0], stages, np.linspace(0, 1, CHORDS * len(stages) + 1)])
    times = np.maximum(span.times(shares), span.start + span.end - span.latest)
    return is_thrown_unseen(lines.system, modes, polynomials(shares, len(modes)), times, 1 + len(stages), tol)


def _in_coordinates(terms: list[Node], places: Array, unknowns: Array) -> tuple[list[Node], Array]:
    """Return terms with further coordinates in place of their unknowns, and the (states, places, ...) coordinates."""
    leaves, dim = nodes.occurrences("u", terms), places.shape[1]
    changes = {leaf: nodes.coordinate(dim + i) for i, leaf in enumerate(leaves)}
    moving = unknowns[..., [leaf.value.unknown for leaf in leaves]]
    path = np.concatenate([np.broadcast_to(places, (len(unknowns), *places.shape)), moving], axis=2)
    return [nodes.substitute(term, changes) for term in terms], path


def _on(function: Node, path: Array) -> Array:
    return values(function, path.reshape(-1, path.shape[2])).reshape(path.shape[:2])


def _range(function: Node, path: Array) -> tuple[Array, Array]:
    samples = _on(function, path)
    return np.fmin.reduce(samples), np.fmax.reduce(samples)


def _passes_a_spike(term: Node, places: Array, unknowns: Array, tol: float) -> bool:
    """Whether a term has a spike between the least and the most of one of its unknowns at some place."""
    (function,), path = _in_coordinates([term], places, unknowns)
    seen, every = _range(function, path), np.arange(len(places))
    for unknown in np.moveaxis(path[..., places.shape[1] :], 2, 0):
        first, last = path[unknown.argmin(axis=0), every], path[unknown.argmax(axis=0), every]
        if hidden_in(function, first, last, seen, NEGLIGIBLE * tol, halved_segment)[0].any():
            return True
    return False


def _passes_a_pole(divisor: Node, product: Node, places: Array, unknowns: Array) -> bool:
    """Whether a divisor changes its sign where a product is unbounded, as sin(u)/u is not.

    Beyond a pole lie solutions that nobody means.
    """
    (divisor, product), path = _in_coordinates([divisor, product], places, unknowns)
    signs = np.sign(_on(divisor, path))
    stages, where = np.nonzero(signs[:-1] * signs[1:] < 0)
    if not len(where):
        return False
    ends = np.array([path[stages, where], path[stages + 1, where]])
    size = np.abs(_on(product, ends)).max(axis=0)
    for _ in range(BISECTIONS):
        middles = ends.mean(axis=0)
        is_beyond = np.sign(values(divisor, middles)) != signs[stages, where]
        ends[is_beyond.astype(int), np.arange(len(where))] = middles
    return bool((np.abs(_on(product, ends)).min(axis=0) > UNBOUNDED * size).any())
