"""Shapes: membership, boundaries, corners, samples and quadrature."""
