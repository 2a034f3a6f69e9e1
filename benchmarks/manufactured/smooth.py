"""Smooth solutions chosen first, with the source and the boundary data that they imply.

None is a sum of plane sines, which would flatter a solver made of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from manufactured.case import Draft, Function, Units
from manufactured.domains import Domain, random_domain


def _linear(weights: np.ndarray, names: str) -> str:
    return "(" + " + ".join(f"({w})*{name}" for w, name in zip(weights.tolist(), names, strict=True)) + ")"


def _term(rng: np.random.Generator, names: str) -> tuple[str, Function]:
    """One function, as text and as NumPy, so that the truth owes nothing to the solver's language."""
    slow, fast, centre = rng.uniform(-1, 1, (3, len(names))) * [[0.8], [3.5 / np.sqrt(len(names))], [1]]
    a, b, phase = _linear(slow, names), _linear(fast, names), rng.uniform(0, 6)
    square = " + ".join(f"({name} - ({c}))^2" for name, c in zip(names, centre.tolist(), strict=True))
    terms: list[tuple[str, Function]] = [
        (f"exp({a})*cos({b} + {phase})", lambda p: np.exp(p @ slow) * np.cos(p @ fast + phase)),
        (f"sin({b} + {a}^2 + {phase})", lambda p: np.sin(p @ fast + (p @ slow) ** 2 + phase)),
        (f"2/(2 + {square})", lambda p: 2 / (2 + ((p - centre) ** 2).sum(axis=1))),
        (f"exp(-({square}))", lambda p: np.exp(-((p - centre) ** 2).sum(axis=1))),
        (f"log(5 + {a})*{b}", lambda p: np.log(5 + p @ slow) * (p @ fast)),
    ]
    return terms[rng.integers(len(terms))]


def _solution(rng: np.random.Generator, names: str) -> tuple[str, Function]:
    (text, first), (other, second), weight = _term(rng, names), _term(rng, names), rng.uniform(-1, 1)
    return f"U*({text} + ({weight})*{other})", lambda p: first(p) + weight * second(p)


def _ripple(rng: np.random.Generator, names: str, mean: float, swing: float) -> str:
    return (
        f"({mean} + {swing}*sin({_linear(rng.uniform(-1.5, 1.5, len(names)), names)} + {rng.uniform(0, 6)}))"
    )


def _diffusion(rng: np.random.Generator, names: str) -> str:
    """A positive definite matrix: the identity, a scalar field, or full and constant or variable."""
    dim, kind = len(names), rng.choice(["identity", "scalar", "constant", "variable"])
    scalar = "1" if kind == "identity" else _ripple(rng, names, 1, 0.4)
    entries = [["0"] * dim for _ in names]
    for i in range(dim):
        swing = 0.15 if kind == "variable" else 0
        entries[i][i] = (
            scalar if kind in ("identity", "scalar") else _ripple(rng, names, rng.uniform(1, 2), 2 * swing)
        )
        for j in range(i) if kind in ("constant", "variable") else ():
            entries[i][j] = entries[j][i] = _ripple(rng, names, rng.uniform(-0.15, 0.15), swing)
    return "[" + ", ".join(f"[{', '.join(row)}]" for row in entries) + "]"


def _operator(
    rng: np.random.Generator, names: str, reacts: bool, symmetric: bool = False
) -> tuple[str, dict]:
    """The operator's text, with {0} for the function, and the names that it uses."""
    divergence = symmetric or rng.random() < 0.5
    text = "-L^2*div(A @ grad({0}))" if divergence else "-L^2*trace(A @ hessian({0}))"
    let: dict[str, Any] = {"A": _diffusion(rng, names)}
    if not symmetric and rng.random() < 0.5:
        swing = rng.choice([0.0, 1.0])
        let["b"] = f"[{', '.join(_ripple(rng, names, rng.uniform(-2, 2), swing) for _ in names)}]"
        text += " + L*dot(b, grad({0}))"
    if reacts:
        let["c"] = _ripple(rng, names, rng.uniform(1, 6), rng.choice([0.0, 0.8]))
        text += " + c*{0}"
    return text, let


def _conditions(rng: np.random.Generator, domain: Domain, kind: str) -> list[str]:
    """Oblique derivatives are kept from corners, where they need a further condition to be well posed."""
    flux = "L*dot(A @ grad({0}), normal)"
    if kind == "oblique":
        flux = f"L*(dn({{0}}) + ({rng.uniform(-1, 1)})*(normal[0]*diff({{0}}, y) - normal[1]*diff({{0}}, x)))"
    if kind in ("robin", "oblique") or (kind == "mixed" and rng.random() < 0.5):
        flux += f" + {10 ** rng.uniform(-1, 1)}*{{0}}"
    natural = f"{flux.format('u')} = {flux.format('g')}"
    if kind == "mixed":
        return [f"u = g on {domain.part}", f"{natural} elsewhere"]
    return ["u = g" if kind == "dirichlet" else natural]


def _kind(rng: np.random.Generator, domain: Domain, oblique: bool) -> str:
    kinds = ["dirichlet", "dirichlet", "neumann", "robin", "mixed"]
    return str(rng.choice(kinds + ["oblique"] * 2 * (oblique and not domain.cornered)))


def steady(rng: np.random.Generator, units: Units) -> Draft:
    dim = int(rng.choice([1, 2, 3], p=[0.15, 0.7, 0.15]))
    domain, names = random_domain(rng, units, dim), "pqr"[:dim]
    kind = _kind(rng, domain, oblique=dim > 1)
    operator, let = _operator(rng, names, reacts=kind == "neumann" or rng.random() < 0.4)
    text, solution = _solution(rng, names)
    scale = 10 ** rng.uniform(-6, 6) if units.size != 1 else 1
    equation = f"{scale}*({operator.format('u')}) = {scale}*({operator.format('g')})"
    let |= domain.let | {"g": text}
    return Draft(
        equation, domain.text, _conditions(rng, domain, kind), solution, domain.probe, domain.side, let
    )


def _in_time(rng: np.random.Generator, units: Units, order: int) -> Draft:
    dim = int(rng.choice([1, 2], p=[0.7, 0.3]))
    domain, names = random_domain(rng, units, dim, simple=True), "pq"[:dim]
    operator, let = _operator(rng, names, reacts=rng.random() < 0.4, symmetric=order == 2)
    text, solution = _solution(rng, names + "s")
    if order == 1:
        operator += f" + {10 ** rng.uniform(-1, 1)}*T*diff({{0}}, t)"
    else:
        operator += (
            f" + {rng.uniform(0.2, 2)}*T^2*diff({{0}}, t, t) + {rng.choice([0, 0.5])}*T*diff({{0}}, t)"
        )
    conditions = ["u = g on t == 0", "u_t = diff(g, t) on t == 0"][:order]
    conditions += _conditions(rng, domain, _kind(rng, domain, oblique=False))
    equation = f"{operator.format('u')} = {operator.format('g')}"
    bounds = ("max_error_bound", "l2_error_bound")[order - 1 :]
    let |= {"g": text}
    return Draft(equation, domain.text, conditions, solution, domain.probe, domain.side, let, True, bounds)


def heat(rng: np.random.Generator, units: Units) -> Draft:
    return _in_time(rng, units, 1)


def wave(rng: np.random.Generator, units: Units) -> Draft:
    return _in_time(rng, units, 2)
