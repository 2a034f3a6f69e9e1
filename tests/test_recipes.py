"""The three recipes in docs/architecture.md, followed step by step."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import solving
from pinnwright.arrays import namespace
from pinnwright.contract import Result
from pinnwright.fields.composite import Expansion
from pinnwright.files import catalogue
from pinnwright.geometry import constructors
from pinnwright.networks.units import dictionary
from pinnwright.networks.units.bases import Monomials
from pinnwright.networks.units.family import Family
from pinnwright.networks.units.jets import Jet


@dataclass(frozen=True, eq=False)
class Steep:
    rates: np.ndarray

    @property
    def size(self):
        return len(self.rates)

    def apply(self, rows):
        rates = self.rates[:, None]
        argument = Jet(rows, rates * (rows.points[:, 0] - 1), {0: rates}, 0.0)
        value = namespace(rows.points).exp(argument.value)
        return argument.chain(value, value, value).applied


def test_a_family_of_units(monkeypatch, tmp_path):
    def steep(stage):
        yield Family.fixed("steep", "it is the solution", Steep(np.array([9.0])))

    monkeypatch.setattr(dictionary, "RULES", (dictionary.sines, steep))
    monkeypatch.setitem(catalogue.SAVED, "steep", catalogue.Entry(Steep, "rates"))
    solution = pw.solve(pw.Problem("u_xx = 9*u_x", "box(x=[-1, 1])", ["u = exp(9*(x - 1))"]), tol=1e-10)
    assert solution.report.method["families"]["steep"] == 1
    solution.save(tmp_path / "steep.npz")
    assert pw.load(tmp_path / "steep.npz")([0.5]) == pytest.approx(np.exp(-4.5), rel=1e-9)


def test_a_shape(monkeypatch):
    def ring(inner, outer):
        return constructors.ball([0, 0], outer) - constructors.ball([0, 0], inner)

    monkeypatch.setitem(constructors.SHAPES, "ring", ring)
    solution = pw.solve(pw.Problem("laplace(u) = 0", "ring(1, 2)", ["u = where(norm(X) > 1.5, 1, 0)"]))
    assert solution.ask("u(1.5, 0)").value == pytest.approx(np.log2(1.5), abs=1e-6)


class Parabola:
    name = "parabola"

    @classmethod
    def from_options(cls, options):
        return cls()

    def fit(self, problem, run):
        powers = Monomials(np.arange(1), np.zeros(1), np.array([[0], [2]]))
        return Result(Expansion((powers,), np.array([1.01, -1.01])), {})


def test_a_method(monkeypatch):
    monkeypatch.setitem(sys.modules, "pinnwright.parabola", sys.modules[__name__])
    monkeypatch.setitem(solving.METHODS, "parabola", ("parabola", "Parabola"))
    report = pw.solve(pw.Problem("-u_xx = 2", "box(x=[-1, 1])", ["u = 0"]), "parabola", tol=0.05).report
    assert report.verdict == "solved" and 0.009 < report.error_estimate < 0.02
