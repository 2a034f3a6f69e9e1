"""What u is made of: families of units, networks, kernels and boundary ansatzes."""
