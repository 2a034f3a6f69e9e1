"""Problems on cut cells, by a hybrid high-order Galerkin method in space and Radau collocation in time."""
