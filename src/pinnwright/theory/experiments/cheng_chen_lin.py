"""Appendix I of Cheng, Chen and Lin. Finite networks are trained, and compared with the exact kernel."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pinnwright.arrays import Array
from pinnwright.networks.training.descent import descend
from pinnwright.networks.training.kernel_flow import Flow
from pinnwright.networks.training.kernels import EmpiricalKernel, Kernel, TangentKernel
from pinnwright.networks.training.networks import Network, Perceptron
from pinnwright.networks.training.objective import LinearResiduals, Training, loss
from pinnwright.networks.training.trial import embedded
from pinnwright.problem.rows import Rows
from pinnwright.theory.experiments.results import ExperimentResult, Panel, Trace, slope
from pinnwright.theory.two_layer import laplacian

TEST_POINTS = np.linspace(-0.9, 0.9, 19)[:, None]  # (366)
SLOPE_POINTS = TEST_POINTS[::6]  # the slope needs many draws, so each is measured at few points
RING_SAMPLES = (10, 20, 40, 80, 160)
RING_TIME = 1_000.0
RING_TEST = np.linspace(-0.9, 1, 20)[:, None]  # (389), as r = angle / π
NOISE = 0.3  # in the stopping-time experiment, against a source of size 1
ALPHA = 0.3  # the theorem allows T = N^α for α under 1/3


def _ends() -> LinearResiduals:
    return LinearResiduals.mean_square(Rows.derivative(np.array([[-1.0], [1.0]])), 0.0)


def interval_equations() -> list[LinearResiduals]:
    """u'' = 2 with u(±1) = 0, at the points (364) and (365)."""
    return [_ends(), LinearResiduals.mean_square(laplacian(np.linspace(-0.8, 0.8, 9)[:, None]), 2.0)]


def torus_values(r: Array) -> Rows:
    return embedded(Rows.derivative(np.pi * r), r.shape[1])


def torus_equations(r: Array, source: Array | float) -> list[LinearResiduals]:
    """The Laplace-Beltrami operator at the angles πr, and u = 0 where every angle is −π."""
    inside = embedded(laplacian(np.pi * r), r.shape[1])
    fixed = torus_values(-np.ones((1, r.shape[1])))
    return [LinearResiduals.mean_square(fixed, 0.0), LinearResiduals.mean_square(inside, source)]


def ring_points(count: int) -> Array:
    """(388)."""
    return (2 * np.arange(1, count) / count - 1)[:, None]


def cubic(r: Array) -> Array:
    return (r**3 - r).sum(axis=1)


def cubic_solution(r: Array) -> Array:
    """(387) and (394), with the factor π² that the true Laplacian needs."""
    return np.pi**2 * (r**5 / 20 - r**3 / 6 + 7 * r / 60).sum(axis=1)


def _train(
    system: Sequence[LinearResiduals],
    width: int,
    depth: int,
    times: Array,
    rate: float,
    rng: np.random.Generator,
) -> list[Perceptron]:
    """A mirror-initialised network under plain descent, at evenly spaced times from zero."""
    import optax

    network = Network(width, depth, "tanh", "mirror").initialise(system[0].terms[0].points.shape[1], rng)
    training, record = Training(network, system), round(times[1] / rate)
    steps = record * (len(times) - 1)
    run = descend(training.loss, training.start, training.data, optax.sgd(rate), steps, record=record)
    if run.reason == "interrupted":
        raise KeyboardInterrupt
    if run.reason == "diverged":
        raise FloatingPointError(f"Descent at width {width} diverged with the learning rate {rate}.")
    return [training.model(weights) for weights in run.snapshots]


def _kernel_blocks(kernel: Kernel, points: Array) -> Array:
    """K, L_x K and L_x L_y K on these points, as in (374)."""
    count = len(points)
    curved = np.repeat([0.0, 1.0], count)
    rows = Rows(np.tile(points, (2, 1)), 1 - curved, diagonal=curved[:, None])
    matrix = kernel.matrix(rows, rows)
    return np.stack([matrix[:count, :count], matrix[count:, :count], matrix[count:, count:]])


def _convergence(
    depth: int, widths: Sequence[int], times: Array, rate: float, draws: int
) -> tuple[list[Panel], dict[str, float]]:
    rng, system = np.random.default_rng(0), interval_equations()
    flow = Flow.of(TangentKernel(depth), system)
    probes = Rows.derivative(TEST_POINTS), laplacian(TEST_POINTS)
    limits = [[flow.at(time)[0].apply(rows) for rows in probes] for time in times]

    def distances(networks: Iterable[Perceptron], points: Array) -> list[float]:
        exact = _kernel_blocks(TangentKernel(depth), points)
        return [np.mean((_kernel_blocks(EmpiricalKernel(n), points) - exact) ** 2) for n in networks]

    names = {"kernel": "(K, LK, LLK)", "u": "u", "Lu": "Lu"}
    panels = [Panel(f"{n}: network against limit, depth {depth}", "t", "mean square") for n in names.values()]
    typical = []
    for width in widths:
        networks = _train(system, width, depth, times, rate, rng)
        panels[0].curves.append(Trace(f"m = {width}", times, distances(networks, TEST_POINTS)))
        for index, rows in enumerate(probes):
            gaps = [np.mean((n.apply(rows) - u[index]) ** 2) for n, u in zip(networks, limits, strict=True)]
            panels[index + 1].curves.append(Trace(f"m = {width}", times[1:], gaps[1:]))
        fresh = (Network(width, depth, "tanh", "mirror").initialise(1, rng) for _ in range(draws))
        typical.append(np.exp(np.log(distances(fresh, SLOPE_POINTS)).mean()))
    what = f"slope in the width of the kernel's distance, geometric mean of {draws} draws"
    findings = {what: slope(widths, typical)}
    for name, panel in zip(names, panels, strict=True):
        for curve in (panel.curves[0], panel.curves[-1]):
            findings[f"largest mean square distance in {name}, {curve.label}"] = max(curve.y)
    return panels, findings


def shallow_limit(full: bool) -> ExperimentResult:
    widths, rate = [40 * 2**k for k in range(9)], 1e-4 if full else 5e-3
    panels, findings = _convergence(1, widths, np.linspace(0, 10, 101 if full else 51), rate, 60)
    figures = {f"figure-{index + 1}": [panel] for index, panel in enumerate(panels)}
    return ExperimentResult(
        figures, findings, "The paper's." if full else "Learning rate 5e-3; the paper has 1e-4."
    )


def deep_limit(full: bool) -> ExperimentResult:
    rate = 1e-4 if full else 5e-3
    panels, findings = _convergence(4, (80, 160, 240, 320), np.linspace(0, 4, 41 if full else 11), rate, 60)
    sizes = "The paper's." if full else "Learning rate 5e-3; the paper has 1e-4."
    return ExperimentResult({"figure-4": panels[:2]}, findings, sizes)


def _ring(source: Callable[[Array], Array | float], exact: Array, full: bool) -> tuple[list[Panel], str]:
    width, rate = (1_600, 0.01) if full else (200, 0.1)
    rng, test, r = np.random.default_rng(0), torus_values(RING_TEST), RING_TEST[:, 0]
    panels = [
        Panel(title, "angle / π", "u", logarithmic="") for title in (f"2m = {2 * width}", "Infinite width")
    ]
    for count in RING_SAMPLES:
        system = torus_equations(ring_points(count), source(ring_points(count)))
        network = _train(system, width, 1, np.array([0, RING_TIME]), rate, rng)[-1]
        limit, _ = Flow.of(TangentKernel(), system).at(RING_TIME)
        for panel, values in zip(panels, (network.apply(test), limit.apply(test)), strict=True):
            panel.curves.append(Trace(f"N = {count}", r, values))
    for panel in panels:
        panel.curves.append(Trace("solution", r, exact, "k:"))
    return panels, "The paper's." if full else "2m = 400 at learning rate 0.1; the paper has 3,200 at 0.01."


def ring(full: bool) -> ExperimentResult:
    exact = cubic_solution(RING_TEST)
    panels, sizes = _ring(cubic, exact, full)
    findings = {
        f"relative error, {panel.title.lower()}, {c.label}": float(
            np.linalg.norm(c.y - exact) / np.linalg.norm(exact)
        )
        for panel in panels
        for c in panel.curves[:-1]
    }
    return ExperimentResult({"figure-5": panels}, findings, sizes)


def negative_example(full: bool) -> ExperimentResult:
    panels, sizes = _ring(lambda r: 2.0, np.pi**2 * (RING_TEST[:, 0] ** 2 - 1), full)
    findings = {
        f"max |u|, {p.title.lower()}, {c.label}": abs(c.y).max() for p in panels for c in p.curves[:-1]
    }
    return ExperimentResult({"figure-6": panels}, findings, sizes)


def torus(full: bool) -> ExperimentResult:
    width, rate, repeats = (1_600, 0.01, 50) if full else (200, 0.1, 4)
    rng, times = np.random.default_rng(0), np.linspace(0, 100, 21)
    test = rng.uniform(-1, 1, (3_000, 3))
    population, losses = torus_equations(test, cubic(test)), []
    for _ in range(repeats):
        r = rng.uniform(-1, 1, (1_000, 3))
        system = torus_equations(r, cubic(r))
        losses.append([loss(population, network) for network in _train(system, width, 1, times, rate, rng)])
    limit, mean = Flow.of(TangentKernel(), system).test_losses(population, times), np.mean(losses, axis=0)
    curves = [
        Trace(
            f"2m = {2 * width}: mean of {repeats} ± 2 deviations",
            times,
            mean,
            band=2 * np.std(losses, 0, ddof=1),
        ),
        Trace("infinite width, last sample", times, limit, "k:"),
    ]
    findings = {
        "loss at t = 0": mean[0],
        "loss at t = 100": mean[-1],
        "the same at infinite width": limit[-1],
    }
    sizes = "4 runs of 2m = 400 at learning rate 0.1; the paper has 50 of 3,200 at 0.01."
    panel = Panel("Poisson's equation on the 3-torus", "t", "population loss", curves)
    return ExperimentResult({"figure-7": [panel]}, findings, "The paper's." if full else sizes)


def _stopping_panel(waves: int, counts: list[int], repeats: int) -> Panel:
    rng = np.random.default_rng(0)

    def equations(x: Array, noise: float) -> list[LinearResiduals]:
        source = np.sin(waves * np.pi * x[:, 0]) + noise * rng.standard_normal(len(x))
        return [_ends(), LinearResiduals.mean_square(laplacian(x), source)]

    def losses(count: int) -> list[float]:
        flow = Flow.of(TangentKernel(), equations(rng.uniform(-1, 1, (count, 1)), NOISE))
        times = np.concatenate([[count**ALPHA, flow.cross_validated_time(rng)], flow.modes.times()])
        found = flow.test_losses(population, times)
        return [found[0], found[1], found.min()]

    population = equations(np.linspace(-1, 1, 401)[1::2, None], 0.0)
    medians = np.array([np.median([losses(count) for _ in range(repeats)], axis=0) for count in counts]).T
    labels = f"T = N^{ALPHA}", "cross-validated T", "best T in hindsight"
    curves = [Trace(label, counts, y, "o-") for label, y in zip(labels, medians, strict=True)]
    return Panel(f"u'' = sin({waves}πx) + noise", "N", "population loss", curves, "xy")


def stopping_time(full: bool) -> ExperimentResult:
    counts, repeats = ([25 * 2**k for k in range(8)], 20) if full else ([25 * 2**k for k in range(6)], 8)
    panels = [_stopping_panel(waves, counts, repeats) for waves in (1, 3)]
    findings = {f"{p.title}, loss at N = {counts[-1]}, {c.label}": c.y[-1] for p in panels for c in p.curves}
    sizes = f"Noise of size {NOISE}, median of {repeats} draws. The paper has no such figure."
    return ExperimentResult({"stopping-time": panels}, findings, sizes)


def unbounded_source(full: bool) -> ExperimentResult:
    """Example H.2. The source sign(r) (1 - |r|) |r|^-p is square-integrable for p < 1/2, and rougher near that."""
    counts, repeats = ([25 * 2**k for k in range(8)], 20) if full else ([25 * 2**k for k in range(6)], 6)
    rng, test = np.random.default_rng(0), np.linspace(-1, 1, 4001)[1::2, None]

    def equations(r: Array, power: float, noise: float) -> list[LinearResiduals]:
        source = np.sign(r[:, 0]) * (1 - abs(r[:, 0])) * abs(r[:, 0]) ** -power
        return torus_equations(r, source + noise * rng.standard_normal(len(r)))

    def least_loss(count: int, power: float) -> float:
        flow = Flow.of(TangentKernel(), equations(rng.uniform(-1, 1, (count, 1)), power, NOISE))
        return float(flow.test_losses(equations(test, power, 0.0), flow.modes.times()).min())

    curves = [
        Trace(
            f"p = {p}", counts, [np.median([least_loss(n, p) for _ in range(repeats)]) for n in counts], "o-"
        )
        for p in (0.1, 0.25, 0.4)
    ]
    panel = Panel("An unbounded source on the ring", "N", "least population loss", curves, "xy")
    findings = {f"slope in N, {curve.label}": slope(counts, curve.y) for curve in curves}
    sizes = f"Noise of size {NOISE}, median of {repeats} draws. The paper has no such figure."
    return ExperimentResult({"unbounded-source": [panel]}, findings, sizes)
