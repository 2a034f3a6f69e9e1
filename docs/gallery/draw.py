"""Draw the gallery: solve each shipped problem and save a small picture of it beside this file.

A name or a pattern as its argument draws only those.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import pinnwright as pw
from pinnwright.cli.commands import EXAMPLES

KINDS = {"rod": "snapshots", "option": "snapshots", "front": "snapshots"}

for problem_file in sorted(EXAMPLES.glob(f"{sys.argv[1] if sys.argv[1:] else '*'}.toml")):
    solution = pw.solve(pw.Problem.from_file(problem_file))
    figure = np.ravel(solution.plot(KINDS.get(problem_file.stem, "solution")))[0].figure
    picture = Path(__file__).with_name(f"{problem_file.stem}.png")
    figure.savefig(picture, dpi=80, bbox_inches="tight")
    plt.close(figure)
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)
    print(picture.name, solution)
