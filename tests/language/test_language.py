"""The expression language against Python's arithmetic and JAX's derivatives, and under fuzzing."""

import builtins
import contextlib
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw
from pinnwright.arrays import load_jax, special
from pinnwright.language.evaluation import values
from pinnwright.language.functions import scalar
from pinnwright.language.scope import Scope
from pinnwright.language.syntax import parse
from pinnwright.language.vectors import VectorCalculus

jax = load_jax()
jnp = jax.numpy
SQUARE = "box(x=[0, 1], y=[0, 1])"
POINTS = np.random.default_rng(0).uniform(0.1, 0.9, (6, 3))


def evaluated(text, points=POINTS, on_sphere=False, **let):
    scope = Scope(let, ["u"], read=None)
    scope.place(("x", "y", "z"), VectorCalculus(3, on_sphere), points, np.array([[-9.0] * 3, [9.0] * 3]))
    return values(scope.converted(text, scalar), points)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + 3*4", 14),
        ("2 - 3 - 4", -5),
        ("24/4/3", 2),
        ("24/4*3", 18),
        ("-2^2", -4),
        ("(-2)^2", 4),
        ("2^3^2", 512),
        ("2**-1*4", 2),
        ("2*3^2 + 1", 19),
        ("2 - -3", 5),
        ("3²·2 − 1", 17),
        ("2⁻¹", 0.5),
        ("1_000 + .5e1 + 2.", 1007),
        ("cos(π)", -1),
        ("atan2(1, -1)", 0.75 * math.pi),
        ("where(1 < 2 or 1 > 2 and 1 > 2, 1, 0)", 1),
        ("where(not 1 > 2 and 1 > 2, 1, 0)", 0),
        ("where(1 < 3 < 2, 1, 0)", 0),
        ("where(1 + 1 == 2 != 3, 1, 0)", 1),
        ("3*(1 <= 1) + (1 >= 2)", 3),
        ("sign(-3) + 10*sign(0) + abs(-4)", 3),
        ("min(3, 1, 2) + max([4, 6, 5])", 7),
        ("sum([1, 2]*[3, 4]) + prod([2, 3]^2)", 47),
        ("norm([3, 4]) + trace([[1, 2], [3, 4]])", 10),
        ("[1, 0] @ [[1, 2], [3, 4]] @ [0, 1]", 2),
        ("([[1, 2], [3, 4]]*[1, 0])[1]", 3),
        ("[[1, 2], [3, 4]][1][0] + [1, 2, 3][-1]", 6),
    ],
)
def test_precedence_and_meaning(text, value):
    assert evaluated(text) == pytest.approx(value, rel=1e-15)


def test_coordinates_slices_and_shapes():
    x, y, z = POINTS.T
    assert evaluated("dot(X[0::2], X[1:]) + x2") == pytest.approx(x * y + z * z + z)
    within = np.linalg.norm(POINTS, axis=1) < 1
    assert within.any() and np.array_equal(evaluated("inside(b)", b="ball(dim=3)"), within)


@pytest.mark.parametrize("name", ["lambda", "gamma", "E", "I", "S", "α", "if", "mean"])
def test_any_ordinary_name_in_any_order(name):
    assert evaluated("first", first=f"2*{name}", **{name: "last + 1"}, last=3.0) == pytest.approx(8)


# Each text with its meaning; the arguments are kept where the function is smooth.
UNARY = {
    "sin({})": jnp.sin,
    "cos({})": jnp.cos,
    "tan(sin({}))": lambda a: jnp.tan(jnp.sin(a)),
    "asin(tanh({})/2)": lambda a: jnp.arcsin(jnp.tanh(a) / 2),
    "acos(sin({})/2)": lambda a: jnp.arccos(jnp.sin(a) / 2),
    "sinh(atan({}))": lambda a: jnp.sinh(jnp.arctan(a)),
    "log(cosh({}) + 1)": lambda a: jnp.log(jnp.cosh(a) + 1),
    "exp(erf({}))": lambda a: jnp.exp(special(jnp).erf(a)),
    "sqrt(1 + erfc({}))": lambda a: jnp.sqrt(1 + special(jnp).erfc(a)),
    "abs({} - 0.47)^3": lambda a: jnp.abs(a - 0.47) ** 3,
}
BINARY = {
    "({} - {})": lambda a, b: a - b,
    "({}*{})": lambda a, b: a * b,
    "({}/(2 + cos({})))": lambda a, b: a / (2 + jnp.cos(b)),
    "((2 + sin({}))^{})": lambda a, b: (2 + jnp.sin(a)) ** b,
    "atan2({}, 2 + {})": lambda a, b: jnp.arctan2(a, 2 + b),
    "max({}, {} + 0.01)": lambda a, b: jnp.maximum(a, b + 0.01),
    "where(x < y, {}, {})": None,
}


def random_expression(rng, top):
    """Text and its function of a point, with the operation `top` outermost."""

    def part():
        i, j = rng.choice(3, 2, replace=False)
        form = rng.choice(list(UNARY))
        return form.format(f"({'xyz'[i]}*{'xyz'[j]} + x)"), lambda p: UNARY[form](p[i] * p[j] + p[0])

    (a, f), (b, g) = part(), part()
    if top in UNARY:
        return top.format(f"({a}*{b})"), lambda p: UNARY[top](f(p) * g(p))
    if BINARY[top] is None:
        return top.format(a, b), lambda p: jnp.where(p[0] < p[1], f(p), g(p))
    return top.format(a, f"({b})"), lambda p: BINARY[top](f(p), g(p))


@pytest.mark.parametrize(("seed", "top"), list(enumerate([*UNARY, *BINARY])))
def test_derivatives_agree_with_autodiff(seed, top):
    rng = np.random.default_rng(seed)
    text, function = random_expression(rng, top)
    a, b = rng.normal(size=(2, 3))

    def slope(points):
        return jax.jvp(function, (points,), (np.tile(a, (len(POINTS), 1)).T,))[1]

    first, second = jax.jvp(slope, (POINTS.T,), (np.tile(b, (len(POINTS), 1)).T,))
    truths = {"f": function(POINTS.T), "dot(a, grad(f))": first, "a @ hessian(f) @ b": second}
    for formula, truth in truths.items():
        assert evaluated(formula, f=text, a=a, b=b) == pytest.approx(np.asarray(truth), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(
    ("text", "slopes"),
    [
        ("sqrt(max(x, 0))", [0, 0.25]),
        ("sqrt(9*max(x, 0))", [0, 0.75]),
        ("sqrt(y*max(x, 0)^3)", [0, 3]),
        ("x*(-1)^floor(x)", [-1, 1]),
    ],
)
def test_a_part_that_is_constant_in_pieces_has_a_finite_slope(text, slopes):
    points = np.array([[-0.5, 1, 0], [4, 1, 0]])
    assert evaluated(f"diff({text}, x)", points) == pytest.approx(slopes)


def test_vector_calculus():
    x, y, z = POINTS.T
    assert evaluated("laplace(1/norm(X))") == pytest.approx(0 * x, abs=1e-12)
    assert evaluated("div(x*grad(x*y^2*z))") == pytest.approx(y**2 * z + 2 * x**2 * z)
    assert evaluated("diff(x^3*y^2, x, y, x)") == pytest.approx(12 * x * y)


def test_the_laplacian_on_a_sphere_has_its_eigenvalues():
    points = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    assert evaluated("laplace(x*y*z)", points, on_sphere=True) == pytest.approx(-12 * points.prod(axis=1))


def test_python_functions_as_coefficients():
    x, y, _ = POINTS.T
    assert evaluated("2*k", k=lambda p: np.hypot(p[:, 0], p[:, 1])) == pytest.approx(2 * np.hypot(x, y))
    assert evaluated("div(k*grad(x^2))", k=lambda p: jnp.exp(p[:, 0])) == pytest.approx(
        2 * np.exp(x) * (1 + x)
    )
    assert evaluated("div(v)", v=lambda p: p**2) == pytest.approx(2 * POINTS.sum(axis=1))
    with pytest.raises(pw.ProblemError, match="`k` is differentiated"):
        evaluated("div(k*grad(x))", k=lambda p: np.exp(p[:, 0]))


@pytest.mark.parametrize(
    "text",
    [
        "__import__('pathlib').Path('made').touch()",
        "open('made', 'w')",
        "print(1)",
        "x.__class__",
        "(lambda: print(1))()",
        "[print(1) for i in X]",
        "f'{print(1)}'",
    ],
)
def test_text_is_never_run(text, tmp_path, monkeypatch):
    printed = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(builtins, "print", printed.append)
    with pytest.raises(pw.ProblemError):
        pw.Problem(f"laplace(u) = {text}", SQUARE, ["u = 0"])
    assert not printed and not list(tmp_path.iterdir())


fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)
LEAVES = "0 1 -2 0.5 1e300 x y t X u u_x u_t normal a b hole [1,2] [[1,0],[0,2]] (x<0.5) (y==0)"
ONE_SLOT = "-{} sqrt({}) log({}) abs({}) grad({}) div({}) laplace({}) dn({}) sum({}) inside({}) {}[0] u({})"
TWO_SLOTS = (
    "({}+{}) ({}-{}) ({}*{}) ({}/{}) ({}^{}) ({}@{}) ({}<{}) ({}|{}) [{},{}] max({},{}) diff({},{}) "
    "where({},{},1) ball({},{}) integral({},t={}) b({},{})"
)
expressions = st.recursive(
    st.sampled_from(LEAVES.split()),
    lambda inner: (
        st.builds(str.format, st.sampled_from(ONE_SLOT.split()), inner)
        | st.builds(str.format, st.sampled_from(TWO_SLOTS.split()), inner, inner)
    ),
    max_leaves=4,
)
STEADY = {"equation": "laplace(u) = a", "domain": SQUARE, "conditions": ["u = 0"]}
TIMED = STEADY | {"equation": "u_t = laplace(u)", "conditions": ["u = a", "u = 0 on t == 0"], "time": [0, 1]}
LET = {"a": 1, "b": "x*y", "hole": "ball([0.5, 0.5], 0.2)"}
SLOTS = [
    lambda text: STEADY | {"equation": f"laplace(u) = {text}"},
    lambda text: STEADY | {"equation": f"div({text}*grad(u)) = 1"},
    lambda text: STEADY | {"domain": f"hole - {text}"},
    lambda text: STEADY | {"conditions": [f"u = {text}"]},
    lambda text: STEADY | {"conditions": [f"u = 0 on {text}", "dn(u) = 0 elsewhere"]},
    lambda text: STEADY | {"exact": text, "ask": {"q": text}},
    lambda text: TIMED | {"equation": f"u_t = laplace(u) + {text}"},
    lambda text: TIMED | {"conditions": ["u = 0", f"{text} = 0 on t == 0"]},
    lambda text: TIMED | {"time": [0, text]},
]
anything = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | expressions,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "tol", "x"]), inner),
    max_leaves=4,
)
keys = st.sampled_from([*TIMED, "unknown", "let", "ask", "solver", "title", "exact"])


@fuzz
@given(st.text() | st.text("xu_019.eE+-*/^()[],:<=>|&'²⁻ ", max_size=20))
def test_the_parser_only_ever_refuses(text):
    with contextlib.suppress(pw.ProblemError):
        parse(text)


@settings(fuzz, max_examples=300)
@given(st.sampled_from(SLOTS), expressions)
def test_any_formula_in_a_problem(slot, text):
    with contextlib.suppress(pw.ProblemError):
        pw.Problem(**slot(text), let=LET)


@fuzz
@given(keys, anything | st.none())
def test_any_value_for_a_key(key, value):
    with contextlib.suppress(pw.ProblemError):
        pw.Problem(**TIMED | {"let": LET, key: value})


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


@fuzz
@given(keys, anything)
def test_any_value_in_a_file(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_text("\n".join(f"{k} = {as_toml(v)}" for k, v in (TIMED | {"let": LET, key: value}).items()))
    with contextlib.suppress(pw.ProblemError):
        pw.Problem.from_file(path)


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"])
def test_functions_of_a_complex_number_have_numpys_values(name):
    real, imaginary = (evaluated(f"{part}({name}(x + 1j*y))") for part in ("real", "imag"))
    assert real + 1j * imaginary == pytest.approx(getattr(np, name)(POINTS[:, 0] + 1j * POINTS[:, 1]))
