"""What surrounds a method's fit: its device, the other processes, and the checkpoint."""

from __future__ import annotations

import dataclasses
import platform
from dataclasses import replace
from typing import Any

import numpy as np

from pinnwright.arrays import load_jax
from pinnwright.contract import Method, Result, Run
from pinnwright.errors import ProblemError
from pinnwright.files.checkpoint import Checkpoint, Identity, digest
from pinnwright.files.output import PathLike
from pinnwright.linalg import team
from pinnwright.linalg.devices import check_device
from pinnwright.linalg.threads import blas_threads, cores
from pinnwright.problem.problem import Problem

ADJUSTABLE = ("steps", "learning_rate", "optimiser")  # may change between a fit and its resumption
MARK_DIGITS = 15  # of a hexadecimal digest: they fit in an int64


def fit_with(method: Method, problem: Problem, run: Run, path: PathLike | None) -> Result:
    """Run a method's fit, with its checkpoint and on every process."""
    check_device(run.device)
    checkpoint = None
    if path is not None:
        options = digest(method.name, _options(method, ADJUSTABLE), run.seed)
        checkpoint = Checkpoint(path, Identity.of(problem), options)
    if team.size() > 1:
        _check_alike(method, problem, run, checkpoint)
    try:
        with blas_threads(cores()):
            fit = method.fit(problem, replace(run, checkpoint=checkpoint))
    finally:
        if checkpoint is not None:
            checkpoint.flush()
    if checkpoint is None:
        return fit
    if not checkpoint.offered and not checkpoint.notes:
        checkpoint.notes.append("No checkpoint was written: this fit had no stage to resume from.")
    return replace(fit, notes=(*fit.notes, *dict.fromkeys(checkpoint.notes)))


def _options(value: Any, left_out: tuple[str, ...] = ()) -> Any:
    """A method's options as plain values. Of Python code, only that it is there."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name not in left_out]
        return [(name, _options(getattr(value, name))) for name in names]
    if isinstance(value, tuple | list):
        return [_options(item) for item in value]
    if value is None or isinstance(value, int | float | str | np.ndarray | np.generic):
        return value
    return "code"


def _check_alike(method: Method, problem: Problem, run: Run, checkpoint: Checkpoint | None) -> None:
    """Small steps are repeated by every process, and lead to the same decisions only if they round alike."""
    import scipy
    from threadpoolctl import threadpool_info

    identity = Identity.of(problem)
    blas = sorted(
        str([info.get(key) for key in ("architecture", "num_threads", "version")])
        for info in threadpool_info()
        if info["user_api"] == "blas"
    )
    shared = {
        "problems": (identity.text, identity.values),
        "methods or settings": (method.name, _options(method), run.tol, run.seed, run.device),
        "checkpoints": checkpoint and sorted(checkpoint.state.items()),
        "processors or numbers of cores": (platform.machine(), cores(), blas),
        "versions of NumPy, SciPy or JAX": (np.__version__, scipy.__version__, load_jax().__version__),
    }
    own = [int(digest(value)[:MARK_DIGITS], 16) for value in shared.values()]
    marks = team.gathered(np.array(own))
    if differing := [name for name, column in zip(shared, marks.T, strict=True) if np.ptp(column)]:
        raise ProblemError(
            f"The {team.size()} processes have different {differing[0]}. After `jax.distributed.initialize` "
            "they share each solve, so run the same script on machines that are alike and see the same files."
        )
