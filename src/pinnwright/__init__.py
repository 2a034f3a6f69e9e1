"""A mesh-free solver for second-order PDEs that says how wrong its answer may be."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Each name's module is imported at its first use, so that the command starts at once.
_HOMES = {
    "Problem": "problem.problem",
    "solve": "methods.solve",
    "verify": "methods.solve",
    "Adaptive": "methods.adaptive",
    "GaussNewton": "methods.gauss_newton",
    "GradientDescent": "methods.gradient_descent",
    "KernelFlow": "methods.kernel_flow",
    "Network": "models.networks",
    "TangentKernel": "models.kernels",
    "MaternKernel": "models.kernels",
    "Solution": "results.solution",
    "load": "results.solution",
    "Report": "verification.report",
    "Answer": "verification.report",
    "ProblemError": "errors",
    "AccuracyWarning": "errors",
    "box": "geometry.constructors",
    "cube": "geometry.constructors",
    "ball": "geometry.constructors",
    "ellipse": "geometry.constructors",
    "polygon": "geometry.constructors",
    "sphere": "geometry.constructors",
    "torus": "geometry.constructors",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
