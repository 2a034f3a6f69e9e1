"""The language's own names, and what to say of one that nobody defined."""

from collections.abc import Iterable, Mapping, Sequence

from pinnwright import limits
from pinnwright.errors import ProblemError, quote, suggest
from pinnwright.geometry.constructors import SHAPES
from pinnwright.language.data import DRAWN, READERS
from pinnwright.language.functions import ALGEBRA
from pinnwright.language.questions import QUESTIONS
from pinnwright.language.vectors import VectorCalculus

CALLABLES = (*ALGEBRA, "floor", "mod", *SHAPES, *READERS, *DRAWN, *QUESTIONS, *VectorCalculus(1).functions)
# In a call, these give way to a user's name of the same spelling.
YIELDING = frozenset(
    {"transpose", "real", "imag", "conj", "arg", "curl", "delta", "jump", "floor", "mod"}
    | {"det", "inv", "cross", "log10", *DRAWN}
    | {"segment", "cylinder", "extrude", "move", "repeat", "rotate"}
)
OTHER_SPELLINGS = {"e": "exp(1)", "ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
OTHER_SPELLINGS |= {"Δ": "laplace", "Δu": "laplace(u)", "circle": "ball", "disc": "ball", "rectangle": "box"}
OTHER_SPELLINGS |= {"δ": "delta", "dirac": "delta", "translate": "move", "line": "segment"}
OTHER_SPELLINGS |= {"I": "identity", "eye": "identity", "stl": "solid", "dxf": "drawing"}
INFINITE = {"inf", "infinity", "infty", "oo"}
SIDES = {"left", "right", "top", "bottom", "front", "back", "inlet", "outlet", "wall", "walls", "boundary"}


def subscripts(symbol: str, stem: str, axes: Mapping[str, int]) -> list[int]:
    """The axes in u_xy or u_theta_theta, for the stem u; none if the symbol is not the stem and coordinates."""
    if not symbol.startswith(f"{stem}_"):
        return []
    text = symbol.removeprefix(stem)
    found: list[int] = []
    while text := text.lstrip("_"):
        name = max((name for name in axes if text.startswith(name)), key=len, default=None)
        if name is None or len(found) > limits.DERIVATIVES:
            return []
        found.append(axes[name])
        text = text[len(name) :]
    return found


def unknown_name(
    name: str, let: Iterable[str], coordinates: Sequence[str], unknowns: Sequence[str]
) -> ProblemError:
    """Return the error for a name that is not defined, with the nearest one that is."""
    if name in CALLABLES:
        define = " For a number of that name, define it under [let]." if name in YIELDING else ""
        return ProblemError(f"{quote(name)} is a function. Write {name}(...).{define}")
    own = [*let, *coordinates, *unknowns]
    hint = suggest(name, [*own, "pi", "normal", *CALLABLES]) or " Define it under [let]."
    if name in OTHER_SPELLINGS:
        hint = f" Write {quote(OTHER_SPELLINGS[name])}."
    elif name in ("i", "j"):
        hint = " Define it under [let]. The imaginary unit is `1j`."
    elif name == "n":
        hint = " Define it under [let]. The outward normal is `normal`."
    elif name.lower() in INFINITE:
        hint = " Nothing here is infinite. For open space, take a box many times larger than what is in it."
    elif name.lower() in SIDES and coordinates:
        hint = suggest(name, own) or (
            f" Sides have no names. Pick one by a test, as in `on {coordinates[0]} == 0`, or give that test this name "
            "under [let]."
        )
    elif name == "t" or any(name in (f"{stem}_t", f"{stem}_tt") for stem in unknowns):
        hint = " A problem in time needs the key `time = [start, end]`."
    elif name.startswith(tuple(f"{stem}_" for stem in unknowns)) or name in ("x", "y", "z"):
        hint = f" The coordinates are {', '.join(coordinates[:9]) or 'not known here'}."
    return ProblemError(f"unknown name {quote(name)}.{hint}")
