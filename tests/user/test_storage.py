import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import pinnwright as pw
from pinnwright import limits
from pinnwright.files.archive import Decoder, Encoder

SQUARE = "box(x=[0, 1], y=[0, 1])"


@pytest.fixture(scope="module")
def solution():
    problem = pw.Problem("laplace(u) = 0", SQUARE, ["u = exp(x)*sin(y)"], ask={"top": "maximum(u)"})
    return pw.solve(problem)


@pytest.fixture
def saved(solution, tmp_path):
    solution.save(tmp_path / "u.npz")
    return tmp_path / "u.npz"


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays["pinnwright"].tobytes())
    change(manifest, arrays)
    np.savez(path, **arrays | {"pinnwright": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    return path


def test_a_loaded_solution_is_the_same(solution, saved):
    loaded, points = pw.load(saved), np.random.default_rng(0).random((50, 2))
    np.testing.assert_allclose(loaded(points), solution(points), rtol=0, atol=1e-12)
    assert loaded.report.to_dict() == solution.report.to_dict() and loaded.problem is None
    np.testing.assert_equal(loaded.history, solution.history)
    assert loaded.ask("integral(u)").error == pytest.approx(solution.ask("integral(u)").error, rel=0.1)


def test_loading_starts_no_jax(saved):
    script = "import sys, pinnwright; pinnwright.load(sys.argv[1])([0.5, 0.5]); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, saved], text=True) == "False\n"


def test_tables_are_carried_and_functions_are_refused_by_name(tmp_path):
    (tmp_path / "g.csv").write_text("x,g\n0,0\n1,4\n")
    let = {"source": lambda points: 2 + 0 * points[:, 0], "g": "table('g.csv')"}
    problem = pw.Problem("-u_xx = source", "box(x=[0, 1])", ["u = 0"], let=let, folder=tmp_path)
    pw.solve(problem).save(tmp_path / "u.npz")
    (tmp_path / "g.csv").unlink()
    loaded = pw.load(tmp_path / "u.npz")
    assert loaded.ask("integral(g(x)*u)").value == pytest.approx(1 / 3, rel=1e-6)
    with pytest.raises(pw.ProblemError, match="`source` was a Python function"):
        loaded.ask("integral(source*u)")


def test_shared_and_complex_parts_are_stored_once():
    disc, encoder = pw.ball([0, 0], 1), Encoder()
    encoded = json.loads(json.dumps(encoder.encode((disc | disc, np.array([1j]), 2j))))
    both, array, number = Decoder(encoder.objects, encoder.arrays).decode(encoded)
    assert len(encoder.objects) == 2 and both.left is both.right and (array[0], number) == (1j, 2j)


def test_a_failed_save_leaves_the_old_file_whole(solution, saved, monkeypatch):
    before = saved.read_bytes()

    def interrupted(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(pw.ProblemError, match="cannot be saved"):
        replace(solution, field=print).save(saved)
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        solution.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_truncated_files_are_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(pw.ProblemError, match="truncated"):
        pw.load(saved)


def doubling_chain(manifest, arrays):
    for _ in range(60):
        last = {"object": len(manifest["objects"]) - 1}
        manifest["objects"].append(
            {"class": "combination", "fields": {"operator": "|", "left": last, "right": last}}
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, _: manifest.update(format=1000), "newer"),
        (lambda manifest, _: manifest["objects"][0].update({"class": "Popen"}), "does not know"),
        (lambda manifest, _: manifest.update(field=3), "damaged"),
        (lambda _, arrays: arrays.update({"0": np.array([{}])}), "damaged"),
        (doubling_chain, "limit"),
    ],
)
def test_altered_files_are_refused(saved, change, cause):
    with pytest.raises(pw.ProblemError, match=cause):
        pw.load(rewritten(saved, change))


def test_foreign_missing_and_oversized_files_are_refused(saved, monkeypatch):
    np.savez(saved.with_name("other.npz"), a=[1])
    for name, cause in (("other.npz", "not a saved solution"), ("none.npz", "no such file")):
        with pytest.raises(pw.ProblemError, match=cause):
            pw.load(saved.with_name(name))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 5_000_000)
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.npy", bytes(2 * limits.UNPACKED_BYTES))
    with pytest.raises(pw.ProblemError, match="limit"):
        pw.load(saved)
