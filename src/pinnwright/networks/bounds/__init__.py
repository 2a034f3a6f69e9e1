"""Bounds on a field's error from its residuals. docs/bounds.md derives each one."""

from pinnwright.networks.bounds.assembly import Bounds, bounds

__all__ = ["Bounds", "bounds"]
