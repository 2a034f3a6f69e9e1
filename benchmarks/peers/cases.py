"""The problems of problems/*.toml as the peers need them: coefficients, data and points.

Each is  sum A_ij u_ij + sum b_i u_i + c u = f,  with the exact solution as boundary data. SymPy derives
f and the weak form off the clock, as a peer's user would do on paper.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType

import numpy as np
import sympy
from sympy import atan2, cos, exp, log, pi, sin

X = sympy.symbols("x:100", real=True)
x, y, z = X[:3]
HOLE_CENTRE, HOLE_RADIUS = (0.2, 0.1), 0.4
CORNER_VERTICES = [(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)]

Terms = dict[tuple[int, ...], sympy.Expr | int]  # a derivative's axes, and its coefficient


@dataclass(frozen=True)
class Case:
    name: str
    dim: int  # time included; it is the last coordinate
    exact: sympy.Expr
    terms: Terms = field(repr=False)
    side: tuple[int, int] = (0, 1)  # of the bounding cube
    homogeneous: bool = False  # f is zero, which SymPy may not see

    @property
    def source(self) -> sympy.Expr:
        if self.homogeneous:
            return sympy.Integer(0)
        return sum(
            coefficient * (self.exact.diff(*(X[i] for i in axes)) if axes else self.exact)
            for axes, coefficient in self.terms.items()
        )

    def weak_terms(self) -> dict[tuple[int | None, int | None], sympy.Expr]:
        """The form a(u, v) = -(f, v), by the axes along which u and v are differentiated (None: not)."""
        form = sympy.zeros(self.dim + 1, self.dim + 1)  # the last index stands for no derivative
        for axes, coefficient in self.terms.items():
            if len(axes) < 2:
                form[axes[0] if axes else -1, -1] -= coefficient
                continue
            for i, j in (axes, axes[::-1]):
                half = sympy.Rational(1, 2) * coefficient
                form[i, j] += half
                form[i, -1] += half.diff(X[j])
        axis = [*range(self.dim), None]
        return {(axis[i], axis[j]): value for (i, j), value in form.todok().items()}

    def function(self, expression: sympy.Expr | int, library: ModuleType = np) -> Callable:
        """The expression as a function of a sequence of coordinates, in NumPy, PyTorch or NGSolve."""
        names = {name: getattr(library, name) for name in ("sin", "cos", "exp", "log", "atan2")}
        compiled = sympy.lambdify(X[: self.dim], expression, [{**names, "pi": np.pi}], cse=True)
        return lambda coordinates: compiled(*coordinates)

    def column(self, expression: sympy.Expr) -> Callable[[np.ndarray], np.ndarray]:
        """The expression as a function from (n, d) points to (n, 1) values."""
        function = self.function(expression)
        return lambda points: (function(points.T) + np.zeros(len(points)))[:, None]

    def interior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Uniform points of the domain."""
        points = rng.uniform(*self.side, (2 * count, self.dim))  # every domain fills 3/4 of its cube
        if self.name == "holed":
            points = points[np.linalg.norm(points - HOLE_CENTRE, axis=1) > HOLE_RADIUS]
        if self.name == "corner":
            points = points[(points[:, 0] < 0) | (points[:, 1] > 0)]
        return points[:count]

    def boundary(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points on the boundary of the domain, of which time is one more coordinate."""
        points = rng.uniform(*self.side, (count, self.dim))
        points[np.arange(count), rng.integers(self.dim, size=count)] = rng.choice(self.side, count)
        if self.name == "holed":
            angle = rng.uniform(0, 2 * np.pi, count // 4)  # the hole has about a quarter of the length
            points[: len(angle)] = HOLE_CENTRE + HOLE_RADIUS * np.c_[np.cos(angle), np.sin(angle)]
        if self.name == "corner":  # slide the missing quadrant's outer edges onto its inner ones
            missing = (points[:, :1] > 0) & (points[:, 1:] < 0)
            points = np.where(missing & (abs(points) == 1), 0, points)
        return points


def laplacian(dim: int) -> Terms:
    return {(i, i): 1 for i in range(dim)}


_a = 2 + sin(x) * cos(2 * y)
_theta = 3 * pi / 4 + atan2(-x - y, y - x)
_wave = sin(pi * x) * cos(2 * pi * y) + sin(4 * pi * x) * cos(8 * pi * y) / 2
_holed = {(0, 0): _a, (1, 1): _a, (0,): _a.diff(x), (1,): _a.diff(y)}
_general = {(0, 0): 2 + x, (0, 1): x * y, (1, 1): 1 + y**2, (0,): sin(y), (1,): -3, (): -exp(x)}
_corner = (x**2 + y**2) ** sympy.Rational(1, 3) * sin(2 * _theta / 3)

CASES = {
    case.name: case
    for case in (
        Case("poisson2d", 2, sin(pi * x) * sin(pi * y), laplacian(2)),
        Case("holed", 2, exp(x * y) * sin(3 * x + y), _holed, side=(-1, 1)),
        Case("corner", 2, _corner, laplacian(2), side=(-1, 1), homogeneous=True),
        Case("general_operator", 2, log(1 + x + y**2), _general),
        Case("wave1d", 2, _wave, {(1, 1): 1, (0, 0): -4}, homogeneous=True),
        Case("smooth3d", 3, exp(x * y) * sin(3 * x + z) / (2 + y), laplacian(3)),
        Case("poisson5d", 5, sum(cos(pi * c) for c in X[:5]), laplacian(5)),
        Case("chain10d", 10, sum(sin(X[i] * (1 + X[i + 1])) for i in range(9)), laplacian(10)),
        Case("harmonic100d", 100, sum(X[i] * X[i + 1] for i in range(0, 100, 2)), laplacian(100)),
    )
}
