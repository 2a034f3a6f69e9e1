"""Points, weighted constraints, and the spaces of functions that are fitted to them."""
