"""Finding the narrow features of the data."""

import pinnwright as pw


def test_data_exactly_as_sharp_as_the_threshold_have_no_feature():
    conditions = ["u = 0", "u = 0 on t == 0"]
    assert pw.Problem("u_t = u_xx + exp(-20*t)", "box(x=[0, 1])", conditions, time=[0, 1]).features == []
