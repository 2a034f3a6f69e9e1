"""What the tests of problems in time ask of a solve and of its answers."""

import pinnwright as pw


def solved_on(kind, *text, tol, **keys):
    """`kind` is a key that the report's method must have: "cells" or "slabs"."""
    solution = pw.solve(pw.Problem(*text, **keys), tol=tol, max_seconds=200)
    report = solution.report
    assert report.verdict == "solved" and kind in report.method
    assert "exact" not in keys or report.true_error <= report.error_estimate
    return solution


def holds(answer, right, within):
    return abs(answer.value - right) <= answer.error <= within * abs(right)
