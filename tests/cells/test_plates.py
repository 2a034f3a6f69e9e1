"""Random plates with holes, fins, layers and contrasts up to 1e6 conserve heat and meet their tolerance."""

import numpy as np
import pytest

import pinnwright as pw

TOL = 1e-6
SIDES = "box(x=[0, 1], y=[0, 0.5])"


def plate(rng):
    """A domain with round holes and fins."""
    places = np.array([(x, y) for x in (0.125, 0.375, 0.625, 0.875) for y in (0.13, 0.37)])
    centres = (rng.permutation(places)[: rng.integers(4, 9)] + rng.uniform(-0.02, 0.02, 2)).round(3)
    fins = rng.choice(np.arange(1, 18, 2) / 20, 3, replace=False)
    text = SIDES + "".join(
        f" | box(x=[{x}, {x + 0.03:.2f}], y=[0.5, {rng.uniform(0.6, 0.9):.2f}])" for x in fins
    )
    return f"({text})" + "".join(f" - ball({c.tolist()}, {rng.uniform(0.02, 0.07):.3f})" for c in centres)


def layers(rng):
    """A conductivity, and X(x) cos(y) with X and k X' continuous, which solves the equation in every layer."""
    edges = np.sort(rng.choice(np.arange(1, 10), 3, replace=False)) / 10 + 0.013
    values = 10 ** rng.permutation([0, 6, *rng.uniform(0, 6, 2)])
    height, flux, start, pieces = 1.0, 1.0, 0.0, []
    for end, k in zip([*edges.tolist(), 1.0], values.tolist(), strict=True):
        pieces.append(f"{height!r}*cosh(x - {start}) + {flux / k!r}*sinh(x - {start})")
        cosh, sinh = float(np.cosh(end - start)), float(np.sinh(end - start))
        height, flux, start = height * cosh + flux / k * sinh, k * height * sinh + flux * cosh, end

    def joined(parts):
        return (
            "".join(f"where(x < {edge}, {part}, " for edge, part in zip(edges, parts, strict=False))
            + f"{parts[-1]})))"
        )

    return {"k": joined(values), "g": f"{joined(pieces)}*cos(y)"}


def imbalance(solution):
    return (
        abs(solution.ask("boundary_integral(k*dn(u))").value)
        / solution.ask("boundary_integral(abs(k*dn(u)))").value
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_layered_plate_matches_its_closed_form(seed):
    rng = np.random.default_rng(seed)
    conditions = ["u = g on x == 0 or x == 1", "dn(u) = dn(g) elsewhere"]
    solution = pw.solve(
        pw.Problem("div(k*grad(u)) = 0", plate(rng), conditions, let=layers(rng), exact="g"), tol=TOL
    )
    report = solution.report
    assert report.verdict == "solved"
    assert report.true_error <= report.error_estimate <= TOL
    assert imbalance(solution) < 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_a_plate_and_its_dual_have_reciprocal_conductances(seed):
    """Keller's theorem: invert the conductivity and exchange the fixed and insulated sides.

    Unlike a closed form, this holds with every corner's singularity present.
    """
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0.1, 0.25, 2).round(3)
    parts = {
        "fin": f"box(x=[{x}, {x + 0.05:.3f}], y=[0, {0.2 + y:.3f}]) | box(x=[0.8, 0.85], y=[{y}, 0.5])",
        "discs": f"ball([0.45, {y}], 0.06) | ball([0.62, {0.5 - y:.3f}], 0.04)",
    }
    fin, disc = 10 ** rng.uniform(-3, 3, 2)
    conductivity, product, error = f"where(inside(fin), {fin}, where(inside(discs), {disc}, 1))", 1.0, 0.0
    for k, axis, end in ((conductivity, "x", 1), (f"1/{conductivity}", "y", 0.5)):
        conditions = [f"u = {axis}/{end} on {axis} == 0 or {axis} == {end}", "dn(u) = 0 elsewhere"]
        solution = pw.solve(
            pw.Problem("div(k*grad(u)) = 0", SIDES, conditions, let=parts | {"k": k}), tol=TOL
        )
        heat = solution.ask(f"boundary_integral(k*dn(u), {axis} == {end})")
        assert solution.report.verdict == "solved" and imbalance(solution) < 1e-8
        product, error = product * heat.value, error + heat.error / heat.value
    assert abs(product - 1) <= min(error, 10 * TOL)
