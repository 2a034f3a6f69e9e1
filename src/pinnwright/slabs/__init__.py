"""Time on cells: in each slab of it, the cells of space times polynomials in time."""
