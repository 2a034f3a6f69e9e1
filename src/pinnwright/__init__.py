"""A mesh-free solver for PDEs that says how wrong its answer may be."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Each name's module is imported at its first use, so that the command starts at once.
_HOMES = {
    "problem.problem": ["Problem"],
    "solving": ["solve", "verify"],
    "sweeping": ["sweep", "Sweep"],
    "adaptive.method": ["Adaptive"],
    "networks.training.gauss_newton": ["GaussNewton"],
    "networks.training.gradient_descent": ["GradientDescent"],
    "networks.training.kernel_flow": ["KernelFlow"],
    "networks.training.networks": ["Network"],
    "networks.training.kernels": ["TangentKernel", "MaternKernel"],
    "results.solution": ["Solution", "load"],
    "verification.report": ["Report", "Answer"],
    "errors": ["ProblemError", "AccuracyWarning"],
    "geometry.constructors": [
        "box",
        "cube",
        "ball",
        "ellipse",
        "polygon",
        "sphere",
        "torus",
        "segment",
        "cylinder",
        "extrude",
        "move",
        "repeat",
        "rotate",
    ],
}

if TYPE_CHECKING:
    from pinnwright.adaptive.method import Adaptive as Adaptive
    from pinnwright.errors import AccuracyWarning as AccuracyWarning
    from pinnwright.errors import ProblemError as ProblemError
    from pinnwright.geometry.constructors import ball as ball
    from pinnwright.geometry.constructors import box as box
    from pinnwright.geometry.constructors import cube as cube
    from pinnwright.geometry.constructors import cylinder as cylinder
    from pinnwright.geometry.constructors import ellipse as ellipse
    from pinnwright.geometry.constructors import extrude as extrude
    from pinnwright.geometry.constructors import move as move
    from pinnwright.geometry.constructors import polygon as polygon
    from pinnwright.geometry.constructors import repeat as repeat
    from pinnwright.geometry.constructors import rotate as rotate
    from pinnwright.geometry.constructors import segment as segment
    from pinnwright.geometry.constructors import sphere as sphere
    from pinnwright.geometry.constructors import torus as torus
    from pinnwright.networks.training.gauss_newton import GaussNewton as GaussNewton
    from pinnwright.networks.training.gradient_descent import GradientDescent as GradientDescent
    from pinnwright.networks.training.kernel_flow import KernelFlow as KernelFlow
    from pinnwright.networks.training.kernels import MaternKernel as MaternKernel
    from pinnwright.networks.training.kernels import TangentKernel as TangentKernel
    from pinnwright.networks.training.networks import Network as Network
    from pinnwright.problem.problem import Problem as Problem
    from pinnwright.results.solution import Solution as Solution
    from pinnwright.results.solution import load as load
    from pinnwright.solving import solve as solve
    from pinnwright.solving import verify as verify
    from pinnwright.sweeping import Sweep as Sweep
    from pinnwright.sweeping import sweep as sweep
    from pinnwright.verification.report import Answer as Answer
    from pinnwright.verification.report import Report as Report
else:
    __all__ = [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
