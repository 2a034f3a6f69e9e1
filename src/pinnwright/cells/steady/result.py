"""From the best round on cells to a result: its fields, the evidence on them, and what is noted or doubted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pinnwright.arrays import Array
from pinnwright.cells.field import Polynomials
from pinnwright.cells.fluxes import accounts_of, flows_of
from pinnwright.cells.mesh import Mesh
from pinnwright.cells.resonance import is_anchored
from pinnwright.cells.rounds import EXCITED, SINGULAR_AMPLIFICATION, UNEXCITED, Context, Round
from pinnwright.cells.sizes import TINY, is_negative, norms_of
from pinnwright.cells.steady.vector_corners import are_clamped, div_curl_corners
from pinnwright.cells.tangents import steady_tangents
from pinnwright.contract import MEAN_ZERO, OTHERS, Result, WarmStart
from pinnwright.errors import quote
from pinnwright.fields.composite import together
from pinnwright.language import nodes
from pinnwright.networks.fitting.balance import MOST_LISTED
from pinnwright.problem.degenerate import continued, tables_in
from pinnwright.problem.jump_checks import across_jumps
from pinnwright.problem.junctions import ORDINARY_TIME
from pinnwright.problem.rows import Field
from pinnwright.problem.sides import at_time
from pinnwright.verification.data_audit import CAPPED
from pinnwright.verification.evidence import TOO_SMALL, Evidence, Singularity
from pinnwright.verification.report import Balance, Uncertainty

STRAY_SHARE = 1e-6  # of a cell: a smaller part of another material is the rounding of a surface
UNMET_SHARE = 1e-3  # of the walls: on less, a condition that no unknown can take is one beside a corner
ASIDE = 1e-8  # a step, in unit coordinates, that lands clearly on one side of a face
SUSPECT = 0.01  # with a larger error, when Newton's method fails on finer cells, the coarse ones' solution is in doubt
CLEARLY = 30.0  # an imbalance is believed if it is this many times its change with the degree
# Of the data: what typing seven digits leaves; and what rounding does.
ROUNDED_DATA, LEAST_IMBALANCE = 1e-7, 1e-10
BEYOND = 10.0  # times the error: how far past the end of a table an unknown may be without leaving it
WITHOUT_DATA = 1e-3  # of a law's terms: what stands for its data where it has none, as in a closed flow
SPECK = 1e-5  # of the domain
SURVEY = 20_000  # points

BASIS = (
    "The larger of the response to each cell's highest degree, checked against the last refinement, and the distance "
    "to solutions of lower degree, extrapolated. Each unknown is judged against its own size."
)
CONTINUED = "The solution leaves the range of {} in {:.0e} of the domain, where its last slope is continued."
UNCHECKED = "There was no time to confirm the estimate at a lower degree."
BLIND = "The cells are too coarse for the waves that the equation itself feeds."
UNSETTLED = "The problem is near a resonance or a fold, and the cells have not settled how near."
ILL_CONDITIONED = (
    "The problem has one solution, but some part is tied down so weakly that rounding decides its level. Take a nearly "
    "perfect conductor out of the domain, and put its level under [find]."
)
SINGULAR = (
    "With zero data the problem has a solution of its own, to within rounding, so it has no solution or many. "
    "It is at an eigenvalue, or a separate part of the domain has no value fixed. Or the cells cannot hold its "
    "equation, as they cannot curl(curl(U)) without a term in div(U)."
)
UNCONFIRMED = "Finer cells have no solution near this one."
NEGATIVE = (
    "An unknown is negative on its way to a pole, or the base of a root is. Check the signs of the sources."
)
UNDEFINED = "The equation has no value at some points of the domain."
POINT_LOAD = (
    "A condition at a point is only met by a source there, and one point cannot hold an equation of order two. "
    "Remove it, or hold a small part of the boundary."
)
DIV_CURL = (
    "At the re-entrant corner near {}, conditions on a vector's divergence or curl allow a singular solution that "
    "the cells cannot approach. Solve for a potential, or round the corner."
)
MISSED_PART = "{} holds on a part that is too small for the cells to see."
UNMET = "A condition holds no value or flux that the equations leave free, so it cannot be imposed."
TOO_SHARP = "{} is too sharp for the cells to follow."
STRAY = "The equation's formula changes around {}, on a surface that could not be followed."


def result_of(context: Context, best: Round, doubts: Sequence[str] = ()) -> Result:
    """Turn the best round into a result, with its error fields, doubts and notes."""
    problem = context.problem
    found, space = best.estimate, best.estimate.fit.system.space
    beyond_tables = [] if doubts else list(_beyond_tables(context, best))
    field, spread = found.fields(context.rng, best.indicators.peaking)
    field = replace(
        field, corners=context.corners.ends[context.corners.is_reentrant | are_clamped(context, found.fit)]
    )
    singularity = None if doubts or problem.pencil else _singularity(context, best)
    jump_doubts, notes = across_interfaces(context, space.mesh)
    if is_negative(found.fit.system, found.fit.states[0], found.sizes[0] * max(found.error, context.run.tol)):
        doubts = [*doubts, NEGATIVE]
    size = float(found.sizes[0, 0]) if problem.is_linear_scalar else 1.0
    is_zero = not (found.fit.states.any() or found.fit.unsolved)
    worst = problem.setting.describe(space.mesh.inner_points[best.error_shares.argmax()])
    inside = space.mesh.inside
    some = slice(None, None, 1 + len(inside.weights) // SURVEY)
    evidence = Evidence(
        error=0.0 if is_zero else found.error * size,
        size=size,
        uncertainty=Uncertainty(_by_unknown(spread, found.sizes.shape)),
        checks=[],
        basis=BASIS,
        stopped=best.reason,
        doubts=tuple(dict.fromkeys([*doubts, *jump_doubts, *_doubts(context, best, singularity)])),
        singularity=singularity,
        follows_seams=True,
        largest=f"The error comes most from around {worst}.",
        survey=(inside.points[some], inside.weights[some] / inside.weights[some].sum()),
        balance=_balance(context, best),
    )
    degrees = [space.degree, space.degree]
    description = {"units": space.size, "cells": len(space.volumes), "degrees": degrees, "device": "cpu"}
    return Result(
        _by_unknown(field, found.sizes.shape),
        description,
        (*notes, *beyond_tables, *_notes(context, best)),
        evidence=evidence,
        warm_start=WarmStart(replace(best.plan, history=found.history), 0.0),
        tangents=steady_tangents(found, context.run.directions) if context.run.directions else None,
    )


def _by_unknown(bundle: Polynomials, shape: tuple[int, ...]) -> Field:
    """The user's unknowns of each wanted state, one state after another."""
    return together(tuple(bundle[index] for index in np.ndindex(shape)))


def _doubts(context: Context, best: Round, singularity: Singularity | None) -> Iterator[str]:
    """Return a sentence for each reason why the estimate cannot be trusted."""
    system, mesh = best.estimate.fit.system, best.estimate.fit.system.space.mesh
    yield from context.problem.laws.doubts
    if best.unseen.axes.any():
        yield TOO_SHARP.format(quote(best.unseen.text))
    if not best.estimate.lower and best.estimate.error <= max(context.run.tol, context.run.enough or 0.0):
        yield UNCHECKED
    if best.unseen.is_capped:
        yield CAPPED.format(quote(best.unseen.text))
    if best.waves.any():
        yield BLIND
    elif best.unsettled is not None and not singularity:
        is_sound = best.is_singular and is_anchored(system, best.estimate.fit.states[0])
        yield ILL_CONDITIONED if is_sound else SINGULAR if best.is_singular else UNSETTLED
    if best.reason == "diverged" and best.estimate.error > SUSPECT:
        yield UNCONFIRMED
    if best.estimate.fit.on_cells.any() and norms_of(system, best.estimate.fit.on_cells[0]).max() < TINY:
        yield TOO_SMALL
    if any(terms.is_undefined for terms in system.batches):
        yield UNDEFINED
    walls = [terms.walls for terms in system.batches if terms.walls]
    if sum(own.unmet_area for own in walls) > UNMET_SHARE * sum(own.wall.weights.sum() for own in walls):
        yield UNMET
    if not singularity and _leans_on_a_point(best):
        yield POINT_LOAD
    for place in div_curl_corners(context, best.estimate.fit)[:1]:
        yield DIV_CURL.format(context.problem.setting.describe(place))
    yield from unseen_parts(context, mesh)


def unseen_parts(context: Context, mesh: Mesh) -> Iterator[str]:
    """Yield a doubt if a cell holds a second material, and one if no wall has a point where some condition holds."""
    inside, setting, volumes = mesh.inside, context.problem.setting, mesh.inside.sums(mesh.inside.weights)
    is_stray = context.partition.materials(inside.points) != mesh.materials[inside.owners]
    is_thick = volumes > STRAY_SHARE**2 * volumes.sum()
    is_mixed = is_thick & (inside.sums(inside.weights * is_stray) > STRAY_SHARE * volumes)
    yield from (STRAY.format(setting.describe(point)) for point in mesh.inner_points[is_mixed][:1])
    boundary, typed = context.equations.border.boundary, context.problem.statement.boundary.conditions
    may_hold_later = mesh.dim < setting.dim and any(own.test.depends_on(mesh.dim) for own in typed)
    if len(boundary.conditions) > 1 and not may_hold_later:
        pairs = zip(boundary.conditions, boundary.cover(mesh.walls.points, mesh.walls.normals), strict=True)
        missed = [own.text for own, holds in pairs if own.place == "boundary" and not holds.any()]
        yield from (MISSED_PART.format(quote(text)) for text in missed[:1])


def _beyond_tables(context: Context, best: Round) -> Iterator[str]:
    """A note for each table that the solution leaves only in specks, as at a singular corner. More is refused."""
    (system, (state, *_), *_), error = best.estimate.fit, best.estimate.error
    equations, laws = system.equations, system.equations.laws
    for condition in (None, *laws.problem.boundary.conditions):
        forms = [condition.form] if condition else context.problem.statement.equations
        for call in (call for call in tables_in([form.smooth for form in forms]) if not call.value[1]):
            expressions = [nodes.substitute(continued(own), laws.reductions) for own in call.args]
            table, rule = call.value[0], equations.integral(expressions, condition).on(system.batches)
            series = dict(zip(system.batches, (own.series for own in system.locals_of(state)), strict=True))
            _, weights, arguments = rule.samples(series, system.parameters_of(state))
            lows, highs = np.array(table.ranges)[: len(arguments), :, None].swapaxes(0, 1)
            slack = BEYOND * min(error, SUSPECT) * np.maximum(highs - lows, np.abs([lows, highs]).max(axis=0))
            is_beyond = ((arguments < lows - slack) | (arguments > highs + slack)).any(axis=0)
            if weights @ is_beyond > max(SPECK, error) * weights.sum():
                table.evaluate(list(arguments), ())  # which raises the table's own refusal
            if is_beyond.any():
                yield CONTINUED.format(quote(table.sheet.source), weights @ is_beyond / weights.sum())


def across_interfaces(context: Context, mesh: Mesh) -> tuple[list[str], list[str]]:
    """The doubts and notes on what jumps, for a problem whose interfaces were not known when it was read."""
    problem = context.problem
    if problem.is_linear_scalar and not problem.unresolved:
        return [], []
    points, normals = mesh.faces.middles(mesh.is_interface)
    sides = [points - ASIDE * normals, points + ASIDE * normals]
    if mesh.dim < problem.setting.dim:
        sides = [at_time(own, problem.setting, ORDINARY_TIME) for own in sides]
    return across_jumps(problem, *map(problem.frame.to_user, sides))


def _singularity(context: Context, best: Round) -> Singularity | None:
    """Return the evidence that the problem has no solution or many, if there is any.

    No solution exists if a source of the border must stay, or if the data excite a singular mode.
    """
    found, border = best.estimate, context.equations.border
    system, state = found.fit.system, found.fit.states[0]
    if best.is_singular:
        assert best.weakest is not None
        share, own = best.excitation, system.coefficients
        # A drift can make a sound problem as ill-conditioned as a singular one, as at a turning point.
        is_carried = own.drift.diagonal(axis1=1, axis2=2).any() or own.drift_range.any()
        is_of_the_cells = best.weakest.amplification < SINGULAR_AMPLIFICATION
        is_unclear = is_carried or is_of_the_cells or not system.is_linear or UNEXCITED < share < EXCITED
        if is_unclear or is_anchored(system, state):
            return None
        return Singularity("inconsistent" if share >= EXCITED else "not_unique", False)
    if border.size == border.ends or not (best.is_guarded and found.is_confirmed):
        return None
    fits = found.fit, *(own.fit for own in found.lower)
    amounts, *lower = (fit.system.parts(fit.states[0])[2][border.ends :] for fit in fits)
    unmatched = _unmatched(best, np.abs(amounts) > CLEARLY * np.abs(amounts - np.array(lower)).max(axis=0))
    rounding = (LEAST_IMBALANCE + 100 * system.space.frame.grain) * _term_sizes(best)
    inexact = min(context.run.tol / 10, ROUNDED_DATA) + context.problem.setting.faceting
    sources, *flows = flows_of(system, state)
    if not (unmatched > rounding + inexact * (np.abs(sources).sum(axis=0) + sum(flows))).any():
        return None
    is_level = len(amounts) == len(border.modes) == 1 and context.problem.is_linear_scalar
    sign = context.problem.equation.sign if is_level else 0.0
    return Singularity("inconsistent", is_level, float(sign * amounts[0] * border.modes[:1, 0, 0].sum()))


def _leans_on_a_point(best: Round) -> bool:
    """Whether a condition at a point takes a load. At order two that load fades as 1/log(h), and so never settles."""
    fit, system = best.estimate.fit, best.estimate.fit.system
    border = system.border
    if not border.loads or system.space.dim == 1 or system.plates or fit.eigenvalues is not None:
        return False
    is_load = np.arange(border.ends, border.size) >= border.size - border.loads
    sources, through_walls, _ = flows_of(system, fit.states[0])
    sizes = np.abs(sources).sum(axis=0) + through_walls + WITHOUT_DATA * _term_sizes(best)
    return bool((_unmatched(best, is_load) > max(best.estimate.error, ROUNDED_DATA) * sizes).any())


def _unmatched(best: Round, is_counted: Array) -> Array:
    """For each law, the size of some of the border's sources and loads."""
    system, state = best.estimate.fit.system, best.estimate.fit.states[0]
    without = state.copy()
    system.parts(without)[2][system.border.ends :] *= ~is_counted
    return np.abs(system.on_cells(system.residual(without) - system.residual(state))[..., 0]).sum(axis=0)


def _term_sizes(best: Round) -> Array:
    """For each law, the integral of its terms' sizes, if each unknown varied by its own size over the domain."""
    system, sizes = best.estimate.fit.system, best.estimate.sizes[0]
    return system.space.volumes.sum() * system.coefficients.magnitudes[:, : len(sizes)] @ sizes


def _balance(context: Context, best: Round) -> tuple[Balance, ...]:
    problem, fit = context.problem, best.estimate.fit
    if not problem.is_linear_scalar or problem.setting.timed or problem.laws.orders != (2,):
        return ()
    places, source, inflow, outflow = accounts_of(fit.system, fit.states[0])
    return tuple(
        Balance(
            dict(zip(problem.setting.names, problem.frame.to_user(places[i]).tolist(), strict=True)),
            *(float(own[i]) for own in (source, inflow, outflow, source + inflow - outflow)),
        )
        for i in np.argsort(-(np.abs(source) + inflow + outflow))[:MOST_LISTED]
    )


def _notes(context: Context, best: Round) -> Iterator[str]:
    problem, found = context.problem, best.estimate
    if problem.pencil:
        return
    if not (problem.laws.is_linear or problem.setting.timed):
        yield OTHERS
    is_nought = found.sizes[0] > 10 * norms_of(found.fit.system, found.fit.on_cells[0], found.weights)
    yield from free_mode_notes(context, is_nought)


def free_mode_notes(context: Context, is_nought: Array) -> Iterator[str]:
    """Return notes on what may be added to the solution, and on the unknowns that are not judged as others are."""
    problem, modes = context.problem, context.free_modes
    names = np.array(problem.setting.component_names)
    if len(modes) and problem.is_linear_scalar:
        yield MEAN_ZERO
    elif len(modes):
        is_used = np.abs(modes) > 1e-9 * np.abs(modes).max()
        free = quote(", ".join(names[is_used.any(axis=(0, 2))]))
        if is_used[..., 1:].any():
            yield f"A rigid motion may be added to {free}. This is the solution with mean zero, and no mean turn."
        else:
            yield f"Any constant may be added to {free}. This is the solution with mean zero."
    if len(context.clashes):
        pressure = quote(", ".join(names[problem.statement.structure.is_multiplier]))
        yield (
            f"Given values jump at {problem.setting.describe(context.clashes[0])}, where {pressure} is not square "
            "integrable. It is judged away from such points."
        )
    if is_nought.any() and not is_nought.all():
        yield f"{quote(', '.join(names[is_nought]))} is zero, and is judged against the terms of its equations."
