"""Terms that act in a thin range of the unknown. A fit that hurries through one has next to no residual."""

import numpy as np
import pytest
from scipy.optimize import brentq

import pinnwright as pw

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

LEVEL, AREA = 0.437, 0.02
SPIKES = {  # of area 1 and width w, at z = 0
    "bell": "exp(-(z/w)^2)/w/sqrt(pi)",
    "square": "where(-w/2 < z < w/2, 1/w, 0)",
    "pole": "w/pi/(z^2 + w^2)",
}


def flame(spike, width):
    let = {"w": width, "z": f"u - {LEVEL}"}
    return pw.Problem(
        f"-u_xx = {AREA}*{spike}", "box(x=[0, 1])", ["u = 0 on x == 0", "u = 1 on x == 1"], let=let
    )


def mean_across_a_sheet():
    """In the limit of no width, the square of the slope falls by twice the area."""

    def lengths(slope):
        return LEVEL / slope, (1 - LEVEL) / np.sqrt(slope**2 - 2 * AREA)

    before, after = lengths(brentq(lambda slope: sum(lengths(slope)) - 1, 0.5, 2))
    return before * LEVEL / 2 + after * (1 + LEVEL) / 2


@pytest.mark.parametrize("spike", SPIKES.values(), ids=SPIKES)
def test_a_spike_that_is_too_thin_to_follow_is_owned_up_to(spike):
    solution = pw.solve(flame(spike, 1e-5), tol=1e-3, max_seconds=5)
    miss = abs(solution.ask("mean(u)").value - mean_across_a_sheet())
    estimate = solution.report.error_estimate
    assert estimate is None or miss < estimate


def test_a_spike_is_followed_even_at_a_loose_tolerance():
    solution = pw.solve(flame(SPIKES["bell"], 1e-3), tol=1e-3, max_seconds=300)
    assert solution.report.verdict == "solved"
    assert solution.ask("mean(u)").value == pytest.approx(mean_across_a_sheet(), abs=2e-4)


@pytest.mark.parametrize(("cosine", "sine"), [(1.0, 0.0), (0.8, 0.6)])
def test_a_spike_in_a_condition_is_found_along_any_wall(cosine, sine):
    """A square, turned. Its mean is from 32,767 sines along the wall, marched to rest."""
    square = pw.polygon([[0, 0], [cosine, sine], [cosine - sine, sine + cosine], [-sine, cosine]])
    let = {"along": f"{cosine}*x + {sine}*y", "across": f"{cosine}*y - {sine}*x"}
    spike = f"dn(u) = 10*exp(-((u - {LEVEL})/1e-3)^2) on across == 0"
    conditions = [spike, "u = 0 on along == 0", "u = 1 on along == 1", "dn(u) = 0 elsewhere"]
    solution = pw.solve(pw.Problem("laplace(u) = 0", square, conditions, let=let), tol=1e-3, max_seconds=3)
    estimate = solution.report.error_estimate
    assert estimate is None or abs(solution.ask("mean(u)").value - 0.50213) < estimate


@pytest.mark.parametrize("domain", ["ellipse([0, 0], [1, 0.4])", "polygon([[-1, -1], [1, -0.8], [0, 1]])"])
def test_the_search_along_a_wall_finds_no_residual_that_is_not_there(domain):
    condition = "dn(u) + u + max(u - 0.2, 0) = dn(g) + g + max(g - 0.2, 0)"
    problem = pw.Problem("laplace(u) = 0", domain, condition, let={"g": "exp(x)*sin(y)"}, exact="g")
    report = pw.solve(problem, tol=1e-8, max_seconds=300).report
    assert report.verdict == "solved" and report.true_error < 1e-8


def test_the_bar_grows_with_an_error_that_leaves_a_square_latent_heat():
    """It warms 200 times faster once it has melted, and so a lag of a thousandth of a degree becomes a fifth."""
    equation = "(2000 + where(330 < T < 330.5, 4e5, 0))*T_t = 10*(360 - T)"
    problem = pw.Problem(equation, None, "T = 300 on t == 0", unknown="T", time=[0, 1500])
    melted = 200 * np.log(60 / 30) + 40_200 * np.log(30 / 29.5)
    answer = pw.solve(problem, tol=1e-2, max_seconds=300).ask("T(t=1200)")
    assert abs(answer.value - (360 - 29.5 * np.exp((melted - 1200) / 200))) < answer.error < 15


def test_a_test_at_which_no_rate_jumps_magnifies_no_error():
    """The state starts at rest on the test."""
    problem = pw.Problem("u_t = sin(t) - where(u > 0, 3, 0.2)*u", None, "u = 0 on t == 0", time=[0, 3])
    solution = pw.solve(problem, tol=1e-6, max_seconds=300)
    assert solution.report.verdict == "solved"
    assert solution(2.0) == pytest.approx((3 * np.sin(2) - np.cos(2) + np.exp(-6)) / 10, rel=1e-5)


def test_a_table_over_its_own_argument_is_no_spike_where_both_vanish(tmp_path):
    """The field stays on the table's straight part, so this is the torsion of a triangle, whose solution is a cubic."""
    (tmp_path / "bh.csv").write_text("B,H\n0,0\n1,0.3\n2,3\n")
    let = {"B": "sqrt(u_x^2 + u_y^2 + 1e-24)", "H": f"table('{(tmp_path / 'bh.csv').as_posix()}')"}
    triangle = "polygon([[0, 0], [1, 0], [0.5, sqrt(3)/2]])"
    solution = pw.solve(pw.Problem("-div(H(B)/B*grad(u)) = 0.3", triangle, ["u = 0"], let=let), tol=1e-6)
    assert solution.report.verdict == "solved" and solution.report.method["cells"] < 10
    assert solution.ask("integral(u)").value == pytest.approx(3**0.5 / 320, rel=1e-9)
