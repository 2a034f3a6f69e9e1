"""Interval ranges hold every value that an expression takes in a box."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinnwright as pw
from pinnwright.language.evaluation import values
from pinnwright.language.functions import scalar
from pinnwright.language.ranges import range_of
from pinnwright.language.scope import Scope
from pinnwright.language.vectors import VectorCalculus

SINGLE = [
    "sin({})",
    "cos(3*{})",
    "exp({})",
    "tanh({})",
    "abs({})",
    "{}^2",
    "{}^3",
    "1/{}",
    "sqrt(abs({}))",
    "log(abs({}))",
]
PAIRS = [
    "{} + {}",
    "{} - {}",
    "{} * {}",
    "min({}, {})",
    "max({}, {})",
    "where({} < 0.3, {}, x)",
    "abs({})^{}",
    "{}^where({} < 0.3, 2, 3)",
]


def grown(parts):
    one = st.builds(lambda form, a: form.format(f"({a})"), st.sampled_from(SINGLE), parts)
    two = st.builds(lambda form, a, b: form.format(f"({a})", f"({b})"), st.sampled_from(PAIRS), parts, parts)
    return one | two


def node(text):
    scope = Scope({}, ["u"], read=None)
    scope.place(("x", "y"), VectorCalculus(2, False), np.full((1, 2), 0.5), np.array([[-9.0] * 2, [9.0] * 2]))
    return scope.converted(text, scalar)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.recursive(st.sampled_from(["x", "y", "x - 0.4", "2*y + 1"]), grown, max_leaves=5), st.integers(0, 999)
)
def test_a_range_holds_every_sampled_value(text, seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(-2, 2, 2)
    high = low + 10 ** rng.uniform(-2, 0.5, 2)
    try:
        root = node(text)
    except pw.ProblemError:  # as log(x - x) is
        return
    with np.errstate(all="ignore"):
        found = values(root, rng.uniform(low, high, (200, 2)))
    found = found[np.isfinite(found)]
    least, most = range_of(root, low[None], high[None])
    slack = 1e-9 * (1 + np.abs(found))
    assert (least - slack <= found).all() and (found <= most + slack).all()


def test_a_range_is_sharp_where_each_coordinate_appears_once():
    peak = node("3*exp(-((x - 0.3)/1e-6)^2) + cos(y)")
    least, most = range_of(peak, np.array([[0.0, 1.0]]), np.array([[1.0, 4.0]]))
    assert (least[0], most[0]) == pytest.approx((-1, 3 + np.cos(1)))


def test_a_negative_base_with_a_whole_exponent_has_both_signs():
    points = np.array([[0.5, 0.0], [1.5, 0.0]])
    assert values(node("floor(1.5*(-1)^floor(x))"), points).tolist() == [1, -2]
