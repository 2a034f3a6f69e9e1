"""Functions whose derivatives are known, whichever method made them."""
