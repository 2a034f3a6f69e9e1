"""Problems with no closed form, which are scored by their answers."""

import re
import tomllib
from pathlib import Path

PROBLEMS = Path(__file__).parent / "problems"
DEFAULT_TOL = 1e-6

# In the order of each file's [ask]. The cylinder's are Nabh's, and the membrane's are Trefethen and Betcke's.
# The others are from finite elements of high order, and both solvers converge to them.
ANSWERS = {
    "nine_holes": (0.8266689281, 0.4157743639),
    "hundred_holes": (0.8237163235, 0.4589056471),
    "three_fins": (74.69074083, 423.5973997),
    "heat_sink": (67.97395543, 59.34172987),
    "cylinder_flow": (5.57953523384, 0.010618948146, 0.11752016697),
    "heated_l": (0.058077872, 0.138969773),
    "l_membrane": (9.6397238440, 15.1972519265, 19.7392088022, 29.5214811141),
    "angle": (-0.16548,),
    "bracket": (-0.4705, 78.4),
    "muffler": (12.96,),
    "fichera": (0.3979684, 0.1506718),
    "sink3d": (57.8025, 10.0),
}
GROUPS = {
    "plane parts": ("nine_holes", "hundred_holes", "three_fins", "heat_sink"),
    "solids": ("angle", "bracket", "muffler", "fichera", "sink3d"),
}


def keys_of(problem: str) -> dict:
    return tomllib.loads((PROBLEMS / f"{problem}.toml").read_text())


def tol_of(problem: str) -> float:
    return keys_of(problem).get("solver", {}).get("tol", DEFAULT_TOL)


def holes_of(problem: str) -> list[tuple[float, ...]]:
    """The centre and radius of each."""
    found = re.findall(r"ball\(\[(\S+), (\S+)\], (\S+)\)", keys_of(problem)["domain"])
    return [tuple(map(float, numbers)) for numbers in found]
