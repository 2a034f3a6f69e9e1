"""Finding the narrow features of the data."""

import pytest

import pinnwright as pw
from pinnwright.problem.interval_search import witnesses_of


def test_data_exactly_as_sharp_as_the_threshold_have_no_feature():
    conditions = ["u = 0", "u = 0 on t == 0"]
    assert pw.Problem("u_t = u_xx + exp(-20*t)", "box(x=[0, 1])", conditions, time=[0, 1]).features == []


@pytest.mark.parametrize("axis", range(3))
def test_a_power_is_searched_whichever_coordinate_is_its_exponent(axis):
    domain = "box(x=[0, 1000], y=[0, 1000], z=[0, 1000])"
    problem = pw.Problem(f"laplace(u) = 0.5^{'xyz'[axis]}", domain, "u = 0")
    (found,) = witnesses_of(problem.data["equation"], problem.setting, 1.0)
    assert found.points[:, axis].min() == -1
