"""Random problems with known solutions: a slice of benchmarks/calibration.py."""

from dataclasses import replace

import numpy as np
import pytest
from calibration import Outcome, figures, measure
from manufactured import FAMILIES, coupled, demanding, draw, studies

from pinnwright.networks.collocation.constraints import spread_evenly
from pinnwright.problem.rows import Rows

LINEAR = [
    name
    for name, (draft, _) in FAMILIES.items()
    if draft.__module__ not in (coupled.__name__, demanding.__name__, studies.__name__)
]
AMPLE_SECONDS = 120  # never reached, so no outcome here depends on the machine's speed


class Differences:
    """A case's known solution as a field, with derivatives from differences in unit coordinates."""

    STEP = 1e-4

    def __init__(self, case, frame):
        self.case, self.frame = case, frame

    def along(self, points, *axes):
        if not axes:
            return self.case.exact(self.frame.to_user(points))
        step = self.STEP * np.eye(points.shape[1])[axes[0]]
        return (self.along(points + step, *axes[1:]) - self.along(points - step, *axes[1:])) / (2 * self.STEP)

    def terms(self, rows: Rows):
        points, axes = rows.points, range(rows.points.shape[1])
        terms = [] if rows.zeroth is None else [rows.zeroth * self.along(points)]
        terms += [rows.first[:, i] * self.along(points, i) for i in axes if rows.first is not None]
        terms += [rows.diagonal[:, i] * self.along(points, i, i) for i in axes if rows.diagonal is not None]
        return np.array(
            terms + [rows.mixed[:, k] * self.along(points, *pair) for k, pair in enumerate(rows.pairs)]
        )


@pytest.mark.parametrize("family", [name for name in LINEAR if name != "ill_posed"])
def test_the_known_solutions_solve_their_problems(family):
    for seed in range(3):
        case = draw(seed, family)
        problem = case.problem()
        field = Differences(case, problem.frame)
        for constraint in spread_evenly(problem, 60, np.random.default_rng(0)):
            if constraint.kind in ("interior", "value", "initial"):
                terms = field.terms(constraint.terms[0])
                size = np.abs(terms).sum(axis=0) + (constraint.kind != "interior") * case.units.size
                miss = np.abs(terms.sum(axis=0) - constraint.target)
                floor = 1e-6 * case.units.size * np.sqrt(constraint.measure / constraint.measure.sum())
                assert np.mean(miss <= 1e-4 * size + floor / constraint.weight) > 0.7, constraint.label


def assert_honest(outcome):
    """Shares and medians mean little for one problem, so only what must hold for each is asserted."""
    excused = ("unstarved and solved", "within 1.2 limits and 2 s")
    assert not [f.offenders for f in figures([outcome]) if f.offenders and f.name not in excused]


@pytest.mark.parametrize("seed", range(16))
def test_a_random_smooth_problem_is_solved_to_its_tolerance(seed):
    case = draw(seed, "smooth")
    case = replace(case, seconds=None, tol=max(case.tol, 1e-5 if case.space_dim == 3 else 1e-8))
    outcome = measure(case, AMPLE_SECONDS)
    assert outcome.verdict == "solved", outcome.message
    assert outcome.error <= case.tol
    assert_honest(outcome)


@pytest.mark.parametrize(
    "family", [name for name in FAMILIES if name not in ("smooth", "ill_posed", "runaway")]
)
def test_each_other_family_is_solved_and_reported_honestly(family):
    case = draw(1, family)
    outcome = measure(replace(case, seconds=None, tol=max(1e-4, 10**-case.draft.digits)), AMPLE_SECONDS)
    assert outcome.verdict == "solved", outcome.message
    assert_honest(outcome)


@pytest.mark.parametrize(
    ("family", "seed"), [*(("ill_posed", seed) for seed in range(6)), ("runaway", 0), ("runaway", 1)]
)
def test_a_problem_with_no_solution_or_many_is_not_solved(family, seed):
    assert measure(replace(draw(seed, family), seconds=None), 3).verdict != "solved"


@pytest.mark.parametrize("seed", range(8))
def test_a_solve_with_no_time_is_reported_honestly(seed):
    assert_honest(measure(replace(draw(seed), seconds=1e-6, tol=1e-10)))


def test_the_figures_name_each_kind_of_dishonest_report():
    errors = {"max_error_bound": 1e-2, "l2_error_bound": 1e-3}
    wrong = Outcome(7, "smooth", 1e-6, False, "solved", estimate=1e-7, errors=errors)
    wrong.bounds, wrong.missing, wrong.bars = (
        {"max_error_bound": 1e-3},
        {"l2_error_bound": ""},
        {"flux": (2, 1)},
    )
    missed = [figure for figure in figures([wrong]) if not figure.met]
    assert len(missed) == 5
    assert all("seed 7" in figure.offenders[0] for figure in missed)


def test_a_plate_whose_last_two_fits_share_their_error():
    assert_honest(measure(replace(draw(10749, "loaded_plate"), seconds=None), AMPLE_SECONDS))


def test_a_quench_has_values_at_a_tolerance_that_its_first_step_cannot_meet():
    outcome = measure(draw(300714, "quench"), AMPLE_SECONDS)
    assert outcome.error < 1e-8
    assert_honest(outcome)


@pytest.mark.parametrize("family", ["resonant", "growing", "bumps", "ill_posed"])
def test_a_negligible_nonlinear_term_switches_no_guard_off(family):
    case = draw(1, family).made_nonlinear()
    assert_honest(measure(replace(case, tol=1e-4), AMPLE_SECONDS))


def test_a_growing_mode_that_two_like_fits_damp_alike():
    assert_honest(measure(draw(40419, "growing"), AMPLE_SECONDS))


@pytest.mark.parametrize("tol", [1e-2, 3e-3])
def test_two_gauss_rules_that_agree_by_chance_on_a_bump_are_not_believed(tol):
    outcome = measure(replace(draw(500993, "bumps"), seconds=None, tol=tol), AMPLE_SECONDS)
    assert outcome.verdict == "solved" and outcome.error <= tol


def test_two_gauss_rules_that_err_alike_on_a_sharp_load_are_not_believed():
    outcome = measure(replace(draw(700212, "cantilever", "nonlinear"), seconds=None), AMPLE_SECONDS)
    assert outcome.verdict == "solved" and outcome.error <= outcome.tol
