"""Steady problems on cells: Newton's method or Arnoldi's, in a loop that refines."""
