"""Problems in time with two and three dimensions of space, against closed forms, series and Laplace inversion."""

import functools
import itertools

import numpy as np
import pytest
from checking import holds, solved_on
from scipy import integrate, special
from transients.histories import inverted

import pinnwright as pw
from pinnwright.adaptive import routes
from pinnwright.cells.transient import march, passes
from pinnwright.cells.transient.on_space import OnSpace
from pinnwright.cells.transient.radau import scheme_of
from pinnwright.clock import OutOfTime

SQUARE = "box(x=[0, 1], y=[0, 1])"
ODD = 2 * np.arange(400) + 1
AREA_OVER_HALF = integrate.quad(lambda y: 1 - 2 / np.pi * np.arcsin(0.5 / np.sin(np.pi * y)), 1 / 6, 5 / 6)[0]
pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")


@pytest.fixture(autouse=True)
def on_cells(monkeypatch):
    monkeypatch.setattr(routes, "MOST_SIDES", {1: 0, 2: 0, 3: 0})


solved = functools.partial(solved_on, "slabs", tol=1e-3)


@pytest.mark.parametrize("stages", [1, 3, 4, 8])
def test_a_step_ends_on_pades_approximation_of_the_exponential(stages):
    rate = -1.3 + 2j
    end = 1 + np.linalg.solve(scheme_of(stages).derivative - rate * np.eye(stages), np.full(stages, rate))[-1]
    above, below = (
        sum(special.comb(n, j) / special.perm(2 * stages - 1, j) * (sign * rate) ** j for j in range(n + 1))
        for n, sign in ((stages - 1, 1), (stages, -1))
    )
    assert end == pytest.approx(above / below, rel=1e-10)


KNOWN = {
    "a drift round a torus": (
        "u_t + u_x = 0.01*laplace(u)",
        SQUARE,
        ["periodic in x, y", "u = g on t == 0"],
        [0, 1],
        "exp(-0.08*pi^2*t)*sin(2*pi*(x - t))*cos(2*pi*y)",
    ),
    "backwards": (
        "u_t + laplace(u) = 0",
        SQUARE,
        ["u = 0", "u = g on t == 2"],
        [1.9, 2],
        "exp(2*pi^2*(t - 2))*sin(pi*x)*sin(pi*y)",
    ),
    "materials that change with time": (
        "where(x < 0.5, 1, 4)*u_t = div((1 + t)*where(x < 0.5, 1, 4)*grad(u))",
        SQUARE,
        ["u = g", "u = g on t == 0"],
        [0, 1],
        "exp(-2*t - t^2)*sin(y + 0.3)*sin(x - 0.5)*where(x < 0.5, 4, 1)",
    ),
    "a tank": (
        "u_t = laplace(u)",
        SQUARE,
        ["u_t + dn(u) = diff(g, t) + dn(g) on x == 1", "u = g elsewhere", "u = g on t == 0"],
        [0, 0.5],
        "exp(-2*t)*sin(x + 0.3)*cos(y)",
    ),
    "a damped wave": (
        "u_tt + 0.5*u_t = laplace(u)",
        SQUARE,
        ["u = 0", "u = g on t == 0", "u_t = -0.25*u on t == 0"],
        [0, 3],
        "exp(-t/4)*cos(sqrt(2*pi^2 - 1/16)*t)*sin(pi*x)*sin(pi*y)",
    ),
    "a wave that leaves": (
        "u_tt = laplace(u)",
        "box(x=[0, 2], y=[0, 0.5])",
        ["u_t + dn(u) = 0 on x == 2", "u = g on x == 0", "dn(u) = 0 elsewhere"]
        + ["u = g on t == 0", "u_t = -u_x on t == 0"],
        [0, 2],
        "exp(-10*(x - t - 0.7)^2)",
    ),
    "pure transport": (
        "u_t - y*u_x + x*u_y = 0",
        "ball([0, 0], 1)",
        ["u = g on t == 0"],
        [0, 2],
        "exp(-5*((x - 0.4*cos(t))^2 + (y - 0.4*sin(t))^2))",
    ),
    "an axis": (
        "u_t = u_rr + u_r/r + u_zz",
        "box(r=[0, 1], z=[0, 1])",
        ["u = g on r == 1 or z == 0 or z == 1", "u = g on t == 0"],
        [0, 1],
        "exp(-(r^2 + z^2)/(4*(t + 0.05)))/(t + 0.05)^1.5",
    ),
    "a ball": (
        "u_t = laplace(u)",
        "ball([0, 0, 0], 1)",
        ["u = g", "u = g on t == 0"],
        [0, 0.5],
        "exp(-3*t)*cos(x + y + z)",
    ),
    "a clock that reads in billions": (
        "u_t = 1e-6*laplace(u)",
        SQUARE,
        ["u = g", "u = g on t == 1.7e9"],
        [1.7e9, 1.7001e9],
        "exp(-2e-6*(t - 1.7e9))*sin(x + y)",
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_estimate_covers_the_true_error(name):
    *text, time, exact = KNOWN[name]
    solved(*text, time=time, let={"g": exact}, exact="g")


def test_an_error_grows_with_the_mode_that_it_excites():
    solution = solved(
        "u_t = laplace(u) + 45*u + 1", SQUARE, ["u = 0", "u = 0 on t == 0"], time=[0, 0.6], tol=1e-4
    )
    rates = 45 - np.pi**2 * np.add.outer(ODD**2, ODD**2)
    right = np.sum(64 / np.pi**4 / np.outer(ODD, ODD) ** 2 * np.expm1(0.6 * rates) / rates)
    assert holds(solution.ask("mean(u, t=0.6)"), right, 1e-2)


@pytest.mark.parametrize(
    "pulse", ["where(abs(t - 0.37) < 1e-7, 5e6, 0)", "1e4/sqrt(pi)*exp(-((t - 0.37)/1e-4)^2)*(1 + cos(pi*x))"]
)
def test_a_flash_is_not_stepped_over(pulse):
    solution = solved(f"u_t = laplace(u) + {pulse}", SQUARE, ["dn(u) = 0", "u = 0 on t == 0"], time=[0, 1])
    assert holds(solution.ask("mean(u, t=1)"), 1, 1e-2)


def test_one_raised_row_of_a_long_table_is_not_stepped_over(tmp_path):
    times = np.linspace(0, 1, 1001)
    np.savetxt(tmp_path / "power.csv", np.column_stack([times, times == times[617]]), delimiter=",")
    keys = {"time": [0, 1], "let": {"q": "table('power.csv')"}, "folder": tmp_path}
    solution = solved("u_t = laplace(u) + q(t)", SQUARE, ["dn(u) = 0", "u = 0 on t == 0"], **keys)
    assert holds(solution.ask("mean(u, t=1)"), 1e-3, 1e-2)


def test_a_wall_that_is_held_and_then_insulated():
    conditions = ["u = 1 on x == 0 and t < 0.1", "dn(u) = 0 elsewhere", "u = 0 on t == 0"]
    solution = solved("u_t = laplace(u)", SQUARE, conditions, time=[0, 0.3])
    taken_up = 1 - np.sum(8 / (np.pi * ODD) ** 2 * np.exp(-((np.pi * ODD) ** 2) / 40))
    assert holds(solution.ask("mean(u, t=0.3)"), taken_up, 1e-2)


def test_cells_follow_a_moving_source_and_coarsen_behind_it():
    equation = "u_t = 0.3*laplace(u) + exp(-((x - 1 - 6*t)^2 + y^2)/0.15^2)/(pi*0.15^2)"
    conditions = ["dn(u) = 0", "u = 0 on t == 0"]
    solution = solved(equation, "box(x=[0, 8], y=[0, 1])", conditions, time=[0, 1], tol=3e-2)
    assert holds(solution.ask("integral(u, t=1)"), 0.5, 0.05)
    last = solution.field.slabs[-1].mosaic
    assert np.sum(last.centres[:, 0] < 0) < np.sum(last.centres[:, 0] > 0) / 2


def test_equal_steps_share_their_factors(monkeypatch):
    made, invert = [], OnSpace.inverse
    monkeypatch.setattr(OnSpace, "inverse", lambda *given: made.append(None) or invert(*given))
    let = {"g": "exp(-x)*sin(2*t - x)"}
    solution = solved(
        "u_t = laplace(u)", SQUARE, ["u = g", "u = g on t == 0"], time=[0, 100], let=let, exact="g"
    )
    assert len(made) < solution.report.method["slabs"] / 3


@pytest.mark.parametrize(("seed", "is_plate"), list(itertools.product(range(3), [False, True])))
def test_layers_under_a_random_table_and_pulse_match_laplace_inversion(seed, is_plate, tmp_path):
    """Heat enters at x = 0, on a plate in the pattern cos(πy/width). The far side is insulated."""
    rng = np.random.default_rng(seed)
    length, span, power = 10 ** rng.uniform(-4, 4, 3)
    edges = length * np.append(0, np.cumsum(rng.dirichlet([6, 6, 6])))
    k, width = 10 ** rng.uniform(-1, 1, 3) * length**2 / span, length * rng.uniform(1, 3)
    capacity = 10 ** rng.uniform(-0.5, 0.5, 3)
    times, rows = np.linspace(0, span, 5), power * np.append(0, rng.uniform(0, 1, 4))
    first, lasting = span * rng.uniform(0.3, 0.45), span * 10 ** rng.uniform(-4, -2)
    height = 0.1 * power * span / lasting
    np.savetxt(tmp_path / "heat.csv", np.column_stack([times, rows]), delimiter=",")

    def layered(values):
        return f"where(x < {edges[1]}, {values[0]}, where(x < {edges[2]}, {values[1]}, {values[2]}))"

    let = {"k": layered(k), "c": layered(capacity), "logged": "table('heat.csv')"}
    heat = f"(logged(t) + where(t > {first} and t < {first + lasting}, {height}, 0))"
    heat += f"*cos(pi*y/{width})" * is_plate
    conditions = [f"k*dn(u) = {heat} on x == 0", "dn(u) = 0 elsewhere", "u = 0 on t == 0"]
    domain = f"box(x=[0, {edges[3]}]{f', y=[0, {width}]' * is_plate})"
    problem = pw.Problem(
        "c*u_t = div(k*grad(u))", domain, conditions, time=[0, span], let=let, folder=tmp_path
    )
    solution = pw.solve(problem, tol=1e-3, max_seconds=200)
    assert solution.report.verdict == "solved"

    def impedance(s):
        """The temperature of the heated side over the heat that enters it."""
        admittance = 0
        for own_k, c, thickness in list(zip(k, capacity, np.diff(edges), strict=True))[::-1]:
            q = np.sqrt(c * s / own_k + is_plate * (np.pi / width) ** 2)
            bend = np.tanh(q * thickness)
            admittance = own_k * q * (admittance + own_k * q * bend) / (own_k * q + admittance * bend)
        return 1 / admittance

    ramps = list(zip(times, np.diff(np.diff(rows) / np.diff(times), prepend=0), strict=False))
    steps = [(first, height), (first + lasting, -height)]
    for t in span * np.array([0.2, 0.55, 1]):
        right = sum(size * inverted(lambda s: impedance(s) / s**2, t - at) for at, size in ramps)
        right += sum(size * inverted(lambda s: impedance(s) / s, t - at) for at, size in steps)
        assert holds(solution.ask(f"u(0, {'0, ' * is_plate}{t})"), right, 0.2)


@pytest.fixture(scope="module")
def warming():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "MOST_SIDES", {2: 0, 3: 0})
        let = {"g": "(1 - exp(-20*t))*sin(pi*x)*sin(pi*y)"}
        equation = "u_t - laplace(u) = diff(g, t) - laplace(g)"
        return solved(equation, SQUARE, ["u = 0", "u = 0 on t == 0"], time=[0, 1], let=let, tol=1e-5)


@pytest.mark.parametrize(
    ("question", "right"),
    [
        ("u_t(0.5, 0.5, 0.1)", 20 * np.exp(-2)),
        ("u_xx(0.5, 0.5, 0.1)", -(np.pi**2) * (1 - np.exp(-2))),
        ("maximum(u*exp(-20*t))", 0.25),
        ("maximum(u, t=0.1)", 1 - np.exp(-2)),
        ("reaches(u, 0.5, x=0.5, y=0.5)", np.log(2) / 20),
        ("reaches(u, 0.5, y=0.5, t=1)", 1 / 6),
        ("integral(where(x < t, u, 0), t=0.5)", 2 / np.pi**2 * (1 - np.exp(-10))),
        ("integral(where(u > 0.5, 1, 0), t=1)", AREA_OVER_HALF),
        ("boundary_integral(dn(u), x == 0, t=0.1)", -2 * (1 - np.exp(-2))),
    ],
)
def test_questions(warming, question, right):
    assert holds(warming.ask(question), right, 0.05)


def test_it_is_saved_drawn_and_exported(warming, tmp_path):
    warming.save(tmp_path / "saved.npz")
    loaded = pw.load(tmp_path / "saved.npz")
    assert loaded.ask("mean(u, t=0.3)") == warming.ask("mean(u, t=0.3)")
    loaded.export(tmp_path / "values.csv", resolution=5)
    x, y, t, u = np.loadtxt(tmp_path / "values.csv", delimiter=",", skiprows=1).T
    assert np.allclose(u, (1 - np.exp(-20 * t)) * np.sin(np.pi * x) * np.sin(np.pi * y), atol=1e-4)
    loaded.animate(tmp_path / "film.gif", frames=2)
    assert (tmp_path / "film.gif").read_bytes().startswith(b"GIF")


def test_jax_differentiates_it(warming):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)

    def exact(p):
        return (1 - jax.numpy.exp(-20 * p[2])) * jax.numpy.prod(jax.numpy.sin(np.pi * p[:2]))

    points = jax.numpy.array([[0.3, 0.6, 0.05], [0.8, 0.1, 0.7]])
    for derivative, within in ((jax.grad, 1e-2), (jax.hessian, 1.0)):
        found, right = (jax.jit(jax.vmap(derivative(f)))(points) for f in (warming, exact))
        assert np.allclose(found, right, atol=within)


def driven():
    let, ask = {"g": "exp(-x)*sin(2*t - x)"}, {"early": "u(0.5, 0.5, 1)", "late": "u(0.5, 0.5, 30)"}
    ask |= {"mean": "mean(u, t=30)", "highest": "maximum(u)"}
    return pw.Problem(
        "u_t = laplace(u)", SQUARE, ["u = g", "u = g on t == 0"], time=[0, 30], let=let, ask=ask
    )


def stopped_at(monkeypatch, time, cause):
    advance = march.Pass._advance

    def advanced(own):
        if own.time > time:
            raise cause
        return advance(own)

    monkeypatch.setattr(march.Pass, "_advance", advanced)


@pytest.mark.parametrize("cause", [OutOfTime, KeyboardInterrupt, MemoryError])
def test_a_solve_that_is_cut_short_says_how_far_it_came(monkeypatch, cause):
    stopped_at(monkeypatch, 0.3, cause)
    lines = []
    solution = pw.solve(driven(), tol=1e-4, progress=lines.append)
    report, reached = solution.report, 30 * solution.field.slabs[-1].end
    assert report.verdict == "inaccurate" and report.error_estimate is None
    assert 9 < reached < 15 and f"only reached t = {reached:.6g}" in report.message
    assert "at t = " in lines[-1]
    assert holds(report.answers["early"], np.exp(-0.5) * np.sin(1.5), 1e-2)
    assert [report.answers[name].value for name in ("late", "mean", "highest")] == [None] * 3
    assert np.isnan(solution([0.5, 0.5, 20]))


def test_it_resumes_from_a_checkpoint(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        stopped_at(patch, 0.5, KeyboardInterrupt)
        pw.solve(driven(), tol=1e-4, checkpoint=tmp_path / "state")
    report = pw.solve(driven(), tol=1e-4, checkpoint=tmp_path / "state").report
    assert report.verdict == "solved" and any("Resumed" in note for note in report.notes)
    assert holds(report.answers["late"], np.exp(-0.5) * np.sin(59.5), 0.1)


def heated(source, conditions=("dn(u) = 0",), domain=SQUARE, **keys):
    """The report on an insulated body that takes in 1 besides, with the heat that it holds at the end."""
    equation, conditions = f"u_t = laplace(u) + 1 + {source}", [*conditions, "u = 0 on t == 0"]
    problem = pw.Problem(equation, domain, conditions, time=[0, 1], ask={"heat": "integral(u, t=1)"}, **keys)
    return pw.solve(problem, tol=1e-3, max_seconds=200).report


@pytest.mark.parametrize(("most_sides", "domain"), [(0, SQUARE), (0, "box(x=[0, 1])"), (48, "box(x=[0, 1])")])
@pytest.mark.parametrize(
    ("source", "heat"),
    [
        ("where(exp(-((t - 0.3702)/1e-4)^2) > 0.5, 1/(2e-4*sqrt(log(2))), 0)", 2),
        ("where(tanh((t - 0.3701)/1e-6) - tanh((t - 0.3703)/1e-6) > 1, 5000, 0)", 2),
        ("where(atan2(sin(20*t), cos(20*t)) > 3.14, 1000, 0)", 1 + 150 * (np.pi - 3.14)),
    ],
)
def test_a_pulse_behind_a_flat_or_jumping_formula_is_found(monkeypatch, most_sides, domain, source, heat):
    monkeypatch.setattr(routes, "MOST_SIDES", {2: most_sides, 3: most_sides})
    report = heated(source, domain=domain)
    assert report.verdict == "solved" and report.answers["heat"].value == pytest.approx(heat, rel=1e-6)


def test_a_spot_behind_a_flat_formula_is_found():
    source = "where(exp(-((x - 0.37)^2 + (y - 0.6)^2)/0.002^2) > 0.5, 1/(pi*4e-6*log(2)), 0)"
    problem = pw.Problem(
        f"-laplace(u) = 1 + {source}", SQUARE, ["u = 0"], ask={"out": "boundary_integral(-dn(u))"}
    )
    assert holds(pw.solve(problem, tol=1e-3, max_seconds=200).report.answers["out"], 2, 0.02)


def test_a_python_function_is_read_at_many_times():
    step = heated("g", let={"g": lambda p: 10.0 * (abs(p[:, 2] - 0.25) < 0.05)})
    assert step.verdict == "solved" and holds(step.answers["heat"], 2, 1e-8)
    pulse = {"g": lambda p: np.exp(-(((p[:, 2] - 0.37) / 0.005) ** 2)) / (0.005 * np.sqrt(np.pi))}
    flux = heated("0", ["dn(u) = g on y == 0", "dn(u) = 0 elsewhere"], let=pulse)
    for report in (flux, heated("g", let=pulse)):
        assert report.verdict == "solved" and holds(report.answers["heat"], 2, 0.05)


def test_a_pulse_in_scattered_rows_is_found(tmp_path):
    rows = [(x, t, 1000 * (t == 0.37)) for x in (0, 1) for t in (0, 0.369, 0.37, 0.371, 1)]
    np.savetxt(tmp_path / "rows.csv", [*rows, (0.5, 0.95, 0)], delimiter=",")
    report = heated("g(x, t)", let={"g": "table('rows.csv')"}, folder=tmp_path)
    assert report.verdict == "solved" and holds(report.answers["heat"], 2, 0.02)


@pytest.mark.parametrize(
    "flash", ["where(t < 1e-13, 1e13, 0)", "where(t > 0.3 and t < 0.3 + 5e-13, 2e12, 0)"]
)
def test_a_flash_that_is_too_short_for_a_slab_is_named(flash):
    report = heated(flash)
    assert report.verdict == "inaccurate" and "too small a share of the span" in report.message


def test_a_level_is_not_reached_where_only_a_wide_bar_touches_it():
    conditions = ["u = where(t > 0.5, 1, 0) on x == 0", "dn(u) = 0 elsewhere", "u = 0 on t == 0"]
    solution = solved("u_t = laplace(u)", SQUARE, conditions, time=[0, 1])
    assert holds(
        solution.ask("reaches(u, 0.5, x=0.01, y=0.5)"), 0.5 + (0.005 / special.erfcinv(0.5)) ** 2, 1e-3
    )


def test_with_no_tolerance_a_pass_that_falls_short_is_followed_by_one_that_is_enough(monkeypatch):
    monkeypatch.setitem(passes.FIRST_AIM, 2, 30.0)
    monkeypatch.setattr(passes, "CHEAP", 0.0)
    conditions = ["u = 0", "u = sin(pi*x)*sin(pi*y) on t == 0", "u_t = 0 on t == 0"]
    exact = "sin(pi*x)*sin(pi*y)*cos(sqrt(2)*pi*t)"
    report = pw.solve(pw.Problem("u_tt = laplace(u)", SQUARE, conditions, time=[0, 3], exact=exact)).report
    assert report.verdict == "solved" and report.true_error < report.error_estimate > 1e-5
