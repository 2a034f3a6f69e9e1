"""Who is compared, and on which problems."""

from dataclasses import dataclass

from cases import CASES
from nonlinear import NONLINEAR
from parts import ANSWERS

ON_TWO_CORES = "hundred_holes"  # is solved once more, with the machine to itself
PLANE = ("poisson2d", "holed", "corner", "general_operator")


@dataclass(frozen=True)
class Solver:
    name: str
    package: str  # on PyPI, and the name that `--only` takes
    problems: tuple[str, ...]

    @property
    def module(self) -> str:
        return "with_" + self.package.replace("-", "_")


OURS = Solver("pinnwright", "pinnwright", (*CASES, *NONLINEAR, *ANSWERS))
PINNS = (
    Solver("DeepXDE", "deepxde", (*CASES, *NONLINEAR)),
    # Its Gram matrix needs a Hessian's gradient at each point, which is out of reach in 100 dimensions.
    Solver("ScimBa", "scimba", tuple(name for name in CASES | NONLINEAR if name != "harmonic100d")),
)
FINITE_ELEMENTS = (
    Solver("scikit-fem", "scikit-fem", PLANE),  # it has no quartic element in three dimensions
    Solver("NGSolve", "ngsolve", (*PLANE, "smooth3d", *ANSWERS)),
)
SOLVERS = (OURS, *PINNS, *FINITE_ELEMENTS)
