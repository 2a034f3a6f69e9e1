"""The quantities and bounds of Luo and Yang, and of Cheng, Chen and Lin."""

from pinnwright.networks.training.kernels import EmpiricalKernel, TwoLayerKernel
from pinnwright.theory.bounds import (
    approximation_bound,
    decay_envelope,
    least_penalty,
    posterior_bound,
    prior_bound,
    rademacher_bound,
    required_width,
    smooth_approximation,
    weight_moment,
)
from pinnwright.theory.consistency import (
    kernel_matrix,
    loss_floor,
    pinn_distance,
    population_flow,
    sampling_gap,
    sampling_rate,
)
from pinnwright.theory.spectra import sphere_spectrum, torus_spectrum
from pinnwright.theory.two_layer import (
    BarronRepresentation,
    gram_matrices,
    limit_gram_matrices,
    network_of,
    operator_at,
    operator_bound,
    path_norm,
    rademacher_estimate,
    smallest_eigenvalue,
)

__all__ = [
    "BarronRepresentation",
    "EmpiricalKernel",
    "TwoLayerKernel",
    "approximation_bound",
    "decay_envelope",
    "gram_matrices",
    "kernel_matrix",
    "least_penalty",
    "limit_gram_matrices",
    "loss_floor",
    "network_of",
    "operator_at",
    "operator_bound",
    "path_norm",
    "pinn_distance",
    "population_flow",
    "posterior_bound",
    "prior_bound",
    "rademacher_bound",
    "rademacher_estimate",
    "required_width",
    "sampling_gap",
    "sampling_rate",
    "smallest_eigenvalue",
    "smooth_approximation",
    "sphere_spectrum",
    "torus_spectrum",
    "weight_moment",
]
