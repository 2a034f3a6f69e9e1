"""Two processes that share some solves. Run by test_processes.py, inside a network namespace."""

import json
import os
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import pinnwright as pw
from pinnwright.contract import Run
from pinnwright.linalg import devices, team
from pinnwright.problem.rows import Rows

ADDRESS = "127.0.0.1:4321"  # the namespace is new, so every port is free
POINTS = [[0.1], [0.5], [0.8]]


def rod(source="exp(x)"):
    return pw.Problem(f"-u_xx = {source}", domain="box(x=[0, 1])", conditions=["u = x"])


def solves():
    """The counts of points are odd, so that they do not divide among the devices."""
    small = {"network": pw.Network(4), "points": 21}
    methods = [pw.Adaptive(), pw.GaussNewton(**small, steps=3)]
    methods.append(pw.GradientDescent(**small, steps=20, learning_rate=0.01))
    found = {}
    for method in methods:
        fit = method.fit(rod(), Run(1e-6, 0, team.now() + 600, device="cpu"))
        values = fit.field.apply(Rows.derivative(np.array(POINTS)))
        found[method.name] = {"values": values.tolist(), "method": fit.description}
    return found


def work(rank, folder):
    import jax

    jax.config.update("jax_disable_most_optimizations", True)  # it compiles sooner
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        ADDRESS, 2, rank, coordinator_bind_address=ADDRESS, cluster_detection_method="deactivate"
    )
    if rank:  # by this clock, every deadline passes at once
        clock = time.perf_counter
        time.perf_counter = lambda: 1e4 * clock()
    usual, devices.LARGE_WORK = devices.LARGE_WORK, 0.0
    found = solves()
    devices.LARGE_WORK = usual
    string = pw.Problem(
        "u_tt = (1 + x)*u_xx + sin(t^2/100)",
        domain="box(x=[0, 1])",
        time=[0, 1000],
        conditions=["u = 0", "u = sin(pi*x) on t == 0", "u_t = 0 on t == 0"],
    )
    late = pw.solve(string, max_seconds=0.3, checkpoint=folder / "string.npz")
    found["late"] = {"units": late.history["units"], "message": late.report.message}
    try:
        pw.solve(rod(rank))
    except pw.ProblemError as error:
        found["refusal"] = str(error)
    (folder / f"{rank}.json").write_text(json.dumps(found))
    jax.distributed.shutdown()


def launch(folder):
    socket.sethostname("localhost")  # Gloo listens where this name leads
    workers = [
        subprocess.Popen([sys.executable, __file__, folder, rank], env=os.environ | {"PYTHONHASHSEED": rank})
        for rank in "01"
    ]
    try:
        return max(abs(worker.wait(timeout=300)) for worker in workers)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("JAX's coordinator is started only where loopback is the one interface.")
    warnings.simplefilter("ignore", pw.AccuracyWarning)
    sys.exit(launch(sys.argv[1]) if len(sys.argv) == 2 else work(int(sys.argv[2]), Path(sys.argv[1])))
