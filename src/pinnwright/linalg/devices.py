"""Which devices take a job, and how arrays are laid out on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnwright.arrays import Array, has_plugin, load_jax
from pinnwright.errors import ProblemError
from pinnwright.linalg import team

ROWS = "rows"  # the name of the mesh's one axis
# Operations below which a job stays on one CPU: about ten seconds of a core, which is what starting JAX
# and compiling a fit's shapes may cost.
LARGE_WORK = 3e11


def _gpus() -> list[Any]:
    try:
        return load_jax().devices("gpu")
    except RuntimeError:
        return []


def check_device(device: str) -> None:
    if device == "gpu" and not _gpus():
        remedy = (
            "Check `nvidia-smi`, and that neither CUDA_VISIBLE_DEVICES nor JAX_PLATFORMS hides it"
            if has_plugin()
            else "On a machine with an NVIDIA card, run `pip install 'pinnwright[cuda]'`"
        )
        raise ProblemError(f"`device` is gpu, but JAX finds no GPU. {remedy}; or choose cpu or auto.")


def choose(device: str, work: float) -> Devices | None:
    """The devices for a job of so many floating-point operations. None means this process's CPU alone."""
    if device == "gpu":
        check_device(device)
        return Devices(tuple(_gpus()))
    if work < LARGE_WORK:
        return None
    if device == "auto" and has_plugin() and (gpus := _gpus()):
        return Devices(tuple(gpus))
    return Devices(tuple(load_jax().devices("cpu"))) if team.size() > 1 else None


def on_host(leaf: Array) -> Array:
    """Return an array as NumPy's, unless it is a random key, which has no such form."""
    jax = load_jax()
    return (
        leaf
        if jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)
        else np.asarray(leaf)
    )


def describe(devices: Devices | None) -> dict[str, Any]:
    """Describe the devices for `report.method`."""
    if devices is None:
        return {"device": "cpu"}
    several = {"devices": len(devices), "processes": team.size()} if len(devices) > 1 else {}
    return {"device": devices.members[0].platform, **several}


@dataclass(frozen=True)
class Devices:
    """JAX devices, of any number of processes. Rows are shared out among them, and the rest is copied."""

    members: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.members)

    @property
    def local(self) -> Any:
        """One that belongs to this process."""
        return next(member for member in self.members if member.process_index == load_jax().process_index())

    @functools.cached_property
    def mesh(self) -> Any:
        return load_jax().sharding.Mesh(np.array(self.members), (ROWS,))

    def _sharding(self, *axes: str | None) -> Any:
        sharding = load_jax().sharding
        return sharding.NamedSharding(self.mesh, sharding.PartitionSpec(*axes))

    def _placed(self, array: Array, *axes: str | None) -> Array:
        whole = on_host(array)
        if not isinstance(whole, np.ndarray):
            return load_jax().random.wrap_key_data(self._placed(load_jax().random.key_data(whole)))
        return load_jax().make_array_from_callback(whole.shape, self._sharding(*axes), whole.__getitem__)

    def replicated(self, tree: Any) -> Any:
        return load_jax().tree.map(self._placed, tree)

    def sharded(self, tree: Any, axis: int = 0) -> Any:
        """Arrays of equations, split along `axis`. Those added to make equal shares say 0 = 0."""

        def place(path: tuple[Any, ...], array: Array) -> Array:
            widths = [(0, -length % len(self) * (i == axis)) for i, length in enumerate(array.shape)]
            # A unit may not be finite at the origin, so the added equations sit at the last point.
            is_points = bool(path) and getattr(path[-1], "key", None) == "points"
            padded = np.pad(array, widths, "edge") if is_points else np.pad(array, widths)
            return self._placed(padded, *[None] * axis, ROWS)

        return load_jax().tree.map_with_path(place, tree)

    def each(self, function: Callable[..., Array], copied: int = 0) -> Callable[..., Array]:
        """The function compiled to run on each device's own rows. Its first `copied` arguments have none.

        An empty array that enters `shard_map` on several devices crashes the compiler of JAX 0.11.2. So each
        device makes its own share of empty rows, and an inner `jit` keeps the function's constants inside.
        """
        jax = load_jax()
        rows, whole = jax.sharding.PartitionSpec(ROWS), jax.sharding.PartitionSpec()

        def restored(array: Array, share: Array | None) -> Array:
            shape = (len(array) // len(self), *array.shape[1:])
            return jax.numpy.zeros(shape, array.dtype) if share is None else share

        def everywhere(*arguments: Any) -> Array:
            copies, split = arguments[:copied], arguments[copied:]

            @jax.shard_map(mesh=self.mesh, in_specs=(whole, rows), out_specs=rows, check_vma=False)
            @jax.jit
            def on_one(copies: Any, shares: Any) -> Array:
                return function(*copies, *jax.tree.map(restored, split, shares))

            return on_one(copies, jax.tree.map(lambda array: array if array.size else None, split))

        return jax.jit(everywhere)

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function compiled over all the rows, so that every process can read its result."""
        return load_jax().jit(function, out_shardings=self._sharding())
