"""One module for each solver, with `run(problem, trace, **options)`."""
