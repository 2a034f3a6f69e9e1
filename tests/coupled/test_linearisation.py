"""`Form.linearised` against finite differences of the residual, on random expressions."""

import numpy as np
import pytest

from pinnwright.language.syntax import parse
from pinnwright.problem.forms import Form, differences
from pinnwright.problem.setting import Setting
from pinnwright.problem.spec import Spec

LEAVES = ["u", "v", "u_x", "v_y", "u_xy", "v_xx", "x", "y", "0.7"]
SHAPES = [
    "({} + {})", "({} - {})", "({}*{})", "({}/(2 + ({})^2))", "sin({})", "tanh({})", "exp(sin({}))", "atan({})",
    "log(1 + ({})^2)", "sqrt(1 + ({})^2)", "(1.5 + cos({}))^sin({})", "abs({})", "max({}, {})", "sinh(cos({}))",
    "where(x > y, {}, {})", "diff(sin(u*x)*v, y)", "norm([{}, {}, 1])", "atan2({}, 2 + cos({}))",
]  # fmt: skip
STEP = 1e-6


def expression(rng, depth):
    if not depth:
        return str(rng.choice(LEAVES))
    return str(rng.choice(SHAPES)).format(expression(rng, depth - 1), expression(rng, depth - 1))


@pytest.mark.parametrize("seed", range(40))
def test_the_terms_are_the_slopes_of_the_residual(seed):
    rng = np.random.default_rng(seed)
    text = f"u*v + {expression(rng, 3)} = 0"
    setting = Setting.of(
        Spec.checked(equation=text, domain="box(x=[0, 2], y=[1, 2])", unknown=["u", "v"]), None
    )
    form = Form(*differences(parse(text), setting.scope), text, setting.frame)
    points = rng.uniform(-1, 1, (20, 2))
    state, change = ({partial: rng.normal(size=20) for partial in form.partials} for _ in range(2))

    def residual(step):
        return form.residual(points, None, None, lambda partial: state[partial] + step * change[partial])

    terms, target = form.linearised(points, None, None, state.get)
    slope = sum(coefficient * change[j, axes] for j, axes, coefficient in terms)
    at_state = sum(coefficient * state[j, axes] for j, axes, coefficient in terms) - target
    assert slope == pytest.approx((residual(STEP) - residual(-STEP)) / (2 * STEP), rel=1e-6, abs=1e-7)
    assert at_state == pytest.approx(residual(0.0), abs=1e-12)
