"""Fully connected networks that apply second-order operators to themselves in one pass, and the user's own models."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinnwright.arrays import Array, load_jax, namespace
from pinnwright.errors import ProblemError, quote
from pinnwright.linalg.memory import gigabytes
from pinnwright.networks.collocation.tracing import apply_to_function
from pinnwright.networks.training.activations import Activation, check_activation, derivatives
from pinnwright.networks.training.options import check_choice, check_count, check_positive
from pinnwright.problem.rows import Rows

TWO_LAYER = ("luo-yang", "antisymmetric")
INITIALISATIONS = ("standard", "mirror", *TWO_LAYER)
MAX_DEPTH = 64
MAX_PARAMETERS = 50_000_000  # 400 MB, before an optimiser makes its copies
BLOCK_ENTRIES = 2_000_000  # activations held at once on NumPy, so that any number of points fits in memory

Parameters = tuple[tuple[Array, ...], tuple[Array, ...]]

BLOCK = 1024  # points at a time outside JAX, so that it compiles one shape


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A signed sum of copies of the network z ↦ gain · W σ(z) + b, with given weights."""

    weights: tuple[Array, ...]  # a layer each: (copies, outputs, inputs)
    biases: tuple[Array, ...]  # (copies, outputs); the last layer may have none
    gains: tuple[float, ...]  # fixed factors on the weights, a layer each
    signs: tuple[float, ...]  # a copy each
    activation: Activation
    waves: Array = None  # (k, inputs): a fixed first layer, which gives the sine and the cosine of each

    @staticmethod
    def two_layer(outer: Array, inner: Array, activation: Activation = "relu3") -> Perceptron:
        """Σ a σ(w · (x, 1)), from the outer weights a (N,) and the inner weights w (N, d + 1)."""
        weights = (inner[None, :, :-1], outer[None, None, :])
        return Perceptron(weights, (inner[None, :, -1],), (1.0, 1.0), (1.0,), activation)

    @property
    def parameters(self) -> Parameters:
        return self.weights, self.biases

    @property
    def size(self) -> int:
        return sum(part.size for part in (*self.weights, *self.biases))

    def with_parameters(self, parameters: Parameters) -> Perceptron:
        return replace(self, weights=tuple(parameters[0]), biases=tuple(parameters[1]))

    def units(self) -> tuple[Array, Array]:
        """The outer and inner weights of a two-layer network, as `two_layer` takes them."""
        if len(self.weights) != 2 or self.waves is not None:
            raise ProblemError("The path norm and the Gram matrices are defined for networks of depth 1.")
        xp = namespace(*self.weights)
        outer = self.gains[1] * np.array(self.signs)[:, None] * self.weights[1][:, 0]
        inner = xp.concatenate([self.gains[0] * self.weights[0], self.biases[0][..., None]], axis=-1)
        return outer.ravel(), inner.reshape(-1, inner.shape[-1])

    def path_norm(self) -> Array:
        """Σ |a| ‖w‖₁³, with the bias counted in w (Luo and Yang, Definition 2.2)."""
        outer, inner = self.units()
        return (abs(outer) * abs(inner).sum(axis=1) ** 3).sum()

    def apply(self, rows: Rows) -> Array:
        xp = namespace(rows.points, *self.weights)
        if rows.higher:
            return xp.asarray(apply_to_function(lambda points: self.apply(Rows.derivative(points)), rows))
        slopes = rows.points.shape[1] if len(self.weights) > 2 or self.waves is not None else 1
        block = max(1, BLOCK_ENTRIES // (self.biases[0].size * slopes))
        if xp is np and len(rows) > block:
            return np.concatenate([self.apply(rows[i : i + block]) for i in range(0, len(rows), block)])
        total = xp.zeros(len(rows))
        for copy, sign in enumerate(self.signs):
            total = total + sign * self.gains[-1] * (self.weights[-1][copy, 0] @ self.hidden(rows, copy))
            if len(self.biases) == len(self.weights) and rows.zeroth is not None:
                total = total + sign * self.biases[-1][copy, 0] * rows.zeroth
        return total

    def hidden(self, rows: Rows, copy: int = 0) -> Array:
        """The rows applied to each unit of the last hidden layer: (width, n).

        With D = A : hessian + b · grad, the chain rule reads D σ(z) = σ' Dz + σ'' grad(z)ᵀ A grad(z). So
        z, Dz and grad(z) go forward together, and no Hessian is formed. In the first layer grad(z) is
        the weight vector itself, which makes this the closed form for two layers.
        """
        xp, order = namespace(rows.points, *self.weights), rows.order
        layers = [
            (gain * weights[copy], biases[copy][:, None], self.activation)
            for gain, weights, biases in zip(self.gains, self.weights[:-1], self.biases, strict=False)
        ]
        if self.waves is not None:
            phases = np.repeat([0, np.pi / 2], len(self.waves))[:, None]
            layers.insert(0, (np.vstack([self.waves] * 2), phases, "sine"))
        weights, biases, activation = layers[0]
        z = weights @ rows.points.T + biases
        gradient = weights.T[:, :, None]  # (d, width, n)
        dz = 0.0 if rows.first is None else weights @ rows.first.T
        square = rows.quadratic(weights)
        for following in [*layers[1:], None]:
            sigma = derivatives(activation, z, order)
            dz = sigma[1] * dz if order else xp.zeros_like(z)
            if order == 2:
                dz = dz + sigma[2] * square
            if following is None:
                break
            weights, biases, activation = following
            z = weights @ sigma[0] + biases
            if order:
                dz = weights @ dz
            if order == 2:
                gradient = weights @ (sigma[1] * gradient)
                square = _square(rows, gradient)
        return dz if rows.zeroth is None else dz + rows.zeroth * sigma[0]


def _square(rows: Rows, vectors: Array) -> Array:
    """vᵀAv for vectors given as (d, width, n)."""
    total = 0.0 if rows.diagonal is None else (vectors**2 * rows.diagonal.T[:, None]).sum(axis=0)
    if rows.mixed is not None:
        i, j = np.array(rows.pairs).T
        total = total + (vectors[i] * vectors[j] * rows.mixed.T[:, None]).sum(axis=0)
    return total


@dataclass(frozen=True, eq=False)
class Committee:
    """One network for each unknown, trained as one."""

    members: tuple[Perceptron, ...]

    @property
    def parameters(self) -> Any:
        return tuple(member.parameters for member in self.members)

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)

    @property
    def biases(self) -> tuple[Array, ...]:
        return tuple(bias for member in self.members for bias in member.biases)

    def with_parameters(self, parameters: Any) -> Committee:
        return Committee(tuple(map(Perceptron.with_parameters, self.members, parameters)))

    def path_norm(self) -> Array:
        return sum(member.path_norm() for member in self.members)


@dataclass(frozen=True)
class Network:
    """The shape of a network and how its weights are drawn. `depth` counts the hidden layers.

    `width` may be a list, with one for each. `fourier` is a count of random waves, whose sines and cosines are the
    inputs, and the standard deviation of their wavenumbers.

    Initialisations:
      standard        weights of variance 1 / inputs in the hidden layers; the one to solve problems with
      mirror          Cheng, Chen and Lin's (5) and (6): two equal copies of this width, subtracted
      luo-yang        Luo and Yang's (4.1): depth 1, inner weights N(0, 1), outer weights N(0, gamma²)
      antisymmetric   the same with the second half of the units cancelling the first
    `gamma` defaults to 1 / sqrt(width).
    """

    width: Any = 64
    depth: int = 1
    activation: Activation = "tanh"
    initialisation: str = "standard"
    gamma: float | None = None
    fourier: tuple[int, float] | None = None
    model: tuple[Callable[..., Any], Any] | None = field(default=None, repr=False, compare=False)  # from `of`

    @staticmethod
    def of(apply: Callable[[Any, Array], Array], parameters: Any) -> Network:
        """Any JAX model. `apply(parameters, point)` gives the value, or one for each unknown, in the user's units."""
        if not callable(apply):
            raise ProblemError(
                f"`Network.of` takes a function apply(parameters, point) first, not {quote(apply)}."
            )
        return Network(model=(apply, parameters))

    @property
    def widths(self) -> Sequence[int]:
        return self.width if isinstance(self.width, tuple) else [self.width] * self.depth

    def description(self) -> dict[str, Any]:
        if self.model:
            return {"network": "your own"}
        own = {name: value for name, value in vars(self).items() if value is not None}
        return own | {"activation": getattr(self.activation, "__name__", str(self.activation))}

    def __post_init__(self) -> None:
        if isinstance(self.width, list | tuple):
            if self.depth not in (1, len(self.width)):
                raise ProblemError(
                    f"`width` lists {len(self.width)} layer(s), and `depth` is {self.depth}. Leave it out."
                )
            object.__setattr__(self, "depth", len(self.width))
            object.__setattr__(self, "width", self.width[0] if len(self.width) == 1 else tuple(self.width))
        check_count("depth", self.depth, MAX_DEPTH)
        for width in self.widths:
            check_count("width", width, MAX_PARAMETERS)
        if self.fourier is not None:
            if np.shape(self.fourier) != (2,) or self.initialisation in TWO_LAYER:
                raise ProblemError(
                    "`fourier` is a count and a scale, such as (64, 3.0). Luo and Yang's networks have none."
                )
            check_count("fourier", self.fourier[0], MAX_PARAMETERS)
            check_positive("fourier", self.fourier[1])
        check_activation(self.activation)
        check_choice("initialisation", self.initialisation, INITIALISATIONS)
        two_layer = self.initialisation in TWO_LAYER
        if two_layer and self.depth != 1:
            raise ProblemError(f"The initialisation {quote(self.initialisation)} is for depth 1 only.")
        if self.initialisation == "antisymmetric" and self.width % 2:
            raise ProblemError("The antisymmetric initialisation pairs its units: give an even `width`.")
        if self.gamma is not None:
            check_positive("gamma", self.gamma)
            if not two_layer:
                raise ProblemError("`gamma` belongs to the initialisations luo-yang and antisymmetric.")

    def initialise(self, dimension: int, rng: np.random.Generator) -> Perceptron:
        """Draw the weights, for inputs with `dimension` coordinates."""
        sizes = [2 * self.fourier[0] if self.fourier else dimension, *self.widths, 1]
        shapes = list(zip(sizes[1:], sizes[:-1], strict=True))
        if (count := sum(outputs * (inputs + 1) for outputs, inputs in shapes)) > MAX_PARAMETERS:
            raise ProblemError(
                f"A network of {count:,} weights is too large: each copy of them would need "
                f"{gigabytes(8 * count)}. Lower `width` or `depth`."
            )
        if self.initialisation in TWO_LAYER:
            return self._two_layer(dimension, rng)
        weights = [rng.standard_normal((1, *shape)) for shape in shapes]
        biases = [rng.standard_normal((1, outputs)) for outputs, _ in shapes]
        waves = self.fourier and self.fourier[1] * rng.standard_normal((self.fourier[0], dimension))
        if self.initialisation == "mirror":
            return Perceptron(
                tuple(np.repeat(w, 2, axis=0) for w in weights),
                tuple(np.repeat(b, 2, axis=0) for b in biases),
                (sizes[0] ** -0.5 if self.fourier else 1.0, *(width**-0.5 for width in self.widths)),
                (math.sqrt(0.5), -math.sqrt(0.5)),
                self.activation,
                waves,
            )
        weights = [w / math.sqrt(w.shape[-1]) for w in weights]
        # A small last layer starts the network near zero, so that no random shape has to be unlearnt.
        weights[-1] /= math.sqrt(self.widths[-1])
        biases[1:] = [np.zeros_like(b) for b in biases[1:]]
        return Perceptron(tuple(weights), tuple(biases), (1.0,) * len(shapes), (1.0,), self.activation, waves)

    def _two_layer(self, dimension: int, rng: np.random.Generator) -> Perceptron:
        paired = self.initialisation == "antisymmetric"
        count = self.width // 2 if paired else self.width
        outer = (self.gamma or self.width**-0.5) * rng.standard_normal(count)
        inner = rng.standard_normal((count, dimension + 1))
        if paired:
            outer, inner = np.concatenate([outer, -outer]), np.concatenate([inner, inner])
        return Perceptron.two_layer(outer, inner, self.activation)


def _is_trained(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype") and "float" in str(leaf.dtype)


@dataclass(frozen=True, eq=False)
class Model:
    """One output of function(tree, point). The arrays of real numbers in the tree are trained, in float64."""

    function: Callable[[Any, Array], Array]
    template: Any  # the tree that the user gave
    parameters: tuple[Array, ...]
    outputs: int
    output: int = 0

    name = "your model"

    @staticmethod
    def of(function: Callable[[Any, Array], Array], tree: Any, dimension: int, outputs: int) -> Model:
        jax = load_jax()
        parameters = tuple(np.array(leaf, float) for leaf in jax.tree.leaves(tree) if _is_trained(leaf))
        found = Model(function, tree, parameters, outputs)
        if not found.size:
            raise ProblemError("The model's `parameters` hold no array of real numbers to train.")
        try:
            size = jax.eval_shape(
                lambda point: jax.numpy.asarray(function(found.tree, point)), np.zeros(dimension)
            ).size
        except Exception as error:
            raise ProblemError(
                f"The model must take its parameters and one point of {dimension} coordinate(s), under JAX. It gave "
                f"{type(error).__name__}: {quote(error)}"
            ) from error
        if size != outputs:
            raise ProblemError(f"The model gives {size} value(s) at a point, for {outputs} real unknown(s).")
        return found

    @property
    def tree(self) -> Any:
        trained = iter(self.parameters)
        return load_jax().tree.map(lambda leaf: next(trained) if _is_trained(leaf) else leaf, self.template)

    @property
    def members(self) -> tuple[Model, ...]:
        return tuple(replace(self, output=j) for j in range(self.outputs))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parameters)

    @property
    def biases(self) -> tuple[Array, ...]:
        """Its vectors, which tell about how many units it has."""
        return tuple(part for part in self.parameters if part.ndim == 1)

    def with_parameters(self, parameters: Any) -> Model:
        return replace(self, parameters=tuple(parameters))

    def apply(self, rows: Rows) -> Array:
        jax, xp = load_jax(), namespace(rows.points, *self.parameters)
        if xp is np and len(rows) != BLOCK:
            blocks = (np.arange(first, first + BLOCK) % len(rows) for first in range(0, len(rows), BLOCK))
            return np.concatenate([np.zeros(0), *(self.apply(rows[own]) for own in blocks)])[: len(rows)]
        tree = self.with_parameters(map(jax.numpy.asarray, self.parameters)).tree
        each = jax.vmap(lambda point: jax.numpy.asarray(self.function(tree, point)).ravel()[self.output])
        return xp.asarray(apply_to_function(each, rows))
