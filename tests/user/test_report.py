import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinnwright as pw

MARKUP = "<script>alert(1)</script>\x1b[2J"


def report(**given):
    return pw.Report(**{"verdict": "inaccurate", "message": "", "error_estimate": None, "tol": 1e-6} | given)


def test_json_is_strict():
    odd = report(error_estimate=np.inf, answers={"a": pw.Answer(np.nan, None)}, method={"n": np.arange(2)})
    found = json.loads(json.dumps(odd.to_dict(), allow_nan=False))
    assert found["error_estimate"] is found["answers"]["a"]["value"] is None
    assert found["method"] == {"n": [0, 1]}


def test_the_users_text_stays_text():
    marked = report(title=MARKUP, message=MARKUP, notes=(MARKUP,), answers={MARKUP: pw.Answer(1, 0.1)})
    assert "<script" not in marked._repr_html_() and "\x1b" not in str(marked)


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (pw.Answer(18.2537565432, 2e-7), "18.25375654 ± 2.1e-07"),
        (pw.Answer(2.5, None), "about 2.5 ± unknown"),
        (pw.Answer(1.0, 0.5, {"x": 0.25}), "1.00 ± 0.50 at x = 0.25"),
        (pw.Answer(57.525, 0.0345), "57.525 ± 0.035"),
        (pw.Answer(57.525, 0.0999), "57.525 ± 0.10"),
        (pw.Answer(4.8, 505), "4.8 ± 510"),
    ],
)
def test_answers_show_the_digits_that_matter(answer, text):
    assert str(answer) == text


@given(st.floats(-1e30, 1e30), st.floats(1e-30, 1e30))
def test_the_printed_bar_covers_the_true_one(value, error):
    shown, bar = map(float, str(pw.Answer(value, error)).split(" ± "))
    assert abs(shown - value) + error <= bar * (1 + 1e-12)
