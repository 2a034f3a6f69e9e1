"""Who is compared, and on which problems."""

from dataclasses import dataclass

from cases import CASES

PLANE = ("poisson2d", "holed", "corner", "general_operator")


@dataclass(frozen=True)
class Solver:
    name: str
    package: str  # on PyPI, and the name that `--only` takes
    problems: tuple[str, ...]

    @property
    def module(self) -> str:
        return "with_" + self.package.replace("-", "_")


OURS = Solver("pinnwright", "pinnwright", tuple(CASES))
PINNS = (
    Solver("DeepXDE", "deepxde", tuple(CASES)),
    # Its Gram matrix needs a Hessian's gradient at each point, which is out of reach in 100 dimensions.
    Solver("ScimBa", "scimba", tuple(name for name in CASES if name != "harmonic100d")),
)
FINITE_ELEMENTS = (
    Solver("scikit-fem", "scikit-fem", PLANE),  # it has no quartic element in three dimensions
    Solver("NGSolve", "ngsolve", (*PLANE, "smooth3d")),
)
SOLVERS = (OURS, *PINNS, *FINITE_ELEMENTS)
