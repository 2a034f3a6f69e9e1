"""The linear problem of one step of Newton's method."""

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.language.nodes import ZERO
from pinnwright.problem.equation import Equation
from pinnwright.problem.forms import linearised_node


@pytest.mark.parametrize("factor", ["-1", "3"])
def test_it_keeps_the_flux_of_each_material(factor):
    keys = {"domain": "box(x=[0, 1])", "conditions": "u = 0", "let": {"k": "where(x < 0.5, 1, 10)"}}
    problem = pw.Problem(f"{factor}*div(k*grad(u)) + u^3 = 1", **keys)
    equation = Equation(problem.setting, linearised_node(problem.statement.equations[0], [ZERO]))
    middle = np.zeros((1, 1))
    (left, _), (right, _) = equation.interface(middle, np.ones((1, 1)), [middle - 1e-6, middle + 1e-6])
    assert right.first / left.first == pytest.approx(10)
