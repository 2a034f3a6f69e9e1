"""The default method on one network: fit the outer layer by least squares, estimate the error, and add units."""
