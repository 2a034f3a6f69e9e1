"""Unknown constants, eigenvalues and sweeps against the truth. The exit status is 1 if a figure misses its target.

python benchmarks/unknowns.py [fits] [bands] [cost] [modes] [sweep] [--jobs 2] [--first SEED]
"""

import argparse
import itertools
import multiprocessing
import time
import warnings

import numpy as np
from scipy.optimize import brentq
from scipy.special import jv
from threadpoolctl import threadpool_limits

import pinnwright as pw

FITS, SHAPES, MODES = 200, 12, 50
COVERED = (0.92, 0.99)
BANDS_COVER = 0.9
FIT_COST, SENSITIVITY_COST = 15, 1.5  # in forward solves
SWEEP_SHARE = 0.5


def fin(rng):
    """Its loss of heat and its base's temperature."""
    truth = {"h": 10 ** rng.uniform(1, 2), "base": rng.uniform(60, 200)}
    points, m = np.linspace(0.005, 0.1, rng.integers(8, 30)), np.sqrt(truth["h"] * 4)
    values = 20 + (truth["base"] - 20) * np.cosh(m * (0.1 - points)) / np.cosh(m * 0.1)
    keys = {"equation": "u_xx = 4*h*(u - 20)", "domain": "box(x=[0, 0.1])"}
    return keys | {"conditions": ["u = base on x == 0", "u_x = 0 on x == 0.1"]}, truth, points, values, 0.3


def seepage(rng):
    """A diffusivity, in SI units, from two sensors."""
    truth = {"D": 10 ** rng.uniform(-9.5, -8.5)}
    points = np.array(list(itertools.product([0.004, 0.007], np.linspace(500, 2e4, 12))))
    values = np.sin(100 * np.pi * points[:, 0]) * np.exp(-truth["D"] * (100 * np.pi) ** 2 * points[:, 1])
    keys = {"equation": "u_t = D*u_xx", "domain": "box(x=[0, 0.01])", "time": [0, 2e4]}
    return keys | {"conditions": ["u = sin(100*pi*x) on t == 0", "u = 0"]}, truth, points, values, 0.01


def growth(rng):
    """The logistic law's rate, with no domain."""
    truth, points = {"rate": rng.uniform(0.5, 2)}, np.linspace(0.3, 6, 15)
    keys = {"equation": "u_t = rate*u*(1 - u/500)", "time": [0, 6], "conditions": "u = 20 on t == 0"}
    return keys, truth, points, 500 / (1 + 24 * np.exp(-truth["rate"] * points)), 5.0


def fitted(seed):
    """Whether it was solved, and for each constant whether its bar covers the truth. A start is up to 100 times off."""
    rng = np.random.default_rng(seed)
    keys, truth, points, values, noise = (fin, seepage, growth)[seed % 3](rng)
    measured = {
        "quantity": "u",
        "points": points,
        "values": values + noise * rng.standard_normal(len(values)),
    }
    starts = {name: value * 10 ** rng.uniform(-2, 2) for name, value in truth.items()}
    problem = pw.Problem(**keys, find=starts, measured=measured | {"noise": noise if seed % 2 else None})
    report = pw.solve(problem).report
    found = report.constants.values
    if report.verdict != "solved":
        print(f"seed {seed} from {starts} for {truth}: {report.message}", flush=True)
    covers = [abs(found[name].value - value) <= (found[name].error or 0) for name, value in truth.items()]
    return report.verdict == "solved", covers, report.seconds


def banded(seed):
    """Whether it was solved, and whether an unknown function's band covers the truth at each of nine places."""
    rng, places = np.random.default_rng(seed), np.linspace(0.1, 0.9, 9)
    points, noise = np.sort(rng.uniform(0, 1, rng.integers(20, 60))), 10 ** rng.uniform(-3.5, -2)
    if seed % 2:  # a source
        waves = np.pi * np.arange(1, 13)
        heights = rng.standard_normal(12) * np.exp(-np.arange(12) / rng.uniform(1, 3))
        values, truth = (
            np.sin(np.outer(points, waves)) @ (heights / waves**2),
            np.sin(np.outer(places, waves)) @ heights,
        )
        keys = {"equation": "-u_xx = q", "conditions": "u = 0", "find": {"q": {"of": ["x"], "start": 0}}}
    else:  # a conductivity, under a known flux
        height, rate, phase = rng.uniform([0.2, 2, 0], [0.7, 9, 6])
        values = points + height * (np.cos(phase) - np.cos(rate * points + phase)) / rate
        truth = 1 / (1 + height * np.sin(rate * places + phase))
        keys = {
            "equation": "div(q*grad(u)) = 0",
            "conditions": ["u = 0 on x == 0", "q*dn(u) = 1 on x == 1"],
            "find": {"q": {"of": ["x"], "start": 2, "positive": True}},
        }
    noise *= values.std()
    measured = {"quantity": "u", "points": points, "values": rng.normal(values, noise), "noise": noise}
    ask = {f"q{i}": f"q(x={x})" for i, x in enumerate(places)}
    report = pw.solve(pw.Problem(**keys, domain="box(x=[0, 1])", measured=measured, ask=ask), tol=1e-5).report
    pairs = zip(report.answers.values(), truth, strict=True)
    covers = [own.value is not None and abs(own.value - value) <= (own.error or 0) for own, value in pairs]
    return report.verdict == "solved", covers, report.seconds


def bessel_squares(orders, repeats):
    """The squares of the zeros of J under 45, each as often as its order's entry says."""
    grid, found = np.arange(0.5, 45, 0.1), []
    for order, repeat in zip(orders, repeats, strict=False):
        values = jv(order, grid)
        for i in np.flatnonzero(values[1:] * values[:-1] < 0):
            found += [
                brentq(lambda z, order=order: jv(order, z), grid[i], grid[i + 1], xtol=1e-14) ** 2
            ] * repeat
    return np.array(found)


def drum(seed):
    """A random box, disc or sector, and its eigenvalues."""
    rng = np.random.default_rng(seed)
    size, other, angle = 10 ** rng.uniform(-3, 2), rng.uniform(0.3, 1), rng.uniform(0.6, 5.5)
    if seed % 3 == 0:
        squares = np.add.outer(np.arange(1, 40) ** 2, np.arange(1, 40) ** 2 / other**2).ravel() * np.pi**2
        return f"box(x=[0, {size}], y=[0, {size * other}])", np.sort(squares) / size**2
    if seed % 3 == 1:
        return f"ball([0, 0], {size})", np.sort(bessel_squares(range(40), [1] + [2] * 40)) / size**2
    fan = [[0, 0], *(2 * size * np.array([np.cos(a), np.sin(a)]) for a in np.linspace(0, angle, 6))]
    squares = bessel_squares(np.pi / angle * np.arange(1, 70), itertools.repeat(1))
    return f"ball([0, 0], {size}) & polygon({np.array(fan).tolist()})", np.sort(squares) / size**2


def spectrum(seed, count=MODES):
    """Whether it is solved with every eigenvalue within its bar; and the worst relative error."""
    domain, truth = drum(seed)
    problem = pw.Problem("-laplace(u) = lambda*u", domain, "u = 0", eigen={"value": "lambda", "count": count})
    report = pw.solve(problem, tol=1e-4).report
    values, bars = np.array([(own.value, own.error) for own in report.eigenvalues], float).T
    misses = np.abs(values - truth[:count])
    return (
        report.verdict == "solved" and (misses <= bars).all(),
        (misses / truth[:count]).max(),
        report.seconds,
    )


def _quietly(function, seed):
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", pw.AccuracyWarning)
        return function(seed)


def _each(function, count, options):
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        seeds = range(options.first, options.first + count)
        return zip(*pool.starmap(_quietly, ((function, seed) for seed in seeds), 1), strict=True)


def fits(options):
    solved, covers, seconds = _each(fitted, FITS, options)
    covers = np.concatenate(covers)
    print(f"fits: {sum(solved)} of {FITS} solved, median {np.median(seconds):.1f} s", end="; ")
    print(f"{covers.sum()} of {len(covers)} bars cover ({covers.mean():.1%})")
    return COVERED[0] <= covers.mean() <= COVERED[1]


def bands(options):
    solved, covers, seconds = _each(banded, FITS, options)
    print(
        f"bands: {sum(solved)} of {FITS} solved, median {np.median(seconds):.1f} s; {np.mean(covers):.1%} cover"
    )
    return np.mean(covers) >= BANDS_COVER


def _timed(keys, tol):
    started = time.perf_counter()
    solution = pw.solve(pw.Problem(**keys), tol=tol)
    return solution, time.perf_counter() - started


def cost(_):
    """Five constants of a block with a chip in it, and three of a wall that heats; each start is half the truth."""
    block = {
        "equation": "-div(where(chip, a, b)*grad(u)) = where(chip, 1e6, 0)",
        "domain": "box(x=[0, 0.1], y=[0, 0.04]) - ball([0.07, 0.02], 0.008)",
        "conditions": ["u = base on y == 0", "b*dn(u) + h*(u - air) = 0 elsewhere"],
    }
    wall = {
        "equation": "3.6e6*u_t = diff(b*(1 + rise*u)*u_x, x)",
        "domain": "box(x=[0, 0.02])",
        "time": [0, 240],
        "conditions": [
            "u = 0 on t == 0",
            "u_x = 0 on x == 0",
            "b*(1 + rise*u)*u_x = h*(200 - u) on x == 0.02",
        ],
    }
    chip, rng, met = {"chip": "abs(x - 0.03) < 0.01 and abs(y - 0.02) < 0.005"}, np.random.default_rng(0), []
    for name, keys, let, truth, low, high, question in (
        (
            "block",
            block,
            chip,
            {"a": 150, "b": 15, "h": 300, "base": 20, "air": 35},
            [0, 0],
            [0.06, 0.04],
            "u(0.03, 0.02)",
        ),
        ("wall", wall, {}, {"b": 15, "h": 400, "rise": 0.002}, [0, 10], [0.02, 240], "u(0, 120)"),
    ):
        plain, points, tol = keys | {"let": let | truth}, rng.uniform(low, high, (60, 2)), 1e-5
        solution, _ = _timed(plain, tol)  # which also imports all that is needed
        forward = _timed(plain | {"ask": {"value": question}}, tol)[1]
        sensitive, seconds = _timed(plain | {"ask": {"slope": f"sensitivity({question}, h)"}}, tol)
        measured = {
            "quantity": "u",
            "points": points,
            "values": rng.normal(solution(points), 0.01),
            "noise": 0.01,
        }
        starts = {key: value / 2 for key, value in truth.items()}
        fit, fitting = _timed(keys | {"let": let, "find": starts, "measured": measured}, tol)
        print(
            f"cost, {name}: forward {forward:.2f} s; a sensitivity {seconds / forward:.1f} times that, with a bar of",
            f"{sensitive.report.answers['slope'].share / tol:.2g} tol; {len(truth)} constants {fitting / forward:.1f}",
            f"times, {fit.report.verdict}",
        )
        met += [
            seconds <= SENSITIVITY_COST * forward,
            fitting <= FIT_COST * forward,
            fit.report.verdict == "solved",
        ]
    return all(met)


def modes(options):
    right, errors, seconds = _each(spectrum, SHAPES, options)
    print(f"modes: {sum(right)} of {SHAPES} shapes have all {MODES} within their bars", end="; ")
    print(
        f"worst relative error {max(errors):.0e}, median {np.median(seconds):.1f} s, most {max(seconds):.1f} s"
    )
    return all(right)


def sweep(_):
    """A cooled block with a chip in it, at 20 heat-transfer coefficients."""
    problem = pw.Problem(
        "-div(where(chip, 150, 15)*grad(u)) = where(chip, 1e6, 0)",
        "box(x=[0, 0.1], y=[0, 0.04]) - ball([0.07, 0.02], 0.008)",
        ["u = 0 on y == 0", "15*dn(u) + h*u = 0 elsewhere"],
        let={"h": 10, "chip": "abs(x - 0.03) < 0.01 and abs(y - 0.02) < 0.005"},
        ask={"chip": "u(0.03, 0.02)"},
    )
    values, started = np.geomspace(10, 1000, 20).tolist(), time.perf_counter()
    apart = [pw.solve(problem.changed({"h": h})).report.answers["chip"] for h in values]
    between = time.perf_counter()
    together = pw.sweep(problem, "h", values).answers["chip"]
    seconds = between - started, time.perf_counter() - between
    agree = all(abs(a.value - b.value) <= a.error + b.error for a, b in zip(apart, together, strict=True))
    print(
        f"sweep: {seconds[1]:.1f} s against {seconds[0]:.1f} s for 20 solves; within each other's bars: {agree}"
    )
    return agree and seconds[1] <= SWEEP_SHARE * seconds[0]


def main():
    parts = {part.__name__: part for part in (fits, bands, cost, modes, sweep)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help=", ".join(parts))
    parser.add_argument("--jobs", type=int, default=1, help="processes, each with one thread")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    met = [parts[name](options) for name in options.only or parts]
    return not all(met)


if __name__ == "__main__":
    raise SystemExit(main())
