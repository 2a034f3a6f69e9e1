"""Bounds on a field's error from its residuals. Each module derives its own inequality.

The operator is L u = -A : hessian(u) + b · grad(u) + q u, with A positive semidefinite. In a parabolic problem time is
one more coordinate, with no diffusion along it. A flux side has a condition B u = g whose derivative points outward.
The error e has L e = r inside and B e = s on flux sides, and is at most D on Dirichlet sides and at the first time.
"""

from pinnwright.networks.bounds.inequalities import Bounds, bounds

__all__ = ["Bounds", "bounds"]
