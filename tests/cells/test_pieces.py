"""Quadrature on cut boxes, the cells' functions, and the factorisations, each against truth from elsewhere."""

import functools
import itertools
import signal

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import clock
from pinnwright.arrays import load_jax
from pinnwright.geometry.slices import surface_rule, volume_rule
from pinnwright.geometry.surfaces import Quadric
from pinnwright.least_squares.legendre import exponents, legendre_rows
from pinnwright.least_squares.singular import BOTH, Series
from pinnwright.linalg import threads, tree_qr
from pinnwright.linalg.dissection import IllConditioned
from pinnwright.linalg.fronts import Leaf, shared_names
from pinnwright.linalg.tree_cholesky import TreeCholesky
from pinnwright.linalg.tree_qr import TreeQR
from pinnwright.linalg.unlocked import stacked
from pinnwright.problem.junctions import find_junctions
from pinnwright.problem.terrain import Terrain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SQUARE = "box(x=[-1, 1], y=[-1, 1])"


def ball(centre, radius):
    return Quadric(np.array(centre, float), np.eye(len(centre)), np.zeros(len(centre)), -(radius**2))


def terrain(test, domain=SQUARE):
    return Terrain(pw.Problem(f"div(where({test}, 5, 1)*grad(u)) = 1", domain, ["u = 0"]))


@pytest.mark.parametrize(
    ("dim", "volume", "area", "accuracy"), [(2, np.pi / 4, np.pi, 1e-10), (3, np.pi / 6, np.pi, 1e-8)]
)
def test_a_ball_has_its_volume_and_area(dim, volume, area, accuracy):
    low, high, surface = -np.ones(dim), np.ones(dim), ball([0.1, -0.2, 0.3][:dim], 0.5)
    points, weights = volume_rule(low, high, [surface], 14)
    assert weights[surface.values(points) < 0].sum() == pytest.approx(volume, rel=accuracy)
    assert surface_rule(low, high, surface, [], 14)[0].weights.sum() == pytest.approx(area, rel=accuracy)


def test_the_lens_between_two_discs_has_its_area():
    discs = [ball([-0.25, 0.01], 0.5), ball([0.25, 0.01], 0.5)]
    points, weights = volume_rule(-np.ones(2), np.ones(2), discs, 16)
    inside = np.all([disc.values(points) < 0 for disc in discs], axis=0)
    assert weights[inside].sum() == pytest.approx((2 * np.pi / 3 - 3**0.5 / 2) / 4, rel=1e-9)


def test_the_area_under_a_wavy_contour():
    (wave,) = terrain("y < 0.3*sin(x) + 0.1*exp(x)").surfaces(-np.ones(2), np.ones(2))
    points, weights = volume_rule(-np.ones(2), np.ones(2), [wave], 12)
    assert weights[wave.values(points) < 0].sum() == pytest.approx(2 + 0.2 * np.sinh(1), rel=1e-12)


@pytest.mark.parametrize(
    ("test", "planes", "others"),
    [
        ("x*y > 0", 2, 0),
        ("max(abs(x - 0.3), abs(y)) < 1e-4", 4, 0),
        ("sin(10*pi*x) > 0", 19, 0),
        ("x^2 > y^2", 0, 2),
        ("sqrt((x - 0.2)^2 + y^2) < 1e-3", 0, 1),
        ("(x - 0.3)^2 < 1e-16", 2, 0),
        ("(x - 0.3)^2 > 0", 0, 0),
        ("sqrt(x^2 + y^2) - 0.6*x - 0.8*y > 0", 0, 0),
        ("x^2 - 0.6*x + 0.09 > 0", 0, 0),
        ("exp(x) < 0", 0, 0),
    ],
)
def test_seams_are_found_from_any_test(test, planes, others):
    seams = terrain(test).crossing(-np.ones(2), np.ones(2))
    assert all(isinstance(seam.surface, Quadric) for seam in seams)
    assert (sum(seam.axis is not None for seam in seams), len(seams)) == (planes, planes + others)


@pytest.mark.parametrize(
    ("equation", "domain", "lowest"),
    [
        ("laplace(u) = 1", f"{SQUARE} - box(x=[0, 1], y=[0, 1])", 2 / 3),
        ("laplace(u) = 1", "polygon([[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [1, -1], [1, 0]])", 1 / 2),
        ("div(where(x*y > 0, 161.4476387975881, 1)*grad(u)) = 1", SQUARE, 0.1),  # Kellogg's
        ("laplace(u) = 1", "cube(dim=3) - box(x=[0.5, 1], y=[0.5, 1], z=[0, 1])", 2 / 3),
    ],
)
def test_the_strongest_junction_has_its_known_exponent(equation, domain, lowest):
    junctions = find_junctions(Terrain(pw.Problem(equation, domain, ["u = 0"])))
    assert min(junction.exponents.min() for junction in junctions) == pytest.approx(lowest, rel=1e-9)


def by_autodiff(function, points, terms):
    jax = load_jax()
    orders = [jax.vmap(f)(points) for f in (function, jax.jacfwd(function), jax.hessian(function))]
    return sum(c * np.asarray(orders[len(axes)])[:, :, *axes].T for axes, c in terms.items())


def every_term(rng, count):
    axes = [a for order in range(3) for a in itertools.combinations_with_replacement(range(3), order)]
    return dict(zip(axes, rng.normal(size=(len(axes), count)), strict=True))


def test_polynomials_match_numpy_and_autodiff():
    rng = np.random.default_rng(0)
    points, terms, centre, half = (
        rng.random((5, 3)),
        every_term(rng, 5),
        np.full(3, 0.4),
        np.array([0.6, 1, 2]),
    )
    value, applied = legendre_rows(points, centre, half, 4, [{(): 1.0}, terms])
    table = np.polynomial.legendre.legvander((points - centre) / half, 4)
    np.testing.assert_allclose(value, table[:, range(3), exponents(4, 3)].prod(axis=2).T, atol=1e-14)
    right = by_autodiff(
        lambda x: legendre_rows(x[None], centre, half, 4, [{(): 1.0}])[0][:, 0], points, terms
    )
    np.testing.assert_allclose(applied, right, atol=1e-11)


@pytest.mark.parametrize("decay", [0, 5])
def test_singular_functions_match_autodiff(decay):
    table = [(2 / 3, 0, 0, 0, 0), (5 / 3, 1, 2, 0, 0), (2, 1, 1, 1, 0), (-3, 2, 0, 0, 0), (1, 0, 3, 0.5, 0.5)]
    rng, xp, (a, b, k, alpha, beta) = np.random.default_rng(0), load_jax().numpy, np.array(table).T
    points, terms, turn, along = (
        0.2 + rng.random((5, 3)),
        every_term(rng, 5),
        np.array([1, 0.2 + 0.7j, 0]),
        np.eye(3)[2] / 2,
    )

    def formula(x):
        log = xp.log(x @ turn)
        found = (
            xp.exp(a * log + b * log.conj())
            * (x @ along) ** k
            * ((alpha == 0) + alpha * log + beta * log.conj())
            * (xp.exp(2 * log.real) + (x @ along) ** 2) ** (-decay / 2)
        )
        return xp.concatenate([found.real, found.imag])

    (found,) = Series.of(((*powers, decay), BOTH) for powers in table).apply(points, turn, along, [terms])
    np.testing.assert_allclose(
        np.vstack([found.real, found.imag]), by_autodiff(formula, points, terms), rtol=1e-10, atol=1e-12
    )


def random_leaves(rng, count=9, own=4):
    """Leaves with random joins, and the same system as one matrix with the target last."""
    paths = sorted(f"{i:04b}" for i in rng.choice(16, count, replace=False))
    pairs = [pair for pair in itertools.combinations(range(count), 2) if rng.random() < 0.4]
    names = {pair: shared_names(10 * n, 2, paths[pair[0]], paths[pair[1]]) for n, pair in enumerate(pairs)}
    every, leaves, rows, columns = np.sort(np.concatenate(list(names.values()))), [], [], []
    for i in range(count):
        kept = np.sort(np.concatenate([np.zeros(0, int), *(n for pair, n in names.items() if i in pair)]))
        leaves.append(Leaf(rng.normal(size=(own + 2 + len(kept), own + 1)), kept))
        leaves[-1].matrix[:own] = np.triu(leaves[-1].matrix[:own])
        columns.append(np.append(own * i + np.arange(own), own * count + np.searchsorted(every, kept)))
        rows.append(np.zeros((len(leaves[-1].matrix), own * count + len(every) + 1)))
        rows[-1][:, columns[-1]], rows[-1][:, -1] = (
            leaves[-1].times(np.eye(len(columns[-1]))),
            leaves[-1].matrix[:, -1],
        )
    return paths, leaves, np.vstack(rows), columns


@pytest.mark.parametrize("kind", [TreeQR, functools.partial(TreeQR, may_square=True), TreeCholesky])
@pytest.mark.parametrize("seed", range(4))
def test_a_tree_factorisation_matches_dense_least_squares(kind, seed, monkeypatch):
    monkeypatch.setattr(tree_qr, "WORTH_SQUARING", 300 * seed)
    rng = np.random.default_rng(seed)
    paths, leaves, whole, columns = random_leaves(rng)
    factor, matrix = kind(paths, leaves), whole[:, :-1]
    factor.factorise()
    best, total = np.linalg.lstsq(matrix, whole[:, -1])[0], np.zeros((matrix.shape[1], 3))
    sides = [rng.normal(size=(len(own), 3)) for own in columns]
    for own, side in zip(columns, sides, strict=True):
        total[own] += side
    response = np.linalg.solve(matrix.T @ matrix, total)
    for own, solution, found in zip(columns, factor.solution(), factor.solve_normal(sides), strict=True):
        np.testing.assert_allclose(solution[:, 0], best[own], atol=1e-10)
        np.testing.assert_allclose(found, response[own], atol=1e-9)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5, 40), (400, 370)])
def test_a_triangle_with_rows_under_it_keeps_their_normal_matrix(shape):
    rng = np.random.default_rng(0)
    upper, below = np.triu(rng.normal(size=(shape[1],) * 2)), rng.normal(size=shape)
    found = stacked(upper.copy("F"), below.copy("F"))
    assert not np.tril(found, -1).any()
    np.testing.assert_allclose(found.T @ found, upper.T @ upper + below.T @ below, atol=1e-10)


def test_threads_give_one_core_s_factor_and_keep_to_the_clock(monkeypatch):
    def solution(cutoff=np.inf):
        factor = TreeQR(*random_leaves(np.random.default_rng(0))[:2])
        with clock.until(cutoff):
            factor.factorise()
        return np.concatenate(factor.solution())

    alone = solution()
    for name, value in {"PARALLEL_FLOPS": 0, "FLOPS_PER_TASK": 0, "cores": lambda: 3}.items():
        monkeypatch.setattr(threads, name, value)
    np.testing.assert_array_equal(solution(), alone)
    with pytest.raises(clock.OutOfTime):
        solution(cutoff=0.0)


def test_ctrl_c_that_a_worker_meets_is_raised_once(monkeypatch):
    for name, value in {"PARALLEL_FLOPS": 0, "FLOPS_PER_TASK": 0, "cores": lambda: 2}.items():
        monkeypatch.setattr(threads, name, value)
    with clock.holding_interrupts(), clock.until(np.inf):
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            threads.in_parallel(lambda _: clock.check(), range(6), flops=1.0)
        assert threads.in_parallel(lambda item: clock.check() or item, range(3), flops=1.0) == [0, 1, 2]


def test_only_the_subtrees_above_a_changed_leaf_are_factorised_again():
    paths, leaves, _, _ = random_leaves(np.random.default_rng(0))
    first = TreeQR(paths, leaves)
    whole = first.flops
    first.factorise()
    assert TreeQR(paths, leaves, first).flops == 0
    assert (
        0
        < TreeQR(paths, [Leaf(2 * leaves[0].matrix, leaves[0].kept), *leaves[1:]], first).flops
        < 0.8 * whole
    )


def test_cholesky_declines_what_only_qr_can_solve(monkeypatch):
    """Two unknowns that a join holds together, and that only a very light row holds in place."""
    names = shared_names(0, 1, "0", "1")
    leaves = [Leaf(np.array([[weight, 3 * weight], [1.0, 0]]), names) for weight in (1e-9, 1e-20)]
    with pytest.raises(IllConditioned):
        TreeCholesky(["0", "1"], leaves).factorise()
    (factor := TreeQR(["0", "1"], leaves)).factorise()
    assert factor.solution()[1][0, 0] == pytest.approx(3, rel=1e-6)


@pytest.mark.parametrize(("hold", "can_square"), [(1e-4, True), (1e-7, False), (1e-10, False)])
def test_squared_nodes_give_every_digit_or_decline(hold, can_square, monkeypatch):
    """A ring of three unknowns that are equal, which only a light row holds at 3."""
    monkeypatch.setattr(tree_qr, "WORTH_SQUARING", 0)
    paths, pairs = ["00", "01", "1"], [(0, 1), (0, 2), (1, 2)]
    names = {pair: shared_names(n, 1, paths[pair[0]], paths[pair[1]]) for n, pair in enumerate(pairs)}
    kept = [np.sort(np.concatenate([n for pair, n in names.items() if i in pair])) for i in range(3)]
    leaves = [Leaf(np.array([[hold, 3 * hold], [1.0, 0], [1.0, 0]]), own) for own in kept]
    factor = TreeQR(paths, leaves, may_square=True)
    if not can_square:
        with pytest.raises(IllConditioned):
            factor.factorise()
        factor = TreeQR(paths, leaves, earlier=factor)
    factor.factorise()
    assert factor.solution()[2][0, 0] == pytest.approx(3, rel=1e-15 / hold)
