"""The families of basis functions, or units: for each its formula, and when it is offered."""
