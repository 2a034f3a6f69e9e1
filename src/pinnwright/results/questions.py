"""Answers to questions, with their error bars."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.errors import ProblemError, quote
from pinnwright.geometry.panels import Panels, joined
from pinnwright.language.branches import with_tests
from pinnwright.language.evaluation import Program, values
from pinnwright.language.nodes import TRUE, Node, make, occurrences, substitute
from pinnwright.problem.cores import past_impulses
from pinnwright.problem.degenerate import tables_in
from pinnwright.problem.queries import Query
from pinnwright.problem.rows import Field, Rows
from pinnwright.problem.setting import Setting
from pinnwright.problem.wall_tests import true_on_surfaces, true_on_walls
from pinnwright.results import crossings, histories, integrals
from pinnwright.results.asked import Asked
from pinnwright.results.axis import error_of_limits, with_limits
from pinnwright.results.core_errors import spreading_error
from pinnwright.results.overshoots import extreme_past_overshoots
from pinnwright.results.poles import check_integrand, error_near_a_pole
from pinnwright.results.smoothed_laws import is_slope_in_a_step, with_steps
from pinnwright.results.unbounded import diverges, error_at_a_point
from pinnwright.results.variants import ANSWER, Variants
from pinnwright.verification.report import Answer, Uncertainty

ANSWER_ROUNDING = 4e-15  # relative, of a sum over many units
NORMAL_STEPS = (1e-6, 1e-5)  # in unit coordinates, near the best for a central difference
NORM_POINTS = 4000  # they give a norm to about 1%


Known = Mapping[Node, Answer]  # for eigenvalues and sensitivities, and for any functional that paths gave


def known_of(eigenvalues: Sequence[Answer]) -> Known:
    found = {}
    for mode, own in enumerate(eigenvalues):
        found[make("eigenvalue", value=mode)] = own
        found[make("eigenvalue", value=~mode)] = Answer(own.imag, own.error)
    return found


def answer(query: Query, field: Field, uncertainty: Uncertainty | None, given: Known | None = None) -> Answer:
    """The question's value on a field in unit coordinates. Without an uncertainty, what uses the field has no bar."""
    setting, variants = query.setting, Variants(query.setting, field, uncertainty)
    with np.errstate(all="ignore"):
        parts, errors, places = evaluated(query, variants, given or {})
        rounding = np.where(parts[0] == 0, 0.0, np.spacing(abs(parts[0])))
        bar = float(np.hypot.reduce(variants.bar(parts) + errors + rounding))
    if not np.isfinite(parts[0]).all():
        return Answer(None, None)
    where = dict(zip(setting.names, places[0], strict=True)) if len(places) == 1 else None
    value, *imag = parts[0].tolist()
    if uncertainty is not None and uncertainty.wider is not None:
        other = answer(query, uncertainty.wider, None, given)
        bar += float(np.linalg.norm(parts[0] - np.array([other.value, other.imag][: len(parts[0])], float)))
    is_all_given = bool(query.functionals) and set(query.functionals) <= set(given or ())
    has_bar = (uncertainty is not None or is_all_given) and not variants.is_lost
    return Answer(value, bar if has_bar and np.isfinite(bar) else None, where, *imag)


def evaluated(query: Query, variants: Variants, given: Known) -> tuple[Array, Array, list[list[float]]]:
    """Return a question's (variants, parts) values, a further error of each part, and the place of each extreme."""
    parts, places = prepared(query, variants, given)
    anywhere = np.zeros((1, query.setting.dim))
    found = np.column_stack([variants.evaluate(Program.of([part]), anywhere) for part in parts])
    return found, np.array([error_near_a_pole(variants, part, anywhere) for part in parts]), places


def prepared(query: Query, variants: Variants, given: Known) -> tuple[list[Node], list[list[float]]]:
    """Return a question's parts, whose functionals the variants then hold; and the place of each maximum or minimum."""
    known, places = dict[Node, Node](), []
    nested = set(occurrences("search", (own for node in query.functionals for own in node.args)))
    for node in [*query.known, *(node for node in query.functionals if node in given)]:
        own = given.get(node, Answer(None, None))
        known[node] = make(ANSWER, value=len(variants.results))
        value, error = np.array([own.value, own.error], float)
        variants.record(np.full(len(variants), value), error)
    for node in [node for node in query.functionals if node not in given]:  # innermost first
        if node in query.histories:
            earlier = zip(known, variants.results, strict=True)
            constants = {own: Answer(each[0], float(variants.bar(each))) for own, each in earlier}
            found, error, place = _through_time(query, node, variants, constants)
        else:
            kind, part = ("at", TRUE) if node.op == "at" else (node.value[0], node.args[1])
            expression = substitute(node.args[0], known)
            asked = Asked(kind, expression, query.fixed(node), variants, part, query.inner.get(node))
            try:
                found, error, place = _functional(asked)
            except ProblemError as cause:
                raise ProblemError(f"In {quote(query.text)}: {cause}") from cause.__cause__
        known[node] = make(ANSWER, value=len(variants.results))
        variants.record(found, error + ANSWER_ROUNDING * abs(found[0]))
        if place is not None and node not in nested:
            places.append(place.tolist())
    return [with_steps(substitute(part, known), variants) for part in query.parts], places


def _through_time(query: Query, node: Node, variants: Variants, given: Known) -> tuple[Array, float, None]:
    """Return the values of a search of a history by variant, and its whole error."""

    def history(time: float, has_bar: bool) -> tuple[float, float]:
        moment = query.at_moment(node, float(past_impulses(query.setting, time)))
        found = answer(moment, variants.solution, variants.uncertainty if has_bar else None, given)
        return np.nan if found.value is None else found.value, np.inf if found.error is None else found.error

    if node.value[0] == "reaches":
        first = crossings.past_a_leap(lambda time: history(time, True), node.args[0], variants)
        time, error = histories.first_zero(history, variants, first)
        value, error = query.setting.frame.user_time(time), error * abs(query.setting.frame.scale[-1])
    else:
        value, error = histories.highest(history, 1 if node.value[0] == "maximum" else -1, variants)
        value = value if variants.has_reached(1.0) else np.nan
    return np.full(len(variants), value), error, None


def _with_extended_tables(root: Node) -> Node:
    """Let the tables of an unknown reach a little further, since it may be held at the very end of their range."""
    tables = {own: (own.value[0].extended, own.value[1]) for own in tables_in([root])}
    return substitute(root, {own: make("call", own.args, table) for own, table in tables.items()})


def _functional(typed: Asked) -> tuple[Array, float, Array | None]:
    """Return a functional's values by variant, the error of computing them, and the user's point of an extreme."""
    variants, stepped = typed.variants, with_steps(typed.expression, typed.variants)
    plain = _with_extended_tables(stepped)
    asked = typed.of(with_limits(typed.of(with_tests(plain) if typed.is_integral else plain)))
    place = point = None
    if asked.sign:
        found, error, place = extreme_past_overshoots(asked)
        point = asked.setting.frame.to_unit(place)
        error += 0.0 if asked.expression is plain else error_of_limits(asked, plain, point)
    elif asked.kind == "at":
        point = asked.setting.wrapped(np.array(list(asked.fixed.values())))
        found, error = _value(asked, point[None])
    else:
        found, error = _integral(asked) if asked.is_integral else _crossing(asked)
    # An expression that has the step itself, as a flux does, is continuous through it.
    if stepped is typed.expression and variants.uncertainty is not None and is_slope_in_a_step(typed, point):
        error = np.inf
    return found, error + spreading_error(asked, found[0], point), place


def _value(asked: Asked, point: Array) -> tuple[Array, float]:
    variants, expression = asked.variants, asked.expression
    if "normal" not in expression.ops:
        found, (error,) = variants.at_points(asked.program, point)
        error += error_at_a_point(asked, point)
        return found[:, 0], error + error_near_a_pole(variants, expression, point)
    # The normal comes of two differences, whose disagreement is its error.
    axes, level = np.eye(asked.setting.space_dim), asked.setting.body.shape.level
    space = point[:, : len(axes)]
    slopes = np.array([level(space + step * axes) - level(space - step * axes) for step in NORMAL_STEPS])
    normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    found, (error, _) = variants.at_points(asked.program, point[[0, 0]], normals)
    error += 2 * np.ptp(found[0]) + error_near_a_pole(variants, expression, point, normals[:1])
    return found[:, 0], error


def _integral(asked: Asked) -> tuple[Array, float]:
    if asked.is_on_surface:
        true_on = true_on_surfaces if asked.surface else true_on_walls
        asked = asked.of(true_on(asked.expression, asked.setting))
    else:
        check_integrand(asked)
    found, error = integrals.integral(asked)
    if diverges(asked, found[0], asked.variants.bar(found) + error):
        error = np.inf
    return found, error + asked.setting.faceting * abs(found[0])


def _crossing(asked: Asked) -> tuple[Array, float]:
    position, error = crossings.crossing(asked)
    if np.isfinite(position):  # A logarithm dips to any level where its argument's error changes sign.
        point = asked.setting.frame.to_unit(np.full((1, asked.setting.dim), position))
        point[:, list(asked.fixed)] = list(asked.fixed.values())
        error_near_a_pole(asked.variants, asked.expression, point)
    return np.full(len(asked.variants), position), error


def relative_error(setting: Setting, field: Field, exact: Sequence[Node]) -> float:
    """The relative L2 distance, over space and time, from a formula; the plain one if that is zero. Of several
    unknowns the worst, with the components of a vector taken together."""
    patches = [patch.during(0, 1) if setting.timed else patch for patch in setting.body.interior]
    points, measure, _ = joined([Panels.whole(p).sample(NORM_POINTS / len(patches), 16) for p in patches])
    truth = np.array([values(node, setting.frame.to_user(points)) for node in exact])
    miss, root = np.asarray(field.apply(Rows.derivative(points))) - truth, np.sqrt(measure / measure.sum())
    norms = np.hypot.reduce(root * np.array(np.broadcast_arrays(miss, truth)), axis=2)
    misses, sizes = np.hypot.reduce(norms[:, None] * setting.groups, axis=2)
    return float(np.max(misses / np.where(sizes > 0, sizes, 1.0)))
