"""An energy bound for m u_tt + γ u_t + K u = f, with γ ≥ 0 and K symmetric and not negative.

In the norm weighted by m, a jump v in e_t causes an error of at most R ‖v‖, where the `reach` R = min(span, 1/√λ) and
λ = min(K w / m w) lies under the first eigenvalue. A jump j in e causes at most C ‖j‖, with C = 1 + R max(γ/m). In each
window the boundary residual is lifted into the domain as a solution h of (K + σ m) h = 0, whose size the maximum
principle gives; σ is zero unless all sides are Neumann's, and σ h then joins the source. Duhamel's formula gives

    ‖e(t)‖ ≤ ‖h(t)‖ + C (‖jumps in e‖ + ‖h(0)‖ + ∫ ‖h_t‖ dt) + R (‖jumps in e_t‖ + ∫ ‖r/m‖ dt).

Going back to the plain norm costs (max m / min m)^½. The bound lets every residual be in resonance, so it is loose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.language.nodes import ONE, Node
from pinnwright.networks.bounds.adjoint import Adjoint
from pinnwright.networks.bounds.comparison import find_comparison
from pinnwright.networks.bounds.defects import Bound, Defects, NoBound, Part
from pinnwright.networks.bounds.supersolutions import Comparison
from pinnwright.problem.forms import first_order, magnitude, zeroth_order
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Constraint, Rows
from pinnwright.problem.sides import stepped
from pinnwright.verification.evidence import Check

# The step of the difference in time, as a share of the window. A window holds at most some tens of
# periods, so the step is a small part of one, yet it magnifies rounding by only 500.
TIME_STEP = 2e-3
LIFT_SHARE = 0.1  # where w only lifts fluxes, asking little of it inside keeps it low
INWARD = 1e-11  # the step, in unit coordinates, to the side on which data that jump are taken
SYMMETRIC = 1e-9  # a drift this small beside the operator is rounding


def wave_bound(problem: Problem, checks: Sequence[Check]) -> Bound:
    """Bound the root mean square of a wave's error by its energy."""
    if problem.periodic_axes:
        raise NoBound("the energy inequality does not cover a mismatch of value across periodic sides")
    pairs = [list(zip(check.constraints, check.residuals, strict=True)) for check in checks]
    windows = [Defects.of(problem, sampled) for sampled in pairs]
    wave = _Wave.of(problem, windows[0])
    carried = squares = 0.0
    for check, sampled, defects in zip(checks, pairs, windows, strict=True):
        duration = check.window[1] - check.window[0]
        rates = Defects.of(
            problem, [(c, _rate(problem, check, c, r)) for c, r in sampled if c.normals is not None]
        )
        lift = wave.lifted(defects, None)
        jumps = sum(start.rms for start in defects.starts) + lift + wave.lifted(rates, duration)
        source = defects.inside.over(_leading(defects.inside.rows)).rms
        kicks = sum(kick.rms for kick in defects.velocities) + duration * (source + wave.shift * lift)
        carried += wave.overshoot * jumps + wave.reach * kicks
        squares += duration * (carried + lift) ** 2
        carried += wave.overshoot * lift  # h ends with its window
    words = (
        "Energy inequality: ‖e(t)‖ ≤ C (‖jumps in e‖ + the variation of the boundary residual's lift "
        f"+ R (‖jumps in e_t‖ + ∫‖r/m‖ dt)), with C = {np.sqrt(wave.contrast):.3g} and "
        f"R = {wave.reach * abs(problem.frame.scale[-1]):.3g}."
    )
    return Bound(float(np.sqrt(squares * wave.contrast)), words)


@dataclass(frozen=True, eq=False)
class _Wave:
    problem: Problem
    w: Comparison  # for K + σ m
    growth: float  # the largest lift of a unit Dirichlet residual
    shift: float  # σ
    reach: float  # in unit time
    overshoot: float  # damping lets a jump in the error act as a jump in its rate too
    contrast: float  # the largest m over the least

    @staticmethod
    def of(problem: Problem, defects: Defects) -> _Wave:
        inside, flux = defects.inside, defects.flux
        adjoint = _symmetric_form(problem, inside)
        adjoint.on_flux_sides(flux)
        mass = _leading(adjoint.operator(inside.points))
        damping = first_order(inside.rows)[:, -1] / _leading(inside.rows)
        if damping.min() < 0:
            raise NoBound("the damping is negative, so the energy may grow")
        zeroth = np.concatenate([zeroth_order(inside.rows), zeroth_order(flux.rows)])
        # With no Dirichlet side and no reaction a constant has no energy, and K alone lifts nothing.
        shift = 0.0 if len(defects.value) or zeroth.any() else 1.0
        stiffness = replace(
            _in_space(inside.rows), zeroth=zeroth_order(inside.rows) + shift * _leading(inside.rows)
        )
        rim, share = _in_space(defects.value.rows).points, LIFT_SHARE if shift else 1.0
        w = find_comparison(problem.setting, stiffness, (_in_space(flux.rows),), rim, share)
        lowest = (w.inside / (_leading(inside.rows) * w.values)).min() - shift  # Barta's inequality
        reach = 1 / np.sqrt(max(lowest, 1.0))
        growth = 1 + w.for_unit_values(replace(inside, rows=stiffness), flux) * w.top
        return _Wave(problem, w, growth, shift, reach, 1 + reach * damping.max(), mass.max() / mass.min())

    def lifted(self, defects: Defects, duration: float | None) -> float:
        """The largest lift of the boundary residuals, or with a duration its integral over that time."""
        flux, value = defects.flux, defects.value
        images = self.w.function.apply(_in_space(flux.rows))
        if not (images > 0).all():
            raise NoBound("the comparison function fails on a flux side")
        sizes = np.concatenate([self.growth * value.residual, self.w.top * flux.residual / images])
        if duration is not None and self.problem.setting.space_dim == 1:  # each end's measure is its time
            return float(
                np.concatenate([value.measure, flux.measure]) @ sizes / abs(self.problem.frame.scale[-1])
            )
        largest = sizes[: len(value)].max(initial=0.0) + sizes[len(value) :].max(initial=0.0)
        return float(largest * (duration or 1.0))


def _symmetric_form(problem: Problem, inside: Part) -> Adjoint:
    """The operator, divided by a coefficient if that makes its part in space symmetric."""
    time, coefficients = problem.setting.space_dim, problem.equation.form.coefficients
    forms = [problem.equation.form, *(c.form for c in problem.boundary.conditions)]
    if any(c.depends_on(time) for form in forms for c in form.coefficients.values()):
        raise NoBound("a coefficient depends on time, so the energy may grow")
    if any(condition.test.depends_on(time) for condition in problem.boundary.conditions):
        raise NoBound("a side changes its condition in time, so the energy may grow")
    if any(time in axes and set(axes) != {time} for axes in coefficients) or (0, 0) not in coefficients:
        raise NoBound("the operator is not a mass, a damping and a stiffness")
    if any((time,) in form.coefficients for form in forms[1:]):
        raise NoBound("a boundary condition has a derivative in time")
    weights: list[Node] = [ONE, ONE / coefficients[0, 0] * -problem.equation.sign]
    for weight in weights:
        adjoint = Adjoint.of(problem, weight)
        size = magnitude(_in_space(adjoint.operator(inside.points)), np.ones(time + 1))
        if (np.abs(adjoint.drift(inside.points)[:, :time]).max(axis=1) <= SYMMETRIC * size).all():
            return adjoint
    raise NoBound("the operator in space is not symmetric, so the energy may grow")


def _leading(rows: Rows) -> Array:
    return np.broadcast_to(np.asarray(rows.diagonal)[:, -1], len(rows))


def _in_space(rows: Rows) -> Rows:
    """The rows at time 0 without their derivatives in time, so that they see a function of space alone."""
    return rows.stretched(0.0, np.append(np.ones(rows.points.shape[1] - 1), 0.0))


def _rate(problem: Problem, check: Check, constraint: Constraint, residual: Array) -> Array:
    """The derivative of a boundary residual in unit time, by a difference towards the window's middle."""
    start, end = check.window
    form = next(c.form for c in problem.boundary.conditions if c.text == constraint.label)
    points = constraint.points.copy()
    step = np.where(points[:, -1] < (start + end) / 2, 1, -1) * TIME_STEP * (end - start)
    points[:, -1] += step
    normals = constraint.normals * problem.frame.scale[:-1]
    within = stepped(
        points, normals / np.linalg.norm(normals, axis=1, keepdims=True), -INWARD - problem.frame.clearance
    )
    rows, target = form.rows(points, constraint.normals, within, constraint.terms[0].region)
    return (check.field.apply(rows) - target - residual) / step
