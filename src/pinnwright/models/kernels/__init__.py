"""Kernels with linear functionals applied on either side."""

from pinnwright.models.kernels.expansion import Kernel, KernelExpansion
from pinnwright.models.kernels.matern import MaternKernel
from pinnwright.models.kernels.tangent import TangentKernel, TwoLayerKernel
from pinnwright.models.kernels.traced import EmpiricalKernel, FunctionKernel

__all__ = [
    "EmpiricalKernel",
    "FunctionKernel",
    "Kernel",
    "KernelExpansion",
    "MaternKernel",
    "TangentKernel",
    "TwoLayerKernel",
]
