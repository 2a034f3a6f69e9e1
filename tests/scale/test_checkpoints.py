"""A fit that is killed or cut short carries on from its checkpoint, and from no other."""

import subprocess
import sys

import numpy as np
import pytest

import pinnwright as pw
from pinnwright.cli import main
from pinnwright.files import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::pinnwright.AccuracyWarning")

STRING = """
equation = "u_tt = u_xx"
domain = "box(x=[0, 1])"
time = [0, 24]
conditions = ["u = 0", "u = sin(pi*x) on t == 0", "u_t = 0 on t == 0"]
exact = "sin(pi*x)*cos(pi*t)"
[solver]
tol = 1e-5
max_seconds = 600
"""
# It says when two windows are in the file, and then waits to be killed.
VICTIM = """
import sys, pinnwright as pw
from pinnwright.files import checkpoint
checkpoint.INTERVAL, checkpoint.WRITING_SHARE, starts = 0.0, 1e9, set()

def progress(line):
    starts.add(line.split(",")[-1])
    if len(starts) == 3:
        print("ready", flush=True)
        sys.stdin.read()

pw.solve(pw.Problem.from_file(sys.argv[1]), checkpoint=sys.argv[2], progress=progress)
"""


def rod(source="sin(40*x^2)", **keys):
    return pw.Problem(f"-u_xx = {source}", domain="box(x=[0, 1])", conditions=["u = 0"], **keys)


def resumed(solution):
    return any(note.startswith("Resumed") for note in solution.report.notes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.npz"


def test_a_killed_fit_resumes_after_its_finished_windows(tmp_path, path):
    (file := tmp_path / "string.toml").write_text(STRING)
    command = [sys.executable, "-c", VICTIM, file, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as victim:
        line = victim.stdout.readline()
        victim.kill()
    assert line == "ready\n" and victim.returncode != 0
    problem = pw.Problem.from_file(file)
    found, whole = pw.solve(problem, checkpoint=path), pw.solve(problem)
    assert resumed(found) and found.report.verdict == "solved" and found.report.true_error < 1e-5
    assert found.report.method["fits"] < whole.report.method["fits"]
    assert found.report.method["windows"] == whole.report.method["windows"]
    assert found.report.error_estimate == pytest.approx(whole.report.error_estimate, rel=0.05)
    assert found.report.l2_error_bound == pytest.approx(whole.report.l2_error_bound, rel=0.05)


def test_a_window_that_time_cut_short_is_not_kept(tmp_path, path):
    (file := tmp_path / "string.toml").write_text(STRING)
    report = pw.solve(pw.Problem.from_file(file), checkpoint=path, max_seconds=1e-9).report
    assert not path.exists() and any("No checkpoint" in note for note in report.notes)


def test_a_steady_fit_resumes_at_its_size(path):
    first, second = (pw.solve(rod(), tol=1e-9, checkpoint=path) for _ in range(2))
    assert not resumed(first) and resumed(second) and second.report.verdict == "solved"
    assert second.history["units"][0] == first.report.method["units"] > first.history["units"][0]
    assert not resumed(pw.solve(rod(), tol=1e-3, checkpoint=path))


def test_a_fit_in_high_dimension_resumes_with_its_units(path):
    problem = pw.Problem("laplace(u) = X[0]*X[1]*X[2]", domain="ball(dim=5)", conditions=["u = 0"])
    first, second = (pw.solve(problem, tol=1e-4, checkpoint=path) for _ in range(2))
    assert resumed(second) and second.report.verdict == "solved"
    assert second.history["units"][0] in first.history["units"][1:]


@pytest.mark.parametrize(
    "method",
    [
        lambda steps: pw.GaussNewton(pw.Network(4), points=20, steps=steps),
        lambda steps: pw.GradientDescent(pw.Network(4), points=20, steps=steps, learning_rate=1e-3),
    ],
    ids=["gauss-newton", "gradient-descent"],
)
def test_training_resumes_from_its_weights(method, path):
    first, second = (pw.solve(rod("exp(x)"), method(steps), tol=1e-12, checkpoint=path) for steps in (4, 7))
    assert resumed(second) and second.report.method["steps"] == 3
    assert second.history["loss"][0] == pytest.approx(first.history["loss"][-1])


def test_another_problem_or_method_is_refused_and_the_file_is_kept(path):
    pw.solve(rod("k", let={"k": 1}), checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(pw.ProblemError, match="another problem"):
        pw.solve(rod("k", let={"k": 2}), checkpoint=path)
    with pytest.raises(pw.ProblemError, match="another method"):
        pw.solve(rod("k", let={"k": 1}), "gauss-newton", checkpoint=path)
    assert path.read_bytes() == before
    assert resumed(pw.solve(rod("k", let={"k": 1}, ask={"middle": "u(0.5)"}), checkpoint=path))


def test_a_pipe_does_not_resume_from_the_flat_slab_with_the_same_text(path):
    texts = "u_t = laplace(u) + 1", "box(r=[0.2, 1], z=[0, 1])", ["u = 0", "u = 0 on t == 0"]
    pw.solve(pw.Problem(*texts, time=[0, 0.3]), tol=1e-3, checkpoint=path)
    with pytest.raises(pw.ProblemError, match="another problem"):
        pw.solve(pw.Problem(*texts, time=[0, 0.3], axisymmetric="r"), tol=1e-3, checkpoint=path)


def test_weights_do_not_resume_under_an_ansatz_with_other_powers(path):
    def method(powers):
        return pw.GaussNewton(pw.Network(4), points=20, steps=1, boundary="exact", powers=powers)

    pw.solve(rod("1"), method((1, 1)), checkpoint=path)
    with pytest.raises(pw.ProblemError, match="other options"):
        pw.solve(rod("1"), method((0.5, 1)), checkpoint=path)


def test_python_functions_are_compared_by_their_values(path):
    def problem(rate):
        return rod("f", let={"f": lambda points: np.exp(rate * points[:, 0])})

    pw.solve(problem(1.0), checkpoint=path)
    assert resumed(pw.solve(problem(1.0), checkpoint=path))
    with pytest.raises(pw.ProblemError, match="another problem"):
        pw.solve(problem(1.001), checkpoint=path)


def test_the_command_notices_changed_data(tmp_path, path, capsys):
    file, data = tmp_path / "rod.toml", tmp_path / "load.csv"
    keys = 'equation = "u_xx = g(x)"\ndomain = "box(x=[0, 1])"\nconditions = ["u = 0"]\n'
    file.write_text(keys + "let.g = \"table('load.csv')\"")
    for last, status in ((1, 0), (1, 0), (2, 2)):
        data.write_text(f"x,g\n0,0\n1,{last}\n")
        assert main(["solve", str(file), "--checkpoint", str(path)]) == status
    printed = capsys.readouterr()
    assert "Resumed" in printed.out and "data have changed" in printed.err


@pytest.mark.parametrize("kind", ["text", "truncated", "solution", "pickle"])
def test_other_files_are_refused_and_kept(kind, path):
    solution = pw.solve(rod("1"), checkpoint=path)
    if kind == "solution":
        solution.save(path)
    elif kind == "pickle":
        np.savez(path, checkpoint=np.array([{}], dtype=object))
    else:
        path.write_bytes(b"notes" if kind == "text" else path.read_bytes()[:-40])
    before = path.read_bytes()
    with pytest.raises(pw.ProblemError, match="not a checkpoint"):
        pw.solve(rod("1"), checkpoint=path)
    assert path.read_bytes() == before


def test_a_failed_write_costs_neither_the_fit_nor_the_last_checkpoint(path, monkeypatch):
    def full(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    pw.solve(rod("1"), checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(checkpoint.np, "savez", full)
    report = pw.solve(rod("1"), checkpoint=path).report
    assert report.verdict == "solved" and any("No space" in note for note in report.notes)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_checkpoint_of_another_version_is_refused_by_name(path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(checkpoint, "__version__", "0.0.9")
        pw.solve(rod(), checkpoint=path)
    with pytest.raises(pw.ProblemError, match="pinnwright `0.0.9`.*one version only"):
        pw.solve(rod(), checkpoint=path)
