"""Text to expressions, their calculus, and their values on arrays."""
