"""Least-squares fits on cells, which problems in time are solved by."""
