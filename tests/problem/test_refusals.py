"""What is refused, in which words, and the near misses that are not."""

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import limits
from pinnwright.geometry.panels import Panels
from pinnwright.geometry.quadrature import integrate
from pinnwright.problem import well_posedness

SQUARE = "box(x=[0, 1], y=[0, 1])"
REST = "dn(u) = 0 elsewhere"


def steady(equation="laplace(u) = 1", domain=SQUARE, conditions=("u = 0",), **keys):
    return pw.Problem(equation, domain, conditions, **keys)


def timed(equation="u_t = u_xx", conditions=("u = 0", "u = x on t == 0"), time=(0, 1), **keys):
    return pw.Problem(equation, "box(x=[0, 1])", conditions, time=time, **keys)


def refusal(make, *args, **keys):
    with pytest.raises(pw.ProblemError) as caught:
        make(*args, **keys)
    return str(caught.value)


@pytest.mark.parametrize(
    ("equation", "cause", "quoted"),
    [
        ("u_xxxxx + u_yy = 1", "order 5", "u_xxxxx + u_yy = 1"),
        ("laplace(laplace(u)) = 1", "too few conditions", "u = 0"),
        ("laplase(u) = 1", "unknown name", "laplace"),
        ("laplace(u) = z", "unknown name", "z"),
        ("u_t = laplace(u)", "unknown name", "time = [start, end]"),
        ("laplace(u) = 1 + sqrt(x - 0.5)", "not finite", "sqrt(x - 0.5)"),
        ("laplace(u) = x + 1/0", "not finite", "1/0"),
        ("laplace(u) = x.real", "not allowed", ".real"),
        ("laplace(u) = 1 if x else 0", "not allowed", "if"),
        ("laplace(u) = maximum(u)", "only in a question", "laplace(u) = maximum(u)"),
        ("laplace(u) = exp(-(x - x0)^2)", "not defined", "x0"),
        ("laplace(u) = dot(X, grad(X*u))[0]", "ambiguous", "grad(X*u) @ X"),
        ("laplace(u) = diff(maximum(x), x)", "cannot be differentiated", "diff(maximum(x), x)"),
        ("laplace(u) = (1 + x", "syntax", ")"),
        ("laplace(u)", "syntax", "laplace(u)"),
        ("laplace(u) = X", "differ in number", "u"),
        ("laplace(u) = X[2]", "selects nothing", "X[2]"),
        ("laplace(u) = X[]", "selects nothing", "X[]"),
        ("laplace(u) = trace([[1, 2]])", "square", "trace([[1, 2]])"),
        ("u = 1", "no derivative", "u = 1"),
        ("u_xx - u_yy = 0", "not elliptic", "u_xx - u_yy = 0"),
    ],
)
def test_equations(equation, cause, quoted):
    message = refusal(steady, equation)
    assert cause in message and f"`{quoted}`" in message


@pytest.mark.parametrize(
    ("domain", "cause"),
    [
        ("box(x=[1, 0])", "empty"),
        ("ball([0, 0], 0)", "empty"),
        ("ball([0, 0], 1) - ball([0, 0], 1)", "empty"),
        ("ball([0, 0], 1) & ball([2, 0], 1)", "empty"),
        ("ball(dim=3) - cube(3, [-2, 2])", "empty"),
        ("polygon([[0, 0], [1, 1], [2, 2]])", "empty"),
        ("polygon([[0, 0], [1, 1], [1, 0], [0, 1]])", "cross"),
        ("polygon([[0, 0], [1, 1], [3, 3], [3, -1], [1, 1], [0, 2]])", "cross"),
        ("polygon([[0, 0], [1, 0], [0, 1], [0, 0], [1, 0], [0, 1]])", "retrace"),
        ("ball(dim=2) | ball(dim=3)", "dimensions"),
        ("ball(dim=2) + cube(2)", "`|`"),
        ("sphere(dim=2) - cube(3)", "cannot be combined"),
        ("cube(dim=2.5)", "whole number"),
        ("cube(dim=1e9)", "limit"),
        ("ball(dim=1000)", "limit"),
        ("sphere(dim=1000)", "limit"),
        ("1 + 1", "is a shape"),
    ],
)
def test_domains(domain, cause):
    message = refusal(steady, domain=domain)
    assert cause in message and f"`{domain}`" in message


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        (["u = 1 on x == 0", "u = 0"], "two conditions"),
        ([REST, REST], "two conditions"),
        (["u = 0 on x == 2", REST], "selects nothing"),
        (["u = 0 on x == 0 and y == 0", REST], "selects nothing"),
        (["u = 0 on ball([5, 5], 1)", REST], "selects nothing"),
        (["u(3, 3) = 0", REST], "selects nothing"),
        (["u_xxx = 0"], "order"),
        (["u = sqrt(x - 0.5)"], "not finite"),
        (["u = 0 on u > 0", REST], "not allowed"),
        (["u(0, y) = u(1, y)", REST], "periodic in x"),
        (["periodic in q"], "unknown name"),
        (["x*u = x*y"], "no condition"),
        (["u = div(normal)"], "not allowed"),
        (["x = 0"], "says nothing"),
    ],
)
def test_conditions(conditions, cause):
    message = refusal(steady, conditions=conditions)
    assert cause in message and f"`{conditions[0]}`" in message


@pytest.mark.parametrize("conditions", [[], ["periodic in x"], ["u = 0 on y > 0 or x < 0.9999"]])
def test_a_bare_side(conditions):
    assert "no condition" in refusal(steady, conditions=conditions)


@pytest.mark.parametrize(
    ("equation", "conditions", "cause"),
    [
        ("u_t = u_xx", ["u = 0"], "initial value of `u` is missing"),
        ("u_tt = u_xx", ["u = 0", "u = x on t == 0"], "initial value of `u_t` is missing"),
        (
            "u_t = u_xx",
            ["u = 0", "u = x on t == 0", "u_t = 0 on t == 0"],
            "`u_t = 0 on t == 0` is one too many",
        ),
        ("u_t = u_xx", ["u = 0", "u = x on t == 0.5"], "`u = x on t == 0.5` selects nothing"),
        ("u_t = u_xx", ["u = 0", "u = x on t == 0", "u = 0 on t == 1"], "both the first and the last"),
        ("u_t = u_xx", ["u = 0", "u = x on t == 0 and x < 0.5"], "not allowed"),
        ("u_t = u_xx", ["u = 0", "u = log(x - 0.5) on t == 0"], "`log(x - 0.5)` is not finite"),
        ("u_t = u_xx", ["u = 0 on t < 0.99", "u = x on t == 0"], "no condition"),
        ("u_t + u_x = 0", ["u = 0 on x == 1", "u = x on t == 0"], "no condition"),
        ("u_t = -u_xx", ["u = 0", "u = x on t == 0"], "`u_t = -u_xx` is heat run backwards"),
        ("u_tt = -u_xx", ["u = 0", "u = x on t == 0", "u_t = 0 on t == 0"], "not a wave equation"),
        ("u_xt = 1", ["u = 0", "u = x on t == 0"], "mixed derivative"),
        ("u_xx = 1", ["u = 0"], "no derivative in time"),
    ],
)
def test_problems_in_time(equation, conditions, cause):
    assert cause in refusal(timed, equation, conditions)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"time": [1, 0]}, "empty"),
        ({"time": np.array(1.0)}, "a start and an end"),
        ({"time": [0, np.inf]}, "not finite"),
        ({"time": [0, np.sin]}, "not allowed"),
        ({"exact": np.sin}, "not allowed"),
        ({"exact": "u"}, "formula in the coordinates"),
        ({"titel": "Rod"}, "Did you mean `title`?"),
        ({"solver": {"tolerance": 1}, "tol": 1}, "belongs under [solver]"),
        ({"solver": {"sed": 1}}, "Did you mean `seed`?"),
        ({"let": {"x": 1}}, "`x` names a coordinate"),
        ({"let": {"a b": 1}}, "`a b` in [let] is not allowed"),
        ({"let": {"a": np.nan}}, "`a` is not finite"),
        ({"unknown": "pi"}, "`pi` is not allowed"),
        ({"ask": {"q": "u"}}, "varies from point to point"),
        ({"ask": {"q": "u(x=0.5, t=1, X=0)"}}, "given twice"),
        ({"ask": {"q": "u(0.5)"}}, "t is missing"),
        ({"ask": {"q": "u(2, 0.5)"}}, "outside the domain"),
        ({"ask": {"q": "u(0.5, 2)"}}, "outside the problem's span"),
        ({"ask": {"q": "integral(u)"}}, "`t=`"),
        ({"ask": {"q": "boundary_integral(u, x == 3, t=1)"}}, "selects nothing"),
    ],
)
def test_keys_and_questions(keys, cause):
    assert cause in refusal(timed, **keys)


@pytest.mark.parametrize(
    "function", [lambda x, y: x, lambda p: p[0], lambda p: None, lambda p: "hot", lambda p: 1j * p[:, 0]]
)
def test_python_functions(function):
    assert "`f`" in refusal(steady, "laplace(u) = f", let={"f": function})


def test_the_identity_takes_no_argument_but_its_size():
    assert steady("div(identity(2) @ grad(u)) = 1")
    assert "no argument" in refusal(steady, "div(identity(X) @ grad(u)) = 1")


def test_a_nonlinear_jump_holds_no_value_from_elsewhere():
    assert "needs its surface" in refusal(steady, conditions=["u = 0", "jump(u)*u(0.2, 0.2) = 1 on x == 0.5"])


def chain(first, step, count):
    return {"a0": first} | {f"a{i + 1}": step.format(f"a{i}", i + 2) for i in range(count)}


OVER_A_LIMIT = {
    "signs": lambda: steady("laplace(u) = " + "-" * 5000 + "1"),
    "names": lambda: steady("laplace(u) = a3000", let=chain("x", "{0} + 1", 3000)),
    "squares": lambda: steady("laplace(u) = a40", let=chain("x", "{0}*{0}", 40)),
    "derivatives": lambda: steady("laplace(u) = a20", let=chain("exp(sin(x*y))", "laplace({0})", 20)),
    "product rule": lambda: steady(f"laplace(u) = diff({'*'.join(f'(x + {i})' for i in range(2000))}, x)"),
    "hessian": lambda: steady("sum(hessian(u)) = 1", "cube(dim=1000)"),
    "vertices": lambda: pw.polygon([[i, i**2] for i in range(limits.VERTICES + 1)]),
    "conditions": lambda: steady(conditions=["u = 0"] * (limits.CONDITIONS + 1)),
}


@pytest.mark.parametrize("name", OVER_A_LIMIT)
def test_limits(name):
    message = refusal(OVER_A_LIMIT[name])
    assert "limit" in message and len(message) < 600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#" * (limits.PROBLEM_FILE_BYTES + 1), "limit"),
        ("time = " + "[" * 5000 + "]" * 5000, "limit"),
        ("a." * 50_000 + "a = 1", "limit"),
        ("equation = laplace(u) = 1", "`equation = laplace(u) = 1`"),
        ('domain = "cube(2)"', "`equation` is missing"),
        ('[let]\nequation = "u_xx = 1"', "above the first [table]"),
    ],
    ids=["size", "lists", "keys", "quotes", "missing", "misplaced"],
)
def test_files(tmp_path, text, cause):
    (tmp_path / "problem.toml").write_text(text)
    assert cause in refusal(pw.Problem.from_file, tmp_path / "problem.toml")


ACCEPTED = {
    "singular on the boundary": lambda: steady("laplace(u) = log(x)"),
    "singular at a point": lambda: steady("laplace(u) = 1/norm(X - 0.5)"),
    "guarded": lambda: steady("laplace(u) = where(x > 0.5, sqrt(x - 0.5), 0)"),
    "axis": lambda: steady("u_rr + u_r/r = 1", "box(r=[0, 1])", ["u(1) = 0"]),
    "no diffusion at a side": lambda: steady("div(x*grad(u)) = 1", conditions=["u = 0 on x > 0"]),
    "outflow": lambda: timed("u_t + u_x = 0", ["u = 0 at x = 0", "u = x on t == 0"]),
    "backwards": lambda: timed("u_t = -u_xx", ["u = 0", "u = x on t == 1"]),
    "arrays": lambda: timed(conditions=np.array(["u = 0", "u = x on t == 0"]), time=np.arange(2)),
    "keyhole": lambda: steady(
        domain=pw.polygon([[0, 0], [4, 0], [0, 4], [0, 0], [1, 1], [1, 2], [2, 1], [1, 1]])
    ),
    "shared terms": lambda: (
        steady(
            "div(a40*grad(u)) = 1", let=chain("1 + (x < 0.5)", "2 + sin({0})/{0}", 40)
        ).equation.is_principal
    ),
    "shared tests": lambda: steady(
        conditions=["u = 0 on a30", REST], let=chain("x == 0", "({0} and y < {1}) or ({0} and y > -{1})", 30)
    ),
    "many periods": lambda: steady("laplace(u) - u = 1", "torus(dim=600)", []),
    "large sphere": lambda: steady("laplace(u) - u = 1", "sphere(dim=50)", []),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_near_misses_are_accepted(name):
    assert ACCEPTED[name]()


def test_periodic_faces_are_not_surveyed_one_test_at_a_time(monkeypatch):
    """That took a minute on a torus of 600 dimensions."""
    monkeypatch.delattr(well_posedness, "Selection")
    assert steady("laplace(u) - u = 1", "torus(dim=5)", [])


def test_a_condition_at_an_outflow_is_noted():
    assert "`u = 0` holds at an outflow, around x = 1" in timed("u_t + u_x = 0").notes[0]
    assert not ACCEPTED["outflow"]().notes


def test_many_layers_from_one_formula():
    problem = steady("div((2 + (sin(11*pi*x) > 0))*grad(u)) = 1")
    areas = [
        integrate(lambda at: np.ones((1, len(at.points))), list(map(Panels.whole, region.interior)))[0][0]
        for region in problem.regions
    ]
    assert not problem.doubts and areas == pytest.approx([4 / 11] * 11)
