"""A mesh-free solver for second-order PDEs that says how wrong its answer may be."""

__version__ = "0.1.0"
