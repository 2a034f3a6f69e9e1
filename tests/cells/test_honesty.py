"""Problems on which two solutions on cells lack the same thing. Each is right, or is not called solved."""

import calibration
import numpy as np
import pytest
from checking import holds, solved_on
from manufactured import draw
from scipy import special
from scipy.integrate import cumulative_simpson, simpson
from scipy.optimize import brentq

import pinnwright as pw
from pinnwright.adaptive import routes

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

ROD, SQUARE = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])"
ELL = "box(x=[-1, 1], y=[-1, 1]) - box(x=[0, 1], y=[0, 1])"


@pytest.fixture(autouse=True)
def on_cells(monkeypatch):
    monkeypatch.setattr(routes, "reason_for_cells", lambda problem: "a test")


def solve(*text, tol, **keys):
    return pw.solve(pw.Problem(*text, **keys), tol=tol, max_seconds=60)


def solved(*text, tol, **keys):
    solution = solve(*text, tol=tol, **keys)
    assert solution.report.verdict == "solved", solution.report.message
    return solution


def lowest(count, **keys):
    return {"value": "E", "count": count, **keys}


def test_a_resonance_that_an_even_degree_does_not_improve_is_found():
    solution = solve("u_xx + (17*pi/2)^2*u = cos(pi*x/2)", "box(x=[-1, 1])", ["u = 0"], tol=4e-3)
    assert solution.report.verdict == "not_unique"


@pytest.mark.parametrize(("condition", "right"), [("dn(u) = 1e5", 2.0), ("1e-5*dn(u) + u = 0", 0.5)])
def test_a_thin_layer_under_a_given_flux_is_found(condition, right):
    solution = solved("-1e-10*u_xx + u = 1", ROD, [f"{condition} on x == 0", "dn(u) = 0 elsewhere"], tol=1e-2)
    assert holds(solution.ask("u(0)"), right, 0.2)


@pytest.mark.parametrize(("level", "strength", "power"), [(0, 1, 0.9), (1, 0.001, 0.99)])
def test_the_bar_holds_under_a_barely_integrable_source(level, strength, power):
    conditions = ["dn(u) = 0 on x == 0", "u = 0 on x == 1"]
    solution = solve(f"-u_xx = {level} + {strength}*x^-{power}", ROD, conditions, tol=1e-2)
    right = 0.375 * level + strength * (1 - 0.5 ** (2 - power)) / ((1 - power) * (2 - power))
    assert solution.report.verdict == "inaccurate" and holds(solution.ask("u(0.5)"), right, 0.5)


def test_the_estimate_holds_where_each_refinement_gains_little():
    report = solve("diff(x^0.9*u_x, x) = 0", ROD, ["u = x"], exact="x^0.1", tol=1e-2).report
    assert report.true_error <= report.error_estimate < 0.05


def test_a_high_power_of_a_coordinate_is_seen():
    conditions = ["u = 0 on x == 0", "dn(u) = 0 elsewhere"]
    solution = solved("-u_xx = 1 + 1e4*x^4000", ROD, conditions, tol=1e-2)
    assert holds(solution.ask("u(1)"), 0.5 + 1e4 / 4002, 0.05)


def test_a_small_electrode_fixes_the_level():
    conditions = ["u = 0 on x == 0 and abs(y - 0.4) < 1e-4", "dn(u) = 0 elsewhere"]
    solution = solved("-laplace(u) = 1", SQUARE, conditions, tol=1e-3)
    assert holds(solution.ask("boundary_integral(dn(u))"), -1.0, 0.01)


def test_a_minute_hole_is_kept():
    conditions = ["u = 1 on x^2 + y^2 < 0.1", "u = 0 elsewhere"]
    solution = solved("laplace(u) = 0", "ball([0, 0], 1) - ball([0, 0], 1e-7)", conditions, tol=1e-2)
    assert holds(solution.ask("u(0.5, 0)"), np.log(0.5) / np.log(1e-7), 0.1)


def test_a_narrow_function_of_the_solution_is_integrated():
    solution = solved("u_xx = 0", ROD, ["u = 300 + 1000*x"], tol=1e-6)
    assert holds(solution.ask("integral(exp(-((u - 917)/0.5)^2))"), np.sqrt(np.pi) / 2000, 1e-4)


def test_a_viscosity_that_jumps_outside_the_divergence():
    solution = solved(
        ["mu*laplace(U) = grad(p)", "div(U) = 0"],
        SQUARE,
        ["periodic in x", "U = [y, 0] on y == 0 or y == 1"],
        unknown=["u", "v", "p"],
        let={"U": "[u, v]", "mu": "where(y < 0.5, 1, 10)"},
        tol=1e-3,
    )
    assert holds(solution.ask("u(0.5, 0.5)"), 0.5, 1e-3)


def test_a_nonlinear_problem_on_a_closed_surface():
    report = solved("-laplace(u) + u^3 = 2", "sphere(dim=2)", exact="2^(1/3)", tol=1e-5).report
    assert report.true_error < 1e-5


@pytest.mark.parametrize(
    ("equation", "conditions", "words"),
    [
        ("u_xxx - u_yy = 1", ["u = 0", "u_x = 0 on x == 1"], "order three"),
        ("laplace(laplace(u)) = 1", ["u = 0", "dn(u) = 0", "jump(u) = y on x == 0.5"], "on an interval"),
    ],
)
def test_what_the_cells_cannot_join_is_refused(equation, conditions, words):
    with pytest.raises(pw.ProblemError, match=words):
        pw.Problem(equation, SQUARE, conditions)


def electric_mode(domain):
    conditions = ["a*normal[1] - b*normal[0] = 0", "div(F) = 0"]
    keys = {"unknown": ["a", "b"], "let": {"F": "[a, b]"}, "eigen": lowest(1)}
    return solve("-laplace(F) = E*F", domain, conditions, tol=1e-2, **keys).report


def test_an_electric_field_is_doubted_at_a_re_entrant_corner_only():
    """On the L the cells converge to 3.534, and the lowest eigenvalue is 1.4756."""
    doubted, convex = electric_mode(ELL), electric_mode("box(x=[0, 2], y=[0, 1])")
    assert doubted.verdict == "inaccurate" and "re-entrant corner" in doubted.message
    assert convex.verdict == "solved" and holds(convex.eigenvalues[0], np.pi**2 / 4, 0.01)


def test_sliding_walls_are_not_doubted_at_a_re_entrant_corner():
    conditions = ["dot(U, normal) = 0", "dot(S @ normal, [-normal[1], normal[0]]) = 0"]
    let = {"U": "[u, v]", "S": "grad(U) + transpose(grad(U)) + div(U)*identity"}
    solved("div(S) = [-1, 0]", ELL, conditions, unknown=["u", "v"], let=let, tol=1e-2)


@pytest.mark.parametrize(("depth", "has_bar"), [(0.7, True), (10, False)])
def test_a_mode_that_count_parts_from_its_twin_has_no_bar(depth, has_bar):
    equation = f"-u_xx + {depth}*(x^2 - 4)^2*u = E*u"
    solution = solved(equation, "box(x=[-4, 4])", ["u = 0"], eigen=lowest(1), tol=1e-4)
    share = solution.ask("integral(u^2, x < 0)/integral(u^2)")
    assert solution.report.eigenvalues[0].share < 1e-3
    assert holds(share, 0.5, 0.05) if has_bar else share.error is None


def test_eigenvalues_under_a_strong_drift():
    report = solved("-u_xx + 40*u_x = E*u", ROD, ["u = 0"], eigen=lowest(2), tol=1e-5).report
    assert report.method["cells"] < 100
    assert all(holds(own, 400 + (k * np.pi) ** 2, 1e-5) for k, own in enumerate(report.eigenvalues, 1))


def test_the_shift_stays_beside_a_triple_eigenvalue():
    report = solved("-laplace(u) = E*u", SQUARE, ["u = 0"], eigen=lowest(3, near=493), tol=1e-3).report
    assert all(holds(own, 50 * np.pi**2, 1e-3) for own in report.eigenvalues)


def test_near_may_be_the_lowest_eigenvalue():
    report = solved("-laplace(u) = E*u", SQUARE, ["dn(u) = 0"], eigen=lowest(4, near=0), tol=1e-8).report
    assert [own.value for own in report.eigenvalues] == pytest.approx(
        np.pi**2 * np.array([0, 1, 1, 2]), abs=1e-7
    )


def test_the_ground_state_of_a_plane_coulomb_well():
    equation = "-laplace(u) - 2/sqrt(x^2 + y^2)*u = E*u"
    report = solved(equation, "ball([0, 0], 10)", ["u = 0"], eigen=lowest(2), tol=1e-2).report
    assert holds(report.eigenvalues[0], -4.0, 0.1)


def test_the_twisting_mode_of_a_plate_with_free_corners():
    """The frequencies are those of a Ritz method with polynomials."""
    conditions = [
        "u = 0 on x == 0",
        "u_x = 0 on x == 0",
        "u_xx + 0.3*u_yy = 0 on x == 1",
        "u_xxx + 1.7*u_xyy = 0 on x == 1",
        "u_yy + 0.3*u_xx = 0 on y == 0 or y == 1",
        "u_yyy + 1.7*u_xxy = 0 on y == 0 or y == 1",
        "u_xy(1, 0) = 0",
        "u_xy(1, 1) = 0",
    ]
    report = solved("laplace(laplace(u)) = E^2*u", SQUARE, conditions, eigen=lowest(2), tol=1e-2).report
    assert holds(report.eigenvalues[0], 3.471, 0.5) and holds(report.eigenvalues[1], 8.506, 0.5)


def test_a_point_cannot_hold_a_membrane():
    report = solve("-laplace(u) + u^3 = 1", SQUARE, ["dn(u) = 0", "u(0.3, 0.4) = 0"], tol=1e-2).report
    assert report.verdict == "inaccurate" and "at a point" in report.message


@pytest.mark.parametrize(("seed", "family"), [(93249, "cantilever"), (71103, "strata")])
def test_draws_that_once_misled(seed, family):
    """In the first, two Gauss rules had the same error in a load near its pole. In the second, a slope in a wide
    cell was taken for infinite."""
    outcome = calibration.measure(draw(seed, family), max_seconds=60)
    assert outcome.verdict == "solved" and outcome.error <= outcome.estimate
    assert all(miss <= bar for miss, bar in outcome.bars.values())


def test_a_network_does_not_overrule_the_cells_at_a_pole(monkeypatch):
    monkeypatch.undo()
    solution = solve("-u_xx = x^-0.9", ROD, ["dn(u) = 0 on x == 0", "u = 0 on x == 1"], tol=1e-2)
    assert solution.report.verdict == "inaccurate"


def test_the_bar_holds_at_a_reentrant_corner_itself():
    ell = "box(x=[0, 2], y=[0, 2]) - box(x=[1, 2], y=[1, 2])"
    answer = pw.solve(pw.Problem("-div((1 + u^2)*grad(u)) = 1", ell, "u = 0"), tol=1e-3).ask("u(1, 1)")
    assert abs(answer.value) < answer.error < 1e-2


def test_a_first_newton_step_that_is_tiny_is_not_taken_for_convergence():
    """A thinning fluid is very stiff at rest. Its speed is (1 - |x|^6)/6, but for 5e-8 that the 1e-12 adds."""
    problem = pw.Problem("-div((u_x^2 + 1e-12)^(-0.4)*grad(u)) = 1", "box(x=[-1, 1])", "u = 0")
    solution = pw.solve(problem, tol=1e-6)
    assert solution.report.verdict == "solved" and solution(0) == pytest.approx(1 / 6, abs=1e-6)


@pytest.mark.parametrize("sink", ["where(abs(x - 0.3) < 0.002, 1, 0)", "exp(-((x - 0.3)/0.0002)^2)"])
def test_a_sink_on_a_small_part_fixes_the_level_of_an_insulated_rod(sink):
    solution = pw.solve(pw.Problem(f"-u_xx + {sink}*(u - 300) = 0", ROD, "dn(u) = 0"), tol=1e-6)
    assert solution.report.verdict == "solved" and solution(0.9) == pytest.approx(300, rel=1e-6)


@pytest.mark.parametrize("ends", ["x < 1e-9 or x > 1 - 1e-9", "abs(x) < 1e-12 or abs(x - 1) < 1e-12"])
def test_a_side_is_picked_by_an_inequality_with_a_small_margin(ends):
    problem = pw.Problem("-laplace(u) = 1", SQUARE, [f"dn(u) = 0 on {ends}", "u = 0 elsewhere"])
    assert pw.solve(problem, tol=1e-5)([[0, 0.5], [1, 0.5]]) == pytest.approx(1 / 8, abs=1e-5)


def test_a_periodic_rod_conserves_a_flux_whose_drift_differs_at_its_ends():
    solution = pw.solve(pw.Problem("div(grad(u) - [x]*u) = u - 1", ROD, "periodic in x"))
    assert solution.ask("integral(u)").value == pytest.approx(1, abs=1e-6)


def test_a_factor_on_a_whole_equation_leaves_its_periodic_solution_alone():
    equation = "(1 + x)*(u - u_xx) = (1 + x)*(1 + 4*pi^2)*sin(2*pi*x)"
    report = pw.solve(pw.Problem(equation, ROD, "periodic in x", exact="sin(2*pi*x)"), tol=1e-6).report
    assert report.verdict == "solved" and report.true_error < 1e-6


@pytest.mark.parametrize("charge", [9, 12])
def test_what_a_line_charge_would_bind_within_its_core_is_in_the_bar(charge):
    """Liouville's solution is exp(u) = 8a²c r^(2a - 2)/(1 - c r^2a)², with a = 1 - charge/4π."""
    a = 1 - charge / (4 * np.pi)
    c = 1 + 4 * a**2 - np.sqrt((1 + 4 * a**2) ** 2 - 1)
    right = np.log(8 * a**2 * c * 0.5 ** (2 * a - 2) / (1 - c * 0.5 ** (2 * a)) ** 2)
    equation = f"-laplace(u) + exp(u) = {charge}*delta(r)/(2*pi*r)"
    answer = pw.solve(pw.Problem(equation, "box(r=[0, 1])", "u = 0", axisymmetric="r"), tol=1e-6).ask(
        "u(0.5)"
    )
    assert abs(answer.value - right) < answer.error < 0.03


def test_a_conductivity_stays_positive_at_a_point_source():
    """Kirchhoff's transform u + u²/2 is the same for -2 - u, where the conductivity is negative."""
    problem = pw.Problem("-div((1 + u)*grad(u)) = delta(x)*delta(y)", "ball([0, 0], 1)", "u = 0")
    solution = pw.solve(problem, tol=1e-4)
    assert solution([0.5, 0]) == pytest.approx(np.sqrt(1 + np.log(2) / np.pi) - 1, rel=1e-4)
    assert solution([[5e-6, 5e-6], [-5e-6, -5e-6]]).min() > 1


def test_a_very_slender_beam_is_not_called_singular():
    """Under a moment at its end it bends into a parabola, which the cells hold exactly."""
    conditions = ["U = 0 on x == 0", "S@normal = [-y, 0] on x == 1000", "S@normal = 0 elsewhere"]
    let = {"U": "[u, v]", "S": "(grad(U) + transpose(grad(U)))/2"}
    problem = pw.Problem(
        "div(S) = 0", "box(x=[0, 1000], y=[-0.5, 0.5])", conditions, unknown=["u", "v"], let=let
    )
    solution = pw.solve(problem, tol=0.03)
    assert solution.report.verdict == "solved" and solution([1000, 0])[1] == pytest.approx(5e5, rel=1e-4)


def test_an_operator_that_the_cells_cannot_hold_is_not_said_to_have_no_solution():
    conditions = ["u = 0 on y == 0 or y == 1", "curl(U) = 0 on x == 0 or x == 1"]
    keys = {"unknown": ["u", "v"], "let": {"U": "[u, v]"}}
    report = pw.solve(pw.Problem("curl(curl(U)) + U = [1, 0]", SQUARE, conditions, **keys), tol=1e-3).report
    assert report.verdict == "inaccurate" and "curl(curl(U))" in report.message


def test_a_spike_in_a_mean_is_not_stepped_over():
    """The rod stays uniform, so the time that the spike costs is an integral over the temperature."""
    heights = np.linspace(-0.02, 0.02, 4001)
    delay = np.trapezoid(1 / (1 - 0.9 * np.exp(-((heights / 0.001) ** 2))) - 1, heights)
    equation = "u_t = u_xx + 1 - 0.9*exp(-((mean(u) - 1.5)/0.001)^2)"
    solution = pw.solve(pw.Problem(equation, ROD, ["u = 1 on t == 0", "dn(u) = 0"], time=[0, 1]), tol=1e-4)
    assert solution([0.5, 1]) == pytest.approx(2 - delay, rel=1e-4)


@pytest.mark.parametrize(
    ("equation", "condition", "cause"),
    [
        ("u_t = u_xx - integral(u, x < t)", "u = 0", "must stay where it is"),
        ("u_t = u_xx - boundary_integral(u, x == 0.4)", "u = 0", "not inside the domain"),
        ("u_t = u_xx - integral(u, x == 1)", "u = 0", "a surface has no volume"),
        ("u_t = diff(x*u_x, x)", "x*u_x = 1", "vanish where it holds"),
        ("u_t = u_xx", ["u = 0", "jump(dn(u)) = 1 on x == 0.5 and t < 0.5"], "may not test the time"),
    ],
)
def test_what_would_be_dropped_is_refused(equation, condition, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(equation, ROD, ["u = 0 on t == 0", *np.ravel(condition).tolist()], time=[0, 1])


def test_tables_that_just_cover_their_arguments_are_enough(tmp_path):
    (tmp_path / "day.csv").write_text("hour,g\n0,0\n7,1\n24,0\n")
    (tmp_path / "k.csv").write_text("T,k\n0,1\n0.5,1\n1,3\n")
    keys = {"let": {"g": "table('day.csv')", "k": "table('k.csv')"}, "folder": tmp_path}
    daily = pw.Problem("u_t = u_xx + g(t % 24)", ROD, ["u = 0 on t == 0", "dn(u) = 0"], time=[0, 72], **keys)
    assert pw.solve(daily, tol=1e-3)([0.5, 72]) == pytest.approx(36, rel=1e-3)
    wall = pw.solve(pw.Problem("div(k(u)*grad(u)) = 0", ROD, "u = x", **keys), tol=1e-3)
    assert wall.ask("boundary_integral(k(u)*dn(u), x == 1)").value == pytest.approx(1.5, rel=3e-3)


def test_the_field_at_the_tip_of_a_slender_ellipse_is_within_its_bar():
    """Between confocal ellipses the potential is linear in their coordinate."""
    let = {"inner": "ellipse([0, 0], [cosh(0.1), sinh(0.1)])"}
    domain, conditions = "ellipse([0, 0], [cosh(2), sinh(2)]) - inner", ["u = 1 on inner", "u = 0 elsewhere"]
    problem = pw.Problem("laplace(u) = 0", domain, conditions, let=let, ask={"tip": "u_x(cosh(0.1), 0)"})
    answer = pw.solve(problem, tol=1e-3).report.answers["tip"]
    assert abs(answer.value + 1 / (1.9 * np.sinh(0.1))) < answer.error < 1


def test_a_search_finds_a_small_part_and_an_integral_its_kinks():
    let = {"spot": "ball([0.13, 0.57], 0.01)"}
    plate = pw.solve(pw.Problem("laplace(u) = 0", SQUARE, "u = x", let=let))
    assert plate.ask("maximum(u*inside(spot))").value == pytest.approx(0.14)
    swing = pw.solve(pw.Problem("u_tt = -u", None, ["u = 0 on t == 0", "u_t = 1 on t == 0"], time=[0, 100]))
    answer = swing.ask("integral(abs(u))")
    assert abs(answer.value - 63 + np.cos(100 - 31 * np.pi)) < answer.error < 1e-4


def test_a_drift_takes_an_integral_in_its_inflow_at_each_moment():
    conditions = ["u = exp(-x) on t == 0", "u = integral(u)/(1 - exp(-1)) on x == 0"]
    solution = pw.solve(pw.Problem("u_t + u_x = -u", ROD, conditions, time=[0, 2]), tol=1e-4)
    assert solution([0.5, 2]) == pytest.approx(np.exp(-0.5), rel=1e-4)


def test_a_wall_with_only_a_rate_starts_from_its_own_value():
    conditions = ["u = where(x == 0, 1, 0) on t == 0", "u_t = -u on x == 0", "dn(u) = 0 on x == 1"]
    solution = pw.solve(pw.Problem("u_t = u_xx", ROD, conditions, time=[0, 1]), tol=1e-2)
    assert solution([0, 0.5]) == pytest.approx(np.exp(-0.5), rel=0.1)


def test_a_maximum_over_a_surface_that_no_search_meets_is_refused():
    with pytest.raises(pw.ProblemError, match=r"maximum\(f, x=0\)"):
        pw.Problem(
            "laplace(u) = 0", "box(x=[0, 1], y=[0, 1])", "u = x", ask={"a": "maximum(where(y == 0.25, u, 0))"}
        )


def test_a_condition_does_not_spill_round_a_singular_corner():
    """The solution is r^(2/7) sin(2θ/7). A held piece of 1e-7 on the insulated side would move it by 1e-5."""
    problem = pw.Problem(
        "laplace(u) = 1e-60*u^2",
        "disc - polygon([[0, 0], [2, -2], [2, 0]])",
        ["u = sin(2/7*(pi + atan2(-y, -x))) on disc", "u = 0 on y == 0 and x > 0", "dn(u) = 0 elsewhere"],
        let={"disc": "ball([0, 0], 1)"},
    )
    found = pw.solve(problem, tol=1e-5).ask("u(-0.0001, 0)")
    assert abs(found.value - 1e-4 ** (2 / 7) * np.sin(2 * np.pi / 7)) < found.error < 1e-3


@pytest.mark.parametrize("test", ["== pi", "== 0", "<= 0", "*180/pi >= 180"])
def test_an_angle_picks_one_radius_of_a_half_disc(test):
    """All the heat that enters through a radius of length 1 is absorbed."""
    conditions = [f"dn(u) = 1 on atan2(y, x) {test}", "dn(u) = 0 elsewhere"]
    problem = pw.Problem("laplace(u) = u", "ball([0, 0], 1) & box(x=[-2, 2], y=[0, 2])", conditions)
    assert pw.solve(problem, tol=1e-4).ask("integral(u)").value == pytest.approx(1, rel=1e-4)


def test_a_side_that_or_joins_and_that_selects_nothing_is_noted():
    problem = pw.Problem("u_xx = 0", "box(x=[0, 1])", ["u = 1 on x == 0 or x == 10", "u = 0 elsewhere"])
    assert any("selects nothing" in note for note in pw.solve(problem).report.notes)


def test_a_slit_that_no_condition_names():
    plate = "box(x=[-20, 20], y=[-20, 20]) - segment([-0.2, 0], [0.2, 0])"
    problem = pw.Problem(
        "laplace(u) = 0", plate, ["u = y on abs(y) == 20", "dn(u) = 0 elsewhere"], ask={"it": "u(0, 1e-9)"}
    )
    found = pw.solve(problem, tol=1e-4).report.answers["it"]
    assert abs(found.value - 0.2) <= found.error + 1e-4 < 0.01  # the half length, in an infinite plate


def test_a_list_in_a_condition_makes_no_vector_of_unlike_unknowns():
    equations = ["laplace(T) = 0", "-laplace(c) = 1e-6*sin(9*x)*sin(9*y)"]
    square = "box(x=[0, pi], y=[0, pi])"
    solution = pw.solve(pw.Problem(equations, square, ["[T, c] = [300, 0]"], unknown=["T", "c"]), tol=1e-3)
    found = solution.ask("c(pi/2, pi/2)")
    assert abs(found.value - 1e-6 / 162) <= found.error < 3e-10


def test_a_strong_absorbing_layer():
    let = {"s": "1 + 10j*(max(abs(x) - 1, 0)/0.3)^2"}
    problem = pw.Problem("diff(u_x/s, x) + 400*s*u = -delta(x)", "box(x=[-1.3, 1.3])", ["u = 0"], let=let)
    found = pw.solve(problem, tol=1e-5).ask("u(0.5)")
    assert abs(complex(found.value, found.imag) - 1j / 40 * np.exp(10j)) <= found.error + 1e-12 < 1e-5


def test_a_dead_core_under_a_plain_root():
    solution = pw.solve(
        pw.Problem("u_xx = 48*sqrt(u)", "box(x=[0, 1])", ["u = 1 on x == 0", "u_x = 0 on x == 1"]), tol=1e-4
    )
    found = solution.ask("u(0.25)")
    assert solution.report.verdict == "solved" and abs(found.value - 0.5**4) <= found.error < 1e-3


@pytest.mark.parametrize(("depth", "width", "tol"), [(12, 0.05, 0.05), (20, 0.02, 1e-3), (20, 0.005, 0.05)])
def test_a_narrow_well_that_traps_a_drift_has_its_escape_time_at_any_tolerance(depth, width, tol):
    x = np.linspace(0, 1, 400_001)
    density = np.exp(depth * np.exp(-((x / width) ** 2)))
    truth = 1 + simpson(0.01 * cumulative_simpson(density, x=x, initial=0) / density, x=x)
    equation = f"u_xx - {2 * depth}*x/{width}^2*exp(-(x/{width})^2)*u_x = -0.01"
    solution = solved_on("cells", equation, "box(x=[-1, 1])", ["u = 1"], tol=tol)
    assert holds(solution.ask("u(0)"), truth, 0.2)


def test_a_narrow_dip_in_a_conductivity_resists_at_a_loose_tolerance():
    x = np.linspace(0, 1, 400_001)
    resistance = cumulative_simpson(1 / (1 - 0.9999 * np.exp(-(((x - 0.4) / 0.02) ** 2))), x=x, initial=0)
    let = {"k": "1 - 0.9999*exp(-((x - 0.4)/0.02)^2)"}
    solution = solved_on("cells", "div(k*grad(u)) = 0", "box(x=[0, 1])", ["u = x"], let=let, tol=0.02)
    assert solution(x[::4000]) == pytest.approx(resistance[::4000] / resistance[-1], abs=0.02)


def test_a_short_pulse_is_felt_at_a_loose_tolerance():
    equation = "u_t = u_xx + 1000*exp(-((t - 0.37)/1e-3)^2)*delta(x - 0.5)"
    conditions = ["dn(u) = 0", "u = 1 on t == 0"]
    solution = solved_on("slabs", equation, "box(x=[0, 1])", conditions, time=[0, 1], tol=0.2)
    assert holds(solution.ask("integral(u, t=1)"), 1 + np.sqrt(np.pi), 0.5)


def test_a_sheet_may_be_driven_by_an_unknown_that_does_not_diffuse():
    equations = ["-u_xx = delta(x - 0.5)*w", "w = 1 + u"]
    solution = solved_on("cells", equations, "box(x=[0, 1])", ["u = 0"], unknown=["u", "w"], tol=1e-6)
    assert holds(solution.ask("u(0.5)"), 1 / 3, 1e-6)


def test_a_string_with_a_bead_swings_in_its_own_mode():
    k = brentq(lambda k: k * np.tan(k / 2) - 2, 1, 3)
    conditions = ["u = 0", "u = sin(k*min(x, 1 - x)) on t == 0", "u_t = 0 on t == 0"]
    text = "u_tt*(1 + delta(x - 0.5)) = u_xx", "box(x=[0, 1])", conditions
    solution = solved_on("slabs", *text, time=[0, 2], let={"k": k}, tol=1e-4)
    assert holds(solution.ask("u(0.5, 2)"), np.sin(k / 2) * np.cos(2 * k), 1e-3)


def test_a_small_pulse_on_a_large_offset_is_carried_whole():
    conditions = ["periodic in x", "u = 300 + exp(-((x - 0.5)/0.02)^2) on t == 0"]
    carried = solved_on("slabs", "u_t + u_x = 0", "box(x=[0, 1])", conditions, time=[0, 1], tol=1e-2)
    assert holds(carried.ask("u(0.5, 1) - 300"), 1, 0.3)


def test_the_slope_in_a_thin_skin_is_not_taken_for_infinite():
    skin = solved_on(
        "cells",
        "6e9j*T = laplace(T)",
        "box(r=[0, 0.05])",
        "T = 1 on r == 0.05",
        unknown="T",
        axisymmetric="r",
        tol=1e-2,
    )
    wavenumber = np.sqrt(6e9j)
    right = wavenumber * special.ive(1, 0.05 * wavenumber) / special.ive(0, 0.05 * wavenumber)
    assert holds(skin.ask("abs(T_r(0.05))"), abs(right), 0.05)


def test_copper_between_two_insulators_is_not_said_to_have_no_solution():
    let = {"s": "where(x < 1, 3e-12, where(x < 2, 5.8e7, 1e-12))"}
    problem = pw.Problem(
        "div(s*grad(u)) = 0", "box(x=[0, 3])", ["u = 0 on x == 0", "u = 1000 on x == 3"], let=let
    )
    with pytest.warns(pw.AccuracyWarning, match="inaccurate.*has one solution"):
        pw.solve(problem, tol=1e-3)


@pytest.mark.parametrize(
    ("equation", "conditions", "tol"),
    [("1j*u_t = -u_xx", [], 1e-2), ("u_tt + u_xxxx = 0", ["u_xx = 0", "u_t = 0 on t == 0"], 1e-3)],
)
def test_a_fast_mode_that_rides_on_a_slow_one_is_not_damped_away(equation, conditions, tol):
    span, height = 0.03, 5 * tol
    conditions = ["u = 0", f"u = sin(pi*x) + {height}*sin(21*pi*x) on t == 0", *conditions]
    both = solved_on("slabs", equation, ROD, conditions, time=[0, span], tol=tol)
    right = np.cos(np.pi**2 * span) + height * np.cos(441 * np.pi**2 * span)
    assert holds(both.ask(f"real(u(0.5, {span}))"), right, 4 * tol)


@pytest.mark.parametrize("loss", ["where(t > 1, u, 0)", "u^4"])
def test_the_total_of_a_flux_that_starts_as_rounding(loss):
    equations = ["u_t = u_xx + cos(t)", "Q_t = boundary_integral(-dn(u), x == 1)"]
    conditions = ["[u, Q] = 0 on t == 0", "u_x = 0 on x == 0", f"-u_x = {loss} on x == 1"]
    body = solved_on("slabs", equations, ROD, conditions, unknown=["u", "Q"], time=[0, 3], tol=1e-3)
    assert holds(body.ask("mean(u + Q, t=3)"), np.sin(3), 0.05)


@pytest.mark.parametrize(
    ("least", "rate", "phase", "tol"),
    [(0.062, 40.9, 4.2, 1e-4), (0.041, 13.9, 0.3, 1e-3), (0.025, 11.7, 5.2, 1e-2)],
)
def test_a_laminate_whose_cells_are_symmetric_is_within_its_estimate(least, rate, phase, tol):
    """The solution is odd on each whole cell, so the highest degree adds nothing. It follows the resistance."""
    x = (np.arange(2**18) + 0.5) / 2**18
    resistance = np.cumsum(1 / (least + (np.mod(rate * x + phase, 2 * np.pi) / np.pi - 1) ** 2))
    equation = f"div(({least} + (mod({rate}*x + {phase}, 2*pi)/pi - 1)^2)*grad(u)) = 0"
    solution = pw.solve(pw.Problem(equation, "box(x=[0, 1])", ["u = x"]), tol=tol, max_seconds=200)
    truth = resistance[::101] / resistance[-1]
    error = np.linalg.norm(solution(x[::101] + 2**-19) - truth) / np.linalg.norm(truth)
    assert solution.report.verdict == "solved" and error < 3 * solution.report.error_estimate + 1e-8


@pytest.mark.parametrize(
    ("conductivity", "formula"),
    [
        ("1.024 + sin(18*pi*x + 0.7)", lambda x: 1.024 + np.sin(18 * np.pi * x + 0.7)),
        ("0.012 + (mod(35.3*x, 2*pi)/pi - 1)^2", lambda x: 0.012 + (35.3 * x % (2 * np.pi) / np.pi - 1) ** 2),
    ],
)
def test_a_march_through_a_laminate_ends_at_its_resistance(conductivity, formula):
    x = (np.arange(10**5) + 0.5) / 10**5
    resistances = 1 / formula(x)
    equation, conditions = f"u_t = div(({conductivity})*grad(u))", ["u = x", "u = x on t == 0"]
    solution = solved_on("slabs", equation, "box(x=[0, 1])", conditions, time=[0, 20], tol=1e-3)
    assert holds(solution.ask("u(0.6, 20)"), resistances[x < 0.6].sum() / resistances.sum(), 0.01)


def test_a_march_whose_solution_is_odd_on_a_cell_is_within_its_estimate():
    """It comes to rest where the integral of the conductivity is linear in x, by Kirchhoff's transformation."""
    levels = np.linspace(0, 1, 2001)
    integral = 1.368 * levels + (1 - np.cos(7 * levels)) / 7
    equation, conditions = "u_t = div((1.368 + sin(7*u))*grad(u))", ["u = x", "u = x on t == 0"]
    solution = solved_on("slabs", equation, "box(x=[0, 1])", conditions, time=[0, 8], tol=0.03)
    truth = np.interp(levels, integral / integral[-1], levels)
    error = np.linalg.norm(solution(np.column_stack([levels, 0 * levels + 8])) - truth) / np.linalg.norm(
        truth
    )
    assert error < 1.5 * solution.report.error_estimate


@pytest.mark.parametrize(
    ("wave", "formula"),
    [
        ("asin(sin(60*t + 1))", lambda t: np.arcsin(np.sin(60 * t + 1))),
        ("acos(cos(9*t)) + atan(tan(20*t))", lambda t: np.arccos(np.cos(9 * t)) + np.arctan(np.tan(20 * t))),
        ("atan2(t - 0.67, sin(5*t) - 0.67)", lambda t: np.arctan2(t - 0.67, np.sin(5 * t) - 0.67)),
        ("(sin(5*t) + 0.82)/sqrt((sin(5*t) + 0.82)^2)", lambda t: np.sign(np.sin(5 * t) + 0.82)),
    ],
)
def test_a_drive_whose_kinks_and_jumps_have_no_test_is_followed(wave, formula):
    t = (np.arange(4 * 10**6) + 0.5) / 4e6
    problem = pw.Problem(f"u_t + 2*u = {wave}", None, ["u = 0 on t == 0"], time=[0, 1])
    solution = pw.solve(problem, tol=1e-2, max_seconds=200)
    found, truth = solution.ask("u(1)"), np.mean(formula(t) * np.exp(2 * t - 2))
    assert solution.report.verdict == "solved" and abs(found.value - truth) <= found.error + 3e-6


def test_the_slope_of_a_thermal_wave_is_steep_but_finite():
    wave = "1j*6e7*T = 1e-4*laplace(T)", "box(r=[0, 0.05])", ["T = 1 on r == 0.05"]
    answer = solved(*wave, tol=1e-2, unknown="T", axisymmetric="r").ask("T_r(0.05)")
    k = np.sqrt(6e11j)
    right = k * special.ive(1, 0.05 * k) / special.ive(0, 0.05 * k)
    assert abs(answer.value + 1j * answer.imag - right) <= answer.error < 0.05 * abs(right)
