"""The four methods, and `solve`."""
