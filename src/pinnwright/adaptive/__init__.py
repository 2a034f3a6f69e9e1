"""The default method: fit, estimate and refine, in one loop."""
