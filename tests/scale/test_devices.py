"""The JAX path against the NumPy path. Where there is no GPU, JAX's CPU device stands in for one."""

import subprocess
import sys

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.arrays import load_jax
from pinnwright.clock import OutOfTime
from pinnwright.contract import Run
from pinnwright.linalg import devices, groups, memory, sharded
from pinnwright.linalg.least_squares import triangle
from pinnwright.networks.collocation import assembly
from pinnwright.networks.collocation.assembly import sharded_blocks
from pinnwright.networks.fitting.least_squares import constraints_at
from pinnwright.networks.fitting.loop import first_plan
from pinnwright.networks.fitting.task import Task
from pinnwright.networks.units.family import Stage

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

ROD = pw.Problem("-u_xx = exp(x)", domain="box(x=[0, 1])", conditions=["u = x"])
PROBLEMS = {
    "materials": {
        "equation": "-div(where(x < 0.4, 1, 5)*grad(u)) + u = x",
        "domain": "box(x=[0, 1])",
        "conditions": ["periodic in x"],
    },
    "hole": {
        "equation": "u_xx + u_xy + u_yy + 200*u_x = 1",
        "domain": "ball(dim=2) - ball([0.2, 0], 0.3)",
        "conditions": ["u = 0"],
    },
    "quench": {
        "equation": "u_t = u_xx",
        "domain": "box(x=[0, 1])",
        "time": [0, 0.1],
        "conditions": ["u = 0", "u = 1 on t == 0"],
    },
    "dimensions": {"equation": "laplace(u) = X[0]*X[1]", "domain": "ball(dim=5)", "conditions": ["u = 0"]},
}


@pytest.fixture
def card(monkeypatch):
    found = devices._gpus() or load_jax().devices("cpu")
    monkeypatch.setattr(devices, "_gpus", lambda: found)
    load_jax().config.update("jax_disable_most_optimizations", True)  # it compiles sooner
    yield devices.Devices(tuple(found))
    load_jax().config.update("jax_disable_most_optimizations", False)


def first_system(problem):
    task = Task(Stage(problem, 1e-4), Run(1e-4, 0, np.inf), np.random.default_rng(0), 1e-4)
    layout = first_plan(task).layout(task)
    return layout.space, constraints_at(task, layout.densities), lambda constraint: constraint.target[None], 1


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_triangle_is_numpys(name, card, monkeypatch):
    system = first_system(pw.Problem(**PROBLEMS[name]))
    monkeypatch.setattr(assembly, "block_rows", lambda columns: 70)  # many blocks, the last one padded
    found, expected = (
        sharded.sharded_triangle(card, sharded_blocks(card, *system)),
        triangle(assembly.blocks(*system)),
    )
    norms = np.linalg.norm(expected, axis=0) + 1e-3
    assert found.dtype == np.float64
    assert abs((found.T @ found - expected.T @ expected) / np.outer(norms, norms)).max() < 1e-10


def test_the_deadline_stops_a_factorisation(card):
    with pytest.raises(OutOfTime):
        sharded.sharded_triangle(card, sharded_blocks(card, *first_system(ROD)), deadline=-np.inf)


@pytest.mark.parametrize(
    "method",
    [
        pw.Adaptive(),
        pw.GaussNewton(pw.Network(8), points=12, steps=4),
        pw.GradientDescent(pw.Network(4), points=16, steps=10, fresh_samples=True),
        pw.KernelFlow(points=20, stopping_time=100.0),
    ],
    ids=lambda method: method.name,
)
def test_a_solve_on_a_device_matches_the_cpu(method, card, monkeypatch):
    expected, points = pw.solve(ROD, method, device="cpu"), [[0.2], [0.7]]
    if method.name == "adaptive":
        monkeypatch.delattr(assembly, "block_length")  # so that NumPy cannot be what assembles
    found = pw.solve(ROD, method, device="gpu")
    assert (expected.report.method["device"], found.report.method["device"]) == ("cpu", card.local.platform)
    np.testing.assert_allclose(found(points), expected(points), atol=1e-8)


def test_auto_takes_the_gpu_only_for_large_work(card, monkeypatch):
    monkeypatch.setattr(devices, "has_plugin", lambda: True)
    assert devices.choose("auto", devices.LARGE_WORK) == devices.choose("gpu", 1) == card
    assert devices.choose("auto", devices.LARGE_WORK / 2) is None
    assert devices.choose("cpu", devices.LARGE_WORK) is None


def test_a_small_solve_does_not_start_jax():
    code = """
import sys, pinnwright as pw, pinnwright.linalg.devices as devices, pinnwright.arrays as arrays
devices.has_plugin = arrays.has_plugin = lambda: True
pw.solve(pw.Problem("u_xx = 1", domain="box(x=[0, 1])", conditions=["u = 0"]))
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_several_devices_take_empty_rows_and_empty_constants():
    code = """
import jax, numpy as np
from pinnwright.linalg.devices import Devices
jax.config.update("jax_num_cpu_devices", 2)
two = Devices(tuple(jax.devices("cpu")))
each = two.each(lambda scale, rows: scale * rows["full"] + rows["empty"] @ np.zeros(0), copied=1)
rows = two.sharded({"full": np.arange(4.0), "empty": np.zeros((4, 0))})
assert each(2.0, rows).tolist() == two.jit(each)(2.0, rows).tolist() == [0, 2, 4, 6]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("method", ["adaptive", "gradient-descent"])
def test_a_missing_gpu_is_refused(method, monkeypatch):
    monkeypatch.setattr(devices, "_gpus", list)
    with pytest.raises(pw.ProblemError, match="finds no GPU"):
        pw.solve(ROD, method, device="gpu")


@pytest.mark.parametrize(
    "method",
    [
        pw.GradientDescent(pw.Network(20_000), points=20_000),
        pw.GradientDescent(points=10**10),
        pw.GradientDescent(pw.Network(10**5, 2)),
        pw.GaussNewton(pw.Network(2_000), points=6_000),
        pw.GaussNewton(pw.Network(2_000), points=20_000),
        pw.KernelFlow(points=7_000),
        pw.KernelFlow(points=20_000),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_its_size(method, monkeypatch):
    monkeypatch.setattr(memory, "_limits", lambda: [1e9])
    with pytest.raises(pw.ProblemError, match=r"needs? (about )?[\d,.]+ GB.*Lower `"):
        pw.solve(ROD, method, device="cpu")


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("control groups are Linux's")
    (tmp_path / "memory").mkdir()
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / name).write_text("12345\n")
    monkeypatch.setattr(groups, "GROUPS", tmp_path)
    assert memory.capacity() == 12345
