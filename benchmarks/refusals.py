"""Input just past each stated limit must be refused within 2 s and 500 MB. The exit status is 1 if one is not.

python benchmarks/refusals.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pinnwright import limits

SECONDS, BYTES = 2.0, 500e6
PLAIN = {"equation": "-laplace(u) = 1", "domain": "box(x=[0, 1], y=[0, 1])", "conditions": ["u = 0"]}


def problem(tables="", **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in (PLAIN | keys).items()]
    Path("a.toml").write_text("\n".join([*lines, tables]), encoding="utf-8")
    return ["check", "a.toml"]


def source(text, **keys):
    return problem(equation=f"-laplace(u) = {text}", **keys)


def chain(count, step):
    return source(
        "a0",
        tables="[let]\n"
        + "".join(f'a{i} = "{step.format(f"a{i + 1}")}"\n' for i in range(count))
        + f'a{count} = "x"',
    )


def filled(name, start, row, count):
    with open(name, "wb") as file:
        file.write(start)
        for first in range(0, count, 10_000):
            file.write(row * min(10_000, count - first))
    return name


def saved():
    subprocess.run(
        [sys.executable, "-m", "pinnwright", "solve", problem()[1], "--tol", "0.01", "--save", "a.npz"],
        capture_output=True,
        check=True,
    )
    return "a.npz"


def commands():
    """Each one's name and arguments, with its files written."""
    yield "problem file", problem("#" * limits.PROBLEM_FILE_BYTES)
    yield "conditions", problem(conditions=["u = 0"] * (limits.CONDITIONS + 1))
    yield "expression", source("1+" * (limits.EXPRESSION_LENGTH // 2) + "1")
    yield "brackets", source("(" * (limits.NESTING + 1) + "x" + ")" * (limits.NESTING + 1))
    yield "names", chain(limits.NESTING + 1, "sin({})")
    yield "depth", chain(90, "sin(cos(exp({})))")
    yield "operations", source("+".join(f"sum(sin({i}.5*X))" for i in range(110)), domain="cube(dim=1000)")
    yield (
        "unknowns",
        problem(
            unknown=[f"v{i}" for i in range(13)],
            equation=[f"laplace(v{i}) = 1" for i in range(13)],
            conditions=[f"v{i} = 0" for i in range(13)],
        ),
    )
    yield "constants", problem("[find]\n" + "".join(f"c{i} = 1\n" for i in range(limits.CONSTANTS + 1)))
    yield "modes", source("k*u", tables=f'[eigen]\nvalue = "k"\ncount = {limits.MODES + 1}')
    yield (
        "sweep",
        ["solve", source("k", tables="[let]\nk = 1")[1], "--sweep", "k=" + "1," * limits.SWEEP_VALUES + "1"],
    )
    yield "exponent", source(f"x^{limits.EXPONENT + 1}")
    yield "dimension", problem(domain=f"cube(dim={limits.DIMENSION + 1})")
    yield "ball", problem(domain=f"ball(dim={limits.ROUND_DIMENSION + 1})")
    yield "sphere", problem(domain=f"sphere(dim={limits.SPHERE_LAPLACIAN + 1})", conditions=[])
    yield "parts", problem(domain=f"repeat(ball([0, 0], 1), [1, 0], {limits.SHAPES + 1})")
    yield "joined", problem(domain="|".join(f"ball([{i}, 0], 1)" for i in range(limits.SHAPES_IN_A_ROW + 2)))
    yield "vertices", problem(domain=f"polygon({[[i, i * i] for i in range(limits.VERTICES + 1)]})")
    yield "steps", source(f"floor({limits.STEPS + 2}*x)")
    yield (
        "impulses",
        problem(
            equation="u_t = laplace(u) + delta(t % 1)",
            time=[0, limits.STEPS + 2],
            conditions=["u = 0", "u = 0 on t == 0"],
        ),
    )
    tabled = "g(x)", "[let]\ng = \"table('a.csv')\""
    filled("a.csv", b"x,g\n", b"1,2\n", limits.TABLE_ROWS + 1)
    yield "table's rows", source(tabled[0], tables=tabled[1])
    filled("a.csv", b"x,g\n", b"1," + b"2" * 97 + b"\n", limits.TABLE_FILE_BYTES // 100)
    yield "table's size", source(tabled[0], tables=tabled[1])
    yield "points", ["eval", saved(), filled("a.csv", b"x,y\n", b"0.25,0.75\n", limits.POINTS_ROWS + 1)]
    filled("a.stl", bytes(80) + (limits.TRIANGLES + 1).to_bytes(4, "little"), bytes(50), limits.TRIANGLES + 1)
    yield "triangles", problem(domain="solid('a.stl')")
    filled("a.stl", b"solid\n", bytes(1000), limits.PART_FILE_BYTES // 1000)
    yield "part's size", problem(domain="solid('a.stl')")
    circles = (f"0\nCIRCLE\n10\n{3 * i}\n20\n0\n40\n1\n" for i in range(limits.DRAWN_CURVES // 8 + 1))
    Path("a.dxf").write_text(
        f"0\nSECTION\n2\nENTITIES\n{''.join(circles)}0\nENDSEC\n0\nEOF\n", encoding="utf-8"
    )
    yield "curves", problem(domain="drawing('a.dxf')")


def is_refused(name, arguments):
    started = time.perf_counter()
    job = subprocess.Popen(
        [sys.executable, "-m", "pinnwright", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    message = job.stderr.read().strip()
    _, status, usage = os.wait4(job.pid, 0)
    seconds, peak = time.perf_counter() - started, 1024 * usage.ru_maxrss
    is_met = os.waitstatus_to_exitcode(status) == 2 and seconds <= SECONDS and peak <= BYTES
    print(
        f"{name:14}{seconds:5.1f} s {peak / 1e6:5.0f} MB {'' if is_met else 'MISSED':7}{message[-100:]}",
        flush=True,
    )
    return is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = [is_refused(*own) for own in commands()]
    sys.exit(not all(met))
