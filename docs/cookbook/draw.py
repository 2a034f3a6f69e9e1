"""Draw the cookbook's pictures, by running its code in a scratch folder."""

import contextlib
import re
import shutil
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).parent.absolute()
PARTS = re.compile(r"^```(\w+)\n(.*?)^```$|^!\[\]\(cookbook/(\w+\.png)\)", re.MULTILINE | re.DOTALL)

names = {}
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    shutil.copy(HERE / "bracket.step", scratch)
    for language, text, picture in PARTS.findall(HERE.with_suffix(".md").read_text(encoding="utf-8")):
        if language == "python":
            started = time.perf_counter()
            exec(text, names)  # noqa: S102
        elif language:
            Path(text.split()[1]).write_text(text, encoding="utf-8")
        else:
            plt.gcf().savefig(HERE / picture, dpi=80, bbox_inches="tight")
            plt.close("all")
            small = Image.open(HERE / picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
            small.save(HERE / picture, optimize=True)
            print(f"{picture}: {time.perf_counter() - started:.1f} s")
