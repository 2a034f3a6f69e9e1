"""Who is compared, and on which problems."""

from dataclasses import dataclass

from cases import CASES
from nonlinear import NONLINEAR
from parts import ANSWERS

ON_TWO_CORES = "bracket"  # is solved once more, with the machine to itself
HIDDEN = {2: [20, 20], 3: [20, 20], 5: [64], 10: [64]}  # the widths of ScimBa's network, by dimension
PLANE = ("poisson2d", "holed", "corner", "general_operator")


@dataclass(frozen=True)
class Solver:
    name: str
    package: str  # the name that `--only` takes; a peer has it on PyPI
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
SAME_NETWORK = Solver("GaussNewton", "gauss-newton", ("poisson2d", "poisson5d", "chain10d", "burgers"))
SAME_NETWORK_SHARE = 0.3  # of a PINN library's time, which leaves it 20 s of their 60 with the report
FINITE_ELEMENTS = (
    Solver("scikit-fem", "scikit-fem", PLANE),  # it has no quartic element in three dimensions
    Solver("NGSolve", "ngsolve", (*PLANE, "smooth3d", *ANSWERS)),
)
SOLVERS = (OURS, *PINNS, SAME_NETWORK, *FINITE_ELEMENTS)
