"""Interpolation in tables."""

import itertools

import numpy as np
import pytest

from pinnwright.arrays import load_jax
from pinnwright.errors import ProblemError
from pinnwright.tables import Sheet, Table


def table(rows, names=()):
    return Table(Sheet("g.csv", names, np.array(rows, dtype=float)))


def test_a_line_from_unsorted_and_repeated_rows():
    g = table([[2, 0], [0, 0], [1, 4], [0.5, 2], [1, 4]])
    assert (g.arity, g.ranges) == (1, ((0, 2),))
    assert g.evaluate([np.array([0, 0.25, 1.5, 2 + 1e-10])], ()).tolist() == [0, 1, 2, 0]
    assert g.evaluate([np.array([0.25, 1.5])], (0,)).tolist() == [4, -4]
    assert g.evaluate([0.25], (0, 0)) == 0
    assert g.kinks(0).tolist() == [1]


def test_rounding_makes_no_kinks():
    x = 1000 + np.arange(1000) / 1000
    assert table(np.c_[x, 0.3 * np.arange(1000)]).kinks(0).size == 0


def test_a_grid_is_exact_for_multilinear_functions():
    rng = np.random.default_rng(0)
    x, y = rng.permutation(list(itertools.product([0, 0.3, 1], [-1, 0, 0.5, 2]))).T
    g = table(np.c_[x, y, x * y + abs(y)])
    a, b = rng.uniform(0, 1, (5, 1)), rng.uniform(-1, 2, 7)
    expected = {(): a * b + abs(b), (0,): b + 0 * a, (1,): a + np.sign(b), (0, 1): np.ones((5, 7))}
    for derivative, values in expected.items():
        np.testing.assert_allclose(g.evaluate([a, b], derivative), values, atol=1e-14)
    assert (g.kinks(0).tolist(), g.kinks(1).tolist()) == ([], [0])


def test_scattered_rows_are_exact_for_linear_functions_in_any_units():
    rng = np.random.default_rng(0)
    x, y = (np.r_[rng.random((30, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]] * [1e-6, 1e6]).T
    g = table(np.c_[x, y, 1 + 1e6 * x + 2e-6 * y])
    a, b = np.linspace(0, 1e-6, 5)[:, None], np.linspace(0, 1e6, 7)
    np.testing.assert_allclose(g.evaluate([a, b], ()), 1 + 1e6 * a + 2e-6 * b)
    np.testing.assert_allclose(g.evaluate([a, b], (1,)), 2e-6)
    assert not g.evaluate([a, b], (0, 1)).any()
    assert g.kinks(0).size == 0
    assert np.isnan(g.evaluate([np.nan, 0], ()))


def test_outside_the_range_gives_both_ranges():
    with pytest.raises(ProblemError, match=r"`t`.*`g.csv`.*\[0, 1\].*\[0.5, 2\]"):
        table([[0, 0], [1, 1]], ("t", "g")).evaluate([np.array([0.5, 2])], ())


def test_outside_the_hull():
    g = table([[0, 0, 0], [1, 0, 1], [0, 1, 1]])
    assert g.evaluate([0.5, 0.5 + 1e-10], ()) == pytest.approx(1)
    with pytest.raises(ProblemError, match=r"\(0.9, 0.9\) is outside the convex hull"):
        g.evaluate([0.9, 0.9], ())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0], [1]], "1 in all"),
        ([[0, 1]], "always 0"),
        ([[0, 1], [0, 2], [1, 1]], "two values at 0, 1 and 2"),
        ([[0, 0, 1], [1, 1, 2], [2, 2, 3]], "on a line"),
        ([[0, 1e300], [1, 1]], "limit"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(ProblemError, match=message):
        table(rows)


def test_wrong_number_of_arguments():
    with pytest.raises(ProblemError, match="takes 1 argument, not 2"):
        table([[0, 0], [1, 1]]).evaluate([0, 0], ())


def test_under_jax():
    jax = load_jax()
    g = table([[0, 0], [1, 4], [2, 0]])
    slope = jax.jit(jax.vmap(jax.grad(lambda x: g.evaluate([x], ()))))
    assert slope(jax.numpy.array([0, 0.5, 2])).tolist() == [4, 4, -4]
    assert np.isnan(jax.jit(lambda x: g.evaluate([x], ()))(3.0))
