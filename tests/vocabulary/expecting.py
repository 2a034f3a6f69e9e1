import pinnwright as pw

ROD, SQUARE, DISC = "box(x=[0, 1])", "box(x=[0, 1], y=[0, 1])", "ball([0, 0], 1)"


def expect(truths, equation, domain, conditions, tol=1e-6, **keys):
    """It is solved, and each answer's bar holds its true value and is not idly wide."""
    problem = pw.Problem(equation, domain, conditions, ask={text: text for text in truths}, **keys)
    solution = pw.solve(problem, tol=tol)
    assert solution.report.verdict == "solved", solution.report.message
    for text, truth in truths.items():
        answer = solution.report.answers[text]
        assert abs(answer.value - truth) <= answer.error + 1e-12 * abs(truth), text
        assert answer.error <= 300 * tol * max(abs(truth), 0.1), text
    return solution
