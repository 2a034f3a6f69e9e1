"""Where one network is not enough: a tree of cells, each with functions of its own."""
