"""ScimBa's energy natural gradient, in float64: a small network, with fresh points at each step."""

import contextlib
import functools
from dataclasses import dataclass

import numpy as np
import torch
from cases import CASES, Case
from measure import Trace
from nonlinear import FIRST_VISCOSITY, NONLINEAR, Nonlinear, readings
from roster import HIDDEN
from scimba_torch.approximation_space.nn_space import NNxSpace
from scimba_torch.domain.meshless_domain.domain_nd import HypercubeND
from scimba_torch.integration.monte_carlo import DomainSampler, TensorizedSampler
from scimba_torch.integration.monte_carlo_parameters import UniformParametricSampler
from scimba_torch.neural_nets.coordinates_based_nets.mlp import GenericMLP
from scimba_torch.numerical_solvers.elliptic_pde.pinns import NaturalGradientPinnsElliptic
from scimba_torch.physical_models.elliptic_pde.abstract_elliptic_pde import StrongFormEllipticPDE
from scimba_torch.utils.scimba_tensors import LabelTensor

INSIDE, ON_BOUNDARY = 600, 300  # points in each step
UNLIMITED = 10**9  # steps: the clock ends the training


@dataclass(frozen=True)
class Recipe:
    activation: str = "tanh"
    reach: float = 1  # the first layer starts as if its inputs were centred and ran over [-reach, reach]
    boundary_weight: float = 10  # ScimBa's default
    ridge: float = 1e-5  # at the start; it adapts, since a fixed one puts a floor under the error


# With the usual recipe the wave's fast mode is never found, and the error stays above 0.3.
RECIPES = {"wave1d": Recipe("sine", reach=8, boundary_weight=1e4, ridge=1e-3)}


class Sampler(DomainSampler):
    """The case's own points. A row's normal is zero, or else the direction of a derivative that is given."""

    def __init__(self, case: Case, seed: int) -> None:
        super().__init__(HypercubeND([case.side] * case.dim, is_main_domain=True))
        self.case, self.rng = case, np.random.default_rng(seed)

    def sample(self, n: int) -> LabelTensor:
        return LabelTensor(torch.tensor(self.case.interior(n, self.rng), requires_grad=True))

    def bc_sample(self, n: int) -> tuple[LabelTensor, LabelTensor]:
        points = self.case.boundary(n, self.rng)
        normals = np.zeros_like(points)
        if self.case.name == "wave1d":  # the last time has no condition: its points carry u_t at the first
            last = points[:, 1] == 1
            points[last, 1], normals[last, 1] = 0, 1
        return LabelTensor(torch.tensor(points, requires_grad=True)), LabelTensor(torch.tensor(normals))


class Equation(StrongFormEllipticPDE):
    """ScimBa wants each operator twice: on batches for the loss, and on one point for the Gram matrix."""

    def __init__(self, case: Case) -> None:
        self.timed = case.name == "wave1d"
        self.exact, self.source = case.column(case.exact), case.column(case.source)
        self.terms = {axes: case.function(coefficient, torch) for axes, coefficient in case.terms.items()}

    def attach(self, space: NNxSpace) -> None:
        super().__init__(space, linear=True, residual_size=1, bc_residual_size=1)

    def rhs(self, w, x, mu):
        return torch.as_tensor(self.source(x.x.detach().numpy()))

    def bc_rhs(self, w, x, n, mu):
        return torch.as_tensor(self.exact(x.x.detach().numpy())) * (1 - n.x[:, -1:])

    def operator(self, w, x, mu):
        u = w.get_components()
        first = tuple(self.grad(u, x))
        second = [tuple(self.grad(slope, x)) for slope in first]
        return self._combine(x.x.detach().split(1, dim=1), u, first, second)

    def functional_operator(self, func, x, mu, theta):
        def value(point):
            u = func(point, mu, theta)[0]
            return u, u

        def slope(point):
            first, u = torch.func.grad(value, has_aux=True)(point)
            return first, (u, first)

        second, (u, first) = torch.func.jacrev(slope, has_aux=True)(x)
        return self._combine(x.unbind(), u, first, second)[None]

    def bc_operator(self, w, x, n, mu):
        u, rate = w.get_components(), n.x[:, -1:]
        return (1 - rate) * u + rate * tuple(self.grad(u, x))[-1] if self.timed else u

    def functional_operator_bc(self, func, x, n, mu, theta):
        u = func(x, mu, theta)
        return (1 - n[-1]) * u + torch.func.jacrev(func)(x, mu, theta) @ n if self.timed else u

    def _combine(self, coordinates, u, first, second):
        return sum(
            term(coordinates)
            * (second[axes[0]][axes[1]] if len(axes) == 2 else first[axes[0]] if axes else u)
            for axes, term in self.terms.items()
        )


class NonlinearSampler(DomainSampler):
    """Readings count as boundary points. A row's normal carries the values that are given there."""

    def __init__(self, case: Nonlinear, seed: int) -> None:
        super().__init__(HypercubeND(list(zip(case.low, case.high, strict=True)), is_main_domain=True))
        self.case, self.rng = case, np.random.default_rng(seed)

    def sample(self, n: int) -> LabelTensor:
        return LabelTensor(torch.tensor(self.case.interior(n, self.rng), requires_grad=True))

    def bc_sample(self, n: int) -> tuple[LabelTensor, LabelTensor]:
        points = self.case.boundary(n, self.rng)
        values = self.case.on_boundary(points) + np.zeros_like(points)
        if self.case.is_inverse:
            points[: len(readings())], values[: len(readings())] = readings()[:, :2], readings()[:, 2:]
        return LabelTensor(torch.tensor(points, requires_grad=True)), LabelTensor(torch.tensor(values))


class WithViscosity(GenericMLP):
    """A second output that is one trained number."""

    def __init__(self, in_size, out_size, **options):
        super().__init__(in_size, out_size - 1, **options)
        self.viscosity = torch.nn.Parameter(torch.tensor([FIRST_VISCOSITY]))

    def forward(self, inputs, *options, **named):
        u = super().forward(inputs, *options, **named)
        return torch.cat([u, self.viscosity + 0 * u], dim=-1)


class NonlinearEquation(StrongFormEllipticPDE):
    def __init__(self, case: Nonlinear) -> None:
        self.case, self.given = case, min(case.unknowns, 2)

    def attach(self, space: NNxSpace) -> None:
        super().__init__(space, linear=False, residual_size=self.case.unknowns, bc_residual_size=self.given)

    def rhs(self, w, x, mu):
        return (torch.zeros_like(x.x[:, :1]),) * self.case.unknowns

    def bc_rhs(self, w, x, n, mu):
        return n.x.split(1, dim=1)[: self.given]

    def operator(self, w, x, mu):
        @functools.cache
        def derivative(unknown, *axes):
            if not axes:
                return w.w[:, unknown, None]
            return tuple(self.grad(derivative(unknown, *axes[:-1]), x))[axes[-1]]

        return tuple(self._residual(derivative))

    def functional_operator(self, func, x, mu, theta):
        def slope(point):
            first, u = torch.func.jacrev(lambda p: (func(p, mu, theta),) * 2, has_aux=True)(point)
            return first, (u, first)

        second, (u, first) = torch.func.jacrev(slope, has_aux=True)(x)
        return torch.stack(self._residual(lambda *index: (u, first, second)[len(index) - 1][index]))

    def bc_operator(self, w, x, n, mu):
        return w.w.split(1, dim=1)[: self.given]

    def functional_operator_bc(self, func, x, n, mu, theta):
        return func(x, mu, theta)[: self.given]

    def _residual(self, derivative):
        return (
            self.case.residual(derivative, derivative(1))
            if self.case.is_inverse
            else self.case.residual(derivative)
        )


class WatchedPinn(NaturalGradientPinnsElliptic):
    """Records the error before each step, and makes the one that starts after the deadline the last."""

    trace: Trace
    deadline: float
    scored: int  # outputs, from the first

    def sample_all_vars(self, **options):
        self.trace.record(
            lambda points: self.space.forward(torch.as_tensor(points)).detach().numpy()[:, : self.scored]
        )
        if self.trace.seconds >= self.deadline:
            self.max_epochs = 0
        return super().sample_all_vars(**options)


def run(problem: str, trace: Trace, seconds: float, seed: int) -> None:
    is_linear, recipe = problem in CASES, RECIPES.get(problem, Recipe())
    case = (CASES | NONLINEAR)[problem]
    equation = Equation(case) if is_linear else NonlinearEquation(case)
    is_inverse = not is_linear and case.is_inverse
    torch.manual_seed(seed)
    torch.optim.SGD([torch.zeros(1, requires_grad=True)])  # PyTorch imports more on first use

    trace.start()
    sampler = (Sampler if is_linear else NonlinearSampler)(case, seed)
    samplers = TensorizedSampler([sampler, UniformParametricSampler([])])
    space = NNxSpace(
        1 if is_linear else case.unknowns + is_inverse,
        0,
        WithViscosity if is_inverse else GenericMLP,
        sampler.domain,
        samplers,
        layer_sizes=HIDDEN[trace.points.shape[1]],
        activation_type=recipe.activation,
    )
    if is_linear:
        with torch.no_grad():
            first = space.network.hidden_layers[0]
            first.weight *= 2 * recipe.reach / np.ptp(case.side)
            first.bias -= first.weight.sum(dim=1) * np.mean(case.side)
    equation.attach(space)
    pinn = WatchedPinn(
        equation,
        bc_type="weak",
        one_loss_by_equation=equation.residual_size > 1,
        bc_weight=recipe.boundary_weight,
        matrix_regularization=recipe.ridge,
        adaptive_matrix_regularization=True,
    )
    pinn.trace, pinn.deadline, pinn.scored = trace, seconds, len(trace.exact) // len(trace.points)
    with contextlib.suppress(
        torch.linalg.LinAlgError
    ):  # Its ridge can fall until the Gram matrix is singular.
        pinn.solve_nnstep(epochs=UNLIMITED, n_collocation=INSIDE, n_bc_collocation=ON_BOUNDARY, silent=True)
