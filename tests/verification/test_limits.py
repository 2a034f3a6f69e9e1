"""The time limit at every stage, and Ctrl-C. The clock is a fake that each look at it moves on."""

import itertools
import re
import signal
import time

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import clock, concluding

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")
QUESTIONS = {"total": "integral(u)", "middle": "u(0.5, 0.5)", "top": "maximum(u)"}


def plate():
    return pw.Problem(
        "-laplace(u) = 2*pi^2*sin(pi*x)*sin(pi*y)", "box(x=[0, 1], y=[0, 1])", ["u = 0"], ask=QUESTIONS
    )


def hurry(monkeypatch, seconds):
    ticks, start = itertools.count(), time.perf_counter()
    monkeypatch.setattr(time, "perf_counter", lambda: start + seconds * next(ticks))


def test_with_no_time_for_a_first_fit_there_are_no_values(monkeypatch, tmp_path):
    problem = plate()
    hurry(monkeypatch, 1.0)
    solution = pw.solve(problem, max_seconds=1)
    assert solution.report.verdict == "inaccurate" and "before a first fit" in solution.report.message
    assert [answer.value for answer in solution.report.answers.values()] == [None] * 3
    solution.save(tmp_path / "none.npz")
    assert np.isnan(pw.load(tmp_path / "none.npz")([0.5, 0.5]))


def at_the_first_integral(monkeypatch, action):
    answer = concluding.answer_of

    def answered(solution, query, *rest):
        if "integral" in query.text:
            action()
        return answer(solution, query, *rest)

    monkeypatch.setattr(concluding, "answer_of", answered)


def assert_only_the_value_is_answered(report):
    assert report.verdict == "inaccurate" and re.search(
        "(to answer|before answering) `total`, `top`", report.message
    )
    assert list(report.answers) == list(QUESTIONS) and report.answers["total"].value is None
    assert abs(report.answers["middle"].value - 1) <= report.answers["middle"].error
    assert report.error_estimate < 1e-6 and report.max_error_bound is None


def test_questions_and_bounds_that_time_does_not_allow_are_left_out(monkeypatch):
    at_the_first_integral(monkeypatch, lambda: hurry(monkeypatch, 1000.0))
    assert_only_the_value_is_answered(pw.solve(plate()).report)


def test_ctrl_c_during_a_question_keeps_the_fit(monkeypatch):
    signals = [signal.SIGINT]
    at_the_first_integral(monkeypatch, lambda: signals and signal.raise_signal(signals.pop()))
    solution = pw.solve(plate())
    assert_only_the_value_is_answered(solution.report)
    assert solution([0.5, 0.5]) == pytest.approx(1)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_waits_for_work_that_may_be_given_up_and_a_second_does_not():
    with clock.holding_interrupts():
        signal.raise_signal(signal.SIGINT)
        clock.check()
        with pytest.raises(KeyboardInterrupt), clock.until(np.inf):
            clock.check()
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
