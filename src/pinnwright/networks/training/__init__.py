"""The papers' networks, kernels and ansatzes, and their three methods."""
