"""Nonlinear equations, systems and high orders on cells: Newton's method, and one fit by it."""
