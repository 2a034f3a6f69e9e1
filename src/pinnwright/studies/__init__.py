"""What takes several solves: unknown constants, sensitivities, `answer_tol`, and values from random paths."""
