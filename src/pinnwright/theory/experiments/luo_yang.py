"""Luo and Yang's theorems, each beside the quantity that it bounds. The paper has no experiments."""

import functools

import numpy as np

from pinnwright.arrays import Array, load_jax
from pinnwright.networks.training.descent import descend
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.networks.training.objective import LinearResiduals, Training, loss
from pinnwright.theory import bounds, two_layer
from pinnwright.theory.experiments.results import ExperimentResult, Panel, Trace, slope
from pinnwright.theory.experiments.stiff_flow import gradient_flow
from pinnwright.theory.two_layer import laplacian

RISK = 0.5  # the paper's risk is half the mean square
E_FOLDS = 10  # of the envelope, over which the flow is followed
POPULATION = 20_000  # fresh points that stand for the cube


def _source(points: Array) -> Array:
    """At most 1 in size, as the theorems need, and equally varied in every dimension."""
    return np.sin(np.pi * (points - 0.5).sum(axis=1) / np.sqrt(points.shape[1]) + 1)


def _risk(points: Array) -> list[LinearResiduals]:
    return [LinearResiduals.mean_square(laplacian(points), _source(points), RISK)]


def _network(width: int, dimension: int, rng: np.random.Generator) -> Perceptron:
    return Network(width, 1, "relu3", "antisymmetric").initialise(dimension, rng)


def flow_risks(training: Training, times: Array) -> Array:
    """The loss along the exact gradient flow of a finite network."""
    jax, data = load_jax(), training.data
    residual = jax.jit(lambda x: training.residual(training.unflatten(x), data))
    jacobian = jax.jit(lambda x: training.jacobian(training.unflatten(x), data))
    path = gradient_flow(
        lambda x: np.asarray(residual(x)),
        lambda x: np.asarray(jacobian(x)),
        training.flatten(training.start),
        times,
    )
    return np.array([float((residual(x) ** 2).sum()) for x in path])


def linear_convergence(full: bool) -> ExperimentResult:
    rng, seeds, points = np.random.default_rng(0), 8, (np.arange(10)[:, None] + 0.5) / 10
    least, system = two_layer.smallest_eigenvalue(laplacian(points)), _risk(points)
    first = loss(system, _network(2, 1, rng))
    required = bounds.required_width(dimension=2, samples=10, smallest_eigenvalue=least, initial_risk=first)
    widths, panels = (100, 1_000, 10_000) if full else (100, 1_000), []
    findings = {"λ_S": least, "width that Theorem 3.1 asks for": required}
    for width in widths:
        times = np.linspace(0, E_FOLDS * len(points) / (width * least), 21)
        envelope = bounds.decay_envelope(
            times, width=width, samples=10, smallest_eigenvalue=least, initial_risk=first
        )
        risks = [flow_risks(Training(_network(width, 1, rng), system), times) for _ in range(seeds)]
        under = [risk for risk in risks if all(risk[1:] <= envelope[1:])]
        findings[f"draws of {seeds} under the envelope, N = {width}"] = len(under)
        curves = [Trace(f"draw {index + 1}", times, risk) for index, risk in enumerate(risks)]
        curves.append(Trace("Theorem 3.1", times, envelope, "k:"))
        panels.append(Panel(f"N = {width}", "t", "empirical risk", curves))
    return ExperimentResult(
        {"linear-convergence": panels}, findings, f"10 points, widths {widths}, {seeds} draws each."
    )


def _minimiser(points: Array, width: int, penalty: float, steps: int, rng: np.random.Generator) -> Perceptron:
    """A network trained on the empirical risk plus penalty / sqrt(n) times the cube of its path norm."""
    import optax

    shape = Network(width, 1, "relu3", "antisymmetric", gamma=0.1 / width)
    training = Training(shape.initialise(points.shape[1], rng), _risk(points), penalty / np.sqrt(len(points)))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, steps))
    run = descend(training.loss, training.start, training.data, optimiser, steps)
    if run.reason == "interrupted":
        raise KeyboardInterrupt
    return training.model(run.best)


def generalisation_gap(full: bool) -> ExperimentResult:
    rng, width, steps = np.random.default_rng(0), 64, 20_000 if full else 2_000
    counts, dimensions = [4**k for k in range(2, 8 if full else 6)], (1, 2, 4, 8, 16)

    @functools.cache
    def measure(dimension: int, count: int) -> tuple[float, ...]:
        points = rng.random((count, dimension))
        network = _minimiser(points, width, 0.0, steps, rng)
        gap = abs(loss(_risk(rng.random((POPULATION, dimension))), network) - loss(_risk(points), network))
        norm, sizes = two_layer.path_norm(network), {"dimension": dimension + 1, "samples": count}
        return (
            gap,
            bounds.posterior_bound(norm, largest_source=1.0, **sizes),
            two_layer.rademacher_estimate(1.0, laplacian(points), rng),
            bounds.rademacher_bound(1.0, **sizes),
        )

    labels = "gap", "Theorem 3.2", "Rademacher complexity, Q = 1", "Lemma 5.2"
    panels = []
    for title, name, x, found in (
        ("d = 4", "n", counts, [measure(4, count) for count in counts]),
        ("n = 256", "d", dimensions, [measure(dimension, 256) for dimension in dimensions]),
    ):
        columns = zip(labels, np.transpose(found), ("C0o-", "C0:", "C1o-", "C1:"), strict=True)
        panels.append(
            Panel(title, name, "", [Trace(label, x, y, style) for label, y, style in columns], "xy")
        )
    findings = {f"slope in n of the {c.label}": slope(counts, c.y) for c in panels[0].curves[::2]}
    findings["least ratio of Theorem 3.2 to the gap"] = min(
        min(p.curves[1].y / p.curves[0].y) for p in panels
    )
    findings["least ratio of Lemma 5.2 to the estimate"] = min(
        min(p.curves[3].y / p.curves[2].y) for p in panels
    )
    return ExperimentResult(
        {"generalisation-gap": panels}, findings, f"Width {width}, {steps:,} steps of Adam, one draw."
    )


def approximation_rate(full: bool) -> ExperimentResult:
    rng, draws, widths = np.random.default_rng(0), 1_000 if full else 100, [4**k for k in range(1, 6)]
    panel, findings = Panel("Networks sampled from a Barron representation", "N", "mean risk", [], "xy"), {}
    for index, dimension in enumerate((1, 10)):
        inner = rng.standard_normal((5_000, dimension + 1))
        inner /= abs(inner).sum(axis=1, keepdims=True)
        function = two_layer.BarronRepresentation(np.sign(inner[:, 0]), inner)
        operator = laplacian(rng.random((500, dimension)))
        system = [LinearResiduals.mean_square(operator, function.apply(operator), RISK)]
        risks = [
            np.mean([loss(system, function.sample(width, rng)) for _ in range(draws)]) for width in widths
        ]
        panel.curves.append(Trace(f"d = {dimension}", widths, risks, f"C{index}o-"))
        findings[f"slope in N, d = {dimension}"] = slope(widths, risks)
    limits = [bounds.approximation_bound(function.norm, width=width) for width in widths]  # both norms are 1
    panel.curves.append(Trace("Proposition 5.1", widths, limits, "k:"))
    return ExperimentResult(
        {"approximation-rate": [panel]}, findings, f"Mean of {draws} draws from 5,000 atoms."
    )


def path_penalty(full: bool) -> ExperimentResult:
    rng = np.random.default_rng(0)
    steps = 20_000 if full else 3_000
    counts = (100, 10_000) if full else (100, 1_000)
    least = bounds.least_penalty(dimension=2)
    penalties, test = least * np.logspace(-8, 0, 5), (np.arange(1_000)[:, None] + 0.5) / 1_000
    panels = [
        Panel(title, "λ (Theorem 3.3's is the last)", "", [], "xy")
        for title in ("Population risk", "Path norm")
    ]
    findings = {"least λ of Theorem 3.3": least}
    for count in counts:
        points = rng.random((count, 1))
        networks = [_minimiser(points, 32, penalty, steps, rng) for penalty in penalties]
        risks = [loss(_risk(test), network) for network in networks]
        for panel, y in zip(panels, (risks, [*map(two_layer.path_norm, networks)]), strict=True):
            panel.curves.append(Trace(f"n = {count}", penalties, y, "o-"))
        size = np.linalg.norm(networks[-1].apply(laplacian(test))) / np.linalg.norm(_source(test))
        findings[f"size of Lu over that of f at that λ, n = {count}"] = float(size)
        findings[f"risk at that λ, n = {count}"] = risks[-1]
        findings[f"risk at 1e-8 of it, n = {count}"] = risks[0]
    return ExperimentResult(
        {"path-penalty": panels}, findings, f"Width 32, {steps:,} steps of Adam, one draw."
    )
