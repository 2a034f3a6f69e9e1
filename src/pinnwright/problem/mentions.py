"""The names that a problem's texts mention, read from their syntax before anything is built."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from pinnwright.errors import ProblemError
from pinnwright.language.syntax import Syntax, parse, parse_condition
from pinnwright.problem.conditions import PERIODIC
from pinnwright.problem.spec import Spec, place_of
from pinnwright.tables.dates import is_date

# Keys that TOML puts in [let] when they are typed at the end of a file, and whose loss would change the answer.
STRAY_KEYS = ("tol", "answer_tol", "max_seconds", "guess", "axisymmetric", "origin")


def pieces_of(text: str) -> tuple[Syntax, ...]:
    """A condition's equation, and its part if it has one. A periodic condition has neither."""
    if PERIODIC.fullmatch(text):
        return ()
    equation, _, part = parse_condition(text)
    return (equation,) if part is None else (equation, part)


def names_used(spec: Spec, texts: Iterable[str]) -> set[str]:
    """In these equations or conditions, and in the definitions that they lead to."""
    found, pending = set[str](), [piece for text in texts for piece in pieces_of(text)]
    while pending:
        for name in _names_in(pending.pop()):
            if name not in found:
                found.add(name)
                if isinstance(spec.let.get(name), str):
                    pending.append(parse(spec.let[name]))
    return found


def calls_in(spec: Spec, names: Sequence[str]) -> Iterator[Syntax]:
    """The calls of these functions anywhere in a problem. A text that does not parse is passed over."""
    for text in spec.formulas:
        if any(name in text for name in names):
            with contextlib.suppress(ProblemError):
                pieces = (own for piece in pieces_of(text) for own in _walk(piece))
                yield from (own for own in pieces if own.kind == "call" and own.value[0] in names)


def refuse_misplaced_keys(spec: Spec) -> None:
    """Refuse a key of the problem or of its solver that stands under [let], where nothing uses it."""
    for key in STRAY_KEYS:
        if key not in spec.let or (key == "origin" and not is_date(str(spec.let[key]))):
            continue
        if not any(re.search(rf"\b{key}(?![A-Za-z0-9_])", text) for text in spec.formulas):
            raise ProblemError(f"`{key}` is misplaced under [let], where nothing uses it.{place_of(key)}")


def _walk(syntax: Syntax) -> Iterator[Syntax]:
    yield syntax
    keywords = syntax.value[1].values() if syntax.kind == "call" else ()
    for part in (*syntax.parts, *keywords):
        yield from _walk(part)


def _names_in(syntax: Syntax) -> Iterator[str]:
    for own in _walk(syntax):
        if own.kind in ("name", "call"):
            yield own.value if own.kind == "name" else own.value[0]
