"""Limits on input, each set well above real use so that only a mistake meets one."""

PROBLEM_FILE_BYTES = 1_000_000
EXPRESSION_LENGTH = 100_000  # characters; a polygon of 2,000 vertices fits
NESTING = 100  # brackets and calls inside one another, and `let` names that refer to one another
EXPRESSION_DEPTH = 250  # operations applied one to the result of another, once `let` is expanded
EXPRESSION_STEPS = 200_000  # operations built for one problem; a 1,000-dimensional one needs a third
DERIVATIVES = 6  # in one call of `diff`
EXPONENT = 10_000
DIMENSION = 1_000
ROUND_DIMENSION = 400  # of a ball or a sphere, whose volume soon after is too small for float64
SPHERE_LAPLACIAN = 275  # the dimension at which its terms use up EXPRESSION_STEPS
VERTICES = 2_000
SHAPES = 1_000  # primitives in one shape, once `let` and `repeat` are expanded
SHAPES_IN_A_ROW = 200  # joined one after another
STEPS = 2_000  # of `floor` or `mod` within the domain and the span
CONDITIONS = 2_000
TABLE_FILE_BYTES = 20_000_000
TABLE_ROWS = 250_000
SAVED_BYTES = 400_000_000  # a saved solution, unpacked
SAVED_TEXT_BYTES = 10_000_000  # the part of it that is not arrays
SAVED_PARTS = 2_000_000  # its objects and numbers outside arrays, a shared one counted at each use
CHECKPOINT_BYTES = 4_000_000_000
POINTS_FILE_BYTES = 200_000_000
POINTS_ROWS = 5_000_000
CONSTANTS = 30  # under [find]; each costs a solve at each step
MODES = 200
SWEEP_VALUES = 10_000
