import matplotlib
import numpy as np
import pytest
from formulas import SQUARE, solution_of
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import pinnwright as pw
from pinnwright.results.boundary_map import conditions_figure
from pinnwright.results.pictures import save_picture

matplotlib.use("agg")

HOLED = "box(x=[0, 4], y=[0, 2]) - ball([1, 1], 0.5)"
HOLLOW = "cube(dim=3, side=[-1, 1]) - ball([0, 0, 0], 0.6)"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def colour_at(ax, point):
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    column, row = ax.transData.transform(point).astype(int)
    return tuple(np.asarray(canvas.buffer_rgba())[::-1][row, column, :3])


def test_a_line_has_the_values_and_takes_matplotlib_keywords(ax):
    assert solution_of("x^2", "box(x=[1, 3])").plot(ax=ax, color="red") is ax
    (line,) = ax.lines
    assert line.get_color() == "red" and line.get_xdata()[[0, -1]] == pytest.approx([1, 3])
    assert line.get_ydata() == pytest.approx(line.get_xdata() ** 2)


@pytest.mark.parametrize(
    ("domain", "fixed", "hole", "rim"),
    [(HOLED, {}, (1, 1.47), (1, 1.53)), (HOLLOW, {"z": 0}, (0, 0.57), (0, 0.63))],
)
def test_a_map_is_to_scale_and_leaves_a_hole_blank(ax, domain, fixed, hole, rim):
    solution_of("3 + x", domain).plot(ax=ax, **fixed)
    assert ax.get_aspect() == 1 and len(ax.figure.axes) == 2
    assert colour_at(ax, hole) == (255, 255, 255) != colour_at(ax, rim)
    assert colour_at(ax, rim) != colour_at(ax, np.add(rim, (0.5, 0)))


def test_fixed_coordinates_give_a_cut(ax):
    solution_of("x + 10*y + 100*t", time=[0, 2]).plot(ax=ax, y=0.5, t=1)
    assert ax.lines[0].get_ydata() == pytest.approx(ax.lines[0].get_xdata() + 105)
    assert "y = 0.5, t = 1" in ax.get_title()


def test_without_axes_pyplot_makes_a_figure():
    from matplotlib import pyplot

    axes = solution_of("x*y*z", "cube(dim=3)").plot("slices")
    assert axes.shape == (3,) and axes[0].figure is pyplot.gcf()
    pyplot.close(axes[0].figure)


@pytest.mark.parametrize(
    ("domain", "time", "kind"),
    [
        ("sphere(dim=2)", None, "solution"),
        ("sphere(dim=1)", [0, 1], "solution"),
        ("cube(dim=20)", None, "solution"),
        ("box(x=[0, 1])", [0, 1], "snapshots"),
        (HOLED, [0, 1], "snapshots"),
        (SQUARE, None, "residual"),
        (SQUARE, None, "history"),
    ],
)
def test_each_kind_is_written_and_a_title_stays_text(tmp_path, domain, time, kind):
    solution = solution_of("sin(3*x)", domain, time=time, title=r"$\nonsense{$ costs $5")
    save_picture(solution, tmp_path / "u.png", kind)
    with Image.open(tmp_path / "u.png") as image:
        assert min(image.size) > 200


@pytest.mark.parametrize("domain", ["box(x=[0, 1])", SQUARE])
def test_animation(tmp_path, domain):
    solution_of("sin(3*x - t)", domain, time=[0, 1]).animate(tmp_path / "u.gif", frames=3)
    with Image.open(tmp_path / "u.gif") as image:
        assert image.n_frames == 3


@pytest.mark.parametrize(
    ("kind", "fixed", "cause"),
    [("residuals", {}, "`residual`"), ("snapshots", {}, "time"), ("solution", {"x": 7}, "selects nothing")],
)
def test_bad_requests_are_refused(ax, kind, fixed, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        solution_of("x").plot(kind, ax=ax, **fixed)


@pytest.mark.parametrize("domain", ["box(x=[0, 1])", HOLED, "cube(dim=3)"])
def test_the_map_of_conditions_names_each(domain):
    conditions = ["u = 1 on x == 0", "dn(u) = 0 elsewhere"]
    figure = conditions_figure(pw.Problem("laplace(u) = 0", domain, conditions))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == conditions
