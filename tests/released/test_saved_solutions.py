"""Solutions saved by a release open whole, on any processor."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import pinnwright as pw
from pinnwright.files import catalogue

FILES = sorted(Path(__file__).parent.glob("format*/*.npz"))
RELEASED = (1, 2)  # the formats that a release has written
CATALOGUES = {name: entries for name, entries in vars(catalogue).items() if name.startswith("FORMAT_")}
PINNED_LATER = {"table"}  # of format 1, whose files lack it
NEVER_WRITTEN = {"sphere"}  # a file has shapes only as the outlines of materials, and a sphere has none
COEFFICIENTS = ("coefficients", "smooth", "singular")  # the keys under which a file has a field's outer ones
ROUNDINGS = 100  # of the sum of the coefficients' sizes: a function's own formula has a few dozen steps
GROWTH = 30  # what one derivative does to that sum, in the domain's own length, at these few frequencies


class Archive:
    """A pinned file, read without the package: its layout stays as it is, whatever the classes become."""

    def __init__(self, path):
        with np.load(path) as members:
            self.arrays = dict(members)
        self.manifest = json.loads(self.arrays["pinnwright"].tobytes())
        self.classes = {stored["class"] for stored in self.manifest["objects"]}

    def fields_of(self, part):
        return self.manifest["objects"][part["object"]]["fields"]

    def array(self, part):
        return self.arrays[str(part["array"])]

    def sizes_of(self, part):
        return np.abs(self.array(part))

    def coefficient_sum(self, part):
        """The sum of the sizes of a field's outer coefficients. Where they cancel it far exceeds the value."""
        if isinstance(part, list):
            return max(map(self.coefficient_sum, part), default=0.0)
        if not (isinstance(part, dict) and "object" in part):
            return 0.0
        fields = self.fields_of(part)
        if own := [fields[key] for key in COEFFICIENTS if key in fields]:
            return float(sum(self.sizes_of(block).sum() for block in np.ravel(own)))
        in_time = self.sizes_of(fields["profiles"]).sum(axis=-1).max() if "profiles" in fields else 1.0
        return in_time * self.coefficient_sum(list(fields.values()))


def values_of(record):
    """A record has null for NaN."""
    real = np.array(record["values"], float)
    return real + 1j * np.array(record["imag"], float) if "imag" in record else real


@pytest.fixture(scope="module", params=FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def pinned(request):
    """The solution, its record, and the rounding that is allowed in a derivative of each order."""
    archive, record = Archive(request.param), json.loads(request.param.with_suffix(".json").read_text())
    size = archive.coefficient_sum(archive.manifest["field"]) + np.nan_to_num(np.abs(values_of(record))).max()
    length = archive.sizes_of(archive.fields_of(archive.manifest["frame"])["scale"]).min()
    rounding = ROUNDINGS * np.finfo(float).eps * size * (GROWTH / length) ** np.arange(3)
    return pw.load(request.param), record, rounding


@pytest.mark.parametrize("number", RELEASED)
def test_every_entry_of_the_catalogue_is_in_a_file_of_its_format(number):
    name = f"FORMAT_{number}"
    archives = [Archive(path) for path in FILES if path.parent.name == f"format{number}"]
    assert {archive.manifest["format"] for archive in archives} == {number}
    missing = set(CATALOGUES[name]).difference(*(archive.classes for archive in archives))
    later = set().union(*(Archive(path).classes for path in FILES)) & PINNED_LATER
    assert missing - later - NEVER_WRITTEN == set()


def test_the_format_that_is_written_has_a_catalogue(tmp_path):
    pw.load(FILES[0]).save(tmp_path / "again.npz")
    assert f"FORMAT_{Archive(tmp_path / 'again.npz').manifest['format']}" in CATALOGUES


def test_values_are_the_same_to_within_their_rounding(pinned):
    solution, record, rounding = pinned
    found, values = solution(record["points"]), values_of(record)
    assert (found.shape, found.dtype) == (values.shape, values.dtype)
    np.testing.assert_allclose(found, values, rtol=0, atol=rounding[0], equal_nan=True)


def test_derivatives_integrals_and_bars_are_the_same(pinned):
    solution, record, rounding = pinned
    for question, (value, error, *imag) in record["answers"].items():
        found, is_mean = solution.ask(question), question.startswith("mean")
        slack = rounding[len(question.partition("(")[0].partition("_")[2])]
        if is_mean and value is not None:  # quadrature stops once its error is a small part of the bar
            slack += error or 1e-6 * abs(value)
        assert found.value == pytest.approx(value, abs=slack), question
        assert found.imag == pytest.approx(imag[0] if imag else None, abs=slack), question
        if error is None:
            assert found.error is None, question
        else:
            assert found.error == pytest.approx(error, rel=0.25 if is_mean else 1e-3, abs=slack), question


def test_the_report_is_the_same(pinned):
    solution, record, _ = pinned
    report = solution.report.to_dict()
    assert {key: report[key] for key in record["report"]} == record["report"]


def test_it_can_be_saved_again(pinned, tmp_path):
    solution, record, _ = pinned
    solution.save(tmp_path / "again.npz")
    again, question = pw.load(tmp_path / "again.npz"), next(iter(record["answers"]))
    np.testing.assert_array_equal(again(record["points"]), solution(record["points"]))
    assert again.ask(question) == solution.ask(question)


@pytest.mark.parametrize("name", ["hole", "cavity", "edge", "rim", "plate"])
def test_the_cells_of_format_2_have_the_derivatives_of_their_values(name):
    solution, step = pw.load(Path(__file__).parent / "format2" / f"{name}.npz"), 1e-6
    points = solution.setting.frame.to_user(solution.setting.scatter(40)[5:25])
    unknown, steps = solution.setting.spec.unknown, step * np.eye(points.shape[1])
    for lower, higher in ((unknown, f"grad({unknown})"), (f"grad({unknown})", f"hessian({unknown})")):
        differences = [solution(points + own, lower) - solution(points - own, lower) for own in steps]
        found = solution(points, higher)
        assert np.stack(differences, axis=-1) / (2 * step) == pytest.approx(
            found, abs=1e-5 * abs(found).max()
        )
    with jax.enable_x64():
        slopes = jax.vmap(jax.grad(solution))(jax.numpy.array(points))
    np.testing.assert_allclose(slopes, solution(points, f"grad({unknown})"), atol=1e-9)


def test_a_rim_of_format_2_has_a_third_derivative_under_jax():
    solution, step = pw.load(Path(__file__).parent / "format2" / "rim.npz"), np.array([1e-6, 0, 0])
    points = solution.setting.frame.to_user(solution.setting.scatter(40)[5:25])
    second = f"{solution.setting.spec.unknown}_xx"
    right = (solution(points + step, second) - solution(points - step, second)) / 2e-6

    def along_x(x, rest):
        return solution(jax.numpy.append(x, rest))

    with jax.enable_x64():
        found = np.asarray(jax.vmap(jax.grad(jax.grad(jax.grad(along_x))))(points[:, 0], points[:, 1:]))
    np.testing.assert_allclose(found, right, atol=1e-4 * abs(right).max())


def test_readings_are_drawn_from_the_file_alone():
    path, (above, below) = Path(__file__).parent / "format2" / "find.npz", Figure().subplots(2)
    pw.load(path).plot("readings", ax=[above, below])
    archive = Archive(path)
    readings = archive.fields_of(archive.manifest["readings"][0])
    for line, key in zip(above.lines, ("values", "fitted"), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), archive.array(readings[key]))
