"""The bounds, on fields whose error is a known formula."""

import numpy as np
import pytest

from pinnwright import solve
from pinnwright.language.calculus import derivative
from pinnwright.language.evaluation import values
from pinnwright.language.functions import scalar
from pinnwright.networks.bounds import bounds
from pinnwright.networks.bounds.inequalities import SAFETY
from pinnwright.networks.bounds.supersolutions import Paraboloids, Peak, WithPeaks
from pinnwright.networks.collocation.constraints import Constrainer
from pinnwright.networks.collocation.points import Collocation
from pinnwright.networks.units.bases import Monomials
from pinnwright.problem.problem import Problem
from pinnwright.problem.rows import Rows
from pinnwright.verification.evidence import Check

SQUARE, ROD, DISC = "box(x=[0, 1], y=[0, 1])", "box(x=[0, 1])", "ball([0, 0], 1)"
COLD = ["u = 0 on t == 0", "u = 0"]
AT_REST = ["u = 0 on t == 0", "u_t = 0 on t == 0"]


class Formula:
    """A field given as text in the user's coordinates."""

    def __init__(self, problem, text):
        self.frame, self.node = problem.frame, problem.setting.scope.converted(text, scalar)

    def apply(self, rows):
        rows = rows.stretched(self.frame.origin, self.frame.scale)
        terms = [] if rows.zeroth is None else [(rows.zeroth, self.node)]
        for i in range(rows.points.shape[1]):
            if rows.first is not None:
                terms.append((rows.first[:, i], derivative(self.node, i)))
            if rows.diagonal is not None:
                terms.append((rows.diagonal[:, i], derivative(derivative(self.node, i), i)))
        for k, (i, j) in enumerate(rows.pairs):
            terms.append((rows.mixed[:, k], derivative(derivative(self.node, i), j)))
        return sum(coefficient * values(node, rows.points) for coefficient, node in terms)


def judged(equation, domain, conditions, *errors, count=4000, **keys):
    """The bounds, the largest error and its root mean square, where the solution is 0.

    There is one formula for each of as many equal windows of time.
    """
    problem = Problem(equation, domain, conditions, **keys)
    rng, checks, largest, squares = np.random.default_rng(0), [], 0.0, []
    for k, text in enumerate(errors):
        field, window = Formula(problem, text), (k / len(errors), (k + 1) / len(errors))
        collocation = Collocation(problem, (), window)
        constrainer = Constrainer(collocation, checks[-1].field if checks else None)
        checks.append(Check(window, field, constrainer.at(collocation.evenly(count, rng))))
        inside = [c for c in constrainer.at(collocation.evenly(20000, rng)) if c.kind == "interior"]
        found = np.concatenate([field.apply(Rows.derivative(c.points)) for c in inside])
        largest = max(largest, np.abs(found).max())
        squares.append(np.average(found**2, weights=np.concatenate([c.measure for c in inside])))
    return bounds(problem, checks[0].field, checks), largest, np.sqrt(np.mean(squares))


# Each error is close to the worst for its residual, so a constant that is too small would show.
STEADY = {
    "torsion": ("-laplace(u) = 0", DISC, ["u = 0"], "1 - x^2 - y^2"),
    "lowest mode": ("laplace(u) = 0", SQUARE, ["u = 0"], "sin(pi*x)*sin(pi*y)"),
    "shifted": ("-laplace(u) = 0", SQUARE, ["3*u = 0"], "1"),
    "harmonic": ("-laplace(u) = 0", SQUARE, ["u = 0"], "sin(12*pi*x)*exp(-12*pi*y)"),
    "insulated end": ("-u_xx = 0", ROD, ["u = 0 on x == 0", "-2*u_x = 0 on x == 1"], "x"),
    "nearly insulated": ("-laplace(u) = 0", SQUARE, ["dn(u) + 1e-6*u = 0"], "1"),
    "reaction only": ("-laplace(u) + 0.01*u = 0", DISC, ["dn(u) = 0"], "1"),
    "convection": ("-0.001*u_xx + u_x = 0", ROD, ["u = 0"], "x"),
    "oblique": ("-laplace(u) = 0", DISC, ["dn(u) + normal[0]*u_y - normal[1]*u_x + u = 0"], "3 - x^2 - y^2"),
    "under an eigenvalue": ("u_xx + 8*u = 0", ROD, ["u = 0"], "cos(sqrt(8)*(x - 0.5))"),
    "axis": ("u_rr + u_r/r = 0", "box(r=[0, 1])", ["u = 0 on r == 1"], "1 - r^2"),
    "insulated holes": (
        "-laplace(u) = 0",
        "box(x=[-2, 2], y=[-1, 1]) - ball([-1, 0], 0.4) - ball([1, 0], 0.4)",
        ["u = 0 on abs(x) == 2", "dn(u) = 0 elsewhere"],
        "4 - x^2",
    ),
    "micrometres": (
        "-div(400*grad(u)) = 0",
        "box(x=[1, 1.000004], y=[0, 1e-6])",
        ["u = 0 on x == 1", "400*dn(u) + 10*u = 0 elsewhere"],
        "sin(pi*(x - 1)/8e-6)",
    ),
    "full operator": (
        "-div([[2 + x, 0.5], [0.5, 1 + y^2]] @ grad(u)) + 3*u_x + u = 0",
        SQUARE,
        ["u = 0"],
        "sin(pi*x)*sin(pi*y)*exp(x/2)",
    ),
    "sphere": ("-laplace(u) + 0.1*u = 0", "sphere(dim=2)", [], "20 + z"),
    "cube": ("-laplace(u) = 0", "cube(dim=3)", ["u = 0 on z == 0", "dn(u) = 0 elsewhere"], "z*(2 - z)"),
}
PARABOLIC = {
    "source": ("u_t = u_xx", ROD, ["u = 0 on t == 0", "dn(u) = 0"], "t"),
    "initial": ("u_t = 0.01*laplace(u)", SQUARE, COLD, "exp(-0.02*pi^2*t)*sin(pi*x)*sin(pi*y)"),
    "growth": ("u_t = u_xx + 2*u", ROD, ["u = 0 on t == 0", "dn(u) = 0"], "exp(2*t)"),
    "backwards": ("u_t + u_xx = 0", ROD, ["u = 0 on t == 1", "dn(u) = 0"], "1 - t"),
    "windows": ("u_t = u_xx", ROD, ["u = 0 on t == 0", "dn(u) = 0"], *map(str, range(1, 9))),
}
WAVES = {
    "displaced": ("u_tt = u_xx", ROD, [*AT_REST, "u = 0"], "cos(pi*t)*sin(pi*x)"),
    "struck": ("u_tt = 4*u_xx", ROD, [*AT_REST, "u = 0"], "sin(2*pi*t)*sin(pi*x)"),
    "resonant": ("u_tt = u_xx", ROD, [*AT_REST, "u = 0"], "t*sin(pi*t)*sin(pi*x)"),
    "shaken": ("u_tt = u_xx", ROD, [*AT_REST, "u = 0"], "(t + x)*sin(pi*(t + x)) - (t - x)*sin(pi*(t - x))"),
    "free": ("u_tt = u_xx", ROD, [*AT_REST, "dn(u) = 0"], "t^2 + x^2"),
    "damped": ("u_tt + 0.5*u_t = (1 + x)*u_xx", ROD, [*AT_REST, "u = 0"], "sin(pi*x)"),
    "drum": ("u_tt = laplace(u)", DISC, [*AT_REST, "u = 0"], "sin(t - x)"),
    "windows": ("u_tt = u_xx", ROD, [*AT_REST, "u = 0"], *(f"{k}*cos(pi*t)*sin(pi*x)" for k in range(1, 9))),
}
# In most, the only residual is a jump in value or in flux.
SEAMED = {
    "periodic, value": ("u_xx = u", ROD, ["periodic in x"], "sinh(x - 0.5)"),
    "periodic, flux": ("u_xx = 0.01*u", ROD, ["periodic in x"], "cosh(0.1*(x - 0.5))"),
    "channel": ("laplace(u) = 0", SQUARE, ["periodic in x", "u = 0 elsewhere"], "sin(pi*y)*exp(pi*x)"),
    "torus": ("laplace(u) = 2*u", SQUARE, ["periodic in x", "periodic in y"], "sinh(x - 0.5)*sinh(y - 0.5)"),
}
SEAMED_IN_TIME = {"ring": ("u_t = u_xx", ROD, ["u = 0 on t == 0", "periodic in x"], "2*t + (x - 0.5)^2")}


@pytest.mark.parametrize("case", [*SEAMED, *SEAMED_IN_TIME])
def test_bounds_hold_across_periodic_sides(case):
    found, largest, rms = judged(*(SEAMED | SEAMED_IN_TIME)[case], time=None if case in SEAMED else [0, 1])
    assert largest <= found.max_error <= 30 * largest
    assert rms <= found.l2_error <= found.max_error
    assert all("not proved" in words for words in found.basis.values())


@pytest.mark.parametrize("case", STEADY)
def test_steady_bounds_hold_and_are_close(case):
    found, largest, rms = judged(*STEADY[case])
    assert largest <= found.max_error <= 20 * largest
    assert rms <= found.l2_error <= min(found.max_error, 30 * rms)
    assert all("not proved" in words for words in found.basis.values())


@pytest.mark.parametrize("case", PARABOLIC)
def test_parabolic_bounds_hold_and_are_close(case):
    found, largest, rms = judged(*PARABOLIC[case], time=[0, 1])
    assert largest <= found.max_error <= 20 * largest
    assert rms <= found.l2_error <= min(found.max_error, 30 * rms)


@pytest.mark.parametrize("case", WAVES)
def test_the_wave_bound_holds_and_is_close(case):
    found, _, rms = judged(*WAVES[case], time=[0, 6])
    assert found.max_error is None
    assert rms <= found.l2_error <= 100 * rms


@pytest.mark.parametrize(
    ("case", "time"),
    [
        (("-laplace(u) = 0", SQUARE, ["u = 0"], "1e-4/(1e-4 + x + y)*x/(x + y)"), None),
        (("-laplace(u) = 0", SQUARE, ["u = 0"], "1e-3*(y + 1e-3)/(x^2 + (y + 1e-3)^2)"), None),
        (("u_t = u_xx", ROD, COLD, "exp(-(x - 0.5)^2/(4*t + 1e-4))/sqrt(1 + 4e4*t)"), [0, 0.01]),
    ],
)
def test_a_narrow_error_has_a_mean_square_bound_well_under_its_height(case, time):
    found, _, rms = judged(*case, time=time, count=40000)
    assert rms <= found.l2_error <= 0.2 * found.max_error


@pytest.mark.parametrize(
    ("case", "time"),
    [
        (("-laplace(u) = 0", "cube(dim=8)", ["u = 0"], "prod(sin(pi*X))"), None),
        (("-laplace(u) = 0", "cube(dim=30)", ["u = 0"], "1"), None),
        (("-laplace(u) + 2*u = 0", "ball(dim=10)", ["u = 0"], "1.1 - dot(X, X)"), None),
        (
            ("u_t = laplace(u)", "ball(dim=5)", ["u = 0 on t == 0", "dn(u) = 0"], "1 + 10*t + dot(X, X)"),
            [0, 1],
        ),
    ],
)
def test_high_dimensions_have_only_the_mean_square_bound(case, time):
    found, _, rms = judged(*case, time=time)
    assert found.max_error is None
    assert rms <= found.l2_error <= 30 * rms


@pytest.mark.parametrize(
    ("case", "time", "reason"),
    [
        (("u_xx + 10*u = 0", ROD, ["u = 0"]), None, "maximum principle"),
        (("laplace(u) + 60*u = 0", SQUARE, ["u = 0"]), None, "maximum principle"),
        (("u_xx = 0", ROD, ["u = 0 on x == 0", "u_x = u on x == 1"]), None, "maximum principle"),
        (("laplace(u) = 0", DISC, ["dn(u) = 0"]), None, "constant"),
        (("laplace(u) = 0", SQUARE, ["u_x + u = 0 on y == 0", "u = 0 elsewhere"]), None, "point out"),
        (("u_xx + u = 0", ROD, ["periodic in x"]), None, "maximum principle"),
        (("div(where(x < 0.5, 1, 2)*grad(u)) = 0", ROD, ["u = 0"]), None, "several materials"),
        (("u_t + u_x = 0", ROD, ["u = 0 on t == 0", "periodic in x"]), [0, 1], "diffusion vanishes"),
        (("u_tt = u_xx", ROD, [*AT_REST, "periodic in x"]), [0, 1], "periodic"),
        (("u_tt = u_xx", ROD, [*AT_REST, "u = 0 on t < 0.5", "dn(u) = 0 elsewhere"]), [0, 1], "changes"),
        (("u_tt - u_t = u_xx", ROD, [*AT_REST, "u = 0"]), [0, 1], "damping"),
        (("u_tt = (2 + sin(t))*u_xx", ROD, [*AT_REST, "u = 0"]), [0, 1], "depends on time"),
        (("u_tt = u_xx + 5*u_x", ROD, [*AT_REST, "u = 0"]), [0, 1], "not symmetric"),
    ],
)
def test_a_failed_hypothesis_gives_no_bound_and_says_why(case, time, reason):
    found, _, _ = judged(*case, "x", time=time)
    assert found.max_error is None and found.l2_error is None
    assert reason in found.basis["l2_error_bound"]


def test_a_residual_in_a_thin_layer_costs_its_area_and_not_its_height():
    found, largest, _ = judged("-laplace(u) = 0", SQUARE, ["u = 0"], "(1 - x - exp(-100*x))*sin(pi*y)")
    assert largest <= found.max_error <= 30 * largest  # with a smooth comparison function, 2,000 times


def test_a_source_that_jumps_across_periodic_sides_keeps_its_bounds():
    """The lift carries the singularity at each end of the seam all along the held sides."""
    report = solve(Problem("-laplace(u) = x", SQUARE, ["periodic in x", "u = 0 elsewhere"]), tol=1e-6).report
    assert report.l2_error_bound <= report.max_error_bound < 1e-6


def test_a_jump_between_windows_adds_to_the_error_from_the_boundary():
    """The sides let in an error of 1, and the jump adds as much. The safety factor must not be spent on that."""
    windows = "1 - exp(-10*pi^2*t)*sin(pi*x)", "1 + sin(pi*x)*exp(10*pi^2*(0.5 - t))"
    found, _, _ = judged("u_t = 10*u_xx", ROD, COLD, *windows, time=[0, 1])
    assert found.max_error >= 1.99 * SAFETY


def test_boundary_values_that_jump_leave_only_the_mean_square_bound():
    found, _, _ = judged("laplace(u) = 0", SQUARE, ["u = 1 on y == 0", "u = 0 elsewhere"], "0")
    assert found.max_error is None and "jump" in found.basis["max_error_bound"]
    assert found.l2_error >= 0.25  # the solution's mean, by symmetry


def test_the_bases_agree_with_the_calculus_of_formulas():
    problem = Problem(
        "u_t = (2 + x)*u_xx + u_xy + u_yy - y*u_x + t*u", "box(x=[-1, 1], y=[-1, 1])", COLD, time=[0, 1]
    )
    rows = problem.equation.form.rows(problem.setting.scatter(20))[0]
    cubics = Monomials.filling(problem.setting, 3).apply(rows)
    for text in ("1", "x*y*(t - 0.5)", "x^3", "x*y^2"):
        assert np.abs(cubics - Formula(problem, text).apply(rows)).max(axis=1).min() < 1e-12
    expected = [Formula(problem, text).apply(rows) for text in ("1", "x^2 + y^2", "t")]
    np.testing.assert_allclose(Paraboloids(2, True).apply(rows), expected, atol=1e-12)
    centre, metric = np.array([2, 0, 0]), np.array([[1, 1, 0], [1, 4, 0], [0, 0, 1]])
    peaks = [Peak(centre, metric, power, 0.5) for power in (0, 1, -1)]
    square = "((x - 2)^2 + 2*(x - 2)*y + 4*y^2 + t^2 + 0.25)"
    expected = [
        Formula(problem, f.format(square)).apply(rows) for f in ("-log{}/2", "1 - sqrt{}", "{}^-0.5 - 1")
    ]
    found = WithPeaks(Monomials.filling(problem.setting, 0), peaks).apply(rows)
    np.testing.assert_allclose(found[1:], expected, atol=1e-12)
