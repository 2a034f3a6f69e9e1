"""Steady problems on cut cells, by a hybrid high-order Galerkin method."""
