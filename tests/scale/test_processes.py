"""Two real processes give one process's answers, and stop together. Their traffic stays on loopback."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import two_processes

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--uts",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
INTERFACES = "import socket; print(*(name for _, name in socket.if_nameindex()))"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    if shutil.which("unshare") is None:
        pytest.skip("a network namespace needs the `unshare` command")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "JAX_PLATFORMS": "cpu"}

    def isolated(*arguments):
        command = [*ISOLATED, sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    if (probe := isolated("-c", INTERFACES)).stdout.split() != ["lo"]:
        pytest.skip(f"no network namespace with only loopback can be had: {probe.stderr or probe.stdout}")
    folder = tmp_path_factory.mktemp("processes")
    done = isolated(two_processes.__file__, folder)
    assert done.returncode == 0, done.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_the_processes_agree_to_the_last_bit(shared):
    assert shared[0] == shared[1]


def test_they_match_one_process(shared):
    for name, alone in two_processes.solves().items():
        together = shared[0][name]
        assert together["method"] == alone["method"] | {"devices": 4, "processes": 2}
        np.testing.assert_allclose(together["values"], alone["values"], atol=1e-7)


def test_the_time_limit_is_on_one_clock(shared):
    assert "time ran out" in shared[1]["late"]["message"]


def test_different_problems_are_refused(shared):
    assert "different problems" in shared[0]["refusal"]
