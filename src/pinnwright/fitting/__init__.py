"""Least squares, Levenberg-Marquardt, descent and flow. Nothing here knows an equation."""
