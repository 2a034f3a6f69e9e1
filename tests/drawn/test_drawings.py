"""DXF files as programs write them, against areas, perimeters and harmonic functions."""

import ezdxf
import jax
import numpy as np
import pytest

import pinnwright as pw

HARMONIC = "exp(x/4)*cos(y/4)"
SLOT_AREA, SLOT_LENGTH = 8 + np.pi, 8 + 2 * np.pi


def slot(space, gap=0.0):
    """Two lines and two half circles, out of order and with no common direction."""
    space.add_arc((4, 0), 1, -90, 90)
    space.add_line((0, 1 + gap), (4, 1 - gap))
    space.add_arc((0, 0), 1, 90, 270)
    space.add_line((gap, -1), (4, -1))


def doubled(space):
    slot(space)
    space.add_line((4, 1), (0, 1))
    space.add_arc((4, 0), 1, -90, 90)
    space.add_line((2, 0), (2, 0))
    space.add_text("A-A")
    space.add_hatch().paths.add_polyline_path([(0, 0), (9, 0), (9, 9)])


def bulged(space):
    space.add_lwpolyline([(0, 1, 0), (4, 1, -1), (4, -1, 0), (0, -1, -1)], "xyb", close=True)


def mirrored(space):
    slot(space.doc.blocks.new("slot"))
    space.add_blockref("slot", (1, 2), dxfattribs={"xscale": -1, "rotation": 25})


def hidden_layer(space):
    slot(space)
    space.doc.layers.add("construction").off()
    space.add_line((-3, 0), (7, 0), dxfattribs={"layer": "construction"})


def drawn(folder, draw, **options):
    document = ezdxf.new()
    draw(document.modelspace())
    document.saveas(folder / "part.dxf", **options)
    return "drawing('part.dxf')"


def solved(folder, domain, tol=1e-6, exact=HARMONIC):
    ask = {"size": "integral(1)", "rim": "boundary_integral(1)"}
    problem = pw.Problem("laplace(u) = 0", domain, f"u = {exact}", exact=exact, ask=ask, folder=folder)
    solution = pw.solve(problem, tol=tol)
    assert solution.report.verdict == "solved" and solution.report.true_error < tol
    return solution


def measures(solution):
    return [answer.value for answer in solution.report.answers.values()]


@pytest.mark.parametrize(
    "draw", [slot, doubled, bulged, mirrored, hidden_layer, lambda space: slot(space, 1e-5)]
)
def test_one_outline_however_it_is_drawn(tmp_path, draw):
    assert measures(solved(tmp_path, drawn(tmp_path, draw))) == pytest.approx(
        [SLOT_AREA, SLOT_LENGTH], rel=1e-5
    )


def test_a_binary_file(tmp_path):
    assert measures(solved(tmp_path, drawn(tmp_path, slot, fmt="bin")))[0] == pytest.approx(SLOT_AREA)


def test_holes_and_islands_are_exact(tmp_path):
    def draw(space):
        space.add_ellipse((0, 0), (4, 3), 0.6)
        space.add_circle((0.5, 0), 2)
        space.add_circle((0.5, 0.2), 1)

    assert measures(solved(tmp_path, drawn(tmp_path, draw)))[0] == pytest.approx(
        np.pi * (15 - 4 + 1), rel=1e-10
    )


def test_a_spline_is_followed(tmp_path):
    """The cubic y = x (x - 1)(x - 3)/3 has an inflection."""

    def draw(space):
        space.add_open_spline([(0, 0), (1, 1), (2, -2), (3, 0)])
        space.add_lwpolyline([(3, 0), (3, -2), (0, -2), (0, 0)])

    found = solved(tmp_path, drawn(tmp_path, draw)).report.answers["size"]
    assert abs(found.value - (6 - 0.75)) <= found.error < 1e-5


@pytest.mark.parametrize(
    ("domain", "size", "tol"),
    [
        ("drawing('part.dxf', scale=0.5)", SLOT_AREA / 4, 1e-6),
        ("rotate(move(drawing('part.dxf'), [1, 1]), 0.3)", SLOT_AREA, 1e-6),
        ("drawing('part.dxf') - box(x=[4.5, 6], y=[-2, 2])", SLOT_AREA - np.pi / 3 + 3**0.5 / 4, 1e-6),
        ("extrude(drawing('part.dxf'), z=[0, 2])", 2 * SLOT_AREA, 1e-4),
    ],
)
def test_it_is_a_shape_like_any_other(tmp_path, domain, size, tol):
    drawn(tmp_path, slot)
    assert measures(solved(tmp_path, domain, tol))[0] == pytest.approx(size, rel=tol)


def test_it_travels_in_a_saved_solution(tmp_path):
    solved(tmp_path, drawn(tmp_path, slot)).save(tmp_path / "part.npz")
    (tmp_path / "part.dxf").unlink()
    solution = pw.load(tmp_path / "part.npz")
    assert solution.ask("integral(1)").value == pytest.approx(SLOT_AREA)
    values = jax.jit(solution)(jax.numpy.array([[4.9, 0.0], [4.9, 0.9]]))
    assert values[0] == pytest.approx(np.exp(4.9 / 4), rel=1e-5) and np.isnan(values[1])


def test_a_layer_marks_a_material(tmp_path):
    def draw(space):
        space.add_lwpolyline([(0, 0), (3, 0), (3, 1), (0, 1)], close=True, dxfattribs={"layer": "WALL"})
        space.add_lwpolyline([(1, 0), (2, 0), (2, 1), (1, 1)], close=True, dxfattribs={"layer": "Core"})

    drawn(tmp_path, draw)
    conditions = ["u = 0 on x == 0", "u = 1 on x == 3", "dn(u) = 0 elsewhere"]
    let = {"k": "where(inside(drawing('part.dxf', layer='core')), 4, 1)"}
    problem = pw.Problem(
        "div(k*grad(u)) = 0", "drawing('part.dxf', 'wall')", conditions, let=let, folder=tmp_path
    )
    assert pw.solve(problem)([1, 0.5]) == pytest.approx(1 / 2.25)


@pytest.mark.parametrize(
    ("draw", "domain", "cause"),
    [
        (lambda space: slot(space, 0.01), None, "not closed: a curve ends at"),
        (lambda space: [space.add_circle((x, 0), 1) for x in (0, 1.1)], None, "cross near"),
        (lambda space: space.add_text("empty"), None, "no lines or curves"),
        (hidden_layer, "drawing('part.dxf', layer='outline')", "`0, construction`"),
        (slot, "drawing('other.dxf')", "Cannot read"),
        (slot, "drawing('part.dxf', scale=0)", "above zero"),
        (lambda space: [space.add_circle((3 * i, 0), 1) for i in range(501)], None, "limit"),
    ],
)
def test_what_is_refused(tmp_path, draw, domain, cause):
    whole = drawn(tmp_path, draw)
    with pytest.raises(pw.ProblemError, match=cause):
        pw.Problem("laplace(u) = 0", domain or whole, "u = x", folder=tmp_path)


@pytest.mark.parametrize("content", [b"", b"no drawing at all\n" * 9, bytes(range(256))])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "part.dxf").write_bytes(content)
    with pytest.raises(pw.ProblemError, match="part.dxf"):
        pw.Problem("laplace(u) = 0", "drawing('part.dxf')", "u = x", folder=tmp_path)
