"""Solutions saved by a release open whole, on any processor."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import pinnwright as pw

FILES = sorted(Path(__file__).parent.glob("format*/*.npz"))
ROUNDINGS = 100  # of the sum of the coefficients' sizes: a function's own formula has a few dozen steps
GROWTH = 30  # what one derivative does to that sum, in the domain's own length, at these few frequencies


def coefficient_sum(part):
    """The sum of the sizes of a field's outer coefficients. Where they cancel it far exceeds the value."""
    if isinstance(part, tuple):
        return max(map(coefficient_sum, part), default=0.0)
    if hasattr(part, "coefficients"):
        return float(sum(np.abs(block).sum() for block in part.coefficients))
    if dataclasses.is_dataclass(part):
        return coefficient_sum(tuple(getattr(part, key.name) for key in dataclasses.fields(part)))
    return 0.0


@pytest.fixture(scope="module", params=FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def pinned(request):
    solution, record = pw.load(request.param), json.loads(request.param.with_suffix(".json").read_text())
    size = coefficient_sum(solution.field) + np.abs(record["values"]).max()
    return solution, record, ROUNDINGS * np.finfo(float).eps * size


def test_values_are_the_same_to_within_their_rounding(pinned):
    solution, record, rounding = pinned
    np.testing.assert_allclose(solution(record["points"]), record["values"], rtol=0, atol=rounding)


def test_derivatives_integrals_and_bars_are_the_same(pinned):
    solution, record, rounding = pinned
    for question, (value, error) in record["answers"].items():
        found, order = solution.ask(question), len(question.partition("(")[0].partition("_")[2])
        slack = rounding * (GROWTH / np.abs(solution.setting.frame.scale).min()) ** order
        if question.startswith("mean"):  # quadrature stops once its error is a small part of the bar
            slack += error or 1e-6 * abs(value)
        assert found.value == pytest.approx(value, abs=slack), question
        assert found.error == pytest.approx(error, rel=0.25 if "mean" in question else 1e-3, abs=slack), (
            question
        )


def test_the_report_is_the_same(pinned):
    solution, record, _ = pinned
    report = solution.report.to_dict()
    assert {key: report[key] for key in record["report"]} == record["report"]


def test_it_can_be_saved_again(pinned, tmp_path):
    solution, record, _ = pinned
    solution.save(tmp_path / "again.npz")
    np.testing.assert_array_equal(
        pw.load(tmp_path / "again.npz")(record["points"]), solution(record["points"])
    )
