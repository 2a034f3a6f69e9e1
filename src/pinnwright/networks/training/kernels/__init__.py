"""Kernels with linear functionals applied on either side."""

from pinnwright.networks.training.kernels.expansion import Kernel, KernelExpansion
from pinnwright.networks.training.kernels.matern import MaternKernel
from pinnwright.networks.training.kernels.tangent import TangentKernel, TwoLayerKernel
from pinnwright.networks.training.kernels.traced import EmpiricalKernel, FunctionKernel

__all__ = [
    "EmpiricalKernel",
    "FunctionKernel",
    "Kernel",
    "KernelExpansion",
    "MaternKernel",
    "TangentKernel",
    "TwoLayerKernel",
]
