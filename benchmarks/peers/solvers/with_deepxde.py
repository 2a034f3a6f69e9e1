"""DeepXDE on PyTorch in float64, as in its demos: a tanh network, Adam, then L-BFGS, on fixed points."""

import deepxde as dde
import numpy as np
import torch
from cases import CASES, CORNER_VERTICES, HOLE_CENTRE, HOLE_RADIUS, Case
from measure import Trace
from nonlinear import FIRST_VISCOSITY, NONLINEAR, readings

HIDDEN = [50] * 3
# By dimension, inside and on the boundary. A point inside costs one backward pass for each dimension.
POINTS = {2: (800, 200), 3: (800, 600), 5: (600, 1000), 10: (400, 2000), 100: (50, 4000)}
# The hidden layers, and the points inside and on the boundary, of its own demo of each problem.
DEMOS = {
    "burgers": ([20] * 3, 2540, 240),
    "allen_cahn": ([20] * 3, 8000, 1200),
    "kovasznay": ([50] * 4, 2601, 400),
    "find_viscosity": ([20] * 3, 2540, 240),
}
ADAM_SHARE = 0.15  # of the time; L-BFGS gains the digits
BOUNDARY_WEIGHT = 100  # of each condition's loss against the equation's
LBFGS_BURST = 50  # iterations between looks at the clock; the default, 1,000, would overrun it
RECORDS = 100  # in a trace
UNLIMITED = 10**9  # iterations: the clock ends the training


class Watch(dde.callbacks.Callback):
    """Records the error now and then, and stops the training at the deadline."""

    def __init__(self, trace: Trace, deadline: float) -> None:
        super().__init__()
        self.trace, self.deadline, self.due = trace, deadline, 0.0

    def on_epoch_end(self) -> None:
        now = self.trace.seconds
        if now >= min(self.due, self.deadline):
            self.trace.record(lambda points: self.model.predict(points)[:, :2])  # the velocity, of a flow
            self.due = now + self.deadline / RECORDS
        self.model.stop_training = now >= self.deadline


def geometry(case: Case) -> dde.geometry.Geometry:
    if case.name == "corner":
        return dde.geometry.Polygon(CORNER_VERTICES)
    low, high = ([end] * case.dim for end in case.side)
    box = dde.geometry.Rectangle(low, high) if case.dim == 2 else dde.geometry.Hypercube(low, high)
    return box - dde.geometry.Disk(HOLE_CENTRE, HOLE_RADIUS) if case.name == "holed" else box


def run(problem: str, trace: Trace, seconds: float, seed: int) -> None:
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    dde.optimizers.set_LBFGS_options(gtol=0, maxiter=UNLIMITED)
    burst = LBFGS_BURST if trace.points.shape[1] <= 10 else LBFGS_BURST // 10
    dde.optimizers.LBFGS_options.update(iter_per_step=burst, fun_per_step=2 * burst)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # PyTorch imports more on first use
    model, options = (linear_model if problem in CASES else nonlinear_model)(problem, trace)
    for optimizer, deadline in (("adam", ADAM_SHARE * seconds), ("L-BFGS", seconds)):
        model.compile(optimizer, lr=1e-3 if optimizer == "adam" else None, verbose=0, **options)
        model.train(UNLIMITED, display_every=UNLIMITED, callbacks=[Watch(trace, deadline)], verbose=0)


def nonlinear_model(problem: str, trace: Trace) -> tuple[dde.Model, dict]:
    case, (hidden, inside, on_boundary) = NONLINEAR[problem], DEMOS[problem]
    points = case.boundary(on_boundary, np.random.default_rng(0))
    given = [(points, case.on_boundary(points))] + case.is_inverse * [(readings()[:, :2], readings()[:, 2:])]
    sought = case.is_inverse * [dde.Variable(FIRST_VISCOSITY)]

    def residual(x: torch.Tensor, u: torch.Tensor) -> list[torch.Tensor]:
        def derivative(unknown: int, *axes: int) -> torch.Tensor:
            if len(axes) == 2:
                return dde.grad.hessian(u, x, component=unknown, i=axes[0], j=axes[1])
            return dde.grad.jacobian(u, x, i=unknown, j=axes[0]) if axes else u[:, unknown, None]

        return case.residual(derivative, *sought)

    trace.start()
    conditions = [
        dde.icbc.PointSetBC(where, values[:, k, None], component=k)
        for where, values in given
        for k in range(values.shape[1])
    ]
    network = dde.nn.FNN([2, *hidden, case.unknowns], "tanh", "Glorot normal")
    if problem == "allen_cahn":  # the demo builds the conditions into the network
        conditions = []
        network.apply_output_transform(
            lambda p, u: p[:, :1] ** 2 * torch.cos(np.pi * p[:, :1]) + p[:, 1:] * (1 - p[:, :1] ** 2) * u
        )
    data = dde.data.PDE(dde.geometry.Rectangle(case.low, case.high), residual, conditions, inside)
    return dde.Model(data, network), {"external_trainable_variables": sought or None}


def linear_model(problem: str, trace: Trace) -> tuple[dde.Model, dict]:
    case = CASES[problem]
    exact, source = case.column(case.exact), case.column(case.source)
    terms = {axes: case.function(coefficient, torch) for axes, coefficient in case.terms.items()}

    def derivative(x: torch.Tensor, u: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
        if len(axes) == 2:
            return dde.grad.hessian(u, x, i=axes[0], j=axes[1])
        return dde.grad.jacobian(u, x, j=axes[0]) if axes else u

    def residual(x: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
        # The conditions' points come first. DeepXDE drops their residuals, so they are left at zero.
        skipped = len(data.train_x_bc)
        inner = x[skipped:].detach().requires_grad_()
        coordinates, values = inner.detach().split(1, dim=1), network(inner)
        operator = sum(term(coordinates) * derivative(inner, values, axes) for axes, term in terms.items())
        return torch.cat([torch.zeros_like(u[:skipped]), operator - target[skipped:]])

    trace.start()
    if problem == "wave1d":
        domain = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))
        conditions = [
            dde.icbc.DirichletBC(domain, exact, lambda _, on_boundary: on_boundary),
            dde.icbc.IC(domain, exact, lambda _, on_initial: on_initial),
            dde.icbc.OperatorBC(
                domain, lambda x, u, _: dde.grad.jacobian(u, x, j=1), lambda x, _: np.isclose(x[1], 0)
            ),
        ]
        data = dde.data.TimePDE(domain, residual, conditions, 1000, num_boundary=200, num_initial=100)
    else:
        domain = geometry(case)
        inside, on_boundary = POINTS[case.dim]
        points = domain.random_boundary_points(on_boundary, "Hammersley" if case.dim == 2 else "pseudo")
        conditions = [dde.icbc.PointSetBC(points, exact(points))]
        data = dde.data.PDE(domain, residual, conditions, inside)
    target = torch.as_tensor(source(data.train_x))
    network = dde.nn.FNN([case.dim, *HIDDEN, 1], "tanh", "Glorot uniform")
    # Its documentation advises inputs and outputs of order one.
    centre, radius = np.mean(case.side), np.ptp(case.side) / 2
    network.apply_feature_transform(lambda x: (x - centre) / radius)
    if case.dim >= 10:
        given = exact(data.train_x_bc)
        mean, spread = given.mean(), given.std()
        network.apply_output_transform(lambda _, u: mean + spread * u)
    return dde.Model(data, network), {"loss_weights": [1] + [BOUNDARY_WEIGHT] * len(conditions)}
