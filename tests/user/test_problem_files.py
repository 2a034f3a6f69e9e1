"""Problem files as people write them, and as no one should: nothing but ProblemError comes out."""

import contextlib

import pytest
from formulas import SQUARE, solution_of
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw
from pinnwright.language.namespace import CALLABLES

CLEAN = 'equation = "-u_xx = pi^2*x"\ndomain = "box(x=[0, 1])"\nconditions = ["u = 0"]\n'
LEAVES = ["u", "u_x", "u_xy", "x", "y", "X", "normal", "0", "1", "2.5", "1e300", "k", "hole", "'a'", "t"]
CALLS = [*CALLABLES, "u", "k"]
SIGNS = ["+", "-", "*", "/", "%", "^", "@", "<", "==", "and", "|", "&"]

expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(SIGNS), inner)
        | st.builds("{}({})".format, st.sampled_from(CALLS), st.lists(inner, max_size=3).map(", ".join))
        | st.builds("[{}, {}]".format, inner, inner)
        | st.builds("{}[{}]".format, inner, inner)
        | st.builds("{}({}, x={})".format, st.sampled_from(CALLS), inner, inner)
    ),
    max_leaves=5,
)
texts = expressions | st.text("ux01.e+-*/^()[],=<:'_ ²π", max_size=12) | st.text(max_size=8)
LET = {"k": 2, "hole": "ball([0.5, 0.5], 0.2)"}
fuzz = settings(max_examples=200, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f'title = "Příliš žluťoučký kůň"\n{CLEAN}'.encode("cp1250"),
        f"# 温度、ポンプ\n{CLEAN}".encode("shift_jis"),
        CLEAN.replace("-", "−").replace("pi^2*", "π²·").encode(),
        CLEAN.replace('"u = 0"', "“u = 0”").encode(),
    ],
)
def test_ordinary_variants_read_as_the_clean_file(tmp_path, data):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "variant.toml").write_bytes(data)
    clean, variant = (pw.Problem.from_file(tmp_path / f"{name}.toml") for name in ("clean", "variant"))
    assert variant.equation.node is clean.equation.node


@pytest.mark.parametrize(
    ("ending", "place"),
    [
        ("[let]\ntol = 1e-10", "under .solver."),
        ("[let]\nk = 2\nanswer_tol = 1e-3", "under .solver."),
        ("[let]\nmax_seconds = 600", "under .solver."),
        ('[let]\nguess = "x"', "above the first"),
        ('[let]\naxisymmetric = "x"', "above the first"),
        ('[let]\norigin = "2025-03-01 09:30"', "above the first"),
        ("[ask]\ntol = 1e-10", "under .solver."),
    ],
)
def test_a_key_that_is_typed_under_the_last_table_is_refused(tmp_path, ending, place):
    (tmp_path / "problem.toml").write_text(CLEAN + ending)
    with pytest.raises(pw.ProblemError, match=f"is (misplaced )?under .*It belongs {place}"):
        pw.Problem.from_file(tmp_path / "problem.toml")


def test_the_same_names_are_free_for_values_that_are_used():
    let = {"tol": 0.1, "guess": "x", "origin": [0, 0]}
    pw.Problem("laplace(u) = 1", SQUARE, ["u = 0 on x < tol", "u = 1 elsewhere"], let=let, guess="guess")


@pytest.mark.parametrize(("source", "fix"), [("2x", "2*x"), ("sin x", "sin(x)"), ("ln(x)", "log")])
def test_slips_are_shown_their_fix(source, fix):
    with pytest.raises(pw.ProblemError) as refusal:
        pw.Problem(f"laplace(u) = {source}", SQUARE, ["u = 0"])
    assert fix in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "let", "cause"),
    [
        ("(" * 5000 + "1" + ")" * 5000, {}, "limit"),
        ("x + " * 50_000 + "1", {}, "limit"),
        ("9^9^9", {}, "limit"),
        ("a", {"a": "b", "b": "a"}, "cycle"),
        ("a0", {f"a{i}": f"sin(a{i + 1})*cos(a{i + 1})" for i in range(500)} | {"a500": "x"}, "limit"),
        (
            "where(inside(s0), 1, 0)",
            {f"s{i}": f"s{i + 1} | s{i + 1}" for i in range(40)} | {"s40": SQUARE},
            "limit",
        ),
        ("where(inside(cube(dim=1e9)), 1, 0)", {}, "limit"),
    ],
    ids=["nesting", "length", "exponent", "cycle", "chain", "shapes", "dimension"],
)
def test_limits(source, let, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem(f"laplace(u) = {source}", SQUARE, ["u = 0"], let=let)


@pytest.mark.parametrize("slot", ["source", "domain", "condition", "part"])
@fuzz
@given(text=texts)
def test_any_text_in_a_problem(slot, text):
    given = {"source": "1", "domain": SQUARE, "condition": "u", "part": "x == 0"} | {slot: text}
    conditions = ["{condition} = 0 on {part}".format(**given), "u = 1 elsewhere"]
    with contextlib.suppress(pw.ProblemError):
        pw.Problem(f"laplace(u) = {given['source']}", given["domain"], conditions, let=LET)


@fuzz
@given(
    st.sampled_from(["{}", "integral({})", "maximum({})", "boundary_integral({})", "reaches({}, 1, x=0)"]),
    texts,
)
def test_any_question(form, text):
    with contextlib.suppress(pw.ProblemError):
        str(solution_of("1 + x*y", let=LET).ask(form.format(text)))


PIECES = [
    "u",
    "x",
    "y",
    "x - 0.5",
    "y - 1",
    "0",
    "0.3",
    "1e300",
    "[0.2, 0.4]",
    "[0, 0, 1]",
    "hole",
    "grad(u)",
    "dn(u)",
]
FORMS = [
    *(
        "delta({})*delta({})",
        "delta({})*{}",
        "jump({}) - {}",
        "mod({}, {})",
        "floor({}) % {}",
        "mean({}, {})",
    ),
    *("segment({}, {})", "rotate(hole, {}, {})", "repeat(hole, {}, {})", "extrude({}, z={})", "move({}, {})"),
    *("cylinder([0, 0, 0], {}, {})", "table('a.csv', {}, time_unit={})", "curl({}) + laplace({})"),
]
phrases = st.recursive(
    st.sampled_from(PIECES),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=3,
)


@settings(fuzz, max_examples=400)
@given(
    st.sampled_from(["source", "cut", "condition", "part", "question"]), phrases, st.sampled_from([None, "x"])
)
def test_any_phrase_of_an_engineer(slot, text, radius):
    given = {"source": "1", "cut": "hole", "condition": "jump(u)", "part": "x == 0.1", "question": "1"} | {
        slot: text
    }
    conditions = ["{condition} = 0 on {part}".format(**given), "u = 1 elsewhere"]
    with contextlib.suppress(pw.ProblemError):
        domain, ask = f"{SQUARE} - {given['cut']}", {"q": given["question"]}
        pw.Problem(
            f"laplace(u) = {given['source']}", domain, conditions, let=LET, ask=ask, axisymmetric=radius
        )


@fuzz
@given(st.integers(0, len(CLEAN)), st.binary(max_size=6))
def test_any_bytes_in_a_file(tmp_path_factory, position, noise):
    path = tmp_path_factory.getbasetemp() / "noisy.toml"
    path.write_bytes(CLEAN.encode()[:position] + noise + CLEAN.encode()[position:])
    with contextlib.suppress(pw.ProblemError):
        pw.Problem.from_file(path)
