"""Residuals on fresh points, the estimate, the bounds and the verdict."""
