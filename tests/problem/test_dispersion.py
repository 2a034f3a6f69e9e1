"""Which equations of the first order in time carry short waves, against their dispersion relations."""

import pytest

import pinnwright as pw
from pinnwright.problem.dispersion import has_short_waves


@pytest.mark.parametrize(
    ("equations", "carries"),
    [
        (["1j*u_t = -u_xx"], True),  # λ = -ik²
        (["u_t = (1 + 1j)*u_xx"], False),  # λ = -(1 + i)k²
        (["u_t = div(exp(3*sin(400*pi*x))*grad(u))"], False),  # The operator is self-adjoint.
        (["u_t = v", "v_t = u_xx"], True),  # λ = ±ik
        (["u_t = v_xx", "v = u^3 - u - 0.01*u_xx"], False),  # λ is real
        (["u_t = u_xx - 50*v", "v_t = v_xx + 50*u"], False),  # λ = -k² ± 50i
    ],
)
def test_short_waves(equations, carries):
    names = ["u", "v"][: len(equations)]
    stored = [name for name in names if f"{name}_t" in str(equations)]
    conditions = ["periodic in x", *(f"{name} = sin(2*pi*x) on t == 0" for name in stored)]
    assert (
        has_short_waves(pw.Problem(equations, "box(x=[0, 1])", conditions, unknown=names, time=[0, 1]))
        == carries
    )
