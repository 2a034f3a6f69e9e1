import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.cli import main

ROD = """
equation = "-k*u_xx = 2"
domain = "box(x=[0, 1])"
conditions = ["u = 0"]
let = {k = 1}
ask = {middle = "u(0.5)"}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rod.toml").write_text(ROD)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_solve_writes_a_report_and_files_and_eval_reads_them(run):
    status, out, err = run("solve rod.toml --json --set k=4 --save u.npz --plot u.png --export u.csv")
    report = json.loads(out)
    assert (status, err, report["verdict"]) == (0, "", "solved")
    assert abs(report["answers"]["middle"]["value"] - 1 / 16) <= report["answers"]["middle"]["error"]
    assert Path("u.png").read_bytes().startswith(b"\x89PNG") and Path("u.csv").read_text().startswith("x,u\n")
    Path("points.csv").write_text("probe;X (m)\n1;0,25\n2;7\n")
    status, out, err = run("eval u.npz points.csv")
    assert status == 0 and "1 of 2 points are outside" in err
    np.testing.assert_allclose(
        np.loadtxt(out.splitlines()[1:], delimiter=","), [[0.25, 3 / 64], [7, np.nan]], 1e-6
    )


def test_another_verdict_exits_1_with_the_report_and_the_files(run):
    Path("rod.toml").write_text(ROD.replace('"u = 0"', '"dn(u) = 0"'))
    status, out, err = run("solve rod.toml --save u.npz --max-seconds 5")
    assert (status, err) == (1, "") and out.startswith(pw.load("u.npz").report.verdict)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve none.toml", "Cannot read"),
        ("solve rod.toml --set kk=1", "Did you mean `k`"),
        ("solve rod.toml --set k", "k=40"),
        ("solve rod.toml --set k=u_xxxxx", "order"),
        ("solve rod.toml --save no/u.npz", "Cannot write"),
        ("solve rod.toml --save .", "Cannot write"),
        ("solve rod.toml --save rod.toml", "is an input"),
        ("solve rod.toml --plot u.gif", ".png"),
        ("solve rod.toml --export u.xlsx", ".vtk"),
        ("eval rod.toml rod.toml", "not a saved solution"),
        ("example plat", "Did you mean `plate`"),
        ("reproduce rink", "Did you mean `ring`"),
        ("reproduce ring --out rod.toml", "Cannot write"),
    ],
)
def test_refusals_exit_2_before_any_solve(run, monkeypatch, line, words):
    monkeypatch.setattr("pinnwright.solving.solve", lambda *_, **__: pytest.fail("it began to solve"))
    status, out, err = run(line)
    assert (status, out) == (2, "") and words in err
    assert [path.name for path in Path().iterdir()] == ["rod.toml"]


def test_save_replaces_a_saved_solution_and_no_other_kind_of_file(run):
    Path("other.toml").write_text(ROD)
    status, out, err = run("solve rod.toml --save other.toml")
    assert (status, out, Path("other.toml").read_text()) == (2, "", ROD) and "not a saved solution" in err
    assert run("solve rod.toml --save kept")[0] == run("solve rod.toml --save kept --set k=2")[0] == 0
    assert pw.load("kept")([[0.5]]) == pytest.approx(1 / 8)


@pytest.mark.parametrize("more", ["", "--sweep k=1,2"])
def test_an_export_that_fails_does_not_cancel_the_plot(run, monkeypatch, more):
    def replace(source, target):
        if Path(target).suffix == ".csv":
            raise OSError(28, "No space left on device")
        os.rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    status, _, err = run(f"solve rod.toml --export u.csv --plot u.png {more}")
    assert status == 2 and "`u.csv`: No space" in err and Path("u.png").exists()


def test_eval_finds_the_time_beside_a_temperature_and_writes_utf_8_in_any_locale(run, monkeypatch):
    keys = {"unknown": "T", "time": [0, 1]}
    pw.solve(pw.Problem("T_t = T_xx + 1", "box(x=[0, 1])", ["T = t", "T = 0 on t == 0"], **keys)).save(
        "T.npz"
    )
    Path("points.csv").write_text("x,Time (s),T\n0.5,0.25,0.75\n")
    with open("out.csv", "w", encoding="cp1252") as redirected:
        monkeypatch.setattr(sys, "stdout", redirected)
        assert main(["eval", "T.npz", "points.csv", "--show", "θ=2*T"]) == 0
    header, row = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert header == "x,t,T,θ" and list(map(float, row.split(","))) == pytest.approx([0.5, 0.25, 0.25, 0.5])


def test_check_says_where_each_condition_holds(run):
    assert "\nplate " in run("example")[1]
    Path("plate.toml").write_text(run("example plate")[1])
    status, out, _ = run("check plate.toml --plot sides.png")
    assert status == 0 and Path("sides.png").exists() and "elliptic" in out
    assert "elsewhere (50.0% of the boundary)" in out


def test_progress_shows_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr("pinnwright.cli.commands.QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = run("solve rod.toml")
    assert err.count("\r") > 1 and err.endswith("\r\x1b[K") and "\r" not in out


def test_the_command_starts_without_the_numerics():
    command = [sys.executable, "-X", "importtime", "-m", "pinnwright", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"pinnwright {pw.__version__}\n" and "numpy" not in done.stderr
