"""Quadrature on cut boxes, the cells' functions, and the factorisations, each against truth from elsewhere."""

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.cells.mesh import Mesher
from pinnwright.cells.tiling import Corners, first_tree, split_tiles
from pinnwright.geometry.slices import surface_rule, volume_rule
from pinnwright.geometry.surfaces import Quadric
from pinnwright.problem.junctions import find_junctions
from pinnwright.problem.partition import Partition

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SQUARE = "box(x=[-1, 1], y=[-1, 1])"


def ball(centre, radius):
    return Quadric(np.array(centre, float), np.eye(len(centre)), np.zeros(len(centre)), -(radius**2))


def partition(test, domain=SQUARE):
    return Partition(pw.Problem(f"div(where({test}, 5, 1)*grad(u)) = 1", domain, ["u = 0"]))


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
    (wave,) = partition("y < 0.3*sin(x) + 0.1*exp(x)").surfaces(-np.ones(2), np.ones(2))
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
    seams = partition(test).crossing(-np.ones(2), np.ones(2))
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
    junctions = find_junctions(Partition(pw.Problem(equation, domain, ["u = 0"])))
    assert min(junction.exponents.min() for junction in junctions) == pytest.approx(lowest, rel=1e-9)


def test_two_refinements_of_one_tree_do_not_share_what_is_known_of_their_boxes():
    """Each pass through time refines the first tiles afresh, and so gives the same numbers to other boxes."""
    disc = Partition(pw.Problem("-laplace(u) = 1", "ball([0, 0], 1)", ["u = 0"]))
    mesher, first = Mesher(disc), first_tree(disc, Corners.of(disc, 2))
    for share in (0.5, 0.2, 0.9):
        tree = first
        for _ in range(2):
            tree = split_tiles(tree, disc, tree.tiles, np.full((len(tree.tiles), 2), share))
        mesh = mesher.mesh(tree, 10)
        assert mesh.inside.weights.sum() == pytest.approx(np.pi, rel=1e-5)
        assert mesh.walls.weights.sum() == pytest.approx(2 * np.pi, rel=1e-5)


def test_the_cuts_of_a_solid_line_up_and_stay_near_where_they_are_asked():
    solid = partition("x < 0.3", "cube(dim=3, side=[-1, 1])")
    tree, rng = first_tree(solid, Corners.of(solid, 2)), np.random.default_rng(0)
    for _ in range(2):
        tiles = tree.tiles
        finer = split_tiles(tree, solid, tiles, rng.uniform(0.42, 0.58, (len(tiles), 3)))
        assert finer.widths[finer.tiles].prod(axis=1).sum() == pytest.approx(tree.widths[0].prod())
        shares = finer.widths[finer.tiles].min(axis=0) / tree.widths[tiles].min(axis=0)
        assert (shares > 0.25).all()
        tree = finer
    planes = [len(np.unique(tree.lows[tree.tiles, axis].round(12))) for axis in range(3)]
    assert np.prod(planes) == len(tree.tiles)  # so each face has one neighbour
