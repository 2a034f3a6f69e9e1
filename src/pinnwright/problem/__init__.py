"""The checked and scaled problem, and the constraints it yields."""
