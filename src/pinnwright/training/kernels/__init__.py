"""Kernels with linear functionals applied on either side."""

from pinnwright.training.kernels.expansion import Kernel, KernelExpansion
from pinnwright.training.kernels.matern import MaternKernel
from pinnwright.training.kernels.tangent import TangentKernel, TwoLayerKernel
from pinnwright.training.kernels.traced import EmpiricalKernel, FunctionKernel

__all__ = [
    "EmpiricalKernel",
    "FunctionKernel",
    "Kernel",
    "KernelExpansion",
    "MaternKernel",
    "TangentKernel",
    "TwoLayerKernel",
]
