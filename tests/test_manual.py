"""The code in the README and the manual runs, a page at a time, and their links lead somewhere.

A TOML or CSV block whose first line is `# name.ext` is written to that file. A TOML block with an
equation is solved, here or by the page's own Python; one without is a fragment, whose keys are checked. In a `console`
block the lines that start with `$` run in a shell. A verdict other than `solved` is an error.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pinnwright as pw
from pinnwright.problem.spec import KEYS, SOLVER_KEYS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def check_problem(path, page):
    keys = tomllib.loads(path.read_text(encoding="utf-8"))
    assert set(keys) <= set(KEYS) and set(keys.get("solver", ())) <= set(SOLVER_KEYS)
    if "equation" in keys and f'from_file("{path.name}")' not in page.read_text(encoding="utf-8"):
        pw.solve(pw.Problem.from_file(path))


@each_page
@pytest.mark.filterwarnings("error::pinnwright.AccuracyWarning")
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "docs" / "cookbook" / "bracket.step", tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("toml", "csv"):
            named = re.match(rf"# (\w+\.{language})\n", text)
            path = Path(named[1] if named else f"block.{language}")
            path.write_text(text, encoding="utf-8")
            if language == "toml":
                check_problem(path, page)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)  # noqa: S102
        elif language == "console":
            for command in re.findall(r"^\$ (.*)", text, re.MULTILINE):
                subprocess.run(command, shell=True, check=True)
    plt.close("all")


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
