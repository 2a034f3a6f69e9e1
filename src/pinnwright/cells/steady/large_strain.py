"""Newton's method under large strain, whose laws may have no value where the material is turned inside out.

A start often is, since its jumps and its steps to the held walls are lifted into its gradient. And a step that turns
rubber also swells it a little, which gives a huge false pressure. So the law is linearised at a gradient and at a
dilatation that are unknowns of their own, and equal the state's only in the limit (Albersmeyer and Diehl, The lifted
Newton method and its application in optimization). Both are eliminated point by point, so the matrix keeps its size.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.assembly import Assumed, BatchTerms, Local
from pinnwright.cells.factor import Inverse
from pinnwright.cells.system import System
from pinnwright.language.perturbations import STEP

KEPT = 0.3  # of a dilatation: the least that one step leaves, so that it never changes sign


def lifted_steps(system: System, state: Array) -> Iterator[tuple[Array, float, Inverse]]:
    """Yield each state after a whole step, the largest share by which its dilatations miss those assumed, and the
    inverse that gave it.
    """
    assumed = [_at_start(terms, local) for terms, local in system.unstepped(state)]
    while True:
        with system.assuming(assumed):
            inverse, before = system.inverse(state), system.locals_of(state)
        toward_own = [
            Assumed(_nudged(own.gradients, local.gradients), _nudged(own.excess, 0.0))
            for own, local in zip(assumed, system.locals_of(state), strict=True)
        ]
        with system.assuming(toward_own):
            residual = _extrapolated(system.residual(state + 0j))
        state = state - inverse(residual)
        moved = list(map(_after_step, system.batches, assumed, before, system.locals_of(state)))
        assumed = [own for own, _ in moved]
        yield state, float(np.max([miss for _, miss in moved])), inverse
        del inverse


def _at_start(terms: BatchTerms, local: Local) -> Assumed:
    """Return the gradients of the cells' own polynomials, with their mean dilatation in each cell."""
    local = local.with_gradients(terms.slopes_within(local.coefficients))
    at_rest = replace(local, coefficients=0 * local.coefficients).with_gradients(0 * local.gradients)
    own = terms.dilatations(local)
    means = (own * terms.batch.shares).sum(axis=-1, keepdims=True)
    return Assumed(local.gradients, _limited(terms.dilatations(at_rest), means) - own)


def _after_step(terms: BatchTerms, assumed: Assumed, before: Local, after: Local) -> tuple[Assumed, float]:
    """Return what is assumed next, whose dilatations have changed as their linearisation says; and their miss."""
    between = replace(before, coefficients=_nudged(before.coefficients, after.coefficients))
    linearised = terms.dilatations(between.with_gradients(_nudged(before.gradients, after.gradients)))
    found = _limited(linearised.real + assumed.excess, _extrapolated(linearised))
    excess = found - terms.dilatations(after)
    return Assumed(after.gradients, excess), float(np.abs(excess / found).max(initial=0.0))


def _limited(before: Array, after: Array) -> Array:
    return before * np.maximum(after / before, KEPT)


def _nudged(start: Array, end: Array) -> Array:
    """Return a start with a complex step toward an end."""
    return start + 1j * STEP * (end - start)


def _extrapolated(values: Array) -> Array:
    """Return the linearisation at that end, from a function's values at such a start."""
    return values.real + values.imag / STEP
